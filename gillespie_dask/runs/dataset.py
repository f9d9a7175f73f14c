"""A store's public arrays as the dataset that users get."""

from typing import TYPE_CHECKING

from gillespie_dask.model.model import Model
from gillespie_dask.scheduling.job import InStore, Job
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.manifest import Manifest

if TYPE_CHECKING:
    import xarray as xr


def dataset_of(
    files: Files, manifest: Manifest, kind: type[Job], replicates: int, model: Model | None = None
) -> "xr.Dataset":
    """Return a store's first `replicates` as a dataset. A summary covers all that are finished."""
    first_id = kind.outline(manifest.options).first_id
    arrays = kind.store_type.arrays_in(files, manifest, replicates, first_id)
    return kind.present(arrays, InStore(files, manifest, model))
