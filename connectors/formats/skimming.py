"""Decodes only those parts of JSON lines that are read. Most of an export's fields are not."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, TypedDict

import msgspec

from samehand.connectors.formats.columns import Path
from samehand.connectors.formats.rows import Rows, map_cells

# Python refuses a number of over 4,300 digits. One shows as a run among every 64th byte.
_STRIDE, _LONG_NUMBER = 64, b"0" * 64
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_NOT_AN_OBJECT = list[Any] | str | int | float | bool | None


def hides_faults(lines: Sequence[bytes]) -> bool:
    """Say whether lines may have a fault that msgspec misses in a value that it skips."""
    content = b"".join(lines)
    try:
        content.decode()
    except UnicodeDecodeError:
        return True
    return _LONG_NUMBER in content[::_STRIDE].translate(_DIGITS_AS_ZEROS)


class Skimmer:
    """Decodes the lines that have just the keys of `example`, for the values at `paths`."""

    def __init__(self, example: dict[str, Any], paths: Sequence[Path]) -> None:
        self._names = {key: f"key{place}" for place, key in enumerate(example)}
        fields = [
            (name, _type_for(example[key], _below(key, paths))) for key, name in self._names.items()
        ]
        rename = {name: key for key, name in self._names.items()}
        line = msgspec.defstruct(
            "Line", fields, rename=rename, forbid_unknown_fields=True, gc=False
        )
        self._decode = msgspec.json.Decoder(line).decode

    def rows(self, lines: Sequence[bytes]) -> tuple[Rows, list[int]]:
        """Return the rows of the lines that fit, and the indices of the others."""
        others: set[int] = set()
        found = map_cells(self._decode, lines, faulty=others)
        found = [*filter(None, found)] if others else found
        rows = Rows(len(found), lambda key: [*map(attrgetter(self._names[key]), found)])
        return rows, sorted(others)


def _below(key: str, paths: Iterable[Path]) -> list[Path]:
    """What is left of the paths that start at this key."""
    return [path[1:] for path in paths if path[0] == key]


def _type_for(example: Any, paths: Sequence[Path]) -> Any:
    """The type that decodes as little of such a value as these paths inside it need."""
    if not paths:  # Raw skips a value, but is itself an object to make, unlike null or a flag
        return msgspec.Raw if type(example) in (str, list, dict) else Any
    if () in paths or type(example) is not dict:
        return Any
    parts = {key: _type_for(example.get(key), _below(key, paths)) for key, *_ in paths}
    return TypedDict("Part", parts, total=False) | _NOT_AN_OBJECT  # type: ignore[operator]
