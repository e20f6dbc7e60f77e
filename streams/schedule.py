"""Update points: the counts of live records, since the input began, at which the model learns.

They depend on the input alone, so a backlog cannot outrun learning and a replay repeats it.
"""

_FIRST_GAP = 512
_GROWTH = 4  # of the count: on the development cases 1.5 and 2 caught as many, and took longer
_LONGEST_GAP = 1 << 18


def next_update_point(position: int) -> int:
    """Returns the first update point at or after a position."""
    point = 0
    while point < position:
        point += min(max(point * (_GROWTH - 1), _FIRST_GAP), _LONGEST_GAP)
    return point
