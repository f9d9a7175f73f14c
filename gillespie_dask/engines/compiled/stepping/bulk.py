"""What steps and leaps share: keyed draws, and firing many reactions at once.

Firings change `path.counts` at once, and `path.values` only when they are *published*, so all that
is worked out in between sees the state before them.
"""

from numpy import int64, uint64

from gillespie_dask.distributions.streams import SPLIT_FIRST, SPLIT_SECOND, SPLIT_STEP
from gillespie_dask.engines.compiled.stepping.changes import follow_count
from gillespie_dask.engines.compiled.stepping.recording import count_firings, fail, note, set_time
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import inline
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import A_STEP
from gillespie_dask.problem.rules import MOST_IN_STEPS


@inline
def mixed(word: Word) -> Word:
    word = (word ^ word >> uint64(30)) * SPLIT_FIRST
    word = (word ^ word >> uint64(27)) * SPLIT_SECOND
    return word ^ word >> uint64(31)


@inline
def keyed_word(base: Word, key: int) -> Word:
    return mixed(base + uint64(key) * SPLIT_STEP)


@inline
def keyed_uniform(base: Word, key: int) -> float:
    """Strictly between 0 and 1."""
    return (float(int64(keyed_word(base, key) >> uint64(12))) + 0.5) * 2.0**-52


@inline
def count_reaction(job: Job, path: Path, index: int, firings: int) -> None:
    path.event_count += firings
    count_firings(job, path, job.tables.channels[index].firing_column, firings)


@inline
def publish(job: Job, path: Path, time: float) -> None:
    tables, counts, values = job.tables, path.counts, path.values
    path.clock = path.last_active = time
    set_time(tables, path, time)
    is_logged, all_bits = job.log_capacity != NONE, 0
    if is_logged:
        note(job, path, A_STEP, NONE, 0)
    for species in range(tables.species_count):
        count = counts[species]
        if is_logged | tables.is_observed[species] and count != values[species]:
            note(job, path, A_STEP, species, count - int(values[species]))
            follow_count(tables, path, species, count - int(values[species]))
        values[species], all_bits = count, all_bits | count
    if not 0 <= all_bits < MOST_IN_STEPS:
        fail(job, path, Kind.TOO_MANY, 0, 0.0)


@inline
def check_counts(job: Job, path: Path) -> None:
    """Fail if a count, at the start or after an event, is too large for a float to hold."""
    for species in range(job.tables.species_count):
        if path.counts[species] >= MOST_IN_STEPS:
            fail(job, path, Kind.TOO_MANY, 0, 0.0)
