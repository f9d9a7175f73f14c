"""Interval arithmetic on the expression tree.

Rounding is monotone, so the bounds enclose what `evaluate` gives anywhere in the box with no
outward rounding. Where an expression may be undefined, both bounds are NaN.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from gillespie_dask.expressions.evaluate import AS_IN_C
from gillespie_dask.expressions.functions import FUNCTIONS, MAX_EXACT_QUOTIENT, Shape
from gillespie_dask.expressions.trees import Expr, Name, Number

Interval: TypeAlias = tuple[Any, Any]


def enclose(expr: Expr, box: Mapping[str, Interval], *, zero_wins: bool = False) -> Interval:
    """Return the least and greatest value of an expression, given an interval for each name.

    With `zero_wins`, zero times or over an undefined value counts as zero.
    """

    def combine(a: Interval, b: Interval) -> Interval:
        result = _spread_nan(_BINARY[op](a, b))
        if zero_wins and op in ("*", "/"):
            zero = (truth(a)[1] == 0) | (truth(b)[1] == 0) & (op == "*")
            return _where(zero, (0.0, 0.0), result)
        return result

    if isinstance(expr, Number):
        return np.float64(expr.value), np.float64(expr.value)
    if isinstance(expr, Name):
        return box[expr.name]
    op = expr.op
    args = [enclose(arg, box, zero_wins=zero_wins) for arg in expr.args]
    if op == "if":
        return _choose(*args)
    if op in FUNCTIONS:
        bounds = functools.partial(_of_function, op)
        return functools.reduce(bounds, args) if FUNCTIONS[op].folds else bounds(*args)
    if op in _UNARY:
        return _spread_nan(_UNARY[op](args[0]))
    return functools.reduce(combine, args)


def _of_function(name: str, *args: Interval) -> Interval:
    """Return the bounds on a function of the language, from the shape of its graph."""
    function = FUNCTIONS[name]
    value = AS_IN_C[name]
    match function.shape:
        case Shape.INCREASING:
            lows, highs = zip(*args, strict=True)
            bounds = value(*lows), value(*highs)
        case Shape.VALLEY:
            nearest, farthest = _absolute(args[0])
            bounds = value(nearest), value(farthest)
        case Shape.WAVE:
            bounds = _wave(value, function.crest, args[0])
        case Shape.SAWTOOTH:
            bounds = _sawtooth(value, *args)
    return _spread_nan(bounds)


def truth(a: Interval) -> Interval:
    """Return bounds on `a != 0`: the lower is 1 where it must hold, the upper where it may."""
    return _condition((a[0] > 0) | (a[1] < 0), (a[0] == 0) & (a[1] == 0))


def _condition(surely: Any, never: Any) -> Interval:
    """Return bounds on a condition, given where it surely holds and where it never does."""
    return np.where(surely, 1.0, 0.0), np.where(never, 0.0, 1.0)


def _spread_nan(a: Interval) -> Interval:
    """Return the interval with both bounds NaN wherever either is."""
    return _where(np.isnan(a[0]) | np.isnan(a[1]), (np.nan, np.nan), a)


def _where(condition: Any, a: Interval, b: Interval) -> Interval:
    return np.where(condition, a[0], b[0]), np.where(condition, a[1], b[1])


def _hull(*values: Any) -> Interval:
    """Return the narrowest interval that holds all the values."""
    return functools.reduce(np.minimum, values), functools.reduce(np.maximum, values)


def _choose(condition: Interval, a: Interval, b: Interval) -> Interval:
    """Return bounds on `a if condition else b`."""
    surely, maybe = truth(condition)
    return _where(surely == 1, a, _where(maybe == 0, b, _hull(*a, *b)))


def _multiply(a: Interval, b: Interval) -> Interval:
    return _hull(*(x * y for x in a for y in b))


def _divide(a: Interval, b: Interval) -> Interval:
    corners = _hull(*(x / (y + 0.0) for x in a for y in b))
    return _where((b[0] < 0) & (b[1] >= 0), (np.nan, np.nan), corners)


def _power(a: Interval, b: Interval) -> Interval:
    corners = _hull(*(AS_IN_C["^"](x, y) for x in a for y in b))
    spans_zero = (a[0] < 0) & (a[1] >= 0)
    corners = _where(spans_zero & (b[0] > 0), _hull(*corners, 0.0), corners)
    return _where((a[0] < 0) & (b[0] != b[1]) | spans_zero & (b[0] < 0), (np.nan, np.nan), corners)


def _wave(function: Callable[[Any], Any], crest: float, a: Interval) -> Interval:
    """Return bounds on a sine or cosine, which has a maximum at `crest`."""

    def passes(phase: float) -> Any:
        return np.floor((a[1] - phase) / (2 * np.pi)) > np.floor((a[0] - phase) / (2 * np.pi))

    low, high = _hull(function(a[0]), function(a[1]))
    return np.where(passes(crest + np.pi), -1.0, low), np.where(passes(crest), 1.0, high)


def _sawtooth(function: Callable[[Any, Any], Any], a: Interval, b: Interval) -> Interval:
    """Return bounds on a remainder. Corners with one quotient have no jump between them."""
    corners = [(x, y, function(x, y)) for x in a for y in b]
    least, most = _hull(*(np.rint((x - rest) / y) for x, y, rest in corners))
    linear = (least == most) & (np.abs(most) < MAX_EXACT_QUOTIENT)
    bounds = _where(linear, _hull(*(rest for _, _, rest in corners)), _hull(*b, 0.0))
    return _where(np.isnan(a[0]) | (b[0] <= 0) & (b[1] >= 0), (np.nan, np.nan), bounds)


def _absolute(a: Interval) -> Interval:
    return np.maximum(np.maximum(a[0], -a[1]), 0.0), np.maximum(-a[0], a[1])


def _not(a: Interval) -> Interval:
    surely, maybe = truth(a)
    return 1 - maybe, 1 - surely


def _equal(a: Interval, b: Interval) -> Interval:
    return _condition((a[0] == b[1]) & (a[1] == b[0]), (a[1] < b[0]) | (b[1] < a[0]))


def _increasing(function: Callable[[Any, Any], Any], a: Interval, b: Interval) -> Interval:
    """Return bounds on a function that increases with both of its arguments."""
    return function(a[0], b[0]), function(a[1], b[1])


_UNARY: dict[str, Callable[[Interval], Interval]] = {
    "neg": lambda a: (-a[1], -a[0]),
    "not": _not,
}
_BINARY: dict[str, Callable[[Interval, Interval], Interval]] = {
    "+": functools.partial(_increasing, np.add),
    "*": _multiply,
    "/": _divide,
    "^": _power,
    "and": lambda a, b: _increasing(np.minimum, truth(a), truth(b)),
    "or": lambda a, b: _increasing(np.maximum, truth(a), truth(b)),
    "<": lambda a, b: _condition(a[1] < b[0], a[0] >= b[1]),
    "<=": lambda a, b: _condition(a[1] <= b[0], a[0] > b[1]),
    ">": lambda a, b: _condition(a[0] > b[1], a[1] <= b[0]),
    ">=": lambda a, b: _condition(a[0] >= b[1], a[1] < b[0]),
    "==": _equal,
    "!=": lambda a, b: _not(_equal(a, b)),
}
