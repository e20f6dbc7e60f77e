"""The first stage: a small linear model that scores a window of posts against every author."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from samehand.models import params
from samehand.models.compiled import (
    CACHE_LINE,
    Bytes,
    Codes,
    Flags,
    Floats,
    Indices,
    aligned,
    kernel,
    step,
)
from samehand.models.detection.alpha_spending import WINDOW, share_of_rate
from samehand.models.detection.held_out import WINDOW_INDEX, HeldOutScores, interpolate
from samehand.models.detection.score_norm import mean_and_spread, quantiles
from samehand.models.scorers.lanes import add_rows
from samehand.models.text import features as ft
from samehand.models.text.flattening import traits
from samehand.models.text.lexicon import Lexicon
from samehand.models.text.normalising import Texts

PREFILTER_ORDERS = ft.orders(
    {
        ft.TOKENS: (1, 1),
        ft.SKELETON: (2, 2),
        ft.PUNCTUATION: (3, 3),
        ft.EDGES: (1, 1),
        ft.UNSPACED_LETTERS: (2, 2),  # chosen on forum-zh and chat-ja; single letters add nothing
    }
)
SLOTS = 1 << 14

_PASSING = np.geomspace(1, 0.001, 25)  # shares of strangers' windows
_SHARES = np.array([share_of_rate(count) for count in range(1, 5 * WINDOW + 1)])
# An n-gram counts at its 1st, 3rd, 9th... time in a window, much as the full models damp counts.
# On the cases that halves the lost catches. Powers of 2 lose as few, and leave a quarter more work.
_DAMPED = np.isin(np.arange(256), 3 ** np.arange(6)).cumsum(dtype=np.int16)

Slots = NDArray[np.uint16]


class SlotCounts(NamedTuple):
    """The distinct n-grams of some windows, end to end, and how many times each counts."""

    slots: Slots
    times: NDArray[np.int16]
    bounds: Indices  # of each window

    @staticmethod
    def joined(parts: Sequence["SlotCounts"]) -> "SlotCounts":
        """Returns the parts' windows, end to end."""
        slots, times, bounds = zip(*parts, strict=True)
        ends = np.concatenate([[0], *(one[1:] - one[:-1] for one in bounds)]).cumsum()
        return SlotCounts(np.concatenate(slots), np.concatenate(times), ends)

    def window(self, at: int) -> "SlotCounts":
        """Returns a view of one window."""
        part = slice(self.bounds[at], self.bounds[at + 1])
        return SlotCounts(self.slots[part], self.times[part], self.bounds[at : at + 2] - part.start)


@dataclass(frozen=True)
class Windows:
    """What the prefilter reads of windows of posts. Window `i` is `slots[starts[i] : ends[i]]`."""

    slots: Slots  # each n-gram's row in a prefilter
    starts: Indices
    ends: Indices
    traits: Codes  # the sum of each window's posts' `flattening.traits`

    @staticmethod
    def of(texts: Texts, lexicon: Lexicon) -> "Windows":
        """Makes a window of each post."""
        grams = lexicon.grams(texts, PREFILTER_ORDERS)
        return Windows(_slots(grams.keys), grams.bounds[:-1], grams.bounds[1:], traits(texts))

    @staticmethod
    def joined(parts: Sequence["Windows"]) -> "Windows":
        """Returns the windows of several results of `of`, end to end."""
        bounds = np.concatenate([[0], *(part.ends - part.starts for part in parts)]).cumsum()
        slots, sums = zip(*((part.slots, part.traits) for part in parts), strict=True)
        return Windows(np.concatenate(slots), bounds[:-1], bounds[1:], np.concatenate(sums))

    def pooled(self, bounds: Indices) -> "Windows":
        """Makes one window of each run of the posts that `of` gave."""
        return self.of_runs(bounds[:-1], bounds[1:])

    def of_runs(self, starts: Indices, ends: Indices) -> "Windows":
        """Does the same for runs that may overlap."""
        places = np.append(0, self.ends)
        sums = np.cumulative_sum(self.traits, dtype=np.uint32, include_initial=True)
        return Windows(self.slots, places[starts], places[ends], sums[ends] - sums[starts])

    @cached_property
    def counts(self) -> SlotCounts:
        """Each window's n-grams, with their counts damped."""
        most, bounds = (self.ends - self.starts).sum(), np.zeros(len(self) + 1, np.intp)
        slots, times = np.empty(most, np.uint16), np.empty(most, np.int16)
        windows = self.slots, self.starts, self.ends
        _count(windows, np.zeros(SLOTS, np.uint8), (slots, times, bounds))
        return SlotCounts(slots[: bounds[-1]], times[: bounds[-1]], bounds)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Flags | Indices) -> "Windows":
        return Windows(self.slots, self.starts[rows], self.ends[rows], self.traits[rows])


