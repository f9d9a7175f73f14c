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
    """Open the results in a store, as an xarray Dataset that is read only as it is used.

    Reading a part that is lost or damaged raises an error.

    Args:
        store: The folder or URL of the store.
        partial: Whether to open an unfinished store, with the replicates that are readable so far.
            By default such a store is refused.
        storage_options: Options for fsspec, such as `endpoint_url`, if the store is at a URL.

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
