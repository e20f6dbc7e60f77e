"""The first stage: a small additive model that scores every post against every author."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samehand.models import params
from samehand.models.compiled import (
    CACHE_LINE,
    Codes,
    Flags,
    Floats,
    Indices,
    aligned,
    kernel,
    prefetch,
)
from samehand.models.detection.alpha_spending import WINDOW, share_of_rate
from samehand.models.detection.held_out import WINDOW_INDEX, HeldOutScores, interpolate
from samehand.models.detection.score_norm import across, mean_and_spread
from samehand.models.text import features as ft

PREFILTER_ORDERS = ft.orders(
    {ft.TOKENS: (1, 1), ft.SKELETON: (2, 2), ft.PUNCTUATION: (3, 3), ft.EDGES: (1, 1)}
)
SLOTS = 1 << 14

_PASSING = np.geomspace(1, 0.001, 25)  # shares of strangers' windows
_SHARES = np.array([share_of_rate(count) for count in range(1, 5 * WINDOW + 1)])
_AHEAD = 24  # rows are fetched from memory this long before they are used
_BATCH = 256  # int8 weights that an int16 can sum

Accumulators = NDArray[np.int32]


class Runs(NamedTuple):
    """Runs of n-grams, in the order in which they are added to accumulators."""

    starts: Indices
    ends: Indices
    slots: Indices  # rows of the accumulators
    opening: Flags  # the run begins a window
    measured: Flags  # the window's score is wanted once it has the run

    @staticmethod
    def whole(grams: ft.Grams, starts: Indices, ends: Indices) -> "Runs":
        """Makes each of these runs of posts a window of its own."""
        every = np.ones(len(starts), np.bool_)
        return Runs(grams.bounds[starts], grams.bounds[ends], np.arange(len(starts)), every, every)


@dataclass(frozen=True)
class Prefilter:
    """Sums the weights of an account's n-grams as its posts arrive.

    An account's accumulator is each class's total weight in its window, then its count of n-grams.
    """

    watched: int
    rows: NDArray[np.int8]  # slots by classes
    standards: Floats  # for each size of window: each class's mean, and one over its spread
    thresholds: Floats  # for each size: the scores that the _PASSING shares of strangers reach

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", aligned(self.rows))

    @property
    def accumulator_size(self) -> int:
        """The number of integers in an accumulator."""
        return int(self.rows.shape[1]) + 1

    def calibrated(self, strangers: HeldOutScores) -> "Prefilter":
        """Sets the normalisation and the thresholds from strangers' scores."""
        sizes, standards, thresholds = [], [], []
        lengths = strangers.length_indices
        for length_index in np.unique(lengths[lengths <= WINDOW_INDEX]):
            rows = lengths == length_index
            scores = strangers.prefiltered[rows]
            mean, spread = mean_and_spread(scores, np.ones(len(scores), np.float32))
            normalised = across((scores - mean) / spread)[:, : self.watched].max(1)
            sizes.append(strangers.sizes[rows].mean())
            standards.append([mean, 1 / spread])
            thresholds.append(np.quantile(normalised, 1 - _PASSING))
        known, every = np.array(sizes, np.float32), np.arange(1, WINDOW + 1)
        return replace(
            self,
            standards=interpolate(np.array(standards, np.float32), known, every),
            thresholds=interpolate(np.array(thresholds, np.float32), known, every),
        )

    def thresholds_for(self, rate: float, counts: Indices) -> Floats:
        """Returns the score that a window must reach to be verified, at each count of posts."""
        if (table := self._thresholds_by_rate.get(rate)) is None:
            passing = params.PREFILTER_SCALE * (rate * _SHARES) ** params.PREFILTER_POWER
            thresholds = self.thresholds[np.arange(len(passing)) % WINDOW]
            normalised = [*map(np.interp, -passing, [-_PASSING] * len(thresholds), thresholds)]
            table = np.where(passing < 1, normalised, -np.inf).astype(np.float32)
            self._thresholds_by_rate.clear()
            self._thresholds_by_rate[rate] = table
        last_window = len(_SHARES) - WINDOW
        return table[np.minimum(counts - 1, last_window + (counts - 1) % WINDOW)]

    def follow(self, keys: Codes, runs: Runs, accumulators: Accumulators) -> Floats:
        """Adds each run to its slot's accumulator, and returns the raw scores of those measured."""
        width = self.rows.shape[1]
        scores = np.empty((np.count_nonzero(runs.measured), width), np.float32)
        _follow(keys, (*runs,), self.rows, np.empty(width, np.int16), accumulators, scores)
        return scores

    def scores(self, windows: Sequence[Codes]) -> Floats:
        """Returns the raw scores of windows, given each one's n-grams."""
        bounds, every = np.cumsum([0, *map(len, windows)]), np.ones(len(windows), np.bool_)
        runs = Runs(bounds[:-1], bounds[1:], np.zeros(len(windows), np.intp), every, every)
        accumulator = np.empty((1, self.accumulator_size), np.int32)
        return self.follow(np.concatenate(windows), runs, accumulator)

    def normalised(self, scores: Floats, sizes: Indices) -> Floats:
        """Returns how far the best watched author stands out, in windows of so many posts."""
        normalised = np.empty(len(scores), np.float32)
        _measure(scores, sizes, self.standards, self.watched, normalised)
        return normalised

    @cached_property
    def _thresholds_by_rate(self) -> dict[float, Floats]:
        return {}


