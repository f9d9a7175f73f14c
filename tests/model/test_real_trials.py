"""The binomial laws whose number of trials is a real number."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from gillespie_dask.distributions.sampling import draw_many
from gillespie_dask.distributions.streams import first_streams
from gillespie_dask.distributions.table import DISTRIBUTIONS

CASES = [
    ("binomial", (0.3, 0.6)),
    ("binomial", (4.7, 0.85)),
    ("binomial", (31.01, 0.2)),
    ("beta_binomial", (0.3, 2.0, 3.0)),
    ("beta_binomial", (6.4, 3.0, 1.5)),
]


def probabilities(name, arguments, counts):
    log_density = DISTRIBUTIONS[f"real_{name}"].log_density
    return np.exp([log_density(float(count), *arguments) for count in counts])


@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_the_distribution_function_is_the_incomplete_beta(name, arguments):
    n = arguments[0]
    counts = np.arange(np.ceil(n))

    def below(p):
        return special.betainc(n - counts, counts + 1, 1 - p)

    if name == "binomial":
        expected = below(arguments[1])
    else:
        density = stats.beta(*arguments[1:]).pdf
        expected = integrate.quad_vec(lambda p: below(p) * density(p), 0, 1, epsrel=1e-9)[0]
    found = probabilities(name, arguments, range(len(counts) + 2)).cumsum()
    np.testing.assert_allclose(found, [*expected, 1, 1], rtol=1e-7)


@pytest.mark.parametrize(("name", "arguments"), CASES)
def test_draws_follow_the_probabilities(name, arguments):
    size = 3000
    streams = first_streams(np.random.SeedSequence(1), np.arange(size, dtype=np.uint64), 0)
    draws = draw_many(f"real_{name}", [np.full(size, value) for value in arguments], streams)
    counts = np.arange(np.ceil(arguments[0]) + 1)
    gaps = (draws[:, None] <= counts).mean(axis=0) - probabilities(name, arguments, counts).cumsum()
    assert np.abs(gaps).max() < 4 * 0.5 / np.sqrt(size)


@pytest.mark.parametrize("n", [5 - 1e-6, 5.0, 5 + 1e-6])
def test_a_whole_number_of_trials_is_no_special_case(n):
    counts = np.arange(8)
    found = probabilities("binomial", (n, 0.7), counts)
    np.testing.assert_allclose(found, stats.binom.pmf(counts, 5, 0.7), atol=1e-5)
    found = probabilities("beta_binomial", (n, 2.0, 3.0), counts)
    np.testing.assert_allclose(found, stats.betabinom.pmf(counts, 5, 2, 3), atol=1e-5)


def test_certain_success_rounds_the_trials():
    assert probabilities("binomial", (1e-3, 1.0), [0, 1]).tolist() == [1, 0]
    assert np.isnan(probabilities("binomial", (-0.2, 1.0), [0]))
