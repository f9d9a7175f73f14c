"""`Runnable`: the one `run` of ensembles, filters and fits, into memory or into a store."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Generic

from gillespie_dask.arguments import whole
from gillespie_dask.model.display import ShownAsCard
from gillespie_dask.runs.create import create_or_extend
from gillespie_dask.runs.store import J, dataset_of, resumable
from gillespie_dask.runs.verdict import warned_of
from gillespie_dask.scheduling.placement import runner_for
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.locations import Location, Options, files_at
from gillespie_dask.storage.manifest import Manifest

if TYPE_CHECKING:
    import xarray as xr


class Runnable(ShownAsCard, Generic[J]):
    """A public object that says what to compute. Its `run` says only where and how."""

    def run(
        self,
        store: Location | None = None,
        *,
        client: Any = None,
        workers: int | None = None,
        engine: str = "auto",
        shard_size: int | None = None,
        storage_options: Options = None,
        progress: bool | None = None,
    ) -> "xr.Dataset":
        """Compute the results, in memory or into a store, on this machine or on a cluster.

        No argument changes a number in the results, except as `engine` says. Without a store,
        results that would not fit in memory are refused before the run begins.

        Args:
            store: The folder or URL of a Zarr store. By default the results are kept in memory. If
                the store already holds this same job, only what it lacks is computed.
            client: A Dask `Client`, a cluster or a scheduler's address. By default it is the active
                client, and if there is none, the work is done on this machine.
            workers: How many threads to use when there is no client; by default one for each core.
            engine: "compiled" runs machine code, and "numpy" is slower but can call Python
                functions. "auto" chooses "compiled" unless the model has Python callables. On a
                model with variables the two agree only to the tolerance, so its store keeps the
                engine that it began with.
            shard_size: The number of replicates in a shard, which is the block of a store that one
                task computes. By default it follows from a short trial and from the size of the
                cluster, and needs no tuning. A store keeps the size that it began with. A fit and
                a maximum take none.
            storage_options: Options for fsspec, such as `endpoint_url`, if the store is at a URL.
                They are never stored.
            progress: Whether to show a progress bar; by default only in a terminal or a notebook.

        Returns:
            The results as an xarray Dataset, which is read lazily if it is in a store.

        Example:
            >>> decay = gd.Model(species={"A": 5}, reactions={"decay": "A -> 0 @ 0.5 * A"})
            >>> ensemble = gd.Ensemble(decay, times=[0, 1], replicates=4, seed=1)
            >>> ensemble.run(workers=1)["counts"].shape
            (4, 2, 1)
        """
        shard_size = self._checked_shard_size(shard_size)
        if store is not None:
            files = files_at(store, storage_options)
            manifest = fill_store(self, files, client, workers, engine, shard_size, progress)
            job = self._job(engine)
            dataset = dataset_of(files, manifest, type(job), job.sizes[-1], self._known_model())
            if self._is_answered_by(dataset):
                return dataset
        dataset = self._in_memory(self._job(engine), client, workers, shard_size, progress)
        return warned_of(dataset, stacklevel=2)

    @abstractmethod
    def _job(self, engine: str) -> J:
        """Return the job that is asked for."""

    @abstractmethod
    def _in_memory(
        self,
        job: J,
        client: Any,
        workers: int | None,
        shard_size: int | None,
        progress: bool | None,
    ) -> "xr.Dataset":
        """Compute the job with no store, and return what users get."""

    @abstractmethod
    def _keep_defaults_of(self, stored: J) -> None:
        """Keep the seed and the method that were taken from a store's job, for later runs."""

    @abstractmethod
    def _known_model(self) -> Any:
        """Return what `model=` would be for its store, which lacks any callables."""

    def _checked_shard_size(self, shard_size: int | None) -> int | None:
        return None if shard_size is None else whole(shard_size, "shard_size", 1)

    def _is_answered_by(self, stored: "xr.Dataset") -> bool:
        """Tell whether a store's results are those asked for. If not, they are made in memory."""
        return True


def fill_store(
    asked: Runnable[J],
    files: Files,
    client: Any,
    workers: int | None,
    engine: str,
    shard_size: int | None,
    progress: bool | None,
) -> Manifest:
    """Do what `run` does, short of opening the results, which takes the slow import of xarray."""
    job = asked._job(engine)
    with runner_for(client, workers) as runner, resumable(files):
        store = create_or_extend(files, job, runner, shard_size)
        asked._keep_defaults_of(store.job)
        store.fill(runner, job.sizes[-1], progress)
    return store.manifest
