"""Reads and featurises a large file in a second process, since decoding holds the GIL.

That process does all that needs no state, and hands over one part at a time when asked.
"""

import multiprocessing
import pickle
import signal
import socket
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

from samehand.models.detection.detector import Detector
from samehand.models.errors import UserError
from samehand.reading import Part, Task, read_parts
from samehand.streams.stages.featurise import Featuriser
from samehand.tuning import tune

_AHEAD = 4  # parts, so that the reader goes on during a checkpoint


def read_ahead(task: Task, detector: Callable[[], Detector | None]) -> Generator[Part, None, None]:
    """Yields what `read_parts` would, from another process. Close it to end that process."""
    ours, theirs = socket.socketpair()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, task))
    # The reader inherits the mask, and so leaves an interrupt to the scan.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    with theirs, ExitStack() as stack:
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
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
    pipe: socket.socket, thread: ThreadPoolExecutor, detector: Callable[[], Detector | None]
) -> Iterator[Part]:
    sent = None

    def ask() -> Any:
        nonlocal sent
        now = detector()
        is_new, sent = now is not None and now.version != sent, now and now.version
        _send(pipe, now.for_features() if now and is_new else None)
        return _receive(pipe)

    coming = deque(thread.submit(ask) for _ in range(_AHEAD))
    while part := coming.popleft().result():
        if isinstance(part, UserError):
            raise part
        coming.append(thread.submit(ask))
        yield part


def _serve(pipe: socket.socket, task: Task) -> None:
    tune()
    with suppress(EOFError, ConnectionError):  # the scan has ended
        detector = _receive(pipe)
        parts = read_parts(task, Featuriser(position=task.position), lambda: detector)
        try:
            for part in parts:
                _send(pipe, part)
                detector = _receive(pipe) or detector
        except UserError as error:
            _send(pipe, error)
        else:
            _send(pipe, None)


def _send(pipe: socket.socket, value: object) -> None:
    data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    pipe.sendall(len(data).to_bytes(8))
    pipe.sendall(data)


def _receive(pipe: socket.socket) -> Any:
    return pickle.loads(_exactly(pipe, int.from_bytes(_exactly(pipe, 8))))


def _exactly(pipe: socket.socket, size: int) -> bytes:
    """Receives so many bytes, in one call if it can, since each must wait for the GIL."""
    data = b""
    while len(data) < size:
        if not (more := pipe.recv(size - len(data), socket.MSG_WAITALL)):
            raise EOFError
        data += more
    return data
