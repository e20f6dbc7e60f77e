"""The service with no broker: one partition, whose state folder also holds the ledger and logs."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from typing import Any, cast

from faust.types import EventT

from samehand.connectors.kafka.envelopes import Envelope
from samehand.connectors.sources.base import Batch, Position
from samehand.models.errors import UserError
from samehand.models.records import Post, Record
from samehand.models.schema.alerts import Notice
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Change, Erasure
from samehand.models.schema.pages import Page
from samehand.streams.agents import EmbeddedApp, running_agent
from samehand.streams.backends.base import Backend
from samehand.streams.backends.event_log import EventLog
from samehand.streams.monitor import Monitor
from samehand.streams.service.partition import Partition
from samehand.streams.service.tasks import background
from samehand.streams.service.worker import Worker
from samehand.streams.settings import DAY, StreamSettings
from samehand.streams.state.store import Row, State

_SUBMIT_BATCH = 1_000
_PRUNE_SECONDS = 3_600.0


class _LocalPartition(Partition):
    async def _keep(self, samples: Sequence[Change], rows: Sequence[Row]) -> None:
        self.store(samples)
        self.state.commit()

    def store(self, changes: Sequence[Change]) -> None:
        if changes:
            self.state.record(changes)
            self._backend.apply(changes, self._backend.ledger_position + len(changes))


class LocalBackend(Backend):
    def __init__(self, settings: StreamSettings, state: State, event_log: EventLog) -> None:
        ledger = state.ledger()
        in_use = event_log.has_audit or any(isinstance(one.entry, Erasure) for one in ledger)
        super().__init__(settings, _erasure_key(settings, state, in_use))
        self.apply(ledger, len(ledger))
        self._event_log = event_log
        monitor = Monitor(state, self.ledger, settings.false_alert_rate)
        self._partition = _LocalPartition(0, self, state, monitor)
        self._app = EmbeddedApp(asyncio.get_running_loop())
        self._channel = self._app.channel()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        worker = Worker(self.host, self, self.settings.folder)
        worker.assigned = {0}
        async with (
            worker.running(),
            worker.holding(self._partition),
            running_agent(self._app, self._channel, self._take),
            background(self._keep_pruning()),
        ):
            while not self._channel.subscriber_count:  # noqa: ASYNC110
                await asyncio.sleep(0)  # Faust drops what is sent before its agent listens
            yield
            await self._partition.commit()

    async def record(self, changes: Sequence[Change], events: Sequence[AuditEvent]) -> None:
        self._event_log.add_events(events)
        if changes:
            self._partition.store(changes)
            await self._partition.commit()

    async def announce(self, notices: Sequence[Notice]) -> None:
        if notices:
            self._event_log.add_notices(notices)

    async def kept_posts(self, account: str) -> list[Post]:
        accounts = self._partition.monitor.accounts
        return accounts.kept_posts(found) if (found := accounts.get(account)) else []

    async def submit(self, records: Sequence[Record]) -> None:
        for start in range(0, len(records), _SUBMIT_BATCH):
            await self._hand_over(records[start : start + _SUBMIT_BATCH], {})
        await self._partition.commit()

    def notices(self, position: int) -> AsyncIterator[Page[Notice]]:
        return self._event_log.notices(position)

    def audit(self, position: int) -> AsyncIterator[Page[AuditEvent]]:
        return self._event_log.events(position)

    async def position_of(self, source: str) -> Position:
        return self._partition.state.get(f"position/{source}")

    async def accept(self, source: str, batch: Batch, when_safe: Callable[[], None]) -> None:
        marks = {} if batch.position is None else {f"position/{source}": batch.position}
        await self._hand_over(batch.records, marks)
        self._partition.when_committed(when_safe)

    async def _hand_over(self, records: Sequence[Record], marks: dict[str, Any]) -> None:
        taken = asyncio.Event()
        await self._channel.send(value=(Envelope(time.time(), records), marks, taken))
        await taken.wait()

    async def _take(self, event: EventT[Any]) -> None:
        envelope, marks, taken = cast(Any, event.message.value)
        await self._partition.take(envelope, marks)
        taken.set()

    async def _keep_pruning(self) -> None:
        while True:
            self._event_log.drop_notices_before(time.time() - self.settings.retention_days * DAY)
            await asyncio.sleep(_PRUNE_SECONDS)


@asynccontextmanager
async def open_embedded(settings: StreamSettings) -> AsyncIterator[LocalBackend]:
    with closing(State(settings.folder)) as state, closing(EventLog(settings.folder)) as event_log:
        backend = LocalBackend(settings, state, event_log)
        async with backend.running():
            yield backend


def _erasure_key(settings: StreamSettings, state: State, in_use: bool) -> bytes:
    given = settings.given_key
    if given and given != state.erasure_key():
        if in_use:
            raise UserError(
                f"erasure_key is not the key that {settings.folder} was made with, so forgotten"
                " accounts would return: give that key, or none"
            )
        state.set("erasure_key", given.hex())
    key = state.erasure_key()
    state.commit()
    return key
