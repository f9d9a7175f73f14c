"""Tells what follows from the parameters alone, and so stays the same between events."""

from gillespie_dask.expressions.trees import TIME, Call, Expr, Number
from gillespie_dask.model.network.network import readers
from gillespie_dask.problem.prepare.problem import Problem


class Constants:
    def __init__(self, problem: Problem) -> None:
        temporaries = (draw.target for draw in problem.draws)
        # An event may set a parameter at every step, which would make hoisting it a loss.
        settings = (s for e in problem.events.values() for s in e.settings)
        often_set = (s.target.name for s in settings if problem.options.in_steps)
        sources = [*problem.species, *temporaries, *often_set, TIME.name]
        self.moving = readers(sources, problem.definitions)

    def holds(self, expr: Expr) -> bool:
        if isinstance(expr, Call):
            return all(map(self.holds, expr.args))
        return isinstance(expr, Number) or expr.name not in self.moving

    def regroup(self, call: Call) -> Call:
        """`a * b * X` as `(a * b) * X`: the same arithmetic, with the constant part as one node."""
        if call.op not in ("+", "*"):
            return call
        count = next((n for n, arg in enumerate(call.args) if not self.holds(arg)), 0)
        if count < 2:
            return call
        return Call(call.op, (Call(call.op, call.args[:count]), *call.args[count:]))
