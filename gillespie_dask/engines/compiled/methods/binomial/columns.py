"""The columns of a step, with a number for each lane.

A loop over a column goes by whole vectors, and what it leaves beyond the last lane is never used.
"""

from gillespie_dask.jit.units import inline
from gillespie_dask.jit.vectors import WIDTH, Columns

MOST_LANES = 256
FEWEST_LANES = 4  # that are worth drawing in vectors
# Where each column starts, in one array of CELLS numbers.
# fmt: off
(
    LENGTH,  # of the step
    THERE,  # the position on the grid at which it ends
    END,  # the same as a time
    NEXT_END,  # of a whole step after that
    LIMIT,  # the time at which the path next needs anything but a step
    LAST_ACTIVE,  # as in `States`, during a march
    ACTIVITY,  # the sum of all propensities, or NaN if one is invalid
    PRESENT,  # the count of the species at hand when the step began
    TOTAL,  # of the propensities that use it up
    EXPOSURE,  # their hazard times the step's length, where that is known exactly
    EXPECTED,  # the propensity of the reaction at hand, times the step's length
    FIRED,  # its firings
    EXPECTED_SO_FAR,  # by that reaction and the species' earlier ones
    ARGUMENTS, _, _, _,  # of one of an event's draws
    NOISE, _, _,  # scratch, for noise.py
    TRIALS, CHANCE,  # see counts.py
    FLOWS, _, _, _, _, _,  # scratch, for flows.py
    CELLS,
) = range(0, 29 * MOST_LANES, MOST_LANES)
# The same for the columns in single precision, in `Rough.cells`.
(
    ROUGH_PRESENT,
    SCALE,  # takes EXPECTED to the chance that one of those present leaves by that reaction
    LOSS,  # the share of all that is EXPECTED which does not fire, since the count falls
    CLAIMED,  # the chance to leave by the species' earlier reactions
    SHARE, MEAN, UNIFORM,  # the arguments of that reaction's quantile
    EXCESS,  # of MEAN over EXPECTED, which is known more precisely than MEAN itself
    EXCESS_ERROR,  # a bound on its error
    NORMAL,  # the standard normal's quantile
    MASS,  # the probability of 0
    FOUND,  # the quantile, or NaN if it is not known yet
    ROUGH_CELLS,
) = range(0, 13 * MOST_LANES, MOST_LANES)
# fmt: on


@inline
def as_vectors(array: Columns) -> Columns:
    """Return an array of floats, to be read and written by vectors."""
    return array


@inline
def fill_column(array: Columns, start: int, number: float, count: int) -> None:
    """Set the column that begins at `start` to a number, in the first `count` lanes."""
    for n in range(0, count, WIDTH):
        array[start + n] = number


@inline
def copy_column(
    target: Columns, start: int, source: Columns, source_start: int, count: int
) -> None:
    """Copy a column of `source` to one of `target`."""
    for n in range(0, count, WIDTH):
        target[start + n] = source[source_start + n]


@inline
def add_column(
    target: Columns, start: int, factor: float, source: Columns, source_start: int, count: int
) -> None:
    """Add `factor` times a column of `source` to a column of `target`."""
    for n in range(0, count, WIDTH):
        target[start + n] = target[start + n] + factor * source[source_start + n]
