"""Chooses a fit's first limit on work (see work.py), by sending scouts through the priors.

A *scout* is a row of the likelihood at its cheapest. For the cost of a round, scouts can go far
beyond any limit that whole rows could afford, and so find a costly region that explains the data.
"""

import numpy as np

from gillespie_dask.inference.estimators.fits.priors.prior import fitted_values
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.estimators.fits.work import HEADROOM, LEAST_NEED, Estimates
from gillespie_dask.inference.estimators.protocol import Evaluate

_SCOUTING_CHAIN = 2**20  # whose random numbers are those of no real one
_RISE = 8  # from one limit that is tried to the next
_FEWEST_AT_FIRST = 200
_FEWEST_AT_LAST = 4
# Each limit that is tried may cost this many rounds, or this much work if that is more.
_ROUNDS_FOR_A_TRY = 2
_LEAST_WORK_FOR_A_TRY = 2**22
_MOST_HELD_IN_VAIN = 2**22  # where work takes memory as well as time


def first_limit(spec: FitSpec, evaluate: Evaluate) -> int:
    """Return the limit that every chain begins with.

    Scouts that are dropped try again with a higher limit, and fewer of them each time, for as long
    as that is affordable.
    """
    highest_limit = spec.likelihood.work.highest_limit
    if not spec.likelihood.work.needs_limit:
        return highest_limit
    cheapest = spec.likelihood.for_scouting()
    count = max(spec.draws, _FEWEST_AT_FIRST)
    scouts = spec._replace(draws=count).new_population(_SCOUTING_CHAIN)
    normals, ids = scouts.from_prior()
    estimates = Estimates(
        np.full(count, -np.inf), np.zeros(count, np.int64), np.ones(count, np.int64)
    )
    waiting = np.arange(count)
    limit = 0
    while len(waiting) and limit < highest_limit:
        previous_limit = limit
        limit = min(max(_RISE * limit, HEADROOM * LEAST_NEED), highest_limit)
        if previous_limit:
            waiting = waiting[: _affordable(spec, estimates, limit)]
        if len(waiting):
            rows = spec.rows(fitted_values(spec.priors, normals[waiting]), ids[waiting], limit)
            tried = Estimates.among(evaluate(cheapest, rows, f"scouts; work up to {limit:,}"))
            estimates.log_likelihood[waiting] = tried.log_likelihood
            estimates.work[waiting] = np.maximum(tried.work, previous_limit)
            estimates.dropped[waiting] = tried.dropped
            waiting = waiting[tried.dropped > 0]
    return min(HEADROOM * _work_to_allow(estimates), highest_limit)


def _affordable(spec: FitSpec, estimates: Estimates, limit: int) -> int:
    """Return how many scouts may try this limit."""
    work_of_a_round = spec.draws * spec.likelihood.work.repeats * estimates.needed_work
    count = max(_ROUNDS_FOR_A_TRY * work_of_a_round, _LEAST_WORK_FOR_A_TRY) // limit
    is_far_beyond_need = limit > max(_MOST_HELD_IN_VAIN, _RISE**2 * estimates.needed_work)
    takes_memory = spec.likelihood.work.takes_memory and is_far_beyond_need
    if count >= _FEWEST_AT_LAST and not takes_memory:
        return count
    # Until one has explained the data, nothing shows that the rest is not needed.
    return 0 if np.isfinite(estimates.log_likelihood).any() else _FEWEST_AT_LAST


def _work_to_allow(estimates: Estimates) -> int:
    """Return the work that the first limit must allow for, given what the scouts found."""
    finished = estimates.work[estimates.dropped == 0]
    has_explained = np.isfinite(estimates.log_likelihood).any()
    # Nothing need be left out if the whole of the priors is affordable, or if all else is unknown.
    is_affordable = estimates.work.mean() <= _RISE * estimates.needed_work
    if len(finished) == len(estimates.work) and (is_affordable or not has_explained):
        return max(int(finished.max()), LEAST_NEED)
    if len(finished) and not has_explained:
        return max(int(np.median(finished)), LEAST_NEED)
    return estimates.needed_work
