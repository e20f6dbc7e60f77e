"""Keeps one writer's many accounts from passing for a community in the cohort.

Both are tight clusters, and tightness does not tell them apart. Split halves do: in a community,
an account's earlier and later posts agree more than two members do. By one writer, they barely do.
"""

import numpy as np
from scipy.cluster.hierarchy import linkage, to_tree

from samehand.models.compiled import Floats, Indices
from samehand.models.likeness.chance import Values

_SIZES = range(5, 101)  # fewer are passed over as an account's nearest anyway
# Chosen on crews and minority communities planted in tweets-en, chat-ja and irc-threads, as
# `benchmarks/likeness.py planted` does. "Usual" is how well the median account's halves agree.
_ALIKE = 0.75  # members agree by this share of the usual
_WEAKEST = 0.75  # and each of them by this share of their mean
# The most that an account's halves agree beyond that, by its posts. In communities it is 0.2 at 20.
_POSTS, _DISTINCT = (5, 10, 20), (-0.1, 0, 0.1)
_OUTSIDERS, _APART = 3, (0.65, 0.4)  # the nearest agree by under this share of usual, or of members


def spare_accounts(halves: Floats, posts: Indices, penalty: float) -> Indices:
    """Returns all but the first account of each cluster that is by one writer.

    `halves` is the Gram matrix of each account's earlier and later posts, in turn.
    """
    size = len(posts)
    precision = np.linalg.inv(halves.astype(float) + penalty * np.eye(2 * size))
    distances = 1 + _by_account(precision)

    def agreement(accounts: Indices) -> Values:
        """Their halves' cosines, as whitened by all other accounts."""
        rows = (2 * accounts[:, None] + np.arange(2)).ravel()
        left_out = np.linalg.inv(precision[np.ix_(rows, rows)])
        return _by_account(left_out - penalty * np.eye(len(rows)))

    usual = max(np.median([agreement(one) for one in np.arange(size)[:, None]]), 1e-3)

    def is_one_writer(members: Indices) -> bool:
        count, order = len(members), np.argsort(distances[members].mean(0))
        cosines = agreement(np.append(members, order[~np.isin(order, members)][:_OUTSIDERS]))
        inside, outside = cosines[:count, :count], cosines[:count, count:].mean()
        each = (inside.sum(1) - inside.diagonal()) / (count - 1)
        within, between = inside.diagonal().mean(), each.mean()
        if between <= _ALIKE * usual:
            return False
        distinct = np.interp(np.median(posts[members]), _POSTS, _DISTINCT)
        distinct *= min(between / usual, 1) ** 2  # loose clusters also arise by chance
        return bool(
            each.min() > _WEAKEST * between
            and within - between < distinct * (1 - between)
            and outside < np.multiply(_APART, (usual, between)).max()
        )

    spare = np.zeros(size, np.bool_)
    clusters = [to_tree(linkage(distances[np.triu_indices(size, 1)], "average"))]
    while clusters:
        cluster = clusters.pop()
        is_candidate = cluster.count in _SIZES and cluster.count <= size // 2
        if is_candidate and is_one_writer(members := np.sort(cluster.pre_order())):
            spare[members[1:]] = True
        elif cluster.count > _SIZES.start:
            clusters += cluster.left, cluster.right
    return np.flatnonzero(spare)


def _by_account(products: Values) -> Values:
    """The mean cosine of two accounts' halves, and on the diagonal that of an account's own two."""
    lengths = np.sqrt(np.maximum(products.diagonal(), 1e-9))
    cosines = products / lengths / lengths[:, None]
    means = cosines.reshape(len(cosines) // 2, 2, -1, 2).mean((1, 3))
    np.fill_diagonal(means, cosines.diagonal(1)[::2])
    return np.asarray(means)
