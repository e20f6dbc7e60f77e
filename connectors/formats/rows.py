"""Records that have the same keys, read a column at a time, which is several times faster."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import repeat
from operator import itemgetter
from typing import Any

from samehand.connectors.formats.common import FAULTS
from samehand.connectors.formats.fields import value_at


class Rows:
    """So many records. `column` returns the values under one key, and is asked once for each."""

    def __init__(self, size: int, column: Callable[[str], list[Any]]) -> None:
        self.size = size
        self.column = cache(column)

    @classmethod
    def of(cls, records: Sequence[dict[str, Any]]) -> "Rows":
        """Return the rows of objects that all have the same keys."""
        return cls(len(records), lambda key: [*map(itemgetter(key), records)])

    def at(self, key: str, *steps: str) -> list[Any]:
        """Return each record's value at a path, or None where the path ends early."""
        values = self.column(key)
        if steps and values[0] is values[-1] and values.count(values[0]) == self.size:
            return [value_at(values[0], *steps)] * self.size  # they share an envelope
        for step in steps:
            try:
                values = [*map(dict.get, values, repeat(step))]
            except TypeError:
                values = [value_at(one, step) if one else None for one in values]
        return values

    def select(self, places: Sequence[int]) -> "Rows":
        """Return some of the rows."""
        return Rows(len(places), lambda key: [*map(self.column(key).__getitem__, places)])


def map_cells(
    convert: Callable[..., Any], *columns: Iterable[Any], faulty: set[int] | None = None
) -> list[Any]:
    """Map over columns. A row that raises one of FAULTS gives None; its index joins `faulty`."""
    results: list[Any] = []
    rest = map(convert, *columns)
    while True:
        try:
            results += rest
        except FAULTS:
            if faulty is not None:
                faulty.add(len(results))
            results.append(None)
        else:
            return results


def where(test: Callable[[Any], object], column: Sequence[Any]) -> list[int]:
    """Return the indices of the cells that pass a test, trying each distinct value first."""
    try:
        if not any(map(test, set(column))):
            return []
    except TypeError:  # the cells are objects or lists
        pass
    return [index for index, cell in enumerate(column) if test(cell)]
