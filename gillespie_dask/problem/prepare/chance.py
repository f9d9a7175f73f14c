"""Takes the draws out of expressions.

An expression is pure, so it may be hoisted, merged or skipped. Each draw therefore becomes a
statement that sets a *temporary*, which the rest of the expression reads.
"""

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.expressions.trees import ONE, Call, Expr
from gillespie_dask.expressions.vectors import Each
from gillespie_dask.model.network.families import Sizes
from gillespie_dask.problem.prepare.problem import Draw, Meaning, Value, hidden_name


class Chance:
    """Collects the draws of a model's expressions, and the values that read them."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self.draws: list[Draw] = []
        self.values: list[Value] = []

    def value(self, expr: Expr, meaning: Meaning) -> int:
        """Add an expression that is evaluated once for each use. Return its place in `values`."""
        first = len(self.draws)
        formula = self.pure(expr, meaning)
        self.values.append(Value(range(first, len(self.draws)), formula, meaning, _size(meaning)))
        return len(self.values) - 1

    def pure(self, expr: Expr, meaning: Meaning, rank: Each = 0, guard: Expr = ONE) -> Expr:
        """Return the expression with a temporary in place of each draw, and list those draws.

        Nothing is drawn where `guard` is zero, so a branch that is not taken cannot fail.
        """
        if not isinstance(expr, Call) or expr.data is not None:  # sums that draw are written out
            return expr
        if expr.op == "if":
            condition = self.pure(expr.args[0], meaning, rank, guard)
            if_true = Call("and", (guard, condition))
            if_false = Call("and", (guard, Call("not", (condition,))))
            then = self.pure(expr.args[1], meaning, rank, if_true)
            otherwise = self.pure(expr.args[2], meaning, rank, if_false)
            return Call("if", (condition, then, otherwise))
        arguments = tuple(self.pure(argument, meaning, rank, guard) for argument in expr.args)
        if expr.op not in DISTRIBUTIONS:
            return Call(expr.op, arguments)
        target = hidden_name(f"draw{len(self.draws)}", expr.op)
        self.draws.append(Draw(target, expr.op, arguments, guard, meaning, rank))
        return self._sizes.declare(target, _size(meaning))


def _size(meaning: Meaning) -> int | None:
    return len(meaning.rows) if np.ndim(meaning.rows) else None
