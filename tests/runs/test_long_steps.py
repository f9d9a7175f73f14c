"""The verdict on binomial steps that are too long."""

import warnings

import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.engines.compiled.codegen import binomial_steps
from gillespie_dask.runs.verdict import UntrustedFitWarning

pytestmark = pytest.mark.filterwarnings("ignore:this .* cannot be trusted")
DOUBT = (
    r"The step is too long.*: most who leave B do so at a hazard \* dt of about 5\. .*dt of 0\.05"
)
CHAIN = gd.Model(
    species={"A": 300, "B": 0},
    parameters={"slow": 0.1, "fast": 5},
    reactions={"enter": "A -> B @ slow * A", "leave": "B -> 0 @ fast * B"},
    observations={"seen": "poisson(leave + 5)"},
)
STEPS = {"method": "binomial", "dt": 1, "seed": 1}
DATA = pd.DataFrame({"time": [2, 4], "seen": [33, 54]})


@pytest.fixture(autouse=True)
def _from_tables(monkeypatch):
    """Spare compiling each model."""
    monkeypatch.setattr(binomial_steps, "_MOST_LINES", 0)


def chain(**options):
    return gd.Ensemble(CHAIN, **({"times": [9], "replicates": 6} | STEPS | options))


def test_a_run_warns_and_marks_its_states():
    with pytest.warns(UntrustedFitWarning, match=f"this run cannot be trusted. {DOUBT}"):
        ds = chain().run(workers=1)
    assert ds.attrs["trusted"] == "no"
    assert (ds.long_step == 5).all()
    later = gd.Ensemble(CHAIN, start=ds.gillespie.states(), times=[10], dt=0.05, seed=1)
    assert "goes on from a run" in later.run(workers=1).attrs["doubts"]
    with pytest.warns(UntrustedFitWarning, match=DOUBT):
        gd.simulate(CHAIN, t_end=9, **STEPS)


def test_the_remedy_is_trusted():
    with warnings.catch_warnings(action="error", category=UntrustedFitWarning):
        assert chain(dt=0.05).run(workers=1).attrs["trusted"] == "yes"


def cycling(rate):
    return gd.Model(
        axes={"age": 2},
        species={"A[age]": 0},
        parameters={"period": 1, "shift[age]": [0, 0.1]},
        definitions={"phase[age]": "2 * pi * (time - shift[age]) / period"},
        reactions={"arrive[age]": f"0 -> A[age] @ 100 * {rate}"},
        observations={"seen": "poisson(sum(arrive) + 5)"},
    )


@pytest.mark.parametrize(
    "rate", ["(1 + cos(phase[age]))", "max(0, sin(phase[age]))", "(time % period)"]
)
def test_a_cycle_that_the_steps_miss_is_doubted(rate):
    model = cycling(rate)
    options = {"times": [9], "replicates": 2, "sweep": {"period": [1, 2, 7]}} | STEPS
    for keep in ({}, {"keep": "summary"}):
        doubts = gd.Ensemble(model, **options, **keep).run(workers=1).attrs["doubts"]
        assert "at 2 of 3 sweep points: a rate has a cycle of about 1." in doubts
    filters = gd.Filter(model, DATA, particles=4, **STEPS).run(workers=1)
    assert "a cycle of about 1 in time" in filters.attrs["doubts"]
    assert "a dt of 0.04 " in filters.attrs["doubts"]


@pytest.mark.parametrize(
    "rate",
    ["(time % 1 > 0.6)", "(sin(phase[age]) > 0)", "(1 + cos(2 * pi * ((time + 364) % 365) / 365))"],
)
def test_conditions_and_slow_cycles_are_trusted(rate):
    ds = gd.Ensemble(cycling(rate), times=[9], replicates=2, **STEPS).run(workers=1)
    assert ds.attrs["trusted"] == "yes"


def test_stores_summaries_shards_and_engines_give_one_verdict(tmp_path):
    sweep = {"fast": [0.5, 1, 5]}
    expected = chain(sweep=sweep).run(workers=1)
    assert "too long at 1 of 3 sweep points" in expected.attrs["doubts"]
    assert "untrusted" not in expected.sel(fast=1).gillespie.states()
    xr.testing.assert_identical(chain(sweep=sweep).run(engine="numpy"), expected)
    for keep in ("paths", "summary"):
        options = {"keep": keep} if keep == "summary" else {}
        chain(sweep=sweep, **options).run(store := tmp_path / keep, shard_size=4, workers=1)
        with pytest.warns(UntrustedFitWarning, match=DOUBT):
            assert gd.open(store).attrs["doubts"] == expected.attrs["doubts"]
        assert gd.status(store).doubts == expected.attrs["doubts"]
        assert gd.verify(store).faults == ()


def test_the_command_exits_with_3(tmp_path):
    CHAIN.save(model := tmp_path / "chain.yaml")
    options = ["--t-end", "9", "--replicates", "3", "--method", "binomial", "--workers", "1"]
    for dt, code in (("1", 3), ("0.05", 0)):
        words = ["run", str(model), str(tmp_path / f"{code}.zarr"), *options, "--dt", dt]
        result = CliRunner().invoke(main, words)
        assert result.exit_code == code, result.output
        assert result.output.count("The step is too long") == (code == 3)


@pytest.mark.parametrize(
    ("reactions", "trusted"),
    [
        ({"come": "0 -> X @ 0.01", "go": "X -> 0 @ 100 * X"}, "yes"),  # rarely there, and idle
        ({"come": "0 -> X @ 0.01", "go": "X -> 0 @ 100 * X", "burst": "0 -> A @ 999 * X"}, "no"),
        ({"come": "0 -> X @ 30", "go": "X -> 0 @ 500 * (X > 0)"}, "yes"),  # doses that run out
        ({"go": "A -> X @ 5 * A * (time > 30)"}, "yes"),  # only the last few leave in haste
    ],
)
def test_only_a_fast_species_that_matters_is_doubted(reactions, trusted):
    model = gd.Model(species={"A": 300, "X": 0}, reactions={"die": "A -> 0 @ A / 10", **reactions})
    ds = gd.Ensemble(model, times=[100], replicates=100, **STEPS).run(workers=1)
    assert ds.attrs["trusted"] == trusted


def test_a_filter_is_judged_at_its_best_point(engine):
    with pytest.warns(UntrustedFitWarning, match=f"this filter cannot be trusted. {DOUBT}"):
        ds = gd.Filter(CHAIN, DATA, particles=50, **STEPS).run(engine=engine, workers=1)
    assert ds.gillespie.states()["untrusted"].all()
    sweep = {"slow": [0.1, 9]}
    surface = gd.Filter(CHAIN, DATA, particles=50, parameters={"fast": 1.9}, sweep=sweep, **STEPS)
    ds = surface.run(engine=engine, workers=1)
    assert ds.long_step.values.ravel().tolist() == [0, 9]
    assert ds.attrs["trusted"] == "yes"


@pytest.mark.parametrize(("fast", "is_doubted"), [(5, True), (1.9, False)])
def test_a_fit_is_judged_at_its_draws(fast, is_doubted, tmp_path):
    filters = gd.Filter(CHAIN, DATA, particles=30, parameters={"fast": fast}, **STEPS)
    fit = gd.Fit(filters, {"slow": "lognormal(meanlog=-2, sdlog=1.5)"}, draws=40, chains=1)
    posterior = fit.run(tmp_path, workers=1)
    assert ("The step is too long" in posterior.attrs.get("doubts", "")) == is_doubted
    assert gd.verify(tmp_path).faults == ()
