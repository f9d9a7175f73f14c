"""The faults that only show a path to have run away, for which a fit's filters drop a particle.

Any other fault is one of the model or of a prior, and stays an error.
"""

from gillespie_dask.problem.failures.faults import Kind

# Each of these has a bit for every kind of fault that it holds.
RUNAWAY_KINDS = sum(
    1 << kind
    for kind in (
        *(
            Kind.RUNAWAY,
            Kind.LEAPS,
            Kind.ARRIVALS,
            Kind.SWITCHING,
            Kind.QUEUE_FULL,
        ),  # too much work
        *(Kind.STALLED, Kind.TOTAL, Kind.TOO_MANY),  # too much for a float
    )
)
# These are runaways if their value is too large for a count, but finite, unlike a division by 0.
KINDS_WITH_A_COUNT = 1 << Kind.ASSIGNMENT | 1 << Kind.NUMBER
HUGE_VALUE = 2.0**53
# A count that would go out of range has overflowed if there is one as large as this.
HUGE_COUNT = 2**62
