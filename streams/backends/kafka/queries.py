"""Carries queries to the workers, and their answers back, over a topic that keeps them a minute."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Protocol

import msgspec
from msgspec.structs import replace

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.clients import MAX_RECORD_BYTES, UNREADABLE, ProducerRecord
from samehand.connectors.kafka.topics import TopicNames
from samehand.models.schema.status import Status
from samehand.streams.lookup import Answer, Answers, Query
from samehand.streams.service.worker import Worker
from samehand.streams.settings import StreamSettings

TIMEOUT_SECONDS = 20.0
_REPEAT_SECONDS = 4.0  # for a partition that was changing hands when it was first asked


class _Backend(Protocol):
    settings: StreamSettings
    topics: TopicNames
    writer: clients.Producer

    def status(self) -> Status: ...


class _Request(msgspec.Struct, tag="request"):
    id: str
    query: Query


class _Reply(msgspec.Struct, tag="reply"):
    id: str
    partition: int
    answer: Answer


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Request | _Reply).decode


async def ask(backend: _Backend, query: Query) -> Answers:
    """Ask every partition, and wait until all have answered or the time is up."""
    request, partitions = _Request(secrets.token_hex(8), query), backend.topics.partitions
    answers: dict[int, Answer] = {}

    async def collect(position: int) -> None:
        async with aclosing(_records(backend, position)) as records:
            async for record in records:
                if isinstance(record, _Reply) and record.id == request.id:
                    answers[record.partition] = record.answer
                if len(answers) == partitions:
                    return

    with suppress(TimeoutError):
        async with asyncio.timeout(TIMEOUT_SECONDS):
            if backend.status().workers:
                collecting = asyncio.create_task(collect(await _send(backend, [request])))
                try:
                    while not (await asyncio.wait([collecting], timeout=_REPEAT_SECONDS))[0]:
                        await _send(backend, [request])
                    collecting.result()
                finally:
                    collecting.cancel()
    return Answers(list(answers.values()), len(answers) == partitions)


async def keep_answering(backend: _Backend, worker: Worker) -> None:
    """Answer each new query for the partitions that this worker holds."""
    async with aclosing(_records(backend, 0, skip_old=True)) as records:
        async for record in records:
            if isinstance(record, _Request):
                answers = await worker.query(record.query.answer)
                replies = [_Reply(record.id, at, _fitted(one)) for at, one in answers.items()]
                await _send(backend, replies)


def _fitted(answer: Answer) -> Answer:
    """Drops the oldest posts until the answer fits in a record."""
    while answer.posts and len(_encode(answer)) > MAX_RECORD_BYTES * 0.9:
        answer = replace(answer, posts=answer.posts[len(answer.posts) // 10 + 1 :])
    return answer


async def _send(backend: _Backend, records: Sequence[_Request | _Reply]) -> int:
    topic = backend.topics.queries
    return await backend.writer.send([ProducerRecord(topic, _encode(record)) for record in records])


async def _records(
    backend: _Backend, position: int, skip_old: bool = False
) -> AsyncGenerator[_Request | _Reply, None]:
    pages = clients.follow(backend.settings.kafka, backend.topics.queries, position)
    async with aclosing(pages):
        async for page in pages:
            for record in () if skip_old else page.items:
                try:
                    decoded = _decode(record.value or b"")
                except UNREADABLE:
                    continue  # not ours, and nobody waits for it
                yield decoded
            skip_old &= not page.caught_up
