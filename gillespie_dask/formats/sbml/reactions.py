"""SBML reactions to channels: one each, or two for a reversible law."""

import functools
import math
from collections import Counter
from typing import Any

from gillespie_dask.errors import ModelError
from gillespie_dask.formats.algebra import call, multiply, number, subtract
from gillespie_dask.formats.draft import equation
from gillespie_dask.formats.sbml.reversible import Splitter
from gillespie_dask.formats.sbml.symbols import Symbols, value_of
from gillespie_dask.model.expression import ZERO, Expr, Name, factors, show
from gillespie_dask.model.schema import at


def read_laws(symbols: Symbols) -> dict[str, Expr]:
    """Each reaction's law in the file's units. A local `k` of `R` becomes the parameter `R_k`."""
    laws = {}
    for reaction in symbols.model.getListOfReactions():
        with at(f"reaction {reaction.getId()}"):
            laws[reaction.getId()] = _law(symbols, reaction)
    return laws


def add_reactions(symbols: Symbols, laws: dict[str, Expr]) -> None:
    draft = symbols.draft
    splitter = functools.cache(lambda: Splitter(draft))

    def add_channel(name: str, used: Counter[str], made: Counter[str], law: Expr) -> None:
        propensity = _with_enough(draft.in_molecules(law), used - made)
        draft.reactions[name] = f"{equation(used, made)} @ {show(propensity)}"

    for reaction in symbols.model.getListOfReactions():
        with at(f"reaction {reaction.getId()}"):
            name, law = symbols.names[reaction.getId()], laws[reaction.getId()]
            reactants, products = _sides(symbols, reaction)
            forward, backward = (
                splitter().split(law, reactants - products, products - reactants)
                if reaction.getReversible()
                else (law, ZERO)
            )
            if backward == ZERO:
                add_channel(name, reactants, products, forward)
            else:
                add_channel(draft.names.claim(f"{name}_forward"), reactants, products, forward)
                add_channel(draft.names.claim(f"{name}_backward"), products, reactants, backward)


def _law(symbols: Symbols, reaction: Any) -> Expr:
    if reaction.isSetFast() and reaction.getFast():
        raise ModelError("a fast reaction is not supported")
    law = reaction.getKineticLaw()
    if law is None or not law.isSetMath():
        raise ModelError("it has no kinetic law")
    if law.getSubstanceUnits() not in ("", "substance") or law.getTimeUnits() not in ("", "time"):
        raise ModelError("a kinetic law with its own substanceUnits or timeUnits is not supported")
    local: dict[str, Expr | None] = {}
    for parameter in map(law.getParameter, range(law.getNumParameters())):
        if parameter.getId() in local:
            raise ModelError(f"the local parameter {parameter.getId()} is given twice")
        local[parameter.getId()] = None
        if (value := value_of(parameter)) is not None:
            name = symbols.draft.names.claim(f"{reaction.getId()}_{parameter.getId()}")
            symbols.draft.parameters[name] = value
            local[parameter.getId()] = Name(name)
    return symbols.read(law.getMath(), local)


def _sides(symbols: Symbols, reaction: Any) -> tuple[Counter[str], Counter[str]]:
    """Reactants and products, without the species that reactions do not change."""
    sides: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    for side, references in enumerate(
        (reaction.getListOfReactants(), reaction.getListOfProducts())
    ):
        for reference in references:
            symbol = reference.getSpecies()
            if symbol not in symbols.species:
                raise ModelError(f"unknown species {symbol!r}")
            species = symbols.species[symbol]
            if species.getBoundaryCondition() or species.getConstant():
                continue
            if symbol in symbols.rules:
                raise ModelError(f"{symbol} is set by a rule, so it must be a boundary species")
            count = symbols.stoichiometry(reference)
            if math.isnan(count):
                raise ModelError(f"the stoichiometry of {symbol} is not set")
            if not count.is_integer():
                raise ModelError(f"fractional stoichiometry is not supported: {count:g} {symbol}")
            if count:
                sides[side if count > 0 else 1 - side][symbols.names[symbol]] += abs(int(count))
    return sides


def _with_enough(propensity: Expr, used_up: Counter[str]) -> Expr:
    """Laws such as `k * A^2` for `2 A -> B` are positive at A = 1, where nothing can react."""
    present = factors(propensity)
    guards = [
        call(">=", Name(name), number(count))
        for name, count in used_up.items()
        if not all(subtract(Name(name), number(n)) in present for n in range(1, count))
    ]
    return multiply(propensity, *guards)
