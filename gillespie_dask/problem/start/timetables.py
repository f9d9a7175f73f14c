"""Works out the times and values in a problem's timetable, and checks them.

A *line* of the timetable gives one parameter a new value at one time. Lines come from steps, timed
events, conditions on time, time series and registers.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from gillespie_dask.dates import Calendar, time_text, with_date
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import Expr, names_in
from gillespie_dask.expressions.vectors import Each, joined
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.model.network.start import value_at_start
from gillespie_dask.problem.prepare.clock import DUE
from gillespie_dask.problem.prepare.prepare import given_value
from gillespie_dask.problem.prepare.problem import Change, Problem, hidden_name, meaning_of
from gillespie_dask.problem.prepare.repeats import Recurrence
from gillespie_dask.problem.state.states import Timetable
from gillespie_dask.typedefs import Floats, Ints

MAX_LINES = 20_000_000  # of all repeating events together


class Timetables:
    """Makes the timetable of each bank. If all paths share one, it is made only once."""

    def __init__(
        self,
        problem: Problem,
        table_rows: Timetable,
        shared: Mapping[str, Any],
        varied: Collection[str],
        earliest: float,
        horizon: float,
    ) -> None:
        """Lay out the lines. All paths start with `shared`, and none before `earliest`."""
        changes = [change for change in problem.timetable if change.every is None]
        self._repeats = [change for change in problem.timetable if change.every is not None]
        self._problem = problem
        self._table_rows = table_rows
        self._earliest = earliest
        self._horizon = horizon
        parameters = joined(
            [np.atleast_1d(problem.parameters[change.parameter]) for change in changes]
        )
        # The lines of one parameter lie side by side, in the order of their changes.
        order = parameters.argsort(kind="stable")
        numbering = Numbering()
        self._parameters = parameters[order]
        places = order.argsort()
        self._just_after, self._is_event, self._is_step = np.zeros((3, len(parameters)), bool)
        self._lines = np.zeros((2, len(parameters), 1))  # times and values
        self._varied_lines: list[tuple[int, Each, Expr]] = []
        for change in changes:
            name = change.parameter
            lines = places[numbering.add("", problem.sizes.get(name))]
            self._just_after[lines] = change.just_after
            self._is_event[lines] = name == hidden_name(DUE, meaning_of(name))
            self._is_step[lines] = name in (meaning_of(name), given_value(meaning_of(name)))
            for part, expr in enumerate((change.time, change.value)):
                if any(name in varied for name in names_in(expr)):
                    self._varied_lines.append((part, lines, expr))
                else:
                    self._lines[part, lines] = value_at_start(expr, shared)
        parts = [
            part
            for change in self._repeats
            for part in (change.time, change.every, change.last)
            if part
        ]
        self.repeats_vary = any(name in varied for part in parts for name in names_in(part))
        self._most_repeats = 0
        if not self.repeats_vary:
            self.make_room(shared, lambda _: "")
        varies = self._varied_lines or self.repeats_vary
        self._shared = None if varies else self._make(shared, 1, lambda _: "")

    @property
    def bytes_per_path(self) -> int:
        """The memory that making one path's timetable takes."""
        lines = len(self._parameters) + len(self._table_rows.times)
        return 0 if self._shared else 48 * lines + 96 * self._most_repeats

    def make_room(self, values: Mapping[str, Any], where: Callable[[int], str]) -> None:
        """Check the repeats of these paths, and count them in `bytes_per_path`."""
        lines = 0
        for change in self._repeats:
            recurrence = self._recurrence(change, values, where)
            _, lines_per_element = recurrence.span(self._earliest, self._horizon)
            lines += len(recurrence.first) * lines_per_element
        if lines > MAX_LINES:
            raise InputError(
                f"the events together repeat more than the limit of {MAX_LINES:,} times; "
                f"raise 'every', or run in parts with start="
            )
        self._most_repeats = max(self._most_repeats, lines)

    def due_at_start(
        self, values: Mapping[str, Any], clock: Floats, *, continued: bool
    ) -> dict[str, Any]:
        """Return, for each repeating event and register, the paths that start when it is due."""
        due = {}
        for change in self._repeats:
            recurrence = self._recurrence(change, values, lambda _: "")
            due[change.parameter] = recurrence.is_due(clock, continued=continued)
        for name, event in self._problem.events.items():
            if event.register:
                times = event.register.times.array
                first = times.searchsorted(clock)
                end = times.searchsorted(clock, "right")
                due[hidden_name(DUE, name)] = first < end
        return due

    def of(
        self, values: Mapping[str, Any], clock: Floats, where: Callable[[int], str]
    ) -> tuple[Timetable, Ints]:
        """Return the timetable of paths that start with these values, and each one's next line."""
        timetable = self._shared or self._make(values, len(clock), where)
        if self._shared:
            return timetable, timetable.times[0].searchsorted(clock, side="right")
        return timetable, (timetable.times <= clock[:, None]).sum(axis=1)

    def _recurrence(
        self, change: Change, values: Mapping[str, Any], where: Callable[[int], str]
    ) -> Recurrence:
        return Recurrence(change, self._problem.network.families, values, where)

    def _make(self, values: Mapping[str, Any], rows: int, where: Callable[[int], str]) -> Timetable:
        if not (len(self._parameters) or self._repeats or len(self._table_rows.times)):
            times = np.full((rows, 1), np.inf)
            levels = np.zeros((rows, 1))
            return Timetable(times, np.zeros((rows, 1), np.int64), levels)
        lines = self._lines.repeat(rows, axis=2)
        for part, places, expr in self._varied_lines:
            lines[part, places] = value_at_start(expr, values)
        times, levels = lines.transpose(0, 2, 1)
        if len(self._parameters):
            self._check_events(times, where)
            self._check_lines(times, levels, where)
        times = np.where(self._just_after, np.nextafter(times, np.inf), times)
        parts = [(times, self._parameters, levels)]
        for change in self._repeats:
            repeat_times = self._recurrence(change, values, where).lines(
                self._earliest, self._horizon
            )
            parameters = np.repeat(
                self._problem.parameters[change.parameter], repeat_times.shape[2]
            )
            parts.append(
                (
                    repeat_times.swapaxes(0, 1).reshape(-1, len(parameters)),
                    parameters,
                    np.ones(len(parameters)),
                )
            )
        times, parameters, levels = (
            np.hstack([np.broadcast_to(part, (rows, part.shape[-1])) for part in column])
            for column in zip(*parts, self._table_rows, strict=True)
        )
        order = np.argsort(times, axis=1, kind="stable")

        def closed(array: Any, end: float) -> Any:
            ordered = np.take_along_axis(array, order, axis=1)
            return np.ascontiguousarray(np.hstack([ordered, np.full((rows, 1), end, array.dtype)]))

        return Timetable(closed(times, np.inf), closed(parameters, 0), closed(levels, 0))

    def _name(self, line: int) -> str:
        name, row = self._problem.parameters.find(self._parameters[line])
        return self._problem.network.families.spell_one(meaning_of(name), row)

    def _check_events(self, times: Floats, where: Callable[[int], str]) -> None:
        """Refuse an event that is due twice at one time."""
        order = np.lexsort((times, np.broadcast_to(self._parameters, times.shape)), axis=1)
        ordered = np.take_along_axis(times, order, axis=1)
        twice = (np.diff(self._parameters[order], prepend=-1) == 0) & self._is_event[order]
        twice &= (ordered == np.roll(ordered, 1, 1)) & (ordered >= self._earliest)
        if twice.any():
            row, place = np.argwhere(twice)[0]
            name = self._name(order[row, place])
            time = with_date(ordered[row, place], self._problem.network.calendar)
            raise InputError(f"event {name} is due twice at time {time}{where(row)}")

    def _check_lines(self, times: Floats, levels: Floats, where: Callable[[int], str]) -> None:
        """Refuse lines that are no numbers, and steps that begin late or are out of order."""
        first = np.diff(self._parameters, prepend=-1) != 0
        faults = {
            "must have times and values that are numbers": np.isnan(times) | ~np.isfinite(levels),
            "must be in order of time": self._is_step & ~first & (times < np.roll(times, 1, 1)),
        }
        for rule, broken in faults.items():
            if broken.any():
                row, line = np.argwhere(broken)[0]
                if self._is_step[line]:
                    what = f"the steps of {self._name(line)}"
                else:
                    what = "events and conditions"
                time = with_date(times[row, line], self._problem.network.calendar)
                raise InputError(
                    f"{what} {rule}, but there is {levels[row, line]} at time {time}{where(row)}"
                )
        if (is_late := self._is_step & first & (times > self._earliest)).any():
            row, line = np.argwhere(is_late)[0]
            time = with_date(times[row, line], self._problem.network.calendar)
            # The scenarios of a sweep share their times, so those do not tell which one is late.
            times_vary = any(part == 0 for part, _, _ in self._varied_lines)
            raise InputError(
                f"the steps of {self._name(line)} must begin at or before t_start = "
                f"{self._earliest}, but some begin only at time {time}"
                f"{where(row) if times_vary else ''}"
            )


