"""What each operator means, in float64, on NumPy scalars and arrays."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gillespie_dask.model.expression import Expr, Name, Number


def _as_number(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: test(*args).astype(np.float64)


def _power(base: Any, exponent: Any) -> Any:
    """A square is a product, so that it is the same with every maths library."""
    if np.all(exponent == 2) and not np.ndim(exponent):
        return base * base
    return np.where(exponent == 2, base * base, np.power(base, exponent))


UNARY: dict[str, Callable[[Any], Any]] = {
    "neg": np.negative,
    "not": _as_number(np.logical_not),
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "atan": np.arctan,
}
BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "*": np.multiply,
    "/": np.divide,
    "^": _power,
    "min": np.minimum,
    "max": np.maximum,
    "and": _as_number(np.logical_and),
    "or": _as_number(np.logical_or),
    "<": _as_number(np.less),
    "<=": _as_number(np.less_equal),
    ">": _as_number(np.greater),
    ">=": _as_number(np.greater_equal),
    "==": _as_number(np.equal),
    "!=": _as_number(np.not_equal),
}


def evaluate(expr: Expr, values: Mapping[str, Any]) -> Any:
    """The value of `expr`. Call it under `np.errstate(all="ignore")` and check the result."""
    if isinstance(expr, Number):
        return np.float64(expr.value)
    if isinstance(expr, Name):
        return values[expr.name]
    args = [evaluate(arg, values) for arg in expr.args]
    if expr.op == "if":
        return np.where(args[0] != 0, args[1], args[2])
    if expr.op in UNARY:
        return UNARY[expr.op](args[0])
    return functools.reduce(BINARY[expr.op], args)
