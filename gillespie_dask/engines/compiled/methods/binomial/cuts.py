"""Finds where a condition on time, such as `time % 7 > 5`, cuts a binomial step."""

from numpy import int64, uint64

from gillespie_dask.distributions.streams import SPLIT_STEP
from gillespie_dask.engines.compiled.methods.binomial.structures import (
    KNOWN_CROSSINGS,
    Crowd,
    Journey,
    StepTables,
)
from gillespie_dask.engines.compiled.stepping.bulk import mixed
from gillespie_dask.engines.compiled.stepping.crossings import first_crossing
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.jit.intrinsics import bits_of
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import export, inline
from gillespie_dask.problem.results.outputs import RUNNING


@inline
def find_crossing(
    launch: Launch, path: Path, journey: Journey, steps: StepTables, crowd: Crowd, end: float
) -> None:
    """Set `path.crossing`, looking as far as `end` if the counts can move it, and else further.

    A search costs as much as dozens of steps. So a path keeps its answer past events that change
    none of the conditions' inputs.
    """
    inputs = _hash_of_inputs(path, steps)
    if path.clock < journey.searched_until and inputs == journey.searched_inputs:
        path.crossing = journey.crossing
    else:
        journey.searched_inputs = inputs
        _search(launch, path, journey, steps, crowd, end)


@export
def _search(
    launch: Launch, path: Path, journey: Journey, steps: StepTables, crowd: Crowd, end: float
) -> None:
    """Find the next crossing. Most paths ask the same, so the crowd remembers the answers."""
    if launch.tables.watched_reads_state:
        until = end
    elif steps.has_timed_events:  # which may come at every step
        until = launch.horizon
    else:
        until = min(launch.change_times[path.next_change], launch.horizon)
    question = mixed(journey.searched_inputs ^ uint64(bits_of(path.clock)))
    question = mixed(question ^ uint64(bits_of(until)))
    known = crowd.crossings[int(int64(question & uint64(KNOWN_CROSSINGS - 1)))]
    if known.question != question:
        path.crossing = first_crossing(launch, path, until)
        if path.status != RUNNING:
            return
        known.question = question
        known.time = path.crossing
    path.crossing = journey.crossing = known.time
    journey.searched_until = min(known.time, until)


@inline
def _hash_of_inputs(path: Path, steps: StepTables) -> Word:
    """Return a hash of the slots, other than time, that decide when a condition changes."""
    word = SPLIT_STEP
    for n in range(steps.crossing_input_count):
        value = path.values[steps.crossing_inputs[n]]
        word = mixed(word ^ uint64(bits_of(value))) + SPLIT_STEP
    return word
