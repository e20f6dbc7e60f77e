"""The contamination filter: finds aliases among the strangers, who would raise thresholds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from samehand.models.compiled import Flags, Floats, Indices
from samehand.models.detection.score_norm import normalised, references, sharpen
from samehand.models.schema.ledger import Role

# Set on the development cases (models/params.py), where 4% to 10% of live accounts are aliases.
_ROUNDS = 3  # of refitting the null distribution without the accounts under `_DOUBTFUL_FDR`
_DOUBTFUL_FDR = 0.3
_UNLEARNED_FDR = 0.05
_CERTAIN_FDR = 0.003  # to doubt that an account of the history is a stranger
_FITTED_QUANTILES = np.array([0.5, 0.95])  # (0.5, 0.9) caught fewer, with as many false alerts
# Aliases' scores are in units of the median stranger's.
_BANDWIDTH = 0.18  # 0.3 caught 0.02 fewer
_VAGUE_ALIASES = np.linspace(1.25, 2.8, 20, dtype=np.float32)  # the range of the cases' aliases
# Known aliases are scored on less history than true ones. Where history is short they score far
# lower, so this share of the density is vague. A half caught 0.05 fewer on the cases.
_VAGUE_SHARE = 0.15
_LEAST_DENSITY = 2e-3  # of aliases above the median, so that no lone outlier sets the tail
_FIRST_GUESS = 0.1  # of the share of aliases: the most in any case. From below, EM can stop short
_FIRST_PROBABILITIES = (
    0.1,
    0.99,
)  # of a stranger, in that share and out of it; 0 and 1 stick
_EM_STEPS = 20  # bounds time

_ONE_SIGMA = (0.16, 0.5, 0.84)  # quantiles of a normal distribution
_BODY = (0.5, 0.8)  # quantiles of best scores that lie below a tenth of aliases
_MOST_ALIASES = 1 / 3  # of the rows; with more, the body would not be strangers'
LEAST_SCALE = 0.01  # of scores; it only guards against a sample whose scores are all equal


class Contamination(NamedTuple):
    """What to do with each class of a fit."""

    unlearned: Flags  # it is taken out of the models
    doubtful: Flags  # it may be an alias, so it sets thresholds only as a live account does


def find_aliases(scores: Floats, class_roles: Sequence[Role]) -> Contamination:
    """Finds the writers who seem to be a watched author, from their held-out scores by class."""
    roles = np.array(class_roles)
    np.fill_diagonal(scores, np.median(scores, axis=0))
    rates, _ = false_discovery_rates(scores, class_roles.count("watched"))
    rates[roles == "negative"] = 1
    # A look-alike is never left out: it may be the only sign that an author's quirk is shared.
    doubtful = (roles == "cohort") | (rates < _CERTAIN_FDR)
    return Contamination((rates < _UNLEARNED_FDR) & (roles != "watched"), doubtful)


def stranger_probabilities(live: Floats, known: Floats, weight: float, aliases: Floats) -> Floats:
    """Returns the probability that each live account is a stranger, from its best score.

    This is the local false discovery rate of a two-group mixture, fitted by EM. A stranger's score
    is the best of many, so it follows a Gumbel distribution. Two middle quantiles fix that, of the
    live strangers and of `known` ones who each have this `weight`. An alias's score follows a
    kernel density over those of known `aliases`, if there are any.
    """
    everyone, weights = np.append(known, live), np.full(len(known), weight)
    middle, order = max(float(np.median(everyone)), LEAST_SCALE), live.argsort()
    alias_density = vague = _density(live, middle * _VAGUE_ALIASES, middle * _BANDWIDTH)
    if len(aliases):
        alias_density = _density(live, aliases, middle * _BANDWIDTH)
        alias_density += _VAGUE_SHARE * (vague - alias_density)
    alias_density += _LEAST_DENSITY / middle * (live > middle)
    probabilities = np.where(live > np.quantile(everyone, 1 - _FIRST_GUESS), *_FIRST_PROBABILITIES)
    standard = -np.log(-np.log(_FITTED_QUANTILES))
    rising = everyone.argsort()
    ordered = everyone[rising]
    for _ in range(_EM_STEPS):
        ordered_weights = np.concatenate([weights, probabilities])[rising]
        low, high = _ordered_quantiles(ordered, ordered_weights, _FITTED_QUANTILES)
        scale, share = (
            max(high - low, LEAST_SCALE) / (standard[1] - standard[0]),
            probabilities.mean(),
        )
        z = ((live - low) / scale + standard[0]).clip(0)
        density = share * np.exp(-z - np.exp(-z)) / scale
        probabilities = density / (density + (1 - share) * alias_density + 1e-30)
        # Known aliases are scored on less history, so a true one may score above them all.
        probabilities[order] = np.minimum.accumulate(probabilities[order])
    return np.asarray(probabilities, np.float32)


def _density(at: Floats, sample: Floats, bandwidth: float) -> Floats:
    gaps = (at[:, None] - sample) / bandwidth
    return np.asarray(np.exp(-gaps * gaps / 2).mean(1) / (bandwidth * np.sqrt(2 * np.pi)))


def weighted_quantiles(values: Floats, weights: ArrayLike, shares: ArrayLike) -> Floats:
    """Returns the values below which these shares of the weight lie, by interpolation."""
    order = values.argsort()
    return _ordered_quantiles(values[order], np.asarray(weights)[order], shares)


def _ordered_quantiles(values: Floats, weights: Floats, shares: ArrayLike) -> Floats:
    totals = weights.cumsum()
    below = (totals - weights / 2) / totals[-1]
    return np.asarray(np.interp(np.asarray(shares), below, values), np.float32)


def false_discovery_rates(linear: Floats, watched: int) -> tuple[Floats, Indices]:
    """Returns each row's q-value as an alias, and the reference class that it matches best.

    A q-value is the share of mistakes, were the row and all likelier ones called aliases. This is
    Benjamini and Hochberg's procedure. The tail of strangers' scores is an exponential, extended
    from the middle of the rows, which a tenth of aliases hardly moves.
    """
    low, middle, high = np.sort(linear.T)[:, (len(linear) * np.array(_ONE_SIGMA)).astype(int)].T
    classes = references(watched, linear.shape[1])
    table = normalised(sharpen((linear - middle) / ((high - low) / 2 + np.float32(1e-9))))
    best_of_all, best = table[:, :classes].max(1), table[:, :watched].max(1)
    order, above = np.argsort(-best), 1 - np.array(_BODY)
    mistakes = np.ones(len(best))
    for _ in range(_ROUNDS):
        middle, high = np.quantile(best_of_all[mistakes >= _DOUBTFUL_FDR], _BODY)
        steps = (best[order] - middle) / max(high - middle, LEAST_SCALE)
        shares = above[0] * (above[1] / above[0]) ** steps.clip(0) * watched / classes
        ratios = np.where(steps > 0, shares, 1) * len(best) / np.arange(1, len(best) + 1)
        mistakes[order] = np.minimum.accumulate(ratios[::-1])[::-1]
        mistakes[order[int(len(order) * _MOST_ALIASES) :]] = 1
    return mistakes.astype(np.float32), table[:, :classes].argmax(1)
