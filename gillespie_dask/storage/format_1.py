"""The rules that format 1 did not record. Its stores depend on them, so none may ever change."""

import math
from typing import Any

from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.schema import Chunks, Schema
from gillespie_dask.typedefs import REPLICATE

_KIND = "ensemble"  # the only one, and also the key of its options


def from_disk(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert the fields of a manifest of format 1 to those of the present format."""
    return fields | {"kind": _KIND, "options": fields[_KIND], "chunks": {}}


def to_disk(fields: dict[str, Any]) -> dict[str, Any]:
    """Convert the fields of a manifest back to those of format 1."""
    kept = {key: value for key, value in fields.items() if key not in ("kind", "options", "chunks")}
    return kept | {_KIND: fields["options"]}


def chunks(schema: Schema, grid: Grid) -> Chunks:
    """Return the chunk shape of each array of a store of format 1, which has no private ones."""
    results = {
        array.path: _result_chunks(array, grid) for array in schema.results if not array.private
    }
    return results | {array.path: _coordinate_chunks(array) for array, _ in schema.coordinates}


def _result_chunks(array: Array, grid: Grid) -> tuple[int, ...]:
    """Give a shard one chunk, and cut that along time if it would pass 64 MiB."""
    shape = [*grid.shard, *array.shape[len(grid.shard) :]]
    if "time" in array.dims:
        most_times = 64 * 2**20 // (math.prod(grid.shard) * shape[-1] * array.dtype.itemsize)
        shape[-2] = max(1, min(shape[-2], most_times))
    return tuple(shape)


def _coordinate_chunks(array: Array) -> tuple[int, ...]:
    """Cut a coordinate only along the replicates, into chunks of about 2^18 values."""
    shape = list(array.shape)
    if REPLICATE in array.dims:
        axis = array.dims.index(REPLICATE)
        shape[axis] = max(1, 2**18 * shape[axis] // math.prod(array.shape))
    return tuple(shape)
