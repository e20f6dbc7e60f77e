"""When the service learns between update points: after a change, and when it has caught up.

In a backlog only an operator's change is learned early, so it gives the alerts of a scan.
Live posts are scored by the model in use while another thread learns the next.
"""

import asyncio
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Any, TypeVar

import structlog
from typing_extensions import override

from samehand.models.records import Record
from samehand.models.schema.ledger import Change, Sample, key_of
from samehand.streams.engine import Engine
from samehand.streams.executor import INLINE
from samehand.streams.service import metrics
from samehand.streams.service.partition import Partition
from samehand.streams.service.tasks import EngineThread, nap
from samehand.streams.service.throughput import is_live
from samehand.streams.stages.batching import Batcher, MicroBatch

PAUSE_SECONDS = 3.0  # an input that pauses for this long is treated as ended
SILENT_SECONDS = 60.0  # an account that posts nothing for this long is tested on what it has
_POLL_SECONDS = 0.1
_MOST_REST_SECONDS = 1.0  # after an update, scoring has as long to itself, up to this
_SAVE_SECONDS = 60.0
_FIT_THREADS = 2  # one for each ridge model of a shard; more would take more memory

_Result = TypeVar("_Result")
_log = structlog.get_logger()


class FitThreads(ThreadPoolExecutor):
    """The threads that share an update's work, unless scoring needs their cores."""

    def __init__(self, engine_thread: EngineThread) -> None:
        super().__init__(_FIT_THREADS, thread_name_prefix="fit")
        self._engine_thread = engine_thread

    @override
    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kw: Any) -> Future[_Result]:
        if self._engine_thread.is_contended:
            return INLINE.submit(fn, *args, **kw)
        return super().submit(fn, *args, **kw)


