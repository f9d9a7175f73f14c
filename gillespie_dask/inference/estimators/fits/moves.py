"""Proposals that learn their shape from the population, and their Metropolis ratios.

They are Crank-Nicolson steps within a Student t (Grumitt, Karamanis and Seljak, Inverse Problems
40:125023, 2024). The longest forgets where it began, and the shortest is a small random walk.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gillespie_dask.typedefs import Floats, Ints

LENGTHS = np.array([1.0, 0.5, 0.2, 0.07])
_FREEDOM = 7.0


class Proposals(NamedTuple):
    normals: Floats
    log_ratios: Floats  # of the prior and the proposal; the likelihood's is still to be added
    kinds: Ints  # places in LENGTHS
    squared_jumps: Floats  # in units of the population's spread


def propose(normals: Floats, chances: Floats, uniforms: Callable[[int], Floats]) -> Proposals:
    """`chances` go with LENGTHS, and `uniforms(n)` has n columns for each draw.

    Each half of the draws takes its shape from the other, so that none adapts to itself.
    """
    given = uniforms(normals.shape[1] + 2)
    halves = np.array_split(np.arange(len(normals)), 2)
    parts = [
        _propose(normals[own], normals[others], chances, given[own])
        for own, others in (halves, halves[::-1])
    ]
    return Proposals(*map(np.concatenate, zip(*parts, strict=True)))


def _propose(normals: Floats, others: Floats, chances: Floats, uniforms: Floats) -> Proposals:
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
    of_prior = (_squares(normals) - _squares(proposed)) / 2
    of_proposal = power * np.log((_FREEDOM + _squares(new)) / (_FREEDOM + _squares(old)))
    return Proposals(proposed, of_prior + of_proposal, kinds, _squares(new - old))


def _spread(normals: Floats) -> Floats:
    """A covariance, drawn towards its diagonal where there are few draws to go by."""
    distinct = len(np.unique(normals, axis=0))
    size = normals.shape[1]
    covariance = np.atleast_2d(np.cov(normals.T))
    doubt = max(min(size / distinct, 1.0) ** 3, 1e-9)
    floor = 0.1 if distinct <= 2 else 1e-24
    spread: Floats = (1 - doubt) * covariance + np.diag(doubt * covariance.diagonal() + floor)
    return spread


def better_chances(proposals: Proposals, accepted: Floats) -> Floats:
    """They favour the lengths that have moved the draws furthest, and rule none out."""
    tried = np.bincount(proposals.kinds, minlength=len(LENGTHS))
    moved = np.bincount(proposals.kinds, accepted * proposals.squared_jumps, len(LENGTHS))
    gains = (moved / np.maximum(tried, 1) + 1e-9 / LENGTHS) ** 2
    chances: Floats = gains / gains.sum() + 0.03
    return chances


def _squares(rows: Floats) -> Floats:
    squares: Floats = (rows * rows).sum(axis=1)
    return squares
