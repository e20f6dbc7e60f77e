"""Carries questions to the workers, and their answers back, over a topic that keeps them a minute.

A topic is storage, and a question may hold pasted text. So an asker and each worker agree a key for
that one question (X25519), and send all but their partitions' numbers under it. No key is stored.
Posts to be scored skip that, and half the trips, since the posts topic holds them anyway.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
import structlog
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.clients import Producer, ProducerRecord
from samehand.connectors.kafka.cluster import Cluster
from samehand.connectors.kafka.topics import TopicNames
from samehand.models.errors import UserError
from samehand.streams.lookup import AnswerT, AnyQuestion, Question
from samehand.streams.service.post_scoring import ScorePosts
from samehand.streams.service.tasks import background
from samehand.streams.service.worker import Worker

TIMEOUT_SECONDS = 20.0  # of silence: a worker that is still at work says so at each repeat
_REPEAT_SECONDS = 4.0  # also for a partition that was changing hands when it was first asked
_PART_BYTES = 900_000
_PLAIN_BYTES = 20_000  # of a question, so that even the longest names fit one record of reply


class _Call(msgspec.Struct, tag="call"):
    """An asker's public key, and the partitions that it still waits for."""

    asker: bytes
    partitions: list[int]


class _Offer(msgspec.Struct, tag="offer"):
    """The public key that a worker made for that asker."""

    sender: bytes
    receiver: bytes


class _Part(msgspec.Struct, tag="part"):
    """One encrypted piece of a question or a reply."""

    sender: bytes
    receiver: bytes
    number: int
    count: int
    sealed: bytes


class _PlainQuestion(msgspec.Struct, tag="plain question"):
    asker: bytes
    partition: int
    question: bytes


class _PlainReply(msgspec.Struct, tag="plain reply"):
    receiver: bytes
    reply: bytes


class _Reply(msgspec.Struct):
    answers: dict[int, msgspec.Raw] = {}
    refusal: str = ""


_Record = _Call | _Offer | _Part | _PlainQuestion | _PlainReply
_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(_Record).decode
_log = structlog.get_logger()


class _Channel:
    """Carries one message each way between two keys."""

    def __init__(self, own: X25519PrivateKey, other: bytes) -> None:
        self.own, self.other = _public(own), other
        secret = own.exchange(X25519PublicKey.from_public_bytes(other))
        self._outward, self._inward = (
            ChaCha20Poly1305(HKDF(SHA256(), 32, None, direction).derive(secret))
            for direction in (self.own + other, other + self.own)
        )
        self._received: dict[int, bytes] = {}

    def seal(self, message: bytes) -> Iterator[_Part]:
        starts = range(0, len(message), _PART_BYTES)
        for number, start in enumerate(starts):
            piece = message[start : start + _PART_BYTES]
            sealed = self._outward.encrypt(_nonce(number, len(starts)), piece, None)
            yield _Part(self.own, self.other, number, len(starts), sealed)

    def open(self, part: _Part) -> bytes | None:
        """Returns the message once all its parts have come. A stray part is ignored."""
        with suppress(InvalidTag, OverflowError):
            nonce = _nonce(part.number, part.count)
            self._received[part.number] = self._inward.decrypt(nonce, part.sealed, None)
            if len(self._received) == part.count:
                return b"".join(self._received.pop(number) for number in range(part.count))
        return None


@dataclass
class _Exchange:
    """A worker's side of one question."""

    channel: _Channel
    partitions: list[int]
    called_at: float = field(default_factory=time.monotonic)
    task: asyncio.Task[None] | None = None


