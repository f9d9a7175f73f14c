"""`Law`: a distribution with values for its arguments, as a rising function of a normal."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from gillespie_dask.distributions import truncation
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.typedefs import Floats

_LEAST_TAIL = 1e-300
_LEAST_TAIL_OF_COUNTS = 1e-15
_LEAST_MASS = 1e-200  # between the limits; with less, SciPy's probabilities would underflow
_LARGEST_NORMAL = 37.0  # whose tail is about the least


class Law:
    """A row of the table of distributions, with numbers or arrays for its arguments.

    If it `is_rounded`, its values are the nearest counts. Invalid arguments give NaN.
    """

    def __init__(self, distribution: str, arguments: tuple[Any, ...], is_rounded: bool) -> None:
        from scipy import stats

        self._row = DISTRIBUTIONS[distribution]
        self._arguments = tuple(map(np.asarray, arguments))
        with np.errstate(all="ignore"):
            name, *self._in_scipy = self._row.in_scipy(*self._arguments)
        self._scipy = getattr(stats, name)
        self._is_discrete = isinstance(self._scipy, stats.rv_discrete)
        self._is_whole = self._row.whole or is_rounded

    @cached_property
    def support(self) -> tuple[Any, Any]:
        """The least and the greatest value, before any rounding."""
        low, high = self._scipy.support(*self._in_scipy)
        if self._row.truncates:
            return np.maximum(low, self._arguments[-2]), np.minimum(high, self._arguments[-1])
        return low, high

    @np.errstate(all="ignore")
    def values(self, normals: Floats) -> Floats:
        """Return the values at the same quantiles as these standard normals."""
        from scipy.special import ndtr

        least = _LEAST_TAIL_OF_COUNTS if self._row.whole else _LEAST_TAIL
        below = ndtr(normals).clip(least)
        above = ndtr(-normals).clip(least)
        if self._row.truncates:
            values = self._truncated_quantiles(below, above)
        else:
            values = self._quantiles(below, above)
        return np.rint(values).clip(0) + 0.0 if self._is_whole else values

    @np.errstate(all="ignore")
    def normals(self, values: Floats, within: Floats | float = 0.5) -> Floats:
        """Return the normals that give these values.

        Many give the same count, and `within` is the share of those that lie below the result.
        """
        from scipy.special import ndtri

        if self._is_whole:
            first, last = (np.array(self._tails(end)) for end in self._ends_of_count(values))
            below, above = (1 - within) * first + within * last
        else:
            below, above = self._tails(values)
        normals: Floats = np.where(below < above, ndtri(below), -ndtri(above))
        return normals.clip(-_LARGEST_NORMAL, _LARGEST_NORMAL)

    @np.errstate(all="ignore")
    def log_density(self, values: Floats) -> Floats:
        """Return the log density of each value, or the log probability of each count."""
        if self._is_discrete:
            return np.asarray(self._scipy.logpmf(values, *self._in_scipy))
        if self._is_whole:
            first, last = map(self._tails, self._ends_of_count(values))
            chances = np.where(first[1] < last[0], first[1] - last[1], last[0] - first[0])
            return np.where(values >= 0, np.log(chances), -np.inf)
        densities: Floats = self._scipy.logpdf(values, *self._in_scipy)
        if not self._row.truncates:
            return densities
        low, high = self.support
        densities = np.where((values < low) | (values > high), -np.inf, densities)
        densities -= np.log(self._mass)
        return self._mended_far_out(densities, self._row.log_density, values)

    def _quantiles(self, below: Floats, above: Floats) -> Floats:
        """Return the whole distribution's values with these tails, going by the smaller one."""
        lower = self._scipy.ppf(below, *self._in_scipy)
        upper = self._scipy.isf(above, *self._in_scipy)
        return np.asarray(np.where(below < above, lower, upper))

    def _truncated_quantiles(self, below: Floats, above: Floats) -> Floats:
        low, high = self.support
        whole_below = self._scipy.cdf(low, *self._in_scipy) + below * self._mass
        whole_above = self._scipy.sf(high, *self._in_scipy) + above * self._mass
        values = self._quantiles(whole_below.clip(_LEAST_TAIL), whole_above.clip(_LEAST_TAIL))
        values = np.where(low <= high, values.clip(low, high), np.nan)
        return self._mended_far_out(values, self._far_quantile, below.clip(None, 1 - 2.0**-53))

    def _tails(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the probabilities up to these values, and beyond them."""
        if not self._row.truncates:
            return self._scipy.cdf(values, *self._in_scipy), self._scipy.sf(values, *self._in_scipy)
        low, high = self.support
        values = np.clip(values, low, high)
        below = self._whole_mass(low, values) / self._mass
        above = self._whole_mass(values, high) / self._mass
        return (
            self._mended_far_out(below, partial(self._far_tail, False), values),
            self._mended_far_out(above, partial(self._far_tail, True), values),
        )

    @staticmethod
    def _ends_of_count(counts: Floats) -> tuple[Floats, Floats]:
        return np.where(counts > 0, counts - 0.5, -np.inf), counts + 0.5

    @cached_property
    def _mass(self) -> Any:
        return self._whole_mass(*self.support)

    def _whole_mass(self, low: Any, high: Any) -> Any:
        """Return the whole distribution's probability between two values."""
        below_low, below_high = (self._scipy.cdf(end, *self._in_scipy) for end in (low, high))
        above_low, above_high = (self._scipy.sf(end, *self._in_scipy) for end in (low, high))
        return np.where(above_low < below_high, above_low - above_high, below_high - below_low)

    def _mended_far_out(self, results: Floats, exact: Any, inputs: Floats) -> Floats:
        """Work results out again where the limits lie too far out for SciPy.

        `exact` takes one input and the arguments, with the limits of the support.
        """
        low, high = self.support
        is_far_out = np.broadcast_to((self._mass < _LEAST_MASS) & (low < high), results.shape)
        if is_far_out.any():
            columns = np.broadcast_arrays(inputs, *self._arguments[:-2], low, high, results)[:-1]
            rows = zip(*(column[is_far_out].tolist() for column in columns), strict=True)
            results = np.array(results)
            results[is_far_out] = [exact(*row) for row in rows]
        return results

    def _far_quantile(self, share: float, *arguments: float) -> float:
        kind, a, b, low, high = self._for_truncation(arguments)
        return truncation.quantile(kind, share, a, b, low, high)

    def _far_tail(self, is_upper: bool, value: float, *arguments: float) -> float:
        kind, a, b, low, high = self._for_truncation(arguments)
        first, last = (value, high) if is_upper else (low, value)
        part = truncation.log_mass(kind, a, b, first, last)
        return float(np.exp(part - truncation.log_mass(kind, a, b, low, high)))

    def _for_truncation(
        self, arguments: tuple[float, ...]
    ) -> tuple[int, float, float, float, float]:
        assert self._row.truncates
        a, b = (*arguments[:-2], 0.0)[:2]
        return self._row.truncates[1], a, b, arguments[-2], arguments[-1]
