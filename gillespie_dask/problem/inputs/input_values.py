"""One value under `parameters`, `initial` or `sweep`, in any of its forms, as a DataArray."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask.arguments import as_numbers, check_times
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.model.network.axes import array_of, as_data_array, dim_names
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.network.sparse import is_scipy_sparse
from gillespie_dask.model.network.start import checked_counts
from gillespie_dask.model.tables.entries import as_table, is_table
from gillespie_dask.problem.inputs.sparse_inputs import as_entries, entry_dim
from gillespie_dask.problem.inputs.table_inputs import TABLE_RULES, read_table
from gillespie_dask.typedefs import REPLICATE

if TYPE_CHECKING:
    import xarray as xr


def is_species(network: Network, name: str) -> bool:
    """Return True if a name is a species, an array of species or an element of one."""
    return network.families.section_of(name) == "species"


def takes_initial(network: Network, name: str) -> bool:
    """Return True if a name is of a species or a variable, so that an input is its first value."""
    return is_species(network, name) or network.is_variable(name)


class ValueReader:
    """Reads what is given for one name, in a run with so many replicates."""

    def __init__(self, network: Network, name: str, replicates: int) -> None:
        self.network = network
        self.name = name
        self.replicates = replicates
        self.axes = network.axes.arrays.get(name, ())

    def array(self, value: Any) -> "xr.DataArray":
        """Return a value under `parameters` or `initial` as a DataArray."""
        import xarray as xr

        name = self.name
        axes = self.axes
        is_steps = _is_steps(value)
        value = read_table(self.network, name, value)
        if name in self.network.axes.kept and not is_steps:
            entries = as_entries(self.network.axes, name, value)
            return entries.assign_attrs(getattr(value, "attrs", {}))
        value = value.toarray() if is_scipy_sparse(value) else value
        # A column of a table of draws has an index with no name, and a row for each replicate.
        by_position = not axes and getattr(getattr(value, "index", None), "names", None) == [None]
        labelled = None if by_position else as_data_array(value, axes)
        if labelled is not None:
            return labelled
        if is_steps:
            steps = value["steps"]
            if not hasattr(steps, "items") or not len(steps):
                raise InputError(f"steps must map times to values, got {brief(steps)}")
            times, levels = zip(*steps.items(), strict=True)
            coords = {"time": as_numbers(times, "the times of steps")}
            if not axes and all(map(_is_number, levels)):
                return xr.DataArray(as_numbers(levels, "the value"), coords, "time")
            return self._stack(levels, "time").assign_coords(coords)
        if axes:
            model_axes = self.network.axes
            shape = model_axes.shape(axes)
            if np.isscalar(value):
                value = np.broadcast_to(as_numbers(value, "the value"), shape)
            array = model_axes.as_array(value, axes)
            if array is None:
                array = as_numbers(model_axes.flatten(value, axes), "the values").reshape(shape)
            return xr.DataArray(array, dims=dim_names(axes))
        values = as_numbers(value, "the value")
        if values.shape not in ((), (self.replicates,)):
            raise InputError(
                f"expected a number, one for each of the {self.replicates:,} replicates, or a "
                f"DataArray, got shape {values.shape}; to try each value in turn, use sweep="
            )
        return xr.DataArray(values, dims=[REPLICATE] * values.ndim)

    def _stack(self, values: Any, dim: str) -> "xr.DataArray":
        """Read several values, and join them along a new first dim."""
        import xarray as xr

        name = self.name
        axes = self.axes
        arrays = [self.array(value) for value in values]
        if any(TABLE_RULES in array.attrs for array in arrays):
            raise InputError(
                "a table over time can only stand alone under parameters=; here, give each "
                "value as {'steps': ...}, or sweep a factor that multiplies the table"
            )
        if any(dim in array.dims for array in arrays):
            raise InputError(f"the values along {dim} cannot each have a dim {dim!r} too")
        if name in self.network.axes.kept:
            places = np.unique(np.concatenate([array[entry_dim(name)] for array in arrays]))
            aligned = [array.reindex({entry_dim(name): places}, fill_value=0) for array in arrays]
        else:
            aligned = [self.network.axes.align(array, axes) for array in arrays]
        first = aligned[0]
        if all(_has_same_labels(array, first) for array in aligned):  # which is far quicker
            stacked = np.stack([array.to_numpy() for array in aligned])
            return xr.DataArray(stacked, first.coords, (dim, *first.dims), attrs=first.attrs)
        aligned = self._with_common_steps(aligned)
        try:
            return xr.concat(xr.broadcast(*xr.align(*aligned, join="exact")), dim, join="exact")
        except ValueError as error:
            raise InputError(f"the values along {dim} do not match: {error}") from None

    def _with_common_steps(self, arrays: list["xr.DataArray"]) -> list["xr.DataArray"]:
        """Give the arrays that have steps the times of them all, over which each holds its value.

        The times begin once every array has a value. So a run that starts any earlier is refused,
        just as it is with the latest of them alone.
        """
        own_times = [
            check_times(array["time"].to_numpy(), -np.inf)
            for array in arrays
            if "time" in array.indexes
        ]
        if not own_times:
            return arrays
        times = np.unique(np.concatenate(own_times))
        times = times[times >= max(own[0] for own in own_times)]
        are_alike = all(np.array_equal(own, own_times[0]) for own in own_times)
        some_are_constant = len(own_times) < len(arrays)
        gain_steps = not are_alike or (some_are_constant and len(times) > 1)
        if gain_steps and self._is_set_by_an_event():
            raise InputError(
                "an event sets this parameter too, and a step that only holds a value would undo "
                "that. Give every scenario steps at the same times, or run the scenarios one by one"
            )
        if are_alike:
            return arrays
        return [
            array.reindex(time=times, method="ffill") if "time" in array.indexes else array
            for array in arrays
        ]

    def _is_set_by_an_event(self) -> bool:
        network = self.network
        targets = {
            element.target.name
            for name, assignment in network.assignments.items()
            if assignment.target
            and network.families.array_of(assignment.target.name) == array_of(self.name)
            for element in network.written(name)
        }
        return not targets.isdisjoint(network.axes.elements(self.name))

    def swept(self, values: Any) -> "xr.DataArray":
        """Return the values of a sweep, along a first dim that has the input's name."""
        import xarray as xr

        name = self.name
        axes = self.axes
        if _is_one_table(as_table(values, name, axes)):
            raise InputError(
                "this is one table; sweep a list of them, or a dict by scenario, as in "
                "{'open': {'table': ...}, 'shut': {'table': ...}}"
            )
        if isinstance(values, Mapping) and values and list(values) != ["steps"]:
            if set(map(str, values)) & set(self.network.axes.positions[axes[0]] if axes else ()):
                raise InputError(
                    "this is one value along its own axis; sweep a list of such arrays"
                )
            stacked = self._stack(list(values.values()), name)
            return stacked.assign_coords({name: np.array([*map(str, values)])})
        if is_scipy_sparse(values):
            raise InputError("this is one matrix; sweep a list of them, or a dict by scenario")
        if isinstance(values, str | Mapping) or not hasattr(values, "__len__"):
            raise InputTypeError(f"expected a sequence of values, got {brief(values)}")
        if isinstance(values, xr.DataArray) and values.ndim > 1:
            raise InputError(
                "a DataArray names its own dims, so give it to parameters= or initial="
            )
        if isinstance(values, xr.DataArray) and not set(axes).isdisjoint(values.dims):
            raise InputError("this is one value along its own axis; sweep a list of such arrays")
        if isinstance(values, xr.DataArray):
            values = values.to_numpy()
        if axes and not all(map(np.isscalar, values)):
            return self._stack(list(values), name)
        labels = as_numbers(values, "the values")
        if labels.ndim != 1:
            raise InputError(f"expected a flat sequence of numbers, got shape {labels.shape}")
        if is_species(self.network, name):
            labels = checked_counts(name, labels, lambda _: "", advice="")
        else:
            labels = labels.astype(np.float64)
        return xr.DataArray(labels, coords=[(name, labels)])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def _has_same_labels(array: "xr.DataArray", other: "xr.DataArray") -> bool:
    """Return True if two arrays have the same dims, in the same order, and the same coordinates."""
    ours = array.coords.variables
    theirs = other.coords.variables
    if (array.dims, array.shape, ours.keys()) != (other.dims, other.shape, theirs.keys()):
        return False
    return all(ours[name].equals(theirs[name]) for name in ours)


def _is_one_table(value: Any) -> bool:
    """Return True if a value names a table, and is no dict with a scenario called "table"."""
    if not is_table(value):
        return False
    source = value["table"]
    others = [item for key, item in value.items() if key not in ("table", "where", "sum")]
    is_source = isinstance(source, str | os.PathLike) or hasattr(source, "iloc")
    return is_source and all(isinstance(item, str) for item in others)


def _is_steps(value: Any) -> bool:
    return isinstance(value, Mapping) and list(value) == ["steps"]
