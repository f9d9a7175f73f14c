"""`gd.open`: a store's results."""

from typing import TYPE_CHECKING

from gillespie_dask.errors import StoreError
from gillespie_dask.runs.dataset import dataset_of
from gillespie_dask.storage.commit import ROOT_KEY
from gillespie_dask.storage.locations import Location, Options, files_at
from gillespie_dask.stores.kinds import identify_for_reading

if TYPE_CHECKING:
    import xarray as xr


def open_store(
    store: Location, *, partial: bool = False, storage_options: Options = None
) -> "xr.Dataset":
    """A store's results, lazily. Reading a lost or damaged chunk raises an error.

    An unfinished store is refused, unless `partial` asks for the replicates that it shows so far.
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
