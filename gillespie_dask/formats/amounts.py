"""Which of a file's amounts can become counts, and what scale to suggest if they cannot."""

import math
from collections.abc import Mapping
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.trees import Expr

AVOGADRO = 6.02214179e23  # the value that SBML Level 3 fixes

# A file's amounts are often the results of sums, and carry their rounding errors.
NEGLIGIBLE_IF_POSITIVE = 1e-20  # times the largest amount
NEGLIGIBLE_IF_DIFFERENCE = 1e-15  # likewise, for an amount that comes from a subtraction
NEGLIGIBLE_IF_NEGATIVE = 1e-9  # times the largest amount, or of one molecule

# A suggested scale gives the largest species the usual count, or up to the largest count if that
# keeps the smallest species or matches the file's units.
USUAL_COUNT, LARGEST_COUNT = 1e3, 1e7
ROUNDING_ERROR = 0.05  # the file's own scale is suggested only if no amount changes by more
CELL_LITRES = 1e-9  # a volume up to this is taken for that of a real cell


class Units(NamedTuple):
    """What a file declares."""

    objection: str = ""  # why its amounts are no counts, if it says that they are not
    molecules: float | None = None  # in one unit of amount
    compartment: tuple[str, float] | None = None  # a name, and its volume in litres
    objection_if_empty: str = ""  # the same, if no amount is there to show that they are counts


class Dose(NamedTuple):
    """A positive amount that an event sets, adds or takes."""

    species: str
    event: str
    formula: Expr
    molecules: float
    is_certain: bool  # whether a run is bound to meet this very number


def is_negligible(molecules: float, largest: float, is_difference: bool) -> bool:
    """Whether an amount is zero but for rounding."""
    if molecules < 0:
        return -molecules <= NEGLIGIBLE_IF_NEGATIVE * max(largest, 1)
    share = NEGLIGIBLE_IF_DIFFERENCE if is_difference else NEGLIGIBLE_IF_POSITIVE
    return molecules < 0.5 and molecules <= share * largest


def vanishing(molecules: Mapping[str, float], largest: float, scale: float) -> ModelError:
    """The refusal of amounts that would round to nothing."""
    what = min(molecules, key=molecules.__getitem__)
    others = f", as do {len(molecules) - 1} more" if len(molecules) > 1 else ""
    return ModelError(
        f"the amount of {what} is {molecules[what]:.3g} molecules, which rounds to none{others}. "
        f"{_least_scale(molecules[what] / scale, largest / scale)}. "
        f"To do without, pass round_to_zero=True"
    )


def too_few(name: str, molecules: float, copies: int, scale: float) -> ModelError:
    return ModelError(
        f"it takes {copies} of the fixed species {name}, of which there are {molecules:.3g} "
        f"molecules, so it would never fire. The least scale that gives that many is "
        f"molecules_per_unit={_rounded_up(scale * copies / molecules):g}. "
        f"To do without, pass round_to_zero=True"
    )


def _least_scale(smallest: float, largest: float) -> str:
    scale = _rounded_up(0.5 / smallest)
    cost = f", with {largest * scale:.2g} molecules of the largest species"
    return (
        f"The least scale that keeps every amount is molecules_per_unit={scale:g}"
        f"{cost if largest * scale > LARGEST_COUNT else ''}"
    )


def ask_for_scale(
    objection: str, amounts: Mapping[str, float], units: Units, *, are_levels: bool
) -> ModelError:
    """The refusal of a file that needs a scale, with one to try.

    `amounts` are positive and in the file's units. If they `are_levels`, none will be rounded.
    """
    request = (
        f"{objection}. Pass molecules_per_unit, the number of molecules in one unit of amount: "
        f"it scales the amounts and the rate laws alike"
    )
    own = units.molecules or AVOGADRO  # moles are what SBML's first levels assume
    if not amounts:
        scale = own if is_cell_sized(units.compartment) else USUAL_COUNT
        return ModelError(
            f"{request}. Every species starts empty, so try molecules_per_unit={scale:.6g}, "
            f"which {_volume_meant(scale, units)}"
        )
    largest = max(amounts, key=amounts.__getitem__)
    scale = _suggested_scale([amounts[largest]] if are_levels else [*amounts.values()], own)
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
            f"{_least_scale(min(amounts.values()), amounts[largest])}"
        )
    return ModelError(advice)


def is_cell_sized(compartment: tuple[str, float] | None) -> bool:
    return compartment is not None and compartment[1] <= CELL_LITRES


def _suggested_scale(amounts: list[float], own: float) -> float:
    """The file's own if that is practical, and else a power of ten."""
    smallest, largest = min(amounts), max(amounts)
    if largest * own <= LARGEST_COUNT and all(
        math.isclose(round(x * own), x * own, rel_tol=ROUNDING_ERROR) for x in amounts
    ):
        return own
    usual = math.ceil(math.log10(USUAL_COUNT) - math.log10(largest))
    keeps_all = max(usual, math.ceil(-math.log10(smallest)))
    is_practical = keeps_all + math.log10(largest) <= math.log10(LARGEST_COUNT)
    return float(f"1e{keeps_all if is_practical else usual}")


def _volume_meant(scale: float, units: Units) -> str:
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
    """The next number of three digits. A tie would leave the outcome to rounding errors."""
    digits = Context(prec=3, rounding=ROUND_CEILING)
    return float(digits.create_decimal_from_float(value * (1 + 1e-12)))
