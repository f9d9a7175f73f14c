"""What the SBML writer can hold. All else is refused, so no new feature is silently dropped."""

import dataclasses
from collections.abc import Collection, Iterable
from typing import Any

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.trees import Expr, Initial
from gillespie_dask.model.network.flat import written_out
from gillespie_dask.model.network.network import Event, Network, Reaction, Steps
from gillespie_dask.model.network.register import is_register
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.model.saving.savable import Savable
from gillespie_dask.model.schema import at

# These lists are spelled out, and not taken from the schema, so that they do not grow with it.
_FLAGS = ("fires_at_start", "persistent", "values_from_trigger")
_PARTS = (
    "axes", "species", "variables", "parameters", "definitions", "reactions", "invariants",
    "events", "observations", "record", "calendar",
)  # fmt: skip
_SECTIONS = (*_PARTS, "check_reactants", "hints")
_EVENT_KEYS = ("at", "when", "after", "set", *_FLAGS)
_FIELDS: dict[type, Collection[str]] = {
    Network: (*_PARTS, "hints", "families", "assignments", "blocks", "over"),
    Reaction: ("reactants", "products", "propensity"),
    Event: ("at", "when", "after", *_FLAGS),
    Steps: ("times", "values"),
    Initial: ("formula",),
}
_MEANINGS = {
    "draw": "a random draw",
    "varying": "a product whose number varies",
    "after": "a delayed reaction or a stay",
}


def cannot_hold(what: str) -> ModelError:
    """Return the error for a feature that SBML lacks."""
    return ModelError(f"SBML cannot hold {what}; save the model as YAML or JSON")


def check_supported(model: Savable) -> None:
    """Refuse what SBML cannot hold, but for operators in formulas, which `MathWriter` checks."""
    sections = model.written
    network = written_out(model.network)
    _check_keys(sections, _SECTIONS)
    for name, written in sections.get("events", {}).items():
        with at("events", name):
            if is_register(written):
                raise cannot_hold("a register")
            _check_keys(written, _EVENT_KEYS)
    _check_fields(network)
    for section in ("parameters", "reactions", "events"):
        for name, item in getattr(network, section).items():
            with at(section, name):
                if not isinstance(item, Expr):
                    _check_fields(item)
    for name, count in network.species.items():
        with at("species", name):
            if isinstance(count, int) and float(count) != count:
                raise cannot_hold(f"the count {count}, since its amounts are float64")


def _check_keys(keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise cannot_hold(_MEANINGS.get(key, repr(key)))


def _check_fields(item: Any) -> None:
    """Refuse a field that the writer does not know, unless it is at its default or empty."""
    if isinstance(item, TimeSeries):
        raise cannot_hold("a table over time")
    if type(item) not in _FIELDS:
        raise cannot_hold(repr(type(item).__name__.lower()))
    if dataclasses.is_dataclass(item):
        defaults = {field.name: field.default for field in dataclasses.fields(item)}
    else:
        defaults = dict.fromkeys(item._fields, dataclasses.MISSING) | item._field_defaults
    for field, default in defaults.items():
        unused = (None, (), [], {}) if default is dataclasses.MISSING else (default,)
        if field not in _FIELDS[type(item)] and getattr(item, field) not in unused:
            raise cannot_hold(_MEANINGS.get(field, repr(field)))
