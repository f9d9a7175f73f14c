"""`%`, `mod` and `round`: their values, and rates that wrap around with time."""

import itertools

import numpy as np
import pytest
from ways import every_way, mean_agrees, run, variance_agrees

import gillespie_dask as gd
from gillespie_dask.model.saving.sbml.writer import plain_sbml

NUMBERS = [-7, -2.5, -0.5, 0.49999999999999994, 0.5, 1.5, 2, 2.5, 7]


def value(text):
    return gd.Model(parameters={"x": text}).parameters["x"]


@pytest.mark.parametrize("text", ["2 * 7 % 4 * 3", "-7 % 3", "7 % -3", "1 + 9 % 2 ** 3 / 4 % 5"])
def test_precedence_is_that_of_python(text):
    assert value(text) == eval(text)


@pytest.mark.parametrize("text", ["mod(1)", "mod(1, 2, 3)", "round(1, 2)", "1 % 0", "5%"])
def test_misuse_is_refused(text):
    with pytest.raises(gd.Error, match=r"argument|nan|the end"):
        value(text)


def test_values_are_those_of_python(engine):
    model = gd.Model(
        species={"A": 0},
        parameters={"a": 1, "b": 1},
        definitions={"rest": "mod(a + A, b)", "near": "round(a + A)"},
    )
    sweep = {"a": NUMBERS, "b": NUMBERS}
    ensemble = gd.Ensemble(model, times=[0], replicates=1, sweep=sweep, record=["rest", "near"])
    found = ensemble.run(engine=engine).derived.values.reshape(-1, 2).tolist()
    assert found == [[a % b, round(a)] for a, b in itertools.product(NUMBERS, NUMBERS)]


def test_both_engines_take_the_same_path():
    model = {"species": {"A": 0}, "reactions": {"r": "0 -> A @ 1 + (A - 9) % 2.5 + round(A / 2)"}}
    numpy, compiled = (
        run(model, (engine, "direct"), times=[3], replicates=50) for engine in ("numpy", "compiled")
    )
    assert numpy.counts.equals(compiled.counts)


@every_way
def test_a_comparison_of_the_day_turns_at_the_exact_time(way):
    model = {
        "species": {"A": 0},
        "parameters": {"year": 365.25, "began": 0},
        "definitions": {"day": "time % year", "latest": "began"},
        "reactions": {"r": "0 -> A @ 0.01 * (day >= 7 and day <= 100)"},
        "events": {"term": {"when": "day >= 7 and day <= 100", "set": {"began": "time"}}},
    }
    ds = run(model, way, times=[50, 400, 900], t_start=-2, replicates=300, record=["A", "latest"])
    assert (ds.gillespie["latest"] == [7, 372.25, 737.5]).all()
    assert mean_agrees(ds.gillespie["A"][:, -1], 0.01 * 3 * 93)


@every_way
def test_a_sawtooth_rate_is_thinned_exactly(way):
    model = {"species": {"A": 0}, "reactions": {"r": "0 -> A @ 4 * (time % 1)"}}
    counts = run(model, way, times=[-0.5, 0, 2.5], t_start=-1).gillespie["A"]
    for place, mean in enumerate([0.5, 2, 6.5]):
        assert mean_agrees(counts[:, place], mean)
        assert variance_agrees(counts[:, place], mean)


def test_sbml_holds_the_same_values():
    pytest.importorskip("libsbml")
    formulas = {f"r{n}": f"round({x})" for n, x in enumerate(NUMBERS)}
    formulas |= {f"m{n}": f"{x} % -2 + mod({x}, 3)" for n, x in enumerate(NUMBERS)}
    model = gd.Model(species={"A": 0}, parameters=formulas)
    back = gd.loads(plain_sbml(model), "sbml").parameters
    np.testing.assert_allclose([back[n] for n in formulas], [*model.parameters.values()], 1e-15)
    with pytest.raises(gd.Error, match="mod and round nested"):
        plain_sbml(gd.Model(parameters={"x": "9 % 8 % 7 % 6 % 5"}))


@pytest.mark.parametrize("record", [["A"], ["A", "make", "cull"]])
def test_the_engines_agree_on_many_events_between_the_turns_of_a_condition(record):
    model = {
        "species": {"A": 40},
        "parameters": {"opens": 1.3},
        "reactions": {"make": "0 -> A @ 60 * (time % 3 > opens)", "lose": "A -> 0 @ A / 4"},
        "events": {
            "later": {"at": [4, 6.5], "set": {"opens": "opens + 0.45"}},
            "cull": {"when": "A > 110", "set": {"A": "A - 50", "opens": "opens - 0.2"}},
        },
    }
    options = {"times": range(13), "replicates": 11, "record": record}
    compiled = run(model, ("compiled", "direct"), **options)
    assert compiled.identical(run(model, ("numpy", "direct"), **options))


@pytest.mark.parametrize("stop", ["A + B > 95 and time % 2 > 1.97", "time > 9 - A / 30"])
def test_the_engines_agree_on_a_stop_that_comes_true_between_events(stop):
    model = {
        "species": {"A": 40, "B": 40},
        "reactions": {"make": "0 -> A @ 12", "turn": "A -> B @ A / 4", "lose": "B -> 0 @ B / 4"},
    }
    options = {"times": range(13), "replicates": 30, "stop_when": stop}
    compiled = run(model, ("compiled", "direct"), **options)
    assert (compiled.termination == 3).any()
    assert compiled.identical(run(model, ("numpy", "direct"), **options))
