"""An SBML document to a `Model`."""

from collections.abc import Callable
from typing import Any

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.trees import Name
from gillespie_dask.formats.amounts import AmountRounding
from gillespie_dask.formats.draft import Draft
from gillespie_dask.formats.options import ImportOptions
from gillespie_dask.formats.sbml.bioscrape import apply_annotations, ignores_sizes
from gillespie_dask.formats.sbml.document import read_document
from gillespie_dask.formats.sbml.events import add_events, doses, read_events
from gillespie_dask.formats.sbml.gillespy2 import declare_counts, is_from_gillespy2
from gillespie_dask.formats.sbml.laws.channels import Reaction, add_channels
from gillespie_dask.formats.sbml.reactions import read_reactions
from gillespie_dask.formats.sbml.symbols import Symbols
from gillespie_dask.formats.sbml.units import declared_units
from gillespie_dask.model.model import Model
from gillespie_dask.model.schema import at


def read_sbml(
    text: str, options: ImportOptions, *, adjust: Callable[[Any], None] | None = None
) -> Model:
    """Read a model from SBML text. `adjust` may change libsbml's model before it is read."""
    document = read_document(text)
    source = document.getModel()
    _refuse_unsupported(source)
    if adjust:
        adjust(source)
    apply_annotations(source)
    are_propensities = options.ignore_sizes is not False and is_from_gillespy2(source)
    unit_sizes = ignores_sizes(source) if options.ignore_sizes is None else options.ignore_sizes
    if are_propensities:
        declare_counts(source)
    elif unit_sizes:
        _give_unit_sizes(source)
    draft = Draft(options)
    symbols = Symbols(source, draft)
    symbols.declare()
    reactions = read_reactions(symbols, are_propensities=are_propensities)
    events = read_events(symbols)
    with at("constraint"):
        constraints = [item for item in source.getListOfConstraints() if item.isSetMath()]
        draft.invariants += [symbols.read(item.getMath()) for item in constraints]
    _define_rates(symbols, reactions)
    sides = [side for reaction in reactions for side in reaction.sides]
    repeated = {name for side in sides for name, copies in side.items() if copies > 1}
    units = None if unit_sizes else declared_units(source)
    rounding = AmountRounding(draft)
    rounding.settle_species(units, doses(draft, events), repeated)
    add_channels(draft, rounding, reactions)
    add_events(draft, rounding, events)
    _record_values(draft)
    return draft.model()


def _define_rates(symbols: Symbols, reactions: list[Reaction]) -> None:
    """Add a definition for each reaction or rate rule whose rate some formula reads."""
    formulas = {reaction.id: reaction.law for reaction in reactions} | symbols.rate_rules
    for symbol, name in symbols.rates.items():
        symbols.draft.definitions[name] = formulas[symbol]
        symbols.draft.hints[f"set {name}"] = (
            f"it only reports the rate of {symbol}; set something that its formula reads"
        )


def _record_values(draft: Draft) -> None:
    """Record the fixed species that events set, which have become parameters.

    A model with no species records every parameter that events set, and its rules.
    """
    for name in dict.fromkeys(target for event in draft.events.values() for target in event["set"]):
        if name in draft.parameters and (name in draft.fixed or not draft.species):
            value = draft.names.claim(f"{name}_value")
            draft.definitions[value] = Name(name)
            draft.recorded_definitions.append(value)
            draft.hints[f"set {value}"] = f"it only reports {name}; set that in its place"
    if not draft.species:
        draft.recorded_definitions = list(draft.definitions)


def _give_unit_sizes(model: Any) -> None:
    for compartment in model.getListOfCompartments():
        symbol = compartment.getId()
        if model.getRule(symbol) or model.getInitialAssignment(symbol):
            raise ModelError(
                f"ignore_sizes cannot apply, since a formula sets the size of {symbol}"
            )
        compartment.setSize(1)


def _refuse_unsupported(model: Any) -> None:
    for rule in model.getListOfRules():
        if rule.isAlgebraic():
            raise ModelError(f"line {rule.getLine()}: an algebraic rule is not supported")
    for item in (model, *model.getListOfSpecies()):
        if item.isSetConversionFactor():
            raise ModelError(f"the conversion factor {item.getConversionFactor()} is not supported")
