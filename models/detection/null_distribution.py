"""Turns normalised scores into p-values, as shares of strangers, and into likelihood ratios."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Flags, Floats, Indices
from samehand.models.detection.alpha_spending import DEFAULT_RATE, WINDOW
from samehand.models.detection.contamination import (
    LEAST_SCALE,
    stranger_probabilities,
    weighted_quantiles,
)
from samehand.models.detection.held_out import WINDOW_INDEX, interpolate

# Set on the development cases (models/params.py) and on random splits of the corpora, by the
# catches and false alerts of `benchmarks.quality`.
_TAIL_SIZE = 160  # strangers; 60 caught as many, with more false alerts
_LARGEST_TAIL = 0.25  # of a small sample; nearer the middle, scores do not fall exponentially
_KNOT_PLACES = np.linspace(0, 1, 9)  # in -log10 p, from 0 to where the fitted tail begins
FIRST_MIXTURE = WINDOW_INDEX - 1  # in shorter evidence, aliases score much as strangers do
_OVERRUN = 0.3  # strangers' -log10 p grows about as this power of the length of evidence
_ENOUGH_OTHERS = 100  # stretches by others than the authors. A judgement: the tail then has 25
_TIE_BREAK = 1e-6  # -log10 p for each unit of score, which orders matches below every stranger's

# Decades of p over which trust in the fitted tail fades, by length of evidence. Set on drawn
# watchlists of chat-ja. At a window, 1.25 let three times as many strangers alert at a rate of
# 0.01%, and 0.5 left almost no catches there. Longer stretches are sampled so thinly that with 0.75
# no test at 80 posts could alert.
_REACH = {1: 0.5, WINDOW: 0.75, 2 * WINDOW: 1.25}
# The -log10 p up to which other reference classes may add to a small sample. Without them, the
# least background could raise no alert at the default rate.
_POOLED = -np.log10(DEFAULT_RATE)

# The likelihood ratio's constants are judgements. `benchmarks.quality recall` gives its cost, Cllr.
_CHANCE_NEG_LOG_P = 1 / np.log(10)  # the mean for strangers
_LEAST_ALIAS_NEG_LOG_P = 1.2  # keeps the likelihood ratio rising with the score
_MOST_ALIAS_NEG_LOG_P = 4.5  # for one known alias, so that no outlier sets their mean
_USUAL_ALIAS_NEG_LOG_P = 2  # about the cases' mean; it counts as one known alias
_HIDDEN_ALIASES = (0.05, 0.95)  # the range of the share that pass for strangers
_LARGEST_RATIO = 1e6  # far beyond what any sample can show
_FINITE = (1e-9, 30)  # a range of -log10 p in which no power overflows


@dataclass(frozen=True)
class BestScores:
    """Sampled stretches' best normalised scores among some classes, at one length of evidence.

    A known stranger may have several rows, and an account of the cohort has one.
    """

    length_index: int
    size: float  # the mean number of posts
    authors: int  # among the classes
    references: int  # the other classes: background accounts, the same in every shard
    scores: Floats
    is_live: Flags  # then it may be an alias; the others are known strangers
    is_author: Flags  # of these classes, scored as if it were not watched
    known_weight: float  # against a live account's
    aliases: Floats  # the scores of authors' own held-out posts

    @staticmethod
    def overall(shards: Sequence["BestScores"]) -> "BestScores":
        """Returns the best scores among all the shards' classes.

        Only its own shard scores an author, so one author of each stands for one account. If there
        are enough others they are left out, since someone watched twice would spoil the sample.
        """
        if len(shards) == 1:
            return shards[0]
        has_others = fmean(np.count_nonzero(~one.is_author) for one in shards) >= _ENOUGH_OTHERS
        kept = [(one, ~(one.is_author & has_others)) for one in shards]
        known = _greatest([one.scores[rows & ~one.is_live] for one, rows in kept])
        live = _greatest([one.scores[rows & one.is_live] for one, rows in kept])
        return BestScores(
            length_index=shards[0].length_index,
            size=fmean(one.size for one in shards),
            authors=sum(one.authors for one in shards),
            references=max(one.references for one in shards),
            scores=np.append(known, live),
            is_live=np.repeat([False, True], [len(known), len(live)]),
            is_author=np.zeros(len(known) + len(live), np.bool_),
            known_weight=fmean(one.known_weight for one in shards),
            aliases=np.concatenate([one.aliases for one in shards]),
        )

    @cached_property
    def weights(self) -> Floats:
        """Each account's weight as a stranger."""
        weights = np.where(self.is_live, 1, self.known_weight).astype(np.float32)
        if self.is_live.any() and self.length_index >= FIRST_MIXTURE:
            scores = self.scores[self.is_live], self.scores[~self.is_live]
            weights[self.is_live] = stranger_probabilities(*scores, self.known_weight, self.aliases)
        return weights


