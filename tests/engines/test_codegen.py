"""Generated code does what the interpreter does, and holds nothing of the user's."""

import pytest
import xarray as xr

import gillespie_dask as gd
from gillespie_dask.engines.compiled.codegen.binomial_steps import generate_step
from gillespie_dask.engines.compiled.codegen.direct_steps import generate_lanes
from gillespie_dask.engines.compiled.codegen.node_rates import generate_rates
from gillespie_dask.engines.compiled.lowering.tables import Lowered

STEPS = {"method": "binomial", "dt": 0.5}


def lowered(model, **options):
    problem = gd.Ensemble(model, times=[1], replicates=1, **options)._banks.problem
    return Lowered(problem, in_written_order=True, keeps_totals=False)


def assert_engines_agree(model, **options):
    ensemble = gd.Ensemble(model, replicates=9, seed=1, **options)
    compiled = ensemble.run(engine="compiled", workers=1)
    xr.testing.assert_identical(ensemble.run(engine="numpy", workers=1), compiled)


@pytest.mark.parametrize(
    ("generate", "options", "size"),
    [
        (generate_lanes, {"method": "direct"}, 1),
        (generate_step, STEPS, 1),
        (generate_rates, {"method": "nodes"}, 70),
    ],
)
def test_names_and_values_do_not_reach_the_source(generate, options, size):
    def source(species, parameter, value):
        count = f"{species}[n]"
        model = gd.Model(
            axes={"n": size},
            species={count: value},
            parameters={parameter: value, "noise": 1},
            reactions={"die[n]": f"{count} -> 0 @ noise * {count} / ({parameter} + {count})"},
            events={"e": {"every": 1, "set": {"noise": f"gamma(shape={parameter}, mean=1)"}}},
        )
        return generate(lowered(model, **options)).source

    assert source("A", "k", 3) is not None
    assert source("A", "k", 3) == source("B", "half", 17)


def test_a_chain_of_constants_may_be_longer_than_the_limit_on_recursion():
    definitions = {"k0": "k"} | {f"k{n}": f"k{n - 1} + k" for n in range(1, 1200)}
    model = gd.Model(
        species={"A": 5},
        parameters={"k": 1},
        definitions=definitions,
        reactions={"die": "A -> 0 @ k1199 * A"},
    )
    assert generate_lanes(lowered(model, method="direct")).source.count(" + k") == 1199


NOISY = {
    "species": {"A": 40},
    "parameters": {"shape": 4, "noise": 1, "gain": 1, "opens": 1.3},
    "reactions": {"make": "0 -> A @ 9 * noise * (time % 3 > opens)", "lose": "A -> 0 @ A / 4"},
    "events": {
        "shake": {"every": 0.5, "set": {"noise": "gamma(shape=shape, mean=1)", "A": "A + gain"}},
        "delay": {"at": [0, 4, 6.5], "set": {"opens": "opens + 0.45"}},
        "cull": {"when": "A > 30", "set": {"A": "binomial(A, 0.5)"}},
    },
}


def test_generated_events_trigger_others_and_move_a_condition_on_time():
    model = gd.Model(**NOISY)
    assert generate_step(lowered(model, **STEPS)).events == [0, 1]
    assert_engines_agree(model, times=range(13), record=["A", "shake", "cull"], **STEPS)


@pytest.mark.parametrize("parameters", [{"shape": -1}, {"gain": 0.5}])
def test_a_generated_event_fails_with_the_error_of_the_numpy_engine(parameters):
    ensemble = gd.Ensemble(
        gd.Model(**NOISY), times=[2], replicates=1, seed=1, parameters=parameters, **STEPS
    )
    messages = []
    for engine in ("numpy", "compiled"):
        with pytest.raises(gd.Error, match="shake") as caught:
            ensemble.run(engine=engine, workers=1)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]
