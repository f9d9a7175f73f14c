"""Teaches Numba vectors of `WIDTH` floats in single precision. A number fills all their lanes.

They do twice the work of doubles in an instruction, for a rough answer whose error is allowed for.
Arrays hold doubles, which are rounded as they are read.
"""

import math
import types as python_types
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_cast, register_model

from gillespie_dask.jit import pointers, vectors
from gillespie_dask.jit.units import inline

WIDTH = 16  # several registers, whose chains of work then overlap

Singles: TypeAlias = Annotated[Any, "singles"]

_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_FLOATS = pointers.ArrayPointer(types.float64)
_FRACTION_BITS = 23
_EXPONENT_OF_ONE = 127


class _SinglesType(vectors.VectorType):
    """Numba's type for `Singles`, or for a mask of them."""

    width = WIDTH


_SINGLES = _SinglesType(types.float32)
_MASK = _SinglesType(types.boolean)


def _operation(signature: Any, emit: Callable[..., Any]) -> Any:
    """Return a kernel function with this signature, whose code is `emit(builder, *arguments)`."""

    def typed(*_: Any) -> Any:
        return signature, lambda context, builder, _, args: emit(builder, *args)

    # Numba goes by the number of named arguments.
    by_arity = (lambda _, a: typed(), lambda _, a, b: typed(), lambda _, a, b, c: typed())
    return intrinsic(by_arity[len(signature.args) - 1])


def _read(_: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = vectors.vector_address(context, builder, signature, args, WIDTH)
        kind = context.get_value_type(_SINGLES)
        # Without this sum, LLVM would make later comparisons on the doubles, at twice the cost.
        return builder.fadd(builder.fptrunc(builder.load(address, align=8), kind), kind(None))

    return _SINGLES(_FLOATS, types.int64), emit


def _add_to(_: Any, array: Any, start: Any, singles: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = vectors.vector_address(context, builder, signature, args, WIDTH)
        total = builder.fadd(builder.load(address, align=8), builder.fpext(args[2], _DOUBLES))
        builder.store(total, address, align=8)
        return context.get_dummy_value()

    return types.none(_FLOATS, types.int64, _SINGLES), emit


def _any_of(builder: Any, mask: Any) -> Any:
    bits = ir.IntType(WIDTH)
    return builder.icmp_unsigned("!=", builder.bitcast(mask, bits), bits(0))


def _from_bits(builder: Any, singles: Any) -> Any:
    return builder.bitcast(builder.fptosi(singles, _INTEGERS), singles.type)


def _to_bits(builder: Any, singles: Any) -> Any:
    return builder.sitofp(builder.bitcast(singles, _INTEGERS), singles.type)


register_model(_SinglesType)(vectors.vector_model)
pointers.NUMBA_TYPES[Singles] = _SINGLES
for _scalar in (types.Number, types.Boolean):
    lower_cast(_scalar, _SinglesType)(vectors.broadcast)
vectors.teach_operators(_SINGLES, _MASK)

_UNARY = _SINGLES(_SINGLES)
read = intrinsic(_read)  # the lanes that begin at an index of an array
add_to = intrinsic(_add_to)  # adds to those, in double precision
filled = _operation(_UNARY, lambda builder, singles: singles)  # a number in every lane
any_of = _operation(types.boolean(_MASK), _any_of)
select = _operation(_SINGLES(_MASK, _SINGLES, _SINGLES), ir.IRBuilder.select)
fused = _operation(_SINGLES(*[_SINGLES] * 3), vectors.by_intrinsic("fmuladd"))  # a * b + c
floor = _operation(_UNARY, vectors.by_intrinsic("floor"))
_with_bits = _operation(_UNARY, _from_bits)  # the float whose bits are this whole number
_bits_of = _operation(_UNARY, _to_bits)  # the reverse, rounded


def for_singles(function: Callable[..., Any], results: int) -> Any:
    """Return a kernel function that does a function's arithmetic on `Singles`, not on floats."""
    name = f"{function.__name__}_for_singles"
    copy = python_types.FunctionType(function.__code__, function.__globals__, name)
    copy.__annotations__ = dict.fromkeys(function.__annotations__, Singles)
    copy.__annotations__["return"] = python_types.GenericAlias(tuple, (Singles,) * results)
    return inline(copy)


@inline
def _two_to(whole: Singles) -> Singles:
    return _with_bits((whole + _EXPONENT_OF_ONE) * 2.0**_FRACTION_BITS)


@inline
def exp2(x: Singles) -> Singles:
    """Return 2 to the power of x, to 3 parts in ten million, for x from -126 to 126."""
    whole = floor(x + 0.5)
    y = (x - whole) * math.log(2)
    series = fused(fused(fused(y, 1 / 720, 1 / 120), y, 1 / 24), y, 1 / 6)
    return fused(fused(fused(series, y, 1 / 2), y, 1.0), y, 1.0) * _two_to(whole)


@inline
def log(x: Singles) -> Singles:
    """Return the natural logarithm of a positive x, to within 2e-7 and the result's rounding."""
    whole = floor(fused(_bits_of(x), 2.0**-_FRACTION_BITS, 0.5 - _EXPONENT_OF_ONE))
    power = _two_to(whole)
    z = (x - power) / (x + power)
    square = z * z
    series = fused(fused(fused(square, 2 / 7, 2 / 5), square, 2 / 3), square, 2.0)
    return fused(whole, math.log(2), z * series)
