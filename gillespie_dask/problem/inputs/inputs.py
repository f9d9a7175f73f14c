"""The values that an ensemble puts in place of the model's: `parameters`, `initial` and `sweep`."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.arguments import Ids, as_numbers, check_times, id_array
from gillespie_dask.dates.in_values import date_labels, refuse_dated, with_days
from gillespie_dask.errors import InputError, ModelError, suggest
from gillespie_dask.expressions.trees import Expr
from gillespie_dask.model.expansion.names import resolve_name
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.network import READABLE, Network
from gillespie_dask.model.network.start import checked_amounts, checked_counts, checked_parameter
from gillespie_dask.problem.inputs.best_values import BestValues, nearest_counts
from gillespie_dask.problem.inputs.given_states import GivenStates, Taken, varies_by_state
from gillespie_dask.problem.inputs.input_values import ValueReader, is_species, takes_initial
from gillespie_dask.problem.inputs.nested import same_values
from gillespie_dask.problem.inputs.posteriors import Given
from gillespie_dask.problem.inputs.scenarios import Carried, Roles, released_inputs
from gillespie_dask.problem.inputs.sparse_inputs import entry_dim, with_model_entries
from gillespie_dask.problem.inputs.table_inputs import TABLE_RULES, series_with
from gillespie_dask.problem.options import Recorded
from gillespie_dask.problem.state.continuation import Start
from gillespie_dask.problem.state.continuous_species import stages_behind
from gillespie_dask.typedefs import REPLICATE, START_STATE, Floats, Ints

if TYPE_CHECKING:
    import xarray as xr

RESULT_DIMS = (REPLICATE, "time", *Recorded._fields)


class Input(NamedTuple):
    """The values that are given for one name."""

    name: str
    dims: tuple[str, ...]  # those that it varies along, in the ensemble's order
    times: Floats | None  # of its steps
    values: NDArray[Any]  # (*dims, step, element)
    table_rules: str | None = None  # if the steps are the rows of a table; see `TABLE_RULES`


class Inputs(NamedTuple):
    """All of a run's inputs, and the sweep points that they span."""

    points: dict[str, NDArray[Any]]  # the labels of each swept dim
    items: tuple[Input, ...]  # by name

    @property
    def move_smoothly(self) -> bool:
        """Return True if one is a table whose rows are interpolated."""
        return any(
            series_with(item.table_rules, item.times, item.values).linear
            for item in self.items
            if item.table_rules is not None and item.times is not None
        )


def gather_inputs(
    network: Network, ids: Ids, states: GivenStates | None, given: Given, stop: Expr | None
) -> tuple[Inputs, Start | None, dict[str, Ints]]:
    """Return a run's inputs, its start, and the places of each sparse array that they widen.

    What is given goes before the fitted values, and those before what the `states` carry. A
    sparse array is widened if the inputs give it more entries than it has in the model.
    """
    gatherer = _Gatherer(network, ids)
    if states is not None:
        with blamed_on("start"):
            states.make_way_for([name for values in given for name in values])
            for dim in states.swept:
                gatherer.add_points(states.states[dim], dim, swept=False)
    for argument in ("sweep", "parameters", "initial"):
        for name, value in getattr(given, argument).items():
            with blamed_on(f"{argument}[{name!r}]"):
                gatherer.add(argument, name, value)
    _add_fitted(gatherer, given.fitted, stop, is_continued=states is not None)
    if states is None:
        return gatherer.inputs(), None, gatherer.widened

    overridden = Taken.of(network.axes, gatherer.arrays)
    with blamed_on("start"):
        arrays = dict(states.inputs(overridden))
        start = states.start(tuple(states.swept), overridden)
    carried = {
        name: Carried("the states", states.removal(name), varies_by_state(array))
        for name, array in arrays.items()
    }
    fixed = {
        name
        for name in gatherer.arrays
        if takes_initial(network, name) or gatherer.has_value(name, states.input(name))
    }
    scenario = gatherer.arrays.keys() - fixed
    released = released_inputs(network, Roles(scenario, fixed, carried), start, stop)
    if not released.isdisjoint(states.swept):  # those dims now tell of the past, under a new name
        states.make_way_for(released)
        return gather_inputs(network, ids, states, given, stop)
    for name, array in arrays.items():
        if name not in released:
            with blamed_on(f"start carries over {name}, unless all of it is under parameters"):
                gatherer.add_values("parameters", name, array)
    if start.for_particles:
        start = start._replace(carried=tuple(sorted(arrays.keys() - released)))
    with blamed_on("start"):
        return gatherer.inputs(), start, gatherer.widened


