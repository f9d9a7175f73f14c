"""One step of the integrator, as a polynomial that can be evaluated and bounded anywhere in it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval

from gillespie_dask.engines.reference.intervals import Interval
from gillespie_dask.typedefs import Floats

_DEGREE = 5  # no curve of the solvers has a higher one
_POWERS = np.arange(1, _DEGREE + 1)
_SHARES = (1 - np.cos(np.pi * _POWERS / _DEGREE)) / 2  # Chebyshev's points, but for the one at 0
_FIT = np.linalg.inv(_SHARES[:, None] ** _POWERS)


def fitted_curve(solver: Any, before: Floats) -> Floats:
    """Return the `curve` of the step that one of SciPy's solvers has just taken from `before`."""
    states = solver.dense_output()(solver.t_old + _SHARES * solver.step_size)
    curve: Floats = _FIT @ (states.T - before)
    return curve


class Step(NamedTuple):
    """The components from `begin` to `end`."""

    begin: float
    end: float
    lag: float  # what rounding has left out of `begin`
    length: float
    first_variables: Floats
    last_variables: Floats
    least: Floats  # by variable: what it is read as if it is lower
    curve: Floats  # (power, component): the gain as a polynomial in the step's share, from power 1

    def gains(self, times: Any) -> Floats:
        """Return what each component has gained since the beginning, by one time or by several."""
        share = self._share(times)
        gains: Floats = share * polyval(share, self.curve)
        return gains

    def variables(self, times: Any) -> Floats:
        """Return the variables at one time, or a column of them for each of several."""
        gains = self.gains(times)[: len(self.least)]
        values = np.where(
            np.expand_dims(times >= self.end, -1),
            self.last_variables,
            self.first_variables + gains.T,
        )
        return np.maximum(values, self.least).T

    def bounds(self, starts: Floats, ends: Floats) -> Interval:
        """Return bounds on the variables, with a column for each of some stretches of time."""
        first = self.variables(starts)
        last = self.variables(ends)
        bend = (_POWERS * (_POWERS - 1)) @ np.abs(self.curve[:, : len(self.least)])
        bulge = np.outer(bend, (self._share(ends) - self._share(starts)) ** 2 / 8)
        bulge[np.abs(last - first) > 4 * bulge] = 0  # too steep to turn
        low = np.maximum(np.minimum(first, last) - bulge, self.least[:, None])
        return low, np.maximum(first, last) + bulge

    def _share(self, times: Any) -> Any:
        share = np.clip(((times - self.begin) - self.lag) / self.length, 0.0, 1.0)
        return np.where(times >= self.end, 1.0, share)
