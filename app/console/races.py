"""Finds the writes that came between a request's decision and its own write.

A console decides from its replica of a log, so two on Kafka can both find an alert free. Both
read the log in one order, however: the later writer sees the earlier one, and gives way.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, Self, TypeVar

OVERTAKEN = "Someone changed this at the same moment, so your change was not kept. Look again."
_WAIT_SECONDS = 2.0  # a log's reader is milliseconds behind, unless it is rebuilding its tables

_Item = TypeVar("_Item")


class LogListener(Generic[_Item]):
    """Collects what a log's reader applies during a `with` block."""

    def __init__(self, listeners: list[Callable[[Sequence[_Item]], None]]) -> None:
        self._listeners = listeners
        self._pages: asyncio.Queue[Sequence[_Item]] = asyncio.Queue()

    def __enter__(self) -> Self:
        self._listeners.append(self._pages.put_nowait)
        return self

    def __exit__(self, *error: object) -> None:
        self._listeners.remove(self._pages.put_nowait)

    async def before(self, own: _Item) -> list[_Item]:
        """Wait for one's own item, and return those that the log has ahead of it."""
        items: list[_Item] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                while own not in items:
                    items += await self._pages.get()
            return items[: items.index(own)]
        return items
