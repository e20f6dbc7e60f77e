"""Runs a scan's reader in a second process, since decoding holds the GIL."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from queue import Queue
from threading import Thread

from samehand.models.errors import UserError
from samehand.reading import Part
from samehand.streams.scan.forking import Channel, ChildProcess, pickled

_AHEAD = 4  # parts
_NICENESS = 5  # so that it gets ahead while a core is idle, and not while the scan needs both


def read_ahead(parts: Iterator[Part], name: str) -> Generator[Part, None, None]:
    """Yields the parts, which another process reads. Close it to end that process."""
    try:
        reader = ChildProcess(partial(_serve, parts))
    except OSError:  # there is no room for another process
        yield from parts
        return
    with closing(reader):
        try:
            while part := reader.receive():
                if isinstance(part, Exception):
                    raise part
                yield part
        except (EOFError, ConnectionError) as error:
            raise UserError(f"The process that was reading {name} has died.") from error


def _serve(parts: Iterator[Part], scan: Channel) -> None:
    queue: Queue[list[memoryview]] = Queue(_AHEAD)

    def send() -> None:
        with suppress(ConnectionError):
            while True:
                scan.send_pickled(queue.get())

    def end_with_scan() -> None:
        with suppress(EOFError, ConnectionError):
            scan.receive()
        os._exit(0)

    os.nice(_NICENESS)
    Thread(target=end_with_scan).start()
    (sender := Thread(target=send)).start()
    try:
        for part in chain(parts, [None]):
            queue.put(pickled(part))
    except Exception as error:
        queue.put(pickled(error))
    sender.join()
