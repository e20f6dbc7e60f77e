"""The embedded backend: one partition, whose state folder also holds the ledger and the logs."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager, closing
from functools import partial

from typing_extensions import override

from samehand.connectors.sources.base import Batch, Position
from samehand.models.errors import UserError
from samehand.models.records import Record
from samehand.models.schema.alerts import Notice
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Change, Erasure
from samehand.models.schema.lookups import CrewLead, CrewNotice
from samehand.models.schema.pages import Page
from samehand.models.schema.scores import ScoreNotice
from samehand.streams.agents import add_agents
from samehand.streams.backends.base import Backend
from samehand.streams.backends.event_log import EventLog
from samehand.streams.backends.inbox import Inbox
from samehand.streams.faust_app import FaustApp
from samehand.streams.lookup import AnswerT, Question
from samehand.streams.service.partition import Partition
from samehand.streams.service.respelling import keep_respelling
from samehand.streams.service.rounds import Job
from samehand.streams.service.status import REPORT_SECONDS
from samehand.streams.service.tasks import background
from samehand.streams.service.worker import Worker
from samehand.streams.settings import DAY, StreamSettings
from samehand.streams.state.store import Row, State

_SUBMIT_BATCH = 5_000
_MOST_WAITING = 100_000  # records in the inbox: a few seconds of scoring
_PRUNE_SECONDS = 3_600.0


class LocalBackend(Backend):
    """The service with no broker. Until it is `running`, it can only be read."""

    worker: Worker
    _partition: Partition

    def __init__(self, settings: StreamSettings, state: State, event_log: EventLog) -> None:
        ledger = state.ledger()
        in_use = event_log.has_audit or any(isinstance(one.entry, Erasure) for one in ledger)
        super().__init__(settings, _erasure_key(settings, state, in_use))
        self.apply(ledger, len(ledger))
        self._state = state
        self.event_log: EventLog = event_log
        self._inbox = Inbox(settings.folder / "inbox", self)

    @property
    @override
    def is_backlogged(self) -> bool:
        return self._inbox.waiting >= _MOST_WAITING or super().is_backlogged

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Runs the worker and its agents beside the block."""
        self.worker = worker = Worker(self.host, self, self.settings.folder)
        worker.assigned = {0}
        add_agents(app := FaustApp("samehand"), worker)
        async with (
            worker.running(),
            worker.holding(0, self._state, replica=self) as self._partition,
            app.running(),
            background(self._keep_pruning(), keep_respelling(self, worker)),
            self._inbox.draining(),
            background(self._keep_measuring_lag()),
        ):
            yield
            await self._empty_inbox()

    def prepare(self, samples: Sequence[Change], rows: Sequence[Row]) -> Sequence[Change]:
        """Adds a checkpoint's samples to the stored ledger."""
        self._state.record(samples)
        return samples

    async def ship(self, transaction: Sequence[Change]) -> None:
        """Shows committed changes in the ledger view."""
        self.apply(transaction, self.ledger_position + len(transaction))

    @override
    async def record(self, changes: Sequence[Change], events: Sequence[AuditEvent]) -> None:
        self.event_log.add_events(events)
        if changes:
            stored = self.worker.thread.call(self._state.record, changes)
            await self.ship(changes)
            await asyncio.shield(stored)  # the view has them, even if the caller is cancelled
            await self._partition.commit()
            if any(isinstance(one.entry, Erasure) for one in changes):
                await self._empty_inbox()  # it may hold the account's posts

    @override
    async def announce(self, notices: Sequence[Notice | ScoreNotice | CrewLead]) -> None:
        if notices:
            async with self.event_log.writing:
                self.event_log.add_notices(notices, self.ledger.is_erased)

    announce_scores = announce_crews = announce  # the three share one log

    @override
    async def submit(self, records: Sequence[Record]) -> None:
        for start in range(0, len(records), _SUBMIT_BATCH):
            some = records[start : start + _SUBMIT_BATCH]
            await self.worker.submit(Job(self._partition, some, time.time()))
        await self._commit_input()
        await self.worker.thread.call(self.worker.engine.end_import)

    @override
    async def _store(self, records: Sequence[Record]) -> None:
        await self._inbox.put(records)

    @override
    async def accept(self, source: str, batch: Batch, when_safe: Callable[[], None]) -> None:
        offsets = {} if batch.position is None else {f"position/{source}": batch.position}
        on_published = partial(self._partition.when_committed, when_safe)
        job = Job(self._partition, batch.records, time.time(), offsets, [on_published])
        await self.worker.submit(job)

    @override
    async def position_of(self, source: str) -> Position:
        return self._partition.get(f"position/{source}")

    @override
    async def gather(
        self, question: Question[AnswerT], partitions: Collection[int] | None = None
    ) -> dict[int, AnswerT]:
        return await self.worker.answer(question, [0] if partitions is None else [*partitions])

    @override
    def notices(self, position: int) -> AsyncIterator[Page[Notice]]:
        return self.event_log.notices(position)

    @override
    def scores(self, position: int) -> AsyncIterator[Page[ScoreNotice]]:
        return self.event_log.scores(position)

    @override
    def crews(self, position: int) -> AsyncIterator[Page[CrewNotice]]:
        return self.event_log.crews(position)

    @override
    def audit(self, position: int) -> AsyncIterator[Page[AuditEvent]]:
        return self.event_log.events(position)

    async def _empty_inbox(self) -> None:
        await self._inbox.drained()
        await self._commit_input()

    async def _commit_input(self) -> None:
        """Waits until all that was handed to the agents is in a checkpoint."""
        published = asyncio.Event()
        await self.worker.submit(Job(self._partition, (), time.time(), {}, [published.set]))
        await published.wait()
        await self._partition.commit()

    async def _keep_measuring_lag(self) -> None:
        while True:
            self._partition.throughput.lag_seconds = self._inbox.lag_seconds
            await asyncio.sleep(REPORT_SECONDS)

    async def _keep_pruning(self) -> None:
        while True:
            cutoff = time.time() - self.settings.retention_days * DAY
            async with self.event_log.writing:
                self.event_log.drop_notices_before(cutoff)
            await asyncio.sleep(_PRUNE_SECONDS)


@asynccontextmanager
async def open_embedded(settings: StreamSettings) -> AsyncIterator[LocalBackend]:
    """Runs the embedded service, without sources, beside the block."""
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
