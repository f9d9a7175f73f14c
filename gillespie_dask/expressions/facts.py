"""What the form of an expression shows: whether it is zero, and whether it can be negative.

Both answers follow from the table of functions, and both err on the safe side: what cannot be
shown counts as "not zero" and "can be negative". They hold wherever every part of the expression
is finite. Elsewhere, zero times or over anything counts as zero.

The zeros that are found here decide which reactions a model has. A change that finds more of them
therefore changes old stores, which must keep their own: see `Network.has_old_zeros`.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gillespie_dask.expressions.evaluate import VECTORISED
from gillespie_dask.expressions.functions import FUNCTIONS, Sign, Zero
from gillespie_dask.expressions.parser import Operation, Syntax
from gillespie_dask.expressions.trees import COMPARISONS, SUM, Call, Expr, Number, plain_numbers

T = TypeVar("T")
Tree: TypeAlias = Expr | Syntax  # before or after its names have been bound
Test: TypeAlias = Callable[[Any], bool]  # of a part of a tree

CONDITIONS = frozenset({"and", "or", "not", *COMPARISONS})  # their values are 0 and 1

_SIGNS = {
    **dict.fromkeys(CONDITIONS, Sign.NEVER_NEGATIVE),
    **dict.fromkeys(("+", "*", "/", SUM, "mass_action"), Sign.KEPT),
    **{name: function.sign for name, function in FUNCTIONS.items()},
}
_ZEROS = {
    **dict.fromkeys(("*", "and"), Zero.WITH_ANY),
    **dict.fromkeys(("/", "mass_action"), Zero.WITH_FIRST),
    **dict.fromkeys(("+", "or"), Zero.WITH_ALL),
    **{name: function.zero for name, function in FUNCTIONS.items()},
}


class Logic(NamedTuple, Generic[T]):
    """How answers to "when is it zero?" combine. An answer may be a bool, a mask or a formula.

    `any_of` no answers must mean never, and `all_of` no answers must mean always.
    """

    any_of: Callable[[Iterable[T]], T]
    all_of: Callable[[Iterable[T]], T]


_TRUTH: Logic[bool] = Logic(any, all)


def _anything(_: Tree) -> bool:
    return True


def when_zero(
    expr: Tree,
    given: Callable[[Any], T],
    logic: Logic[T],
    is_signed: Test = _anything,
    *,
    has_positive_powers: bool = False,
) -> T:
    """Return when an expression is zero, given when some of its parts are.

    Args:
        expr: the expression.
        given: tells when a part is known to be zero. It is asked about every part but a number.
        logic: combines those answers.
        is_signed: tells whether a name can be negative, as `min(x, name)` depends on that.
        has_positive_powers: whether to assume that an exponent which reads names is above zero.
    """
    known: dict[int, T] = {}  # by identity, since a branch of an `if` is in two groups

    def visit(node: Tree) -> T:
        if id(node) not in known:
            known[id(node)] = work_out(node)
        return known[id(node)]

    def work_out(node: Tree) -> T:
        if isinstance(node, Number):
            return logic.all_of(()) if node.value == 0 else logic.any_of(())
        if not isinstance(node, Call | Operation):
            return given(node)
        groups = _zeroing_groups(node.op, node.args, is_signed, has_positive_powers)
        answers = [logic.all_of(map(visit, group)) for group in groups]
        return logic.any_of([given(node), *answers])

    return visit(expr)


def is_zero(
    expr: Tree, given: Test, is_signed: Test = _anything, *, has_positive_powers: bool = False
) -> bool:
    """Return True if an expression is zero whenever the parts that `given` accepts are."""
    return when_zero(expr, given, _TRUTH, is_signed, has_positive_powers=has_positive_powers)


def can_be_negative(expr: Tree, is_signed: Test) -> bool:
    """Return False if an expression's form shows that it is never negative, and else True.

    `is_signed` tells whether a name can be negative.
    """
    values = plain_numbers(expr)
    if values is not None:
        return bool(np.any(values < 0))
    if not isinstance(expr, Call | Operation):
        return is_signed(expr)
    return result_can_be_negative(expr, [can_be_negative(arg, is_signed) for arg in expr.args])


def result_can_be_negative(call: Call | Operation, signed: Sequence[bool]) -> bool:
    """Return True if one operation's result can be negative, given which arguments can be."""
    if call.op == "if":
        return any(signed[1:])
    if call.op == "^":
        exponent = _value_of_numbers(call.args[1])
        is_even = exponent is not None and np.all(np.floor(exponent / 2) == exponent / 2)
        return signed[0] and not is_even
    match _SIGNS.get(call.op, Sign.ANY):
        case Sign.NEVER_NEGATIVE:
            return False
        case Sign.KEPT:
            return any(signed)
        case Sign.OF_THE_LARGEST:
            return all(signed)
        case Sign.OF_THE_LAST:
            return signed[-1]
    return True


def _zeroing_groups(
    op: str, args: Sequence[Tree], is_signed: Test, has_positive_powers: bool
) -> list[Sequence[Tree]]:
    """Return groups of arguments such that the result is zero if all in one group are."""
    if op == "if":
        condition, when_true, when_false = args
        return [[condition, when_false], [when_true, when_false]]
    if op == "^" and has_positive_powers and _value_of_numbers(args[1]) is None:
        return [args[:1]]
    match _ZEROS.get(op, Zero.BY_VALUE):
        case Zero.WITH_ANY:
            return [[arg] for arg in args]
        case Zero.WITH_FIRST:
            return [args[:1]]
        case Zero.WITH_ALL:
            return [args]
        case Zero.WITH_THE_LEAST:
            signed = [arg for arg in args if can_be_negative(arg, is_signed)]
            return [signed] if signed else [[arg] for arg in args]
    # Try it out, with zero for each argument that is not a number: `0^2` is 0 and `cos(0)` is not.
    values = [_value_of_numbers(arg) for arg in args]
    result = _applied(op, [np.float64(0) if value is None else value for value in values])
    if result is None or np.any(result != 0):
        return []
    return [[arg for arg, value in zip(args, values, strict=True) if value is None]]


def _value_of_numbers(expr: Tree) -> Any:
    """Return the value of an expression that has only numbers, such as `1 / 3`, or else None."""
    values = plain_numbers(expr)
    if values is not None:
        return np.asarray(values)
    if not isinstance(expr, Call | Operation):
        return None
    operands = []
    for arg in expr.args:
        operand = _value_of_numbers(arg)
        if operand is None:
            return None
        operands.append(operand)
    return _applied(expr.op, operands)


def _applied(op: str, operands: Sequence[Any]) -> Any:
    """Return the result, or None for what is no plain operation, such as a draw."""
    if op not in VECTORISED:
        return None
    operation = VECTORISED[op]
    with np.errstate(all="ignore"):
        return functools.reduce(operation, operands) if len(operands) > 2 else operation(*operands)
