"""Whether a model's amounts are counts, by the units that it declares."""

import math
from typing import Any

from gillespie_dask.errors import ModelError
from gillespie_dask.formats.draft import ASK_FOR_SCALE
from gillespie_dask.formats.sbml.document import import_libsbml
from gillespie_dask.formats.sbml.mathml import AVOGADRO

_MOLECULES = {"item": 1.0, "dimensionless": 1.0, "mole": AVOGADRO, "avogadro": AVOGADRO}


def check_units(model: Any, *, is_scaled: bool) -> None:
    """Refuse amounts that are no counts, unless one scale was given and one scale fits them all."""
    # Level 2 defaults to moles, but a file that says nothing has declared nothing.
    redefined = "substance" if model.getUnitDefinition("substance") else ""
    default = model.getSubstanceUnits() or redefined
    reacting: dict[str, str] = {}
    for species in model.getListOfSpecies():
        unit = species.getSubstanceUnits() or default
        if unit == "substance" and not redefined:
            continue
        if unit and not is_scaled and model.getRule(species.getId()) is None:
            _check_counts(model, unit, f"the amount of {species.getId()}")
        if unit and not (species.getBoundaryCondition() or species.getConstant()):
            reacting[_describe(model, unit)] = species.getId()
    if model.getExtentUnits() and not is_scaled:
        _check_counts(model, model.getExtentUnits(), "the extent of reactions")
    if len(reacting) > 1:
        listed = " and ".join(f"{name} in {unit}" for unit, name in list(reacting.items())[:2])
        raise ModelError(
            f"species with different substance units are not supported ({listed}): "
            f"one molecules_per_unit cannot fit both"
        )


def _check_counts(model: Any, unit: str, what: str) -> None:
    molecules = _molecules_in(model, unit)
    if molecules is None or not math.isclose(molecules, 1):
        hint = f". By that unit it is {molecules:.6g}" if molecules else ""
        raise ModelError(
            f"{what} is declared in {_spell(model, unit)}, not in counts. {ASK_FOR_SCALE}{hint}"
        )


def _describe(model: Any, unit: str) -> str:
    """Text that is equal for equal units."""
    molecules = _molecules_in(model, unit)
    return f"units of {molecules:.6g} molecules" if molecules else _spell(model, unit)


def _spell(model: Any, unit: str) -> str:
    definition = model.getUnitDefinition(unit)
    return str(definition.printUnits(definition, True)) if definition else unit


def _molecules_in(model: Any, unit: str) -> float | None:
    """None for a unit, such as grams, that is no number of molecules."""
    definition = model.getUnitDefinition(unit)
    if definition is None:
        return _MOLECULES.get(unit)
    molecules = 1.0
    for part in definition.getListOfUnits():
        kind = import_libsbml().UnitKind_toString(part.getKind())
        if kind not in _MOLECULES or part.getExponentAsDouble() != 1:
            return None
        molecules *= _MOLECULES[kind] * part.getMultiplier() * float(f"1e{part.getScale()}")
    return molecules
