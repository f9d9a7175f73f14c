"""Evaluates expression trees in float64, on NumPy's scalars and arrays."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS, Distribution
from gillespie_dask.expressions.functions import FUNCTIONS
from gillespie_dask.expressions.trees import Expr, Name, Number, Terms
from gillespie_dask.expressions.vectors import Vector, thawed

Operations: TypeAlias = dict[str, Callable[..., Any]]


def as_in_c(vectorised: Callable[..., Any], scalar: Callable[..., float]) -> Callable[..., Any]:
    """Return a function of arrays that rounds as the C library's `scalar` does.

    NumPy's `vectorised` function may differ from that in the last bit.
    """

    def function(*args: Any) -> Any:
        result = np.array(vectorised(*args))
        defined = np.isfinite(result)  # elsewhere the scalar function would raise
        operands = (np.broadcast_to(arg, result.shape)[defined].tolist() for arg in args)
        result[defined] = list(map(scalar, *operands))
        return result

    return function


def _as_number(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: test(*args).astype(np.float64)


def _power(general: Callable[..., Any], base: Any, exponent: Any) -> Any:
    """Return a power. A square is a product, so that it is the same with every maths library."""
    if np.all(exponent == 2) and not np.ndim(exponent):
        return base * base
    return np.where(exponent == 2, base * base, general(base, exponent))


def mean_operation(distribution: str) -> str:
    """Return the operation that gives a distribution's mean. No engine has it, only NumPy."""
    return f"mean of {distribution}"


VECTORISED: Operations = {
    "neg": np.negative,
    "not": _as_number(np.logical_not),
    "+": np.add,
    "*": np.multiply,
    "/": np.divide,
    "^": functools.partial(_power, np.power),
    "and": _as_number(np.logical_and),
    "or": _as_number(np.logical_or),
    "<": _as_number(np.less),
    "<=": _as_number(np.less_equal),
    ">": _as_number(np.greater),
    ">=": _as_number(np.greater_equal),
    "==": _as_number(np.equal),
    "!=": _as_number(np.not_equal),
    **{name: function.vectorised for name, function in FUNCTIONS.items()},
}
# For the values that a path starts with, some of which are the means of draws.
AT_START = VECTORISED | {mean_operation(name): row.mean for name, row in DISTRIBUTIONS.items()}
# Along a path one bit can decide which numbers are drawn, so both engines use the C library.
AS_IN_C: Operations = {
    **VECTORISED,
    "^": functools.partial(_power, as_in_c(np.power, math.pow)),
    **{
        name: as_in_c(function.vectorised, function.scalar)
        for name, function in FUNCTIONS.items()
        if not function.exact
    },
}


def _typical(distribution: Distribution, *args: Any) -> Any:
    """Return the mean of a distribution, rounded if it draws whole numbers."""
    mean = distribution.mean(*args)
    if distribution.truncates:  # invalid limits are left to the draw, whose error explains them
        return np.where(np.isnan(mean), 0.0, mean)[()]
    return np.rint(mean) if distribution.whole else mean


# For the values that a model shows of itself. No path is computed with these.
WITH_MEANS = VECTORISED | {
    name: functools.partial(_typical, distribution) for name, distribution in DISTRIBUTIONS.items()
}


def evaluate(expr: Expr, values: Mapping[str, Any], operations: Operations = VECTORISED) -> Any:
    """Return the value of `expr`. Call this under `np.errstate(all="ignore")`, and check it.

    Values may have a last dim for paths. Those of a name with several elements have two dims:
    elements, and paths or 1.
    """
    if isinstance(expr, Number):
        return np.float64(expr.value)
    if isinstance(expr, Name):
        return values[expr.name] if expr.places is None else values[expr.name][thawed(expr.places)]
    if isinstance(expr.data, Vector):
        return expr.data.array[:, None]
    args = [evaluate(arg, values, operations) for arg in expr.args]
    if isinstance(expr.data, Terms):
        return _add_up(args, expr.data)
    if expr.op == "if":
        return np.where(args[0] != 0, args[1], args[2])
    operation = operations[expr.op]
    folds = len(args) > 2 and expr.op in ("+", "*", "and", "or", "min", "max")
    return functools.reduce(operation, args) if folds else operation(*args)


def _add_up(parts: list[Any], terms: Terms) -> Any:
    """Return the value of a `SUM`. Unlike NumPy's sums, `bincount` adds strictly from the left."""
    along_paths = [part[0] if np.ndim(part) > 1 else part for part in parts]
    path_count = np.broadcast_shapes(1, *map(np.shape, along_paths))[0]
    sum_count = len(terms.counts)
    values = np.empty((terms.counts.sum(), path_count))
    for part, positions in zip(parts, terms.positions, strict=True):
        values[positions.array] = part
    cells = np.repeat(np.arange(sum_count) * path_count, terms.counts)[:, None] + np.arange(
        path_count
    )
    totals = np.bincount(cells.ravel(), values.ravel(), sum_count * path_count)
    return totals.reshape(sum_count, path_count)[thawed(terms.places)]
