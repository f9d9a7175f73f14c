"""Finds a name among a dataset's variables, with the axes that it has in the model.

A variable such as `counts` lists its elements by their flat names, such as `I[child,north]`, along
its last dim.
"""

import json
import re
from collections.abc import Container, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gillespie_dask.analysis.lookup.quantities import NO_TERMS, NO_VALUE, CellMap, Quantity
from gillespie_dask.analysis.lookup.sketched import as_one_replicate, count_missing, is_summary
from gillespie_dask.analysis.lookup.validation import check_same_axes, guarded
from gillespie_dask.errors import InputError, InputTypeError, UnknownNameError, brief, suggest
from gillespie_dask.expressions.vectors import Vector
from gillespie_dask.model.network.axes import Axes, Label, array_of, dim_names, element_name
from gillespie_dask.problem.results.outputs import KEPT
from gillespie_dask.runs.ensemble.variables import CONTINUOUS_NAMES, FLOW
from gillespie_dask.typedefs import REPLICATE, Ints

SERIES = {
    "counts": "species",
    "firings": "reaction",
    "derived": "definition",
    "reports": "observation",
}
# These hold one value for each path, and are named as in `peak(I)`.
PER_PATH = {"peak": "tracked", "peak_time": "tracked", "first_fired": "recorded_event"}
DIMS = SERIES | PER_PATH

_PER_PATH_NAME = re.compile(rf"({'|'.join(PER_PATH)})\((.+)\)")
_LABEL = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]*?))\s*(?:,|]$)""")


class _Elements(NamedTuple):
    """The elements of one of the model's arrays that a variable holds."""

    members: Ints  # their places along its last dim
    places: Ints  # row-major on the array's axes, and -1 for an element that these lack


@lru_cache(maxsize=4)  # a loop over nodes makes a catalogue for each
def _axes_in(attribute: str) -> tuple[Axes, Axes]:
    """Return the model's axes, and the same as if every array had an element at every place."""
    stored = json.loads(attribute)
    labels = {axis: tuple(axis_labels) for axis, axis_labels in stored["labels"].items()}
    arrays = {name: tuple(axes) for name, axes in stored["arrays"].items()}
    kept = {
        name: Vector(np.array(places, np.int64)) for name, places in stored.get("kept", {}).items()
    }
    return Axes(labels, arrays, kept), Axes(labels, arrays)


