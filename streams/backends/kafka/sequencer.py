"""Hands one partition's Kafka records to the agents, each once and in order.

Faust's consumer brings them. Around a rebalance it skips some, and after a crash its offsets are
ahead of the checkpoint, so a direct reader recovers what lies between.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing

import structlog
from prometheus_client import Counter

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.envelopes import Envelope, unpack
from samehand.models.records import Skipped
from samehand.streams.backends.kafka.backend import KafkaBackend
from samehand.streams.backends.kafka.state_records import POSITION
from samehand.streams.service import metrics
from samehand.streams.service.partition import Partition
from samehand.streams.service.rounds import Job
from samehand.streams.service.source_input import DEAD_LETTERS
from samehand.streams.service.tasks import nap
from samehand.streams.service.worker import Worker

# Seconds for which an idle worker waits for the consumer to bring records that are there.
_STALL_AFTER_REBALANCE, _STALL = 2.0, 60.0

_Run = Sequence[tuple[int, bytes]]  # offsets and values
_BATCHES = Counter("samehand_batches", "Kafka records of posts, by who read them.", ["path"])
_BY_AGENT, _BY_RECOVERY = _BATCHES.labels("agent"), _BATCHES.labels("recovery")
_log = structlog.get_logger()


class Sequencer:
    """Keeps a partition's place in the posts topic, and takes only the very next record."""

    def __init__(self, partition: Partition, worker: Worker, backend: KafkaBackend) -> None:
        self._partition, self._worker, self._backend = partition, worker, backend
        self._position: int = partition.get(POSITION, 0)
        self._in_order = asyncio.Lock()
        self._stalled = asyncio.Event()
        self._end = 0
        self._end_at_rebalance: int | None = None
        self._caught_up_at = self._moved_at = time.time()

    async def offer(self, offset: int, value: bytes | None) -> None:
        """Takes a record from the agent, after any that it skipped."""
        await self._recover(until=offset)
        await self._submit([(offset, value or b"")], offset + 1, _BY_AGENT)

    def note_rebalance(self) -> None:
        """Notes that the consumer may have skipped records, up to where the topic now ends."""
        self._end_at_rebalance = None

    def note_end(self, end: int) -> None:
        """Takes the topic's end, once a second. Measures lag, and notices skipped records."""
        now, throughput = time.time(), self._partition.throughput
        if self._position >= self._end:
            self._caught_up_at = self._moved_at = now
        elif any(one.throughput.pending for one in self._worker.partitions.values()):
            self._moved_at = now
        if self._end_at_rebalance is None:
            self._end_at_rebalance = end
        expected = self._position < self._end_at_rebalance
        if now - self._moved_at >= (_STALL_AFTER_REBALANCE if expected else _STALL):
            self._stalled.set()
        throughput.lag_seconds = max(now - max(throughput.last_arrival, self._caught_up_at), 0)
        throughput.waiting = max(end - self._position, 0)
        self._end = end

    async def keep_recovering(self) -> None:
        """Recovers skipped records that no later one has shown to be missing."""
        while True:
            await nap(self._stalled, None)
            if self._position >= (until := self._end_at_rebalance or 0):
                _log.error("the consumer has skipped posts", partition=self._partition.number)
                until = self._end
            await self._recover(until)
            self._stalled.clear()

    async def _recover(self, until: int) -> None:
        if self._position >= until:
            return
        kafka, topic = self._backend.settings.kafka, self._backend.topics.posts
        pages = clients.follow(kafka, topic, self._position, self._partition.number)
        async with aclosing(pages):
            async for page in pages:
                run = [(one.offset, one.value or b"") for one in page.items if one.offset < until]
                await self._submit(run, min(page.position, until), _BY_RECOVERY)
                if self._position >= until or self._partition.closed:
                    return

    async def _submit(self, run: _Run, end: int, path: Counter) -> None:
        """Submits the new records of a run, and moves to `end`. Those it lacks have expired."""
        async with self._in_order:
            if self._partition.closed or end <= self._position:
                return
            new = [(at, await self._unpack(at, data)) for at, data in run if at >= self._position]
            path.inc(len(new))
            if lost := end - self._position - len(new):
                metrics.LOST.inc(lost)
                number = self._partition.number
                _log.error("posts expired in Kafka unread", partition=number, batches=lost)
            if not new or new[-1][0] < end - 1:
                new.append((end - 1, Envelope(time.time(), ())))  # it only moves the position
            for offset, envelope in new:
                position = offset + 1
                job = Job(self._partition, envelope.records, envelope.arrived, {POSITION: position})
                await self._worker.submit(job)
                self._position, self._moved_at = position, time.time()

    async def _unpack(self, offset: int, value: bytes) -> Envelope:
        try:
            return unpack(value) if value else Envelope(time.time(), ())
        except clients.UNREADABLE as error:
            topic = self._backend.topics.posts
            where = f"{topic}:{self._partition.number}:{offset}"
            fault = Skipped("not written by a connector", where, str(error))
            self._partition.throughput.skipped[fault.reason] += 1
            DEAD_LETTERS.labels(topic).inc()
            await self._backend.reject(topic, fault, value)
            return Envelope(time.time(), ())
