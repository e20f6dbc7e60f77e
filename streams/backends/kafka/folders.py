"""Workers that share a state folder each lock a subfolder of their own."""

import asyncio
import fcntl
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from samehand.models.errors import UserError

ABANDONED_SECONDS = 3_600.0
_LOCK = "lock"


@contextmanager
def own_folder(parent: Path) -> Iterator[Path]:
    """Locks the first subfolder that is free."""
    for number in count():
        with _locking(folder := parent / f"worker-{number}") as is_ours:
            if is_ours:
                yield folder
                return


async def keep_clearing(parent: Path) -> None:
    """Clears abandoned folders for ever."""
    while True:
        await asyncio.sleep(ABANDONED_SECONDS / 10)
        await asyncio.to_thread(clear_abandoned, parent)


def free_folders(parent: Path) -> Iterator[Path]:
    """Yields each subfolder that no worker is using, and holds its lock until the next."""
    for lock in parent.glob(f"worker-*/{_LOCK}"):
        with _locking(lock.parent) as is_free:
            if is_free:
                yield lock.parent


def clear_abandoned(parent: Path) -> None:
    """Empties the folders of workers long gone, since deletes and erasures do not reach them."""
    since = time.time() - ABANDONED_SECONDS
    for folder in free_folders(parent):
        if all(path.stat().st_mtime < since for path in folder.rglob("*")):
            for path in folder.iterdir():
                if path.is_dir():
                    shutil.rmtree(path)
                elif path.name != _LOCK:
                    path.unlink()


@contextmanager
def _locking(folder: Path) -> Iterator[bool]:
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        lock = (folder / _LOCK).open("a")
    except OSError as error:
        raise UserError(f"cannot use {folder.parent} as a state folder: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked = True
        except BlockingIOError:
            locked = False
        yield locked
