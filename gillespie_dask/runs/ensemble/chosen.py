"""`ChosenPaths`: a job that computes any of an ensemble's paths again."""

from collections.abc import Sequence

from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.start.banks import Positions
from gillespie_dask.runs.ensemble.job import EnsembleJob
from gillespie_dask.runs.ensemble.simulation import empty_arrays
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Checkpoint, Ints


class ChosenPaths(EnsembleJob):
    """Its rows are the paths at these positions along the swept dims and the replicate."""

    def __init__(self, spec: Spec, chosen: Positions) -> None:
        super().__init__(spec, "auto")
        self._chosen = chosen

    def __reduce__(self) -> tuple[type, tuple[Spec, Positions]]:
        return type(self), (self.spec, self._chosen)

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self._chosen[-1]),)

    def empty(self, rows: int) -> Arrays:
        return empty_arrays(self.spec, rows, with_states=False)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        (rows,) = positions
        super().compute([along[rows] for along in self._chosen], out, checkpoint)

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        self.compute(positions, self.empty(len(positions[0])), checkpoint)

    def describe(self, position: tuple[int, ...]) -> str:
        return self.spec.describe(tuple(int(along[position]) for along in self._chosen))
