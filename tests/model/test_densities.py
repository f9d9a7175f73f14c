"""Log densities against SciPy, and against 60-digit arithmetic where SciPy loses its digits."""

import ctypes
import itertools
import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import special, stats

from gillespie_dask.distributions.sampling import draw_many
from gillespie_dask.distributions.streams import first_streams
from gillespie_dask.distributions.table import DISTRIBUTIONS, WRITTEN
from gillespie_dask.engines.compiled.sampling import density_address

INF, NAN = math.inf, math.nan
COUNTS = np.array([-1, 0, 0.5, 1, 2, 3, 7, 15, 16, 17, 19, 20, 21, 40, 100, 350])
REALS = np.array([-2, 0, 1e-9, 0.01, 0.3, 0.5, 0.97, 1, 2.5, 19, 300])

SCIPY = {
    "poisson": (stats.poisson, [(1e-9,), (0.3,), (19.5,), (300,)]),
    "binomial": (stats.binom, [(1, 0.5), (20, 0.3), (20, 0.999), (400, 1e-4)]),
    "hypergeometric": (
        lambda good, bad, draws: stats.hypergeom(good + bad, good, draws),
        [(20, 30, 7), (20, 3, 19), (400, 300, 350), (3, 4, 7)],
    ),
    "geometric": (lambda mean: stats.geom(1 / (1 + mean), loc=-1), [(0.01,), (4,), (1000,)]),
    "negative_binomial": (
        lambda mean, size: stats.nbinom(size, size / (size + mean)),
        [(3, 0.01), (0.2, 2.5), (20, 7), (100, 55.5)],
    ),
    "beta_binomial": (stats.betabinom, [(20, 0.3, 0.4), (20, 2, 5.5), (350, 40, 0.1)]),
    "uniform": (lambda low, high: stats.uniform(low, high - low), [(0, 1), (-3, 2.5)]),
    "normal": (stats.norm, [(0, 1), (-3, 0.01), (7, 40)]),
    "lognormal": (lambda m, s: stats.lognorm(s, scale=math.exp(m)), [(0, 1), (2, 0.1)]),
    "exponential": (lambda mean: stats.expon(scale=mean), [(0.1,), (30,)]),
    "gamma": (lambda k, m: stats.gamma(k, scale=m / k), [(0.01, 2), (1, 3), (2.5, 1), (90, 20)]),
    "weibull": (lambda k, s: stats.weibull_min(k, scale=s), [(0.5, 2), (1, 3), (4, 20)]),
    "beta": (stats.beta, [(0.3, 0.4), (1, 3), (2.5, 1), (200, 190.5)]),
}


def density(name, x, *arguments):
    return DISTRIBUTIONS[name].log_density(*map(float, (x, *arguments)))


@pytest.mark.parametrize("name", SCIPY)
def test_against_scipy(name):
    family, cases = SCIPY[name]
    whole = DISTRIBUTIONS[name].whole
    for arguments in cases:
        xs, frozen = COUNTS if whole else REALS, family(*arguments)
        with np.errstate(all="ignore"):
            expected = frozen.logpmf(xs) if whole else frozen.logpdf(xs)
        found = [density(name, x, *arguments) for x in xs]
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-11, err_msg=str(arguments))


def log_factorial(x):
    """By Stirling's series from 1,000 on, where it is right to 24 digits."""
    below = Decimal(1)
    while x < 1000:
        x += 1
        below *= x
    root_tau = Decimal("2.506628274631000502415765284811045253")
    series = 1 / (12 * x) - 1 / (360 * x**3) + 1 / (1260 * x**5)
    return (x + Decimal("0.5")) * x.ln() - x + (root_tau / below).ln() + series


def log_choose(n, k):
    return log_factorial(n) - log_factorial(k) - log_factorial(n - k)


def log_beta(a, b):
    return log_factorial(a - 1) + log_factorial(b - 1) - log_factorial(a + b - 1)