def check_covered(
    sources: Mapping[str, object], start: float, horizon: float, calendar: Calendar | None
) -> None:
    """Refuse a run that would read a table outside its times, or where a cell is empty."""
    for name, source in sources.items():
        if not isinstance(source, TimeSeries):
            continue
        run = f"from {time_text(start, calendar)} to {time_text(horizon, calendar)}"
        if source.beyond is None and (start < source.times[0] or horizon > source.times[-1]):
            first, last = (time_text(time, calendar) for time in source.times[[0, -1]])
            raise InputError(
                f"the table of {name} goes from {first} to {last}, but the run {run}; "
                f"add rows, or give the table 'beyond: hold' or a number for the times outside"
            )
        for rows in source.empty:
            if source.reads(rows, start, horizon):
                when = time_text(source.times[rows.first], calendar)
                is_inside = rows.first > 0 and rows.last + 1 < len(source.times)
                other_remedy = "'between: linear'" if is_inside else "a shorter run"
                raise InputError(
                    f"{rows.cell}: the cell is empty, but the run {run} reads {name} for {when}; "
                    f"fill it in, or use {other_remedy}"
                )


def rows_within(
    problem: Problem, sources: Mapping[str, object], start: float, horizon: float
) -> Timetable:
    """Return the lines, in no order, that series and registers add to a run's timetable.

    Past the horizon, engines ask only when the next change is and which values may yet come, to
    tell whether a path is absorbed. So the least and the greatest value stand for all those rows.
    """
    times = [np.empty(0)]
    parameters = [np.empty(0, np.int64)]
    values = [np.empty(0)]
    sources = {**sources, **_due_times(problem)}
    for name, numbers in problem.parameters.items():
        source = sources.get(name)
        if not isinstance(source, TimeSeries):
            continue
        first, end = source.begins.searchsorted([start, horizon], side="right")
        later = source.levels[end:]
        extremes = [later.min(axis=0), later.max(axis=0)] if len(later) else []
        when = np.append(source.begins[first:end], source.begins[end : end + 1].repeat(2))
        times.append(when.repeat(np.size(numbers)))
        values.append(np.append(source.levels[first:end], extremes))
        parameters.append(np.tile(numbers, len(when)))
    return Timetable(np.concatenate(times), np.concatenate(parameters), np.concatenate(values))


def _due_times(problem: Problem) -> dict[str, TimeSeries]:
    """Return a series for each register that makes its event due whenever it has a row."""
    due = {}
    for name, event in problem.events.items():
        if event.register and len(event.register.times):
            times = np.unique(event.register.times.array)
            due[hidden_name(DUE, name)] = TimeSeries(times, np.ones(len(times)))
    return due
