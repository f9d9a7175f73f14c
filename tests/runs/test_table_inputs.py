"""A table over time under `parameters=` does what the same table does in the model."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gillespie_dask as gd

ROWS = pd.DataFrame(
    {"date": ["2023-01-01", "2023-01-03", "2023-01-09"], "a": [1, 5, 2], "b": [4, np.nan, 1]}
)
LINEAR = {"table": ROWS, "time": "date", "between": "linear"}
HELD = {"table": ROWS.fillna(2), "time": "date", "beyond": 0}


def births(rate=1):
    return gd.Model(
        calendar="2023-01-01",
        axes={"zone": ["a", "b"]},
        species={"X[zone]": 0},
        parameters={"rate[zone]": rate},
        definitions={"level[zone]": "rate[zone]"},
        reactions={"birth[zone]": "0 -> X[zone] @ rate[zone]"},
        record=["X", "level"],
    )


def run(model, store=None, engine="numpy", **keywords):
    keywords = {"times": [1, 5, 8], "replicates": 3, "seed": 1} | keywords
    return gd.Ensemble(model, **keywords).run(store, engine=engine, workers=1)


@pytest.mark.parametrize("engine", ["numpy", "compiled"])
@pytest.mark.parametrize("table", [LINEAR, HELD])
def test_the_paths_are_those_of_a_model_with_the_table(table, engine):
    given = run(births(), engine=engine, parameters={"rate": table})
    written = run(births(table), engine=engine)
    for name in ("X", "level"):
        xr.testing.assert_equal(given.gillespie[name], written.gillespie[name])


def test_the_mean_field_integrates_it():
    limit = gd.mean_field(births(), times=[8], parameters={"rate": LINEAR})
    np.testing.assert_allclose(limit.gillespie["X"].values.ravel(), [6 + 21, 20], rtol=1e-5)


def test_one_element_may_have_a_table():
    given = run(births(), parameters={"rate[b]": LINEAR | {"value": "a"}}, times=[1])
    assert given.gillespie["level"].isel(replicate=0).values.ravel().tolist() == [1, 3]


def test_a_store_and_its_states_keep_the_table(tmp_path):
    store = tmp_path / "run.zarr"
    first = run(births(), store, parameters={"rate": LINEAR}, times=[1])
    assert gd.verify(store)
    with pytest.raises(gd.Error, match=r"parameters \(rate\)"):
        run(births(), store, parameters={"rate": LINEAR | {"beyond": "hold"}}, times=[1])
    later = run(births(), start=first.gillespie.states(), times=[4], replicates=None)
    assert later.gillespie["level"].isel(replicate=0).values.ravel().tolist() == [4, 2.5]
    with pytest.raises(gd.Error, match="the table of rate.* goes from 2023-01-01 to 2023-01-09"):
        run(births(), start=first.gillespie.states(), times=[9], replicates=None)


def test_what_a_table_cannot_do_is_refused():
    with pytest.raises(gd.Error, match="row 2, column 'b': the cell is empty"):
        run(births(), parameters={"rate": {"table": ROWS, "time": "date"}})
    with pytest.raises(gd.Error, match="cannot run a rate that moves smoothly"):
        run(births(), parameters={"rate": LINEAR}, method="nodes")
    with pytest.raises(gd.Error, match="can only stand alone under parameters="):
        run(births(), sweep={"rate": [LINEAR, HELD]})


def test_a_list_of_entries_over_time_may_replace_a_matrix():
    def entries(**columns):
        return {"table": pd.DataFrame({"from": "a", "to": "b", **columns})}

    over_time = entries(time=[0, 2], M=[0, 1e6]) | {"time": "time", "beyond": "hold"}
    for matrix in (entries(M=[0]), 0):
        model = gd.Model(
            axes={"zone": ["a", "b"]},
            species={"X[zone]": 3},
            parameters={"M[zone, zone]": matrix},
            reactions={"move[p in zone, q in zone]": "X[p] -> X[q] @ M[p, q] * X[p]"},
        )
        counts = run(model, parameters={"M": over_time}).gillespie["X"]
        assert counts.sel(zone="b").isel(replicate=0).values.tolist() == [3, 6, 6]
