"""The draws of SBML's distrib package, each made once however often its value is read.

Writing out a function copies its arguments, and so do operators such as `tan`. So a draw carries
a serial number while a formula is read, which tells its copies from other draws that look alike.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TypeAlias

from gillespie_dask.distributions.table import TRUNCATED
from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.algebra import (
    TWO,
    add,
    apply_function,
    call,
    divide,
    multiply,
    subtract,
)
from gillespie_dask.expressions.trees import ONE, ZERO, Call, Expr, Number, nodes, rewrite

# Takes a draw whose value is read more than once, and gives what stands for that value.
Keep: TypeAlias = Callable[[Expr], Expr]

_NUMBERED = "#draw"  # its arguments are the serial number and the draw


class Draws:
    """Makes the draws of one model, each with a new serial number."""

    def __init__(self) -> None:
        self._serials = (Number(float(serial)) for serial in itertools.count())

    def draw(self, name: str, args: Sequence[Expr]) -> Expr:
        """Return a call of one of distrib's functions, in terms of the native distributions."""
        match name, args:
            case ("normal" | "uniform" | "lognormal" | "binomial", [_, _]) | ("poisson", [_]):
                return self._new(name, *args)
            case "normal" | "lognormal", [_, _, _, _]:
                return self._new(TRUNCATED[name], *args)
            case "exponential", [rate, low, high]:
                return self._new(TRUNCATED[name], divide(ONE, rate), low, high)
            case "gamma", [shape, scale, low, high]:
                return self._new(TRUNCATED[name], shape, multiply(shape, scale), low, high)
            case "chisquare", [degrees, low, high]:
                return self._new(TRUNCATED["gamma"], divide(degrees, TWO), degrees, low, high)
            case "rayleigh", [scale, low, high]:
                scale = multiply(scale, Number(math.sqrt(2)))
                return self._new(TRUNCATED["weibull"], TWO, scale, low, high)
            case "bernoulli", [p]:
                return self._new("binomial", ONE, p)
            case "exponential", [rate]:
                return self._new("exponential", divide(ONE, rate))
            case "gamma", [shape, scale]:
                return self._new("gamma", shape, multiply(shape, scale))
            case "chisquare", [degrees]:
                return self._new("gamma", divide(degrees, TWO), degrees)
            case "rayleigh", [scale]:
                return self._new("weibull", TWO, multiply(scale, Number(math.sqrt(2))))
            case "laplace" | "cauchy", [scale]:
                return self.draw(name, [ZERO, scale])
            case "laplace", [location, scale]:
                up, down = (self._new("exponential", scale) for _ in range(2))
                return add(location, subtract(up, down))
            case "cauchy", [location, scale]:
                angle = self._new("uniform", Number(-math.pi / 2), Number(math.pi / 2))
                return add(location, multiply(scale, apply_function("tan", [angle])))
        if len(args) > 2:
            raise ModelError(f"a draw from a truncated {name} distribution is not supported")
        raise ModelError(f"a draw from {name} cannot take {len(args)} arguments")

    def _new(self, distribution: str, *args: Expr) -> Expr:
        return call(_NUMBERED, next(self._serials), call(distribution, *args))

    def renewed(self, body: Expr) -> Expr:
        """Return a function's formula with new serial numbers, so that each call draws anew."""
        fresh: dict[Expr, Expr] = defaultdict(lambda: next(self._serials))

        def renumber(node: Expr) -> Expr:
            if isinstance(node, Call) and node.op == _NUMBERED:
                return call(_NUMBERED, fresh[node.args[0]], node.args[1])
            return node

        return rewrite(body, renumber)


def made_once(formula: Expr, keep: Keep | None) -> Expr:
    """Return `formula` without serial numbers, and with each draw in it made only once.

    A draw that stands more than once is replaced by what `keep` returns for it. If `keep` is None,
    any draw is refused.
    """
    copies = Counter(
        node.args[0] for node in nodes(formula) if isinstance(node, Call) and node.op == _NUMBERED
    )
    if not copies:
        return formula
    if keep is None:
        raise ModelError(
            "it draws random numbers, which is supported only in an initial assignment, "
            "an event's assignment and an event's delay"
        )
    kept: dict[Expr, Expr] = {}

    def unnumbered(node: Expr) -> Expr:
        if not (isinstance(node, Call) and node.op == _NUMBERED):
            return node
        serial, draw = node.args
        if serial not in kept:
            kept[serial] = keep(draw) if copies[serial] > 1 else draw
        return kept[serial]

    return rewrite(formula, unnumbered)
