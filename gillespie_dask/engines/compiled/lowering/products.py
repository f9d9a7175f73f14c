"""Finds the propensities that are a constant times at most two counts, and so need no program."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gillespie_dask.engines.compiled.lowering.constants import Constants
from gillespie_dask.expressions.facts import Logic
from gillespie_dask.expressions.trees import ONE, ZERO, Call, Expr, Name, less
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.prepare.pruning import when_silent


class Product(NamedTuple):
    """The propensity `rate * first * (second - offset)`, of as many names as there are."""

    rate: Expr
    names: list[Name]
    offset: int


def as_product(propensity: Expr, constants: Constants, *, in_order: bool) -> Product | None:
    """Return a propensity as a `Product`, or None if it is not one.

    With `in_order`, it counts as one only if that gives the very same float.
    """
    if constants.holds(propensity):
        return Product(propensity, [], 0)
    terms: Sequence[Expr] = [propensity]
    if not in_order:
        terms = _constants_first(propensity, constants)
    elif isinstance(propensity, Call) and propensity.op == "*":
        terms = constants.regroup(propensity).args
    if len(terms) == 2 and constants.holds(terms[1]):
        terms = terms[::-1]
    rate, *counts = terms if constants.holds(terms[0]) else (ONE, *terms)
    offset = 0
    if len(counts) == 2 and counts[1] == less(counts[0], 1):
        counts[1] = counts[0]
        offset = 1
    names = [count for count in counts if isinstance(count, Name)]
    return Product(rate, names, offset) if len(names) == len(counts) <= 2 else None


def gate_of(network: Network, propensity: Expr, constants: Constants) -> Expr:
    """Return a constant that is zero whenever parameters that are zero silence the propensity."""

    def gate_of_part(part: Expr) -> Expr:
        return part if isinstance(part, Name) and constants.holds(part) else ONE

    return when_silent(network, propensity, gate_of_part, Logic(_zero_with_any, _zero_with_all))


def _zero_with_any(gates: Iterable[Expr]) -> Expr:
    """Return a gate that is zero if any of these is."""
    closable = tuple(gate for gate in gates if gate != ONE)
    return _combined("and", closable, ONE)


def _zero_with_all(gates: Iterable[Expr]) -> Expr:
    """Return a gate that is zero if all of these are."""
    closable = []
    for gate in gates:
        if gate == ONE:
            return ONE
        closable.append(gate)
    return _combined("or", closable, ZERO)


def _combined(op: str, operands: Sequence[Expr], if_none: Expr) -> Expr:
    if not operands:
        return if_none
    return operands[0] if len(operands) == 1 else Call(op, tuple(operands))


def _constants_first(propensity: Expr, constants: Constants) -> list[Expr]:
    """Return the factors of a product such as `(A - 1) * k * (A / V)`: `k / V`, `A`, `A - 1`."""
    above: list[Expr] = []
    below: list[Expr] = []
    moving: list[Expr] = []
    waiting = [propensity]
    while waiting:
        term = waiting.pop()
        if constants.holds(term):
            above.append(term)
        elif isinstance(term, Call) and term.op == "*":
            waiting += term.args
        elif isinstance(term, Call) and term.op == "/" and constants.holds(term.args[1]):
            waiting.append(term.args[0])
            below.append(term.args[1])
        else:
            moving.append(term)
    rate = _combined("*", above, ONE)
    for divisor in below:
        rate = Call("/", (rate, divisor))
    return [rate, *sorted(moving, key=lambda term: isinstance(term, Call))]
