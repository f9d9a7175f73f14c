"""Predicted bands, and where each datum lies in its prediction.

A posterior's draws have seen all the data, so plain pooling would let each band see its own datum
through the parameters. At each time the draws are therefore weighted by one over that time's term
of their likelihood, as in leave-one-out cross-validation (Gelfand, Dey and Chang, 1992). In a
panel, or under `blocks=`, that is the term of the name's own unit or block.
"""

import math
import warnings
from functools import partial

import numpy as np
import xarray as xr

from gillespie_dask.analysis.lookup.selection import Names, Total
from gillespie_dask.analysis.statistics.summary import NAME
from gillespie_dask.distributions.streams import mixed
from gillespie_dask.inference.results.choice import Choice
from gillespie_dask.inference.results.histories.coverage import PIT_BOUNDS, with_pit
from gillespie_dask.inference.results.histories.pools import Figures, Pool
from gillespie_dask.inference.results.histories.watching import SEEN, Predicting, Prediction
from gillespie_dask.typedefs import Floats

LEFT_OUT = "left_out"
_POOLED_VALUES = 4000  # for each time and name, from all the draws together
_LEAST_EFFECTIVE_SHARE = 0.2
_POWERS = np.linspace(1, 0, 21)


def predicted(pool: Pool, names: Names, total: Total, levels: Floats) -> xr.Dataset:
    """Return the bands given the data before each time."""
    choice = Choice.of(pool.filters, names, total)
    at_point = _of_draws if pool.is_posterior else _of_filters
    by_point = [at_point(pool, choice, point, levels) for point in pool.points()]
    bands = pool.bands(choice, levels, by_point, pool.source([pool.size]))
    return with_pit(bands, pool.log_likelihoods, pool.particles)


def _predictions(
    pool: Pool, choice: Choice, point: tuple[int, ...], levels: Floats
) -> tuple[Prediction, dict[str, Floats]]:
    """Return all the filters' predictions, stacked, and their results. Each has a row of levels."""
    new_watcher = partial(Predicting, choice.data_tables(), levels)
    results = pool.watch(choice, point, np.arange(pool.size), new_watcher)
    return Prediction._make(map(np.stack, zip(*results.pop(SEEN), strict=True))), results


def _as_figures(mean: Floats, quantiles: Floats, bounds: Floats) -> Figures:
    return {
        "mean": (("time", NAME), mean),
        "quantiles": (("time", NAME, "quantile"), quantiles),
        PIT_BOUNDS[0]: (("time", NAME), bounds[..., 0]),
        PIT_BOUNDS[1]: (("time", NAME), bounds[..., 1]),
    }


def _of_filters(pool: Pool, choice: Choice, point: tuple[int, ...], levels: Floats) -> Figures:
    """Return the figures of filters with the same inputs, which are averaged."""
    each, results = _predictions(pool, choice, point, np.tile(levels, (pool.size, 1)))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # if all have failed
        averaged = [np.nanmean(array, axis=0) for array in (each.mean, each.quantiles, each.bounds)]
    return {**_as_figures(*averaged), "failed_at": ((), np.fmin.reduce(results["failed_at"]))}


def _of_draws(pool: Pool, choice: Choice, point: tuple[int, ...], levels: Floats) -> Figures:
    """Return the figures of the mixture of the draws' predictions, less each time's own term.

    A few quantiles stand for each draw's particles. Their levels are staggered between the draws,
    so that together they reach far into the tails.
    """
    count = math.ceil(_POOLED_VALUES / pool.size)
    offsets = (mixed(pool.keys).argsort() + 0.5) / pool.size
    each, _ = _predictions(pool, choice, point, (np.arange(count) + offsets[:, None]) / count)
    weights, powers = _weights_without(each.log_terms)
    quantiles = np.empty((*each.mean.shape[1:], len(levels)))
    for step in range(len(quantiles)):
        values = each.quantiles[:, step].swapaxes(0, 1).reshape(len(choice.labels), -1)
        of_values = weights[:, step].T.repeat(count, axis=1)
        quantiles[step] = np.quantile(
            values, levels, axis=1, weights=of_values, method="inverted_cdf"
        ).T
    mean = (weights * each.mean).sum(axis=0)
    quantiles[np.isnan(mean)] = np.nan
    bounds = (weights[..., None] * each.bounds).sum(axis=0).clip(0, 1)
    return {**_as_figures(mean, quantiles, bounds), LEFT_OUT: (("time", NAME), powers)}


def _weights_without(log_terms: Floats) -> tuple[Floats, Floats]:
    """Return weights that take a power of each term out, with the draws first, and the powers.

    A power is 1, unless the datum sways the parameters so much that few draws would be left.
    """
    log_weights = log_terms.min(axis=0) - log_terms
    enough = _LEAST_EFFECTIVE_SHARE * len(log_terms)
    powers = np.full(log_terms.shape[1:], np.nan)
    for power in _POWERS:
        weights = np.exp(power * log_weights)
        effective = weights.sum(axis=0) ** 2 / (weights**2).sum(axis=0)
        powers[np.isnan(powers) & (effective >= enough)] = power
    weights = np.exp(powers * log_weights)
    return weights / weights.sum(axis=0), powers
