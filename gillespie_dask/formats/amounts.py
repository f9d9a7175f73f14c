"""Turns the amounts of an imported model into whole counts, or refuses them with advice.

The *scale* is `molecules_per_unit`: the number of molecules in one of the file's units of amount.
A *fixed* species is one that no reaction changes. With a scale it is not rounded, since that would
bias every rate that reads it. It becomes a *level*: a parameter that holds its molecules.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_CEILING, Context
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.algebra import HALF, call, is_constant, nearest_whole, number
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
from gillespie_dask.formats.draft import SCALE, Draft
from gillespie_dask.model.network.network import readers
from gillespie_dask.model.network.start import is_whole, value_at_start

AVOGADRO = 6.02214179e23  # the value that SBML Level 3 fixes

# A file's amounts are often the results of sums, and carry their rounding errors.
NEGLIGIBLE_IF_POSITIVE = 1e-20  # times the largest amount
NEGLIGIBLE_IF_DIFFERENCE = 1e-15  # likewise, for an amount that comes from a subtraction
NEGLIGIBLE_IF_NEGATIVE = 1e-9  # times the largest amount, or of one molecule

# A suggested scale gives the largest species the usual count, or up to the largest count if that
# keeps the smallest species or matches the file's units.
USUAL_COUNT = 1e3
LARGEST_COUNT = 1e7
ROUNDING_ERROR = 0.05  # the file's own scale is suggested only if no amount changes by more
CELL_LITRES = 1e-9  # a volume up to this is taken for that of a real cell

# In molecules. It is more than the rounding error of a difference that is meant to be 0, and too
# much for a run to take as a count of 0.
TRACE = Number(1e-6)


class Units(NamedTuple):
    """What a file declares about its amounts and its volume."""

    objection: str = ""  # why its amounts are no counts, if it says that they are not
    molecules: float | None = None  # in one unit of amount
    compartment: tuple[str, float] | None = None  # a name, and its volume in litres
    objection_if_empty: str = ""  # the objection if no amount shows that they are counts


class Dose(NamedTuple):
    """A positive amount that an event sets, adds or takes."""

    species: str
    event: str
    formula: Expr
    molecules: float
    is_certain: bool  # whether a run is bound to meet this very number


def _is_negligible(molecules: float, largest: float, is_difference: bool) -> bool:
    """Return True if an amount is zero but for rounding errors."""
    if molecules < 0:
        return -molecules <= NEGLIGIBLE_IF_NEGATIVE * max(largest, 1)
    share = NEGLIGIBLE_IF_DIFFERENCE if is_difference else NEGLIGIBLE_IF_POSITIVE
    return molecules < 0.5 and molecules <= share * largest


def _vanishing_error(molecules: Mapping[str, float], largest: float, scale: float) -> ModelError:
    """Return the error for amounts that would round to nothing."""
    what = min(molecules, key=molecules.__getitem__)
    others = f", as do {len(molecules) - 1} more" if len(molecules) > 1 else ""
    return ModelError(
        f"the amount of {what} is {molecules[what]:.3g} molecules, which rounds to none{others}. "
        f"{_least_scale_advice(molecules[what] / scale, largest / scale)}. "
        f"To do without, pass round_to_zero=True"
    )


def _too_few_error(name: str, molecules: float, copies: int, scale: float) -> ModelError:
    """Return the error for a fixed species with fewer molecules than a reaction takes."""
    return ModelError(
        f"it takes {copies} of the fixed species {name}, of which there are {molecules:.3g} "
        f"molecules, so it would never fire. The least scale that gives that many is "
        f"molecules_per_unit={_rounded_up(scale * copies / molecules):g}. "
        f"To do without, pass round_to_zero=True"
    )


def _least_scale_advice(smallest: float, largest: float) -> str:
    scale = _rounded_up(0.5 / smallest)
    cost = f", with {largest * scale:.2g} molecules of the largest species"
    return (
        f"The least scale that keeps every amount is molecules_per_unit={scale:g}"
        f"{cost if largest * scale > LARGEST_COUNT else ''}"
    )


def _needs_scale_error(
    objection: str, amounts: Mapping[str, float], units: Units, *, are_levels: bool
) -> ModelError:
    """Return the error for a file that needs a scale, which suggests one to try.

    `amounts` are positive and in the file's units. If they `are_levels`, none will be rounded.
    """
    request = (
        f"{objection}. Pass molecules_per_unit, the number of molecules in one unit of amount: "
        f"it scales the amounts and the rate laws alike. For the file's own curves of amounts, "
        f"divide the results of the mean field by that number, which should be large"
    )
    file_scale = units.molecules or AVOGADRO  # moles are what SBML's first levels assume
    if not amounts:
        scale = file_scale if is_cell_sized(units.compartment) else USUAL_COUNT
        return ModelError(
            f"{request}. Every species starts empty, so try molecules_per_unit={scale:.6g}, "
            f"which {_volume_meant(scale, units)}"
        )
    largest = max(amounts, key=amounts.__getitem__)
    scale = _suggested_scale([amounts[largest]] if are_levels else [*amounts.values()], file_scale)
    lost = [name for name, amount in amounts.items() if amount * scale < 0.5 and not are_levels]
    count = round(amounts[largest] * scale)
    advice = (
        f"{request}. Try molecules_per_unit={scale:.6g}{', round_to_zero=True' * bool(lost)}, "
        f"which gives {largest} {count:,} molecule{'s' * (count != 1)} and "
        f"{_volume_meant(scale, units)}"
    )
    if lost:
        advice += (
            f". That leaves none of {', '.join(lost[:8])}{', ...' * (len(lost) > 8)}. "
            f"{_least_scale_advice(min(amounts.values()), amounts[largest])}"
        )
    return ModelError(advice)


def is_cell_sized(compartment: tuple[str, float] | None) -> bool:
    """Return True if a compartment, given as a name and its litres, is as small as a cell."""
    return compartment is not None and compartment[1] <= CELL_LITRES


def _suggested_scale(amounts: list[float], file_scale: float) -> float:
    """Return the file's scale if that is practical, and else a power of ten."""
    smallest = min(amounts)
    largest = max(amounts)
    if largest * file_scale <= LARGEST_COUNT and all(
        math.isclose(round(amount * file_scale), amount * file_scale, rel_tol=ROUNDING_ERROR)
        for amount in amounts
    ):
        return file_scale
    usual_exponent = math.ceil(math.log10(USUAL_COUNT) - math.log10(largest))
    exponent_keeping_all = max(usual_exponent, math.ceil(-math.log10(smallest)))
    is_practical = exponent_keeping_all + math.log10(largest) <= math.log10(LARGEST_COUNT)
    return float(f"1e{exponent_keeping_all if is_practical else usual_exponent}")


