"""Defines `Model`, a reaction network as immutable data."""

import datetime
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from gillespie_dask.copying import copy_with
from gillespie_dask.expressions.evaluate import WITH_MEANS
from gillespie_dask.expressions.keys import parse_key
from gillespie_dask.expressions.trees import TIME
from gillespie_dask.model.display import Card, ShownAsCard, model_card
from gillespie_dask.model.expansion.expander import expand
from gillespie_dask.model.model_dates import (
    refuse_written_dates,
    with_dates_as_days,
    with_dates_as_text,
)
from gillespie_dask.model.network.axes import Label
from gillespie_dask.model.network.network import Network, Timed
from gillespie_dask.model.network.sparse import is_sparse, other_entries, widened
from gillespie_dask.model.network.start import (
    checked_value,
    random_at_start,
    start_order,
    value_at_start,
)
from gillespie_dask.model.saving.save import save
from gillespie_dask.model.schema import normalise
from gillespie_dask.model.tables.entries import with_tables_read
from gillespie_dask.model.tables.folder import ANYWHERE
from gillespie_dask.typedefs import Ints


class Model(ShownAsCard):
    """A stochastic model: its species, the reactions that change them, and their parameters.

    The keywords are the sections of a model file, which `gd.load` reads. A model cannot be changed
    once it is made. To try other values, give `parameters` or `initial` to `gd.Ensemble`.

    A reaction is written as `A -> B @ propensity`, where the propensity is the whole rate at which
    the reaction fires. `mass_action(k)` stands for k times the falling factorials of the reactants.
    So `2 A -> B @ mass_action(0.5)` has the propensity `0.5 * A * (A - 1)`: it is not halved, and
    it is not `0.5 * A * A`.

    An axis, a species or a parameter may also be read from a table, as
    `{"table": path or DataFrame}`, with `value` to name its column. The keys `time`, `between` and
    `beyond` make a parameter follow the table over time. A matrix may be a table of its entries or
    a SciPy sparse array, and is zero elsewhere. An event with a `table` is a register of movements
    between places.

    The properties give flat names, with one for each element of an array, such as `S[child]`.

    Args:
        **sections: Any of the keywords below.
        species: Each species' initial count, as a number or an expression.
        variables: Each real number that follows a differential equation, as
            `{"initial": 1, "rate": "growth * volume"}`.
        parameters: Each parameter's value: a number, an expression, `{"steps": {time: value}}`, or
            `{"initial": expression}` to keep the value that the expression has at the start.
        definitions: Named expressions of the current state.
        reactions: Each reaction as `"A -> B @ propensity"`, or as `("A -> B", callable)`. With
            `after delay` at its end, the products come later. `"A -> B after duration"` is a stay,
            which each individual ends after a duration of its own.
        invariants: Conditions that must hold at the start and after every event.
        events: Each event as `{"at": times, "set": {...}}`, or with `every` or `when` in place of
            `at`. `after` delays it, and `draw` names draws that `set` uses more than once.
        observations: The distribution of each thing that is reported, as in `"poisson(rho * I)"`.
            The name of a reaction or an event there stands for its firings since the previous time,
            or with `{"law": ..., "over": 7}` for those of the last 7 units of time.
        record: The names that an ensemble keeps by default. If left out, it keeps all species and
            variables.
        axes: The labels of each axis, for declarations such as `"S[age]"`.
        calendar: The date of time 0. Time is then in days, and a date can stand for any time.
        check_reactants: False allows a propensity that ignores a species which it uses up.
        hints: Advice to add to the errors of a run, which an importer uses to name the keyword of
            `gd.load` that would help. A key is a kind of failure: "negative", "undefined",
            "fractional" or "runaway", alone or followed by a space and the name of a reaction or
            an event. The key "set", followed by the name of a definition, forbids a run to set
            that definition, and gives the reason. Hints never change a path.

    Example:
        >>> model = gd.Model(
        ...     species={"S": 99, "I": 1},
        ...     parameters={"gamma": 0.25, "beta": "2 * gamma"},
        ...     reactions={
        ...         "infection": "S + I -> 2 I @ beta * S * I / 100",
        ...         "recovery": "I -> 0 @ gamma * I",
        ...     },
        ... )
        >>> model.reactions
        ('infection', 'recovery')
        >>> model.parameters["beta"]
        0.5
    """

    def __init__(self, /, **sections: Any) -> None:
        spec = normalise(with_dates_as_text(with_tables_read(sections, ANYWHERE)))
        in_days = with_dates_as_days(spec)
        refuse_written_dates(in_days)
        self._build(spec, in_days, has_old_zeros=False)

    def _build(
        self, spec: dict[str, Any], in_days: Mapping[str, Any], *, has_old_zeros: bool
    ) -> None:
        self._spec = spec
        self._declared: Model | None = None  # if this one runs some of its species as variables
        self._network = expand(in_days, has_old_zeros=has_old_zeros)
        self._start = _default_start(self._network)

    @property
    def network(self) -> Network:
        """The network that the model expands to."""
        return self._network

    @property
    def start(self) -> Mapping[str, Any]:
        """The counts and values at time 0, by the names of the network."""
        return self._start

    @property
    def written(self) -> Mapping[str, Any]:
        """The model's sections as `to_dict` gives them, but not copied, and with NumPy arrays."""
        return self._spec

    @property
    def species(self) -> Mapping[str, int]:
        """The initial counts, by flat names such as `S[child]`. A draw stands as its mean."""
        return self._by_flat_name("species", np.int64)

    @property
    def parameters(self) -> Mapping[str, float]:
        """The parameters' values at time 0, by flat name. A draw stands as its mean."""
        return self._floats(of_variables=False)

    @property
    def variables(self) -> Mapping[str, float]:
        """The variables' values at time 0, by flat name. A draw stands as its mean."""
        return self._floats(of_variables=True)

    def _floats(self, *, of_variables: bool) -> Mapping[str, float]:
        """Return the variables or else the parameters, which the network keeps together."""
        is_variable = self._network.is_variable
        pairs = self._by_flat_name("parameters", np.float64).items()
        return MappingProxyType(
            {name: value for name, value in pairs if is_variable(name) == of_variables}
        )

    def _by_flat_name(self, section: str, dtype: type) -> Mapping[str, Any]:
        numbering = self._network.numbering(section)
        values: Any = np.empty((numbering.count, 1), dtype)
        for name, numbers in numbering.items():
            values[numbers] = self._start[name]
        names = self._network.families.flat_names(section)  # any hidden ones come after these
        return MappingProxyType(dict(zip(names, values[:, 0].tolist(), strict=False)))

    @property
    def definitions(self) -> tuple[str, ...]:
        """The flat names of the definitions, in written order."""
        return self._network.families.flat_names("definitions")

    @property
    def reactions(self) -> tuple[str, ...]:
        """The flat names of the reactions, in written order."""
        return self._network.families.flat_names("reactions")

    @property
    def events(self) -> tuple[str, ...]:
        """The flat names of the events, in written order."""
        return self._network.families.flat_names("events")

    @property
    def observations(self) -> tuple[str, ...]:
        """The flat names of the observations, in written order."""
        return self._network.families.flat_names("observations")

    @property
    def axes(self) -> Mapping[str, tuple[Label, ...]]:
        """The labels of each axis."""
        return MappingProxyType(self._network.axes.labels)

    @property
    def calendar(self) -> datetime.date | None:
        """The date of time 0, if the model has one."""
        calendar = self._network.calendar
        date: Any = None if calendar is None else np.datetime64(str(calendar)).item()
        return cast(datetime.date | None, date)

    @property
    def hints(self) -> Mapping[str, str]:
        """The advice that ends run-time errors, by the kind of failure."""
        return MappingProxyType(self._spec.get("hints", {}))

    def to_dict(self) -> dict[str, Any]:
        """Return the model's keywords as JSON data, from which `gd.Model(**data)` builds it again.

        A Python callable leaves only a note of where it stood, so such a model cannot be rebuilt.

        Example:
            >>> data = model.to_dict()
            >>> data["species"]
            {'S': 99, 'I': 1}
            >>> data["parameters"]["gamma"] = 0.5
            >>> gd.Model(**data).parameters["beta"]
            1.0
        """
        data: dict[str, Any] = as_json(self._spec)
        return data

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, from which `gd.load` gives the same model back.

        What the format cannot hold is refused, and a save that fails leaves an existing file as
        it was.

        Args:
            path: The file. Its suffix chooses the format: YAML (`.yaml`, `.yml`), JSON (`.json`) or
                SBML (`.xml`, `.sbml`).

        Example:
            >>> model.save("outbreak.yaml")
            >>> gd.load("outbreak.yaml") == model
            True
        """
        save(self, path)

    def _card(self) -> Card:
        return model_card(self._network, self._spec, self._start)

    def __eq__(self, other: object) -> bool:
        # Order is part of a model, and dicts compare without it.
        if not isinstance(other, Model):
            return False
        return self._network == other._network and self._order() == other._order()

    def __hash__(self) -> int:
        return hash(self._order())

    def _order(self) -> tuple[str, ...]:
        network = self._network
        return (*network.species, *network.reactions, *network.events, *network.observations)


def with_network(model: Model, network: Network) -> Model:
    """Return a copy that runs as this network, which must have the same names and values."""
    return copy_with(model, _network=network)


def with_part(model: Model, part: Network) -> Model:
    """Return a copy that runs as this network, which has only some of its elements."""
    smaller = with_network(model, part)
    smaller._start = part.remembered("start", None, lambda: _default_start(part))
    return smaller


def with_variables(model: Model, network: Network) -> Model:
    """Return a copy that runs as this network, in which some of its species are variables."""
    changed = with_part(model, network)
    changed._declared = as_declared(model)
    return changed


def as_declared(model: Model) -> Model:
    """Return the model as its user wrote it, with no species turned into variables."""
    return model._declared or model


def model_from_store(data: Mapping[str, Any], *, has_old_zeros: bool = False) -> Model:
    """Return the model that a store holds.

    Unlike `Model(**data)`, this accepts arithmetic that looks like a date, since it has run before.
    """
    model = Model.__new__(Model)
    spec = normalise(data)
    model._build(spec, with_dates_as_days(spec), has_old_zeros=has_old_zeros)
    return model


def with_zeros(model: Model, *, are_old: bool) -> Model:
    """Return the model expanded by the old or the new rules for what is zero.

    A store must keep the rules of its release; see `Network.has_old_zeros`.
    """
    if model.network.has_old_zeros == are_old:
        return model
    if not model.network.axes.kept:  # with nothing sparse, it expands to the same
        return with_network(model, replace(model.network, has_old_zeros=are_old))
    return model_from_store(model.written, has_old_zeros=are_old)


def with_entries(model: Model, places: Mapping[str, Ints]) -> Model:
    """Return the model with more entries, all zero, in some of its sparse parameters.

    `places` has all the row-major places that each of those parameters is to have.
    """
    parameters = dict(model.written["parameters"])
    axes = model.network.axes
    for key in parameters:
        name, _ = parse_key(key)
        if name in places and is_sparse(parameters[key]):
            parameters[key] = widened(parameters[key], places[name], axes.shape(axes.arrays[name]))
    sections = {**model.written, "parameters": parameters}
    wider = model_from_store(sections, has_old_zeros=model.network.has_old_zeros)
    for name, wanted_places in places.items():
        if not np.array_equal(wider.network.axes.kept[name].array, wanted_places):
            raise other_entries(name)
    return wider


def as_json(data: Any, array: Callable[[Any], Any] = np.ndarray.tolist) -> Any:
    """Return a copy of the data in JSON's types, with what `array` makes of each array."""

    def plain(value: object) -> Any:
        return array(value) if isinstance(value, np.ndarray) else _describe_callable(value)

    return json.loads(json.dumps(data, default=plain))


def _describe_callable(callback: object) -> dict[str, Any]:
    if isinstance(callback, Timed):
        return {"callable": True, "breakpoints": callback.breakpoints}
    return {"callable": True}


def _default_start(network: Network) -> dict[str, Any]:
    """Return the counts and values at time 0, with its mean in place of each draw."""
    sources = {**network.species, **network.parameters}
    floats: dict[str, Any] = {TIME.name: np.float64(0)}
    exact: dict[str, Any] = {}
    drawn = random_at_start(network)
    for name in start_order(sources, network.definitions):
        source = sources.get(name, network.definitions.get(name, 0))
        value = value_at_start(source, floats, WITH_MEANS)
        if name in drawn and name in network.species:  # each replicate's draw is checked later
            value = np.rint(np.maximum(value, 0))
        exact[name] = checked_value(network, name, network.families.sizes.get(name), value)
        floats[name] = np.float64(exact[name])
    return exact
