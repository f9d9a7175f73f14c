"""What the passing of time alone will do: breakpoints, and bounds on rates."""

from typing import Any

import numpy as np

from gillespie_dask.engines.methods import method_options
from gillespie_dask.engines.reference.instant import Instant
from gillespie_dask.engines.reference.paths import ALL, Columns, LivePaths, Rules
from gillespie_dask.engines.reference.propensities import Propensities
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import COARSE_CLOCK, MAX_SEARCH_STEPS, MAX_TINY_STEPS, MAX_WINDOW
from gillespie_dask.typedefs import Floats, Ints


class Lookahead:
    def __init__(self, paths: LivePaths, propensities: Propensities, instant: Instant) -> None:
        self.paths, self.state, self.propensities = paths, paths.state, propensities
        problem = paths.problem
        self.keeps_bounds = method_options(problem).keeps_bounds
        self.timetable = paths.bank.timetable
        self.watched = Rules(problem, problem.watched)
        self.switches = instant.switches

    def _line(self, columns: Columns) -> tuple[Any, Ints]:
        """Where each replicate stands in the timetable."""
        row = self.state.row[columns] if len(self.timetable.times) > 1 else 0
        return row, self.state.next_change[columns]

    def next_change(self, columns: Columns = ALL) -> Floats:
        times: Floats = self.timetable.times[self._line(columns)]
        return times

    def apply_changes(self, columns: Ints) -> None:
        """Set the parameters whose time has come."""
        while len(columns := columns[self.next_change(columns) <= self.state.clock[columns]]):
            line = self._line(columns)
            places = self.paths.bank.slots.searchsorted(self.timetable.slots[line])
            self.state.parameters[places, columns] = self.timetable.values[line]
            self.state.next_change[columns] += 1

    def first_crossing(self, until: Floats) -> Floats:
        """The first float after the clock, up to `until`, at which a watched value changes."""
        now = self.paths.evaluate(self.watched, ALL)
        found = np.full(len(until), np.inf)
        safe = self.state.clock.copy()
        # After a change that came at once, the next one is likely to be as near.
        stride = np.where(self.state.tiny_crossings, 0.0, until - safe)
        for _ in range(MAX_SEARCH_STEPS):
            columns = np.flatnonzero((safe < until) & np.isinf(found))
            if not len(columns):
                return found
            start = np.nextafter(safe[columns], np.inf)
            end = np.clip(safe[columns] + stride[columns], start, until[columns])
            steady = np.ones(len(columns), bool)
            bounds = self.watched.enclose(self.paths.box(columns, start, end))
            for (low, high), value in zip(bounds, now[:, columns], strict=True):
                steady &= (low == value) & (high == value)
            single = np.flatnonzero(~steady & (start == end))
            if len(single):
                then = self.paths.evaluate(self.watched, columns[single], end[single])
                steady[single] = (then == now[:, columns[single]]).all(axis=0)
                crossed = single[~steady[single]]
                found[columns[crossed]] = end[crossed]
            stride[columns] = (end - safe[columns]) * np.where(steady, 2.0, 0.5)
            safe[columns[steady]] = end[steady]
        self.paths.fail(Kind.UNRESOLVED, columns[0])

    def count_crossings(self, columns: Ints, tiny: Any) -> None:
        """Conditions on time can change without end, and with no reaction for limits to count."""
        if not (self.switches and len(columns)):
            return
        paths, state = self.paths, self.state
        changed = np.array(
            [
                paths.evaluate(rule, columns)[0] != state.parameters[paths.own[name], columns]
                for name, rule in self.switches.items()
            ]
        )
        crossed = changed.any(axis=0)
        columns, switches = columns[crossed], changed.argmax(axis=0)[crossed]
        state.crossings[columns] += 1
        state.tiny_crossings[columns] = np.where(
            tiny[crossed], state.tiny_crossings[columns] + 1, 0
        )
        most = paths.problem.options.limits.max_interval_events
        for kind, excess in (
            (Kind.CHATTER, state.tiny_crossings[columns] > MAX_TINY_STEPS),
            (Kind.SWITCHING, state.crossings[columns] > most),
        ):
            if excess.any():
                paths.fail(kind, columns[excess.argmax()], switches[excess.argmax()])

    def bounds(self) -> tuple[Floats, Floats]:
        """Over each replicate's window: running sums of lower bounds, and a bound on the total.

        A window is twice as wide as the last, and is halved until at most one candidate is to be
        expected between the bounds. Neither the output times nor the horizon has a say.
        """
        state, columns = self.state, np.arange(len(self.state.clock))
        expired = columns[state.clock >= state.window_end]
        is_kept = (state.clock < state.window_end) & self.keeps_bounds
        self._open_window(expired, np.minimum(2 * state.window_width[expired], MAX_WINDOW))
        floors, ceiling = (
            np.zeros((len(self.propensities.rules) + 1, len(columns))),
            0 * state.clock,
        )
        while len(columns):
            start = np.where(is_kept, state.window_start, state.clock)[columns]
            state.window_start[columns], last = (
                start,
                np.nextafter(state.window_end[columns], -np.inf),
            )
            low, high = np.zeros((2, len(floors), len(columns)))
            for row, own in enumerate(
                self.propensities.enclose(self.paths.box(columns, start, last)), 1
            ):
                low[row], high[row] = own
            if len(single := np.flatnonzero(last == start)):
                low[1:, single] = high[1:, single] = self.propensities.values(columns[single])
            floors[:, columns] = np.maximum(low, 0).cumsum(axis=0)
            total = ceiling[columns] = np.maximum(high, 0).cumsum(axis=0)[-1]
            # A kept bound may lie far above the rates, and must not stall the clock.
            holds = is_kept[columns] & (low >= 0).all(axis=0)
            holds &= total * np.abs(state.clock[columns]) < COARSE_CLOCK
            holds |= self._is_narrow(columns, total - low.cumsum(axis=0)[-1]) | (last == start)
            columns = columns[~holds]
            self._open_window(columns, state.window_width[columns] / 2)
            is_kept[columns] = False
        narrowest = state.window_end == np.nextafter(state.window_start, np.inf)
        state.narrow_windows = np.where(narrowest, state.narrow_windows + 1, 0)
        if state.narrow_windows.max() > MAX_TINY_STEPS:
            self._fail_unbounded(int(state.narrow_windows.argmax()))
        return floors, ceiling

    def close_if_wide(self, columns: Ints, gap: Floats) -> None:
        """End a window whose bounds have drawn apart, as when counts grew after it opened."""
        wide = columns[~self._is_narrow(columns, gap)]
        self.state.window_end[wide] = self.state.clock[wide]
        self.state.window_width[wide] /= 4

    def _is_narrow(self, columns: Ints, gap: Floats) -> Any:
        return gap * (self.state.window_end - self.state.clock)[columns] <= 1

    def _open_window(self, columns: Ints, width: Floats) -> None:
        clock = self.state.clock[columns]
        self.state.window_width[columns] = width
        self.state.window_end[columns] = np.maximum(clock + width, np.nextafter(clock, np.inf))

    def _fail_unbounded(self, column: int) -> None:
        clock = self.state.clock[[column]]
        box = self.paths.box(np.array([column]), clock, np.nextafter(clock, np.inf))
        widths = [np.sum(high - low) for low, high in self.propensities.enclose(box)]
        self.paths.fail(Kind.UNBOUNDED, column, np.argmax(widths))
