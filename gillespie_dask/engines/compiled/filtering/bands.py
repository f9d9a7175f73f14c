"""Filtered and predicted bands, with quantiles by narrowing histograms, which beats a sort."""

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


@export
def predict(filters: Filters, cell: int) -> None:
    """Write what each observation's reports predict, as problem/results/predictions.py does."""
    size = filters.particles
    out = filters.out
    width = filters.observation_count
    for column in range(width):
        first = (filters.name_count - filters.total_count - width + column) * size
        least = most = filters.observed[filters.step * width + column]
        if filters.has_limits and filters.is_limit[filters.step * width + column]:
            least = 0.0
            most -= 1
        count = below = not_above = 0
        total = 0.0
        low = math.inf
        high = -math.inf
        for particle in range(size):
            value = filters.values[first + particle]
            counts = not (filters.is_dropped[particle] or math.isnan(value))
            filters.offspring[particle] = counts  # by which the histograms go
            if counts:
                count += 1
                total += value
                below += value < least
                not_above += value <= most
                low = min(low, value)
                high = max(high, value)
        if not count:
            continue
        place = cell * width + column
        out.predicted_mean[place] = total / count
        if not math.isnan(most):
            out.pit_lower[place] = below / count
            out.pit_upper[place] = not_above / count
        if math.isfinite(total):
            _fill_bins(filters, 0, first, low, high)
            for level in range(filters.level_count):
                quantile = _ranked(filters, first, float(math.ceil(filters.levels[level] * count)))
                out.predicted_quantiles[place * filters.level_count + level] = quantile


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
