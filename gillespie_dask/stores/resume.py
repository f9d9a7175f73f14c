"""`gd.resume`: finishes a store from what it holds."""

from typing import TYPE_CHECKING, Any

from gillespie_dask.model.model import Model
from gillespie_dask.runs.store import Store, dataset_of, load_store, resumable
from gillespie_dask.scheduling.job import Job
from gillespie_dask.scheduling.placement import runner_for
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.locations import Location, Options, files_at
from gillespie_dask.stores.kinds import identify

if TYPE_CHECKING:
    import xarray as xr


def resume(
    store: Location,
    *,
    model: Model | None = None,
    client: Any = None,
    workers: int | None = None,
    engine: str = "auto",
    storage_options: Options = None,
    progress: bool | None = None,
) -> "xr.Dataset":
    """Finish the run in a store, and return its results as a Dataset.

    The store holds the job, so you need not give its arguments again. Only what the store lacks is
    computed.

    Args:
        store: The folder or URL of the store.
        model: The store's model. Give it only if it has Python callables, which a store cannot
            hold.
        client, workers, engine, storage_options, progress: As for `Ensemble.run`.

    Example:
        >>> model = gd.Model(species={"A": 5}, reactions={"decay": "A -> 0 @ 0.5 * A"})
        >>> _ = gd.Ensemble(model, times=[0, 1], replicates=4, seed=1).run("decay.zarr")
        >>> gd.resume("decay.zarr").sizes["replicate"]  # nothing was left to compute
        4
    """
    files = files_at(store, storage_options)
    finished = finish(files, model, client, workers, engine, progress)
    return dataset_of(files, finished.manifest, type(finished.job), finished.grid.sizes[-1], model)


def finish(
    files: Files,
    model: Model | None,
    client: Any,
    workers: int | None,
    engine: str,
    progress: bool | None,
) -> Store[Job]:
    """Compute what a store lacks, without opening its results, since xarray is slow to import."""
    with runner_for(client, workers) as runner, resumable(files):
        store = load_store(files, *identify(files), model, engine)
        store.check_callables()
        store.fill(runner, store.grid.sizes[-1], progress)
    return store