class QueryTopic:
    """Asks and answers questions."""

    def __init__(self, cluster: Cluster, names: TopicNames, writer: Producer) -> None:
        self._cluster, self._topic, self._writer = cluster, names.queries, writer
        self._listeners: set[asyncio.Queue[_Record]] = set()
        self._caught_up = asyncio.Event()

    async def keep_following(self) -> None:
        """Passes each new record to all who listen. A reader for each question would be slow."""
        async with aclosing(clients.follow(self._cluster, self._topic, 0)) as pages:
            async for page in pages:
                for _, record in clients.decoded(page.items if self._listeners else (), _decode):
                    for listener in self._listeners:
                        listener.put_nowait(record)
                if page.caught_up:
                    self._caught_up.set()

    async def ask(
        self, question: Question[AnswerT], partitions: Collection[int]
    ) -> dict[int, AnswerT]:
        """Asks the partitions, and waits until all have answered or their workers fall silent."""
        may_be_plain = isinstance(question, ScorePosts)
        if may_be_plain and len(sent := _encode(question)) <= _PLAIN_BYTES:
            with suppress(TimeoutError):  # as when the partition is changing hands
                return _answers(question, await self._ask_plainly(sent, min(partitions)))
        key, waiting = X25519PrivateKey.generate(), set(partitions)
        own, channels, answers = _public(key), dict[bytes, _Channel](), dict[int, Any]()
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(TIMEOUT_SECONDS) as silence,
                self._listening() as records,
                background(self._keep_calling(own, waiting)),
            ):
                while waiting:
                    record = await records.get()
                    if not isinstance(record, _Offer | _Part) or record.receiver != own:
                        continue
                    if isinstance(record, _Offer):
                        await self._put(question, key, record.sender, channels)
                    elif record.sender in channels:
                        answers |= _answers(question, channels[record.sender].open(record))
                    silence.reschedule(asyncio.get_running_loop().time() + TIMEOUT_SECONDS)
                    waiting.difference_update(answers)
        return answers

    async def keep_answering(self, worker: Worker) -> None:
        """Answers each new question for the partitions that this worker holds."""
        exchanges: dict[bytes, _Exchange] = {}
        async with self._listening() as records, asyncio.TaskGroup() as group:
            group.create_task(_keep_dropping(exchanges))
            while True:
                record = await records.get()
                if isinstance(record, _Call):
                    await self._offer(record, worker, exchanges)
                elif isinstance(record, _PlainQuestion) and record.partition in worker.partitions:
                    group.create_task(self._answer_plainly(record, worker))
                elif isinstance(record, _Part) and (one := exchanges.get(record.sender)):
                    is_ours = record.receiver == one.channel.own and not one.task
                    if is_ours and (question := one.channel.open(record)):
                        one.task = group.create_task(self._answer(question, worker, one))
                        one.task.add_done_callback(partial(exchanges.pop, record.sender))

    async def _ask_plainly(self, question: bytes, partition: int) -> bytes:
        own = os.urandom(16)
        async with asyncio.timeout(_REPEAT_SECONDS), self._listening() as records:
            await self._send([_PlainQuestion(own, partition, question)])
            while True:
                if (
                    isinstance(record := await records.get(), _PlainReply)
                    and record.receiver == own
                ):
                    return record.reply

    async def _answer_plainly(self, asked: _PlainQuestion, worker: Worker) -> None:
        reply = await _reply(asked.question, ScorePosts, worker, [asked.partition])
        await self._send([_PlainReply(asked.asker, _encode(reply))])

    async def _put(
        self,
        question: object,
        key: X25519PrivateKey,
        worker: bytes,
        channels: dict[bytes, _Channel],
    ) -> None:
        if worker not in channels:
            channels[worker] = _Channel(key, worker)
            await self._send_sealed(channels[worker], question)

    async def _offer(self, call: _Call, worker: Worker, exchanges: dict[bytes, _Exchange]) -> None:
        if call.asker not in exchanges and (held := worker.partitions.keys() & call.partitions):
            with suppress(ValueError):  # a stray record's key
                channel = _Channel(X25519PrivateKey.generate(), call.asker)
                exchanges[call.asker] = _Exchange(channel, sorted(held))
        if exchange := exchanges.get(call.asker):
            exchange.called_at = time.monotonic()
            await self._send([_Offer(exchange.channel.own, call.asker)])

    async def _answer(self, sent: bytes, worker: Worker, exchange: _Exchange) -> None:
        reply = await _reply(sent, AnyQuestion | ScorePosts, worker, exchange.partitions)
        await self._send_sealed(exchange.channel, reply)

    async def _keep_calling(self, asker: bytes, waiting: set[int]) -> None:
        while True:
            await self._send([_Call(asker, sorted(waiting))])
            await asyncio.sleep(_REPEAT_SECONDS)

    async def _send_sealed(self, channel: _Channel, message: object) -> None:
        for part in channel.seal(_encode(message)):
            await self._send([part])

    async def _send(self, records: Sequence[_Record]) -> None:
        await self._writer.send([ProducerRecord(self._topic, _encode(r)) for r in records])

    @asynccontextmanager
    async def _listening(self) -> AsyncIterator[asyncio.Queue[_Record]]:
        await self._caught_up.wait()
        self._listeners.add(records := asyncio.Queue[_Record]())
        try:
            yield records
        finally:
            self._listeners.remove(records)


async def _reply(sent: bytes, kinds: Any, worker: Worker, partitions: list[int]) -> _Reply:
    try:
        answers = await worker.answer(msgspec.msgpack.decode(sent, type=kinds), partitions)
        return _Reply({number: msgspec.Raw(_encode(one)) for number, one in answers.items()})
    except UserError as error:
        return _Reply(refusal=str(error))
    except Exception:  # scoring must go on
        _log.exception("a lookup failed")
        return _Reply(refusal=f"The lookup failed: see the log of the worker {worker.name}.")


async def _keep_dropping(exchanges: dict[bytes, _Exchange]) -> None:
    """Drops the key, and ends the work, of each question whose asker has stopped calling."""
    while True:
        await asyncio.sleep(_REPEAT_SECONDS)
        for asker, exchange in [*exchanges.items()]:
            if time.monotonic() - exchange.called_at > TIMEOUT_SECONDS:
                if exchange.task:
                    exchange.task.cancel()
                else:
                    del exchanges[asker]


def _answers(question: Question[AnswerT], message: bytes | None) -> dict[int, AnswerT]:
    reply = msgspec.msgpack.decode(message, type=_Reply) if message else _Reply()
    if reply.refusal:
        raise UserError(reply.refusal)
    decode = msgspec.msgpack.Decoder(question.answer_type()).decode
    return {number: decode(answer) for number, answer in reply.answers.items()}


def _public(key: X25519PrivateKey) -> bytes:
    return key.public_key().public_bytes_raw()


def _nonce(number: int, count: int) -> bytes:
    return number.to_bytes(6) + count.to_bytes(6)
