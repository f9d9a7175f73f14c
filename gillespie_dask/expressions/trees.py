"""Defines the expression tree, and ways to walk and print it.

A *family* is those elements of an array that share one tree. Its leaves then say which place each
element reads.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS, LIMITS, written_name
from gillespie_dask.expressions.vectors import Vector
from gillespie_dask.typedefs import Ints


class Number(NamedTuple):
    """A literal, which is the same for all elements."""

    value: float


class Name(NamedTuple):
    """A read of a species, a parameter, a definition or the time."""

    name: str
    places: Vector | int | None = None  # for a name with several elements: the one that each reads


@dataclass(frozen=True)
class Terms:
    """Says which terms each element of a `SUM` adds up.

    The terms of all the distinct sums stand in one row, sum after sum. Each argument of the `SUM`
    is a family of terms that are alike, which may stand anywhere in that row.
    """

    positions: tuple[Vector, ...]  # for each argument, of its elements among all the terms
    edges: Vector  # where the terms of each distinct sum begin; they are added from the left
    places: Vector | int  # the distinct sum that each element has

    @cached_property
    def counts(self) -> Ints:
        """The number of terms in each distinct sum."""
        return np.diff(self.edges.array)

    @cached_property
    def origins(self) -> Ints:
        """An array of two rows: the argument that each term is in, and its element there."""
        origins = np.empty((2, self.edges.array[-1]), np.int64)
        for argument, positions in enumerate(self.positions):
            origins[0, positions.array] = argument
            origins[1, positions.array] = np.arange(len(positions))
        return origins


class Call(NamedTuple):
    """An operator, a function or a draw from a distribution.

    `+`, `*`, `and`, `or`, `min` and `max` fold any number of arguments from the left, so a long
    sum stays shallow. `a - b` is `a + neg(b)`, which IEEE arithmetic makes the same number.
    The arguments of `if` are the condition, its value when true and its value when false.
    """

    op: str
    args: tuple["Expr", ...]
    data: Terms | Vector | None = None  # of a `SUM`, or the values of `NUMBERS`


Expr: TypeAlias = Number | Name | Call


@dataclass(frozen=True)
class Initial:
    """A parameter that keeps the value its formula has at the start."""

    formula: Expr


SUM = "sum"
NUMBERS = "numbers"
TIME = Name("time")
ZERO = Number(0.0)
ONE = Number(1.0)
# Each comparison, with the one that says the same of its operands in the other order.
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
COMPARISONS = frozenset(MIRRORED)
IDENTIFIER = r"[^\W\d]\w*"

_PRECEDENCE = {"if": 1, "or": 2, "and": 3, "not": 4, "+": 6, "*": 7, "/": 7, "neg": 8, "^": 9}
_PRECEDENCE |= dict.fromkeys(COMPARISONS, 5) | {"%": 7}  # the parser turns % into mod
_PLAIN_NAME = re.compile(IDENTIFIER)


def numbers(values: Any) -> Expr:
    """Return the tree for one number, or for an array with a number for each element."""
    array = np.asarray(values, np.float64)
    if array.ndim and (array != array[0]).any():
        return Call(NUMBERS, (), Vector(array))
    return Number(float(array.flat[0]))


def plain_numbers(expr: object) -> Any:
    """Return the number or the array of a tree that is only numbers, and None for any other."""
    if isinstance(expr, Call) and isinstance(expr.data, Vector):
        return expr.data.array
    return expr.value if isinstance(expr, Number) else None


def precedence(op: str) -> int:
    """Return how tightly an operator binds. A function binds tightest."""
    return _PRECEDENCE.get(op, 10)


def nodes(expr: Expr) -> Iterator[Expr]:
    """Yield every node of a tree, parents first, in written order."""
    stack = [expr]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, Call):
            stack.extend(reversed(node.args))


def names_in(expr: Expr) -> list[str]:
    """Return the names that an expression reads directly, with repeats."""
    if isinstance(expr, Call):
        return [name for arg in expr.args for name in names_in(arg)]
    return [expr.name] if isinstance(expr, Name) else []


def has_draws(expr: Expr) -> bool:
    """Return True if an expression draws from a distribution anywhere."""
    return isinstance(expr, Call) and (expr.op in DISTRIBUTIONS or any(map(has_draws, expr.args)))


def rewrite(expr: Expr, replace: Callable[[Expr], Expr]) -> Expr:
    """Rebuild a tree from the leaves up, passing each node through `replace`."""
    if isinstance(expr, Call):
        expr = Call(expr.op, tuple(rewrite(arg, replace) for arg in expr.args), expr.data)
    return replace(expr)


def factors(expr: Expr) -> list[Expr]:
    """Return the factors of the numerator. Where one of them is zero, so is the expression."""
    if isinstance(expr, Call) and expr.op in ("*", "/"):
        numerator = expr.args if expr.op == "*" else expr.args[:1]
        return [factor for arg in numerator for factor in factors(arg)]
    return [expr]


def less(expr: Expr, amount: int) -> Expr:
    """Return the tree for `expr - amount`, as in a falling factorial."""
    return Call("+", (expr, Call("neg", (Number(float(amount)),)))) if amount else expr


def is_hidden(name: str) -> bool:
    """Return True for a name that we have added. It begins with a backtick, as no user's can."""
    return name.startswith("`")


