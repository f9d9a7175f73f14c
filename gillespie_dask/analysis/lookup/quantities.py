"""`Quantity`: the recorded values behind a name, and how an array's elements add up to it."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from gillespie_dask.errors import InputError
from gillespie_dask.model.network.axes import Label
from gillespie_dask.runs.ensemble.variables import CONTINUOUS_SPECIES, FLOW
from gillespie_dask.typedefs import Ints

# In place of a member, for a cell that has none.
NO_VALUE = -1
NO_TERMS = -2  # a total of nothing, which is zero
MAX_GAPS = 1_000_000
_OUTPUTS_IF_WHOLE = {CONTINUOUS_SPECIES: "counts", FLOW: "firings"}


class Quantity(NamedTuple):
    """The recorded values that a name stands for, before any of them is read.

    `source` is a variable with recorded elements along its last dim. A cell is one combination of
    the labels in `axes`, and its value is the sum of its members, which are some of those elements.
    """

    name: str
    source: xr.DataArray
    axes: dict[str, list[Label]]
    members: Ints  # places along the last dim of `source`
    cells: Ints  # of each member: row-major, and in order
    labels: list[str]  # the flat name of each distinct cell
    unfired: xr.DataArray | None = None  # like `source`: where a path's event never fired
    gap: int = NO_VALUE  # what stands in the cells that have no member
    is_by_interval: bool = False  # whether a sample counts firings since the previous output time
    continued_at: float | None = None  # if so, when its run went on from the states of another
    over: float | None = None  # if so, a fixed length of time that it counts them for instead
    first_report: float = -np.inf  # a report before this time would begin before its run
    kind: str | None = None  # whether it is a variable, a continuous species or a flow

    @property
    def output(self) -> str:
        """The output that holds it, or that would hold it if all species were whole."""
        return _OUTPUTS_IF_WHOLE.get(self.kind or "", str(self.source.name))

    @property
    def dims(self) -> tuple[Hashable, ...]:
        """The dims of the values, apart from the axes."""
        return self.source.dims[:-1]

    @property
    def terms(self) -> Ints:
        """The number of members of each distinct cell."""
        return np.unique(self.cells, return_counts=True)[1]

    def with_every_cell(self) -> "Quantity":
        """Return the quantity with a cell at every place along its axes, as an array needs.

        The cells that this adds have empty flat names.
        """
        size = math.prod(map(len, self.axes.values()))
        if size == len(self.labels):
            return self
        if size - len(self.labels) > MAX_GAPS:
            raise InputError(
                f"{self.name} has values for {len(self.labels):,} of the {size:,} places along "
                f"{', '.join(self.axes)}, too few to lay out as an array. Take its total over an "
                f"axis, name an element such as {self.labels[0]!r}, or list the elements with "
                f"summary([{self.name!r}])"
            )
        labels = np.full(size, "", object)
        filled = np.unique(self.cells)
        labels[filled] = self.labels
        gaps = np.delete(np.arange(size), filled)
        padding = self._replace(members=np.full(len(gaps), self.gap), cells=gaps)
        return added([self, padding])._replace(labels=labels.tolist())


def added(quantities: Sequence[Quantity]) -> Quantity:
    """Return the sum of quantities that share their source and their axes, named as the first."""
    members = np.concatenate([quantity.members for quantity in quantities])
    cells = np.concatenate([quantity.cells for quantity in quantities])
    order = cells.argsort(kind="stable")
    return quantities[0]._replace(members=members[order], cells=cells[order])


class CellMap(NamedTuple):
    """Tells which cell each element of an array goes into, once some axes are summed over."""

    shape: tuple[int, ...]
    along: dict[int, Ints]  # for each axis that is left, the positions of the labels that it keeps

    @classmethod
    def spanning(cls, shape: tuple[int, ...], left: Sequence[int], places: Ints) -> "CellMap":
        """Return the map that keeps, along the axes `left`, the labels of these elements.

        `places` are the elements' row-major places in an array of this shape.
        """
        positions = np.unravel_index(places, shape)
        return cls(shape, {axis: np.unique(positions[axis]) for axis in left})

    def cells(self, places: Ints) -> Ints:
        """Return the cell of the element at each place, or -1 if one of its labels is not kept."""
        positions = np.unravel_index(places, self.shape)
        cells = np.zeros(len(places), np.int64)
        for axis, kept in self.along.items():
            ranks = np.full(self.shape[axis], -1)
            ranks[kept] = np.arange(len(kept))
            rank = ranks[positions[axis]]
            cells = np.where((rank < 0) | (cells < 0), -1, cells * len(kept) + rank)
        return cells

    def places_of_empty_cells(self, places: Ints) -> Ints:
        """Return one place in each cell that none of these lies in. Only one axis may be left."""
        ((axis, kept),) = self.along.items()
        empty: Ints = np.delete(kept, self.cells(places))
        return empty * math.prod(self.shape[axis + 1 :])

    @property
    def dense_terms(self) -> int:
        """The number of elements that go into the cells, if the array has one at every place."""
        return math.prod(
            len(self.along.get(axis, range(size))) for axis, size in enumerate(self.shape)
        )
