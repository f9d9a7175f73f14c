"""What steps and leaps share: keyed draws, firing many reactions at once, and the grid.

Firings change `path.counts` at once, and `path.values` only when they are *published*, so all that
is worked out in between sees the state before them.
"""

import numpy as np
from numpy import int64, uint64

from gillespie_dask.distributions.streams import SPLIT_FIRST, SPLIT_SECOND, SPLIT_STEP
from gillespie_dask.engines.compiled.stepping.changes import follow_count
from gillespie_dask.engines.compiled.stepping.recording import count_firings, fail, note, set_time
from gillespie_dask.engines.compiled.structures import Grid, Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import inline
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import A_STEP
from gillespie_dask.problem.rules import GRID_ROUNDING, MOST_IN_STEPS, ON_GRID


@inline
def mixed(word: Word) -> Word:
    """Return a word with its bits scrambled, as by SplitMix64."""
    word = (word ^ word >> uint64(30)) * SPLIT_FIRST
    word = (word ^ word >> uint64(27)) * SPLIT_SECOND
    return word ^ word >> uint64(31)


@inline
def keyed_word(base: Word, key: int) -> Word:
    """Return the random word that belongs to a key. It does not depend on any other draw."""
    return mixed(base + uint64(key) * SPLIT_STEP)


@inline
def keyed_uniform(base: Word, key: int) -> float:
    """Return the uniform draw that belongs to a key. It lies strictly between 0 and 1."""
    return (float(int64(keyed_word(base, key) >> uint64(12))) + 0.5) * 2.0**-52


@inline
def count_reaction(launch: Launch, path: Path, index: int, firings: int) -> None:
    """Add a channel's firings to the path's count of events, and to its outputs."""
    path.event_count += firings
    count_firings(launch, path, launch.tables.channels[index].firing_column, firings)


@inline
def publish(launch: Launch, path: Path, time: float) -> None:
    """Move the clock to `time`, and copy the counts to the slots that programs read."""
    tables = launch.tables
    counts = path.counts
    values = path.values
    path.clock = path.last_active = time
    set_time(tables, path, time)
    is_logged = launch.log_capacity != NONE
    all_bits = 0
    if is_logged:
        note(launch, path, A_STEP, NONE, 0)
    for species in range(tables.species_count):
        count = counts[species]
        if is_logged | tables.is_observed[species] and count != values[species]:
            note(launch, path, A_STEP, species, count - int(values[species]))
            follow_count(tables, path, species, count - int(values[species]))
        values[species] = count
        all_bits |= count
    if not 0 <= all_bits < MOST_IN_STEPS:
        fail(launch, path, Kind.TOO_MANY, 0, 0.0)


@inline
def check_counts(launch: Launch, path: Path) -> None:
    """Fail if a count, at the start or after an event, is too large for a float to hold."""
    for species in range(launch.tables.species_count):
        if path.counts[species] >= MOST_IN_STEPS:
            fail(launch, path, Kind.TOO_MANY, 0, 0.0)


@inline
def position_of(grid: Grid, time: float) -> float:
    """Return a time in steps from the grid's origin. One near a grid point is put on it."""
    steps = (time - grid.origin) * grid.per_unit
    nearest: float = np.rint(steps) + 0.0
    slack = ON_GRID + abs(time) * grid.per_unit * GRID_ROUNDING
    return nearest if abs(steps - nearest) <= slack else steps


@inline
def time_at(grid: Grid, position: float) -> float:
    """Return the time at a position on the grid of binomial steps."""
    return float(grid.origin + position * grid.numerator / grid.denominator)
