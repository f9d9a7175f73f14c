"""Checks that generated code can leave out, because the form of a propensity settles them.

Any propensity may still be NaN or infinite; the total shows that.
"""

from collections.abc import Mapping

from gillespie_dask.engines.compiled.lowering.constants import Constants
from gillespie_dask.expressions.facts import can_be_negative, is_zero
from gillespie_dask.expressions.trees import Call, Expr, Name, factors, less, nodes
from gillespie_dask.problem.prepare.problem import Problem

# These take NaN as true, so they can turn the 0 / 0 of an empty species into a rate above zero.
_HIDING_NAN = ("if", "and", "or", "!=")


class Signs:
    """Tells on what the sign of a problem's rates depends."""

    def __init__(self, problem: Problem, constants: Constants) -> None:
        self.constants = constants
        self.species = set(problem.species)
        self._unsigned = set(problem.species)
        for name, formula in problem.definitions.items():
            if self.never_negative(formula):
                self._unsigned.add(name)

    def never_negative(self, expr: Expr) -> bool:
        """Return True if the form of an expression shows that it cannot be negative."""
        return not can_be_negative(expr, lambda name: name.name not in self._unsigned)

    def premises(self, rate: Expr) -> list[Expr] | None:
        """Return constants such that `rate` is not negative if they are not, or else None."""
        if self.never_negative(rate):
            return []
        if self.constants.holds(rate):
            return [rate]
        if not (isinstance(rate, Call) and rate.op in ("*", "/")):
            return None
        args = self.constants.regroup(rate).args
        constants = []
        for place, arg in enumerate(args):
            if rate.op == "*" and self._continues_factorial(args, place):
                continue
            more = self.premises(arg)
            if more is None:
                return None
            constants += more
        return constants

    def _continues_factorial(self, args: tuple[Expr, ...], place: int) -> bool:
        """Return True for a factor `X - n` right after `X * (X - 1) * ...`, which is 0 if X < n."""
        for n in range(1, place + 1):
            count = args[place - n]
            if isinstance(count, Name) and count.name in self.species:
                return all(args[place - n + k] == less(count, k) for k in range(1, n + 1))
        return False


def unguarded(rate: Expr, changes: Mapping[Name, int]) -> list[Name]:
    """Return the species that a reaction could use more of than there are."""
    guards = Call("*", tuple(factor for factor in factors(rate) if not _may_hide_nan(factor)))

    def is_silent_at(species: Name, count: int) -> bool:
        difference = less(species, count)
        return is_zero(guards, lambda part: part == difference)

    return [
        species
        for species, change in changes.items()
        if not all(is_silent_at(species, count) for count in range(-change))
    ]


def _may_hide_nan(expr: Expr) -> bool:
    return any(isinstance(node, Call) and node.op in _HIDING_NAN for node in nodes(expr))
