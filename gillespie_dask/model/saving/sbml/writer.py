"""Writes a model as an SBML Level 3 Version 2 document whose amounts are counts.

The XML is written here because libsbml would round every number to 15 digits.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from xml.etree.ElementTree import Element, indent, tostring

from gillespie_dask.expressions.namespace import Namespace
from gillespie_dask.expressions.trees import Expr, Name, Number, names_in
from gillespie_dask.model.network.flat import written_out
from gillespie_dask.model.network.network import Reaction
from gillespie_dask.model.saving.savable import Savable
from gillespie_dask.model.saving.sbml.lowering import Event, Lowered
from gillespie_dask.model.saving.sbml.mathml import MathWriter, element
from gillespie_dask.model.saving.sbml.support import check_supported
from gillespie_dask.model.schema import at

_NAMESPACE = "http://www.sbml.org/sbml/level3/version2/core"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
# The native model stands in an annotation, which `formats/sbml/original.py` reads back.
ORIGINAL_OPENING = '<original xmlns="urn:gillespie-dask:original">'
# With these escaped in the JSON, it is XML text as it stands.
_ESCAPES = {ord(letter): f"\\u{ord(letter):04x}" for letter in "<>&"}


def write_sbml(model: Savable) -> bytes:
    """Return a model as the bytes of an SBML file, with the native model in an annotation."""
    native = json.dumps(model.to_dict()).translate(_ESCAPES)
    annotation = f"    <annotation>{ORIGINAL_OPENING}{native}</original></annotation>\n"
    return plain_sbml(model).replace("    <listOf", f"{annotation}    <listOf", 1).encode()


def plain_sbml(model: Savable) -> str:
    """Return a model's SBML as other tools see it, without the annotation of the native model."""
    check_supported(model)
    root = element("sbml", _Writer(model).model(), xmlns=_NAMESPACE, level="3", version="2")
    indent(root)
    return f"{_DECLARATION}{tostring(root, encoding='unicode')}\n"


