"""Tells what follows from the parameters alone, and so stays the same between events."""

from gillespie_dask.expressions.trees import TIME, Call, Expr, Number
from gillespie_dask.model.network.network import readers
from gillespie_dask.problem.prepare.problem import Problem


class Constants:
    """Knows the names that are `moving`, which are those that change between events."""

    def __init__(self, problem: Problem) -> None:
        temporaries = (draw.target for draw in problem.draws)
        # An event may set a parameter at every step, which would make hoisting it a loss.
        often_set = []
        if problem.options.in_steps:
            for event in problem.events.values():
                often_set += [setting.target.name for setting in event.settings]
        sources = [*problem.species, *problem.variables, *temporaries, *often_set, TIME.name]
        self.moving = readers(sources, problem.definitions)

    def holds(self, expr: Expr) -> bool:
        """Return True if an expression is constant."""
        if isinstance(expr, Call):
            return all(map(self.holds, expr.args))
        return isinstance(expr, Number) or expr.name not in self.moving

    def regroup(self, call: Call) -> Call:
        """Return `a * b * X` as `(a * b) * X`, so that its constant part is one node."""
        if call.op not in ("+", "*"):
            return call
        count = next((n for n, arg in enumerate(call.args) if not self.holds(arg)), 0)
        if count < 2:
            return call
        return Call(call.op, (Call(call.op, call.args[:count]), *call.args[count:]))
