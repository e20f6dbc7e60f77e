"""CSV and TSV, with the delimiter and the header found from the content."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import itemgetter
from typing import Any

from samehand.connectors.files.decoding import Numbered
from samehand.connectors.files.opening import batched, split_lines
from samehand.connectors.formats.common import (
    MAX_RECORD_BYTES,
    Outcome,
    Unreadable,
    not_utf8,
    too_long,
)
from samehand.connectors.formats.declaring import no_column
from samehand.connectors.formats.recognising import Recogniser
from samehand.connectors.formats.rows import Rows, where
from samehand.models.errors import UserError

_HEADER_LINES = 50  # how far down the header may be
_MAX_COLUMNS = 1000
_MAX_HEADER_CHARS = 100_000
_DATA = re.compile(r"\d{4}|\d:\d\d|^\d+$|(\S+ ){4}")  # what a cell has, and a heading seldom
_UNDECODED = re.compile("[\udc80-\udcff]")


class NoHeader(UserError):
    """The content has no header that names an account and a text."""


class _Lines:
    """Numbered lines for the csv module, which can be put back when a row turns out broken."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._batches = split_lines(blocks)
        self.waiting: deque[bytes] = deque()
        self.number = self.blocks = 0
        self.row: list[str] = []
        self._row_bytes = 0

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        if not self.waiting:
            self.waiting.extend(next(self._batches))
            self.blocks += 1
        line = self.waiting.popleft()
        self.number += 1
        self.row.append(line.decode(errors="surrogateescape"))
        self._row_bytes += len(line) + 50  # short lines cost more than their length
        if self._row_bytes > MAX_RECORD_BYTES:
            raise too_long()
        return self.row[-1]

    def skip(self, count: int) -> None:
        self.number += count
        for _ in range(count):
            self.waiting.popleft()

    def start_row(self) -> int:
        self.row, self._row_bytes = [], 0
        return self.number + 1

    def put_back_all_but_first(self) -> None:
        self.waiting.extendleft(line.encode(errors="surrogateescape") for line in self.row[:0:-1])
        self.number -= len(self.row) - 1


