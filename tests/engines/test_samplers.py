"""The samplers follow their distributions, agree between the engines, and stay as they are."""

import hashlib
import itertools
import math
import os
import subprocess
import sys
from decimal import Decimal, localcontext
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from gillespie_dask.distributions import sampling as reference
from gillespie_dask.distributions.samplers.arithmetic import as_count, log_factorial_excess
from gillespie_dask.distributions.streams import first_streams
from gillespie_dask.distributions.table import DISTRIBUTIONS, WRITTEN
from gillespie_dask.engines.compiled import sampling as compiled
from gillespie_dask.model.network.start import is_whole

LIMIT = 2.0**53
DRAWS, PILOT = 400_000, 20_000
STREAMS = first_streams(np.random.SeedSequence(13), np.arange(DRAWS + PILOT, dtype="u8"), 0)
BOTH = pytest.mark.parametrize("engine", [reference, compiled], ids=["reference", "compiled"])


def rounded_normal(mean, sd):
    return SimpleNamespace(cdf=lambda k: stats.norm.cdf((k - mean + 0.5) / sd))


def binomial(n, p):
    """With a huge variance SciPy is slow or inexact, and the normal limit is right to 1e-6."""
    variance = n * p * (1 - p)
    return stats.binom(n, p) if variance < 1e12 else rounded_normal(n * p, variance**0.5)


def hypergeometric(good, bad, draws):
    total = good + bad
    if total < 1e9:
        return stats.hypergeom(int(total), int(good), int(draws))
    if draws / total < 1e-9:
        return binomial(draws, good / total)
    variance = draws * good * bad * (total - draws) / total**3
    return rounded_normal(draws * good / total, variance**0.5)


def negative_binomial(mean, size):
    return stats.nbinom(size, size / (size + mean)) if size < 1e12 else stats.poisson(mean)


def beta_binomial(n, a, b):
    return stats.betabinom(int(n), a, b) if n < 1e12 else stats.beta(a, b, scale=n)


SCIPY = {
    "poisson": lambda mean: stats.poisson(mean) if mean < 1e12 else rounded_normal(mean, mean**0.5),
    "binomial": binomial,
    "hypergeometric": hypergeometric,
    "geometric": lambda mean: stats.geom(1 / (1 + mean), loc=-1),
    "negative_binomial": negative_binomial,
    "beta_binomial": beta_binomial,
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "loguniform": stats.loguniform,
    "normal": stats.norm,
    "lognormal": lambda meanlog, sdlog: stats.lognorm(sdlog, scale=math.exp(meanlog)),
    "exponential": lambda mean: stats.expon(scale=mean),
    "gamma": lambda shape, mean: stats.gamma(shape, scale=mean / shape),
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "beta": stats.beta,
    "rounded_normal": rounded_normal,
}

