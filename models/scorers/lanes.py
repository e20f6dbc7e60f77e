"""A value for kernels: `BLOCK` floats that stay in vector registers, on any processor.

Numba's own loops keep a running total in memory, and take twice as long.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import extending

from samehand.models.compiled import Floats

BLOCK = 64  # floats: enough to hide the latency of adding, and few enough for AVX2's registers

_numba: Any = extending
_VECTOR = ir.VectorType(ir.FloatType(), BLOCK)


class Lanes(numba.types.Type):
    """Numba's type for the floats."""


_LANES = Lanes("lanes")
_numba.register_model(Lanes)(
    lambda manager, kind: _numba.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    assert (array.dtype, array.layout) == (numba.float32, "C")
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _load(_: Any, array: Any, start: Any) -> Any:
    """`load(array, start)` is `array.flat[start : start + BLOCK]`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _LANES(array, numba.intp), build


def _store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`store(array, start, lanes)` sets `array.flat[start : start + BLOCK]`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return numba.void(array, numba.intp, _LANES), build


def _multiply_add(_: Any, factor: Any, lanes: Any, total: Any) -> Any:
    """`multiply_add(factor, lanes, total)` is `factor * lanes + total`."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), BLOCK)(None))
        product = builder.fmul(factors, arguments[1], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return _LANES(numba.float32, _LANES, _LANES), build


load: Callable[[Floats, int], Lanes] = _numba.intrinsic(_load)
store: Callable[[Floats, int, Lanes], None] = _numba.intrinsic(_store)
multiply_add: Callable[[float, Lanes, Lanes], Lanes] = _numba.intrinsic(_multiply_add)
