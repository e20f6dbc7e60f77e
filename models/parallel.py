"""Shares work among an executor's threads, at any depth of calls."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar

from samehand.models.compiled import Indices

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Other = TypeVar("_Other")
_executor = ContextVar[Executor | None]("executor", default=None)
_in_pool = ContextVar("in_pool", default=False)


@contextmanager
def using(executor: Executor | None) -> Iterator[None]:
    """Gives `each` these threads, within the block."""
    token = _executor.set(executor)
    try:
        yield
    finally:
        _executor.reset(token)


def each(work: Callable[..., _Result], *arguments: Iterable[Any]) -> list[_Result]:
    """Returns `list(map(work, *arguments))`, with the calls shared among the threads in use.

    `work` may call `each` too: a thread of the pool makes the calls that no other has begun.
    """
    calls = [partial(work, *one) for one in zip(*arguments, strict=True)]
    if not (executor := _executor.get()) or len(calls) < 2:
        return [call() for call in calls]

    def run(at: int) -> _Result:
        _in_pool.set(True)
        return calls[at]()

    futures = [executor.submit(copy_context().run, run, at) for at in range(len(calls))]
    try:
        # A thread of the pool must not wait for a call that is queued, perhaps behind itself.
        own = {at: calls[at]() for at, one in enumerate(futures) if _in_pool.get() and one.cancel()}
        return [own[at] if at in own else one.result() for at, one in enumerate(futures)]
    finally:
        for future in futures:
            future.cancel()
        calls.clear()  # a cancelled call stays in the pool's queue, and would keep its arrays


def by_key(keys: Collection[_Item], work: Callable[[_Item], _Result]) -> dict[_Item, _Result]:
    """Returns `work`'s result for each key, as `each` does."""
    return dict(zip(keys, each(work, keys), strict=True))


def together(first: Callable[[], _Result], second: Callable[[], _Other]) -> tuple[_Result, _Other]:
    """Returns the results of two calls, as `each` makes them."""
    results: list[Any] = each(lambda call: call(), (first, second))
    return results[0], results[1]


def in_parts(
    items: Sequence[_Item], size_of: Callable[[_Item], int], size: int
) -> Iterator[Sequence[_Item]]:
    """Cuts the items into runs, each of which ends as soon as it has reached `size`."""
    start = filled = 0
    for end, item in enumerate(items, 1):
        filled += size_of(item)
        if filled >= size or end == len(items):
            yield items[start:end]
            start, filled = end, 0


def runs_of(rows: Indices, size: int) -> list[Indices]:
    """Cuts rows into runs of one size, but for the last."""
    return [rows[first : first + size] for first in range(0, len(rows), size)]
