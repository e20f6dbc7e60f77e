"""A model's arrays on disk. Large ones have a file each, so that a save writes only what is new.

Those files are mapped into memory, so a view that is never used takes none. They never change.
"""

import ctypes
import mmap
import os
import re
import secrets
import weakref
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from samehand.models.compiled import aligned

Arrays = Mapping[str, np.ndarray]

_LARGE = 100_000  # bytes: about as many as can be written in the time that a file takes to open
_ELSEWHERE = "file of "  # starts the key of a large array, whose value is then its file's name
# A draft, a finished file, or one of an earlier format. The folder may hold a user's files too, or
# those that NFS keeps in place of deleted ones while they are mapped.
_OWN_NAME = re.compile(r"[0-9a-f]{16}(-[0-9a-f]{8}\.npy|\.npz)?")
_PIECE = 1 << 18  # bytes, read at once

# Python's own maps each keep their file open, and a long watchlist has a thousand.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.munmap.argtypes = ctypes.c_void_p, ctypes.c_size_t
_libc.mmap.argtypes = *_libc.munmap.argtypes, *[ctypes.c_int] * 3, ctypes.c_int64
_libc.mmap.restype = ctypes.c_ssize_t


class ModelFile:
    """Saves and loads arrays. It only saves time, so it is not synced: checksums show damage."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder, self._draft = path.with_suffix(""), path.with_suffix(".draft")
        self._files: dict[int, tuple[np.ndarray, str]] = {}  # holding an array keeps its `id`

    def load(self) -> dict[str, np.ndarray] | None:
        """Returns the saved arrays, or None if any is missing or damaged.

        It removes what an interrupted save left, which may hold an erased account's traces.
        So the caller must be the only user of the path.
        """
        arrays = self._read_all()
        with suppress(OSError):  # the next save tries again, and reports it
            self._draft.unlink(missing_ok=True)
            self._remove_unused()
        return arrays

    def save(self, arrays: Arrays) -> None:
        """Replaces all that is saved."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        names = self._own_names()  # a user may delete the cache at any time
        known = self._files = {key: one for key, one in self._files.items() if one[1] in names}
        small, files = {}, {}
        for key, array in arrays.items():
            if array.nbytes < _LARGE:
                small[key] = array
                continue
            if id(array) not in known:
                known[id(array)] = array, _write_large(self._folder, array)
            files[id(array)] = known[id(array)]
            small[_ELSEWHERE + key] = np.array(known[id(array)][1])
        _write(self._draft, small)
        self._draft.replace(self._path)
        self._files = files
        self._remove_unused()

    def release(self) -> None:
        """Lets the saved arrays be freed. The next save writes all of its own."""
        self._files = {}

    def _read_all(self) -> dict[str, np.ndarray] | None:
        try:
            arrays = _read(self._path)
            for key in [key for key in arrays if key.startswith(_ELSEWHERE)]:
                name = arrays.pop(key).item()
                array = _read_large(self._folder / name)
                arrays[key.removeprefix(_ELSEWHERE)] = array
                self._files[id(array)] = array, name
        except Exception:  # zipfile and NumPy report damage by many kinds of error
            self._files.clear()
            return None
        return arrays

    def _own_names(self) -> set[str]:
        return {path.name for path in self._folder.iterdir() if _OWN_NAME.fullmatch(path.name)}

    def _remove_unused(self) -> None:
        for name in self._own_names() - {name for _, name in self._files.values()}:
            (self._folder / name).unlink(missing_ok=True)


def _read(path: Path) -> dict[str, np.ndarray]:
    """Tables are aligned here, or each shard that shares one would align a copy of its own."""
    with np.load(path, allow_pickle=False) as file:
        return {name: aligned(one) if one.ndim == 2 else one for name, one in file.items()}


def _read_large(path: Path) -> np.ndarray:
    """Maps a file that matches its checksum. The .npy format starts an array on a cache line."""
    with path.open("rb") as file:
        if not path.stem.endswith(_checksum(file)):
            raise ValueError(f"{path} is damaged")
        memory = _mapped(file)
        file.seek(np.lib.format.MAGIC_LEN)
        shape, by_column, kind = np.lib.format.read_array_header_1_0(file)
        return np.ndarray(shape, kind, memory, file.tell(), order="F" if by_column else "C")


def _mapped(file: BinaryIO) -> np.ndarray:
    """Returns the file's bytes, mapped copy-on-write.

    Were they read-only, Numba would compile each kernel again for that type of array.
    """
    size, access = os.fstat(file.fileno()).st_size, mmap.PROT_READ | mmap.PROT_WRITE
    if (address := _libc.mmap(None, size, access, mmap.MAP_PRIVATE, file.fileno(), 0)) == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    memory = (ctypes.c_uint8 * size).from_address(address)
    weakref.finalize(memory, _libc.munmap, address, size).atexit = False  # threads may still read
    return np.ctypeslib.as_array(memory)


def _write_large(folder: Path, array: np.ndarray) -> str:
    """Returns the file's name, which ends with its checksum."""
    (draft := folder / secrets.token_hex(8)).touch(mode=0o600)
    with draft.open("w+b") as file:
        np.lib.format.write_array(file, array, (1, 0), allow_pickle=False)
        return draft.rename(f"{draft}-{_checksum(file)}.npy").name


def _checksum(file: BinaryIO) -> str:
    file.seek(0)
    checksum = 0
    while piece := file.read(_PIECE):
        checksum = zlib.crc32(piece, checksum)
    return f"{checksum:08x}"


def _write(path: Path, arrays: Arrays) -> None:
    path.touch(mode=0o600)
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
