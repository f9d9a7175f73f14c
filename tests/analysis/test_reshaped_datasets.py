"""Every method after what users do to a dataset with xarray, against plain NumPy."""

import warnings

import numpy as np
import pytest
import xarray as xr

import gillespie_dask as gd

MODEL = gd.Model(
    axes={"age": ["child", "adult"]},
    species={"S": 12, "I[age]": 1},
    parameters={"beta": 0.05, "gamma": 0.5},
    reactions={
        "infection[age]": "S -> I[age] @ beta * S * sum(I) / 2",
        "recovery[age]": "I[age] -> 0 @ gamma * I[age]",
    },
)
SWEEP = {"beta": [0.03, 0.09], "gamma": [0.5, 0.8]}


def run(store=None, model=MODEL, **options):
    options = {"times": range(9), "replicates": 30, "seed": 1, "sweep": SWEEP} | options
    return gd.Ensemble(model, **options).run(store, engine="numpy", shard_size=60)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("reshaped") / "s.zarr"
    run(path)
    return path


def major(ds):
    return (ds.event_count > 6).compute()


def joined(ds, other, dim, join="outer"):
    return xr.concat([ds, other], dim, join=join, data_vars="all")


def saved(ds, path):
    if path.suffix == ".nc":
        ds.to_netcdf(path)
        return xr.load_dataset(path)
    with warnings.catch_warnings(action="ignore"):  # Zarr's, on consolidated metadata
        ds.compute().to_zarr(path)
    return xr.open_zarr(path)


OPERATIONS = {
    "where": lambda ds: ds.where(major(ds)),
    "where, dropping": lambda ds: ds.where(major(ds), drop=True),
    "where, a whole point": lambda ds: ds.where(ds.beta > 0.05),
    "where on time": lambda ds: ds.where(ds.time < 5, drop=True),
    "outer concat": lambda ds: joined(ds, run(replicates=7, seed=2), "run"),
    "inner concat": lambda ds: joined(ds, run(replicates=7, times=range(5)), "run", "inner"),
    "pooled seeds": lambda ds: joined(ds, run(seed=2), "replicate"),
    "reindex": lambda ds: ds.reindex(replicate=np.arange(40, dtype="u8")[::-1]),
    "sortby": lambda ds: ds.sortby(["time", "species", "replicate"], ascending=False),
    "stack": lambda ds: ds.stack(point=["beta", "gamma"]),
    "pooled stack": lambda ds: (
        ds.stack(both=["gamma", "replicate"])
        .reset_index("both", drop=True)
        .rename(both="replicate")
    ),
    "sel": lambda ds: ds.sel(beta=0.09, time=slice(2, 6), replicate=[9, 3, 4]),
    "isel": lambda ds: ds.isel(gamma=[1], time=slice(None, None, 3)).transpose("time", ...),
}


def plain(ds):
    """The total of I as (..., replicate, time), the ends as (..., replicate), and the times."""
    ds = ds.compute().sortby("time")
    others = [dim for dim in ds.counts.dims if dim not in ("replicate", "time", "species")]
    counts = ds.counts.sel(species=["I[child]", "I[adult]"])
    total = counts.transpose(*others, "replicate", "time", "species").values.sum(-1)
    ends = ds[["end_time", "termination"]].isel(time=0, missing_dims="ignore")
    ends = ends.transpose(*others, "replicate")
    return (
        others,
        total.astype(float),
        ends.end_time.values,
        ends.termination.values,
        ds.time.values,
    )


