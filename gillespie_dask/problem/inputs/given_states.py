"""Reads the Dataset that is given as `start=`, which users may have selected, joined and saved."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gillespie_dask.arguments import Ids, as_numbers, check_replicates, id_array
from gillespie_dask.dates import as_numpy_dates, date_text
from gillespie_dask.errors import InputError, InputTypeError, brief, suggest
from gillespie_dask.model.expansion.stages import gamma_shape
from gillespie_dask.model.model import Model, as_declared
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.network.start import checked_amounts, checked_counts
from gillespie_dask.problem.inputs.input_values import takes_initial
from gillespie_dask.problem.inputs.reuse import marked_generation
from gillespie_dask.problem.state.continuation import LABELLED_DIMS, Handover, Labels, Start
from gillespie_dask.problem.state.continuous_species import in_stages, stages_of, with_amounts
from gillespie_dask.problem.state.pending import holds_times, pending_names, stay_of_list
from gillespie_dask.problem.state.pending_tables import from_lines
from gillespie_dask.problem.state.ragged import Ragged
from gillespie_dask.problem.state.states import STATE_VARIABLES
from gillespie_dask.typedefs import REPLICATE, START_STATE, Floats

if TYPE_CHECKING:
    import xarray as xr

# The variables of a Dataset of states: the dim that each has beside the paths', and its meaning.
VARIABLES = {
    **{variable.name: (variable.dim, variable.meaning) for variable in STATE_VARIABLES},
    "pending_length": ("delayed", "how many times or values it has pending"),
    "pending_first": ("delayed", "the place of the first of those in its table"),
    "pending_table": (None, "the checksum of that table, which pending_line holds"),
    "pending": ("delayed", "when each is due, or the value that an event will then set"),
    "stage_shares": ("species", "the share of it that is in each stage of its gamma stay"),
    "generation": (None, "how many runs have led to the state"),
    "calendar": (None, "the date of time 0, if its model has one"),
    "untrusted": (None, "1 if it goes back to a fit that cannot be trusted"),
    "filtered": (None, "1 if it is a particle, which the data up to its time has weighed"),
    "independent": (None, "a checksum of the axes whose labels are independent in these states"),
}
SLOT = "slot"  # a further dim of `pending`, which may stand in for the three before it
PENDING_LINE = "pending_line"  # see pending_tables.py
STAY_STAGE = "stay_stage"  # a further dim of `stage_shares`
STATE_DIMS = (*(dim for dim, _ in VARIABLES.values() if dim), SLOT, PENDING_LINE, STAY_STAGE)
# Attributes of a variable that carries an input: the parameter, the dim of its steps, and whether
# the replicates shared it. A large one is held once, and each state has only its checksum.
INPUT = "input"
STEPS_ALONG = "steps_along"
SHARED = "shared"
CHECKS = "checks"


class Taken:
    """The names that have been given an input: single values, whole arrays and elements."""

    def __init__(self, axes: Axes) -> None:
        self._axes = axes
        self.names = set[str]()
        self._elements = Counter[str]()

    @classmethod
    def of(cls, axes: Axes, names: Iterable[str]) -> Self:
        """Take all these names, among which may be both an array and some of its elements."""
        taken = cls(axes)
        for name in sorted(names, key=lambda name: name not in axes.arrays):
            if not taken.covers(name):
                taken.take(name)
        return taken

    def covers(self, name: str) -> bool:
        """Return True if a name has an input: by itself, by its array or by all its elements."""
        if name in self._elements:
            return self._elements[name] == self._axes.count(name)
        return name in self.names or self._array_of(name) in self.names

    def take(self, name: str) -> None:
        """Note that a name has an input, or raise if any of it already has."""
        if self.covers(name) or name in self._elements:
            raise InputError(f"{name} is set twice, as a whole or in part")
        self.names.add(name)
        if (array := self._array_of(name)) is not None:
            self._elements[array] += 1

    def _array_of(self, name: str) -> str | None:
        element = self._axes.find(name)
        return element[0] if element else None


class StateVariables:
    """Reads the variables of a Dataset of states, which needs no model."""

    def __init__(self, states: Any) -> None:
        self.states = checked_states(states)

    @property
    def swept(self) -> list[str]:
        """The dims of the sweeps that the states come from."""
        arrays = [self.states[name] for name in VARIABLES if name in self.states]
        dims = dict.fromkeys(dim for array in arrays for dim in array.dims)
        return [str(dim) for dim in dims if dim not in (REPLICATE, *STATE_DIMS)]

    def pending(self, dims: tuple[str, ...]) -> tuple[tuple[str, ...], Ragged]:
        """Return the names of what may be pending, and a list for each state and name.

        A state has them in a table, or else in `pending`, padded with NaN. A join can have both.
        """
        time = self._values("time", dims)
        names = tuple(self._labels("pending_length") or self._labels("pending"))
        pending = Ragged.empty((*time.shape, len(names)))
        if names and "pending_length" in self.states:
            pending = self._pending_in_tables(dims, names)
        if names and "pending" in self.states:
            pending = self._with_padded(pending, dims, names)
        earliest = np.where([*map(holds_times, names)], time[..., None], -np.inf).ravel()
        for lists, values in pending.in_batches():
            if np.isinf(values).any() or (values < earliest[lists]).any():
                raise InputError("pending must be finite, and not due before its state's time")
        return names, pending.trimmed()

    def _pending_in_tables(self, dims: tuple[str, ...], names: tuple[str, ...]) -> Ragged:
        for needed in ("pending_first", "pending_table", PENDING_LINE):
            if needed not in self.states.variables:
                raise InputError(f"pending_length needs {needed}, which the states have lost")
        return from_lines(
            np.atleast_1d(self.states[PENDING_LINE].to_numpy()),
            self._values("pending_table", dims),
            self._values("pending_first", dims, names),
            self._values("pending_length", dims, names),
        )

    def _with_padded(self, tabled: Ragged, dims: tuple[str, ...], names: tuple[str, ...]) -> Ragged:
        """Add the lists in the variable `pending` to those that came from tables."""
        if SLOT not in self.states["pending"].dims:
            raise InputError(f"pending needs its dim {SLOT!r}; select whole states")
        by_slot = self._values("pending", dims, names, SLOT).astype(np.float64, copy=False)
        padded = Ragged.from_padded(by_slot.swapaxes(-1, -2))
        if (tabled.length.any(axis=-1) & padded.length.any(axis=-1)).any():
            raise InputError(
                "a state has both pending and pending_length; to give it what pending holds, "
                "drop the other with .drop_vars('pending_length')"
            )
        first = np.where(padded.length > 0, len(tabled.values) + padded.first, tabled.first)
        values = np.concatenate([tabled.values, padded.values])
        return Ragged(first, tabled.length + padded.length, values)

    def _labels(self, variable: str) -> list[str]:
        dim = VARIABLES[variable][0]
        if variable not in self.states:
            return []
        if dim not in self.states.indexes or not self.states.indexes[dim].is_unique:
            raise InputError(f"{variable} needs a dim {dim!r} with a distinct name for each")
        return [str(label) for label in self.states.indexes[dim]]

    def _values(self, name: str, dims: tuple[str, ...], labels: Any = None, *inner: str) -> Any:
        """Return a variable as numbers along `dims`, the replicates, `inner` and its labels."""
        sizes = {dim: self.states.sizes[dim] for dim in (*dims, REPLICATE, *inner)}
        if labels == ():
            return np.zeros((*sizes.values(), 0), np.int64)
        array = self.states[name]
        if labels:
            array = array.sel({VARIABLES[name][0]: list(labels)})
            sizes[str(VARIABLES[name][0])] = len(labels)
        if extra := [dim for dim in array.dims if dim not in sizes]:
            raise InputError(f"{name} cannot vary along {extra[0]!r}; mask whole states")
        spread = array.expand_dims(
            {dim: size for dim, size in sizes.items() if dim not in array.dims}
        )
        return as_numbers(spread.transpose(*sizes).to_numpy(), name)


class GivenStates(StateVariables):
    """The states given as `start=`, read for one model."""

    def __init__(
        self, states: Any, model: Model, replicates: Any, *, may_round: bool, for_particles: bool
    ) -> None:
        """Check the states. With `for_particles`, each replicate is a filter of them all.

        With `may_round`, as after continuous species, a count that must be whole is rounded.
        """
        super().__init__(states)
        self._network = model.network
        self._declared = as_declared(model).network
        self._may_round = may_round
        self.has_rounded = False
        self._for_particles = for_particles
        count = self.states.sizes[REPLICATE]
        self.ids = self._ids_of_states() if replicates is None else check_replicates(replicates)
        from_zero = isinstance(self.ids, range) and self.ids == range(count)
        self._cyclic = replicates is not None or from_zero
        self._keys = self._input_keys()

    def make_way_for(self, given: Collection[str]) -> None:
        """Rename a dim named after an input which is now `given`: it tells of the past."""
        for dim in set(self.swept).intersection(given):
            name = f"{dim}_before"
            while name in self.states.variables or name in given:
                name += "_"
            self.states = self.states.rename({dim: name})
            self._keys = self._input_keys()

    def inputs(self, overridden: Taken) -> Iterator[tuple[str, "xr.DataArray"]]:
        """Yield the inputs of the earlier runs, as `parameters` has them."""
        self._check_large_inputs()
        for name, key in self._keys.items():
            if overridden.covers(name):
                continue
            if (array := self._as_input(self.states[key])) is None:
                raise InputError(
                    f"only some of the states have a value for {name}; give it "
                    f"under parameters, or go on from each run's states separately"
                )
            yield name, array

    def input(self, name: str) -> "xr.DataArray | None":
        """Return one input of the earlier runs, or None unless every state has it."""
        return self._as_input(self.states[self._keys[name]]) if name in self._keys else None

    def removal(self, name: str) -> str:
        """Return the code that takes an input out of the states, for a message."""
        return self._removal(self._keys[name])

    def start(self, dims: tuple[str, ...], overridden: Taken) -> Start:
        """Return the states as a run takes them, less the values that are `overridden`.

        `dims` are the swept dims, in the ensemble's order.
        """
        families = self._declared.families
        self._check_calendar()
        self._check_changed()
        for name in self._labels("counts"):
            if families.section_of(name) != "species" or name in families.axes.arrays:
                raise InputError(
                    f"the states have the species {name}, which the model lacks"
                    f"{suggest(name, families.flat_names('species'))}"
                )
        handover = self._handover(dims, overridden)
        generations = self._values("generation", dims) if "generation" in self.states else [1]
        least = 1 + max(map(marked_generation, self.states.data_vars.values()))
        generation = int(np.fmax.reduce(generations, axis=None, initial=least))
        untrusted = "untrusted" in self.states and bool((self._values("untrusted", dims) > 0).any())
        return Start(dims, handover, self._cyclic, generation, untrusted, self._for_particles)

    def with_stages(self, start: Start, network: Network) -> Start:
        """Return the start with the stages that the run's final network has, or refuse to lose any.

        The inputs decide how many stages there are, so this comes after `start`.
        """
        carried = {*start.labels.species, *start.labels.parameters}
        species = [name for name in self._labels("stage_shares") if name in carried]
        if not species:
            return start
        if STAY_STAGE not in self.states["stage_shares"].dims:
            raise InputError(f"stage_shares needs its dim {STAY_STAGE!r}; select whole states")
        shares = self._values("stage_shares", start.dims, species, STAY_STAGE).swapaxes(-1, -2)
        if (shares < 0).any() or np.isinf(shares).any():
            raise InputError("stage_shares must be finite and not negative")
        handover = start.handover
        column_of = {name: place for place, name in enumerate(start.labels.parameters)}
        names = []
        amounts = [np.zeros((*handover.time.shape, 0))]
        for place, name in enumerate(species):
            if stages := stages_of(network, name):
                amount = handover["changed"][..., column_of[name]]
                names += stages
                amounts.append(in_stages(amount, shares[..., place, :], len(stages)))
            elif (shares[..., place, 1:] > 0).any():
                raise InputError(
                    f"{name} is in the stages of a gamma stay, which only the mean field of a "
                    f"model with that stay goes on with. To let all begin their stay anew, use "
                    f"states.drop_vars('stage_shares')"
                )
        return start._replace(handover=with_amounts(handover, names, np.concatenate(amounts, -1)))

    def _handover(self, dims: tuple[str, ...], overridden: Taken) -> Handover:
        time = self._values("time", dims)
        delayed, pending = self.pending(dims)
        labels = self._kept_labels(overridden)._replace(delayed=delayed)
        handover = Handover.empty(labels, time.shape).with_pending(pending)
        for variable in STATE_VARIABLES:
            columns = labels.along(variable.dim) if variable.dim else None
            values: Any = np.nan  # for a variable that states which were built by hand lack
            if variable.name in self.states or columns == ():
                values = self._values(variable.name, dims, columns)
            if variable.name == "counts":
                values = self._as_counts(values, labels.species)
            handover[variable.name][...] = values

        # These two times are the state's own, unless it has earlier ones.
        last_active = handover["last_active"]
        changed_at = handover["changed_at"]
        np.fmin(last_active, time, out=last_active)
        np.fmin(changed_at, time[..., None] + 0 * handover["changed"], out=changed_at)
        if self.has_rounded or any(takes_initial(self._network, name) for name in overridden.names):
            last_active[...] = time  # the state changes at once
        return self._with_continuous(handover, dims, overridden)

    def _as_counts(self, values: Any, species: tuple[str, ...]) -> Any:
        if self._may_round and (values % 1 > 0).any():
            self.has_rounded = True
            values = np.rint(values)
        return checked_counts("a species", values, lambda flat: _for_species(species, flat))

    def _with_continuous(
        self, handover: Handover, dims: tuple[str, ...], overridden: Taken
    ) -> Handover:
        """Add the species that this run takes as real numbers, less the stays that they had."""
        network = self._network
        if not network.continuous:
            return handover
        species = tuple(
            name
            for name in self._labels("counts")
            if network.is_variable(name) and not overridden.covers(name)
        )
        amounts = checked_amounts(
            "a species",
            self._values("counts", dims, species),
            lambda flat: _for_species(species, flat),
        )
        ended = self._stays_that_flow(handover, overridden)
        return with_amounts(handover.without({*species, *ended}), species, amounts)

    def _stays_that_flow(self, handover: Handover, overridden: Taken) -> Iterator[str]:
        """Yield the pending lists of the stays of continuous species, which can be dropped.

        What is left of an exponential stay has the law of a new one. That of a gamma stay has not.
        """
        flowing = set(pending_names(self._declared, in_cohorts=True))
        flowing -= set(pending_names(self._network, in_cohorts=True))
        for place, name in enumerate(handover.labels.delayed):
            if name not in flowing:
                continue
            reaction, species = stay_of_list(name)
            is_needed = handover.pending.length[..., place].any() and not overridden.covers(species)
            if is_needed and gamma_shape(self._declared.element(reaction)) is not None:
                raise InputError(
                    f"those in {species} are partway through the gamma stay {reaction}, and the "
                    f"states do not tell at which stage. To let all begin their stay anew, use "
                    f"states.drop_dims('delayed')"
                )
            yield name

    def _kept_labels(self, overridden: Taken) -> Labels:
        """Return the names that the states have values for, and that the model takes from them."""
        families = self._network.families
        # A variable that the user has added to the states goes before its value under `changed`.
        added = Taken.of(families.axes, filter(self._network.is_variable, self._keys))
        kept = {}
        for dim, section in zip(LABELLED_DIMS, Labels._fields, strict=True):
            variables = [variable.name for variable in STATE_VARIABLES if variable.dim == dim]
            labels = self._labels(variables[0]) if variables else []
            kept[section] = tuple(
                name
                for name in labels
                if families.section_of(name) == section and name not in families.axes.arrays
                if not (overridden.covers(name) or added.covers(name))
            )
        return Labels(**kept)

    def _input_keys(self) -> dict[str, str]:
        """Return the variable that holds each input, by the name that the model has for it."""
        keys = {}
        marked = {}
        for key, variable in self.states.variables.items():
            is_plain = {INPUT, CHECKS}.isdisjoint(variable.attrs)
            is_reserved = key in (REPLICATE, *VARIABLES, *STATE_DIMS)
            if name := variable.attrs.get(INPUT):
                marked[name] = str(key)
            elif is_plain and not is_reserved and self._is_settable(str(key)):
                keys[str(key)] = str(key)  # the user has added it
        for name, key in marked.items():
            if self._is_settable(name):
                keys[name] = key
            elif self._is_settable(key) and key not in marked:  # the user has renamed it
                keys[key] = key
            else:
                raise InputError(
                    f"the states carry the input {name}, which is no parameter of the model. If it "
                    f"has a new name, use states.rename({{{key!r}: 'new name'}}), or keep {name} "
                    f"in the model for the new one to read; if not, use {self._removal(key)}"
                )
        return keys

    def _is_settable(self, name: str) -> bool:
        return self._declared.families.section_of(name) in ("parameters", "definitions")

    def _removal(self, key: str) -> str:
        checksums = [
            name
            for name, variable in self.states.data_vars.items()
            if variable.attrs.get(CHECKS) == key
        ]
        return f"states.drop_vars({[key, *checksums]})"

    def _check_changed(self) -> None:
        """Refuse to lose a value that an event or the start gave to a parameter."""
        families = self._declared.families
        for name in self._labels("changed"):
            if families.section_of(name) == "parameters" and name not in families.axes.arrays:
                continue
            if self.states["changed"].sel(parameter=name).notnull().any():
                raise InputError(
                    f"the states carry a value of {name}, which is no parameter of the model. If "
                    f"it has a new name, relabel the coordinate 'parameter', or keep {name} in the "
                    f"model for the new one to read; if not, use "
                    f"states.drop_sel(parameter=[{name!r}])"
                )

    def _check_large_inputs(self) -> None:
        """Refuse an input that is held once, unless it fits every state's checksum."""
        states = self.states
        for expected in states.data_vars.values():
            if name := expected.attrs.get(CHECKS):
                if name not in states and not self._is_settable(name):  # renamed for this model
                    continue
                actual: Any = np.nan
                if name in states:
                    actual = checksum(states[name], [*self.swept, REPLICATE])
                if (abs(actual - expected) <= 1e-12 * abs(expected)).sum() != expected.count():
                    raise InputError(
                        f"the input {name} was dropped from the states, or is not that of all of "
                        f"them. Keep it, and join states with coords='different', compat='equals'"
                    )

    def _check_calendar(self) -> None:
        """Refuse states that count days from another date than the model.

        Carried inputs may be days too, so the states' times cannot simply be shifted.
        """
        calendar = self._network.calendar
        if calendar is None or "calendar" not in self.states:
            return
        origins = as_numpy_dates(self.states["calendar"].to_numpy())
        if origins.dtype.kind != "M":
            raise InputError(f"the states' calendar must hold dates, got {brief(origins)}")
        others = origins[(origins != calendar.origin) & ~np.isnat(origins)]
        if len(others):
            raise InputError(
                f"the states count days from {date_text(others[0])}, but the model from "
                f"{calendar}; give the model their calendar"
            )

    def _ids_of_states(self) -> Ids:
        """Return the replicate IDs that the states have."""
        try:
            return check_replicates(self.states[REPLICATE].to_numpy())
        except InputError as error:
            raise InputError(f"{error}; give replicates= to start new ones from them") from None

    def _as_input(self, array: "xr.DataArray") -> "xr.DataArray | None":
        """Return a carried variable as an input, or None if some states lack it."""
        array = array.rename(None).reset_coords(drop=True)
        if (steps := array.attrs.get(STEPS_ALONG)) in array.dims:
            array = array.rename({steps: "time"}).sortby("time").transpose(..., "time")
            # An outer join leaves gaps at the times of the other states' steps.
            latest = np.where(array.notnull(), np.arange(array.sizes["time"]), 0)
            latest = np.maximum.accumulate(latest, axis=-1)
            array = array.copy(data=np.take_along_axis(array.to_numpy(), latest, axis=-1))
        if array.isnull().any():
            return None
        if REPLICATE not in array.dims:
            return array
        array = array.drop_vars(REPLICATE, errors="ignore")
        first = array.isel({REPLICATE: 0})
        if SHARED in array.attrs and (array == first).all():
            return first
        if self._for_particles:
            return array.rename({REPLICATE: START_STATE})
        count = np.uint64(array.sizes[REPLICATE])
        return array.isel({REPLICATE: id_array(self.ids) % count}) if self._cyclic else array


