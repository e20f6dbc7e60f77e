"""Turns what a worker has done into its status report and its metrics."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from weakref import WeakKeyDictionary

from samehand.models.schema.status import ModelAuthors, Status, WorkerStatus
from samehand.streams.backends.base import Backend
from samehand.streams.engine import Engine
from samehand.streams.likeness.seeking import last_fault
from samehand.streams.service import metrics
from samehand.streams.service.meter import Meter, ShareMeter
from samehand.streams.service.partition import Partition
from samehand.streams.service.status import REPORT_SECONDS
from samehand.streams.service.watchlist_jobs import is_expiring


class Reporter:
    """Publishes a worker's status and metrics, and gives its partitions the rate in force."""

    def __init__(
        self,
        name: str,
        backend: Backend,
        engine: Engine,
        partitions: Mapping[int, Partition],
        is_ready: Callable[[], bool],
    ) -> None:
        self._name, self._backend, self._engine = name, backend, engine
        self._partitions, self._is_ready = partitions, is_ready
        self._posts = Meter()
        self._skipped: Counter[str] = Counter()
        self._skipped_share = ShareMeter()
        self._last_post = 0.0
        self._mean_rate = backend.settings.false_alert_rate
        self._risked: WeakKeyDictionary[Partition, float] = WeakKeyDictionary()

    async def run(self) -> None:
        """Reports every second, for ever."""
        while True:
            self._measure_service(self.report())
            await asyncio.sleep(REPORT_SECONDS)

    def report(self) -> Status:
        """Reports now, and returns the service's status."""
        backend, detector = self._backend, self._engine.detector
        for partition in self._partitions.values():
            self.count(partition)
        backend.report(own := self._status(detector.version if detector else ""))
        authors = ModelAuthors(self._name, ())
        if detector:
            notes = tuple(sorted(detector.uncalibrated)), tuple(detector.attractors.items())
            authors = ModelAuthors(self._name, detector.authors, *notes)
        if authors not in backend.registry.all(ModelAuthors):
            backend.report(authors)
        status = backend.status()
        self._mean_rate = status.mean_false_alert_rate
        for partition in self._partitions.values():
            partition.runner.maintenance.rate = status.false_alert_rate
        self._measure_worker(own)
        return status

    def count(self, partition: Partition) -> None:
        """Adds what a partition has done since the last call to the worker's totals."""
        counts, skipped = partition.throughput.take_counts()
        metrics.count_records(counts, skipped)
        risked = partition.new_accounts.total
        metrics.EXPECTED.inc((risked - self._risked.get(partition, risked)) * self._mean_rate)
        self._risked[partition] = risked
        self._posts.add(counts["posts"])
        self._skipped += skipped
        self._skipped_share.add(skipped.total(), counts["posts"])
        self._last_post = max(self._last_post, partition.throughput.last_arrival)

    def _status(self, model: str) -> WorkerStatus:
        now, held = time.time(), self._partitions.values()
        return WorkerStatus(
            name=self._name,
            time=now,
            partitions=tuple(sorted(self._partitions)),
            ready=self._is_ready(),
            model=model,
            model_time=self._engine.learned_at,
            ledger_position=self._backend.ledger_position,
            lag_seconds=max((one.throughput.longest_wait for one in held), default=0.0),
            posts=self._posts.total,
            posts_per_second=self._posts.per_second(),
            skipped=dict(self._skipped),
            skipped_share=self._skipped_share.share(),
            last_post=self._last_post or None,
            new_accounts=sum(partition.new_accounts.count(now) for partition in held),
            new_accounts_per_day=sum(partition.new_accounts.per_day(now) for partition in held),
            crew_search_fault=last_fault(self._backend, self._partitions),
        )

    def _measure_worker(self, status: WorkerStatus) -> None:
        held = self._partitions.values()
        metrics.LAST_POST.set(status.last_post or 0)
        metrics.LAG.set(status.lag_seconds)
        metrics.WAITING.set(sum(partition.throughput.waiting for partition in held))
        metrics.MODEL_TIME.set(status.model_time or 0)
        metrics.LEDGER_POSITION.set(status.ledger_position)
        metrics.STATE_BYTES.set(sum(partition.state_bytes for partition in held))
        metrics.PARTITIONS.set(len(held))

    def _measure_service(self, status: Status) -> None:
        ledger, settings, now = self._backend.ledger, self._backend.settings, datetime.now(UTC)
        entries, authors = ledger.active.values(), [status.authors[name] for name in ledger.active]
        metrics.RATE.set(status.false_alert_rate)
        metrics.ASKED_RATE.set(status.asked_rate)
        metrics.AUTHORS.set(len(authors))
        metrics.NOT_READY.set(sum(not author.scoring for author in authors))
        metrics.DRIFTED.set(sum(author.drifted_at is not None for author in authors))
        metrics.EXPIRING.set(sum(is_expiring(entry, now, settings) for entry in entries))
        metrics.EXPIRED.set(len(ledger.entries) - len(entries))
        expiries = (entry.expires.timestamp() for entry in entries if entry.expires)
        metrics.NEXT_EXPIRY.set(min(expiries, default=0))
        metrics.STRANGERS.set(status.warm_up.strangers)
        decisions = Counter(verdict.decision for verdict in ledger.verdicts.values())
        for decision in ("same", "different", "unsure"):
            metrics.VERDICTS.labels(decision).set(decisions[decision])
