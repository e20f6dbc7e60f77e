"""Turns normalised scores into p-values, as shares of strangers, and into likelihood ratios."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Flags, Floats, Indices
from samehand.models.detection.contamination import (
    false_discovery_rates,
    stranger_probabilities,
    weighted_quantiles,
)
from samehand.models.detection.held_out import (
    CALIBRATION_LENGTHS,
    WINDOW_INDEX,
    HeldOutScores,
    interpolate,
)
from samehand.models.detection.score_norm import Layout

# Set on the development cases (models/params.py) and on random splits of the corpora, by the
# catches and false alerts of `benchmarks.quality`.
MIN_STRANGERS = 20  # accounts of one language and length, without which there is no calibration
_KNOWN_ROWS = 500  # the most that held-out rows weigh in the moments, against the cohort
_FEW_AUTHORS = 20  # with fewer, one author's aliases can be a large part of the cohort
_FEW_LIVE = 100  # with fewer live accounts, known ones help to tell which are aliases
_ALIAS_FDR = 0.25  # at which those aliases are left out of the moments
_MISSED_TWINS = 0.5  # strangers just like each author that a sample is taken to have missed
_OVERRUN = 0.3  # strangers' -log10 p grows about as this power of the length of evidence
_TAIL_SIZE = 160  # strangers; 80 to 200 caught within 0.03 of each other
_FIRST_MIXTURE = WINDOW_INDEX - 1  # in shorter evidence, aliases score much as strangers do
_CHANCE_NEG_LOG_P = 1 / np.log(10)  # the mean for strangers
_LEAST_ALIAS_NEG_LOG_P = 1.2  # keeps the likelihood ratio rising with the score
_KNOT_PLACES = np.linspace(0, 1, 9)  # in -log10 p, from 0 to where the fitted tail begins


class Measures(NamedTuple):
    """Calibrated scores, as accounts by watched authors."""

    normalised: Floats
    neg_log_p: Floats  # -log10 of the share of strangers whose best match is as good
    extrapolated: Flags
    likelihood_ratios: Floats
    opinions: dict[str, Floats]  # by scorer, in standard deviations


class _Tail(NamedTuple):
    """The exponential that continues the quantiles of strangers' best normalised scores."""

    start: float  # the -log10 p at which it begins
    scale: float  # the rise in score that makes a match ten times rarer
    sampled: float  # the -log10 p of the rarest match that the sample can show
    alias_neg_log_p: float  # the mean for true aliases


@dataclass(frozen=True)
class Calibration:
    """The null distribution: how strangers of one language score, at a few lengths of evidence."""

    layout: Layout
    sizes: Floats
    moments: Floats
    knots: Floats
    tails: Floats

    @staticmethod
    def fit(
        layout: Layout,
        classes: Mapping[int, int],
        strangers: HeldOutScores,
        cohort: HeldOutScores,
        aliases: HeldOutScores,
    ) -> "Calibration | None":
        """Fits to raw scores, or returns None if there are too few strangers.

        `strangers` and `aliases` are known accounts, scored as if they were new. `cohort` is live
        accounts, of which some may be aliases. `classes` gives each learned writer's class.
        """
        suspects = _likely_aliases(layout, strangers, cohort)
        fitted = []
        for length_index in range(len(CALIBRATION_LENGTHS)):
            known, live, own = (
                one[one.length_indices == length_index] for one in (strangers, cohort, aliases)
            )
            if known.writer_count + live.writer_count >= MIN_STRANGERS:
                fitted.append(_fit_length(layout, classes, known, live, own, suspects))
        if not fitted:
            return None
        return Calibration(
            layout, *(np.array(one, np.float32) for one in zip(*fitted, strict=True))
        )

    def moments_at(self, sizes: Indices) -> Floats:
        """Returns strangers' means and spreads for evidence of these lengths."""
        return interpolate(self.moments, self.sizes, sizes)

    def measure(self, scores: Floats, sizes: Indices, authors: int) -> Measures:
        """Calibrates raw scores, allowing for a stranger to match any of so many `authors`."""
        layout = self.layout
        opinions = layout.opinions(scores, self.moments_at(sizes))
        normalised = opinions.fused[:, : layout.watched]
        knots, tails = (interpolate(one, self.sizes, sizes) for one in (self.knots, self.tails))
        neg_log_p = np.array([*map(_neg_log_p, normalised, knots, map(_Tail._make, tails))])
        # Look-alikes stand out more on evidence that is longer than any in the sample.
        neg_log_p *= np.minimum(self.sizes[-1] / sizes, 1)[:, None] ** _OVERRUN
        tail = _Tail._make(tails.T[:, :, None])
        extrapolated = (neg_log_p > tail.sampled) | (sizes > 2 * self.sizes[-1])[:, None]
        neg_log_p = _tempered(neg_log_p, tail.sampled, sizes[:, None])
        tries = authors / layout.references
        neg_log_p = _best_of(tries, neg_log_p)
        ratios = _likelihood_ratios(neg_log_p, tail.alias_neg_log_p - np.log10(tries))
        neg_log_p = neg_log_p.astype(np.float32)
        return Measures(normalised, neg_log_p, extrapolated, ratios, opinions.by_scorer)


