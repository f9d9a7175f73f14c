"""Proposals that learn their shape from the population, and their Metropolis ratios.

They are Crank-Nicolson steps within a Student t (Grumitt, Karamanis and Seljak, Inverse Problems
40:125023, 2024). The longest forgets where it began, and the shortest is a small random walk.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gillespie_dask.typedefs import Floats, Ints

# A step's possible lengths. At 1, a proposal does not depend on where its draw is.
LENGTHS = np.array([1.0, 0.5, 0.2, 0.07])
_FREEDOM = 7.0  # the degrees of freedom of the Student t


class Proposals(NamedTuple):
    """A proposed move for each draw. `normals` are where the draws would go; see priors.py."""

    normals: Floats
    log_ratios: Floats  # of the prior and the proposal; the likelihood's is still to be added
    kinds: Ints  # places in LENGTHS
    squared_jumps: Floats  # in units of the population's spread


def propose(normals: Floats, chances: Floats, uniforms: Callable[[int], Floats]) -> Proposals:
    """Return a proposal for each draw.

    `chances` are the weights with which each of LENGTHS is chosen, and `uniforms(n)` gives n random
    numbers for each draw. Each half of the draws takes its shape from the other half, so that no
    draw adapts to itself.
    """
    random_numbers = uniforms(normals.shape[1] + 2)
    halves = np.array_split(np.arange(len(normals)), 2)
    parts = [
        _propose(normals[half], normals[other_half], chances, random_numbers[half])
        for half, other_half in (halves, halves[::-1])
    ]
    return Proposals(*map(np.concatenate, zip(*parts, strict=True)))


def _propose(normals: Floats, others: Floats, chances: Floats, uniforms: Floats) -> Proposals:
    """Return proposals for some draws, within a Student t that is fitted to the `others`."""
    from scipy import special

    centre = others.mean(axis=0)
    factor = np.linalg.cholesky(_spread(others))
    old = (normals - centre) @ np.linalg.inv(factor).T
    kinds = chances.cumsum()[:-1].searchsorted(uniforms[:, 0] * chances.sum())
    length = LENGTHS[kinds, None]
    power = (_FREEDOM + normals.shape[1]) / 2
    variance = (_FREEDOM + _squares(old)) / 2 / special.gammaincinv(power, uniforms[:, 1])
    noise = np.sqrt(variance)[:, None] * special.ndtri(uniforms[:, 2:])
    new = np.sqrt(1 - length**2) * old + length * noise
    proposed = centre + new @ factor.T
    log_prior_ratio = (_squares(normals) - _squares(proposed)) / 2
    log_proposal_ratio = power * np.log((_FREEDOM + _squares(new)) / (_FREEDOM + _squares(old)))
    return Proposals(proposed, log_prior_ratio + log_proposal_ratio, kinds, _squares(new - old))


def _spread(normals: Floats) -> Floats:
    """Return the covariance of the draws, shrunk towards its diagonal if few of them differ."""
    distinct = len(np.unique(normals, axis=0))
    size = normals.shape[1]
    covariance = np.atleast_2d(np.cov(normals.T))
    shrinkage = max(min(size / distinct, 1.0) ** 3, 1e-9)
    floor = 0.1 if distinct <= 2 else 1e-24
    spread: Floats = (1 - shrinkage) * covariance + np.diag(
        shrinkage * covariance.diagonal() + floor
    )
    return spread


def better_chances(proposals: Proposals, accepted: Floats) -> Floats:
    """Return new weights for LENGTHS, given the probability that each proposal is `accepted`.

    They favour the lengths that have moved the draws furthest, and rule none out.
    """
    tried = np.bincount(proposals.kinds, minlength=len(LENGTHS))
    moved = np.bincount(proposals.kinds, accepted * proposals.squared_jumps, len(LENGTHS))
    gains = (moved / np.maximum(tried, 1) + 1e-9 / LENGTHS) ** 2
    chances: Floats = gains / gains.sum() + 0.03
    return chances


def _squares(rows: Floats) -> Floats:
    """Return the squared length of each row."""
    squares: Floats = (rows * rows).sum(axis=1)
    return squares
