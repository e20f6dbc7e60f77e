"""Accounts in memory, as columns, and the stored form of one row, which is called its head.

A head is a `HEADER`, then the account's three byte strings, then its `Details` if it has any.
"""

import sqlite3
from collections.abc import Sequence
from itertools import pairwise, repeat

import msgspec
import numpy as np

from samehand.models.compiled import Flags, Indices
from samehand.streams.state.details import Details
from samehand.streams.state.ragged import Ragged, bounds_of, copy_runs, gather, grown

# Each account's byte strings.
DEDUP_KEYS, LATEST_POSTS, TOMBSTONES = range(STRINGS := 3)
# A kept post's dedup key: a hash of its id, a hash of its normalised text, and its arrival time.
KEY_BYTES = 3 * 8

VERSION = 2
HEADER = np.dtype(
    [
        ("version", "u1"),
        ("quotable", "?"),
        ("scored", "?"),
        ("latest_size", "u1"),
        ("count", "<u4"),
        ("tested", "<u4"),
        ("candidate_of", "<u4"),
        ("opened", "<i8"),
        ("first_seen", "<f8"),
        ("latest_newest", "<f8"),
        ("sizes", "<u4", STRINGS + 1),  # of what follows
    ]
)

_ROW_BYTES = 350  # in the columns, and for the name in the dictionary
_DETAILS_BYTES = 700
_NO_DETAILS = Details()
_encode_details = msgspec.msgpack.Encoder().encode
_decode_details = msgspec.msgpack.Decoder(Details).decode


