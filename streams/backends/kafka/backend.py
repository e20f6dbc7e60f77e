"""The backend on Kafka: one process's link to the service's topics."""

import asyncio
import time
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import aclosing, asynccontextmanager
from typing import Any, NoReturn

import msgspec
import structlog
from typing_extensions import override

from samehand.connectors.kafka import clients, topics
from samehand.connectors.kafka.clients import Producer, ProducerRecord
from samehand.connectors.kafka.envelopes import Envelope, pack
from samehand.connectors.kafka.topics import Extent, TopicNames
from samehand.connectors.sources.base import Batch, Position
from samehand.models.errors import UserError
from samehand.models.records import Record, Skipped
from samehand.models.schema.alerts import Alert, Notice, Redaction, Verdict
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Change
from samehand.models.schema.lookups import CrewNotice
from samehand.models.schema.pages import Page
from samehand.models.schema.scores import ScoreNotice
from samehand.models.schema.status import Report
from samehand.streams.backends.base import Backend
from samehand.streams.backends.kafka import ledger_records
from samehand.streams.backends.kafka.cluster_metadata import (
    ClusterMetadata,
    MetadataTopic,
    audit_message,
    losses,
    measure_confirmed,
)
from samehand.streams.backends.kafka.queries import QueryTopic
from samehand.streams.lookup import AnswerT, Question
from samehand.streams.service.tasks import background, nap
from samehand.streams.settings import StreamSettings

_WRITE_SECONDS = 45.0  # for a person's request; it outlasts a dead worker's open transaction
_OUTAGE_SECONDS = 10.0
_SUBMIT_BATCH = 5_000
_DEAD_LETTER_BYTES = 900_000

_to_json = msgspec.json.Encoder().encode
_log = structlog.get_logger()


