"""Wipes the last copies of deleted rows from a SQLite file, in place and while it is in use.

`secure_delete` zeroes deleted rows and freed pages. But when SQLite repacks a page, old copies of
its rows stay in the unallocated gap between the cell pointers and the cells, which nothing reads:
see "B-tree Pages" in https://sqlite.org/fileformat.html. VACUUM would drop them too, but it locks
the file for about ten seconds a GiB. Zeros in a gap leave a valid file at any instant.
"""

import os
import re
import sqlite3
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

import structlog

from samehand.streams.sqlite import compact, value
from samehand.streams.stepwise import Steps

_BYTES_AT_ONCE = 1 << 20
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # by a b-tree page's type, which is its first byte
_TYPES = re.compile(b"[%s]" % bytes(_HEADER_BYTES))
# Any other page starts with a page number, whose first byte is 0 or 1 below 2**25 pages.
_MOST_PAGES = 30_000_000

_log = structlog.get_logger()


def scrub(sql: sqlite3.Connection, changes: Callable[[], int] | None = None) -> Steps[bool]:
    """Zero every b-tree page's gap, and say whether that worked.

    A write may renumber pages, and so move a gap to where the scrub has been. It therefore starts
    again whenever the count of `changes` grows: keep writers waiting, and let only readers in.
    Not for a file in exclusive locking mode, whose lock ends when a second handle is closed.
    """
    if value(sql, "PRAGMA page_count") > _MOST_PAGES or value(sql, "PRAGMA auto_vacuum"):
        return compact(sql)  # other pages could pass for b-tree pages
    path = Path(value(sql, "SELECT file FROM pragma_database_list WHERE name = 'main'"))
    changes = changes or (lambda: sql.total_changes)
    page_size, offset = value(sql, "PRAGMA page_size"), 0
    try:
        with path.open("r+b", buffering=0) as file:
            while offset < path.stat().st_size:
                with sql:
                    sql.execute("BEGIN EXCLUSIVE")
                    if _wipe(file.fileno(), offset, page_size):
                        sql.execute("PRAGMA shrink_memory")  # or its cache would write them back
                before = changes()
                yield
                offset = offset + _BYTES_AT_ONCE if changes() == before else 0
    except OSError as error:
        _log.error("cannot scrub a file after an erasure", cause=str(error), file=path.name)
        return False
    return True


def _wipe(file: int, offset: int, page_size: int) -> bool:
    gaps = list(_dirty_gaps(os.pread(file, _BYTES_AT_ONCE, offset), page_size))
    for start, size in gaps:
        os.pwrite(file, bytes(size), offset + start)
    if gaps:
        os.fsync(file)
    return bool(gaps)


def _dirty_gaps(pages: bytes, page_size: int) -> Iterator[tuple[int, int]]:
    """The start and size of each gap that is not zeroed. The first page has only the schema."""
    for found in _TYPES.finditer(pages[::page_size]):
        page = found.start() * page_size
        cells, content = struct.unpack_from(">HH", pages, page + 3)
        start = page + _HEADER_BYTES[pages[page]] + 2 * cells
        end = page + min(content or 1 << 16, page_size)
        if pages.count(0, start, end) < end - start:
            yield start, end - start
