"""The one way in which this package compiles a function."""

import atexit
import hashlib
import logging
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from subprocess import DEVNULL, Popen
from threading import Thread
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.core.caching import IndexDataCacheFile
from numba.extending import intrinsic, register_jitable
from numpy.typing import DTypeLike, NDArray
from typing_extensions import override

Codes = NDArray[np.uint32]
Indices = NDArray[np.intp]
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]

CACHE_LINE = 64
COMPILING_THREAD = "compiling ahead"

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "fastmath": True, "no_cfunc_wrapper": True, "_nrt": False}


class _FirstRun(event.Listener):
    """At the first kernel that is not in the cache, explains the wait and sets a second core on."""

    noticed = False

    @override
    def on_start(self, event: Any) -> None:
        if not self.noticed and event.data["dispatcher"].__module__.startswith("samehand."):
            self.noticed = True
            logging.getLogger(__name__).info(
                "Compiling kernels, which only a command's first run does."
            )
            _compile_ahead()

    @override
    def on_end(self, event: Any) -> None:
        pass


def _compile_ahead() -> None:
    """Numba compiles one function at a time, so only another process can help."""
    import joblib

    # A frozen application's `executable` is the application itself, and not Python.
    if joblib.cpu_count() > 1 and sys.executable and not getattr(sys, "frozen", False):
        command = [sys.executable, "-P", "-m", "samehand.models.compiling_ahead"]
        with suppress(OSError):  # then this process compiles them all
            process = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
            Thread(target=process.wait, name=COMPILING_THREAD, daemon=True).start()
            atexit.register(process.kill)


FIRST_RUN = _FirstRun()
cast(Any, event).register("numba:compile", FIRST_RUN)


class _CacheFiles(IndexDataCacheFile):
    """One kernel's cache, in which each file of code is named by what it was compiled from.

    Numba numbers those files from 1, and writes its index first. If a process is killed between
    the two, or another is saving too, the index then points at older code or another signature's.
    """

    def __init__(self, usual: Any) -> None:
        vars(self).update(vars(usual))
        # Numba stamps only the kernel's own file, and its cache outlives an upgrade.
        self._source_stamp = usual._source_stamp, _release()

    @override
    def save(self: Any, key: Any, data: Any) -> None:
        origin = repr((self._version, self._source_stamp, key)).encode()
        name = self._data_name(int.from_bytes(hashlib.sha256(origin).digest()[:8]))
        self._save_index(self._load_index() | {key: name})
        self._save_data(name, data)


@cache
def _release() -> str:
    try:
        return version("samehand")
    except PackageNotFoundError:
        return ""


def kernel(function: _Function) -> _Function:
    """Compiles on first use, caches the result on disk, and runs without the GIL.

    A kernel calls only steps in its own file, because within a release the cache does not notice
    changes elsewhere: after a change to `prefetch` or to `scorers.lanes`, delete the cache.
    It works in arrays that its caller made, which keeps compiling quick.
    """
    dispatcher = cast(Any, numba.njit)(cache=True, nogil=True, **_OPTIONS)(function)
    with suppress(AttributeError):  # these are Numba's internals, and absent with its JIT off
        dispatcher._cache._cache_file = _CacheFiles(dispatcher._cache._cache_file)
    return cast(_Function, dispatcher)


def step(function: _Function) -> _Function:
    """Lets kernels call a function. `njit` would compile it again for each constant argument."""
    return cast(_Function, cast(Any, register_jitable)(forceinline=True, **_OPTIONS)(function))


def emit_prefetch(builder: Any, array: Any, index: Any) -> None:
    """Emits the instruction behind `prefetch`, for other intrinsics."""
    pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
    function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
    address = builder.bitcast(builder.gep(array.data, [index]), pointer)
    builder.call(function, [address, number(0), number(3), number(1)])  # to read, keep, as data


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` asks for `array.flat[index]`, which need not exist."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        source = context.make_array(array)(context, builder, arguments[0])
        emit_prefetch(builder, source, arguments[1])

    return numba.void(array, numba.intp), build


prefetch: Callable[[NDArray[Any], int], None] = cast(Any, intrinsic)(_prefetch)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Returns a table that starts on a cache line, so that a row touches no more than it must."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return _on_cache_line(np.zeros(size + CACHE_LINE, np.uint8)).view(dtype).reshape(shape)


def aligned_empty(size: int) -> Bytes:
    """Returns so many bytes, not cleared, that start on a cache line."""
    return _on_cache_line(np.empty(size + CACHE_LINE, np.uint8))


def _on_cache_line(memory: Bytes) -> Bytes:
    return memory[-memory.ctypes.data % CACHE_LINE :][: len(memory) - CACHE_LINE]


def aligned(table: NDArray[Any]) -> NDArray[Any]:
    """Returns the table, copied if it does not start on a cache line."""
    if table.ctypes.data % CACHE_LINE == 0:
        return table
    copy = aligned_zeros(table.shape, table.dtype)
    copy[...] = table
    return copy
