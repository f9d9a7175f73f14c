"""Builders of expression trees, and other languages' functions in terms of the native ones."""

import math
from collections.abc import Callable, Iterable, Sequence

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.functions import UNARY_FUNCTIONS
from gillespie_dask.expressions.parser import MAX_DEPTH, TOO_DEEP
from gillespie_dask.expressions.trees import ONE, ZERO, Call, Expr, Number, has_draws, names_in

MAX_EXPRESSION_TERMS = 200_000
HALF = Number(0.5)
TWO = Number(2.0)
UNDEFINED = Call("/", (ZERO, ZERO))


def call(op: str, *args: Expr) -> Expr:
    """Return the tree that applies an operator or a function to some arguments."""
    return Call(op, args)


def number(value: float) -> Expr:
    """Return a literal. Infinity and NaN, which the native language lacks, become quotients."""
    if math.isfinite(value):
        return Number(float(value))
    return UNDEFINED if math.isnan(value) else call("/", Number(math.copysign(1, value)), ZERO)


def fold(op: str, operands: Iterable[Expr], empty: Expr) -> Expr:
    """Join operands by one operator, or return `empty` if there are none.

    `(a + b) + c` becomes one flat sum, which has the same arithmetic and is no deeper than `a + b`.
    """
    args = tuple(operands)
    if len(args) < 2:
        return args[0] if args else empty
    first = args[0]
    if isinstance(first, Call) and first.op == op:
        return Call(op, first.args + args[1:])
    return Call(op, args)


def add(*terms: Expr) -> Expr:
    """Return the sum of some terms, leaving out zeros."""
    return fold("+", (term for term in terms if term != ZERO), ZERO)


def multiply(*factors: Expr) -> Expr:
    """Return the product of some factors, leaving out ones."""
    return fold("*", (factor for factor in factors if factor != ONE), ONE)


def negate(value: Expr) -> Expr:
    """Return `-value`, cancelling a minus sign that it already has."""
    return value.args[0] if isinstance(value, Call) and value.op == "neg" else call("neg", value)


def subtract(left: Expr, right: Expr) -> Expr:
    """Return `left - right`."""
    return add(left, call("neg", right))


def divide(numerator: Expr, denominator: Expr) -> Expr:
    """Return a quotient, or just the numerator if the denominator is 1."""
    return numerator if denominator == ONE else call("/", numerator, denominator)


def nearest_whole(value: Expr) -> Expr:
    """Return the formula that rounds a value, with halves going up."""
    return call("floor", add(value, HALF))


def is_constant(formula: Expr) -> bool:
    """Return True if a formula reads no name and draws no random number."""
    return not (names_in(formula) or has_draws(formula))


def checked_size(expr: Expr) -> int:
    """Count the nodes, with shared branches written out. Raise if too many or too deep."""
    size = 0
    layer = [expr]
    for _ in range(MAX_DEPTH):
        size += len(layer)
        branches = [node.args for node in layer if isinstance(node, Call)]
        if not branches:
            return size
        if size + sum(map(len, branches)) > MAX_EXPRESSION_TERMS:
            raise ModelError(
                f"the expression expands to more than the limit of {MAX_EXPRESSION_TERMS:,} terms"
            )
        layer = [arg for args in branches for arg in args]
    raise ModelError(TOO_DEEP)


def apply_function(name: str, args: Sequence[Expr]) -> Expr:
    """Return a call of a native function, or the formula of a function in `DERIVED`."""
    if name in ("min", "max") and args:
        return fold(name, args, UNDEFINED)
    wanted = DERIVED[name].__code__.co_argcount if name in DERIVED else 1
    if len(args) != wanted:
        raise ModelError(f"{name} takes {wanted} argument{'s' * (wanted > 1)}, got {len(args)}")
    return DERIVED[name](*args) if name in DERIVED else call(name, *args)


def _square(x: Expr) -> Expr:
    return call("*", x, x)


def _asin(x: Expr) -> Expr:
    return call("atan", divide(x, call("sqrt", subtract(ONE, _square(x)))))


def _sign(x: Expr) -> Expr:
    return subtract(call(">", x, ZERO), call("<", x, ZERO))


def _asinh(x: Expr) -> Expr:
    return multiply(_sign(x), call("log", add(call("abs", x), call("sqrt", add(_square(x), ONE)))))


def _quotient(a: Expr, b: Expr) -> Expr:
    """Return `a / b`, rounded towards zero."""
    ratio = divide(a, b)
    return call("if", call("<", ratio, ZERO), call("ceil", ratio), call("floor", ratio))


def _reciprocal_of(name: str) -> Callable[[Expr], Expr]:
    return lambda x: divide(ONE, apply_function(name, [x]))


def _of_reciprocal(name: str) -> Callable[[Expr], Expr]:
    return lambda x: apply_function(name, [divide(ONE, x)])


# The functions that the native language lacks, or calls by another name.
DERIVED: dict[str, Callable[..., Expr]] = {
    "if": lambda condition, then, otherwise: call("if", condition, then, otherwise),
    "pow": lambda base, exponent: call("^", base, exponent),
    "ln": lambda x: call("log", x),
    "log2": lambda x: divide(call("log", x), Number(math.log(2))),
    "sign": _sign,
    "quotient": _quotient,
    "rem": lambda a, b: subtract(a, multiply(b, _quotient(a, b))),
    "tan": lambda x: divide(call("sin", x), call("cos", x)),
    "sinh": lambda x: divide(subtract(call("exp", x), call("exp", negate(x))), TWO),
    "cosh": lambda x: divide(add(call("exp", x), call("exp", negate(x))), TWO),
    "asin": _asin,
    "acos": lambda x: subtract(Number(math.pi / 2), _asin(x)),
    "asinh": _asinh,
    "acosh": lambda x: call("log", add(x, call("sqrt", subtract(_square(x), ONE)))),
    "atanh": lambda x: multiply(HALF, call("log", divide(add(ONE, x), subtract(ONE, x)))),
}
for _name, _base in {"sec": "cos", "csc": "sin", "cot": "tan"}.items():
    for _suffix in ("", "h"):
        DERIVED[f"{_name}{_suffix}"] = _reciprocal_of(f"{_base}{_suffix}")
        DERIVED[f"a{_name}{_suffix}"] = _of_reciprocal(f"a{_base}{_suffix}")

FUNCTIONS = frozenset({*UNARY_FUNCTIONS, "min", "max", *DERIVED})
