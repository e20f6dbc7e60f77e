"""The interface through which a process reaches the ledger, the logs and the posts."""

import asyncio
import random
import socket
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence

from samehand.connectors.sources.base import Batch, Position
from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post, Record
from samehand.models.schema.alerts import Notice
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Change
from samehand.models.schema.lookups import CrewLead, CrewNotice
from samehand.models.schema.pages import Page
from samehand.models.schema.scores import ScoreNotice
from samehand.models.schema.status import Report, Status
from samehand.streams.backends.event_log import EventLog
from samehand.streams.lookup import Answers, AnswerT, Query, Question
from samehand.streams.service.post_scoring import Matches, ScorePosts
from samehand.streams.service.status import StatusRegistry, key_of
from samehand.streams.settings import StreamSettings

_MOST_LAG_SECONDS = 30.0  # half the lag that is reported as a problem


class Backend(ABC):
    """What a process's worker, sources and console share, embedded or on Kafka.

    Its methods are called on the service's event loop. What they write is durable on return.
    `ledger` is the live replica of the ledger: change it only through `write` or `record`.
    """

    def __init__(self, settings: StreamSettings, erasure_key: bytes) -> None:
        self.settings = settings
        self.erasure_key = erasure_key
        self.host = socket.gethostname()
        self.ledger = LedgerView(erasure_key)
        self.ledger_lock = asyncio.Lock()  # held from reading the ledger to writing the change
        self.registry = StatusRegistry()
        self.partitions = 1
        self.ledger_position = 0
        self.event_log: EventLog | None = None  # if the logs are in this process's folder
        self.local_scorer: Callable[[Sequence[Post]], Awaitable[Matches]] | None = None
        self.on_change: list[Callable[[Sequence[Change]], None]] = []
        self._writing = asyncio.Lock()
        self._unwritten: list[Record] = []
        self._next_write: asyncio.Task[None] | None = None

    def status(self) -> Status:
        """Adds up the reports of all processes."""
        return self.registry.status(self.ledger, self.settings)

    @property
    def is_backlogged(self) -> bool:
        """Whether so much waits to be scored that senders should hold back."""
        return any(one.lag_seconds > _MOST_LAG_SECONDS for one in self.registry.workers())

    def report(self, report: Report) -> None:
        """Replaces this process's last report of the same kind and name."""
        self.pin(key_of(report), report)

    def pin(self, key: str, report: Report | None) -> None:
        """Sets or withdraws a report. It never waits: others hear of it when they can."""
        self.registry.pin(key, report)

    def apply(self, changes: Sequence[Change], position: int) -> None:
        """Applies changes that the stored ledger has, up to a position in it."""
        self.ledger.apply(changes)
        self.ledger_position = position
        for listener in self.on_change:
            listener(changes)

    async def write(self, changes: Sequence[Change], events: Sequence[AuditEvent]) -> None:
        """Like `record`, for a person's request: it raises UserError if an outage lasts."""
        await self.record(changes, events)

    async def publish(self, notices: Sequence[Notice]) -> None:
        """Like `announce`, for a person's request: it raises UserError if an outage lasts."""
        await self.announce(notices)

    async def enqueue(self, records: Sequence[Record]) -> None:
        """Like `submit`, but it returns once they are durable, however long scoring takes.

        Calls that come during one write share the next, so that none waits for more than two.
        """
        if records:
            self._unwritten += records
            self._next_write = self._next_write or asyncio.create_task(self._write_unwritten())
            await asyncio.shield(self._next_write)

    async def _write_unwritten(self) -> None:
        async with self._writing:
            records, self._unwritten, self._next_write = self._unwritten, [], None
            await self._store(records)

    async def _store(self, records: Sequence[Record]) -> None:
        await self.submit(records)

    async def score_alone(self, posts: Sequence[Post]) -> Matches:
        """Scores each post by itself, in this process if it has a model, or else on a worker."""
        if self.local_scorer and (matches := await self.local_scorer(posts)):
            return matches
        held = [n for one in self.registry.workers() if one.model for n in one.partitions]
        answers = await self.gather(ScorePosts(posts), [random.choice(held)]) if held else {}
        return next(iter(answers.values()), None)

    async def ask(self, query: Query) -> Answers:
        """Asks every partition which accounts it holds."""
        answers = await self.gather(query)
        return Answers([*answers.values()], len(answers) == self.partitions)

    @abstractmethod
    async def record(self, changes: Sequence[Change], events: Sequence[AuditEvent]) -> None:
        """Writes the audit events and then the changes, so that no change goes unrecorded."""

    @abstractmethod
    async def announce(self, notices: Sequence[Notice]) -> None:
        """Appends to the log of alerts, waiting out any outage."""

    @abstractmethod
    async def announce_scores(self, notices: Sequence[ScoreNotice]) -> None:
        """Appends to the log of scores, waiting out any outage."""

    @abstractmethod
    async def announce_crews(self, notices: Sequence[CrewLead]) -> None:
        """Appends to the log of crews, waiting out any outage. It has the alerts' erasures too."""

    @abstractmethod
    async def submit(self, records: Sequence[Record]) -> None:
        """Sends records down the path that a source's take."""

    @abstractmethod
    async def accept(self, source: str, batch: Batch, when_safe: Callable[[], None]) -> None:
        """Takes a source's batch, and keeps its position once its records are safe."""

    @abstractmethod
    async def position_of(self, source: str) -> Position:
        """Returns where a source is to resume."""

    @abstractmethod
    async def gather(
        self, question: Question[AnswerT], partitions: Collection[int] | None = None
    ) -> dict[int, AnswerT]:
        """Puts a question to these partitions, or all, and returns the answers that come."""

    @abstractmethod
    def notices(self, position: int) -> AsyncIterator[Page[Notice]]:
        """Follows the log of alerts for ever, from a page's position or 0."""

    @abstractmethod
    def scores(self, position: int) -> AsyncIterator[Page[ScoreNotice]]:
        """Follows the log of scores for ever, from a page's position or 0."""

    @abstractmethod
    def crews(self, position: int) -> AsyncIterator[Page[CrewNotice]]:
        """Follows the log of crews for ever, from a page's position or 0."""

    @abstractmethod
    def audit(self, position: int) -> AsyncIterator[Page[AuditEvent]]:
        """Follows the audit log for ever, from a page's position or 0."""
