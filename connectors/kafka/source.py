"""A topic of the user's own. Connectors in one group share its partitions."""

import asyncio
import queue
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata
from kafka.errors import KafkaError

from samehand.connectors.files import LineDecoder
from samehand.connectors.files.options import ReadOptions
from samehand.connectors.kafka.clients import Retry, reach
from samehand.connectors.kafka.cluster import Cluster
from samehand.connectors.sources.base import Batch, SourceState
from samehand.connectors.sources.health import SourceHealth
from samehand.models.errors import UserError

_BATCH_RECORDS = 4_000
_COMMIT_SECONDS = 1.0  # a commit is a write for the broker, and repeated posts are dropped anyway


class TopicBatch(Batch, kw_only=True):
    """A batch whose position is the group's offsets, which `confirm` commits."""

    confirm: Callable[[], None]  # to be called once this batch and all before it are safe


class TopicSource:
    """Reads posts from a topic, one to a record."""

    def __init__(
        self, name: str, cluster: Cluster, topic: str, group: str, options: ReadOptions
    ) -> None:
        self._cluster = cluster
        self._topic = topic
        self._group = group
        self._health = SourceHealth(name)
        self._decoder = LineDecoder(options)
        self._thread = ThreadPoolExecutor(1)  # the consumer is not safe to share between threads
        self._consumer: KafkaConsumer | None = None
        self._next_commit = 0.0
        self._confirmed: queue.SimpleQueue[dict[Any, OffsetAndMetadata]] = queue.SimpleQueue()

    @property
    def status(self) -> SourceState:
        """Whether it is connected, and any warning."""
        return self._health.status

    async def next_batch(self) -> Batch:
        """Waits for records, through any outage."""
        if self._consumer is None:
            await reach(self._cluster)
        retry = Retry("a read")
        while True:
            try:
                batch = await asyncio.wrap_future(self._thread.submit(self._poll))
            except KafkaError as error:
                fault = f"cannot read the topic {self._topic}: {error}"
                if not error.retriable:
                    raise UserError(fault) from error
                self._health.connected = False
                self._health.warn("kafka", fault)
                await retry.wait()
                continue
            if batch:
                return batch

    async def close(self) -> None:
        """Commits what was confirmed, and leaves the group."""
        await asyncio.wrap_future(self._thread.submit(self._leave))
        self._thread.shutdown()
        self._health.connected = False

    def _join(self) -> KafkaConsumer:
        topic, session_ms = self._topic, round(self._cluster.session_seconds * 1000)
        consumer = KafkaConsumer(
            **self._cluster.client_options(),
            group_id=self._group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=session_ms // 6,
            reconnect_backoff_max_ms=2_000,
            metrics_enabled=False,
        )
        if topic not in consumer.topics():
            consumer.close()
            raise UserError(f"{self._cluster.broker} has no topic {topic} that may be read")
        consumer.subscribe([topic])
        return consumer

    def _poll(self) -> Batch | None:
        consumer = self._consumer = self._consumer or self._join()
        if time.monotonic() >= self._next_commit and (offsets := self._take_confirmed(consumer)):
            consumer.commit_async(offsets)  # if it fails, some records are only read twice
            self._next_commit = time.monotonic() + _COMMIT_SECONDS
        found = consumer.poll(timeout_ms=200, max_records=_BATCH_RECORDS)
        self._health.connected = bool(found) or not consumer._coordinator.coordinator_unknown()
        if found or consumer.partitions_for_topic(self._topic):
            self._health.clear("kafka")
        else:
            self._health.connected = False
            self._health.warn("kafka", f"the topic {self._topic} is gone: make it again")
        if not found:
            return None
        self._health.heard()
        ends = {
            place: OffsetAndMetadata(some[-1].offset + 1, "", -1) for place, some in found.items()
        }
        records = [record for some in found.values() for record in some if record.value]

        def where(at: int) -> str:
            return f"{records[at].topic}:{records[at].partition}:{records[at].offset}"

        chunk = self._decoder.decode([one.value for one in records], where)
        values = {where(at): one.value for at, one in enumerate(records)} if chunk.skipped else {}
        return TopicBatch(
            chunk.records,
            chunk.skipped,
            confirm=partial(self._confirmed.put, ends),
            unreadable={one.where: values[one.where] for one in chunk.skipped if one.faulty},
        )

    def _take_confirmed(self, consumer: KafkaConsumer) -> dict[Any, OffsetAndMetadata]:
        offsets = {}
        while not self._confirmed.empty():
            offsets.update(self._confirmed.get())
        return {place: offsets[place] for place in offsets.keys() & consumer.assignment()}

    def _leave(self) -> None:
        if consumer := self._consumer:
            with suppress(KafkaError):
                if offsets := self._take_confirmed(consumer):
                    consumer.commit(offsets, timeout_ms=2_000)
            consumer.close(autocommit=False, timeout_ms=2_000)