class KafkaBackend(Backend):
    """Reads and writes the topics, and stops its process if one of them is lost."""

    def __init__(
        self,
        settings: StreamSettings,
        metadata: ClusterMetadata,
        names: TopicNames,
        writer: Producer,
    ) -> None:
        super().__init__(settings, metadata.erasure_key(settings))
        self.topics = names
        self.partitions = self.registry.partitions = names.partitions
        self.metadata = metadata
        self.writer = writer
        self.queries = QueryTopic(settings.kafka, names, writer)
        self.on_ends: list[Callable[[Sequence[int]], None]] = []
        self._extents = metadata.extents
        self._ledger_moved = asyncio.Condition()
        self._has_ledger = asyncio.Event()
        self._positions: dict[str, ProducerRecord] = {}
        self._reports: dict[str, Report | None] = {}
        self._has_reports = asyncio.Event()
        self._answered = time.monotonic()
        self._read_only = False
        self._stopping = asyncio.Lock()

    @property
    def connected(self) -> bool:
        """Whether Kafka has answered lately."""
        return time.monotonic() - self._answered < _OUTAGE_SECONDS

    @asynccontextmanager
    async def running(self, *, replica: bool, read_only: bool) -> AsyncIterator[None]:
        """Runs its background tasks. With `replica`, it also follows the ledger and the status."""
        self._read_only, has_status = read_only, asyncio.Event()
        followers = [self._follow_ledger(), self._follow_status(has_status)] if replica else []
        if replica and self.topics.queries in self._extents:
            followers.append(self.queries.keep_following())
        async with background(self._keep_reporting(), self._keep_watching(), *followers):
            if replica:
                await self._has_ledger.wait()
                await has_status.wait()
            yield
            await asyncio.wait([asyncio.create_task(self._send_reports())], timeout=1)

    @override
    async def record(self, changes: Sequence[Change], events: Sequence[AuditEvent]) -> None:
        await self.writer.send([audit_message(self.topics, event) for event in events])
        await self.catch_up(await self.writer.send(self.ledger_messages(changes)))

    @override
    async def announce(self, notices: Sequence[Notice]) -> None:
        alerts = self.topics.alerts
        await self.writer.send(
            [ProducerRecord(alerts, _to_json(one), _key(one)) for one in notices]
        )
        removals = (one for one in notices if isinstance(one, Redaction))
        await self.announce_crews([one for one in removals if one.post_id is None])

    @override
    async def announce_scores(self, notices: Sequence[ScoreNotice]) -> None:
        await self._send_if_made(self.topics.scores, notices)

    @override
    async def announce_crews(self, notices: Sequence[CrewNotice]) -> None:
        await self._send_if_made(self.topics.crews, notices)

    @override
    async def write(self, changes: Sequence[Change], events: Sequence[AuditEvent]) -> None:
        await _with_timeout(self.record(changes, events))

    @override
    async def publish(self, notices: Sequence[Notice]) -> None:
        await _with_timeout(self.announce(notices))
        await _with_timeout(self.announce_scores([n for n in notices if isinstance(n, Redaction)]))

    @override
    async def gather(
        self, question: Question[AnswerT], partitions: Collection[int] | None = None
    ) -> dict[int, AnswerT]:
        asked = range(self.partitions) if partitions is None else partitions
        return await self.queries.ask(question, asked) if asked and self.registry.workers() else {}

    @override
    async def submit(self, records: Sequence[Record]) -> None:
        for start in range(0, len(records), _SUBMIT_BATCH):
            envelopes = self._envelopes(records[start : start + _SUBMIT_BATCH])
            await _with_timeout(self.writer.send(envelopes))

    @override
    def notices(self, position: int) -> AsyncIterator[Page[Notice]]:
        return self._follow(self.topics.alerts, position, Notice)

    @override
    def scores(self, position: int) -> AsyncIterator[Page[ScoreNotice]]:
        return self._follow(self.topics.scores, position, ScoreNotice)

    @override
    def crews(self, position: int) -> AsyncIterator[Page[CrewNotice]]:
        return self._follow(self.topics.crews, position, CrewNotice)

    @override
    def audit(self, position: int) -> AsyncIterator[Page[AuditEvent]]:
        return self._follow(self.topics.audit, position, AuditEvent)

    @override
    async def position_of(self, source: str) -> Position:
        records = await clients.read_all(self.settings.kafka, self.topics.positions)
        own = [record for record in records if record.key == source.encode()]
        found = list(clients.decoded(own, msgspec.json.decode))
        return found[-1][1] if found else None

    @override
    async def accept(self, source: str, batch: Batch, when_safe: Callable[[], None]) -> None:
        faults = [skipped for skipped in batch.skipped if skipped.faulty]
        letters = [self._dead_letter(source, f, batch.unreadable.get(f.where, b"")) for f in faults]
        await self.writer.send([*self._envelopes(batch.records), *letters])
        if batch.position is not None:
            position = ProducerRecord(
                self.topics.positions, _to_json(batch.position), source.encode()
            )
            self._positions[source] = position
            await self.writer.send([position])
        when_safe()

    async def reject(self, source: str, fault: Skipped, original: bytes) -> None:
        """Writes unreadable input to the dead letters."""
        await self.writer.send([self._dead_letter(source, fault, original)])

    @override
    def pin(self, key: str, report: Report | None) -> None:
        super().pin(key, report)
        self._reports[key] = report
        self._has_reports.set()

    def ledger_messages(self, changes: Iterable[Change]) -> list[ProducerRecord]:
        """Encodes changes for the ledger topic."""
        return ledger_records.messages(self.topics.ledger, changes)

    async def catch_up(self, offset: int) -> None:
        """Waits until the ledger view has all records before this offset."""
        async with self._ledger_moved:
            await self._ledger_moved.wait_for(lambda: self.ledger_position >= offset)

    async def measure(self) -> dict[str, Extent]:
        """Returns the topics' extents, or stops the process if a topic has been lost."""
        before = self._extents
        now = await measure_confirmed(self.settings, self.topics, before)
        if lost := losses(self.topics, before, now):
            await self.stop(lost)
        return now

    async def stop(self, lost: Mapping[str, str], *, trust_view: bool = True) -> NoReturn:
        """Records lost topics, writes back what only this process still holds, and raises.

        The process must restart, since its readers' and writers' offsets are no longer valid.
        """
        causes = "; ".join(f"the topic {name} {cause}" for name, cause in lost.items())
        if self._read_only:
            raise UserError(causes)
        # The process's own producer may be waiting for the lost topic.
        async with self._stopping, aclosing(Producer(self.settings.kafka)) as producer:
            await _prepare(self.settings, self.topics.partitions)
            store = MetadataTopic(self.settings, self.topics, producer)
            noted, positions = await store.note(self.metadata, lost), self.topics.positions
            if noted.bases[positions] != self.metadata.bases[positions]:
                await producer.send(list(self._positions.values()))
            if noted.awaits_restore:
                if not (trust_view and self._has_ledger.is_set()):
                    raise _ledger_lost(self.topics)
                changes = self.ledger.changes()
                removed = await ledger_records.keys(self.settings.kafka, self.topics.ledger)
                removed.difference_update(change.key for change in changes)
                await producer.send(self.ledger_messages([*changes, *map(Change, removed)]))
                await store.accept_ledger()
        raise UserError(f"{causes}. Start this process again: it rebuilds from what is left.")

    async def _send_if_made(self, topic: str, values: Sequence[object]) -> None:
        if topic in self._extents:
            await self.writer.send([ProducerRecord(topic, _to_json(one)) for one in values])

    def _envelopes(self, records: Sequence[Record]) -> list[ProducerRecord]:
        packed = pack(Envelope(time.time(), records), self.topics.partitions)
        return [
            ProducerRecord(self.topics.posts, data, partition=number) for number, data in packed
        ]

    def _dead_letter(self, source: str, fault: Skipped, original: bytes) -> ProducerRecord:
        notes = {
            "source": source,
            "where": fault.where,
            "reason": fault.reason,
            "detail": fault.detail,
        }
        headers = [(name, text[:1_000].encode(errors="replace")) for name, text in notes.items()]
        return ProducerRecord(
            self.topics.dead_letters, original[:_DEAD_LETTER_BYTES], headers=headers
        )

    async def _follow(self, topic: str, position: int, kind: Any) -> AsyncIterator[Page[Any]]:
        if topic not in self.metadata.extents:
            return
        base, decode = self.metadata.bases[topic], msgspec.json.Decoder(kind).decode
        offset = max(position - base, 0)
        if position and offset < (start := self._extents[topic].starts[0]):
            _log.error("records left a topic unread", topic=topic, records=start - offset)
        async with aclosing(clients.follow(self.settings.kafka, topic, offset)) as pages:
            async for page in pages:
                found = list(clients.decoded(page.items, decode))
                positions = [base + record.offset + 1 for record, _ in found]
                items = [item for _, item in found]
                yield Page(items, base + page.position, page.caught_up, positions)

    async def _follow_ledger(self) -> None:
        reader, topic = ledger_records.LedgerReader(), self.topics.ledger
        async with aclosing(clients.follow(self.settings.kafka, topic, 0)) as pages:
            async for page in pages:
                if (page.items[0].offset if page.items else page.position) < self.ledger_position:
                    await self.stop({topic: "lost its newest records"})
                self.apply(list(reader.changes(page.items)), page.position)
                async with self._ledger_moved:
                    self._ledger_moved.notify_all()
                if page.caught_up:
                    if not self._read_only:
                        await self._repair_ledger(reader)
                    self._has_ledger.set()

    async def _repair_ledger(self, reader: ledger_records.LedgerReader) -> None:
        if not reader.is_marked:
            check = self.metadata.key_check.encode()
            await self.writer.send(
                [ProducerRecord(self.topics.ledger, check, ledger_records.MARKER)]
            )
            reader.is_marked = True
        if reader.clobbered:
            held = {change.key: change for change in self.ledger.changes()}
            changes = [held.get(key, Change(key)) for key in reader.clobbered]
            for kind in (one.key.partition("/")[0] for one in changes if one.entry is None):
                _log.error("a stray record may have replaced a ledger entry", kind=kind)
            await self.writer.send(self.ledger_messages(changes))
            reader.clobbered.clear()

    async def _follow_status(self, caught_up: asyncio.Event) -> None:
        decode = msgspec.json.Decoder(Report | None).decode
        async with aclosing(clients.follow(self.settings.kafka, self.topics.status, 0)) as pages:
            async for page in pages:
                for record, report in clients.decoded(page.items, decode):
                    self.registry.pin((record.key or b"").decode(errors="replace"), report)
                if page.caught_up:
                    caught_up.set()

    async def _keep_reporting(self) -> None:
        while True:
            await nap(self._has_reports, None)
            await self._send_reports()

    async def _send_reports(self) -> None:
        reports, self._reports, topic = self._reports, {}, self.topics.status
        await self.writer.send(
            [
                ProducerRecord(topic, _to_json(one) if one else None, key.encode())
                for key, one in reports.items()
            ]
        )

    async def _keep_watching(self) -> None:
        async with aclosing(topics.watch(self.settings.kafka, self.topics.names)) as answers:
            async for extents in answers:
                seems_lost = losses(self.topics, self._extents, extents)
                self._extents = await self.measure() if seems_lost else extents
                self._answered = time.monotonic()
                for listener in self.on_ends:
                    listener(self._extents[self.topics.posts].ends)


