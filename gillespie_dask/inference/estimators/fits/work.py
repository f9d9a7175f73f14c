"""The limit on the work of a fit's particles, which keeps a costly corner of a prior cheap.

A particle's *work* is what `max_interval_events` counts. One that passes the limit between two
times of the data, or that overflows, is *dropped*: it gets no weight. So the sampler is exact for
the paths that keep within the limit, and the limit is kept far above the work of those that explain
the data. It is a count, so it is the same on any machine.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Floats, Ints

# A limit is set at this many times the work that is needed, and is raised if it has come too near.
HEADROOM, LEAST_HEADROOM = 4, 2
LEAST_NEED = 256  # less work than this saves no time
# The best draws are this share of all, and any others whose log-likelihood is so near the highest.
_BEST_SHARE, _NEAR_THE_HIGHEST = 0.05, 6.0


class Estimates(NamedTuple):
    """What some filters gave, with an entry for each."""

    log_likelihood: Floats
    work: Ints  # the most of any particle that was resampled
    dropped: Ints  # particles

    @classmethod
    def among(cls, results: Arrays, rows: slice = slice(None)) -> Self:
        return cls._make(results[name][rows] for name in cls._fields)

    @property
    def is_abandoned(self) -> NDArray[np.bool_]:
        """Whether a filter may have failed only because it dropped particles."""
        is_abandoned: NDArray[np.bool_] = (self.dropped > 0) & (self.log_likelihood == -np.inf)
        return is_abandoned

    @property
    def needed_work(self) -> int:
        """The most work of the draws that explain the data best, and at least `LEAST_NEED`."""
        ranked = np.sort(self.log_likelihood)[::-1]
        bar = min(ranked[int(_BEST_SHARE * len(ranked))], ranked[0] - _NEAR_THE_HIGHEST)
        is_best = np.isfinite(self.log_likelihood) & (self.log_likelihood >= bar)
        return int(self.work[is_best].max(initial=LEAST_NEED))