class _Writer:
    """Builds the XML elements of one model."""

    def __init__(self, model: Savable) -> None:
        network = written_out(model.network)
        lowered = Lowered(network)
        self.network = network
        self.lowered = lowered
        self.start: dict[str, float] = {**model.species, **model.variables, **model.parameters}
        names = [*network.species, *lowered.values, *lowered.rules]
        names += [*lowered.reactions, *lowered.events]
        taken = Namespace()
        # Names that are ids already come first, so that they stay as they are.
        names.sort(key=lambda name: _as_id(name) != name)
        self.ids = {name: taken.claim(_as_id(name)) for name in names}
        self.compartment = taken.claim("system")
        self.math = MathWriter(self.ids)

    def model(self) -> Element:
        compartment = element(
            "compartment", id=self.compartment, spatialDimensions="3", size="1", constant="true"
        )
        # Only with this definition does COPASI take the laws for propensities. Without it, it
        # would correct a repeated reactant a second time.
        item = element("unit", kind="item", exponent="1", scale="0", multiplier="1")
        substance = element("unitDefinition", *_list("Units", [item]), id="substance")
        return element(
            "model",
            *_list("UnitDefinitions", [substance]),
            *_list("Compartments", [compartment]),
            *_list("Species", map(self._species, self.network.species)),
            *_list("Parameters", self._parameters()),
            *_list("InitialAssignments", self._initial_assignments()),
            *_list("Rules", self._rules()),
            *_list("Constraints", self._constraints()),
            *_list(
                "Reactions", (self._reaction(*entry) for entry in self.lowered.reactions.items())
            ),
            *_list("Events", self._events()),
            substanceUnits="substance",
            extentUnits="substance",
            volumeUnits="dimensionless",
        )

    def _named(self, tag: str, name: str, *children: Element, **attributes: str) -> Element:
        label = "".join(letter if letter.isprintable() else " " for letter in name)
        return element(tag, *children, text=None, id=self.ids[name], name=label, **attributes)

    def _species(self, name: str) -> Element:
        return self._named(
            "species",
            name,
            compartment=self.compartment,
            initialAmount=str(self.start[name]),
            hasOnlySubstanceUnits="true",
            boundaryCondition="false",
            constant="false",
        )

    def _parameters(self) -> Iterator[Element]:
        changing = self.lowered.changing
        for name in self.lowered.values:
            value = repr(self.start.get(name, 0.0))
            constant = _flag(name not in changing)
            yield self._named("parameter", name, value=value, constant=constant)
        for name in self.lowered.rules:
            yield self._named("parameter", name, constant="false")

    def _initial_assignments(self) -> Iterator[Element]:
        sections: dict[str, Mapping[str, Any]]
        sections = {"species": self.network.species, "parameters": self.lowered.values}
        for section, sources in sections.items():
            for name, source in sources.items():
                if not isinstance(source, int | Number):
                    with at("variables" if name in self.lowered.rates else section, name):
                        math = self.math.number(source)
                    yield element("initialAssignment", math, symbol=self.ids[name])

    def _rules(self) -> Iterator[Element]:
        for name, formula in self.lowered.rules.items():
            with at("definitions" if name in self.network.definitions else "parameters", name):
                math = self.math.number(formula)
            yield element("assignmentRule", math, variable=self.ids[name])
        for name, rate in self.lowered.rates.items():
            with at("variables", name):
                math = self.math.number(rate)
            yield element("rateRule", math, variable=self.ids[name])

    def _constraints(self) -> Iterator[Element]:
        for invariant in self.network.invariants.values():
            assert isinstance(invariant, Expr)
            with at("invariants"):
                math = self.math.condition(invariant)
            yield element("constraint", math)

    def _reaction(self, name: str, reaction: Reaction) -> Element:
        with at("reactions", name):
            law = self.lowered.law(reaction)
            math = self.math.number(law)
        taking_part = reaction.reactants | reaction.products
        modifiers = [
            element("modifierSpeciesReference", species=self.ids[read])
            for read in dict.fromkeys(names_in(law))
            if read in self.network.species and Name(read) not in taking_part
        ]
        return self._named(
            "reaction",
            name,
            *_list("Reactants", self._references(reaction.reactants)),
            *_list("Products", self._references(reaction.products)),
            *_list("Modifiers", modifiers),
            element("kineticLaw", math),
            reversible="false",
        )

    def _references(self, counts: Mapping[Name, int]) -> Iterator[Element]:
        for name, count in counts.items():
            yield element(
                "speciesReference",
                species=self.ids[name.name],
                stoichiometry=str(count),
                constant="true",
            )

    def _events(self) -> Iterator[Element]:
        """Yield the events with falling priorities, in the order written but delayed ones last."""
        events = sorted(self.lowered.events.items(), key=lambda item: item[1].after is not None)
        for place, (name, event) in enumerate(events):
            with at("events", name):
                written = self._event(name, event, priority=len(events) - place)
            yield written

    def _event(self, name: str, event: Event, priority: int) -> Element:
        trigger = element(
            "trigger",
            self.math.condition(event.when),
            initialValue=_flag(not event.fires_at_start),
            persistent=_flag(event.persistent),
        )
        assignments = [
            element("eventAssignment", self.math.number(new), variable=self.ids[target])
            for target, new in event.assignments.items()
        ]
        delay = [] if event.after is None else [element("delay", self.math.number(event.after))]
        return self._named(
            "event",
            name,
            trigger,
            *delay,
            element("priority", self.math.number(Number(float(priority)))),
            *_list("EventAssignments", assignments),
            useValuesFromTriggerTime=_flag(event.values_from_trigger),
        )


def _list(kind: str, items: Iterable[Element]) -> list[Element]:
    """Return a list that holds the `listOf` element, or nothing if that would be empty."""
    container = element(f"listOf{kind}", *items)
    return [container] if len(container) else []


def _flag(value: bool) -> str:
    return "true" if value else "false"


def _as_id(name: str) -> str:
    """Spell a name in ASCII letters, digits and underscores: `β[old]` becomes `beta_old`."""
    spelled = "".join(map(_spelled, unicodedata.normalize("NFKD", name)))
    joined = "_".join(re.findall(r"[A-Za-z0-9_]+", spelled))
    return joined if re.match(r"[A-Za-z_]", joined) else f"_{joined}"


def _spelled(letter: str) -> str:
    words = unicodedata.name(letter, "").split()
    if words[:1] == ["GREEK"]:
        return words[-1].lower() if letter.islower() else words[-1].title()
    return "" if unicodedata.combining(letter) else letter
