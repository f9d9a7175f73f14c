"""Every name of xarray that this package uses and its manual does not promise.

The public ways to make a Dataset, or to add to one, align and merge what they are given. That takes
longer than a small run, and results need neither, since their parts come from one schema.
"""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import xarray as xr

# The dims, values and attributes of a variable.
Parts: TypeAlias = tuple[tuple[str, ...], NDArray[Any], dict[str, Any]]

# The types of labels that pandas takes as they are. Objects are always text here.
_PLAIN_LABELS = tuple(map(np.dtype, (np.float64, np.uint64, np.int64, object)))


def dataset_from(
    results: Mapping[str, Parts], coordinates: Mapping[str, Parts], attrs: dict[str, Any]
) -> "xr.Dataset":
    """Return what `xr.Dataset` does for variables that have distinct names and the same sizes."""
    import pandas as pd
    import xarray as xr

    variables: dict[Hashable, xr.Variable] = {}
    indexes: dict[Hashable, xr.Index] = {}
    for name, (dims, values, variable_attrs) in {**results, **coordinates}.items():
        if dims == (name,):
            is_plain = values.dtype in _PLAIN_LABELS
            labels = pd.Index(values, values.dtype, name=name) if is_plain else values
            index = xr.indexes.PandasIndex(labels, name, values.dtype, fastpath=is_plain)
            indexes[name] = index
            variables[name] = index.create_variables()[name]
            variables[name].attrs = variable_attrs
        else:
            is_plain = values.dtype.kind in "biuf"
            variables[name] = xr.Variable(dims, values, variable_attrs, fastpath=is_plain)
    coordinate_names = {*coordinates, *indexes}
    return xr.Dataset._construct_direct(variables, coordinate_names, attrs=attrs, indexes=indexes)


def with_variables(
    dataset: "xr.Dataset", added: Mapping[str, "xr.Variable"], *, are_coordinates: bool = False
) -> "xr.Dataset":
    """Return the dataset with more variables, which lie along its dims and are no indexes."""
    variables = {**dataset.variables, **added}
    coordinate_names = {*dataset.coords, *added} if are_coordinates else None
    return dataset._replace(variables, coordinate_names)