def _volume_meant(scale: float, units: Units) -> str:
    """Return the words that say what volume a scale implies."""
    if units.molecules is None and not is_cell_sized(units.compartment):
        return (
            f"means {scale / 6.022e14:.2g} litres for each unit of size, "
            f"if the file's concentrations are nanomolar"
        )
    share = scale / (units.molecules or AVOGADRO)
    comparison = "the file's own" if share == 1 else f"{share:.2g} times the file's"
    if units.compartment is None:
        return f"means {comparison} volume"
    name, litres = units.compartment
    assumption = ", if its amounts are moles" * (units.molecules is None)
    return f"means a volume of {share * litres:.2g} L for {name}, {comparison}{assumption}"


def _rounded_up(value: float) -> float:
    """Return the next number of three digits. A tie would leave the outcome to rounding errors."""
    digits = Context(prec=3, rounding=ROUND_CEILING)
    return float(digits.create_decimal_from_float(value * (1 + 1e-12)))


class AmountRounding:
    """Makes the amounts in a draft whole: first the species, and then what events set."""

    def __init__(self, draft: Draft, *, always: bool = False) -> None:
        """Round amounts if a scale is given, or `always`. Otherwise they must be whole."""
        self._draft = draft
        self._options = draft.options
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
        start = draft.start_values()
        formulas = draft.start_formulas()
        subtractions = [name for name, formula in formulas.items() if _has_minus(formula)]
        self._differences = readers(subtractions, formulas)
        changing = (float(start[name]) for name in filter(draft.is_changing, draft.species))
        largest = max(filter(np.isfinite, changing), default=0)
        amounts = {  # those that are not zero, but for rounding
            name: float(start[name])
            for name in draft.species
            if not _is_negligible(float(start[name]), largest, name in self._differences)
        }
        levels = {name for name in draft.fixed if draft.is_scaled or amounts.get(name, 0) < 0}
        fixed = draft.fixed.difference(repeated)
        possible = {}  # every dose, including those that a run may never meet
        for dose in doses:
            if not _is_negligible(dose.molecules, largest, self._subtracts(dose.formula)):
                what = f"{dose.species} from event {dose.event}"
                possible[what] = dose.molecules
                if dose.species in draft.fixed:
                    fixed.add(what)
                if dose.species not in levels and (dose.is_certain or self._rounds):
                    amounts[what] = dose.molecules
        if not self._rounds:
            _check_whole(amounts, amounts | possible, fixed, units or Units())
        to_round = {name: amount for name, amount in amounts.items() if name not in levels}
        self._check_none_lost(to_round, largest)
        zeros = {name for name in draft.species if name not in amounts}
        self._round_species(levels, zeros, start)

    def as_count(self, amount: Expr, kept: Expr) -> Expr:
        """Return the formula `amount`, rounded if this model's amounts are.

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
            raise _too_few_error(name, level, copies, self._options.molecules_per_unit or 1)

    def _round_species(self, levels: set[str], zeros: set[str], start: Mapping[str, Any]) -> None:
        """Turn each of `levels` into a parameter, and round the other species."""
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
            raise _vanishing_error(lost, largest, self._options.molecules_per_unit or 1)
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
    """Refuse `amounts` that are no counts, and suggest a scale that suits all `possible` ones."""
    objections = (
        f"the amount of {name} is {amount:.12g}, not a whole count"
        for name, amount in amounts.items()
        if 0 < amount < np.inf and not _is_count(amount)
    )
    doubt = "" if possible else units.objection_if_empty
    objection = units.objection or next(objections, doubt)
    if objection:
        positive = {name: amount for name, amount in possible.items() if 0 < amount < np.inf}
        counted = {name: amount for name, amount in positive.items() if name not in fixed}
        raise _needs_scale_error(objection, counted or positive, units, are_levels=not counted)
