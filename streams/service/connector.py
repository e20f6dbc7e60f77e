"""Feeds one source into the service. It asks for a batch only when the last has been taken."""

import asyncio
import collections
import math
import os
import time

import structlog
from prometheus_client import Counter, Gauge

from samehand.connectors.sources.base import Batch, Source, SourceSettings
from samehand.connectors.sources.registry import open_source
from samehand.models.records import Edit, Post
from samehand.models.schema.status import SourceStatus
from samehand.streams.backends.base import Backend
from samehand.streams.service.meter import Meter, ShareMeter
from samehand.streams.service.status import REPORT_SECONDS
from samehand.streams.service.tasks import background

LINGER_SECONDS = 0.025  # lets a trickle gather, since each batch has a fixed cost downstream
_FULL_BATCH = 500
_COMPLAINT_SECONDS = 10.0

_RECORDS = Counter("samehand_source_records", "Posts, edits and deletes read.", ["source"])
_SKIPPED = Counter("samehand_source_skipped", "Input that gave no record.", ["source", "reason"])
DEAD_LETTERS = Counter("samehand_dead_letters", "Input that could not be read.", ["source"])
_CONNECTED = Gauge("samehand_source_connected", "1 while the source is connected.", ["source"])
_LAST_EVENT = Gauge(
    "samehand_source_last_event_timestamp_seconds", "When anything last came; or 0.", ["source"]
)

_log = structlog.get_logger()


class Connector:
    """Passes one source's batches to the backend, and reports the source's status."""

    def __init__(self, settings: SourceSettings, backend: Backend) -> None:
        self._settings = settings
        self._name = settings.name
        self._backend = backend
        self._process = f"{backend.host}:{os.getpid()}"
        self._records = Meter()
        self._skipped: collections.Counter[str] = collections.Counter()
        self._unreadable = ShareMeter()
        self._ended = False
        self._last_post = time.monotonic()
        self._behind_since = self._asked_at = math.inf  # infinite while not behind, or not asking
        self._next_complaint = 0.0
        _RECORDS.labels(self._name)
        DEAD_LETTERS.labels(self._name)

    async def run(self) -> None:
        """Read until cancelled or, if the source ends, until all that it gave is stored."""
        source = open_source(self._settings, await self._backend.position_of(self._name))
        _log.info("reading", source=self._name)
        try:
            async with background(self._keep_reporting(source)):
                await self._pump(source)
            self._ended = True
        finally:
            await source.close()
            self._report(source)
        _log.info("the source has ended", source=self._name, records=self._records.total)

    async def _pump(self, source: Source) -> None:
        while (batch := await source.next_batch()) is not None:
            began = time.monotonic()
            waited, self._asked_at = began - self._asked_at, math.inf
            if waited > REPORT_SECONDS or self._behind_since == math.inf:
                self._behind_since = began
            await self._backend.accept(self._name, batch, getattr(batch, "confirm", lambda: None))
            self._count(batch)
            if len(batch.records) + len(batch.skipped) < _FULL_BATCH:
                self._behind_since = math.inf
                await asyncio.sleep(began + LINGER_SECONDS - time.monotonic())
            self._asked_at = time.monotonic()
        safe = asyncio.Event()
        await self._backend.accept(self._name, Batch(), safe.set)
        await safe.wait()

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

    async def _keep_reporting(self, source: Source) -> None:
        while True:
            self._report(source)
            await asyncio.sleep(REPORT_SECONDS)

    def _report(self, source: Source) -> None:
        status, now = source.status, time.monotonic()
        has_run_dry = now - self._asked_at > REPORT_SECONDS
        _CONNECTED.labels(self._name).set(status.connected)
        _LAST_EVENT.labels(self._name).set(status.last_event or 0)
        self._backend.report(
            SourceStatus(
                name=self._name,
                process=self._process,
                time=time.time(),
                connected=status.connected,
                last_event=status.last_event,
                warning=status.warning,
                records=self._records.total,
                records_per_second=self._records.per_second(),
                skipped=dict(self._skipped),
                ended=self._ended,
                idle_seconds=now - self._last_post,
                backlog_seconds=0.0 if has_run_dry else max(now - self._behind_since, 0.0),
                unreadable_share=self._unreadable.share(),
            )
        )
