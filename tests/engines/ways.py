"""The ways in which a model can be run, and a check of moments in standard errors."""

import numpy as np
import pytest

import gillespie_dask as gd
from gillespie_dask.engines.independence import has_smooth_rates
from gillespie_dask.engines.methods import METHODS

WAYS = [
    ("numpy", "direct"),
    ("compiled", "direct"),
    ("compiled", "rejection"),
    ("compiled", "nodes"),
]
every_way = pytest.mark.parametrize("way", WAYS, ids="-".join)


def skip_unless_it_runs(model, way):
    """Skip the test if a rate moves smoothly with time, and the method refuses that."""
    method = METHODS.get(way[1])  # None for "auto"
    if method and not method.runs_smooth_rates and has_smooth_rates(model.network):
        pytest.skip(f"{way[1]} runs no rate that moves smoothly with time")


def run(model, way, *, replicates=4000, seed=1, **options):
    model = gd.Model(**model) if isinstance(model, dict) else model
    skip_unless_it_runs(model, way)
    ensemble = gd.Ensemble(model, replicates=replicates, seed=seed, method=way[1], **options)
    return ensemble.run(engine=way[0], workers=1)


def mean_agrees(values, mean):
    """Within 4.5 standard errors; a sample with no spread must be exact."""
    values = np.asarray(values, float).ravel()
    return abs(values.mean() - mean) <= 4.5 * values.std(ddof=1) / np.sqrt(len(values))


def variance_agrees(values, variance):
    values = np.asarray(values, float).ravel()
    return mean_agrees((values - values.mean()) ** 2 * len(values) / (len(values) - 1), variance)


def agree_to_tolerance(first, second):
    """Two datasets of the integrating methods: the same in whole numbers, and close in others."""
    return set(first) == set(second) and all(
        np.allclose(first[name], second[name], rtol=1e-5, atol=1e-6, equal_nan=True)
        for name in first
    )
