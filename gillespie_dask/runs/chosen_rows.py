"""`ChosenRows`: computes any rows of another job again."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gillespie_dask.scheduling.job import Arrays, Batching, Computation
from gillespie_dask.typedefs import Checkpoint, Ints


class ChosenRows(NamedTuple):
    """A job with a single dim, whose rows are those of `job` at the `chosen` positions."""

    job: Computation
    chosen: Sequence[Ints]  # for each of the job's dims, a place for each row

    @classmethod
    def crossing(cls, job: Computation, places: Sequence[Ints]) -> Self:
        """Choose every combination of some places along each dim, in row-major order."""
        return cls(job, [along.ravel() for along in np.meshgrid(*places, indexing="ij")])

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.chosen[-1]),)

    @property
    def batching(self) -> Batching:
        return self.job.batching

    def empty(self, rows: int) -> Arrays:
        return self.job.empty(rows)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        self.job.compute(self._in_job(positions), out, checkpoint)

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        self.job.pilot(self._in_job(positions), checkpoint)

    def probe(self) -> Checkpoint:
        return self.job.probe()

    def _in_job(self, positions: Sequence[Ints]) -> list[Ints]:
        (rows,) = positions
        return [along[rows] for along in self.chosen]
