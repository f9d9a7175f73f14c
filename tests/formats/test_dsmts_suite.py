"""The Discrete Stochastic Model Test Suite, judged as benchmarks/dsmts.py describes."""

import runpy
from pathlib import Path

import pytest
from importing import published
from snapshots import dsmts_error

SUITE = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "dsmts.py"))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["direct", "rejection"])
@pytest.mark.parametrize("case", SUITE["CASES"])
def test_means_and_deviations_are_the_exact_ones(case, method):
    # Rejection would take a minute over the two heavy cases; benchmarks/dsmts.py runs them in full.
    n = 1000 if method == "rejection" and case in SUITE["HEAVY"] else 10_000
    verdict = SUITE["judge"](published(""), case, n, seed=1, method=method, workers=1)
    assert verdict.passed, verdict


@pytest.mark.slow
@pytest.mark.parametrize("case", SUITE["CASES"])
def test_the_master_equation_gives_them_to_six_digits(case):
    _, beyond_the_rounding, _ = dsmts_error(published(""), case)
    assert beyond_the_rounding < 1e-6


def test_a_rate_that_is_one_percent_off_fails():
    wrong = {"Lambda": 0.101}
    assert not SUITE["judge"](published(""), 1, 10_000, seed=1, parameters=wrong, workers=1).passed
