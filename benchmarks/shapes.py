"""The fit's sampler on awkward posteriors whose answers are known: `python benchmarks/shapes.py`.

A shape is a density over the normals of the priors. Its likelihood is that density over
the priors', so the evidence is 1, and it is multiplied by lognormal noise as a filter's would be.
Tests use these too. A bias is that of the worst fitted number, in deviations of the posterior.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from gillespie_dask.inference.estimators.fits.tempering.mixtures import log_prior
from gillespie_dask.inference.estimators.fits.tempering.moves import JointMoves
from gillespie_dask.inference.estimators.fits.tempering.population import DONE, Population
from gillespie_dask.inference.estimators.fits.work import Estimates


class Shape(NamedTuple):
    size: int
    # Both take rows of points. The second turns draws of the posterior into standard normals.
    log_density: Callable[[np.ndarray], np.ndarray]
    standardised: Callable[[np.ndarray], np.ndarray]


def _warped(size, standardised, log_scale):
    """Return the shape that a change of variables makes of a standard normal."""
    return Shape(size, lambda x: log_prior(standardised(x)) - log_scale(x), standardised)


def normal(size, scale):
    random = np.random.default_rng(size)
    rotation = np.linalg.qr(random.normal(size=(size, size)))[0]
    centre = 0.7 * random.normal(size=size)
    scales = scale * np.geomspace(0.5, 2, size)
    return _warped(size, lambda x: (x - centre) @ rotation / scales, lambda x: np.log(scales).sum())


def banana():
    scales = np.array([0.4, 0.04, 0.1])

    def standardised(x):
        return np.c_[x[:, 0], x[:, 1] - 2 * x[:, 0] ** 2 + 0.5, x[:, 2] - 0.5] / scales

    return _warped(3, standardised, lambda x: np.log(scales).sum())


def funnel():
    """The width of three numbers varies 50-fold across the 95% interval of a fourth."""

    def scales(x):
        return np.c_[np.full(len(x), 0.5), np.tile(0.05 * np.exp(2 * x[:, :1]), 3)]

    return _warped(4, lambda x: x / scales(x), lambda x: np.log(scales(x)).sum(axis=1))


def two_modes(share):
    """The mode with this share is half as wide as the other, and far from it."""
    shares = np.array([share, 1 - share])[:, None]
    centres = np.array([[-1, 0.5, 0], [1, -0.3, 0.5]])[:, None]
    scales = np.array([0.05, 0.1])[:, None, None]

    def log_density(x):
        terms = log_prior(((x - centres) / scales).reshape(-1, 3)).reshape(2, -1)
        return special.logsumexp(terms - 3 * np.log(scales[:, 0]), axis=0, b=shares)

    def standardised(x):
        return special.ndtri((shares[..., None] * special.ndtr((x - centres) / scales)).sum(axis=0))

    return Shape(3, log_density, standardised)


def bound():
    """The posterior is highest at an edge, beyond which the likelihood is zero."""
    whole = _warped(2, lambda x: (x - [0.3, 0]) / [0.1, 0.05], lambda x: np.log(0.005))

    def standardised(x):
        first, second = whole.standardised(x).T
        return np.c_[-special.ndtri(2 * special.ndtr(-first)), second]

    return Shape(
        2,
        lambda x: np.where(x[:, 0] > 0.3, whole.log_density(x) + np.log(2), -np.inf),
        standardised,
    )


SHAPES = {
    "3 numbers": normal(3, 0.1),
    "a banana": banana(),
    "a funnel": funnel(),
    "two modes": two_modes(0.2),
    "a small mode": two_modes(0.03),
    "a bound": bound(),
    "13 numbers": normal(13, 0.15),
    "40 numbers": normal(40, 0.4),
}


class Chains(NamedTuple):
    standardised: np.ndarray  # (chain, draw, number)
    evidences: np.ndarray
    likelihoods: float  # that a chain asked for


def sample(shape: Shape, noise: float, chains: int, draws: int = 500) -> Chains:
    """Run independent chains, on a log-likelihood whose noise has this deviation."""
    random = np.random.default_rng(1)
    moves = JointMoves()
    keys = random.integers(2**62, size=chains).tolist()
    populations = [Population.new(0, key, draws, shape.size) for key in keys]
    asked = 0
    for population in populations:
        while population.phase != DONE:
            points = population.next_rows(moves).normals
            asked += len(points)
            exact = shape.log_density(points) - log_prior(points)
            noisy = random.normal(exact - noise**2 / 2, noise, len(points))
            population.take(moves, Estimates.among({"log_likelihood": noisy}), 0)
    return Chains(
        np.array([shape.standardised(each.draws.normals) for each in populations]),
        np.exp([each.log_evidence for each in populations]),
        asked / chains,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chains", type=int, default=40)
    parser.add_argument("--noise", type=float, nargs="+", default=[0, 0.9])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    options = parser.parse_args()
    print("shape | noise | likelihoods | effective draws | bias | variance | evidence")
    for name in options.shapes:
        for noise in options.noise:
            found = sample(SHAPES[name], noise, options.chains)
            means = found.standardised.mean(axis=1)
            worst = means[:, np.abs(means.mean(axis=0)).argmax()]
            figures = (worst, (found.standardised**2).mean(axis=(1, 2)), found.evidences)
            shown = [f"{x.mean():.3f} ± {x.std(ddof=1) / len(x) ** 0.5:.3f}" for x in figures]
            sizes = f"{found.likelihoods:,.0f}", f"{1 / (means**2).mean():.0f}"
            print(name, noise, *sizes, *shown, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
