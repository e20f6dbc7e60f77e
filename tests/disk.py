"""What a folder holds, while a running service may be changing it."""

import sqlite3
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from unittest import mock

from samehand.streams import compacting


def on_disk(folder):
    parts = []
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            parts.append(path.read_bytes())
    return b"".join(parts)


@contextmanager
def paused_vacuum():
    """Holds each `compact_online` at its write lock during the block. The event says when."""
    paused, go_on, connect = threading.Event(), threading.Event(), sqlite3.connect

    def pause(action, *names):
        if action == sqlite3.SQLITE_INSERT and names[2] != "main":  # it is filling its copy
            paused.set()
            go_on.wait()
        return sqlite3.SQLITE_OK

    def pausing(*arguments, **options):
        (db := connect(*arguments, **options)).set_authorizer(pause)
        return db

    patched = SimpleNamespace(connect=pausing, DatabaseError=sqlite3.DatabaseError)
    with mock.patch.object(compacting, "sqlite3", patched):
        try:
            yield paused
        finally:
            go_on.set()
