"""`gd.Fit(start=)`: a posterior is updated for data that has grown or been revised."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from master_equation import DATA, MODEL, exact_filter
from scipy import stats
from test_fit import PRIORS, errors, still

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.errors import InputError, InputTypeError, StoreError
from gillespie_dask.inference.estimators.store import SavedStates

LEVEL = {"a": "normal(0, 3)"}


def outbreak(data=DATA, draws=60, chains=2, **options):
    filters = gd.Filter(MODEL, data, particles=30)
    return gd.Fit(filters, PRIORS, draws=draws, chains=chains, seed=1, **options)


def readings(values, law="normal(a, 1)", priors=LEVEL, draws=200, chains=8, **options):
    data = {"time": np.arange(len(values)) + 1, "y": values}
    filters = still(data, parameters={"a": 0}, observations={"y": law})
    return gd.Fit(filters, priors, draws=draws, chains=chains, **options)


@pytest.fixture(scope="module")
def earlier():
    """It has two days fewer, and a count that was later revised from 3 to 5."""
    return outbreak(DATA[:4].replace({"ill": {5: 3}})).run(workers=1)


@pytest.mark.slow
def test_an_update_matches_the_master_equation(earlier):
    shares = (np.arange(24) + 0.5) / 24
    beta, gamma = np.meshgrid(0.5 + 5.5 * shares, stats.gamma(2, scale=0.3).ppf(shares))
    pairs = zip(beta.ravel(), gamma.ravel(), strict=True)
    weights = np.exp([exact_filter(*pair)[0] for pair in pairs])
    posterior = outbreak(draws=200, chains=16, start=earlier).run(workers=1)
    assert posterior.trusted == "yes"
    assert posterior.updated.all()
    assert errors(np.exp(posterior.log_evidence), weights.mean()) < 4.5
    assert errors(np.exp(posterior.log_evidence), weights.mean() * 1.15) > 4.5
    for name, grid in (("beta", beta), ("gamma", gamma)):
        for power in (1, 2):
            mean = np.average(grid.ravel() ** power, weights=weights)
            assert errors((posterior[name] ** power).mean("draw"), mean) < 4.5
    assert errors(posterior.gamma.mean("draw"), float(earlier.gamma.mean())) > 4.5
    assert posterior.sel(chain=0).gillespie.states().sizes["replicate"] == 200


@pytest.mark.parametrize(
    ("later", "is_updated"),
    [
        ([0.0] * 9 + [0.5], True),
        ([0.6] * 9, True),  # a revision by two deviations of the posterior
        ([5.0] * 9, False),
        ([0.0] * 9 + [9.0], False),
        ([0.0] * 4, True),
    ],
    ids=["grown", "revised", "moved away", "a surprise", "shrunk"],
)
def test_an_update_is_right_however_the_data_has_changed(later, is_updated):
    start = readings([0.0] * 9, chains=2).run(workers=1)
    posterior = readings(later, start=start).run(workers=1)
    variance = 1 / (len(later) + 1 / 9)
    evidence = stats.multivariate_normal(cov=np.eye(len(later)) + 9).logpdf(later)
    assert (posterior.updated == is_updated).all()
    assert errors(posterior.a.mean("draw"), sum(later) * variance) < 4.5
    assert errors(posterior.a.var("draw", ddof=1), variance) < 4.5
    assert errors(np.exp(posterior.log_evidence - evidence), 1) < 4.5


def test_a_surprise_finds_a_mode_that_the_earlier_draws_lack():
    """The first reading gives the size of `a`, and the others only its sign."""
    law = "normal(a^2 if time < 2 else 0.2 * (a > 0), 0.05)"
    start = readings([4.0, 0.2, 0.2], law, chains=2).run(workers=1)
    assert start.a.min() > 0
    posterior = readings([4.0, 0.2, 0.2, 0, 0, 0, 0], law, chains=2, start=start).run(workers=1)
    assert posterior.a.max() < 0


def test_a_mode_that_the_earlier_fit_left_behind_comes_back_without_a_surprise():
    """Ten readings give the size of `a`. The others tell its sign, until they are revised."""
    law = "normal(4 * a^2 if time < 11 else a, 2)"
    sizes = [36.0] * 10
    start = readings([*sizes, 3, 3], law, draws=500, chains=2).run(workers=1)
    assert (start.a < 0).mean() < 0.01
    assert 5 < start.rival_depth.min() < 13  # the other sign is 9 lower
    posterior = readings([*sizes, 1, -1], law, start=start).run(workers=1)
    assert errors((posterior.a < 0).mean("draw"), 0.5) < 4.5


def test_counts_and_arrays_are_updated():
    model = gd.Model(
        axes={"age": ["young", "old"]},
        species={"X": 0},
        parameters={"k[age]": 1},
        reactions={"never": "X -> 0 @ 0 * X"},
        observations={"n": "binomial(X, 0.5)", "y": "normal(k[young] - 2 * k[old], 1)"},
    )
    priors = {"X": "poisson(4)", "k": "normal(0, 1)"}

    def fit(y, **options):
        filters = gd.Filter(model, pd.DataFrame({"time": [1], "n": 3, "y": y}), particles=1)
        return gd.Fit(filters, priors, draws=200, seed=1, **options)

    start = fit(2.0).run(workers=1)
    posterior = fit(3.0, chains=8, start=start.transpose()).run(workers=1)
    assert posterior.updated.all()
    assert errors(posterior.X.mean("draw"), 3 + 2) < 4.5
    assert errors(posterior.k.sel(age="old").mean("draw"), -1) < 4.5
    with pytest.raises(InputError, match="k has other elements"):
        fit(3.0, start=start.sel(age=["old"]))


def test_a_start_may_be_in_memory_in_a_store_or_in_netcdf(earlier, tmp_path):
    stored = outbreak(DATA[:4].replace({"ill": {5: 3}})).run(tmp_path / "earlier.zarr")
    earlier.to_netcdf(tmp_path / "earlier.nc")
    clean = outbreak(start=earlier).run(workers=1)
    for start in (stored, xr.load_dataset(tmp_path / "earlier.nc")):
        xr.testing.assert_equal(outbreak(start=start).run(workers=1), clean)
    for selected in (earlier.sel(chain=1), earlier.where(earlier.beta > 1)):
        assert "an earlier posterior" in repr(outbreak(start=selected))


def test_an_update_resumes_extends_and_needs_only_its_store(earlier, tmp_path, monkeypatch):
    clean = outbreak(chains=3, start=earlier).run(workers=1)
    save = SavedStates.save

    def save_and_stop(files, chain):
        save(files, chain)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(SavedStates, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            outbreak(start=earlier).run(tmp_path)
    assert gd.status(tmp_path).stages[0] != gd.status(tmp_path).stages[1] == "chain 1: not begun"
    xr.testing.assert_equal(gd.resume(tmp_path), clean.isel(chain=slice(2)))
    xr.testing.assert_equal(outbreak(draws=None, chains=3, start=earlier).run(tmp_path), clean)
    assert gd.verify(tmp_path).faults == ()
    for other, cause in ((None, "only in the store"), (clean, "another posterior")):
        with pytest.raises(StoreError, match=cause):
            outbreak(start=other).run(tmp_path)


@pytest.mark.slow
def test_an_update_raises_a_limit_on_work_that_the_new_data_has_outgrown():
    model = gd.Model(
        species={"I": 5},
        parameters={"r": 0.2},
        reactions={"birth": "I -> 2 I @ r * I"},
        observations={"y": "poisson(I)"},
    )
    counts = pd.DataFrame({"time": [7, 14, 21], "y": [20, 80, 330]})

    def fit(data, **options):
        filters = gd.Filter(model, data, particles=40, seed=1)
        return gd.Fit(filters, {"r": "uniform(0, 2)"}, draws=100, **options).run(workers=1)

    start = fit(counts[:2]).assign_coords(event_limit=300)
    posterior = fit(counts, start=start)
    assert posterior.trusted == "yes"
    assert 1000 < posterior.event_limit.min() < 20_000
    assert float(posterior.r.mean()) == pytest.approx(0.2, abs=0.015)  # half a deviation, or so


def test_a_wrong_start_is_refused(earlier):
    def with_attribute(name, change):
        return earlier.assign_attrs({name: json.dumps(json.loads(earlier.attrs[name]) | change)})

    for wrong in ("earlier.zarr", earlier.gillespie.states(), earlier.beta):
        with pytest.raises(InputTypeError, match="start: expected the posterior"):
            outbreak(start=wrong)
    for wrong, cause in (
        (with_attribute("priors", {"beta": "uniform(1, 4)"}), r"beta is uniform\(1, 4\) in that"),
        (with_attribute("priors", {"I": "poisson(2)"}), "and none here"),
        (with_attribute("model", {"observations": {"ill": "poisson(I)"}}), "differ in ill"),
        (earlier.drop_vars("beta"), "lost its draws of beta"),
        (earlier.drop_vars("log_evidence"), "lost its log_evidence"),
        (earlier.isel(draw=slice(5)), "has 10 draws"),
        (earlier.assign(beta=earlier.beta + 10), "not values of the priors"),
    ):
        with pytest.raises(InputError, match=cause):
            outbreak(start=wrong)


def test_the_new_rows_alone_are_refused(earlier):
    with pytest.raises(InputError, match="give that the earlier rows too"):
        outbreak(DATA[4:], start=earlier)
    assert "an earlier posterior" in repr(outbreak(DATA[1:], start=earlier))


@pytest.mark.slow
def test_the_command_updates_a_store_or_a_file(earlier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.save("model.yaml")
    DATA.to_csv("data.csv", index=False)
    earlier.to_netcdf("earlier.nc")

    def fit(store, *options):
        words = f"fit model.yaml data.csv {store} --particles 30 --draws 60 --seed 1".split()
        priors = [f"--prior={name}={text}" for name, text in PRIORS.items()]
        return CliRunner().invoke(main, [*words, *priors, *options])

    assert fit("first.zarr", "--start", "earlier.nc").exit_code == 0
    xr.testing.assert_equal(gd.open("first.zarr"), outbreak(start=earlier).run(workers=1))
    assert fit("second.zarr", "--start", "first.zarr").exit_code == 0
    assert gd.open("second.zarr").updated.all()
    gd.Ensemble(MODEL, times=[0.5], replicates=30, seed=1).run("paths.zarr")
    assert "--states" in fit("third.zarr", "--start", "paths.zarr").output
    assert "no netCDF file" in fit("third.zarr", "--start", "data.csv").output
    fit("third.zarr", "--states", "paths.zarr")
    assert gd.open("third.zarr").t_start == 0.5
