"""Carries queries to the workers, and their answers back, over a topic that keeps them a minute."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress

import msgspec
from msgspec.structs import replace

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.clients import MAX_RECORD_BYTES, Producer, ProducerRecord
from samehand.connectors.kafka.cluster import Cluster
from samehand.connectors.kafka.topics import TopicNames
from samehand.streams.lookup import Answer, Answers, Query
from samehand.streams.service.tasks import background
from samehand.streams.service.worker import Worker

TIMEOUT_SECONDS = 20.0
_REPEAT_SECONDS = 4.0  # for a partition that was changing hands when it was first asked


class _Request(msgspec.Struct, tag="request"):
    id: str
    query: Query


class _Reply(msgspec.Struct, tag="reply"):
    id: str
    partition: int
    answer: Answer


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Request | _Reply).decode


class QueryTopic:
    """Asks and answers queries."""

    def __init__(self, cluster: Cluster, names: TopicNames, writer: Producer) -> None:
        self._cluster, self._names, self._writer = cluster, names, writer

    async def ask(self, query: Query) -> Answers:
        """Asks every partition, and waits until all have answered or the time is up."""
        request, partitions = _Request(secrets.token_hex(8), query), self._names.partitions
        answers: dict[int, Answer] = {}
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT_SECONDS):
                records = self._records(await self._send([request]))
                async with aclosing(records), background(self._keep_repeating(request)):
                    async for record in records:
                        if isinstance(record, _Reply) and record.id == request.id:
                            answers[record.partition] = record.answer
                        if len(answers) == partitions:
                            break
        return Answers(list(answers.values()), len(answers) == partitions)

    async def keep_answering(self, worker: Worker) -> None:
        """Answers each new query for the partitions that this worker holds."""
        async with aclosing(self._records(0, skip_old=True)) as records:
            async for record in records:
                if isinstance(record, _Request):
                    found = await worker.query(record.query.answer)
                    await self._send(
                        [_Reply(record.id, n, _truncated(a)) for n, a in found.items()]
                    )

    async def _keep_repeating(self, request: _Request) -> None:
        while True:
            await asyncio.sleep(_REPEAT_SECONDS)
            await self._send([request])

    async def _send(self, records: Sequence[_Request | _Reply]) -> int:
        topic = self._names.queries
        return await self._writer.send([ProducerRecord(topic, _encode(one)) for one in records])

    async def _records(
        self, position: int, skip_old: bool = False
    ) -> AsyncGenerator[_Request | _Reply, None]:
        async with aclosing(clients.follow(self._cluster, self._names.queries, position)) as pages:
            async for page in pages:
                for _, record in clients.decoded(() if skip_old else page.items, _decode):
                    yield record
                skip_old &= not page.caught_up


def _truncated(answer: Answer) -> Answer:
    """Drops the oldest posts until the answer fits in a record."""
    while answer.posts and len(_encode(answer)) > MAX_RECORD_BYTES * 0.9:
        answer = replace(answer, posts=answer.posts[len(answer.posts) // 10 + 1 :])
    return answer
