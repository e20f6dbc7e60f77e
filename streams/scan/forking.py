"""Forks a process and exchanges messages with it. Linux only.

A forked process has no start-up, and runs no user's script a second time.
"""

import fcntl
import gc
import os
import pickle
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import Any, NoReturn

from samehand.models.compiled import aligned_empty

_LARGE_BYTES = 1 << 19  # a smaller array is quicker copied than sent in calls of its own
_SHORT_BYTES = 1 << 15  # a shorter frame goes with its length, so that the receiver wakes once
_KEPT_OPEN = (0, 2)  # standard input and error


class Channel:
    """One end of a connection between two processes."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end
        end.settimeout(None)  # whatever default the program has set

    def send(self, message: object) -> None:
        """Sends a message, or raises ConnectionError if the other process has ended."""
        self.send_pickled(pickled(message))

    def send_pickled(self, frames: list[memoryview]) -> None:
        """Sends what `pickled` gave."""
        for frame in frames:
            if len(frame) < _SHORT_BYTES:
                self._end.sendall(len(frame).to_bytes(8) + frame)
            else:
                self._end.sendall(len(frame).to_bytes(8))
                self._end.sendall(frame)

    def receive(self) -> Any:
        """Waits for a message, or raises EOFError if the other process has ended."""
        frames = map(Channel._receive_frame, repeat(self))
        return pickle.loads(next(frames), buffers=frames)

    def _receive_frame(self) -> memoryview:
        return self._receive(int.from_bytes(self._receive(8)))

    def _receive(self, size: int) -> memoryview:
        """Receives so many bytes, in one call if it can, since each must wait for the GIL."""
        rest = data = aligned_empty(size).data  # or a model's tables would be copied again
        while rest:
            if not (received := self._end.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[received:]
        return data


class ChildProcess(Channel):
    """A forked process, which calls `serve` with its end of the channel and then exits.

    Raises OSError if there is no room for another process.
    """

    def __init__(self, serve: Callable[[Channel], object]) -> None:
        ours, theirs = socket.socketpair()
        # The child keeps the mask, and so leaves an interrupt to its parent.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            if not (pid := os.fork()):
                _run(serve, theirs)
        except OSError:
            ours.close()
            raise
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        super().__init__(ours)
        self.pid = pid

    def kill(self) -> None:
        """Ends the process, which wakes any thread that waits for it."""
        with suppress(ProcessLookupError):  # the caller may reap its children
            os.kill(self.pid, signal.SIGKILL)

    def close(self) -> None:
        """Ends the process, and waits until it is gone. Call it once."""
        self.kill()
        self._end.close()
        with suppress(ChildProcessError):
            os.waitpid(self.pid, 0)


def pickled(message: object) -> list[memoryview]:
    """Pickles a message. Its large arrays follow the pickle, which spares each side a copy."""
    large: list[memoryview] = []

    def is_inside(buffer: pickle.PickleBuffer) -> bool:
        if not (is_small := len(buffer.raw()) < _LARGE_BYTES):
            large.append(buffer.raw())
        return is_small

    return [memoryview(pickle.dumps(message, 5, buffer_callback=is_inside)), *large]


def _run(serve: Callable[[Channel], object], end: socket.socket) -> NoReturn:
    try:
        gc.freeze()  # the parent's objects are not this process's to finalise
        _close_outputs(end.fileno())
        serve(Channel(end))
    finally:
        os._exit(0)


def _close_outputs(kept: int) -> None:
    """Else a pipe that the parent writes to, even the one being read, could never end."""
    for number in {int(one.name) for one in Path("/proc/self/fd").iterdir()} - {kept, *_KEPT_OPEN}:
        with suppress(OSError):
            if fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                os.close(number)
