"""`absorbed_at` of stopped paths, against the same paths run on to the horizon."""

import numpy as np
import pytest
from ways import run

import gillespie_dask as gd

SIR = {
    "species": {"S": 12, "I": 2, "R": 0},
    "parameters": {"beta": 0.1, "imports": 0},
    "reactions": {"infection": "S -> I @ beta * S * I", "recovery": "I -> R @ min(I, 2)"},
}
METHODS = [
    (("numpy", "direct"), {}),
    (("numpy", "binomial"), {"dt": 0.25}),
    (("compiled", "direct"), {}),
    (("compiled", "rejection"), {}),
    (("compiled", "nodes"), {}),
    (("compiled", "tau"), {}),
    (("compiled", "binomial"), {"dt": 0.25}),
]
ENGINES = [("numpy", "direct"), ("compiled", "rejection")]
STOPPED, ABSORBED = 3, 1


@pytest.mark.parametrize(("way", "options"), METHODS, ids=lambda value: "-".join(value))
def test_it_is_the_time_of_absorption_if_that_came_by_the_stop(way, options):
    options = options | {"times": [0, 60], "replicates": 60}
    whole = run(SIR, way, **options)
    stopped = run(SIR, way, stop_when="R >= 4 or (I == 0 and time >= 2)", **options)
    assert "absorbed_at" not in whole
    assert (whole.termination == ABSORBED).all()
    assert (stopped.termination == STOPPED).all()
    by_then = whole.end_time <= stopped.end_time
    assert 0 < by_then.mean() < 1
    assert (whole.end_time < stopped.end_time).any()
    np.testing.assert_array_equal(stopped.absorbed_at, whole.end_time.where(by_then, np.inf))


def rates(**reactions):
    return {"reactions": SIR["reactions"] | reactions}


def at(time, settings):
    return {"events": {"change": {"at": [time], "set": settings}}}


IMPORTED = rates(arrival="0 -> I @ imports")
STEPPED = {"parameters": {"beta": 0.1, "imports": {"steps": {0: 0, 500: 1}}}}
CHAIN = {"when": "beta > 1", "set": {"I": 1}}
FUTURES = {
    "nothing": ({}, True),
    "a rate of 0 / 0": (rates(infection="S -> I @ S * I / (I + imports)"), True),
    "a season": (rates(infection="S -> I @ beta * (1 + sin(time)) * S * I"), True),
    "a lockdown": (at(500, {"beta": 0}), True),
    "an import that is past": (at(0, {"I": 3}), True),
    "a trigger that nothing moves": ({"events": {"seed": CHAIN}}, True),
    "waning": (rates(waning="R -> S @ R / 1000"), False),
    "an import": (at(500, {"I": 1}), False),
    "a rate that an event starts": (IMPORTED | at(500, {"imports": 1}), False),
    "a rate that a step starts": (IMPORTED | STEPPED, False),
    "a rate that time starts": (rates(arrival="0 -> I @ time > 500"), False),
    "an event that another starts": (
        {"events": {"seed": CHAIN} | at(500, {"beta": 2})["events"]},
        False,
    ),
    "a delay": (rates(recovery="I -> R @ I after 500"), False),
    "a stay": (rates(waning="R -> S after 500"), False),
}


@pytest.mark.parametrize("way", ENGINES, ids="-".join)
@pytest.mark.parametrize("future", FUTURES)
def test_all_that_lies_ahead_counts(way, future):
    changes, is_absorbed = FUTURES[future]
    ds = run(SIR | changes, way, times=[0, 1000], replicates=5, stop_when="I == 0")
    assert (ds.end_time < 100).all()
    np.testing.assert_array_equal(ds.absorbed_at, ds.end_time if is_absorbed else np.inf)


@pytest.mark.parametrize("engine", ["numpy", "compiled"])
def test_a_cohort_that_waits_is_no_absorption(engine):
    options = {"times": [0, 60], "replicates": 5, "stop_when": "I == 0", "dt": 0.25}
    ds = run(SIR | FUTURES["a stay"][0], (engine, "binomial"), **options)
    assert (ds.termination == STOPPED).all()
    assert np.isinf(ds.absorbed_at).all()


def test_a_path_that_is_absorbed_without_a_stop_has_it_too():
    ds = run(SIR, ENGINES[0], times=[0, 60], replicates=5, stop_when="I > 99")
    np.testing.assert_array_equal(ds.absorbed_at, ds.end_time)


def refusing_zero(counts):
    if not counts[0].all():
        raise ZeroDivisionError
    return counts[0]


@pytest.mark.parametrize(
    ("rate", "is_absorbed"),
    [
        (lambda counts: counts[0], True),
        (lambda counts: counts[0] + 1, False),
        (refusing_zero, False),
    ],
)
def test_a_callable_is_asked_and_cannot_fail_the_run(rate, is_absorbed):
    model = gd.Model(species={"X": 3}, reactions={"death": ("X -> 0", rate)})
    ds = run(model, ENGINES[0], times=[0, 60], replicates=5, stop_when="X == 0")
    np.testing.assert_array_equal(ds.absorbed_at, ds.end_time if is_absorbed else np.inf)
