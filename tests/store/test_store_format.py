"""A store of format 1 opens and resumes, now and in every later version."""

import json
import shutil

import format_1
import pytest
import xarray as xr
from store_checks import assert_equal, assert_finished, finished_chunks, rewritten, snapshot

import gillespie_dask as gd
from gillespie_dask.runs.ensemble.checking import make_spec
from gillespie_dask.runs.ensemble.variables import make_schema
from gillespie_dask.storage.format_1 import chunks as format_1_chunks
from gillespie_dask.storage.grid import Grid


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(format_1.STORE, tmp_path / "store")


@pytest.fixture(scope="module")
def recorded():
    """All five replicates, as they came out when the store was written."""
    return xr.Dataset.from_dict(json.loads(format_1.STORE.with_suffix(".json").read_text()))


def test_it_opens_whole(store, recorded):
    status = gd.status(store)
    assert (status.published, status.replicates) == (2, 5)
    assert (status.finished_shards, status.shards) == (3, 6)
    assert status.seed == str(2**70 + 1)
    assert recorded.counts.isel(replicate=slice(2)).isnull().any()
    for dataset in (gd.open(store, partial=True), xr.open_zarr(store)):
        assert_equal(dataset, recorded.isel(replicate=slice(2)))
    assert gd.verify(store).faults == ()


def test_analysis_knows_its_stop(store, recorded):
    result = gd.open(store, partial=True).gillespie.first_passage("I", at_least=15)
    stopped = (recorded.termination.isel(replicate=slice(2)) == 3).sum()
    assert result["passed"].isel(time=-1).sum() == stopped > 0


def test_it_resumes(store, recorded, engine):
    kept = finished_chunks(store)
    assert_equal(gd.resume(store, engine=engine), recorded)
    assert_finished(store, recorded)
    assert len(kept) == 3
    assert not rewritten(store, kept)
    assert gd.verify(store, engine=engine).faults == ()


def test_the_call_that_made_it_extends_it(store, recorded):
    extended = format_1.ensemble(8).run(store)
    fresh = format_1.ensemble(8).run()
    assert_equal(extended, fresh.drop_vars("absorbed_at"))
    assert extended.gillespie.extinction().equals(fresh.gillespie.extinction())
    assert_equal(extended.isel(replicate=slice(5)), recorded)


def test_it_replays(store, recorded):
    path = gd.replay(store, replicate=1, at={"beta": 0.5})
    assert path.event_count == recorded.event_count.sel(replicate=1, beta=0.5)


def test_a_newer_format_is_refused(store):
    path = store / "gillespie/zarr.json"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 99'))
    before = snapshot(store)
    for call in (gd.open, gd.status, gd.resume, gd.verify, format_1.ensemble().run):
        with pytest.raises(gd.Error, match="has format 99.*upgrade gillespie_dask"):
            call(store)
    assert snapshot(store) == before


def test_large_shards_are_cut_as_format_1_cuts_them(seir):
    """Chunk shapes are worked out anew on resuming, and the fixture is too small to pin this."""
    spec = make_spec(seir, times=range(10_000), replicates=1000)
    grid = Grid((1000,), (1000,))
    chunks = format_1_chunks(make_schema(spec, grid, {}), grid)
    assert (chunks["counts"], chunks["replicate"]) == ((1000, 2097, 4), (2**18,))


def test_it_is_repaired_and_extended_as_format_1(store, recorded):
    def manifest():
        return json.loads((store / "gillespie/zarr.json").read_text())["attributes"]

    before = manifest()
    for key in ("counts/c.0.0.0.0", "counts/zarr.json", "gamma/c.0"):
        (store / key).unlink()
    assert gd.verify(store, repair=True, engine="numpy").damaged_shards == ((0, 0),)
    extended = format_1.ensemble(8).run(store, engine="numpy")
    assert_equal(extended.isel(replicate=slice(5)), recorded)
    assert (manifest()["format_version"], manifest().keys()) == (1, before.keys())
    assert not (store / "gillespie/arrays").exists()
