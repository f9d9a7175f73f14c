"""A result leads back to its run after a save or a pickle, and to nothing else."""

import gc
import json
import pickle
import shutil
import weakref

import pandas as pd
import pytest
import xarray as xr

import gillespie_dask as gd
from gillespie_dask.runs import origin

MODEL = gd.Model(
    species={"X": 5},
    reactions={"birth": "0 -> X @ 4", "death": "X -> 0 @ X"},
    observations={"seen": "poisson(X + 1)"},
)


def ensemble(seed=1):
    return gd.Ensemble(MODEL, times=[1, 2], replicates=6, seed=seed)


def pickled(dataset):
    return pickle.loads(pickle.dumps(dataset.compute()))


@pytest.fixture
def saved(tmp_path):
    def save_and_load(dataset):
        dataset.to_netcdf(tmp_path / "copy.nc")
        origin._opened.clear()  # as in another process
        return xr.load_dataset(tmp_path / "copy.nc")

    return save_and_load


def test_a_copy_of_a_stored_result_finds_its_store(tmp_path, saved):
    ds = ensemble().run(tmp_path / "s.zarr")
    states, passage = ds.gillespie.states(), ds.gillespie.first_passage("X", at_least=7)
    for copy in (saved(ds), pickled(ds)):
        xr.testing.assert_identical(copy.gillespie.states(), states)
        xr.testing.assert_equal(copy.gillespie.first_passage("X", at_least=7), passage)


def test_a_filter_does_too(tmp_path, saved):
    filters = gd.Filter(MODEL, pd.DataFrame({"time": [1], "seen": [5]}), particles=9, seed=1)
    expected = filters.run().gillespie.states()
    for copy in (saved(filters.run(tmp_path / "s.zarr")), pickled(filters.run())):
        xr.testing.assert_identical(copy.gillespie.states(), expected)


def test_a_result_in_memory_lasts_through_a_pickle_but_not_a_save(saved):
    ds = ensemble().run()
    expected = ds.gillespie.states().isel(replicate=[4, 5])
    copy = pickled(pickled(ds))
    xr.testing.assert_equal(copy.where(copy.replicate > 3).gillespie.states(), expected)
    with pytest.raises(gd.Error, match="save the states"):
        saved(ds).gillespie.states()


def test_a_result_with_a_lambda_can_still_be_pickled():
    model = gd.Model(species={"X": 5}, reactions={"death": ("X -> 0", lambda state: state[0])})
    ds = gd.Ensemble(model, times=[1], replicates=2).run()
    with pytest.raises(gd.Error, match="does not lead back"):
        pickled(ds).gillespie.states()


def test_a_mean_does_not_keep_its_run_in_memory():
    ds = ensemble().run()
    spec = weakref.ref(origin.origin_in(ds, "ensemble").spec)
    mean = ds.counts.mean("replicate")
    del ds
    gc.collect()
    assert mean.size
    assert spec() is None


def test_a_moved_or_replaced_store_is_an_error_until_it_is_opened(tmp_path, saved):
    ds = ensemble().run(tmp_path / "s.zarr")
    expected, copy = ds.gillespie.states(), saved(ds)
    shutil.move(tmp_path / "s.zarr", tmp_path / "moved.zarr")
    with pytest.raises(gd.Error, match="no longer at"):
        copy.gillespie.states()
    ensemble(seed=2).run(tmp_path / "s.zarr")
    with pytest.raises(gd.Error, match="deleted, moved or replaced"):
        copy.gillespie.states()
    gd.open(tmp_path / "moved.zarr")
    xr.testing.assert_identical(copy.gillespie.states(), expected)


def test_an_opened_copy_serves_if_the_named_folder_cannot_be_read(tmp_path, saved):
    ds = ensemble().run(tmp_path / "s.zarr").compute()
    expected, copy = ds.gillespie.states(), saved(ds)
    shutil.copytree(tmp_path / "s.zarr", tmp_path / "mine.zarr")
    (tmp_path / "s.zarr" / "gillespie" / "zarr.json").write_text("{")
    with pytest.raises(gd.Error, match="cannot be read"):
        copy.gillespie.states()
    uuid = json.loads(gd.open(tmp_path / "mine.zarr").attrs["origin"])["uuid"]
    others = [
        copy.assign_attrs(origin=json.dumps({"store": f"{tmp_path}/{name}", "uuid": uuid}))
        for name in ("x" * 5000, "\0", "\ud800")
    ]
    for dataset in (ds, copy, *others):
        xr.testing.assert_identical(dataset.gillespie.states(), expected)


def test_a_url_is_only_followed_once_the_user_has_opened_it(saved):
    url, options = "memory://origin-test/s.zarr", {"token": "not-a-real-secret"}
    ds = ensemble().run(url, storage_options=options).compute()
    assert json.loads(ds.attrs["origin"]).keys() == {"store", "uuid"}
    assert b"not-a-real-secret" not in pickle.dumps(ds)
    expected, copy = ds.gillespie.states(), saved(ds)
    with pytest.raises(gd.Error, match="does not connect"):
        copy.gillespie.states()
    gd.open(url, storage_options=options)
    xr.testing.assert_identical(copy.gillespie.states(), expected)


@pytest.mark.parametrize("text", ["", "[]", "{", 7, '{"store": "s.zarr", "uuid": null}'])
def test_a_damaged_origin_is_a_clear_error(saved, text):
    with pytest.raises(gd.Error, match=r"gd\.open"):
        saved(ensemble().run().assign_attrs(origin=text)).gillespie.states()
