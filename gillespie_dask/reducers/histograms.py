"""Exact order statistics in bounded memory, from histograms that merge across blocks.

A bin keeps its count and its least and greatest value. A rank is settled once it is the first or
the last of its bin, or the bin holds a single value. Counts with a modest range get a bin for
each value, and take one pass. Any other rank gets finer bins between those two values in a
further pass, until it is settled.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from gillespie_dask.reducers.moments import Moments, merge_moments, moments_of
from gillespie_dask.typedefs import Floats, Ints

BINS = 2**19  # shared by the cells of one pass, unless they are many
_BINS_PER_CELL = 32
_MOST_IN_A_WINDOW = 2**14
_BIN_BYTES = 24
_SIGN = np.uint64(2**63)
_ROWS = 256  # taken together, so that both they and a window's bins stay in the cache


class Windows(NamedTuple):
    """Each spreads the values of one cell that lie within its limits over a run of bins."""

    cells: Ints
    limits: NDArray[Any]  # (window, 2)
    origins: NDArray[Any]  # the first bin also takes what is less, and the last what is more
    scales: Floats  # bins for each unit
    starts: Ints  # (window + 1,)


class Histogram(NamedTuple):
    counts: Ints
    extremes: NDArray[Any]  # (bin, 2)


class Survey(NamedTuple):
    """What the first pass finds."""

    moments: Moments
    histogram: Histogram


def settle_ranks(first: Survey, ranks: Ints, rebin: Callable[[Windows], Histogram]) -> NDArray[Any]:
    """The values at (cell, rank) in ascending order. A cell without any gets its `low`.

    `rebin` makes a further pass: it merges `bin_keys` of every block.
    """
    known, found = first.moments.known, np.repeat(first.moments.low, ranks.shape[1])
    open_ = np.flatnonzero(np.repeat(known > 0, ranks.shape[1]))
    cells = open_ // ranks.shape[1]
    histogram = first.histogram._replace(extremes=_to_keys(first.histogram.extremes))
    places = (known.cumsum() - known)[cells] + ranks.ravel()[open_]
    while True:
        ends = histogram.counts.cumsum()
        bins = ends.searchsorted(places, side="right")
        counts, (least, most) = histogram.counts[bins], histogram.extremes[bins].T
        within = places - (ends[bins] - counts)
        settled = (least == most) | (within == 0) | (within == counts - 1)
        found[open_[settled]] = _from_keys(np.where(within, most, least)[settled], found.dtype)
        if settled.all():
            return found.reshape(ranks.shape)
        open_, cells, bins, within = (part[~settled] for part in (open_, cells, bins, within))
        bins, firsts, window_of = np.unique(bins, return_index=True, return_inverse=True)
        counts = histogram.counts[bins]
        windows = _finer_windows(
            cells[firsts], histogram.extremes[bins], counts, _budget(len(known))
        )
        places = (counts.cumsum() - counts)[window_of] + within
        histogram = rebin(windows)


def first_windows(pilot: NDArray[Any]) -> Windows:
    """Bins over the range of a sample and a margin. A poor guess only costs another pass."""
    finite = np.where(np.isfinite(pilot), pilot, np.nan) if pilot.dtype.kind == "f" else pilot
    low, high = (np.nan_to_num(extreme.reduce(finite)) for extreme in (np.fmin, np.fmax))
    whole = (np.isnan(finite) | (finite == np.floor(finite))).all(0)
    with np.errstate(over="ignore"):
        span = np.minimum((high - low).astype(np.float64), 1e300)
    margin = np.where(whole, span // 4 + 4, span / 4)
    origins = low - np.minimum(margin, np.maximum(low, 0)).astype(pilot.dtype)
    width = np.maximum((low - origins) + span + margin + whole, 1e-300)
    sizes = _share_out(np.where(whole, width, np.inf), _budget(len(low)))
    limits = np.tile(_range_of(pilot.dtype), (len(low), 1))
    return Windows(np.arange(len(low)), limits, origins, sizes / width, _starts(sizes))


def _finer_windows(cells: Ints, limits: NDArray[np.uint64], counts: Ints, budget: int) -> Windows:
    width = (limits[:, 1] - limits[:, 0]).astype(np.float64) + 1
    sizes = _share_out(np.minimum(width, 16 * counts), budget)
    return Windows(cells, limits, limits[:, 0].copy(), sizes / width, _starts(sizes))


def _budget(cells: int) -> int:
    return max(BINS, _BINS_PER_CELL * cells)


def _share_out(wishes: Floats, budget: int) -> Ints:
    """How many bins each window gets: those it wishes for, with the largest cut to fit."""
    most = _MOST_IN_A_WINDOW
    while most > 2 and np.minimum(wishes, most).sum() > budget:
        most = most * 3 // 4
    return wishes.clip(2, most).astype(np.int64)


def _starts(sizes: Ints) -> Ints:
    return np.concatenate([[0], sizes.cumsum()])


def histogram_bytes(windows: Windows) -> int:
    return int(windows.starts[-1]) * _BIN_BYTES


def _range_of(dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "f":
        return np.array([-np.inf, np.inf])
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)


def _to_keys(values: NDArray[Any]) -> NDArray[np.uint64]:
    """Integers in the same order. Bins over these settle any float in a few passes."""
    bits: NDArray[np.uint64] = (values + 0).view(np.uint64)  # the sum turns -0.0 into 0.0
    return (
        np.where(bits >= _SIGN, ~bits, bits ^ _SIGN) if values.dtype.kind == "f" else bits ^ _SIGN
    )


def _from_keys(keys: NDArray[np.uint64], dtype: np.dtype[Any]) -> NDArray[Any]:
    bits = np.where(keys >= _SIGN, keys ^ _SIGN, ~keys) if dtype.kind == "f" else keys ^ _SIGN
    return bits.view(dtype)


def _bin(windows: Windows, block: NDArray[Any]) -> Histogram:
    size = windows.starts[-1]
    extremes = np.tile(_range_of(block.dtype)[::-1], (size, 1))
    histogram = Histogram(np.zeros(size, np.int64), extremes)
    _compiled_fill_bins(block, *windows, *histogram)
    return histogram


def _fill_bins(
    block: NDArray[Any],
    cells: Ints,
    limits: NDArray[Any],
    origins: NDArray[Any],
    scales: Floats,
    starts: Ints,
    counts: Ints,
    extremes: NDArray[Any],
) -> None:
    """Window w sorts the values of its cell that lie within its limits into its own bins."""
    for top in range(0, block.shape[0], _ROWS):
        bottom = min(top + _ROWS, block.shape[0])
        for window in range(len(cells)):
            cell, origin, scale = cells[window], origins[window], scales[window]
            least, most = limits[window, 0], limits[window, 1]
            start, last = starts[window], float(starts[window + 1] - starts[window] - 1)
            for row in range(top, bottom):
                value = block[row, cell]
                if least <= value <= most:
                    offset = (value - origin) * scale if value > origin else 0.0
                    place = np.uint64(start + np.int64(offset if offset < last else last))
                    counts[place] += 1
                    if value < extremes[place, 0]:
                        extremes[place, 0] = value
                    if value > extremes[place, 1]:
                        extremes[place, 1] = value


_compiled_fill_bins: Any = numba.njit(nogil=True, error_model="numpy")(_fill_bins)


def bin_keys(windows: Windows, block: NDArray[Any]) -> Histogram:
    return _bin(windows, _to_keys(block))


def survey_block(windows: Windows, block: NDArray[Any]) -> Survey:
    return Survey(moments_of(block), _bin(windows, block))


def merge_histograms(*parts: Histogram) -> Histogram:
    least = reduce(np.minimum, (part.extremes[:, 0] for part in parts))
    most = reduce(np.maximum, (part.extremes[:, 1] for part in parts))
    return Histogram(reduce(np.add, (part.counts for part in parts)), np.stack([least, most], 1))


def merge_surveys(*parts: Survey) -> Survey:
    moments, histograms = zip(*parts, strict=True)
    return Survey(merge_moments([*moments]), merge_histograms(*histograms))
