"""What the tests of stores and clusters hold a store to."""

import numpy as np
import xarray as xr

import gillespie_dask as gd
from gillespie_dask.reducers.summaries import replicates_in

TIMES = np.arange(5) * 10


def outbreaks(model, replicates=10, **options):
    return gd.Ensemble(model, **{"times": TIMES, "seed": 1, "replicates": replicates} | options)


def without_origin(dataset):
    dataset = dataset.copy()
    dataset.attrs.pop("origin", None)
    return dataset


def assert_identical(one, other):
    """The same in all but the attribute that says where each is kept."""
    xr.testing.assert_identical(without_origin(one), without_origin(other))


def as_stored(dataset):
    """Without the attribute and the variables that `run` and `gd.open` add to those of a store."""
    added = [name for name in dataset.data_vars if name.endswith("_checksum")]
    return without_origin(dataset).drop_vars(added)


def assert_equal(dataset, clean):
    xr.testing.assert_equal(as_stored(dataset).compute(), as_stored(clean))


def shown_by_plain_xarray(store, clean):
    """How many replicates a reader without this package sees. Each must be right."""
    if not (store / "zarr.json").exists():
        return 0
    shown = xr.open_zarr(store, chunks=None).load()
    length = shown.sizes["replicate"]
    assert_equal(shown, clean.isel(replicate=slice(length)))
    return length


def assert_finished(store, clean):
    assert shown_by_plain_xarray(store, clean) == clean.sizes["replicate"]
    assert gd.status(store).complete


def markers(store):
    return sorted(path.name for path in store.glob("gillespie/done/*"))


def snapshot(folder, pattern="**/*"):
    """Changes whenever a file is written, even with the same content."""
    stats = {path: path.stat() for path in folder.glob(pattern) if path.is_file()}
    return {str(p.relative_to(folder)): (s.st_ino, s.st_mtime_ns) for p, s in stats.items()}


def finished_chunks(store):
    """A snapshot of the counts of every shard that has a marker."""
    keys = {f"counts/c.{marker.partition('-')[0]}.0.0" for marker in markers(store)}
    return {key: stat for key, stat in snapshot(store, "counts/c.*").items() if key in keys}


def rewritten(store, before):
    now = snapshot(store)
    return {key for key, stat in before.items() if now.get(key) != stat}


def assert_true_summaries(store, clean):
    """Each array that plain xarray shows is that of `clean(n)`, for the n that it states."""
    if not (store / "zarr.json").exists():
        return set()
    prefixes = set()
    for name, array in xr.open_zarr(store, chunks=None).load().data_vars.items():
        values = array.to_numpy()
        prefixes.add(
            n := replicates_in(values if values.dtype.kind in "if" else values.astype(object))
        )
        if n:
            np.testing.assert_array_equal(values.tolist(), clean(n)[name].values.tolist(), name)
    return prefixes
