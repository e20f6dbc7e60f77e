"""Finds the supposed strangers who are in fact aliases, and would set thresholds too high."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from samehand.models.compiled import Flags, Floats
from samehand.models.detection.score_norm import normalised, references, sharpen
from samehand.models.schema.ledger import Role

_ROUNDS = 3
_DOUBTFUL = 0.3
_MISTAKES = 0.05  # the share of suspected aliases that may be strangers after all
_CERTAIN = 0.003  # the same, to leave a known account out of the thresholds
_LIKELIEST_SHARE = 0.2


class Contamination(NamedTuple):
    """What to do with each class of a fit."""

    unlearned: Flags  # it is taken out of the models
    aliases: Flags  # it is left out of the thresholds


def find_aliases(scores: Floats, class_roles: Sequence[Role]) -> Contamination:
    """Finds the classes that seem to be a watched author, from their held-out scores for all.

    An account cannot match while it is a class of its own. So of the live accounts that were
    borrowed, the likeliest are unlearned too, though they still count as strangers.
    """
    roles, watched = np.array(class_roles), class_roles.count("watched")
    np.fill_diagonal(scores, np.median(scores, axis=0))
    borrowed = roles == "cohort"
    doubt = np.where(roles == "negative", 1, suspicion(scores, watched))
    likeness = ((scores - scores.mean(0)) / (scores.std(0) + 1e-9))[:, :watched].max(1)
    likeliest = np.argsort(-likeness[borrowed])[: int(_LIKELIEST_SHARE * borrowed.sum())]
    unlearned = doubt < _MISTAKES
    unlearned[np.flatnonzero(borrowed)[likeliest]] = True
    aliases = np.asarray(doubt < np.where(borrowed, _MISTAKES, _CERTAIN))
    return Contamination(unlearned & (roles != "watched"), aliases)


def suspicion(linear: Floats, watched: int) -> Floats:
    """For each row of scores: the share of mistakes, were it and all likelier taken for aliases.

    This is Benjamini and Hochberg's false discovery rate. The tail of strangers' heights is
    extended from the middle of the rows, which a tenth of aliases hardly moves.
    """
    low, middle, high = np.quantile(linear, [0.16, 0.5, 0.84], axis=0).astype(np.float32)
    classes = references(watched, linear.shape[1])
    table = normalised(sharpen((linear - middle) / ((high - low) / 2 + 1e-9)))
    best_of_all, best = table[:, :classes].max(1), table[:, :watched].max(1)
    order = np.argsort(-best)
    mistakes = np.ones(len(best))
    for _ in range(_ROUNDS):
        middle, high = np.quantile(best_of_all[mistakes >= _DOUBTFUL], [0.5, 0.8])
        steps = (best[order] - middle) / max(high - middle, 0.01)
        shares = np.where(steps > 0, 0.5 * 0.4 ** steps.clip(0) * watched / classes, 1)
        ratios = shares * len(best) / np.arange(1, len(best) + 1)
        mistakes[order] = np.minimum.accumulate(ratios[::-1])[::-1]
        mistakes[order[len(order) // 3 :]] = 1
    return mistakes.astype(np.float32)
