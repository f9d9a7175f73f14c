import statistics
import tracemalloc
from fractions import Fraction

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client

import gillespie_dask as gd
from gillespie_dask.analysis import blocks
from gillespie_dask.analysis.statistics import summary
from gillespie_dask.reducers import histograms

LEVELS = [0, 0.001, 0.025, 1 / 3, 0.5, 0.9, 1]


def summarise(values, rows=700):
    array = xr.DataArray(da.from_array(values, (rows, 2)), dims=("replicate", "cell"))
    return xr.Dataset().gillespie.summary(array, quantiles=LEVELS)


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**13)
    monkeypatch.setattr(histograms, "BINS", 2**10)


def assert_as_numpy(result, values, axis):
    expected = np.moveaxis(np.nanquantile(values, result["quantile"].values, axis), 0, -1)
    np.testing.assert_array_equal(result["quantiles"], expected)
    np.testing.assert_array_equal(result["min"], np.nanmin(values, axis))
    np.testing.assert_array_equal(result["max"], np.nanmax(values, axis))
    known, std = (~np.isnan(values)).sum(axis), np.nanstd(values, axis, ddof=1)
    np.testing.assert_array_equal(result["replicates"], known)
    np.testing.assert_allclose(result["mean"], np.nanmean(values, axis), rtol=1e-12)
    np.testing.assert_allclose(result["std"], std, rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(result["sem"], std / np.sqrt(known), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("name", ["I", "infection", "share", "end_time", "peak_time(I)"])
def test_a_store_summarises_as_numpy_does(ds, either_way, name):
    assert_as_numpy(ds.gillespie.summary(name, quantiles=LEVELS), ds.gillespie[name].values, 1)


def test_totals_are_summed_before_they_are_summarised(ds, either_way):
    totals = ds.gillespie["I"].sum("age").values
    assert_as_numpy(ds.gillespie.summary("I", total="age"), totals, 1)


def test_several_names_lie_along_one_dim_in_the_order_given(ds):
    result = ds.gillespie.summary(["R", "share", "I"], total="age")
    assert result["name"].values.tolist()[:3] == ["R", "share", "I[*,north]"]
    assert_as_numpy(result.sel(name="share"), ds.derived.values.sum(-1), 1)
    assert_as_numpy(result.sel(name="R"), ds.gillespie["R"].values, 1)
    assert ds.gillespie.summary().sizes["name"] == 6 + 6 + 1 + 6 + 2


def test_figures_rest_on_the_replicates_that_are_known(birth_death, either_way):
    ds = birth_death(max_events=6, replicates=600)
    result = ds.gillespie.summary("X")
    assert result["replicates"][0] == 600 > result["replicates"][-1] > 0
    assert_as_numpy(result, ds.gillespie["X"].values, 0)


def test_too_few_replicates_give_no_number(either_way):
    result = summarise(np.array([[np.nan, np.nan], [np.nan, 3.0]]), rows=1)
    np.testing.assert_array_equal(result["replicates"], [0, 1])
    np.testing.assert_array_equal(result["mean"], [np.nan, 3])
    np.testing.assert_array_equal(result["quantiles"][:, 4], [np.nan, 3])
    assert result["std"].isnull().all()


SHAPE = (3001, 3)
AWKWARD = {
    "wide": lambda r: r.integers(0, 2**63, SHAPE),
    "past 2^53": lambda r: 2**62 + r.integers(0, 5000, SHAPE),
    "negative": lambda r: r.integers(-(10**6), 10**6, SHAPE),
    "clusters": lambda r: r.integers(0, 3, SHAPE) * 10**15 + r.integers(0, 50, SHAPE),
    "drifting": lambda r: np.sort(r.integers(0, 10**5, SHAPE), 0),
    "all scales": lambda r: r.choice([-1, 1], SHAPE) * 10 ** r.uniform(-300, 300, SHAPE),
    "ties and zeros": lambda r: r.choice([-1e-300, -0.0, 0.0, 5e-324, 1 / 3, 1e9], SHAPE),
    "neighbours": lambda r: 1 + r.integers(0, 9, SHAPE) * 2.0**-52,
    "gaps": lambda r: np.where(np.indices(SHAPE)[0] < 1500, np.nan, r.normal(size=SHAPE)),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_values_are_exact(either_way, kind):
    values = AWKWARD[kind](np.random.default_rng(1))
    result = summarise(values)
    np.testing.assert_array_equal(result["quantiles"], np.nanquantile(values, LEVELS, 0).T)
    np.testing.assert_array_equal(result["max"], np.nanmax(values, 0))
    exact = [Fraction(value) for value in values[:, 0].tolist() if value == value]
    mean, std = float(statistics.mean(exact)), statistics.stdev(exact)
    assert result["std"][0] == pytest.approx(std, rel=1e-12, abs=0)
    assert result["mean"][0] == pytest.approx(mean, rel=2**-52, abs=1e-12 * std)


def test_infinite_values_keep_their_rank(either_way):
    values = np.random.default_rng(2).normal(size=SHAPE)
    values[::4, 0] = np.inf
    result = summarise(values).isel(cell=0)
    assert result["quantiles"].sel(quantile=0.5) == np.median(values[:, 0])
    assert result["quantiles"].sel(quantile=0.9) == result["mean"] == np.inf


def test_many_cells_are_taken_in_tiles(monkeypatch):
    monkeypatch.setattr(summary, "SORT_BYTES", 500)
    monkeypatch.setattr(summary, "_MOST_CELLS", 6)
    values = np.random.default_rng(3).integers(0, 999, (50, 5, 7))
    array = xr.DataArray(values, dims=("replicate", "a", "b")).chunk(replicate=20, a=3)
    assert_as_numpy(xr.Dataset().gillespie.summary(array), values, 0)


@pytest.mark.parametrize("spread", [False, True], ids=["counts", "floats"])
def test_memory_does_not_grow_with_the_replicates(monkeypatch, spread):
    monkeypatch.setattr(summary, "SORT_BYTES", 2**20)
    monkeypatch.setattr(histograms, "BINS", 2**13)

    def noise(replicates):
        shape, chunks = (replicates, 4), (2**15, 4)
        values = da.random.default_rng(1).integers(0, 100, shape, chunks=chunks)
        values += da.random.default_rng(2).random(shape, chunks=chunks) if spread else 0
        return xr.DataArray(values, dims=("replicate", "cell"))

    xr.Dataset().gillespie.summary(noise(2**16))  # compiles
    array = noise(2**21)
    with dask.config.set(num_workers=1):
        tracemalloc.start()
        xr.Dataset().gillespie.summary(array)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < array.nbytes / 4


def test_a_lost_chunk_is_no_number_even_in_plain_xarray(tmp_path):
    model = gd.Model(species={"X": 5}, reactions={"death": "X -> 0 @ X"})
    gd.Ensemble(model, times=[1], replicates=8).run(tmp_path / "s", engine="numpy", shard_size=4)
    (tmp_path / "s/counts/c.1.0.0").unlink()
    for reopen in (gd.open, xr.open_zarr):
        with pytest.raises(gd.Error, match="missing"):
            reopen(tmp_path / "s").gillespie.summary()


def test_an_active_client_does_the_work(ds, monkeypatch):
    monkeypatch.setattr(summary, "SORT_BYTES", 0)
    calls = [
        lambda ds: ds.gillespie.summary("share"),
        lambda ds: ds.gillespie.distribution("I", total=True),
        lambda ds: ds.gillespie.extinction("I"),
    ]
    ds = ds.isel(beta=0)
    expected, loaded = [call(ds) for call in calls], ds.compute()
    in_memory = calls[0](loaded)
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=2, **local) as client:
        for call, result in zip(calls, expected, strict=True):
            before = client.cluster.scheduler.n_tasks
            xr.testing.assert_identical(call(ds), result)
            assert client.cluster.scheduler.n_tasks > before
        xr.testing.assert_identical(calls[0](ds[["derived"]].persist()), expected[0])
        before = client.cluster.scheduler.n_tasks
        xr.testing.assert_identical(calls[0](loaded), in_memory)
        assert client.cluster.scheduler.n_tasks == before
