"""The fit's sampler on awkward posteriors with known answers, and the parts that it is made of."""

import numpy as np
import pytest
from scipy import stats
from shapes import SHAPES, sample
from test_fit import errors

from gillespie_dask.inference.estimators.fits.tempering.draws import Draws, Sample
from gillespie_dask.inference.estimators.fits.tempering.mixtures import (
    ANYWHERE,
    Mixture,
    fit_mixture,
)
from gillespie_dask.inference.estimators.fits.tempering.pool import Pool


@pytest.mark.parametrize(
    ("name", "noise", "most_likelihoods"),
    [
        ("a banana", 0, 7000),
        pytest.param("a funnel", 0.5, 9000, marks=pytest.mark.slow),
        ("a bound", 1, 7000),
        pytest.param("two modes", 0.9, 7000, marks=pytest.mark.slow),
        pytest.param("13 numbers", 0.9, 14_000, marks=pytest.mark.slow),
    ],
)
def test_the_draws_and_the_evidence_are_right_and_cheap(name, noise, most_likelihoods):
    found = sample(SHAPES[name], noise, chains=10)
    assert errors(found.standardised[..., 0].mean(axis=1), 0) < 4.5
    assert errors((found.standardised**2).mean(axis=(1, 2)), 1) < 4.5
    assert errors(found.evidences, 1) < 4.5
    assert errors(found.evidences, 1.4) > 4.5
    assert found.likelihoods < most_likelihoods


def test_the_first_draws_of_a_chain_are_like_the_last():
    draws = sample(SHAPES["3 numbers"], 0, chains=20, draws=100).standardised
    gaps = draws[:, :50].mean(axis=1) - draws[:, 50:].mean(axis=1)
    inflation = (gaps**2).mean() / (2 / 50)  # copies alone would make it at most 2
    assert inflation < 2 * (1 + 3 * np.sqrt(2 / gaps.size))


def test_the_steps_of_a_mixture_keep_its_density():
    mixture = Mixture(np.array([0.3, 0.7]), np.array([[-1.0], [2]]), np.array([[[0.5]], [[1.5]]]))
    grid = np.linspace(-60, 60, 24_001)
    cumulative = np.exp(mixture.log_density(grid[:, None])).cumsum() * 0.005
    assert cumulative[-1] == pytest.approx(1)
    random = np.random.default_rng(1)
    points = np.zeros((20_000, 1))
    for length in (ANYWHERE, 1.0, 0.5, 0.2):
        points = mixture.step(points, np.full(len(points), length), random.random((len(points), 3)))
        assert stats.kstest(np.interp(points[:, 0], grid, cumulative), "uniform").pvalue > 1e-3


@pytest.mark.parametrize(
    "normals",
    [np.ones((20, 3)), np.eye(30)[:10], np.outer(np.arange(200), [1, 2, 0]) * 1e-9],
    ids=["one draw", "fewer draws than numbers", "on a line"],
)
def test_degenerate_draws_still_give_a_mixture(normals):
    assert np.isfinite(fit_mixture(normals).log_density(normals)).all()


def test_a_pool_keeps_a_mode_that_no_proposal_reaches():
    """A tenth of the posterior is at 1, where the ratio is huge, and the evidence is 5."""

    def draws_at(places, first_id):
        ids = first_id + np.arange(len(places))
        return Draws.without_units(places[:, None], np.zeros(len(places)), ids)

    places = (np.arange(100) < 10).astype(float)
    population = Sample(draws_at(places, 0), np.where(places, 50, np.log(4.5)))
    proposals = Sample(draws_at(np.zeros(100), 100), np.full(100, np.log(4.5)))
    pool = Pool.empty(1).with_round(proposals, proposals.log_weights[None], population, 1.0)
    assert pool.kept_share == pytest.approx(0.1)
    assert np.exp(pool.log_evidence) == pytest.approx(5)
    assert pool.sample.resampled(50, 0.5).normals.sum() == 5
    assert np.exp(pool.last_log_evidence) == pytest.approx(5)


@pytest.mark.slow
def test_the_evidence_is_right_with_many_numbers():
    """With the cap that the draws have, it would be 8% too low."""
    evidences = sample(SHAPES["40 numbers"], 0, chains=12).evidences
    assert errors(evidences, 1) < 4.5
    assert errors(evidences, 0.92) > 4.5
