"""Turns normalised scores into p-values, as shares of strangers, and into likelihood ratios."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Flags, Floats, Indices
from samehand.models.detection.alpha_spending import DEFAULT_RATE, WINDOW
from samehand.models.detection.contamination import (
    LEAST_SCALE,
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
from samehand.models.detection.score_norm import Layout, Opinions, PseudoStrangers

# Set on the development cases (models/params.py) and on random splits of the corpora, by the
# catches and false alerts of `benchmarks.quality`.
MIN_STRANGERS = 20  # accounts of one language and length, without which there is no calibration
# Known writers share the authors' times and threads, and score higher than live strangers do.
_KNOWN_ROWS = 150  # the most that they weigh in the moments; 10 to 150 ranked alike, and 500 worse
_HALVING_LIVE = 400  # live accounts that halve their weight in the tail; with 100 it is too loose
_FEW_LIVE = 100  # with fewer live accounts, known ones help to tell which are aliases
_ALIAS_FDR = 0.25  # at which a live account is a likely alias
# An author's likely aliases are a crew beyond this share of the cohort, less `_FEW_LIVE`, or a lone
# alias would hide in a small one. At 0.005, look-alike strangers passed for crews.
_CREW_SHARE = 0.01
_CREW_POWER = 4  # by which its weight then falls; at 2, a crew of 40 lost a third of its catches
_PSEUDO_STRANGERS = 1.0  # for each author; a half ranked the splits worse, and 2 the cases
_TAIL_SIZE = 160  # strangers; 60 caught as many, with more false alerts
_LARGEST_TAIL = 0.25  # of a small sample; nearer the middle, scores do not fall exponentially
_KNOT_PLACES = np.linspace(0, 1, 9)  # in -log10 p, from 0 to where the fitted tail begins
_FIRST_MIXTURE = WINDOW_INDEX - 1  # in shorter evidence, aliases score much as strangers do
_OVERWHELMING = 20  # a normalised score; three cases' best alias had 11 at 8 posts, and 16 at 20
_OVERRUN = 0.3  # strangers' -log10 p grows about as this power of the length of evidence

# An author's share of the best matches is estimated by a gamma-Poisson model.
_COUNTED_SHARE = 0.1  # of strangers, whose matches are counted; 0.03 and 0.25 did no better
_PRIOR_MATCHES = 5  # for each author; 2 did no better
_MOST_ATTRACTION = 10  # so that a correction never costs over one point of score
_NOTABLE_ATTRACTION = 4  # about 1 in 100 of the cases' authors, where 2 would name 1 in 12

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


class Measures(NamedTuple):
    """Calibrated scores, as accounts by their best authors, best first."""

    authors: Indices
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


class _Length(NamedTuple):
    """The calibration at one length of evidence."""

    size: float
    moments: Floats
    knots: Floats
    tail: _Tail
    attractions: Floats
    corrections: Floats


@dataclass(frozen=True)
class Calibration:
    """The null distribution: how strangers of one language score, at a few lengths of evidence."""

    layout: Layout
    likely_aliases: Indices  # the live writers who are more probably aliases than strangers
    sizes: Floats
    moments: Floats
    knots: Floats
    tails: Floats
    attractions: Floats  # times their share of strangers that authors draw, by the raw scores
    corrections: Floats  # the same once scores are normalised; it multiplies their p-values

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
        live_weights = _crew_weights(layout, strangers, cohort)
        fitted, likely_aliases = [], [np.empty(0, np.intp)]
        for length_index in range(len(CALIBRATION_LENGTHS)):
            known, live, own = (
                one[one.length_indices == length_index] for one in (strangers, cohort, aliases)
            )
            if (writers := len(np.union1d(known.groups, live.groups))) < MIN_STRANGERS:
                continue
            authors = np.array([classes[writer] for writer in own.writers.tolist()], np.intp)
            prior = PseudoStrangers(own.scores, authors, _PSEUDO_STRANGERS / writers)
            weights = live_weights[cohort.length_indices == length_index]
            length, probabilities = _fit_length(layout, known, live, weights, prior)
            fitted.append(length)
            likely_aliases.append(live.writers[probabilities < 0.5])
        if not fitted:
            return None
        tables = (np.array(one, np.float32) for one in zip(*fitted, strict=True))
        return Calibration(layout, np.unique(np.concatenate(likely_aliases)), *tables)

    def notable_attraction(self, author: int) -> float | None:
        """Returns an author's attraction at a whole window, if it is worth telling."""
        factor = interpolate(self.attractions, self.sizes, np.array([WINDOW])).item(0, author)
        return round(factor, 1) if factor >= _NOTABLE_ATTRACTION else None

    def moments_at(self, sizes: Indices) -> Floats:
        """Returns strangers' means and spreads for evidence of these lengths."""
        return interpolate(self.moments, self.sizes, sizes)

    def measure(
        self, scores: Floats, sizes: Indices, authors: int, most: int, also: Sequence[int] = ()
    ) -> Measures:
        """Calibrates each row's `most` best raw scores, and then its scores for `also`.

        It allows for a stranger to match any of so many `authors`.
        """
        fused, by_scorer = self.layout.opinions(scores, self.moments_at(sizes))
        best = np.argsort(-fused[:, : self.layout.watched])[:, :most]
        best = np.hstack([best, np.tile(np.array(also, np.intp), (len(best), 1))])
        chosen = np.arange(len(best))[:, None], best
        opinions = Opinions(fused[chosen], {name: one[chosen] for name, one in by_scorer.items()})
        return self._measure(best, opinions, sizes, authors)

    def rarest(self, sizes: Indices, authors: int) -> Floats:
        """Returns the -log10 p of an overwhelming match, on evidence of each length."""
        best = interpolate(self.corrections, self.sizes, sizes).argmin(1)[:, None]
        opinions = Opinions(np.full(best.shape, _OVERWHELMING, np.float32), {})
        return self._measure(best, opinions, sizes, authors).neg_log_p[:, 0]

    def _measure(self, best: Indices, opinions: Opinions, sizes: Indices, authors: int) -> Measures:
        knots, tails = (interpolate(one, self.sizes, sizes) for one in (self.knots, self.tails))
        tail = _Tail._make(tails.T[:, :, None])
        neg_log_p = _neg_log_p(opinions.fused, knots[:, None], tail)
        # Look-alikes stand out more on evidence that is longer than any in the sample.
        neg_log_p *= np.minimum(self.sizes[-1] / sizes, 1)[:, None] ** _OVERRUN
        # Other reference classes stand in for a short watchlist, but lack its own look-alikes.
        tries = authors / self.layout.references
        sampled = np.minimum(tail.sampled, np.maximum(tail.sampled, _POOLED) + np.log10(tries))
        extrapolated = (neg_log_p > sampled) | (sizes > 2 * self.sizes[-1])[:, None]
        neg_log_p = _tempered(neg_log_p, sampled, sizes[:, None])
        # The factor was measured in the tail, and fades toward common scores.
        corrections = np.take_along_axis(interpolate(self.corrections, self.sizes, sizes), best, 1)
        neg_log_p -= np.log10(corrections) * np.minimum(neg_log_p, 1)
        neg_log_p = _best_of(tries, neg_log_p)
        ratios = _likelihood_ratios(neg_log_p, tail.alias_neg_log_p - np.log10(tries))
        neg_log_p = neg_log_p.astype(np.float32)
        return Measures(best, opinions.fused, neg_log_p, extrapolated, ratios, opinions.by_scorer)


