"""Copies one partition's state to a compacted topic, from which any worker can take it over.

A commit is one Kafka transaction, under an id that belongs to the partition. Starting a producer
with that id fences off the last owner, whose commits then fail.
"""

import asyncio
import secrets
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, closing
from pathlib import Path
from typing import NamedTuple

import msgspec
import structlog
from aiokafka import AIOKafkaProducer, ConsumerRecord

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.clients import Message
from samehand.models.errors import UserError
from samehand.models.schema.ledger import Change
from samehand.streams.backends.kafka.backend import KafkaBackend
from samehand.streams.state.store import Row, State

_TRANSACTION_SECONDS = 60
_COMMIT_TOKEN = "seal"  # a random token that names the latest commit
_COMMIT_OFFSET = "seal from"  # local only: that commit lies at or after this offset

_encode = msgspec.msgpack.Encoder().encode
_decode_key = msgspec.msgpack.Decoder(tuple[str, int] | str).decode
_decode_row = msgspec.msgpack.Decoder(Row).decode
_log = structlog.get_logger()


class Transaction(NamedTuple):
    """The records of one commit, for the state topic and for the ledger."""

    state: list[Message]
    ledger: list[Message]


class Changelog:
    def __init__(
        self, backend: KafkaBackend, number: int, producer: AIOKafkaProducer, state: State, end: int
    ) -> None:
        self.state = state
        self._backend = backend
        self._number = number
        self._producer = producer
        self._end = end
        self._shipped = self._metadata()

    def prepare(self, samples: Sequence[Change], rows: Sequence[Row]) -> Transaction | None:
        """Stamps the state with a new commit token, or returns None if nothing has changed.

        The caller commits the state, and ships the transaction before preparing the next.
        """
        if not (samples or rows) and self._metadata() == self._shipped:
            return None
        self.state.set(_COMMIT_TOKEN, secrets.token_hex(8))
        self.state.set(_COMMIT_OFFSET, self._end)
        before, self._shipped = self._shipped, self._metadata()
        pairs = [(_encode((row.account, row.page)), row.data and _encode(row)) for row in rows]
        pairs += [
            (_encode(k), value) for k, value in self._shipped.items() if value != before.get(k)
        ]
        topic = self._backend.topics.state
        messages = [Message(topic, value, key, self._number) for key, value in pairs]
        return Transaction(messages, self._backend.ledger_messages(samples))

    async def ship(self, transaction: Transaction) -> None:
        """Commits to Kafka, and waits until the ledger view shows the samples."""
        async with asyncio.timeout(_TRANSACTION_SECONDS):
            await self._producer.begin_transaction()
            end = await clients.deliver(self._producer, transaction.state)
            # Last, since readers of the ledger must wait for an open transaction to end.
            shared = await clients.deliver(self._producer, transaction.ledger)
            await self._producer.commit_transaction()
        self._end = end
        await self._backend.catch_up(shared)

    async def commit(self, samples: Sequence[Change], rows: Sequence[Row]) -> None:
        """Commits locally and then to Kafka."""
        if transaction := self.prepare(samples, rows):
            self.state.commit()
            await self.ship(transaction)

    def _metadata(self) -> dict[str, bytes]:
        return {key: value for key, value in self.state.metadata().items() if key != _COMMIT_OFFSET}


@asynccontextmanager
async def take_over(backend: KafkaBackend, number: int, folder: Path) -> AsyncIterator[Changelog]:
    """Fences off the partition's last owner, and brings the folder up to their last commit."""
    producer = clients.new_producer(
        backend.settings.kafka,
        transactional_id=f"{backend.topics.state}-{number}",
        transaction_timeout_ms=_TRANSACTION_SECONDS * 1000,
    )
    await clients.started(producer)
    try:
        while (end := await _update(backend, number, folder)) is None:
            shutil.rmtree(folder)
        with closing(State(folder)) as state:
            yield Changelog(backend, number, producer, state, end)
    finally:
        await clients.dismiss(producer)


async def _update(backend: KafkaBackend, number: int, folder: Path) -> int | None:
    """Where the changelog ends, or None if the folder's state cannot be built upon.

    It can if its own last commit is still in the changelog: compaction has then not yet passed
    over what came later, so no removal is missed.
    """
    is_new = not await asyncio.to_thread(folder.exists)
    try:
        state = State(folder)
    except UserError as error:
        if is_new:
            raise
        _log.warning("restoring a partition afresh", partition=number, cause=str(error))
        return None
    with closing(state):
        if is_new:
            return await _replay(backend, number, state, 0, None)
        if (start := state.get(_COMMIT_OFFSET)) is None:
            return None
        return await _replay(backend, number, state, start, state.metadata()[_COMMIT_TOKEN])


async def _replay(
    backend: KafkaBackend, number: int, state: State, start: int, expected: bytes | None
) -> int | None:
    """Applies the changelog from `start` to its end, unless its first seal is not as expected."""
    state.set(_COMMIT_OFFSET, None)  # so that a restore that is cut short begins afresh
    last_commit = None
    pages = clients.follow(backend.settings.kafka, backend.topics.state, start, number)
    async with aclosing(pages):
        async for page in pages:
            for offset, token in _apply(page.items, state):
                if expected not in (None, token):
                    return None
                last_commit, expected = offset, None
            state.commit()
            if page.caught_up:
                break
    if expected:
        return None
    state.set(_COMMIT_OFFSET, last_commit)
    state.commit()
    return page.position


def _apply(records: Sequence[ConsumerRecord], state: State) -> list[tuple[int, bytes]]:
    rows, tokens = {}, []
    for record in records:
        key = _decode_key(record.key)
        if not isinstance(key, str):
            rows[key] = _decode_row(record.value) if record.value else Row(*key)
            continue
        state.set(key, msgspec.Raw(record.value))
        if key == _COMMIT_TOKEN:
            tokens.append((record.offset, record.value))
    state.write(list(rows.values()))
    return tokens
