"""A mixture of Student t distributions that takes the shape of some draws, to propose others from.

Its tails are heavier than those of any posterior, whose prior on the normals is a standard normal.
"""

from typing import NamedTuple, Self

import numpy as np

from gillespie_dask.inference.estimators.fits.tempering.draws import Draws, Sample, effective_size
from gillespie_dask.typedefs import Floats

ANYWHERE = np.inf  # the length of a step that does not depend on where it begins
_FREEDOM = 10.0  # the degrees of freedom of each component
# Each component has a wider twin, for what the draws have not shown of the tails.
_TWIN_WIDTH = 2.0
_TWIN_SHARE = 0.07
# One more component lies ahead of each of these shares of the draws, which are the best.
_BEST_SHARES = (0.3, 0.1)
_AHEAD_SHARE = 0.08
_MOST_COMPONENTS = 12
_FEWEST_FOR_A_NUMBER = 2  # a component needs so many draws for each fitted number, and for one more
_COST_OF_A_PARAMETER = 1.3  # in log-likelihood, when a mixture is compared with a smaller one
_MOST_GAIN = 2.0  # for each draw, that is worth seeking; it spares futile splits in many numbers
_SPLITS_IN_VAIN = 2
_IMPROVEMENTS = 8  # steps of expectation and maximisation after each split