# The arguments, and then a slightly wrong value of the first. The first case is an ordinary one.
# fmt: off
CASES = {
    "poisson": [
        (3, 3.04), (0.02, 0.023), (0.99, 1.02), (9.999, 10.08), (10, 10.08), (14.3, 14.4),
        (45, 45.2), (400.5, 401), (3e6, 3e6 + 40), (LIMIT, LIMIT + 2e6), (1e24, 1e24 + 2e10),
    ],
    "binomial": [
        (30, 0.2, 31), (1, 0.3, 2), (19, 0.5, 20), (20, 0.5, 21), (99, 0.1, 100), (101, 0.1, 102),
        (200, 0.93, 201), (300, 0.5, 301), (5000, 0.00099, 5050), (5000, 0.001, 5050),
        (20_000, 0.03, 20_020), (1e8, 0.7, 1e8 + 150), (LIMIT, 0.5, LIMIT - 2e6),
        (LIMIT, 5e-16, 0.99 * LIMIT), (LIMIT, 1e-13, 0.999 * LIMIT),
        (LIMIT, 1 - 2.0**-48, LIMIT - 1),
    ],
    "hypergeometric": [
        (20, 30, 10, 21), (1, 1, 1, 2), (30, 20, 45, 31), (300, 400, 64, 303), (300, 400, 65, 303),
        (65, 65, 65, 66), (400, 100, 380, 402), (70, 100_000, 70, 80), (3000, 5000, 2000, 3003),
        (LIMIT / 4, LIMIT / 2, 1000, 0.999 * LIMIT // 4),
        (LIMIT / 2, LIMIT / 2, LIMIT / 2, LIMIT / 2 - 2e6),
    ],
    "geometric": [(5, 5.12), (0.01, 0.012), (1e12, 1.025e12)],
    "negative_binomial": [(10, 2, 10.2), (3, 0.05, 3.4), (1e9, 30, 1.005e9), (20, 1e300, 20.1)],
    "beta_binomial": [
        (30, 2, 3, 31), (10, 0.01, 0.02, 12), (500, 40, 0.7, 501), (LIMIT, 3, 2, 0.99 * LIMIT),
    ],
    "uniform": [(1, 2, 1.005), (-1e300, 1e299, -0.995e300)],
    "loguniform": [(0.1, 10, 0.103), (1e-300, 1e300, 1e-297)],
    "normal": [(1, 2, 1.04), (0, 1e-300, 2e-302)],
    "lognormal": [(0, 0.2, 0.004), (-3, 40, -2.2)],
    "exponential": [(2, 2.04), (1e300, 1.02e300)],
    "gamma": [
        (3, 5, 3.12), (0.001, 1, 0.00105), (0.3, 2, 0.31), (0.999, 1, 1.04), (1, 1, 1.04),
        (1e4, 1, 1.04e4), (1e20, 1, 1.04e20),
    ],
    "weibull": [(2, 3, 2.04), (0.02, 1, 0.0204), (1e6, 1e-5, 1.02e6)],
    "beta": [
        (2, 3, 2.03), (1, 1, 1.02), (0.5, 0.5, 0.51), (0.3, 4, 0.31), (4, 0.3, 4.2),
        (0.001, 0.002, 0.00104), (1e9, 2e9, 1e9 + 800),
    ],
    "rounded_normal": [(3, 2, 3.04), (-1, 1, -0.96), (0.4, 0.1, 0.403), (1e15, 3, 1e15 + 0.125)],
}
EXTREMES = [
    0, 5e-324, 1e-300, 1e-17, 0.5, 1 - 2.0**-53, 1, 2.5, 10, 65, 1e6, LIMIT / 2, LIMIT, 1e30,
    sys.float_info.max, -1, -sys.float_info.max, math.inf, -math.inf, math.nan,
]
# fmt: on


def draw(name, arguments, rows=DRAWS, engine=compiled):
    return engine.draw_many(name, arguments, STREAMS[:rows].copy())


def p_value(values, edges, distribution):
    """Of a chi-squared test on the bins that end at `edges`."""
    below = np.searchsorted(np.sort(values), edges, side="right")
    observed = np.diff([0, *below, len(values)])
    expected = np.diff([0, *distribution.cdf(edges), 1]) * len(values)
    return stats.chisquare(observed, expected).pvalue


@pytest.mark.parametrize(
    ("name", "case"), [(name, case) for name in WRITTEN for case in CASES[name]], ids=str
)
def test_draws_fit_the_distribution_and_those_of_a_wrong_argument_do_not(name, case):
    *arguments, wrong = map(float, case)
    pilot = compiled.draw_many(name, arguments, STREAMS[DRAWS:].copy())
    shares = [0.0005, 0.005, *np.linspace(0.025, 0.975, 39), 0.995, 0.9995]
    edges = np.unique(np.quantile(pilot, shares, method="lower"))
    # No edge lies where values have been rounded: to 0 by underflow, or to a beta's 1.
    edges = edges[edges < (1 - 1e-9 if name == "beta" else pilot.max())]
    if name in ("gamma", "beta"):
        edges = edges[edges > 1e-300]
    values, distribution = draw(name, arguments), SCIPY[name](*arguments)
    assert (values == np.floor(values)).all() or not DISTRIBUTIONS[name].whole
    assert p_value(values, edges, distribution) > 1e-4
    assert p_value(draw(name, [wrong, *arguments[1:]]), edges, distribution) < 1e-6


@pytest.mark.parametrize("name", WRITTEN)
def test_the_mean_is_that_of_the_distribution(name):
    arguments = CASES[name][0][:-1]
    values = draw(name, arguments)
    for place in range(len(arguments)):
        given = [np.full(2 if n == place else (), a, float) for n, a in enumerate(arguments)]
        mean = DISTRIBUTIONS[name].mean(*given)
        assert mean.shape == (2,)
        assert abs(mean - values.mean()).max() < 4 * stats.sem(values)


@pytest.mark.parametrize("sd", [0.01, 1, 7.9, 8, 300])
@pytest.mark.parametrize("mean", [-20, 0, 0.4, 3, 500.25])
def test_the_mean_of_a_rounded_normal_counts_what_is_cut_off(mean, sd):
    expected = stats.norm(mean, sd).sf(np.arange(5000) + 0.5).sum()
    assert DISTRIBUTIONS["rounded_normal"].mean(mean, sd) == pytest.approx(expected, abs=1e-8)


@BOTH
@pytest.mark.parametrize(
    ("name", "arguments", "only"),
    [
        ("poisson", (0,), 0),
        ("poisson", (1e300,), 1e300),
        ("binomial", (0, 0.5), 0),
        ("binomial", (LIMIT, 0), 0),
        ("binomial", (LIMIT, 1), LIMIT),
        ("binomial", (0.29 * 100, 1), 29),
        ("hypergeometric", (0, 0, 0), 0),
        ("hypergeometric", (700, 0, 300), 300),
        ("hypergeometric", (0, 700, 300), 0),
        ("hypergeometric", (LIMIT - 5, 5, LIMIT), LIMIT - 5),
        ("geometric", (0,), 0),
        ("negative_binomial", (0, 2), 0),
        ("beta_binomial", (0, 1, 1), 0),
        ("uniform", (0.1, 0.1), 0.1),
        ("normal", (-3, 0), -3),
        ("lognormal", (0, 0), 1),
        ("exponential", (0,), 0),
        ("gamma", (0.5, 0), 0),
        ("gamma", (1e300, 7), 7),
        ("weibull", (1e-300, 0), 0),
        ("beta", (1.7e308, 1.7e308), 0.5),
        ("rounded_normal", (2.5, 0), 3),
        ("rounded_normal", (-2.5, 0), 0),
        ("rounded_normal", (LIMIT - 1, 0), LIMIT - 1),
    ],
)
def test_a_certain_outcome(engine, name, arguments, only):
    assert (draw(name, arguments, 50, engine) == only).all()


def is_count(x):
    return is_whole(x) & (x <= LIMIT)


VALID = {
    "poisson": lambda mean: mean >= 0,
    "binomial": lambda n, p: is_count(n) & (p >= 0) & (p <= 1),
    "hypergeometric": lambda *counts: (
        is_count(np.array(counts)).all(axis=0)
        & (np.rint(counts[0]) <= LIMIT - np.rint(counts[1]))
        & (np.rint(counts[2]) <= np.rint(counts[0]) + np.rint(counts[1]))
    ),
    "geometric": lambda mean: mean >= 0,
    "negative_binomial": lambda mean, size: (mean >= 0) & (size > 0),
    "beta_binomial": lambda n, a, b: is_count(n) & (a > 0) & (b > 0),
    "uniform": lambda low, high: low <= high,
    "loguniform": lambda low, high: (low > 0) & (low <= high),
    "normal": lambda mean, sd: sd >= 0,
    "lognormal": lambda meanlog, sdlog: sdlog >= 0,
    "exponential": lambda mean: mean >= 0,
    "gamma": lambda shape, mean: (shape > 0) & (mean >= 0),
    "weibull": lambda shape, scale: (shape > 0) & (scale >= 0),
    "beta": lambda a, b: (a > 0) & (b > 0),
    "rounded_normal": lambda mean, sd: sd >= 0,
}


def extremes(name):
    return list(itertools.product(map(float, EXTREMES), repeat=len(DISTRIBUTIONS[name].arguments)))


@pytest.mark.parametrize("name", WRITTEN)
def test_the_engines_agree_and_only_invalid_arguments_give_nan(name):
    rows = extremes(name) * 4 + [case[:-1] for case in CASES[name]] * 1000
    arguments, before = np.array(rows, float).T, STREAMS[: len(rows)]
    streams, compiled_streams = before.copy(), before.copy()
    values = reference.draw_many(name, arguments, streams)
    compiled_values = compiled.draw_many(name, arguments, compiled_streams)
    with np.errstate(all="ignore"):
        valid = np.isfinite(arguments).all(axis=0) & VALID[name](*arguments)
    np.testing.assert_array_equal(np.isnan(values), ~valid)
    np.testing.assert_array_equal(np.isnan(compiled_values), ~valid)
    np.testing.assert_array_equal(values[valid].view("u8"), compiled_values[valid].view("u8"))
    np.testing.assert_array_equal(streams, compiled_streams)
    np.testing.assert_array_equal(streams[~valid], before[~valid])


@pytest.mark.parametrize("name", WRITTEN)
def test_the_rarest_numbers_of_a_stream_raise_nothing(name):
    random = np.random.default_rng(1).random
    stream = SimpleNamespace(
        uniform=lambda: (0.0, 0.5, 1 - 2.0**-53, 2.0**-53, random())[int(5 * random())],
        exponential=lambda: (0.0, 1e-17, 44.0, 2 * random())[int(4 * random())],
    )
    for case in CASES[name] * 200:
        assert not math.isnan(DISTRIBUTIONS[name].sample(stream, *map(float, case[:-1])))


@BOTH
@pytest.mark.parametrize(
    ("name", "arguments", "method"),
    [("uniform", (0, 1), "random"), ("exponential", (1,), "standard_exponential")],
)
def test_a_stream_advances_as_numpys_does(engine, name, arguments, method):
    stream, bits = STREAMS[:1].copy(), np.random.PCG64DXSM()
    high, low, step_high, step_low = stream[0].tolist()
    bits.state = bits.state | {
        "state": {"state": high << 64 | low, "inc": step_high << 64 | step_low}
    }
    values = [engine.draw_many(name, arguments, stream)[0] for _ in range(3000)]
    assert values == getattr(np.random.Generator(bits), method)(3000).tolist()


def test_a_count_may_miss_a_whole_number_as_an_initial_count_may():
    misses = [sign * 10.0**power for sign in (-1, 1) for power in np.arange(-12, 0, 0.1)]
    near = np.add.outer([0, 29, 1e7, 1e12], misses).ravel()
    expected = np.where(is_whole(near), np.rint(near), np.nan)
    np.testing.assert_array_equal([as_count(x) for x in near], expected)


@pytest.mark.parametrize("count", [0, 3, 14, 15, 16, 300, 10**6, 10**6 + 3000, 2**53 - 2000])
@pytest.mark.parametrize("step", [-1001, -15, -3, 0, 1, 12, 1001])
def test_ratios_of_factorials_lose_nothing_to_cancellation(count, step):
    step = max(step, -count)
    with localcontext(prec=60):
        factors = range(count + 1 + min(step, 0), count + 1 + max(step, 0))
        product = math.prod((Decimal(f) / (count + 1) for f in factors), start=Decimal(1))
        expected = float(product.ln()) * np.sign(step)
    found = log_factorial_excess(float(count), float(step))
    assert found == pytest.approx(expected, rel=1e-12, abs=1e-12)


def fingerprint(name):
    """Of the words that each case uses up, and of its draws to a precision that any libm meets."""
    arguments = np.array([case[:-1] for case in CASES[name]] * 200, float).T
    streams = STREAMS[: arguments.shape[1]].copy()
    values = compiled.draw_many(name, arguments, streams)
    text = " ".join(f"{value:.8e}" for value in values)
    return hashlib.sha256(f"{text} {streams.tolist()}".encode()).hexdigest()[:12]


FROZEN = {
    "poisson": "23f7e960e407",
    "binomial": "acd66bb4c2ee",
    "hypergeometric": "ca6c6fc35d4c",
    "geometric": "f2b48717fb13",
    "negative_binomial": "1e7b78eb5c3c",
    "beta_binomial": "911c55fd8444",
    "uniform": "030a25c36eb9",
    "loguniform": "823c642257f5",
    "normal": "97db0df869e2",
    "lognormal": "071aebea12dd",
    "exponential": "71dee0087467",
    "gamma": "f4c9dbb98303",
    "weibull": "6fe8f655c88a",
    "beta": "9b6875688e57",
    "rounded_normal": "bd9f11fcd6d6",
}


@pytest.mark.parametrize("name", WRITTEN)
def test_draws_are_frozen(name):
    assert fingerprint(name) == FROZEN[name]


@pytest.mark.slow
def test_draws_are_the_same_with_bounds_checked():
    script = f"""
import numpy as np
from gillespie_dask.jit.pointers import take_violation
from gillespie_dask.engines.compiled.sampling import draw_many
streams = np.array({STREAMS[:20].tolist()}, np.uint64)
print(draw_many("negative_binomial", (30, 2), streams).tolist(), take_violation())
"""
    environment = os.environ | {"GILLESPIE_DASK_CHECK_BOUNDS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == f"{draw('negative_binomial', (30, 2), 20).tolist()} None\n"
