"""Picks fields out of decoded JSON by their paths."""

import ast
import json
from contextlib import suppress
from functools import cache
from typing import Any

from samehand.connectors.formats.common import Unreadable
from samehand.models.records import MAX_TEXT_CHARS


def structure(cell: Any) -> Any:
    """Return the object or list that a cell holds as JSON or as pandas writes it, else the cell."""
    if type(cell) is str and cell.startswith(("{", "[")) and len(cell) <= MAX_TEXT_CHARS:
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError):
                return parse(cell)
    return cell


def value_at(value: Any, *path: str) -> Any:
    """Follow keys and list indices. Return None where the path ends early."""
    for step in path:
        if type(value) is dict or isinstance(value := structure(value), dict):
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
