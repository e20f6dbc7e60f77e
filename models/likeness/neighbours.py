"""Each account's nearest by sketch, in time that grows linearly with the accounts.

This is an inverted-file index. Accounts are put in cells by k-means on their leading principal
components, and each is compared with a fixed number of others, in the cells nearest to it.
"""

from collections.abc import Callable

import numpy as np

from samehand.models.compiled import Floats, Indices
from samehand.models.likeness.chance import NEAREST
from samehand.models.likeness.sketches import (
    Cells,
    Sketches,
    components,
    judged,
    keep_nearest,
    on_threads,
)
from samehand.models.schema.likeness import NO_SCORE

# These bound time. On the forum cases, comparing 8% of pairs finds over 90% of the best hundred.
COMPARED = 8192  # with each account. Among fewer, all pairs are compared.
_CELL, _MOST_CELLS = 128, 2048  # accounts in a cell on average, until there are so many cells
_ROUNDS = 3  # of k-means
_AT_ONCE = 2048


def neighbours(
    sketches: Sketches, progress: Callable[[int], None] = lambda done: None
) -> tuple[Indices, Indices, Floats]:
    """Returns the judged rows, and for each its nearest rows with their estimates, best first.

    Where there are too few, the estimates are padded with `NO_SCORE`.
    """
    rows = judged(sketches)
    nearest = np.zeros((len(rows), NEAREST), np.intp)
    scores = np.full(nearest.shape, NO_SCORE, np.float32)
    if not len(rows):
        return rows, nearest, scores
    points = components(sketches)[rows].astype(np.float32)
    points = _unit((points - points.mean(0)) / (points.std(0) + 1e-6))
    order, bounds = _clustered(points)
    rows, points = rows[order], points[order]
    centres = _unit(np.add.reduceat(points, bounds[:-1]))

    def search(start: int) -> int:
        part = slice(start, start + _AT_ONCE)
        cells = Cells(rows, bounds, _probes(points[part] @ centres.T, np.diff(bounds)))
        keep_nearest(sketches, rows[part], cells, (nearest[part], scores[part]))
        return start

    for done in on_threads(search, range(0, len(rows), _AT_ONCE)):
        progress(done)
    return rows, nearest, scores


def _clustered(points: Floats) -> tuple[Indices, Indices]:
    """An order of the points in which each cell's are together, and the cells' bounds."""
    count = min(len(points) // _CELL + 1, _MOST_CELLS)
    centres = np.random.default_rng(0).choice(points, count, replace=False)
    for _ in range(_ROUNDS):
        parts = np.array_split(points, len(points) // _AT_ONCE + 1)
        homes = np.concatenate([(part @ centres.T).argmax(1) for part in parts])
        centres = np.zeros_like(centres)
        np.add.at(centres, homes, points)
        centres = _unit(centres)
    order = np.argsort(homes, kind="stable")
    # A crowd of identical accounts is cut up, or it would be one cell too large to probe.
    within = np.arange(len(order)) - homes[order].searchsorted(homes[order])
    return order, np.append(np.flatnonzero(within % (COMPARED // 4) == 0), len(order))


def _probes(closeness: Floats, sizes: Indices) -> Indices:
    """Pairs of a cell and an account, for each account's closest cells up to its allowance."""
    closest = np.argsort(-closeness, axis=1)
    probed = np.empty(closest.shape, np.bool_)
    np.put_along_axis(probed, closest, sizes[closest].cumsum(1) <= COMPARED, 1)
    return np.ascontiguousarray(np.argwhere(probed.T))


def _unit(points: Floats) -> Floats:
    return np.asarray(points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-6))
