"""PrefixSpan with Ishikawa et al.'s limits: patterns of three items or more, with one short gap.

The packaged miners cannot limit the number of gaps.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

Pattern = tuple[str, ...]
_Place = tuple[int, int, bool]  # a sequence, where its match goes on, and whether it had its gap

LEAST_SUPPORT = 5
SHORTEST = 3
LONGEST = 6  # else a sentence posted five times gives patterns by the thousand


def mine(sequences: Sequence[Sequence[str]]) -> dict[Pattern, set[int]]:
    """Find each frequent pattern, with the sequences that hold it."""
    return dict(_grown(sequences, lambda pattern, holders: len(holders) >= LEAST_SUPPORT))


def find(sequences: Sequence[Sequence[str]], mined: Sequence[Pattern]) -> dict[Pattern, set[int]]:
    """Find which of the mined patterns occur, with the sequences that hold them."""
    prefixes = {pattern[:size] for pattern in mined for size in range(1, len(pattern) + 1)}
    return dict(_grown(sequences, lambda pattern, holders: pattern in prefixes))


def _grown(
    sequences: Sequence[Sequence[str]], keep: Callable[[Pattern, set[int]], bool]
) -> Iterator[tuple[Pattern, set[int]]]:
    starts = [(n, at, False) for n, items in enumerate(sequences) for at in range(len(items))]
    waiting: list[tuple[Pattern, list[_Place]]] = [((), starts)]
    while waiting:
        prefix, places = waiting.pop()
        for item, onward in _project(sequences, places, may_skip=bool(prefix)).items():
            pattern, holders = (*prefix, item), {place[0] for place in onward}
            if not keep(pattern, holders):
                continue
            if len(pattern) >= SHORTEST:
                yield pattern, holders
            if len(pattern) < LONGEST:
                waiting.append((pattern, onward))


def _project(
    sequences: Sequence[Sequence[str]], places: list[_Place], may_skip: bool
) -> dict[str, list[_Place]]:
    onward = defaultdict(list)
    for number, at, gapped in places:
        items = sequences[number]
        if at < len(items):
            onward[items[at]].append((number, at + 1, gapped))
        if may_skip and not gapped and at + 1 < len(items):
            onward[items[at + 1]].append((number, at + 2, True))
    return onward
