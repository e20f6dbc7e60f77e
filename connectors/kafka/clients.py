"""Reads and writes the service's own topics, and waits out a broker's absence."""

import asyncio
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing, suppress
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.conn import create_conn
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from samehand.connectors.backoff import Backoff
from samehand.connectors.kafka.cluster import Cluster
from samehand.models.errors import UserError
from samehand.models.schema.pages import Page

MAX_RECORD_BYTES = 4_000_000
UNREADABLE = (ValueError, RecursionError)  # what decoding a stray record may raise
REACH_SECONDS = 15.0
_FAILURES_PER_WARNING = 15
_PERMANENT = ("Authorization", "Authentication", "TooLarge", "InvalidRecord", "Unsupported")

_Value = TypeVar("_Value")
_PLACE = attrgetter("topic", "partition")
_log = structlog.get_logger()


class ProducerRecord(NamedTuple):
    """A record to send. With no value it is a tombstone."""

    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int = 0
    headers: Sequence[tuple[str, bytes]] = ()


class Retry(Backoff):
    """Backs off after Kafka's transient faults, and raises `UserError` for a permanent one."""

    def __init__(self, action: str) -> None:
        super().__init__(first=0.25, longest=2.0)
        self._action = action

    async def after(self, error: Exception) -> None:
        """Waits until it is time to try again."""
        if not is_transient(error):
            raise UserError(f"Kafka refused {self._action}: {error}") from error
        if self.failures % _FAILURES_PER_WARNING == 0:
            _log.warning("Kafka failed; trying again", action=self._action, cause=str(error))
        await self.wait()


async def reach(cluster: Cluster) -> None:
    """Waits for a broker to answer, or raises the cause, which the clients do not give."""
    options = cluster.client_options()
    del options["bootstrap_servers"]
    deadline, retry = time.monotonic() + REACH_SECONDS, Retry("a connection")
    while True:
        for server in cluster.servers:
            try:
                return await _request_metadata(server, options)
            except (OSError, KafkaError) as error:
                if refusal := _refusal(error):
                    raise UserError(f"Kafka at {server} {refusal}") from None
                fault = str(error) or "no answer"
        if time.monotonic() > deadline:
            raise UserError(
                f"cannot reach Kafka at {cluster.broker}: {fault}."
                " Check that it is running, and the TLS and SASL settings."
            )
        await retry.wait()


async def _request_metadata(server: str, options: dict[str, Any]) -> None:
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


def is_transient(error: Exception) -> bool:
    """Says whether trying again with a new client may succeed."""
    if not isinstance(error, KafkaError):
        return isinstance(error, OSError)
    return not any(word in type(error).__name__ for word in _PERMANENT)


async def start_producer(cluster: Cluster, **options: Any) -> AIOKafkaProducer:
    """Starts an idempotent producer. Stop it with `dismiss`."""
    producer = AIOKafkaProducer(
        **cluster.client_options(),
        enable_idempotence=True,
        max_batch_size=500_000,
        max_request_size=MAX_RECORD_BYTES,
        **options,
    )
    try:
        await producer.start()
    except BaseException:
        await dismiss(producer)
        raise
    return producer


async def deliver(producer: AIOKafkaProducer, messages: Sequence[ProducerRecord]) -> int:
    """Sends messages, and returns the offset after the last once the brokers hold them, or 0.

    It fills whole batches, since `send` costs many times as much for each message.
    """
    receipts, size = [], 0
    for (topic, partition), run in groupby(messages, _PLACE):
        for batch in _batches(producer, run):
            size = batch.record_count()
            receipts.append(await producer.send_batch(batch, topic, partition=partition))
    return (await asyncio.gather(*receipts))[-1].offset + size if receipts else 0


def _batches(
    producer: AIOKafkaProducer, messages: Iterable[ProducerRecord]
) -> Iterator[BatchBuilder]:
    batch, now = producer.create_batch(), int(time.time() * 1000)
    for _, value, key, _, headers in messages:
        # An empty batch takes a message of any size.
        while batch.append(timestamp=now, key=key, value=value, headers=list(headers)) is None:
            yield batch
            batch = producer.create_batch()
    yield batch