def assert_as_numpy(ds):
    others, total, end_time, termination, times = plain(ds)
    there = ~np.isnan(termination)
    count = there.sum(-1)[..., None]

    def same(found, expected):
        np.testing.assert_allclose(found.transpose(*others, ...), expected, rtol=1e-12)

    results = ds.gillespie
    with warnings.catch_warnings(action="ignore"):  # NumPy's, on points without a replicate
        mean, median = np.nanmean(total, -2), np.nanmedian(total, -2)
        absorbed = ((termination == 1)[..., None] & (end_time[..., None] <= times)).sum(-2) / count
        gone = np.logical_or.accumulate(total == 0, -1).sum(-2) / count
        risen = np.logical_or.accumulate(total >= 4, -1).sum(-2) / count
        none_left = (total[..., -1] == 0).sum(-1) / count[..., 0]
    same(results.total("I").sortby("time").transpose(..., "replicate", "time"), total)
    same(results["I"].sum("age", skipna=False).sortby("time").transpose(..., "time"), total)
    summary = results.summary("I", total=True, quantiles=[0.5])
    same(summary["mean"], mean)
    same(summary["quantiles"].isel(quantile=0), median)
    same(results.summary(total=True)["mean"].sel(name="I"), mean)
    same(results.distribution("I", total=True)["probability"].sel(value=0), none_left)
    same(results.extinction()["probability"], absorbed)
    same(results.extinction()["replicates"], np.broadcast_to(count, absorbed.shape))
    same(results.extinction("I")["probability"], gone)
    same(results.first_passage("I", total=True, at_least=4, recompute=False)["probability"], risen)
    return total, median, absorbed, risen, none_left


@pytest.mark.parametrize("operation", OPERATIONS)
def test_figures_are_numpys(store, operation):
    assert_as_numpy(OPERATIONS[operation](gd.open(store)))


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_passage_is_exact_unless_the_dataset_is_joined(store, operation):
    stopped = run(stop_when="sum(I) >= 4")
    ds = gd.open(store).assign(passage=stopped.end_time.where(stopped.termination == 3, np.inf))
    ds = OPERATIONS[operation](ds)
    found = ds.gillespie.first_passage("I", total=True, at_least=4)
    assert ("bound" in found.coords) == ("concat" in operation or "pooled" in operation)
    if "bound" not in found.coords:
        passage = ds.passage.isel(time=0, drop=True, missing_dims="ignore")
        expected = (passage <= found.time).sum("replicate").transpose(*found["passed"].dims)
        np.testing.assert_array_equal(found["passed"], expected)


@pytest.mark.parametrize("operation", ["where", "outer concat"])
def test_the_same_after_plain_open_zarr(store, operation):
    assert_as_numpy(OPERATIONS[operation](xr.open_zarr(store)))


@pytest.mark.parametrize("name", ["copy.nc", "copy.zarr"])
def test_masked_replicates_survive_a_save(store, tmp_path, name):
    ds = OPERATIONS["reindex"](gd.open(store))
    copy = saved(ds, tmp_path / name)
    np.testing.assert_array_equal(copy.counts, ds.counts)
    assert_as_numpy(copy)


@pytest.mark.parametrize("operation", ["where", "outer concat", "reindex", "sortby", "stack"])
def test_plots_draw_numpys_figures(operation):
    ds = OPERATIONS[operation](run())
    ds = ds.isel({dim: [1] for dim in ("run", "point", *SWEEP) if dim in ds.dims})
    total, median, absorbed, risen, none_left = (a.squeeze() for a in assert_as_numpy(ds))
    known, results = total[~np.isnan(total[:, 0])], ds.gillespie
    figures = [
        results.plot("I", total=True),
        results.plot_extinction(),
        results.plot_first_passage("I", total=True, at_least=4, recompute=False),
        results.plot_distribution("I", total=True),
    ]
    for figure, lines in zip(figures, [[*known[:3], median], [absorbed], [risen]], strict=False):
        drawn = [np.interp(np.sort(ds["time"]), *line.get_data()) for line in figure.axes[0].lines]
        np.testing.assert_allclose(drawn, lines)
    assert figures[3].axes[0].patches[0].get_data().values[0] == none_left
    assert all(f" {len(known)} replicates" in figure.get_supxlabel() for figure in figures)


def test_the_results_of_a_stack_unstack():
    ds = run()
    stacked = OPERATIONS["stack"](ds).gillespie
    for method in ("summary", "distribution", "extinction"):
        expected = getattr(ds.gillespie, method)("I")
        found = getattr(stacked, method)("I").unstack()
        xr.testing.assert_allclose(found, expected, check_dim_order=False)


def assert_as_seen(found, expected):
    """Runs that are joined along a new dim may differ in their models, so they can give a bound."""
    if "bound" in found.coords:
        found, expected = found.drop_vars(["bound", "upper"]), expected.drop_vars("upper")
    xr.testing.assert_equal(found, expected)


