"""Delayed reactions, stays and delayed events."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from ways import every_way, mean_agrees, run, variance_agrees

import gillespie_dask as gd
from gillespie_dask.engines.compiled import queues
from gillespie_dask.engines.reference import queues as reference_queues
from gillespie_dask.errors import InputError, SimulationError, TooLargeError


def reacting(species, **reactions):
    return {"species": species, "reactions": reactions, "record": [*species, *reactions]}


def is_poisson(values, mean):
    return mean_agrees(values, mean) and variance_agrees(values, mean)


@every_way
def test_a_fixed_delay_shifts_a_poisson_process(way):
    model = reacting({"G": 1, "M": 0}, make="G -> G + M @ 3 * G after 2")
    ds = run(model, way, times=[2, 3, 5], replicates=1500)
    made = ds.gillespie["M"]
    assert (made[:, 0] == 0).all()
    assert is_poisson(made[:, 1], 3)
    assert is_poisson(made[:, 2] - made[:, 1], 6)
    np.testing.assert_array_equal(ds.firings.sum("time")[:, 0], made[:, 2])


@every_way
def test_a_gamma_stay_is_survived_with_its_laplace_transform(way):
    stay = "E -> I after gamma(shape=3, mean=5)"
    ds = run(
        reacting({"E": 10, "I": 0}, onset=stay, die="E -> 0 @ 0.2 * E"),
        way,
        times=[99],
        replicates=1500,
    )
    survival = (1 + 0.2 * 5 / 3) ** -3
    assert mean_agrees(ds.gillespie["I"], 10 * survival)
    assert variance_agrees(ds.gillespie["I"], 10 * survival * (1 - survival))
    assert not mean_agrees(ds.gillespie["I"], 10 / (1 + 0.2 * 5))


@every_way
@pytest.mark.parametrize("stay", ["2", "uniform(0, 4)", "weibull(shape=2, scale=4 / sqrt(pi))"])
def test_arrivals_with_any_stay_are_poisson_in_number(way, stay):
    model = reacting({"X": 0}, come="0 -> X @ 2", go=f"X -> 0 after {stay}")
    assert is_poisson(run(model, way, times=[8], replicates=800).counts, 4)


@pytest.mark.parametrize("method", ["direct", "rejection"])
def test_an_erlang_stay_equals_its_chain_of_stages(method):
    def outbreak(seed, ill, **ends):
        species = {"S": 60, "I": 2, "J": 0, "K": 0}
        model = reacting(species, infect=f"S -> I @ 0.01 * S * ({ill})", **ends)
        ds = run(model, ("compiled", method), times=[6, 999], seed=seed, replicates=6000)
        return *ds.gillespie["S"].T, ds.end_time

    chain = outbreak(1, "I + J + K", a="I -> J @ I", b="J -> K @ J", c="K -> 0 @ K")
    for shape, agrees in ((3, True), (2, False)):
        stay = outbreak(2, "I", end=f"I -> 0 after gamma(shape={shape}, mean=3)")
        tests = (stats.ks_2samp(a, b, method="asymp") for a, b in zip(chain, stay, strict=True))
        assert all(test.pvalue > 1e-4 for test in tests) == agrees


@every_way
def test_stays_compete_and_a_cell_that_divides_stays_anew(way):
    model = reacting(
        {"E": 1, "A": 0, "C": 1},
        a="E -> A after uniform(0, 1)",
        b="E -> 0 after uniform(0, 2)",
        divide="C -> 2 C after 1",
    )
    ds = run(model, way, times=[3.5], replicates=1000)
    assert mean_agrees(ds.gillespie["A"], 3 / 4)
    assert (ds.gillespie["C"] == 8).all()


@every_way
def test_those_whom_an_event_removes_are_picked_at_random(way):
    model = reacting({"X": 5}, go="X -> 0 after 3")
    model["events"] = {"add": {"at": 1, "set": {"X": "X + 5"}}, "cull": {"at": 2, "set": {"X": 4}}}
    late = run(model, way, times=[3.5], replicates=1000).gillespie["X"]
    assert mean_agrees(late, 2)
    assert variance_agrees(late, stats.hypergeom(10, 5, 4).var())


@every_way
def test_a_path_with_something_pending_is_not_absorbed(way):
    model = reacting({"A": 1, "B": 0}, send="A -> B @ 1e9 * A after 5")
    early, late = (run(model, way, times=[t], replicates=1) for t in (4, 6))
    assert early.counts.values.ravel().tolist() == [0, 0]
    assert (early.termination.item(), early.event_count.item()) == (0, 0)
    assert (late.termination.item(), late.event_count.item()) == (1, 1)
    assert late.end_time.item() == pytest.approx(5)


@pytest.mark.filterwarnings("ignore:this run cannot be trusted")
@pytest.mark.parametrize("delay", [0, 0.5, 0.6, 0.7, 2])
def test_binomial_steps_take_a_fixed_delay_in_a_model_with_no_draws(engine, delay):
    def counts(**more_reactions):
        send = f"A -> B @ 1e6 * A after {delay}"
        model = reacting({"A": 5, "B": 0, "C": 0}, send=send, **more_reactions)
        times = np.arange(12) / 4
        ds = run(model, (engine, "binomial"), times=times, dt=0.25, replicates=1)
        return ds.gillespie["B"].values.ravel()

    without_draws = counts()
    assert without_draws[-1] == 5
    assert (without_draws == 0).sum() >= delay * 4
    np.testing.assert_array_equal(without_draws, counts(leave="C -> 0 after uniform(1, 2)"))


def test_a_trajectory_shows_the_start_and_the_completion(engine):
    model = gd.Model(**reacting({"A": 1, "B": 0}, send="A -> (A + 3) B @ A after 50"))
    path = gd.simulate(model, t_end=99, seed=1, engine=engine)
    assert path.states.tolist() == [[1, 0], [0, 0], [0, 3], [0, 3]]
    assert path.events.time.tolist() == [path.times[1] + 50]


@every_way
def test_a_stop_waits_for_all_that_is_due_at_its_instant(way):
    model = reacting({"E": 5, "I": 0}, onset="E -> I after 1")
    ds = run(model, way, times=[1, 2], replicates=1, stop_when="I > 0")
    assert ds.counts[0, 0].values.tolist() == [0, 5]


@every_way
@pytest.mark.parametrize(
    ("flags", "seen", "firings"),
    [
        ({}, [0, 0, 2.75, 3.25], 2),
        ({"values_from_trigger": True}, [0, 0, 1, 1.5], 2),
        ({"persistent": False}, [0, 0, 0, 3.25], 1),
    ],
)
def test_a_delayed_event_has_the_meaning_of_sbml(way, flags, seen, firings):
    model = {
        "parameters": {"on": {"steps": {0: 0, 1: 1, 1.25: 0, 1.5: 1}}, "x": 0},
        "definitions": {"seen": "x"},
        "events": {"note": {"when": "on", "after": 1.75, "set": {"x": "time"}, **flags}},
    }
    ds = run(model, way, times=[1, 2.7, 3, 4], replicates=1, record=["seen", "note"])
    assert ds.derived.values.ravel().tolist() == seen
    assert ds.firings.sum() == firings
    assert ds.first_fired.item() == (2.75 if firings == 2 else 3.25)


@every_way
def test_delayed_events_that_trigger_each_other_at_once_are_an_error(way):
    events = {
        name: {"when": f"A == {old}", "after": 0, "set": {"A": 1 - old}}
        for name, old in (("up", 0), ("down", 1))
    }
    with pytest.raises(SimulationError, match="endless cascade"):
        run({"species": {"A": 0}, "events": events}, way, times=[1], replicates=1)


WAITING = {
    "species": {"A": 3, "B": 0, "E": 4, "I": 0},
    "reactions": {"send": "A -> B @ 1e3 * A after 5", "onset": "E -> I after 6"},
    "events": {"e": {"at": 1, "after": 6, "set": {"A": "E"}, "values_from_trigger": True}},
}


@every_way
def test_a_continued_run_completes_what_was_pending(way):
    states = run(WAITING, way, times=[2], replicates=3).gillespie.states()
    assert states.pending_length[0].to_series().to_dict() == {
        "send": 3, "onset from E": 4, "e `sets` A": 1, "e": 1,
    }  # fmt: skip
    again = run(WAITING, way, times=[3], replicates=None, start=states).gillespie.states()
    later = run(WAITING, way, times=[4.9, 5.5, 6, 7], replicates=7, start=again)
    expected = [[0, 0, 4, 0], [0, 3, 4, 0], [0, 3, 0, 4], [4, 3, 0, 4]]
    np.testing.assert_array_equal(later.counts, [expected] * 7)


def test_pending_survives_joining_saving_and_a_store(tmp_path):
    model = gd.Model(**reacting({"X": 0}, come="0 -> X @ 5", go="X -> 0 after uniform(1, 3)"))
    parts = [
        gd.Ensemble(model, times=[t], replicates=ids, seed=1).run().gillespie.states()
        for t, ids in ((0.1, [0, 1]), (2, [2, 3]))
    ]
    xr.concat(parts, "replicate", join="outer").to_zarr(tmp_path / "states", zarr_format=2)
    states = xr.open_zarr(tmp_path / "states").compute()
    np.testing.assert_array_equal(states.pending_length, states.counts)
    ensemble = gd.Ensemble(model, times=[2.5], start=states, seed=1)
    stored = ensemble.run(store=tmp_path / "run")
    xr.testing.assert_equal(gd.resume(tmp_path / "run").counts, ensemble.run(engine="numpy").counts)
    xr.testing.assert_equal(stored.gillespie.states(), ensemble.run().gillespie.states())


def test_a_continued_run_refuses_to_lose_what_is_pending():
    states = run(WAITING, ("numpy", "direct"), times=[2], replicates=1).gillespie.states()
    other = WAITING | {"reactions": {"send": "A -> B @ A", "onset": "E -> I after 6"}}
    with pytest.raises(InputError, match=r"something pending.*: send"):
        gd.Ensemble(gd.Model(**other), times=[9], start=states)
    with pytest.raises(InputError, match="not due before its state's time"):
        gd.Ensemble(gd.Model(**WAITING), times=[99], start=states.assign(time=states.time + 9))


@every_way
def test_those_who_are_staying_draw_for_a_stay_that_the_next_model_adds(way):
    model = reacting({"E": 4, "I": 0}, onset="E -> I after 6")
    states = run(model, way, times=[2], replicates=2).gillespie.states()
    model["reactions"]["test"] = "E -> 0 after 1"
    later = run(model, way, times=[2.9, 3], replicates=None, start=states)
    assert later.counts[0].values.tolist() == [[4, 0], [0, 0]]


@pytest.mark.parametrize("method", ["direct", "rejection"])
def test_a_queue_that_grows_changes_no_path(monkeypatch, method):
    stays = {"on": "X -> Y after uniform(0, 3)", "off": "Y -> 0 after 2", "cull": "Y -> 0 @ Y / 9"}
    model = gd.Model(**reacting({"X": 0, "Y": 0}, come="0 -> X @ 30", **stays))

    def results():
        ds = run(model, ("compiled", method), times=[1, 5], replicates=5, peaks=["Y"])
        path = gd.simulate(model, t_end=5, seed=np.random.default_rng(1), method=method)
        return ds.to_dict()["data_vars"], path.times

    roomy = results()
    monkeypatch.setattr(queues, "_FIRST_CAPACITY", 1)
    np.testing.assert_equal(results(), roomy)


def test_too_much_pending_is_refused(monkeypatch, engine):
    for module in (queues, reference_queues):
        monkeypatch.setattr(module, "MAX_PENDING", 100)
    model = reacting({"X": 100}, go="X -> 0 after 1")
    assert run(model, (engine, "direct"), times=[2], replicates=1).event_count == 100
    with pytest.raises(TooLargeError, match=r"replicate 0 .* pending at once"):
        run(model, (engine, "direct"), times=[2], replicates=1, initial={"X": 101})
