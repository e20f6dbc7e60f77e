"""Makes accounts that share a writer with the background calibrate as a new writer's would.

Such an account scores high for its siblings' classes, so no author stands out for it. Its siblings
also widen the spread of any author whom it resembles. A new writer has neither cover, and would
pass thresholds that were set on such accounts far too often.
"""

from dataclasses import replace

import numpy as np

from samehand.models.compiled import Indices
from samehand.models.detection.half_precision import halved, widened
from samehand.models.detection.held_out import HeldOutScores
from samehand.models.detection.score_norm import Layout, across

_JOINING = 3.5  # standard errors of an account's mean score for a group; 3 did as well


def grouped(
    rows: HeldOutScores, layout: Layout, writers: Indices, siblings: Indices
) -> HeldOutScores:
    """Returns the rows with their `groups` set, and their scores for their siblings hidden.

    `writers` and `siblings` give each class's account, and its group or -1. An account that has
    no class joins the group, if any, for which its longest stretch scores well above chance.
    """
    names = np.unique(siblings[siblings >= 0])
    if not (len(names) and len(rows)):
        return rows
    order, scores = np.argsort(-rows.sizes, kind="stable"), widened(rows.scores)
    accounts, longest = np.unique(rows.writers[order], return_index=True)
    members = (siblings[layout.watched :, None] == names).astype(np.float32)
    likeness = across(scores[order[longest], layout.watched : layout.classes]) @ members
    likeness /= np.sqrt(members.sum(0))
    joined = np.where(likeness.max(1) > _JOINING, names[likeness.argmax(1)], -1)
    _, learned, classes = np.intersect1d(accounts, writers, return_indices=True)
    joined[learned] = siblings[classes]

    groups = joined[accounts.searchsorted(rows.writers)]
    hidden = (groups[:, None] == siblings) & (siblings >= 0)
    for part in layout.split(scores).values():
        own = hidden[:, : part.shape[1]]
        np.copyto(part, part.mean(1, keepdims=True, where=~own), where=own)
    return replace(rows, groups=np.where(groups >= 0, groups, rows.writers), scores=halved(scores))
