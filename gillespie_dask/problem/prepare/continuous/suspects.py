"""Finds the parts of rates that can pulse, which are called *suspects*.

An integrator judges a step by the rates at a few of its times, so it cannot see one that rises and
falls back in between. Engines therefore bound the suspects over each step by interval arithmetic.
"""

from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum, auto

from gillespie_dask.expressions.functions import FUNCTIONS, Shape
from gillespie_dask.expressions.trees import (
    COMPARISONS,
    SUM,
    TIME,
    ZERO,
    Call,
    Expr,
    Name,
    Number,
    nodes,
)
from gillespie_dask.model.network.network import Network, readers
from gillespie_dask.problem.prepare.continuous.limit import definitions_read_by

_ASSOCIATIVE = ("+", "*", "and", "or")


class _Course(IntEnum):
    """What a formula can do within one step."""

    STEADY = auto()
    GENTLE = auto()  # it follows the variables, which the integrator resolves
    ONE_WAY = auto()  # it may change sharply, but the step's ends show that
    PULSING = auto()


def suspects_among(
    rates: Iterable[Expr], definitions: Mapping[str, Expr], network: Network
) -> tuple[Expr, ...]:
    """Return the parts of some rates, and of the definitions that those read, that can pulse."""
    rates = list(rates)
    read = definitions_read_by(rates, definitions)
    courses = _Courses(network, read)
    parts = (part for expr in (*rates, *read.values()) for part in courses.parts(expr))
    return tuple(dict.fromkeys(parts))


class _Courses:
    """Knows what each name can do within one step. The `definitions` are in dependency order."""

    def __init__(self, network: Network, definitions: Mapping[str, Expr]) -> None:
        self._signed = readers(network.variable_families - network.amounts, definitions)
        self._courses = dict.fromkeys(network.variable_families, _Course.GENTLE)
        self._courses[TIME.name] = _Course.ONE_WAY
        for name, formula in definitions.items():
            self._courses[name] = self._course(formula)

    def _course(self, expr: Expr) -> _Course:
        """Classify what an expression can do within one step."""
        if isinstance(expr, Name):
            return self._courses.get(expr.name, _Course.STEADY)
        if not isinstance(expr, Call):
            return _Course.STEADY
        moving = [
            arg_course for arg_course in map(self._course, expr.args) if arg_course > _Course.STEADY
        ]
        course = max(moving, default=_Course.STEADY)
        if course == _Course.GENTLE and self._is_sharp(expr):
            # A variable may pass a corner and come back within one step, as at a crest.
            return _Course.PULSING if _turns(expr) or has_corner(expr) else _Course.ONE_WAY
        if course == _Course.ONE_WAY and (len(moving) > 1 or _turns(expr)):
            return _Course.PULSING
        return course

    def parts(self, expr: Expr) -> Iterator[Expr]:
        """Yield the parts of an expression that can pulse.

        Gentle and steady terms and factors are left out, which makes the bounds cheap.
        """
        if not isinstance(expr, Call) or self._course(expr) < _Course.PULSING:
            return
        sharp = tuple(arg for arg in expr.args if self._course(arg) > _Course.GENTLE)
        only_scales = expr.op in (*_ASSOCIATIVE, "neg", "not", "if", SUM) or (
            expr.op == "/" and self._course(expr.args[1]) < _Course.PULSING
        )
        if not only_scales:
            yield expr
            return
        if len(sharp) > 1 and expr.op != SUM:
            yield Call(expr.op, sharp) if expr.op in _ASSOCIATIVE else expr
        for arg in sharp:
            yield from self.parts(arg)

    def _is_sharp(self, call: Call) -> bool:
        """Return True if a call can change much while the variables change little."""
        if call.op in COMPARISONS:
            # A guard such as `A > 0` changes only where an amount runs out or arrives.
            left, right = call.args
            return not (isinstance(left, Name) and left.name not in self._signed and right == ZERO)
        if call.op == "^" and _turns(call):  # of a difference, as in a bell curve
            return any(isinstance(node, Call) and node.op == "neg" for node in nodes(call.args[0]))
        return call.op in FUNCTIONS


def has_corner(call: Call) -> bool:
    """Return True if a call's values on one side of some point give no hint of the other side."""
    is_jump = call.op in FUNCTIONS and FUNCTIONS[call.op].jumps
    return is_jump or call.op in (*COMPARISONS, "min", "max")


def _turns(call: Call) -> bool:
    """Return True if a call can rise and fall, or the reverse, while its argument goes one way."""
    match call:
        case Call("^", (_, Number(power) | Call("neg", (Number(power),)))):
            return power % 2 == 0
        case Call("^"):
            return True
    return call.op in FUNCTIONS and FUNCTIONS[call.op].shape != Shape.INCREASING
