"""Background tasks, interruptible sleep, and the engine's thread."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

# The time that other work gets for a second of rounds: what checkpoints need under load, and the
# least that keeps them going while an update takes much of the CPU.
_OTHER_WORK, _LEAST_OTHER_WORK = 1 / 3, 1 / 10
_MOST_DEBT = 0.1  # seconds, so that one long fit or compaction does not hold back checkpoints
_BUSY = 0.25  # of the time. At half of a worker's peak, rounds take two thirds

_Result = TypeVar("_Result")


class EngineThread(ThreadPoolExecutor):
    """The one thread that uses a worker's engine, runners and states. Calls run in order."""

    def __init__(self) -> None:
        super().__init__(1, thread_name_prefix="engine")
        self.is_contended = False  # while it is busy, and an update runs beside it
        self._turn, self._step = asyncio.Lock(), asyncio.Lock()
        self._queues = {is_round: asyncio.Lock() for is_round in (False, True)}
        self._waiting = Counter[bool]()  # for a turn, by whether they are rounds
        self._credit = 0.0  # the seconds that other work is owed
        self._in_rounds = self._round_ended = 0.0

    @property
    def is_busy(self) -> bool:
        """Whether rounds took much of about the last second."""
        return self._load() > _BUSY

    def call(self, work: Callable[..., _Result], *arguments: Any) -> asyncio.Future[_Result]:
        """Queues a call at once, and returns its future result."""
        return asyncio.get_running_loop().run_in_executor(self, work, *arguments)

    async def call_in_turn(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        """Makes a call between two rounds."""
        async with self.turn():
            return await self.call(work, *arguments)

    @asynccontextmanager
    async def turn(self, *, is_round: bool = False) -> AsyncIterator[None]:
        """Keeps out rounds of posts, checkpoints and maintenance steps, other than the caller's.

        Rounds go first, but other work gets a share of the time however many there are.
        """
        self._waiting[is_round] += 1
        try:
            async with self._queues[is_round]:  # so that giving way does not lose a place in line
                await self._turn.acquire()
                while self._must_give_way(is_round):
                    self._turn.release()
                    await asyncio.sleep(0)
                    await self._turn.acquire()
        finally:
            self._waiting[is_round] -= 1
        began = time.monotonic()
        try:
            yield
        finally:
            self._charge(is_round, time.monotonic() - began)
            self._turn.release()

    @asynccontextmanager
    async def step_turn(self) -> AsyncIterator[None]:
        """Takes a turn for one step of a long job.

        Such jobs queue among themselves first, or a checkpoint or an update, which takes many
        turns, would wait behind every partition's step for each.
        """
        self._waiting[False] += 1  # or a round would see nobody to give way to between two steps
        try:
            await self._step.acquire()
        finally:
            self._waiting[False] -= 1
        try:
            async with self.turn():
                yield
        finally:
            self._step.release()

    def _must_give_way(self, is_round: bool) -> bool:
        """A round gives way while other work is owed time, and other work while it is not."""
        is_owed = self._credit > 0
        return self._waiting[not is_round] > 0 and (is_owed if is_round else not is_owed)

    def _charge(self, is_round: bool, seconds: float) -> None:
        """Notes a turn's length. Credit that other work did not use is not carried over."""
        if is_round:
            share = _LEAST_OTHER_WORK if self.is_contended else _OTHER_WORK
            self._credit = min(self._credit, 0) + seconds * share
            self._in_rounds, self._round_ended = self._load() + seconds, time.monotonic()
        else:
            self._credit = max(max(self._credit, 0) - seconds, -_MOST_DEBT)

    def _load(self) -> float:
        """The seconds spent in rounds, each discounted by a factor of e for each second of age."""
        return self._in_rounds * math.exp(self._round_ended - time.monotonic())


@asynccontextmanager
async def background(*jobs: Coroutine[Any, Any, object]) -> AsyncIterator[None]:
    """Runs jobs beside the block. If one fails, the block is cancelled and its error raised."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
            yield
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as failures:
        first: BaseException = failures
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise first from first.__cause__


async def nap(wake: asyncio.Event, seconds: float | None) -> bool:
    """Sleeps until woken, or for this long at most. Says whether it was woken."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await wake.wait()
    woken = wake.is_set()
    wake.clear()
    return woken
