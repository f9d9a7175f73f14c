"""Finds a pulse that a solver has stepped over.

A solver judges a step by the rates at its ends, so it cannot see one that rises and falls back in
between. The parts of formulas that can do so are bounded over each step by interval arithmetic.
"""

from collections.abc import Iterable, Iterator
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.engines.reference.paths import Lookup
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
    names_in,
    nodes,
)
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.rate_equations.limit import Limit, bounds_of, definitions_read_by
from gillespie_dask.rate_equations.solvers import Step
from gillespie_dask.rate_equations.state import State
from gillespie_dask.typedefs import Floats

_HEIGHT = 0.1  # of a pulse, as a share of the largest value that its formula has had
_ROUNDING = 1e-9  # a lesser height may be noise, as where two terms cancel
_PIECES = 16  # that a search cuts a stretch of time into
_DEPTH = 12  # how often it does so within one step
_PIECES_AHEAD = 64  # that are surveyed at once, if the suspects read no count
_ASSOCIATIVE = ("+", "*", "and", "or")


class _Course(IntEnum):
    """What a formula can do within one step."""

    STEADY = auto()
    GENTLE = auto()  # it follows the counts, which the solver resolves
    ONE_WAY = auto()  # it may change sharply, but the step's ends show that
    PULSING = auto()


class Suspects:
    """The parts of some expressions that can pulse, and the definitions that those read."""

    def __init__(self, problem: Problem, limit: Limit, exprs: Iterable[Expr]) -> None:
        self._courses = dict.fromkeys(problem.species, _Course.GENTLE)
        self._courses[TIME.name] = _Course.ONE_WAY
        exprs = list(exprs)
        definitions = definitions_read_by(exprs, limit.definitions)
        for name, formula in definitions.items():
            self._courses[name] = self._course(formula)
        parts = (part for expr in (*exprs, *definitions.values()) for part in self._parts(expr))
        self.parts = list(dict.fromkeys(parts))
        self.definitions = definitions_read_by(self.parts, definitions)
        formulas = (*self.parts, *self.definitions.values())
        self.read_counts = any(name in problem.species for f in formulas for name in names_in(f))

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
        if course == _Course.GENTLE and _is_sharp(expr):
            return _Course.PULSING if _turns(expr) else _Course.ONE_WAY
        if course == _Course.ONE_WAY and (len(moving) > 1 or _turns(expr)):
            return _Course.PULSING
        return course

    def _parts(self, expr: Expr) -> Iterator[Expr]:
        """Yield the parts of an expression that can pulse.

        Gentle and steady terms and factors are left out, which makes the bounds cheap.
        """
        if not isinstance(expr, Call) or self._course(expr) < _Course.PULSING:
            return
        sharp = tuple(arg for arg in expr.args if self._course(arg) > _Course.GENTLE)
        only_scales = expr.op in (*_ASSOCIATIVE, "neg", "not", "if", SUM, *DISTRIBUTIONS) or (
            expr.op == "/" and self._course(expr.args[1]) < _Course.PULSING
        )
        if not only_scales:
            yield expr
            return
        if len(sharp) > 1 and expr.op != SUM:
            yield Call(expr.op, sharp) if expr.op in _ASSOCIATIVE else expr
        for arg in sharp:
            yield from self._parts(arg)


def _is_sharp(call: Call) -> bool:
    """Return True if a call can change much while the counts change little."""
    if call.op in COMPARISONS:  # a guard such as `A > 0` changes only where A runs out or arrives
        return not (isinstance(call.args[0], Name) and call.args[1] == ZERO)
    if call.op == "^" and _turns(call):  # of a difference, as in a bell curve
        return any(isinstance(node, Call) and node.op == "neg" for node in nodes(call.args[0]))
    return call.op in FUNCTIONS


def _turns(call: Call) -> bool:
    """Return True if a call can rise and fall, or the reverse, while its argument goes one way."""
    match call:
        case Call("^", (_, Number(power) | Call("neg", (Number(power),)))):
            return power % 2 == 0
        case Call("^"):
            return True
    return call.op in FUNCTIONS and FUNCTIONS[call.op].shape != Shape.INCREASING


