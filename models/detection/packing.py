"""Turns nested dataclasses of arrays into flat arrays and back, with no pickle."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

_Value = TypeVar("_Value")
_OUTLINE = "outline"


def pack(value: object) -> dict[str, np.ndarray]:
    """Returns a value's arrays, each once, and one more that holds the rest of it."""
    arrays: dict[str, np.ndarray] = {}
    names: dict[int, str] = {}

    def name_of(array: np.ndarray) -> str:
        arrays[name := names.setdefault(id(array), f"array{len(names)}")] = array
        return name

    arrays[_OUTLINE] = np.frombuffer(msgspec.msgpack.encode(value, enc_hook=name_of), np.uint8)
    return arrays


def unpack(arrays: Mapping[str, np.ndarray], kind: type[_Value]) -> _Value:
    """Rebuilds the value that `pack` was given."""

    def array_named(_: type, name: str) -> Any:
        return arrays[name]

    return msgspec.msgpack.decode(arrays[_OUTLINE].tobytes(), type=kind, dec_hook=array_named)
