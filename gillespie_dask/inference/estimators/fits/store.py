"""`FitStore`: the client takes the chains through their stages, and then writes each as a shard."""

from collections.abc import Iterable, Iterator

from gillespie_dask.inference.estimators.fits.stages import ChainFiles, where
from gillespie_dask.runs.store import SAMPLE_PER_SHARD, Finished, Store
from gillespie_dask.scheduling.job import Staged
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.scheduling.threads import Threads
from gillespie_dask.storage.commit import Publisher
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.grid import Grid, Shard
from gillespie_dask.storage.manifest import Manifest


class FitStore(Store[Staged]):
    @classmethod
    def finished_in(cls, files: Files, manifest: Manifest) -> Finished:
        chains = map(ChainFiles(files, manifest.uuid).load, range(manifest.grid.sizes[-1]))
        lines = (f"chain {n}: {where(own) if own else 'not begun'}" for n, own in enumerate(chains))
        return super().finished_in(files, manifest)._replace(stages=tuple(lines))

    def recompute(self, runner: Runner, shards: list[Shard]) -> None:
        """A saved chain gives its shard again at no cost, unless it is itself wrong."""
        for (chain,) in shards:
            if self.job.recheck_saved(self.shards, chain, samples=None):
                ChainFiles(self.files, self.manifest.uuid).forget(chain)
        super().recompute(runner, shards)

    def mismatch(self, shard: Shard, rows: int = SAMPLE_PER_SHARD) -> str | None:
        return self.job.recheck(self.read(shard), shard[0], rows)

    def _spot_checks(self) -> Iterator[str | None]:
        yield from super()._spot_checks()
        for chain, is_finished in enumerate(self.ledger.lengths):
            if not is_finished:
                yield self.job.recheck_saved(self.shards, chain, SAMPLE_PER_SHARD)

    def _compute(
        self, runner: Runner, shards: Iterable[Shard], wanted: Grid, progress: bool | None
    ) -> None:
        Publisher(self.shards, self.schema).publish(self.ledger.prefix)  # so that it can be opened
        shards = list(shards)
        self.job.run_stages([chain for (chain,) in shards], self.shards, runner, progress)
        super()._compute(Threads(1), shards, wanted, progress=False)
