"""Events, forcing and the ends of a path, on every way of running."""

import math

import numpy as np
import pytest
import xarray as xr
from ways import every_way, mean_agrees, run, skip_unless_it_runs, variance_agrees

import gillespie_dask as gd

DECAY = {"decay": "X -> 0 @ k * X"}


def counts(sections, way, times, **options):
    """Of a model with no randomness in it."""
    return run(sections, way, times=times, replicates=2, **options).counts[1].values.T.tolist()


@every_way
def test_timed_events_fire_at_the_start_after_extinction_and_on_the_horizon(way):
    dose = {"at": [4, -1, 0, 2, 9], "set": {"X": "X + 1"}}
    sections = {"species": {"X": 0}, "events": {"dose": dose}}
    assert counts(sections, way, [0, np.nextafter(2, 0), 2, 4]) == [[1, 1, 2, 3]]
    assert counts(sections, way, [3, 4], t_start=1) == [[1, 2]]


@every_way
def test_one_event_assigns_at_once_and_several_fire_in_written_order(way):
    events = {
        "swap": {"at": 1, "set": {"A": "B", "B": "A"}},
        "double": {"at": 1, "set": {"A": "2 * A"}},
        "early": {"at": 1, "set": {"C": "A"}, "values_from_trigger": True},
    }
    sections = {"species": {"A": 1, "B": 5, "C": 0}, "events": events}
    assert counts(sections, way, [1]) == [[10], [1], [1]]


@every_way
@pytest.mark.parametrize(("persistent", "marks"), [(True, 1), (False, 0)])
def test_events_trigger_and_cancel_one_another(way, persistent, marks):
    events = {
        "start": {"at": 1, "set": {"A": 1}},
        "clear": {"when": "A == 1", "set": {"A": 2}},
        "mark": {"when": "A == 1", "set": {"B": "B + 1"}, "persistent": persistent},
    }
    assert counts({"species": {"A": 0, "B": 0}, "events": events}, way, [1]) == [[2], [marks]]


@every_way
@pytest.mark.parametrize("fires", [True, False])
def test_a_condition_that_holds_from_the_start(way, fires):
    event = {"when": "A == 0", "set": {"B": "B + 1"}, "fires_at_start": fires}
    sections = {"species": {"A": 0, "B": 0}, "events": {"e": event}}
    assert counts(sections, way, [0, 5]) == [[0, 0], [int(fires)] * 2]


@every_way
@pytest.mark.parametrize(
    ("when", "times"),
    [
        ("time >= 2.5", [2.5]),
        ("2.5 < time", [np.nextafter(2.5, 3)]),
        ("time == 2 * gap", [6]),
        ("time > 1 and time < 2 or time >= 7", [np.nextafter(1, 2), 7]),
        ("time - last >= gap", [3, 6, 9]),
        ("time >= 2^X", [1]),
        ("time * time >= 16", [4]),
        ("time - 4 * floor(time / 4) >= 3", [3, 7]),
    ],
)
def test_conditions_on_time_fire_at_the_first_float_that_meets_them(way, when, times):
    model = gd.Model(
        species={"X": 0, "doses": 0},
        parameters={"gap": 3, "last": 0},
        events={"dose": {"when": when, "set": {"doses": "doses + 1", "last": "time"}}},
    )
    path = gd.simulate(model, t_end=10, engine=way[0], method=way[1])
    assert path.model_events["time"].tolist() == times
    assert path.sample(10).values.tolist() == [[0, len(times)]]


@every_way
def test_a_trigger_rearms(way):
    events = {"refill": {"when": "X == 0", "set": {"X": 1}}}
    sections = {"species": {"X": 1}, "parameters": {"k": 1}, "reactions": DECAY, "events": events}
    ds = run(sections, way, times=[5], record=["X", "decay"])
    assert (ds.counts == 1).all()
    assert mean_agrees(ds.firings, 5)
    assert variance_agrees(ds.firings, 5)


@every_way
def test_a_parameter_follows_what_it_reads_unless_it_is_initial(way):
    sections = {
        "species": {"X": 0},
        "parameters": {
            "a": 1,
            "s": {"steps": {0: 1, 2: 10}},
            "b": "2 * a * s",
            "c": {"initial": "b"},
        },
        "definitions": {"B": "b", "C": "c", "T": "time * a"},
        "events": {"e": {"at": 1, "set": {"a": 3}}},
    }
    ds = run(sections, way, times=[0.5, 1, 2], replicates=1, record=["B", "C", "T"], peaks=["B"])
    assert ds.derived[0].values.T.tolist() == [[2, 6, 60], [2, 2, 2], [0.5, 3, 6]]
    assert (ds.peak.item(), ds.peak_time.item()) == (60, 2)


@every_way
@pytest.mark.parametrize(
    "rate", ["1 if time < 1 else 4", "1 + 3 * (t >= day)", "1 + 3 * (2 * time >= 2)"]
)
def test_a_rate_that_only_jumps_gives_the_paths_of_steps(way, rate):
    common = {"species": {"X": 50}, "reactions": DECAY}
    stepped = {**common, "parameters": {"k": {"steps": {0: 1, 1: 4}}}}
    jumping = {**common, "parameters": {"day": 1}, "definitions": {"t": "time", "k": rate}}
    a, b = (
        run(sections, way, times=[0.5, 1.2, 9], replicates=50) for sections in (stepped, jumping)
    )
    xr.testing.assert_equal(a, b)


