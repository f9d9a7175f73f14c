"""Teaches Numba vectors of `WIDTH` floats in single precision. A number fills all their lanes.

They do twice the work of doubles in an instruction, for a rough answer whose error is allowed for.
The same lanes can be held as doubles, which are *narrowed* to singles and *widened* again.
"""

import math
import types as python_types
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_cast, register_model

from gillespie_dask.jit import pointers, vectors
from gillespie_dask.jit.units import inline

WIDTH = 16  # several registers, whose chains of work then overlap

Singles: TypeAlias = Annotated[Any, "singles"]

_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FRACTION_BITS = 23
_EXPONENT_OF_ONE = 127
_ROUNDER = 1.5 * 2**_FRACTION_BITS  # a sum with this is whole, and the last bits hold the rest


class _SinglesType(vectors.VectorType):
    """Numba's type for `Singles` or for a mask of them."""

    width = WIDTH


class _DoublesType(vectors.VectorType):
    """Numba's type for as many doubles."""

    width = WIDTH


_SINGLES = _SinglesType(types.float32)
_MASK = _SinglesType(types.boolean)
_DOUBLES = _DoublesType(types.float64)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Emit the address of the `WIDTH` items of the array `args[0]` from the index `args[1]` on."""
    array, index = args[:2]
    last_index = builder.add(index, index.type(WIDTH - 1))
    pointers.element_address(context, builder, signature, (array, last_index))  # checks its bounds
    first = pointers.element_address(context, builder, signature, args)
    item = context.get_value_type(signature.args[0].element)
    return builder.bitcast(first, ir.VectorType(item, WIDTH).as_pointer())


def _read(_: Any, array: Any, start: Any) -> Any:
    kind = _DOUBLES if array.element == types.float64 else _SINGLES

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = builder.load(_address(context, builder, signature, args), align=4)
        is_whole = array.element == types.int32
        return builder.sitofp(items, context.get_value_type(kind)) if is_whole else items

    return kind(array, types.int64), emit


def _write(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args), align=4)
        return context.get_dummy_value()

    kind = _DOUBLES if array.element == types.float64 else _SINGLES
    return types.none(array, types.int64, kind), emit


def _narrowed(builder: Any, doubles: Any) -> Any:
    kind = ir.VectorType(ir.FloatType(), WIDTH)
    return builder.fptrunc(doubles, kind)


def _widened(builder: Any, singles: Any) -> Any:
    return builder.fpext(singles, ir.VectorType(ir.DoubleType(), WIDTH))


def _as_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(64))


def _to_bits(builder: Any, singles: Any) -> Any:
    return builder.sitofp(builder.bitcast(singles, _INTEGERS), singles.type)


def _on_bits(emit: Callable[..., Any]) -> Any:
    """Return an operation on two `Singles`, whose code `emit` makes for their bits as integers."""

    def on_floats(builder: Any, a: Any, b: Any) -> Any:
        bits = emit(builder, builder.bitcast(a, _INTEGERS), builder.bitcast(b, _INTEGERS))
        return builder.bitcast(bits, a.type)

    return vectors.operation(_BINARY, on_floats)


def _in_every_lane(number: int) -> Any:
    return _INTEGERS([number] * WIDTH)


def _add_sign(builder: Any, tally: Any, bits: Any) -> Any:
    return builder.add(tally, builder.lshr(bits, _in_every_lane(31)))


def _least_signed(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed("<", a, b), a, b)


def _add_to_exponent(builder: Any, bits: Any, rounded: Any) -> Any:
    return builder.add(bits, builder.shl(rounded, _in_every_lane(_FRACTION_BITS)))


for _kind in (_SinglesType, _DoublesType):
    register_model(_kind)(vectors.vector_model)
    for _scalar in (types.Number, types.Boolean):
        lower_cast(_scalar, _kind)(vectors.broadcast)
pointers.NUMBA_TYPES[Singles] = _SINGLES
vectors.teach_operators(_SINGLES, _MASK)
vectors.teach_arithmetic(_DOUBLES)

_UNARY = _SINGLES(_SINGLES)
_BINARY = _SINGLES(_SINGLES, _SINGLES)
read = intrinsic(_read)  # the lanes from an index of an array; short integers become singles
write = intrinsic(_write)  # sets those
narrowed = vectors.operation(_SINGLES(_DOUBLES), _narrowed)
widened = vectors.operation(_DOUBLES(_SINGLES), _widened)
filled = vectors.operation(_UNARY, lambda builder, singles: singles)  # a number in every lane
any_of = vectors.operation(types.boolean(_MASK), vectors.any_lane)
as_bits = vectors.operation(types.int64(_MASK), _as_bits)  # the first lane is the lowest bit
select = vectors.operation(_SINGLES(_MASK, _SINGLES, _SINGLES), ir.IRBuilder.select)
fused = vectors.operation(_SINGLES(*[_SINGLES] * 3), vectors.by_intrinsic("fmuladd"))  # a * b + c
greater = vectors.operation(_BINARY, vectors.by_intrinsic("maxnum"))  # which ignores a NaN
floor = vectors.operation(_UNARY, vectors.by_intrinsic("floor"))
floor_of_doubles = vectors.operation(_DOUBLES(_DOUBLES), vectors.by_intrinsic("floor"))
bits_of = vectors.operation(_UNARY, _to_bits)  # each float's bits as a whole number, rounded
# A *tally* starts as zero and is read by `bits_of`. This adds 1 to it where a number is negative.
tally_negative = _on_bits(_add_sign)
nearer_negative = _on_bits(_least_signed)  # of a negative number and any other, by its size
_times_two_to = _on_bits(_add_to_exponent)  # the power is given as its sum with _ROUNDER


def polynomial(*coefficients: float) -> Any:
    """Return a kernel function of `Singles`, with these coefficients from the highest power."""
    multiply_add = vectors.by_intrinsic("fmuladd")

    def emit(builder: Any, x: Any) -> Any:
        total = x.type([coefficients[0]] * WIDTH)
        for coefficient in coefficients[1:]:
            total = multiply_add(builder, total, x, x.type([coefficient] * WIDTH))
        return total

    return vectors.operation(_UNARY, emit)


def fitted(function: Callable[[Any], Any], degree: int, low: float, high: float) -> Any:
    """Return a `polynomial` that is near `function` from `low` to `high`."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, [low, high])
    return polynomial(*series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


def for_singles(function: Callable[..., Any], results: int) -> Any:
    """Return a kernel function that does a function's arithmetic on `Singles`, not on floats."""
    name = f"{function.__name__}_for_singles"
    copy = python_types.FunctionType(function.__code__, function.__globals__, name)
    copy.__annotations__ = dict.fromkeys(function.__annotations__, Singles)
    copy.__annotations__["return"] = python_types.GenericAlias(tuple, (Singles,) * results)
    return inline(copy)


_small_power = fitted(np.exp2, 5, -0.5, 0.5)
# Of z squared, for log((1 + z) / (1 - z)) over z.
_log_series = fitted(lambda square: 2 * np.arctanh(square**0.5) / square**0.5, 2, 0, 0.04)


@inline
def exp2(x: Singles) -> Singles:
    """Return 2 to the power of x, to 3 parts in ten million, for x from -125 to 125."""
    rounded = x + _ROUNDER
    return _times_two_to(_small_power(x - (rounded - _ROUNDER)), rounded)


@inline
def log(x: Singles) -> Singles:
    """Return the natural logarithm of a positive x, to within 3e-7 and the result's rounding."""
    rounded = fused(bits_of(x), 2.0**-_FRACTION_BITS, _ROUNDER - _EXPONENT_OF_ONE)
    power = _times_two_to(1.0, rounded)
    z = (x - power) / (x + power)
    return fused(rounded - _ROUNDER, math.log(2), z * _log_series(z * z))
