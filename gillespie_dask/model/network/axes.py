"""Named axes, the flat names of array elements, and values laid out along axes."""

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


def check_count(count: int, axes: Iterable[str]) -> None:
    if count > MAX_ELEMENTS:
        names = ", ".join(axis for axis in axes if axis.isidentifier())
        raise ModelError(
            f"the axes {names} span more than the limit of {MAX_ELEMENTS:,} elements; a coupling "
            f"that is given as a table of entries, or a sparse array, costs only its entries"
        )


def element_name(name: str, labels: Iterable[Label]) -> str:
    return f"{name}[{','.join(map(str, labels))}]"


def dim_names(axes: Sequence[str]) -> list[str]:
    """xarray needs distinct dims, so later copies of an axis are `age_2`, `age_3` and so on."""
    copies = [axes[: place + 1].count(axis) for place, axis in enumerate(axes)]
    return [axis if n == 1 else f"{axis}_{n}" for axis, n in zip(axes, copies, strict=True)]


@dataclass(frozen=True)
class Axes:
    labels: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    arrays: dict[str, tuple[str, ...]] = field(default_factory=dict)  # name -> its axes
    # For an array that is sparse or has a filter, the row-major places of the elements that exist.
    # Everywhere else, an element's place counts only those.
    kept: dict[str, Vector] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {"labels": self.labels, "arrays": self.arrays, "kept": self.kept}

    @cached_property
    def positions(self) -> dict[str, dict[str, int]]:
        return {
            axis: {str(label): place for place, label in enumerate(labels)}
            for axis, labels in self.labels.items()
        }

    @cached_property
    def _texts(self) -> dict[str, Any]:
        return {axis: np.array([*own], object) for axis, own in self.positions.items()}

    def declare(self, name: str, axes: tuple[str, ...]) -> None:
        self.shape(axes)
        self.arrays[name] = axes
        # If labels on two axes hold commas, two elements can come to have one flat name.
        if len(axes) > 1 and sum(any("," in s for s in self.positions[a]) for a in axes) > 1:
            seen: set[str] = set()
            for element in self.elements(name):
                if element in seen:
                    raise ModelError(f"{element} is already declared: two labels run together")
                seen.add(element)

    def shape(self, axes: Sequence[str]) -> tuple[int, ...]:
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
        """Every combination of labels, as text, row by row."""
        self.check_dense(axes)
        return itertools.product(*(self.positions[axis] for axis in axes))

    def count(self, name: str) -> int:
        kept = self.kept.get(name)
        return math.prod(self.shape(self.arrays.get(name, ()))) if kept is None else len(kept)

    def grid_places(self, name: str) -> Ints:
        """The row-major places of an array's elements."""
        check_count(self.count(name), self.arrays[name])
        return self.kept[name].array if name in self.kept else np.arange(self.count(name))

    def ranks(self, name: str, grid_places: Each) -> Each:
        """Row-major places as places among the elements that exist, and -1 where none does."""
        if name not in self.kept:
            return grid_places
        kept = self.kept[name].array
        if not len(kept):
            return np.full_like(grid_places, -1)
        ranks = np.minimum(kept.searchsorted(grid_places), len(kept) - 1)
        return np.where(kept[ranks] == grid_places, ranks, -1)

    def elements(self, name: str, places: Ints | None = None) -> list[str]:
        """The flat names of an array's elements, or of those at these places; or else the name.

        A hidden array has no axes, so its elements are numbered.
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
        along = zip(over, np.unravel_index(places, self.shape(over)), strict=True)
        labels = zip(*(self._texts[axis][own].tolist() for axis, own in along), strict=True)
        return [f"{name}[{','.join(own)}]" for own in labels]

    def find(self, flat_name: str) -> tuple[str, int] | None:
        """The array and the place of an element."""
        name, _, labels = flat_name.partition("[")
        if name not in self.arrays or not labels.endswith("]"):
            return None
        place = self._grid_place(self.arrays[name], labels[:-1], 0)
        rank = -1 if place is None else int(self.ranks(name, place))
        return None if rank < 0 else (name, rank)

    def _grid_place(self, axes: Sequence[str], labels: str, outer: int) -> int | None:
        """Each comma is tried as the end of the first label, since a label may hold commas too."""
        positions = self.positions[axes[0]]
        if len(axes) == 1:
            return outer * len(positions) + positions[labels] if labels in positions else None
        for end in (end for end, letter in enumerate(labels) if letter == ","):
            if labels[:end] in positions:
                within = outer * len(positions) + positions[labels[:end]]
                if (place := self._grid_place(axes[1:], labels[end + 1 :], within)) is not None:
                    return place
        return None

    def check_label(self, axis: str, label: str) -> str:
        if label not in self.positions[axis]:
            hint = suggest(label, self.labels[axis])
            raise ModelError(f"axis {axis!r} has no label {brief(label)}{hint}")
        return label

    def order(self, axis: str, labels: Iterable[Any]) -> list[int]:
        """Where each label of an axis stands among the given ones."""
        given = [self.check_label(axis, str(label)) for label in labels]
        places = {label: place for place, label in enumerate(given)}
        if len(places) < len(given):
            raise ModelError(f"a label of axis {axis!r} is given twice")
        for label in self.positions[axis]:
            if label not in places:
                raise ModelError(f"no value for label {label!r} of axis {axis!r}")
        return [places[label] for label in self.positions[axis]]

    def as_array(self, value: Any, axes: Sequence[str]) -> Any:
        """An array of numbers, filled out to the shape of the axes. None for any other value."""
        value, shape = self._unlabelled(value, axes), self.shape(axes)
        if not (isinstance(value, np.ndarray) and value.dtype.kind in "bif" and value.ndim):
            return None
        if value.shape != shape[: value.ndim]:
            return None
        self.check_dense(axes)
        value = value.astype(np.float64 if value.dtype.kind == "f" else np.int64)
        return np.broadcast_to(value.T, shape[::-1]).T.copy()

    def _unlabelled(self, value: Any, axes: Sequence[str]) -> Any:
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
        """One value for each element in row-major order. A scalar fills all below it."""
        self.check_dense(axes)
        value = self._unlabelled(value, axes)
        if isinstance(value, np.ndarray | np.generic):
            refuse_dates(value, "a value", ModelError)
            value = value.tolist()
        if not isinstance(value, Mapping | list | tuple | range):
            return [value] * math.prod(len(self.labels[axis]) for axis in axes)
        if not axes:
            raise ModelError(f"expected a single value, got {brief(value)}: is an axis missing?")
        axis, rows = axes[0], list(value.values() if isinstance(value, Mapping) else value)
        if isinstance(value, Mapping):
            rows = [rows[place] for place in self.order(axis, value)]
        self._check_size(axis, len(rows))
        return [item for row in rows for item in self.flatten(row, axes[1:])]

    def align(self, array: "xr.DataArray", axes: Sequence[str]) -> "xr.DataArray":
        """Put the axes last, in declared order and label order; other dims come first.

        The copies of a repeated axis are `age` and `age_2`. Failing those names, they are the dims
        that look like the axis, such as `age_from` and `age_to`, in the array's own order.
        """
        wanted = dim_names(axes)
        for axis in dict.fromkeys(axes):
            copies = [dim for dim, source in zip(wanted, axes, strict=True) if source == axis]
            if set(copies) <= set(array.dims):
                continue
            free = [
                dim for dim in array.dims if dim in copies or dim not in (*wanted, *self.labels)
            ]
            similar = [dim for dim in free if self._resembles(array, dim, axis)]
            if similar and len(similar) != len(copies):
                raise ModelError(f"axis {axis!r} needs the dims {', '.join(copies)}")
            interim = {dim: f"{dim} copy" for dim in similar}
            array = array.rename(interim).rename(dict(zip(interim.values(), copies, strict=False)))
            for dim in array.dims if not similar else ():
                if str(dim).startswith("dim_"):
                    raise ModelError(f"name the dims: is {dim!r} the axis {axis!r}?")
        for dim, axis in zip(wanted, axes, strict=True):
            if dim not in array.dims:
                array = array.expand_dims({dim: len(self.labels[axis])})
            elif dim in array.coords:
                array = array.isel({dim: self.order(axis, array[dim].to_numpy().tolist())})
            self._check_size(axis, array.sizes[dim])
        return array.transpose(..., *wanted)

    def _resembles(self, array: "xr.DataArray", dim: Hashable, axis: str) -> bool:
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
    """A labelled pandas or xarray object as a DataArray, and None for anything else."""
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
