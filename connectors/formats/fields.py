"""Picks fields out of decoded JSON by their paths."""

from functools import cache
from typing import Any

from samehand.connectors.formats.common import Unreadable


def value_at(value: Any, *path: str) -> Any:
    """Follow keys and list indices. Return None where the path ends early."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def text_at(value: Any, paths: str) -> str:
    """Return the first text or whole number at these paths, such as "id_str user.id", or ""."""
    if type(value) is not dict:
        raise Unreadable("malformed record", "not a JSON object")
    for key, rest, path in _split(paths):
        if key in value:
            found = value_at(value[key], *rest) if rest else value[key]
            if type(found) is int or (found and type(found) is str):
                return str(found)
            if found not in (None, ""):
                raise Unreadable("malformed record", f"{path} is not text")
    return ""


@cache
def _split(paths: str) -> list[tuple[str, list[str], str]]:
    return [(path.split(".")[0], path.split(".")[1:], path) for path in paths.split()]
