"""Plain `xarray.open_zarr` reads a lost chunk as a fill value, which must not become a figure."""

import shutil

import pytest
import xarray as xr

import gillespie_dask as gd

MODEL = gd.Model(
    species={"X": 3},
    definitions={"half": "X / 2", "one": "X / X"},
    reactions={"death": "X -> 0 @ X"},
)


@pytest.fixture(scope="module", params=[None, 2], ids=["whole", "cut short"])
def sound(request, tmp_path_factory):
    store = tmp_path_factory.mktemp("lost") / "s.zarr"
    options = {"record": ["X", "half"], "peaks": ["X"], "max_events": request.param}
    ensemble = gd.Ensemble(MODEL, times=[0, 0.5, 1], replicates=8, seed=1, **options)
    ensemble.run(store, engine="numpy", shard_size=4)
    return store


@pytest.mark.parametrize(
    ("chunk", "call"),
    [
        ("termination/c.1", lambda r: r.extinction()),
        ("termination/c.1", lambda r: r.summary("termination")),
        ("end_time/c.1", lambda r: r.extinction()),
        ("end_time/c.1", lambda r: r.summary("end_time")),
        ("counts/c.1.0.0", lambda r: r.extinction("X")),
        ("counts/c.1.0.0", lambda r: r.distribution("X")),
        ("counts/c.1.0.0", lambda r: r.total("X").compute()),
        ("derived/c.1.0.0", lambda r: r.summary("half")),
        ("derived/c.1.0.0", lambda r: r.first_passage("half", at_most=1, recompute=False)),
        ("peak/c.1.0", lambda r: r.distribution("peak(X)")),
        ("time/c.0", lambda r: r.summary("X")),
    ],
)
def test_a_lost_chunk_is_an_error(sound, tmp_path, chunk, call):
    store = shutil.copytree(sound, tmp_path / "s")
    xr.testing.assert_equal(call(xr.open_zarr(store).gillespie), call(gd.open(store).gillespie))
    (store / chunk).unlink()
    loaded = xr.open_zarr(store, chunks=None)
    for ds in (xr.open_zarr(store), loaded.where(loaded.replicate > 0)):
        with pytest.raises(gd.Error, match="missing"):
            call(ds.gillespie)


def test_a_lost_count_in_a_users_own_array_is_an_error(sound, tmp_path):
    store = shutil.copytree(sound, tmp_path / "s")
    (store / "counts/c.1.0.0").unlink()
    ds = xr.open_zarr(store)
    with pytest.raises(gd.Error, match="missing"):
        ds.gillespie.extinction(ds.counts.sel(species="X"))


def test_a_definition_without_a_value_is_no_lost_chunk(tmp_path):
    ensemble = gd.Ensemble(MODEL, times=[2], replicates=20, seed=1, record=["X", "one"])
    ds = ensemble.run(tmp_path, engine="numpy")
    assert 0 < ds.gillespie.summary("one")["replicates"] == (ds.counts > 0).sum() < 20