def _add_fitted(
    gatherer: "_Gatherer", fitted: Mapping[str, Any], stop: Expr | None, *, is_continued: bool
) -> None:
    """Add those of the fitted values that nothing else which is given takes the place of."""
    network = gatherer.network
    values = {}
    carried = {}
    for written, value in fitted.items():
        with blamed_on(f"parameters[{written!r}]"):
            name = input_name(network, "sweep", written)
        is_past = is_continued and takes_initial(network, name)  # the states have later counts
        if not is_past and not gatherer.taken.covers(name):
            values[name] = nearest_counts(name, value) if is_species(network, name) else value
            if isinstance(fitted, BestValues):
                holder = "the maximum"
                removal = f"best.pop({written!r})"
            else:
                holder = "the posterior"
                removal = f"posterior.drop_vars([{value.name!r}])"
            carried[name] = Carried(holder, removal, is_drawn=True)
    counts = {name for name in gatherer.arrays if takes_initial(network, name)}
    scenario = gatherer.arrays.keys() - counts
    released = released_inputs(network, Roles(scenario, counts, carried), None, stop)
    for name, value in values.items():
        if name not in released:
            with blamed_on(f"parameters[{name!r}]"):
                gatherer.add_values("parameters", name, value)


def with_given(
    network: Network, inputs: Inputs, start: Start | None, given: Sequence[Input]
) -> tuple[Inputs, Start | None]:
    """Return a filter's inputs and start once some more inputs are given, as by a fit.

    As in `gather_inputs`, these take the place of all other values for their names and elements,
    and a carried input that would hide one of them follows its formula again.
    """
    taken = Taken.of(network.axes, [item.name for item in given])
    kept = [item for item in inputs.items if not taken.covers(item.name)]
    if start is not None:
        in_states = (*start.labels.species, *start.labels.parameters)
        if overridden := {name for name in in_states if taken.covers(name)}:
            overridden.update(list(stages_behind(network, list(overridden))))
            start = start._replace(handover=start.handover.without(overridden))
        carried = {
            item.name: Carried(
                "the states", f"states.drop_vars([{item.name!r}])", START_STATE in item.dims
            )
            for item in kept
            if item.name in start.carried
        }
        scenario = {item.name for item in given if not takes_initial(network, item.name)}
        fixed = {item.name for item in (*kept, *given)} - scenario - carried.keys()
        released = released_inputs(network, Roles(scenario, fixed, carried), start, None)
        kept = [item for item in kept if item.name not in released]
        start = start._replace(carried=tuple(sorted(carried.keys() - released)))
    items = sorted([*kept, *given], key=lambda item: item.name)
    return inputs._replace(items=tuple(items)), start


class blamed_on:
    """Puts the name of an argument before the message of any `InputError` raised within."""

    def __init__(self, argument: str) -> None:
        self._argument = argument

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, InputError):
            kind = InputError if isinstance(error, ModelError) else type(error)
            raise kind(f"{self._argument}: {error}") from None


