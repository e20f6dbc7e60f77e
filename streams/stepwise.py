"""Runs long work on a SQLite file as many short transactions, so that other queries get their turn.

The work is a generator, and each `yield` is a place where it may be committed and paused.
"""

import asyncio
import functools
import sqlite3
import time
from collections.abc import Callable, Coroutine, Generator, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from samehand.streams.sqlite import Database, Tables

_STEP_SECONDS = 0.02  # a tenth of what a page may take, and several times what a commit takes
_ROWS_AT_ONCE = 500

_Self = TypeVar("_Self", bound=Tables)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
Steps = Generator[None, None, _Result]


_write_locks: WeakKeyDictionary[Database, asyncio.Lock] = WeakKeyDictionary()


def write_lock(db: Database) -> asyncio.Lock:
    """Return the lock that each step holds. Plain transactions, which are for reading, do not."""
    return _write_locks.setdefault(db, asyncio.Lock())


async def call(db: Database, work: Callable[[], _Result], *, on_loop: bool) -> _Result:
    """Call a function where the database's connection is used: on its thread, or `on_loop`."""
    return work() if on_loop else await asyncio.wrap_future(db.thread.submit(work))


async def run_steps(db: Database, steps: Steps[_Result], *, on_loop: bool = False) -> _Result:
    """Run the work on the database's thread, or `on_loop`, resting as long as each step took."""

    def step() -> list[_Result]:
        end = time.monotonic() + _STEP_SECONDS
        with db.atomically():
            try:
                while time.monotonic() < end:
                    next(steps)
            except StopIteration as finished:
                return [finished.value]
        return []

    while True:
        async with write_lock(db):
            began = time.monotonic()
            result = await call(db, step, on_loop=on_loop)
        if result:
            return result[0]
        await asyncio.sleep(time.monotonic() - began)


def stepwise(
    method: Callable[Concatenate[_Self, _Arguments], Steps[_Result]],
) -> Callable[Concatenate[_Self, _Arguments], Coroutine[Any, Any, _Result]]:
    """Like `transaction`, for a generator. A crash may cut it short, so it must be repeatable."""

    @functools.wraps(method)
    async def in_steps(
        tables: _Self, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        return await run_steps(tables.db, method(tables, *args, **kwargs))

    return in_steps


def in_batches(sql: sqlite3.Connection, query: str, last: int | str = 0) -> Iterator[list[Any]]:
    """Yield a query's rows a few at a time. It must end by testing its first column with `> ?`."""
    query = f"{query} ORDER BY 1 LIMIT {_ROWS_AT_ONCE}"
    while rows := sql.execute(query, (last,)).fetchall():
        last = rows[-1][0]
        yield rows
