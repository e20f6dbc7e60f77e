"""The contamination filter: finds aliases among the strangers, who would raise thresholds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from samehand.models.compiled import Flags, Floats, Indices, kernel, step
from samehand.models.detection.score_norm import normalised, quantiles, references, sharpen
from samehand.models.schema.ledger import Role

# Set on the development cases (models/params.py), where 4% to 10% of live accounts are aliases.
_ROUNDS = 3  # of refitting the null distribution without the accounts under `_DOUBTFUL_FDR`
_DOUBTFUL_FDR = 0.3
_UNLEARNED_FDR = 0.05
_CERTAIN_FDR = 0.003  # to doubt that an account of the history is a stranger
_FITTED_QUANTILES = np.array([0.5, 0.95])  # (0.5, 0.9) caught fewer, with as many false alerts
_GUMBEL_QUANTILES = -np.log(-np.log(_FITTED_QUANTILES))  # those of the standard distribution
# Aliases' scores are in units of the median stranger's.
_BANDWIDTH = 0.18  # 0.3 caught 0.02 fewer
_VAGUE_ALIASES = np.linspace(1.25, 2.8, 20, dtype=np.float32)  # the range of the cases' aliases
# Known aliases are scored on less history than true ones. Where history is short they score far
# lower, so this share of the density is vague. A half caught 0.05 fewer on the cases.
_VAGUE_SHARE = 0.15
_LEAST_DENSITY = 2e-3  # of aliases above the median, so that no lone outlier sets the tail
_FIRST_GUESS = 0.1  # of the share of aliases: the most in any case. From below, EM can stop short
_FIRST_PROBABILITIES = 0.1, 0.99  # of a stranger, in that share and out of it; 0 and 1 stick
_EM_STEPS = 20  # bounds time

_ONE_SIGMA = (0.16, 0.5, 0.84)  # quantiles of a normal distribution
_BODY = (0.5, 0.8)  # quantiles of best scores that lie below a tenth of aliases
_MOST_ALIASES = 1 / 3  # of the rows; with more, the body would not be strangers'
LEAST_SCALE = 0.01  # of scores; it only guards against a sample whose scores are all equal

_Doubles = NDArray[np.float64]
_Sample = tuple[_Doubles, _Doubles, Indices]  # values, their weights, and their rising order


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
    everyone = np.concatenate([known, live], dtype=float)
    middle, high = quantiles(everyone, (0.5, 1 - _FIRST_GUESS)).tolist()
    middle = max(middle, LEAST_SCALE)
    alias_density = vague = _density(live, middle * _VAGUE_ALIASES, middle * _BANDWIDTH)
    if len(aliases):
        alias_density = _density(live, aliases, middle * _BANDWIDTH)
        alias_density += _VAGUE_SHARE * (vague - alias_density)
    alias_density += _LEAST_DENSITY / middle * (live > middle)
    first = np.where(live > high, *_FIRST_PROBABILITIES)
    weights = np.append(np.full(len(known), weight), first)
    _fit_mixture((everyone, weights, everyone.argsort()), alias_density.astype(float))
    return weights[len(known) :].astype(np.float32)


@kernel
def _fit_mixture(everyone: _Sample, alias_density: _Doubles) -> None:
    """Runs EM. The live accounts come last, and their weights are the probabilities."""
    (scores, weights, order), count = everyone, len(alias_density)
    known = len(scores) - count
    for _ in range(_EM_STEPS):
        low = _quantile(everyone, _FITTED_QUANTILES[0])
        high = _quantile(everyone, _FITTED_QUANTILES[1])
        scale = max(high - low, LEAST_SCALE) / (_GUMBEL_QUANTILES[1] - _GUMBEL_QUANTILES[0])
        share, least = 0.0, 1.0
        for at in range(known, len(scores)):
            share += weights[at] / count
        for at in order:
            if at >= known:
                tail = np.exp(-max((scores[at] - low) / scale + _GUMBEL_QUANTILES[0], 0.0))
                density = share * tail * np.exp(-tail) / scale
                others = (1 - share) * alias_density[at - known] + 1e-30
                # Known aliases are scored on less history, so a true one may score above them all.
                least = weights[at] = min(least, density / (density + others))


def _density(at: Floats, sample: Floats, bandwidth: float) -> Floats:
    gaps = (at[:, None] - sample) / bandwidth
    return np.asarray(np.exp(-gaps * gaps / 2).mean(1) / (bandwidth * np.sqrt(2 * np.pi)))


def weighted_quantiles(values: Floats, weights: ArrayLike, shares: ArrayLike) -> Floats:
    """Returns the values below which these shares of the weight lie, by interpolation."""
    sample = values.astype(float), np.asarray(weights, float), values.argsort()
    _quantiles(sample, found := np.array(shares, float, ndmin=1))
    return found.astype(np.float32).reshape(np.shape(shares))


@kernel
def _quantiles(sample: _Sample, shares: _Doubles) -> None:
    for at in range(len(shares)):
        shares[at] = _quantile(sample, shares[at])


@step
def _quantile(sample: _Sample, share: float) -> float:
    """Interpolates between values, each placed at the middle of its weight."""
    (values, weights, order), wanted = sample, 0.0
    for at in range(len(weights)):
        wanted += share * weights[at]
    last, last_place, below = values[order[0]], -1.0, 0.0
    for at in order:
        place = below + weights[at] / 2
        if place > wanted:
            return float(last + (values[at] - last) * (wanted - last_place) / (place - last_place))
        last, last_place, below = values[at], place, below + weights[at]
    return float(last)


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
        middle, high = quantiles(best_of_all[mistakes >= _DOUBTFUL_FDR], _BODY)
        steps = (best[order] - middle) / max(high - middle, LEAST_SCALE)
        shares = above[0] * (above[1] / above[0]) ** steps.clip(0) * watched / classes
        ratios = np.where(steps > 0, shares, 1) * len(best) / np.arange(1, len(best) + 1)
        mistakes[order] = np.minimum.accumulate(ratios[::-1])[::-1]
        mistakes[order[int(len(order) * _MOST_ALIASES) :]] = 1
    return mistakes.astype(np.float32), table[:, :classes].argmax(1)
