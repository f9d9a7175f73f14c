"""The distribution of one name or of two, at one time or pooled over several.

Each value is first turned into a code, which is the place of its bin, and the codes are counted.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from gillespie_dask.analysis.blocks import BLOCK_BYTES, compute, in_blocks, sum_over_paths, tally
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
from gillespie_dask.arguments import as_numbers, whole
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
_RESULT_NAMES = (*_FIGURES, "upper", UNFIRED, AT_LEAST, _ERROR)
_APART = "`time"  # the name of the dim of times while each is counted on its own
_JOINT_BINS = 100
_MOST_SINGLE_VALUES = 1000
MOST_BINS = 10**6
_DEFAULT_BINS = 50


def distribution(
    catalogue: Catalogue, quantity: Quantity, time: Times, bins: ArrayLike | None, *, pool: bool
) -> xr.Dataset:
    """Return the quantity's frequency and probability in each bin, along the dim `value`."""
    values = values_of(quantity, at_times(quantity, time))
    array = make_room(values if pool else times_apart(values), _RESULT_NAMES)
    if holds_sketches(array):
        result, edges = _of_sketches(array, bins, quantity.name)
        if array.sizes.get("time", 0) > 1:
            sketches = values.isel({REPLICATE: 0})
            result = _with_pooled_replicates(result, catalogue, quantity, sketches)
    else:
        codes, edges = _binned(array, bins, quantity.name)
        count = _pooled if "time" in array.dims else _at_one_time
        result = count(codes, len(edges) - 1)
    result = result.assign_coords(value=edges[:-1], upper=("value", edges[1:]))
    if "time" not in values.dims and (unfired := count_unfired([quantity])) is not None:
        unfired = with_axes(unfired, quantity)
        if "time" in unfired.dims:  # a mask has repeated it along the times
            unfired = unfired.isel(time=time_places(unfired["time"], [array["time"].item()])[0])
        result[UNFIRED] = make_room(unfired, _RESULT_NAMES)
    return times_restored(result).assign_attrs(pooled_times(array))


def joint_distribution(
    x: Quantity, y: Quantity, time: Times, bins: Any, *, pool: bool
) -> xr.Dataset:
    """Return the distribution of two quantities, along the dims `x` and `y`.

    `bins` is a tuple of those for each quantity, or else serves both.
    """
    if holds_sketches(x.source) or holds_sketches(y.source):
        raise unanswerable("which values belong to the same replicate")
    pair = bins if isinstance(bins, tuple) else (bins, bins)
    if len(pair) != 2:
        raise InputError(f"a tuple of bins needs one entry for each name, got {brief(bins)}")
    ids = [quantity.source[REPLICATE] for quantity in (x, y) if REPLICATE in quantity.source.coords]
    if len(ids) == 2 and not np.array_equal(ids[0], ids[1]):
        raise InputError(f"{x.name} and {y.name} differ in their replicates")
    is_timed = ["time" in quantity.source.coords for quantity in (x, y)]
    arrays = []
    edges = []
    for quantity, dim_bins, timed in zip((x, y), pair, is_timed, strict=True):
        source = at_times(quantity, time if timed or not any(is_timed) else None, beside=(x, y))
        array = make_room(values_of(quantity, source), (*_FIGURES, "x", "y", "x_upper", "y_upper"))
        codes, dim_edges = _binned(
            array if pool else times_apart(array),
            _JOINT_BINS if dim_bins is None else dim_bins,
            quantity.name,
        )
        arrays.append(codes)
        edges.append(dim_edges)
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
    span = pooled_times(codes)
    flat = _pooled(codes if span else codes.expand_dims("time", -1), sizes[0] * sizes[1])
    result = flat.coarsen(value=sizes[1]).construct(value=("x", "y"))
    for dim, dim_edges in zip("xy", edges, strict=True):
        result = result.assign_coords({dim: dim_edges[:-1], f"{dim}_upper": (dim, dim_edges[1:])})
    moment = {name: coord for name, coord in codes.coords.items() if not coord.dims}
    return times_restored(result.assign_coords(moment)).assign_attrs(span, x=x.name, y=y.name)


def times_apart(array: xr.DataArray) -> xr.DataArray:
    """Rename any dim of times, so that it is kept as a swept dim is, and not pooled."""
    return array.rename(time=_APART) if "time" in array.dims else array


def times_restored(result: xr.Dataset) -> xr.Dataset:
    """Undo `times_apart` in a result."""
    if _APART not in result.dims:
        return result
    return result.drop_vars("time", errors="ignore").rename({_APART: "time"})


def pooled_times(array: xr.DataArray) -> dict[str, Any]:
    """Return the attributes that tell which times are pooled, if the array has a dim of them."""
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
    """Return the distribution over `size` bins, given the bin of each replicate."""
    counts = compute(tally(codes, size + 2, "value"))[0]
    known = counts[..., :-1].sum("value")
    return _result(counts[..., :size], known, known)


def _pooled(codes: xr.DataArray, size: int) -> xr.Dataset:
    """Return the distribution over `size` bins, given the bin of each replicate at each time.

    A probability is the samples in its bin over all samples, each summed over the replicates.

    So its error is that of a ratio estimator, with a replicate as the unit.
    """
    sums = sum_over_paths(codes, partial(_sum_frequencies, size=size), (size + 1, 3))
    cells = codes.isel({REPLICATE: 0, "time": 0}, drop=True)
    frequency, squares, products = (
        xr.DataArray(sums[..., :size, term], cells.coords, (*cells.dims, "value"))
        for term in range(3)
    )
    samples, sample_squares, replicates = (
        xr.DataArray(sums[..., size, term], cells.coords, cells.dims) for term in range(3)
    )
    result = _result(frequency.astype(np.int64), samples, replicates.astype(np.int64))
    share = result["probability"]
    several = replicates.where(replicates > 1)
    scatter = (squares - 2 * share * products + share**2 * sample_squares).clip(0)
    return result.assign(sem=(scatter * several / (several - 1)) ** 0.5 / samples)


