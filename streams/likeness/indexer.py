"""A worker's indexes. They are built at the first lookup, and dropped when lookups stop."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import structlog

from samehand.models.errors import UserError
from samehand.models.likeness.sketches import Sketcher
from samehand.models.likeness.space import StyleSpace
from samehand.streams import lookup
from samehand.streams.backends.base import Backend
from samehand.streams.likeness.index import PartitionIndex
from samehand.streams.likeness.reader import AccountReader, PartitionGone
from samehand.streams.service.partition import Partition
from samehand.streams.settings import DAY

_UNUSED_SECONDS = DAY
_LONGEST_DAYS = 7  # of a space, which has hashed n-grams of posts that may since have been deleted
_IDLE_SECONDS = 1.0
_REST = 4  # times as long as the work before it, while no lookup waits

_Result = TypeVar("_Result")
_log = structlog.get_logger()


class Basis(NamedTuple):
    """The style space that a worker indexes in, or why there is none."""

    version: int
    sample: frozenset[str]
    expires: float
    sketcher: Sketcher | None
    problem: str = ""


class Indexer:
    """Answers questions about the indexes, on a thread of its own."""

    def __init__(self, backend: Backend, partitions: Mapping[int, Partition]) -> None:
        self.basis: Basis | None = None
        self._backend, self._ledger, self._partitions = backend, backend.ledger, partitions
        self._lifetime = min(_LONGEST_DAYS, backend.settings.retention_days) * DAY
        self._thread = ThreadPoolExecutor(1, "index")
        self._indexes: dict[Partition, PartitionIndex] = {}
        self._used = 0.0
        self._erasures = 0

    async def run(self) -> None:
        """Keeps any indexes up to date for ever, in a fifth of the time at most."""
        try:
            while True:
                began, is_behind = time.monotonic(), False
                if self.basis:
                    is_behind = await self._call(self._keep_up)
                rest = _REST * (time.monotonic() - began)
                await asyncio.sleep(min(rest, _IDLE_SECONDS) if is_behind else _IDLE_SECONDS)
        finally:
            self._thread.shutdown(wait=False, cancel_futures=True)

    async def answer(self, question: lookup.ForIndex, numbers: Sequence[int]) -> dict[int, Any]:
        """Answers for those of the partitions that are held."""
        self._used = time.monotonic()
        held = {n: self._partitions[n] for n in numbers if n in self._partitions}
        answers: dict[int, Any] = {}
        for number, partition in held.items():
            with suppress(PartitionGone):
                if isinstance(question, lookup.Refresh):
                    answers[number] = await self._refresh(partition, question.seconds / len(held))
                else:
                    answers[number] = await self._call(self._answer, question, partition)
        return answers

    def _call(self, work: Callable[..., _Result], *arguments: Any) -> asyncio.Future[_Result]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def _answer(self, question: lookup.ForIndex, partition: Partition) -> object:
        reader, index = AccountReader(partition, self._ledger), self._indexes.get(partition)
        version = self.basis and self.basis.version
        match question:
            case lookup.ReadPosts(accounts):
                return reader.posts(accounts)
            case lookup.DrawSample(size):
                return reader.sample(size)
            case lookup.MarkNamed(accounts):
                return reader.mark_named(accounts)
            case lookup.UseSample() if question.version != version:
                self._drop()
                self.basis = self._fit(question)
            case lookup.Search() if index and question.version == version:
                return index.search(question, self._backend.partitions)
            case lookup.Export() if index and question.version == version:
                return index.export()
        return None

    def _fit(self, question: lookup.UseSample) -> Basis:
        self._erasures = 0
        about = question.version, frozenset(question.sample), time.monotonic() + self._lifetime
        try:
            return Basis(*about, Sketcher(StyleSpace.fit(question.sample)))
        except UserError as error:
            return Basis(*about, None, str(error))

    async def _refresh(self, partition: Partition, seconds: float) -> lookup.IndexState | None:
        if not (opened := await self._call(self._open, partition)):
            return None
        (index, version, asked), deadline = opened, time.monotonic() + seconds
        while time.monotonic() < deadline and await self._call(self._step, index, asked):
            pass
        return lookup.IndexState(version, await self._call(index.count_behind, asked))

    def _open(self, partition: Partition) -> tuple[PartitionIndex, int, int] | None:
        self._take_changes(flush=True)
        if not self.basis:
            return None
        if partition not in self._indexes:
            reader = AccountReader(partition, self._ledger)
            self._indexes[partition] = PartitionIndex(reader, self.basis.sketcher)
        return self._indexes[partition], self.basis.version, self._indexes[partition].round

    def _step(self, index: PartitionIndex, asked: int) -> bool:
        if not (index in self._indexes.values() and index.is_behind(asked)):
            return False
        try:
            index.step()
        except Exception:
            del self._indexes[index.reader.partition]  # it now lacks the accounts of that step
            index.close()
            raise
        return True

    def _keep_up(self) -> bool:
        """Takes a step in each index, and says whether there was any to take."""
        try:
            self._take_changes(flush=False)
            return sum(self._step(one, one.round) for one in [*self._indexes.values()]) > 0
        except PartitionGone:
            return True
        except Exception:
            _log.exception("the index failed; the next lookup builds it again")
            self._drop()
            return False

    def _take_changes(self, *, flush: bool) -> None:
        """Also drops the space if it is old or unused, or an account of its sample is gone."""
        if not (basis := self.basis):
            return
        is_void = time.monotonic() > min(basis.expires, self._used + _UNUSED_SECONDS)
        if self._erasures != (erasures := len(self._ledger.erasures)):
            self._erasures = erasures
            is_void |= any(map(self._ledger.is_erased, basis.sample))
        for partition, index in [*self._indexes.items()]:
            try:
                is_void |= not basis.sample.isdisjoint(index.take_changes(flush=flush))
            except PartitionGone:
                del self._indexes[partition]
        if is_void:
            self._drop()

    def _drop(self) -> None:
        self.basis = None
        while self._indexes:
            with suppress(PartitionGone):
                self._indexes.popitem()[1].close()
