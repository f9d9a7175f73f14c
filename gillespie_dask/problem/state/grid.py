"""The grid of the binomial method. A *position* is a time, counted in steps from the origin."""

from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.errors import InputError
from gillespie_dask.problem.rules import GRID_ROUNDING, ON_GRID
from gillespie_dask.typedefs import Floats


class StepGrid(NamedTuple):
    """The times at which binomial steps begin.

    A step is also `numerator / denominator`, so that three steps of 0.7 end at 2.1 itself.
    """

    origin: float
    dt: float
    per_unit: float
    numerator: float
    denominator: float

    @classmethod
    def through(cls, time: float, dt: float) -> Self:
        """Return the grid that has `time` on it, with its origin at 0 if that is on it too."""
        ratio = Fraction(dt).limit_denominator(10**6)
        parts = ratio.as_integer_ratio() if abs(float(ratio) - dt) <= 2**-51 * dt else (dt, 1)
        grid = cls(0.0, dt, 1 / dt, *map(float, parts))
        return grid._replace(origin=time) if grid.position(time) % 1 else grid

    def position(self, time: Any) -> Any:
        """Return the position of a time. It is whole if only rounding keeps it off the grid."""
        steps = (time - self.origin) * self.per_unit
        nearest = np.rint(steps) + 0.0
        return np.where(np.abs(steps - nearest) <= self._slack(time), nearest, steps)

    def time_at(self, position: Any) -> Any:
        """Return the time of a position."""
        return self.origin + position * self.numerator / self.denominator

    def snapped(self, times: Floats) -> Floats:
        """Return output times as the grid has them, so that their rounding changes no rate.

        The horizon stays as it is, since no step starts there, and so does a time that cuts a step.
        """
        positions = self.position(times[:-1])
        earlier = np.where(positions % 1, times[:-1], self.time_at(positions))
        return np.append(earlier.clip(None, times[-1]), times[-1])

    def divides(self, times: Floats) -> bool:
        """Tell whether all these times are a whole number of steps from time 0."""
        return not np.any(self._replace(origin=0.0).position(times) % 1)

    def check(self, first: float, times: Floats, most_steps: int, *, may_cut: bool = False) -> None:
        """Refuse too small a step, and times between the steps unless they `may_cut` one."""
        if not self._slack(max(abs(first), abs(times[-1]))) < 0.01:
            raise InputError(f"dt = {self.dt} is too small to move the clock at these times")
        positions = self.position(times)
        off = np.flatnonzero(positions % 1)
        if len(off) and not may_cut:
            before = np.floor(positions[off[0]])
            raise InputError(
                f"time {times[off[0]]} falls between the steps at {self.time_at(before):.12g} and "
                f"{self.time_at(before + 1):.12g}; with dt = {self.dt:.12g}, every time must be "
                f"a whole number of steps from the start. Write a fraction in full, as 1/12"
            )
        steps = np.diff(positions, prepend=self.position(first)).max()
        if steps > most_steps:
            raise InputError(
                f"dt = {self.dt} makes {steps:,.0f} steps between two output times, more than "
                f"max_interval_events={most_steps:,}; raise one or the other"
            )

    def _slack(self, time: Any) -> Any:
        return ON_GRID + np.abs(time) * self.per_unit * GRID_ROUNDING
