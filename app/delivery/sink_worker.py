"""Empties one sink's queue, at that sink's pace."""

import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from typing import Protocol

import structlog
from prometheus_client import Counter, Gauge

from samehand.connectors.backoff import Backoff
from samehand.connectors.sinks.base import HeldBack, Message, Rejected, Sink, Undelivered
from samehand.connectors.sinks.settings import SinkSettings
from samehand.delivery.intake import Intake
from samehand.delivery.outbox import Outbox, Outgoing, Progress
from samehand.delivery.wording import compose, shown_in
from samehand.streams.service.tasks import background, nap

FIRST_WAIT = 1.0
LONGEST_WAIT = 300.0
SUMMARIES_APART = 300.0
IDLE_SECONDS = 5.0  # how often to look for what has fallen due

DELIVERED = Counter("samehand_sink_delivered", "Messages that a sink took.", ["sink"])
FAILURES = Counter("samehand_sink_failures", "Attempts that failed.", ["sink"])
HELD_BACK = Counter("samehand_sink_held_back", "Alerts over a sink's hourly limit.", ["sink"])
EXPIRED = Counter("samehand_sink_expired", "Messages still undelivered at retention.", ["sink"])
QUEUED = Gauge("samehand_sink_queued", "Messages waiting.", ["sink"])
UP = Gauge("samehand_sink_up", "0 if the last attempt failed, else 1.", ["sink"])

Checkpoint = Callable[[], Awaitable[None]]  # shares the queue's progress with other consoles

_log = structlog.get_logger()


class Console(Protocol):
    """What messages need of the console that they link to."""

    url: str

    async def handles(self, accounts: Iterable[str], wait: float | None) -> dict[str, str]:
        """Return the names to show for those accounts that are opaque ids."""


class SinkWorker:
    """Sends a sink its messages in order, and tries each until the sink takes it."""

    def __init__(
        self, settings: SinkSettings, intake: Intake, outbox: Outbox, console: Console
    ) -> None:
        self._settings = settings
        self._name = settings.name
        self._intake = intake
        self._outbox = outbox
        self._console = console
        self._backoff = Backoff(FIRST_WAIT, LONGEST_WAIT)
        self._next_summary = 0.0
        for metric in (DELIVERED, FAILURES, HELD_BACK, EXPIRED, QUEUED):
            metric.labels(self._name)
        UP.labels(self._name).set(1)

    async def run(self, progress: Progress, checkpoint: Checkpoint) -> None:
        """Fill and empty the queue for ever, going on from an earlier console's progress."""
        async with background(self._intake.run(progress)), aclosing(self._settings.open()) as sink:
            await self._intake.catch_up()
            while True:
                if outgoing := await self._next():
                    await self._handle(sink, outgoing, checkpoint)
                else:
                    await checkpoint()
                    await nap(self._intake.has_queued, IDLE_SECONDS)

    async def stand_by(self) -> None:
        """Leave the sink to another console, and with it the reporting of any failure."""
        UP.labels(self._name).set(1)
        await self._intake.run(None)

    async def _next(self) -> Outgoing | None:
        outgoing = await self._outbox.next(self._name)
        if outgoing is None and time.monotonic() >= self._next_summary:
            return await self._outbox.held_back(self._name)
        return outgoing

    async def _handle(self, sink: Sink, outgoing: Outgoing, checkpoint: Checkpoint) -> None:
        # Before `begin`, which checks that no redaction has come meanwhile.
        handles = await self._console.handles(shown_in(outgoing.content), wait=None)
        match await self._outbox.begin(outgoing, self._settings.max_per_hour):
            case "held":
                HELD_BACK.labels(self._name).inc()
            case "send":
                await checkpoint()
                message = compose(outgoing.content, outgoing.time, self._console.url, handles)
                await self._attempt(sink, outgoing, message)

    async def _attempt(self, sink: Sink, outgoing: Outgoing, message: Message) -> None:
        try:
            await sink.send(message)
        except Undelivered as failure:
            await self._back_off(outgoing, failure)
            return
        await self._outbox.finish(outgoing)
        DELIVERED.labels(self._name).inc()
        UP.labels(self._name).set(1)
        if self._backoff.failures:
            _log.info("a sink works again", sink=self._name)
        self._backoff.reset()
        if isinstance(outgoing.content, HeldBack):
            self._next_summary = time.monotonic() + SUMMARIES_APART

    async def _back_off(self, outgoing: Outgoing, failure: Undelivered) -> None:
        FAILURES.labels(self._name).inc()
        UP.labels(self._name).set(0)
        _log.warning("a sink failed; it will be tried again", sink=self._name, cause=str(failure))
        await self._outbox.note_failure(self._name, str(failure))
        if isinstance(failure, Rejected):
            # It steps aside, or one message that the receiver dislikes would stop all the rest.
            await self._outbox.put_off(outgoing, time.time() + LONGEST_WAIT)
            self._backoff.reset()
        await self._backoff.wait(at_least=failure.wait)
