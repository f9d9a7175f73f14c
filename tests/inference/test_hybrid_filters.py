"""Particle filters, panels, fits and maxima on models with variables or continuous species."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import gillespie_dask as gd

TIMES = np.arange(1.0, 7.0)
SEEN = np.array([2, 6, 7, 12, 11, 14])
DATA = pd.DataFrame({"time": TIMES, "seen": SEEN})
# A hazard that follows a signed variable. Thinning its births leaves independent Poisson counts.
BIRTHS = gd.Model(
    species={"X": 0},
    variables={"V": {"initial": -1, "rate": "k * (1 - V)"}},
    parameters={"k": 0.5},
    reactions={"birth": "0 -> X @ 10 * exp(V)"},
    observations={"seen": "binomial(birth, 0.5)"},
)


def exact(first=-1.0, k=0.5):
    times = np.linspace(TIMES - 1, TIMES, 41, axis=-1)
    first, k = (np.asarray(value)[..., None, None] for value in (first, k))
    hazards = 10 * np.exp(1 + (first - 1) * np.exp(-k * times))
    return stats.poisson.logpmf(SEEN, 0.5 * integrate.simpson(hazards, dx=1 / 40)).sum(axis=-1)


def assert_unbiased(log_likelihoods, expected):
    ratios = np.exp(np.ravel(log_likelihoods) - expected)
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.25


def test_a_hybrid_filter_has_the_exact_likelihood():
    result = gd.Filter(BIRTHS, DATA, particles=100, replicates=30, seed=1).run(workers=1)
    assert_unbiased(result.log_likelihood, exact())
    assert abs(exact(k=0.35) - exact()) > 0.3  # which would have failed
    assert "approximate" not in repr(result.gillespie)
    values = result.isel(replicate=[0]).gillespie.smoothed("V", filters=1)["mean"].squeeze()
    np.testing.assert_allclose(values, 1 - 2 * np.exp(-0.5 * TIMES), atol=1e-4)


def test_a_continuous_species_is_labelled_and_follows_its_equation():
    model = gd.Model(
        species={"P": 40, "X": 0},
        reactions={"decay": "P -> 0 @ 0.1 * P", "birth": "0 -> X @ 0.5 * P"},
        observations={"seen": "binomial(birth, 0.5)"},
    )
    data = DATA.assign(seen=SEEN[::-1])
    filters = gd.Filter(model, data, continuous=["P"], particles=100, replicates=30, seed=1)
    result = filters.run(workers=1)
    means = -100 * np.diff(np.exp(-0.1 * np.arange(7)))
    assert_unbiased(result.log_likelihood, stats.poisson.logpmf(SEEN[::-1], means).sum())
    assert "hybrid (approximate, continuous = P)" in repr(result.gillespie)
    states = result.isel(replicate=[0]).gillespie.states()
    forecast = gd.Ensemble(model, start=states, times=[8]).run(workers=1)
    np.testing.assert_allclose(forecast.gillespie["P"], 40 * np.exp(-0.8), rtol=1e-4)


def towns(initial=-1, rate="0.5 * (1 - V)"):
    return gd.Model(
        axes={"town": ["a", "b"]},
        species={"X[town]": 0},
        variables={"V": {"initial": initial, "rate": rate}},
        reactions={"birth[town]": "0 -> X[town] @ 10 * exp(V)"},
        observations={"seen[town]": "binomial(birth[town], 0.5)"},
    )


PANEL = pd.concat([DATA.assign(town=town) for town in "ab"])


def test_a_shared_variable_that_is_not_random_couples_no_units():
    result = gd.Filter(towns(), PANEL, particles=100, replicates=15, seed=1).run(workers=1)
    assert result.units == "town"
    assert_unbiased(result.block_log_likelihood, exact())
    states = result.isel(replicate=[0]).gillespie.states()
    forecast = gd.Ensemble(towns(), start=states, times=[7]).run(workers=1)
    np.testing.assert_allclose(forecast.gillespie["V"], 1 - 2 * np.exp(-3.5), atol=1e-4)


@pytest.mark.slow
def test_a_shared_variable_that_is_random_couples_them():
    model = towns(initial="uniform(-2, 0)")
    result = gd.Filter(model, PANEL, particles=300, replicates=30, seed=1).run(workers=1)
    assert "units" not in result.attrs
    firsts = np.linspace(-2, 0, 101)[1::2]
    assert_unbiased(result.log_likelihood, special.logsumexp(2 * exact(firsts)) - np.log(50))

    fed = towns(rate="0.5 * (1 - V) + 1e-9 * X[a]")
    assert "units" not in repr(gd.Filter(fed, PANEL))
    by_block = gd.Filter(fed, PANEL, particles=100, replicates=15, blocks="town", seed=1)
    result = by_block.run(workers=1)
    assert result.blocks == "town"
    assert_unbiased(result.block_log_likelihood, exact())


def test_each_unit_has_its_own_variable():
    model = gd.Model(
        axes={"town": ["a", "b"]},
        species={"X[town]": 0},
        variables={"V[town]": {"initial": [-1, -0.5], "rate": "0.5 * (1 - V[town])"}},
        reactions={"birth[town]": "0 -> X[town] @ 10 * exp(V[town])"},
        observations={"seen[town]": "binomial(birth[town], 0.5)"},
    )
    result = gd.Filter(model, PANEL, particles=100, replicates=30, seed=1).run(workers=1)
    for town, first in (("a", -1), ("b", -0.5)):
        assert_unbiased(result.block_log_likelihood.sel(town=town), exact(first))


def test_a_variable_and_its_rate_limit_no_prior():
    priors = {"V": "normal(0, 2)", "k": "normal(0.5, 0.2)"}
    card = repr(gd.Fit(gd.Filter(BIRTHS, DATA), priors))
    assert "V ~ normal(0, 2)\n" in card
    assert "k ~ normal(0.5, 0.2)\n" in card


@pytest.mark.slow
def test_the_posterior_of_an_initial_value():
    filters = gd.Filter(BIRTHS, DATA, particles=60)
    posterior = gd.Fit(filters, {"V": "normal(0, 1)"}, draws=200, seed=1).run(workers=1)
    firsts = np.linspace(-4, 2, 300)
    weights = np.exp(exact(firsts)) * stats.norm.pdf(firsts)
    mean = np.average(firsts, weights=weights)
    deviation = np.sqrt(np.average((firsts - mean) ** 2, weights=weights))
    assert abs(posterior["V"].mean() - mean) < 4 * deviation / np.sqrt(0.6 * 400)
    forecast = gd.Ensemble(BIRTHS, start=posterior.gillespie.states(), times=[7]).run(workers=1)
    expected = 1 + (posterior["V"].values.ravel() - 1) * np.exp(-3.5)
    np.testing.assert_allclose(np.sort(forecast.gillespie["V"][:, 0]), np.sort(expected), atol=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::gillespie_dask.runs.verdict.UntrustedFitWarning")
def test_iterated_filtering_finds_an_initial_value_and_a_rate():
    filters = gd.Filter(BIRTHS, DATA, particles=200)
    found = gd.Maximize(filters, {"V": (-5, 1), "k": (0.05, 2)}, starts=2, seed=1).run(workers=1)
    best = found.gillespie.best()
    highest = exact(*np.meshgrid(np.linspace(-3, 0, 50), np.linspace(0.2, 1.2, 50))).max()
    assert exact(best["V"], best["k"]) > highest - 0.125  # within half a standard error
