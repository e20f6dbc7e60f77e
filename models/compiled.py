"""The one way in which this package compiles a function."""

import atexit
import logging
import math
import sys
from collections.abc import Callable
from contextlib import suppress
from subprocess import DEVNULL, Popen
from threading import Thread
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic, register_jitable
from numpy.typing import DTypeLike, NDArray
from typing_extensions import override

Codes = NDArray[np.uint32]
Indices = NDArray[np.intp]
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]

CACHE_LINE = 64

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
            Thread(target=process.wait, daemon=True).start()
            atexit.register(process.kill)


FIRST_RUN = _FirstRun()
cast(Any, event).register("numba:compile", FIRST_RUN)


def kernel(function: _Function) -> _Function:
    """Compiles on first use, caches the result on disk, and runs without the GIL.

    A kernel calls only steps in its own file, because Numba's cache does not notice changes
    elsewhere: after a change to `prefetch` or to `scorers.lanes`, delete the cache.
    It works in arrays that its caller made, which keeps compiling quick.
    """
    return cast(_Function, cast(Any, numba.njit)(cache=True, nogil=True, **_OPTIONS)(function))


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
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


def aligned(table: NDArray[Any]) -> NDArray[Any]:
    """Returns the table, copied if it does not start on a cache line."""
    if table.ctypes.data % CACHE_LINE == 0:
        return table
    copy = aligned_zeros(table.shape, table.dtype)
    copy[...] = table
    return copy
