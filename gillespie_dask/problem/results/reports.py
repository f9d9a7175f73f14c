"""Simulated reports: a draw for each path, output time and element of an observation."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates import with_date
from gillespie_dask.distributions.streams import branched
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import SimulationError
from gillespie_dask.problem.failures.faults import invalid_observation
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.start.first_draws import DrawMany
from gillespie_dask.typedefs import Floats, Words

_DRAWS_AT_ONCE = 2**16


class Reports:
    """Draws the reports of some paths, and checks them.

    Each report has its own stream, made from its path's first stream, its time and its element.
    """

    def __init__(
        self, problem: Problem, times: Floats, latest_starts: Floats, draw_many: DrawMany
    ) -> None:
        """Prepare to draw. A path has no report if it starts after `latest_starts`."""
        self._latest_starts = latest_starts
        self._problem = problem
        self._times = times
        self._draw_many = draw_many
        network = problem.network
        labels = problem.options.recorded.observation
        numbers = network.families.numbers(labels, network.numbering("observations"))
        self._keys = numbers.astype(np.uint64)
        names = np.array(problem.observed_distributions)
        self._columns = {str(name): np.flatnonzero(names == name) for name in np.unique(names)}

    def draw(self, arguments: Floats, streams: Words, starts: Floats, reports: Floats) -> None:
        """Fill `reports`, with NaN where one is cut short, or its arguments missing or invalid."""
        paths, times, elements = reports.shape
        step = max(1, _DRAWS_AT_ONCE // (paths * elements))
        for first in range(0, times, step):
            span = slice(first, first + step)
            by_time = branched(streams, self._times[span].view(np.uint64))
            for name, columns in self._columns.items():
                argument_count = len(DISTRIBUTIONS[name].arguments)
                by_argument = arguments[:, span, columns, :argument_count].T
                given = list(by_argument.reshape(argument_count, -1))
                drawn = self._draw_many(name, given, branched(by_time, self._keys[columns]))
                reports[:, span, columns] = drawn.reshape(by_argument.shape[1:]).T
        reports[self._is_cut_short(starts)] = np.nan

    def check(
        self,
        arguments: Floats,
        reports: Floats,
        covered: tuple[Floats, Floats],
        describe: Callable[[int], str],
    ) -> None:
        """Raise an error for the first report that is due but could not be drawn.

        `covered` has the first and the last time of each path, and `describe` names a row.
        """
        starts, ends = covered
        is_due = (starts[:, None] <= self._times) & (self._times <= ends[:, None])
        is_due = is_due[..., None] & ~self._is_cut_short(starts)
        if (invalid := np.isnan(reports) & is_due).any():
            row, place, column = map(int, np.unravel_index(invalid.argmax(), invalid.shape))
            given = arguments[row, place, column].tolist()
            cause = invalid_observation(self._problem, column, given)
            time = with_date(self._times[place], self._problem.network.calendar)
            raise SimulationError(f"{describe(row)} at time {time}: {cause}")

    def _is_cut_short(self, starts: Floats) -> NDArray[np.bool_]:
        return starts[:, None, None] > self._latest_starts
