"""`gd.open`: a store's results."""

from typing import TYPE_CHECKING

from gillespie_dask.errors import StoreError
from gillespie_dask.runs.store import dataset_of
from gillespie_dask.storage.commit import ROOT_KEY
from gillespie_dask.storage.locations import Location, Options, files_at
from gillespie_dask.stores.kinds import identify_for_reading

if TYPE_CHECKING:
    import xarray as xr


def open_store(
    store: Location, *, partial: bool = False, storage_options: Options = None
) -> "xr.Dataset":
    """Open a store's results lazily. Reading a lost or damaged chunk raises an error.

    Args:
        store: the folder or URL of the store.
        partial: whether to open an unfinished store, with the replicates that it shows so far.
        storage_options: passed to fsspec for a URL.

    Example:
        >>> model = gd.Model(species={"A": 5}, reactions={"decay": "A -> 0 @ 0.5 * A"})
        >>> _ = gd.Ensemble(model, times=[0, 1], replicates=4, seed=1).run("decay.zarr")
        >>> gd.open("decay.zarr").sizes["replicate"]
        4
    """
    files = files_at(store, storage_options)
    manifest, kind, shown = identify_for_reading(files)
    replicates = manifest.grid.sizes[-1]
    if (shown or 0) > replicates:
        raise StoreError(
            f"{ROOT_KEY} is damaged; 'gillespie-dask verify --repair' mends the store {files.name}"
        )
    if shown is None or (shown < replicates and not partial):
        raise StoreError(
            f"the store {files.name} is unfinished: it shows {shown or 0:,} of {replicates:,} "
            f"{kind.outline(manifest.options).row}s. "
            "Finish it with gd.resume or 'gillespie-dask resume'"
            + ("" if shown is None else ", or open it with partial=True")
        )
    return dataset_of(files, manifest, kind, shown)
