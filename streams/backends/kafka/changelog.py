"""Copies one partition's state to a compacted topic, from which any worker can take it over.

A commit is one Kafka transaction, under an id that belongs to the partition. Starting a producer
with that id fences off the last owner, whose commits then fail.
"""

import asyncio
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import structlog
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from samehand.connectors.kafka import clients
from samehand.connectors.kafka.clients import ProducerRecord
from samehand.models.schema.ledger import Change
from samehand.streams.backends.kafka import state_records
from samehand.streams.backends.kafka.backend import KafkaBackend
from samehand.streams.backends.kafka.folders import free_folders
from samehand.streams.backends.kafka.recovery import Plan, Recovery, ingest_samples, resample
from samehand.streams.backends.kafka.state_records import (
    POSITION,
    TOKEN,
    TOKEN_OFFSET,
    CommitToken,
    Pair,
)
from samehand.streams.state.store import Row, State

_TRANSACTION_SECONDS = 60

_log = structlog.get_logger()


class Transaction(NamedTuple):
    """The records of one commit, for the state topic and for the ledger."""

    state: Sequence[Pair]
    ledger: Sequence[ProducerRecord] = ()


class Changelog:
    """A partition's state, and the producer that alone may commit it to Kafka."""

    def __init__(self, recovery: Recovery, producer: AIOKafkaProducer, state: State) -> None:
        self.state = state
        self._recovery = recovery
        self._backend = recovery.backend
        self._producer = producer
        self._end = recovery.end
        self._shipped = state_records.shipped_metadata(state)
        self._last = state_records.last_token(state)
        self._rebuilt_from = self._last.rebuilt_from if self._last else 0.0
        self._ledger_base = self._last.ledger_base if self._last else recovery.ledger_base

    def prepare(self, samples: Sequence[Change], rows: Sequence[Row]) -> Transaction | None:
        """Stamps the state with a new commit token, or returns None if nothing has changed.

        The caller commits the state, and ships the transaction before preparing the next.
        """
        if not (samples or rows) and state_records.shipped_metadata(self.state) == self._shipped:
            return None
        return self._stamp(samples, rows)

    async def ship(self, transaction: Transaction) -> None:
        """Commits to Kafka, and waits until the ledger view shows the samples."""
        topic, number = self._backend.topics.state, self._recovery.number
        messages = [ProducerRecord(topic, value, key, number) for key, value in transaction.state]
        async with asyncio.timeout(_TRANSACTION_SECONDS):
            await self._producer.begin_transaction()
            end = await clients.deliver(self._producer, messages)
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

    async def republish(self) -> None:
        """Makes the topic hold this state and nothing else. It is incomplete until the end."""
        recovery, last = self._recovery, self._last
        await self.ship(Transaction(state_records.encode((), {TOKEN: b"null"})))
        stale = {
            record.key async for page in recovery.read() for record in page.items if record.key
        }
        for names in chain([[""]], self.state.accounts()):  # no listing has the nameless account
            rows = [row for name in names for row in self.state.rows(name)]
            if pairs := state_records.encode(rows, {}):
                stale.difference_update(key for key, _ in pairs)
                await self.ship(Transaction(pairs))
        if last and last.generation != recovery.generation:
            self._rebuilt_from = last.time
        self.state.set(POSITION, recovery.position_after_loss(last, self.state.get(POSITION, 0)))
        self._shipped = {}
        metadata = self._stamp((), ()).state
        await self.ship(Transaction([*(dict.fromkeys(stale) | dict(metadata)).items()]))
        self.state.commit()  # only now, so that a failure leaves the folder as it was

    async def reconcile(self) -> None:
        """Restores posts from the ledger's samples to the state, and samples to a lost ledger."""
        await self.commit((), await ingest_samples(self._recovery, self.state))
        if self._ledger_base != self._recovery.ledger_base:
            self._ledger_base = self._recovery.ledger_base
            await self.commit(*resample(self._recovery, self.state))

    def _stamp(self, samples: Sequence[Change], rows: Sequence[Row]) -> Transaction:
        backend, before = self._backend, self._shipped
        token = CommitToken(
            id=secrets.token_hex(8),
            time=time.time(),
            generation=self._recovery.generation,
            rebuilt_from=self._rebuilt_from,
            deployment=self._recovery.deployment,
            posts_base=self._recovery.posts_base,
            last_position=int(before[POSITION]) if POSITION in before else None,
            ledger_base=self._ledger_base,
            ledger_offset=backend.ledger_position,
        )
        self.state.set(TOKEN, token)
        self.state.set(TOKEN_OFFSET, self._end)
        self._shipped = state_records.shipped_metadata(self.state)
        changed = {key: value for key, value in self._shipped.items() if value != before.get(key)}
        return Transaction(state_records.encode(rows, changed), backend.ledger_messages(samples))


@asynccontextmanager
async def take_over(backend: KafkaBackend, number: int, folder: Path) -> AsyncIterator[Changelog]:
    """Fences off the partition's last owner, and makes the folder and the changelog agree."""
    async with AsyncExitStack() as stack:
        producer = await clients.start_producer(
            backend.settings.kafka,
            transactional_id=f"{backend.topics.state}-{number}",
            transaction_timeout_ms=_TRANSACTION_SECONDS * 1000,
        )
        stack.push_async_callback(clients.dismiss, producer)
        recovery = Recovery(backend, number, await backend.measure())
        plan, offset = await recovery.plan(folder)
        if plan in (Plan.RESTORE, Plan.START_EMPTY) and await asyncio.to_thread(folder.exists):
            await asyncio.to_thread(shutil.rmtree, folder)
        state = stack.enter_context(closing(State(folder)))
        agrees = plan in (Plan.RESTORE, Plan.CATCH_UP) and await recovery.replay(state, offset)
        last = state_records.last_token(state)
        await recovery.require_ledger(last)
        changelog = Changelog(recovery, producer, state)
        if not agrees:
            await changelog.republish()
        elif recovery.has_lost_posts(last, state.get(POSITION, 0)):
            state.set(POSITION, recovery.posts_start)
        await changelog.reconcile()
        yield changelog


async def republish_folders(backend: KafkaBackend, folder: Path) -> None:
    """Republishes each partition of which this worker's folder, or a free one, has the best copy.

    A worker calls it before it joins the group, which may give those partitions to others.
    """
    for held in chain([folder], free_folders(folder.parent)):
        parts = {n: held / f"partition-{n}" for n in range(backend.topics.partitions)}
        await asyncio.gather(
            *(_republish_folder(backend, n, part) for n, part in parts.items() if part.exists())
        )


async def _republish_folder(backend: KafkaBackend, number: int, folder: Path) -> None:
    retry = clients.Retry("this worker's state")
    while True:
        plan, _ = await Recovery(backend, number, await backend.measure()).plan(folder)
        if plan is not Plan.REPUBLISH:
            return
        _log.warning("republishing a partition from this worker's folder", partition=number)
        try:
            # This plans again once it has fenced, since a newer folder may have come first.
            async with take_over(backend, number, folder):
                return
        except (KafkaError, OSError) as error:
            await retry.after(error)
