"""Teaches Numba vectors of `WIDTH` floats, with a float's operators. A number fills all lanes.

LLVM can vectorise a loop by itself, but only one that holds nothing else. These let a single
vector's work be put between scalar work, so that the processor does both at once.
"""

import math
import operator
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

from gillespie_dask.jit import pointers

WIDTH = 4  # one AVX register; two of NEON or SSE, whose chains of work then overlap

# An array of floats whose item at an index is the vector that starts there.
Columns: TypeAlias = Annotated[Any, "columns"]
# The same for the first two lanes only. Where a vector takes two registers, LLVM then drops all the
# work on the second one.
ColumnPairs: TypeAlias = Annotated[Any, "column pairs"]


class VectorType(types.Type):  # type: ignore[misc]
    """Numba's type for a vector of floats, or of booleans, which is a *mask*."""

    width = WIDTH

    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"vector of {self.width} {element}")


class _ColumnPointer(types.Type):  # type: ignore[misc]
    """Numba's type for an array whose items are vectors with `width` lanes in use."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"columns of {width}")


_VECTOR = VectorType(types.float64)
_MASK = VectorType(types.boolean)
_FLOATS = pointers.ArrayPointer(types.float64)
_INDEX = ir.IntType(32)
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


def vector_model(manager: Any, kind: VectorType) -> Any:
    """Return the layout of a vector."""
    element = manager.lookup(kind.element).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(element, kind.width))


def _vector_of(context: Any, builder: Any, kind: VectorType, elements: list[Any]) -> Any:
    vector = ir.Constant(context.get_value_type(kind), ir.Undefined)
    for place, element in enumerate(elements):
        vector = builder.insert_element(vector, element, _INDEX(place))
    return vector


def broadcast(context: Any, builder: Any, scalar_type: Any, kind: VectorType, value: Any) -> Any:
    """Emit a vector that has one number in every lane."""
    element = context.cast(builder, value, scalar_type, kind.element)
    return _vector_of(context, builder, kind, [element] * kind.width)


def _teach(
    function: Any, result: VectorType, operand: VectorType, emit: Callable[..., Any]
) -> None:
    """Define an operator for any call with a vector in it. All arguments are cast to `operand`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, arg, kind, operand) for arg, kind in pairs))

    kind = type(operand)
    if function in (abs, operator.neg, math.sqrt):
        type_callable(function)(lambda _: lambda a: result if a == operand else None)
        lower_builtin(function, kind)(lower)
        return
    type_callable(function)(lambda _: lambda a, b: result if operand in (a, b) else None)
    for other in (types.Number, types.Boolean):
        lower_builtin(function, kind, other)(lower_builtin(function, other, kind)(lower))
    lower_builtin(function, kind, kind)(lower)


def by_intrinsic(name: str) -> Callable[..., Any]:
    """Return an emitter of calls to LLVM's vector function of this name, such as fabs."""

    def emit(builder: Any, *arguments: Any) -> Any:
        vector_type = arguments[0].type
        symbol = f"llvm.{name}.v{vector_type.count}{vector_type.element.intrinsic_name}"
        kind = ir.FunctionType(vector_type, [vector_type] * len(arguments))
        function = builder.module.globals.get(symbol) or ir.Function(builder.module, kind, symbol)
        return builder.call(function, arguments)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: compare(builder, symbol, a, b)


def teach_arithmetic(vector: VectorType) -> None:
    """Give a type of vector its arithmetic."""
    _teach(operator.add, vector, vector, ir.IRBuilder.fadd)
    _teach(operator.sub, vector, vector, ir.IRBuilder.fsub)
    _teach(operator.mul, vector, vector, ir.IRBuilder.fmul)
    _teach(operator.truediv, vector, vector, ir.IRBuilder.fdiv)
    _teach(operator.neg, vector, vector, ir.IRBuilder.fneg)
    _teach(abs, vector, vector, by_intrinsic("fabs"))
    _teach(math.sqrt, vector, vector, by_intrinsic("sqrt"))


def teach_operators(vector: VectorType, mask: VectorType) -> None:
    """Give a type of vector its arithmetic and its comparisons, which yield the `mask`."""
    teach_arithmetic(vector)
    _teach(operator.and_, mask, mask, ir.IRBuilder.and_)
    _teach(operator.or_, mask, mask, ir.IRBuilder.or_)
    for name, symbol in _COMPARISONS.items():
        _teach(getattr(operator, name), mask, vector, _comparison(symbol))


