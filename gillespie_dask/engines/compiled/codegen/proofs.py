"""Checks that generated code can leave out, because the form of a propensity settles them.

Any propensity may still be NaN or infinite; the total shows that.
"""

from collections.abc import Mapping

from gillespie_dask.engines.compiled.lowering.constants import Constants
from gillespie_dask.expressions.functions import FUNCTIONS, Sign
from gillespie_dask.expressions.trees import COMPARISONS, Call, Expr, Name, Number, factors, less
from gillespie_dask.problem.prepare.problem import Problem

_NEVER_NEGATIVE = {"and", "or", "not", *COMPARISONS}
_NEVER_NEGATIVE |= {name for name, f in FUNCTIONS.items() if f.sign == Sign.NEVER_NEGATIVE}
_KEEP_SIGN = {"+", "*", "/", *(name for name, f in FUNCTIONS.items() if f.sign == Sign.KEPT)}


class Signs:
    def __init__(self, problem: Problem, constants: Constants) -> None:
        self.constants, self.species = constants, set(problem.species)
        self.known = set(problem.species)
        for name, formula in problem.definitions.items():
            if self.never_negative(formula):
                self.known.add(name)

    def never_negative(self, expr: Expr) -> bool:
        if not isinstance(expr, Call):
            return expr.value >= 0 if isinstance(expr, Number) else expr.name in self.known
        deciding = {"^": expr.args[:1], "if": expr.args[1:]}.get(expr.op)
        deciding = expr.args if expr.op in _KEEP_SIGN else deciding
        if deciding is None:
            return expr.op in _NEVER_NEGATIVE
        return all(map(self.never_negative, deciding))

    def premises(self, rate: Expr) -> list[Expr] | None:
        """Constants such that `rate` is not negative if they are not, or None if there are none."""
        if self.never_negative(rate):
            return []
        if self.constants.holds(rate):
            return [rate]
        if not (isinstance(rate, Call) and rate.op in ("*", "/")):
            return None
        args, found = self.constants.regroup(rate).args, []
        for place, arg in enumerate(args):
            if rate.op == "*" and self._continues_factorial(args, place):
                continue
            if (more := self.premises(arg)) is None:
                return None
            found += more
        return found

    def _continues_factorial(self, args: tuple[Expr, ...], place: int) -> bool:
        """Whether a factor is `X - n`, right after `X * (X - 1) * ...`, which is 0 if X < n."""
        for n in range(1, place + 1):
            count = args[place - n]
            if isinstance(count, Name) and count.name in self.species:
                return all(args[place - n + k] == less(count, k) for k in range(1, n + 1))
        return False


def unguarded(rate: Expr, changes: Mapping[Name, int]) -> list[Name]:
    """The species that a reaction could use more of than there are."""
    present = set(factors(rate))
    return [
        name
        for name, change in changes.items()
        if not all(less(name, n) in present for n in range(-change))
    ]
