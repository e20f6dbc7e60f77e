"""Opens, checks and migrates every SQLite file, and runs transactions off the event loop.

Beside each file lies an empty marker: `.NAME.new` until its tables exist, then `.NAME.made`.
It tells a file that was lost or emptied from one whose creation a crash cut short.
"""

import asyncio
import functools
import os
import sqlite3
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec
import structlog

from samehand.models.errors import UserError

_SMALLEST_PAGE = 512
_OPENING = threading.Lock()  # or two threads could both run a migration

_log = structlog.get_logger()


class Damaged(UserError):
    """A file is missing or damaged. The message names it, and says how to go on."""


@dataclass(frozen=True)
class Schema:
    """Describes one kind of file. Its `user_version` counts the migrations that it has had."""

    migrations: Sequence[str]  # SQL scripts; add to the end, and never change a released one
    if_lost: str  # what follows from starting without the file
    siblings: Sequence[str] = ()  # made after it; in a folder without markers, they show it was
    page_size: int = 4096
    exclusive: bool = False  # locks other processes out; the system frees the lock after a crash


def connect(path: Path | None, schema: Schema) -> sqlite3.Connection:
    """Open a private file at the latest version, creating it only if it has never existed.

    With no path the file is temporary. Raises `UserError`, with the remedy, if it is unusable.
    """
    if path is None:
        db = sqlite3.connect("", check_same_thread=False)
        _configure(db, schema)
        _migrate(db, schema, 0)
        return db
    try:
        with _OPENING, _reporting_damage(path, schema):
            return _open(path, schema)
    except OSError as error:
        raise UserError(
            f"cannot use {path.parent} as a state folder: {error.strerror}."
            " Let this user write to it and its files, or give another with --state"
        ) from error
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise UserError(f"{path.parent} is in use by another samehand process") from error
        raise UserError(f"cannot open {path}: {error}") from error


def was_created(path: Path, schema: Schema) -> bool:
    """Say whether the file exists, or ever did."""
    siblings = (path.parent / name for name in schema.siblings)
    unmarked = [one for one in siblings if not _marker(one, "made").exists()]
    return any(trace.exists() for trace in (path, _marker(path, "made"), *unmarked))


def _open(path: Path, schema: Schema) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not all(os.access(one, os.W_OK) for one in (path.parent, path) if one.exists()):
        raise PermissionError(0, "it is read-only")
    if not was_created(path, schema):
        _marker(path, "new").touch(0o600)
    if is_new := _marker(path, "new").exists():
        path.touch(0o600)
    elif not path.exists():
        raise _lost(path, schema, "it is missing")
    elif path.stat().st_size < _SMALLEST_PAGE:  # SQLite would take it for a new file
        raise _lost(path, schema, f"it is cut to {path.stat().st_size} bytes")
    with ExitStack() as on_failure:
        db = sqlite3.connect(path, timeout=0 if schema.exclusive else 30, check_same_thread=False)
        on_failure.callback(db.close)
        _configure(db, schema)
        if path.stat().st_size % value(db, "PRAGMA page_size"):  # SQLite would pad it with zeros
            raise _lost(path, schema, "it is cut short")
        if not (is_new or value(db, "SELECT 1 FROM sqlite_master")):
            raise _lost(path, schema, "it has no tables")
        if (version := value(db, "PRAGMA user_version")) > len(schema.migrations):
            raise UserError(
                f"{path} has format {version}, but this samehand reads up to format"
                f" {len(schema.migrations)}: upgrade samehand"
            )
        _migrate(db, schema, version)
        _marker(path, "made").touch(0o600)
        _marker(path, "new").unlink(missing_ok=True)
        on_failure.pop_all()
    return db


def _configure(db: sqlite3.Connection, schema: Schema) -> None:
    # Deleted text would linger in a write-ahead log; a rollback journal is emptied at each commit.
    db.executescript(
        f"PRAGMA page_size = {schema.page_size};"
        f"PRAGMA locking_mode = {'EXCLUSIVE' if schema.exclusive else 'NORMAL'};"
        "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL;"
        "PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; BEGIN EXCLUSIVE; COMMIT"
    )


def _migrate(db: sqlite3.Connection, schema: Schema, version: int) -> None:
    for number, script in enumerate(schema.migrations[version:], version + 1):
        db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT")


def _marker(path: Path, stage: str) -> Path:
    return path.with_name(f".{path.name}.{stage}")


@contextmanager
def _reporting_damage(path: Path, schema: Schema) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _lost(path, schema, "a record in it is damaged") from error
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise _lost(path, schema, f"it is damaged or cut short ({error})") from error
        raise


def _lost(path: Path, schema: Schema, cause: str) -> Damaged:
    return Damaged(
        f"cannot open {path}: {cause}. Put back a copy of it, or `samehand restore` a backup into"
        " a new state folder. To go on without it, remove it and create the empty file"
        f" {_marker(path, 'new')}: {schema.if_lost}."
    )


def value(db: sqlite3.Connection, query: str, *parameters: object) -> Any:
    """Return the first column of the first row, or None if there is no row."""
    row = db.execute(query, parameters).fetchone()
    return row[0] if row else None


def compact(db: sqlite3.Connection) -> bool:
    """Rewrite the file, and say whether that worked.

    When SQLite moves a row between pages, it can leave a copy that `secure_delete` never reaches.
    """
    try:
        db.execute("VACUUM")
    except sqlite3.OperationalError as error:
        remedy = "free as much disk as the file takes, here and in TMPDIR, and repeat `forget`"
        _log.error("cannot rewrite a file after an erasure", cause=str(error), remedy=remedy)
        return False
    return True


class Database:
    """A file with a thread of its own, so that no query holds up the event loop."""

    def __init__(self, path: Path, schema: Schema) -> None:
        self.sql = connect(path, schema)
        self.value = functools.partial(value, self.sql)
        self.thread = ThreadPoolExecutor(1, thread_name_prefix=path.stem)
        self._path, self._schema = path, schema

    @contextmanager
    def atomically(self) -> Iterator[sqlite3.Connection]:
        """Commit all of the block or none. Raise `Damaged` if it meets a bad page or record."""
        with _reporting_damage(self._path, self._schema), self.sql:
            yield self.sql

    def close(self) -> None:
        """Wait for the transactions under way, then close the file."""
        self.thread.shutdown()
        self.sql.close()


class Tables:
    """Some of a database's tables. A subclass adds the `transaction`s on them."""

    def __init__(self, database: Database) -> None:
        self.db = database
        self.sql = database.sql


_Self = TypeVar("_Self", bound=Tables)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def transaction(
    method: Callable[Concatenate[_Self, _Arguments], _Result],
) -> Callable[Concatenate[_Self, _Arguments], Coroutine[Any, Any, _Result]]:
    """Make a method a coroutine that runs, all or nothing, on the database's thread."""

    @functools.wraps(method)
    async def on_thread(
        tables: _Self, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        work = tables.db.atomically()(functools.partial(method, tables, *args, **kwargs))
        return await asyncio.get_running_loop().run_in_executor(tables.db.thread, work)

    return on_thread
