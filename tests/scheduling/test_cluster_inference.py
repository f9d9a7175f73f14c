"""Filters and fits on worker processes."""

import pandas as pd
import pytest
import xarray as xr
from distributed import Client
from store_checks import assert_identical

import gillespie_dask as gd


def test_a_surface_a_fit_and_an_update_equal_those_of_one_thread(cluster, examples, tmp_path):
    for worker in [cluster.worker(), cluster.worker()]:
        cluster.joined(worker)
    arguments = gd.load(examples / "school/flu.yaml"), examples / "school/early.csv"
    sweep = {"beta": [1.5, 2, 2.5], "gamma": [0.4, 0.5]}
    surface = gd.Filter(*arguments, particles=30, replicates=3, seed=1, sweep=sweep)
    stored = surface.run(tmp_path / "surface.zarr", client=cluster.address, shard_size=2)
    xr.testing.assert_equal(stored.compute(), surface.run(workers=1))
    filters = gd.Filter(*arguments, particles=30, seed=1)
    fit = gd.Fit(filters, {"beta": "uniform(1.5, 2.5)"}, draws=30)
    stored = fit.run(tmp_path / "fit.zarr", client=cluster.address)
    assert_identical(stored, fit.run(workers=1))
    update = gd.Fit(filters, {"beta": "uniform(1.5, 2.5)"}, draws=30, start=stored)
    updated = update.run(tmp_path / "update.zarr", client=cluster.address)
    assert updated.updated.any()
    assert_identical(updated, update.run(workers=1))


@pytest.mark.slow
def test_a_maximum_equals_that_of_one_thread(cluster, examples, tmp_path):
    for worker in [cluster.worker(), cluster.worker()]:
        cluster.joined(worker)
    model = gd.load(examples / "school/flu.yaml")
    filters = gd.Filter(model, examples / "school/early.csv", method="binomial", dt=0.25, seed=1)
    maximize = gd.Maximize(filters, {"beta": (0.5, 10), "gamma": (0.05, 2)}, starts=4)
    stored = maximize.run(tmp_path / "best.zarr", client=cluster.address)
    assert "given up" in stored.outcome
    assert_identical(stored, maximize.run(workers=1))


def test_what_is_pending_comes_back_from_workers_and_goes_out_to_them(cluster):
    cluster.joined(cluster.worker())
    model = gd.Model(
        species={"E": 0},
        reactions={"come": "0 -> E @ 3", "go": "E -> 0 after uniform(1, 3)"},
        observations={"seen": "poisson(E + 1)"},
    )
    ensemble = gd.Ensemble(model, times=[2], replicates=40, seed=1)
    filters = gd.Filter(model, pd.DataFrame({"time": [2], "seen": [5]}), particles=50, seed=1)
    for results in (ensemble.run(workers=1), filters.run(workers=1)):
        states = results.gillespie.states()
        future = gd.Ensemble(model, start=states, times=[3], seed=1)
        expected = future.run(workers=1)
        with Client(cluster.address):
            assert_identical(results.gillespie.states(), states)
            xr.testing.assert_equal(future.run(), expected)
