"""A ragged array: many byte strings in one buffer, so that a kernel can copy them in bulk."""

from itertools import pairwise

import numpy as np

from samehand.models.compiled import Bytes, Flags, Indices, kernel


class Ragged:
    """Byte strings, by number. One that outgrows its room moves, and its old room is not reused."""

    def __init__(self, capacity: int) -> None:
        self.used = 0  # bytes of the buffer
        self.buffer: Bytes = np.empty(capacity, np.uint8)
        self.starts, self.sizes, self._rooms = np.zeros((3, 0), np.intp)

    def __getitem__(self, cell: int) -> bytes:
        start = self.starts.item(cell)
        return self.buffer[start : start + self.sizes.item(cell)].tobytes()

    def __setitem__(self, cell: int, data: bytes) -> None:
        if len(data) > self._rooms[cell]:
            self._rooms[cell] = room = 2 * len(data)
            self.starts[cell] = self._allocate(room)
        start, self.sizes[cell] = self.starts.item(cell), len(data)
        self.buffer.data[start : start + len(data)] = data

    def resize(self, cells: int) -> None:
        """Adds empty strings, until there are so many."""
        columns = self.starts, self.sizes, self._rooms
        self.starts, self.sizes, self._rooms = (grown(column, cells) for column in columns)

    def extend(self, cells: Indices, source: Bytes, starts: Indices, sizes: Indices) -> None:
        """Appends a run of `source` to each of these strings, of which none may repeat."""
        before = self.sizes[cells]
        after = before + sizes
        moving = np.flatnonzero(after > self._rooms[cells])
        moved, kept = cells[moving], before[moving]
        rooms = after[moving] + kept  # most strings never grow, and the rest grow geometrically
        bounds = bounds_of(rooms)
        places = self._allocate(int(bounds[-1])) + bounds[:-1]
        copy_runs(self.buffer, self.starts[moved], self.buffer, places, kept)
        self.starts[moved], self._rooms[moved], self.sizes[cells] = places, rooms, after
        copy_runs(source, starts, self.buffer, self.starts[cells] + before, sizes)

    def joined(self, cells: Indices) -> tuple[Bytes, Indices]:
        """Returns these strings end to end, and the bounds of each."""
        return gather(self.buffer, self.starts[cells], self.sizes[cells])

    def _allocate(self, size: int) -> int:
        start, self.used = self.used, self.used + size
        if self.used > len(self.buffer):
            self.buffer = grown(self.buffer[:start], 2 * self.used)
        return start


def grown(column: np.ndarray, size: int) -> np.ndarray:
    """Returns a longer copy of a column, filled with zeros."""
    longer = np.zeros(size, column.dtype)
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


def split(joined: Bytes, bounds: Indices) -> list[bytes]:
    """Returns each run between two bounds."""
    data = joined.tobytes()
    return [data[start:end] for start, end in pairwise(bounds.tolist())]


@kernel
def copy_runs(
    source: Bytes, starts: Indices, target: Bytes, places: Indices, sizes: Indices
) -> None:
    """Copies runs of bytes from `starts` in one array to `places` in another."""
    for run in range(len(sizes)):
        given, taken = source[starts[run] :], target[places[run] : places[run] + sizes[run]]
        for at in range(len(taken)):
            taken[at] = given[at]
