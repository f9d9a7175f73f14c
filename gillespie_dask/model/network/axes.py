"""Holds a model's axes, names the elements of its arrays, and lays values out along the axes.

An element's *flat name* is its array's name with its labels, such as `S[child,north]`. Its *grid
place* counts every combination of labels, in row-major order. Its *place* counts only the elements
that exist, which are fewer if the array is sparse or has a filter.
"""

import itertools
import math
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gillespie_dask.dates.recognition import refuse_dates
from gillespie_dask.errors import ModelError, brief, suggest
from gillespie_dask.expressions.trees import is_hidden
from gillespie_dask.expressions.vectors import Each, Vector
from gillespie_dask.typedefs import Ints

if TYPE_CHECKING:
    import xarray as xr

Label: TypeAlias = str | int | float

MAX_LABELS = 2_000_000
MAX_ELEMENTS = 20_000_000  # of an array, or the terms of a sum for all its elements


def array_of(element: str) -> str:
    """Return the declared name that a flat name, such as "cases[child]", belongs to."""
    return element.partition("[")[0]


def check_count(count: int, axes: Iterable[str]) -> None:
    """Refuse `count` elements if that is past the limit. The `axes` are for the message."""
    if count > MAX_ELEMENTS:
        names = ", ".join(axis for axis in axes if axis.isidentifier())
        raise ModelError(
            f"the axes {names} span more than the limit of {MAX_ELEMENTS:,} elements; a coupling "
            f"that is given as a table of entries, or a sparse array, costs only its entries"
        )


def element_name(name: str, labels: Iterable[Label]) -> str:
    """Return the flat name of the element with these labels."""
    return f"{name}[{','.join(map(str, labels))}]"


def dim_names(axes: Sequence[str]) -> list[str]:
    """Return a distinct name for each axis, as xarray needs: `age`, `age_2`, `age_3`."""
    copies = [axes[: place + 1].count(axis) for place, axis in enumerate(axes)]
    return [
        axis if copy == 1 else f"{axis}_{copy}" for axis, copy in zip(axes, copies, strict=True)
    ]


