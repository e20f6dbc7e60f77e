"""Lets one console at a time deliver to a sink, and hands its progress to the next.

A consumer group for each sink elects the holder: the member that is given the key topic's only
partition. The holder writes its progress to the positions topic before each message.
"""

import asyncio
from collections.abc import Callable, Collection, Coroutine
from typing import Any

import msgspec
import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError
from typing_extensions import override

from samehand.connectors.backoff import Backoff
from samehand.connectors.kafka import clients
from samehand.connectors.sources.base import Batch
from samehand.delivery.outbox import Outbox, Progress
from samehand.delivery.sink_worker import Checkpoint
from samehand.models.errors import UserError
from samehand.streams.backends.base import Backend
from samehand.streams.service.tasks import background, nap

_Job = Coroutine[Any, Any, None]
_Deliver = Callable[[Progress, Checkpoint], _Job]

_log = structlog.get_logger()


class Lease(ConsumerRebalanceListener):  # type: ignore[misc]
    """One console's part in the election for one sink."""

    def __init__(self, sink: str, backend: Backend, outbox: Outbox) -> None:
        self._sink = sink
        self._key = f"sink/{sink}"
        self._backend = backend
        self._kafka = backend.settings.kafka
        self._topic = f"{self._kafka.prefix}.key"
        self._outbox = outbox
        self._is_held: bool | None = None  # None during an election
        self._changed = asyncio.Event()

    @override
    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self._is_held = None
        self._changed.set()

    @override
    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._is_held = bool(assigned)
        self._changed.set()

    async def run(self, deliver: _Deliver, stand_by: Callable[[], _Job]) -> None:
        """Run `deliver` while this console holds the lease, and `stand_by` while another does."""
        backoff = Backoff(0.5, 10.0)
        while True:
            self._is_held, consumer = None, self._new_member()
            try:
                await consumer.start()
                async with background(_keep_polling(consumer)):
                    while True:
                        self._changed.clear()
                        async with background(self._term(consumer, deliver, stand_by)):
                            await nap(self._changed, None)
                        backoff.reset()
            except (KafkaError, OSError) as error:
                if not clients.is_transient(error):
                    raise UserError(f"Kafka refused the group for {self._key}: {error}") from error
                _log.warning("lost a sink's lease", sink=self._sink, cause=repr(error))
            finally:
                await clients.dismiss(consumer)
            await backoff.wait()

    def _new_member(self) -> AIOKafkaConsumer:
        session_ms = round(self._kafka.session_seconds * 1000)
        consumer = AIOKafkaConsumer(
            **self._kafka.client_options(),
            group_id=f"{self._kafka.prefix}.sinks.{self._sink}",
            enable_auto_commit=False,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=session_ms // 6,
        )
        consumer.subscribe([self._topic], listener=self)
        return consumer

    async def _term(
        self, consumer: AIOKafkaConsumer, deliver: _Deliver, stand_by: Callable[[], _Job]
    ) -> None:
        if (is_held := self._is_held) is None:
            return
        await self._outbox.note_standby(self._sink, not is_held)
        if is_held:
            await self._hold(consumer, deliver)
        else:
            _log.info("another console delivers to this sink; standing by", sink=self._sink)
            await self._outbox.rewind(self._sink, {})
            await stand_by()

    async def _hold(self, consumer: AIOKafkaConsumer, deliver: _Deliver) -> None:
        published = msgspec.convert(await self._backend.position_of(self._key) or {}, Progress)
        if not published:
            _log.info("Kafka has no record of deliveries; going by the outbox", sink=self._sink)
        elif published != await self._outbox.progress(self._sink):
            _log.info("taking a sink over from where its last console stopped", sink=self._sink)
            await self._outbox.rewind(self._sink, published)

        async def checkpoint() -> None:
            nonlocal published
            # Kafka refuses this commit from a console that was frozen until it lost the lease.
            await consumer.commit({TopicPartition(self._topic, 0): 1})
            if (progress := await self._outbox.progress(self._sink)) != published:
                await self._backend.accept(self._key, Batch(position=progress), lambda: None)
                published = progress

        await deliver(published, checkpoint)


async def _keep_polling(consumer: AIOKafkaConsumer) -> None:
    """A member that does not poll is dropped from its group."""
    while True:
        await consumer.getmany(timeout_ms=10_000)