def varies_by_state(carried: "xr.DataArray") -> bool:
    """Return True if an input that the states carry differs between them."""
    return REPLICATE in carried.dims or START_STATE in carried.dims


def checksum(array: "xr.DataArray", path_dims: Collection[str]) -> "xr.DataArray":
    """Return one number for each path's values of an input."""
    value_dims = [dim for dim in array.dims if dim not in path_dims]
    weights = array.isel({dim: 0 for dim in array.dims if dim in path_dims}, drop=True)
    weights = weights.copy(data=np.sqrt(np.arange(2, weights.size + 2)).reshape(weights.shape))
    return (abs(array) * weights).sum(value_dims, skipna=False)


def independence_mark(axes: Sequence[str], count: int) -> float:
    """Return the variable `independent` of so many states, whose labels on these axes are so.

    To select or to join states can tie the labels together, so the mark holds only for that number.
    """
    return float(zlib.crc32(f"{count} {' '.join(axes)}".encode()))


def are_marked_independent(states: "xr.Dataset", axes: Sequence[str]) -> bool:
    """Return True if these are all the states of a run that kept these axes' labels independent."""
    mark = independence_mark(axes, states.sizes[REPLICATE])
    return "independent" in states and bool((states["independent"] == mark).all())


def checked_states(states: Any) -> "xr.Dataset":
    """Return the states in memory and with a replicate dim, or raise if they are none."""
    import xarray as xr

    how = "get them with .gillespie.states() from a result"
    if isinstance(states, str) and states == "stationary":
        how += ", here that of gd.master_equation(model, times=[0], start='stationary')"
    if not isinstance(states, xr.Dataset):
        raise InputTypeError(f"expected a Dataset of states, got {brief(states)}; {how}")
    if "time" not in states.data_vars or "termination" in states:
        raise InputError(f"the Dataset holds no states; {how}")
    if REPLICATE not in states.dims:
        if REPLICATE in states.coords and states[REPLICATE].ndim:
            raise InputError(f"the replicates lie along {states[REPLICATE].dims[0]!r}; unstack it")
        states = states.expand_dims(REPLICATE)
    if not states["time"].size:
        raise InputError("there are no states to start from")
    loaded: xr.Dataset = states.compute()
    if loaded["time"].isnull().any():
        # Dropping a replicate at every point, because one point lacks it, would bias the others.
        swept = "select one sweep point at a time, and " if loaded["time"].ndim > 1 else ""
        raise InputError(
            f"some states are missing, as after a `where` or an outer join; {swept}"
            f"drop them with .dropna('replicate', subset=['time'])"
        )
    return loaded


def _for_species(species: tuple[str, ...], flat: int) -> str:
    return f" for {species[flat % len(species)]}"


def check_horizon(start: Start, times: Floats) -> None:
    """Refuse a state that lies past the last output time."""
    latest = start.handover.time.max()
    if latest > times[-1]:
        raise InputError(
            f"start: a state at time {latest} lies past the horizon, {times[-1]}; "
            f"give later times, or select the earlier states"
        )