def input_name(network: Network, argument: str, given: str) -> str:
    """Return a given name as the network spells it, or raise if `argument` cannot set it."""
    families = network.families

    def is_allowed(name: str) -> bool:
        is_initial = takes_initial(network, name)
        return is_initial == (argument == "initial") or argument not in ("initial", "parameters")

    try:
        name, places = resolve_name(str(given), network.axes, families.sections)
    except ModelError:
        if str(given).endswith("]"):
            raise
        if given == "molecules_per_unit":
            raise InputError("this model has no scale; give one when you load its file") from None
        declared = (name for section in READABLE for name in families.declared(section))
        known = list(filter(is_allowed, declared))
        raise InputError(f"unknown name{suggest(given, known)}") from None
    if families.sections[name] not in READABLE:
        is_observation = families.sections[name] == "observations"
        what = "an observation" if is_observation else "a reaction or an event"
        raise InputError(f"this is {what}; set something that it reads")
    if not is_allowed(name):
        if argument == "initial":
            raise InputError("this is no species or variable; set it with parameters=")
        is_count = is_species(network, name) or name in network.continuous
        raise InputError(f"this is a {'species' if is_count else 'variable'}; set it with initial=")
    if places is not None and len(places) != 1:
        raise InputError("name a whole array or one element of it")
    name = name if places is None else network.axes.elements(name, places)[0]
    if refusal := network.hints.get(f"set {name}"):
        raise InputError(refusal)
    return name


