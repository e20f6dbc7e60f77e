"""From hashed n-grams to one vector for a window of posts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from samehand.models import params
from samehand.models.compiled import Bytes, Codes, Floats, Indices, kernel, prefetch, step
from samehand.models.scorers.vectors import WIDEST, Arrays, Vectors
from samehand.models.text.features import FAMILY_SHIFT, Grams
from samehand.models.text.lexicon import Lexicon

_SLOTS = 1 << 19
_AHEAD = 256  # keys by which slots are fetched ahead; with 64 it gained nothing
_PARTIAL_SUMS = 8  # so that adding to one need not wait for the last addition
_POWERS = np.arange(256, dtype=np.float32) ** (2 * params.COUNT_POWER)  # squares of values
_FAMILY_SHARES = np.array(params.FAMILY_SHARES, np.float32) / sum(params.FAMILY_SHARES)


@dataclass(frozen=True)
class Present:
    """The columns that post `i` shows, once each, are `columns[bounds[i] : bounds[i + 1]]`."""

    columns: Codes
    bounds: Indices

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def shares(self, width: int) -> Floats:
        """Returns the share of the posts that show each column."""
        rows = Vectors(np.ones(len(self.columns), np.float32), self.columns, self.bounds)
        return rows.total(np.full(len(self), 1 / max(len(self), 1), np.float32), width)

    def take(self, posts: Indices) -> "Present":
        """Returns the chosen posts, in that order."""
        sizes = np.diff(self.bounds)[posts]
        parts = [self.columns[self.bounds[post] : self.bounds[post + 1]] for post in posts.tolist()]
        return Present(np.concatenate(parts), np.append(0, sizes.cumsum()))


@dataclass(frozen=True)
class Vocabulary:
    """Gives each kept n-gram a column: its place in `keys`, which go from common to rare."""

    keys: Codes
    emphasis: Floats  # the square of each column's weight

    @staticmethod
    def commonest(batches: Iterable[Codes], most: int, room: int) -> "Vocabulary":
        """Keeps the keys seen most often, and at least twice, counting in about `room` places.

        Of two that would share a slot of the lookup table, only the commoner is kept.
        """
        table = np.zeros((1 << room.bit_length(), 2), np.uint32)
        for keys in batches:
            _count(keys, table)
        keys, counts = table[table[:, 1] > 1].T
        keys = keys[np.argsort(~counts, kind="stable")]
        keys = keys[np.sort(np.unique(keys % _SLOTS, return_index=True)[1])[:most]]
        return Vocabulary(keys, np.ones(len(keys), np.float32))

    def __len__(self) -> int:
        return len(self.keys)

    def columns(self, keys: Codes) -> Codes:
        """Returns each key's column, or the vocabulary's length for a key that was not kept."""
        columns = np.empty_like(keys)
        _look_up_all(keys, self._table, np.uint32(len(self)), columns)
        return columns

    def present(self, grams: Grams) -> Present:
        """Returns the columns that each post shows."""
        columns, bounds = np.empty_like(grams.keys), grams.bounds.copy()
        _find_present(grams.keys, self._table, np.zeros(len(self) + 1, np.uint16), columns, bounds)
        columns.resize(bounds[-1], refcheck=False)
        return Present(columns, bounds)

    def count(self, posts: Present, starts: Indices, ends: Indices) -> Vectors:
        """Counts, for each run of under 256 posts, how many show each n-gram, and damps that."""
        runs = np.stack([posts.bounds[starts], posts.bounds[ends]], axis=1)
        most = np.minimum(np.diff(runs), len(self)).sum() + 1
        values, columns = np.empty(most, np.float32), np.empty(most, np.uint32)
        bounds = np.zeros(len(starts) + 1, np.intp)
        _pool(posts.columns, runs, np.zeros(len(self), np.uint8), (values, columns, bounds))
        values.resize(bounds[-1], refcheck=False)
        columns.resize(bounds[-1], refcheck=False)
        return Vectors(values, columns, bounds)

    def weigh(self, counts: Vectors) -> Vectors:
        """In place, scales each family of each row toward its share, and the row to length one."""
        _weigh(
            counts.arrays,
            self.families,
            self.emphasis,
            params.FAMILY_FLOOR,
            np.empty((_PARTIAL_SUMS, len(_FAMILY_SHARES)), np.float32),
        )
        np.sqrt(counts.values, out=counts.values)
        return counts

    def pool(self, posts: Present, starts: Indices, ends: Indices) -> Vectors:
        """Returns one vector for each run of posts."""
        return self.weigh(self.count(posts, starts, ends))

    @cached_property
    def families(self) -> Bytes:
        """The family of each column."""
        return (self.keys >> FAMILY_SHIFT).astype(np.uint8)

    @cached_property
    def _table(self) -> Codes:
        """A key's low bits choose its slot, which holds its other bits and its column."""
        table = np.full(_SLOTS, 0xFFFFFFFF, np.uint32)
        table[self.keys % _SLOTS] = self.keys // _SLOTS * WIDEST + np.arange(len(self))
        return table


