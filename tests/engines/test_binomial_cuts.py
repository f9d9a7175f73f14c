"""What cuts a binomial step, and how the pieces draw."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from test_frozen_paths import keep_to_revision
from ways import mean_agrees, run, variance_agrees

import gillespie_dask as gd
from gillespie_dask.engines.compiled.codegen import binomial_steps
from gillespie_dask.errors import SimulationError

STEPS = ("compiled", "binomial")
both_engines = pytest.mark.parametrize("way", [STEPS, ("numpy", "binomial")], ids=lambda w: w[0])


@pytest.fixture(autouse=True)
def _from_tables(monkeypatch):
    """Spare compiling each model."""
    monkeypatch.setattr(binomial_steps, "_MOST_LINES", 0)


def births(rate, **more):
    return {"species": {"A": 0}, "reactions": {"make": f"0 -> A @ {rate}"}, **more}


@pytest.mark.parametrize(
    ("condition", "days"),
    [
        ("time % 7 > 5", 20),
        ("time % 1 > 0.6", 28),
        ("floor(time / 0.3) % 2", 34.9),
        ("sin(2 * 3.141592653589793 * time) > 0.5", 70 / 3),
        ("weekend", 20),
        ("time - began < 2.25", 2.25),
    ],
)
def test_a_condition_that_recurs_cuts_the_steps(condition, days):
    more = {"definitions": {"weekend": "time % 7 > 5"}, "parameters": {"began": 0}}
    made = run(births(f"100 * ({condition})", **more), STEPS, times=[70], dt=1).counts
    assert mean_agrees(made, 100 * days)
    assert variance_agrees(made, 100 * days)


@both_engines
def test_triggers_and_stops_that_recur_fall_at_their_own_times(way):
    model = births(0, events={"dusk": {"when": "time % 1 > 0.6", "set": {"A": "A + 1"}}})
    options = {"times": [7], "dt": 1, "replicates": 1, "record": ["A", "dusk"]}
    ds = run(model, way, **options)
    assert (ds.counts.item(), ds.first_fired.item()) == (7, pytest.approx(0.6))
    stopped = run(model, way, stop_when="A == 3 and time % 1 > 0.8", **options)
    assert stopped.end_time.item() == pytest.approx(2.8)


def test_paths_with_other_parameters_have_their_own_cuts():
    model = births("1e12 * (time % 1 > dusk)", parameters={"dusk": 0})
    ds = run(model, STEPS, times=[3], dt=1, replicates=2, sweep={"dusk": [0.25, 0.5]})
    np.testing.assert_allclose(ds.counts[..., 0, 0] / 1e12, [[2.25] * 2, [1.5] * 2], rtol=1e-5)


@both_engines
def test_a_condition_that_changes_on_the_grid_makes_no_sliver(way):
    def counts(rate):
        return run(births(rate), way, times=[2], dt=0.1, replicates=3).counts

    steps = "(time >= 0.3) * (time < 0.7) + (time >= 1) * (time < 1.4) + (time >= 1.7)"
    np.testing.assert_array_equal(counts("99 * (time % 0.7 > 0.3)"), counts(f"99 * ({steps})"))


@both_engines
def test_the_last_bit_of_a_cut_changes_no_path(way):
    events = {"pulse": {"at": "when", "set": {"A": "A + 5"}}}
    model = births("1000 * (1 + (time > 3.7) + (time > 3.9))", parameters={"when": 0})
    moments = [np.nextafter(3.7, 0), 3.7, *(3.7 + n * np.spacing(3.7) for n in (1, 2))]
    ds = run(
        model | {"events": events}, way, times=[5], dt=1, replicates=5, sweep={"when": moments}
    )
    assert (ds.counts == ds.counts[0]).all()


@both_engines
def test_a_condition_that_never_settles_is_an_error(way):
    model = births("time % 0.001 > 0.0005")
    with pytest.raises(SimulationError, match="max_interval_events"):
        run(model, way, times=[1], dt=1, replicates=1, max_interval_events=5)


def test_the_engines_agree():
    model = gd.Model(
        species={"S": 300, "I": 9},
        parameters={"last": 0},
        reactions={
            "infect": "S -> I @ S * I / 300 * (1 + (time % 1 > 0.35))",
            "leave": "I -> 0 @ I * (time > I / 30)",
        },
        events={"again": {"when": "time - last > 0.8", "set": {"last": "time", "S": "S + 9"}}},
    )
    ensemble = gd.Ensemble(model, times=range(4), method="binomial", dt=0.5, replicates=4, seed=1)
    xr.testing.assert_identical(ensemble.run(engine="numpy"), ensemble.run(engine="compiled"))


def test_a_model_with_plain_hazards_keeps_the_paths_of_revision_1(examples, monkeypatch):
    def counts():
        model = gd.load(examples / "age_seir.yaml")
        return run(model, STEPS, times=[60], dt=0.25, replicates=5).counts

    latest = counts()
    keep_to_revision(monkeypatch, "binomial", 1)
    np.testing.assert_array_equal(counts(), latest)


YEARS = gd.Model(**births(520, observations={"cases": "poisson(make)"}))
WEEKS = pd.DataFrame({"time": [1960.0192, 1960.0383, 1960.0575], "cases": [9, 12, 10]})
DAILY = {"t_start": 1960, "method": "binomial", "dt": 1 / 365.25, "seed": 1}


def test_a_data_time_off_the_grid_cuts_the_step():
    made, means = np.arange(80), 520 * np.diff(WEEKS.time, prepend=1960)
    chances = stats.poisson.pmf(made[:, None], means) * stats.poisson.pmf(
        WEEKS.cases, made[:, None]
    )
    ds = gd.Filter(YEARS, WEEKS, particles=500, replicates=40, **DAILY).run(workers=1)
    assert mean_agrees(np.exp(ds.log_likelihood), chances.sum(axis=0).prod())
    small = gd.Filter(YEARS, WEEKS, particles=20, **DAILY)
    xr.testing.assert_identical(small.run(engine="numpy"), small.run(engine="compiled"))


def test_a_forecast_goes_on_from_a_data_time_off_the_grid():
    states = gd.Filter(YEARS, WEEKS, particles=2000, **DAILY).run(workers=1).gillespie.states()
    times = [1960.0575, 1960.0767, 1960.0959]
    ds = gd.Ensemble(YEARS, start=states, times=times, seed=2, record=["make"]).run(workers=1)
    assert ds.attrs["dt"] == DAILY["dt"]
    for made in ds.gillespie["make"].values.T[1:]:
        assert mean_agrees(made, 520 * 0.0192)
