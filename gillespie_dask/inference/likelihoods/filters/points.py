"""Groups the results of filters into *points*. A point is the filters with the same inputs."""

from collections.abc import Container, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask.errors import InputError
from gillespie_dask.model.network.axes import element_name
from gillespie_dask.typedefs import REPLICATE, Ints

if TYPE_CHECKING:
    import xarray as xr


def along_replicates(dataset: "xr.Dataset", name: str) -> "xr.DataArray":
    """Return a variable with the dim `replicate` last, even if a selection made that a scalar.

    Every input that differs between the replicates is among its coordinates.
    """
    if name not in dataset or REPLICATE not in dataset.coords:
        lost = REPLICATE if name in dataset else name
        raise InputError(f"the filters' results have lost {lost!r}; analyse them before that")
    array = dataset[name]
    if 0 in array.shape:
        raise InputError("there are no filters here; resume their store, or select more")
    array = array if REPLICATE in array.dims else array.expand_dims(REPLICATE)
    return array.transpose(..., REPLICATE).assign_coords(_varied_elements(dataset, array.dims))


def _varied_elements(dataset: "xr.Dataset", dims: Container[Hashable]) -> dict[str, "xr.Variable"]:
    """Return each element of an array input that differs between the replicates, by name.

    An input with axes cannot be a coordinate along `dims`, but each of its elements can.
    """
    elements = {}
    for name, values in dataset.coords.items():
        axes = [dim for dim in values.dims if dim not in dims]
        if REPLICATE in values.dims and axes:
            values = values.compute()
            differs = values != values.isel({REPLICATE: 0}, drop=True)
            differs = differs.any([dim for dim in values.dims if dim in dims]).transpose(*axes)
            for place in np.argwhere(differs.to_numpy()):
                at = dict(zip(axes, place, strict=True))
                labels = [values[axis].values[index] for axis, index in at.items()]
                elements[element_name(str(name), labels)] = values.variable.isel(at)
    return elements


def points_of(array: "xr.DataArray") -> tuple[Ints, Ints]:
    """Return the place of each point's first replicate, and the point of each replicate."""
    inputs = [
        coordinate.transpose(REPLICATE, ...).to_numpy().reshape(array.sizes[REPLICATE], -1)
        for name, coordinate in array.coords.items()
        if REPLICATE in coordinate.dims and name != REPLICATE and coordinate.dtype.kind in "iuf"
    ]
    table = np.hstack([np.zeros((array.sizes[REPLICATE], 1)), *inputs])
    _, firsts, points = np.unique(table, return_index=True, return_inverse=True, axis=0)
    return firsts, points.ravel()


def best_point(filters: "xr.Dataset") -> "xr.Dataset":
    """Return the filters that have the inputs of the one with the highest likelihood."""
    log_likelihoods = along_replicates(filters, "log_likelihood")
    points = points_of(log_likelihoods)[1]
    best = np.nan_to_num(log_likelihoods.to_numpy(), nan=-np.inf).argmax()
    *swept, replicate = np.unravel_index(best, log_likelihoods.shape)
    places: dict[Hashable, Any] = dict(zip(log_likelihoods.dims, swept, strict=False))
    places[REPLICATE] = np.flatnonzero(points == points[replicate])
    return filters.isel(places, missing_dims="ignore")