async def dismiss(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    """Stops a client, which left to itself would wait for an absent broker for ever."""
    with suppress(TimeoutError):
        # aiokafka raises CancelledError if a fetch was backing off, which `gather` only returns.
        (error,) = await asyncio.wait_for(asyncio.gather(client.stop(), return_exceptions=True), 2)
        if error is None:
            return
    if isinstance(client, AIOKafkaProducer):
        if sender := client._sender.sender_task:
            sender.cancel()
        await client.client.close()


class Producer:
    """Sends at least once and in order, however long the brokers are away."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._client: AIOKafkaProducer | None = None
        # One at a time: whoever still waited on a client that was given up would wait for ever.
        self._turn = asyncio.Lock()

    async def send(self, messages: Sequence[ProducerRecord]) -> int:
        """Returns the offset after the last message once the brokers hold them all, or 0."""
        if not messages:
            return 0
        retry = Retry("a write")
        async with self._turn:
            while True:
                try:
                    self._client = self._client or await start_producer(self._cluster)
                    return await deliver(self._client, messages)
                except (KafkaError, OSError) as error:
                    # Its sequence numbers may now have a hole, which brokers never accept.
                    await self.aclose()
                    await retry.after(error)

    async def aclose(self) -> None:
        """Stops the client. The next `send` starts another."""
        client, self._client = self._client, None
        if client:
            await dismiss(client)


async def follow(
    cluster: Cluster, topic: str, position: int, partition: int = 0
) -> AsyncGenerator[Page[ConsumerRecord], None]:
    """Reads a partition for ever, outside any group. Close it with `contextlib.aclosing`."""
    # aiokafka makes this class itself, so a subclass could not be put in its place.
    PartitionRecords._contains_abort_marker = staticmethod(_is_abort_marker)
    retry = Retry(f"a read of {topic}")
    while True:
        consumer = AIOKafkaConsumer(
            **cluster.client_options(),
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            isolation_level="read_committed",
        )
        try:
            await consumer.start()
            async for page in _pages(consumer, TopicPartition(topic, partition), position):
                position = page.position
                retry.reset()
                yield page
        except (KafkaError, OSError) as error:
            await retry.after(error)
        finally:
            await dismiss(consumer)


async def read(
    cluster: Cluster, topic: str, position: int = 0, partition: int = 0
) -> AsyncGenerator[Page[ConsumerRecord], None]:
    """Reads a partition up to where it now ends."""
    async with aclosing(follow(cluster, topic, position, partition)) as pages:
        async for page in pages:
            yield page
            if page.caught_up:
                return


async def read_all(cluster: Cluster, topic: str, partition: int = 0) -> list[ConsumerRecord]:
    """Returns all of a partition's records."""
    return [record async for page in read(cluster, topic, 0, partition) for record in page.items]


def decoded(
    records: Iterable[ConsumerRecord], decode: Callable[[bytes], _Value]
) -> Iterator[tuple[ConsumerRecord, _Value]]:
    """Pairs each readable record with its value. A tombstone is read as JSON's null."""
    for record in records:
        try:
            value = decode(b"null" if record.value is None else record.value)
        except UNREADABLE:
            skip(record)
        else:
            yield record, value


def skip(record: ConsumerRecord) -> None:
    """Logs that a record cannot be read, and is passed over."""
    place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
    _log.warning("skipped a record that samehand did not write", **place)


async def _pages(
    consumer: AIOKafkaConsumer, place: TopicPartition, position: int
) -> AsyncIterator[Page[ConsumerRecord]]:
    consumer.assign([place])
    end = (await consumer.end_offsets([place]))[place]
    if position > end:  # the topic has lost its end
        position = 0
    consumer.seek(place, position)
    if position == end:
        yield Page((), position, caught_up=True)
    while True:
        records = (await consumer.getmany(timeout_ms=200)).get(place, [])
        before, position = position, await consumer.position(place)
        if records or position != before:
            yield Page(records, position, caught_up=position >= end)


def _is_abort_marker(batch: Any) -> bool:
    """Compaction may empty a control batch. Java's client allows that; aiokafka 0.14 raises."""
    record = next(batch, None)
    return record is not None and bool(ControlRecord.parse(record.key) == ABORT_MARKER)