@every_way
def test_extinction_is_timed_exactly_whatever_breakpoints_follow(way):
    plain = {"species": {"X": 3}, "parameters": {"k": 1}, "reactions": DECAY}
    forced = plain | {
        "parameters": {"k": {"steps": {0: 1, 50: 2, 500: 3}}},
        "events": {"policy": {"at": 60, "set": {"k": 5}}},
    }
    a, b = (run(sections, way, times=[100], replicates=50) for sections in (plain, forced))
    assert (b.termination == 1).all()
    xr.testing.assert_equal(a.end_time, b.end_time)


@every_way
@pytest.mark.parametrize(
    "sections",
    [
        {"species": {"X": 5}, "parameters": {"k": {"steps": {0: 0, 9: 1}}}},
        {"species": {"X": 5}, "definitions": {"k": "max(0, time - 9)"}},
        {"species": {"X": 0}, "parameters": {"k": 1}, "events": {"e": {"at": 9, "set": {"X": 1}}}},
    ],
)
def test_a_path_that_can_wake_after_the_horizon_is_not_absorbed(way, sections):
    ds = run(sections | {"reactions": DECAY}, way, times=[3], replicates=1)
    assert (ds.termination.item(), ds.end_time.item(), ds.event_count.item()) == (0, 3, 0)


@every_way
@pytest.mark.parametrize(
    ("ending", "code"), [({"max_events": 40}, 2), ({"stop_when": "X <= 10"}, 3)]
)
def test_what_follows_a_stop_is_missing_and_what_precedes_it_is_unchanged(way, ending, code):
    sections = {
        "species": {"X": 50},
        "parameters": {"k": 1},
        "reactions": DECAY,
        "definitions": {"D": "2 * X"},
    }
    options = {"times": np.arange(30) / 10, "replicates": 40, "record": ["X", "decay", "D"]}
    whole, cut = run(sections, way, **options), run(sections, way, **options, **ending)
    assert (cut.termination == code).all()
    assert (cut.event_count == 40).all()
    for name in ("counts", "firings", "derived"):
        xr.testing.assert_equal(cut[name], whole[name].where(cut.time <= cut.end_time))


@every_way
@pytest.mark.parametrize(
    ("ending", "end"),
    [({"max_events": 0}, 0), ({"stop_when": "X == 7"}, 0), ({"stop_when": "time >= 1"}, 1)],
)
def test_the_sample_at_the_moment_of_a_stop_is_known(way, ending, end):
    ds = run({"species": {"X": 7}}, way, times=[0, 1, 2], replicates=1, **ending)
    assert ds.end_time == end
    np.testing.assert_array_equal(ds.counts[0, :, 0], [7, 7 if end else math.nan, math.nan])


@every_way
def test_a_parameter_follows_its_formula_until_an_event_sets_it(way):
    sections = {
        "species": {"X": 0},
        "parameters": {
            "contact": {"steps": {0: 1, 1: 2, 3: 5}},
            "beta": "10 * contact",
            "twice": "2 * beta",
        },
        "definitions": {"B": "twice"},
        "events": {"e": {"at": 2, "set": {"beta": "beta + 1"}}},
    }
    ds = run(sections, way, times=[0, 1, 2, 3], replicates=1, record=["B"])
    assert ds.derived.values.ravel().tolist() == [20, 40, 42, 42]


def test_times_of_one_event_that_coincide_are_refused():
    events = {"dose": {"at": [1, 5, "day"], "set": {"X": "X + 1"}}}
    model = gd.Model(species={"X": 0}, parameters={"day": 2}, events=events)
    with pytest.raises(gd.Error, match=r"dose is due twice at time 1.0 .*day=1.0"):
        gd.Ensemble(model, times=[9], replicates=1, sweep={"day": [0.5, 1]}).run()


@every_way
@pytest.mark.parametrize(
    "rate",
    [
        "time / (1 + time) * X",
        "X * exp(time) / (1 + exp(time))",
        "X * sqrt(200 - time) / (300 - time) * 9",
    ],
)
def test_extinction_is_seen_whatever_time_would_do_to_the_rate(way, rate):
    model = gd.Model(species={"X": 2}, reactions={"decay": f"X -> 0 @ {rate}"})
    skip_unless_it_runs(model, way)
    path = gd.simulate(model, t_end=100, seed=1, engine=way[0], method=way[1])
    assert (path.termination, path.end_time) == ("absorbing_state", path.times[2])


@every_way
@pytest.mark.parametrize("t_end", [6, 100])
def test_a_rate_that_fades_out_ends_the_path_at_its_last_change(way, t_end):
    model = gd.Model(species={"X": 0}, reactions={"make": "0 -> X @ max(0, 5 - time)"})
    skip_unless_it_runs(model, way)
    path = gd.simulate(model, t_end=t_end, seed=1, engine=way[0], method=way[1])
    assert (path.termination, path.end_time) == ("absorbing_state", path.times[-2])


def test_a_condition_that_intervals_are_slow_to_settle():
    events = {"e": {"when": "time / (1 + time) > 0.999", "set": {"X": 1}}}
    path = gd.simulate(gd.Model(species={"X": 0}, events=events), t_end=2000)
    assert path.model_events["time"][0] == pytest.approx(999, rel=1e-9)
