"""Changes what an ensemble records without changing its paths."""

from dataclasses import replace

from gillespie_dask.problem.options import Recorded
from gillespie_dask.problem.results.report_intervals import report_intervals
from gillespie_dask.problem.spec import Spec


def outputs_cut_steps(spec: Spec) -> bool:
    """Return True if an output time, or the beginning of a report, lies within a binomial step."""
    if spec.grid is None:
        return False
    halts = report_intervals(spec).halts if spec.options.recorded.observation else spec.times
    return bool((spec.grid.position(halts) % 1).any())


def recording(spec: Spec, recorded: Recorded) -> Spec:
    """Return the same paths with other outputs. Reports stay if the paths depend on them."""
    if outputs_cut_steps(spec):
        recorded = recorded._replace(observation=spec.options.recorded.observation)
    return replace(spec, options=spec.options._replace(recorded=recorded))