EXACT = {
    "poisson": lambda x, m: x * m.ln() - m - log_factorial(x),
    "binomial": lambda x, n, p: log_choose(n, x) + x * p.ln() + (n - x) * (1 - p).ln(),
    "hypergeometric": lambda x, g, b, d: (
        log_choose(g, x) + log_choose(b, d - x) - log_choose(g + b, d)
    ),
    "geometric": lambda x, m: x * m.ln() - (x + 1) * (1 + m).ln(),
    "negative_binomial": lambda x, m, k: (
        log_choose(x + k - 1, x) + x * (m / (m + k)).ln() + k * (k / (m + k)).ln()
    ),
    "beta_binomial": lambda x, n, a, b: (
        log_choose(n, x) + log_beta(x + a, n - x + b) - log_beta(a, b)
    ),
    "gamma": lambda x, k, m: k * (k * x / m).ln() - k * x / m - x.ln() - log_factorial(k - 1),
    "beta": lambda x, a, b: (a - 1) * x.ln() + (b - 1) * (1 - x).ln() - log_beta(a, b),
}
HUGE = [
    *(("poisson", x, 1e9 + 0.3) for x in (1, 1e9, 1e9 + 1e5, 1.2e9, 1.3e9, 1e15)),
    ("poisson", 1e9, 1e-300),
    *(
        ("negative_binomial", x, m, k)
        for x in (0, 3, 1e9 + 7e4)
        for m in (2.5, 1e9)
        for k in (1e-9, 0.7, 1e12)
    ),
    ("binomial", 3e11 + 1e6, 1e12, 0.3),
    ("binomial", 1e12 - 4, 1e12, 1 - 1e-12),
    ("binomial", 2, 1e15, 1e-15),
    ("hypergeometric", 2.5e8 + 1e4, 1e9, 3e9, 1e9),
    ("hypergeometric", 0, 5, 1e14, 1e9),
    ("geometric", 1e13, 1e12),
    ("beta_binomial", 3e8, 1e9, 2.5, 4),
    ("beta_binomial", 30, 100, 1e12, 2e12),
    ("beta_binomial", 0, 1e9, 1e-6, 1e-6),
    ("gamma", 1.000001, 1e12, 1),
    ("gamma", 1e-200, 1e-8, 1e200),
    ("beta", 0.250001, 1e11, 3e11),
]


@pytest.mark.parametrize("case", HUGE, ids=str)
def test_huge_counts_keep_their_digits(case):
    with localcontext(prec=60):
        expected = float(EXACT[case[0]](*map(Decimal, case[1:])))
    assert density(*case) == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize("sd", [0.05, 0.9, 14, 16, 300, 1e4, 1e9])
def test_the_rounded_normal_into_both_tails(sd):
    """The reference adds up the density over the count's interval, in logarithms."""
    points, weights = special.roots_legendre(40)
    offsets = ((np.arange(200)[:, None] + (points + 1) / 2) / 200 - 0.5).ravel()
    shares, mean = np.tile(weights, 200) / 400, round(200 * sd) + 3.3
    for z in (-100, -31, -29, -3, 0, 0.5, 8, 29.9, 38, 100):
        x = round(mean + z * sd)
        expected = special.logsumexp(stats.norm.logpdf(x - mean + offsets, scale=sd), b=shares)
        assert density("rounded_normal", x, mean, sd) == pytest.approx(expected, 1e-12, 1e-13)
        below = special.log_ndtr((0.5 - z * sd) / sd)
        assert density("rounded_normal", 0, z * sd, sd) == pytest.approx(below, 1e-12, 1e-13)


@pytest.mark.parametrize(
    ("name", "arguments", "point"),
    [
        ("poisson", (0,), 0),
        ("binomial", (0, 1), 0),
        ("binomial", (5, 0), 0),
        ("binomial", (5, 1), 5),
        ("hypergeometric", (0, 0, 0), 0),
        ("geometric", (0,), 0),
        ("negative_binomial", (0, 2), 0),
        ("beta_binomial", (0, 1, 2), 0),
        ("rounded_normal", (2.5, 0), 3),
        ("rounded_normal", (-4, 0), 0),
        ("uniform", (2, 2), 2),
        ("normal", (3, 0), 3),
        ("lognormal", (0, 0), 1),
        ("exponential", (0,), 0),
        ("gamma", (0.5, 0), 0),
        ("weibull", (2, 0), 0),
    ],
)
def test_point_masses(name, arguments, point):
    for x in range(-1, 7):
        assert density(name, x, *arguments) == (0 if x == point else -INF)


@pytest.mark.parametrize("name", WRITTEN)
def test_both_engines_agree_at_the_extremes_and_refuse_what_the_sampler_does(name):
    values = [NAN, -INF, -1, 0, 1e-300, 0.4, 1, 3, 20.5, 50, 1e12, 1e300, INF]
    count = len(DISTRIBUTIONS[name].arguments)
    arguments = np.array([*itertools.product(values, repeat=count)])
    found = np.array([[density(name, x, *row) for row in arguments] for x in values])
    compiled = ctypes.CFUNCTYPE(*[ctypes.c_double] * 5)(density_address(name))
    unused = [0.0] * (3 - count)
    again = [[compiled(x, *row, *unused) for row in arguments] for x in values]
    np.testing.assert_array_equal(again, found)
    streams = first_streams(np.random.SeedSequence(1), np.arange(len(arguments), dtype="u8"), 0)
    invalid = np.isnan(draw_many(name, arguments.T, streams))
    assert np.isnan(found[0]).all()
    assert (np.isnan(found[1:]) == invalid).all()
    assert (found[[1, -1]][:, ~invalid] == -INF).all()
    assert not DISTRIBUTIONS[name].whole or (found[1:, ~invalid] <= 1e-12).all()