@dataclass(frozen=True)
class FeatureSpace:
    """How every shard reads posts, and what is usual in the background."""

    lexicon: Lexicon
    vocabulary: Vocabulary
    usual_values: Floats  # each column's mean over the background's windows
    usual_rates: Floats  # the share of the background's posts that show each column


@kernel
def _count(keys: Codes, table: Codes) -> None:
    """Keys that share a slot wear down each other's counts, and the commoner keeps the slot."""
    mask = np.uint32(len(table) - 1)
    for key in keys:
        slot = key & mask
        if table[slot, 1] == 0:
            table[slot, 0] = key
        table[slot, 1] += 1 if table[slot, 0] == key else -1


@step
def _look_up(keys: Codes, table: Codes, missing: np.uint32, columns: Codes) -> None:
    """Looks up as many keys as `columns` holds. Two loops, since only the second vectorises."""
    last = np.uintp(len(keys) - 1)
    for at in range(len(columns)):
        prefetch(table, keys[min(np.uintp(at + _AHEAD), last)] & np.uint32(_SLOTS - 1))
        columns[at] = table[keys[at] & np.uint32(_SLOTS - 1)]
    for at in range(len(columns)):
        rest = np.uint32(keys[at] // np.uint32(_SLOTS) * np.uint32(WIDEST))
        # Only the key's own entry leaves a small number.
        columns[at] = min(missing, np.uint32(columns[at] ^ rest))


@kernel
def _look_up_all(keys: Codes, table: Codes, missing: np.uint32, columns: Codes) -> None:
    _look_up(keys, table, missing, columns)


@kernel
def _find_present(
    keys: Codes, table: Codes, last_seen: NDArray[np.uint16], columns: Codes, bounds: Indices
) -> None:
    """Post by post, so that its columns stay in the cache. `bounds` are at first the keys'."""
    size, start = np.uintp(0), 0
    for post in range(1, len(bounds)):
        own = columns[size:][: bounds[post] - start]
        _look_up(keys[start:], table, np.uint32(len(last_seen) - 1), own)
        for earlier in range(0 if post % 0xFFFF else len(last_seen)):  # the stamps start again
            last_seen[earlier] = 0
        stamp = last_seen[-1] = np.uint16(post % 0xFFFF + 1)
        for at in range(len(own)):
            column = columns[size] = own[at]
            size += np.uintp(last_seen[column] != stamp)
            last_seen[column] = stamp
        start, bounds[post] = bounds[post], size


@kernel
def _pool(present: Codes, runs: Indices, counts: Bytes, vectors: Arrays) -> None:
    values, columns, bounds = vectors
    size = np.uintp(0)
    for window in range(len(runs)):
        first = size
        for column in present[runs[window, 0] : runs[window, 1]]:
            columns[size] = column
            size += np.uintp(counts[column] == 0)
            counts[column] += 1
        for at in range(first, size):
            values[at], counts[columns[at]] = _POWERS[counts[columns[at]]], 0
        bounds[window + 1] = size


@kernel
def _weigh(vectors: Arrays, families: Bytes, emphasis: Floats, floor: float, sums: Floats) -> None:
    (values, columns, bounds), scales = vectors, sums[0]
    for row in range(len(bounds) - 1):
        first, end = np.uintp(bounds[row]), np.uintp(bounds[row + 1])
        for part in range(_PARTIAL_SUMS):
            for family in range(len(scales)):
                sums[part, family] = 1e-10
        for at in range(first, end):
            column = columns[at]
            value = values[at] = values[at] * emphasis[column]
            sums[(at - first) % np.uintp(_PARTIAL_SUMS), families[column]] += value
        total = length = 0.0
        for family in range(len(scales)):
            for part in range(1, _PARTIAL_SUMS):
                scales[family] += sums[part, family]
            total += scales[family]
        for family in range(len(scales)):
            mass = scales[family]
            scales[family] = _FAMILY_SHARES[family] / (mass + floor * total)
            length += mass * scales[family]
        for at in range(first, end):
            values[at] *= scales[families[columns[at]]] * np.float32(1 / length)
