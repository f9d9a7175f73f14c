"""Finds whether a model's amounts are counts, from the units that it declares."""

import math
import re
from typing import Any

from gillespie_dask.errors import ModelError
from gillespie_dask.formats.amounts import AVOGADRO, Units, is_cell_sized
from gillespie_dask.formats.sbml.document import import_libsbml
from gillespie_dask.formats.sbml.symbols import is_fixed

_MOLECULES = {"item": 1.0, "dimensionless": 1.0, "mole": AVOGADRO, "avogadro": AVOGADRO}
_LITRES = {("litre", 1): 1.0, ("metre", 3): 1000.0}  # by a unit's kind and exponent


def declared_units(model: Any) -> Units:
    """Return what the file says of its amounts. Refuse units that no one scale could fit."""
    # Level 2 defaults to moles, but a file that says nothing has declared nothing.
    redefined = "substance" if model.getUnitDefinition("substance") else ""
    default = model.getSubstanceUnits() or redefined
    reacting: dict[str, str] = {}  # a species for each unit, by the unit's description
    uses: list[tuple[bool, str, str]] = []  # whether it does not react, what it is, and its unit
    # What a rule sets is never rounded, so it may be in any unit.
    counted = [item for item in model.getListOfSpecies() if model.getRule(item.getId()) is None]
    for species in counted:
        unit = species.getSubstanceUnits() or default
        if not unit or (unit == "substance" and not redefined):
            continue
        uses.append((is_fixed(species), f"the amount of {species.getId()}", unit))
        if not is_fixed(species):
            reacting[_describe(model, unit)] = species.getId()
    if model.getExtentUnits() and counted:
        uses.append((True, "the extent of reactions", model.getExtentUnits()))
    if len(reacting) > 1:
        listed = " and ".join(f"{name} in {unit}" for unit, name in list(reacting.items())[:2])
        raise ModelError(
            f"species with different substance units are not supported ({listed}): "
            f"one molecules_per_unit cannot fit both"
        )
    for _, what, unit in sorted(uses, key=lambda use: use[0]):
        molecules = _molecules_in(model, unit)
        if molecules is None or not math.isclose(molecules, 1):
            objection = f"{what} is declared in {_spell(model, unit)}, not in counts"
            return Units(objection, molecules, _first_volume(model))
    volume = _first_volume(model)
    if uses:
        return Units("", 1.0, volume)
    has_concentrations = not all(species.getHasOnlySubstanceUnits() for species in counted)
    doubt = "the species are concentrations in a cell-sized volume, so amounts are hardly counts"
    return Units("", None, volume, doubt if has_concentrations and is_cell_sized(volume) else "")


def _first_volume(model: Any) -> tuple[str, float] | None:
    """Return the id and the litres of the first compartment, if it is a volume of known size."""
    compartment = model.getCompartment(0)
    if compartment is None or compartment.getSpatialDimensionsAsDouble() in (0, 1, 2):
        return None
    unit = compartment.getUnits() or model.getVolumeUnits() or "volume"
    litres = compartment.getSize()
    definition = model.getUnitDefinition(unit)
    if definition is not None:
        part = definition.getUnit(0)
        power = part.getExponentAsDouble() if definition.getNumUnits() == 1 else 0
        if not power or (_kind(part), power) not in _LITRES:
            return None
        factor = _factor(part)
        litres *= _LITRES[_kind(part), power] * math.prod([factor] * int(power))
    elif unit not in ("volume", "litre"):
        return None
    return (compartment.getId(), litres) if litres > 0 else None


def _describe(model: Any, unit: str) -> str:
    """Describe a unit in words that are equal for equal units."""
    molecules = _molecules_in(model, unit)
    return f"units of {molecules:.6g} molecules" if molecules else _spell(model, unit)


def _spell(model: Any, unit: str) -> str:
    definition = model.getUnitDefinition(unit)
    if definition is None:
        return unit
    spelled = str(definition.printUnits(definition, True))  # such as "(1 mole)^1"
    return re.sub(r"\((?:1 )?([^()]*)\)\^1(?![\d.])", r"\1", spelled)


def _molecules_in(model: Any, unit: str) -> float | None:
    """Return the molecules in a unit, or None for a unit, such as grams, that counts none."""
    definition = model.getUnitDefinition(unit)
    if definition is None:
        return _MOLECULES.get(unit)
    molecules = 1.0
    for part in definition.getListOfUnits():
        if _kind(part) not in _MOLECULES or part.getExponentAsDouble() != 1:
            return None
        molecules *= _MOLECULES[_kind(part)] * _factor(part)
    return molecules


def _kind(part: Any) -> str:
    return str(import_libsbml().UnitKind_toString(part.getKind()))


def _factor(part: Any) -> float:
    return float(part.getMultiplier()) * float(f"1e{part.getScale()}")
