"""`FilterSpec`: all that defines some filters, and how it is made from a user's arguments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.arguments import Ids, finite, whole
from gillespie_dask.dates import in_days, time_text
from gillespie_dask.engines.choice import choose_method
from gillespie_dask.engines.methods import METHODS
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.inference.data.coverage import describe_data
from gillespie_dask.inference.likelihoods.filters.blocks import Blocks, choose_blocks
from gillespie_dask.inference.likelihoods.settable import refuse_columns
from gillespie_dask.model.expansion.names import recorded_by_default
from gillespie_dask.model.model import Model, with_part
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.units import Units, random_families, units_of
from gillespie_dask.problem.inputs.given_states import checked_states
from gillespie_dask.problem.inputs.inputs import Input, blamed_on, with_given
from gillespie_dask.problem.options import Recorded
from gillespie_dask.problem.results.filtering import FilterData
from gillespie_dask.problem.results.report_intervals import report_begins, since_previous
from gillespie_dask.problem.results.spacing import Spacing
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.tallies import plan_tallies
from gillespie_dask.runs.ensemble.checking import make_recorded, make_spec, recorded_names
from gillespie_dask.runs.ensemble.continuous import names_of_shapes
from gillespie_dask.runs.ensemble.counters import reset_counters
from gillespie_dask.runs.ensemble.differences import differences
from gillespie_dask.runs.ensemble.job import Defaults, EnsembleJob, stored_spec
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import START_STATE, Floats, Ints, Words

MAX_PARTICLES = 10**8
OBSERVED = "observed"
OBSERVED_BELOW = "observed_below"  # the n of `<n`, if the data has any
OBSERVED_OVER = "observed_over"  # each count's length of time, unless all go from row to row
DATA_TABLES = (OBSERVED, OBSERVED_BELOW, OBSERVED_OVER)
# What a store calls the fields of `FilterData` that only some data has.
_ARRAYS = {"begins": "data begins", "other_halts": "data halts", "is_limit": "data limits"}
NOISE = "noise"  # an option and an attribute, which only filters without any noise have
RESET_COUNTER = "reset_counter"  # an attribute that holds a doubt, which few filters have
_PREDICTS = "keeps_predictions"  # an option that the stores of 0.2.0 lack


class FilterSpec(NamedTuple):
    """The definition of some filters: how their particles move, and the data that weighs them."""

    paths: Spec  # whose replicates are the filters, and whose times are those of the data
    filter_data: FilterData
    # The parameters that the data gives. A store does not keep these names, only their values.
    column_names: frozenset[str] = frozenset()
    blocks: Blocks | None = None
    # (replicate, unit): the IDs of a panel's units, if they are not simply those of the replicates.
    unit_ids: Words | None = None

    @property
    def weighed(self) -> tuple[str, ...]:
        """The elements of the observations that have any data."""
        has_data = ~np.isnan(self.filter_data.values).all(axis=0)
        return tuple(compress(self.paths.options.recorded.observation, np.ravel(has_data)))

    @property
    def is_panel(self) -> bool:
        """Whether each unit is a filter of its own; see panels.py."""
        return self.blocks is not None and self.blocks.are_units

    @property
    def units(self) -> Units:
        """The units of a panel."""
        assert self.blocks is not None
        return units_of(self.paths.model.network, self.weighed, self.blocks.axes)

    @property
    def paths_with_lineage(self) -> Spec:
        """The `paths`, as the states that come from these filters must describe them."""
        if self.blocks is None or self.blocks.is_exact:
            return self.paths
        return replace(self.paths, lineage=self.paths.lineage._replace(after_blocks=True))

    def ids_of_unit(self, unit: int) -> Ids:
        """Return the IDs that choose the random numbers of one unit of a panel."""
        return self.paths.ids if self.unit_ids is None else self.unit_ids[:, unit].copy()

    @property
    def filter_options(self) -> dict[str, Any]:
        """What a store's options and a result's attributes say beside those of an ensemble."""
        blocks = self.blocks.to_record() if self.blocks else {}
        noise = {NOISE: "none"} if self.filter_data.are_alike else {}
        return {"particles": self.filter_data.particles, **noise, **blocks}

    @property
    def counter_attributes(self) -> dict[str, str]:
        """The attribute `RESET_COUNTER`, if the data sees some counter only after its reset."""
        has_data = ~np.isnan(self.filter_data.values.T)
        read_at = dict(zip(self.paths.options.recorded.observation, has_data, strict=True))
        doubt = ". ".join(reset_counters(self.paths, read_at))
        return {RESET_COUNTER: doubt} if doubt else {}

    def check_tried(self, names: Iterable[str]) -> None:
        """Raise an InputError if values cannot be tried for one of these names."""
        shapes = names_of_shapes(self.paths.model)
        if not (shapes or self.column_names):
            return
        names = list(names)
        refuse_columns(names, self.column_names)
        for name in map(array_of, names):
            if name in shapes:
                raise InputError(
                    f"{name} sets the shape of a gamma stay, and so the number of stages in the "
                    f"rate equations; give it under parameters, or sweep its whole values"
                )

    def for_likelihood(self) -> Self:
        """Return the same filters, recording nothing but what weighs their particles."""
        recorded = Recorded((), (), (), (), (), self.paths.options.recorded.observation)
        paths = replace(self.paths, options=self.paths.options._replace(recorded=recorded))
        filter_data = self.filter_data._replace(summarises=False, predicts=False)
        if filter_data.are_alike:
            filter_data = filter_data._replace(particles=1)
        return self._replace(paths=paths, filter_data=filter_data)

    def summarising(self, names: Iterable[str], levels: Floats) -> Self:
        """Return the same filters, recording quantiles of these names and of the observations."""
        observed = self.paths.options.recorded.observation
        network = self.paths.model.network
        record = dict.fromkeys([*observed, *recorded_names(network, names, "names")])
        recorded = make_recorded(network, list(record), ())
        paths = replace(self.paths, options=self.paths.options._replace(recorded=recorded))
        filter_data = self.filter_data._replace(
            begins=self._begins, summarises=True, levels=levels, predicts=False
        )
        return self._replace(paths=paths, filter_data=_for_recorded(filter_data, observed, paths))

    @property
    def _begins(self) -> Floats:
        """Return where each report's interval begins, even if the data need not say."""
        if self.filter_data.begins is not None:
            return self.filter_data.begins
        paths = self.paths
        elements = paths.options.recorded.observation
        return since_previous(paths.model.network, elements, paths.times, paths.t_start)

    def data_lines(self) -> list[str]:
        """Return a line for each observation, with its span, intervals and missing values."""
        elements = self.paths.options.recorded.observation
        return [*describe_data(self.filter_data, self._begins, elements, self.paths.model.network)]

    def data_tables(self) -> dict[str, Floats]:
        """Return what results show of the data, by name. Each table is (time, observation)."""
        filter_data = self.filter_data
        tables = {OBSERVED: filter_data.exact_values}
        if filter_data.is_limit is not None:
            tables[OBSERVED_BELOW] = np.where(filter_data.is_limit, filter_data.values, np.nan)
        if filter_data.begins is not None:
            lengths = filter_data.times[:, None] - filter_data.begins
            is_count = ~np.isnan(filter_data.values) & (lengths > 0)
            tables[OBSERVED_OVER] = np.where(is_count, lengths, np.nan)
        return tables

    def with_inputs(self, ids: Ids, given: list[Input], work_limits: Ints | None = None) -> Self:
        """Return filters with these IDs, inputs and limits, and no sweep.

        The `given` inputs take the place of any for the same names, and for their elements.
        """
        paths = self.paths
        inputs, start = with_given(paths.model.network, paths.inputs, paths.start, given)
        paths = replace(paths, ids=ids, inputs=inputs._replace(points={}), start=start)
        return self._replace(paths=paths, filter_data=self.filter_data.with_limits(work_limits))

    def require_single(self, caller: str) -> None:
        """Raise an InputError unless each input has one value, as the named `caller` needs."""
        start = self.paths.start
        if start and start.dims:
            raise InputError(
                f"{caller} needs the states of one sweep point, but these vary along "
                f"{start.dims[0]!r}; select one"
            )
        varied = [item for item in self.paths.inputs.items if set(item.dims) - {START_STATE}]
        if varied or isinstance(self.paths.seed, np.ndarray):
            what = f"{varied[0].name} along {varied[0].dims[0]!r}" if varied else "its seed"
            raise InputError(
                f"{caller} needs a filter with one value for each input, but this one varies {what}"
            )

    def definition(self, engine: str) -> Definition:
        """Return all that a store needs to make these filters again, but for callables."""
        ensemble = EnsembleJob(self.paths, engine).definition()
        predicts = {_PREDICTS: True} if self.filter_data.predicts else {}
        return ensemble._replace(
            options=ensemble.options | self.filter_options | predicts,
            arrays=ensemble.arrays | _data_arrays(self.filter_data),
        )

    @classmethod
    def stored(cls, in_store: Definition, model: Model | None) -> Self:
        """Return the filters of a store. A `model` supplies any callables."""
        paths = stored_spec(in_store, model)
        further: dict[str, Any] = {
            field: in_store.arrays[name]
            for field, name in _ARRAYS.items()
            if name in in_store.arrays
        }
        values = in_store.arrays["data"]
        particles = in_store.options["particles"]
        further["predicts"] = _PREDICTS in in_store.options
        further["are_alike"] = NOISE in in_store.options
        filter_data = FilterData(paths.times, values, particles, summarises=True, **further)
        return cls(paths, filter_data, blocks=Blocks.from_record(in_store.options))

    def with_defaults_from(self, in_store: Self, defaults: Defaults) -> Self:
        """Return these filters with the store's choices where the user made none.

        One of those is whether independent labels are resampled apart, which 0.2.0 never did.
        """
        are_exact = all(spec.blocks is None or spec.blocks.is_exact for spec in (self, in_store))
        return self._replace(
            paths=defaults.taken_from(in_store.paths, self.paths),
            blocks=in_store.blocks if are_exact else self.blocks,
        )

    def settled_by(self, in_store: Self, defaults: Defaults) -> Self:
        """Return these filters with the store's revision and engine, and any choice left open.

        A store of 0.2.0 also keeps the intervals that it read the same values with.
        """
        settled = self.with_defaults_from(in_store, defaults)
        options = settled.paths.options._replace(revision=in_store.paths.options.revision)
        settled = settled._replace(
            paths=replace(settled.paths, options=options, engine=in_store.paths.engine),
            filter_data=settled.filter_data._replace(predicts=in_store.filter_data.predicts),
        )
        if in_store.paths.follows_model_intervals or not self._is_new_reading_of(in_store):
            return settled
        filter_data = in_store.filter_data._replace(
            particles=self.filter_data.particles, summarises=self.filter_data.summarises
        )
        return settled._replace(
            paths=replace(settled.paths, times=in_store.paths.times), filter_data=filter_data
        )

    def _is_new_reading_of(self, in_store: Self) -> bool:
        """Return True if the store has the same values, and only read their intervals otherwise.

        A difference that comes from another choice of `gaps` does not count as such.
        """
        asked = self.filter_data
        stored = in_store.filter_data
        places = stored.times.searchsorted(asked.times).clip(max=len(stored.times) - 1)
        if asked.is_limit is not None or not np.array_equal(stored.times[places], asked.times):
            return False
        if not np.array_equal(stored.values[places], asked.values, equal_nan=True):
            return False
        added_rows = np.delete(stored.values, places, axis=0)
        spacing = Spacing.of(asked.times, self.paths.t_start, self.paths.model.network.calendar)
        is_counted = len(added_rows) > 0 and spacing.absent_counts.any()
        return bool(np.isnan(added_rows).all() and not is_counted)

    def differences(self, asked: Self) -> Iterator[str]:
        """Yield each way in which the `asked` filters differ from these, which a store holds."""
        stored_data = self.filter_data
        asked_data = asked.filter_data
        if stored_data.particles != asked_data.particles:
            yield f"particles: {stored_data.particles} in the store, {asked_data.particles} here"
        if self.blocks != asked.blocks:
            stored_axes, asked_axes = (spec.filter_options.get("blocks") for spec in (self, asked))
            yield f"blocks: {stored_axes or 'none'} in the store, {asked_axes or 'none'} here"
        if not (
            np.array_equal(stored_data.times, asked_data.times)
            and np.array_equal(stored_data.values, asked_data.values, True)
        ):
            yield "the data"
        elif not all(
            np.array_equal(*pair, equal_nan=True)
            for pair in _further_arrays(stored_data, asked_data)
        ):
            yield "the intervals that the data's values cover, or which of them are limits"
        yield from differences(self.paths, asked.paths)