@pytest.mark.parametrize("names", [None, "I"])
def test_nothing_is_estimated_past_a_horizon(names):
    short, long = run(times=range(4)), run(seed=2)
    apart = joined(short, long, "run").gillespie.extinction(names)
    for place, ds in enumerate([short, long]):
        alone = ds.gillespie.extinction(names)
        assert_as_seen(apart.isel(run=place).sel(time=alone.time), alone)
    pooled = joined(short, long, "replicate").gillespie.extinction(names)
    for result in (apart.isel(run=0), pooled):
        np.testing.assert_array_equal(
            result["probability"].isnull().all(["beta", "gamma"]), result.time > 3
        )
    truth = joined(run(), long, "replicate").gillespie.extinction(names)
    assert ((pooled["lower"] <= truth["lower"]) & (truth["upper"] <= pooled["upper"])).all()


def test_a_time_that_one_run_lacks_censors_nothing():
    coarse = run(times=[0, 4, 8])
    result = joined(coarse, run(), "run").gillespie.extinction("I").isel(run=0)
    assert_as_seen(result.sel(time=coarse.time), coarse.gillespie.extinction("I"))
    assert result["probability"].sel(time=3).isnull().all()


def test_a_selected_data_array_is_matched_with_its_own_ends():
    ds = run(max_events=3, times=[2, 4, 8])
    ds, part = ds.where(ds.replicate > 3), {"beta": 0.09, "replicate": np.arange(20)[::-1]}
    result = ds.gillespie.extinction(ds.gillespie.total("I").sel(part))
    xr.testing.assert_equal(
        result.drop_vars("bound"), ds.sel(part).gillespie.extinction("I", recompute=False)
    )
    assert (result["replicates"] + result["censored"] == 16).all()
    assert result["censored"].isel(time=0).all()


def test_the_axes_of_one_model_are_not_applied_to_another():
    wider = gd.Model(**MODEL.to_dict() | {"axes": {"age": ["child", "adult", "old"]}})
    results = joined(run(), run(model=wider), "run").gillespie
    with pytest.raises(gd.Error, match=r"I\[old\].*different models"):
        results.summary("I", total=True)
    assert results.summary()["mean"].sel(name="I[old]", time=0, run=1).values.min() == 1
    inner = joined(run(), run(model=wider), "run", "inner")
    for ds in (inner, joined(run(model=wider), run(seed=2), "replicate")):
        with pytest.raises(gd.Error, match="different axes"):
            ds.gillespie.extinction("I")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ds: ds.stack(z=["beta", "replicate"]).gillespie.summary(), "Unstack it"),
        (lambda ds: ds.stack(z=["beta", "replicate"]).gillespie.extinction(), "Unstack it"),
        (lambda ds: ds.stack(z=["beta", "time"]).gillespie.extinction(), "times lie along 'z'"),
        (lambda ds: ds.stack(z=["beta", "time"]).gillespie.distribution("S"), "times lie along"),
        (lambda ds: ds.stack(z=["time", "species"]).gillespie["S"], "no longer a dim"),
        (lambda ds: joined(ds, ds, "time").gillespie.plot("S"), "a time twice"),
        (lambda ds: joined(ds, ds, "beta").gillespie.plot("S"), "a label twice"),
        (lambda ds: joined(ds, run(times=[20]), "time").gillespie.extinction(), "different runs"),
        (lambda ds: ds.mean("beta").gillespie.extinction(), "arithmetic"),
        (lambda ds: ds.drop_attrs().gillespie["I"], "axes in its attributes"),
        (lambda ds: ds.where(major(ds))[["counts"]].gillespie.extinction("I"), "has lost"),
    ],
)
def test_what_cannot_be_analysed_names_its_cause(store, call, message):
    with pytest.raises(gd.Error, match=message):
        call(gd.open(store))


def test_firings_have_no_extinction():
    ds = run(record=["infection"], sweep=None)
    with pytest.raises(gd.Error, match="infection is a reaction"):
        ds.gillespie.extinction("infection")
    with pytest.raises(gd.Error, match="select the later times"):
        ds.gillespie.first_passage("infection", total=True, at_most=0)
    later = ds.isel(time=slice(1, None))
    quiet = np.logical_or.accumulate(later.firings.values.sum(-1) == 0, -1).mean(0)
    result = later.gillespie.first_passage("infection", total=True, at_most=0)
    np.testing.assert_allclose(result["probability"], quiet)