@dataclass(frozen=True)
class Prefilter:
    """Scores a window, for each class, by the mean weight of the n-grams that count."""

    watched: int
    rows: NDArray[np.int8]  # slots by classes, padded to whole cache lines
    standards: Floats  # for each size of window: each class's mean, and one over its spread
    thresholds: Floats  # for each size: the scores that the _PASSING shares of strangers reach

    def __post_init__(self) -> None:
        padding = -self.rows.shape[1] % CACHE_LINE
        rows = np.pad(self.rows, [(0, 0), (0, padding)]) if padding else self.rows
        object.__setattr__(self, "rows", aligned(np.ascontiguousarray(rows)))

    def calibrated(self, strangers: HeldOutScores) -> "Prefilter":
        """Sets the normalisation and the thresholds from strangers' scores."""
        sizes, standards, thresholds = [], [], []
        lengths = strangers.length_indices
        for length_index in np.unique(lengths[lengths <= WINDOW_INDEX]):
            rows = lengths == length_index
            scores = strangers.prefiltered[rows]
            mean, spread = mean_and_spread(scores, np.ones(len(scores), np.float32))
            sizes.append(strangers.sizes[rows].mean())
            standards.append(standard := np.array([mean, 1 / spread]))
            normalised = self._normalised(scores, np.ones(len(scores), np.intp), standard[None])
            thresholds.append(quantiles(normalised, 1 - _PASSING))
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

    def scores(self, counts: SlotCounts) -> Floats:
        """Returns the raw scores of windows."""
        return self._means(counts)[:, : self.standards.shape[2]]

    def normalised(self, windows: Windows, sizes: Indices) -> Floats:
        """Returns how far the best watched author stands out, in windows of so many posts."""
        return self._normalised(self._means(windows.counts), sizes, self.standards)

    def _normalised(self, scores: Floats, sizes: Indices, standards: Floats) -> Floats:
        normalised = np.empty(len(scores), np.float32)
        _measure(scores, sizes, standards, self.watched, normalised)
        return normalised

    def _means(self, counts: SlotCounts) -> Floats:
        means = np.zeros((len(counts.bounds) - 1, self.rows.shape[1]), np.float32)
        _average(*counts, self.rows, means)
        return means

    @cached_property
    def _thresholds_by_rate(self) -> dict[float, Floats]:
        return {}


def window_sizes(counts: Indices) -> Indices:
    """Returns how many posts are in the current window of accounts that have written so many."""
    return (counts - 1) % WINDOW + 1


def _slots(keys: Codes) -> Slots:
    slots = keys.astype(np.uint16)
    slots &= SLOTS - 1
    return slots


@kernel
def _count(
    windows: tuple[Slots, Indices, Indices],
    seen: Bytes,
    out: tuple[Slots, NDArray[np.int16], Indices],
) -> None:
    (slots, starts, ends), (kept, times, bounds), size = windows, out, np.uintp(0)
    for window in range(len(starts)):
        first = size
        for at in range(np.uintp(starts[window]), np.uintp(ends[window])):
            slot = kept[size] = slots[at]
            size += np.uintp(seen[slot] == 0)
            seen[slot] += seen[slot] < len(_DAMPED) - 1
        for at in range(first, size):
            times[at], seen[kept[at]] = _DAMPED[seen[kept[at]]], 0
        bounds[window + 1] = size


@kernel
def _average(
    slots: Slots, times: NDArray[np.int16], bounds: Indices, rows: NDArray[np.int8], means: Floats
) -> None:
    for window in range(len(means)):
        own, total = times[bounds[window] : bounds[window + 1]], 0
        for at in range(len(own)):
            total += own[at]
        add_rows(means[window], rows, slots[bounds[window] :], own, 1 / max(total, 1))


@step
def _in_order(bits: np.int32) -> np.int32:
    """Turns a float's bits into an integer of the same rank, whose maximum vectorises, or back."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@kernel
def _measure(
    scores: Floats, sizes: Indices, standards: Floats, watched: int, normalised: Floats
) -> None:
    width = standards.shape[2]
    for window in range(len(scores)):
        row, standard = scores[window], standards[sizes[window] - 1]
        means, scales = standard[0], standard[1]
        total = squares = np.float32(0)
        for k in range(width):
            score = (row[k] - means[k]) * scales[k]
            total += score
            squares += score * score
        mean, most = total / width, np.int32(-(2**31))
        for k in range(watched):
            most = max(most, _in_order(np.float32((row[k] - means[k]) * scales[k]).view(np.int32)))
        best = np.int32(_in_order(most)).view(np.float32)
        normalised[window] = (best - mean) / np.sqrt(max(squares / width - mean * mean, 1e-12))