def make_filter_spec(
    model: Model,
    data: Any,
    particles: Any,
    t_start: Any,
    gaps: Any,
    record: Any,
    blocks: Any,
    options: Mapping[str, Any],
) -> FilterSpec:
    """Check the arguments of `Filter`. `options` are those that it shares with `Ensemble`."""
    # This is imported late because it needs pandas, which is slow to import.
    from gillespie_dask.inference.data.series import read_data

    if not isinstance(model, Model):
        raise InputTypeError(f"model must come from gd.Model or gd.load, got {brief(model)}")
    network = model.network
    particles = whole(particles, "particles", 1, MAX_PARTICLES)
    with blamed_on("start"):
        states = None if options.get("start") is None else checked_states(options["start"])
        first_time = 0.0 if states is None else _time_of(states)
    if t_start is not None:
        first_time = finite(in_days(t_start, network.calendar), "t_start")
    with blamed_on("data"):
        series = read_data(data, network, first_time, gaps, from_states=states is not None)
        if states is not None and "filtered" in states:
            _refuse_weighing_twice(series.values[series.times == first_time], first_time, model)
    names = (
        recorded_by_default(network)
        if record is None
        else recorded_names(network, record, "record")
    )
    record = dict.fromkeys([*series.observation, *names])
    paths = make_spec(
        model,
        times=series.times,
        t_start=t_start,
        record=list(record),
        cuts_steps=True,
        for_particles=True,
        **options,
    )
    paths = replace(paths, lineage=paths.lineage._replace(data_period=series.period))
    filter_data = FilterData(
        paths.times,
        series.values,
        particles,
        summarises=True,
        predicts=True,
        begins=series.begins,
        other_halts=np.setdiff1d(series.halts, series.times),
        is_limit=series.is_limit if series.is_limit.any() else None,
        are_alike=_has_one_path(paths),
    )
    column_names = frozenset(array_of(column.name) for column in series.inputs)
    spec = FilterSpec(paths, _for_recorded(filter_data, series.observation, paths), column_names)
    spec = _with_columns(spec, series.inputs)
    with blamed_on("blocks"):
        spec = spec._replace(blocks=choose_blocks(spec.paths, spec.weighed, states, blocks))
    is_inherited = bool(paths.options.accuracy.given)  # `auto` has taken a posterior's method
    is_open = options["method"] == "auto" and not is_inherited and not paths.options.integrates
    return _with_best_method(spec) if is_open else spec


