"""The mean, deviation and exact quantiles over the replicates.

Each cell's replicates are sorted if they fit in memory together, and else they go through
histograms, a block at a time. A summary has kept no replicates, so it answers from its sketches.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from gillespie_dask import dask_internals
from gillespie_dask.analysis.blocks import compute, fold, rows_in_a_block, tile_sizes
from gillespie_dask.analysis.lookup.firings import without_empty_intervals
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.selection import (
    UNFIRED,
    count_unfired,
    make_room,
    replicates_of,
    side_by_side,
)
from gillespie_dask.analysis.lookup.sketched import holds_sketches, sketch_of
from gillespie_dask.analysis.lookup.validation import LOST_COUNT, lost_chunk
from gillespie_dask.analysis.statistics.regrouping import NoRoom, reduce_cells
from gillespie_dask.arguments import as_numbers
from gillespie_dask.errors import InputError, brief
from gillespie_dask.reducers.moments import Moments, moments_of
from gillespie_dask.reducers.quantiles import interpolated, ranks_around
from gillespie_dask.typedefs import REPLICATE, Floats

QUANTILES = (0.025, 0.25, 0.5, 0.75, 0.975)
NAME = "name"
ERROR = "quantile_error"
SORT_BYTES = 32 * 2**20  # so much is gathered and sorted at a time
_FEWEST_SORTED = 128  # cells at a time; with too many replicates for that, histograms do better
_MOST_CELLS = 2**15  # that share the bins of one pass
_PILOT_ROWS = 1024  # the replicates from which the first bins are chosen
_FIGURES = ("replicates", "mean", "std", "sem", "min", "max")


def summarise(quantities: Sequence[Quantity], quantiles: ArrayLike) -> list[xr.Dataset]:
    """Return a summary for each quantity, with its axes as dims."""
    summaries = {}
    for group, flat in _by_source(quantities, quantiles):
        start = 0
        for quantity in group:
            stop = start + len(quantity.labels)
            summary = _without_zero_error(flat.isel({NAME: slice(start, stop)}))
            start = stop
            taken = [*flat.variables, *flat.dims]
            axes = {
                f"{dim}_" if dim in taken else dim: labels for dim, labels in quantity.axes.items()
            }
            summaries[id(quantity)] = _with_axes(summary, axes)
    return [summaries[id(quantity)] for quantity in quantities]


def summarise_flat(quantities: Sequence[Quantity], quantiles: ArrayLike) -> xr.Dataset:
    """Return one summary of all recorded elements of the quantities, along the dim `name`."""
    first = quantities[0]
    for other in quantities:
        if set(other.dims) != set(first.dims):
            raise InputError(f"{first.name} and {other.name} differ in dims; summarise them apart")
    labels = [label for quantity in quantities for label in quantity.labels]
    if len(set(labels)) < len(labels):
        names = [quantity.name for quantity in quantities]
        raise InputError(f"a name is given twice in {brief(names)}")
    parts = [flat for _, flat in _by_source(quantities, quantiles)]
    joined = xr.concat(
        parts, NAME, data_vars="all", coords="minimal", compat="override", join="exact"
    )
    places = {label: place for place, label in enumerate(joined[NAME].to_numpy())}
    return _without_zero_error(joined.isel({NAME: [places[label] for label in labels]}))


def quantile_levels(quantiles: ArrayLike) -> Floats:
    """Return the levels as an array, once it is known that they are distinct and from 0 to 1."""
    levels = np.atleast_1d(as_numbers(quantiles, "quantiles")).astype(np.float64)
    if levels.ndim != 1 or not ((levels >= 0) & (levels <= 1)).all():
        raise InputError(f"quantiles must lie from 0 to 1, got {brief(quantiles)}")
    if len(np.unique(levels)) < len(levels):
        raise InputError(f"a quantile is given twice in {brief(quantiles)}")
    return levels


def _with_axes(flat: xr.Dataset, axes: Mapping[str, Any]) -> xr.Dataset:
    """Unfold the dim of names into these axes, which stand last but for the quantiles."""
    sizes = {dim: len(labels) for dim, labels in axes.items()}
    variables = {}
    for name in flat.data_vars:
        variable = flat.variables[name]
        unfolded = variable.unstack({NAME: sizes}) if sizes else variable.isel({NAME: 0})
        variables[name] = unfolded.transpose(..., "quantile", missing_dims="ignore")
    return xr.Dataset(variables, flat.drop_dims(NAME).coords).assign_coords(axes)


def _by_source(
    quantities: Sequence[Quantity], quantiles: ArrayLike
) -> list[tuple[list[Quantity], xr.Dataset]]:
    """Group the quantities by their variable, and return each group with its flat summary.

    Each variable is then read only once.
    """
    levels = quantile_levels(quantiles)
    groups: dict[int, list[Quantity]] = {}
    for quantity in quantities:
        groups.setdefault(id(quantity.source), []).append(quantity)
    results = []
    for group in groups.values():
        array = side_by_side(group, replicates_of(group[0]))
        array = make_room(array, [*_FIGURES, UNFIRED, NAME, ERROR, "quantile", "quantiles"])
        labels = np.array([label for quantity in group for label in quantity.labels], object)
        array = array.rename({array.dims[-1]: NAME}).assign_coords({NAME: labels})
        summary = without_empty_intervals(_describe(array, levels), group)
        if (unfired := count_unfired(group)) is not None:
            summary[UNFIRED] = summary["replicates"].dims, unfired.to_numpy()
            summary = summary[list(dict.fromkeys(["replicates", UNFIRED, *summary.data_vars]))]
        results.append((group, summary))
    return results


def _describe(array: xr.DataArray, levels: Floats) -> xr.Dataset:
    """Return the figures of an array over its replicates, along its other dims."""
    array = array.transpose(REPLICATE, ...)
    figures_of = _of_sketches if holds_sketches(array) else _of_replicates
    table = figures_of(array, levels)
    dims = array.dims[1:]
    variables = {
        name: ((*dims, "quantile")[: values.ndim], values) for name, values in table.items()
    }
    return xr.Dataset(variables, array.coords).assign_coords(quantile=levels)


def _of_replicates(array: xr.DataArray, levels: Floats) -> dict[str, NDArray[Any]]:
    is_whole = np.can_cast(array.dtype, np.int64)
    table = _table(array.data.astype(np.int64 if is_whole else np.float64), levels)
    if (table["min"] == LOST_COUNT).any():
        raise lost_chunk("the values")
    return {figure: table[figure] for figure in (*_FIGURES, "quantiles")}


def _of_sketches(array: xr.DataArray, levels: Floats) -> dict[str, NDArray[Any]]:
    figures = sketch_of(array).figures(levels)
    return {
        name: values.reshape(*array.shape[1:], *values.shape[1:])
        for name, values in figures.items()
    }


def _without_zero_error(summary: xr.Dataset) -> xr.Dataset:
    """Drop a quantile error of zero, so that exact figures look the same from any source."""
    return summary.drop_vars(ERROR) if ERROR in summary and not summary[ERROR].any() else summary


def _table(values: da.Array, levels: Floats) -> NDArray[np.void]:
    """Return a record of figures for each cell, by sorting if there is room for that."""
    record = _record_type(values.dtype, levels)
    sortable = SORT_BYTES // (len(values) * values.itemsize)
    if sortable >= min(_FEWEST_SORTED, math.prod(values.chunksize[1:])):
        with suppress(NoRoom):
            return reduce_cells(values, partial(_by_sorting, levels=levels), sortable, record)
    table = np.empty(values.shape[1:], record)
    for tile in dask_internals.block_slices(tile_sizes(values, _MOST_CELLS)):
        table[tile] = _by_histograms(values[:, *tile], levels)
    return table


def _by_sorting(block: NDArray[Any], levels: Floats) -> NDArray[np.void]:
    """Return the record of each cell of a block that has all the replicates."""
    flat = block.reshape(len(block), -1)
    moments = moments_of(flat)
    picked = np.take_along_axis(np.sort(flat.T), ranks_around(moments.known, levels), 1)
    return _records(moments, picked, levels).reshape(block.shape[1:])


def _by_histograms(values: da.Array, levels: Floats) -> NDArray[np.void]:
    """Return the record of each cell, from passes over blocks of int64 or float64."""
    from gillespie_dask.reducers import histograms  # imports Numba

    def rebin(binnings: histograms.Binnings) -> histograms.Histogram:
        reduce = partial(histograms.bin_keys, binnings)
        size = histograms.histogram_bytes(binnings)
        return fold(values, reduce, histograms.merge_histograms, size)

    pilot = compute(values[: min(_PILOT_ROWS, rows_in_a_block(values))])[0]
    binnings = histograms.first_binnings(pilot.reshape(len(pilot), -1))
    survey_block = partial(histograms.survey_block, binnings)
    survey = fold(
        values, survey_block, histograms.merge_surveys, histograms.histogram_bytes(binnings)
    )
    picked = histograms.settle_ranks(survey, ranks_around(survey.moments.known, levels), rebin)
    return _records(survey.moments, picked, levels).reshape(values.shape[1:])


def _record_type(dtype: np.dtype[Any], levels: Floats) -> np.dtype[np.void]:
    kinds = (np.int64, np.float64, np.float64, np.float64, dtype, dtype)
    quantiles = ("quantiles", np.float64, (len(levels),))
    return np.dtype([*zip(_FIGURES, kinds, strict=True), quantiles])


def _records(moments: Moments, picked: NDArray[Any], levels: Floats) -> NDArray[np.void]:
    """Return each cell's record, given the values `picked` at the ranks around its quantiles."""
    table = np.empty(len(moments.known), _record_type(picked.dtype, levels))
    table["replicates"] = moments.known
    table["min"] = moments.low
    table["max"] = moments.high
    table["mean"] = moments.mean
    table["std"] = moments.std
    table["sem"] = moments.std / np.sqrt(np.maximum(moments.known, 1))
    table["quantiles"] = interpolated(moments.known, levels, picked)
    return table
