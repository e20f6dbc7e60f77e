"""Finds siblings in the background: accounts that one writer made, as in a sockpuppet farm.

Look-alikes also cluster, but each is more like itself than like the others. Siblings' windows
agree across accounts about as well as within one.
"""

from collections.abc import Iterator
from math import comb

import numpy as np

from samehand.models.compiled import Floats, Indices
from samehand.models.detection.calibration import MIN_STRANGERS
from samehand.models.scorers.dual import DualSolution

# Chosen on backgrounds that 20 to 160 writers of chat-ja or tweets-en wrote, and on those of
# chat-ja, forum-zh and irc-en in which no two accounts are known to share a writer.
_AGREEMENT = 0.4  # of that within accounts: siblings have about 0.8, and look-alikes 0.4
_ERRORS = 2  # standard errors by which a group must exceed that
_FEWEST = 4  # accounts in a group; with 3, more groups were chance
# Chance groups up to 0.3 of the accounts, and heeding such groups cost a tenth of the catches.
# Siblings who are under half of a sample make a match seem up to about twice as rare.
_LEAST_SHARE = 0.5


def find_siblings(solution: DualSolution, languages: Indices) -> Indices:
    """Returns each account's group of siblings, or -1. Every writer must be a class, in order."""
    agreement, groups = _agreement(solution), np.full(len(languages), -1)
    for language in np.unique(languages):
        if len(accounts := np.flatnonzero(languages == language)) >= MIN_STRANGERS:
            found = _groups(agreement[np.ix_(accounts, accounts)])
            if np.mean(found >= 0) >= _LEAST_SHARE:
                groups[accounts] = np.where(found >= 0, accounts[found], -1)
    return groups


def _groups(agreement: Floats) -> Indices:
    """Names, by one member, the largest clusters whose accounts agree well enough.

    None has over half of the accounts, so that some classes remain to normalise over.
    """
    low, usual = np.nanquantile(agreement, (0.16, 0.5))  # a standard deviation apart
    agreement = agreement - usual  # what merely sharing a language gives
    groups = np.full(len(agreement), -1)
    for members, between in _clusters(agreement):
        if _FEWEST <= len(members) <= len(groups) / 2:
            within = agreement.diagonal()[members]
            least = between - _ERRORS * (usual - low) / len(members) ** 0.5
            if least * np.isfinite(within).sum() > _AGREEMENT * np.nansum(within):
                groups[members] = members[0]
    return groups


def _clusters(agreement: Floats) -> Iterator[tuple[list[int], float]]:
    """Yields the clusters of average linkage, each with its members' mean agreement.

    SciPy has this, but takes ten times as long to import as this does to run.
    """
    size, means = len(agreement), agreement.copy()
    np.fill_diagonal(means, -np.inf)
    members, sums = [[at] for at in range(size)], [0.0] * size
    while (mean := means.item(best := means.argmax().item())) > 0:
        kept, gone = divmod(best, size)
        left, right = len(members[kept]), len(members[gone])
        means[kept] = means[:, kept] = (left * means[kept] + right * means[gone]) / (left + right)
        means[gone] = means[:, gone] = -np.inf
        members[kept] = members[kept] + members[gone]
        sums[kept] += sums[gone] + mean * left * right
        yield members[kept], sums[kept] / comb(left + right, 2)


def _agreement(solution: DualSolution) -> Floats:
    """The mean partial correlation of two accounts' windows, and on the diagonal of one's own.

    That is NaN for an account with one window. All are read from the inverse Gram matrix, whose
    blocks the duals have already summed.
    """
    learned = solution.learned.astype(np.float32)
    windows, traces = learned.sum(1), np.einsum("wii,wi->w", solution.blocks, learned)
    sums = np.vecmat(learned, solution.duals[solution.rows]) * np.sqrt(windows)
    pairs, scales = np.outer(windows, windows) - np.diag(windows), np.sqrt(traces / windows)
    means = (np.diag(traces) - sums) / pairs.clip(1) / np.outer(scales, scales)
    return np.where(pairs > 0, means, np.nan)
