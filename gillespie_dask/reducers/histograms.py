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
_MOST_IN_A_BINNING = 2**14
_BIN_BYTES = 24
_SIGN = np.uint64(2**63)
_ROWS = 256  # taken together, so that both they and a binning's bins stay in the cache


class Binnings(NamedTuple):
    """The bins of one pass over the values.

    A binning spreads the values of one cell that lie within its limits over a run of equal bins.
    Each field has an entry for each binning.
    """

    cells: Ints
    limits: NDArray[Any]  # (binning, 2)
    origins: NDArray[Any]  # the first bin also takes what is less, and the last what is more
    scales: Floats  # bins for each unit
    starts: Ints  # the first bin of each binning, and last the number of bins


class Histogram(NamedTuple):
    """The count, and the least and greatest value, of each bin."""

    counts: Ints
    extremes: NDArray[Any]  # (bin, 2)


class Survey(NamedTuple):
    """The moments and the histogram that the first pass finds."""

    moments: Moments
    histogram: Histogram


def settle_ranks(
    survey: Survey, ranks: Ints, rebin: Callable[[Binnings], Histogram]
) -> NDArray[Any]:
    """Return the value at each (cell, rank), where rank 0 is the least value of its cell.

    A cell without values gets its `low`.

    `rebin` makes a further pass: it merges `bin_keys` of every block.
    """
    known = survey.moments.known
    values = np.repeat(survey.moments.low, ranks.shape[1])
    unsettled = np.flatnonzero(np.repeat(known > 0, ranks.shape[1]))
    cells = unsettled // ranks.shape[1]
    histogram = survey.histogram._replace(extremes=_to_keys(survey.histogram.extremes))
    places = (known.cumsum() - known)[cells] + ranks.ravel()[unsettled]
    while True:
        ends = histogram.counts.cumsum()
        bins = ends.searchsorted(places, side="right")
        counts = histogram.counts[bins]
        least, most = histogram.extremes[bins].T
        rank_in_bin = places - (ends[bins] - counts)
        settled = (least == most) | (rank_in_bin == 0) | (rank_in_bin == counts - 1)
        values[unsettled[settled]] = _from_keys(
            np.where(rank_in_bin, most, least)[settled], values.dtype
        )
        if settled.all():
            return values.reshape(ranks.shape)
        unsettled = unsettled[~settled]
        cells = cells[~settled]
        bins = bins[~settled]
        rank_in_bin = rank_in_bin[~settled]
        bins, firsts, binning_of = np.unique(bins, return_index=True, return_inverse=True)
        counts = histogram.counts[bins]
        binnings = _finer_binnings(
            cells[firsts], histogram.extremes[bins], counts, _budget(len(known))
        )
        places = (counts.cumsum() - counts)[binning_of] + rank_in_bin
        histogram = rebin(binnings)