def quote(name: str) -> str:
    """Return a name as an expression spells it: in backticks unless it is an identifier."""
    return name if _PLAIN_NAME.fullmatch(name) and name != "not" else f"`{name}`"


def show(expr: Expr, spell: Callable[[str], str] = quote) -> str:
    """Return text that parses back to the same arithmetic, in the same order."""

    def operand(node: Expr, level: int) -> str:
        text = show(node, spell)
        binds_loosely = isinstance(node, Call) and precedence(node.op) < level
        is_negative = isinstance(node, Number) and node.value < 0 and level > precedence("neg")
        return f"({text})" if binds_loosely or is_negative else text

    if isinstance(expr, Number):
        return repr(expr.value).removesuffix(".0")
    if isinstance(expr, Name):
        return spell(expr.name)
    op, args, _ = expr
    level = precedence(op)
    if op == "if":
        return f"{operand(args[1], 2)} if {operand(args[0], 2)} else {operand(args[2], 1)}"
    if op == "neg":
        return f"-{operand(args[0], level)}"
    if op == "not":
        text = operand(args[0], level)
        return f"not ({text})" if text.startswith("-") else f"not {text}"
    if op == "^":
        return f"{operand(args[0], level + 1)}^{operand(args[1], level)}"
    if op in DISTRIBUTIONS:
        return _show_draw(expr, spell)
    if op not in _PRECEDENCE:
        return f"{op}({', '.join(show(arg, spell) for arg in args)})"
    first_level = level + 1 if op in COMPARISONS else level  # `(a < b) < c` is no chain
    parts = [operand(args[0], first_level)]
    for arg in args[1:]:
        if op == "+" and isinstance(arg, Call) and arg.op == "neg":
            parts += ["-", operand(arg.args[0], level + 1)]
        else:
            parts += [op, operand(arg, level + 1)]
    return " ".join(parts)


def _show_draw(draw: Call, spell: Callable[[str], str]) -> str:
    """Return the text of a draw, without the limits that it was not given."""
    distribution = DISTRIBUTIONS[draw.op]
    parts = []
    for name, arg in zip(distribution.arguments, draw.args, strict=True):
        is_limit = distribution.truncates and name in LIMITS
        if not (is_limit and arg == Number(LIMITS[name])):
            keyword = f"{name}=" if distribution.named or is_limit else ""
            parts.append(keyword + show(arg, spell))
    return f"{written_name(draw.op)}({', '.join(parts)})"
