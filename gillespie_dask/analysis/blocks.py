"""Reduces arrays over their replicates, block by block, wherever Dask runs.

A cell is one place along all the dims but the replicate, such as one species at one time.
"""

import itertools
import math
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import dask.array as da
import numpy as np
import xarray as xr
from dask.array.core import normalize_chunks
from dask.base import compute as dask_compute
from dask.delayed import delayed
from numpy.typing import NDArray

from gillespie_dask import dask_internals
from gillespie_dask.typedefs import REPLICATE, Floats, Ints

T = TypeVar("T")

BLOCK_BYTES = 16 * 2**20
_MERGE_BYTES = 64 * 2**20  # of partial results that wait for one merge
_LOCAL = "local-values"


def in_blocks(array: xr.DataArray) -> xr.DataArray:
    """Return the array under Dask. Unlike `.chunk()`, this neither copies nor hashes its values."""
    if array.chunks is not None:
        return array
    outer = array.dims[: array.dims.index(REPLICATE) + 1] if REPLICATE in array.dims else ()
    chunks: Any = [array.sizes[dim] for dim in array.dims]
    for place in range(len(outer)):
        slice_bytes = math.prod(chunks) // chunks[place] * array.dtype.itemsize
        chunks[place] = min(chunks[place], max(1, BLOCK_BYTES // slice_bytes))
    chunks = normalize_chunks(tuple(chunks), array.shape)
    name = f"{_LOCAL}-{uuid.uuid4().hex}"
    keys = itertools.product([name], *(range(len(sizes)) for sizes in chunks))
    tasks = (
        (partial(_read, array.variable, part),) for part in dask_internals.block_slices(chunks)
    )
    graph = dict(zip(keys, tasks, strict=True))
    return array.copy(deep=False, data=da.Array(graph, name, chunks, array.dtype))


def compute(*collections: Any) -> tuple[Any, ...]:
    """Compute on the active client, unless the values are local and would have to be sent."""
    results: tuple[Any, ...] = dask_compute(*collections, scheduler=_scheduler(*collections))
    return results


def is_on_cluster(values: da.Array) -> bool:
    """Return True if `compute` would give these values to a distributed client."""
    return dask_internals.uses_a_client(values, _scheduler(values))


def fold(
    values: da.Array,
    reduce: Callable[[NDArray[Any]], T],
    merge: Callable[..., T],
    result_bytes: int,
) -> T:
    """Reduce each (replicate, cell) block, and merge the results in a tree."""
    rows = _joined_chunks(values.chunks[0], rows_in_a_block(values))
    blocks = values.rechunk((rows, *values.shape[1:])).to_delayed().ravel()
    # As one node of the graph, the function and its tables are sent to a cluster only once.
    function = delayed(partial(_apply, reduce), traverse=False)
    parts = [delayed(_call)(function, block) for block in blocks]
    width = _merge_width(result_bytes)
    while len(parts) > 1:
        parts = [
            delayed(merge)(*parts[first : first + width]) for first in range(0, len(parts), width)
        ]
    result: T = parts[0].compute(scheduler=_scheduler(values))
    return result


def rows_in_a_block(values: da.Array) -> int:
    """Return how many replicates fit in `BLOCK_BYTES`, but at least one."""
    return max(1, BLOCK_BYTES * len(values) // int(values.nbytes))


def tile_sizes(values: da.Array, most_cells: int) -> list[tuple[int, ...]]:
    """Return chunks for all dims but the first, cut further to at most `most_cells` in a tile."""
    longest = [max(sizes) for sizes in values.chunks[1:]]
    for place in range(len(longest)):
        longest[place] = min(
            longest[place], max(1, most_cells * longest[place] // math.prod(longest))
        )
    return [
        tuple(min(step, size - start) for size in sizes for start in range(0, size, step))
        for sizes, step in zip(values.chunks[1:], longest, strict=True)
    ]


def tally(codes: xr.DataArray, kinds: int, dim: str) -> xr.DataArray:
    """Count, lazily, the replicates with each code from 0 to `kinds` - 1, along a new last dim."""
    codes = in_blocks(codes.transpose(REPLICATE, ...))
    # A block's tally is as large as `kinds` rows of it, so shorter blocks are joined first.
    values = codes.data.rechunk({0: _joined_chunks(codes.data.chunks[0], kinds)})
    narrow = np.min_scalar_type(len(values))  # many tallies wait to be merged
    counts = values.map_blocks(
        partial(_count_codes, kinds=kinds, dtype=narrow),
        new_axis=values.ndim,
        chunks=((1,) * values.numblocks[0], *values.chunks[1:], (kinds,)),
        meta=np.empty((0,) * (values.ndim + 1), narrow),
    )
    width = _merge_width(math.prod(counts.chunksize) * counts.itemsize)
    total = counts.sum(0, narrow, split_every=width).astype(np.int64)
    return xr.DataArray(total, codes.coords, (*codes.dims[1:], dim))


def sum_over_paths(
    array: xr.DataArray, reduce: Callable[[NDArray[Any]], Floats], shape: tuple[int, ...]
) -> Floats:
    """Apply `reduce` to each (replicate, cell, time) block, and add up the results.

    `reduce` returns an array of (cell, *shape). The sum has the array's dims other than the
    replicate and the time, and then `shape`.
    """
    values = array.transpose(REPLICATE, ..., "time").data
    if values.numblocks[-1] > 1:
        values = values.rechunk({0: "auto", -1: -1}, block_size_limit=BLOCK_BYTES)
    rows = _joined_chunks(values.chunks[0], rows_in_a_block(values))
    values = values.rechunk({0: rows})
    ndim = values.ndim - 1 + len(shape)
    sums = values.map_blocks(
        partial(_reduce_paths, reduce),
        drop_axis=values.ndim - 1,
        new_axis=list(range(values.ndim - 1, ndim)),
        chunks=((1,) * len(rows), *values.chunks[1:-1], *((size,) for size in shape)),
        meta=np.empty((0,) * ndim),
    )
    width = _merge_width(math.prod(sums.chunksize) * sums.itemsize)
    return np.asarray(compute(sums.sum(0, split_every=width))[0])


def _reduce_paths(reduce: Callable[[NDArray[Any]], Floats], block: NDArray[Any]) -> Floats:
    sums = reduce(block.reshape(len(block), -1, block.shape[-1]))
    return sums.reshape(1, *block.shape[1:-1], *sums.shape[1:])


def _merge_width(result_bytes: int) -> int:
    """Return how many partial results of this size one task merges."""
    return min(16, max(2, _MERGE_BYTES // result_bytes))


def _scheduler(*collections: Any) -> str | None:
    """Return "threads" if any values come from `in_blocks`, or None to let Dask choose."""
    layers = (layer for item in collections for layer in dask_internals.layer_names(item))
    return "threads" if any(layer.startswith(_LOCAL) for layer in layers) else None


def _read(variable: xr.Variable, part: tuple[slice, ...]) -> NDArray[Any]:
    return variable[part].to_numpy()


def _call(function: Callable[[NDArray[Any]], T], block: NDArray[Any]) -> T:
    return function(block)


def _apply(reduce: Callable[[NDArray[Any]], T], block: NDArray[Any]) -> T:
    return reduce(np.ascontiguousarray(block).reshape(len(block), -1))


def _joined_chunks(sizes: tuple[int, ...], most: int) -> tuple[int, ...]:
    """Join neighbouring chunks up to a size of `most`, and split none."""
    merged = [sizes[0]]
    for size in sizes[1:]:
        if merged[-1] + size <= most:
            merged[-1] += size
        else:
            merged.append(size)
    return tuple(merged)


def _count_codes(block: Ints, kinds: int, dtype: Any) -> Ints:
    cells = math.prod(block.shape[1:])
    bins = block.reshape(len(block), cells) + np.arange(cells) * kinds
    counts: Ints = np.bincount(bins.ravel(), minlength=cells * kinds).astype(dtype)
    return counts.reshape(1, *block.shape[1:], kinds)
