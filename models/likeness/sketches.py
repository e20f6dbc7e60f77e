"""An account's sketch: 2 KB that estimate its score with any other, to shortlist by.

It is the signs of the whitened vector after a random rotation (SimHash), and then its norms.
Strangers are all nearly at right angles, so there is no structure for a tree or graph index to
follow, and shorter codes drown in noise. A search reads every sketch, at the speed of memory.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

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
_Part = TypeVar("_Part")

_SIDE = 128
_BITS = _SIDE * _SIDE
_WORDS = _BITS // 64
_WIDTH = _WORDS + 2  # then four floats: the three norms, and the count of posts
_ROTATION = hadamard(_SIDE, np.float32)
_FIRST_WORDS = 32  # all pairs are compared on these, and only the promising ones on the rest
_PROMISING = 2500  # about so many for each account
_BLOCK = 256
_AT_ONCE = 128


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
        return np.hstack([bits.view(np.uint64), norms.view(np.uint64)])


def in_parts(work: Callable[[Groups], _Part], groups: Groups) -> Iterator[_Part]:
    """Yields the work on each hundred or so groups, on the threads that joblib is set to use."""
    parts = (groups[at : at + _AT_ONCE] for at in range(0, len(groups), _AT_ONCE))
    return _threads(map(joblib.delayed(work), parts))


def stacked(stored: Sequence[bytes]) -> Sketches:
    """Returns stored sketches as a table."""
    return np.frombuffer(b"".join(stored), np.uint64).reshape(-1, _WIDTH)


def judged(sketches: Sketches) -> Indices:
    """Returns the rows that have enough posts to compare. A row of zeros has none."""
    return np.flatnonzero(_norms(sketches)[:, 3] >= LEAST_POSTS)


def estimates(query: Sketches, sketches: Sketches) -> Floats:
    """Estimates one sketch's score with each row. One that cannot be judged gets minus infinity."""
    rows = np.empty((len(sketches), 5), np.float32)
    _compare(query, sketches, _norms(sketches), rows)
    scores = standardised(rows[:, 4], _norms(query[None]), rows)
    return np.where(rows[:, 3] >= LEAST_POSTS, scores, np.float32(-np.inf))


def neighbours(
    sketches: Sketches, most: int, progress: Callable[[int], None] = lambda done: None
) -> tuple[Indices, Floats]:
    """Returns the pairs in which one row is among the other's nearest, best first, with estimates.

    The lower row of a pair comes first.
    """
    rows, norms = judged(sketches), _norms(sketches)
    first = np.ascontiguousarray(sketches[rows, :_FIRST_WORDS])
    limit = _BITS
    if len(rows) > _PROMISING:
        a, b = np.random.default_rng(0).choice(first, (2, 50_000))
        limit = int(np.quantile(np.bitwise_count(a ^ b).sum(1), _PROMISING / len(rows)))
    nearest = np.full((len(rows), most), -1, np.intp)
    scores = np.full((len(rows), most), -1e9, np.float32)

    def search(start: int) -> int:
        block, columns = slice(start, start + _BLOCK), np.zeros((_FIRST_WORDS, _BLOCK), np.uint64)
        columns[:, : len(rows[block])] = first[block].T
        scratch, found = np.empty(_BLOCK, np.int64), (nearest[block], scores[block])
        _nearest((sketches, norms), (rows[block], columns), (rows, first), limit, scratch, found)
        return start

    for done in _threads(map(joblib.delayed(search), range(0, len(rows), _BLOCK))):
        progress(done)
    pairs = np.sort(np.column_stack([rows.repeat(most), nearest.ravel()]))
    _, once = np.unique(pairs[:, 0] * len(sketches) + pairs[:, 1], return_index=True)
    once = once[pairs[once, 0] >= 0]
    order = once[np.argsort(-scores.ravel()[once], kind="stable")]
    return pairs[order], scores.ravel()[order]


def _threads(calls: Iterator[Any]) -> Iterator[Any]:
    yield from joblib.Parallel(require="sharedmem", return_as="generator")(calls)


def _norms(sketches: Sketches) -> Floats:
    return sketches[:, _WORDS:].view(np.float32)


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
    table: tuple[Sketches, Floats],
    block: tuple[Indices, Sketches],
    everyone: tuple[Indices, Sketches],
    limit: int,
    distances: NDArray[np.int64],
    found: tuple[Indices, Floats],
) -> None:
    """The block's first words are by column, so that one instruction serves several accounts."""
    (sketches, norms), (own, columns), (rows, first) = table, block, everyone
    nearest, scores = found
    for other in range(len(rows)):
        b, words = rows[other], first[other]
        for at in range(_BLOCK):
            distances[at] = 0
        for word in range(0, _FIRST_WORDS, 4):  # four at once spare loads and stores of the sum
            p, q, r, s = words[word], words[word + 1], words[word + 2], words[word + 3]
            for at in range(_BLOCK):
                half = _bit_count(columns[word, at] ^ p) + _bit_count(columns[word + 1, at] ^ q)
                half += _bit_count(columns[word + 2, at] ^ r)
                distances[at] += half + _bit_count(columns[word + 3, at] ^ s)
        size = np.uintp(0)
        for at in range(len(own)):  # the promising move to the front, with no branch to mispredict
            promising = distances[at] <= limit
            distances[size] = at
            size += np.uintp(promising)
        for at in distances[:size]:
            a = own[at]
            if a == b:
                continue
            cosine = _cosine(sketches[a], sketches[b]) * norms[a, 0] * norms[b, 0]
            score = cosine * (norms[a, 1] + norms[b, 1]) - norms[a, 2] - norms[b, 2]
            if score > scores[at, -1]:
                _insert(scores[at], nearest[at], score, b)


@step
def _insert(scores: Floats, rows: Indices, score: float, row: int) -> None:
    """Puts a row in its place among the best, which pushes out the last."""
    place = len(scores) - 1
    while place > 0 and scores[place - 1] < score:
        scores[place], rows[place] = scores[place - 1], rows[place - 1]
        place -= 1
    scores[place], rows[place] = score, row
