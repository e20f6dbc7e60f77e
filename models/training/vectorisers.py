"""Vectorisers: turn runs of posts into vectors. Each is fitted once for an epoch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from samehand.models import params
from samehand.models.compiled import Codes, Floats, Indices, kernel
from samehand.models.features import Present, Vocabulary
from samehand.models.parallel import each
from samehand.models.scorers.prefilter import SLOTS, Slots, Windows, damped
from samehand.models.scorers.vectors import Arrays, Vectors
from samehand.models.text.features import ALL_ORDERS
from samehand.models.text.lexicon import Lexicon
from samehand.models.training.class_samples import ClassSamples

_Halves = NDArray[np.float16]  # an epoch must fit in one Kafka record
_LARGEST_HALF = 60_000  # just under float16's range
_GROUPS = 4  # of writers, for threads to share. It is fixed, since it changes how sums are rounded


class Vectoriser(Protocol):
    """Turns a writer's posts into the vectors that a scorer reads."""

    @property
    def width(self) -> int:
        """The number of features."""

    def vectors(
        self, writer: ClassSamples, starts: Indices, ends: Indices
    ) -> tuple[Vectors, Vectors]:
        """Returns the vectors of the writer's windows, and of the given runs of their posts."""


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
        writers: Sequence[ClassSamples],
        lexicon: Lexicon,
        orders: Indices = ALL_ORDERS,
        most: int = params.VOCABULARY,
    ) -> "StyleVectoriser":
        """Chooses the vocabulary and its weights."""
        size = sum(int((writer.texts.ends - writer.texts.starts).sum()) for writer in writers)
        keys = (lexicon.grams(writer.texts, orders).keys for writer in writers)
        plain = Vocabulary.commonest(keys, most, min(size, 1 << 20))

        def measure(some: Sequence[ClassSamples]) -> Floats:
            sums = np.zeros((len(_Sums._fields), len(plain)), np.float32)
            for writer in some:
                writer.present = plain.present(lexicon.grams(writer.texts, orders))
                _Sums(*sums).add(plain, writer.present, writer)
            return sums

        sums = _Sums(*np.sum(each(measure, (writers[at::_GROUPS] for at in range(_GROUPS))), 0))
        emphasis = sums.emphasis(len(writers), sum(len(one.windows) - 1 for one in writers))
        strangers = sum(one.source.role != "watched" for one in writers)
        halves = (one.astype(np.float16) for one in (emphasis, sums.rates / max(strangers, 1)))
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
    def vectors(
        self, writer: ClassSamples, starts: Indices, ends: Indices
    ) -> tuple[Vectors, Vectors]:
        posts = writer.present or self.vocabulary.present(
            self.lexicon.grams(writer.texts, self.orders)
        )
        writer.present, pool = None, self.vocabulary.pool
        return pool(posts, writer.windows[:-1], writer.windows[1:]), pool(posts, starts, ends)


class _Sums(NamedTuple):
    """Sums over writers, of how each n-gram varies within them and between them."""

    in_a_row: Floats
    scattered: Floats
    sums: Floats
    squares: Floats
    by_writer: Floats
    rates: Floats  # of strangers' posts that show it

    def add(self, vocabulary: Vocabulary, posts: Present, writer: ClassSamples) -> None:
        in_a_row, scattered, sums, squares, by_writer, rates = self
        starts, ends = writer.windows[:-1], writer.windows[1:]
        counts = vocabulary.count(posts, starts, ends)
        counts.count_into(in_a_row)
        dealt = posts.take(np.argsort(np.arange(len(posts)) % len(counts), kind="stable"))
        vocabulary.count(dealt, starts, ends).count_into(scattered)
        ones = np.ones(len(counts), np.float32)
        squares += counts.total(ones, len(sums))
        total = replace(counts, values=np.sqrt(counts.values)).total(ones, len(sums))
        sums += total
        by_writer += total * total / len(counts)
        if writer.source.role != "watched":
            rates += posts.shares(len(rates))

    def emphasis(self, writers: int, windows: int) -> Floats:
        """Favours n-grams that are habits, are well attested, and differ between writers.

        One that comes in bursts is a topic: it is in fewer windows of posts in a row than windows
        of scattered posts. A habit is in as many of each.
        """
        in_a_row, scattered, sums, squares, by_writer, _ = self
        floor = params.VARIANCE_FLOOR / windows
        within = np.maximum(squares - by_writer, 0) / max(windows - writers, 1) + floor
        between = np.maximum(by_writer - sums * sums / windows, 0) / max(writers - 1, 1) + floor
        evenness = ((in_a_row + 1) / (scattered + 1)) ** params.BURSTINESS_POWER
        attested = in_a_row / (in_a_row + params.RARE_WINDOWS)
        return np.asarray(evenness * attested * np.sqrt(between / within)).clip(max=_LARGEST_HALF)


@dataclass(frozen=True)
class CountVectoriser(Vectoriser):
    """Gives the prefilter damped counts of a few hashed n-grams."""

    lexicon: Lexicon
    counts: Codes  # of each slot

    @staticmethod
    def fit(writers: Sequence[ClassSamples], lexicon: Lexicon) -> "CountVectoriser":
        """Counts the slots, to discount the common ones."""
        slots = np.concatenate([Windows.of(one.texts, lexicon).slots for one in writers])
        return CountVectoriser(lexicon, np.bincount(slots, minlength=SLOTS).astype(np.uint32))

    @property
    @override
    def width(self) -> int:
        return SLOTS

    @override
    def vectors(
        self, writer: ClassSamples, starts: Indices, ends: Indices
    ) -> tuple[Vectors, Vectors]:
        posts, windows = Windows.of(writer.texts, self.lexicon), writer.windows
        bounds = np.append(0, posts.ends)
        samples = self._means(*damped(posts.slots, bounds[windows[:-1]], bounds[windows[1:]]))
        rows = samples.row_numbers
        lengths = np.sqrt(np.bincount(rows, np.square(samples.values))).astype(np.float32)
        unit = replace(samples, values=samples.values / lengths[rows])
        return unit, self._means(*damped(posts.slots, bounds[starts], bounds[ends]))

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

    def _means(self, slots: Slots, bounds: Indices) -> Vectors:
        """The mean n-gram of each run."""
        rows = (
            np.empty(len(slots) + 1, np.float32),
            np.empty(len(slots) + 1, np.uint32),
            bounds.copy(),
        )
        _average(slots, self._columns, self._emphasis, np.zeros(SLOTS, np.uint32), rows)
        values, columns, bounds = rows
        return Vectors(values[: bounds[-1]], columns[: bounds[-1]], bounds)


@kernel
def _average(slots: Slots, column_of: Codes, emphasis: Floats, counts: Codes, rows: Arrays) -> None:
    """The rows' bounds are at first the runs' bounds among the slots."""
    (values, columns, bounds), start, size = rows, 0, np.uintp(0)
    for row in range(1, len(bounds)):
        first, run = size, slots[start : bounds[row]]
        for slot in run:
            column = columns[size] = column_of[slot]
            size += np.uintp(counts[column] == 0)
            counts[column] += 1
        for at in range(first, size):
            column = columns[at]
            values[at], counts[column] = counts[column] / len(run) * emphasis[column], 0
        start, bounds[row] = bounds[row], size