def _sum_frequencies(codes: Ints, size: int) -> Floats:
    """Return sums over the replicates, each of which has n samples, and f of them in a bin.

    For each bin they are those of f, f^2 and f n; and last those of n, n^2 and of n > 0.
    """
    _, cells, times = codes.shape
    samples = (codes <= size).sum(-1)
    ordered = np.sort(codes).ravel()
    paths = np.arange(len(ordered)) // times
    starts = run_starts(paths, ordered)
    counts = np.diff(starts, append=len(ordered))
    paths = paths[starts]
    places = paths % cells * (size + 1) + np.minimum(ordered[starts], size)
    terms = counts, counts**2, counts * samples.ravel()[paths]
    columns = [np.bincount(places, term, cells * (size + 1)) for term in terms]
    sums = np.stack(columns, -1).reshape(cells, size + 1, 3).astype(np.float64)
    sums[:, size] = np.stack([samples, samples**2, samples > 0], -1).sum(0)
    return sums


def _joint_codes(x: Ints, y: Ints, sizes: tuple[int, int]) -> Ints:
    """Return the row-major place of each pair of bins, with the two extra codes of `_binned`."""
    size = sizes[0] * sizes[1]
    unknown = (x > sizes[0]) | (y > sizes[1])
    outside = (x == sizes[0]) | (y == sizes[1])
    return np.select([unknown, outside], [size + 1, size], x * sizes[1] + y)


def _of_sketches(
    array: xr.DataArray, bins: ArrayLike | None, name: str
) -> tuple[xr.Dataset, NDArray[Any]]:
    """Return the distribution that sketches give, and the edges of its bins.

    A summary does not tell which samples belong together, so a pooled one has no `sem`.
    """
    sketch = sketch_of(array)
    cells = array.isel({REPLICATE: 0})
    edges, closed = edges_for(np.r_[sketch.bins.least, sketch.bins.most], bins, name)
    samples = replicates = xr.DataArray(sketch.known.reshape(cells.shape), cells.coords, cells.dims)
    frequency, error = (
        xr.DataArray(counts.reshape(*cells.shape, -1), cells.coords, (*cells.dims, "value"))
        for counts in sketch.histogram(edges, closed)
    )
    if "time" in cells.dims:
        frequency = frequency.sum("time")
        error = error.sum("time")
        samples = samples.sum("time")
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


def _binned(
    array: xr.DataArray, bins: ArrayLike | None, name: str
) -> tuple[xr.DataArray, NDArray[Any]]:
    """Return the place of each value's bin, lazily, and the edges of the bins.

    One past the last bin stands for a value that has none, and two past for an unknown one.
    """
    array = array.astype(np.int64 if np.can_cast(array.dtype, np.int64) else np.float64)
    if not np.ndim(bins) and array.nbytes <= BLOCK_BYTES:  # type: ignore[arg-type]
        array = in_blocks(compute(array)[0])  # or else it is read again, once the edges are known
    edges, closed = edges_for(array.data, bins, name)
    codes = array.data.map_blocks(partial(bin_codes, edges=edges, closed=closed), dtype=np.int64)
    return array.copy(deep=False, data=codes), edges


def edges_for(values: Any, bins: ArrayLike | None, name: str) -> tuple[NDArray[Any], bool]:
    """Return the edges for a NumPy or Dask array, and whether the last belongs to its bin."""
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
    """Return edges that span the blocks' extents, and whether the last belongs to its bin.

    Whole numbers get whole widths.
    """
    lows, highs, wholes = extents.reshape(-1, 3).T
    low, high = min(lows), max(highs)
    if low > high:
        raise InputError(f"no replicate has a value of {name} there")
    if all(wholes):
        span = int(high) - int(low) + 1
        default = span if span <= _MOST_SINGLE_VALUES else _DEFAULT_BINS
        width = -(-span // (number or default))  # rounded up
        steps = range(int(low), int(high) + width + 1, width)
        if max(-steps[0], steps[-1]) < (2**63 if dtype.kind == "i" else 2**53):
            return np.array([*steps], np.int64), False
    edges = np.unique(np.linspace(float(low), float(high), (number or _DEFAULT_BINS) + 1))
    if len(edges) == 1:
        edges = np.append(edges, max(edges[0] + 1, np.nextafter(edges[0], np.inf)))
    return edges, True


def _extent(block: NDArray[Any]) -> NDArray[Any]:
    """Return a block's least and greatest finite value, and whether all those are whole."""
    finite = block[np.isfinite(block)]
    ends = (finite.min().item(), finite.max().item()) if len(finite) else (np.inf, -np.inf)
    extent = np.array([*ends, (finite % 1 == 0).all()], object)
    return extent.reshape((1,) * (block.ndim - 1) + (3,))


def bin_codes(block: NDArray[Any], edges: NDArray[Any], closed: bool) -> Ints:
    """Return the place of each value's bin, as `_binned` describes it."""
    size = len(edges) - 1
    codes = edges.searchsorted(block, side="right") - 1
    codes = np.where(closed & (block == edges[-1]), size - 1, np.where(codes < 0, size, codes))
    return np.where(np.isnan(block), size + 1, codes)
