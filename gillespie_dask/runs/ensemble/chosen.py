"""`ChosenPaths`: a job that computes any of an ensemble's paths again."""

from collections.abc import Sequence
from dataclasses import replace

from gillespie_dask.problem.options import Recorded
from gillespie_dask.problem.results.report_intervals import report_intervals
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.start.banks import Positions
from gillespie_dask.runs.ensemble.job import EnsembleJob
from gillespie_dask.runs.ensemble.simulation import empty_arrays
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Checkpoint, Ints


def outputs_cut_steps(spec: Spec) -> bool:
    """Return True if an output time, or the beginning of a report, lies within a binomial step."""
    if spec.grid is None:
        return False
    stops = report_intervals(spec).stops if spec.options.recorded.observation else spec.times
    return bool((spec.grid.position(stops) % 1).any())


def recording(spec: Spec, recorded: Recorded) -> Spec:
    """Return the same paths with other outputs. Reports stay if the paths depend on them."""
    if outputs_cut_steps(spec):
        recorded = recorded._replace(observation=spec.options.recorded.observation)
    return replace(spec, options=spec.options._replace(recorded=recorded))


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
