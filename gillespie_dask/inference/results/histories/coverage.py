"""How the data lie in their predictions: the probability integral transform, and coverage.

A count takes up a stretch of its prediction's probability, from the chance of a lower count to
that of one no higher. Its `pit` is a random point of that stretch, and so is uniform if the model
is right (Smith, 1985). Coverage needs no such draw: a count is within a band by the share of its
stretch that is (Czado, Gneiting and Held, 2009).
"""

import math
import zlib

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy import special

from gillespie_dask.analysis.statistics.summary import NAME
from gillespie_dask.distributions.streams import mixed
from gillespie_dask.model.display import counted
from gillespie_dask.typedefs import REPLICATE, Floats, Ints

PIT = "pit"
PIT_BOUNDS = ("pit_lower", "pit_upper")
_BANDS = (0.5, 0.95)
_RARE = 0.01  # a sound model gives each remark with no more than this chance
_TOLERATED_MISSES = 1.5  # times as many as there should be, on a series long enough to tell
_TOLERATED_CORRELATION = 0.2


def with_pit(bands: xr.Dataset, log_likelihoods: xr.DataArray, particles: int) -> xr.Dataset:
    """Add `pit` to bands that have its bounds, given the `log_likelihoods` of their filters.

    The datum is ranked among the simulated reports as one of them, so `pit` is never 0 or 1. The
    random point follows from the name, the time and the first filter's likelihood, so it is new
    for other data or another seed, and the same after a selection.
    """
    lower, upper = (bands[name] for name in PIT_BOUNDS)
    reports = particles * log_likelihoods.sizes[REPLICATE]
    others = [dim for dim in log_likelihoods.dims if dim not in lower.dims]
    first = log_likelihoods.isel(dict.fromkeys(others, 0))
    names = xr.DataArray([zlib.crc32(name.encode()) for name in bands[NAME].to_numpy()], dims=NAME)
    words = np.zeros(lower.shape, np.uint64)
    for key in (first, bands["time"], names):
        spread = (xr.zeros_like(lower.variable) + key.variable).to_numpy()
        words = mixed(words ^ spread.view(np.uint64))
    uniforms = ((words >> np.uint64(12)) + 0.5) * 2.0**-52
    rank = reports * lower + (reports * (upper - lower) + 1) * uniforms
    return bands.assign({PIT: rank / (reports + 1)})


def coverage_lines(*predictions: xr.Dataset) -> list[str]:
    """Say how often some predicted bands cover the data, and then whatever is amiss.

    There is nothing to say of a sweep, whose points predict the same data in several ways.
    """
    if any(bands[PIT].ndim > 2 for bands in predictions):
        return []
    lower, upper, pit = (
        np.concatenate([_in_a_row(bands[name]) for bands in predictions])
        for name in (*PIT_BOUNDS, PIT)
    )
    series = np.concatenate([_first_times(bands[PIT]) for bands in predictions]).cumsum()
    is_known = ~np.isnan(pit)
    count = int(is_known.sum())
    if not count:
        return []
    inner, outer = (_share_within(lower[is_known], upper[is_known], band) for band in _BANDS)
    values = counted(count, "value")
    lines = [f"Of {values}, the 50% bands cover {inner:.0%} and the 95% bands {outer:.0%}"]
    faults = []
    if _misses_too_often(outer, _BANDS[1], count) or _misses_too_often(inner, _BANDS[0], count):
        faults.append("They miss too often")
    elif _misses_too_often(1 - inner, 1 - _BANDS[0], count):
        faults.append("They are too wide")
    correlation, pairs = _serial_correlation(pit[is_known], series[is_known])
    if correlation > max(_TOLERATED_CORRELATION, -special.ndtri(_RARE) / math.sqrt(pairs or 1)):
        faults.append(f"Their errors come in runs, with a correlation of {correlation:.2f}")
    return [*lines, *faults]


def _in_a_row(values: xr.DataArray) -> Floats:
    """Return the values of one name after another, each in the order of time."""
    return values.sortby("time").transpose(NAME, "time").to_numpy().ravel()


def _first_times(values: xr.DataArray) -> NDArray[np.bool_]:
    """Return which of the values in a row begin a name's series."""
    is_first: NDArray[np.bool_] = np.arange(values.size) % values.sizes["time"] == 0
    return is_first


def _share_within(lower: Floats, upper: Floats, band: float) -> float:
    """Return the mean share of each datum's stretch of probability that a central band holds."""
    low, high = (1 - band) / 2, (1 + band) / 2
    widths = upper - lower
    overlaps = (np.minimum(upper, high) - np.maximum(lower, low)).clip(min=0)
    is_within = ((low <= lower) & (lower <= high)).astype(float)
    return float(np.divide(overlaps, widths, out=is_within, where=widths > 0).mean())


def _misses_too_often(share: float, due: float, count: int) -> bool:
    """Return True if the share of hits is well below what is due, and beyond chance."""
    is_far = 1 - share > _TOLERATED_MISSES * (1 - due)
    return is_far and bool(special.bdtr(round(share * count), count, due) < _RARE)


def _serial_correlation(pit: Floats, series: Ints) -> tuple[float, int]:
    """Return how each error goes with the next of the same `series`, and in how many pairs.

    The errors are normal scores, whose mean should be 0, so a steady bias counts too.
    """
    scores = special.ndtri(pit)
    is_pair = series[1:] == series[:-1]
    earlier, later = scores[:-1][is_pair], scores[1:][is_pair]
    if not len(earlier):
        return 0.0, 0
    return float(earlier @ later / math.sqrt((earlier @ earlier) * (later @ later))), len(earlier)
