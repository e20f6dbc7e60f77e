"""Update points: the counts of live records, since the input began, at which the model learns.

They depend on the input alone, so a backlog cannot outrun learning and a replay repeats it.
"""

import math

# While the cohort fills. On the development cases, points twice as close caught no more.
_EARLY_POINTS = (0, 512, 2048, 8192, 32_768)
# Each takes longer than all the posts before it, so only a model that lacks an author or imported
# strangers learns at these. For others, at a rate of 1%, seven cases then catch 0.629 of aliases
# with 160 false alerts, against 0.623 with 147.
OPTIONAL_POINTS = (512, 2048, 32_768)
_GAP = 1 << 18  # later, an update takes about as long as 40,000 posts


def next_update_point(position: int) -> int:
    """Returns the first update point at or after a position."""
    early = (point for point in _EARLY_POINTS if point >= position)
    return next(early, math.ceil(position / _GAP) * _GAP)
