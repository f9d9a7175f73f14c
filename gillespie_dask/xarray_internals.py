"""Every name of xarray that this package uses and its manual does not promise.

The public ways to make a Dataset, or to add to one, align and merge what they are given. That takes
longer than a small run, and results need neither, since their parts come from one schema.
"""

import functools
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import xarray as xr

# The dims, values and attributes of a variable.
Parts: TypeAlias = tuple[tuple[str, ...], NDArray[Any], dict[str, Any]]

_MOST_REMEMBERED_LABELS = 1000


def dataset_from(
    results: Mapping[str, Parts], coordinates: Mapping[str, Parts], attrs: dict[str, Any]
) -> "xr.Dataset":
    """Return what `xr.Dataset` does for variables that have distinct names and the same sizes."""
    import xarray as xr

    variables: dict[Hashable, xr.Variable] = {}
    indexes: dict[Hashable, xr.Index] = {}
    for name, (dims, values, variable_attrs) in {**results, **coordinates}.items():
        if dims == (name,):
            indexes[name], labels = _index_of(name, values)
            variables[name] = xr.IndexVariable(  # type: ignore[no-untyped-call]
                dims, labels, variable_attrs, fastpath=True
            )
        else:
            is_plain = values.dtype.kind in "biuf"
            variables[name] = xr.Variable(dims, values, variable_attrs, fastpath=is_plain)
    coordinate_names = {*coordinates, *indexes}
    return xr.Dataset._construct_direct(variables, coordinate_names, attrs=attrs, indexes=indexes)


def _index_of(name: str, labels: NDArray[Any]) -> tuple["xr.Index", Any]:
    """Return a dim's index and its variable's data. Neither changes, so runs may share them."""
    if len(labels) > _MOST_REMEMBERED_LABELS:
        return _new_index(name, labels)
    content = tuple(labels) if labels.dtype == object else labels.tobytes()
    return _remembered_index(name, labels.dtype, content)


@functools.lru_cache(maxsize=32)
def _remembered_index(
    name: str, dtype: np.dtype[Any], content: bytes | tuple[str, ...]
) -> tuple["xr.Index", Any]:
    if isinstance(content, bytes):
        labels = np.frombuffer(content, dtype)
    else:
        labels = np.array(content, object)
    labels.flags.writeable = False
    return _new_index(name, labels)


def _new_index(name: str, labels: NDArray[Any]) -> tuple["xr.Index", Any]:
    import xarray as xr

    index = xr.indexes.PandasIndex(labels, name, labels.dtype)
    return index, index.create_variables()[name]._data


def with_variables(
    dataset: "xr.Dataset", added: Mapping[str, "xr.Variable"], *, are_coordinates: bool = False
) -> "xr.Dataset":
    """Return the dataset with more variables, which lie along its dims and are no indexes."""
    variables: dict[Any, xr.Variable] = dict(dataset.variables)
    variables.update(added)
    coordinate_names = {*dataset.coords, *added} if are_coordinates else None
    return dataset._replace(variables, coordinate_names)