@dataclass(frozen=True)
class Axes:
    """The labels of each axis, and the axes of each array."""

    labels: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    arrays: dict[str, tuple[str, ...]] = field(default_factory=dict)  # name -> its axes
    # For an array that is sparse or has a filter, the grid places of the elements that exist.
    kept: dict[str, Vector] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {"labels": self.labels, "arrays": self.arrays, "kept": self.kept}

    @cached_property
    def positions(self) -> dict[str, dict[str, int]]:
        """For each axis, the position of each label, by the label's text."""
        return {
            axis: {str(label): place for place, label in enumerate(labels)}
            for axis, labels in self.labels.items()
        }

    @cached_property
    def _texts(self) -> dict[str, Any]:
        return {axis: np.array([*labels], object) for axis, labels in self.positions.items()}

    def declare(self, name: str, axes: tuple[str, ...]) -> None:
        """Note that a name is an array along these axes."""
        self.shape(axes)
        self.arrays[name] = axes
        # If labels on two axes hold commas, two elements can come to have one flat name.
        if len(axes) > 1 and sum(map(self._has_commas, axes)) > 1:
            seen: set[str] = set()
            for element in self.elements(name):
                if element in seen:
                    raise ModelError(f"{element} is already declared: two labels run together")
                seen.add(element)

    def _has_commas(self, axis: str) -> bool:
        return any("," in label for label in self.positions[axis])

    def shape(self, axes: Sequence[str]) -> tuple[int, ...]:
        """Return the number of labels on each of these axes. Refuse an unknown axis."""
        for axis in axes:
            if axis not in self.labels:
                raise ModelError(f"unknown axis {brief(axis)}{suggest(axis, self.labels)}")
        shape = tuple(len(self.labels[axis]) for axis in axes)
        if math.prod(shape) >= 2**62:  # too many even for a sparse array, whose places are int64
            check_count(math.prod(shape), axes)
        return shape

    def check_dense(self, axes: Sequence[str]) -> None:
        """Refuse axes that span too many elements to hold a value for each."""
        check_count(math.prod(self.shape(axes)), axes)

    def grid(self, axes: Sequence[str]) -> Iterator[tuple[str, ...]]:
        """Yield every combination of labels, as text, in row-major order."""
        self.check_dense(axes)
        return itertools.product(*(self.positions[axis] for axis in axes))

    def count(self, name: str) -> int:
        """Return the number of elements that exist of a name, which is 1 if it has no axes."""
        kept = self.kept.get(name)
        return math.prod(self.shape(self.arrays.get(name, ()))) if kept is None else len(kept)

    def grid_places(self, name: str) -> Ints:
        """Return the grid places of an array's elements."""
        check_count(self.count(name), self.arrays[name])
        return self.kept[name].array if name in self.kept else np.arange(self.count(name))

    def ranks(self, name: str, grid_places: Each) -> Each:
        """Return the place of the element at each grid place, or -1 where none exists."""
        if name not in self.kept:
            return grid_places
        kept = self.kept[name].array
        if not len(kept):
            return np.full_like(grid_places, -1)
        ranks = np.minimum(kept.searchsorted(grid_places), len(kept) - 1)
        return np.where(kept[ranks] == grid_places, ranks, -1)

    def elements(self, name: str, places: Ints | None = None) -> list[str]:
        """Return the flat names of an array's elements, or of those at these places.

        A name with no axes stands for itself. A hidden array, which expansion has added, has no
        axes, so its elements are numbered.
        """
        if name not in self.arrays:
            if places is None or not is_hidden(name):
                return [name]
            return [element_name(name, [place]) for place in places.tolist()]
        over = self.arrays[name]
        if places is None:
            places = self.grid_places(name)
        elif name in self.kept:
            places = self.kept[name].array[places]
        positions = np.unravel_index(places, self.shape(over))
        columns = [
            self._texts[axis][along].tolist() for axis, along in zip(over, positions, strict=True)
        ]
        return [f"{name}[{','.join(labels)}]" for labels in zip(*columns, strict=True)]

    def find(self, flat_name: str) -> tuple[str, int] | None:
        """Return the array and the place of an element, or None if there is no such element."""
        name, _, labels = flat_name.partition("[")
        if name not in self.arrays or not labels.endswith("]"):
            return None
        grid_place = self._grid_place(self.arrays[name], labels[:-1], 0)
        place = -1 if grid_place is None else int(self.ranks(name, grid_place))
        return None if place < 0 else (name, place)

    def _grid_place(self, axes: Sequence[str], labels: str, outer: int) -> int | None:
        """Return the grid place of labels that are joined by commas, or None if they have none.

        `outer` is the grid place along the axes before these. Each comma is tried as the end of
        the first label, since a label may hold commas too.
        """
        positions = self.positions[axes[0]]
        if len(axes) == 1:
            return outer * len(positions) + positions[labels] if labels in positions else None
        for end, letter in enumerate(labels):
            if letter == "," and labels[:end] in positions:
                within = outer * len(positions) + positions[labels[:end]]
                place = self._grid_place(axes[1:], labels[end + 1 :], within)
                if place is not None:
                    return place
        return None

    def check_label(self, axis: str, label: str) -> str:
        """Return a label, and refuse one that the axis does not have."""
        if label not in self.positions[axis]:
            hint = suggest(label, self.labels[axis])
            raise ModelError(f"axis {axis!r} has no label {brief(label)}{hint}")
        return label

    def order(self, axis: str, labels: Iterable[Any]) -> list[int]:
        """Return where each label of an axis stands among the given ones. Each must be once."""
        given = [self.check_label(axis, str(label)) for label in labels]
        places = {label: place for place, label in enumerate(given)}
        if len(places) < len(given):
            raise ModelError(f"a label of axis {axis!r} is given twice")
        for label in self.positions[axis]:
            if label not in places:
                raise ModelError(f"no value for label {label!r} of axis {axis!r}")
        return [places[label] for label in self.positions[axis]]

    def as_array(self, value: Any, axes: Sequence[str]) -> Any:
        """Return an array of numbers repeated to the shape of the axes, or else None."""
        value = self._unlabelled(value, axes)
        shape = self.shape(axes)
        if not (isinstance(value, np.ndarray) and value.dtype.kind in "bif" and value.ndim):
            return None
        if value.shape != shape[: value.ndim]:
            return None
        self.check_dense(axes)
        value = value.astype(np.float64 if value.dtype.kind == "f" else np.int64)
        return np.broadcast_to(value.T, shape[::-1]).T.copy()

    def _unlabelled(self, value: Any, axes: Sequence[str]) -> Any:
        """Return a pandas or xarray object as an array in label order, and others as they are."""
        labelled = as_data_array(value, axes)
        if labelled is not None:
            aligned = self.align(labelled, axes)
            if aligned.ndim > len(axes):
                raise ModelError(
                    f"dim {aligned.dims[0]!r} is not one of the axes ({', '.join(axes)})"
                )
            return aligned.to_numpy()
        return value

    def flatten(self, value: Any, axes: Sequence[str]) -> list[Any]:
        """Return one value for each element, in row-major order.

        The value may nest lists, or mappings by label. A scalar stands for all elements below it.
        """
        self.check_dense(axes)
        value = self._unlabelled(value, axes)
        if isinstance(value, np.ndarray | np.generic):
            refuse_dates(value, "a value", ModelError)
            value = value.tolist()
        if not isinstance(value, Mapping | list | tuple | range):
            return [value] * math.prod(len(self.labels[axis]) for axis in axes)
        if not axes:
            raise ModelError(f"expected a single value, got {brief(value)}: is an axis missing?")
        axis = axes[0]
        rows = list(value.values() if isinstance(value, Mapping) else value)
        if isinstance(value, Mapping):
            rows = [rows[place] for place in self.order(axis, value)]
        self._check_size(axis, len(rows))
        return [item for row in rows for item in self.flatten(row, axes[1:])]

    def align(self, array: "xr.DataArray", axes: Sequence[str]) -> "xr.DataArray":
        """Put the axes last, in declared order and label order; other dims come first.

        The copies of a repeated axis are `age` and `age_2`. Failing those names, they are the dims
        that look like the axis, such as `age_from` and `age_to`, in the array's own order.
        """
        axis_dims = dim_names(axes)
        for axis in dict.fromkeys(axes):
            copies = [dim for dim, source in zip(axis_dims, axes, strict=True) if source == axis]
            if set(copies) <= set(array.dims):
                continue
            free = [
                dim for dim in array.dims if dim in copies or dim not in (*axis_dims, *self.labels)
            ]
            similar = [dim for dim in free if self._resembles(array, dim, axis)]
            if similar and len(similar) != len(copies):
                raise ModelError(f"axis {axis!r} needs the dims {', '.join(copies)}")
            # Rename in two steps, since the dims may swap names.
            interim = {dim: f"{dim} copy" for dim in similar}
            array = array.rename(interim).rename(dict(zip(interim.values(), copies, strict=False)))
            unnamed = [dim for dim in array.dims if str(dim).startswith("dim_")]
            if unnamed and not similar:
                raise ModelError(f"name the dims: is {unnamed[0]!r} the axis {axis!r}?")
        for dim, axis in zip(axis_dims, axes, strict=True):
            if dim not in array.dims:
                array = array.expand_dims({dim: len(self.labels[axis])})
            elif dim in array.coords:
                array = array.isel({dim: self.order(axis, array[dim].to_numpy().tolist())})
            self._check_size(axis, array.sizes[dim])
        return array.transpose(..., *axis_dims)

    def _resembles(self, array: "xr.DataArray", dim: Hashable, axis: str) -> bool:
        """Return True if a dim has the axis in its name, or has one of its labels."""
        if f"_{axis}_" in f"_{dim}_":
            return True
        if dim not in array.coords or dim in ("time", "replicate"):
            return False
        # Labels that are numbers could as well be those of a scenario.
        labels = array[dim].to_numpy().tolist()
        return any(isinstance(label, str) and label in self.positions[axis] for label in labels)

    def _check_size(self, axis: str, size: int) -> None:
        if size != len(self.labels[axis]):
            raise ModelError(
                f"axis {axis!r} has {len(self.labels[axis])} labels, but {size} values are given"
            )


