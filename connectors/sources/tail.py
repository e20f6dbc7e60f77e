"""Whole lines from a file that grows, and is now and then rotated or truncated."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import mmh3
import msgspec

from samehand.connectors.formats.common import MAX_RECORD_BYTES

_MARK_BYTES = 4_096
_BLOCK_BYTES = 1 << 20  # of a backlog: a post costs less to score among thousands


class Place(msgspec.Struct, frozen=True):
    """A position in a file, known by its content, since a rename or a copy changes all else."""

    offset: int = 0
    mark: str = ""  # a hash of the bytes just before the offset
    line: int = 1
    overlong: bool = False  # the offset is inside a line that is past the limit


class Lines(msgspec.Struct):
    """Consecutive lines of one file."""

    path: Path
    first: int  # the number of the first line
    lines: list[bytes]


class FileTail:
    """Reads on from a place, through rotations. `on_loss` is told if the place is lost."""

    def __init__(self, path: Path, place: Place, on_loss: Callable[[str], None]) -> None:
        self.place = place
        self.is_gone = False  # nothing is at the path, though the old file may still be open
        self._path = path
        self._on_loss = on_loss
        self._file: BinaryIO | None = None
        self._exhausted: tuple[int, int] | None = None  # size and time when it last had nothing

    def read(self) -> Lines | None:
        """Return the next lines, or None for now. OSError if the file cannot be opened."""
        if self._file is None or not self._holds_place(self._file):
            self._file = self._find_place()
        # Looked for first, so that all that was written to the old file before then is read.
        replaced = self._is_replaced(self._file)
        if (lines := self._take(self._file, final=replaced)) or not replaced:
            return lines
        self._file = self._successor(self._file)
        return self._take(self._file, final=False)

    def close(self) -> None:
        """Close the file. The next read opens it again."""
        if self._file is not None:
            self._file.close()
        self._file = self._exhausted = None

    def _holds_place(self, file: BinaryIO) -> bool:
        return not self.place.offset or _mark(file, self.place.offset) == self.place.mark

    def _find_place(self) -> BinaryIO:
        self.close()
        for path in (self._path, *reversed(self._rotated() if self.place.offset else [])):
            with suppress(FileNotFoundError):
                file = path.open("rb", buffering=0)
                if self._holds_place(file):
                    return file
                file.close()
        file = self._path.open("rb", buffering=0)
        self._on_loss("the file was truncated or replaced: any lines not yet read are gone")
        self.place = Place()
        return file

    def _is_replaced(self, file: BinaryIO) -> bool:
        """Until the new file has content, the writer may still be writing to the old one."""
        try:
            current = self._path.stat()
        except FileNotFoundError:
            self.is_gone = True
            return False
        self.is_gone = False
        return current.st_size > 0 and not os.path.samestat(current, os.fstat(file.fileno()))

    def _successor(self, old: BinaryIO) -> BinaryIO:
        changed = os.fstat(old.fileno()).st_mtime_ns
        later = (path for path in self._rotated() if path.stat().st_mtime_ns > changed)
        file = next(later, self._path).open("rb", buffering=0)
        self.close()
        if not self._holds_place(file):  # if it does, the file was saved anew with lines added
            self.place = Place()
        return file

    def _rotated(self) -> list[Path]:
        """Such as posts.jsonl.1 and posts.jsonl-20270101, oldest first."""
        name = re.compile(re.escape(self._path.name) + r"[-._]\d[-\d._T]*")
        paths = [path for path in self._path.parent.iterdir() if name.fullmatch(path.name)]
        return sorted(paths, key=lambda path: path.stat().st_mtime_ns)

    def _take(self, file: BinaryIO, final: bool) -> Lines | None:
        status = os.fstat(file.fileno())
        if not final and self._exhausted == (status.st_size, status.st_mtime_ns):
            return None
        place = self.place
        data = _whole_lines(file, place.offset, final)
        if not data:
            self._exhausted = (status.st_size, status.st_mtime_ns)
            return None
        end = place.offset + len(data)
        mark = _mark(file, end)
        if not self._holds_place(file):  # truncated during the read
            return None
        lines = data.split(b"\n")
        overlong = len(lines) == 1 and (place.overlong or len(data) > MAX_RECORD_BYTES)
        self.place = Place(end, mark, place.line + len(lines) - 1, overlong)
        # A writer that keeps its own offset through a truncation leaves NULs before its next line.
        lines[0] = b"" if place.overlong else lines[0].lstrip(b"\0")
        return Lines(Path(file.name), place.line, lines)


def _mark(file: BinaryIO, offset: int) -> str:
    size = min(offset, _MARK_BYTES)
    return mmh3.mmh3_x64_128_digest(os.pread(file.fileno(), size, offset - size)).hex()


def _whole_lines(file: BinaryIO, offset: int, final: bool) -> bytes:
    for size in (_BLOCK_BYTES, MAX_RECORD_BYTES + 1):
        data = os.pread(file.fileno(), size, offset)
        if end := data.rfind(b"\n") + 1:
            return data[:end]
    return data if final or len(data) > MAX_RECORD_BYTES or _is_complete(data) else b""


def _is_complete(line: bytes) -> bool:
    """An editor may save the last line with no line end."""
    try:
        msgspec.json.decode(line.decode("utf-8-sig"), type=dict | list)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
    return True
