"""Teaches Numba vectors of `WIDTH` floats, with a float's operators. A number fills all lanes.

LLVM can vectorise a loop by itself, but only one that holds nothing else. These let a single
vector's work be put between scalar work, so that the processor does both at once.
"""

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


class _Wide(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"vector of {element}")


class _ColumnPointer(types.Type):  # type: ignore[misc]
    pass


_VECTOR, _MASK, _COLUMNS = _Wide(types.float64), _Wide(types.boolean), _ColumnPointer("columns")
_FLOATS, _INDEX = pointers.ArrayPointer(types.float64), ir.IntType(32)


def _model(manager: Any, kind: _Wide) -> Any:
    element = manager.lookup(kind.element).get_value_type()
    return models.PrimitiveModel(manager, kind, ir.VectorType(element, WIDTH))


def _built(context: Any, builder: Any, kind: _Wide, elements: list[Any]) -> Any:
    vector = ir.Constant(context.get_value_type(kind), ir.Undefined)
    for place, element in enumerate(elements):
        vector = builder.insert_element(vector, element, _INDEX(place))
    return vector


def _spread(context: Any, builder: Any, given: Any, kind: _Wide, value: Any) -> Any:
    return _built(
        context, builder, kind, [context.cast(builder, value, given, kind.element)] * WIDTH
    )


def _teach(function: Any, result: _Wide, operand: _Wide, emit: Callable[..., Any]) -> None:
    """For any call with a vector among its arguments. They are all cast to `operand`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, arg, kind, operand) for arg, kind in pairs))

    if function in (abs, operator.neg):
        type_callable(function)(lambda _: lambda a: result if a == operand else None)
        lower_builtin(function, _Wide)(lower)
        return
    type_callable(function)(lambda _: lambda a, b: result if operand in (a, b) else None)
    for other in (types.Number, types.Boolean):
        lower_builtin(function, _Wide, other)(lower_builtin(function, other, _Wide)(lower))
    lower_builtin(function, _Wide, _Wide)(lower)


def _by_intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        symbol, kind = f"llvm.{name}.v{WIDTH}f64", ir.FunctionType(vector.type, [vector.type])
        function = builder.module.globals.get(symbol) or ir.Function(builder.module, kind, symbol)
        return builder.call(function, [vector])

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: compare(builder, symbol, a, b)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    as_floats = types.none(_FLOATS, signature.args[1])
    pointers.element_address(  # only so that the last element's bounds are checked too
        context, builder, as_floats, (args[0], builder.add(args[1], args[1].type(WIDTH - 1)))
    )
    first = pointers.element_address(context, builder, as_floats, args)
    return builder.bitcast(first, context.get_value_type(_VECTOR).as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args), align=8)


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = context.cast(builder, args[2], signature.args[2], _VECTOR)
    builder.store(value, _address(context, builder, signature, args), align=8)
    return context.get_dummy_value()


def _select(_: Any, condition: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*args)

    kind = _VECTOR if any(isinstance(own, _Wide) for own in (condition, a, b)) else types.float64
    return kind(_MASK if condition == _MASK else types.boolean, kind, kind), emit


def lanewise(function: Callable[..., Any], llvm_name: str | None = None) -> Any:
    """A scalar kernel function that gives a float, as one that takes vectors too."""

    def typer(_: Any, *given: Any) -> Any:
        kinds = [types.unliteral(kind) for kind in given]
        scalars = [
            _FLOATS if k == _COLUMNS else types.float64 if k == _VECTOR else k for k in kinds
        ]

        def emit(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            args = [builder.extract_value(packed[0], n) for n in range(len(kinds))]
            if llvm_name and _VECTOR in kinds:
                return _by_intrinsic(llvm_name)(builder, *args)
            callee = context.typing_context.resolve_value_type(function)
            own = context.typing_context.resolve_function_type(callee, scalars, {})

            def call(place: int) -> Any:
                taken = (
                    builder.extract_element(arg, _INDEX(place)) if kind == _VECTOR else arg
                    for arg, kind in zip(args, kinds, strict=True)
                )
                cast = [
                    context.cast(builder, *x) for x in zip(taken, scalars, own.args, strict=True)
                ]
                return context.get_function(callee, own)(builder, cast)

            if _VECTOR not in kinds:
                return call(0)
            return _built(context, builder, _VECTOR, [call(place) for place in range(WIDTH)])

        return (_VECTOR if _VECTOR in kinds else types.float64)(
            types.StarArgTuple.from_types(kinds)
        ), emit

    return intrinsic(typer)


select = intrinsic(_select)  # `a if condition else b` in each lane

register_model(_Wide)(_model)
register_model(_ColumnPointer)(pointers.pointer_model)
pointers.NUMBA_TYPES[Columns] = _COLUMNS
lower_cast(pointers.ArrayPointer, _ColumnPointer)(lambda *given: given[-1])
for _scalar in (types.Number, types.Boolean):
    lower_cast(_scalar, _Wide)(_spread)
type_callable(operator.getitem)(lambda _: lambda base, index: _VECTOR if base == _COLUMNS else None)
type_callable(operator.setitem)(
    lambda _: lambda base, index, value: types.none if base == _COLUMNS else None
)
lower_builtin(operator.getitem, _ColumnPointer, types.Integer)(_load)
lower_builtin(operator.setitem, _ColumnPointer, types.Integer, types.Any)(_store)
_teach(operator.add, _VECTOR, _VECTOR, ir.IRBuilder.fadd)
_teach(operator.mul, _VECTOR, _VECTOR, ir.IRBuilder.fmul)
_teach(operator.truediv, _VECTOR, _VECTOR, ir.IRBuilder.fdiv)
_teach(operator.neg, _VECTOR, _VECTOR, ir.IRBuilder.fneg)
_teach(abs, _VECTOR, _VECTOR, _by_intrinsic("fabs"))
_teach(operator.and_, _MASK, _MASK, ir.IRBuilder.and_)
_teach(operator.or_, _MASK, _MASK, ir.IRBuilder.or_)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _teach(getattr(operator, _name), _MASK, _VECTOR, _comparison(_symbol))
