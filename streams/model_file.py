"""A model's arrays on disk. Large ones have a file each, so that a save writes only what is new."""

import secrets
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from samehand.models.compiled import aligned

Arrays = Mapping[str, np.ndarray]

_LARGE = 100_000  # bytes: about as many as can be written in the time that a file takes to open
_ELSEWHERE = "file of "


class ModelFile:
    """Saves and loads arrays. It only saves time, so it is not synced: checksums show damage."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder = path.with_suffix("")
        self._files: dict[int, tuple[np.ndarray, str]] = {}  # holding an array keeps its `id`

    def load(self) -> dict[str, np.ndarray] | None:
        """Returns the saved arrays, or None if any is missing or damaged."""
        try:
            arrays = _read(self._path)
            for key in [key for key in arrays if key.startswith(_ELSEWHERE)]:
                name = arrays.pop(key).item()
                array = _read(self._folder / name)["array"]
                arrays[key.removeprefix(_ELSEWHERE)] = array
                self._files[id(array)] = array, name
        except Exception:  # zipfile and NumPy report damage by many kinds of error
            self._files.clear()
            return None
        return arrays

    def save(self, arrays: Arrays) -> None:
        """Replaces all that is saved."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        known, small, files = self._files, {}, {}
        for key, array in arrays.items():
            if array.nbytes < _LARGE:
                small[key] = array
                continue
            if id(array) not in known:
                _write(self._folder / (name := f"{secrets.token_hex(8)}.npz"), {"array": array})
                known[id(array)] = array, name
            files[id(array)] = known[id(array)]
            small[_ELSEWHERE + key] = np.array(known[id(array)][1])
        _write(draft := self._path.with_suffix(".draft"), small)
        draft.replace(self._path)
        self._files = files
        for name in {path.name for path in self._folder.iterdir()} - {n for _, n in files.values()}:
            (self._folder / name).unlink()


def _read(path: Path) -> dict[str, np.ndarray]:
    """Tables are aligned here, or each shard that shares one would align a copy of its own."""
    with np.load(path, allow_pickle=False) as file:
        return {name: aligned(one) if one.ndim == 2 else one for name, one in file.items()}


def _write(path: Path, arrays: Arrays) -> None:
    path.touch(mode=0o600)
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
