"""Recognises the factors of a rate that counts pairs or triples, such as the `A - 1` of `2 A`."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gillespie_dask.expressions.trees import ONE, Call, Expr, Name, Number

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Offset(NamedTuple):
    """`whole - taken`, which is a multiple of `name / sizes - molecules`."""

    whole: Expr
    taken: Expr
    name: Name
    molecules: int
    sizes: tuple[Expr, ...]


class Guard(NamedTuple):
    """Whether there are at least `least` of something, or with `is_met` false, fewer."""

    offset: Offset  # of the amount, with the bound as what is taken
    least: int
    is_met: bool


def offset_of(node: Expr) -> Offset | None:
    """For `A - 2`, `A / cell - 1` or `k * A^2 - k * A`, with the terms in either order."""
    if not (isinstance(node, Call) and node.op == "+" and len(node.args) == 2):
        return None
    for whole, other in (node.args, node.args[::-1]):
        match other:
            case Call("neg", (taken,)):
                return _offset(whole, taken)
            case Number(value) if value < 0:
                return _offset(whole, Number(-value))
    return None


def guard_of(node: Expr) -> Guard | None:
    """For `A > 1`, `A / cell < 2` or `2 <= A`."""
    if not (isinstance(node, Call) and node.op in _MIRRORED):
        return None
    for op, (amount, bound) in ((node.op, node.args), (_MIRRORED[node.op], node.args[::-1])):
        offset = _offset(amount, ONE) if isinstance(bound, Number) else None
        if (
            offset
            and offset.molecules == 1
            and isinstance(bound, Number)
            and 1 <= bound.value < 2**53
        ):
            least = math.floor(bound.value) + 1 if op in (">", "<=") else math.ceil(bound.value)
            return Guard(offset._replace(taken=bound), least, op in (">", ">="))
    return None


def _offset(whole: Expr, taken: Expr) -> Offset | None:
    own = list(_powers(whole, 1))
    ratio = Counter[Expr]()
    for factor, power in (*own, *_powers(taken, -1)):
        ratio[factor] += power
    numbers = [(f.value, p) for f, p in ratio.items() if isinstance(f, Number) and p]
    above = [f for f, p in ratio.items() if p > 0 and not isinstance(f, Number)]
    sizes = tuple(f for f in (-ratio).elements() if not isinstance(f, Number))
    if len(above) != 1 or not isinstance(name := above[0], Name) or ratio[name] != 1:
        return None
    if not {factor for factor, power in own if power < 0}.issuperset(sizes):
        return None
    if any(value <= 0 or abs(power) > 1 for value, power in numbers):
        return None
    count = math.prod(value if power < 0 else 1 / value for value, power in numbers)
    return Offset(whole, taken, name, int(count), sizes) if count >= 1 and count % 1 == 0 else None


def _powers(expr: Expr, power: int) -> Iterator[tuple[Expr, int]]:
    """The factors of a product, each with its exponent."""
    match expr:
        case Call("*", args):
            for arg in args:
                yield from _powers(arg, power)
        case Call("/", (above, below)):
            yield from _powers(above, power)
            yield from _powers(below, -power)
        case Call("^", (base, Number(2))) if abs(power) == 1:
            yield from _powers(base, 2 * power)
        case _:
            yield expr, power
