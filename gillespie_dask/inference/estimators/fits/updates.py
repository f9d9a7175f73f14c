"""Begins a chain at the full temperature, from proposals that are shaped like an earlier posterior.

They are an importance sample of the new posterior, weighted by the priors and by the likelihood of
all the new data. So the earlier data is not needed, and it does not matter how it has changed.

Such a sample sees only the neighbourhood of the earlier draws. The chain therefore starts from the
priors, as in a fresh fit, if the posterior has moved out of reach, if the new data is a surprise,
or if it may have raised a rival of the earlier posterior (see rivals.py).
"""

import math
from collections.abc import Sequence

import numpy as np

from gillespie_dask.inference.estimators.fits import scouts
from gillespie_dask.inference.estimators.fits.priors.prior import fitted_values
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.estimators.fits.start import EarlierPosterior
from gillespie_dask.inference.estimators.fits.tempering.draws import Draws, Sample
from gillespie_dask.inference.estimators.fits.tempering.mixtures import (
    ANYWHERE,
    Mixture,
    fit_mixture,
    looking_ahead,
)
from gillespie_dask.inference.estimators.fits.tempering.population import (
    EFFECTIVE_SHARE,
    PROPOSING,
    Population,
)
from gillespie_dask.inference.estimators.fits.tempering.rivals import NO_RIVAL
from gillespie_dask.inference.estimators.protocol import Evaluate

_SHARE_FROM_PRIOR = 0.03  # which keeps any weight bounded, and finds a broad mode that is new
# A proposal's efficiency is the share of an effective draw that it gives. Below the least, the
# sampler's own moves take over, which follow the new posterior.
_HOPED_EFFICIENCY = 0.85
_LEAST_EFFICIENCY = 0.2
# To go on from it, the sample must be worth this share of the draws, and so many for each number.
_LEAST_EFFECTIVE_SHARE = 0.05
_LEAST_FOR_A_NUMBER = 3
# A change in the log evidence that is no surprise, whatever was added. A mode with under a
# thousandth of the earlier posterior needs more than this to take over.
_USUAL_CHANGE = 5.0
_LEAST_RIVAL_DEPTH = 7.0  # at which a rival has about a thousandth of the posterior


def update(
    spec: FitSpec, start: EarlierPosterior, populations: Sequence[Population], evaluate: Evaluate
) -> None:
    """Take each new population to the posterior, or else leave it to begin from the priors."""
    size = start.normals.shape[1]
    start = start._replace(log_evidence=start.log_evidence + math.log(spec.share_that_runs()))
    ranks = np.arange(len(start.normals), dtype=float)
    earlier = looking_ahead(fit_mixture(start.normals), start.normals, ranks)
    priors = Mixture(np.ones(1), np.zeros((1, size)), np.eye(size)[None])
    mixture = earlier.blended(priors, _SHARE_FROM_PRIOR)
    work = spec.likelihood.work
    limit = start.work_limit
    if not (work.needs_limit and 0 < limit < work.highest_limit):
        limit = scouts.first_limit(spec, evaluate)

    for population in populations:
        population.work_limit = limit
        sample = _importance_sample(spec, mixture, population, evaluate)
        if _is_within_reach(sample) and not _may_miss_a_mode(start, sample):
            population.abandoned = start.abandoned
            population.rival_depth = _rival_depth(start, sample)
            population.begin_at_the_end(sample)
        else:
            population.start_again()


def _importance_sample(
    spec: FitSpec, mixture: Mixture, population: Population, evaluate: Evaluate
) -> Sample:
    """Return proposals from the mixture, with their log ratios as weights (see pool.py).

    Each round asks for as many as seem to be lacking, until they are enough or prove poor.
    """
    size = mixture.centres.shape[1]
    goal = EFFECTIVE_SHARE * population.wanted
    tried = Draws.none(size)
    count = min(math.ceil(goal / _HOPED_EFFICIENCY), population.wanted)
    while True:
        uniforms = population.uniforms(PROPOSING, size + 2, count)
        normals = mixture.step(np.zeros((count, size)), np.full(count, ANYWHERE), uniforms)
        ids = population.row_ids(count)
        rows = spec.rows(fitted_values(spec.priors, normals), ids, population.work_limit)
        estimates = spec.estimates(evaluate(spec.likelihood, rows, "likelihoods; updating"))
        population.round += 1
        if not population.keeps_up_with(estimates, spec.likelihood.work.highest_limit):
            population.start_again()
            tried = Draws.none(size)
            continue
        if not len(tried.ids):
            # Those that are there to stand for the priors say nothing of the posterior's edge.
            is_far_out = mixture.log_prior_ratio(normals) > np.log(0.5 / _SHARE_FROM_PRIOR)
            is_cut = estimates.is_cut_by(population.work_limit)
            population.near_limit = float((is_cut & ~is_far_out).mean())
        tried = Draws.joined([tried, Draws.tried(normals, ids, estimates)])
        sample = mixture.weighted(tried, 1.0)
        effective = sample.effective_size if tried.explaining else 0.0
        efficiency = effective / len(tried.ids)
        if effective >= goal or efficiency < _LEAST_EFFICIENCY:
            return sample
        count = min(math.ceil((goal - effective) / efficiency + goal / 10), population.wanted)


def _is_within_reach(sample: Sample) -> bool:
    """Return True if enough of the proposals lie in the new posterior to go on from."""
    count, size = sample.draws.normals.shape
    least = max(_LEAST_EFFECTIVE_SHARE * count, _LEAST_FOR_A_NUMBER * (size + 1))
    return bool(sample.draws.explaining) and sample.effective_size >= least


def _may_miss_a_mode(start: EarlierPosterior, sample: Sample) -> bool:
    """Return True if the new data is a surprise, or may have raised the earlier fit's rival."""
    if _is_surprise(start, sample):
        return True
    return not _rival_depth(start, sample) > _LEAST_RIVAL_DEPTH + _usual_change(start)


def _is_surprise(start: EarlierPosterior, sample: Sample) -> bool:
    """Return True if the evidence has changed by far more, or less, than the added values explain.

    Values far from the earlier draws may then explain the data better.
    """
    return (
        _unexpected_change(start, sample) > _usual_change(start) + abs(_expected_change(start)) / 2
    )


def _rival_depth(start: EarlierPosterior, sample: Sample) -> float:
    """Return the depth of the earlier posterior's rival, less the unexpected change."""
    if start.rival_depth == NO_RIVAL:
        return NO_RIVAL
    return start.rival_depth - _unexpected_change(start, sample)


def _expected_change(start: EarlierPosterior) -> float:
    """Return the change in the log evidence if the added values are like the earlier ones."""
    return start.added_values * start.log_likelihood_per_value


def _unexpected_change(start: EarlierPosterior, sample: Sample) -> float:
    """Return how far the sample's log evidence lies from what is expected."""
    return abs(sample.log_mean_weight - start.log_evidence - _expected_change(start))


def _usual_change(start: EarlierPosterior) -> float:
    """Return how far from what is expected the log evidence may lie by chance."""
    return _USUAL_CHANGE + math.sqrt(abs(start.added_values))
