"""A varied input gives, at each point, the paths of an ensemble with that value alone."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from store_checks import as_stored, assert_identical

import gillespie_dask as gd

OPTIONS = {"times": [0, 20, 60], "seed": 3}
TRANSFER = gd.Model(
    species={"A": 12, "B": 0},
    parameters={"rate": 0.4, "day": 1, "boost": {"steps": {0: 1, "day": 2}}},
    reactions={"transfer": "A -> B @ rate * boost * A"},
)


def alone(model, replicates, **inputs):
    return gd.Ensemble(model, replicates=replicates, **OPTIONS, **inputs).run().counts.values


def test_a_sweep_is_a_labelled_grid_with_common_random_numbers(seir, engine, tmp_path):
    sweep = {"gamma": [0.2, 0.1], "I": range(1, 4)}
    ensemble = gd.Ensemble(seir, replicates=5, sweep=sweep, **OPTIONS)
    ds = ensemble.run(engine=engine)
    assert ds.counts.dims == ("gamma", "I", "replicate", "time", "species")
    expected = alone(seir, 5, parameters={"gamma": 0.1}, initial={"I": 3})
    np.testing.assert_array_equal(ds.counts.sel(gamma=0.1, I=3), expected)
    assert_identical(ensemble.run(tmp_path, shard_size=11, engine=engine), ds)


def test_scenarios_and_per_replicate_values_align_by_label(seir, engine, tmp_path):
    beta = xr.DataArray([0.5, 0.1], {"scenario": ["open", "shut"]})
    infected = pd.Series({"shut": 1, "open": 9}).rename_axis("scenario")
    gamma = xr.DataArray([0.3, 0.2, 0.1, 9], {"replicate": [2**63, 4, 7, 0]})
    ensemble = gd.Ensemble(
        seir,
        replicates=[7, 2**63, 4],
        parameters={
            "beta": beta,
            "gamma": gamma.assign_coords(replicate=np.array([2**63, 4, 7, 0], "u8")),
            "sigma": [1, 2, 3],
        },
        initial={"I": infected},
        **OPTIONS,
    )
    ds = ensemble.run(engine=engine)
    assert ds["gamma"].values.tolist() == [0.1, 0.3, 0.2]
    assert ds["I"].sel(scenario="open") == 9
    expected = alone(
        seir, [4], parameters={"beta": 0.5, "gamma": 0.2, "sigma": 3}, initial={"I": 9}
    )
    np.testing.assert_array_equal(ds.counts.sel(scenario="open")[2], expected[0])
    ensemble.run(tmp_path, shard_size=2, engine=engine)
    assert_identical(xr.open_zarr(tmp_path), as_stored(ds))
    path = gd.replay(tmp_path, replicate=4, at={"scenario": "open"}, engine=engine)
    np.testing.assert_array_equal(path.sample(OPTIONS["times"]), expected[0])


def test_what_depends_on_a_varied_parameter_follows(examples, engine):
    sir = gd.load(examples / "sir.yaml")
    ds = gd.Ensemble(sir, replicates=3, sweep={"N": [100, 200], "R0": [0, 2]}, **OPTIONS).run(
        engine=engine
    )
    assert ds.counts.sel(species="S", time=0).values[:, 0, 0].tolist() == [90, 190]
    np.testing.assert_array_equal(
        ds.counts[1, 1], alone(sir, 3, parameters={"N": 200, "beta": 0.2})
    )


def test_the_day_of_an_intervention_can_be_swept(engine):
    days = [0, 0.5, 100]
    ds = gd.Ensemble(TRANSFER, replicates=20, sweep={"day": days, "rate": [0.02]}, **OPTIONS).run(
        engine=engine
    )
    for day, steps in zip(days, [{0: 2}, {0: 1, 0.5: 2}, {0: 1}], strict=True):
        expected = alone(TRANSFER, 20, parameters={"boost": {"steps": steps}, "rate": 0.02})
        np.testing.assert_array_equal(ds.counts.sel(day=day)[0], expected)


def test_forcing_can_differ_by_scenario(seir, engine, tmp_path):
    beta = xr.DataArray([[0.3, 0.3], [0.1, 0.6]], {"time": [0, 15], "scenario": ["down", "up"]})
    ds = gd.Ensemble(seir, replicates=9, parameters={"beta": beta}, **OPTIONS).run(
        tmp_path, engine=engine
    )
    np.testing.assert_array_equal(
        ds.counts.sel(scenario="up"),
        alone(seir, 9, parameters={"beta": {"steps": {0: 0.3, 15: 0.6}}}),
    )
    assert ds["beta"].sel(scenario="down", beta_time=15) == 0.1
    assert_identical(gd.resume(tmp_path), ds)


@pytest.mark.parametrize(
    ("ids", "shard_size"),
    [([10], None), ([20], None), ([10, 20], None), ([20, 10], None), ([10, 20], 1)],
)
def test_two_forced_replicates_are_the_same_in_any_company(engine, ids, shard_size):
    coords = {"replicate": [10, 20]}
    ds = gd.Ensemble(
        TRANSFER,
        times=[3],
        replicates=ids,
        seed=2026,
        parameters={"rate": xr.DataArray([0.4, 0.7], coords)},
        initial={"A": xr.DataArray([12, 17], coords)},
    ).run(engine=engine, shard_size=shard_size)
    for replicate in ids:
        found = ds.sel(replicate=replicate)
        assert [*found.counts.values[0], found.event_count] == {10: [2, 10, 10], 20: [0, 17, 17]}[
            replicate
        ]


def test_inputs_named_like_results_keep_both(tmp_path):
    model = gd.Model(species={"X": 1}, parameters={"peak": 1, "species": 2, "a/b": 3})
    inputs = {"sweep": {"species": [5, 6]}, "parameters": {"peak": [7, 8, 9], "a/b": [1, 2, 3]}}
    ensemble = gd.Ensemble(model, times=[1], replicates=3, peaks=["X"], **inputs)
    ds = ensemble.run(tmp_path)
    assert (ds["species_"].values.tolist(), ds["peak_"].values.tolist()) == ([5, 6], [7, 8, 9])
    assert (ds["peak"] == 1).all()
    assert_identical(ds, ensemble.run())


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"parameters": {"rte": 1}}, r"parameters\['rte'\]: unknown name; did you mean 'rate'"),
        ({"parameters": {"A": 1}}, "set it with initial="),
        ({"initial": {"rate": 1}}, "set it with parameters="),
        ({"parameters": {"rate": "fast"}}, "must be numbers"),
        ({"parameters": {"rate": [1, 2]}}, "use sweep="),
        ({"parameters": {"rate": [1, np.nan, 2]}}, "rate is nan at replicate 1"),
        ({"initial": {"A": [1, 2, 2.5]}}, "A is 2.5 at replicate 2"),
        (
            {"parameters": {"rate": xr.DataArray([1], {"replicate": [0]})}},
            "no value for replicate 1",
        ),
        ({"parameters": {"rate": xr.DataArray([1], dims="species")}}, "a dim of the results"),
        ({"parameters": {"rate": 1}, "sweep": {"rate": [1]}}, "set twice"),
        ({"sweep": {"rate": [1, 1]}}, "given twice"),
        ({"parameters": {"rate": {"steps": {0: xr.DataArray([1], dims="time")}}}}, "dim 'time'"),
        ({"sweep": {"rate": xr.DataArray([[1]])}}, "give it to parameters="),
        ({"sweep": {"rate": []}}, "no values"),
        ({"sweep": {"rate": 1}}, "sequence"),
        (
            {"parameters": {"boost": {"steps": {5: 1}}}},
            "steps of boost must begin at or before t_start",
        ),
        ({"parameters": {"day": -1}}, "steps of boost must be in order"),
        ({"sweep": {"day": [1, -1]}}, r"in order of time.*\(day=-1.0\)"),
    ],
)
def test_a_bad_input_is_named(inputs, message):
    with pytest.raises(gd.Error, match=message):
        gd.Ensemble(TRANSFER, replicates=3, **OPTIONS, **inputs).run()


def test_columns_of_a_table_and_dims_with_no_labels_go_by_position():
    table = pd.DataFrame({"rate": [0.1, 0.2]}, index=[7, 3])
    days, counts = xr.DataArray([1, 2], dims="case"), xr.DataArray([5, 6], {"case": ["x", "y"]})
    inputs = {"parameters": {"rate": table["rate"], "day": days}, "initial": {"A": counts}}
    ds = gd.Ensemble(TRANSFER, replicates=2, **inputs, **OPTIONS).run()
    assert ds["rate"].values.tolist() == [0.1, 0.2]
    assert ds["day"].sel(case="y") == 2


def test_a_value_along_its_own_axis_is_no_sweep():
    model = gd.Model(axes={"a": ["x", "y"]}, parameters={"k[a]": 1})
    for value in (xr.DataArray([1, 2], {"a": ["x", "y"]}), {"x": 1, "y": 2}):
        with pytest.raises(gd.Error, match="one value along its own axis"):
            gd.Ensemble(model, times=[1], replicates=1, sweep={"k": value})


LOCKDOWNS = {
    "never": 0.01,
    "early": {"steps": {0: 0.01, 10: 0.05}},
    "late": {"steps": {-5: 0.2, -1: 0.02, 30: 0.0, 45.5: 0.1}},
}


def test_scenarios_may_have_their_steps_at_different_times():
    options = {"times": [0, 20, 40, 60], "parameters": {"boost": 1}}
    swept = gd.mean_field(TRANSFER, sweep={"rate": LOCKDOWNS}, **options)
    exposures = [[0, 0.2, 0.4, 0.6], [0, 0.6, 1.6, 2.6], [0, 0.4, 0.6, 2.05]]
    np.testing.assert_allclose(swept.gillespie["A"], 12 * np.exp(-np.array(exposures)), rtol=1e-6)
    paths = gd.Ensemble(TRANSFER, replicates=20, sweep={"rate": LOCKDOWNS}, **OPTIONS).run()
    padded = {"steps": {0: 0.01, 10: 0.05, 30: 0.05, 45.5: 0.05}}
    expected = alone(TRANSFER, 20, parameters={"rate": padded})
    np.testing.assert_array_equal(paths.counts.sel(rate="early"), expected)


def test_steps_of_arrays_and_of_dates_may_differ_in_their_times():
    model = gd.Model(
        calendar="2020-03-01",
        axes={"age": ["young", "old"]},
        species={"A[age]": 0},
        parameters={"rate[age]": 1},
        reactions={"make[age]": "0 -> A[age] @ rate[age]"},
    )
    scenarios = {
        "first": {"steps": {"2020-03-01": [1, 2], "2020-03-03": 0}},
        "second": {"steps": {"2020-03-01": 1, "2020-03-06": [3, 0]}},
    }
    swept = gd.mean_field(model, times=[10], sweep={"rate": scenarios})
    np.testing.assert_allclose(swept.gillespie["A"].squeeze("time"), [[2, 4], [20, 5]], rtol=1e-6)


def test_a_scenario_has_no_value_before_its_first_step_as_when_it_is_alone():
    scenarios = {"early": {"steps": {0: 0.1, 5: 0.02}}, "late": {"steps": {10: 0.05}}}
    for inputs in ({"sweep": {"rate": scenarios}}, {"parameters": {"rate": scenarios["late"]}}):
        with pytest.raises(gd.Error, match=r"before t_start = 0.0, .* only at time 10\S*$"):
            gd.Ensemble(TRANSFER, replicates=1, **OPTIONS, **inputs).run()
    options = {"times": [20], "t_start": 10, "parameters": {"boost": 1}}
    swept = gd.mean_field(TRANSFER, sweep={"rate": scenarios}, **options)
    np.testing.assert_allclose(swept.gillespie["A"][:, 0], 12 * np.exp([-0.2, -0.5]), rtol=1e-6)


@pytest.mark.parametrize("other", ["never", "late"])
def test_no_step_is_added_that_would_undo_an_event(other):
    model = gd.Model(**TRANSFER.to_dict() | {"events": {"ban": {"at": 5, "set": {"rate": 0}}}})
    scenarios = {name: LOCKDOWNS[name] for name in ("early", other)}
    with pytest.raises(gd.Error, match="an event sets this parameter too"):
        gd.Ensemble(model, replicates=1, sweep={"rate": scenarios}, **OPTIONS)
