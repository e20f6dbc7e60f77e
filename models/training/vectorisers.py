"""Vectorisers: turn runs of posts into vectors. Each is fitted once for an epoch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from samehand.models import params
from samehand.models.compiled import Codes, Floats, Indices, kernel
from samehand.models.features import Present, Vocabulary
from samehand.models.parallel import each
from samehand.models.scorers.prefilter import SLOTS, Windows
from samehand.models.scorers.vectors import Arrays, Vectors
from samehand.models.text.features import ALL_ORDERS
from samehand.models.text.lexicon import Lexicon
from samehand.models.text.normalising import Texts
from samehand.models.training.class_samples import ClassSamples

_Halves = NDArray[np.float16]  # an epoch must fit in one Kafka record
_LARGEST_HALF = 60_000  # just under float16's range
_SUMS = 6  # that `_measure` keeps for each n-gram
_SHARES = 4  # of the writers, for threads. It is fixed, since it changes how sums are rounded


class Vectoriser(Protocol):
    """Turns writers' posts into the vectors that a scorer reads."""

    @property
    def width(self) -> int:
        """The number of features."""

    def vectors(self, texts: Texts, starts: Indices, ends: Indices) -> Vectors:
        """Returns the vector of each run of posts."""

    def samples(
        self, group: ClassSamples, starts: Indices, ends: Indices
    ) -> tuple[Vectors, Vectors]:
        """Returns the vectors of the writers' windows, and of the given runs of their posts."""


@dataclass(frozen=True)
class StyleVectoriser(Vectoriser):
    """Gives the verifier n-grams of many families, weighted by how they tell writers apart."""

    lexicon: Lexicon
    orders: Indices
    keys: Codes
    emphasis: _Halves
    usual_rates: _Halves

    @staticmethod
    def fit(
        groups: Sequence[ClassSamples],
        lexicon: Lexicon,
        orders: Indices = ALL_ORDERS,
        most: int = params.VOCABULARY,
    ) -> "StyleVectoriser":
        """Chooses the vocabulary and its weights."""
        size = sum(int((group.texts.ends - group.texts.starts).sum()) for group in groups)
        keys = (lexicon.grams(group.texts, orders).keys for group in groups)
        plain = Vocabulary.commonest(keys, most, min(size, 1 << 20))

        def measure(some: Sequence[ClassSamples]) -> Floats:
            sums = np.zeros((_SUMS, len(plain)), np.float32)
            for group in some:
                group.present = plain.present(lexicon.grams(group.texts, orders))
                _measure(plain, group.present, group, sums)
            return sums

        *spread, rates = np.sum(each(measure, (groups[at::_SHARES] for at in range(_SHARES))), 0)
        writers = [one for group in groups for one in group.writers]
        emphasis = _emphasis(spread, len(writers), sum(len(one.times) for one in writers))
        strangers = sum(one.source.role != "watched" for one in writers)
        halves = (one.astype(np.float16) for one in (emphasis, rates / max(strangers, 1)))
        return StyleVectoriser(lexicon, orders, plain.keys, *halves)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The kept n-grams, with their weights."""
        return Vocabulary(self.keys, self.emphasis.astype(np.float32))

    @property
    @override
    def width(self) -> int:
        return len(self.vocabulary)

    @override
    def vectors(self, texts: Texts, starts: Indices, ends: Indices) -> Vectors:
        return self.vocabulary.pool(self._present(texts), starts, ends)

    @override
    def samples(
        self, group: ClassSamples, starts: Indices, ends: Indices
    ) -> tuple[Vectors, Vectors]:
        posts, group.present = group.present or self._present(group.texts), None
        windows, pool = group.windows, self.vocabulary.pool
        return pool(posts, windows[:-1], windows[1:]), pool(posts, starts, ends)

    def _present(self, texts: Texts) -> Present:
        return self.vocabulary.present(self.lexicon.grams(texts, self.orders))


def _measure(vocabulary: Vocabulary, posts: Present, group: ClassSamples, sums: Floats) -> None:
    """Adds how each n-gram varies within these writers and between them, and strangers' rates."""
    in_a_row, scattered, totals, squares, by_writer, rates = sums
    windows, sizes = group.windows, np.diff(group.bounds)
    counts = vocabulary.count(posts, windows[:-1], windows[1:])
    counts.count_into(in_a_row)
    _add_squares(
        counts.arrays, group.window_bounds, np.zeros_like(totals), totals, squares, by_writer
    )
    hands = [
        first + np.arange(len(one.posts)) % len(one.times)
        for one, first in zip(group.writers, group.window_bounds, strict=False)
    ]
    dealt = posts.take(np.argsort(np.concatenate(hands), kind="stable"))
    vocabulary.count(dealt, windows[:-1], windows[1:]).count_into(scattered)
    if any(strangers := [one.source.role != "watched" for one in group.writers]):
        shown = Vectors(np.ones(len(posts.columns), np.float32), posts.columns, posts.bounds)
        rates += shown.total((strangers / sizes).astype(np.float32).repeat(sizes), len(rates))


