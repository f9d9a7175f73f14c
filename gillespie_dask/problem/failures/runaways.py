"""The faults that only show a path to have run away, for which a fit's filters drop a particle.

Any other fault is one of the model or of a prior, and stays an error.
"""

from gillespie_dask.problem.failures.faults import Kind

_TOO_MUCH_WORK = (
    Kind.RUNAWAY,
    Kind.LEAPS,
    Kind.ARRIVALS,
    Kind.SWITCHING,
    Kind.QUEUE_FULL,
    Kind.STEPS,
)
_TOO_MUCH_FOR_A_FLOAT = (Kind.STALLED, Kind.TOTAL, Kind.TOO_MANY, Kind.STUCK, Kind.FADED)

# The two masks below have a bit for each kind of fault that they hold.
RUNAWAY_KINDS = sum(1 << kind for kind in _TOO_MUCH_WORK + _TOO_MUCH_FOR_A_FLOAT)
# These are runaways if their value is too large for a count, but finite, unlike a division by 0.
KINDS_WITH_A_COUNT = 1 << Kind.ASSIGNMENT | 1 << Kind.NUMBER
HUGE_VALUE = 2.0**53
# An infinite rate of a flow has overflowed. So has an invalid observation with an argument from
# HUGE_VALUE on, if the model has variables.
# A count that would go out of range has overflowed if there is one as large as this.
HUGE_COUNT = 2**62
