"""`SearchStore`: the client takes searches through their rounds, and writes each as a shard."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

from gillespie_dask.inference.estimators.rounds import SavedStates
from gillespie_dask.runs.store import SAMPLE_PER_SHARD, Finished, Store
from gillespie_dask.scheduling.job import Staged
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.scheduling.threads import Threads
from gillespie_dask.storage.commit import Publisher
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.grid import Grid, Shard
from gillespie_dask.storage.manifest import Manifest


class SearchStore(Store[Staged]):
    """The store of any estimator. A subclass says how a saved state is shown."""

    @staticmethod
    @abstractmethod
    def describe_saved(number: int, saved: bytes | None) -> str:
        """Return a line that tells how far a search has got. None is one that has not begun."""

    @classmethod
    def finished_in(cls, files: Files, manifest: Manifest) -> Finished:
        states = SavedStates(files, manifest.uuid)
        numbers = range(manifest.grid.sizes[-1])
        lines = tuple(cls.describe_saved(number, states.load(number)) for number in numbers)
        return super().finished_in(files, manifest)._replace(stages=lines)

    def recompute(self, runner: Runner, shards: list[Shard]) -> None:
        """A saved state gives its shard again at no cost, unless it is itself wrong."""
        for (number,) in shards:
            if self.job.recheck_saved(self.shards, number, samples=None):
                SavedStates(self.files, self.manifest.uuid).forget(number)
        super().recompute(runner, shards)

    def mismatch(self, shard: Shard, rows: int = SAMPLE_PER_SHARD) -> str | None:
        return self.job.recheck(self.read(shard), shard[0], rows)

    def _spot_checks(self) -> Iterator[str | None]:
        yield from super()._spot_checks()
        for number, is_finished in enumerate(self.ledger.lengths):
            if not is_finished:
                yield self.job.recheck_saved(self.shards, number, SAMPLE_PER_SHARD)

    def _compute(
        self, runner: Runner, shards: Iterable[Shard], wanted: Grid, progress: bool | None
    ) -> None:
        Publisher(self.shards, self.schema).publish(self.ledger.prefix)  # so that it can be opened
        shards = list(shards)
        self.job.run_stages([number for (number,) in shards], self.shards, runner, progress)
        super()._compute(Threads(1), shards, wanted, progress=False)
