"""Puts the mean of each draw in its place, as rate equations read it."""

from collections.abc import Callable

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.expressions.algebra import HALF, add, call, divide, multiply, subtract
from gillespie_dask.expressions.trees import ONE, Call, Expr, rewrite


def _share(a: Expr, b: Expr) -> Expr:
    return divide(a, add(a, b))


def _loguniform(low: Expr, high: Expr) -> Expr:
    mean = divide(subtract(high, low), subtract(call("log", high), call("log", low)))
    return call("if", call("==", low, high), low, mean)


# The means that the language's own functions can spell. A test holds them to `Distribution.mean`.
FORMULAS: dict[str, Callable[..., Expr]] = {
    **dict.fromkeys(("poisson", "geometric", "exponential"), lambda mean: mean),
    **dict.fromkeys(("negative_binomial", "normal"), lambda mean, _: mean),
    "gamma": lambda _, mean: mean,
    "binomial": multiply,
    "hypergeometric": lambda good, bad, draws: divide(
        multiply(draws, good), call("max", add(good, bad), ONE)
    ),
    "beta_binomial": lambda n, a, b: multiply(n, _share(a, b)),
    "beta": _share,
    "uniform": lambda low, high: multiply(HALF, add(low, high)),
    "loguniform": _loguniform,
    "lognormal": lambda meanlog, sdlog: call("exp", add(meanlog, multiply(HALF, sdlog, sdlog))),
}


def with_means(expr: Expr, otherwise: Callable[[Call], Expr] = lambda draw: draw) -> Expr:
    """Return the expression with the formula of each draw's mean in place of the draw.

    `otherwise` gives what stands for a draw whose mean has no formula.
    """

    def replace(node: Expr) -> Expr:
        if not (isinstance(node, Call) and node.op in DISTRIBUTIONS):
            return node
        return FORMULAS[node.op](*node.args) if node.op in FORMULAS else otherwise(node)

    return rewrite(expr, replace)