class Catalogue:
    """The names that a dataset answers to."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self.is_summary = is_summary(dataset)
        self.dataset = as_one_replicate(dataset) if self.is_summary else dataset
        attribute = dataset.attrs.get("axes", '{"labels": {}, "arrays": {}}')
        self.axes, self._dense_axes = _axes_in(str(attribute))

    def recorded(self, *variables: str) -> list[str]:
        """Return the names in these variables, with an array's name in place of its elements'."""
        names = (
            _spelled(variable, self._array_of(element))
            for variable in variables
            for element in self.labels(variable)
        )
        return list(dict.fromkeys(names))

    def species_and_variables(self) -> list[str]:
        """Return the names of the recorded species, whole or continuous, and of the variables."""
        real = [name for name in self.recorded("derived") if self.kind_of(name) not in (None, FLOW)]
        return [*self.recorded("counts"), *real]

    def kind_of(self, name: str) -> str | None:
        """Return what `CONTINUOUS_NAMES` says of a name in `derived`, or of its array."""
        return self._kinds.get(name) or self._kinds.get(array_of(name))

    def everything(self) -> list[str]:
        """Return every recorded name, and the variables that tell how each path ended."""
        ends = [name for name in ("event_count", "end_time") if name in self.dataset]
        return [*self.recorded(*DIMS), *ends]

    def find(self, name: str | xr.DataArray, total: list[str] | None) -> Quantity:
        """Return the quantity that a name or a user's DataArray stands for.

        `total` lists the axes to sum over, where the name has them. None stands for all axes.
        """
        if isinstance(name, xr.DataArray):
            if not set(self.axes.labels if total is None else total).isdisjoint(name.dims):
                raise InputError(
                    "total= needs a name; sum a DataArray with .sum(..., skipna=False)"
                )
            return _of_array(str(name.name or "value"), guarded(self.dataset, name))
        if not isinstance(name, str):
            raise InputTypeError(f"expected a name or a DataArray, got {brief(name)}")
        call = _PER_PATH_NAME.fullmatch(name)
        variables = [call[1]] if call else [*SERIES]
        inner = call[2] if call else name
        variables = [variable for variable in variables if variable in self._indexes]
        if inner not in self.axes.arrays:
            for spelling in _spellings(inner):
                holders = [
                    variable for variable in variables if spelling in self._indexes[variable]
                ]
                if holders:
                    return self._with_kind(self._single(_only(holders, inner), spelling))
        if inner in self._off_axes:
            raise UnknownNameError(
                f"the dataset has {self._off_axes[inner]}, which the axes in its attributes lack, "
                f"as after a concat of different models; analyse each model's results alone, "
                f"or name single elements"
            )
        if holders := [variable for variable in variables if inner in self._arrays[variable]]:
            return self._with_kind(self._array(_only(holders, inner), inner, total))
        if name in self.dataset.variables and name not in self.dataset.dims:
            is_sketch = self.is_summary and name in KEPT
            whole = _of_array(name, guarded(self.dataset, self.dataset[name]), is_sketch)
            unfired = self._unfired(whole.source) if name == "first_fired" else None
            return whole._replace(unfired=unfired)
        raise self._unknown_name_error(name, inner)

    def _with_kind(self, quantity: Quantity) -> Quantity:
        """Mark a quantity that is a variable, a continuous species or a flow."""
        is_real = quantity.source.name == "derived"
        return quantity._replace(kind=self.kind_of(quantity.name)) if is_real else quantity

    @cached_property
    def _kinds(self) -> dict[str, str]:
        kinds: dict[str, str] = json.loads(self.dataset.attrs.get(CONTINUOUS_NAMES, "{}"))
        return kinds

    def _unknown_name_error(self, name: str, inner: str) -> UnknownNameError:
        """Return the error for a name. `inner` is the name without any `peak(...)` around it."""
        array, bracket, _ = inner.partition("[")
        for spelling in _spellings(inner):
            if self._dense_axes.find(spelling) and not self.axes.find(spelling):
                return UnknownNameError(f"unknown name {brief(name)}: {array} has no such element")
        elements: list[str] = []
        if bracket:
            for variable in self._indexes:
                elements += [label for label in self.labels(variable) if "[" in label]
        elements.sort(key=lambda element: not element.startswith(array + bracket))
        choices = [*self.everything(), *elements]
        return UnknownNameError(f"{brief(name)} is not recorded{suggest(name, choices)}")

    def labels(self, variable: str) -> list[str]:
        """Return the flat names in a variable."""
        return self._indexes[variable].tolist() if variable in self._indexes else []

    def elements(self, quantity: Quantity) -> xr.DataArray | None:
        """Return, along a quantity's axes, the list of recorded names that add up to each cell.

        A whole variable or a user's DataArray has none.
        """
        variable = str(quantity.source.name)
        if quantity.source is not self._sources.get(variable):
            return None
        names = self.labels(variable)
        lists = np.empty(len(quantity.labels), object)
        for cell, places in enumerate(np.split(quantity.members, quantity.terms.cumsum()[:-1])):
            lists[cell] = [names[place] for place in places if place >= 0]
        shape = [len(labels) for labels in quantity.axes.values()]
        return xr.DataArray(lists.reshape(shape), quantity.axes, [*quantity.axes])

    @cached_property
    def _indexes(self) -> "dict[str, pd.Index[Any]]":
        """The flat names in each variable. The dataset's own index finds one without a search."""
        indexes = {}
        for variable, dim in DIMS.items():
            if variable in self.dataset and dim in self.dataset.coords:
                labels = self.dataset[dim]
                index = self.dataset.indexes.get(dim)
                if index is None or index.inferred_type != "string":
                    index = pd.Index([str(label) for label in np.atleast_1d(labels)])
                indexes[variable] = index
                if labels.dims not in ((), (dim,)) or not index.is_unique:
                    raise InputError(
                        f"{dim!r} is no longer a dim with each name once, as after a stack or a "
                        f"concat along it; undo that, or give a DataArray in place of a name"
                    )
        return indexes

    @cached_property
    def _sources(self) -> dict[str, xr.DataArray]:
        """Each variable, guarded against lost chunks, with its flat names along the last dim."""
        sources = {}
        for variable in self._indexes:
            array = guarded(self.dataset, self.dataset[variable])
            dim = DIMS[variable]
            array = array if dim in array.dims else array.expand_dims(dim)
            sources[variable] = array.transpose(..., dim)
        return sources

    @cached_property
    def _arrays(self) -> dict[str, dict[str, _Elements]]:
        """The elements in each variable, by the name of their array."""
        arrays = {}
        for variable in self._indexes:
            by_array: dict[str, list[tuple[int, int]]] = {}
            for member, element in enumerate(self.labels(variable)):
                array, bracket, _ = element.partition("[")
                if bracket or array in self.axes.arrays:
                    _, place = self._dense_axes.find(element) or (array, -1)
                    by_array.setdefault(array, []).append((member, place))
            arrays[variable] = {
                name: _Elements(*np.array(pairs).T) for name, pairs in by_array.items()
            }
        return arrays

    @cached_property
    def _off_axes(self) -> dict[str, str]:
        """For each name whose elements the attributes' axes do not cover, one such element."""
        return {
            name: min(self._indexes[variable][members[places < 0]])
            for variable, arrays in self._arrays.items()
            for name, (members, places) in arrays.items()
            if (places < 0).any()
        }

    def _array_of(self, element: str) -> str:
        """Return the name of an element's array, or its flat name if the axes do not cover it."""
        array = array_of(element)
        return array if array in self.axes.arrays and array not in self._off_axes else element

    def _single(self, variable: str, element: str) -> Quantity:
        """Return the quantity for one flat name."""
        source = self._sources[variable]
        name = _spelled(variable, element)
        member = np.array([self._indexes[variable].get_loc(element)])
        unfired = self._unfired(source) if variable == "first_fired" else None
        return Quantity(name, source, {}, member, np.zeros(1, np.int64), [name], unfired)

    def _array(self, variable: str, name: str, total: list[str] | None) -> Quantity:
        """Return the quantity for an array, summed over the axes in `total`.

        The work grows with the recorded elements, however many places their axes span.
        """
        source = self._sources[variable]
        axes = self.axes.arrays[name]
        dims = dim_names(axes)
        shape = self.axes.shape(axes)
        kept_axes = [
            axis for axis, dim in enumerate(dims) if total is not None and dim not in total
        ]
        members, places = self._arrays[variable][name]
        cell_map = CellMap.spanning(shape, kept_axes, places)
        is_total = len(kept_axes) < len(dims)
        if is_total:
            self._check_adds_up(variable, name)
            cell_map = self._cells_of_total(name, cell_map, places)
        kept_labels: dict[str, list[Label]] = {}
        for axis, positions in cell_map.along.items():
            labels = [self.axes.labels[axes[axis]][position] for position in positions.tolist()]
            kept_labels[unused(dims[axis], (*source.dims[:-1], REPLICATE, *kept_labels))] = labels
        if is_total and len(kept_axes) == 1:  # even a flat list has a total for each node
            empty = cell_map.places_of_empty_cells(places)
            members = np.r_[members, np.full(len(empty), NO_TERMS)]
            places = np.r_[places, empty]
        cells = cell_map.cells(places)
        order = np.lexsort((places, cells))
        firsts = order[np.unique(cells[order], return_index=True)[1]]
        flat_names = self._flat_names(name, kept_axes, places[firsts])
        cell_names = [_spelled(variable, flat_name) for flat_name in flat_names]
        return Quantity(
            _spelled(variable, name),
            source,
            kept_labels,
            members[order],
            cells[order],
            cell_names,
            unfired=self._unfired(source) if variable == "first_fired" else None,
            gap=NO_TERMS if is_total else NO_VALUE,
        )

    def _flat_names(self, name: str, kept_axes: list[int], places: Ints) -> list[str]:
        """Return the flat name of the cell at each place.

        `I[*,north]` is the total over the first axis, and `I` that over all.
        """
        if not kept_axes:
            return [name]
        axes = self.axes.arrays[name]
        positions = np.unravel_index(places, self.axes.shape(axes))
        columns: list[Sequence[Label]] = []
        for number, axis in enumerate(axes):
            if number in kept_axes:
                axis_labels = self.axes.labels[axis]
                columns.append([axis_labels[position] for position in positions[number].tolist()])
            else:
                columns.append(["*"] * len(places))
        return [element_name(name, labels) for labels in zip(*columns, strict=True)]

    def _cells_of_total(self, name: str, cell_map: CellMap, places: Ints) -> CellMap:
        """Return the cells of a total, or refuse one whose terms are not all recorded.

        If all of the array is recorded, a label that has no elements gets a total too.
        """
        if name not in self.axes.kept:
            is_known = len(places) == cell_map.dense_terms
        elif len(lacking := np.setdiff1d(self.axes.kept[name].array, places)):
            is_known = bool((cell_map.cells(lacking) < 0).all())
        else:
            return cell_map._replace(
                along={axis: np.arange(cell_map.shape[axis]) for axis in cell_map.along}
            )
        if not is_known:
            raise InputError(
                f"only a part of {name} is recorded, so its total is unknown; to add up that part, "
                f"use ds.gillespie[{name!r}].sum(...)"
            )
        return cell_map

    def _check_adds_up(self, variable: str, name: str) -> None:
        """Refuse a total of peaks or of times, or one over the axes of different models."""
        if variable == "first_fired":
            raise InputError(
                f"the times at which {name} first fired do not add up; for the earliest, "
                f"use ds.gillespie[{_spelled(variable, name)!r}].min(...)"
            )
        if variable in PER_PATH:
            raise InputError(
                f"the peaks of {name} do not add up to the peak of its total; "
                f"give peaks= a definition that is the total"
            )
        check_same_axes(self.dataset)

    def _unfired(self, first_fired: xr.DataArray) -> xr.DataArray:
        """Return 1 where a path's event never fired, or for a summary the number of such paths."""
        if self.is_summary:
            return count_missing(first_fired)
        unfired = first_fired.isnull()
        if "termination" in self.dataset:  # a masked replicate is NaN too, but has no termination
            unfired = unfired & self.dataset["termination"].notnull()
        return unfired.astype(np.int64)


