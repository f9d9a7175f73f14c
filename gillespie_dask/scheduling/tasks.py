"""The tasks that compute a shard of a job: into memory, or into a store."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from gillespie_dask.scheduling.job import Arrays, Computation, Job
from gillespie_dask.storage.commit import ShardFiles
from gillespie_dask.storage.grid import Grid, Shard
from gillespie_dask.typedefs import Checkpoint


@dataclass(repr=False)
class ComputeShard:
    """The task that returns a shard's results. Given the whole job's arrays, it fills those."""

    verb: ClassVar[str] = "simulate"
    job: Computation
    grid: Grid
    into: Arrays | None = None

    def probe(self) -> Checkpoint:
        return self.job.probe()

    def __call__(self, shard: Shard, checkpoint: Checkpoint) -> Arrays:
        if self.into is None:
            out = self.job.empty(self.grid.rows(shard))
        else:
            rows = slice(*self.grid.span(shard))
            out = {name: array[rows] for name, array in self.into.items()}
        self.job.compute(self.grid.positions(shard), out, checkpoint)
        return out


@dataclass(repr=False)
class WriteShard:
    """The task that computes a shard and writes it to a store."""

    verb: ClassVar[str] = "simulate"
    job: Job
    shards: ShardFiles

    def probe(self) -> Checkpoint:
        return partial(check_all, self.job.probe(), self.shards.check_identity)

    def __call__(self, shard: Shard, checkpoint: Checkpoint) -> None:
        grid = self.shards.grid
        out = self.job.empty(grid.rows(shard))
        self.job.compute(grid.positions(shard), out, checkpoint)
        self.shards.write(shard, out)


def check_all(*checks: Checkpoint) -> None:
    """Run each check. With `partial`, this makes one check that can be pickled of several."""
    for check in checks:
        check()