def as_data_array(value: Any, axes: Sequence[str]) -> "xr.DataArray | None":
    """Return a labelled pandas or xarray object as a DataArray, and None for anything else."""
    if "pandas" not in sys.modules:  # then the value is neither, and the import is slow
        return None
    import pandas as pd
    import xarray as xr

    if isinstance(value, xr.DataArray):
        return value
    if not isinstance(value, pd.Series | pd.DataFrame):
        return None
    if isinstance(value, pd.Series) and value.index.nlevels > 1:
        if not value.index.is_unique:
            raise ModelError(f"{value.index[value.index.duplicated()][0]} is given twice")
        return xr.DataArray.from_series(value)
    dims = [index.name for index in value.axes]
    if None in dims or len(set(dims)) < len(dims):
        if len(dims) != len(axes):
            raise ModelError(
                f"name the index of the {type(value).__name__}, or give it one dimension "
                f"for each of the axes ({', '.join(axes)})"
            )
        named = set(axes) & set(dims) if len(set(axes)) == len(axes) else set()
        spare = (dim for dim in dim_names(axes) if dim not in named)
        dims = [dim if dim in named else next(spare) for dim in dims]
    labels = [np.asarray(index) for index in value.axes]
    return xr.DataArray(value.to_numpy(), coords=list(zip(dims, labels, strict=True)))
