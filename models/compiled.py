"""The one way in which this package compiles a function."""

import logging
import math
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic, register_jitable
from numpy.typing import DTypeLike, NDArray
from typing_extensions import override

Codes = NDArray[np.uint32]
Indices = NDArray[np.intp]
Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]

CACHE_LINE = 64
LANES = 32  # columns that `add_rows` takes together
AHEAD = 128  # rows by which it fetches ahead; with 32 a cold table took half as long again
_MOST_LANES = 4 * LANES  # whose sums fit in vector registers

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "fastmath": True, "no_cfunc_wrapper": True, "_nrt": False}


class _Notice(event.Listener):
    """Logs the first kernel that is not in the cache, to explain the wait."""

    _given = False

    @override
    def on_start(self, event: Any) -> None:
        if not self._given and event.data["dispatcher"].__module__.startswith("samehand."):
            self._given = True
            logging.getLogger(__name__).info(
                "Compiling kernels, which only a command's first run does."
            )

    @override
    def on_end(self, event: Any) -> None:
        pass


cast(Any, event).register("numba:compile", _Notice())


def kernel(function: _Function) -> _Function:
    """Compiles on first use, caches the result on disk, and runs without the GIL.

    A kernel calls only steps in its own file, because Numba's cache does not notice changes
    elsewhere. It works in arrays that its caller made, which keeps compiling quick.
    """
    return cast(_Function, cast(Any, numba.njit)(cache=True, nogil=True, **_OPTIONS)(function))


def step(function: _Function) -> _Function:
    """Lets kernels call a function. `njit` would compile it again for each constant argument."""
    return cast(_Function, cast(Any, register_jitable)(forceinline=True, **_OPTIONS)(function))


def _fetch(builder: Any, address: Any) -> None:
    pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
    function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
    builder.call(function, [builder.bitcast(address, pointer), number(0), number(3), number(1)])


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """In a kernel, `prefetch(array, index)` asks for an element that will soon be read."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        _fetch(builder, builder.gep(data, [arguments[1]]))

    return numba.void(array, numba.intp), build


def _add_rows(_: Any, out: Any, table: Any, rows: Any, factors: Any) -> Any:
    """In a kernel, adds `factors @ table[rows]` to `out`, in the columns that fill whole `LANES`.

    The table is int8 or float32. `rows` must be `AHEAD` longer than `factors`. The sums stay in
    vector registers, which makes it 1.7 times as quick as the loop that Numba compiles.
    """
    helpers: Any = cgutils
    real, size, number = ir.VectorType(ir.FloatType(), LANES), ir.IntType(64), ir.IntType(32)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args, arguments, strict=True)
        out, table, rows, factors = (context.make_array(k)(context, builder, a) for k, a in arrays)
        width, dtype = builder.extract_value(table.shape, 1), signature.args[1].dtype
        stored = ir.VectorType(context.get_data_type(dtype), LANES)

        def at(array: Any, *offsets: Any) -> Any:
            return builder.gep(array.data, [reduce(builder.add, offsets)])

        def row(index: Any) -> Any:
            return builder.mul(builder.zext(builder.load(at(rows, index)), size), width)

        def add(column: Any, lanes: int) -> None:
            starts = [builder.add(column, size(first)) for first in range(0, lanes, LANES)]
            sums = [builder.bitcast(at(out, start), real.as_pointer()) for start in starts]
            totals = [helpers.alloca_once_value(builder, builder.load(s, align=4)) for s in sums]
            with helpers.for_range(builder, factors.nitems) as loop:
                later = row(builder.add(loop.index, size(AHEAD)))
                for first in range(0, lanes, CACHE_LINE * 8 // dtype.bitwidth):
                    _fetch(builder, at(table, later, column, size(first)))
                factor = builder.load(at(factors, loop.index))
                factor = builder.insert_element(real(None), factor, number(0))
                factor = builder.shuffle_vector(factor, factor, ir.VectorType(number, LANES)(None))
                for start, total in zip(starts, totals, strict=True):
                    line = builder.bitcast(at(table, row(loop.index), start), stored.as_pointer())
                    weights = builder.load(line, align=1)
                    weights = weights if stored == real else builder.sitofp(weights, real)
                    term = builder.fmul(weights, factor, flags=["fast"])
                    builder.store(builder.fadd(builder.load(total), term, flags=["fast"]), total)
            for total, place in zip(totals, sums, strict=True):
                builder.store(builder.load(total), place, align=4)

        whole = builder.sub(width, builder.urem(width, size(_MOST_LANES)))
        with helpers.for_range_slice(builder, size(0), whole, size(_MOST_LANES)) as (column, _):
            add(column, _MOST_LANES)
        rest = builder.udiv(builder.sub(width, whole), size(LANES))
        for count in range(1, _MOST_LANES // LANES):
            with builder.if_then(builder.icmp_unsigned("==", rest, size(count))):
                add(whole, count * LANES)

    return numba.void(out, table, rows, factors), build


def _add_lines(_: Any, out: Any, table: Any, rows: Any, column: Any) -> Any:
    """In a kernel, adds `table[rows, column : column + CACHE_LINE].sum(0, np.int16)` to `out`.

    The table is int8, and `out` float32. The sum stays in vector registers, which makes it
    2.5 times as quick as the loop that Numba compiles.
    """
    helpers: Any = cgutils
    numbers = ir.IntType(8), ir.IntType(16), ir.FloatType()
    narrow, wide, real = (ir.VectorType(number, CACHE_LINE) for number in numbers)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args, arguments[:3], strict=False)
        out, table, rows = (context.make_array(kind)(context, builder, one) for kind, one in arrays)
        width, first = builder.extract_value(table.shape, 1), builder.gep(table.data, arguments[3:])
        total = helpers.alloca_once_value(builder, wide(None))
        with helpers.for_range(builder, rows.nitems) as loop:
            row = builder.zext(builder.load(builder.gep(rows.data, [loop.index])), width.type)
            line = builder.bitcast(
                builder.gep(first, [builder.mul(row, width)]), narrow.as_pointer()
            )
            weights = builder.sext(builder.load(line, align=1), wide)
            builder.store(builder.add(builder.load(total), weights), total)
        sums = builder.bitcast(out.data, real.as_pointer())
        added = builder.fadd(builder.load(sums, align=4), builder.sitofp(builder.load(total), real))
        builder.store(added, sums, align=4)

    return numba.void(out, table, rows, numba.intp), build


prefetch: Callable[[NDArray[Any], int], None] = cast(Any, intrinsic)(_prefetch)
add_rows: Callable[[Floats, NDArray[Any], Codes, Floats], None] = cast(Any, intrinsic)(_add_rows)
add_lines: Callable[[Floats, NDArray[np.int8], NDArray[np.uint16], int], None] = cast(
    Any, intrinsic
)(_add_lines)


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