@kernel
def _follow(
    keys: Codes,
    runs: tuple[Indices, Indices, Indices, Flags, Flags],
    rows: NDArray[np.int8],
    part: NDArray[np.int16],
    accumulators: Accumulators,
    scores: Floats,
) -> None:
    starts, ends, slots, opening, measured = runs
    width, mask, done = rows.shape[1], np.uint32(SLOTS - 1), 0
    for run in range(len(slots)):
        accumulator, end = accumulators[slots[run]], ends[run]
        for offset in range(0, width + 1, CACHE_LINE // 4):
            prefetch(accumulators, slots[min(run + 1, len(slots) - 1)] * (width + 1) + offset)
        for k in range(width + 1 if opening[run] else 0):
            accumulator[k] = 0
        for first in range(starts[run], end, _BATCH):
            for k in range(width):
                part[k] = 0
            batch = keys[first : min(first + _BATCH, end)]
            for at in range(0, len(batch) - 3, 4):
                for key in keys[first + at + _AHEAD : first + at + _AHEAD + 4]:
                    for offset in range(0, width, CACHE_LINE):
                        prefetch(rows, (key & mask) * width + offset)
                a, b = rows[batch[at] & mask], rows[batch[at + 1] & mask]
                c, d = rows[batch[at + 2] & mask], rows[batch[at + 3] & mask]
                for k in range(width):
                    part[k] += np.int16(a[k]) + np.int16(b[k]) + np.int16(c[k]) + np.int16(d[k])
            for key in batch[len(batch) & ~3 :]:
                for k in range(width):
                    part[k] += rows[key & mask, k]
            for k in range(width):
                accumulator[k] += part[k]
        accumulator[width] += end - starts[run]
        if measured[run]:
            share = np.float32(1 / max(accumulator[width], 1))
            for k in range(width):
                scores[done, k] = np.float32(accumulator[k]) * share
            done += 1


@kernel
def _measure(
    scores: Floats, sizes: Indices, standards: Floats, watched: int, normalised: Floats
) -> None:
    width = scores.shape[1]
    for window in range(len(scores)):
        row, standard = scores[window], standards[sizes[window] - 1]
        means, scales = standard[0], standard[1]
        total = squares = np.float32(0)
        for k in range(width):
            score = (row[k] - means[k]) * scales[k]
            total += score
            squares += score * score
        best, mean = np.float32(-1e30), total / width
        for k in range(watched):
            best = max(best, (row[k] - means[k]) * scales[k])
        normalised[window] = (best - mean) / np.sqrt(max(squares / width - mean * mean, 1e-12))
