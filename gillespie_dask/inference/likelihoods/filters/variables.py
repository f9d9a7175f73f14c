"""The variables, coordinates and attributes of filters' results, in memory or in a store."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gillespie_dask.inference.likelihoods.filters.spec import DATA_TABLES, FilterSpec
from gillespie_dask.problem.options import Recorded
from gillespie_dask.problem.results.filtering import FILTER_OUTPUTS, QUANTILES
from gillespie_dask.problem.results.long_steps import STEP_OUTPUTS
from gillespie_dask.runs.ensemble.variables import make_coordinate, make_schema
from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.schema import Schema

FILTER = "filter"  # the attribute that marks such results, and leads back to their job
RESERVED = (*FILTER_OUTPUTS, "name", "quantile", *DATA_TABLES)


def filter_schema(spec: FilterSpec, grid: Grid, made_with: Mapping[str, str]) -> Schema:
    """Return the arrays and attributes of these filters' results, in the shards of the grid."""
    paths = spec.paths
    filter_data = spec.filter_data
    recorded = spec.paths.options.recorded
    ensemble = make_schema(paths, grid, made_with, RESERVED)
    dims = ensemble.results[0].dims[: len(grid.sizes)]
    results = []
    for name, empty in filter_data.empty(recorded, 0).items():
        row_shape = empty.shape[1:]
        described = {"long_name": FILTER_OUTPUTS[name].meaning}
        array_dims = (*dims, *FILTER_OUTPUTS[name].dims)
        shape = (*grid.sizes, *row_shape)
        shard_shape = (*grid.shard, *row_shape)
        results.append(Array(name, array_dims, shape, shard_shape, empty.dtype, described))
    results += [array for array in ensemble.results if array.name in STEP_OUTPUTS]
    unused = set(Recorded._fields) - {"observation"}
    tables = spec.data_tables()
    coordinates = (
        *(coordinate for coordinate in ensemble.coordinates if coordinate.array.name not in unused),
        make_coordinate("name", ("name",), np.array(filter_data.names(recorded), object)),
        make_coordinate("quantile", ("quantile",), QUANTILES),
        *(make_coordinate(name, ("time", "observation"), table) for name, table in tables.items()),
    )
    attrs = renamed_record(ensemble.attrs, FILTER) | {"particles": filter_data.particles}
    attrs["coordinates"] = f"{attrs.get('coordinates', '')} {' '.join(tables)}".strip()
    return Schema(tuple(results), coordinates, attrs)


def renamed_record(attrs: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return the attributes with "ensemble" renamed, so that analyses see no ensemble in them."""
    return {name if key == "ensemble" else key: value for key, value in attrs.items()}
