"""A run that goes on from `states()` equals an unbroken one, on every way of running."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from ways import every_way, mean_agrees, run, variance_agrees

import gillespie_dask as gd

BIRTHS = gd.Model(species={"X": 0}, parameters={"k": 10}, reactions={"make": "0 -> X @ k"})
OUTBREAK = gd.Model(
    species={"S": 90, "I": 5, "R": 0, "alarms": 0},
    parameters={
        "contact": {"steps": {0: 1, 4: 0.7, 13: 1.2}},
        "beta": "0.6 * contact",
        "gamma": 0.2,
        "N": {"initial": "S + I"},
    },
    reactions={"infection": "S -> I @ beta * S * I / N", "recovery": "I -> R @ gamma * I"},
    events={
        "visitors": {"at": [4, 8, 11], "set": {"I": "I + 2"}},
        "alarm": {"when": "I >= 15", "set": {"alarms": "alarms + 1", "gamma": "gamma + 0.05"}},
        "lockdown": {"when": "R >= 30", "set": {"beta": 0.3}},
    },
)


def in_legs(model, way, ends, *, forget=(), first=None, **options):
    ds = run(model, way, times=[ends[0]], **options, **(first or {}))
    for end in ends[1:]:
        states = ds.gillespie.states().drop_vars(forget)
        ds = run(model, way, start=states, times=[end], **options | {"replicates": None})
    return ds


@every_way
@pytest.mark.parametrize("stop", [None, "R >= 70"])
def test_a_run_continued_at_three_times_equals_an_unbroken_one(way, stop):
    def agree(a, b):
        ends = a.gillespie.states(), b.gillespie.states()
        measures = [(a.end_time, b.end_time), (a.termination, b.termination)]
        measures += zip(*(states.counts.values.T for states in ends), strict=True)
        return all(stats.ks_2samp(*pair, method="asymp").pvalue > 1e-5 for pair in measures)

    options = {"replicates": 3000, "stop_when": stop}
    whole, ends = run(OUTBREAK, way, times=[30], seed=2, **options), (4, 8, 12.5, 30)
    assert agree(whole, in_legs(OUTBREAK, way, ends, **options))
    for lost in ("triggered", ["changed", "changed_at"]):
        assert not agree(whole, in_legs(OUTBREAK, way, ends, forget=lost, **options))


@every_way
@pytest.mark.parametrize("seed", [1, np.random.SeedSequence(1).spawn(2000)], ids=["root", "list"])
def test_no_leg_repeats_the_draws_of_an_earlier_one(way, seed):
    ds = in_legs(BIRTHS, way, (1, 2, 3), seed=seed, replicates=2000)
    assert mean_agrees(ds.counts, 30)
    assert variance_agrees(ds.counts, 30)


CLOCKWORK = {
    "species": {"doses": 0, "rings": 0, "ticks": 0},
    "parameters": {
        "level": {"steps": {0: 1, 2: 2, 4: 4}},
        "double": "2 * level",
        "start": {"initial": "time + doses + 7"},
        "last": 0,
    },
    "definitions": {"L": "level", "D": "double", "T": "start"},
    "events": {
        "dose": {"at": [0, 2, 3], "set": {"doses": "doses + 1", "level": "level + 10"}},
        "ring": {"when": "time > 2 or doses == 1", "set": {"rings": "rings + 1"}},
        "pin": {"when": "time >= 3.5", "set": {"double": -1}},
        "tick": {"when": "time >= last + 1", "set": {"last": "time", "ticks": "ticks + 1"}},
    },
}


@every_way
@pytest.mark.parametrize("ends", [(0,), (2,), (2, 2, 2), (1, 2.5, 3, 3.5, 4)], ids=str)
def test_a_model_with_no_chance_goes_on_exactly(way, ends):
    options = {"record": ["doses", "rings", "ticks", "L", "D", "T"], "replicates": 1}
    times = np.arange(ends[-1], 6, 0.5)
    states = in_legs(CLOCKWORK, way, ends, **options).gillespie.states()
    whole = run(CLOCKWORK, way, times=times, **options)
    continued = run(CLOCKWORK, way, start=states, times=times, **options)
    xr.testing.assert_equal(continued.drop_vars("seed_checksum"), whole.drop_vars("seed_checksum"))


@every_way
def test_each_state_starts_at_its_own_time(way):
    past = run(BIRTHS, way, times=[0, 9], stop_when="X >= 5", record=["make"], replicates=2000)
    states = past.gillespie.states()
    np.testing.assert_array_equal(states.time, past.end_time)
    assert (states.counts == 5).all()
    options = {"record": ["X", "make"], "parameters": {"k": {"steps": {0: 20, 9: 0}}}}
    ds = run(BIRTHS, way, start=states, replicates=None, times=[0.2, 0.5, 10], **options)
    early = ds.time < states.time.reset_coords(drop=True)
    for values in (ds.counts, ds.firings):
        np.testing.assert_array_equal(values.squeeze().isnull(), early.T)
    np.testing.assert_array_equal(ds.firings.sum(["time", "reaction"]), ds.event_count)
    assert mean_agrees(ds.counts[:, -1, 0] - 20 * (9 - past.end_time), 5)


@every_way
def test_an_event_that_has_not_fired_at_that_instant_does(way):
    sections = {"species": {"X": 0}, "parameters": {"day": 1}}
    sections["events"] = {"dose": {"at": "day", "set": {"X": "X + 1"}}}
    states = run(sections, way, times=[2], replicates=1, sweep={"day": [2, 9]}).gillespie.states()
    sections["events"]["new"] = {"at": 2, "set": {"X": "X + 10"}}
    ds = run(sections, way, start=states, times=[2], replicates=1, parameters={"day": 2})
    assert ds.counts.values.ravel().tolist() == [11, 11]


@every_way
def test_an_absorbed_path_keeps_the_time_of_its_absorption(way):
    decay = {"species": {"X": 2}, "reactions": {"die": "X -> 0 @ X"}}
    ds = in_legs(decay, way, (0.5, 1, 50))
    assert stats.kstest((1 - np.exp(-ds.end_time)) ** 2, "uniform").pvalue > 1e-5


def test_the_engines_continue_alike():
    ways = ("numpy", "direct"), ("compiled", "direct")
    options = {"replicates": 50, "first": {"stop_when": "R >= 10", "sweep": {"gamma": [0.1, 0.3]}}}
    a, b = (in_legs(OUTBREAK, way, (8, 11, 30), **options) for way in ways)
    xr.testing.assert_identical(a, b)
    xr.testing.assert_identical(a.gillespie.states(), b.gillespie.states())
