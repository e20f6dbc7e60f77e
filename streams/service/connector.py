"""Feeds sources into the service: a connector reads one, and a receiver takes what one sends."""

import asyncio
import math
import time
from collections.abc import Sequence

import structlog
from msgspec.structs import replace

from samehand.connectors.files import Chunk
from samehand.connectors.sources.base import Batch, Source, SourceSettings
from samehand.connectors.sources.health import SourceHealth
from samehand.connectors.sources.platform import label_batch
from samehand.connectors.sources.registry import open_source
from samehand.models.errors import UserError
from samehand.models.records import Skipped
from samehand.streams.backends.base import Backend
from samehand.streams.service.source_input import SourceInput
from samehand.streams.service.status import REPORT_SECONDS, key_of
from samehand.streams.service.tasks import background
from samehand.streams.service.throughput import is_live

LINGER_SECONDS = 0.025  # lets a trickle gather, since each batch has a fixed cost downstream
# A full batch shows that more is waiting. A busy live feed gathers over 500 in one linger.
_FULL_BATCH, _FULL_LIVE_BATCH = 500, 1_000  # no more than a WebSocket gives at once

_log = structlog.get_logger()


class Connector(SourceInput):
    """Passes one source's batches to the backend, asking for each once the last has been taken."""

    _ended = False
    _behind_since = _asked_at = math.inf  # infinite while not behind, or not asking

    async def run(self) -> None:
        """Read until cancelled or, if the source ends, until all that it gave is stored."""
        source = open_source(self.settings, await self._backend.position_of(self._name))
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
            batch = await self._apply_bans(batch, self._backend.record, self._name)
            await self._backend.accept(self._name, batch, getattr(batch, "confirm", lambda: None))
            self._count(batch)
            full = _FULL_LIVE_BATCH if is_live(batch.records) else _FULL_BATCH
            if len(batch.records) + len(batch.skipped) < full:
                self._behind_since = math.inf
                await asyncio.sleep(began + LINGER_SECONDS - time.monotonic())
            self._asked_at = time.monotonic()
        safe = asyncio.Event()
        await self._backend.accept(self._name, Batch(), safe.set)
        await safe.wait()

    async def _keep_reporting(self, source: Source) -> None:
        while True:
            self._report(source)
            await asyncio.sleep(REPORT_SECONDS)

    def _report(self, source: Source) -> None:
        now = time.monotonic()
        has_run_dry = now - self._asked_at > REPORT_SECONDS
        behind = 0.0 if has_run_dry else max(now - self._behind_since, 0.0)
        report = self._measure(source.status)
        self._backend.report(replace(report, ended=self._ended, backlog_seconds=behind))


class Receiver(SourceInput):
    """Passes what one source sends to the backend."""

    def __init__(self, settings: SourceSettings, backend: Backend) -> None:
        super().__init__(settings, backend)
        self.health = SourceHealth(self._name)
        self.health.connected = True
        self.bytes_held = 0  # by requests in progress
        self._key = ""  # of its report, while it has one

    def batch_of(self, chunk: Chunk) -> Batch:
        """Returns the chunk as a batch, labelled with the source's `platform` if it has one."""
        batch, platform = Batch(chunk.records, chunk.skipped), self.settings.platform
        return label_batch(batch, platform) if platform else batch

    async def take(self, batch: Batch, actor: str) -> Sequence[Skipped]:
        """Makes the batch's records and bans durable, and returns what was left out."""
        self.health.heard()
        try:
            batch = await self._apply_bans(batch, self._backend.write, actor)
            await self._backend.enqueue(batch.records)
        except UserError as error:
            self.health.lost(f"input was refused, and is lost unless it is sent again. {error}")
            raise
        self._count(batch)
        return batch.skipped

    def report(self, is_expected: bool) -> None:
        """Reports its status, if input is expected or has lately come. Otherwise it has none."""
        status = self.health.status
        quiet = time.time() - (status.last_event or 0)
        if is_expected or quiet < 60 * self._backend.settings.silence_minutes:
            self._backend.report(report := self._measure(status))
            self._key = key_of(report)
        elif self._key:
            self._backend.pin(self._key, None)
            self._key = ""
