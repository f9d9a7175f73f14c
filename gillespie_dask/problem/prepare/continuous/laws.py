"""Fits the law of an observation to arguments that an integrator gives, which are real numbers."""

from gillespie_dask.distributions.table import DISTRIBUTIONS, WITH_REAL_TRIALS
from gillespie_dask.expressions.algebra import call, subtract
from gillespie_dask.expressions.trees import ONE, ZERO, Call, Expr, Number
from gillespie_dask.problem.options import Options
from gillespie_dask.problem.prepare.continuous.limit import Limit
from gillespie_dask.problem.rules import ERROR_MARGIN


def law_of_reals(law: Call, limit: Limit, options: Options) -> Expr:
    """Return the law in a form that takes a real n, and that forgives the integrator's error.

    That error may take `R / N` just above 1, or `N - S` just below 0.
    """
    distribution = DISTRIBUTIONS[law.op]
    slack = ERROR_MARGIN * options.accuracy.given["tolerance"]
    arguments = []
    for name, argument in zip(distribution.arguments, law.args, strict=True):
        if limit.is_real(argument) and distribution.whole and law.op != "rounded_normal":
            argument = _snapped(argument, ZERO, call("neg", argument), slack)
            if name == "p":
                argument = _snapped(argument, ONE, subtract(argument, ONE), slack)
        arguments.append(argument)
    if law.op in WITH_REAL_TRIALS and limit.is_real(law.args[0]):
        return Call(WITH_REAL_TRIALS[law.op], tuple(arguments))
    return limit.with_whole_arguments(Call(law.op, tuple(arguments)), "round")


def _snapped(value: Expr, bound: Expr, excess: Expr, slack: float) -> Expr:
    """Return the value, or the bound where the value is beyond it by no more than the slack."""
    is_just_beyond = call("and", call(">", excess, ZERO), call("<=", excess, Number(slack)))
    return call("if", is_just_beyond, bound, value)
