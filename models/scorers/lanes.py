"""Arithmetic for kernels, on runs of numbers that stay in vector registers, on any processor.

Numba's own loops keep a running total in memory, and take about twice as long.
Arrays are read as if they were flat, and no bounds are checked.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending
from numba.core import cgutils
from numpy.typing import NDArray

from samehand.models.compiled import CACHE_LINE, Codes, Floats, emit_prefetch

LANES = 32  # columns that `add_rows` takes together
AHEAD = 128  # rows by which it fetches ahead; with 32 a cold table took half as long again
_MOST_LANES = 4 * LANES  # whose sums fit in vector registers

_numba: Any = extending
_loops: Any = cgutils
_INDEX, _LANE = ir.IntType(64), ir.IntType(32)


class Lanes(numba.types.Type):
    """Numba's type for `count` numbers of one `dtype`. It is slow unless that is a power of two."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"lanes({dtype}, {count})")


def _model(manager: Any, kind: Lanes) -> Any:
    vector = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
    return _numba.models.PrimitiveModel(manager, kind, vector)


def _array(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    assert kind.layout == "C"
    return context.make_array(kind)(context, builder, value)


def _emit_load(builder: Any, array: Any, start: Any, count: int) -> Any:
    vector = ir.VectorType(array.data.type.pointee, count)
    address = builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())
    return builder.load(address, align=1)


def _emit_store(builder: Any, array: Any, start: Any, lanes: Any) -> None:
    assert array.data.type.pointee == lanes.type.element
    address = builder.bitcast(builder.gep(array.data, [start]), lanes.type.as_pointer())
    builder.store(lanes, address, align=1)


def _emit_multiply_add(builder: Any, factor: Any, lanes: Any, total: Any) -> Any:
    kind = total.type
    first = builder.insert_element(kind(None), factor, _LANE(0))
    factors = builder.shuffle_vector(first, first, ir.VectorType(_LANE, kind.count)(None))
    if isinstance(kind.element, ir.IntType):
        return builder.add(builder.mul(factors, builder.sext(lanes, kind)), total)
    lanes = lanes if lanes.type == kind else builder.sitofp(lanes, kind)
    return builder.fadd(builder.fmul(factors, lanes, flags=["contract"]), total, flags=["contract"])


def _load(_: Any, array: Any, start: Any, count: Any) -> Any:
    """`load(array, start, count)` is `array.flat[start : start + count]`, for a constant count."""
    kind = Lanes(array.dtype, count.literal_value)

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        source = _array(context, builder, array, arguments[0])
        return _emit_load(builder, source, arguments[1], kind.count)

    return kind(array, numba.intp, count), build


def _store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`store(array, start, lanes)` puts the lanes in `array.flat`, from `start` on."""

    def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        _emit_store(builder, _array(context, builder, array, arguments[0]), *arguments[1:])

    return numba.void(array, numba.intp, lanes), build


def _multiply_add(_: Any, factor: Any, lanes: Any, total: Any) -> Any:
    """`multiply_add(factor, lanes, total)` is `factor * lanes + total`, in the type of `total`.

    `lanes` has that type too, or is of narrower signed integers.
    """

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _emit_multiply_add(builder, *arguments)

    return total(total.dtype, lanes, total), build


def _add_rows(_: Any, out: Any, table: Any, rows: Any, factors: Any) -> Any:
    """`add_rows(out, table, rows, factors)` adds `factors @ table[rows]` to `out`.

    It leaves out the columns past the last whole `LANES`. The table is int8 or float32, and `rows`
    must be `AHEAD` longer than `factors`. As a kernel's loop for each width, it was slower to run
    and took twice as long to compile.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args, arguments, strict=True)
        out, table, rows, factors = (_array(context, builder, *one) for one in arrays)
        width = builder.extract_value(table.shape, 1)
        in_a_line = CACHE_LINE * 8 // signature.args[1].dtype.bitwidth

        def item(array: Any, index: Any) -> Any:
            return builder.load(builder.gep(array.data, [index]))

        def cell(term: Any, column: Any) -> Any:
            return builder.add(builder.mul(builder.zext(item(rows, term), _INDEX), width), column)

        def add(first: Any, count: int) -> None:
            """One pass over the rows, for `count` columns from `first` on."""
            columns = [builder.add(first, _INDEX(at)) for at in range(0, count, LANES)]
            sums = [_emit_load(builder, out, column, LANES) for column in columns]
            totals = [_loops.alloca_once_value(builder, one) for one in sums]
            with _loops.for_range(builder, factors.nitems) as loop:
                later = builder.add(loop.index, _INDEX(AHEAD))
                for at in range(0, count, in_a_line):
                    emit_prefetch(builder, table, cell(later, builder.add(first, _INDEX(at))))
                for column, total in zip(columns, totals, strict=True):
                    weights = _emit_load(builder, table, cell(loop.index, column), LANES)
                    terms = item(factors, loop.index), weights, builder.load(total)
                    builder.store(_emit_multiply_add(builder, *terms), total)
            for column, total in zip(columns, totals, strict=True):
                _emit_store(builder, out, column, builder.load(total))

        most = _INDEX(_MOST_LANES)
        whole = builder.sub(width, builder.urem(width, most))
        with _loops.for_range_slice(builder, _INDEX(0), whole, most) as (first, _):
            add(first, _MOST_LANES)
        rest = builder.udiv(builder.sub(width, whole), _INDEX(LANES))
        for count in range(1, _MOST_LANES // LANES):
            with builder.if_then(builder.icmp_unsigned("==", rest, _INDEX(count))):
                add(whole, count * LANES)

    return numba.void(out, table, rows, factors), build


_numba.register_model(Lanes)(_model)
_intrinsic = _numba.intrinsic(prefer_literal=True)
load: Callable[[NDArray[Any], int, int], Lanes] = _intrinsic(_load)
store: Callable[[NDArray[Any], int, Lanes], None] = _intrinsic(_store)
multiply_add: Callable[[float, Lanes, Lanes], Lanes] = _intrinsic(_multiply_add)
add_rows: Callable[[Floats, NDArray[Any], Codes, Floats], None] = _intrinsic(_add_rows)
