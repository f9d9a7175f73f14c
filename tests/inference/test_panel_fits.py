"""Fits of panels, whose draws move unit by unit."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from process_cluster import used_process_cluster
from scipy import stats

import gillespie_dask as gd
from benchmarks import cells
from gillespie_dask.errors import SimulationError
from gillespie_dask.inference.estimators.fits.tempering.population import DRAW_BITS
from gillespie_dask.inference.estimators.store import SavedStates
from gillespie_dask.model.network.units import SEVERAL

CELLS = 8
MODEL = cells.model_of(CELLS)
DATA = cells.data_of(CELLS)
PRIORS = cells.PRIORS | cells.LOSS_PRIOR


def worst_error(posterior, exact, effective):
    """The largest error of any mean or deviation, in standard errors of so many draws."""
    errors = []
    for name, draws in posterior.data_vars.items():
        mean, deviation = exact[name]
        errors += [*np.ravel((draws.mean(["chain", "draw"]) - mean) / deviation * effective**0.5)]
        # The rates are skewed, which makes their deviations twice as noisy as a normal's.
        errors += [
            *np.ravel((draws.std(["chain", "draw"]) / deviation - 1) * (effective / 2) ** 0.5)
        ]
    return np.abs(errors).max()


@pytest.fixture(scope="module")
def fit():
    return gd.Fit(gd.Filter(MODEL, DATA, particles=12), PRIORS, draws=200, seed=1)


@pytest.fixture(scope="module")
def posterior(fit):
    return fit.run(workers=1)


def test_own_shared_and_hyper_parameters_follow_the_master_equation(posterior):
    evidence, exact = cells.exact_posterior(DATA, cells.losses_in_prior(8))
    assert "unit_filter_id" in posterior.coords
    assert worst_error(posterior, exact, effective=250) < 4.5
    assert abs(posterior.log_evidence.mean() - evidence) < 0.6
    other = cells.exact_posterior(DATA, cells.losses_in_prior(8) * 0.7)[1]
    assert worst_error(posterior, other, effective=250) > 4.5


def test_a_draw_s_particles_are_those_that_each_unit_was_accepted_with(posterior):
    assert (posterior.unit_filter_id.isel(filtered_unit=0) != posterior.filter_id).any()
    some = posterior.isel(draw=slice(0, 200, 20))
    assert some.gillespie.states().sizes["replicate"] == 20  # which checks their likelihoods
    assert np.isfinite(some.gillespie.filtered("M", total="cell")["mean"]).all()
    assert np.isfinite(some.gillespie.smoothed("M[0]")["mean"]).all()


@pytest.mark.slow
def test_a_store_resumes_and_verifies_to_the_same_draws(fit, posterior, tmp_path, monkeypatch):
    save = SavedStates.save

    def stop_midway(self, state):
        save(self, state)
        if state.round >= 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(SavedStates, "save", stop_midway)
    with pytest.raises(KeyboardInterrupt):
        fit.run(tmp_path / "fit.zarr")
    monkeypatch.undo()
    xr.testing.assert_equal(gd.resume(tmp_path / "fit.zarr", workers=2), posterior)
    assert gd.verify(tmp_path / "fit.zarr").ok


@pytest.mark.slow
def test_a_process_cluster_gives_the_same_draws(tmp_path):
    fit = gd.Fit(gd.Filter(MODEL, DATA, particles=12), PRIORS, draws=50, seed=1)
    here = fit.run(workers=1)
    with used_process_cluster(tmp_path) as client:
        there = fit.run(tmp_path / "fit.zarr", client=client).load()
    assert "unit_filter_id" in there.coords
    xr.testing.assert_equal(there, here)


def roles_of(likelihood, priors):
    return gd.Fit(likelihood, priors)._spec.roles


def test_a_number_is_a_unit_s_own_only_if_nothing_carries_it_to_another():
    filters = gd.Filter(MODEL, DATA)
    roles = roles_of(filters, PRIORS)
    assert roles.owners.tolist() == [SEVERAL, *range(CELLS), SEVERAL]
    assert roles.free == ("mu",)
    chained = {"k[0]": "uniform(1, 3)", "k[1]": "lognormal(meanlog=log(k[0]), sdlog=0.1)"}
    chained |= {f"k[{cell}]": "uniform(1, 3)" for cell in range(2, CELLS)}
    assert roles_of(filters, chained).owners.tolist() == [SEVERAL, *range(1, CELLS)]
    assert roles_of(filters, cells.LOSS_PRIOR) is None


@pytest.mark.slow
def test_parts_that_have_the_same_cells_share_their_units():
    again = DATA.assign(seen=DATA.seen[::-1].to_numpy().reshape(-1, CELLS)[::-1].ravel())
    one_cell = gd.Model(
        species={"X": 20},
        parameters={"g": 0.5},
        reactions={"lose": "X -> 0 @ g * X"},
        observations={"left": "poisson(X + 0.1)"},
    )
    parts = [gd.Filter(MODEL, data, particles=12) for data in (DATA, again)]
    parts.append(gd.Filter(one_cell, pd.DataFrame({"time": [1], "left": [12]}), particles=12))
    assert roles_of(parts, PRIORS).owners.tolist() == [SEVERAL, *range(CELLS), SEVERAL]
    posterior = gd.Fit(parts, PRIORS, draws=60, chains=1, seed=2).run()
    for part in range(3):
        assert posterior.gillespie.states(part=part).sizes["replicate"] == 60


@pytest.mark.slow
def test_units_that_most_values_cannot_explain_are_mended_one_by_one():
    """Each cell rules out two thirds of its prior, so no draw from it suits all twelve."""
    model = gd.Model(
        axes={"cell": 12},
        species={"M[cell]": 0},
        parameters={"top[cell]": 1},
        reactions={"make[cell]": "0 -> M[cell] @ 1"},
        observations={"seen[cell]": "uniform(0, top[cell])"},
    )
    data = pd.DataFrame({"time": 1, "cell": range(12), "seen": 3.0})
    filters = gd.Filter(model, data, particles=1)
    posterior = gd.Fit(filters, {"top": "uniform(1, 4)"}, draws=300, chains=1, seed=3).run()
    shares = np.log(posterior.top / 3) / np.log(4 / 3)
    assert stats.kstest(shares.values.ravel()[::7], "uniform").pvalue > 1e-4
    assert abs(posterior.log_evidence.item() - 12 * np.log(np.log(4 / 3) / 3)) < 1.5
    with pytest.raises(SimulationError, match="could explain the data"):
        gd.Fit(filters, {"top": "uniform(1, 2.9)"}, draws=50, seed=3).run()


@pytest.mark.slow
def test_a_fit_with_a_hyperparameter_is_updated_to_the_exact_posterior():
    def fit(data, **options):
        filters = gd.Filter(MODEL, data, particles=20)
        return gd.Fit(filters, cells.PRIORS, draws=200, seed=4, **options).run()

    posterior = fit(DATA, start=fit(DATA[DATA.time < 5]))
    assert worst_error(posterior, cells.exact_posterior(DATA)[1], effective=250) < 4.5
    assert posterior.gillespie.states().sizes["replicate"] == 400


@pytest.mark.slow
def test_a_unit_that_breaks_a_joint_limit_holds_up_no_other():
    """Each cell's p + q may not pass 1, and its data press it against that."""
    model = gd.Model(
        axes={"cell": 24},
        species={"M[cell]": 1},
        parameters={"p[cell]": 0.2, "q[cell]": 0.2},
        reactions={"lose[cell]": "M[cell] -> 0 @ M[cell]"},
        observations={"seen[cell]": "binomial(5 + 0 * M[cell], p[cell] + q[cell])"},
    )
    data = pd.DataFrame({"time": 1, "cell": range(24), "seen": 5})
    priors = dict.fromkeys("pq", "uniform(0, 0.6)")
    posterior = gd.Fit(
        gd.Filter(model, data, particles=1), priors, draws=200, chains=1, seed=1
    ).run()
    sums = (np.arange(2000) + 0.5) / 2000
    exact = np.average(sums, weights=np.minimum(sums, 1.2 - sums) * sums**5)
    means = (posterior.p + posterior.q).mean(["chain", "draw"]).to_numpy()
    assert abs(means.mean() - exact) < 4.5 * stats.sem(means)
    rounds = posterior.filter_id.max() >> DRAW_BITS
    assert rounds < 50  # it takes 86 if one such unit spoils its whole row
