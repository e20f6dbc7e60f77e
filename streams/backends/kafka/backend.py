"""One process's link to the service's topics."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

import msgspec
import structlog

from samehand.connectors.kafka import clients, topics
from samehand.connectors.kafka.clients import Message, Writer
from samehand.connectors.kafka.envelopes import Envelope, pack
from samehand.connectors.sources.base import Batch, Position
from samehand.models.errors import UserError
from samehand.models.records import Post, Record, Skipped
from samehand.models.schema.alerts import Alert, Notice, Verdict
from samehand.models.schema.audit import AuditEvent
from samehand.models.schema.ledger import Change, Entry
from samehand.models.schema.pages import Page
from samehand.models.schema.status import Report
from samehand.streams.backends.base import Backend
from samehand.streams.backends.kafka.cluster_metadata import agree_on_key
from samehand.streams.service.tasks import background, nap
from samehand.streams.settings import StreamSettings

PATIENCE_SECONDS = 45.0  # for a person's request; it outlasts a dead worker's open transaction
_OUTAGE_SECONDS = 10.0
_SUBMIT_BATCH = 5_000
_DEAD_LETTER_BYTES = 900_000

_to_json = msgspec.json.Encoder().encode
_to_msgpack = msgspec.msgpack.Encoder().encode
_decode_entry = msgspec.msgpack.Decoder(Entry).decode
_decode_report = msgspec.json.Decoder(Report).decode
_log = structlog.get_logger()


class KafkaBackend(Backend):
    def __init__(
        self, settings: StreamSettings, erasure_key: bytes, names: topics.Topics, writer: Writer
    ) -> None:
        super().__init__(settings, erasure_key)
        self.topics = names
        self.on_ends: list[Callable[[Sequence[int]], None]] = []
        self._writer = writer
        self._ledger_moved = asyncio.Condition()
        self._reports: dict[str, Report | None] = {}
        self._has_reports = asyncio.Event()
        self._answered = time.monotonic()

    @property
    def connected(self) -> bool:
        return time.monotonic() - self._answered < _OUTAGE_SECONDS

    @asynccontextmanager
    async def running(self, *, replica: bool) -> AsyncIterator[None]:
        """With `replica`, the roster and the board are up to date on entry, and are kept so."""
        ledger, registry = asyncio.Event(), asyncio.Event()
        followers = [self._follow_ledger(ledger), self._follow_status(registry)] if replica else []
        async with background(self._keep_reporting(), self._keep_probing(), *followers):
            if replica:
                await ledger.wait()
                await registry.wait()
            yield
            await asyncio.wait([asyncio.create_task(self._send_reports())], timeout=1)

    async def record(self, changes: Sequence[Change], events: Sequence[AuditEvent]) -> None:
        audit = self.topics.audit
        await self._writer.send([Message(audit, _to_json(one), one.id.encode()) for one in events])
        await self.catch_up(await self._writer.send(self.ledger_messages(changes)))

    async def announce(self, notices: Sequence[Notice]) -> None:
        alerts = self.topics.alerts
        await self._writer.send([Message(alerts, _to_json(one), _key(one)) for one in notices])

    async def write(self, changes: Sequence[Change], events: Sequence[AuditEvent]) -> None:
        await _patiently(self.record(changes, events))

    async def publish(self, notices: Sequence[Notice]) -> None:
        await _patiently(self.announce(notices))

    async def kept_posts(self, account: str) -> list[Post]:
        return []  # they are with the workers

    async def submit(self, records: Sequence[Record]) -> None:
        for start in range(0, len(records), _SUBMIT_BATCH):
            envelopes = self._envelopes(records[start : start + _SUBMIT_BATCH])
            await _patiently(self._writer.send(envelopes))

    def notices(self, position: int) -> AsyncIterator[Page[Notice]]:
        return self._decoded(self.topics.alerts, position, msgspec.json.Decoder(Notice))

    def audit(self, position: int) -> AsyncIterator[Page[AuditEvent]]:
        return self._decoded(self.topics.audit, position, msgspec.json.Decoder(AuditEvent))

    async def position_of(self, source: str) -> Position:
        records = await clients.read_all(self.settings.kafka, self.topics.positions)
        value = {record.key: record.value for record in records}.get(source.encode())
        return msgspec.json.decode(value) if value else None

    async def accept(self, source: str, batch: Batch, when_safe: Callable[[], None]) -> None:
        await self._writer.send([*self._envelopes(batch.records), *self._unreadable(source, batch)])
        if batch.position is not None:
            position = Message(self.topics.positions, _to_json(batch.position), source.encode())
            await self._writer.send([position])
        when_safe()

    async def reject(self, source: str, fault: Skipped, original: bytes) -> None:
        await self._writer.send([self._dead_letter(source, fault, original)])

    def pin(self, key: str, report: Report | None) -> None:
        super().pin(key, report)
        self._reports[key] = report
        self._has_reports.set()

    def ledger_messages(self, changes: Iterable[Change]) -> list[Message]:
        return [
            Message(
                self.topics.ledger,
                None if change.entry is None else _to_msgpack(change.entry),
                change.key.encode(),
            )
            for change in changes
        ]

    async def catch_up(self, position: int) -> None:
        """Waits until the roster shows the ledger up to here."""
        async with self._ledger_moved:
            await self._ledger_moved.wait_for(lambda: self.ledger_position >= position)

    def _envelopes(self, records: Sequence[Record]) -> list[Message]:
        packed = pack(Envelope(time.time(), records), self.topics.partitions)
        return [Message(self.topics.posts, data, partition=number) for number, data in packed]

    def _unreadable(self, source: str, batch: Batch) -> list[Message]:
        faults = [skipped for skipped in batch.skipped if skipped.faulty]
        return [self._dead_letter(source, f, batch.unreadable.get(f.where, b"")) for f in faults]

    def _dead_letter(self, source: str, fault: Skipped, original: bytes) -> Message:
        notes = {
            "source": source,
            "where": fault.where,
            "reason": fault.reason,
            "detail": fault.detail,
        }
        headers = [(name, text[:1_000].encode(errors="replace")) for name, text in notes.items()]
        return Message(self.topics.dead_letters, original[:_DEAD_LETTER_BYTES], headers=headers)

    async def _decoded(
        self, topic: str, position: int, decoder: msgspec.json.Decoder[Any]
    ) -> AsyncIterator[Page[Any]]:
        async with aclosing(clients.follow(self.settings.kafka, topic, position)) as pages:
            async for page in pages:
                items = []
                for record in page.items:
                    try:
                        items.append(decoder.decode(record.value or b""))
                    except (msgspec.DecodeError, UnicodeError, RecursionError):
                        _log.warning("a record is not ours", topic=topic, offset=record.offset)
                yield Page(items, page.position, page.caught_up)

    async def _follow_ledger(self, caught_up: asyncio.Event) -> None:
        async with aclosing(clients.follow(self.settings.kafka, self.topics.ledger, 0)) as pages:
            async for page in pages:
                self.apply([_change(record) for record in page.items], page.position)
                async with self._ledger_moved:
                    self._ledger_moved.notify_all()
                if page.caught_up:
                    caught_up.set()

    async def _follow_status(self, caught_up: asyncio.Event) -> None:
        async with aclosing(clients.follow(self.settings.kafka, self.topics.status, 0)) as pages:
            async for page in pages:
                for record in page.items:
                    self.registry.pin(
                        record.key.decode(), record.value and _decode_report(record.value)
                    )
                if page.caught_up:
                    caught_up.set()

    async def _keep_reporting(self) -> None:
        while True:
            await nap(self._has_reports, None)
            await self._send_reports()

    async def _send_reports(self) -> None:
        reports, self._reports = self._reports, {}
        await self._writer.send(
            [
                Message(
                    self.topics.status, None if report is None else _to_json(report), key.encode()
                )
                for key, report in reports.items()
            ]
        )

    async def _keep_probing(self) -> None:
        """Asks where each partition of posts ends, which also shows that Kafka is there."""
        places = clients.watch_ends(self.settings.kafka, self.topics.posts, self.topics.partitions)
        async with aclosing(places) as answers:
            async for ends in answers:
                self._answered = time.monotonic()
                for listener in self.on_ends:
                    listener(ends)


@asynccontextmanager
async def open_kafka(
    settings: StreamSettings, *, replica: bool = True
) -> AsyncIterator[KafkaBackend]:
    await clients.reach(settings.kafka)
    names = await asyncio.to_thread(topics.prepare, settings.kafka, settings.retention_days)
    async with aclosing(Writer(settings.kafka)) as writer:
        backend = KafkaBackend(settings, await agree_on_key(settings, names, writer), names, writer)
        async with backend.running(replica=replica):
            yield backend


async def _patiently(writing: Awaitable[object]) -> None:
    try:
        await asyncio.wait_for(writing, PATIENCE_SECONDS)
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


def _change(record: Any) -> Change:
    """To skip a record could bring a forgotten account back, so an unreadable one stops all."""
    try:
        return Change(record.key.decode(), record.value and _decode_entry(record.value))
    except (msgspec.DecodeError, UnicodeError, AttributeError) as error:
        raise UserError(
            f"record {record.offset} of {record.topic} was not written by this release of samehand"
        ) from error
