"""One worker's hold on one partition: from restoring its state to handing it on."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, aclosing
from itertools import groupby
from pathlib import Path

import msgspec
import structlog
from aiokafka.errors import KafkaError

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.envelopes import Envelope, joined, unpack
from samehand.models.errors import UserError
from samehand.models.records import Skipped
from samehand.models.schema.ledger import Change
from samehand.streams.backends.kafka.backend import KafkaBackend
from samehand.streams.backends.kafka.changelog import Changelog, take_over
from samehand.streams.monitor import Monitor
from samehand.streams.service import metrics
from samehand.streams.service.connector import DEAD_LETTERS
from samehand.streams.service.partition import Partition
from samehand.streams.service.tasks import nap
from samehand.streams.service.worker import Worker
from samehand.streams.state.accounts import CACHE_BYTES
from samehand.streams.state.store import Row

_RETAKE_SECONDS = 2.0
_RUN_BYTES = 1_000_000
_BREATH_SECONDS = 0.002  # for commits and reports, which need many turns of the event loop

_log = structlog.get_logger()


class _SharedPartition(Partition):
    """Its state holds its position in the posts topic, and it takes only the very next parcel.

    Faust drops records around a rebalance, and its offsets may be ahead of the state. So whatever
    it does not bring in turn is read straight from the topic.
    """

    def __init__(self, number: int, backend: KafkaBackend, changelog: Changelog) -> None:
        state, cache = changelog.state, 2 * CACHE_BYTES // backend.topics.partitions
        rate = backend.settings.false_alert_rate
        monitor = Monitor(state, backend.ledger, rate, journal=True, cache_bytes=cache)
        super().__init__(number, backend, state, monitor)
        self._kafka = backend
        self._changelog = changelog
        self._position: int = state.get("position", 0)
        self._offered = 0  # the offset after the last that Faust brought
        self._held: list[tuple[int, bytes]] = []  # in a row, up to `_offered`
        self._in_order = asyncio.Lock()
        self._missed = asyncio.Event()
        self._last_end = self._last_position = 0
        self._caught_up_at = time.time()

    async def offer(self, offset: int, value: bytes | None, end: int) -> None:
        """`end` is where the topic was last seen to end.

        Scoring has a fixed cost for each call, so parcels that are known to follow are awaited.
        """
        if offset != self._offered:
            self._held = []
        self._offered = offset + 1
        self._held.append((offset, value or b""))
        if offset + 1 >= end or sum(len(data) for _, data in self._held) >= _RUN_BYTES:
            run, self._held = self._held, []
            if run[0][0] > self._position:
                self._missed.set()
            else:
                await self._take_run(run)

    def note_end(self, end: int) -> None:
        now = time.time()
        if end < self._last_end:
            self._missed.set()
        if self._position >= self._last_end:
            self._caught_up_at = now
        elif self._position == self._last_position:
            self._missed.set()
        self.lag_seconds = max(now - max(self.last_arrival, self._caught_up_at), 0)
        self.waiting = max(end - self._position, 0)
        self._last_end, self._last_position = end, self._position

    async def keep_up(self) -> None:
        kafka, topic = self._kafka.settings.kafka, self._kafka.topics.posts
        while True:
            self._missed.clear()
            reached = self._position
            async with aclosing(clients.follow(kafka, topic, reached, self.number)) as pages:
                async for page in pages:
                    run = [(record.offset, record.value or b"") for record in page.items]
                    if (first := run[0][0] if run else page.position) < reached:
                        await self._rewind(first)
                    reached = page.position
                    async with self._kafka.long_job:
                        await self._take_run(run or [(page.position - 1, b"")])
                        await asyncio.sleep(_BREATH_SECONDS)
                    if page.caught_up and self._position >= self._offered:
                        break
            if self._position >= self._offered:
                await nap(self._missed, None)

    async def _rewind(self, offset: int) -> None:
        """The topic was made anew or lost its end, so new posts have offsets that were passed."""
        _log.warning("the posts topic has shrunk; reading it again", partition=self.number)
        async with self._in_order:
            await self.take(Envelope(time.time(), ()), {"position": offset})
            self._position, self._offered, self._held = offset, 0, []

    async def _take_run(self, run: Sequence[tuple[int, bytes]]) -> None:
        async with self._in_order:
            envelopes = [
                (offset, await self._unpacked(offset, value))
                for offset, value in run
                if offset >= self._position
            ]
            # Retention counts in whole seconds from arrival, which joining must not blur.
            for _, together in groupby(envelopes, lambda pair: int(pair[1].arrived)):
                offsets, some = zip(*together, strict=True)
                end = offsets[-1] + 1
                if lost := end - self._position - len(some):
                    metrics.LOST.inc(lost)
                    _log.error("posts expired in Kafka unread", partition=self.number, batches=lost)
                await self.take(joined(some), {"position": end})
                self._position = end

    async def _unpacked(self, offset: int, value: bytes) -> Envelope:
        try:
            return unpack(value) if value else Envelope(time.time(), ())
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            topic = self._kafka.topics.posts
            fault = Skipped(
                "not written by a connector", f"{topic}:{self.number}:{offset}", str(error)
            )
            self.monitor.skipped[fault.reason] += 1
            DEAD_LETTERS.labels(topic).inc()
            await self._kafka.reject(topic, fault, value)
            return Envelope(time.time(), ())

    async def _keep(self, samples: Sequence[Change], rows: Sequence[Row]) -> None:
        await self._changelog.commit(samples, rows)


class PartitionOwnership:
    def __init__(self, number: int, backend: KafkaBackend, worker: Worker, folder: Path) -> None:
        self.partition: _SharedPartition | None = None
        self.confirmed = asyncio.Event()  # cleared while the group decides who holds it
        self._number = number
        self._backend = backend
        self._worker = worker
        self._folder = folder

    async def run(self) -> None:
        """After a failed commit, all that was not committed is dropped and read again."""
        while True:
            await self.confirmed.wait()
            try:
                await self._hold()
            except (KafkaError, TimeoutError) as error:
                if not clients.is_passing(error):
                    raise UserError(f"Kafka refused this worker's state: {error!r}") from error
                _log.warning("lost a partition", partition=self._number, cause=repr(error))
            await asyncio.sleep(_RETAKE_SECONDS)  # time to hear if it now has another owner

    async def _hold(self) -> None:
        async with AsyncExitStack() as stack:
            with metrics.STAGE.labels("restore").time():
                changelog = await stack.enter_async_context(
                    take_over(self._backend, self._number, self._folder)
                )
            partition = _SharedPartition(self._number, self._backend, changelog)
            await stack.enter_async_context(self._worker.holding(partition))
            self.partition = partition
            try:
                await partition.keep_up()
            finally:
                self.partition = None
