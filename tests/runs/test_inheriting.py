"""A continued run takes its states' approximate method, and the doubts about their fit."""

import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner

import gillespie_dask as gd
from gillespie_dask.cli.main import main
from gillespie_dask.errors import InputError, StoreError
from gillespie_dask.runs.verdict import UntrustedFitWarning

# Under steps of dt the mean grows by 1 + dt in each, so it doubles in a day if dt is 1.
GROWTH = gd.Model(
    species={"X": 10_000},
    parameters={"rho": 1},
    reactions={"birth": "X -> 2 X @ X"},
    observations={"y": "normal(rho, 0.1)"},
)
STEPS = {"method": "binomial", "dt": 1}
DATA = pd.DataFrame({"time": [1], "y": [1.0]})


def run(store=None, **options):
    return gd.Ensemble(GROWTH, seed=1, **options).run(store, engine="numpy", workers=1)


def method_from(states, **options):
    text = repr(gd.Ensemble(GROWTH, start=states, times=[3], **options))
    return next(line for line in text.splitlines() if "method" in line).split(None, 1)[1]


@pytest.fixture(scope="module")
def states():
    return run(times=[1], replicates=4, **STEPS).gillespie.states()


@pytest.fixture(scope="module")
def filters():
    return gd.Filter(GROWTH, DATA, particles=1, seed=1, **STEPS)


def test_the_method_lasts_through_selecting_joining_and_saving(states, tmp_path):
    xr.concat([states.sel(replicate=[0]), states.sel(replicate=[3])], "replicate").to_zarr(
        tmp_path, zarr_format=2
    )
    for start in (xr.open_zarr(tmp_path), states.isel(replicate=1)):
        later = run(start=start, times=[3])
        assert (later.method, later.attrs["dt"]) == ("binomial", 1)
        assert abs(later.counts / 80_000 - 1).max() < 0.05
    path = gd.simulate(GROWTH, start=states, t_end=3, seed=1, engine="numpy")
    assert path.accuracy.dt == 1


def test_what_is_named_goes_first(states):
    assert method_from(states, dt=0.5) == "binomial (approximate, dt = 0.5)"
    assert method_from(states, method="binomial") == "binomial (approximate, dt = 1)"
    assert method_from(states, method="direct") == "direct"
    assert method_from(states, method="tau") == "tau (approximate, tolerance = 0.03)"
    leaped = states.rename(binomial_dt="tau_tolerance").assign(tau_tolerance=0.01)
    assert method_from(leaped) == "tau (approximate, tolerance = 0.01)"
    with pytest.raises(InputError, match="between the steps.* that of the states, binomial"):
        run(start=states, times=[2, 2.5])


def test_an_exact_run_keeps_the_mark_of_approximate_states_for_generations(states, tmp_path):
    mark = "after binomial (approximate, dt = 1)"
    start = states.assign(counts=states.counts * 0 + 1)
    for generation, method in enumerate(["direct", "auto", "auto"], 1):
        options = {"start": start, "method": method}
        end, store = 1 + generation / 10, tmp_path / str(generation)
        assert mark in repr(gd.Ensemble(GROWTH, times=[end], **options))
        ds = run(store, times=[1.05, end], **options)
        assert (ds.method, f"after {ds.earlier_methods}") == ("direct", mark)
        assert gd.status(store).method == f"direct, {mark}"
        assert mark in repr(gd.simulate(GROWTH, t_end=end, engine="numpy", **options))
        start = ds.gillespie.states()
    path = gd.replay(store, replicate=0, engine="numpy")
    assert mark in path.plot().get_xlabel()
    assert path.sample(end).earlier_methods == ds.earlier_methods
    assert f"exact, {mark}" in CliRunner().invoke(main, ["summary", str(store)]).output
    exact = run(times=[1.05, end], replicates=[9], initial={"X": 1})
    for results in (ds, xr.concat([exact, ds], "replicate")):
        assert mark in results.gillespie.plot().get_supxlabel()
    assert "earlier_methods" not in exact.attrs


def test_only_a_coarser_past_is_marked_beside_an_approximate_method(states):
    assert "earlier_methods" not in run(start=states, times=[2]).attrs
    finer = run(start=states, times=[2], dt=0.5)
    later = run(start=finer.gillespie.states(), times=[3])
    assert (later.attrs["dt"], later.earlier_methods) == (0.5, "binomial (approximate, dt = 1)")


def test_mixed_states_are_refused(states):
    first, rest = states.isel(replicate=[0]), states.isel(replicate=[1, 2])
    exact = first.drop_vars("binomial_dt")
    for parts in ([exact, rest], [rest, exact]):
        mixed = xr.concat(parts, "replicate")
        with pytest.raises(InputError, match="binomial and exact; name one"):
            method_from(mixed)
        assert method_from(mixed, method="binomial") == "binomial (approximate, dt = 1)"
        assert method_from(mixed.sel(replicate=[0])) == "direct"
    mixed = xr.concat([first.assign(binomial_dt=first.binomial_dt / 2), rest], "replicate")
    with pytest.raises(InputError, match="dt from 0.5 to 1"):
        method_from(mixed)
    assert method_from(mixed, dt=2) == "binomial (approximate, dt = 2)"


def test_a_store_of_an_exact_run_does_not_lend_its_method(states, tmp_path):
    few = states.assign(counts=states.counts * 0 + 1)
    run(tmp_path, start=few, times=[2], method="direct")
    with pytest.raises(StoreError, match="method: direct in the store, binomial here"):
        run(tmp_path, start=few, times=[2])


def test_compare_takes_the_method_for_one_side_only(states):
    options = {"times": [2], "replicates": 20, "seed": 1, "engine": "numpy"}
    found = gd.compare(GROWTH, start=states.assign(counts=states.counts * 0 + 3), **options)
    assert (found.method, found.against) == ("binomial (approximate, dt = 1)", "direct (exact)")
    with pytest.raises(InputError, match="needs an approximate method, method='binomial'"):
        gd.compare(GROWTH, **options)


def test_filters_and_trusted_fits_pass_on_only_their_method(filters):
    fit = gd.Fit(filters, {"rho": "normal(1, 0.1)"}, draws=20, chains=1)
    for source in (filters, fit):
        later = run(start=source.run(engine="numpy").gillespie.states(), times=[2])
        assert later.method == "binomial"
        assert "doubts" not in later.attrs


def test_a_forecast_from_an_untrusted_fit_says_so(filters, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    GROWTH.save("m.yaml")
    with pytest.warns(UntrustedFitWarning):
        gd.Fit(filters, {"rho": "uniform(3, 4)"}, draws=20, chains=1).run("fit", engine="numpy")
    line = "run m.yaml ahead --start fit --t-end 3 --engine numpy --seed 1"
    said = CliRunner().invoke(main, line.split()).stdout
    assert "binomial (approximate, dt = 1)" in said
    assert "a fit that cannot be trusted" in said
    assert "a fit that cannot" in CliRunner().invoke(main, ["summary", "ahead"]).stderr
    with pytest.warns(UntrustedFitWarning, match="this run cannot be trusted"):
        states = gd.open("ahead").gillespie.states()
    joined = xr.concat([states.isel(replicate=[0]).drop_vars("untrusted"), states], "replicate")
    with pytest.warns(UntrustedFitWarning):
        assert run(start=joined, replicates=2, times=[4], keep="replicates").trusted == "no"
    with pytest.warns(UntrustedFitWarning):
        gd.simulate(GROWTH, start=states, t_end=4, engine="numpy")
