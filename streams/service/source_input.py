"""What every source's input passes through: its bans are applied, and it is counted."""

import collections
import math
import os
import time

import structlog
from msgspec.structs import replace
from prometheus_client import Counter, Gauge

from samehand.connectors.sources.base import Batch, SourceSettings, SourceState
from samehand.models.records import Ban, Edit, Post
from samehand.models.schema.status import SourceStatus
from samehand.streams.backends.base import Backend
from samehand.streams.service.bans import Write, apply_bans
from samehand.streams.service.meter import Meter, ShareMeter

_COMPLAINT_SECONDS = 10.0

_RECORDS = Counter("samehand_source_records", "Posts, edits and deletes read.", ["source"])
_SKIPPED = Counter("samehand_source_skipped", "Input that gave no record.", ["source", "reason"])
DEAD_LETTERS = Counter("samehand_dead_letters", "Input that could not be read.", ["source"])
_CONNECTED = Gauge("samehand_source_connected", "1 while the source is connected.", ["source"])
_LAST_EVENT = Gauge(
    "samehand_source_last_event_timestamp_seconds", "When anything last came; or 0.", ["source"]
)

_log = structlog.get_logger()


class SourceInput:
    """One source's place in the service, whether it is read or it sends."""

    def __init__(self, settings: SourceSettings, backend: Backend) -> None:
        self.settings = settings
        self._name = settings.name
        self._backend = backend
        self._records = Meter()
        self._skipped: collections.Counter[str] = collections.Counter()
        self._unreadable = ShareMeter()
        self._last_post = time.monotonic()
        self._next_complaint = -math.inf

    async def _apply_bans(self, batch: Batch, write: Write, actor: str) -> Batch:
        """Returns the batch without the bans that took effect."""
        bans = [one for one in batch.skipped if isinstance(one, Ban)]
        if not (bans and self.settings.bans):
            return batch
        others = [one for one in batch.skipped if not isinstance(one, Ban)]
        unapplied = await apply_bans(self._backend, write, bans, self._name, actor)
        return replace(batch, skipped=others + unapplied)

    def _count(self, batch: Batch) -> None:
        self._records.add(len(batch.records))
        _RECORDS.labels(self._name).inc(len(batch.records))
        reasons = collections.Counter(skipped.reason for skipped in batch.skipped)
        self._skipped.update(reasons)
        for reason, count in reasons.items():
            _SKIPPED.labels(self._name, reason).inc(count)
        # A server whose feed is switched off may still send deletes.
        if any(isinstance(record, Post | Edit) for record in batch.records):
            self._last_post = time.monotonic()
        faults = [skipped for skipped in batch.skipped if skipped.faulty]
        self._unreadable.add(len(faults), len(faults) + len(batch.records))
        if faults:
            DEAD_LETTERS.labels(self._name).inc(len(faults))
            if time.monotonic() >= self._next_complaint:
                self._next_complaint = time.monotonic() + _COMPLAINT_SECONDS
                first = faults[0]
                _log.warning(
                    "unreadable input", count=len(faults), reason=first.reason, at=first.where
                )

    def _measure(self, status: SourceState) -> SourceStatus:
        """Sets the source's metrics, and returns its report."""
        _RECORDS.labels(self._name)
        DEAD_LETTERS.labels(self._name)
        _CONNECTED.labels(self._name).set(status.connected)
        _LAST_EVENT.labels(self._name).set(status.last_event or 0)
        return SourceStatus(
            name=self._name,
            process=f"{self._backend.host}:{os.getpid()}",
            time=time.time(),
            connected=status.connected,
            last_event=status.last_event,
            warning=status.warning,
            records=self._records.total,
            records_per_second=self._records.per_second(),
            skipped=dict(self._skipped),
            idle_seconds=time.monotonic() - self._last_post,
            unreadable_share=self._unreadable.share(),
        )
