"""Background tasks, interruptible sleep, and the engine's thread."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class EngineThread(ThreadPoolExecutor):
    """The one thread that uses a worker's engine, runners and states. Calls run in order."""

    def __init__(self) -> None:
        super().__init__(1, thread_name_prefix="engine")

    def call(self, work: Callable[..., _Result], *arguments: Any) -> asyncio.Future[_Result]:
        """Queues a call at once, and returns its future result."""
        return asyncio.get_running_loop().run_in_executor(self, work, *arguments)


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
