"""Filtered means, and quantiles by narrowing histograms, which cost less than a sort."""

import math

from gillespie_dask.engines.compiled.filtering.structures import Filters
from gillespie_dask.jit.units import export, jit

BIN_CELLS = 6  # the count, the least and the greatest value, in each of two histograms


@export
def summarise(filters: Filters, cell: int, total: float) -> None:
    """Write the weighted mean and the quantiles of each name, at one time of one filter.

    The quantiles are those of the particles as they will be resampled.
    """
    size = filters.particles
    values = filters.values
    for name in range(filters.name_count):
        first = name * size
        weighted = 0.0
        low = math.inf
        high = -math.inf
        for particle in range(size):
            weight = filters.weights[particle]
            value = values[first + particle]
            if weight > 0:
                weighted += weight * value
                low = min(low, value)
                high = max(high, value)
        place = cell * filters.name_count + name
        filters.out.filtered_mean[place] = weighted / total
        if math.isfinite(weighted):
            _fill_bins(filters, 0, first, low, high)
            for level in range(filters.level_count):
                rank = float(math.ceil(filters.levels[level] * size))
                quantile = _ranked(filters, first, rank)
                filters.out.filtered_quantiles[place * filters.level_count + level] = quantile


@jit
def _ranked(filters: Filters, first: int, rank: float) -> float:
    """Return the value of this rank.

    Its bin is divided, in a second histogram, until it holds only one value.
    """
    bins = filters.bins
    at = 0
    while True:
        while bins[at] < rank:
            rank -= bins[at]
            at += 3
        low, high = bins[at + 1], bins[at + 2]
        if low == high:
            return float(low)
        at = 3 * filters.bin_count
        _fill_bins(filters, at, first, low, high)


@jit
def _fill_bins(filters: Filters, start: int, first: int, low: float, high: float) -> None:
    """Make a histogram at `start` of the values from `low` to `high`, counted by offspring."""
    bins = filters.bins
    last = filters.bin_count - 1
    for at in range(start, start + 3 * filters.bin_count, 3):
        bins[at] = 0.0
        bins[at + 1] = math.inf
        bins[at + 2] = -math.inf
    half = 0.5 if high - low == math.inf else 1.0
    width = max(half * high - half * low, 5e-324)
    for particle in range(filters.particles):
        value = filters.values[first + particle]
        if (low <= value) & (value <= high):
            at = start + 3 * int((half * value - half * low) / width * last)
            bins[at] += filters.offspring[particle]
            bins[at + 1] = min(bins[at + 1], value)
            bins[at + 2] = max(bins[at + 2], value)
