"""The one way in which this package compiles a function."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

Codes = NDArray[np.uint32]
Indices = NDArray[np.intp]
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_compiler: Any = partial(
    cast(Any, numba.njit), error_model="numpy", fastmath=True, no_cfunc_wrapper=True, _nrt=False
)


def kernel(function: _Function) -> _Function:
    """Compiles on first use, caches the result on disk, and runs without the GIL.

    A kernel calls only steps in its own file, because Numba's cache does not notice changes
    elsewhere. It works in arrays that its caller made, which keeps compiling quick.
    """
    return cast(_Function, _compiler(cache=True, nogil=True)(function))


def step(function: _Function) -> _Function:
    """Compiles a function that only kernels call."""
    return cast(_Function, _compiler(no_cpython_wrapper=True, forceinline=True)(function))


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` asks for an element that will soon be read."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        address = builder.bitcast(builder.gep(data, [arguments[1]]), pointer)
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, number(0), number(3), number(1)])

    return numba.void(array, numba.intp), build


prefetch: Callable[[NDArray[Any], int], None] = cast(Any, intrinsic)(_prefetch)

CACHE_LINE = 64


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
