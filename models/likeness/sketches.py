"""An account's sketch: 2 KB that estimate its score with any other, to shortlist by.

It is the signs of the whitened vector after a random rotation (SimHash), then its norms, and then
its leading principal components. Whitened strangers are all nearly at right angles, so shorter
codes drown in noise. The components do cluster, and `neighbours.py` indexes accounts by them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import joblib
import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray
from scipy.linalg import hadamard

from samehand.models.compiled import Floats, Indices, kernel, step
from samehand.models.likeness.space import (
    LEAST_POSTS,
    Groups,
    Profiles,
    StyleSpace,
    standardised,
    whitened_lengths,
)
from samehand.models.scorers.vectors import Arrays

Sketches = NDArray[np.uint64]  # a row for each account
_Item = TypeVar("_Item")
_Part = TypeVar("_Part")

_SIDE = 128
_BITS = _SIDE * _SIDE
_WORDS = _BITS // 64
_NORMS = slice(_WORDS, _WORDS + 2)  # four floats: the three norms, and the count of posts
_COMPONENTS = 32  # as halves. On the crew cases 64 and 128 index no better.
_WIDTH = _NORMS.stop + _COMPONENTS // 4
_ROTATION = hadamard(_SIDE, np.float32)
_AT_ONCE = 128


class Cells(NamedTuple):
    """Groups of rows, and which of the asking rows to compare with each."""

    members: Indices  # those of cell `c` are from `bounds[c]` to `bounds[c + 1]`
    bounds: Indices
    probes: Indices  # pairs of a cell and a place among the asking rows, in the order of cells


class Sketcher:
    """Makes the sketches of one space."""

    def __init__(self, space: StyleSpace) -> None:
        self.space, cohort = space, space.cohort
        self._signs = (space.features.vocabulary.keys >> 20 & 1).astype(np.float32) * 2 - 1
        folded = np.zeros((_BITS, cohort.classes), np.float32)
        for start in range(0, len(self._signs), _BITS):
            part = slice(start, start + _BITS)
            rows = cohort.rows[part, : cohort.classes] * (cohort.scales * self._signs)[part, None]
            folded[: len(rows)] += rows
        self._usual = (folded @ space.directions).T

    def sketches(
        self, groups: Groups, progress: Callable[[int], None] = lambda done: None
    ) -> Sketches:
        """Returns the sketch of each group of posts in time order. `row.tobytes()` stores one."""
        sketches, done = np.empty((len(groups), _WIDTH), np.uint64), 0
        for part in in_parts(lambda some: self.of_profiles(self.space.profiles(some)), groups):
            sketches[done : (done := done + len(part))] = part
            progress(done)
        return sketches

    def of_profiles(self, profiles: Profiles) -> Sketches:
        """Returns the sketches of a hundred or so profiles."""
        whitened = -profiles.projections @ self._usual
        _fold(profiles.vectors.arrays, self._signs, whitened)
        rotated = _ROTATION @ whitened.reshape(-1, _SIDE, _SIDE)
        bits = np.packbits(rotated.reshape(-1, _BITS) > 0, axis=1)
        norms = np.column_stack([profiles.norms, profiles.posts]).astype(np.float32)
        norms[:, 0] *= whitened_lengths(profiles.projections)  # signs give cosines already
        leading = profiles.projections[:, ::-1][:, :_COMPONENTS].astype(np.float16, order="C")
        leading = np.pad(leading, ((0, 0), (0, _COMPONENTS - leading.shape[1])))
        return np.hstack([part.view(np.uint64) for part in (bits, norms, leading)])


def in_parts(work: Callable[[Groups], _Part], groups: Groups) -> Iterator[_Part]:
    """Yields the work on each hundred or so groups, on the threads that joblib is set to use."""
    parts = (groups[at : at + _AT_ONCE] for at in range(0, len(groups), _AT_ONCE))
    return on_threads(work, parts)


def on_threads(work: Callable[[_Item], _Part], items: Iterable[_Item]) -> Iterator[_Part]:
    """Yields the work on each item, in order, on the threads that joblib is set to use."""
    calls = map(joblib.delayed(work), items)
    yield from joblib.Parallel(require="sharedmem", return_as="generator")(calls)


def stacked(stored: Sequence[bytes]) -> Sketches:
    """Returns stored sketches as a table."""
    return np.frombuffer(b"".join(stored), np.uint64).reshape(-1, _WIDTH)


def judged(sketches: Sketches) -> Indices:
    """Returns the rows that have enough posts to compare. A row of zeros has none."""
    return np.flatnonzero(post_counts(sketches) >= LEAST_POSTS)


def post_counts(sketches: Sketches) -> Floats:
    """Returns how many posts show each account's style."""
    return _norms(sketches)[:, 3]


