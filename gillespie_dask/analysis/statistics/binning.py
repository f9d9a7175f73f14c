"""Chooses the edges of a histogram, and finds each value's bin."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from gillespie_dask.analysis.blocks import BLOCK_BYTES, compute, in_blocks
from gillespie_dask.arguments import as_numbers, whole
from gillespie_dask.errors import InputError, brief
from gillespie_dask.typedefs import Ints

MOST_SINGLE_VALUES = 1000
MOST_BINS = 10**6
_DEFAULT_BINS = 50


def binned(
    array: xr.DataArray, bins: ArrayLike | None, name: str
) -> tuple[xr.DataArray, NDArray[Any]]:
    """Lazily, each value's bin, with the edges.

    One past the last bin stands for a value that has none, and two past for an unknown one.
    """
    array = array.astype(np.int64 if np.can_cast(array.dtype, np.int64) else np.float64)
    if not np.ndim(bins) and array.nbytes <= BLOCK_BYTES:  # type: ignore[arg-type]
        array = in_blocks(compute(array)[0])  # or else it is read again, once the edges are known
    edges, closed = edges_for(array.data, bins, name)
    codes = array.data.map_blocks(partial(_codes, edges=edges, closed=closed), dtype=np.int64)
    return array.copy(deep=False, data=codes), edges


def edges_for(values: Any, bins: ArrayLike | None, name: str) -> tuple[NDArray[Any], bool]:
    """The edges for a NumPy or Dask array, and whether the last belongs to its bin."""
    if np.ndim(bins):  # type: ignore[arg-type]
        return _given_edges(bins), True
    number = None if bins is None else whole(bins, "bins", 1, MOST_BINS)
    if isinstance(values, np.ndarray):
        return _fitted_edges(_extent(values), values.dtype, number, name)
    extents = values.map_blocks(
        _extent, chunks=(1,) * (values.ndim - 1) + (3,), meta=np.empty((0,) * values.ndim, object)
    )
    return _fitted_edges(compute(extents)[0], values.dtype, number, name)


def _given_edges(bins: Any) -> NDArray[Any]:
    edges: NDArray[Any] = as_numbers(bins, "bins")
    if edges.ndim != 1 or len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise InputError(f"bins must be a number or increasing edges, got {brief(bins)}")
    return edges


def _fitted_edges(
    extents: NDArray[Any], dtype: np.dtype[Any], number: int | None, name: str
) -> tuple[NDArray[Any], bool]:
    """Whole numbers get whole widths."""
    lows, highs, wholes = extents.reshape(-1, 3).T
    low, high = min(lows), max(highs)
    if low > high:
        raise InputError(f"no replicate has a value of {name} there")
    if all(wholes):
        span = int(high) - int(low) + 1
        width = -(-span // (number or (span if span <= MOST_SINGLE_VALUES else _DEFAULT_BINS)))
        steps = range(int(low), int(high) + width + 1, width)
        if max(-steps[0], steps[-1]) < (2**63 if dtype.kind == "i" else 2**53):
            return np.array([*steps], np.int64), False
    edges = np.unique(np.linspace(float(low), float(high), (number or _DEFAULT_BINS) + 1))
    if len(edges) == 1:
        edges = np.append(edges, max(edges[0] + 1, np.nextafter(edges[0], np.inf)))
    return edges, True


def _extent(block: NDArray[Any]) -> NDArray[Any]:
    """The least and the greatest finite value, and whether all are whole."""
    finite = block[np.isfinite(block)]
    ends = (finite.min().item(), finite.max().item()) if len(finite) else (np.inf, -np.inf)
    extent = np.array([*ends, (finite % 1 == 0).all()], object)
    return extent.reshape((1,) * (block.ndim - 1) + (3,))


def _codes(block: NDArray[Any], edges: NDArray[Any], closed: bool) -> Ints:
    size = len(edges) - 1
    codes = edges.searchsorted(block, side="right") - 1
    codes = np.where(closed & (block == edges[-1]), size - 1, np.where(codes < 0, size, codes))
    return np.where(np.isnan(block), size + 1, codes)
