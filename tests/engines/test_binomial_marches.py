"""Paths that march in step are those of the NumPy engine, and so are those of a march given up."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gillespie_dask as gd
from gillespie_dask.engines.compiled.codegen import binomial_steps
from gillespie_dask.engines.compiled.methods.binomial.engine import BinomialEngine
from gillespie_dask.errors import SimulationError

STEPS = {"method": "binomial", "dt": 0.25, "seed": 1}
MODEL = gd.Model(
    species={"S": 300, "I": 2, "V": 0},
    parameters={
        "beta": 0.9,
        "noise": 1,
        "shape": 0.6,
        "period": 5,
        "day": 3.1,
        "doses": {"steps": {0: 0, "day": 40}},
        "weight": 1,
    },
    definitions={"force": "noise * beta / 300 * (0.5 if time % period > 3.1 else 1)"},
    reactions={
        "infect": "S -> I @ force * S * I",
        "recover": "I -> 0 @ 0.5 * I",
        "vaccinate": "S -> V @ doses * (S > 0)",
    },
    events={
        "shake": {"every": 1, "first": 0, "set": {"noise": "gamma(shape=shape, mean=weight)"}},
        "relax": {"at": [4.6], "set": {"beta": "beta * uniform(1, 2)", "I": "I + poisson(0.5)"}},
    },
    observations={"seen": "poisson(recover / 2 + 1)"},
)


@pytest.fixture
def give_ups(monkeypatch):
    """Return a list that gains an item whenever the code for single paths is asked for."""
    monkeypatch.setattr(binomial_steps, "_MOST_LINES", 0)  # which spares compiling the events
    asked = []
    load = BinomialEngine.load_path_steps
    monkeypatch.setattr(
        BinomialEngine, "load_path_steps", lambda *given: asked.append(load(*given))
    )
    return asked


def assert_engines_agree(model, **options):
    ensemble = gd.Ensemble(model, **STEPS, **options)
    compiled = ensemble.run(engine="compiled", workers=1)
    xr.testing.assert_identical(compiled, ensemble.run(engine="numpy", workers=1))
    return compiled


@pytest.mark.parametrize(
    ("sweep", "replicates", "marches"),
    [
        ({"beta": [0.6, 2], "shape": [0.6, 3]}, 35, True),  # values that differ between lanes
        ({"day": [1, 3.1]}, 9, True),  # a timetable for each path, and a march for each point
        ({"day": [1, 2, 3.1]}, 3, False),  # too few keep in step
        ({"period": [4, 5]}, 5, False),  # the lanes' conditions change at different times
        ({"weight": [0, 1]}, 2, True),  # a gamma that draws nothing
    ],
)
def test_a_sweep(give_ups, sweep, replicates, marches):
    record = ["S", "I", "recover", "relax", "force", "seen"]
    assert_engines_agree(
        MODEL, times=[0, 2, 5, 12], sweep=sweep, replicates=replicates, record=record
    )
    assert bool(give_ups) != marches


def test_a_march_that_is_given_up_leaves_nothing_in_the_outputs(give_ups):
    """Where A is 3, rounding makes the second rate negative."""
    model = gd.Model(
        species={"A": 40, "B": 0},
        reactions={"lose": "A -> 0 @ A / 2", "make": "0 -> B @ (0.3 - 0.1 * A) * (3.5 - A)"},
    )
    assert_engines_agree(model, times=range(9), replicates=20, record=["A", "lose", "make"])
    assert give_ups


def test_a_few_survivors_do_not_hold_the_others_in_the_march(give_ups):
    model = gd.Model(species={"A": 1}, parameters={"k": 1}, reactions={"lose": "A -> 0 @ k * A"})
    results = assert_engines_agree(
        model, times=[100], sweep={"k": [1e-9, *range(1, 30)]}, replicates=1
    )
    assert give_ups
    assert results["counts"].sum() == 1


def test_a_fault_in_an_event_is_reported_as_for_one_path(give_ups):
    ensemble = gd.Ensemble(MODEL, times=[3], sweep={"shape": [1, -1]}, replicates=4, **STEPS)
    messages = []
    for engine in ("numpy", "compiled"):
        with pytest.raises(SimulationError) as caught:
            ensemble.run(engine=engine, workers=1)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("seen", [[2, 3, 4, 9, 8], [2, np.nan, 4, np.nan, 8]])
def test_a_filter(give_ups, seen):
    data = pd.DataFrame({"time": [2, 4, 6, 8, 10], "seen": seen})
    filters = gd.Filter(MODEL, data, particles=40, **STEPS)
    compiled, plain = (filters.run(engine=name, workers=1) for name in ("compiled", "numpy"))
    xr.testing.assert_allclose(compiled, plain, rtol=1e-12)
    assert not give_ups
