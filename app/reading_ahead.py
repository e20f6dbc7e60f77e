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
from itertools import chain
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import NoReturn

from samehand.models.errors import UserError
from samehand.reading import Part

_AHEAD = 6  # parts, so that the reader goes on while the model learns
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
        while part := pickle.loads(_receive(ours, int.from_bytes(_receive(ours, 8)))):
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
    queue: Queue[bytes] = Queue(_AHEAD)

    def send() -> None:
        with suppress(ConnectionError):
            while True:
                data = queue.get()
                pipe.sendall(len(data).to_bytes(8))
                pipe.sendall(data)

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
                queue.put(pickle.dumps(part, pickle.HIGHEST_PROTOCOL))
        except Exception as error:
            queue.put(pickle.dumps(error))
        sender.join()
    finally:
        os._exit(0)


def _close_outputs(kept: int) -> None:
    """Else a pipe that the scan's process writes to, even the one being read, could never end."""
    for number in {int(one.name) for one in Path("/proc/self/fd").iterdir()} - {kept, *_KEPT_OPEN}:
        with suppress(OSError):
            if fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                os.close(number)


def _receive(pipe: socket.socket, size: int) -> bytes:
    """Receives so many bytes, in one call if it can, since each must wait for the GIL."""
    data = b""
    while len(data) < size:
        if not (more := pipe.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += more
    return data
