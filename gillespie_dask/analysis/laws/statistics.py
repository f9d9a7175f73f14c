"""Means, quantiles and distributions of values whose states each have a probability."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gillespie_dask.analysis.statistics.distribution import MOST_BINS, bin_codes, edges_for
from gillespie_dask.errors import InputError
from gillespie_dask.projection.dataset import STATE
from gillespie_dask.typedefs import Floats, Ints

FIGURES = ("mean", "std", "sem", "quantile", "quantiles")
_UNLIKELY = 1e-12  # wider bins than one for each count do not span the states that are less likely
_ROUNDING = 1e-12  # of a sum of probabilities, which may fall just short of a quantile's level


def describe(values: xr.DataArray, probabilities: xr.DataArray, levels: Floats) -> xr.Dataset:
    """Return the mean, the deviation and the quantiles of the values, along their other dims."""
    mean, deviation, quantiles = xr.apply_ufunc(
        _figures,
        probabilities,
        values.astype(np.float64),
        kwargs={"levels": levels},
        input_core_dims=[[STATE], [STATE]],
        output_core_dims=[[], [], ["quantile"]],
        keep_attrs=False,
    )
    figures = {"mean": mean, "std": deviation, "sem": 0 * mean, "quantiles": quantiles}
    return xr.Dataset(figures, {"quantile": levels})


def _figures(probabilities: Floats, values: Floats, levels: Floats) -> tuple[Floats, ...]:
    probabilities, values = np.broadcast_arrays(probabilities, values)
    shape = values.shape[:-1]
    means, deviations = np.full((2, *shape), np.nan).reshape(2, -1)
    quantiles = np.full((len(means), len(levels)), np.nan)
    for cell, place in enumerate(np.ndindex(shape)):
        is_known = (probabilities[place] > 0) & ~np.isnan(values[place])
        if not is_known.any():
            continue
        order = values[place][is_known].argsort(kind="stable")
        ordered = values[place][is_known][order]
        weights = probabilities[place][is_known][order]
        weights = weights / weights.sum()
        with np.errstate(invalid="ignore"):  # a value may be infinite
            means[cell] = (weights * ordered).sum()
            deviations[cell] = np.sqrt((weights * (ordered - means[cell]) ** 2).sum())
        # Each tail is summed from its own end, where its small terms are not rounded away.
        from_below = weights.cumsum().searchsorted(levels * (1 - _ROUNDING))
        above = weights[::-1].cumsum().searchsorted((1 - levels) * (1 + _ROUNDING), "right")
        places = np.where(levels <= 0.5, from_below, len(weights) - 1 - above)
        quantiles[cell] = ordered[places.clip(0, len(weights) - 1)]
    return means.reshape(shape), deviations.reshape(shape), quantiles.reshape(*shape, len(levels))


def edges_of(
    values: xr.DataArray, probabilities: xr.DataArray, bins: Any, most: int = MOST_BINS
) -> tuple[NDArray[Any], bool]:
    """Return the edges of the bins, and whether the last belongs to its bin.

    By default whole numbers get a bin each, if that makes at `most` so many.
    """
    name = str(values.name)
    other_dims = [dim for dim in probabilities.dims if dim not in values.dims]
    greatest, values = xr.broadcast(probabilities.max(other_dims), values)
    chances = greatest.to_numpy()
    if not (chances > 0).any():
        raise InputError(f"every path has stopped by then, so {name} has no value")
    possible = values.to_numpy()[chances > 0]
    if bins is None and (possible == np.rint(possible)).all() and np.ptp(possible) < most:
        return edges_for(possible, int(np.ptp(possible)) + 1, name)
    return edges_for(values.to_numpy()[chances >= _UNLIKELY * chances.max()], bins, name)


def binned(
    arrays: Sequence[xr.DataArray],
    edges: Sequence[tuple[NDArray[Any], bool]],
    probabilities: xr.DataArray,
    dims: Sequence[str],
) -> xr.DataArray:
    """Return the probability of each combination of the arrays' bins, pooled over any times."""
    sizes = [len(dim_edges) - 1 for dim_edges, _ in edges]
    codes = [
        array.copy(data=bin_codes(array.to_numpy(), *dim_edges))
        for array, dim_edges in zip(arrays, edges, strict=True)
    ]
    sums = xr.apply_ufunc(
        _sums_by_code,
        probabilities,
        *codes,
        kwargs={"sizes": sizes},
        input_core_dims=[[STATE]] * (1 + len(codes)),
        output_core_dims=[list(dims)],
        keep_attrs=False,
    )
    sums = sums.sum("time") if "time" in sums.dims else sums
    known = sums.isel({dim: slice(-1) for dim in dims}).sum(dims)
    inside = sums.isel({dim: slice(size) for dim, size in zip(dims, sizes, strict=True)})
    shares: xr.DataArray = inside / known.where(known > 0)
    return shares


def _sums_by_code(probabilities: Floats, *codes: Ints, sizes: Sequence[int]) -> Floats:
    """Add up the probabilities by the codes of `bin_codes`, which has two beyond the bins."""
    shape = [size + 2 for size in sizes]
    flat = np.ravel_multi_index(codes, shape)
    probabilities, flat = np.broadcast_arrays(probabilities, flat)
    sums = np.empty((*flat.shape[:-1], *shape))
    for place in np.ndindex(flat.shape[:-1]):
        sums[place] = np.bincount(flat[place], probabilities[place], np.prod(shape)).reshape(shape)
    return sums
