"""`states()` and `start=` as users handle them: selected, saved, swept, stored and refused."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main

FORMAT_1 = Path(__file__).parents[1] / "store" / "format-1.zarr"
READOUT = gd.Model(
    axes={"age": ["young", "old"]},
    species={"X": 0},
    parameters={"a": 1, "b": "2 * a", "counts": 3, "c[age]": 0},
    definitions={"A": "a", "B": "b", "N": "counts", "C": 'c["young"] + 10 * c["old"]'},
    record=["A", "B", "N", "C"],
)


def run(model, store=None, shard_size=None, **options):
    ensemble = gd.Ensemble(model, **{"seed": 1} | options)
    return ensemble.run(store, engine="numpy", shard_size=shard_size)


def readout(states, **options):
    return run(READOUT, start=states, **{"times": [9]} | options).derived.squeeze().values.tolist()


@pytest.fixture(scope="module")
def past(seir):
    return run(seir, times=[10, 20], replicates=12, sweep={"beta": [0.2, 0.4]})


def test_states_hold_every_species_whether_recorded_or_not(seir, past, tmp_path):
    options = {"times": [20], "replicates": 12, "sweep": {"beta": [0.2, 0.4]}, "record": ["I"]}
    for ds in (past, run(seir, **options), run(seir, tmp_path, 5, **options), gd.open(tmp_path)):
        states = ds.gillespie.states()
        assert states.counts.dims == ("beta", "replicate", "species")
        xr.testing.assert_equal(states.counts, past.counts.sel(time=20, drop=True))
        assert (states.time == 20).all()


@pytest.mark.parametrize("stored", [False, True])
def test_the_states_of_a_selection_are_that_selection_of_the_states(seir, past, tmp_path, stored):
    if stored:
        past = run(seir, tmp_path, 5, times=[10, 20], replicates=12, sweep={"beta": [0.2, 0.4]})
    states, large = past.gillespie.states(), (past.event_count > 20).compute()
    for select in (
        lambda ds: ds.sel(beta=0.4),
        lambda ds: ds.sel(replicate=7),
        lambda ds: ds.isel(replicate=[11, 0, 0, 6], beta=[1, 0]),
        lambda ds: ds.where(large, drop=True),
        lambda ds: ds.sortby("replicate", ascending=False),
    ):
        xr.testing.assert_equal(select(past).gillespie.states(), select(states))
    xr.testing.assert_equal(past.sel(time=20, species="I").gillespie.states(), states)
    with pytest.raises(gd.Error, match="time 20, which this selection leaves out"):
        past.sel(time=10).gillespie.states()


def test_a_joined_result_gives_no_states_of_another_run(seir, past):
    other = run(seir, times=[10, 20], replicates=24, sweep={"beta": [0.2, 0.4]}, seed=2)
    for joined in (
        xr.concat([past, other.isel(replicate=slice(12, None))], "replicate"),
        xr.concat([past.isel(replicate=[0]), other.isel(replicate=[1, 2, 3])], "replicate"),
        xr.concat([past, past], "scenario"),
    ):
        with pytest.raises(gd.Error, match="joined from several runs"):
            joined.gillespie.states()


def test_states_too_large_to_keep_are_computed_again(tmp_path):
    model = gd.Model(
        axes={"n": 600}, species={"X[n]": 3}, reactions={"die[n]": "X[n] -> 0 @ X[n] / 600"}
    )
    options = {"times": [1, 5], "replicates": 4, "seed": 1}
    expected = gd.Ensemble(model, **options).run().counts.sel(time=5, replicate=[3, 1], drop=True)
    for store in (None, tmp_path):
        ds = gd.Ensemble(model, record=["X[0]"], **options).run(store)
        xr.testing.assert_equal(ds.sel(replicate=[3, 1]).gillespie.states().counts, expected)
    assert not list(tmp_path.rglob("end_counts"))


def test_a_format_1_store_has_the_states_of_a_new_run(tmp_path):
    store = shutil.copytree(FORMAT_1, tmp_path / "old.zarr")
    ds = gd.resume(store)
    states = ds.gillespie.states()
    point = {dim: ds[dim].values[-1] for dim in ds.end_time.dims[:-1]}
    for replicate in ds.replicate.values:
        path = gd.replay(store, replicate=int(replicate), at=point)
        state = states.sel(point).sel(replicate=replicate)
        assert state.counts.values.tolist() == path.states[-1].tolist()
        assert state.time == max(path.times[-1], path.end_time)


@pytest.mark.parametrize("suffix", [".zarr", ".nc"])
@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
def test_inputs_carry_over_through_a_file_unless_they_are_given(tmp_path, suffix):
    scenarios = xr.DataArray([[1, 5], [2, 6]], {"scenario": ["low", "high"], "time": [0, 8]})
    parameters = {"a": scenarios, "counts": [7, 8], "c": [1, 2]}
    states = run(READOUT, times=[4], replicates=2, parameters=parameters).gillespie.states()
    path = tmp_path / f"states{suffix}"
    states.to_zarr(path) if suffix == ".zarr" else states.to_netcdf(path)
    states = xr.open_dataset(path, engine="zarr" if suffix == ".zarr" else None)
    assert readout(states) == [[[a, 2 * a, n, 21] for n in (7, 8)] for a in (5, 6)]
    one = states.sel(scenario="high", replicate=1)
    assert readout(one, times=[5]) == [2, 4, 8, 21]
    assert readout(one, parameters={"a": 0.5, 'c["old"]': 3}) == [0.5, 1, 8, 31]
    again = run(READOUT, start=one, times=[6]).gillespie.states()
    assert readout(again) == [6, 12, 8, 21]


@pytest.mark.parametrize("value", [lambda a: a, lambda a: {"steps": {0: 0, 2: a}}])
def test_joined_states_keep_their_own_inputs(value):
    parts = [
        run(READOUT, times=[1], replicates=[a], parameters={"a": value(a)}).gillespie.states()
        for a in (3, 4)
    ]
    for how in ({}, {"data_vars": "minimal", "coords": "minimal", "compat": "override"}):
        assert [row[0] for row in readout(xr.concat(parts, "replicate", **how))] == [3, 4]


def test_a_large_input_is_held_once_and_cannot_be_mixed_up():
    def states(last, replicates):
        steps = {"steps": dict.fromkeys(range(-2000, 2), 0) | {2: last}}
        options = {"times": [1], "replicates": replicates, "parameters": {"a": steps}}
        return run(READOUT, **options).gillespie.states()

    first, second = states(3, [0, 1]), states(4, [2])
    assert first.a.dims == ("a_time",)
    assert readout(first.where(first.replicate == 1, drop=True))[0] == 3
    joined = xr.concat([first, second], "replicate", coords="different", compat="equals")
    assert [row[0] for row in readout(joined)] == [3, 3, 4]
    mixed = xr.concat([first, second], "replicate", coords="minimal", compat="override")
    for spoilt in (mixed, first.drop_vars("a")):
        with pytest.raises(gd.Error, match="the input a was dropped"):
            readout(spoilt)


def test_an_input_outlasts_the_label_that_it_was_selected_by():
    states = run(READOUT, times=[1], replicates=1, sweep={"a": [3, 4]}).gillespie.states()
    assert readout(states.sel(a=4, replicate=0, drop=True))[0] == 4
    overridden = run(READOUT, start=states, times=[2], parameters={"a": 9})
    assert overridden.end_time.dims == ("a_before", "replicate")


def test_states_that_have_lost_their_generation_still_get_new_streams():
    births = gd.Model(species={"X": 0}, reactions={"make": "0 -> X @ 100"})
    first = run(births, times=[1], replicates=9).gillespie.states()
    second = run(births, start=first, times=[2])
    third = run(births, start=second.gillespie.states()[["time", "counts"]], times=[3])
    assert not third.event_count.equals(second.event_count)
    with pytest.raises(gd.Error, match="same seed"):
        run(births, start=first, times=[2], initial={"X": second.event_count})


def test_a_trial_from_one_state_can_be_extended(tmp_path):
    model = gd.Model(**READOUT.to_dict() | {"events": {"e": {"at": 99, "set": {"X": 1}}}})
    model = gd.Model(**model.to_dict() | {"definitions": {"A": "a", "event": "1"}, "record": ["A"]})
    states = run(model, times=[1], replicates=3, parameters={"a": [1, 2, 3]}).gillespie.states()
    run(model, tmp_path, start=states.isel(replicate=[0]), times=[2])
    assert run(model, tmp_path, start=states, times=[2]).derived.values.ravel().tolist() == [
        1,
        2,
        3,
    ]


def test_replicates_cycle_through_the_states(seir, past):
    states = past.sel(beta=0.4, replicate=[9, 4, 5]).gillespie.states()
    own, cycled = (run(seir, start=states, times=[20, 40], replicates=n) for n in (None, 7))
    assert own.replicate.values.tolist() == [9, 4, 5]
    np.testing.assert_array_equal(own.counts[:, 0], states.counts)
    np.testing.assert_array_equal(cycled.counts[:, 0], states.counts[[0, 1, 2, 0, 1, 2, 0]])
    assert not cycled.counts[0, 1].equals(cycled.counts[3, 1])
    path = gd.simulate(seir, start=states, t_end=40, replicate=4, seed=1, engine="numpy")
    assert (path.times[0], *path.states[-1]) == (20, *cycled.counts[4, 1].values)


def test_a_sweep_branches_every_state(seir, past):
    ds = run(seir, start=past.gillespie.states(), times=[20, 60], sweep={"beta": [0, 0.3, 0.5]})
    assert ds.end_time.dims == ("beta_before", "beta", "replicate")
    susceptible = ds.counts.sel(species="S")
    assert (susceptible.sel(beta=0).diff("time") == 0).all()
    np.testing.assert_array_equal(susceptible.sel(beta=0.5, time=20), past.counts[..., 1, 0])


def test_the_model_may_have_grown_and_counts_may_be_given(seir, past):
    sections = seir.to_dict()
    sections["species"]["V"] = "R + 1"
    sections["events"] = {"jab": {"at": 20, "set": {"V": "V + S", "S": 0}}}
    states = past.gillespie.states()
    ds = run(gd.Model(**sections), start=states, times=[20], initial={"E": 0}).sel(time=20)
    before = states.counts.sel(species=["S", "R"]).sum("species")
    np.testing.assert_array_equal(ds.counts.sel(species="V"), before + 1)
    assert (ds.counts.sel(species=["S", "E"]) == 0).all()


def test_a_continued_store_needs_no_parent(seir, tmp_path):
    parent, child = tmp_path / "past.zarr", tmp_path / "future.zarr"
    first = run(
        seir, parent, times=[30], replicates=6, stop_when="I >= 5", parameters={"beta": 0.5}
    )
    states, options = first.gillespie.states(), {"times": [5, 30, 60]}
    shutil.rmtree(parent)
    with pytest.raises(gd.Error, match="no longer at"):
        first.gillespie.states()
    run(seir, child, 2, start=states.isel(replicate=slice(3)), **options)
    whole = run(seir, start=states, **options)
    xr.testing.assert_equal(run(seir, child, start=states, **options), whole)
    for marker in child.glob("gillespie/done/1-*"):
        marker.unlink()
    (child / "counts/c.1.0.0").unlink()
    xr.testing.assert_equal(gd.resume(child), whole)
    assert gd.verify(child)
    assert gd.replay(child, replicate=4).times[0] == states.time[4]
    xr.testing.assert_identical(gd.open(child).gillespie.states(), whole.gillespie.states())
    with pytest.raises(gd.Error, match="differs in start"):
        run(seir, child, start=states.assign(counts=states.counts + 1), **options)


def test_analysis_passes_over_the_samples_before_a_start(seir):
    states = run(seir, times=[50], replicates=60, stop_when="I >= 4").gillespie.states()
    ds = run(seir, start=states, times=[2, 10, 50, 400])
    infectious = ds.counts.sel(species="I")
    assert infectious[:, 0].isnull().any()
    np.testing.assert_allclose(ds.gillespie.summary("I")["mean"], infectious.mean("replicate"))
    passed = ds.gillespie.first_passage("I", at_least=10).probability.sel(time=400)
    assert float(passed) == pytest.approx(float((infectious >= 10).any("time").mean()))
    assert float(ds.gillespie.extinction("I").probability[-1]) == pytest.approx(1)
    assert float(ds.gillespie.extinction().probability[-1]) == pytest.approx(1)


def test_nothing_is_claimed_of_a_stop_before_the_start():
    decay = gd.Model(species={"X": 3}, reactions={"die": "X -> 0 @ X"})
    states = run(decay, times=[2], replicates=200).gillespie.states()
    ds = run(decay, start=states, times=[1, 2, 5], stop_when="X == 0")
    result = ds.gillespie.first_passage()
    np.testing.assert_array_equal(result.probability[:2], [np.nan, (states.counts == 0).mean()])
    assert (result.lower[0], result.upper[0]) == (0, 1)
    # Absorption is another matter, since a state knows when it fell silent.
    whole = run(decay, start=states, times=[1, 2, 5])
    xr.testing.assert_equal(ds.gillespie.extinction(), whole.gillespie.extinction())


def test_a_new_step_at_the_start_replaces_what_an_event_set_earlier():
    model = gd.Model(
        species={"X": 0},
        parameters={"day": 5, "k": {"steps": {0: 10, "day": 100}}},
        definitions={"K": "k"},
        events={"off": {"at": 0.5, "set": {"k": 0}}},
    )
    states = run(model, times=[1], replicates=1).gillespie.states()
    ds = run(model, start=states, times=[1], sweep={"day": [0.2, 1, 2]}, record=["K"])
    assert ds.derived.values.ravel().tolist() == [0, 100, 0]


def test_states_with_steps_at_other_times_can_be_joined():
    parts = [
        run(READOUT, times=[1], replicates=[n], parameters={"a": {"steps": {0: 1, n: 7}}})
        for n in (2, 4)
    ]
    states = xr.concat([ds.gillespie.states() for ds in parts], "replicate", join="outer")
    assert [[row[0] for row in path] for path in readout(states, times=[3, 5])] == [[7, 7], [1, 7]]


def test_the_command_line_continues_a_store(seir, examples, tmp_path):
    states = run(seir, tmp_path / "a", times=[20], replicates=5).gillespie.states()
    command = f"run {examples}/seir.yaml {tmp_path}/b --start {tmp_path}/a --t-end 40 --points 3"
    result = CliRunner().invoke(main, [*command.split(), "--seed", "1", "--engine", "numpy"])
    assert result.exit_code == 0, result.output
    xr.testing.assert_equal(gd.open(tmp_path / "b"), run(seir, start=states, times=[20, 30, 40]))


def test_states_that_cannot_be_used_are_refused(seir, past):
    states = past.gillespie.states()
    for options, message in (
        ({"start": past}, r"start: .*\.gillespie\.states\(\)"),
        ({"start": "past.zarr"}, "start: expected a Dataset"),
        ({"times": [19]}, "state at time 20.0 lies past the horizon, 19.0"),
        ({"t_start": 20}, "start or t_start"),
        ({"start": states.assign_coords(species=[*"SEIQ"])}, "species Q, which the model lacks"),
        (
            {"start": states.where(states.replicate > 3)},
            "missing.*one sweep point at a time.*dropna",
        ),
        ({"start": states.isel(replicate=[])}, "no states"),
        ({"start": states.isel(replicate=[1, 1])}, "duplicate; give replicates="),
        ({"start": states.assign(counts=states.counts / 7)}, "for [SEIR]; it must be a whole"),
    ):
        with pytest.raises(gd.Error, match=message):
            gd.Ensemble(seir, **{"start": states, "times": [30]} | options)


@pytest.mark.parametrize("engine", ["numpy", "compiled"])
def test_a_definition_can_be_overridden_for_a_run(engine, tmp_path):
    model = gd.Model(
        species={"X": 9},
        parameters={"first": {"initial": "rate"}},
        definitions={"rate": "X / 3", "F": "first"},
        reactions={"die": "X -> 0 @ rate * X"},
        record=["X", "rate", "F"],
    )
    options = {"times": [1, 99], "replicates": 3, "seed": 1}
    ds = gd.Ensemble(model, sweep={"rate": [0, 2]}, **options).run(tmp_path, engine=engine)
    assert ds.counts.values[:, 0, 1, 0].tolist() == [9, 0]
    assert ds.derived.values[:, 0, 1].tolist() == [[0, 0], [2, 2]]
    assert gd.verify(tmp_path)
    later = gd.Ensemble(model, start=ds.gillespie.states(), times=[200]).run(engine=engine)
    assert later.counts.values[:, 0, 0, 0].tolist() == [9, 0]
    stepped = gd.Ensemble(model, parameters={"rate": {"steps": {0: 0, 2: 5}}}, **options)
    assert stepped.run(engine=engine).counts.values[0, :, 0].tolist() == [9, 0]