def _likely_aliases(layout: Layout, known: HeldOutScores, live: HeldOutScores) -> Indices:
    """Returns the writers who seem to be authors of a short watchlist, at either of two lengths."""
    aliases = [np.empty(0, np.intp)]
    for length_index in (WINDOW_INDEX - 1, WINDOW_INDEX) if layout.watched < _FEW_AUTHORS else ():
        rows = live[live.length_indices == length_index]
        if len(rows) < _FEW_LIVE:
            rows = HeldOutScores.joined([rows, known[known.length_indices == length_index]])
        if len(rows) >= MIN_STRANGERS:
            rates = false_discovery_rates(rows.scores[:, : layout.narrow], layout.watched)
            aliases.append(rows.writers[rates < _ALIAS_FDR])
    return np.concatenate(aliases)


def _fit_length(
    layout: Layout,
    classes: Mapping[int, int],
    known: HeldOutScores,
    live: HeldOutScores,
    aliases: HeldOutScores,
    suspects: Indices,
) -> tuple[float, Floats, Floats, _Tail]:
    both, rows = HeldOutScores.joined([known, live]), max(len(known), 1)
    weights = np.ones(len(both), np.float32)
    weights[np.isin(both.writers, suspects)] = 0
    weights[: len(known)] = min(_KNOWN_ROWS / rows, 1)
    moments = layout.moments_of(both.scores, weights)
    if len(aliases):
        authors = np.array([classes[writer] for writer in aliases.writers.tolist()])
        share = _MISSED_TWINS / both.writer_count
        moments = layout.widened(moments, aliases.scores, authors, share)
    own = layout.opinions(aliases.scores, moments).fused[:, : layout.watched].max(1)
    shares = weights / weights.sum()
    unseen = layout.normalised_if_unseen(both.scores, moments, shares, both.writers)
    best, first_live = unseen[:, : layout.references].max(1), len(known)
    weight = np.sqrt(known.writer_count / rows)  # one writer's rows share their quirks
    weights[:first_live], weights[first_live:] = weight, 1
    if len(live) and live.length_indices[0] >= _FIRST_MIXTURE:
        scores = best[first_live:], best[:first_live]
        weights[first_live:] = stranger_probabilities(*scores, weight, own)
    knots, tail = _fit_tail(best, weights)
    neg_log_p = _neg_log_p(own, knots, tail)
    alias_neg_log_p = (neg_log_p.clip(max=4.5).sum() + 2) / (len(neg_log_p) + 1)
    return float(both.sizes.mean()), moments, knots, tail._replace(alias_neg_log_p=alias_neg_log_p)


def _fit_tail(best: Floats, weights: Floats) -> tuple[Floats, _Tail]:
    strangers = float(weights.sum())
    start = -np.log10(min(_TAIL_SIZE / strangers, 0.25))
    knots = weighted_quantiles(best, weights, 1 - 10 ** -(start * _KNOT_PLACES))
    beyond = best >= knots[-1]
    excess = np.average(best[beyond] - knots[-1], weights=weights[beyond] + 1e-9)
    return knots, _Tail(start, max(excess, 0.01) * np.log(10), np.log10(strangers), 0)


def _neg_log_p(normalised: Floats, knots: Floats, tail: _Tail) -> Floats:
    within = np.interp(normalised, knots, tail.start * _KNOT_PLACES)
    return np.asarray(within + np.maximum(normalised - knots[-1], 0) / tail.scale)


def _tempered(neg_log_p: Floats, sampled: float, sizes: Indices) -> Floats:
    """Trusts the exponential less and less beyond the sample.

    A quirk that no stranger in the sample has may still be one that one in a thousand has, and
    the fewer the posts, the more a single quirk decides.
    """
    start, reach = sampled - 0.3, np.clip(sizes / 8, 0.5, 2.5)
    beyond = reach * np.log1p(np.maximum(neg_log_p - start, 0) / reach)
    return np.asarray(np.minimum(neg_log_p, start) + beyond)


def _best_of(tries: float, neg_log_p: Floats) -> Floats:
    """Returns the -log10 p of a match when it is the best of so many times as many authors."""
    shares = 10.0 ** -neg_log_p.clip(1e-9, 300)
    return np.asarray(-np.log10(-np.expm1(tries * np.log1p(-shares))))


def _likelihood_ratios(neg_log_p: Floats, alias_neg_log_p: float) -> Floats:
    """Strangers' -log10 p is exponential by construction, and aliases' a gamma of shape 2.

    Some aliases pass for strangers: at least one in twenty, and more where their mean is low.
    """
    mean = np.maximum(alias_neg_log_p, _LEAST_ALIAS_NEG_LOG_P)
    hidden = np.clip((mean - alias_neg_log_p) / (mean - _CHANCE_NEG_LOG_P), 0.05, 0.95)
    decay, neg_log_p = 2 / mean, np.minimum(neg_log_p, 30)
    ratios = decay**2 * neg_log_p * np.exp(-decay * neg_log_p) * 10.0**neg_log_p * _CHANCE_NEG_LOG_P
    return np.asarray(np.minimum(hidden + (1 - hidden) * ratios, 1e6), np.float32)
