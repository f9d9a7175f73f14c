"""What bioscrape and BioCRNpyler mean by a file, where that is not what its SBML says."""

import re
from collections import Counter
from typing import Any

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.expressions.algebra import call, multiply
from gillespie_dask.expressions.trees import ZERO, Expr
from gillespie_dask.formats.sbml.document import import_libsbml
from gillespie_dask.formats.sbml.laws.delays import Delayed
from gillespie_dask.formats.sbml.symbols import Symbols

DEFAULT_SIZE = 1e-6  # of the compartment that both tools write, and then never read
_MODEL_IDS = ("bioscrape_generated_model", "biocrnpyler_")
_VALUE = re.compile(r"[\w.+-]{1,200}", re.ASCII)  # a number or an id, in an annotation
# bioscrape simulates these, but writes other formulas, such as `k / (s1^n + K)`, into the file.
_HILL_LAWS = {
    "hillpositive": "k * (s1 / K)^n / (1 + (s1 / K)^n)",
    "hillnegative": "k / (1 + (s1 / K)^n)",
    "proportionalhillpositive": "k * d * (s1 / K)^n / (1 + (s1 / K)^n)",
    "proportionalhillnegative": "k * d / (1 + (s1 / K)^n)",
}


def apply_annotations(model: Any) -> None:
    """Put the annotated rate laws in place of the written ones, and refuse other meanings."""
    for rule in model.getListOfRules():
        frequency = _settings(rule, "BioscrapeRule").get("rule_frequency", "repeated")
        if frequency not in ("repeated", "repeat"):
            raise ModelError(
                f"the rule for {rule.getVariable()} has bioscrape's rule_frequency={frequency}, "
                f"which is not supported; write it as an initial assignment or an event"
            )
    for reaction in model.getListOfReactions():
        propensity = _settings(reaction, "PropensityType")
        if propensity.get("type") in _HILL_LAWS and reaction.isSetKineticLaw():
            _set_hill_law(reaction, propensity)


def ignores_sizes(model: Any) -> bool:
    """Return True if the file's concentrations are counts. Raise if that is likely but not sure."""
    laws = [
        reaction.getKineticLaw()
        for reaction in model.getListOfReactions()
        if reaction.isSetKineticLaw()
    ]
    is_marked = model.getId().startswith(_MODEL_IDS) or any(
        _settings(reaction, "PropensityType") for reaction in model.getListOfReactions()
    )
    compartments = model.getListOfCompartments()
    if not laws or not (
        is_marked or all(compartment.getSize() == DEFAULT_SIZE for compartment in compartments)
    ):
        return False
    dissolved = [
        species for species in model.getListOfSpecies() if species.isSetInitialConcentration()
    ]
    read = {name for law in laws for name in re.findall(r"\w+", law.getFormula())}
    if not dissolved or any(compartment.getId() in read for compartment in compartments):
        return False
    if not is_marked:
        raise ModelError(
            f"the species are concentrations in a compartment of size {DEFAULT_SIZE:g} that no "
            f"rate law reads, which is how bioscrape and BioCRNpyler write counts. Pass "
            f"ignore_sizes=True to take them as counts, or ignore_sizes=False to read the file "
            f"by the standard"
        )
    return True


def delayed_part(symbols: Symbols, reaction: Any) -> Delayed | None:
    """Return what a reaction's annotation adds later. SBML holds only what happens at once."""
    settings = _settings(reaction, "DelayType")
    if settings.get("type", "none").lower() == "none":
        return None
    used = _listed(symbols, settings.get("reactants", ""))
    made = _listed(symbols, settings.get("products", ""))
    taken = used - made
    if taken:
        raise ModelError(
            f"bioscrape's delay reactant {next(iter(taken))} is not supported, since none may be "
            f"left when the delay is over; make it a reactant of the reaction itself"
        )
    return Delayed(made - used, _duration(symbols, settings)) if made - used else None


def _listed(symbols: Symbols, text: str) -> Counter[str]:
    """Count the species in a list with commas, leaving out those that no reaction changes."""
    counts = Counter[str]()
    if text == "None" and text not in symbols.species:
        return counts
    for symbol in filter(None, text.split(",")):
        if symbol not in symbols.species or symbol in symbols.rules:
            raise ModelError(f"its bioscrape delay names {brief(symbol)}, which cannot react")
        symbols.require_amount(symbol)
        if symbols.draft.is_changing(symbols.names[symbol]):
            counts[symbols.names[symbol]] += 1
    return counts


def _duration(symbols: Symbols, settings: dict[str, str]) -> Expr:
    def value(key: str) -> Expr:
        text = settings.get(key, "")
        if text not in symbols.names:  # bioscrape drops a leading _ from an id, but not here
            text = text.removeprefix("_")
        tree = _parsed(text, symbols.model) if _VALUE.fullmatch(text) else None
        if tree is None:
            raise ModelError(f"its bioscrape delay has no usable {key}")
        return symbols.read(tree)

    match settings["type"]:
        case "fixed":
            return value("delay")
        case "gaussian":  # bioscrape takes a negative draw for no delay
            return call("max", call("normal", value("mean"), value("std")), ZERO)
        case "gamma":
            return call("gamma", value("k"), multiply(value("k"), value("theta")))
    raise ModelError(f"bioscrape's delay of type {brief(settings['type'])} is not supported")


def _parsed(formula: str, model: Any) -> Any:
    """Parse a formula. An id of the model, such as `pi` or `time`, hides the built-in one."""
    return import_libsbml().parseL3FormulaWithModel(formula, model)


def _settings(element: Any, tag: str) -> dict[str, str]:
    """Return the pairs `key=value` in one element of an annotation."""
    match = re.search(rf"<{tag}\b[^>]*>([^<]*)", element.getAnnotationString())
    return dict(re.findall(r"(\w+)=(\S*)", match[1])) if match else {}


def _set_hill_law(reaction: Any, settings: dict[str, str]) -> None:
    def value(symbol: re.Match[str]) -> str:
        text = settings.get(symbol[0], "")
        if not _VALUE.fullmatch(text):
            raise ModelError(
                f"reaction {reaction.getId()}: its bioscrape annotation has no usable {symbol[0]}"
            )
        return f"({text})"

    formula = re.sub(r"[A-Za-z]\w*", value, _HILL_LAWS[settings["type"]])
    tree = _parsed(formula, reaction.getModel())
    if tree is None:
        raise ModelError(f"reaction {reaction.getId()}: its bioscrape annotation is malformed")
    reaction.getKineticLaw().setMath(tree)
