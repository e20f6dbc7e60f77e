"""Rewrites a SQLite file without its scraps, while its connection goes on reading.

When SQLite moves a row between pages, it can leave a copy that only VACUUM removes. That takes
about ten seconds a GiB, and with a rollback journal it locks readers out. So the file has a
write-ahead log for just that long: see "Concurrency" in https://sqlite.org/wal.html. After a
crash, opening the file brings the rollback journal back.
"""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import structlog

from samehand.streams.sqlite import Database
from samehand.streams.stepwise import call

_PATH = "SELECT file FROM pragma_database_list WHERE name = 'main'"
# The checkpoint would otherwise fall to the readers' connection, when the log is closed.
_REWRITE = "PRAGMA synchronous = FULL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"

_log = structlog.get_logger()


async def compact_online(db: Database, *, on_loop: bool = False) -> bool:
    """Rewrite the file, and say whether that worked. The caller holds its `write_lock`."""

    async def value(query: str) -> str:
        return str(await call(db, partial(db.value, query), on_loop=on_loop))

    try:
        await value("PRAGMA main.journal_mode = WAL")
        try:
            await _rewrite(await value(_PATH))
        finally:
            await value("PRAGMA main.journal_mode = TRUNCATE")
    except sqlite3.DatabaseError as error:
        remedy = "close other programs that have it open, or free disk, here and in TMPDIR"
        _log.error("cannot rewrite a file after an erasure", cause=str(error), remedy=remedy)
        return False
    return True


async def _rewrite(path: str) -> None:
    writer = sqlite3.connect(path, timeout=30, check_same_thread=False)
    with closing(writer), ThreadPoolExecutor(1, "compacting") as thread:
        try:
            await asyncio.wrap_future(thread.submit(writer.executescript, _REWRITE))
        finally:
            writer.interrupt()  # if the service is stopping
