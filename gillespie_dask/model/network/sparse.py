"""A parameter that is zero but for some entries: `places`, beside its values for those alone."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.errors import InputError, ModelError
from gillespie_dask.model.network.series import finite_numbers
from gillespie_dask.typedefs import Ints

PLACES = "places"  # for each axis, the position of each entry along it


class Entries(NamedTuple):
    places: Ints  # row-major and increasing
    values: NDArray[Any]  # (..., entry)

    def at(self, places: Ints) -> NDArray[Any]:
        """The values for more places, which are zero at the new ones."""
        values = np.zeros((*self.values.shape[:-1], len(places)))
        values[..., places.searchsorted(self.places)] = self.values
        return values


def is_sparse(value: Any) -> bool:
    return isinstance(value, Mapping) and PLACES in value


def is_scipy_sparse(value: Any) -> bool:
    return hasattr(value, "tocoo") and hasattr(value, "nnz")


def entries_of(matrix: Any, shape: Sequence[int]) -> Entries:
    """Of a SciPy array, whose rows and columns are in the order of the axes' labels."""
    if matrix.shape != tuple(shape):
        raise ModelError(f"the sparse array has the shape {matrix.shape}, not {tuple(shape)}")
    listed = matrix.tocoo(copy=True)
    listed.sum_duplicates()
    places = np.ravel_multi_index(listed.coords, shape)
    order = places.argsort()
    return Entries(places[order], finite_numbers(listed.data[order] + 0, "its values"))


def written(places: Ints, shape: Sequence[int]) -> dict[str, Any]:
    return {PLACES: np.array(np.unravel_index(places, shape))}


def checked_places(positions: Any, shape: Sequence[int]) -> Ints:
    """The row-major places that `positions` stand for."""
    given = finite_numbers(positions, PLACES)
    if given.ndim != 2 or len(given) != len(shape):
        raise ModelError(f"{PLACES} must have a list of positions for each of its axes")
    if ((given < 0) | (shape <= given.T).T | (given % 1 != 0)).any():
        raise ModelError(f"{PLACES} must be positions on the axes, which count from 0")
    places: Ints = np.ravel_multi_index(tuple(given.astype(np.int64)), shape)
    if (np.diff(places) <= 0).any():
        raise ModelError(f"{PLACES} must be distinct, and in row-major order")
    return places


def other_entries(name: str) -> InputError:
    return InputError(
        f"{name} has its entries from the sparse arrays in its formula, so an input for it "
        f"must have no others and leave out none that those gain; give it to those arrays instead"
    )


def widened(entry: Mapping[str, Any], places: Ints, shape: Sequence[int]) -> dict[str, Any]:
    """A normalised sparse parameter with these places, which include its own."""
    own = np.ravel_multi_index(entry[PLACES], shape)

    def at(values: Any) -> Any:
        return Entries(own, values).at(places)

    if "steps" in entry:
        new = {"steps": {time: at(level) for time, level in entry["steps"].items()}}
    else:
        new = {"values": at(entry["values"])}
    return {**entry, **written(places, shape), **new}