class LearningLoop:
    """Updates one worker's model, and has its partitions test the accounts that fell silent."""

    def __init__(
        self,
        engine: Engine,
        thread: EngineThread,
        partitions: Mapping[int, Partition],
        report: Callable[[], object],
    ) -> None:
        self._batcher = Batcher()  # it counts the records to the next update point
        self._learner = ThreadPoolExecutor(1, thread_name_prefix="learner")
        self._passed_update_point = False
        self._engine, self._thread = engine, thread
        self._partitions, self._report = partitions, report
        self._wake = asyncio.Event()
        self._receiving: list[asyncio.Future[None]] = []
        self._authors: tuple[str, ...] = ()
        self._erasures_saved = 0
        self._finished_revision: int | None = None  # the ledger's, when every account was tested
        self._finished_at = self._rest_until = self._saved_at = -math.inf
        engine.on_update = metrics.STAGE.labels("learn").observe
        engine.models.on_epoch = lambda **facts: _log.info("started an epoch", **facts)

    def receive(self, changes: Sequence[Change]) -> None:
        """Passes the stored ledger's changes to the engine, ahead of any later batch."""
        self._receiving.append(self._thread.call(self._engine.receive, changes))
        self._wake.set()
        if not all(change.key.startswith(key_of(Sample, "")) for change in changes):
            self._hurry()  # a checkpoint removes erased accounts

    def batches(self, chunks: Sequence[Sequence[Record]]) -> list[MicroBatch]:
        """Cuts records into batches, on the engine thread. Live ones wait at no update point."""
        batches = [batch for records in chunks for batch in self._batcher.add(records)]
        batches += self._batcher.flush()
        if self._engine.may_score_while_learning and is_live([*chain.from_iterable(chunks)]):
            for batch in batches:
                self._passed_update_point |= batch.update_point is not None
                batch.update_point = None
        return batches

    async def run(self) -> None:
        """Runs for ever."""
        while True:
            await nap(self._wake, _POLL_SECONDS)
            receiving, self._receiving = self._receiving, []
            await asyncio.gather(*receiving)
            await self._save_erasures()
            if self._partitions:
                await self._learn_if_due(time.monotonic())
            elif time.monotonic() - self._finished_at > SILENT_SECONDS:
                # Deletes must reach a spare worker's model too.
                await self._finish(time.monotonic(), paused=True)
            self._announce_authors()
            if self._engine.models.is_unsaved and time.monotonic() - self._saved_at > _SAVE_SECONDS:
                await self._save()

    async def stop(self) -> None:
        """Saves the latest model, which spares the next start a fit. `run` must have ended."""
        await self._thread.call(self._engine.finish_update)
        await self._save_erasures()
        await self._save()

    async def _save_erasures(self) -> None:
        """Takes newly erased accounts out of the saved model, even if no partition is held."""
        if (erasures := len(self._engine.ledger.erasures)) != self._erasures_saved:
            await self._update()
            await self._save()
            self._erasures_saved = erasures

    async def _save(self) -> None:
        if self._engine.detector:  # removing a model is quick, and need not delay the next
            self._saved_at = time.monotonic()
        await asyncio.wrap_future(self._learner.submit(self._engine.models.save))

    async def _learn_if_due(self, now: float) -> None:
        inputs = [one.throughput for one in self._partitions.values()]
        engine, active_at = self._engine, max(one.active_at for one in inputs)
        importing = now - max(one.imported_at for one in inputs) < PAUSE_SECONDS
        may_learn = now >= self._rest_until and not (importing and engine.history.is_bulk)
        may_learn &= not any(one.in_backlog for one in inputs)
        paused = now - active_at > PAUSE_SECONDS and not any(one.pending for one in inputs)
        is_new = active_at > self._finished_at or self._finished_revision != engine.ledger.revision
        if engine.update_due or self._passed_update_point or (may_learn and engine.authors_changed):
            await self._update()
        elif may_learn and is_new and (paused or now - self._finished_at > SILENT_SECONDS / 2):
            await self._finish(now, paused)

    async def _finish(self, now: float, paused: bool) -> None:
        """Learns, and starts testing the silent accounts: after a pause, that is all of them."""
        if paused:
            self._batcher.position = 0
        since = time.time() - (1 if paused else SILENT_SECONDS)
        # On Kafka a post's arrival is by its connector's clock, which may be ahead of ours.
        cutoffs = {
            one: max(since, one.throughput.last_arrival + 1) if paused else since
            for one in self._partitions.values()
        }
        await self._update()
        self._finished_at = now
        self._finished_revision = self._engine.ledger.revision if paused else None
        for partition, cutoff in cutoffs.items():
            partition.finish(cutoff)

    async def _update(self) -> None:
        began, engine = time.monotonic(), self._engine
        is_busy = self._thread.is_busy and engine.may_score_while_learning
        may_wait = is_busy and not engine.authors_changed
        if is_busy:
            for partition in [*self._partitions.values()]:  # so that the start is short
                await partition.share_samples()
        learning = await self._thread.call_in_turn(self._start_update)
        await asyncio.shield(asyncio.wrap_future(learning))
        await self._thread.call(self._engine.finish_update)
        self._rest_until = time.monotonic() + min(time.monotonic() - began, _MOST_REST_SECONDS)
        if not may_wait:  # strangers' samples can reach other workers at the usual checkpoints
            self._hurry()

    def _start_update(self) -> Future[list[Change]]:
        engine, self._passed_update_point = self._engine, False
        if not engine.may_score_while_learning:
            return engine.start_update(INLINE)
        self._thread.is_contended = self._thread.is_busy
        learning = engine.start_update(self._learner)
        learning.add_done_callback(lambda _: setattr(self._thread, "is_contended", False))
        return learning

    def _hurry(self) -> None:
        for partition in self._partitions.values():
            partition.hurry()

    def _announce_authors(self) -> None:
        detector = self._engine.detector
        if (authors := detector.authors if detector else ()) != self._authors:
            self._authors = authors
            _log.info("scoring", authors=len(authors))
            self._report()
