"""SBML reactions: their laws and their sides."""

from collections import Counter
from typing import Any

from gillespie_dask.errors import ModelError, brief, suggest
from gillespie_dask.expressions.trees import Expr, Name
from gillespie_dask.formats.sbml.bioscrape import delayed_part
from gillespie_dask.formats.sbml.laws.channels import Reaction
from gillespie_dask.formats.sbml.symbols import Symbols, is_fixed, value_of
from gillespie_dask.model.schema import at


def read_reactions(symbols: Symbols, *, are_propensities: bool) -> list[Reaction]:
    """Read the model's reactions. A local parameter `k` of `R` becomes the parameter `R_k`."""
    reactions = []
    for item in symbols.model.getListOfReactions():
        symbol = item.getId()
        with at(f"reaction {symbol}"):
            law = _law(symbols, item)
            sides = _sides(symbols, item)
            later = delayed_part(symbols, item)
        name = symbols.names[symbol]
        is_reversible = item.getReversible()
        reactions.append(
            Reaction(symbol, name, *sides, law, is_reversible, are_propensities, later)
        )
    ids = dict.fromkeys(reaction.id for reaction in reactions)
    for chosen in symbols.draft.options.split:
        if chosen not in ids:
            raise ModelError(f"split: no reaction is called {brief(chosen)}{suggest(chosen, ids)}")
    return reactions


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
        value = value_of(parameter)
        if value is not None:
            name = symbols.draft.names.claim(f"{reaction.getId()}_{parameter.getId()}")
            symbols.draft.parameters[name] = value
            local[parameter.getId()] = Name(name)
    return symbols.read(law.getMath(), local)


def _sides(symbols: Symbols, reaction: Any) -> tuple[Counter[str], Counter[str]]:
    """Return the reactants and the products, with fixed species, which tell the form of a law."""
    sides: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    listed = reaction.getListOfReactants(), reaction.getListOfProducts()
    for side, references in enumerate(listed):
        for reference in references:
            symbol = reference.getSpecies()
            if symbol not in symbols.species:
                raise ModelError(f"unknown species {symbol!r}")
            if is_fixed(symbols.species[symbol]):
                # Nothing changes it, so its stoichiometry may be anything.
                written = reference.getStoichiometry()
                count = written if written.is_integer() and written > 0 else 1.0
            elif symbol in symbols.rules:
                raise ModelError(f"{symbol} is set by a rule, so it must be a boundary species")
            else:
                symbols.require_amount(symbol)
                count = symbols.stoichiometry(reference)
            if not count.is_integer():
                raise ModelError(f"fractional stoichiometry is not supported: {count:g} {symbol}")
            if count:
                true_side = side if count > 0 else 1 - side  # a negative reactant is a product
                sides[true_side][symbols.names[symbol]] += abs(int(count))
    return sides
