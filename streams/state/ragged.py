"""A ragged array: many byte strings in one buffer, so that a kernel can copy them in bulk."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from samehand.models.compiled import Bytes, Flags, Indices, kernel, prefetch

_START, _SIZE, _ROOM = range(3)
_AHEAD = 8  # runs, which are fetched while an earlier one is copied


class Ragged:
    """Byte strings, by number. One that outgrows its room moves, and its old room is not reused.

    Each starts on a multiple of 8 bytes, so it may be read in `words`.
    """

    def __init__(self, capacity: int) -> None:
        self.used = 0  # bytes of the buffer
        self.buffer = np.empty(capacity + 8 & -8, np.uint8)
        self._index = np.zeros((0, 3), np.intp)
        self.resize(0)

    @property
    def words(self) -> np.ndarray:
        """The buffer, as 64-bit numbers."""
        return self.buffer.view(np.uint64)

    def __getitem__(self, cell: int) -> bytes:
        start = self.starts.item(cell)
        return self.buffer[start : start + self.sizes.item(cell)].tobytes()

    def __setitem__(self, cell: int, data: bytes) -> None:
        start, _, room = self._index[cell].tolist()
        if len(data) > room:
            self._reserve(room := 2 * len(data) + 7 & -8)
            start, self.used = self.used, self.used + room
        self._index[cell] = start, len(data), room
        self.buffer.data[start : start + len(data)] = data

    def resize(self, cells: int) -> None:
        """Adds empty strings, until there are so many."""
        self._index = grown(self._index, cells)
        self.starts, self.sizes = self._index[:, _START], self._index[:, _SIZE]

    def extend(self, cells: Indices, source: Bytes, starts: Indices, sizes: Indices) -> None:
        """Appends a run of `source` to each of these strings, in order."""
        runs, done = (cells, starts, sizes), 0
        while True:
            done, self.used = _extend(self.buffer, self.used, self._index, source, runs, done)
            if done == len(cells):
                return
            self._reserve(len(self.buffer) + 8)

    def _reserve(self, size: int) -> None:
        if self.used + size > len(self.buffer):
            self.buffer = grown(self.buffer[: self.used], 2 * (self.used + size))


def grown(column: np.ndarray, size: int) -> np.ndarray:
    """Returns a longer copy of a column, filled with zeros."""
    longer = np.zeros((size, *column.shape[1:]), column.dtype)
    longer[: len(column)] = column
    return longer


def bounds_of(sizes: Indices | Flags) -> Indices:
    """Returns where runs of these sizes start if they lie end to end, and where the last ends."""
    bounds = np.zeros(len(sizes) + 1, np.intp)
    sizes.cumsum(out=bounds[1:])
    return bounds


def gather(source: Bytes, starts: Indices, sizes: Indices) -> tuple[Bytes, Indices]:
    """Returns runs of `source` end to end, and the bounds of each."""
    bounds = bounds_of(sizes)
    copy_runs(source, starts, joined := np.empty(bounds[-1], np.uint8), bounds, sizes)
    return joined, bounds


def _memcpy(_: Any, target: Any, source: Any, size: Any) -> Any:
    """In a kernel, `_copy(target, source, size)` is `memcpy`, which beats a loop on short runs."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args, arguments[:2], strict=False)
        to, of = (context.make_array(kind)(context, builder, one).data for kind, one in arrays)
        cast(Any, cgutils).raw_memcpy(builder, to, of, arguments[2], 1)

    return numba.void(target, source, numba.intp), build


_copy: Callable[[Bytes, Bytes, int], None] = cast(Any, intrinsic)(_memcpy)


@kernel
def copy_runs(
    source: Bytes, starts: Indices, target: Bytes, places: Indices, sizes: Indices
) -> None:
    """Copies runs of bytes from `starts` in one array to `places` in another."""
    for run in range(len(sizes)):
        prefetch(source, starts[min(run + _AHEAD, len(sizes) - 1)])
        _copy(target[places[run] :], source[starts[run] :], sizes[run])


@kernel
def _extend(
    buffer: Bytes,
    used: int,
    index: Indices,
    source: Bytes,
    runs: tuple[Indices, Indices, Indices],
    first: int,
) -> tuple[int, int]:
    """Returns the first run for which the buffer is too small, and the bytes of it now used."""
    cells, starts, sizes = runs
    for run in range(first, len(cells)):
        cell = index[cells[run]]
        start, size = cell[_START], cell[_SIZE]
        if size + sizes[run] > cell[_ROOM]:
            room = 2 * size + sizes[run] + 7 & -8  # most never grow, and the rest geometrically
            if used + room > len(buffer):
                return run, used
            _copy(buffer[used:], buffer[start:], size)
            cell[_START], cell[_ROOM], used = used, room, used + room
        _copy(buffer[cell[_START] + size :], source[starts[run] :], sizes[run])
        cell[_SIZE] += sizes[run]
    return len(cells), used
