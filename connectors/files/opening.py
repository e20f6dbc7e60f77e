"""From a path or a stream to blocks of UTF-8, and from blocks to lines."""

import codecs
import importlib
import io
import json
import lzma
import os
import re
import select
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import numpy as np
from typing_extensions import override

from samehand.connectors.formats.common import MAX_RECORD_BYTES
from samehand.models.errors import UserError

Readable = str | Path | BinaryIO
_Item = TypeVar("_Item")

BLOCK_BYTES = 1 << 18
_MAX_EXPANSION = 250  # real feeds compress some 5 to 30 times
_ALLOWANCE = 32 << 20
ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
ZIP_MAGIC = b"PK\3\4"

_NULS = re.compile(rb"\n\0+")
_COMPRESSION = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<bz2>BZh[1-9])|(?P<lzma>\xfd7zX)"
)


class DamagedFile(Exception):
    """The rest of the input cannot be read. What came before it stands."""


class InputFile(io.RawIOBase):
    """A file or pipe that counts the bytes read, and can be looked at before it is read."""

    def __init__(self, source: Readable, name: str = "") -> None:
        self._owned = ExitStack()
        self.path = Path(source) if isinstance(source, str | Path) and source != "-" else None
        self.name = name or str(self.path or ("standard input" if source == "-" else "input"))
        if self.path:
            self._stream = self._owned.enter_context(_open(self.path))
        else:
            self._stream = sys.stdin.buffer if isinstance(source, str | Path) else source
        self.size = _size(self._stream)
        # On a pipe, read1 returns what has arrived, where read waits for all that was asked for.
        self._read = getattr(self._stream, "read" if self.size else "read1", self._stream.read)
        self.position = 0
        self.consumed = 0  # bytes handed on, wherever they lay
        self._ahead = b""

    def _arrived(self, limit: int) -> bytes:
        block: bytes = self._read(limit)
        self.position += len(block)
        return block

    def magic(self) -> bytes:
        """Return the first four bytes, which the next read still gives."""
        while len(self._ahead) < 4 and (more := self._arrived(BLOCK_BYTES)):
            self._ahead += more
        return self._ahead[:4]

    @override
    def read(self, size: int = BLOCK_BYTES) -> bytes:
        block, self._ahead = self._ahead[:size] or self._arrived(size), self._ahead[size:]
        self.consumed += len(block)
        return block

    def pauses(self, seconds: float) -> bool:
        """Say whether this is a pipe in which nothing more arrives for so long."""
        try:
            return self.size is None and not select.select([self._stream], [], [], seconds)[0]
        except io.UnsupportedOperation:  # it is no file of the system's, such as one in a zip
            return False

    def seekable_stream(self) -> BinaryIO:
        """Return the input from its start, copying a pipe's content to a temporary file."""
        if self.size is None:
            copy = self._owned.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self, copy)
            self._stream, self._read, self.size = copy, copy.read, copy.tell()
        self.seek(0)
        return cast(BinaryIO, self)

    @override
    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._ahead = b""
        self.position = self._stream.seek(offset, whence)
        return self.position

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return self.size is not None

    @override
    def close(self) -> None:
        self._owned.close()


