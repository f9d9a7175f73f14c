"""Handles sparse parameters, which are zero but for some entries.

A model writes one with the key `places`, and with values for those places alone.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.errors import InputError, ModelError
from gillespie_dask.model.network.series import finite_numbers
from gillespie_dask.typedefs import Ints

PLACES = "places"  # for each axis, the position of each entry along it


class Entries(NamedTuple):
    """The entries of a sparse array: where they are, and their values."""

    places: Ints  # row-major and increasing
    values: NDArray[Any]  # (..., entry)

    def at(self, places: Ints) -> NDArray[Any]:
        """Return the values at `places`, which include the entries'. They are 0 at the others."""
        values = np.zeros((*self.values.shape[:-1], len(places)))
        values[..., places.searchsorted(self.places)] = self.values
        return values


def is_sparse(value: Any) -> bool:
    """Return True if a parameter is written with `places`."""
    return isinstance(value, Mapping) and PLACES in value


def is_scipy_sparse(value: Any) -> bool:
    """Return True if a value is one of SciPy's sparse arrays, without importing SciPy."""
    return hasattr(value, "tocoo") and hasattr(value, "nnz")


def entries_of(matrix: Any, shape: Sequence[int]) -> Entries:
    """Return the entries of a SciPy array whose rows and columns are in the labels' order."""
    if matrix.shape != tuple(shape):
        raise ModelError(f"the sparse array has the shape {matrix.shape}, not {tuple(shape)}")
    coordinates = matrix.tocoo(copy=True)
    coordinates.sum_duplicates()
    places = np.ravel_multi_index(coordinates.coords, shape)
    order = places.argsort()
    return Entries(places[order], finite_numbers(coordinates.data[order] + 0, "its values"))


def written(places: Ints, shape: Sequence[int]) -> dict[str, Any]:
    """Return the `places` key of a sparse parameter, from the row-major places of its entries."""
    return {PLACES: np.array(np.unravel_index(places, shape))}


def checked_places(positions: Any, shape: Sequence[int]) -> Ints:
    """Return the row-major places of the entries, from their `positions` along each axis."""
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
    """Return the error for an input that would change which entries a formula's result has."""
    return InputError(
        f"{name} has its entries from the sparse arrays in its formula, so an input for it "
        f"must have no others and leave out none that those gain; give it to those arrays instead"
    )


def widened(entry: Mapping[str, Any], places: Ints, shape: Sequence[int]) -> dict[str, Any]:
    """Return a normalised sparse parameter with entries at `places`. The new ones are zero."""
    old_places = np.ravel_multi_index(entry[PLACES], shape)

    def padded(values: Any) -> Any:
        return Entries(old_places, values).at(places)

    if "steps" in entry:
        new = {"steps": {time: padded(level) for time, level in entry["steps"].items()}}
    else:
        new = {"values": padded(entry["values"])}
    return {**entry, **written(places, shape), **new}
