"""Arrays of expression trees, for op-system's propensity functions to run on.

Those functions accept any Array API library. Given these arrays they return their own formulas,
with aliases, sums over axes and masks already worked out by op-system itself.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from gillespie_dask.expressions import algebra
from gillespie_dask.expressions.algebra import call
from gillespie_dask.expressions.trees import ZERO, Expr, Number


def _product(left: Expr, right: Expr) -> Expr:
    # A mask's zeros must vanish, or a masked cell would still count as being read.
    return ZERO if ZERO in (left, right) else algebra.multiply(left, right)


def _modulo(left: Expr, right: Expr) -> Expr:
    return algebra.subtract(left, _product(right, call("floor", algebra.divide(left, right))))


def _where(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    if isinstance(condition, Number):
        return then if condition.value else otherwise
    return call("if", condition, then, otherwise)


def _elementwise(function: Callable[..., Expr]) -> Callable[..., "Traced"]:
    def apply(*operands: Any) -> "Traced":
        arrays = np.broadcast_arrays(*(_cells(operand) for operand in operands))
        return Traced.of(map(function, *(array.flat for array in arrays)), arrays[0].shape)

    return apply


def _operator(op: str) -> Callable[..., "Traced"]:
    return _elementwise(functools.partial(call, op))


def _reflected(method: Callable[..., "Traced"]) -> Callable[..., "Traced"]:
    return lambda self, other: method(other, self)


class Traced:
    """An array whose operations build formulas. Its `cells` are an array of expression trees."""

    def __init__(self, cells: Any) -> None:
        self.cells = cells
        self.shape = cells.shape

    @classmethod
    def of(cls, formulas: Iterable[Expr], shape: Sequence[int]) -> "Traced":
        """Return an array of this shape, filled with formulas in row-major order."""
        return cls(np.fromiter(formulas, dtype=object).reshape(shape))

    def __array_namespace__(self, api_version: str | None = None) -> ModuleType:
        return _NAMESPACE

    def __getitem__(self, key: Any) -> "Traced":
        return _rearranged(lambda places: places[key], self)

    def __bool__(self) -> bool:
        raise TypeError("'if', 'and' and 'or' have no array form; use np.where")

    __add__ = _elementwise(algebra.add)
    __sub__ = _elementwise(algebra.subtract)
    __mul__ = _elementwise(_product)
    __truediv__ = _elementwise(lambda a, b: ZERO if a == ZERO else algebra.divide(a, b))
    __mod__ = _elementwise(_modulo)
    __pow__ = _operator("^")
    __radd__ = _reflected(__add__)
    __rsub__ = _reflected(__sub__)
    __rmul__ = _reflected(__mul__)
    __rtruediv__ = _reflected(__truediv__)
    __rmod__ = _reflected(__mod__)
    __rpow__ = _reflected(__pow__)
    __neg__ = _operator("neg")
    __pos__ = _elementwise(lambda value: value)
    __lt__ = _operator("<")
    __le__ = _operator("<=")
    __gt__ = _operator(">")
    __ge__ = _operator(">=")
    __eq__ = _operator("==")  # type: ignore[assignment]
    __ne__ = _operator("!=")  # type: ignore[assignment]


def _cells(value: Any) -> Any:
    if isinstance(value, Traced):
        return value.cells
    numbers = np.asarray(value, dtype=np.float64)
    return Traced.of(map(algebra.number, numbers.flat), numbers.shape).cells


def _asarray(value: Any, dtype: object = None) -> Traced:
    if isinstance(value, list | tuple) and any(isinstance(item, Traced) for item in value):
        return Traced(np.stack([_cells(item) for item in value]))
    return Traced(_cells(value))


def _rearranged(move: Callable[..., Any], array: Any, *args: Any, **options: Any) -> Traced:
    """Move the cells' positions, since NumPy would take a single tree for a sequence."""
    cells = _cells(array)
    places = np.asarray(move(np.arange(cells.size).reshape(cells.shape), *args, **options))
    return Traced(cells.ravel()[places.ravel()].reshape(places.shape))


def _take(array: Any, indices: Any, axis: int) -> Traced:
    places = [int(cell.value) for cell in _cells(indices).flat]
    return _rearranged(np.take, array, places, axis=axis)


def _sum(array: Any, axis: Any = None, keepdims: bool = False) -> Traced:
    cells = _cells(array)
    axes = range(cells.ndim) if axis is None else [dim % cells.ndim for dim in np.atleast_1d(axis)]
    shape = [
        1 if dim in axes else size
        for dim, size in enumerate(cells.shape)
        if keepdims or dim not in axes
    ]
    rows = np.moveaxis(cells, axes, range(-len(axes), 0)).reshape(math.prod(shape), -1)
    return Traced.of((algebra.add(*row) for row in rows), shape)


def _matmul(left: Traced, right: Traced) -> Traced:
    if len(right.shape) == 1:
        return _sum(left * right, axis=-1)
    columns = right if len(left.shape) == 1 else right[..., None, :, :]
    return _sum(left[..., None] * columns, axis=-2)


_NAMESPACE = ModuleType("traced")
vars(_NAMESPACE).update(
    **{
        name: functools.partial(_rearranged, getattr(np, name))
        for name in ("reshape", "permute_dims", "squeeze", "broadcast_to")
    },
    asarray=_asarray,
    take=_take,
    sum=_sum,
    matmul=_matmul,
    where=_elementwise(_where),
)
