"""Reads a large file in a second process, since decoding holds the GIL.

That process does all that needs no state, and hands over one batch at a time when asked.
"""

import multiprocessing
import pickle
import signal
import socket
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from samehand.connectors.files import ReadOptions, read_feed
from samehand.connectors.sources.platform import label
from samehand.models.detection.detector import Detector
from samehand.models.errors import UserError
from samehand.models.records import Skipped
from samehand.streams import schedule
from samehand.streams.stages.featurise import Batch, Batcher
from samehand.tuning import tune

_AHEAD = 4  # batches, so that the reader goes on during a commit
_MOST_SKIPPED = 10_000  # held while no batch fills


class Task(NamedTuple):
    path: Path  # resolved, since another process has its own /dev/fd
    name: str
    options: ReadOptions
    fed: int  # records that the scan has had
    home: str | None  # the platform whose accounts keep their names


class Part(NamedTuple):
    batch: Batch | None
    skipped: list[Skipped]
    platform: str
    position: int


def read_ahead(task: Task, detector: Callable[[], Detector | None]) -> Generator[Part, None, None]:
    """No batch runs past a stop in the scan's schedule. Close it to end the process."""
    ours, theirs = socket.socketpair()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, task))
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # the reader inherits this
    with theirs, ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGINT, handler)
        process.start()
    with ours, ThreadPoolExecutor(1) as thread:
        try:
            yield from _parts(ours, thread, detector)
        except (EOFError, ConnectionError) as error:
            raise UserError(f"The process that was reading {task.name} has died.") from error
        finally:
            process.kill()
            process.join()


def _parts(
    line: socket.socket, thread: ThreadPoolExecutor, detector: Callable[[], Detector | None]
) -> Iterator[Part]:
    told = None

    def ask() -> Any:
        nonlocal told
        now = detector()
        is_new, told = now is not None and now.version != told, now and now.version
        _send(line, replace(now, shards=(), digests=()) if now and is_new else None)
        return _receive(line)

    coming = deque(thread.submit(ask) for _ in range(_AHEAD))
    while part := coming.popleft().result():
        if isinstance(part, UserError):
            raise part
        coming.append(thread.submit(ask))
        yield part


def _serve(line: socket.socket, task: Task) -> None:
    tune()
    with suppress(EOFError, ConnectionError):  # the scan has ended
        batcher = Batcher(_receive(line))
        try:
            for part in _read(task, batcher):
                _send(line, part)
                batcher.detector = _receive(line) or batcher.detector
        except UserError as error:
            _send(line, error)
        else:
            _send(line, None)


def _read(task: Task, batcher: Batcher) -> Iterator[Part]:
    fed, skipped = task.fed, list[Skipped]()

    def part(batch: Batch | None) -> Part:
        found, skipped[:] = skipped.copy(), []
        return Part(batch and batch.sealed(), found, feed.platform, feed.position)

    with read_feed(task.path, task.options, task.name) as feed:
        try:
            for chunk in feed:
                skipped += chunk.skipped
                records = chunk.records
                if feed.platform and task.home not in (None, feed.platform):
                    records = [label(record, feed.platform) for record in records]
                while records:
                    room = schedule.room(fed)
                    some, records = records[:room], records[room:]
                    fed += len(some)
                    yield from map(part, batcher.add(some))
                    if len(some) == room:
                        yield part(batcher.cut())
                if len(skipped) > _MOST_SKIPPED:
                    yield part(None)
        except UserError:
            yield part(batcher.cut())  # what was read is kept
            raise
        yield part(batcher.cut())


def _send(line: socket.socket, value: object) -> None:
    data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    line.sendall(len(data).to_bytes(8))
    line.sendall(data)


def _receive(line: socket.socket) -> Any:
    return pickle.loads(_exactly(line, int.from_bytes(_exactly(line, 8))))


def _exactly(line: socket.socket, size: int) -> bytes:
    """In one call if it can, since each must wait for the GIL."""
    data = b""
    while len(data) < size:
        if not (more := line.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += more
    return data