def _has_one_path(paths: Spec) -> bool:
    """Return True if all particles follow the same equations from the same state."""
    network = paths.model.network
    if not paths.options.integrates or (paths.start and paths.start.size > 1):
        return False
    draws_movers = network.has_registers and bool(network.species)
    return paths.options.is_mean_field or not (draws_movers or any(random_families(network)))


def _with_best_method(spec: FilterSpec) -> FilterSpec:
    """Return the filters with the exact method that suits the model, or a panel's largest unit.

    Resampling undoes any pairing, so a sweep has no say.
    """
    paths = spec.paths
    model = paths.model
    if spec.is_panel:
        networks = map(spec.units.network, spec.units.numbers)
        model = with_part(model, max(networks, key=lambda network: len(network.reactions)))
    method = choose_method(model, "auto", compared=False, smooth_inputs=paths.inputs.move_smoothly)
    options = paths.options._replace(method=method, revision=METHODS[method].revision)
    return spec._replace(paths=replace(paths, options=options))


def _time_of(states: Any) -> float:
    """Return the time of the states, at which the filter starts."""
    earliest = float(states["time"].min())
    latest = float(states["time"].max())
    if earliest < latest:
        raise InputError(
            f"a filter's particles set out together, but the states have times from {earliest:g} "
            f"to {latest:g}; select those of one time, or first run them all up to one"
        )
    return earliest


