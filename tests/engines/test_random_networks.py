"""Properties that hold for any network."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_models import (
    FACTORS,
    SPECIES,
    TIME_FACTORS,
    any_model,
    endings,
    everything,
    models,
    with_delays,
)
from scipy import stats

import gillespie_dask as gd
from gillespie_dask.engines.methods import engine_for
from gillespie_dask.expressions.trees import Name
from gillespie_dask.jit import waiting
from gillespie_dask.problem.results.outputs import empty_results

methods = st.sampled_from(["direct", "rejection"])


@pytest.mark.slow
@settings(max_examples=40)
@given(any_model, endings, st.booleans(), st.integers(0, 2**32))
def test_the_engines_agree_bit_for_bit(model, ending, record_all, seed):
    options = ending | (everything(model) if record_all else {})
    ensemble = gd.Ensemble(
        model,
        times=np.linspace(0, 3, 7),
        replicates=21,
        seed=seed,
        sweep={"k": [0, 1.5]},
        **options,
    )
    assert ensemble.method == "direct"
    xr.testing.assert_identical(ensemble.run(engine="numpy"), ensemble.run(engine="compiled"))


@pytest.mark.parametrize(
    "rate",
    [
        "force * A + exp(-season * B / 9) / 2",
        "A * (2 - B * cos(time) / 90) / size + (season if A > B else 1)",
    ],
)
def test_the_lanes_bound_smooth_rates_as_the_tables_do(rate):
    model = gd.Model(
        species={"A": 60, "B": 9},
        parameters={"k": 2, "size": {"times": [0, 2, 9], "values": [1, 3, 2], "between": "linear"}},
        definitions={"season": "1 + sin(k * time)", "force": "k * season * B / (A + B + 1)"},
        reactions={"go": f"A -> B @ ({rate}) * (A > 0)", "back": "B -> A @ 3 * B * season"},
    )
    ensemble = gd.Ensemble(model, times=range(5), replicates=11, seed=1, sweep={"k": [0.1, 2]})
    assert engine_for(ensemble._banks.problem, "compiled").steps
    xr.testing.assert_identical(ensemble.run(engine="numpy"), ensemble.run(engine="compiled"))


@settings(max_examples=60)
@given(any_model, endings, st.integers(0, 2**32))
def test_the_engines_log_the_same_events(model, ending, seed):
    a, b = (
        gd.simulate(model, t_end=3, seed=seed, engine=e, **ending) for e in ("numpy", "compiled")
    )
    for field in ("times", "states", "causes", "termination", "end_time"):
        np.testing.assert_array_equal(getattr(a, field), getattr(b, field))


@pytest.mark.slow
@settings(max_examples=25)
@given(any_model, methods, st.integers(0, 2**32))
def test_the_grid_the_horizon_and_what_is_recorded_change_no_path(model, method, seed):
    common = {"replicates": 10, "seed": seed, "method": method}
    coarse = gd.Ensemble(model, times=[1, 2], record=["B"], **common).run()
    fine = gd.Ensemble(model, times=np.arange(33) / 8, **common, **everything(model)).run()
    xr.testing.assert_equal(fine.counts.sel(time=[1, 2], species=["B"]), coarse.counts)
    path = gd.simulate(model, t_end=4, seed=seed, replicate=7, method=method)
    np.testing.assert_array_equal(path.sample(fine.time), fine.counts[7])
    assert (
        path.event_count == fine.event_count[7] == fine.firings[7, :, : len(model.reactions)].sum()
    )
    assert len(path.model_events) == fine.firings[7, :, len(model.reactions) :].sum()
    assert path.end_time == fine.end_time[7]
    assert path.states[:, 0].max() == fine.peak[7, 0]
    assert path.times[path.states[:, 0].argmax()] == fine.peak_time[7, 0]
    stopped = gd.simulate(
        model, t_end=4, seed=seed, replicate=7, method=method, stop_when="time >= 2.1"
    )
    np.testing.assert_array_equal(stopped.times, path.times[path.times <= 2.1])


@pytest.mark.slow
@settings(max_examples=15)
@given(models(FACTORS + TIME_FACTORS), methods)
def test_firings_times_stoichiometry_is_the_change_in_counts(model, method):
    ds = gd.Ensemble(
        model, times=[0.3, 1, 3], replicates=10, seed=1, method=method, **everything(model)
    ).run()
    changes = [
        [r.changes.get(Name(s), 0) for s in SPECIES] for r in model.network.reactions.values()
    ]
    expected = list(model.species.values()) + (ds.firings.values @ changes).cumsum(axis=1)
    np.testing.assert_array_equal(ds.counts, expected)


def methods_agree(model, **under_rejection):
    options = {"times": [3], "replicates": 3000}
    direct = gd.Ensemble(model, seed=0, method="direct", **options).run()
    rejection = gd.Ensemble(model, seed=1, method="rejection", **options, **under_rejection).run()
    measures = (
        lambda ds: ds.event_count,
        lambda ds: ds.termination,
        lambda ds: ds.end_time,
        *(lambda ds, n=n: ds.counts[:, 0, n] for n in range(3)),
    )
    return all(
        stats.ks_2samp(measure(direct), measure(rejection), method="asymp").pvalue > 1e-6
        for measure in measures
    )


@pytest.mark.slow
@settings(max_examples=10)
@given(with_delays)
def test_rejection_has_the_distribution_of_the_direct_method(model):
    """Models without delays are held to the master equation, in test_against_master_equation.py."""
    assert methods_agree(model)


@pytest.mark.parametrize("factor", ["1", "tanh(C / 4)", "(1 + sin(3 * time))"])
def test_the_comparison_of_the_methods_sees_a_rate_that_is_5_percent_off(factor):
    reactions = {"on": f"A -> B @ mass_action(k * {factor})", "off": "B -> A @ B"}
    model = gd.Model(species={"A": 30, "B": 0, "C": 5}, parameters={"k": 1}, reactions=reactions)
    assert methods_agree(model)
    assert not methods_agree(model, parameters={"k": 1.05})


def test_a_tie_in_the_choice_of_a_window_falls_the_same_way_on_both_engines():
    model = gd.Model(
        species={"A": 5, "B": 2, "C": 13},
        parameters={"q": {"steps": {0: 0.5, 2: 0, 4: 0.7}}},
        reactions={
            "a": "A -> B @ (A > 0) * tanh(C / 4)",
            "b": "C -> A @ q * C",
            "c": "C -> B @ (C > 0) * min(2, time * time)",
        },
        events={
            "halve": {"when": "B >= 5", "set": {"C": "floor(C / 2)"}},
            "off": {"at": 0.26, "set": {"q": 0}},
        },
    )
    ensemble = gd.Ensemble(model, times=range(7), replicates=200, seed=1)
    xr.testing.assert_identical(ensemble.run(engine="numpy"), ensemble.run(engine="compiled"))


def advanced(ensemble, engine, *stretches):
    """The states and outputs after each of several calls on one bank."""
    banks, found = ensemble._banks, []
    bank = banks.bank([np.arange(len(ensemble.replicates))])
    stepper = engine_for(banks.problem, engine).stepper(bank)
    for times in stretches:
        out = empty_results(banks.problem.options.recorded, len(times), len(ensemble.replicates))
        stepper.advance(np.array(times, float), out)
        out["pending"] = bank.pending.entries(np.arange(len(ensemble.replicates)))
        found.append(out | {f"last {k}": v.copy() for k, v in bank.states._asdict().items()})
    return found


@pytest.mark.slow
@settings(max_examples=25)
@given(any_model, endings, st.booleans(), st.integers(0, 2**32))
def test_the_engines_leave_the_same_states_and_go_on_alike(model, ending, record_all, seed):
    options = ending | (everything(model) if record_all else {})
    ensemble = gd.Ensemble(model, times=[3], replicates=11, seed=seed, **options)
    stretches = [0.2, 0.5], [0.5], [0.3, 0.8, 1], [1.5, 3]
    a, b = (advanced(ensemble, engine, *stretches) for engine in ("numpy", "compiled"))
    np.testing.assert_equal(a, b)
    np.testing.assert_array_equal(
        a[-1]["last clock"], np.where(a[-1]["termination"] < 2, 3, a[-1]["end_time"])
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"peaks": ["X"]}, {"initial": {"X": 2**53}, "peaks": ["Y"]}, {"method": "rejection"}],
)
def test_a_pause_changes_no_path(monkeypatch, options):
    reactions = {"make": "0 -> X + Y @ 1000", "lose": "Y -> 0 @ Y^1.1"}
    model = gd.Model(species={"X": 0, "Y": 0}, reactions=reactions)
    ensemble = gd.Ensemble(model, times=[50, 100], replicates=20, seed=1, **options)
    banks, found, pauses = ensemble._banks, [], []
    for seconds in (0.02, 0.0002):
        monkeypatch.setattr(waiting, "PAUSE_SECONDS", seconds)
        stepper = engine_for(banks.problem, "compiled").stepper(banks.bank([np.arange(20)]))
        found.append(empty_results(banks.problem.options.recorded, 2, 20))
        stepper.advance(ensemble.times, found[-1], lambda: pauses.append(1))
    assert pauses
    np.testing.assert_equal(*found)
