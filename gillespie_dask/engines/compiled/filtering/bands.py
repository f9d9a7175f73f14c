"""Filtered means, and quantiles by narrowing histograms, which cost less than a sort."""

import math

from gillespie_dask.engines.compiled.filtering.structures import Filters
from gillespie_dask.jit.units import export, jit

BIN_CELLS = 6  # the count, the least and the greatest value, in each of two histograms


@export
def summarise(filters: Filters, cell: int, total: float) -> None:
    """The quantiles are those of the particles as they will be resampled."""
    size, values = filters.particles, filters.values
    for name in range(filters.name_count):
        first, weighted, low, high = name * size, 0.0, math.inf, -math.inf
        for particle in range(size):
            weight, value = filters.weights[particle], values[first + particle]
            if weight > 0:
                weighted, low, high = weighted + weight * value, min(low, value), max(high, value)
        place = cell * filters.name_count + name
        filters.out.filtered_mean[place] = weighted / total
        if math.isfinite(weighted):
            _fill_bins(filters, 0, first, low, high)
            for level in range(filters.level_count):
                rank = float(math.ceil(filters.levels[level] * size))
                filters.out.filtered_quantiles[place * filters.level_count + level] = _ranked(
                    filters, first, rank
                )


@jit
def _ranked(filters: Filters, first: int, rank: float) -> float:
    """The value of this rank. Its bin is divided, in a second histogram, until it holds one."""
    bins, at = filters.bins, 0
    while True:
        while bins[at] < rank:
            rank, at = rank - bins[at], at + 3
        low, high = bins[at + 1], bins[at + 2]
        if low == high:
            return float(low)
        at = 3 * filters.bin_count
        _fill_bins(filters, at, first, low, high)


@jit
def _fill_bins(filters: Filters, start: int, first: int, low: float, high: float) -> None:
    bins, last = filters.bins, filters.bin_count - 1
    for at in range(start, start + 3 * filters.bin_count, 3):
        bins[at], bins[at + 1], bins[at + 2] = 0.0, math.inf, -math.inf
    half = 0.5 if high - low == math.inf else 1.0
    width = max(half * high - half * low, 5e-324)
    for particle in range(filters.particles):
        value = filters.values[first + particle]
        if (low <= value) & (value <= high):
            at = start + 3 * int((half * value - half * low) / width * last)
            bins[at] += filters.offspring[particle]
            bins[at + 1], bins[at + 2] = min(bins[at + 1], value), max(bins[at + 2], value)
