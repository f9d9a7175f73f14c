"""SBML's delayed events and the draws of its distrib package."""

import math

import numpy as np
import pytest
from sbml_text import (
    DISTRIB,
    dissolved,
    document,
    event,
    function,
    initially,
    reaction,
    rule,
    species,
)
from scipy import stats

import gillespie_dask as gd
from gillespie_dask.formats.sbml import event_order

DIFFERENCE = function("gap", "lambda(x, x - x)")


def load(options=None, **parts):
    return gd.loads(document(root=DISTRIB, **parts), "sbml", **options or {})


def counts(model, times, name="A", replicates=1):
    ensemble = gd.Ensemble(model, times=times, replicates=replicates, seed=1)
    return ensemble.run(engine="numpy").counts.sel(species=name).values.squeeze().tolist()


def values(parameters, replicates, **parts):
    """Of parameters at time 2, by name."""
    rules = [rule(f"{name}_shown", name) for name in parameters]
    declared = dict.fromkeys([*parameters, *(f"{name}_shown" for name in parameters)], 0)
    model = load(Species=[], parameters=declared, Rules=rules, **parts)
    ensemble = gd.Ensemble(model, times=[2], replicates=replicates, seed=1)
    shown = ensemble.run(engine="numpy").derived.values[:, -1]
    return dict(zip(parameters, shown.T, strict=False))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [50, 50, 50]),
        ({"from_trigger": False}, [50, 7, 7]),
        ({"from_trigger": False, "delay": "time + B / 25"}, [50, 50, 7]),
        ({"from_trigger": False, "persistent": False}, [50, 50, 50]),
    ],
)
def test_a_delayed_event(settings, expected):
    events = [
        event("copy", "time >= 1 && B > 9", {"A": "B"}, **{"delay": "2"} | settings),
        event("drop", "time >= 2", {"B": "7"}),
    ]
    assert counts(load(Events=events), [2.9, 3, 4]) == expected


def test_a_delay_is_not_scaled_but_its_values_are():
    dose = event("dose", "time >= 1", {"A": "A + 0.25"}, delay="2 * A")
    model = load({"molecules_per_unit": 100}, size=2, Species=[dissolved("A", 0.5)], Events=[dose])
    assert counts(model, [1.9, 2]) == [100, 150]


def test_priority_also_holds_between_delayed_and_prompt_events():
    events = [
        event("add", "time >= 2", {"A": "A + 1"}, priority="1", from_trigger=False),
        event("double", "time >= 1", {"A": "2 * A"}, priority="2", delay="1", from_trigger=False),
    ]
    assert counts(load(Events=events), [2]) == 101


COUNT = event("count", "B == 1", {"A": "A + 10"}, priority="1", from_trigger=False)
FLICKERS = {
    "by each other": [
        event("off", "B == 1 && A == 0", {"B": "0"}, priority="3"),
        event("on", "B == 0 && A == 0 && time > 1", {"B": "1", "A": "1"}, priority="2"),
        event("start", "time >= 1.5", {"B": "1"}, priority="4"),
    ],
    "by the clock": [
        event("start", "time >= 1", {"B": "1"}, priority="4"),
        event("off", "time >= 1", {"B": "0"}, priority="3"),
        event("on", "time >= 1", {"B": "1", "A": "1"}, priority="2"),
    ],
    "by one that repeats": [
        event("flip", "time >= 1 && n == 0", {"B": "B != 1", "n": "1", "m": "m + 1"}, priority="4"),
        event("again", "n == 1 && m < 3", {"n": "0", "A": "1"}, priority="3"),
    ],
}


@pytest.mark.parametrize("how", FLICKERS)
def test_an_event_fires_once_for_each_triggering(how):
    parts = {"Species": [species("A", 0), species("B", 5)], "parameters": {"n": 0, "m": 0}}
    assert counts(load(**parts, Events=[COUNT, *FLICKERS[how]]), [2]) == 21


@pytest.mark.parametrize(
    ("engine", "method"), [("numpy", "direct"), ("auto", "direct"), ("auto", "rejection")]
)
def test_making_room_for_that_changes_no_path(monkeypatch, engine, method):
    parts = {
        "Reactions": [reaction("R", "A", "B", "A"), reaction("S", "B", "", "B")],
        "Events": [
            event("low", "A < 40", {"A": "A + 9"}, priority="3"),
            event("few", "B < 45", {"A": "A + 1", "B": "60"}, priority="2"),
            event("many", "A > 47", {"B": "B + 1"}, priority="1"),
        ],
    }
    queued = load(**parts)
    monkeypatch.setattr(event_order, "_may_trigger_twice", lambda *_: False)
    assert queued != load(**parts)
    first, second = (
        gd.Ensemble(model, times=[1, 2], replicates=8, seed=1, method=method).run(engine=engine)
        for model in (queued, load(**parts))
    )
    assert first.counts.equals(second.counts)


