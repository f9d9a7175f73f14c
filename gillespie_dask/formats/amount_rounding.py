"""Turns the amounts of an imported model into whole counts, or refuses them with advice.

With a scale, a fixed species is not rounded, since that would bias every rate that reads it. It
becomes a *level*: a parameter that holds its molecules.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.trees import (
    ZERO,
    Call,
    Expr,
    Initial,
    Number,
    has_draws,
    names_in,
    nodes,
)
from gillespie_dask.formats.algebra import HALF, call, is_constant, nearest_whole, number
from gillespie_dask.formats.amounts import (
    Dose,
    Units,
    ask_for_scale,
    is_negligible,
    too_few,
    vanishing,
)
from gillespie_dask.formats.draft import SCALE, Draft
from gillespie_dask.model.network.network import readers
from gillespie_dask.model.network.start import is_whole, value_at_start

# In molecules. It is more than the rounding error of a difference that is meant to be 0, and too
# much for a run to take as a count of 0.
TRACE = Number(1e-6)


class AmountRounding:
    def __init__(self, draft: Draft, *, always: bool = False) -> None:
        """Amounts are rounded if a scale is given, or `always`. Otherwise they must be whole."""
        self._draft, self._options = draft, draft.options
        self._rounds = always or draft.is_scaled
        self._levels: dict[str, float] = {}  # their molecules at the start
        self._differences: set[str] = set()  # names whose values come from a subtraction

    def settle_species(
        self, units: Units | None = None, doses: Sequence[Dose] = (), repeated: Iterable[str] = ()
    ) -> None:
        """Make every initial amount in the draft a whole count or a level, or say what would.

        `repeated` has the species of which a reaction takes several at once. A suggested scale may
        leave any other fixed species below one molecule.
        """
        draft = self._draft
        start, formulas = draft.start_values(), draft.start_formulas()
        self._differences = readers((n for n, f in formulas.items() if _has_minus(f)), formulas)
        changing = (float(start[name]) for name in filter(draft.is_changing, draft.species))
        largest = max(filter(np.isfinite, changing), default=0)
        amounts = {  # those that are not zero, but for rounding
            name: float(start[name])
            for name in draft.species
            if not is_negligible(float(start[name]), largest, name in self._differences)
        }
        levels = {name for name in draft.fixed if draft.is_scaled or amounts.get(name, 0) < 0}
        fixed, possible = draft.fixed.difference(repeated), {}
        for dose in doses:
            if not is_negligible(dose.molecules, largest, self._subtracts(dose.formula)):
                what = f"{dose.species} from event {dose.event}"
                possible[what] = dose.molecules
                if dose.species in draft.fixed:
                    fixed.add(what)
                if dose.species not in levels and (dose.is_certain or self._rounds):
                    amounts[what] = dose.molecules
        if not self._rounds:
            _check_whole(amounts, amounts | possible, fixed, units or Units())
        self._check_none_lost({n: x for n, x in amounts.items() if n not in levels}, largest)
        self._round_species(levels, {n for n in draft.species if n not in amounts}, start)

    def as_count(self, amount: Expr, kept: Expr) -> Expr:
        """`amount`, rounded if this model's amounts are.

        `kept` is the part of it that must not round to nothing. Where a run's inputs would make it
        do so, the result is a fraction, which the run refuses. A draw may come out as nothing.
        """
        if not self._rounds:
            return amount
        if self._options.round_to_zero or not names_in(kept) or has_draws(kept):
            return _rounded(amount)
        least = TRACE if self._subtracts(kept) else ZERO
        vanishes = call("and", call(">", kept, least), call("<", kept, HALF))
        return call("if", vanishes, call("max", kept, TRACE), _rounded(amount))

    def check_enough(self, name: str, copies: int) -> None:
        """Refuse a level so low that mass action with `copies` of it would never fire."""
        level = self._levels.get(name, 0)
        if 0 < level < copies - 1 and not (_is_count(level) or self._options.round_to_zero):
            raise too_few(name, level, copies, self._options.molecules_per_unit or 1)

    def _round_species(self, levels: set[str], zeros: set[str], start: Mapping[str, Any]) -> None:
        draft = self._draft
        rounded = readers(draft.species.keys() - levels, draft.start_formulas())
        for name, amount in list(draft.species.items()):
            is_trace = name in zeros and start[name] != 0
            if name in levels:
                if is_trace and start[name] < 0:
                    amount = call("max", amount, ZERO)
                draft.parameters[name] = amount if isinstance(amount, Number) else Initial(amount)
                self._levels[name] = float(start[name])
                del draft.species[name]
            elif is_trace:
                draft.species[name] = _rounded(amount)
            else:
                # What rounded amounts leave of a total may be a fraction of either sign.
                is_remainder = self._subtracts(amount) and not rounded.isdisjoint(names_in(amount))
                draft.species[name] = self.as_count(amount, ZERO if is_remainder else amount)

    def _subtracts(self, formula: Expr) -> bool:
        return _has_minus(formula) or not self._differences.isdisjoint(names_in(formula))

    def _check_none_lost(self, amounts: Mapping[str, float], largest: float) -> None:
        for name, molecules in amounts.items():
            if molecules < 0:
                raise ModelError(f"the amount of {name} is negative: {molecules:g} molecules")
        lost = {name: molecules for name, molecules in amounts.items() if molecules < 0.5}
        if lost and not self._options.round_to_zero:
            raise vanishing(lost, largest, self._options.molecules_per_unit or 1)
        if lost:
            self._draft.hints["undefined"] = (
                f"round_to_zero left none of {', '.join(list(lost)[:8])}; if it divides by such "
                f"a count, try a larger {SCALE}"
            )


def _rounded(amount: Expr) -> Expr:
    whole = nearest_whole(amount)
    return number(value_at_start(whole, {})) if is_constant(whole) else whole


def _has_minus(formula: Expr) -> bool:
    return any(isinstance(node, Call) and node.op == "neg" for node in nodes(formula))


def _is_count(amount: float) -> bool:
    # An amount such as 1e-18 mole is within rounding error of 0, but does not stand for it.
    return bool(0.5 <= amount < 2**63 and is_whole(amount))


def _check_whole(
    amounts: Mapping[str, float], possible: Mapping[str, float], fixed: set[str], units: Units
) -> None:
    """Without a scale all `amounts` must be counts. One is suggested that suits all `possible`."""
    objections = (
        f"the amount of {name} is {amount:.12g}, not a whole count"
        for name, amount in amounts.items()
        if 0 < amount < np.inf and not _is_count(amount)
    )
    doubt = "" if possible else units.objection_if_empty
    if objection := units.objection or next(objections, doubt):
        positive = {name: amount for name, amount in possible.items() if 0 < amount < np.inf}
        counted = {name: amount for name, amount in positive.items() if name not in fixed}
        raise ask_for_scale(objection, counted or positive, units, are_levels=not counted)