def estimates(query: Sketches, sketches: Sketches) -> Floats:
    """Estimates one sketch's score with each row. One that cannot be judged gets minus infinity."""
    rows = np.empty((len(sketches), 5), np.float32)
    _compare(query, sketches, _norms(sketches), rows)
    scores = standardised(rows[:, 4], _norms(query[None]), rows)
    return np.where(rows[:, 3] >= LEAST_POSTS, scores, np.float32(-np.inf))


def components(sketches: Sketches) -> NDArray[np.float16]:
    """Returns each account's leading principal components."""
    return sketches[:, _NORMS.stop :].view(np.float16)


def keep_nearest(
    sketches: Sketches, asking: Indices, cells: Cells, nearest: tuple[Indices, Floats]
) -> None:
    """Estimates some rows' scores with the members of cells, and keeps each one's best, falling."""
    _nearest(sketches, _norms(sketches), asking, cells, nearest)


def _norms(sketches: Sketches) -> Floats:
    return sketches[:, _NORMS].view(np.float32)


def _count_bits(_: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


_bit_count: Callable[[np.uint64], int] = cast(Any, intrinsic)(_count_bits)


@step
def _cosine(left: Sketches, right: Sketches) -> float:
    distance = 0
    for word in range(_WORDS):
        distance += _bit_count(left[word] ^ right[word])
    angle = np.pi * (0.5 - distance / _BITS)
    return angle - angle * angle * angle / 6  # near enough to its sine


@kernel
def _fold(vectors: Arrays, signs: Floats, out: Floats) -> None:
    values, columns, bounds = vectors
    for row in range(len(out)):
        for at in range(np.uintp(bounds[row]), np.uintp(bounds[row + 1])):
            out[row, columns[at] & np.uint32(_BITS - 1)] += values[at] * signs[columns[at]]


@kernel
def _compare(query: Sketches, sketches: Sketches, norms: Floats, out: Floats) -> None:
    """Copies each row's norms while it is in the cache, and puts its cosine after them."""
    for row in range(len(sketches)):
        out[row, 4] = _cosine(query, sketches[row])
        for at in range(4):
            out[row, at] = norms[row, at]


@kernel
def _nearest(
    sketches: Sketches, norms: Floats, asking: Indices, cells: Cells, found: tuple[Indices, Floats]
) -> None:
    """A cell's sketches stay in the cache while all who probe it take their turns."""
    (members, bounds, probes), (nearest, scores) = cells, found
    for probe in range(len(probes)):
        cell, at = probes[probe, 0], probes[probe, 1]
        a = asking[at]
        for b in members[bounds[cell] : bounds[cell + 1]]:
            cosine = _cosine(sketches[a], sketches[b]) * norms[a, 0] * norms[b, 0]
            score = cosine * (norms[a, 1] + norms[b, 1]) - norms[a, 2] - norms[b, 2]
            if score > scores[at, -1] and a != b:
                _insert(scores[at], nearest[at], score, b)


@step
def _insert(scores: Floats, rows: Indices, score: float, row: int) -> None:
    """Puts a row in its place among the best, which pushes out the last."""
    place = len(scores) - 1
    while place > 0 and scores[place - 1] < score:
        scores[place], rows[place] = scores[place - 1], rows[place - 1]
        place -= 1
    scores[place], rows[place] = score, row