def _crew_weights(layout: Layout, known: HeldOutScores, live: HeldOutScores) -> Floats:
    """Returns each live row's weight in the moments: 1, or less if it is one of a likely crew.

    Accounts that match an author widen that author's spread, and so tighten their threshold.
    An evader could then hide by making many accounts, so a crew weighs less as it grows.
    That goes for all who match its author best, since its fainter members pass for strangers.
    """
    weights = np.ones(len(live), np.float32)
    for length_index in (_FIRST_MIXTURE, WINDOW_INDEX):
        rows = live[live.length_indices == length_index]
        if len(rows) < _FEW_LIVE:
            rows = HeldOutScores.joined([rows, known[known.length_indices == length_index]])
        if len(rows) >= MIN_STRANGERS:
            rates, classes = false_discovery_rates(rows.scores[:, : layout.narrow], layout.watched)
            most = _CREW_SHARE * max(rows.writer_count - _FEW_LIVE, 1)
            excess = np.bincount(classes, rates < _ALIAS_FDR) / most
            for author in np.flatnonzero(excess[: layout.watched] > 1):
                crew = rows.writers[classes == author]
                weights[np.isin(live.writers, crew)] = excess[author] ** -_CREW_POWER
    return weights


def _fit_length(
    layout: Layout,
    known: HeldOutScores,
    live: HeldOutScores,
    live_weights: Floats,
    prior: PseudoStrangers,
) -> tuple[_Length, Floats]:
    """Also returns the probability that each live account is a stranger."""
    both, rows = HeldOutScores.joined([known, live]), max(len(known), 1)
    weights = np.append(np.full(len(known), min(_KNOWN_ROWS / rows, 1), np.float32), live_weights)
    moments, unseen = layout.fit(both.scores, weights, prior, both.groups)
    unseen, first_live = unseen[:, : layout.references], len(known)
    own = layout.fused(prior.scores, moments)[:, : layout.watched].max(1)
    best = unseen.max(1)
    weight = np.sqrt(known.writer_count / rows)  # one writer's rows share their quirks
    weight /= 1 + len(live) / _HALVING_LIVE
    weights[:first_live], weights[first_live:] = weight, 1
    if len(live) and live.length_indices[0] >= _FIRST_MIXTURE:
        scores = best[first_live:], best[:first_live]
        weights[first_live:] = stranger_probabilities(*scores, weight, own)
    knots, tail = _fit_tail(best, weights)
    alias_sum = _neg_log_p(own, knots, tail).clip(max=_MOST_ALIAS_NEG_LOG_P).sum()
    tail = tail._replace(alias_neg_log_p=(alias_sum + _USUAL_ALIAS_NEG_LOG_P) / (len(own) + 1))
    raw = both.scores[:, : layout.references]
    factors = (_times_share(one, weights)[: layout.watched] for one in (raw, unseen))
    return _Length(both.sizes.mean(), moments, knots, tail, *factors), weights[first_live:]


def _fit_tail(best: Floats, weights: Floats) -> tuple[Floats, _Tail]:
    strangers = float(weights.sum())
    start = -np.log10(min(_TAIL_SIZE / strangers, _LARGEST_TAIL))
    knots = weighted_quantiles(best, weights, 1 - 10 ** -(start * _KNOT_PLACES))
    beyond = best >= knots[-1]
    excess = np.average(best[beyond] - knots[-1], weights=weights[beyond] + 1e-9)
    return knots, _Tail(start, max(excess, LEAST_SCALE) * np.log(10), np.log10(strangers), 0)


def _times_share(scores: Floats, weights: Floats) -> Floats:
    """Returns how many times its share of strangers' rarer matches each class draws.

    Probable aliases have little weight, so a true crew does not count against its author.
    """
    classes = scores.argmax(1)
    best = scores[np.arange(len(scores)), classes]
    counted = best > weighted_quantiles(best, weights, 1 - _COUNTED_SHARE)
    counts = np.bincount(classes[counted], weights[counted], scores.shape[1])
    factors = (counts + _PRIOR_MATCHES) / (counts.mean() + _PRIOR_MATCHES)
    return np.asarray(factors.clip(max=_MOST_ATTRACTION), np.float32)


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