class _Gatherer:
    """Collects inputs one by one, and lines them up along the dims that they share."""

    def __init__(self, network: Network, ids: Ids) -> None:
        self.network = network
        self.ids = ids
        self.points: dict[str, NDArray[Any]] = {}
        # Each with the times of its steps. A plain number needs no labels, and so no xarray.
        self.arrays: dict[str, tuple[xr.DataArray | NDArray[Any], Floats | None]] = {}
        self.taken = Taken(network.axes)
        self.widened = dict[str, Ints]()
        self.labelled: set[str] = set()
        self.table_rules: dict[str, str] = {}

    def add(self, argument: str, name: str, value: Any) -> None:
        """Add an input under the name that the user wrote."""
        name = input_name(self.network, argument, name)
        self.taken.take(name)
        self.add_values(argument, name, value)

    def add_values(self, argument: str, name: str, value: Any) -> None:
        """Read and check the value for a name that the network knows."""
        axes = self.network.axes.arrays.get(name, ())
        if isinstance(value, int | float) and argument != "sweep" and not axes:
            self.arrays[name] = as_numbers(value, "the value"), None
            return
        labels = ChainMap(*(self.network.axes.positions[axis] for axis in axes))
        is_count = takes_initial(self.network, name)
        calendar = None if is_count else self.network.calendar
        written = value
        if argument == "sweep":
            refuse_dated(value, labels)
        value = with_days(value, calendar, axes, labels) if calendar else value
        refuse_dated(value, labels)
        reader = ValueReader(self.network, name, len(self.ids))
        array = reader.swept(value) if argument == "sweep" else reader.array(value)
        rules = array.attrs.get(TABLE_RULES)
        if argument == "sweep" and calendar and (dates := date_labels(written)) is not None:
            array = array.assign_coords({name: dates})
        if name in self.network.axes.kept:
            array = with_model_entries(self.network.axes, name, array)
            axes = (entry_dim(name),)
            if array.shape[-1] > self.network.axes.count(name):
                self.widened[name] = array[entry_dim(name)].to_numpy()
        else:
            array = self.network.axes.align(array, axes)
        times = None
        if "time" in array.dims:
            if is_count:
                kind = "count" if is_species(self.network, name) else "value"
                raise InputError(f"an initial {kind} cannot vary along 'time'; use an event")
            if "time" not in array.coords:
                raise InputError("steps along 'time' need a coordinate that holds their times")
            times = check_times(array["time"].to_numpy(), -np.inf)
        for dim in array.dims[: array.ndim - len(axes)]:
            if dim == REPLICATE:
                array = self._by_replicate(array)
            elif dim not in ("time", START_STATE):
                array = self.add_points(array, str(dim), swept=argument == "sweep" and dim == name)
        if rules is not None and times is not None:
            if array.ndim > len(axes) + 1:
                raise InputError("a table over time must be the same for all paths")
            self.table_rules[name] = rules
        self.arrays[name] = array, times

    def has_value(self, name: str, other: "xr.DataArray | None") -> bool:
        """Return True if what was given for a name is the same as this other array."""
        import xarray as xr

        if other is None:
            return False
        array, times = self.arrays[name]
        other_times = other["time"].to_numpy() if "time" in other.dims else None
        same_steps = np.array_equal(np.array(times, float), np.array(other_times, float), True)
        return same_steps and same_values(xr.DataArray(array), other)

    def inputs(self) -> Inputs:
        """Return all that was added, as checked NumPy arrays."""
        items = []
        for name, (array, times) in sorted(self.arrays.items()):
            dims: tuple[str, ...] = ()
            if not isinstance(array, np.ndarray):
                order = (*self.points, REPLICATE, START_STATE)
                dims = tuple(dim for dim in order if dim in array.dims)
                array = array.transpose(*dims, *(["time"] if times is not None else []), ...)
            steps = 1 if times is None else len(times)
            values = as_numbers(np.asarray(array), name).reshape(
                *array.shape[: len(dims)], steps, math.prod(array.shape[len(dims) :]) // steps
            )

            def where(flat: int, shape: Any = values.shape, dims: Any = dims) -> str:
                places = zip(dims, np.unravel_index(flat, shape), strict=False)
                labels = self.points | {REPLICATE: self.ids}
                return "".join(
                    f" at {dim} {labels[dim][place] if dim in labels else place}"
                    for dim, place in places
                )

            if is_species(self.network, name):
                checked = checked_counts(name, values, where, advice="")
            elif array_of(name) in self.network.continuous:
                checked = checked_amounts(name, values, where)
            else:
                checked = checked_parameter(name, values, where)
            rules = self.table_rules.get(name)
            items.append(Input(name, dims, times, np.ascontiguousarray(checked), rules))
        return Inputs(self.points, tuple(items))

    def _by_replicate(self, array: "xr.DataArray") -> "xr.DataArray":
        """Return the array with one value for each of the run's replicates, in order."""
        if REPLICATE not in array.coords:
            if array.sizes[REPLICATE] != len(self.ids):
                size = array.sizes[REPLICATE]
                raise InputError(f"{size:,} values are given for {len(self.ids):,} replicates")
            return array
        labels = array[REPLICATE].to_numpy()
        if labels.dtype.kind not in "iu" or labels.min(initial=0) < 0:
            raise InputError("the coordinate 'replicate' must hold replicate IDs")
        return _select(array, REPLICATE, labels.astype(np.uint64), id_array(self.ids))

    def add_points(self, array: "xr.DataArray", dim: str, *, swept: bool) -> "xr.DataArray":
        """Note the labels of a swept dim, and return the array in the order of those."""
        is_axis = dim in self.network.axes.labels
        if is_axis or (dim in RESULT_DIMS and not swept):
            what = "an axis that this name does not have" if is_axis else "a dim of the results"
            raise InputError(f"it cannot vary along {dim!r}, which is {what}")
        if not array.sizes[dim]:
            raise InputError(f"there are no values along {dim!r}")
        labels = array[dim].to_numpy()
        if labels.dtype.kind not in "biuf":
            labels = np.array([str(label) for label in labels])
        known = self.points.setdefault(dim, labels)
        if len(known) != len(labels):
            raise InputError(
                f"dim {dim!r} has {len(labels)} values here and {len(known)} elsewhere"
            )
        if dim not in array.coords:
            return array
        if dim not in self.labelled:  # the first real labels take the place of positions
            self.labelled.add(dim)
            known = self.points[dim] = labels
        return _select(array, dim, labels, known)


def _select(array: "xr.DataArray", dim: str, labels: Any, wanted: Any) -> "xr.DataArray":
    """Return the array at the `wanted` ones of its labels along a dim."""
    import pandas as pd

    index = pd.Index(labels)
    if not index.is_unique:
        raise InputError(f"{dim} {index[index.duplicated()][0]} is given twice")
    places = index.get_indexer(wanted)
    if (places < 0).any():
        raise InputError(f"there is no value for {dim} {wanted[places.argmin()]}")
    return array.isel({dim: places})