LAWS = {
    "normal(3, 2)": stats.norm(3, 2),
    "uniform(1, 4)": stats.uniform(1, 3),
    "exponential(4)": stats.expon(scale=0.25),
    "gamma(3, 2)": stats.gamma(3, scale=2),
    "lognormal(1, 0.5)": stats.lognorm(0.5, scale=math.e),
    "chisquare(5)": stats.chi2(5),
    "rayleigh(2)": stats.rayleigh(scale=2),
    "normal(3, 2, 4, INF)": stats.truncnorm(0.5, math.inf, 3, 2),
    "exponential(4, 1, 2)": stats.truncexpon(4, 1, 0.25),
    "rayleigh(2, 1, 3)": stats.truncweibull_min(2, 8**-0.5, 3 * 8**-0.5, scale=8**0.5),
    "laplace(1, 2)": stats.laplace(1, 2),
    "laplace(2)": stats.laplace(0, 2),
    "cauchy(1, 2)": stats.cauchy(1, 2),
    "poisson(3)": stats.poisson(3),
    "binomial(9, 0.3)": stats.binom(9, 0.3),
    "bernoulli(0.3)": stats.bernoulli(0.3),
}


def drawn(formulas, place, replicates, **parts):
    named = {f"x{n}": formula for n, formula in enumerate(formulas)}
    if place == "event":
        parts["Events"] = [event("e", "time > 1", named)]
    else:
        parts["InitialAssignments"] = [initially(*pair) for pair in named.items()]
    return values(named, replicates, **parts).values()


@pytest.mark.parametrize("place", ["event", "start"])
def test_each_distribution_has_the_standards_arguments(place):
    size = 4000
    for (formula, law), sample in zip(LAWS.items(), drawn(LAWS, place, size), strict=True):
        points = law.ppf([0.1, 0.3, 0.5, 0.7, 0.9])
        share, wanted = (sample[:, None] <= points).mean(axis=0), law.cdf(points)
        assert (abs(share - wanted) <= 4 * np.sqrt(wanted * (1 - wanted) / size)).all(), formula


@pytest.mark.parametrize("place", ["event", "start"])
def test_a_draw_is_made_once_for_each_time_that_it_is_written_or_called(place):
    noise = function("noise", "lambda(s, normal(0, s))")
    both = function("both", "lambda(s, gap(noise(s)))")
    formulas = ["gap(normal(0, 1))", "both(1)", "gap(noise(exponential(1)))", "noise(1) - noise(1)"]
    *same, apart = drawn(formulas, place, 20, FunctionDefinitions=[DIFFERENCE, noise, both])
    assert not np.any(same)
    assert apart.all()


def test_drawn_amounts_are_scaled_and_rounded_in_each_path():
    model = load(
        {"molecules_per_unit": 100},
        InitialAssignments=[initially("A", "uniform(1, 2)")],
        Events=[event("e", "time > 0", {"A": "A + uniform(3, 4)"}, delay="uniform(1, 2)")],
    )
    before, during, after = np.transpose(counts(model, [1, 1.5, 2], replicates=200))
    assert 100 <= before.min() < 110 < 190 < before.max() <= 200
    assert 300 <= (after - before).min() < 310 < 390 < (after - before).max() <= 400
    assert 0.35 < (during > before).mean() < 0.65


def test_antimony_has_both_also_in_a_submodel():
    text = """
        model part()
            species A = poisson(5); at 2 after time >= 1: A = A + 100
        end
        model whole()
            p: part()
        end
    """
    before, after = np.transpose(counts(gd.loads(text, "antimony"), [2.9, 3], "p__A", 20))
    assert len(set(before)) > 1
    assert (after == before + 100).all()


@pytest.mark.parametrize(
    ("message", "parts"),
    [
        ("truncated laplace", {"InitialAssignments": [initially("A", "laplace(0, 1, 0, 2)")]}),
        ("reaction R: it draws", {"Reactions": [reaction("R", "A", "", "uniform(0, 1)")]}),
        ("species A: it draws", {"Rules": [rule("A", "poisson(1)")]}),
        ("event e: it draws", {"Events": [event("e", "time > poisson(1)", {"A": "1"})]}),
        ("one draw twice", {"Events": [event("e", "A > 1", {"A": "1"}, delay="gap(poisson(1))")]}),
        (
            "equal priority",
            {
                "Events": [
                    event("e", "time >= 1", {"A": "1"}, priority="1", delay="1"),
                    event("f", "time >= 2", {"A": "2"}, priority="1"),
                ]
            },
        ),
        (
            "event e: .* size of its compartment can change",
            {
                "Species": [dissolved("A", 5)],
                "Events": [
                    event("e", "time >= 1", {"A": "1"}, delay="2"),
                    event("f", "time >= 2", {"cell": "2"}),
                ],
            },
        ),
    ],
)
def test_refusals_name_the_cause(message, parts):
    with pytest.raises(gd.Error, match=message):
        load(FunctionDefinitions=[DIFFERENCE], **parts)
