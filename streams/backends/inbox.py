"""The embedded service's stand-in for the posts topic: sent records wait here, safe on disk.

Each write is a file, which goes once a checkpoint holds its records. So a sender never waits for
scoring or learning.
"""

import asyncio
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import structlog

from samehand.connectors.sources.base import Batch
from samehand.models.errors import UserError
from samehand.models.records import Record
from samehand.streams.backends.base import Backend
from samehand.streams.service.connector import LINGER_SECONDS
from samehand.streams.service.tasks import background, nap

_SOURCE = "inbox"  # the name under which its position is kept
_DRAFT = 0  # the number of the file that is being written
_BATCH = 5_000
_FEW = 16  # records, which are read sooner than another thread would wake

_decode = msgspec.msgpack.Decoder(list[Record]).decode
_log = structlog.get_logger()


class _File(NamedTuple):
    number: int  # nanoseconds since 1970, at its writing
    records: int


class Inbox:
    """A durable queue of records, in a folder."""

    def __init__(self, folder: Path, backend: Backend) -> None:
        self.waiting = 0  # records
        self._folder, self._backend = folder, backend
        self._files: deque[_File] = deque()
        self._last = 0
        self._grown, self._shrunk = asyncio.Event(), asyncio.Event()

    @property
    def lag_seconds(self) -> float:
        """How long the oldest record has waited."""
        return max(time.time() - self._files[0].number / 1e9, 0) if self._files else 0.0

    @asynccontextmanager
    async def draining(self) -> AsyncIterator[None]:
        """Hands records to the agents beside the block, beginning with what the last run left."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        _sync_folder(self._folder.parent)
        self._last = await self._backend.position_of(_SOURCE) or 0
        for path in sorted(self._folder.iterdir()):
            if path.name.isdigit() and (number := int(path.name)) > self._last:
                self._queue(_File(number, len(self._read([number]))))
            else:  # unfinished, or already in a checkpoint
                path.unlink()
        async with background(self._keep_draining()):
            yield

    async def put(self, records: Sequence[Record]) -> None:
        """Returns once the records are on disk. Only one call may run at a time."""
        file = _File(max(time.time_ns(), self._last + 1), len(records))
        try:
            await asyncio.to_thread(self._write, file.number, records)
        except OSError as error:
            with suppress(OSError):  # no delete or erasure would reach what was left
                self._remove([_DRAFT, file.number])
            raise UserError(f"The records cannot be stored: {error.strerror}.") from error
        self._queue(file)

    async def drained(self) -> None:
        """Waits until the agents have been given every record that was put before this call."""
        last = self._last
        while self._files and self._files[0].number <= last:
            await nap(self._shrunk, None)

    async def _keep_draining(self) -> None:
        while True:
            await nap(self._grown, None)
            while self._files:
                await self._hand_over()
                await asyncio.sleep(LINGER_SECONDS if self.waiting < _BATCH else 0)

    async def _hand_over(self) -> None:
        numbers, size = [], 0
        for file in self._files:
            if size >= _BATCH:
                break
            numbers.append(file.number)
            size += file.records
        read = partial(self._read, numbers)
        records = read() if size <= _FEW else await asyncio.to_thread(read)
        when_safe = partial(self._remove, numbers)
        await self._backend.accept(_SOURCE, Batch(records, position=numbers[-1]), when_safe)
        for _ in numbers:
            self.waiting -= self._files.popleft().records
        self._shrunk.set()

    def _queue(self, file: _File) -> None:
        self._files.append(file)
        self._last = file.number
        self.waiting += file.records
        self._grown.set()

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:020}"

    def _write(self, number: int, records: Sequence[Record]) -> None:
        draft = self._path(_DRAFT)
        with open(draft, "wb", opener=partial(os.open, mode=0o600)) as file:
            file.write(msgspec.msgpack.encode(records))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path(number))
        _sync_folder(self._folder)

    def _read(self, numbers: Sequence[int]) -> list[Record]:
        records = []
        for path in map(self._path, numbers):
            try:
                records += _decode(path.read_bytes())
            except (ValueError, FileNotFoundError):
                _log.error("sent records were lost to a damaged file", path=str(path))
        return records

    def _remove(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self._path(number).unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
