"""Begins a chain at the full temperature, from proposals that are shaped like an earlier posterior.

They are an importance sample of the new posterior, weighted by the priors and by the likelihood of
all the new data. So the earlier data is not needed, and it does not matter how it has changed.

Such a sample sees only the neighbourhood of the earlier draws. The chain therefore starts from the
priors, as in a fresh fit, if the posterior has moved out of reach or the new data is a surprise.
"""

import math
from collections.abc import Sequence

import numpy as np

from gillespie_dask.inference.estimators.fits import scouts
from gillespie_dask.inference.estimators.fits.draws import Draws, Sample
from gillespie_dask.inference.estimators.fits.mixtures import (
    ANYWHERE,
    Mixture,
    fit_mixture,
    log_prior,
)
from gillespie_dask.inference.estimators.fits.pool import Pool
from gillespie_dask.inference.estimators.fits.population import PROPOSING, Population
from gillespie_dask.inference.estimators.fits.priors import fitted_values
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.estimators.fits.start import Start
from gillespie_dask.inference.estimators.protocol import Evaluate

_SHARE_FROM_PRIOR = 0.03  # which keeps any weight bounded, and finds a broad mode that is new
# To go on from it, the sample must be worth this share of the draws, and so many for each number.
_LEAST_EFFECTIVE_SHARE = 0.05
_LEAST_FOR_A_NUMBER = 3
# A change in the log evidence that is no surprise, whatever was added. A mode with under a
# thousandth of the earlier posterior needs more than this to take over.
_USUAL_CHANGE = 5.0


def update(
    spec: FitSpec, start: Start, populations: Sequence[Population], evaluate: Evaluate
) -> None:
    """Give each new population a round of proposals. Those that they do not suit stay new."""
    size = start.normals.shape[1]
    start = start._replace(log_evidence=start.log_evidence + math.log(spec.share_that_runs()))
    earlier = fit_mixture(start.normals)
    priors = Mixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None])
    mixture = earlier.blended(priors, _SHARE_FROM_PRIOR)
    work = spec.likelihood.work
    limit = start.work_limit
    if not (work.needs_limit and 0 < limit < work.highest_limit):
        limit = scouts.first_limit(spec, evaluate)

    for population in populations:
        count = population.wanted
        uniforms = population.uniforms(PROPOSING, size + 2, count)
        normals = mixture.step(np.zeros((count, size)), np.full(count, ANYWHERE), uniforms)
        values = fitted_values(spec.priors, normals)
        ids = population.row_ids(count)
        population.work_limit = limit
        while True:
            rows = spec.rows(values, ids, population.work_limit)
            estimates = spec.estimates(evaluate(spec.likelihood, rows, "likelihoods; updating"))
            if population.keeps_up_with(estimates, work.highest_limit):
                break
            population.has_dropped = False

        log_densities = mixture.log_density(normals)
        tried = Draws.tried(normals, ids, estimates)
        sample = Sample(tried, log_prior(normals) - log_densities).heated(1.0)
        pool = Pool.empty(size).with_round(sample, None, None)
        if _is_within_reach(pool) and not _is_surprise(start, pool):
            is_like_earlier = earlier.log_density(normals) > log_densities
            is_cut = estimates.is_cut_by(population.work_limit)
            population.near_limit = float((is_cut & is_like_earlier).mean())
            population.abandoned = start.abandoned
            population.begin_at_the_end(pool)
        else:
            population.has_dropped = False
        population.round += 1


def _is_within_reach(pool: Pool) -> bool:
    """Return True if enough of the proposals lie in the new posterior to go on from."""
    size = pool.draws.normals.shape[1]
    least = max(_LEAST_EFFECTIVE_SHARE * pool.proposed, _LEAST_FOR_A_NUMBER * (size + 1))
    return pool.kept_share < 1 and pool.sample.effective_size >= least


def _is_surprise(start: Start, pool: Pool) -> bool:
    """Return True if the evidence has changed by far more, or less, than the added values explain.

    Values far from the earlier draws may then explain the data better.
    """
    expected = start.added_values * start.log_likelihood_per_value
    allowed = _USUAL_CHANGE + math.sqrt(abs(start.added_values)) + abs(expected) / 2
    return abs(pool.log_evidence - start.log_evidence - expected) > allowed
