"""Small results in memory are copies of a template, which must leave no trace in them."""

import numpy as np
import xarray as xr

import gillespie_dask as gd

DECAY = gd.Model(
    species={"A": 50},
    parameters={"k": 0.5},
    reactions={"decay": "A -> 0 @ k * A"},
    calendar="2024-01-01",
)


def run(**changes):
    options = {"times": [0, 1], "replicates": 2, "seed": 1, "parameters": {"k": [0.4, 0.6]}}
    return gd.Ensemble(DECAY, **options | changes).run(engine="numpy")


def test_results_of_one_form_share_nothing():
    first = run()
    expected = first.copy(deep=True)
    second = run()
    for name, variable in first.variables.items():
        assert not np.shares_memory(variable.values, second.variables[name].values), name
        variable.attrs["note"] = "changed"
    first.attrs["note"] = "changed"
    first["k"].values[:] = 0
    first["counts"].values[:] = 0
    xr.testing.assert_identical(second, expected)
    xr.testing.assert_identical(run(), expected)


def test_each_result_has_its_own_labels():
    run()
    assert run(times=[0, 2])["time"].values.tolist() == [0, 2]
    assert run(times=[0, 2])["date"].values[1] == np.datetime64("2024-01-03")
    assert run(replicates=[5, 7])["replicate"].values.tolist() == [5, 7]
    assert run(parameters={"k": [0.1, 0.2]})["k"].values.tolist() == [0.1, 0.2]
    assert run(record=["decay"])["reaction"].values.tolist() == ["decay"]