class _Ahead(NamedTuple):
    """A survey of the time to come: its edges, and what `Pulses._survey` gives for them."""

    edges: Floats
    values: Floats
    low: Floats
    high: Floats


class Pulses:
    """Searches the steps of one solution for pulses. Counts are taken as linear within a step."""

    def __init__(self, problem: Problem, suspects: Suspects) -> None:
        self._problem = problem
        self._suspects = suspects
        self._largest: Any = 0.0  # of each element of each suspect, so far
        self._ahead: _Ahead | None = None

    def forget_survey(self) -> None:
        """Forget what lies ahead, since the parameters may have changed."""
        self._ahead = None

    def within(self, state: State, step: Step) -> float | None:
        """Find a time when a suspect is well outside its values at the step's ends, or None."""
        if not self._suspects.parts or self._is_calm(state, step):
            return None
        edges = np.array([state.time, step.end])
        ends, low, high = self._survey(state, step, edges)
        self._largest = np.fmax(self._largest, np.abs(ends).max(axis=1, keepdims=True))
        margin = _HEIGHT * self._largest + _ROUNDING
        least = ends.min(axis=1, keepdims=True) - margin
        most = ends.max(axis=1, keepdims=True) + margin
        for _ in range(_DEPTH):
            beyond = np.maximum(least - low, high - most) / margin
            beyond[np.isnan(low) & np.isfinite(most)] = np.inf  # it could not be bounded
            excess = np.fmax.reduce(beyond, initial=0)  # for each piece of time
            if not excess.any():
                break
            worst = excess.argmax()
            edges = np.linspace(edges[worst], edges[worst + 1], _PIECES + 1)
            values, low, high = self._survey(state, step, edges)
            is_outside = ((values < least) | (values > most)).any(axis=0)
            if is_outside.any():
                return float(edges[is_outside.argmax()])
        return None

    def _is_calm(self, state: State, step: Step) -> bool:
        """Return True if a survey that serves many steps shows too little change for a pulse."""
        if self._suspects.read_counts or step.end <= state.time or not np.any(self._largest):
            return False
        if self._ahead is None or step.end > self._ahead.edges[-1]:
            edges = state.time + (step.end - state.time) / 2 * np.arange(_PIECES_AHEAD + 1)
            self._ahead = _Ahead(edges, *self._survey(state, step, edges))
        edges, values, low, high = self._ahead
        first, last = edges.searchsorted([state.time, step.end], "right")
        if last > first:  # an edge lies in the step
            self._largest = np.fmax(self._largest, np.abs(values[:, last - 1, None]))
        pieces = slice(first - 1, last)
        span = high[:, pieces].max(axis=1) - low[:, pieces].min(axis=1)
        return bool((span[:, None] <= _HEIGHT * self._largest).all())

    def _survey(self, state: State, step: Step, edges: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the suspects' values at the edges, and their two bounds between the edges.

        Each has a row for each element of each suspect.
        """
        # Each edge is an interval of no length, and then come the pieces between the edges.
        times = np.append(edges, edges[:-1]), np.append(edges, edges[1:])

        def fetch(name: str) -> Any:
            if name not in self._problem.species:
                value = state.parameters[self._problem.parameters[name]]
                return (value[:, None] if np.ndim(value) else value,) * 2
            places = self._problem.species[name]
            first, last = (
                np.maximum(values[places], 0)[..., None] for values in (state.values, step.state)
            )
            shares = ((time - state.time) / (step.end - state.time) for time in times)
            at_start, at_end = (first * (1 - share) + last * share for share in shares)
            return np.minimum(at_start, at_end), np.maximum(at_start, at_end)

        box = Lookup(fetch)
        box[TIME.name] = times
        for name, formula in self._suspects.definitions.items():
            box[name] = bounds_of(formula, box)
        bounds = [bounds_of(part, box) for part in self._suspects.parts]
        low, high = map(np.vstack, zip(*bounds, strict=True))
        return low[:, : len(edges)], low[:, len(edges) :], high[:, len(edges) :]