class Measures(NamedTuple):
    """How rare some scores are."""

    neg_log_p: Floats  # -log10 of the share of strangers whose best match is as good
    extrapolated: Flags
    likelihood_ratios: Floats


class _Tail(NamedTuple):
    """The exponential that continues the quantiles of strangers' best normalised scores."""

    start: float  # the -log10 p at which it begins
    scale: float  # the rise in score that makes a match ten times rarer
    sampled: float  # the -log10 p of the rarest match that the sample can show
    alias_neg_log_p: float  # the mean for true aliases
    tries: float  # the watched authors, over the classes that the sample was matched with


@dataclass(frozen=True)
class NullDistribution:
    """How well strangers of one language match a whole watchlist, at a few lengths of evidence."""

    sizes: Floats
    knots: Floats
    tails: Floats

    @staticmethod
    def fit(best_scores: Iterable[BestScores], authors: int) -> "NullDistribution":
        """Fits to the best scores of every shard of a watchlist of so many authors."""
        by_length: dict[int, list[BestScores]] = defaultdict(list)
        for one in best_scores:
            by_length[one.length_index].append(one)
        overall = (BestScores.overall(by_length[index]) for index in sorted(by_length))
        fitted = [(one.size, *_fit_tail(one, authors)) for one in overall]
        return NullDistribution(*(np.array(one, np.float32) for one in zip(*fitted, strict=True)))

    def measure(self, scores: Floats, corrections: Floats, sizes: Indices) -> Measures:
        """Calibrates rows of normalised scores, each on so many posts.

        `corrections` multiply their p-values.
        """
        knots, tails = (interpolate(one, self.sizes, sizes) for one in (self.knots, self.tails))
        tail = _Tail._make(tails.T[:, :, None])
        neg_log_p = np.maximum(_neg_log_p(scores, knots[:, None], tail), _TIE_BREAK * scores)
        # Look-alikes stand out more on evidence that is longer than any in the sample.
        neg_log_p *= np.minimum(self.sizes[-1] / sizes, 1)[:, None] ** _OVERRUN
        # Other reference classes stand in for a short watchlist, but lack its own look-alikes.
        log_tries = np.log10(tail.tries)
        sampled = np.minimum(tail.sampled, np.maximum(tail.sampled, _POOLED) + log_tries)
        extrapolated = (neg_log_p > sampled) | (sizes > 2 * self.sizes[-1])[:, None]
        neg_log_p = _tempered(neg_log_p, sampled, sizes[:, None])
        # The factor was measured in the tail, and fades toward common scores.
        neg_log_p -= np.log10(corrections) * np.minimum(neg_log_p, 1)
        neg_log_p = _best_of(tail.tries, neg_log_p)
        ratios = _likelihood_ratios(neg_log_p, tail.alias_neg_log_p - log_tries)
        return Measures(neg_log_p.astype(np.float32), extrapolated, ratios)

    def neg_log_p(self, score: float, corrections: Floats, sizes: Indices) -> Floats:
        """Returns the -log10 p of one normalised score, at each correction and length."""
        scores = np.full((len(sizes), 1), score, np.float32)
        return self.measure(scores, corrections[:, None], sizes).neg_log_p[:, 0]


