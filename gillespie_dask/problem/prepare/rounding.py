"""Second formulas for propensities, in which a sum that is zero but for rounding is zero.

`1 - 9/10 - 1/10` is -2.8e-17 in floats. An engine turns to the second formula only when the first
gives a negative value or NaN, so a valid propensity keeps its value to the last bit.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gillespie_dask.expressions.facts import result_can_be_negative
from gillespie_dask.expressions.functions import FUNCTIONS, Shape, Sign
from gillespie_dask.expressions.trees import (
    ONE,
    SUM,
    ZERO,
    Call,
    Expr,
    Initial,
    Name,
    Number,
    has_draws,
    names_in,
    plain_numbers,
)
from gillespie_dask.expressions.vectors import thawed
from gillespie_dask.model.network.elementwise import length, select
from gillespie_dask.model.network.families import Sizes
from gillespie_dask.model.network.network import Callback, Parameter, Steps, dependency_order
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.model.network.start import formulas_of
from gillespie_dask.problem.prepare.problem import Action, Setting, hidden_name

# A sum is zero if it is this small beside its terms: some tens of roundings.
TOLERANCE = 2.0**-47
SIZE = "size"  # the role of the hidden parameter that keeps the size of another's terms
_SUMS = ("+", SUM)
_CROSSING_ZERO = {name for name, function in FUNCTIONS.items() if function.sign == Sign.ANY}


class _Value(NamedTuple):
    """What is known of the rounding in one expression."""

    repaired: Expr | None  # None if nothing in it can cancel
    size: Expr | None  # what it would be if no term cancelled; None for its absolute value
    signed: bool  # whether it can be negative
    whole: bool  # whether it is an integer, and so free of rounding


class Repairs:
    """Makes the second formulas. What they read is added to `definitions` and `parameters`."""

    def __init__(
        self,
        species: Collection[str],
        sources: Mapping[str, Parameter],
        assigned: Collection[str],
        negative: Collection[str],
        definitions: dict[str, Expr],
        sizes: Sizes,
    ) -> None:
        """Examine the `definitions`, which are in dependency order, and the parameters.

        The names in `negative` may be below zero.
        """
        self.definitions = definitions
        self._sizes = sizes
        self.parameters: dict[str, Parameter] = {}
        self.changing: set[str] = set()  # those of them that events keep up to date
        self._known = dict.fromkeys(species, _Value(None, None, False, True))
        self._known |= dict.fromkeys(negative, _Value(None, None, True, False))
        reads = {
            name: [read for formula in formulas_of(source) for read in names_in(formula)]
            for name, source in sources.items()
            if name in assigned or not isinstance(source, Number)
        }
        for name in dependency_order(reads):
            self._known[name] = self._of_parameter(
                sizes.whole(name), sources[name], name in assigned
            )
        for name, formula in list(definitions.items()):
            self._known[name] = self._named(self._visit(formula))

    def of(self, propensity: Expr | Callback) -> Expr | None:
        """Return the second formula of a propensity, or None if nothing in it can cancel."""
        return self._visit(propensity).repaired if isinstance(propensity, Expr) else None

    def keeping_sizes(self, event: Action) -> Action:
        """Return the event, made to note how large the terms are in each value that it sets."""
        settings = list(event.settings)
        for target, new, rows, _ in event.settings:
            size = target._replace(name=hidden_name(SIZE, target.name))
            if size.name in self.parameters:
                largest = Call("max", (size, _size_of(_terms_of(new))))
                settings.append(Setting(size, largest, rows, math.inf))
                self.changing.add(size.name)
        return event._replace(settings=tuple(settings))

    def _of_parameter(self, name: Name, source: Parameter, assigned: bool) -> _Value:
        if isinstance(source, TimeSeries):  # all that matters of its values is their sign
            source = Steps((), (Number(float(source.levels.min())),))
        if not assigned and not isinstance(source, Initial | Steps):
            return self._named(self._visit(source))
        # Its formula is gone by the time it is read, so only the size of its terms is kept.
        formulas = source.values if isinstance(source, Steps) else formulas_of(source)
        sums = [
            formula for formula in formulas if isinstance(formula, Call) and formula.op in _SUMS
        ]
        terms = [term for total in sums for term in _terms_of(total) if not has_draws(term)]
        if assigned:
            terms.append(name)
        if not terms:
            signed = any(has_draws(formula) or self._visit(formula).signed for formula in formulas)
            return _Value(None, None, signed, False)
        size = self._sizes.declare(hidden_name(SIZE, name.name), length(name))
        self.parameters[size.name] = Initial(_size_of(terms))
        return _Value(_zero_if_tiny(name, size), size, True, False)

    def _visit(self, expr: Expr) -> _Value:
        if isinstance(expr, Number):
            return _Value(None, None, expr.value < 0, expr.value.is_integer())
        if isinstance(expr, Name):
            known = self._known.get(expr.name, _PLAIN)
            return known if expr.places is None else select(known, thawed(expr.places))
        if (values := plain_numbers(expr)) is not None:
            return _Value(None, None, bool(values.min() < 0), not np.any(values % 1))
        op = "+" if expr.op == SUM else expr.op
        parts = [self._visit(arg) for arg in expr.args]
        signed = result_can_be_negative(expr, [part.signed for part in parts])
        whole = op in ("+", "*", "neg") and all(part.whole for part in parts)
        cancels = (op == "+" and signed and not whole) or op in _CROSSING_ZERO
        if not cancels and all(part.repaired is None for part in parts):
            return _Value(None, None, signed, whole)
        pairs = list(zip(parts, expr.args, strict=True))
        repaired = expr._replace(args=tuple(part.repaired or arg for part, arg in pairs))
        sizes = [part.size or Call("abs", (arg,)) for part, arg in pairs]
        size: Expr | None = None
        if op in ("+", "*"):
            size = expr._replace(args=tuple(sizes))
        elif op == "/":
            size = Call(op, (sizes[0], Call("abs", expr.args[1:])))
        elif op == "neg":
            size = sizes[0]
        elif op in _CROSSING_ZERO:
            # A wave is as uncertain as its argument, and so is a logarithm near 1.
            size = sizes[0] if FUNCTIONS[op].shape == Shape.WAVE else ONE
        if not cancels or size is None:
            return _Value(repaired, size, signed, False)
        size = self._define(size)
        return _Value(_zero_if_tiny(self._define(repaired), size), size, signed, False)

    def _named(self, value: _Value) -> _Value:
        """Define the value's formulas by name, so that they are not copied into each reader."""
        repaired, size = (part and self._define(part) for part in value[:2])
        return _Value(repaired, size, value.signed, value.whole)

    def _define(self, formula: Expr) -> Name:
        name = hidden_name("repair", str(len(self.definitions)))
        self.definitions[name] = formula
        return self._sizes.declare(name, length(formula))


_PLAIN = _Value(None, None, False, False)


def _terms_of(expr: Expr) -> Sequence[Expr]:
    """Return the terms of a sum. A `SUM` gives one term, which adds up their absolute values."""
    if isinstance(expr, Call) and expr.op == SUM:
        return [expr._replace(args=tuple(Call("abs", (term,)) for term in expr.args))]
    return expr.args if isinstance(expr, Call) and expr.op == "+" else [expr]


def _size_of(terms: Sequence[Expr]) -> Expr:
    return Call("+", (ZERO, *(Call("abs", (term,)) for term in terms)))


def _zero_if_tiny(value: Name, size: Expr) -> Expr:
    tiny = Call("<", (Call("abs", (value,)), Call("*", (Number(TOLERANCE), size))))
    return Call("if", (tiny, ZERO, value))