def first_binnings(pilot: NDArray[Any]) -> Binnings:
    """Return bins over the range of a sample and a margin. A poor guess only costs another pass."""
    finite = np.where(np.isfinite(pilot), pilot, np.nan) if pilot.dtype.kind == "f" else pilot
    low, high = (np.nan_to_num(extreme.reduce(finite)) for extreme in (np.fmin, np.fmax))
    is_whole = (np.isnan(finite) | (finite == np.floor(finite))).all(0)
    with np.errstate(over="ignore"):
        span = np.minimum((high - low).astype(np.float64), 1e300)
    margin = np.where(is_whole, span // 4 + 4, span / 4)
    origins = low - np.minimum(margin, np.maximum(low, 0)).astype(pilot.dtype)
    width = np.maximum((low - origins) + span + margin + is_whole, 1e-300)
    sizes = _share_out(np.where(is_whole, width, np.inf), _budget(len(low)))
    limits = np.tile(_range_of(pilot.dtype), (len(low), 1))
    return Binnings(np.arange(len(low)), limits, origins, sizes / width, _starts(sizes))


def _finer_binnings(cells: Ints, limits: NDArray[np.uint64], counts: Ints, budget: int) -> Binnings:
    """Return a binning over the keys in each bin that still holds an unsettled rank."""
    width = (limits[:, 1] - limits[:, 0]).astype(np.float64) + 1
    sizes = _share_out(np.minimum(width, 16 * counts), budget)
    return Binnings(cells, limits, limits[:, 0].copy(), sizes / width, _starts(sizes))


def _budget(cells: int) -> int:
    """Return how many bins so many cells share in one pass."""
    return max(BINS, _BINS_PER_CELL * cells)


def _share_out(wishes: Floats, budget: int) -> Ints:
    """Return how many bins each binning gets: those it wishes for, with the largest cut to fit."""
    most = _MOST_IN_A_BINNING
    while most > 2 and np.minimum(wishes, most).sum() > budget:
        most = most * 3 // 4
    return wishes.clip(2, most).astype(np.int64)


def _starts(sizes: Ints) -> Ints:
    return np.concatenate([[0], sizes.cumsum()])


def histogram_bytes(binnings: Binnings) -> int:
    """Return the size of the histogram that these binnings give."""
    return int(binnings.starts[-1]) * _BIN_BYTES


def _range_of(dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind == "f":
        return np.array([-np.inf, np.inf])
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)


def _to_keys(values: NDArray[Any]) -> NDArray[np.uint64]:
    """Return integer keys in the order of the values. Bins of keys settle a float in few passes."""
    bits: NDArray[np.uint64] = (values + 0).view(np.uint64)  # the sum turns -0.0 into 0.0
    if values.dtype.kind == "f":
        return np.where(bits >= _SIGN, ~bits, bits ^ _SIGN)
    return bits ^ _SIGN


def _from_keys(keys: NDArray[np.uint64], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return the values that `_to_keys` turned into these keys."""
    bits = np.where(keys >= _SIGN, keys ^ _SIGN, ~keys) if dtype.kind == "f" else keys ^ _SIGN
    return bits.view(dtype)


def _bin(binnings: Binnings, block: NDArray[Any]) -> Histogram:
    size = binnings.starts[-1]
    extremes = np.tile(_range_of(block.dtype)[::-1], (size, 1))
    histogram = Histogram(np.zeros(size, np.int64), extremes)
    _compiled_fill_bins(block, *binnings, *histogram)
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
    """Sort into each binning's bins the values of its cell that lie within its limits."""
    for top in range(0, block.shape[0], _ROWS):
        bottom = min(top + _ROWS, block.shape[0])
        for binning in range(len(cells)):
            cell = cells[binning]
            origin = origins[binning]
            scale = scales[binning]
            least = limits[binning, 0]
            most = limits[binning, 1]
            start = starts[binning]
            last = float(starts[binning + 1] - starts[binning] - 1)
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


def bin_keys(binnings: Binnings, block: NDArray[Any]) -> Histogram:
    """Return the histogram of a block's keys, for a pass after the first."""
    return _bin(binnings, _to_keys(block))


def survey_block(binnings: Binnings, block: NDArray[Any]) -> Survey:
    """Return what the first pass finds in one (replicate, cell) block."""
    return Survey(moments_of(block), _bin(binnings, block))


def merge_histograms(*parts: Histogram) -> Histogram:
    """Return the histogram of the values of all the parts, which have the same bins."""
    least = reduce(np.minimum, (part.extremes[:, 0] for part in parts))
    most = reduce(np.maximum, (part.extremes[:, 1] for part in parts))
    return Histogram(reduce(np.add, (part.counts for part in parts)), np.stack([least, most], 1))


def merge_surveys(*parts: Survey) -> Survey:
    """Return the survey of the values of all the parts."""
    moments, histograms = zip(*parts, strict=True)
    return Survey(merge_moments([*moments]), merge_histograms(*histograms))
