"""The interval that a profile gives, allowing for the noise in its heights.

This is the Monte Carlo adjusted profile of Ionides, Breto, Park, Smith and King (J. R. Soc.
Interface 14:20170126, 2017). The heights are smoothed by local quadratics. The quadratic at the top
gives the standard error that the data leave, and the one that noise adds. The interval is where the
smoothed profile lies within a cut-off of its top, which the second error lowers.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from gillespie_dask.typedefs import Floats

FEWEST_POINTS = 5
_SPAN = 0.75  # the share of the points in a local quadratic, at most
_GRID = 501
_NOISELESS = 1e-6


class Interval(NamedTuple):
    """A profile's estimate and interval. An end that lies beyond the profile is infinite."""

    estimate: float
    lower: float
    upper: float
    standard_error: float  # from the data; NaN if the profile has no top within it
    monte_carlo_error: float  # of the estimate, from the noise
    cutoff: float  # how far below the top the interval ends
    grid: Floats
    smoothed: Floats  # along the grid


class _Quadratic(NamedTuple):
    """A weighted fit of `height + slope * d + curvature * d^2`, at a distance d from a centre."""

    coefficients: Floats
    covariance: Floats
    misfit: float  # the root mean square of the residuals


def profile_interval(
    values: Floats, heights: Floats, errors: Floats, confidence: float, *, is_date: bool = False
) -> Interval | None:
    """Return the interval of a profile, or None if too few of its heights are finite.

    Args:
        values: the profiled values, in rising order.
        heights: the highest log-likelihood at each.
        errors: their standard errors.
        confidence: the interval's level.
        is_date: whether the values are dates, which have no logarithm.
    """
    is_finite = np.isfinite(heights)
    if is_finite.sum() < FEWEST_POINTS:
        return None
    x = values[is_finite]
    y = heights[is_finite] - heights[is_finite].max()
    noise = float(np.median(errors[is_finite]))
    # A profile is often nearer to a quadratic in the logarithm.
    misfit_of_values = _smoothing(x, y, noise)[1]
    is_log = not is_date and x[0] > 0 and _smoothing(np.log(x), y, noise)[1] < misfit_of_values
    to_value = np.exp if is_log else np.positive
    x = np.log(x) if is_log else x

    grid = np.linspace(x[0], x[-1], _GRID)
    count = _smoothing(x, y, noise)[0]
    smoothed = _smoothed(x, y, grid, count, noise)
    top = int(smoothed.argmax())
    standard_error, noise_error = _errors(_quadratic(x, y, grid[top], count))
    if noise < _NOISELESS:
        noise_error = 0.0
    share_of_noise = np.nan_to_num((noise_error / standard_error) ** 2)
    cutoff = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / 2 * (1 + share_of_noise)

    depths = smoothed - (smoothed[top] - cutoff)
    lower, upper = to_value([_first_crossing(grid[::way], depths[::way]) for way in (1, -1)])
    # Beyond the last finite height, the interval reaches no further than the first that is not.
    if np.isnan(lower):
        lower = values[values < values[is_finite][0]].max(initial=-np.inf)
    if np.isnan(upper):
        upper = values[values > values[is_finite][-1]].min(initial=np.inf)
    estimate = float(to_value(grid[top]))
    unit = estimate if is_log else 1.0
    return Interval(
        estimate=estimate,
        lower=float(lower),
        upper=float(upper),
        standard_error=unit * standard_error,
        monte_carlo_error=unit * noise_error,
        cutoff=float(cutoff),
        grid=to_value(grid),
        smoothed=smoothed + heights[is_finite].max(),
    )


def _smoothing(x: Floats, y: Floats, noise: float) -> tuple[int, float]:
    """Return how many points a local quadratic should take, and its misfit at the top.

    It takes fewer than usual if noise cannot explain the misfit, which is then the profile's shape.
    """
    least = min(FEWEST_POINTS + 1, len(x))
    for count in range(max(math.ceil(_SPAN * len(x)), least), least - 1, -1):
        misfit = _quadratic(x, y, x[y.argmax()], count).misfit
        if misfit <= 2 * noise:
            break
    return count, misfit


def _smoothed(x: Floats, y: Floats, grid: Floats, count: int, noise: float) -> Floats:
    """Return the profile along the grid. Heights without noise are only joined."""
    if noise < _NOISELESS:
        from scipy.interpolate import Akima1DInterpolator

        return Akima1DInterpolator(x, y)(grid)  # type: ignore[no-any-return]
    _, _, _, solvers = _local_fits(x, grid, count)
    return solvers[:, 0] @ y


def _local_fits(x: Floats, centres: Floats, count: int) -> tuple[Floats, ...]:
    """Prepare a quadratic in the `count` points nearest to each centre, with tricube weights.

    Returns:
        For each centre: the distance at which the weights end, the weights, the powers of the
        distances in that unit, and the matrix that turns heights into coefficients.
    """
    distances = x - centres[:, None]
    reaches = 1.1 * np.sort(np.abs(distances))[:, count - 1]
    distances /= reaches[:, None]
    weights = (1 - np.abs(distances).clip(max=1) ** 3) ** 3
    designs = distances[:, :, None] ** np.arange(3)
    weighted = designs.swapaxes(1, 2) * weights[:, None]
    return reaches, weights, designs, np.linalg.solve(weighted @ designs, weighted)


def _quadratic(x: Floats, y: Floats, centre: float, count: int) -> _Quadratic:
    """Fit the local quadratic at one centre, and estimate the noise from its residuals."""
    reach, weights, design, solver = (part[0] for part in _local_fits(x, np.array([centre]), count))
    coefficients = solver @ y

    # The noise is alike at all points, whatever their weights.
    unexplained = np.eye(len(x)) - design @ solver
    freedom = weights @ np.square(unexplained).sum(axis=1)
    variance = float(weights @ np.square(y - design @ coefficients) / freedom)
    units = reach ** np.arange(3.0)
    covariance = variance * solver @ solver.T / np.outer(units, units)
    return _Quadratic(coefficients / units, covariance, math.sqrt(variance))


def _errors(top: _Quadratic) -> tuple[float, float]:
    """Return the standard errors of a quadratic's top: from its curvature, and from noise."""
    _, slope, curvature = top.coefficients
    if not curvature < 0:
        return math.nan, math.nan
    gradient = np.array([0, -1, slope / curvature]) / (2 * curvature)
    return math.sqrt(-0.5 / curvature), math.sqrt(gradient @ top.covariance @ gradient)


def _first_crossing(grid: Floats, depths: Floats) -> float:
    """Return where the depths first rise through zero, or NaN if they begin above it."""
    inside = int((depths >= 0).argmax())
    if not inside:
        return math.nan
    return float(np.interp(0, depths[inside - 1 : inside + 1], grid[inside - 1 : inside + 1]))