class Mixture(NamedTuple):
    """A mixture of Student t distributions. Every field has a row for each component."""

    weights: Floats
    centres: Floats
    factors: Floats  # the Cholesky factors of their scales

    def log_density(self, points: Floats) -> Floats:
        """Return the logarithm of the density at each point."""
        density: Floats = np.logaddexp.reduce(self._log_terms(points), axis=0)
        return density

    def log_prior_ratio(self, normals: Floats) -> Floats:
        """Return the logarithm of the priors' density over the mixture's, at each point."""
        return log_prior(normals) - self.log_density(normals)

    def weighted(self, draws: Draws, temperature: float) -> Sample:
        """Return the draws, weighted by the tempered posterior's density over the mixture's."""
        return Sample(draws, self.log_prior_ratio(draws.normals)).heated(temperature)

    def step(self, points: Floats, lengths: Floats, uniforms: Floats) -> Floats:
        """Return where steps of these lengths lead, which are reversible under the mixture.

        A step is one of Crank and Nicolson within a component (Grumitt, Karamanis and Seljak,
        Inverse Problems 40:125023, 2024). A short one is a random walk, one of length 1 keeps only
        the component and the distance from its centre, and one to `ANYWHERE` keeps nothing. Each
        point needs two more `uniforms` than it has numbers.
        """
        from scipy import special

        is_local = lengths != ANYWHERE
        log_chances = np.where(is_local, self._log_terms(points), np.log(self.weights)[:, None])
        cumulative = np.exp(log_chances - log_chances.max(axis=0)).cumsum(axis=0)
        chosen = (cumulative[:-1] < uniforms[:, 0] * cumulative[-1]).sum(axis=0)

        old = self.standardised(points)[chosen, np.arange(len(points))] * is_local[:, None]
        shape = (_FREEDOM + points.shape[1] * is_local) / 2
        variance = (_FREEDOM + squares(old)) / 2 / special.gammaincinv(shape, uniforms[:, 1])
        noise = np.sqrt(variance)[:, None] * special.ndtri(uniforms[:, 2:])
        length = np.minimum(lengths, 1)[:, None]
        new = np.sqrt(1 - length**2) * old + length * noise
        for component, (centre, factor) in enumerate(zip(self.centres, self.factors, strict=True)):
            new[chosen == component] = centre + new[chosen == component] @ factor.T
        return np.asarray(new)

    def standardised(self, points: Floats) -> Floats:
        """Return the points in the units of each component, along (component, point, number)."""
        gaps = points - self.centres[:, None]
        standardised: Floats = gaps @ np.linalg.inv(self.factors).swapaxes(1, 2)
        return standardised

    def blended(self, other: Self, share: float) -> Self:
        """Return the mixture that has this share of its weight in the other's components."""
        return type(self)(
            np.concatenate([(1 - share) * self.weights, share * other.weights]),
            np.concatenate([self.centres, other.centres]),
            np.concatenate([self.factors, other.factors]),
        )

    @property
    def log_heights(self) -> Floats:
        """The logarithm of each component's weight over its volume, as a column."""
        log_volumes = np.log(self.factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        heights: Floats = (np.log(self.weights) - log_volumes)[:, None]
        return heights

    def _log_terms(self, points: Floats) -> Floats:
        """Return the logarithm of each component's part of the density, by (component, point)."""
        from scipy.special import gammaln

        size = points.shape[1]
        power = (_FREEDOM + size) / 2
        constant = gammaln(power) - gammaln(_FREEDOM / 2) - size / 2 * np.log(_FREEDOM * np.pi)
        falls = power * np.log1p(squares(self.standardised(points)) / _FREEDOM)
        terms: Floats = constant + self.log_heights - falls
        return terms


def fit_mixture(normals: Floats) -> Mixture:
    """Return the `closest_mixture` to these draws, with a wider twin for each component."""
    closest = closest_mixture(normals)
    return closest.blended(closest._replace(factors=_TWIN_WIDTH * closest.factors), _TWIN_SHARE)


def closest_mixture(normals: Floats) -> Mixture:
    """Return a mixture with the shape of these equally weighted draws, of which some may be copies.

    It splits one component after another, and keeps as many as the draws give evidence for.
    """
    points, copies = np.unique(normals, axis=0, return_counts=True)
    weights = copies * effective_size(copies.astype(float)) / copies.sum()
    size = points.shape[1]
    cost = _COST_OF_A_PARAMETER * (size + 1) * (size + 2) / 2
    best = _fitted(points, weights[None])
    shares, best_score = _shares(best, points, weights)
    in_vain = 0
    most_components = min(_MOST_COMPONENTS, _MOST_GAIN * weights.sum() / cost)
    while len(shares) < most_components and in_vain < _SPLITS_IN_VAIN:
        split = _split(points, shares)
        if split is None or (improved := _improved(points, weights, split)) is None:
            break
        mixture, shares, score = improved
        score -= cost * (len(shares) - 1)
        in_vain += 1
        if score > best_score:
            best = mixture
            best_score = score
            in_vain = 0
    return best


def looking_ahead(mixture: Mixture, normals: Floats, log_likelihoods: Floats) -> Mixture:
    """Return the mixture with components for the best of these draws, and for what lies beyond.

    A rising temperature leads there. Where it is narrow, as in the neck of a funnel, the other
    components would seldom hit it, and the draws would fall further behind at each stage.
    """
    points, places = np.unique(normals, axis=0, return_index=True)
    ranked = points[np.argsort(-log_likelihoods[places], kind="stable")]
    for share in _BEST_SHARES:
        best = ranked[: int(share * len(ranked))]
        if len(best) < _FEWEST_FOR_A_NUMBER * (points.shape[1] + 1):
            break
        ahead = _fitted(best, np.ones((1, len(best))))
        lead = ahead.centres - normals.mean(axis=0)
        spread = ahead.factors @ ahead.factors.swapaxes(1, 2) + lead.T @ lead / 2
        ahead = Mixture(ahead.weights, ahead.centres + lead / 2, np.linalg.cholesky(spread))
        mixture = mixture.blended(ahead, _AHEAD_SHARE)
    return mixture


def log_prior(normals: Floats) -> Floats:
    """Return the logarithm of the priors' density at each row of normals."""
    density: Floats = -(squares(normals) + normals.shape[1] * np.log(2 * np.pi)) / 2
    return density


def squares(rows: Floats) -> Floats:
    """Return the squared length of each row."""
    lengths: Floats = np.einsum("...i,...i", rows, rows)
    return lengths


def _fitted(points: Floats, shares: Floats) -> Mixture:
    """Return the mixture whose components have these shares of each point's weight.

    A covariance is shrunk towards its diagonal if it rests on few draws.
    """
    size = points.shape[1]
    counts = shares.sum(axis=1)
    centres = shares @ points / counts[:, None]
    gaps = points - centres[:, None]
    sums = (shares[:, :, None] * gaps).swapaxes(1, 2) @ gaps
    covariances = sums / np.maximum(counts - 1, 1)[:, None, None]
    shrinkage = np.clip((size / counts) ** 3, 1e-9, 1)[:, None, None]
    covariances *= 1 - shrinkage * (1 - np.eye(size))
    covariances += (0.1 if len(points) <= 2 else 1e-24) * np.eye(size)
    return Mixture(counts / counts.sum(), centres, np.linalg.cholesky(covariances))


def _shares(mixture: Mixture, points: Floats, weights: Floats) -> tuple[Floats, float]:
    """Divide each point's weight among the components, taking them to be normal.

    With those shares comes the points' log-likelihood, less a constant.
    """
    terms = mixture.log_heights - squares(mixture.standardised(points)) / 2
    totals = np.logaddexp.reduce(terms, axis=0)
    return weights * np.exp(terms - totals), float(weights @ totals)


def _improved(
    points: Floats, weights: Floats, shares: Floats
) -> tuple[Mixture, Floats, float] | None:
    """Return a better mixture with its shares and log-likelihood, or None if a component fades."""
    for _ in range(_IMPROVEMENTS):
        mixture = _fitted(points, shares)
        shares, score = _shares(mixture, points, weights)
        if shares.sum(axis=1).min() < points.shape[1] + 2:
            return None
    return mixture, shares, score


def _split(points: Floats, shares: Floats) -> Floats | None:
    """Return the shares with one component cut in two, or None if all have too few draws.

    The cut is the one that gains most, of those through a centre and across a fitted number or a
    principal axis.
    """
    size = points.shape[1]
    fewest = _FEWEST_FOR_A_NUMBER * (size + 1)
    best_gain = -np.inf
    best = None
    for component, share in enumerate(shares):
        if share.sum() < 2 * fewest:
            continue
        whole = _fitted(points, share[None])
        gaps = points - whole.centres
        principal_axes = np.linalg.svd(whole.factors[0])[0]
        is_above = np.concatenate([gaps, gaps @ principal_axes], axis=1).T > 0
        sides = np.stack([is_above, ~is_above], axis=1) * share  # (cut, side, point)
        sides = sides[sides.sum(axis=2).min(axis=1) >= size + 2]
        if not len(sides):
            continue
        counts = sides.sum(axis=2)
        pieces = _fitted(points, sides.reshape(-1, len(points)))
        heights = pieces.log_heights.reshape(-1, 2) + np.log(len(sides))
        gains = (counts * (heights - whole.log_heights)).sum(axis=1) / share.sum()
        # A cut seems to lose even where two components would gain, so gains are not by weight.
        if gains.max() > best_gain:
            best_gain = gains.max()
            best = np.concatenate([np.delete(shares, component, axis=0), sides[gains.argmax()]])
    return best
