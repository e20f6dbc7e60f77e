"""One worker: its engine, the partitions that it holds, and its background jobs."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from samehand.models.ledger_view import LedgerView
from samehand.models.records import Post, Record
from samehand.models.schema.ledger import Change
from samehand.streams.backends.base import Backend
from samehand.streams.engine import Engine
from samehand.streams.likeness.coordinator import Coordinator
from samehand.streams.likeness.indexer import Indexer
from samehand.streams.likeness.seeking import keep_seeking
from samehand.streams.lookup import COORDINATOR, ForCoordinator, ForIndex, Query, Question
from samehand.streams.model_manager import ModelManager
from samehand.streams.runner import Runner
from samehand.streams.service.learning import FitThreads, LearningLoop
from samehand.streams.service.partition import Partition, Replica
from samehand.streams.service.post_scoring import Matches, ScorePosts, best_matches
from samehand.streams.service.reporter import Reporter
from samehand.streams.service.retention import keep_sweeping
from samehand.streams.service.rounds import Job, JobQueue
from samehand.streams.service.tasks import EngineThread, background
from samehand.streams.service.watchlist_jobs import WatchlistJobs
from samehand.streams.settings import DAY
from samehand.streams.stages.batching import MicroBatch
from samehand.streams.state.store import State

_Result = TypeVar("_Result")


class Worker:
    """Scores some partitions with one model."""

    def __init__(self, name: str, backend: Backend, folder: Path) -> None:
        self.name = name
        self.assigned: set[int] | None = None  # None until it is told, and during a rebalance
        self.partitions: dict[int, Partition] = {}
        self.thread = EngineThread()
        self.backend = backend
        self.queue = JobQueue(self.thread)
        threads = FitThreads(self.thread)
        models = ModelManager(backend.settings.half_life_days * DAY, folder / "model.npz", threads)
        # The engine has a view of its own, since the backend's changes on the event loop.
        self.engine = Engine(LedgerView(backend.erasure_key), models)
        self._reporter = Reporter(name, backend, self.engine, self.partitions, lambda: self.ready)
        self._learning = LearningLoop(
            self.engine, self.thread, self.partitions, self._reporter.report
        )
        self._indexer = Indexer(backend, self.partitions)
        self._coordinator = Coordinator(backend, self._indexer, self.engine, self.thread)

    @property
    def ready(self) -> bool:
        """Whether it holds all the partitions that it was assigned."""
        return self.assigned is not None and self.assigned <= self.partitions.keys()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Feeds the agents, follows the ledger, learns and reports beside the block."""
        self.backend.on_change.append(self._learning.receive)
        self.backend.local_scorer = self._score_alone
        try:
            await self.thread.call(self.engine.receive, self.backend.ledger.changes())
            jobs = self._learning.run(), self._reporter.run(), self._indexer.run()
            async with background(self.queue.keep_sending(), *jobs):
                yield
            await self._learning.stop()
        finally:
            self.backend.on_change.remove(self._learning.receive)
            self.thread.shutdown(wait=False)
        self.backend.pin(f"worker/{self.name}", None)

    @asynccontextmanager
    async def holding(
        self,
        number: int,
        state: State,
        replica: Replica,
        holds: Callable[[str], bool] = lambda account: True,
        **options: Any,
    ) -> AsyncIterator[Partition]:
        """Runs a partition beside the block. The options are its runner's."""
        settings, backend = self.backend.settings, self.backend
        options["score_threshold"] = settings.score_threshold
        opening = self.thread.submit(
            Runner, state, self.engine, settings.false_alert_rate, **options
        )
        try:
            runner = await asyncio.shield(asyncio.wrap_future(opening))
            partition = await self.thread.call(
                Partition, number, runner, replica, backend, self.thread
            )
            await partition.recover(holds)
            async with self._listed(partition):
                yield partition
        finally:
            # The engine's thread must be done with the state before that is closed.
            await asyncio.shield(self.thread.call(self._release, opening, backend.ledger.changes()))

    async def submit(self, job: Job[Sequence[Record]]) -> None:
        """Hands records to the agents, waiting while they have no room."""
        await self.queue.put(job)

    def featurise(self, chunks: Sequence[Sequence[Record]]) -> list[MicroBatch]:
        """Featurises records, on the engine thread. All partitions count to its update points."""
        batches = self._learning.batches(chunks)
        for posts in filter(None, (batch.posts for batch in batches)):
            posts.featurise(self.engine.detector)
        return batches

    async def query(self, read: Callable[[Runner], _Result]) -> dict[int, _Result]:
        """Calls `read` on the engine thread for each partition held."""
        calls = {n: self.thread.call(read, one.runner) for n, one in self.partitions.items()}
        return dict(zip(calls, await asyncio.gather(*calls.values()), strict=True))

    async def answer(self, question: Question[Any], numbers: Sequence[int]) -> dict[int, Any]:
        """Answers a question for those of the partitions that it holds."""
        if isinstance(question, Query):
            return await self.query(question.answer)
        if isinstance(question, ScorePosts):
            return {numbers[0]: await self._score_alone(question.posts)}
        if isinstance(question, ForCoordinator):
            return {COORDINATOR: await self._coordinator.answer(question)}
        assert isinstance(question, ForIndex)
        return await self._indexer.answer(question, numbers)

    async def _score_alone(self, posts: Sequence[Post]) -> Matches:
        """A spare worker's model may be old, so it gives none."""
        detector = self.engine.detector if self.partitions else None
        return await best_matches(detector, self.backend.ledger, posts) if detector else None

    @asynccontextmanager
    async def _listed(self, partition: Partition) -> AsyncIterator[None]:
        self.partitions[partition.number] = partition
        try:
            self._reporter.report()  # which gives it the rate in force
            jobs = [partition.keep_committing(), partition.keep_testing()]
            jobs.append(keep_sweeping(partition, self.backend.settings.retention_days))
            if partition.number == 0:
                watchlist = WatchlistJobs(self.backend, partition)
                jobs += [watchlist.keep_reviewing(), watchlist.keep_profiling()]
            minutes = self.backend.settings.crew_search_minutes
            if minutes and partition.number == COORDINATOR:
                jobs.append(keep_seeking(self.backend, self._coordinator, partition, minutes * 60))
            async with background(*jobs):
                yield
        finally:
            self._reporter.count(self.partitions.pop(partition.number))
            partition.closed = True

    def _release(self, opening: Future[Runner], stored: Sequence[Change]) -> None:
        opening.result().close()
        self.engine.resync(stored)
