"""Recognises the factors of a rate that counts pairs or triples, such as the `A - 1` of `2 A`."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from gillespie_dask.expressions.trees import MIRRORED, ONE, Call, Expr, Name, Number


class Offset(NamedTuple):
    """A difference `whole - taken` that is a multiple of `name / sizes - molecules`.

    In `A / cell - 1`, the name is `A`, the only size is `cell`, and there is 1 molecule.
    """

    whole: Expr
    taken: Expr
    name: Name
    molecules: int
    sizes: tuple[Expr, ...]


class Guard(NamedTuple):
    """A test that there are at least `least` of something, or with `is_met` false, fewer."""

    offset: Offset  # of the amount, with the bound as what is taken
    least: int
    is_met: bool


def offset_of(node: Expr) -> Offset | None:
    """Return the `Offset` that a node is, or None if it is none.

    Examples are `A - 2`, `A / cell - 1` and `k * A^2 - k * A`, with the terms in either order.
    """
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
    """Return the `Guard` that a node such as `A > 1`, `A / cell < 2` or `2 <= A` is, or None."""
    if not (isinstance(node, Call) and node.op in ("<", "<=", ">", ">=")):
        return None
    left, right = node.args
    for op, amount, bound in ((node.op, left, right), (MIRRORED[node.op], right, left)):
        if not (isinstance(bound, Number) and 1 <= bound.value < 2**53):
            continue
        offset = _offset(amount, ONE)
        if offset and offset.molecules == 1:
            least = math.floor(bound.value) + 1 if op in (">", "<=") else math.ceil(bound.value)
            return Guard(offset._replace(taken=bound), least, is_met=op in (">", ">="))
    return None


def _offset(whole: Expr, taken: Expr) -> Offset | None:
    """Return the `Offset` if `whole / taken` is one name over a whole number and some sizes."""
    factors_of_whole = list(_powers(whole, 1))
    ratio = Counter[Expr]()  # the power of each factor in `whole / taken`
    for factor, power in (*factors_of_whole, *_powers(taken, -1)):
        ratio[factor] += power
    numbers = []
    above = []
    sizes = []
    for factor, power in ratio.items():
        if isinstance(factor, Number):
            if power:
                numbers.append((factor.value, power))
        elif power > 0:
            above.append(factor)
        else:
            sizes += [factor] * -power
    if len(above) != 1:
        return None
    name = above[0]
    if not isinstance(name, Name) or ratio[name] != 1:
        return None
    divisors = {factor for factor, power in factors_of_whole if power < 0}
    if not divisors.issuperset(sizes):
        return None
    if any(value <= 0 or abs(power) > 1 for value, power in numbers):
        return None
    molecules = math.prod(value if power < 0 else 1 / value for value, power in numbers)
    if molecules >= 1 and molecules % 1 == 0:
        return Offset(whole, taken, name, int(molecules), tuple(sizes))
    return None


def _powers(expr: Expr, power: int) -> Iterator[tuple[Expr, int]]:
    """Yield the factors of `expr` raised to a power, each with its exponent."""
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
