"""A worker on Kafka: the consumer group assigns it partitions, and takes them away."""

import asyncio
import shutil
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import faust
import structlog
from faust.transport.drivers import aiokafka
from faust.types import TP, EventT
from mode.threads import WorkerThread
from typing_extensions import override

from samehand.connectors.kafka.settings import KafkaSettings
from samehand.streams.agents import add_agents
from samehand.streams.backends.kafka.backend import KafkaBackend
from samehand.streams.backends.kafka.changelog import republish_folders
from samehand.streams.backends.kafka.folders import keep_clearing, own_folder
from samehand.streams.backends.kafka.ownership import PartitionOwnership
from samehand.streams.faust_app import FaustApp
from samehand.streams.service import metrics
from samehand.streams.service.respelling import keep_respelling
from samehand.streams.service.tasks import background, nap
from samehand.streams.service.worker import Worker

_HANDOVER_SECONDS = 10.0
_BUFFERED_ENVELOPES = 64

_log = structlog.get_logger()


class _RebalanceListener:
    def __init__(self, backend: KafkaBackend, worker: Worker, folder: Path) -> None:
        self._backend = backend
        self._worker = worker
        self._folder = folder
        self._ownerships: dict[int, PartitionOwnership] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._reassigned = asyncio.Event()

    async def receive(self, event: EventT[Any]) -> None:
        """Passes a record of the posts topic on to the first stage, through its sequencer."""
        message = event.message
        ownership = self._ownerships.get(message.partition)
        if ownership and (sequencer := await ownership.restored()):
            await sequencer.offer(message.offset, message.value)
        event.ack()

    def note_ends(self, ends: Sequence[int]) -> None:
        for number, ownership in self._ownerships.items():
            if ownership.sequencer:
                ownership.sequencer.note_end(ends[number])

    async def on_revoked(self, app: faust.App, revoked: set[TP], **_: Any) -> None:
        """Commits every partition but closes none, since most are assigned here again."""
        self._worker.assigned = None
        for ownership in self._ownerships.values():
            ownership.confirmed.clear()
        await self.commit()

    async def on_assigned(self, app: faust.App, assigned: set[TP], **_: Any) -> None:
        self._worker.assigned = {place.partition for place in assigned}
        metrics.REBALANCES.inc()
        _log.info("assigned", partitions=sorted(self._worker.assigned))
        self._reassigned.set()

    async def commit(self) -> None:
        """Tries to commit every partition, so that its next owner reads fewer posts again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_HANDOVER_SECONDS):
                await asyncio.gather(*(one.commit() for one in self._worker.partitions.values()))

    async def follow_assignment(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                await nap(self._reassigned, None)
                if (assigned := self._worker.assigned) is not None:
                    await self._release_all_but(assigned)
                    if assigned is self._worker.assigned:
                        for number in assigned:
                            self._hold(number, group)

    def _hold(self, number: int, group: asyncio.TaskGroup) -> None:
        if number not in self._ownerships:
            ownership = PartitionOwnership(
                number, self._backend, self._worker, self._folder / f"partition-{number}"
            )
            self._ownerships[number] = ownership
            self._tasks[number] = group.create_task(ownership.run())
        self._ownerships[number].confirmed.set()
        if sequencer := self._ownerships[number].sequencer:
            sequencer.note_rebalance()

    async def _release_all_but(self, assigned: set[int]) -> None:
        """Gives up the other partitions, and their folders, which deletes no longer reach."""
        ending = []
        for number in self._ownerships.keys() - assigned:
            del self._ownerships[number]
            ending.append(self._tasks.pop(number))
            ending[-1].cancel()
        if ending:
            await asyncio.wait(ending)
        kept = {f"partition-{number}" for number in assigned}
        for folder in self._folder.glob("partition-*"):
            if folder.name not in kept:
                await self._backend.measure()  # if the state topic is lost, this is the only copy
                await asyncio.to_thread(shutil.rmtree, folder)


@asynccontextmanager
async def working(backend: KafkaBackend) -> AsyncIterator[Worker]:
    """Runs a worker in the background until the block ends."""
    with own_folder(backend.settings.folder) as folder:
        await republish_folders(backend, folder)
        worker = Worker(f"{backend.host}-{zlib.crc32(bytes(folder)):08x}", backend, folder)
        listener = _RebalanceListener(backend, worker, folder)
        backend.on_ends.append(listener.note_ends)
        app = _app(backend.settings.kafka)
        app.on_partitions_revoked.connect(listener.on_revoked)  # type: ignore[arg-type]
        app.on_partitions_assigned.connect(listener.on_assigned)  # type: ignore[arg-type]
        posts = app.topic(backend.topics.posts, key_serializer="raw", value_serializer="raw")
        app.add_agent(posts, listener.receive, lambda stream: stream.noack().events())
        add_agents(app, worker)
        async with (
            worker.running(),
            app.running(),
            background(listener.follow_assignment(), keep_clearing(folder.parent)),
            background(keep_respelling(backend, worker), backend.queries.keep_answering(worker)),
        ):
            yield worker
            await listener.commit()


class _DaemonThread(WorkerThread):
    """Faust's consumer cannot stop while Kafka is away, and would keep the process alive."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class _ConsumerThread(aiokafka.AIOKafkaConsumerThread):
    Worker = _DaemonThread


class _Consumer(aiokafka.Consumer):
    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    @override
    def on_buffer_full(self, tp: TP) -> None:
        """Does nothing, since a full buffer holds up the fetcher in any case.

        Faust would pause the partition, and notice only after a second that it may go on.
        """


def _app(kafka: KafkaSettings) -> FaustApp:
    context = kafka.ssl_context()
    credentials: Any = context and faust.SSLCredentials(context)
    if kafka.sasl:
        credentials = faust.SASLCredentials(
            username=kafka.username,
            password=kafka.password.reveal(),
            ssl_context=context,
            mechanism=kafka.sasl,
        )
    app = FaustApp(
        f"{kafka.prefix}.workers",
        broker=[f"kafka://{server}" for server in kafka.servers],
        broker_credentials=credentials,
        broker_client_id="samehand",
        broker_session_timeout=kafka.session_seconds,
        broker_heartbeat_interval=min(kafka.session_seconds / 4, 1),
        broker_request_timeout=kafka.session_seconds + 70,
        broker_max_poll_records=_BUFFERED_ENVELOPES,
        stream_buffer_maxsize=_BUFFERED_ENVELOPES,
        stream_wait_empty=False,
        stream_recovery_delay=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
    )
    app.transport.Consumer = _Consumer  # type: ignore[misc]
    return app