class Table:
    """A table whose header has been found. NoHeader if it has none that names the fields."""

    def __init__(
        self, blocks: Iterable[bytes], name: str, stated: str | None, recogniser: Recogniser
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
        self._lines = _Lines(blocks)
        self._header, self._delimiter, self._padded = _find_header(
            self._lines, name, stated, recogniser
        )
        self._recogniser, self._headings = recogniser, frozenset(self._header)

    def batches(self) -> Iterator[list[Numbered]]:
        """Yield the rows with their line numbers, a block of the file at a time."""
        return batched(self._rows(), lambda: self._lines.blocks, lambda: not self._lines.waiting)

    def convert(self, row: list[str]) -> Iterable[Outcome]:
        """Convert one row."""
        cells = dict(zip(self._header, row, strict=True))
        return [self._recogniser.convert_row(cells, self._headings)]

    def convert_many(self, rows: list[Any]) -> list[Outcome | None]:
        """Convert rows by the column. Give None for those that need `convert`."""
        broken = where(lambda kind: kind is not list, [*map(type, rows)])
        if broken:
            rows = [row if type(row) is list else [""] * len(self._header) for row in rows]
        places = {heading: place for place, heading in enumerate(self._header)}
        table = Rows(len(rows), lambda heading: [*map(itemgetter(places[heading]), rows)])
        done = self._recogniser.convert_rows(table, self._headings)
        for index in broken:
            done[index] = None
        return done

    def _reader(self, lines: Iterable[str]) -> Any:
        return csv.reader(
            lines, delimiter=self._delimiter, skipinitialspace=self._padded, strict=True
        )

    def _rows(self) -> Iterator[list[Numbered]]:
        lines, reread_to = self._lines, 0
        reader = self._reader(lines)
        while True:
            number = lines.start_row()
            try:
                if (row := next(reader, None)) is None:
                    return
                if len(lines.row) > 1 and all(map(self._is_unquoted_row, lines.row)):
                    raise csv.Error
            except (csv.Error, Unreadable) as error:
                # A stray quotation mark must not swallow the rows below. Each is reread only once.
                if number > reread_to:
                    reread_to = lines.number
                    lines.put_back_all_but_first()
                if isinstance(error, Unreadable):
                    row = error
                elif self._is_unquoted_row(lines.row[0]):
                    row = lines.row[0][:-1].split("\t")
                else:
                    row = Unreadable("malformed row", "a quotation mark is out of place")
            row = self._regular(row) if type(row) is list else row
            yield [(number, row), *self._regular_rows()] if row else []

    def _regular(self, row: list[str]) -> list[str] | Unreadable | None:
        """The row with a cell for each heading; or None, for an empty row or a repeated header."""
        header, whole = self._header, "".join(row)
        if whole.strip() in ("", "```") or (
            row[-1].strip() == header[-1] and row[1:] == header[1:]
        ):
            return None
        if not whole.isascii() and _UNDECODED.search(whole):
            return not_utf8()
        if any(cell.strip() for cell in row[len(header) :]):
            detail = f"{len(row)} cells under {len(header)} headings: is a text missing its quotes?"
            return Unreadable("malformed row", detail)
        return row[: len(header)] + [""] * (len(header) - len(row))

    def _regular_rows(self) -> list[Numbered]:
        """The rows that have arrived, up to the first that needs care. The fast path."""
        lines, width, last = self._lines, len(self._header), self._header[-1]
        reader = self._reader(map(bytes.decode, lines.waiting))
        rows, taken, first = [], 0, lines.number + 1
        with suppress(csv.Error, UnicodeDecodeError):
            for row in reader:
                if len(row) != width or row[-1] == last or not (row[0] or any(row)):
                    break
                end = reader.line_num
                if end > taken + 1 and self._is_unquoted_row(lines.waiting[end - 1].decode()):
                    break
                rows.append((first + taken, row))
                taken = end
        lines.skip(taken)
        return rows

    def _is_unquoted_row(self, line: str) -> bool:
        """Many programs write TSV without quoting, so there a quotation mark may be just text."""
        return self._delimiter == "\t" and line.count("\t") == len(self._header) - 1


def _find_header(
    lines: _Lines, name: str, stated: str | None, recogniser: Recogniser
) -> tuple[list[str], str, bool]:
    """The headings, the delimiter, and whether a space follows each delimiter."""
    delimiters = "\t" if stated == "tsv" else ",;\t|"
    nearest: tuple[int, list[str], list[str]] = (-99, [], ["account"])
    try:
        for line in filter(str.strip, lines):
            for delimiter in sorted(delimiters, key=line.count, reverse=True):
                cells = csv.reader(
                    [line[:_MAX_HEADER_CHARS]], delimiter=delimiter, skipinitialspace=True
                )
                header = [cell.strip() for cell in next(cells)[:_MAX_COLUMNS]]
                if not (missing := recogniser.missing(header)):
                    return header, delimiter, f"{delimiter} " in line
                if (rank := (len(header) > 1) * 3 - len(missing)) > nearest[0]:
                    nearest = (rank, header, missing)
            if lines.number >= _HEADER_LINES:
                break
    except Unreadable as error:
        raise UserError(f"{name}:{lines.number}: {error.reason}: {error.detail}.") from None
    _, header, (field, *_) = nearest
    if len(header) < 2:
        fault = "is in no known format: it is not JSON, a table, mbox or an IRC log"
    elif any(map(_DATA.search, header)) and nearest[0] < 2:
        fault = "has no header. If it is a table of posts, add one, such as account,time,text"
    else:
        fault = f"has {no_column(field, header)}"
    raise NoHeader(f"{name} {fault}.")