def vector_address(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    """Emit the address of `width` floats in the array `args[0]`, from the index `args[1]` on."""
    as_floats = types.none(_FLOATS, signature.args[1])
    array, index = args[:2]
    last_index = builder.add(index, index.type(width - 1))
    pointers.element_address(context, builder, as_floats, (array, last_index))  # checks its bounds
    first = pointers.element_address(context, builder, as_floats, args)
    return builder.bitcast(first, ir.VectorType(ir.DoubleType(), width).as_pointer())


def _resized(builder: Any, vector: Any, width: int) -> Any:
    """Emit a vector of `width` lanes, by cutting this one short or repeating it."""
    places = [place % vector.type.count for place in range(width)]
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, width)(places))


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = vector_address(context, builder, signature, args, signature.args[0].width)
    return _resized(builder, builder.load(address, align=8), WIDTH)


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = context.cast(builder, args[2], signature.args[2], _VECTOR)
    width = signature.args[0].width
    address = vector_address(context, builder, signature, args, width)
    builder.store(_resized(builder, value, width), address, align=8)
    return context.get_dummy_value()


def _select(_: Any, condition: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*args)

    kind = (
        _VECTOR
        if any(isinstance(given, VectorType) for given in (condition, a, b))
        else types.float64
    )
    return kind(_MASK if condition == _MASK else types.boolean, kind, kind), emit


def operation(signature: Any, emit: Callable[..., Any]) -> Any:
    """Return a kernel function with this signature, whose code is `emit(builder, *arguments)`."""

    def typed(*_: Any) -> Any:
        return signature, lambda context, builder, _, args: emit(builder, *args)

    # Numba goes by the number of named arguments.
    by_arity = (lambda _, a: typed(), lambda _, a, b: typed(), lambda _, a, b, c: typed())
    return intrinsic(by_arity[len(signature.args) - 1])


def any_lane(builder: Any, mask: Any) -> Any:
    """Emit whether a mask holds in any lane."""
    bits = ir.IntType(mask.type.count)
    return builder.icmp_unsigned("!=", builder.bitcast(mask, bits), bits(0))


def _scalar_type(kind: Any) -> Any:
    """Return the type that an argument has in the call for one lane."""
    if isinstance(kind, _ColumnPointer):
        return _FLOATS
    return types.float64 if kind == _VECTOR else kind


def lanewise(function: Callable[..., Any], llvm_name: str | None = None) -> Any:
    """Extend a scalar kernel function that gives a float, so that it takes vectors too.

    It is called once for each lane, unless `llvm_name` names an LLVM function that does the same.
    """

    def typer(_: Any, *given: Any) -> Any:
        kinds = [types.unliteral(kind) for kind in given]
        scalar_types = [_scalar_type(kind) for kind in kinds]

        def emit(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            args = [builder.extract_value(packed[0], position) for position in range(len(kinds))]
            if llvm_name and _VECTOR in kinds:
                return by_intrinsic(llvm_name)(builder, *args)
            callee = context.typing_context.resolve_value_type(function)
            scalar_signature = context.typing_context.resolve_function_type(
                callee, scalar_types, {}
            )

            def call(lane: int) -> Any:
                lane_args = (
                    builder.extract_element(arg, _INDEX(lane)) if kind == _VECTOR else arg
                    for arg, kind in zip(args, kinds, strict=True)
                )
                cast = [
                    context.cast(builder, arg, source, target)
                    for arg, source, target in zip(
                        lane_args, scalar_types, scalar_signature.args, strict=True
                    )
                ]
                return context.get_function(callee, scalar_signature)(builder, cast)

            if _VECTOR not in kinds:
                return call(0)
            return _vector_of(context, builder, _VECTOR, [call(lane) for lane in range(WIDTH)])

        result_type = _VECTOR if _VECTOR in kinds else types.float64
        return result_type(types.StarArgTuple.from_types(kinds)), emit

    return intrinsic(typer)


select = intrinsic(_select)  # `a if condition else b` in each lane
filled = operation(_VECTOR(_VECTOR), lambda builder, vector: vector)  # a number in every lane
any_of = operation(types.boolean(_MASK), any_lane)

register_model(VectorType)(vector_model)
register_model(_ColumnPointer)(pointers.pointer_model)
pointers.NUMBA_TYPES[Columns] = _ColumnPointer(WIDTH)
pointers.NUMBA_TYPES[ColumnPairs] = _ColumnPointer(2)
lower_cast(pointers.ArrayPointer, _ColumnPointer)(lambda *given: given[-1])
for _scalar in (types.Number, types.Boolean):
    lower_cast(_scalar, VectorType)(broadcast)
type_callable(operator.getitem)(
    lambda _: lambda base, index: _VECTOR if isinstance(base, _ColumnPointer) else None
)
type_callable(operator.setitem)(
    lambda _: lambda base, index, value: types.none if isinstance(base, _ColumnPointer) else None
)
lower_builtin(operator.getitem, _ColumnPointer, types.Integer)(_load)
lower_builtin(operator.setitem, _ColumnPointer, types.Integer, types.Any)(_store)
teach_operators(_VECTOR, _MASK)
