"""Background tasks, interruptible sleep, and the engine's thread."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class EngineThread(ThreadPoolExecutor):
    """The one thread that uses a worker's engine, runners and states. Calls run in order.

    Rounds of posts take turns with other work, such as a checkpoint, which must not cut into one.
    """

    def __init__(self) -> None:
        super().__init__(1, thread_name_prefix="engine")
        self._turn, self._other_work = asyncio.Lock(), asyncio.Lock()
        self._rest_until = 0.0

    def call(self, work: Callable[..., _Result], *arguments: Any) -> asyncio.Future[_Result]:
        """Queues a call at once, and returns its future result."""
        return asyncio.get_running_loop().run_in_executor(self, work, *arguments)

    @asynccontextmanager
    async def for_round(self) -> AsyncIterator[None]:
        """Holds the turn for a round. Other work may first have a quarter of the last's time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._rest_until - time.monotonic()), self._other_work:
                pass
        async with self._turn:
            began = time.monotonic()
            yield
            self._rest_until = time.monotonic() + (time.monotonic() - began) / 4

    @asynccontextmanager
    async def between_rounds(self) -> AsyncIterator[None]:
        """Holds the turn for other work. That queues apart, so a round need not wait for it all."""
        async with self._other_work, self._turn:
            yield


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
