"""Update points: the counts of live records, since the input began, at which the model learns.

They depend on the input alone, so a backlog cannot outrun learning and a replay repeats it.
"""

import math

# Only a model that lacks an author or imported strangers learns here: it takes as long as all the
# posts before it. With imported strangers, seven cases caught 0.401 with it and 0.408 without, at
# 14 and 15 false alerts. With none, it cut four cases' false alerts from 23 to 16.
OPTIONAL_POINT = 32_768
# While the cohort fills. On the development cases, points twice as close caught no more.
_EARLY_POINTS = (0, 512, 2048, 8192, OPTIONAL_POINT)
_GAP = 1 << 18  # later, an update takes about as long as 40,000 posts


def next_update_point(position: int) -> int:
    """Returns the first update point at or after a position."""
    early = (point for point in _EARLY_POINTS if point >= position)
    return next(early, math.ceil(position / _GAP) * _GAP)
