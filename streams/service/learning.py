"""When the service learns between update points: after a change, and when it has caught up.

In a backlog none of these applies but an operator's change, so it gives the alerts of a scan.
"""

import asyncio
import ctypes
import math
import time
from collections.abc import Callable, Mapping

import structlog

from samehand.streams.engine import Engine
from samehand.streams.service import metrics
from samehand.streams.service.engine_thread import EngineThread
from samehand.streams.service.partition import Partition
from samehand.streams.service.tasks import nap
from samehand.streams.stages.featurise import Featuriser

PAUSE_SECONDS = 3.0  # an input that pauses for this long is treated as ended
SILENT_SECONDS = 60.0  # an account that posts nothing for this long is tested on what it has
_POLL_SECONDS = 0.1
_MOST_REST_SECONDS = 1.0  # after an update, scoring has as long to itself, up to this
_SAVE_SECONDS = 60.0

# glibc keeps what a thread has freed, which after a few epochs is most of the process's memory.
_return_memory = getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: 0)
_log = structlog.get_logger()


class LearningLoop:
    """Updates one worker's model, and has its partitions test the accounts that fell silent."""

    def __init__(
        self,
        engine: Engine,
        thread: EngineThread,
        featuriser: Featuriser,
        partitions: Mapping[int, Partition],
        report: Callable[[], object],
    ) -> None:
        self.wake = asyncio.Event()
        self.learned_at: float | None = None
        self._engine, self._thread, self._featuriser = engine, thread, featuriser
        self._partitions, self._report = partitions, report
        self._authors: tuple[str, ...] = ()
        self._finished = self._saved = (-1, -1)  # the ledger's revision and erasures then
        self._finished_at = self._saved_at = self._rest_until = -math.inf
        self._updated = False
        engine.on_update = self._note_update

    async def run(self) -> None:
        """Runs for ever."""
        while True:
            await nap(self.wake, _POLL_SECONDS)
            if self._partitions:
                await self._learn_if_due(time.monotonic(), [*self._partitions.values()])
                await self._announce_update()

    async def save(self) -> None:
        """Saves the model, which spares the next start a fit."""
        self._saved_at, self._saved = time.monotonic(), self._ledger_stands_at()
        await self._thread.call(self._engine.models.save)
        await self._thread.call(_return_memory, 0)

    async def _learn_if_due(self, now: float, partitions: list[Partition]) -> None:
        engine, active_at = self._engine, max(one.active_at for one in partitions)
        importing = now - max(one.imported_at for one in partitions) < PAUSE_SECONDS
        may_learn = now >= self._rest_until and not importing
        may_learn &= not any(one.in_backlog for one in partitions)
        paused = now - active_at > PAUSE_SECONDS and not any(one.pending for one in partitions)
        is_new = active_at > self._finished_at or self._finished != self._ledger_stands_at()
        if engine.update_due or (may_learn and engine.authors_changed):
            await self._update()
        elif may_learn and is_new and (paused or now - self._finished_at > SILENT_SECONDS / 2):
            if paused:
                self._featuriser.position = 0
            await self._update()
            self._finished_at, self._finished = now, self._ledger_stands_at()
            for partition in partitions:
                partition.finish(time.time() - (1 if paused else SILENT_SECONDS))
            if not paused:
                self._finished = (-1, -1)  # those that were not yet silent are still to be tested

    async def _update(self) -> None:
        began = time.monotonic()
        await self._thread.call(self._engine.update_model)
        self._rest_until = time.monotonic() + min(time.monotonic() - began, _MOST_REST_SECONDS)
        for partition in self._partitions.values():
            partition.hurry()  # so that other workers get the samples

    async def _announce_update(self) -> None:
        detector = self._engine.detector
        if (authors := detector.authors if detector else ()) != self._authors:
            self._authors = authors
            _log.info("scoring", authors=len(authors))
            self._report()
        # An erasure must leave the saved model at once.
        erased = self._ledger_stands_at()[1] != self._saved[1] and not self._engine.update_due
        if erased or (self._updated and time.monotonic() - self._saved_at > _SAVE_SECONDS):
            self._updated = False
            await self.save()

    def _note_update(self, seconds: float) -> None:
        metrics.STAGE.labels("learn").observe(seconds)
        self._updated = True
        self.learned_at = time.time() if self._engine.detector else None

    def _ledger_stands_at(self) -> tuple[int, int]:
        return self._engine.ledger.revision, len(self._engine.ledger.erasures)
