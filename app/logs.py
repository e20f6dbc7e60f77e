"""Logs go to standard error: readable on a terminal, else JSON lines."""

import logging
import sys
import time
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from samehand.display import printable
from samehand.progress import COMPILER_LOG

_REPEAT_SECONDS = 30.0
_SETTLING_SECONDS = 10.0
_USUAL_AT_FIRST = ("NotLeaderForPartition", "GroupCoordinatorNotAvailable")  # as topics are made


class _Throttle(logging.Filter):
    """Kafka's clients report an absent broker many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place, now = (record.pathname, record.lineno), time.monotonic()
        if any(name in record.getMessage() for name in _USUAL_AT_FIRST):
            self._last.setdefault(place, now + _SETTLING_SECONDS)
        if now < self._last.get(place, 0):
            return False
        self._last[place] = now + _REPEAT_SECONDS
        return True


def _harmless(logger: Any, method: str, event: EventDict) -> EventDict:
    return {
        key: printable(value) if isinstance(value, str) and key != "exception" else value
        for key, value in event.items()
    }


def configure() -> None:
    """Set up logging. Tracebacks show no local variables, which may hold secrets or posts."""
    shared: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
    ]
    render: list[Processor] = (
        [
            _harmless,
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback),
        ]
        if sys.stderr.isatty()
        else [structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        [*shared, *render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    # Other libraries are heard only at their errors: below that, Faust's lines quote records.
    handler = logging.StreamHandler()
    handler.addFilter(_Throttle())
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *shared],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    COMPILER_LOG.handlers.clear()  # its notice becomes a log line like the others
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
