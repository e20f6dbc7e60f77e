"""A file of JSON lines, for a log shipper to follow."""

import asyncio
import os
from pathlib import Path

from typing_extensions import override

from samehand.connectors.sinks.base import Format, Message, Sink, Undelivered
from samehand.connectors.sinks.formats import encode


class FileSink(Sink):
    """Appends each message to a file that only its owner can read."""

    def __init__(self, path: Path, format_: Format) -> None:
        self._path, self._format = path, format_

    @override
    async def send(self, message: Message) -> None:
        try:
            await asyncio.to_thread(_append, self._path, encode(message, self._format))
        except OSError as error:
            raise Undelivered(f"cannot write to {self._path}: {error.strerror or error}") from None


def _append(path: Path, line: bytes) -> None:
    """Opens the file anew each time, so that it can be rotated."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        size = file.tell()
        torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"  # by a crash or a full disk
        file.write(b"\n" * torn + line + b"\n")
        file.flush()
        os.fsync(file.fileno())
