"""One worker: its model, the partitions it holds, and its reports."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

from samehand.models.detection.detector import Detector
from samehand.models.schema.ledger import Change, Sample, key_of
from samehand.models.schema.status import Insight, Scoring, WorkerStatus
from samehand.streams.backends.base import BaseBackend
from samehand.streams.service import metrics
from samehand.streams.service.daily_cap import capped_rate
from samehand.streams.service.meter import Meter
from samehand.streams.service.partition import Partition
from samehand.streams.service.status import REPORT_SECONDS, warm_up
from samehand.streams.service.tasks import background
from samehand.streams.service.teacher import Teacher
from samehand.streams.service.watchlist_jobs import WatchlistJobs, is_expiring
from samehand.streams.settings import DAY

_SAMPLES = key_of(Sample, "")


class Worker:
    def __init__(self, name: str, backend: BaseBackend, folder: Path) -> None:
        self.name = name
        self.assigned: set[int] | None = None  # None until it is told, and during a rebalance
        self.partitions: dict[int, Partition] = {}
        self._backend = backend
        half_life = backend.settings.half_life_days * DAY
        path = folder / "model.npz"
        self._teacher = Teacher(backend.ledger, half_life, path, self._use, backend.enrolling)
        self._posts = Meter()
        self._skipped: Counter[str] = Counter()
        self._last_post = 0.0

    @property
    def ready(self) -> bool:
        return self.assigned is not None and self.assigned <= self.partitions.keys()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._backend.on_change.append(self._note_changes)
        metrics.ASKED_RATE.set(self._backend.settings.false_alert_rate)
        await self._teacher.start()
        async with background(self._teacher.run(), self._keep_reporting()):
            yield
        self._backend.pin(f"worker/{self.name}", None)

    @asynccontextmanager
    async def holding(self, partition: Partition) -> AsyncIterator[None]:
        jobs = WatchlistJobs(self._backend, partition.state, self._teacher)
        duties = [jobs.keep_reviewing, jobs.keep_studying] if partition.number == 0 else []
        partition.use(self._teacher.detector)
        self.partitions[partition.number] = partition
        try:
            self._report()
            async with partition.running(), background(*(duty() for duty in duties)):
                yield
        finally:
            self._count(self.partitions.pop(partition.number))

    def _use(self, detector: Detector | None) -> None:
        for partition in self.partitions.values():
            partition.use(detector)
        self._report()

    def _note_changes(self, changes: Sequence[Change]) -> None:
        self._teacher.wake.set()
        if not all(change.key.startswith(_SAMPLES) for change in changes):
            for partition in self.partitions.values():
                partition.hurry()  # a commit shares the posts of accounts that are now watched

    async def _keep_reporting(self) -> None:
        while True:
            self._report()
            self._measure_watchlist()
            await asyncio.sleep(REPORT_SECONDS)

    def _report(self) -> None:
        backend, detector = self._backend, self._teacher.detector
        for partition in self.partitions.values():
            self._count(partition)
        status = self._status(detector)
        backend.report(status)
        scoring = Scoring(self.name, detector.authors if detector else ())
        if scoring not in backend.registry.all(Scoring):
            backend.report(scoring)
        rate = capped_rate(backend.registry.workers(), backend.settings)
        for partition in self.partitions.values():
            partition.monitor.rate = rate
        metrics.RATE.set(rate)
        self._measure(status)

    def _count(self, partition: Partition) -> None:
        counts, skipped = partition.take_counts()
        metrics.count_records(counts, skipped, partition.monitor.rate)
        self._posts.add(counts["posts"])
        self._skipped += skipped
        self._last_post = max(self._last_post, partition.last_arrival)

    def _status(self, detector: Detector | None) -> WorkerStatus:
        now, held = time.time(), self.partitions.values()
        return WorkerStatus(
            name=self.name,
            time=now,
            partitions=tuple(sorted(self.partitions)),
            ready=self.ready,
            model=detector.version if detector else "",
            model_time=self._teacher.learned_at,
            ledger_position=self._backend.ledger_position,
            lag_seconds=max((partition.lag_seconds for partition in held), default=0.0),
            posts=self._posts.total,
            posts_per_second=self._posts.per_second(),
            skipped=dict(self._skipped),
            last_post=self._last_post or None,
            new_accounts=sum(partition.newcomers.count(now) for partition in held),
            new_accounts_per_day=sum(partition.newcomers.per_day(now) for partition in held),
        )

    def _measure(self, status: WorkerStatus) -> None:
        held = self.partitions.values()
        metrics.LAST_POST.set(status.last_post or 0)
        metrics.LAG.set(status.lag_seconds)
        metrics.WAITING.set(sum(partition.waiting for partition in held))
        metrics.MODEL_TIME.set(status.model_time or 0)
        metrics.LEDGER_POSITION.set(status.ledger_position)
        metrics.STATE_BYTES.set(sum(partition.state.size() for partition in held))
        metrics.PARTITIONS.set(len(held))

    def _measure_watchlist(self) -> None:
        backend, detector, now = self._backend, self._teacher.detector, datetime.now(UTC)
        entries = backend.ledger.entries
        metrics.AUTHORS.set(len(entries))
        metrics.NOT_READY.set(len(entries.keys() - set(detector.authors if detector else ())))
        metrics.EXPIRING.set(
            sum(is_expiring(one, now, backend.settings) for one in entries.values())
        )
        expiries = (entry.expires.timestamp() for entry in entries.values() if entry.expires)
        metrics.NEXT_EXPIRY.set(min(expiries, default=0))
        metrics.DRIFTED.set(
            sum(one.drifted_at is not None for one in backend.registry.all(Insight))
        )
        metrics.STRANGERS.set(warm_up(backend.ledger).strangers)
        decisions = Counter(verdict.decision for verdict in backend.ledger.verdicts.values())
        for decision in ("same", "different", "unsure"):
            metrics.VERDICTS.labels(decision).set(decisions[decision])