@asynccontextmanager
async def open_kafka(
    settings: StreamSettings,
    *,
    replica: bool = True,
    read_only: bool = False,
    backup_key: bytes | None = None,
) -> AsyncIterator[KafkaBackend]:
    """Connects, and unless `read_only` creates, upgrades and repairs the topics.

    A restore gives `backup_key`, which may be empty. It alone may open a ledger that was lost, and
    the service may start on that ledger once the block has ended well.
    """
    await clients.reach(settings.kafka)
    if read_only:
        found = await asyncio.to_thread(topics.examine, settings.kafka, settings.retention_days)
        if found.missing:
            raise UserError(f"there is no topic {found.missing[0]}: check `kafka.prefix`")
    names = found.topics if read_only else await _prepare(settings, settings.kafka.partitions)
    async with aclosing(Producer(settings.kafka)) as writer:
        store = MetadataTopic(settings, names, None if read_only else writer)
        metadata = await store.agree(backup_key or b"")
        if metadata.awaits_restore and backup_key is None:
            raise _ledger_lost(names)
        backend = KafkaBackend(settings, metadata, names, writer)
        async with backend.running(replica=replica, read_only=read_only):
            yield backend
        if metadata.awaits_restore:
            await store.accept_ledger()


async def _prepare(settings: StreamSettings, partitions: int | None) -> TopicNames:
    kafka = msgspec.structs.replace(settings.kafka, partitions=partitions)
    scores, crews = settings.score_threshold is not None, settings.crew_search_minutes is not None
    return await asyncio.to_thread(topics.prepare, kafka, settings.retention_days, scores, crews)


def _ledger_lost(names: TopicNames) -> UserError:
    return UserError(
        f"the topic {names.ledger} has lost records, and it held the watchlist, the verdicts and"
        " the erasures. Run `samehand restore` with the newest backup, or else"
        " `samehand restore --no-backup`, and start again. Both take the erasures from the audit"
        " log, and the workers still hold the posts."
    )


async def _with_timeout(writing: Awaitable[object]) -> None:
    try:
        await asyncio.wait_for(writing, _WRITE_SECONDS)
    except TimeoutError:
        raise UserError("Kafka does not answer, so this may not have been saved") from None


def _key(notice: Notice) -> bytes | None:
    match notice:
        case Alert():
            return notice.id.encode()
        case Verdict():
            return notice.alert_id.encode()
        case _:
            return None