def _emphasis(spread: Sequence[Floats], writers: int, windows: int) -> Floats:
    """Favours n-grams that are habits, are well attested, and differ between writers.

    One that comes in bursts is a topic: it is in fewer windows of posts in a row than windows of
    scattered posts. A habit is in as many of each.
    """
    in_a_row, scattered, totals, squares, by_writer = spread
    floor = params.VARIANCE_FLOOR / windows
    within = np.maximum(squares - by_writer, 0) / max(windows - writers, 1) + floor
    between = np.maximum(by_writer - totals * totals / windows, 0) / max(writers - 1, 1) + floor
    evenness = ((in_a_row + 1) / (scattered + 1)) ** params.BURSTINESS_POWER
    attested = in_a_row / (in_a_row + params.RARE_WINDOWS)
    return np.asarray(evenness * attested * np.sqrt(between / within)).clip(max=_LARGEST_HALF)


@dataclass(frozen=True)
class CountVectoriser(Vectoriser):
    """Gives the prefilter damped counts of a few hashed n-grams."""

    lexicon: Lexicon
    counts: Codes  # of each slot

    @staticmethod
    def fit(groups: Sequence[ClassSamples], lexicon: Lexicon) -> "CountVectoriser":
        """Counts the slots, to discount the common ones."""
        counts = (np.bincount(Windows.of(one.texts, lexicon).slots, None, SLOTS) for one in groups)
        return CountVectoriser(lexicon, np.sum([*counts], 0).astype(np.uint32))

    @property
    @override
    def width(self) -> int:
        return SLOTS

    @override
    def vectors(self, texts: Texts, starts: Indices, ends: Indices) -> Vectors:
        return self._means(Windows.of(texts, self.lexicon).of_runs(starts, ends))

    @override
    def samples(
        self, group: ClassSamples, starts: Indices, ends: Indices
    ) -> tuple[Vectors, Vectors]:
        posts = Windows.of(group.texts, self.lexicon)
        samples = self._means(posts.pooled(group.windows))
        rows = samples.row_numbers
        lengths = np.sqrt(np.bincount(rows, np.square(samples.values))).astype(np.float32)
        unit = replace(samples, values=samples.values / lengths[rows])
        return unit, self._means(posts.of_runs(starts, ends))

    def quantised(self, weights: Floats) -> tuple[NDArray[np.int8], Floats]:
        """Returns a scorer's weights as bytes for each slot, and the factor of each class."""
        weights = weights * self._emphasis[:, None]
        scales = 127 / (np.abs(weights).max(0) + np.float32(1e-20))
        return np.rint(weights * scales).astype(np.int8)[self._columns], scales

    @cached_property
    def _columns(self) -> Codes:
        """Of each slot. They go from common to rare."""
        return np.argsort(np.argsort(~self.counts, kind="stable")).astype(np.uint32)

    @cached_property
    def _emphasis(self) -> Floats:
        relative = np.sort(self.counts)[::-1] / self.counts.mean()
        return np.asarray((relative + params.PREFILTER_SMOOTHING) ** -0.5, np.float32)

    def _means(self, windows: Windows) -> Vectors:
        """The mean n-gram of each window."""
        slots, times, bounds = windows.counts
        columns, totals = self._columns.take(slots), np.diff(np.append(0, times.cumsum())[bounds])
        shares = np.divide(times, totals.repeat(np.diff(bounds)), dtype=np.float32)
        return Vectors(shares * self._emphasis.take(columns), columns, bounds)


@kernel
def _add_squares(
    counts: Arrays,
    writers: Indices,
    own: Floats,
    totals: Floats,
    squares: Floats,
    by_writer: Floats,
) -> None:
    """The counts' values are squares. `own` is zeros, in which each writer's totals are made."""
    values, columns, bounds = counts
    for writer in range(len(writers) - 1):
        first, end = np.uintp(bounds[writers[writer]]), np.uintp(bounds[writers[writer + 1]])
        share = np.float32(1 / (writers[writer + 1] - writers[writer]))
        for at in range(first, end):
            squares[columns[at]] += values[at]
            own[columns[at]] += np.sqrt(values[at])
        for column in columns[first:end]:
            total, own[column] = own[column], 0
            totals[column] += total
            by_writer[column] += total * total * share
