"""Reads and writes the service's own topics, and waits out a broker's absence."""

import asyncio
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing, suppress
from itertools import count, groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.conn import create_conn
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.metadata import MetadataRequest

from samehand.connectors.kafka.settings import Cluster
from samehand.models.errors import UserError
from samehand.models.schema.pages import Page

MAX_RECORD_BYTES = 4_000_000
REACH_SECONDS = 15.0
RETRY_SECONDS = 0.5
_ATTEMPTS_PER_WARNING = 60

_PLACE = attrgetter("topic", "partition")
_Item = TypeVar("_Item")
_log = structlog.get_logger()


class Message(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int = 0
    headers: Sequence[tuple[str, bytes]] = ()


async def reach(cluster: Cluster) -> None:
    """Names why a cluster cannot be used. The clients only say that they could not bootstrap."""
    options = cluster.client_options()
    del options["bootstrap_servers"]
    deadline = time.monotonic() + REACH_SECONDS
    while True:
        for server in cluster.servers:
            try:
                return await _greet(server, options)
            except (OSError, KafkaError) as error:
                if refusal := _refusal(error):
                    raise UserError(f"Kafka at {server} {refusal}") from None
                fault = str(error) or "no answer"
        if time.monotonic() > deadline:
            raise UserError(
                f"cannot reach Kafka at {cluster.broker}: {fault}."
                " Check that it is running, and the TLS and SASL settings."
            )
        await asyncio.sleep(RETRY_SECONDS)


async def _greet(server: str, options: dict[str, Any]) -> None:
    host, _, port = server.rpartition(":")
    link = await create_conn(host.strip("[]"), int(port), request_timeout_ms=10_000, **options)
    try:
        await link.send(MetadataRequest([]))  # a broker that wants SASL hangs up only now
    finally:
        link.close()


def _refusal(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that is not trusted ({error.verify_message}): check `ca_file`"
    if "sasl" in type(error).__name__.lower():
        return f"refused the sign-in ({error}): check `sasl`, `username` and `password`"
    return ""


def is_passing(error: Exception) -> bool:
    """Whether trying again with a new client may succeed."""
    if not isinstance(error, KafkaError):
        return isinstance(error, OSError)
    return not any(word in type(error).__name__ for word in _LASTING)


_LASTING = ("Authorization", "Authentication", "TooLarge", "InvalidRecord", "Unsupported")


def new_producer(cluster: Cluster, **options: Any) -> AIOKafkaProducer:
    return AIOKafkaProducer(
        **cluster.client_options(),
        enable_idempotence=True,
        max_batch_size=500_000,
        max_request_size=MAX_RECORD_BYTES,
        **options,
    )


async def deliver(producer: AIOKafkaProducer, messages: Sequence[Message]) -> int:
    """The offset after the last message, once the brokers hold them all; 0 if there were none.

    It fills whole batches, since `send` costs many times as much for each message.
    """
    receipts, size = [], 0
    for (topic, partition), run in groupby(messages, _PLACE):
        for batch in _batches(producer, run):
            size = batch.record_count()
            receipts.append(await producer.send_batch(batch, topic, partition=partition))
    return (await asyncio.gather(*receipts))[-1].offset + size if receipts else 0


def _batches(producer: AIOKafkaProducer, messages: Iterable[Message]) -> Iterator[BatchBuilder]:
    batch, now = producer.create_batch(), int(time.time() * 1000)
    for _, value, key, _, headers in messages:
        # An empty batch takes a message of any size.
        while batch.append(timestamp=now, key=key, value=value, headers=list(headers)) is None:
            yield batch
            batch = producer.create_batch()
    yield batch


async def dismiss(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    """Stops a client, which left to itself would wait for an absent broker for ever."""
    with suppress(TimeoutError, KafkaError):
        await asyncio.wait_for(client.stop(), 2)
        return
    if isinstance(client, AIOKafkaProducer):
        if sender := client._sender.sender_task:
            sender.cancel()
        await client.client.close()


class Writer:
    """Sends at least once and in order, however long the brokers are away."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer: AIOKafkaProducer | None = None
        # One at a time: whoever still waited on a producer that was given up would wait for ever.
        self._turn = asyncio.Lock()

    async def send(self, messages: Sequence[Message]) -> int:
        if not messages:
            return 0
        attempts = count()
        async with self._turn:
            while True:
                try:
                    self._producer = self._producer or await started(new_producer(self._cluster))
                    return await deliver(self._producer, messages)
                except (KafkaError, OSError) as error:
                    if not is_passing(error):
                        raise UserError(f"Kafka refused a write: {error}") from error
                    if next(attempts) % _ATTEMPTS_PER_WARNING == 0:
                        _log.warning("cannot write to Kafka; trying again", cause=str(error))
                # After a failure its sequence numbers may have a hole, which brokers never forgive.
                await self.aclose()
                await asyncio.sleep(RETRY_SECONDS)

    async def aclose(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await dismiss(producer)


async def started(client: Any) -> Any:
    try:
        await client.start()
    except BaseException:
        await dismiss(client)
        raise
    return client


async def follow(
    cluster: Cluster, topic: str, position: int, partition: int = 0
) -> AsyncGenerator[Page[ConsumerRecord], None]:
    """Reads a partition for ever. Close it with `contextlib.aclosing`."""
    place = TopicPartition(topic, partition)
    pages = _persistently(cluster, topic, lambda consumer: _pages(consumer, place, position))
    async with aclosing(pages):
        async for page in pages:
            position = page.position
            yield page


async def read_all(cluster: Cluster, topic: str, partition: int = 0) -> list[ConsumerRecord]:
    records: list[ConsumerRecord] = []
    async with aclosing(follow(cluster, topic, 0, partition)) as pages:
        async for page in pages:
            records += page.items
            if page.caught_up:
                break
    return records


def watch_ends(cluster: Cluster, topic: str, partitions: int) -> AsyncGenerator[list[int], None]:
    """The end offset of each partition, once a second."""
    places = [TopicPartition(topic, number) for number in range(partitions)]

    async def ask(consumer: AIOKafkaConsumer) -> AsyncIterator[list[int]]:
        while True:
            ends = await consumer.end_offsets(places)
            yield [ends[place] for place in places]
            await asyncio.sleep(1)

    return _persistently(cluster, topic, ask)


async def _persistently(
    cluster: Cluster, topic: str, read: Callable[[AIOKafkaConsumer], AsyncIterator[_Item]]
) -> AsyncGenerator[_Item, None]:
    """Reads with a consumer outside any group, and with a new one after each passing fault."""
    attempts = count()
    while True:
        consumer = AIOKafkaConsumer(
            **cluster.client_options(),
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            isolation_level="read_committed",
        )
        try:
            await consumer.start()
            async for item in read(consumer):
                attempts = count()
                yield item
        except (KafkaError, OSError) as error:
            if not is_passing(error):
                raise UserError(f"Kafka refused to let {topic} be read: {error}") from error
            if next(attempts) % _ATTEMPTS_PER_WARNING == 0:
                _log.warning("cannot read from Kafka; trying again", topic=topic, cause=str(error))
        finally:
            await dismiss(consumer)
        await asyncio.sleep(RETRY_SECONDS)


async def _pages(
    consumer: AIOKafkaConsumer, place: TopicPartition, position: int
) -> AsyncIterator[Page[ConsumerRecord]]:
    consumer.assign([place])
    end = (await consumer.end_offsets([place]))[place]
    if position > end:  # it was made for another topic of this name
        position = 0
    consumer.seek(place, position)
    if position == end:
        yield Page((), position, caught_up=True)
    while True:
        records = (await consumer.getmany(timeout_ms=200)).get(place, [])
        before, position = position, await consumer.position(place)
        if records or position != before:
            yield Page(records, position, caught_up=position >= end)


def _contains_abort_marker(self: PartitionRecords, batch: Any) -> bool:
    """Compaction may empty a control batch. Java's client allows that; aiokafka 0.14 raises."""
    try:
        return bool(_strict_abort_marker(self, batch))
    except KafkaError:
        return False


_strict_abort_marker = PartitionRecords._contains_abort_marker
PartitionRecords._contains_abort_marker = _contains_abort_marker
