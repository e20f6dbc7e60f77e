"""Turns what a worker has done into its status report and its metrics."""

import asyncio
import time
from collections import Counter
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from samehand.models.detection.detector import Detector
from samehand.models.schema.status import Insight, Scoring, WorkerStatus
from samehand.streams.backends.base import Backend
from samehand.streams.service import metrics
from samehand.streams.service.daily_cap import capped_rate
from samehand.streams.service.meter import Meter
from samehand.streams.service.partition import Partition
from samehand.streams.service.status import REPORT_SECONDS, warm_up
from samehand.streams.service.watchlist_jobs import is_expiring

if TYPE_CHECKING:
    from samehand.streams.service.worker import Worker


class Reporter:
    def __init__(self, worker: "Worker", backend: Backend) -> None:
        self._worker = worker
        self._backend = backend
        self._posts = Meter()
        self._skipped: Counter[str] = Counter()
        self._last_post = 0.0
        metrics.ASKED_RATE.set(backend.settings.false_alert_rate)

    async def run(self) -> None:
        while True:
            self.report()
            self._measure_watchlist()
            await asyncio.sleep(REPORT_SECONDS)

    def report(self) -> None:
        backend, detector = self._backend, self._worker.detector
        for partition in self._worker.partitions.values():
            self.count(partition)
        status = self._status(detector)
        backend.report(status)
        scoring = Scoring(self._worker.name, detector.authors if detector else ())
        if scoring not in backend.registry.all(Scoring):
            backend.report(scoring)
        rate = capped_rate(backend.registry.workers(), backend.settings)
        for partition in self._worker.partitions.values():
            partition.rate = rate
        metrics.RATE.set(rate)
        self._measure(status)

    def count(self, partition: Partition) -> None:
        counts, skipped = partition.take_counts()
        metrics.count_records(counts, skipped, partition.rate)
        self._posts.add(counts["posts"])
        self._skipped += skipped
        self._last_post = max(self._last_post, partition.last_arrival)

    def _status(self, detector: Detector | None) -> WorkerStatus:
        now, held = time.time(), self._worker.partitions.values()
        return WorkerStatus(
            name=self._worker.name,
            time=now,
            partitions=tuple(sorted(self._worker.partitions)),
            ready=self._worker.ready,
            model=detector.version if detector else "",
            model_time=self._worker.learned_at,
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
        held = self._worker.partitions.values()
        metrics.LAST_POST.set(status.last_post or 0)
        metrics.LAG.set(status.lag_seconds)
        metrics.WAITING.set(sum(partition.waiting for partition in held))
        metrics.MODEL_TIME.set(status.model_time or 0)
        metrics.LEDGER_POSITION.set(status.ledger_position)
        metrics.STATE_BYTES.set(sum(partition.state_bytes for partition in held))
        metrics.PARTITIONS.set(len(held))

    def _measure_watchlist(self) -> None:
        backend, detector, now = self._backend, self._worker.detector, datetime.now(UTC)
        entries = backend.ledger.active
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
