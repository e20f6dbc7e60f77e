"""Update points: the counts of live records, since the input began, at which the model learns.

They depend on the input alone, so a backlog cannot outrun learning and a replay repeats it.
"""

_FIRST_GAP = 512  # then the count doubles, so that a cold start learns often
_LONGEST_GAP = 1 << 18


def next_update_point(position: int) -> int:
    """Returns the first update point at or after a position."""
    point = 0
    while point < position:
        point += min(max(point, _FIRST_GAP), _LONGEST_GAP)
    return point
