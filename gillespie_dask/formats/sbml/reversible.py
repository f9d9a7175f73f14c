"""A reversible law as two propensities, forward and backward.

Not every minus sign separates two directions: `k * A * (A - 1)` and `k * A * (1 - p)` are one
channel each, and files call such reactions reversible by default. Splitting them would keep the
mean and change the noise. So a formula is only split if it does turn negative, which is found by
trying it on a spread of states. Should a formula that was kept whole turn negative after all,
the engines stop with an error.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from gillespie_dask.errors import ModelError
from gillespie_dask.formats.algebra import add, call, checked_size, divide, multiply, negate
from gillespie_dask.formats.draft import Draft
from gillespie_dask.model.evaluate import evaluate
from gillespie_dask.model.expression import TIME, ZERO, Call, Expr, Name, Number, factors, names_in
from gillespie_dask.model.network import dependency_order, reachable
from gillespie_dask.model.parser import MAX_DEPTH

TRIAL_STATES = 1024
MAX_SPLIT_STEPS = 2_000
MAX_RULE_DEPTH = 2  # rules that read rules grow exponentially when written out


class _UnsplittableError(Exception):
    pass


class Splitter:
    def __init__(self, draft: Draft) -> None:
        self._definitions = draft.definitions
        self._changing = draft.species.keys() - draft.fixed
        self._as_written = _trial_values(draft, switch_on=False)
        # A backward rate constant that is 0 in the file may be set or swept later.
        self._switched_on = _trial_values(draft, switch_on=True)
        self._steps = 0

    def split(self, law: Expr, used: Collection[str], made: Collection[str]) -> tuple[Expr, Expr]:
        """Forward and backward, which is `ZERO` if there is none. `used` and `made` are net."""
        if self._is_remainder(law):
            # In `k * S * (total - C)` the second part stops when S runs out: no reverse flow does.
            unsigned = [factor for factor in factors(law) if not self._is_signed(factor)]
            if not self._reads(multiply(*unsigned)).isdisjoint(used):
                return law, ZERO
        self._steps = 0
        try:
            forward, backward = self._split(law, 0)
            # A channel that ignores all that it uses up is no reverse reaction.
            if backward == ZERO or not made or not self._reads(backward).isdisjoint(made):
                checked_size(call("+", forward, backward))
                return forward, self._cancelled(backward)
        except _UnsplittableError:
            pass
        if not np.any(_values(law, self._as_written) < 0):
            return law, ZERO
        raise ModelError(
            "the reaction is reversible and its law can be negative, but it is not of the form "
            "forward - backward, with a backward part that reads a product. Write the two "
            "directions as two reactions, or mark it as irreversible"
        )

    def _reads(self, expr: Expr) -> set[str]:
        return reachable(names_in(expr), self._definitions)

    def _is_signed(self, expr: Expr) -> bool:
        if np.any(_values(expr, self._as_written) < 0):
            return True
        is_constant = self._reads(expr).isdisjoint(self._changing)
        return not is_constant and bool(np.any(_values(expr, self._switched_on) < 0))

    def _split(self, expr: Expr, depth: int) -> tuple[Expr, Expr]:
        self._steps += 1
        if depth > MAX_DEPTH or self._steps > MAX_SPLIT_STEPS:
            raise _UnsplittableError
        if not self._is_signed(expr):
            return expr, ZERO
        match expr:
            case Name(name) if name in self._definitions:
                return self._split(self._definitions[name], depth + 1)
            case Number(value):
                return ZERO, Number(-value)
            case Name():
                return ZERO, negate(expr)
            case Call("neg", (inner,)):
                return self._split(inner, depth + 1)[::-1]
            case Call("+", terms):
                return self._split_sum(terms, depth + 1)
            case Call("*", operands):
                return self._split_product(operands, depth + 1)
            case Call("/", (numerator, denominator)) if not self._is_signed(denominator):
                forward, backward = (
                    ZERO if part == ZERO else divide(part, denominator)
                    for part in self._split(numerator, depth + 1)
                )
                return forward, backward
            case Call("if", (condition, then, otherwise)):
                pairs = zip(
                    self._split(then, depth + 1), self._split(otherwise, depth + 1), strict=True
                )
                forward, backward = (
                    ZERO if pair == (ZERO, ZERO) else call("if", condition, *pair) for pair in pairs
                )
                return forward, backward
        raise _UnsplittableError

    def _split_sum(self, terms: tuple[Expr, ...], depth: int) -> tuple[Expr, Expr]:
        has_minus = any(map(_is_subtracted, terms))
        forward, backward = [], []
        parts: tuple[Expr, Expr]
        for term in terms:
            size = negate(term) if _is_subtracted(term) else term
            if has_minus and self._is_remainder(size):
                parts = (ZERO, size) if _is_subtracted(term) else (size, ZERO)
            else:
                parts = self._split(term, depth)
            forward.append(parts[0])
            backward.append(parts[1])
        return add(*forward), add(*backward)

    def _split_product(self, operands: tuple[Expr, ...], depth: int) -> tuple[Expr, Expr]:
        for place, operand in enumerate(operands):
            before, after = operands[:place], operands[place + 1 :]
            if self._is_signed(operand) and not self._is_signed(multiply(*before, *after)):
                forward, backward = (
                    ZERO if part == ZERO else multiply(*before, part, *after)
                    for part in self._split(operand, depth)
                )
                return forward, backward
        raise _UnsplittableError

    def _is_remainder(self, term: Expr) -> bool:
        """Whether a term is like `kon * (total - bound)`, negative only in states never reached."""
        signed = [factor for factor in factors(term) if self._is_signed(factor)]
        return bool(signed) and all(map(self._is_constant_less_counts, signed))

    def _is_constant_less_counts(self, factor: Expr) -> bool:
        if isinstance(factor, Name):
            factor = self._definitions.get(factor.name, factor)
        if not (isinstance(factor, Call) and factor.op == "+"):
            return False
        added = [term for term in factor.args if not _is_subtracted(term)]
        # `1 - B / (A * Keq)` is a distance from equilibrium, not what is left of a total.
        if any(map(self._divides_by_count, factor.args)):
            return False
        return bool(added) and self._reads(add(*added)).isdisjoint(self._changing)

    def _divides_by_count(self, term: Expr) -> bool:
        if _is_subtracted(term):
            term = negate(term)
        return not self._reads(multiply(*self._fraction(term)[1])).isdisjoint(self._changing)

    def _cancelled(self, expr: Expr) -> Expr:
        """`A * (B / A)` as `B`, which has a value where A is 0."""
        above, below = self._fraction(expr)
        count = len(below)
        for factor in list(below):
            if factor in above and not self._reads(factor).isdisjoint(self._changing):
                above.remove(factor)
                below.remove(factor)
        return expr if len(below) == count else divide(multiply(*above), multiply(*below))

    def _fraction(self, expr: Expr, rules: int = MAX_RULE_DEPTH) -> tuple[list[Expr], list[Expr]]:
        """The factors above and below the line, however the products and quotients nest."""
        match expr:
            case Name(name) if rules and name in self._definitions:
                return self._fraction(self._definitions[name], rules - 1)
            case Call("*" | "/" as op, args):
                above: list[Expr] = []
                below: list[Expr] = []
                for place, arg in enumerate(args):
                    top, bottom = self._fraction(arg, rules)
                    above += bottom if op == "/" and place else top
                    below += top if op == "/" and place else bottom
                return above, below
        return [expr], []


def _is_subtracted(term: Expr) -> bool:
    return isinstance(term, Call) and term.op == "neg"


def _values(expr: Expr, values: dict[str, Any]) -> Any:
    with np.errstate(all="ignore"):
        return evaluate(expr, values)


def _trial_values(draft: Draft, *, switch_on: bool) -> dict[str, Any]:
    """Every name on a spread of states: many zeros and small counts, and all magnitudes."""
    random = np.random.default_rng(0)

    def magnitudes(size: int) -> Any:
        return 10 ** (random.choice([0, 1, 4, 18], size) * random.random(size)) - 1

    values = draft.start_values()
    values[TIME.name] = magnitudes(TRIAL_STATES)
    # Overlapping views of one array keep a large model's trials small.
    counts = np.ceil(magnitudes(TRIAL_STATES + len(draft.species)))
    for place, name in enumerate(draft.species):
        if name not in draft.fixed:
            values[name] = counts[place : place + TRIAL_STATES]
    if switch_on:
        for name in (*draft.species, *draft.parameters):
            if np.ndim(values[name]) == 0 and values[name] == 0:
                values[name] = random.random(TRIAL_STATES)
    formulas, amounts = draft.definitions, set(draft.recorded_definitions)
    for name in dependency_order({name: names_in(formula) for name, formula in formulas.items()}):
        values[name] = _values(formulas[name], values)
        if name in amounts:  # a species that a rule sets, as in `free = total - bound`
            values[name] = np.maximum(values[name], 0)
    return values
