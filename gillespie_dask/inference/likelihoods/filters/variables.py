"""The variables, coordinates and attributes of filters' results, in memory or in a store."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.inference.likelihoods.filters.spec import DATA_TABLES, FilterSpec
from gillespie_dask.problem.options import Recorded
from gillespie_dask.problem.results.filtering import (
    BLOCK_OUTPUTS,
    FILTER_OUTPUTS,
    PREDICTION_OUTPUTS,
    QUANTILES,
)
from gillespie_dask.problem.results.long_steps import STEP_OUTPUTS
from gillespie_dask.runs.ensemble.coordinates import Names, as_labels, swept_dims
from gillespie_dask.runs.ensemble.variables import make_coordinate, make_schema
from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.schema import Schema

FILTER = "filter"  # the attribute that marks such results, and leads back to their job
_OUTPUTS = FILTER_OUTPUTS | PREDICTION_OUTPUTS
RESERVED = (*_OUTPUTS, *BLOCK_OUTPUTS, "name", "quantile", *DATA_TABLES)


def filter_schema(spec: FilterSpec, grid: Grid, made_with: Mapping[str, str]) -> Schema:
    """Return the arrays and attributes of these filters' results, in the shards of the grid."""
    paths = spec.paths
    filter_data = spec.filter_data
    recorded = spec.paths.options.recorded
    ensemble = make_schema(paths, grid, made_with, RESERVED)
    dims = ensemble.results[0].dims[: len(grid.sizes)]

    def result(name: str, row_dims: Iterable[str], empty: NDArray[Any], attrs: Any) -> Array:
        shape = (*grid.sizes, *empty.shape[1:])
        shard_shape = (*grid.shard, *empty.shape[1:])
        return Array(name, (*dims, *row_dims), shape, shard_shape, empty.dtype, attrs)

    results = [
        result(name, _OUTPUTS[name].dims, empty, {"long_name": _OUTPUTS[name].meaning})
        for name, empty in filter_data.empty(recorded, 0).items()
    ]
    block_labels = _block_labels(spec)
    if spec.blocks:
        count = math.prod(map(len, block_labels.values()))
        for name, empty in spec.blocks.empty(paths, 0).items():
            output = BLOCK_OUTPUTS[name]
            described = {"long_name": output.meaning, "blocks": count}
            results.append(result(name, (*output.dims, *block_labels), empty, described))
    results += [array for array in ensemble.results if array.name in STEP_OUTPUTS]
    unused = set(Recorded._fields) - {"observation"} | block_labels.keys()
    tables = spec.data_tables()
    coordinates = (
        *(coordinate for coordinate in ensemble.coordinates if coordinate.array.name not in unused),
        *(make_coordinate(dim, (dim,), labels) for dim, labels in block_labels.items()),
        make_coordinate("name", ("name",), np.array(filter_data.names(recorded), object)),
        make_coordinate("quantile", ("quantile",), QUANTILES),
        *(make_coordinate(name, ("time", "observation"), table) for name, table in tables.items()),
    )
    attrs = renamed_record(ensemble.attrs, FILTER) | spec.filter_options | spec.counter_attributes
    attrs["coordinates"] = f"{attrs.get('coordinates', '')} {' '.join(tables)}".strip()
    return Schema(tuple(results), coordinates, attrs)


def _block_labels(spec: FilterSpec) -> dict[str, NDArray[Any]]:
    """Return the labels of each axis of the blocks, by the name that it has as a dim."""
    names = Names(spec.paths, RESERVED)
    swept_dims(spec.paths, names)
    labels = spec.paths.model.network.axes.labels
    axes = spec.blocks.axes if spec.blocks else ()
    return {names.claim(axis): as_labels(labels[axis]) for axis in axes}


def renamed_record(attrs: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return the attributes with "ensemble" renamed, so that analyses see no ensemble in them."""
    return {name if key == "ensemble" else key: value for key, value in attrs.items()}
