"""The contamination filter: finds aliases among the strangers, who would raise thresholds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from samehand.models.compiled import Flags, Floats
from samehand.models.detection.score_norm import normalised, references, sharpen
from samehand.models.schema.ledger import Role

# Set on the development cases (models/params.py), where 4% to 10% of live accounts are aliases.
_ROUNDS = 3  # of refitting the null distribution without the accounts under `_DOUBTFUL_FDR`
_DOUBTFUL_FDR = 0.3
_UNLEARNED_FDR = 0.05
_CERTAIN_FDR = 0.003  # to leave an account of the history out of the thresholds
_FITTED_QUANTILES = np.array([0.5, 0.95])  # (0.5, 0.9) caught 0.03 fewer at the default rate
_BANDWIDTH = 0.4  # 0.7 caught 0.02 fewer
_LEAST_DENSITY = 1e-3  # of aliases above the median, so that no lone outlier sets the tail
_VAGUE_ALIASES = np.linspace(0.5, 4, 20)  # above the median stranger: the cases' aliases' range
_FIRST_GUESS = 0.1  # of the share of aliases; from below, EM can stop short of it
_EM_STEPS = 20


class Contamination(NamedTuple):
    """What to do with each class of a fit."""

    unlearned: Flags  # it is taken out of the models
    aliases: Flags  # it is left out of the thresholds


def find_aliases(scores: Floats, class_roles: Sequence[Role]) -> Contamination:
    """Finds the writers who seem to be a watched author, from their held-out scores by class."""
    roles = np.array(class_roles)
    np.fill_diagonal(scores, np.median(scores, axis=0))
    rates = false_discovery_rates(scores, class_roles.count("watched"))
    rates[roles == "negative"] = 1
    aliases = rates < np.where(roles == "cohort", _UNLEARNED_FDR, _CERTAIN_FDR)
    return Contamination((rates < _UNLEARNED_FDR) & (roles != "watched"), aliases)


def stranger_probabilities(live: Floats, known: Floats, weight: float, aliases: Floats) -> Floats:
    """Returns the probability that each live account is a stranger, from its best score.

    This is the local false discovery rate of a two-group mixture, fitted by EM. A stranger's score
    is the best of many, so it follows a Gumbel distribution. Two middle quantiles fix that, of the
    live strangers and of `known` ones who each have this `weight`. An alias's score follows a
    kernel density over those of known `aliases`, if there are any.
    """
    everyone, weights = np.append(known, live), np.full(len(known), weight)
    middle, order = np.median(everyone), live.argsort()
    gaps = (live[:, None] - (aliases if len(aliases) else middle + _VAGUE_ALIASES)) / _BANDWIDTH
    kernels = np.exp(-gaps * gaps / 2) / (_BANDWIDTH * np.sqrt(2 * np.pi))
    alias_density = kernels.mean(1) + _LEAST_DENSITY * (live > middle)
    probabilities = np.where(live > np.quantile(everyone, 1 - _FIRST_GUESS), 0.1, 0.99)
    standard = -np.log(-np.log(_FITTED_QUANTILES))
    for _ in range(_EM_STEPS):
        low, high = weighted_quantiles(
            everyone, np.append(weights, probabilities), _FITTED_QUANTILES
        )
        scale, share = max(high - low, 0.01) / (standard[1] - standard[0]), probabilities.mean()
        z = ((live - low) / scale + standard[0]).clip(0)
        density = share * np.exp(-z - np.exp(-z)) / scale
        probabilities = density / (density + (1 - share) * alias_density + 1e-30)
        # Known aliases are scored on less history, so a true one may score above them all.
        probabilities[order] = np.minimum.accumulate(probabilities[order])
    return np.asarray(probabilities, np.float32)


def weighted_quantiles(values: Floats, weights: ArrayLike, shares: ArrayLike) -> Floats:
    """Returns the values below which these shares of the weight lie, by interpolation."""
    order = values.argsort()
    ordered = np.asarray(weights)[order]
    below = (ordered.cumsum() - ordered / 2) / ordered.sum()
    return np.asarray(np.interp(np.asarray(shares), below, values[order]), np.float32)


def false_discovery_rates(linear: Floats, watched: int) -> Floats:
    """Returns each row's q-value: the share of mistakes, were it and all likelier called aliases.

    This is Benjamini and Hochberg's procedure. The tail of strangers' scores is extended from the
    middle of the rows, which a tenth of aliases hardly moves.
    """
    low, middle, high = np.quantile(linear, [0.16, 0.5, 0.84], axis=0).astype(np.float32)
    classes = references(watched, linear.shape[1])
    table = normalised(sharpen((linear - middle) / ((high - low) / 2 + 1e-9)))
    best_of_all, best = table[:, :classes].max(1), table[:, :watched].max(1)
    order = np.argsort(-best)
    mistakes = np.ones(len(best))
    for _ in range(_ROUNDS):
        middle, high = np.quantile(best_of_all[mistakes >= _DOUBTFUL_FDR], [0.5, 0.8])
        steps = (best[order] - middle) / max(high - middle, 0.01)
        shares = np.where(steps > 0, 0.5 * 0.4 ** steps.clip(0) * watched / classes, 1)
        ratios = shares * len(best) / np.arange(1, len(best) + 1)
        mistakes[order] = np.minimum.accumulate(ratios[::-1])[::-1]
        mistakes[order[len(order) // 3 :]] = 1
    return mistakes.astype(np.float32)
