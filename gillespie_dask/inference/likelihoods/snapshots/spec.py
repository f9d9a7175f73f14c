"""`SnapshotsSpec`: all that defines the likelihood of snapshots, and how a store keeps it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.arguments import finite
from gillespie_dask.dates import in_days, time_text
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.inference.data.individuals import ARRAYS, NAMES, Individuals, read_individuals
from gillespie_dask.inference.likelihoods.settable import Settable, refuse_columns
from gillespie_dask.model.display import Card, counted, first_lines, one_line
from gillespie_dask.model.model import Model
from gillespie_dask.problem.inputs.inputs import Input, blamed_on, with_given
from gillespie_dask.problem.spec import Spec
from gillespie_dask.projection.limits import (
    STATIONARY,
    checked_limits,
    checked_start,
    refuse_unsuitable,
)
from gillespie_dask.runs.ensemble.checking import make_spec
from gillespie_dask.runs.ensemble.differences import differences
from gillespie_dask.runs.ensemble.display import ensemble_card
from gillespie_dask.runs.ensemble.job import EnsembleJob, stored_spec
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import Floats

KIND = "snapshots"  # of the likelihood, and the option of a store that has the rest of this spec
METHOD_TEXT = "master equation"
_SETTINGS = ("is_stationary", "tolerance", "max_states")


class SnapshotsSpec(NamedTuple):
    """The model and its inputs, the individuals, and how the master equation is solved."""

    paths: Spec  # an ensemble of one, at the times of the data, that records what is observed
    individuals: Individuals
    is_stationary: bool
    tolerance: float
    max_states: int

    @property
    def conditions(self) -> Floats:
        """The distinct rows of conditions, in order. Data that has none has one empty row."""
        return np.unique(self.individuals.condition_values, axis=0)

    @property
    def column_names(self) -> tuple[str, ...]:
        """The parameters and initial counts whose values the data gives."""
        return (*self.individuals.conditions, *self.individuals.covariates)

    def with_inputs(self, tried: list[Input], conditions: Floats) -> Spec:
        """Return the paths with a replicate for each condition, given the inputs of one."""
        network = self.paths.model.network
        given = [item._replace(values=item.values.repeat(len(conditions), 0)) for item in tried]
        for name, values in zip(self.individuals.conditions, conditions.T, strict=True):
            given.append(Settable.named(network, name).input(values[:, None]))
        inputs, _ = with_given(network, self.paths.inputs, None, given)
        return replace(self.paths, ids=range(len(conditions)), inputs=inputs)

    @property
    def options(self) -> dict[str, Any]:
        """What a store's options say beside those of an ensemble."""
        names = {field: list(getattr(self.individuals, field)) for field in NAMES}
        return names | {field: getattr(self, field) for field in _SETTINGS}

    def definition(self) -> Definition:
        """Return all that a store needs to make this again, but for callables."""
        ensemble = EnsembleJob(self.paths, "auto").definition()
        arrays = {f"data {field}": getattr(self.individuals, field) for field in ARRAYS}
        return ensemble._replace(
            options=ensemble.options | {KIND: self.options}, arrays=ensemble.arrays | arrays
        )

    @classmethod
    def stored(cls, in_store: Definition, model: Model | None) -> Self:
        """Return what a store defines. A `model` supplies any callables."""
        options = in_store.options[KIND]
        fields: dict[str, Any] = {field: tuple(options[field]) for field in NAMES}
        fields |= {field: in_store.arrays[f"data {field}"] for field in ARRAYS}
        settings = {field: options[field] for field in _SETTINGS}
        return cls(stored_spec(in_store, model), Individuals(**fields), **settings)

    def differences(self, asked: Self) -> Iterator[str]:
        """Yield each way in which the `asked` spec differs from this one, which a store holds."""
        stored_settings = self._settings_as_given()
        for name, value in asked._settings_as_given().items():
            if value != stored_settings[name]:
                yield f"{name}: {stored_settings[name]} in the store, {value} here"
        pairs: Iterable[tuple[Any, Any]] = (
            (getattr(self.individuals, field), getattr(asked.individuals, field))
            for field in (*NAMES, *ARRAYS)
        )
        if not all(np.array_equal(a, b, equal_nan=not isinstance(a, tuple)) for a, b in pairs):
            yield "the data"
        yield from differences(self.paths, asked.paths)

    def _settings_as_given(self) -> dict[str, Any]:
        start = STATIONARY if self.is_stationary else None
        return {"start": start, "tolerance": self.tolerance, "max_states": self.max_states}

    def card(self, tried: Iterable[str] = ()) -> Card:
        """Return the lines that show it, less the values of the names that are `tried`."""
        individuals = self.individuals
        paths = self.paths
        fixed = tuple(item for item in paths.inputs.items if item.name not in set(tried))
        rows = ensemble_card(replace(paths, inputs=paths.inputs._replace(items=fixed))).rows
        seen = individuals.counts @ ~np.isnan(individuals.values)
        given = np.column_stack([individuals.condition_values, individuals.covariate_values])
        names = (*individuals.conditions, *individuals.covariates)
        columns = {name: np.unique(column) for name, column in zip(names, given.T, strict=True)}
        when = time_text(paths.t_start, paths.model.network.calendar)
        lines = {
            "data": first_lines(
                dict(zip(individuals.elements, seen, strict=True)).items(),
                lambda item: f"{item[0]}: {counted(item[1], 'value')}",
            ),
            "conditions": first_lines(
                columns, lambda name: f"{name}: {one_line(columns[name], '{:g}'.format)[0]}"
            ),
            "ignored": one_line(individuals.ignored_columns),
            **{label: rows[label] for label in ("model", "times", "dates", "inputs")},
            "start": [f"{STATIONARY if self.is_stationary else 'the initial counts'} at {when}"],
            "method": [f"{METHOD_TEXT}, tolerance {self.tolerance:g}"],
        }
        size = counted(int(individuals.counts.sum()), "individual")
        return Card(f"Snapshots: {size}, {len(individuals.counts):,} distinct", lines)


def make_snapshots_spec(
    model: Model,
    data: Any,
    *,
    start: Any,
    t_start: Any,
    parameters: Any,
    initial: Any,
    tolerance: Any,
    max_states: Any,
) -> SnapshotsSpec:
    """Check the arguments of `Snapshots`."""
    if not isinstance(model, Model):
        raise InputTypeError(f"model must come from gd.Model or gd.load, got {brief(model)}")
    network = model.network
    refuse_unsuitable(network)
    is_stationary = checked_start(start)
    limits = checked_limits(tolerance, max_states)
    first_time = 0.0 if t_start is None else finite(in_days(t_start, network.calendar), "t_start")
    with blamed_on("data"):
        individuals = read_individuals(data, network, first_time, is_stationary=is_stationary)
    paths = make_spec(
        model,
        times=np.unique(individuals.times),
        replicates=1,
        t_start=t_start,
        parameters=parameters,
        initial=initial,
        record=individuals.elements,
        method="direct",
        sweeps_draws=True,
    )
    for item in paths.inputs.items:
        if item.dims:
            raise InputError(
                f"snapshots need one value for each input, but {item.name} varies along "
                f"{item.dims[0]!r}; give a condition that varies as a column of the data"
            )
    spec = SnapshotsSpec(paths, individuals, is_stationary, *limits)
    refuse_columns((item.name for item in paths.inputs.items), spec.column_names)
    return spec
