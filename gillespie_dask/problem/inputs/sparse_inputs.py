"""Inputs for a sparse array, as DataArrays whose last dim has the places of their entries."""

import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask.arguments import as_numbers
from gillespie_dask.errors import InputError
from gillespie_dask.model.network.axes import Axes, as_data_array, dim_names
from gillespie_dask.model.network.sparse import entries_of, is_scipy_sparse

if TYPE_CHECKING:
    import xarray as xr

ON_AXES = "on_axes"  # an attribute of the places: a checksum of the labels that they stand for


def entry_dim(name: str) -> str:
    """Return the name of the dim along which a sparse array's entries lie."""
    return f"{name}_entry"


def labels_checksum(axes: Axes, name: str) -> int:
    """Return a checksum of the labels along an array's axes."""
    return zlib.crc32(repr([[*axes.positions[axis]] for axis in axes.arrays[name]]).encode()) >> 1


def with_model_entries(axes: Axes, name: str, array: "xr.DataArray") -> "xr.DataArray":
    """Return the input with a value for each entry that it or the model has."""
    dim = entry_dim(name)
    array = array if dim in array.dims else as_entries(axes, name, array)
    places = np.union1d(axes.kept[name].array, array[dim])
    return array.transpose(..., dim).reindex({dim: places}, fill_value=0)


def as_entries(axes: Axes, name: str, value: Any) -> "xr.DataArray":
    """Return a value for a sparse array as a DataArray along its entries.

    A single number is for the entries that the model has.
    """
    import xarray as xr

    over = axes.arrays[name]
    dim = entry_dim(name)
    kept = axes.kept[name].array
    if is_scipy_sparse(value):
        places, values = entries_of(value, axes.shape(over))
        return xr.DataArray(values, {dim: places})
    array = value if isinstance(value, xr.DataArray) else None
    if array is not None and dim in array.coords:
        if array[dim].attrs.get(ON_AXES) != labels_checksum(axes, name):
            raise InputError(f"its entries are for other labels along {', '.join(over)}")
        return array.transpose(..., dim)
    if np.isscalar(value) or (array is not None and set(array.dims).isdisjoint(dim_names(over))):
        return xr.DataArray(value).expand_dims({dim: kept}, -1)
    axes.grid(over)
    if (array := as_data_array(value, over)) is None:
        dense = axes.as_array(value, over)
        dense = as_numbers(axes.flatten(value, over), "the values") if dense is None else dense
        array = xr.DataArray(dense.reshape(axes.shape(over)), dims=dim_names(over))
    array = axes.align(array, over)
    outer = array.dims[: -len(over)]
    values = as_numbers(array.to_numpy(), name).reshape(*array.shape[: len(outer)], -1)
    places = np.flatnonzero(values.any(axis=tuple(range(len(outer)))))
    coords = {outer_dim: array[outer_dim] for outer_dim in outer if outer_dim in array.coords} | {
        dim: places
    }
    return xr.DataArray(values[..., places], coords, (*outer, dim))
