"""From standard scores to the share of strangers who score as high, and to a likelihood ratio."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Flags, Floats, Indices
from samehand.models.detection.contamination import suspicion
from samehand.models.detection.held_out import (
    CALIBRATION_LENGTHS,
    WINDOW_INDEX,
    HeldOutScores,
    interpolate,
)
from samehand.models.detection.score_norm import Layout, across

MIN_STRANGERS = 20  # accounts of one language and size, without which nothing can be said
_SEED_ROWS = 500  # what the background counts for, against the cohort
_TRUSTED_STRANGERS = 30  # with fewer, thresholds must rest on the cohort as well
_FEW_AUTHORS = 20  # with fewer, one author's aliases can be a large part of the cohort
_TWINS = 0.5  # strangers just like each author that a sample is taken to have missed
_OVERRUN = 0.3  # strangers' levels grow about as this power of the size of evidence
_TRIMMED = 1.5  # lengthens the cohort's tail, which lost its look-alikes along with its aliases
_TAIL_SIZE = 80
_CHANCE_NEG_LOG_P = 1 / np.log(10)  # the mean level of strangers
_LEAST_ALIAS_NEG_LOG_P = 1.2  # keeps the likelihood ratio rising with the level
_KNOT_PLACES = np.linspace(0, 1, 9)  # knots, from a share of one to where the fitted tail begins


class Measures(NamedTuple):
    """Accounts by watched authors."""

    normalised: Floats
    neg_log_p: Floats  # -log10 of the share of strangers whose best match is as good
    extrapolated: Flags
    likelihood_ratios: Floats
    naive_bayes: Floats  # in standard deviations
    linear: Floats


class _Tail(NamedTuple):
    """The distribution of strangers' best heights: quantiles, and beyond them an exponential."""

    start: float  # the level at which the exponential begins
    scale: float  # the height that makes a match ten times rarer
    sampled: float  # the level of the rarest match that the sample can vouch for
    alias_neg_log_p: float  # the mean level of true aliases


@dataclass(frozen=True)
class Calibration:
    """How strangers who write one language score, at a few sizes of evidence."""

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
        """`strangers` and `aliases` are known accounts, scored as if they were new.

        `classes` gives each learned writer's class.
        """
        if strangers.writer_count < _TRUSTED_STRANGERS or layout.watched < _FEW_AUTHORS:
            cohort = _without_aliases(layout, cohort, 0.25)
        fitted = []
        for length_index in range(len(CALIBRATION_LENGTHS)):
            known, live, own = (
                one[one.length_indices == length_index] for one in (strangers, cohort, aliases)
            )
            if known.writer_count + live.writer_count < MIN_STRANGERS:
                break
            fitted.append(_fit_length(layout, classes, known, live, own))
        if not fitted:
            return None
        return Calibration(
            layout, *(np.array(one, np.float32) for one in zip(*fitted, strict=True))
        )

    def moments_at(self, sizes: Indices) -> Floats:
        return interpolate(self.moments, self.sizes, sizes)

    def measure(self, scores: Floats, sizes: Indices, authors: int) -> Measures:
        """`authors` is the size of the whole watchlist, any of whom a stranger might match."""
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
        each = opinions.naive_bayes, across(opinions.linear)
        return Measures(normalised, neg_log_p.astype(np.float32), extrapolated, ratios, *each)


def _without_aliases(layout: Layout, live: HeldOutScores, mistakes: float) -> HeldOutScores:
    """Drops the accounts that seem to be watched authors, in either of their longer stretches."""
    aliases = [np.empty(0, np.intp)]
    for length_index in (WINDOW_INDEX - 1, WINDOW_INDEX):
        if len(rows := live[live.length_indices == length_index]) >= MIN_STRANGERS:
            doubt = suspicion(rows.scores[:, : layout.naive_bayes], layout.watched)
            aliases.append(rows.writers[doubt < mistakes])
    return live[~np.isin(live.writers, np.concatenate(aliases))]


def _fit_length(
    layout: Layout,
    classes: Mapping[int, int],
    known: HeldOutScores,
    live: HeldOutScores,
    aliases: HeldOutScores,
) -> tuple[float, Floats, Floats, _Tail]:
    both = HeldOutScores.joined([known, live])
    weights = np.ones(len(both), np.float32)
    weights[: len(known)] = min(_SEED_ROWS / max(len(known), 1), 1)
    moments = layout.moments_of(both.scores, weights)
    if len(aliases):
        authors = np.array([classes[writer] for writer in aliases.writers.tolist()])
        moments = layout.widened(moments, aliases.scores, authors, _TWINS / both.writer_count)
    null = known if known.writer_count >= _TRUSTED_STRANGERS else both
    shares = weights[: len(null)] / weights.sum()
    unseen = layout.normalised_if_unseen(null.scores, moments, shares, null.writers)
    knots, tail = _fit_tail(unseen[:, : layout.references].max(1), null.writer_count)
    if null is both:
        tail = tail._replace(scale=_TRIMMED * tail.scale)
    own = layout.opinions(aliases.scores, moments).fused[:, : layout.watched].max(1)
    neg_log_p = _neg_log_p(own, knots, tail)
    alias_neg_log_p = (neg_log_p.clip(max=4.5).sum() + 2) / (len(neg_log_p) + 1)
    return float(both.sizes.mean()), moments, knots, tail._replace(alias_neg_log_p=alias_neg_log_p)


def _fit_tail(normalised: Floats, writers: int) -> tuple[Floats, _Tail]:
    share = min(_TAIL_SIZE / len(normalised), 0.25)
    start = -np.log10(share)
    knots = np.quantile(normalised, 1 - 10 ** -(start * _KNOT_PLACES)).astype(np.float32)
    excess = normalised[normalised >= knots[-1]] - knots[-1]
    sampled = np.log10(len(normalised) * writers) / 2  # one writer's stretches share their quirks
    return knots, _Tail(start, max(excess.mean(), 0.01) * np.log(10), sampled, 0)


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
    """The level of a match when it is the best of so many times as many authors."""
    shares = 10.0 ** -neg_log_p.clip(1e-9, 300)
    return np.asarray(-np.log10(-np.expm1(tries * np.log1p(-shares))))


def _likelihood_ratios(neg_log_p: Floats, alias_neg_log_p: float) -> Floats:
    """Strangers' levels are exponential by construction, and aliases' follow a gamma of shape 2.

    Some aliases pass for strangers: at least one in twenty, and more where their mean is low.
    """
    mean = np.maximum(alias_neg_log_p, _LEAST_ALIAS_NEG_LOG_P)
    hidden = np.clip((mean - alias_neg_log_p) / (mean - _CHANCE_NEG_LOG_P), 0.05, 0.95)
    decay, neg_log_p = 2 / mean, np.minimum(neg_log_p, 30)
    ratios = decay**2 * neg_log_p * np.exp(-decay * neg_log_p) * 10.0**neg_log_p * _CHANCE_NEG_LOG_P
    return np.asarray(np.minimum(hidden + (1 - hidden) * ratios, 1e6), np.float32)