def _refuse_weighing_twice(values: Floats, time: float, model: Model) -> None:
    """Refuse data at the time of the start states, if their own filter has already used it."""
    if not np.isnan(values).all():
        raise InputError(
            f"the states come from a filter or a fit that has used the data up to "
            f"{time_text(time, model.network.calendar)}, so that row would count twice; give only "
            f"the later rows, and of this one only any running totals"
        )


def _with_columns(spec: FilterSpec, columns: Sequence[Input]) -> FilterSpec:
    """Add the parameters that are columns of the data, in place of any that the states carry."""
    paths = spec.paths
    carried = paths.start.carried if paths.start else ()
    given = [item.name for item in paths.inputs.items if item.name not in carried]
    refuse_columns(given, spec.column_names)
    inputs, start = with_given(paths.model.network, paths.inputs, paths.start, columns)
    return spec._replace(paths=replace(paths, inputs=inputs, start=start))


def _for_recorded(filter_data: FilterData, observed: Sequence[str], paths: Spec) -> FilterData:
    """Return the data with a column for each recorded observation, given its `observed` ones.

    What is recorded must change no particle, so the others only have reports that need no new halt.
    """
    recorded = paths.options.recorded.observation
    places = {name: place for place, name in enumerate(recorded)}
    columns = [places[name] for name in observed]
    times = paths.times
    t_start = paths.t_start

    values = np.full((len(times), len(recorded)), np.nan)
    values[:, columns] = filter_data.values
    is_limit = None
    if filter_data.is_limit is not None:
        is_limit = np.zeros(values.shape, bool)
        is_limit[:, columns] = filter_data.is_limit

    begins = report_begins(paths.model.network, recorded, times, t_start, t_start)
    begins[:, columns] = filter_data.begins
    begins[~np.isin(begins, np.append(t_start, filter_data.halts))] = np.nan
    is_plain = plan_tallies(filter_data.halts, times, begins) is None
    return filter_data._replace(
        values=values, is_limit=is_limit, begins=None if is_plain else begins
    )


def _data_arrays(filter_data: FilterData) -> dict[str, Any]:
    """Return the arrays that a store keeps of the data. Plain data has only its values."""
    further = {name: getattr(filter_data, field) for field, name in _ARRAYS.items()}
    kept = {name: array for name, array in further.items() if array is not None and array.size}
    return {"data": filter_data.values} | kept


def _further_arrays(first: FilterData, second: FilterData) -> Iterator[tuple[Any, Any]]:
    """Yield a pair for each optional array of the data. An array that is lacking is empty."""
    first_arrays = _data_arrays(first)
    second_arrays = _data_arrays(second)
    for name in _ARRAYS.values():
        yield first_arrays.get(name, []), second_arrays.get(name, [])
