"""The limit on the work of a fit's likelihood, which keeps a costly corner of a prior cheap.

A likelihood *drops* whatever would pass the limit (see `Work` in likelihoods/protocol.py). So the
sampler is exact for what keeps within the limit, and the limit is kept far above the work of the
draws that explain the data.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.inference.likelihoods.protocol import UNIT_LOG_LIKELIHOOD
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Floats, Ints

# A limit is set at this many times the work that is needed, and is raised if it has come too near.
HEADROOM = 4
LEAST_HEADROOM = 2
LEAST_NEED = 256  # less work than this saves no time
# The best draws are this share of all, and any others whose log-likelihood is so near the highest.
_BEST_SHARE = 0.05
_NEAR_THE_HIGHEST = 6.0


class Estimates(NamedTuple):
    """What a likelihood gave, with an entry for each row."""

    log_likelihood: Floats
    work: Ints
    dropped: Ints
    by_unit: Floats | None = None  # the terms of the log-likelihood, if the fit moves by unit

    @classmethod
    def among(cls, results: Arrays, *, by_unit: bool = False) -> Self:
        """Pick the estimates from a job's arrays. A likelihood without a limit reports no work."""
        zeros = np.zeros(len(results["log_likelihood"]), np.int64)
        return cls(
            results["log_likelihood"],
            results.get("work", zeros),
            results.get("dropped", zeros),
            results[UNIT_LOG_LIKELIHOOD] if by_unit else None,
        )

    @property
    def noise(self) -> float:
        """The deviation of these estimates, all at one point. By unit, it is the noisiest one's."""
        terms = self.log_likelihood if self.by_unit is None else self.by_unit
        return float(terms.std(axis=0, ddof=1).max()) if np.isfinite(terms).all() else np.inf

    @property
    def is_abandoned(self) -> NDArray[np.bool_]:
        """Whether a row may have no likelihood only because something was dropped."""
        is_abandoned: NDArray[np.bool_] = (self.dropped > 0) & (self.log_likelihood == -np.inf)
        return is_abandoned

    def is_cut_by(self, limit: int) -> NDArray[np.bool_]:
        """Return for each row whether the limit that it had may have lowered its likelihood."""
        is_cut_into = (self.dropped > 0) & (self.work > limit / LEAST_HEADROOM)
        return np.asarray(self.is_abandoned | is_cut_into)

    @property
    def needed_work(self) -> int:
        """The most work of the draws that explain the data best, and at least `LEAST_NEED`."""
        ranked = np.sort(self.log_likelihood)[::-1]
        threshold = min(ranked[int(_BEST_SHARE * len(ranked))], ranked[0] - _NEAR_THE_HIGHEST)
        is_best = np.isfinite(self.log_likelihood) & (self.log_likelihood >= threshold)
        return int(self.work[is_best].max(initial=LEAST_NEED))
