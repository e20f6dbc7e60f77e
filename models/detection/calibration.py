"""Fits one shard's score normalisation to strangers, and finds the authors who attract them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Floats, Indices
from samehand.models.detection.alpha_spending import WINDOW
from samehand.models.detection.contamination import false_discovery_rates, weighted_quantiles
from samehand.models.detection.held_out import (
    CALIBRATION_LENGTHS,
    WINDOW_INDEX,
    HeldOutScores,
    interpolate,
)
from samehand.models.detection.null_distribution import FIRST_MIXTURE, BestScores
from samehand.models.detection.score_norm import Layout, PseudoStrangers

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

# An author's share of the best matches is estimated by a gamma-Poisson model.
_COUNTED_SHARE = 0.1  # of strangers, whose matches are counted; 0.03 and 0.25 did no better
_PRIOR_MATCHES = 5  # for each author; 2 did no better
_MOST_ATTRACTION = 10  # so that a correction never costs over one point of score
_NOTABLE_ATTRACTION = 4  # about 1 in 100 of the cases' authors, where 2 would name 1 in 12


class Normalised(NamedTuple):
    """Normalised scores, as accounts by their best authors, best first."""

    authors: Indices
    scores: Floats
    corrections: Floats
    opinions: dict[str, Floats]  # by scorer, in standard deviations


class _Length(NamedTuple):
    """The calibration at one length of evidence."""

    size: float
    moments: Floats
    attractions: Floats
    corrections: Floats


@dataclass(frozen=True)
class Calibration:
    """How strangers of one language score on a shard, at a few lengths of evidence."""

    layout: Layout
    likely_aliases: Indices  # the live writers who are more probably aliases than strangers
    best_scores: tuple[BestScores, ...]
    sizes: Floats
    moments: Floats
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
        authors = np.array([writer for writer, at in classes.items() if at < layout.watched])
        fitted, best_scores, likely_aliases = [], [], [np.empty(0, np.intp)]
        for length_index in range(len(CALIBRATION_LENGTHS)):
            known, live, own = (
                one[one.length_indices == length_index] for one in (strangers, cohort, aliases)
            )
            if (writers := len(np.union1d(known.groups, live.groups))) < MIN_STRANGERS:
                continue
            owners = np.array([classes[writer] for writer in own.writers.tolist()], np.intp)
            prior = PseudoStrangers(own.scores, owners, _PSEUDO_STRANGERS / writers)
            weights = live_weights[cohort.length_indices == length_index]
            length, best = _fit_length(layout, known, live, weights, prior, authors)
            fitted.append(length)
            best_scores.append(best)
            likely_aliases.append(live.writers[best.weights[best.is_live] < 0.5])
        if not fitted:
            return None
        tables = (np.array(one, np.float32) for one in zip(*fitted, strict=True))
        return Calibration(
            layout, np.unique(np.concatenate(likely_aliases)), tuple(best_scores), *tables
        )

    def notable_attraction(self, author: int) -> float | None:
        """Returns an author's attraction at a whole window, if it is worth telling."""
        factor = interpolate(self.attractions, self.sizes, np.array([WINDOW])).item(0, author)
        return round(factor, 1) if factor >= _NOTABLE_ATTRACTION else None

    def moments_at(self, sizes: Indices) -> Floats:
        """Returns strangers' means and spreads for evidence of these lengths."""
        return interpolate(self.moments, self.sizes, sizes)

    def normalised(
        self, scores: Floats, sizes: Indices, most: int, also: Sequence[int] = ()
    ) -> Normalised:
        """Normalises each row's `most` best raw scores, and then its scores for `also`."""
        fused, by_scorer = self.layout.opinions(scores, self.moments_at(sizes))
        best = np.argsort(-fused[:, : self.layout.watched])[:, :most]
        best = np.hstack([best, np.tile(np.array(also, np.intp), (len(best), 1))])
        chosen = np.arange(len(best))[:, None], best
        opinions = {name: one[chosen] for name, one in by_scorer.items()}
        return Normalised(best, fused[chosen], self.corrections_at(sizes)[chosen], opinions)

    def corrections_at(self, sizes: Indices) -> Floats:
        """Returns each author's correction, for evidence of these lengths."""
        return interpolate(self.corrections, self.sizes, sizes)


def _crew_weights(layout: Layout, known: HeldOutScores, live: HeldOutScores) -> Floats:
    """Returns each live row's weight in the moments: 1, or less if it is one of a likely crew.

    Accounts that match an author widen that author's spread, and so tighten their threshold.
    An evader could then hide by making many accounts, so a crew weighs less as it grows.
    That goes for all who match its author best, since its fainter members pass for strangers.
    """
    weights = np.ones(len(live), np.float32)
    for length_index in (FIRST_MIXTURE, WINDOW_INDEX):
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
    authors: Indices,
) -> tuple[_Length, BestScores]:
    both, rows = HeldOutScores.joined([known, live]), max(len(known), 1)
    weights = np.append(np.full(len(known), min(_KNOWN_ROWS / rows, 1), np.float32), live_weights)
    moments, unseen = layout.fit(both.scores, weights, prior, both.groups)
    unseen = unseen[:, : layout.references]
    weight = np.sqrt(known.writer_count / rows)  # one writer's rows share their quirks
    best = BestScores(
        length_index=int(both.length_indices[0]),
        size=float(both.sizes.mean()),
        authors=layout.watched,
        references=layout.references - layout.watched,
        scores=unseen.max(1),
        is_live=np.arange(len(both)) >= len(known),
        is_author=np.isin(both.writers, authors),
        known_weight=float(weight / (1 + len(live) / _HALVING_LIVE)),
        aliases=layout.fused(prior.scores, moments)[:, : layout.watched].max(1),
    )
    raw = both.scores[:, : layout.references]
    factors = (_times_share(one, best.weights)[: layout.watched] for one in (raw, unseen))
    return _Length(best.size, moments, *factors), best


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