def _open(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except IsADirectoryError:
        raise UserError(f"{path} is a folder: name the files in it.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _size(stream: BinaryIO) -> int | None:
    try:
        status = os.fstat(stream.fileno())
    except (OSError, AttributeError):
        return len(stream.getbuffer()) if isinstance(stream, io.BytesIO) else None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def is_compressed(start: bytes) -> bool:
    """Say whether content that starts thus is compressed."""
    return start.startswith(ZIP_MAGIC) or bool(_COMPRESSION.match(start))


def read_blocks(source: InputFile) -> Iterator[bytes]:
    """Yield the content, decompressed. From a pipe, each block is whatever has arrived."""
    found = _COMPRESSION.match(source.magic())
    if not found:
        return iter(source.read, b"")
    if found.lastgroup != "zstd":
        return expanded(importlib.import_module(str(found.lastgroup)).open(source), source)
    zstd = importlib.import_module(ZSTD_MODULE)
    # Reddit's dumps are written with a window of 2 GiB.
    stream = zstd.open(source, options={zstd.DecompressionParameter.window_log_max: 31})
    return expanded(stream, source, zstd.ZstdError)


def expanded(stream: Any, source: InputFile, *errors: type[Exception]) -> Iterator[bytes]:
    """Yield the blocks of a decompressing stream, for as long as it expands within the limit."""
    allowance, consumed = _ALLOWANCE, source.consumed
    held = bytearray()
    faults: tuple[type[Exception], ...] = (EOFError, OSError, zlib.error, lzma.LZMAError, *errors)
    try:
        while piece := stream.read1(BLOCK_BYTES):
            allowance += _MAX_EXPANSION * (source.consumed - consumed) - len(piece)
            allowance, consumed = min(allowance, _ALLOWANCE), source.consumed
            if allowance < 0:
                raise _bomb(source)
            held += piece
            # While the allowance is falling, this may be a bomb: spend no time on its content.
            due = BLOCK_BYTES if allowance == _ALLOWANCE else 2 * _ALLOWANCE
            if source.size is None or len(held) >= due:
                yield from _release(held)
    except faults as error:
        yield from _release(held)
        fault = "is cut short" if isinstance(error, EOFError) else f"is damaged ({error})"
        raise DamagedFile(f"the compressed data {fault}; what came before was read") from error
    yield from _release(held)


def check_expansion(size: int, source: InputFile) -> None:
    """Refuse a file that says that it expands to `size` bytes, if that is past the limit."""
    if size > _ALLOWANCE + _MAX_EXPANSION * (source.size or 0):
        raise _bomb(source)


def _bomb(source: InputFile) -> UserError:
    return UserError(
        f"{source.name} expands more than {_MAX_EXPANSION} times, as a compression bomb does."
        " If you trust it, decompress or convert it first."
    )


def _release(held: bytearray) -> Iterator[bytes]:
    while held:
        block = bytes(held[: 2 * BLOCK_BYTES])
        del held[: len(block)]
        yield block


def as_utf8(blocks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """Recode to UTF-8. UTF-8 itself passes unchecked, so that a bad byte costs only its record."""
    first = next(blocks, b"")
    encoding = codecs.lookup(encoding or json.detect_encoding(first)).name
    if encoding.startswith("utf-8"):
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from blocks
        return
    try:
        for text in codecs.iterdecode(chain([first], blocks), encoding):
            yield text.removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise DamagedFile(
            f"the rest is not {encoding}: pass --encoding with the right one"
        ) from error


def split_lines(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Yield each block's whole lines, each ending in a line feed.

    Of a line past the limit, only enough is kept to show it. NULs that start a line are dropped:
    a crash leaves them where a file had room reserved.
    """
    partial = bytearray()
    after_return = False
    for block in filter(None, blocks):
        if after_return:
            block = block.removeprefix(b"\n")
        after_return = block.endswith(b"\r")
        if b"\r" in block:
            block = _with_line_feeds(block)
        if b"\0" in block:
            block = _NULS.sub(b"\n", block if partial else block.lstrip(b"\0"))
        lines = io.BytesIO(block).readlines()  # several times as quick as `split`
        rest = lines.pop() if lines and not block.endswith(b"\n") else b""
        if lines:
            lines[0], partial = bytes(partial) + lines[0], bytearray()
            yield lines
        if len(partial) <= MAX_RECORD_BYTES:
            partial += rest
    if partial:
        yield [bytes(partial) + b"\n"]


def _with_line_feeds(block: bytes) -> bytes:
    """End each line in a line feed alone. Replacing two bytes at once is several times as slow."""
    codes = np.frombuffer(block, np.uint8)
    if (codes.take(np.flatnonzero(codes == ord("\r")) + 1, mode="clip") == ord("\n")).all():
        return block.replace(b"\r", b"")
    return b"\n".join(block.splitlines()) + b"\n" * block.endswith((b"\r", b"\n"))


def batched(
    runs: Iterable[Iterable[_Item]], blocks_read: Callable[[], int], is_drained: Callable[[], bool]
) -> Iterator[list[_Item]]:
    """Join runs of items by the block that they came in, holding none while a pipe is awaited."""
    batch: list[_Item] = []
    blocks = max(blocks_read(), 1)
    try:
        for run in runs:
            batch += run
            if blocks_read() != blocks or is_drained():
                yield batch
                batch, blocks = [], blocks_read()
    except DamagedFile:
        yield batch
        raise
    yield batch
