"""Keeps a source's status, and logs each warning once."""

import math
import time

import structlog

from samehand.connectors.sources.base import SourceState

_LOSS_SHOWN_SECONDS = 3_600.0

_log = structlog.get_logger()


class SourceHealth:
    """A source's connection state and its current warnings, each under a topic."""

    def __init__(self, source: str) -> None:
        self.connected = False
        self._source = source
        self._last_event: float | None = None
        self._warnings: dict[str, tuple[str, float]] = {}  # by topic, with when each lapses

    @property
    def status(self) -> SourceState:
        """The status, with every current warning."""
        now = time.monotonic()
        current = [text for text, until in list(self._warnings.values()) if now < until]
        return SourceState(self.connected, self._last_event, "; ".join(current))

    def heard(self) -> None:
        """Note that input has just arrived."""
        self._last_event = time.time()

    def warn(self, topic: str, text: str, seconds: float = math.inf) -> None:
        """Show a warning for so long, or until its topic is cleared."""
        shown, until = self._warnings.get(topic, ("", 0.0))
        if shown != text or until < time.monotonic():
            _log.warning(text, source=self._source)
        self._warnings[topic] = (text, time.monotonic() + seconds)

    def clear(self, topic: str) -> None:
        """Withdraw the topic's warning."""
        self._warnings.pop(topic, None)

    def lost(self, text: str) -> None:
        """Warn for an hour that input was missed. Nothing can mend that, so nothing clears it."""
        self.warn("loss", text, _LOSS_SHOWN_SECONDS)
