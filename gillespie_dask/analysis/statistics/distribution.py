"""The distribution of one name or of two, at one time or pooled over several."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from gillespie_dask.analysis.blocks import compute, sum_over_paths, tally
from gillespie_dask.analysis.lookup.names import DIMS, Catalogue
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.selection import (
    UNFIRED,
    Times,
    at_times,
    count_unfired,
    make_room,
    time_places,
    values_of,
    with_axes,
)
from gillespie_dask.analysis.lookup.sketched import holds_sketches, sketch_of, unanswerable
from gillespie_dask.analysis.passage.kept_fates import KeptFates
from gillespie_dask.analysis.rerun import NotRecomputableError, Rerun
from gillespie_dask.analysis.statistics.binning import MOST_BINS, binned, edges_for
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.errors import InputError, brief
from gillespie_dask.problem.results.outputs import KEPT, MISSING
from gillespie_dask.reducers.sums import run_starts
from gillespie_dask.runs.ensemble.fates import ENDS
from gillespie_dask.typedefs import REPLICATE, Floats, Ints

POOLED = "pooled_times"  # an attribute with the first, the last and their number
AT_LEAST = "replicates_at_least"  # in place of `replicates`, where a summary cannot tell them
_ERROR = "probability_error"
_FIGURES = ("value", "probability", "sem", "frequency", "replicates")
_OWN_NAMES = (*_FIGURES, "upper", UNFIRED, AT_LEAST, _ERROR)
_JOINT_BINS = 100


def distribution(
    catalogue: Catalogue, quantity: Quantity, time: Times, bins: ArrayLike | None
) -> xr.Dataset:
    values = values_of(quantity, at_times(quantity, time))
    array = make_room(values, _OWN_NAMES)
    if holds_sketches(array):
        result, edges = _of_sketches(array, bins, quantity.name)
        if array.sizes.get("time", 0) > 1:
            sketches = values.isel({REPLICATE: 0})
            result = _with_pooled_replicates(result, catalogue, quantity, sketches)
    else:
        codes, edges = binned(array, bins, quantity.name)
        result = (_pooled if "time" in array.dims else _at_one_time)(codes, len(edges) - 1)
    result = result.assign_coords(value=edges[:-1], upper=("value", edges[1:]))
    if "time" not in array.dims and (unfired := count_unfired([quantity])) is not None:
        unfired = with_axes(unfired, quantity)
        if "time" in unfired.dims:  # a mask has repeated it along the times
            unfired = unfired.isel(time=time_places(unfired["time"], [array["time"].item()])[0])
        result[UNFIRED] = make_room(unfired, _OWN_NAMES)
    return result.assign_attrs(_pooled_times(array))


def joint_distribution(x: Quantity, y: Quantity, time: Times, bins: Any) -> xr.Dataset:
    """`bins` is a tuple of those for each, or else serves both."""
    if holds_sketches(x.source) or holds_sketches(y.source):
        raise unanswerable("which values belong to the same replicate")
    pair = bins if isinstance(bins, tuple) else (bins, bins)
    if len(pair) != 2:
        raise InputError(f"a tuple of bins needs one entry for each name, got {brief(bins)}")
    ids = [own.source[REPLICATE] for own in (x, y) if REPLICATE in own.source.coords]
    if len(ids) == 2 and not np.array_equal(ids[0], ids[1]):
        raise InputError(f"{x.name} and {y.name} differ in their replicates")
    is_timed = ["time" in quantity.source.coords for quantity in (x, y)]
    arrays, edges = [], []
    for quantity, own_bins, timed in zip((x, y), pair, is_timed, strict=True):
        source = at_times(quantity, time if timed or not any(is_timed) else None, beside=(x, y))
        array = make_room(values_of(quantity, source), (*_FIGURES, "x", "y", "x_upper", "y_upper"))
        codes, own = binned(array, _JOINT_BINS if own_bins is None else own_bins, quantity.name)
        arrays.append(codes)
        edges.append(own)
    sizes = len(edges[0]) - 1, len(edges[1]) - 1
    if sizes[0] * sizes[1] > MOST_BINS:
        raise InputError(f"{sizes[0]:,} by {sizes[1]:,} bins are over {MOST_BINS:,}; take fewer")
    try:
        arrays = [*xr.align(*arrays, join="exact", copy=False)]
    except ValueError:
        raise InputError(f"{x.name} and {y.name} differ in their labels along a dim") from None
    codes = xr.apply_ufunc(
        partial(_joint_codes, sizes=sizes), *arrays, dask="parallelized", output_dtypes=[np.int64]
    )
    span = _pooled_times(codes)
    flat = _pooled(codes if span else codes.expand_dims("time", -1), sizes[0] * sizes[1])
    result = flat.coarsen(value=sizes[1]).construct(value=("x", "y"))
    for dim, own in zip("xy", edges, strict=True):
        result = result.assign_coords({dim: own[:-1], f"{dim}_upper": (dim, own[1:])})
    moment = {name: coord for name, coord in codes.coords.items() if not coord.dims}
    return result.assign_coords(moment).assign_attrs(span, x=x.name, y=y.name)


def _pooled_times(array: xr.DataArray) -> dict[str, Any]:
    if "time" not in array.dims:
        return {}
    times = array["time"].to_numpy()
    dated = {"calendar": str(calendar)} if (calendar := calendar_in(array)) else {}
    return {POOLED: [float(times[0]), float(times[-1]), len(times)]} | dated


def _result(frequency: xr.DataArray, samples: xr.DataArray, replicates: xr.DataArray) -> xr.Dataset:
    probability = frequency / samples.where(samples > 0)
    return xr.Dataset(
        {"probability": probability, "frequency": frequency, "replicates": replicates}
    )


def _at_one_time(codes: xr.DataArray, size: int) -> xr.Dataset:
    counts = compute(tally(codes, size + 2, "value"))[0]
    known = counts[..., :-1].sum("value")
    return _result(counts[..., :size], known, known)


def _pooled(codes: xr.DataArray, size: int) -> xr.Dataset:
    """A probability is the samples in its bin over all samples, each summed over the replicates.

    So its error is that of a ratio estimator, with a replicate as the unit.
    """
    sums = sum_over_paths(codes, partial(_sum_frequencies, size=size), (size + 1, 3))
    cells = codes.isel({REPLICATE: 0, "time": 0}, drop=True)
    frequency, squares, products = (
        xr.DataArray(sums[..., :size, n], cells.coords, (*cells.dims, "value")) for n in range(3)
    )
    samples, sample_squares, replicates = (
        xr.DataArray(sums[..., size, n], cells.coords, cells.dims) for n in range(3)
    )
    result = _result(frequency.astype(np.int64), samples, replicates.astype(np.int64))
    share, several = result["probability"], replicates.where(replicates > 1)
    scatter = (squares - 2 * share * products + share**2 * sample_squares).clip(0)
    return result.assign(sem=(scatter * several / (several - 1)) ** 0.5 / samples)


def _sum_frequencies(codes: Ints, size: int) -> Floats:
    """Sums over replicates, each of which has n samples, and f of them in a bin.

    For each bin they are those of f, f^2 and f n; and last those of n, n^2 and of n > 0.
    """
    _, cells, times = codes.shape
    samples, ordered = (codes <= size).sum(-1), np.sort(codes).ravel()
    paths = np.arange(len(ordered)) // times
    starts = run_starts(paths, ordered)
    counts, paths = np.diff(starts, append=len(ordered)), paths[starts]
    places = paths % cells * (size + 1) + np.minimum(ordered[starts], size)
    terms = counts, counts**2, counts * samples.ravel()[paths]
    columns = [np.bincount(places, own, cells * (size + 1)) for own in terms]
    sums = np.stack(columns, -1).reshape(cells, size + 1, 3).astype(np.float64)
    sums[:, size] = np.stack([samples, samples**2, samples > 0], -1).sum(0)
    return sums


def _joint_codes(x: Ints, y: Ints, sizes: tuple[int, int]) -> Ints:
    size = sizes[0] * sizes[1]
    unknown, outside = (x > sizes[0]) | (y > sizes[1]), (x == sizes[0]) | (y == sizes[1])
    return np.select([unknown, outside], [size + 1, size], x * sizes[1] + y)


def _of_sketches(
    array: xr.DataArray, bins: ArrayLike | None, name: str
) -> tuple[xr.Dataset, NDArray[Any]]:
    """A summary does not tell which samples belong together, so a pooled one has no `sem`."""
    sketch, cells = sketch_of(array), array.isel({REPLICATE: 0})
    edges, closed = edges_for(np.r_[sketch.bins.least, sketch.bins.most], bins, name)
    samples = replicates = xr.DataArray(sketch.known.reshape(cells.shape), cells.coords, cells.dims)
    frequency, error = (
        xr.DataArray(own.reshape(*cells.shape, -1), cells.coords, (*cells.dims, "value"))
        for own in sketch.histogram(edges, closed)
    )
    if "time" in cells.dims:
        frequency, error, samples = (own.sum("time") for own in (frequency, error, samples))
        replicates = replicates.max("time")
    result = _result(frequency, samples, replicates)
    if error.any():  # the last term is for the rounding of the probabilities
        result[_ERROR] = error / samples.where(samples > 0) + (error > 0) * np.finfo(float).eps
    return result, edges


def _with_pooled_replicates(
    result: xr.Dataset, catalogue: Catalogue, quantity: Quantity, sketches: xr.DataArray
) -> xr.Dataset:
    """Count the replicates of a summary that have a value at any of the pooled times.

    The result has the most at one time. That is too few if some start after others have stopped,
    which the sketches cannot tell, so the paths are then computed again.
    """
    most = result["replicates"]
    fates = KeptFates(catalogue.dataset)
    paths = sketch_of(sketches.isel(time=0)).paths.reshape(most.shape)
    is_certain = most.to_numpy() == paths
    if not is_certain.all() and ENDS in catalogue.dataset:
        late = fates.late(sketches).sel(time=sketches["time"][0])
        dims = [dim for dim in sketches.dims if dim != "time"]
        is_certain |= ~(late.transpose(*dims).to_numpy() > 0)
    if is_certain.all():
        return result
    try:
        counts = _count_sampled(Rerun(fates, None), quantity, sketches)
    except NotRecomputableError:
        return result.rename(replicates=AT_LEAST)
    return result.assign(replicates=most.copy(data=counts))


def _count_sampled(rerun: Rerun, quantity: Quantity, sketches: xr.DataArray) -> Ints:
    """Return how many paths have a value at any of the sketches' times, along their other dims."""
    output = str(quantity.source.name)
    if "time" not in KEPT[output].dims:
        raise NotRecomputableError("a mask has repeated it along the times", "take one time")
    names = quantity.source[DIMS[output]].to_numpy()[quantity.members.clip(0)].tolist()
    recorded = pd.Index(getattr(rerun.spec.options.recorded, DIMS[output]))
    times = rerun.spec.times.searchsorted(sketches["time"].to_numpy())
    counts = np.zeros((rerun.points.size, len(names)), np.int64)
    for batch in rerun.paths():
        samples = batch.results[output][:, times][..., recorded.get_indexer(names)]
        is_known = ~np.isnan(samples) if samples.dtype.kind == "f" else samples != MISSING
        np.add.at(counts, batch.points, is_known.any(1) & (quantity.members >= 0))
    flat = xr.DataArray(counts.reshape(*rerun.points.shape, -1), dims=(*rerun.points.dims, "`cell"))
    dims = [dim for dim in sketches.dims if dim != "time"]
    return with_axes(flat, quantity).transpose(*dims).to_numpy()
