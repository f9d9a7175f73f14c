"""Results with many nodes and few replicates in a chunk."""

import shutil
import tempfile
import tracemalloc
from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from dask.utils import key_split
from distributed import Client

import gillespie_dask as gd
from gillespie_dask.analysis import blocks
from gillespie_dask.analysis.statistics import summary
from gillespie_dask.runs.ensemble import variables
from gillespie_dask.storage.local import LocalFiles

NODES, TIMES, REPLICATES = 300, 6, 11


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    model = gd.Model(
        axes={"node": NODES},
        species={"I[node]": "poisson(node + 1)"},
        events={"thinning[node]": {"every": 2, "set": {"I[node]": "binomial(I[node], 0.7)"}}},
    )
    path = tmp_path_factory.mktemp("wide") / "nodes.zarr"
    ensemble = gd.Ensemble(model, times=range(TIMES), replicates=REPLICATES, seed=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(variables, "_CHUNK_BYTES", 6 * 4 * NODES * 8)  # it holds four times
        ensemble.run(path, engine="numpy", shard_size=6)
    return path


@pytest.fixture(autouse=True)
def _sort_few_cells(monkeypatch):
    monkeypatch.setattr(summary, "SORT_BYTES", 130 * REPLICATES * 8)
    monkeypatch.setattr(summary, "_MOST_CELLS", 130)


@pytest.fixture
def reads(monkeypatch):
    """How often each chunk of the counts has been read."""
    counted, read = Counter(), LocalFiles.read

    def counting(files, key):
        if key.startswith("counts/c."):
            counted[key] += 1
        return read(files, key)

    monkeypatch.setattr(LocalFiles, "read", counting)
    return counted


def assert_exact(result, values):
    expected = np.nanquantile(values, result["quantile"].values, 0)
    np.testing.assert_array_equal(result["quantiles"], np.moveaxis(expected, 0, -1))
    np.testing.assert_array_equal(result["max"], np.nanmax(values, 0))
    np.testing.assert_allclose(result["mean"], np.nanmean(values, 0), rtol=1e-12)


def summarise_and_count(store, reads):
    ds = gd.open(store)
    result, counts = ds.gillespie.summary("I"), [*reads.values()]
    assert_exact(result, ds.counts.values)
    assert len(counts) == len([*store.glob("counts/c.*")]) == 4
    return set(counts)


def test_a_summary_by_node_reads_each_chunk_once(store, reads):
    assert summarise_and_count(store, reads) == {1}


def test_so_it_does_on_a_cluster_with_no_file_of_the_client(store, reads, monkeypatch):
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, threads_per_worker=1, **local):
        monkeypatch.delattr(tempfile, "TemporaryFile")
        assert summarise_and_count(store, reads) == {1}


def test_on_a_full_disk_it_reads_them_again(store, reads, monkeypatch):
    nearly_full = shutil.disk_usage(store)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    assert min(summarise_and_count(store, reads)) > 1


@pytest.mark.parametrize(
    "call",
    [
        lambda results: results.distribution("I"),
        lambda results: results.first_passage("I", at_most=20),
        lambda results: results.extinction("I", total=False),
    ],
)
def test_other_results_by_node_read_no_chunk_twice(store, reads, call):
    assert call(gd.open(store).gillespie).sizes["node"] == NODES
    assert set(reads.values()) == {1}


@pytest.mark.parametrize("odd", [256, -1, 2**16, 2**32, 2**63 - 1, 0.5, 0.1, np.nan, 1e300])
def test_one_value_that_needs_a_wider_type_is_kept(odd):
    values = np.random.default_rng(1).integers(0, 256, (REPLICATES, NODES)).astype(type(odd))
    values[7, 200] = odd
    array = xr.DataArray(da.from_array(values, (3, NODES)), dims=("replicate", "node"))
    assert_exact(xr.Dataset().gillespie.summary(array, quantiles=[0, 0.5, 1]), values)


@pytest.mark.parametrize(
    "call",
    [
        lambda results, array: results.summary(array),
        lambda results, array: results.distribution(array, bins=np.arange(0, 101, 5)),
    ],
)
def test_the_values_are_never_all_in_memory(call, monkeypatch):
    monkeypatch.setattr(summary, "SORT_BYTES", 2**20)
    monkeypatch.setattr(blocks, "_MERGE_BYTES", 2**20)
    values = da.random.default_rng(1).integers(0, 100, (1000, 6000), chunks=(10, 6000))
    with dask.config.set(num_workers=1):
        # The first call imports and compiles, which also takes memory.
        call(xr.Dataset().gillespie, xr.DataArray(values[:20], dims=("replicate", "node")))
        # Dask remembers task names, and after many tests their table takes megabytes to grow.
        key_split.cache_clear()
        tracemalloc.start()
        call(xr.Dataset().gillespie, xr.DataArray(values, dims=("replicate", "node")))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < values.nbytes / 4


def test_a_sum_can_have_hundreds_of_names(store):
    ds = gd.open(store)
    level = float(ds.gillespie.total("I").sel(time=2).compute().median())
    by_names = ds.gillespie.first_passage(ds.species.values.tolist(), at_most=level)
    xr.testing.assert_equal(by_names, ds.gillespie.first_passage("I", total=True, at_most=level))
    assert 0 < by_names["probability"].sel(time=2) < 1
