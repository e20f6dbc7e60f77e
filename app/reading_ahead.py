"""Runs a scan's reader in a second process, since decoding holds the GIL.

The process is forked, which spares it any start-up, and runs no user's script a second time.
"""

import fcntl
import gc
import os
import pickle
import signal
import socket
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import NoReturn

import numpy as np

from samehand.models.errors import UserError
from samehand.reading import Part

_AHEAD = 1  # parts. With more, the reader takes the scan's core early, and leaves one idle later
_LARGE_BYTES = 1 << 19  # a smaller array is quicker copied than sent in calls of its own
_KEPT_OPEN = (0, 2)  # standard input and error


def read_ahead(parts: Iterator[Part], name: str) -> Generator[Part, None, None]:
    """Yields the parts, which another process reads. Close it to end that process."""
    ours, theirs = socket.socketpair()
    # The reader keeps the mask, and so leaves an interrupt to the scan.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        if not (reader := os.fork()):
            _serve(parts, theirs)
    except OSError:  # there is no room for another process
        reader = 0
    finally:
        theirs.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if not reader:
        ours.close()
        yield from parts
        return
    try:
        frames = map(_receive_frame, repeat(ours))
        while part := pickle.loads(next(frames), buffers=frames):
            if isinstance(part, Exception):
                raise part
            yield part
    except (EOFError, ConnectionError) as error:
        raise UserError(f"The process that was reading {name} has died.") from error
    finally:
        ours.close()
        with suppress(ProcessLookupError, ChildProcessError):  # the caller may reap its children
            os.kill(reader, signal.SIGKILL)
            os.waitpid(reader, 0)


def _serve(parts: Iterator[Part], pipe: socket.socket) -> NoReturn:
    queue: Queue[list[memoryview]] = Queue(_AHEAD)

    def send() -> None:
        with suppress(ConnectionError):
            while True:
                for frame in queue.get():
                    pipe.sendall(len(frame).to_bytes(8))
                    pipe.sendall(frame)

    def end_with_scan() -> None:
        with suppress(ConnectionError):
            pipe.recv(1)
        os._exit(0)

    try:
        gc.freeze()  # the scan's objects are not this process's to finalise
        _close_outputs(pipe.fileno())
        Thread(target=end_with_scan).start()
        (sender := Thread(target=send)).start()
        try:
            for part in chain(parts, [None]):
                queue.put(_frames(part))
        except Exception as error:
            queue.put(_frames(error))
        sender.join()
    finally:
        os._exit(0)


def _frames(message: object) -> list[memoryview]:
    """Pickles a message. Its large arrays follow the pickle, which spares each side a copy."""
    large: list[memoryview] = []

    def is_inside(buffer: pickle.PickleBuffer) -> bool:
        if not (is_small := len(buffer.raw()) < _LARGE_BYTES):
            large.append(buffer.raw())
        return is_small

    return [memoryview(pickle.dumps(message, 5, buffer_callback=is_inside)), *large]


def _close_outputs(kept: int) -> None:
    """Else a pipe that the scan's process writes to, even the one being read, could never end."""
    for number in {int(one.name) for one in Path("/proc/self/fd").iterdir()} - {kept, *_KEPT_OPEN}:
        with suppress(OSError):
            if fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                os.close(number)


def _receive_frame(pipe: socket.socket) -> memoryview:
    return _receive(pipe, int.from_bytes(_receive(pipe, 8)))


def _receive(pipe: socket.socket, size: int) -> memoryview:
    """Receives so many bytes, in one call if it can, since each must wait for the GIL."""
    rest = data = np.empty(size, np.uint8).data
    while rest:
        if not (received := pipe.recv_into(rest, 0, socket.MSG_WAITALL)):
            raise EOFError
        rest = rest[received:]
    return data
