"""`JointMoves`: Metropolis moves of all the fitted numbers at once, which fill a stage's pool.

The proposals come from a mixture with the population's shape. Each half of the draws takes that
shape from the other half, so that no draw adapts to itself.
"""

from typing import NamedTuple

import numpy as np

from gillespie_dask.inference.estimators.fits.tempering.draws import Draws, Sample
from gillespie_dask.inference.estimators.fits.tempering.mixtures import (
    ANYWHERE,
    Mixture,
    fit_mixture,
    looking_ahead,
    squares,
)
from gillespie_dask.inference.estimators.fits.tempering.population import (
    ACCEPTING,
    PROPOSING,
    Population,
)
from gillespie_dask.typedefs import Floats, Ints

_LENGTHS = np.array([ANYWHERE, 1.0, 0.5, 0.2, 0.07])  # of a step; see `Mixture.step`
_LEAST_CHANCE = 0.03
# While so many of the independent proposals would be accepted, no others are made.
_GOOD_ACCEPTANCE = 0.15


class Proposals(NamedTuple):
    """A proposed move for each draw."""

    normals: Floats
    ids: Ints
    kinds: Ints  # places in _LENGTHS
    # The logarithm of the priors' density over the mixture's, at the draw and at its proposal.
    log_ratios_before: Floats
    log_ratios_after: Floats
    squared_jumps: Floats  # in units of the mixture's spread
    mixtures: list[Mixture]  # of each half of the draws
    unit_ids: None = None


class JointMoves:
    """Moves every fitted number together. The methods are described in `Moves`.

    The population's `tuning` has the chance of each length of step.
    """

    def propose(self, population: Population) -> Proposals:
        normals = population.draws.normals
        uniforms = population.uniforms(PROPOSING, normals.shape[1] + 3)
        chances = population.tuning if len(population.tuning) else _LENGTHS == ANYWHERE
        kinds = chances.cumsum()[:-1].searchsorted(uniforms[:, 0] * chances.sum())
        halves = np.array_split(np.arange(len(normals)), 2)
        mixtures = [_shaped_like(population.draws.at(half)) for half in halves[::-1]]
        proposed = np.empty_like(normals)
        before, after, squared_jumps = np.empty((3, len(normals)))
        for half, mixture in zip(halves, mixtures, strict=True):
            old = normals[half]
            new = mixture.step(old, _LENGTHS[kinds[half]], uniforms[half, 1:])
            proposed[half] = new
            before[half] = mixture.log_prior_ratio(old)
            after[half] = mixture.log_prior_ratio(new)
            jumps = mixture.standardised(new) - mixture.standardised(old)
            squared_jumps[half] = np.minimum(squares(jumps).min(axis=0), 4 * normals.shape[1])
        ids = population.row_ids(len(normals))
        return Proposals(proposed, ids, kinds, before, after, squared_jumps, mixtures)

    def accept(self, population: Population, proposals: Proposals, tried: Draws) -> None:
        if len(independent := np.flatnonzero(_LENGTHS[proposals.kinds] == ANYWHERE)):
            _add_to_pool(population, proposals, tried.at(independent))
        gains = tried.log_likelihoods - population.draws.log_likelihoods
        log_ratios = proposals.log_ratios_after - proposals.log_ratios_before
        acceptance = np.exp(np.minimum(log_ratios + population.temperature * gains, 0))
        is_accepted = population.uniforms(ACCEPTING, 1)[:, 0] < acceptance
        population.draws = population.draws.replaced(is_accepted, tried)
        population.tuning = _better_chances(proposals, acceptance)


def _add_to_pool(population: Population, proposals: Proposals, independent: Draws) -> None:
    """Add the independent proposals to the pool, as draws from the two mixtures together."""
    temperature = population.temperature
    first, second = proposals.mixtures
    count = len(proposals.ids)
    pooled = first.blended(second, count // 2 / count).weighted(independent, temperature)
    by_mixture = [half.weighted(independent, temperature).log_weights for half in (first, second)]
    before = Sample(population.draws, proposals.log_ratios_before).heated(temperature)
    population.pool = population.pool.with_round(
        pooled, np.array(by_mixture), before, population.log_evidence
    )


def _shaped_like(draws: Draws) -> Mixture:
    return looking_ahead(fit_mixture(draws.normals), draws.normals, draws.log_likelihoods)


def _better_chances(proposals: Proposals, acceptance: Floats) -> Floats:
    """Return new chances for the lengths, given the probability that each proposal is accepted.

    They favour the lengths that have moved the draws furthest, and those that have not been tried.
    """
    tried = np.bincount(proposals.kinds, minlength=len(_LENGTHS))
    if tried[0] and acceptance[proposals.kinds == 0].mean() >= _GOOD_ACCEPTANCE:
        return np.where(_LENGTHS == ANYWHERE, 1.0, 0.0)
    moved = np.bincount(proposals.kinds, acceptance * proposals.squared_jumps, len(_LENGTHS))
    gains = moved / np.maximum(tried, 1) + 1e-9 / np.minimum(_LENGTHS, 1)
    gains[tried == 0] = gains.max() if tried[0] == tried.sum() else 0
    chances: Floats = gains**2 / (gains**2).sum() + _LEAST_CHANCE
    return chances
