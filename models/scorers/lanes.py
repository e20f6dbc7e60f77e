"""Arithmetic for kernels, on runs of numbers that stay in vector registers, on any processor.

Numba's own loops keep a running total in memory, and take about twice as long.
Arrays are read as if they were flat, and no bounds are checked.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any, cast

import numba
from llvmlite import ir
from numba import extending
from numba.core import cgutils, codegen
from numpy.typing import NDArray

from samehand.models.compiled import CACHE_LINE, Floats, emit_prefetch

LANES = 32  # columns that `add_rows` takes together
# The most whose sums fit in vector registers. With AVX-512 that is all of a usual shard's classes.
_MOST_LANES = (6 if "+avx512bw" in cast(Any, codegen).get_host_cpu_features() else 3) * LANES
_AHEAD = 64  # rows by which it fetches ahead; with 32 a cold table took half as long again
# The order in which x86 interleaves two runs of 16-bit numbers with one instruction for each half.
_INTERLEAVED = sorted(range(LANES // 2), key=lambda word: word // 4 % 2)
_BIAS = 128  # makes a signed byte unsigned

_numba: Any = extending
_loops: Any = cgutils
_INDEX, _LANE, _SHORT = ir.IntType(64), ir.IntType(32), ir.IntType(16)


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


def _emit_pick(builder: Any, lanes: Any, places: Iterable[int], more: Any = None) -> Any:
    """The numbers at these places in `lanes`, which `more` continues."""
    chosen = [*places]
    return builder.shuffle_vector(lanes, more or lanes, ir.VectorType(_LANE, len(chosen))(chosen))


def _emit_repeat(builder: Any, number: Any, count: int) -> Any:
    alone = builder.insert_element(ir.VectorType(number.type, 1)(None), number, _LANE(0))
    return _emit_pick(builder, alone, [0] * count)


def _emit_multiply_add(builder: Any, factor: Any, lanes: Any, total: Any) -> Any:
    factors = _emit_repeat(builder, factor, total.type.count)
    lanes = lanes if lanes.type == total.type else builder.sitofp(lanes, total.type)
    return builder.fadd(builder.fmul(factors, lanes, flags=["contract"]), total, flags=["contract"])


def _emit_add_pair(builder: Any, factors: Any, rows: Sequence[Any], total: Any) -> Any:
    """Adds two rows, times the two factors that `factors` repeats.

    Processors multiply and add pairs of 16-bit words in one step, and LLVM knows this form of it.
    Widening bytes to words would take longer than that, so each two columns are read as one word.
    Half of `total` sums the words, and half their high bytes. `_emit_column_sums` parts them.
    """
    if not isinstance(total.type.element, ir.IntType):
        for at, row in enumerate(rows):
            factor = builder.extract_element(factors, _LANE(at))
            total = _emit_multiply_add(builder, factor, row, total)
        return total
    first, second = (builder.bitcast(row, ir.VectorType(_SHORT, LANES // 2)) for row in rows)
    places = [place for word in _INTERLEAVED for place in (word, LANES // 2 + word)]
    words = _emit_pick(builder, first, places, second)
    both = builder.xor(words, words.type(_BIAS)), builder.ashr(words, words.type(8))
    pairs = _emit_pick(builder, both[0], range(2 * LANES), both[1]), factors
    products = builder.mul(*(builder.sext(one, ir.VectorType(_LANE, 2 * LANES)) for one in pairs))
    halves = (_emit_pick(builder, products, range(half, 2 * LANES, 2)) for half in (0, 1))
    return builder.add(builder.add(*halves), total)


def _emit_column_sums(builder: Any, total: Any, factor_sum: Any) -> Any:
    """Turns what `_emit_add_pair` added up into each column's sum. Any overflow there cancels."""
    if not isinstance(total.type.element, ir.IntType):
        return total
    order = [*map(_INTERLEAVED.index, range(LANES // 2))]
    words, high = (_emit_pick(builder, total, [at + k for k in order]) for at in (0, LANES // 2))
    bias = _emit_repeat(builder, builder.mul(factor_sum, _LANE(_BIAS)), LANES // 2)
    low = builder.sub(builder.sub(words, builder.shl(high, high.type(8))), bias)
    return _emit_pick(builder, low, [k // 2 + k % 2 * LANES // 2 for k in range(LANES)], high)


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
    """`multiply_add(factor, lanes, total)` is `factor * lanes + total`, for a float32 total."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _emit_multiply_add(builder, *arguments)

    return total(total.dtype, lanes, total), build


def _add_rows(_: Any, out: Any, table: Any, rows: Any, factors: Any, unit: Any) -> Any:
    """`add_rows(out, table, rows, factors, unit)` adds `factors @ table[rows] * unit` to `out`.

    The table and the factors are float32, or else int8 and int16 whose sums fit an int32. It leaves
    out the columns past the last whole `LANES`. Any `rows` past the factors are only fetched ahead.
    As a kernel's loop, it was slower to run and took twice as long to compile.
    """
    is_whole = table.dtype == numba.int8
    kind = ir.VectorType(_LANE if is_whole else ir.FloatType(), LANES)
    in_a_line = CACHE_LINE * 8 // table.dtype.bitwidth

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = zip(signature.args[:-1], arguments, strict=False)
        out, table, rows, factors = (_array(context, builder, *one) for one in arrays)
        width = builder.extract_value(table.shape, 1)
        end, paired = builder.and_(width, _INDEX(-LANES)), builder.and_(factors.nitems, _INDEX(-2))
        totals = {at: _loops.alloca_once(builder, kind) for at in range(0, _MOST_LANES, LANES)}
        factor_sum = _loops.alloca_once_value(builder, _LANE(0))
        if is_whole:
            with _loops.for_range(builder, factors.nitems) as loop:
                factor = builder.sext(builder.load(builder.gep(factors.data, [loop.index])), _LANE)
                builder.store(builder.add(builder.load(factor_sum), factor), factor_sum)

        def columns(first: Any) -> Iterator[tuple[int, Any]]:
            """Yields each total and its offset, in code that runs if the table is that wide."""
            for offset, total in totals.items():
                column = builder.add(first, _INDEX(offset))
                with builder.if_then(builder.icmp_unsigned("<", column, end), likely=True):
                    yield offset, total

        def cells(term: Any, count: int, column: Any) -> Iterator[Any]:
            for at in range(count):
                row = builder.load(builder.gep(rows.data, [builder.add(term, _INDEX(at))]))
                yield builder.add(builder.mul(builder.zext(row, _INDEX), width), column)

        def add(first: Any, term: Any, count: int) -> None:
            """Adds two terms, or one and nothing."""
            own = _emit_load(builder, factors, term, count)
            pair = _emit_pick(builder, own, [0, 1] * LANES, own.type(None))
            ahead, last = builder.add(term, _INDEX(_AHEAD)), builder.sub(rows.nitems, _INDEX(count))
            ahead = builder.select(builder.icmp_unsigned("<", ahead, last), ahead, last)
            now, later = [*cells(term, count, first)], [*cells(ahead, count, first)]
            for offset, total in columns(first):
                lines = range(offset + -offset % in_a_line, offset + LANES, in_a_line)
                for start, line in product(later, lines):
                    emit_prefetch(builder, table, builder.add(start, _INDEX(line)))
                starts = (builder.add(start, _INDEX(offset)) for start in (now[0], now[-1]))
                weights = [_emit_load(builder, table, start, LANES) for start in starts]
                builder.store(_emit_add_pair(builder, pair, weights, builder.load(total)), total)

        with _loops.for_range_slice(builder, _INDEX(0), end, _INDEX(_MOST_LANES)) as (first, _):
            for total in totals.values():
                builder.store(kind(None), total)
            with _loops.for_range_slice(builder, _INDEX(0), paired, _INDEX(2)) as (term, _):
                add(first, term, 2)
            with builder.if_then(builder.icmp_unsigned("<", paired, factors.nitems)):
                add(first, paired, 1)
            for offset, total in columns(first):
                column = builder.add(first, _INDEX(offset))
                sums = _emit_column_sums(builder, builder.load(total), builder.load(factor_sum))
                before = _emit_load(builder, out, column, LANES)
                after = _emit_multiply_add(builder, arguments[-1], sums, before)
                _emit_store(builder, out, column, after)

    return numba.void(out, table, rows, factors, numba.float32), build


_numba.register_model(Lanes)(_model)
_intrinsic = _numba.intrinsic(prefer_literal=True)
load: Callable[[NDArray[Any], int, int], Lanes] = _intrinsic(_load)
store: Callable[[NDArray[Any], int, Lanes], None] = _intrinsic(_store)
multiply_add: Callable[[float, Lanes, Lanes], Lanes] = _intrinsic(_multiply_add)
add_rows: Callable[[Floats, NDArray[Any], NDArray[Any], NDArray[Any], Any], None] = _intrinsic(
    _add_rows
)