def _greatest(shards: Sequence[Floats]) -> Floats:
    """Returns the greatest score in each row.

    The accounts that all shards share come last, so rows are lined up from the end. Each shard's
    are cut or repeated to the mean count. A row that mixes accounts tends to raise thresholds.
    """
    rows = round(fmean(map(len, shards)))
    return np.asarray(np.max([np.resize(one[::-1], rows) for one in shards], 0)[::-1])


def _fit_tail(sample: BestScores, authors: int) -> tuple[Floats, _Tail]:
    best, weights = sample.scores, sample.weights
    strangers = float(weights.sum())
    start = -np.log10(min(_TAIL_SIZE / strangers, _LARGEST_TAIL))
    knots = weighted_quantiles(best, weights, 1 - 10 ** -(start * _KNOT_PLACES))
    beyond = best >= knots[-1]
    excess = np.average(best[beyond] - knots[-1], weights=weights[beyond] + 1e-9)
    scale = max(excess, LEAST_SCALE) * np.log(10)
    tries = authors / (sample.authors + sample.references)
    tail = _Tail(start, scale, np.log10(strangers), 0, tries)
    alias_sum = _neg_log_p(sample.aliases, knots, tail).clip(max=_MOST_ALIAS_NEG_LOG_P).sum()
    mean = (alias_sum + _USUAL_ALIAS_NEG_LOG_P) / (len(sample.aliases) + 1)
    return knots, tail._replace(alias_neg_log_p=mean)


def _neg_log_p(normalised: Floats, knots: Floats, tail: _Tail) -> Floats:
    """Interpolates between the knots, which are evenly spaced in -log10 p, and then extends."""
    gaps = np.maximum(np.diff(knots), _FINITE[0], dtype=np.float64)
    within = ((normalised[..., None] - knots[..., :-1]) / gaps).clip(0, 1).mean(-1) * tail.start
    return np.asarray(within + np.maximum(normalised - knots[..., -1], 0) / tail.scale)


def _tempered(neg_log_p: Floats, sampled: float, sizes: Indices) -> Floats:
    """Trusts the exponential less and less beyond the sample.

    A quirk that no stranger in the sample has may still be one that one in a thousand has, and
    the fewer the posts, the more a single quirk decides.
    """
    reach = np.interp(sizes, [*_REACH], [*_REACH.values()])
    beyond = reach * np.log1p(np.maximum(neg_log_p - sampled, 0) / reach)
    return np.asarray(np.minimum(neg_log_p, sampled) + beyond)


def _best_of(tries: float, neg_log_p: Floats) -> Floats:
    """Returns the -log10 p of a match when it is the best of so many times as many authors."""
    shares = 10.0 ** -neg_log_p.clip(*_FINITE)
    return np.asarray(-np.log10(-np.expm1(tries * np.log1p(-shares))))


def _likelihood_ratios(neg_log_p: Floats, alias_neg_log_p: float) -> Floats:
    """Strangers' -log10 p is exponential by construction, and aliases' a gamma of shape 2.

    Some aliases pass for strangers, and more where their mean is low.
    """
    mean = np.maximum(alias_neg_log_p, _LEAST_ALIAS_NEG_LOG_P)
    hidden = np.clip((mean - alias_neg_log_p) / (mean - _CHANCE_NEG_LOG_P), *_HIDDEN_ALIASES)
    decay, neg_log_p = 2 / mean, neg_log_p.clip(*_FINITE)
    ratios = decay**2 * neg_log_p * np.exp(-decay * neg_log_p) * 10.0**neg_log_p * _CHANCE_NEG_LOG_P
    return np.asarray(np.minimum(hidden + (1 - hidden) * ratios, _LARGEST_RATIO), np.float32)
