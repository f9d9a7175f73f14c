"""The autocorrelation of a stationary process, with an error from the scatter of its replicates.

Deviations are from the mean of all the replicates: each path's own mean would bias a short one.
"""

from functools import partial

import numpy as np
import xarray as xr

from gillespie_dask.analysis.blocks import compute, sum_over_paths
from gillespie_dask.analysis.confidence import check_confidence, t_quantile
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.selection import Times, at_times, make_room, values_of
from gillespie_dask.analysis.lookup.sketched import holds_sketches, unanswerable
from gillespie_dask.arguments import finite
from gillespie_dask.dates import in_days
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.errors import InputError
from gillespie_dask.typedefs import REPLICATE, Floats

_RESULT_NAMES = ("lag", "autocorrelation", "sem", "lower", "upper", "replicates")
_TERMS = 5  # for each replicate and lag: see `_sum_products`


def autocorrelation(
    quantity: Quantity, time: Times, max_lag: float | None, confidence: float
) -> xr.Dataset:
    """Estimate the quantity's autocorrelation at each lag, with its error and its interval."""
    if holds_sketches(quantity.source):
        raise unanswerable("which values belong to the same replicate")
    check_confidence(confidence)
    source = at_times(quantity, slice(None) if time is None else time)
    array = make_room(values_of(quantity, source), _RESULT_NAMES).astype(np.float64)
    lags = _lags(np.atleast_1d(array["time"]), in_days(max_lag, calendar_in(array)))
    within = [REPLICATE, "time"]
    mean, varies = compute(
        array.sum(within) / array.count(within).clip(1),
        array.fillna(np.inf).min(within) < array.fillna(-np.inf).max(within),
    )
    reduce = partial(_sum_products, lags=len(lags))
    products = sum_over_paths(array - mean, reduce, (len(lags), _TERMS, _TERMS))
    lagged, pairs, squares, samples, replicates = np.moveaxis(products[..., -1], -1, 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        pairs = np.where((pairs > 0) & varies.to_numpy()[..., None], pairs, np.nan)
        covariance = lagged / pairs
        variance = squares / samples
        estimate = covariance / variance
        # The delta method: how far a replicate's terms move the estimate.
        slopes = [1 / pairs, -covariance / pairs, -estimate / samples, covariance / samples]
        weights = np.stack(slopes, -1) / variance[..., None]
        scatter = np.einsum("...i,...ij,...j", weights, products[..., :-1, :-1], weights).clip(0)
        sem = np.sqrt(scatter * replicates / np.where(replicates > 1, replicates - 1, np.nan))
    margin = sem * t_quantile(confidence, replicates)
    figures = {
        "autocorrelation": estimate,
        "sem": sem,
        "lower": estimate - margin,
        "upper": estimate + margin,
    }
    variables = {name: ((*mean.dims, "lag"), values) for name, values in figures.items()}
    result = xr.Dataset(variables, mean.coords).assign_coords(lag=lags)
    result["replicates"] = mean.dims, replicates[..., 0].astype(np.int64)
    return result.assign_attrs(name=quantity.name, confidence=confidence)


def _lags(times: Floats, max_lag: float | None) -> Floats:
    """Return the multiples of the output step from 0 up to `max_lag`."""
    steps = np.diff(times)
    if not len(steps) or not np.allclose(steps, steps[0], rtol=1e-6, atol=0):
        raise InputError("an autocorrelation needs two or more evenly spaced output times")
    span = float(times[-1] - times[0])
    step = span / len(steps)
    longest = max(span / 2, step) if max_lag is None else finite(max_lag, "max_lag")
    if not step * (1 - 1e-6) <= longest <= span * (1 + 1e-9):
        raise InputError(
            f"give max_lag= in units of time, not of output steps: from the step, {step:g}, to "
            f"the span of the times, {span:g}; got {longest:g}"
        )
    return step * np.arange(int(longest / step + 1e-6) + 1, dtype=np.float64)


def _sum_products(deviations: Floats, lags: int) -> Floats:
    """Return, for each cell and lag, a table of term i times term j summed over the replicates.

    A replicate's terms are the sum of its lagged products, their number, the same two at lag 0, and
    1 if it has any sample. So the last column holds the plain sums of the terms.
    """
    is_known = ~np.isnan(deviations)
    sums = np.zeros((deviations.shape[1], lags, _TERMS, _TERMS))
    for rows in np.array_split(np.arange(len(deviations)), min(8, len(deviations))):  # for memory
        lagged = _lagged_sums(np.where(is_known[rows], deviations[rows], 0), lags)
        pairs = np.rint(_lagged_sums(is_known[rows].astype(np.float64), lags))
        columns = lagged, pairs, lagged[..., :1], pairs[..., :1], pairs[..., :1] > 0
        terms = np.stack(np.broadcast_arrays(*columns), -1).transpose(1, 2, 0, 3)
        sums += terms.swapaxes(-1, -2) @ terms
    return sums


def _lagged_sums(series: Floats, lags: int) -> Floats:
    """Return the sum of x[t] * x[t + lag] along the last dim for each lag, by Fourier transform."""
    from scipy import fft

    length = fft.next_fast_len(series.shape[-1] + lags, real=True)
    sums: Floats = fft.irfft(abs(fft.rfft(series, length)) ** 2, length)[..., :lags]
    return sums
