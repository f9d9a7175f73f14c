import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

import gillespie_dask as gd


@pytest.mark.parametrize(
    "reopen",
    [gd.open, xr.open_zarr, lambda s: xr.open_zarr(s, chunks=None), lambda s: gd.open(s).load()],
    ids=["gd.open", "open_zarr", "without dask", "in memory"],
)
def test_axes_are_restored(towns_store, reopen):
    ds = reopen(towns_store)
    medians = ds.gillespie.summary("S", quantiles=[0.5])["quantiles"].squeeze()
    array = ds.gillespie["S"]
    assert array.dims == ("beta", "replicate", "time", "age", "patch")
    assert array.isel(beta=0, replicate=0, time=0).values.tolist() == [[20, 15, 10], [30, 25, 5]]
    expected = ds.counts.sel(species="S[adult,north]")
    np.testing.assert_array_equal(array.sel(age="adult", patch="north"), expected)
    np.testing.assert_array_equal(medians, np.median(array.values, 1))


def test_nothing_is_read_by_naming(ds):
    for name in ds.gillespie:
        assert ds.gillespie[name].chunks is not None
    assert ds.gillespie.total("I").chunks is not None


def test_every_kind_of_name(ds):
    pairs = {
        "R": ds.counts.sel(species="R"),
        "I[adult,north]": ds.counts.sel(species="I[adult,north]"),
        "I['adult', 'north']": ds.counts.sel(species="I[adult,north]"),
        "infection[child,north]": ds.firings.sel(reaction="infection[child,north]"),
        "share": ds.derived,
        "peak(cases)": ds.peak.sel(tracked="cases"),
        "peak_time(I[child,north])": ds.peak_time.sel(tracked="I[child,north]"),
        "end_time": ds.end_time,
    }
    for name, expected in pairs.items():
        np.testing.assert_array_equal(ds.gillespie[name], expected)
        assert name in ds.gillespie
    assert "recovery" not in ds.gillespie


def test_selections_keep_working(ds):
    whole = ds.gillespie["I"].compute()
    one = ds.sel(beta=0.01, time=3, replicate=7)
    np.testing.assert_array_equal(one.gillespie["I"], whole.sel(beta=0.01, time=3, replicate=7))
    assert one.gillespie.summary("R")["mean"] == one.counts.sel(species="R")
    element = ds.sel(species="I[adult,north]").gillespie["I"]
    np.testing.assert_array_equal(element, whole.sel(age=["adult"], patch=["north"]))
    xr.testing.assert_equal(ds.isel(species=slice(None, None, -1)).gillespie["I"], whole)


def test_totals(ds):
    array = ds.gillespie["I"].compute()
    xr.testing.assert_equal(ds.gillespie.total("I", "age"), array.sum("age"))
    xr.testing.assert_equal(ds.gillespie.total("I", ["patch"]), array.sum("patch"))
    xr.testing.assert_equal(ds.gillespie.total("I"), array.sum(["age", "patch"]))


def test_a_partly_recorded_array_has_gaps_and_no_total(towns):
    record = ['I["child", "north"]', 'I["adult", "=south"]']
    ds = gd.Ensemble(towns, times=[0], replicates=2, record=record).run(engine="numpy")
    np.testing.assert_array_equal(ds.gillespie["I"][0, 0], [[2, np.nan], [np.nan, 2]])
    assert ds.gillespie.summary("I")["replicates"][0].values.tolist() == [[2, 0], [0, 2]]
    assert ds.gillespie.summary()["name"].values.tolist() == ["I[child,north]", "I[adult,=south]"]
    with pytest.raises(gd.Error, match="only a part of I is recorded"):
        ds.gillespie.total("I")


def test_two_copies_of_an_axis_and_names_that_results_use():
    model = gd.Model(
        axes={"mean": [1, 2]},
        species={"X[mean]": [5, 0]},
        parameters={"name": 1, "value": 1},
        reactions={"move[p in mean, q in mean]": "X[p] -> X[q] @ name * value * X[p]"},
    )
    sweep = {"name": [1, 2], "value": [1]}
    ensemble = gd.Ensemble(model, times=[0, 1], replicates=3, sweep=sweep, record=["X", "move"])
    results = ensemble.run(engine="numpy").gillespie
    assert results["move"].dims[-2:] == ("mean", "mean_2")
    assert results.summary("X")["mean"].sel(name_=2, value=1, time=0, mean_=1) == 5
    assert results.distribution("X")["probability"].dims == ("name", "value_", "mean", "value")
    assert len(results.plot("X").axes) == 4


def test_a_total_past_int64_is_refused():
    model = gd.Model(axes={"a": [1, 2]}, species={"X[a]": 2**62}, reactions={"r": "0 -> X[1] @ 0"})
    ds = gd.Ensemble(model, times=[0], replicates=1).run(engine="numpy")
    with pytest.raises(OverflowError, match="too large for int64"):
        ds.gillespie.total("X")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r["infections"], "did you mean 'infection'"),
        (lambda r: r["cases"], "did you mean 'peak\\(cases\\)'"),
        (lambda r: r["I[adult,nort]"], "did you mean 'I\\[adult,north\\]'"),
        (lambda r: r[3], "expected a name"),
        (lambda r: r.total("I", "ages"), "did you mean 'age'"),
        (lambda r: r.total("peak(I)"), "do not add up"),
        (lambda r: r.summary([]), "nothing to analyse"),
        (lambda r: r.summary(["R", "end_time"]), "differ in dims"),
        (lambda r: r.summary(["R", "R"]), "given twice"),
        (lambda r: r.summary(quantiles=[50]), "from 0 to 1"),
        (lambda r: r.summary(r["R"].mean("replicate")), "no dim 'replicate'"),
        (lambda r: r.summary(r["R"].isel(replicate=[])), "is empty"),
        (lambda r: r.summary(r["I"], total="age"), "needs a name"),
        (lambda r: r.distribution("R", time=2.4), "the nearest is 2"),
        (lambda r: r.distribution("R", bins=[3, 1]), "increasing edges"),
        (lambda r: r.distribution("end_time", time=1), "does not vary with time"),
        (lambda r: r.first_passage(), "stop_when"),
        (lambda r: r.first_passage("R", at_least=1, at_most=2), "either"),
        (lambda r: r.extinction(confidence=95), "between 0 and 1"),
        (lambda r: r.extinction(times=[9]), "nothing is known after time 8"),
        (lambda r: r.plot("I", hue="ag"), "did you mean 'age'"),
        (lambda r: r.plot("I", colour="age"), "unknown option"),
        (lambda r: r.plot("I", bands=[95]), "bands"),
        (lambda r: r.plot("I", sharey="yes"), "sharey must be"),
        (lambda r: r.plot("R", ax=1), "ax must be"),
        (lambda r: r.plot("end_time"), "plot its distribution"),
    ],
)
def test_bad_input_names_its_cause(ds, call, message):
    with pytest.raises(gd.Error, match=message):
        call(ds.gillespie)


def test_the_accessor_is_registered_without_the_plotting_libraries():
    code = (
        "import sys, gillespie_dask, xarray; assert hasattr(xarray.Dataset, 'gillespie'); "
        "assert not {'matplotlib', 'gillespie_dask.analysis.blocks'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
