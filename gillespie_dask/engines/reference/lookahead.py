"""What the passing of time alone will do: breakpoints, and bounds on rates.

The *timetable* lists the changes of parameters at known times. A *watched* value depends on time
and changes in jumps, whose times are searched for. A *window* is a stretch of time over which the
rates that move smoothly are bounded.
"""

from typing import Any

import numpy as np

from gillespie_dask.engines.methods import method_options
from gillespie_dask.engines.reference.instant import Instant
from gillespie_dask.engines.reference.paths import ALL, Columns, LivePaths, Propensities, Rules
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import (
    COARSE_CLOCK,
    MAX_SEARCH_STEPS,
    MAX_TINY_STEPS,
    MAX_WINDOW,
    TINY_STEP,
)
from gillespie_dask.typedefs import Floats, Ints


def hardly_moves(start: Floats, end: Floats) -> Any:
    """Return whether the clock goes only a few floats from `start` to a breakpoint at `end`."""
    return np.nextafter(end, -np.inf) - start <= TINY_STEP * (np.abs(end) + TINY_STEP)


class Lookahead:
    """Finds each path's next breakpoint, and bounds its rates until then."""

    def __init__(self, paths: LivePaths, propensities: Propensities, instant: Instant) -> None:
        self.paths = paths
        self.state = paths.state
        self.propensities = propensities
        problem = paths.problem
        self.keeps_bounds = method_options(problem).keeps_bounds
        self.timetable = paths.bank.timetable
        self.watched = Rules(problem, problem.watched)
        self.switches = instant.switches

    def _line(self, columns: Columns) -> tuple[Any, Ints]:
        """Return the index of each path's next line in the timetable."""
        row = self.state.row[columns] if len(self.timetable.times) > 1 else 0
        return row, self.state.next_change[columns]

    def next_change(self, columns: Columns = ALL) -> Floats:
        """Return the time of each path's next change in the timetable."""
        times: Floats = self.timetable.times[self._line(columns)]
        return times

    def apply_changes(self, columns: Ints) -> None:
        """Set the parameters whose time has come."""
        while True:
            columns = columns[self.next_change(columns) <= self.state.clock[columns]]
            if not len(columns):
                return
            line = self._line(columns)
            places = self.paths.bank.path_parameters.searchsorted(self.timetable.parameters[line])
            self.state.parameters[places, columns] = self.timetable.values[line]
            self.state.next_change[columns] += 1

    def first_crossing(self, until: Floats) -> Floats:
        """Return the first time, up to `until`, at which a watched value changes, or infinity.

        The search strides forwards from the clock. It doubles a stride over which interval
        arithmetic shows no change, and halves any other, down to a single float.
        """
        values_now = self.paths.evaluate(self.watched, ALL)
        crossing = np.full(len(until), np.inf)
        steady_until = self.state.clock.copy()
        # After a change that came at once, the next one is likely to be as near.
        stride = np.where(self.state.tiny_crossings, 0.0, until - steady_until)
        for _ in range(MAX_SEARCH_STEPS):
            columns = np.flatnonzero((steady_until < until) & np.isinf(crossing))
            if not len(columns):
                return crossing
            start = np.nextafter(steady_until[columns], np.inf)
            end = np.clip(steady_until[columns] + stride[columns], start, until[columns])
            is_steady = np.ones(len(columns), bool)
            bounds = self.watched.enclose(self.paths.box(columns, start, end))
            for (low, high), value in zip(bounds, values_now[:, columns], strict=True):
                is_steady &= (low == value) & (high == value)
            single = np.flatnonzero(~is_steady & (start == end))
            if len(single):
                values_then = self.paths.evaluate(self.watched, columns[single], end[single])
                is_steady[single] = (values_then == values_now[:, columns[single]]).all(axis=0)
                crossed = single[~is_steady[single]]
                crossing[columns[crossed]] = end[crossed]
            stride[columns] = (end - steady_until[columns]) * np.where(is_steady, 2.0, 0.5)
            steady_until[columns[is_steady]] = end[is_steady]
        self.paths.fail(Kind.UNRESOLVED, columns[0])

    def count_crossings(self, columns: Ints, is_tiny: Any) -> None:
        """Count a crossing in each path where a switch changes, and fail if there are too many.

        Conditions on time can change without end, and with no reaction for limits to count.
        `is_tiny` says for each path whether its clock has hardly moved.
        """
        if not (self.switches and len(columns)):
            return
        paths = self.paths
        state = self.state
        changed = np.array(
            [
                paths.evaluate(rule, columns)[0]
                != state.parameters[paths.parameter_places[name], columns]
                for name, rule in self.switches.items()
            ]
        )
        crossed = changed.any(axis=0)
        columns = columns[crossed]
        switches = changed.argmax(axis=0)[crossed]
        state.crossings[columns] += 1
        state.tiny_crossings[columns] = np.where(
            is_tiny[crossed], state.tiny_crossings[columns] + 1, 0
        )
        most_crossings = paths.problem.options.limits.max_interval_events
        for kind, is_excessive in (
            (Kind.CHATTER, state.tiny_crossings[columns] > MAX_TINY_STEPS),
            (Kind.SWITCHING, state.crossings[columns] > most_crossings),
        ):
            if is_excessive.any():
                place = is_excessive.argmax()
                paths.fail(kind, columns[place], switches[place])

    def bounds(self) -> tuple[Floats, Floats]:
        """Return running sums of lower bounds on the rates, and an upper bound on their total.

        They hold over each path's window. A new window is twice as wide as the last, and is halved
        until at most one candidate is to be expected between the bounds. Neither the output times
        nor the horizon has a say.
        """
        state = self.state
        columns = np.arange(len(self.state.clock))
        expired = columns[state.clock >= state.window_end]
        is_kept = (state.clock < state.window_end) & self.keeps_bounds
        self._open_window(expired, np.minimum(2 * state.window_width[expired], MAX_WINDOW))
        lower_sums = np.zeros((len(self.propensities.rules) + 1, len(columns)))
        upper_total = 0 * state.clock
        while len(columns):
            start = np.where(is_kept, state.window_start, state.clock)[columns]
            last = np.nextafter(state.window_end[columns], -np.inf)
            state.window_start[columns] = start
            low, high = np.zeros((2, len(lower_sums), len(columns)))
            rate_bounds = self.propensities.enclose(self.paths.box(columns, start, last))
            for row, interval in enumerate(rate_bounds, 1):
                low[row], high[row] = interval
            single = np.flatnonzero(last == start)  # windows of one float, whose rates are known
            if len(single):
                low[1:, single] = high[1:, single] = self.propensities.values(columns[single])
            lower_sums[:, columns] = np.maximum(low, 0).cumsum(axis=0)
            total = np.maximum(high, 0).cumsum(axis=0)[-1]
            upper_total[columns] = total
            # A kept bound may lie far above the rates, and must not stall the clock.
            is_usable = is_kept[columns] & (low >= 0).all(axis=0)
            is_usable &= total * np.abs(state.clock[columns]) < COARSE_CLOCK
            is_usable |= self._is_narrow(columns, total - low.cumsum(axis=0)[-1]) | (last == start)
            columns = columns[~is_usable]
            self._open_window(columns, state.window_width[columns] / 2)
            is_kept[columns] = False
        narrowest = state.window_end == np.nextafter(state.window_start, np.inf)
        state.narrow_windows = np.where(narrowest, state.narrow_windows + 1, 0)
        if state.narrow_windows.max() > MAX_TINY_STEPS:
            self._fail_unbounded(int(state.narrow_windows.argmax()))
        return lower_sums, upper_total

    def close_if_wide(self, columns: Ints, gap: Floats) -> None:
        """End a window whose bounds have drawn apart, as when counts grew after it opened."""
        wide = columns[~self._is_narrow(columns, gap)]
        self.state.window_end[wide] = self.state.clock[wide]
        self.state.window_width[wide] /= 4

    def _is_narrow(self, columns: Ints, gap: Floats) -> Any:
        """Return where the rest of the window expects at most one candidate between the bounds."""
        return gap * (self.state.window_end - self.state.clock)[columns] <= 1

    def _open_window(self, columns: Ints, width: Floats) -> None:
        clock = self.state.clock[columns]
        self.state.window_width[columns] = width
        self.state.window_end[columns] = np.maximum(clock + width, np.nextafter(clock, np.inf))

    def _fail_unbounded(self, column: int) -> None:
        """Fail, naming the channel whose bounds lie furthest apart."""
        clock = self.state.clock[[column]]
        box = self.paths.box(np.array([column]), clock, np.nextafter(clock, np.inf))
        widths = [np.sum(high - low) for low, high in self.propensities.enclose(box)]
        self.paths.fail(Kind.UNBOUNDED, column, np.argmax(widths))