def unused(name: str, taken: Container[Hashable]) -> str:
    """Return the name with enough underscores after it that it is not taken."""
    while name in taken:
        name += "_"
    return name


def _only(holders: list[str], name: str) -> str:
    """Return the variable that holds a name, or refuse one that is both whole and continuous."""
    if "derived" in holders[1:] and holders[0] in ("counts", "firings"):
        raise InputError(
            f"{name} is partly in {holders[0]!r} and partly, as real numbers, in 'derived'. If the "
            f"dataset joins runs that differ in their continuous species, analyse each alone; if "
            f"only some elements of {name} flow, name single elements"
        )
    return holders[0]


def _spellings(name: str) -> list[str]:
    """Return the name as it is given, and as the flat name that it may stand for.

    An element may be written as in a model, with quotes around its labels and spaces between.
    """
    array, bracket, rest = name.partition("[")
    if not (bracket and rest.endswith("]")):
        return [name]
    return [name, element_name(array.strip(), map("".join, _LABEL.findall(rest)))]


def _spelled(variable: str, name: str) -> str:
    """Return a name as users ask for it, such as `peak(I)` for `I` in the variable `peak`."""
    return f"{variable}({name})" if variable in PER_PATH else name


def _of_array(name: str, array: xr.DataArray, is_sketch: bool = False) -> Quantity:
    """Return a whole variable or a user's DataArray as a quantity with one element."""
    if array.dtype.kind not in "biuf" and not is_sketch:
        raise InputTypeError(f"{name} holds {array.dtype}, not numbers")
    source = array.expand_dims(unused("element", array.coords), -1)
    return Quantity(name, source, {}, np.zeros(1, np.int64), np.zeros(1, np.int64), [name])
