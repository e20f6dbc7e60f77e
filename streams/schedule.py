"""Update points: the counts of live records, since the input began, at which the model learns.

They depend on the input alone, so a backlog cannot outrun learning and a replay repeats it.
"""

import math

# Only a model that lacks an author, or imported strangers, learns here. For any other, the update
# takes as long as all the posts before it, and on seven cases it changed catches from 0.408 to 0.401
# and false alerts from 15 to 14. With no imported strangers, it cut those from 23 to 16 on four.
OPTIONAL_POINT = 32_768
# While the cohort fills. On the development cases, points twice as close caught no more.
_EARLY_POINTS = (0, 512, 2048, 8192, OPTIONAL_POINT)
_GAP = 1 << 18  # later, an update takes about as long as 40,000 posts


def next_update_point(position: int) -> int:
    """Returns the first update point at or after a position."""
    early = (point for point in _EARLY_POINTS if point >= position)
    return next(early, math.ceil(position / _GAP) * _GAP)
