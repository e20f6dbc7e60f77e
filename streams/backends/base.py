"""What one process's workers, sources and console share: the ledger, the logs and the reports."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from samehand.connectors.sources.base import Batch, Position
from samehand.models.ledger_view import LedgerView
from samehand.models.schema.alerts import Notice
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Change
from samehand.models.schema.status import Report, Status
from samehand.streams.service.status import StatusRegistry, key_of
from samehand.streams.settings import StreamSettings


class BaseBackend(ABC):
    """With `submit`, `notices` and `audit`, each subclass is also a `Backend`."""

    def __init__(self, settings: StreamSettings, erasure_key: bytes) -> None:
        self.settings = settings
        self.erasure_key = erasure_key
        self.host = socket.gethostname()
        self.ledger = LedgerView(erasure_key)
        self.registry = StatusRegistry()
        self.ledger_position = 0
        # Partitions take turns at long jobs. Side by side, they would starve the event loop.
        self.long_job = asyncio.Lock()
        # Held while a new author is learned. Chores wait, so as not to take the processor from it.
        self.enrolling = asyncio.Lock()
        self.on_change: list[Callable[[Sequence[Change]], None]] = []

    def status(self) -> Status:
        return self.registry.status(self.ledger, self.settings)

    async def give_way(self) -> None:
        """Returns once no new author is being learned."""
        async with self.enrolling:
            pass

    def report(self, report: Report) -> None:
        self.pin(key_of(report), report)

    def pin(self, key: str, report: Report | None) -> None:
        """Sets or withdraws a report. It never waits: others hear of it when they can."""
        self.registry.pin(key, report)

    def apply(self, changes: Sequence[Change], position: int) -> None:
        self.ledger.apply(changes)
        self.ledger_position = position
        for listener in self.on_change:
            listener(changes)

    @abstractmethod
    async def record(self, changes: Sequence[Change], events: Sequence[AuditEvent]) -> None:
        """As `Backend.write`, but it waits out any outage."""

    @abstractmethod
    async def announce(self, notices: Sequence[Notice]) -> None:
        """As `Backend.publish`, but it waits out any outage."""

    @abstractmethod
    async def position_of(self, source: str) -> Position: ...

    @abstractmethod
    async def accept(self, source: str, batch: Batch, when_safe: Callable[[], None]) -> None:
        """Takes a source's batch, and keeps its position once its records are safe."""
