"""Reads the service's logs into one sink's queue."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, get_args

from msgspec.structs import asdict, replace

from samehand.connectors.sinks.base import Reminder
from samehand.connectors.sinks.settings import SinkSettings
from samehand.delivery.outbox import Outbox, Progress, Queued
from samehand.models.schema.alerts import Alert, Explanation, Notice, Redaction, Strength, Verdict
from samehand.models.schema.audit import SERVICE, AuditEvent
from samehand.models.schema.lookups import CrewLead
from samehand.models.schema.pages import Page
from samehand.models.schema.scores import PostScore
from samehand.settings import Settings
from samehand.streams.backends.base import Backend
from samehand.streams.service.tasks import background
from samehand.streams.settings import DAY

_STRENGTHS = get_args(Strength)
_CAUSES = {"expiring": "expiring", "expire": "expired", "emptied": "emptied", "drifted": "drifted"}


def log_names(settings: Settings) -> list[str]:
    """Name the logs that sinks follow. A position holds only in its own log."""
    prefix = f"{settings.kafka.prefix}." if settings.kafka.broker else ""
    return [prefix + log for log in ("notices", "scores", "crews", "audit")]


class Intake:
    """Follows the logs for one sink. One that is not in the settings gets only redactions."""

    def __init__(
        self,
        name: str,
        sink: SinkSettings | None,
        backend: Backend,
        settings: Settings,
        outbox: Outbox,
    ) -> None:
        self.has_queued = asyncio.Event()
        self._name = name
        self._sink = sink
        self._ledger = backend.ledger
        self._settings = settings
        self._outbox = outbox
        notices = backend.event_log.notices_for_sinks if backend.event_log else backend.notices
        followers = (notices, backend.scores, backend.crews, backend.audit)
        self._logs: dict[str, Callable[[int], AsyncIterator[Page[Any]]]] = dict(
            zip(log_names(settings), followers, strict=True)
        )
        self._caught_up = {log: asyncio.Event() for log in self._logs}

    async def run(self, progress: Progress | None) -> None:
        """Queue all that the logs bring, but for what `progress` says has been delivered.

        With None, only track what another console sends, for receipts and retractions.
        """
        try:
            async with background(*(self._follow(log, progress) for log in self._logs)):
                await asyncio.Future()
        finally:
            for event in self._caught_up.values():
                event.clear()

    async def catch_up(self) -> None:
        """Wait for the logs' ends, since a redaction there may apply to what is queued."""
        for event in self._caught_up.values():
            await event.wait()

    async def _follow(self, log: str, progress: Progress | None) -> None:
        position = await self._outbox.position(self._name, log)
        async for page in self._logs[log](position):
            positions = page.positions or [page.position] * len(page.items)
            items = [
                (at, message)
                for at, item in zip(positions, page.items, strict=True)
                for message in self._messages(item)
            ]
            if progress is None:
                await self._outbox.track(self._name, log, [message for _, message in items])
            elif page.position != position:
                position = page.position
                await self._outbox.take_in(self._name, log, items, position, progress.get(log))
                self.has_queued.set()
            if page.caught_up:
                self._caught_up[log].set()
        self._caught_up[
            log
        ].set()  # Kafka has no topic of scores or crews unless they are turned on

    def _messages(self, item: Notice | PostScore | CrewLead | AuditEvent) -> Iterator[Queued]:
        """What the sink is to have of a log's item, if anything."""
        sink = self._sink
        match item:
            case Redaction():
                yield item
            case PostScore() if sink and sink.scores:
                yield item
            case CrewLead() if sink and sink.crews:
                yield item
            case Verdict() if sink:
                yield item if sink.quotes else replace(item, note="")  # a note may quote a post
            case Alert() if sink and _is_strong_enough(item, sink):
                yield item if sink.quotes else _without_quotes(item)
            case AuditEvent() if sink and item.actor == SERVICE and item.action in _CAUSES:
                yield from self._reminders(item)

    def _reminders(self, event: AuditEvent) -> Iterator[Reminder]:
        cause, settings = _CAUSES[event.action], self._settings
        days = settings.retention_days if cause == "expired" else settings.expiry_warning_days
        if event.time.timestamp() < time.time() - days * DAY:
            return
        for name, entry in self._ledger.entries.items():
            is_renewed = cause == "expired" and entry.expires and entry.expires > event.time
            if self._ledger.digest(name) in event.subjects and not is_renewed:
                yield Reminder(watched=name, owner=entry.owner, cause=cause, expires=entry.expires)


def _is_strong_enough(alert: Alert, sink: SinkSettings) -> bool:
    return (alert.strength or "weak") in _STRENGTHS[_STRENGTHS.index(sink.min_strength) :]


def _without_quotes(alert: Alert) -> Alert:
    return replace(alert, **asdict(Explanation(growth=alert.growth)))