class AccountTable:
    """One row for each name that has been looked up. `Account` says what the columns mean."""

    def __init__(self, capacity: int = 0) -> None:
        self.names: list[str] = []
        self.row_of: dict[str, int] = {}
        self.columns = np.zeros(0, HEADER)
        self.exists, self.changed, self.has_details = np.zeros((3, 0), np.bool_)
        self.strings = Ragged(capacity)
        self._details: dict[int, Details] = {}

    @property
    def bytes_used(self) -> int:
        """About how much memory the table takes."""
        objects = _ROW_BYTES * len(self.names) + _DETAILS_BYTES * len(self._details)
        return self.strings.used + objects

    def rows(self, names: Sequence[str]) -> Indices:
        """Returns each name's row, or -1."""
        return np.fromiter(map(self.row_of.get, names, repeat(-1)), np.intp, len(names))

    def add(self, names: Sequence[str]) -> Indices:
        """Adds empty rows for new names, and returns them."""
        rows = range(len(self.names), size := len(self.names) + len(names))
        self.names += names
        self.row_of.update(zip(names, rows, strict=True))
        if size > len(self.columns):
            old = self.columns, self.exists, self.changed, self.has_details
            new = (grown(column, 2 * size) for column in old)
            self.columns, self.exists, self.changed, self.has_details = new
            self.strings.resize(2 * size * STRINGS)
        return np.arange(rows.start, size)

    def clear(self, row: int) -> None:
        """Empties a row, as if its account had never existed."""
        self.columns[row] = np.zeros((), HEADER)
        self.exists[row] = self.changed[row] = self.has_details[row] = False
        self.strings.sizes[row * STRINGS : (row + 1) * STRINGS] = 0
        self._details.pop(row, None)

    def drop(self, rows: Indices) -> None:
        """Forgets that some rows' names were looked up. The rows are not used again."""
        for row in rows.tolist():
            del self.row_of[self.names[row]]

    def details(self, row: int) -> Details:
        """Returns a row's details, which may be changed in place."""
        if (details := self._details.get(row)) is None:
            details = self._details[row] = Details()
            self.has_details[row] = True
        return details

    def peek_details(self, row: int) -> Details:
        """Returns a row's details only to be read, and adds none to a row that has none."""
        return self._details.get(row, _NO_DETAILS)

    def kept(self, rows: Indices) -> Indices:
        """Returns how many posts each account keeps."""
        return np.asarray(self.strings.sizes[rows * STRINGS + DEDUP_KEYS] // KEY_BYTES)

    def arrivals(self, rows: Indices, *, last: bool) -> Indices:
        """Returns when each account's first or last kept post arrived, or 0."""
        kept, firsts = self.kept(rows), self.strings.starts[rows * STRINGS + DEDUP_KEYS]
        ends = firsts + KEY_BYTES * (kept if last else 1)
        times = self.strings.words.take(ends // 8 - 1, mode="clip")  # a key's last word
        return np.where(kept, times, 0).astype(np.intp)

    def decode(self, rows: Indices, heads: Sequence[bytes]) -> None:
        """Fills empty rows from their stored heads."""
        lengths = np.fromiter(map(len, heads), np.intp, len(heads))
        _check(lengths >= HEADER.itemsize)
        data = np.frombuffer(bytearray().join(heads), np.uint8)
        header_sizes = np.full(len(rows), HEADER.itemsize)
        headers = gather(data, bounds_of(lengths), header_sizes)[0].view(HEADER)
        _swap_times(headers)
        places, sizes = _layout(headers)
        _check((headers["version"] == VERSION) & (header_sizes + sizes.sum(axis=1) == lengths))
        self.columns[rows], self.exists[rows] = headers, True
        self.strings.extend(
            _cells(rows), data, places[:, :STRINGS].ravel(), sizes[:, :STRINGS].ravel()
        )
        for at in np.flatnonzero(sizes[:, STRINGS]).tolist():
            self._details[rows.item(at)] = _decode_details(heads[at][-sizes.item(at, STRINGS) :])
        self.has_details[rows] = sizes[:, STRINGS] > 0

    def encode(self, rows: Indices) -> list[bytearray]:
        """Returns the heads of some rows."""
        headers, cells = self.columns.take(rows), _cells(rows)
        detailed = np.flatnonzero(self.has_details[rows])
        records = map(self._details.__getitem__, rows[detailed].tolist())
        details = [b"" if one == _NO_DETAILS else _encode_details(one) for one in records]
        _swap_times(headers)
        headers["version"], headers["sizes"][:, STRINGS] = VERSION, 0
        headers["sizes"][:, :STRINGS] = self.strings.sizes[cells].reshape(-1, STRINGS)
        headers["sizes"][detailed, STRINGS] = [*map(len, details)]

        places, sizes = _layout(headers)
        bounds = bounds_of(HEADER.itemsize + sizes.sum(axis=1))
        heads = bytearray(bounds[-1])
        data, header_sizes = np.frombuffer(heads, np.uint8), np.full(len(rows), HEADER.itemsize)
        copy_runs(headers.view(np.uint8), bounds_of(header_sizes), data, bounds, header_sizes)
        strings = self.strings.buffer, self.strings.starts[cells]
        copy_runs(*strings, data, places[:, :STRINGS].ravel(), sizes[:, :STRINGS].ravel())
        packed, sizes = np.frombuffer(bytearray().join(details), np.uint8), sizes[detailed, STRINGS]
        copy_runs(packed, bounds_of(sizes), data, places[detailed, STRINGS], sizes)
        return [heads[start:end] for start, end in pairwise(bounds.tolist())]


def _check(sound: Flags) -> None:
    """Kernels check no bounds, so they must never be given a damaged head."""
    if not sound.all():
        raise sqlite3.DatabaseError("an account's head is damaged")


def _swap_times(headers: np.ndarray) -> None:
    """They are stored big-endian, as the posts' own are, so that compression finds them there."""
    for name in ("first_seen", "latest_newest"):
        headers[name].byteswap(inplace=True)


def _cells(rows: Indices) -> Indices:
    return np.add.outer(rows * STRINGS, range(STRINGS)).ravel()


def _layout(headers: np.ndarray) -> tuple[Indices, Indices]:
    """Returns the place and size of each part after the headers, with the heads end to end."""
    sizes = headers["sizes"].astype(np.intp)
    places = bounds_of(sizes.ravel())[:-1].reshape(sizes.shape)
    return places + HEADER.itemsize * np.arange(1, len(sizes) + 1)[:, None], sizes
