"""One worker: its model, the partitions it holds, and its reports."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from samehand.models.detection.detector import Detector
from samehand.models.schema.ledger import Change, Sample, key_of
from samehand.streams.backends.base import Backend
from samehand.streams.service.partition import Partition
from samehand.streams.service.reporter import Reporter
from samehand.streams.service.tasks import background
from samehand.streams.service.teacher import Teacher
from samehand.streams.service.watchlist_jobs import WatchlistJobs
from samehand.streams.settings import DAY

_SAMPLES = key_of(Sample, "")


class Worker:
    def __init__(self, name: str, backend: Backend, folder: Path) -> None:
        self.name = name
        self.assigned: set[int] | None = None  # None until it is told, and during a rebalance
        self.partitions: dict[int, Partition] = {}
        self._backend = backend
        half_life = backend.settings.half_life_days * DAY
        path = folder / "model.npz"
        self._teacher = Teacher(backend.ledger, half_life, path, self._use, backend.enrolling)
        self._reporter = Reporter(self, backend)

    @property
    def detector(self) -> Detector | None:
        return self._teacher.detector

    @property
    def learned_at(self) -> float | None:
        return self._teacher.learned_at

    @property
    def ready(self) -> bool:
        return self.assigned is not None and self.assigned <= self.partitions.keys()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._backend.on_change.append(self._note_changes)
        await self._teacher.start()
        async with background(self._teacher.run(), self._reporter.run()):
            yield
        self._backend.pin(f"worker/{self.name}", None)

    @asynccontextmanager
    async def holding(self, partition: Partition) -> AsyncIterator[None]:
        jobs = WatchlistJobs(self._backend, partition, self)
        duties = [jobs.keep_reviewing, jobs.keep_studying] if partition.number == 0 else []
        partition.use(self._teacher.detector)
        self.partitions[partition.number] = partition
        try:
            self._reporter.report()
            async with partition.running(), background(*(duty() for duty in duties)):
                yield
        finally:
            self._reporter.count(self.partitions.pop(partition.number))

    def _use(self, detector: Detector | None) -> None:
        for partition in self.partitions.values():
            partition.use(detector)
        self._reporter.report()

    def _note_changes(self, changes: Sequence[Change]) -> None:
        self._teacher.wake.set()
        if not all(change.key.startswith(_SAMPLES) for change in changes):
            for partition in self.partitions.values():
                partition.hurry()  # a commit shares the posts of accounts that are now watched
