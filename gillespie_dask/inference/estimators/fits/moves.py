"""`JointMoves`: Metropolis moves of all the fitted numbers at once, which fill a stage's pool.

The proposals come from a mixture with the population's shape. Each half of the draws takes that
shape from the other half, so that no draw adapts to itself.
"""

from typing import NamedTuple

import numpy as np

from gillespie_dask.inference.estimators.fits.draws import Draws, Sample
from gillespie_dask.inference.estimators.fits.mixtures import (
    ANYWHERE,
    fit_mixture,
    log_prior,
    looking_ahead,
    squares,
)
from gillespie_dask.inference.estimators.fits.population import ACCEPTING, PROPOSING, Population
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
    squared_jumps: Floats  # in units of the spread of the mixture's largest component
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
        proposed = np.empty_like(normals)
        before, after, squared_jumps = np.empty((3, len(normals)))
        halves = np.array_split(np.arange(len(normals)), 2)
        for half, other_half in (halves, halves[::-1]):
            others = population.draws.at(other_half)
            mixture = fit_mixture(others.normals)
            mixture = looking_ahead(mixture, others.normals, others.log_likelihoods)
            old = normals[half]
            new = proposed[half] = mixture.step(old, _LENGTHS[kinds[half]], uniforms[half, 1:])
            before[half] = log_prior(old) - mixture.log_density(old)
            after[half] = log_prior(new) - mixture.log_density(new)
            jumps = mixture.standardised(new) - mixture.standardised(old)
            squared_jumps[half] = np.minimum(squares(jumps).min(axis=0), 4 * normals.shape[1])
        ids = population.row_ids(len(normals))
        return Proposals(proposed, ids, kinds, before, after, squared_jumps)

    def accept(self, population: Population, proposals: Proposals, tried: Draws) -> None:
        before = Sample(population.draws, proposals.log_ratios_before)
        before = before.heated(population.temperature)
        after = Sample(tried, proposals.log_ratios_after).heated(population.temperature)
        if len(independent := np.flatnonzero(_LENGTHS[proposals.kinds] == ANYWHERE)):
            pooled = Sample(tried.at(independent), after.log_weights[independent])
            population.pool = population.pool.with_round(pooled, before, population.log_evidence)
        acceptance = np.exp(np.minimum(after.log_weights - before.log_weights, 0))
        is_accepted = population.uniforms(ACCEPTING, 1)[:, 0] < acceptance
        population.draws = population.draws.replaced(is_accepted, tried)
        population.tuning = _better_chances(proposals, acceptance)


def _better_chances(proposals: Proposals, acceptance: Floats) -> Floats:
    """Return new chances for the lengths, given the probability that each proposal is accepted.

    They favour the lengths that have moved the draws furthest, and those that have not been tried.
    """
    tried = np.bincount(proposals.kinds, minlength=len(_LENGTHS))
    if tried[0] and acceptance[proposals.kinds == 0].mean() >= _GOOD_ACCEPTANCE:
        return (_LENGTHS == ANYWHERE).astype(float)
    moved = np.bincount(proposals.kinds, acceptance * proposals.squared_jumps, len(_LENGTHS))
    gains = moved / np.maximum(tried, 1) + 1e-9 / np.minimum(_LENGTHS, 1)
    gains[tried == 0] = gains.max() if tried[0] == tried.sum() else 0
    chances: Floats = gains**2 / (gains**2).sum() + _LEAST_CHANCE
    return chances
