"""The one thread on which a worker's engine, runners and states are used."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class EngineThread(ThreadPoolExecutor):
    """Runs calls one at a time, in the order in which they were made."""

    def __init__(self) -> None:
        super().__init__(1, thread_name_prefix="engine")

    def call(self, work: Callable[..., _Result], *arguments: Any) -> asyncio.Future[_Result]:
        """Queues a call at once, and returns its future result."""
        return asyncio.get_running_loop().run_in_executor(self, work, *arguments)
