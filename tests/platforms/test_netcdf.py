"""Every result saves as netCDF and comes back usable."""

import functools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gillespie_dask as gd

pytestmark = pytest.mark.filterwarnings("ignore:th.* cannot be trusted")

TOWNS = gd.Model(
    calendar="2021-01-01",
    axes={"town": ["Bern", "Zürich"]},
    species={"S[town]": 20, "I[town]": 3},
    parameters={"beta": 0.02, "gamma": 0.25},
    reactions={
        "infection[town]": "S[town] -> I[town] @ beta * S[town] * I[town]",
        "recovery[town]": "I[town] -> 0 after gamma(shape=2, mean=1 / gamma)",
    },
    definitions={"ill": "sum(I)"},
    events={"closure": {"when": "ill >= 8", "set": {"beta": "beta / 2"}}},
    observations={"cases": "poisson(sum(infection) + 0.5)"},
)
WORLD = gd.Model(species={"A": 8 * 10**9}, reactions={"birth": "0 -> A @ 2"})
DATA = pd.DataFrame({"date": ["2021-01-02", "2021-01-03"], "cases": [2, 3]})
SWEEP = {"gamma": [0.2, 0.25]}
HERE = {"engine": "numpy", "workers": 1}


def towns(**options):
    options = {"replicates": 6, "sweep": SWEEP, "record": ["S", "I", "ill", "cases"]} | options
    return gd.Ensemble(TOWNS, times=[0, 1, 2, 3], seed=2**100, **options)


@functools.cache
def ensemble():
    return towns().run(**HERE)


@functools.cache
def world():
    return gd.Ensemble(WORLD, times=[0, 1], replicates=[3, 2**40], seed=1).run(**HERE)


@functools.cache
def filters():
    return gd.Filter(TOWNS, DATA, particles=5, replicates=2, seed=1, sweep=SWEEP).run(**HERE)


@functools.cache
def posterior():
    model = gd.Model(species={"A": 9}, parameters={"k": 1}, observations={"n": "poisson(k * A)"})
    likelihood = gd.Filter(model, pd.DataFrame({"time": [1], "n": [7]}), particles=2, seed=1)
    return gd.Fit(likelihood, {"k": "uniform(0.1, 3)"}, draws=20, chains=2).run(**HERE)


RESULTS = {
    "ensemble": ensemble,
    "stopped": lambda: towns(stop_when="ill >= 8").run(**HERE),
    "binomial": lambda: towns(method="binomial", dt=0.5).run(**HERE),
    "summary": lambda: towns(keep="summary").run(**HERE),
    "large counts and IDs": world,
    "filters": filters,
    "posterior": posterior,
}
OTHERS = {
    "mean field": lambda: gd.mean_field(WORLD, times=[0, 1]),
    "states": lambda: ensemble().gillespie.states(),
    "large states": lambda: world().gillespie.states(),
    "particles": lambda: filters().gillespie.states(),
    "fitted states": lambda: posterior().gillespie.states(),
    "filtered": lambda: filters().gillespie.filtered("I"),
    "filtered by a fit": lambda: posterior().gillespie.filtered("A"),
    "selection": lambda: posterior().isel(chain=[1], draw=slice(5)),
    "an array": lambda: ensemble().gillespie["I"],
    "a large array": lambda: world().gillespie["A"],
    "total": lambda: ensemble().gillespie.total("I"),
    "distribution": lambda: ensemble().gillespie.distribution("ill"),
    "large distribution": lambda: world().gillespie.distribution("A"),
    "joint distribution": lambda: ensemble().gillespie.joint_distribution("ill", "cases"),
    "autocorrelation": lambda: ensemble().gillespie.autocorrelation("ill"),
    "contrast": lambda: ensemble().gillespie.contrast("ill"),
    "sensitivity": lambda: ensemble().gillespie.sensitivity("ill"),
    "extinction": lambda: ensemble().gillespie.extinction("ill"),
    "first passage": lambda: ensemble().gillespie.first_passage("ill", at_least=8),
    "sample": lambda: gd.simulate(TOWNS, t_end=2, seed=1, engine="numpy").sample([0, 1]),
    "large sample": lambda: gd.simulate(WORLD, t_end=2, seed=1, engine="numpy").sample([0, 1]),
}


@pytest.fixture
def saved(tmp_path):
    """Gives what a result is after saving and loading, having checked its values."""

    def round_trip(result):
        result.to_netcdf(tmp_path / "copy.nc")
        load = xr.load_dataset if isinstance(result, xr.Dataset) else xr.load_dataarray
        copy = load(tmp_path / "copy.nc")
        xr.testing.assert_equal(copy, result)
        assert copy.attrs.keys() == result.attrs.keys()
        return copy

    return round_trip


@pytest.mark.parametrize("kind", RESULTS)
def test_a_saved_result_gives_the_same_summary(kind, saved):
    result = RESULTS[kind]()
    summary = saved(result).gillespie.summary()
    xr.testing.assert_allclose(saved(summary), result.gillespie.summary())


@pytest.mark.parametrize("kind", OTHERS)
def test_whatever_comes_of_a_result_saves(kind, saved):
    assert saved(OTHERS[kind]()).nbytes


@pytest.mark.parametrize(("model", "result"), [(TOWNS, ensemble), (WORLD, world)])
def test_saved_states_go_on_alike(model, result, saved):
    def continued(states):
        return gd.Ensemble(model, start=states, times=[5], seed=3).run(**HERE).counts

    states = result().gillespie.states()
    xr.testing.assert_equal(continued(saved(states)), continued(states))


def test_a_saved_posterior_gives_its_draws_to_a_run(saved):
    model = gd.Model(species={"A": 9}, parameters={"k": 1}, reactions={"decay": "A -> 0 @ k * A"})

    def forecast(draws):
        return gd.Ensemble(model, parameters=draws, times=[1], replicates=8, seed=1).run(**HERE)

    xr.testing.assert_equal(forecast(saved(posterior())).counts, forecast(posterior()).counts)


def test_a_store_saves(saved, tmp_path):
    assert saved(towns().run(tmp_path / "store", **HERE)).sizes["replicate"] == 6


def test_by_default_greek_names_and_any_integers_are_kept(tmp_path):
    model = gd.Model(species={"A": 2**60 + 1}, parameters={"β": 1}, reactions={"r": "0 -> A @ β"})
    job = gd.Ensemble(model, times=[0], replicates=[2**62 + 1], seed=1, sweep={"β": [1, 2]})
    job.run(tmp_path / "store", **HERE).to_netcdf(tmp_path / "copy.nc")
    copy = xr.load_dataset(tmp_path / "copy.nc")
    assert copy.counts.sel(β=2, replicate=np.uint64(2**62 + 1)).item() == 2**60 + 1
