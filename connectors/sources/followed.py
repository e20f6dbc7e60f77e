"""A file of JSON lines, followed as it grows."""

import asyncio
import codecs
from pathlib import Path

import msgspec

from samehand.connectors.files import Chunk, LineDecoder, ReadOptions, is_plain_lines
from samehand.connectors.formats.common import AMBIGUOUS, describe
from samehand.connectors.sources.base import Batch, Position, Source, SourceState
from samehand.connectors.sources.health import SourceHealth
from samehand.connectors.sources.piped import Pipe
from samehand.connectors.sources.tail import FileTail, Place
from samehand.models.errors import UserError

POLL_SECONDS = 0.05


def open_file(name: str, path: Path, options: ReadOptions, position: Position) -> Source:
    """Return a source that follows the file or, if it cannot be followed, reads it once."""
    if path.is_fifo():
        return Pipe(name, path, options)
    is_utf8 = codecs.lookup(options.encoding or "utf-8").name.startswith("utf-8")
    if not is_utf8 or (position is None and path.exists() and not is_plain_lines(path, options)):
        warning = "only JSON lines in plain UTF-8 can be followed, so this file is read once"
        return Pipe(name, path, options, warning)
    return _FollowedFile(name, path, options, position)


class _FollowedFile:
    def __init__(self, name: str, path: Path, options: ReadOptions, position: Position) -> None:
        self._path = path
        self._health = SourceHealth(name)
        self._decoder = LineDecoder(options)
        self._tail = FileTail(path, msgspec.convert(position or {}, Place), self._health.lost)
        self._starting = position is None
        self._reading: asyncio.Future[Batch | None] | None = None

    @property
    def status(self) -> SourceState:
        return self._health.status

    async def next_batch(self) -> Batch:
        while True:
            self._reading = asyncio.ensure_future(asyncio.to_thread(self._read))
            batch = await asyncio.shield(self._reading)
            self._starting = False
            if batch:
                return batch
            await asyncio.sleep(POLL_SECONDS)

    async def close(self) -> None:
        if self._reading is not None:  # a cancelled call's thread may still be using the file
            await asyncio.gather(self._reading, return_exceptions=True)
        self._tail.close()
        self._health.connected = False

    def _read(self) -> Batch | None:
        try:
            found = self._tail.read()
        except OSError as error:
            self._wait_out(error)
            return None
        if self._tail.is_gone:
            self._health.warn("file", f"{self._path} was deleted or moved; waiting for it")
        else:
            self._health.clear("file")
        self._health.connected = not self._tail.is_gone
        if found is None:
            return None
        self._health.heard()
        skipped: dict[str, bytes] = {}

        def where(index: int) -> str:
            skipped[place := f"{found.path}:{found.first + index}"] = found.lines[index]
            return place

        chunk = self._decoder.decode(found.lines, where)
        self._check(chunk)
        return Batch(chunk.records, chunk.skipped, msgspec.to_builtins(self._tail.place), skipped)

    def _wait_out(self, error: OSError) -> None:
        fault = f"cannot read {self._path}: {error.strerror}"
        if self._starting and not isinstance(error, FileNotFoundError):
            raise UserError(fault)
        self._health.connected = False
        self._health.warn("file", f"{fault}; waiting for it")

    def _check(self, chunk: Chunk) -> None:
        """A file that needs a setting is refused at the start. Later, no line stops the reading."""
        faults = [skipped for skipped in chunk.skipped if skipped.faulty]
        ambiguous = [fault for fault in faults if fault.reason == AMBIGUOUS]
        is_unreadable = not chunk.records and len(faults) == len(chunk.skipped) > 1
        if self._starting and (ambiguous or is_unreadable):
            cause = describe((ambiguous or faults)[0])
            advice = ". For a source, that is `fields`, `date_order` or `encoding` in its table."
            raise UserError(cause + (advice if "--" in cause else ""))
        if ambiguous:
            self._health.lost(f"lines of {self._path} were skipped: set `fields` or `date_order`")
