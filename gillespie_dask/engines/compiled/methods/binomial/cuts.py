"""Finds where a condition on time, such as `time % 7 > 5`, cuts a binomial step."""

from numpy import int64, uint64

from gillespie_dask.distributions.streams import SPLIT_STEP
from gillespie_dask.engines.compiled.methods.binomial.structures import (
    KNOWN_CROSSINGS,
    Crowd,
    StepTables,
)
from gillespie_dask.engines.compiled.stepping.bulk import mixed
from gillespie_dask.engines.compiled.stepping.crossings import first_crossing
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.jit.intrinsics import bits_of
from gillespie_dask.jit.units import export
from gillespie_dask.problem.results.outputs import RUNNING


@export
def find_crossing(job: Job, path: Path, steps: StepTables, crowd: Crowd, end: float) -> None:
    """Set `path.crossing`, looking as far as `end` if the counts can move it, and else further.

    A search costs as much as dozens of steps. Most paths ask the same, so answers are remembered.
    """
    if job.tables.watched_reads_state:
        until = end
    elif steps.has_quick_events:  # which pass without asking for a new search
        until = job.horizon
    else:
        until = min(job.change_times[path.next_change], job.horizon)
    question = mixed(uint64(bits_of(path.clock)) + SPLIT_STEP)
    question = mixed(question ^ uint64(bits_of(until)))
    for n in range(steps.crossing_input_count):
        value = path.values[steps.crossing_inputs[n]]
        question = mixed((question + SPLIT_STEP) ^ uint64(bits_of(value)))
    known = crowd.crossings[int(int64(question & uint64(KNOWN_CROSSINGS - 1)))]
    if known.question == question:
        path.crossing = known.time
        return
    path.crossing = first_crossing(job, path, until)
    if path.status == RUNNING:
        known.question = question
        known.time = path.crossing
