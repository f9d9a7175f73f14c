"""The quantiles and cohorts that the approximate methods draw, against SciPy."""

import numpy as np
import pytest
from scipy import special, stats

from gillespie_dask.distributions.samplers import cohorts, quantiles

SHARES = np.concatenate([(np.arange(300) + 0.37) / 300, [1e-12, 1e-6, 1 - 1e-6, 1 - 1e-9]])


@pytest.mark.parametrize("mean", [0, 1e-9, 0.3, 3.9, 4.1, 17, 300, 2e4, 3e6])
def test_poisson_quantiles(mean):
    ours = [quantiles.poisson_quantile(mean, u) for u in SHARES]
    counts = np.arange(max(0, int(mean - 12 * mean**0.5)), mean + 12 * mean**0.5 + 20)
    below = stats.poisson.pmf(counts, mean).cumsum()  # SciPy's own quantile errs in far tails
    np.testing.assert_array_equal(ours, counts[below.searchsorted(SHARES * below[-1])])


@pytest.mark.parametrize("n", [0, 1, 5, 17, 40, 1000, 10**5, 10**9])
@pytest.mark.parametrize("p", [0, 1e-8, 0.003, 0.2, 0.5, 0.77, 0.9999, 1])
def test_binomial_quantiles(n, p):
    ours = np.array([quantiles.binomial_quantile(float(n), p, u) for u in SHARES])
    assert (stats.binom.cdf(ours, n, p) >= SHARES * (1 - 1e-9)).all()
    assert (stats.binom.cdf(ours - 1, n, p) <= SHARES * (1 + 1e-9)).all()


def test_the_normal_quantile_and_the_chance_of_leaving():
    tails = np.geomspace(2.0**-53, 0.5, 3000)
    for u in (tails, 1 - tails):
        ours = [quantiles.normal_quantile(share) for share in u]
        np.testing.assert_allclose(ours, special.ndtri(u), rtol=0, atol=1e-9)
    exposures = np.geomspace(1e-300, 800, 5000)
    ours = [quantiles.leaving_chance(x) for x in exposures]
    np.testing.assert_allclose(ours, -np.expm1(-exposures), rtol=1e-15)


@pytest.mark.parametrize(
    ("kind", "a", "b", "law"),
    [
        (cohorts.EXPONENTIAL, 2, 0, stats.expon(scale=2)),
        (cohorts.GAMMA, 0.3, 2, stats.gamma(0.3, scale=2 / 0.3)),
        (cohorts.GAMMA, 400, 3, stats.gamma(400, scale=3 / 400)),
        (cohorts.WEIBULL, 1.5, 2, stats.weibull_min(1.5, scale=2)),
        (cohorts.LOGNORMAL, 0.5, 0.7, stats.lognorm(0.7, scale=np.exp(0.5))),
        (cohorts.UNIFORM, 1, 4, stats.uniform(1, 3)),
    ],
)
def test_the_hazards_of_waits(kind, a, b, law):
    ages = np.linspace(0.05, 9, 60)
    laws = np.array([kind, a, b, 0.5, 2.0, 0.0, np.inf])
    ours = [cohorts._hazard(laws, 0, 1, age) for age in ages]
    np.testing.assert_allclose(ours, -law.logsf((ages - 0.5) / 2), rtol=1e-9, atol=1e-14)
