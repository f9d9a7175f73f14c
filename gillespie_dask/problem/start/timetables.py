"""Works out the times and values in a problem's timetable, and checks them."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from gillespie_dask.dates import with_date
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import TIME, Expr, names_in
from gillespie_dask.expressions.vectors import Each, joined
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.model.network.start import value_at_start
from gillespie_dask.problem.prepare.clock import DUE
from gillespie_dask.problem.prepare.prepare import given_value
from gillespie_dask.problem.prepare.problem import Change, Problem, hidden_name, meaning_of
from gillespie_dask.problem.prepare.repeats import Recurrence
from gillespie_dask.problem.state.states import Timetable
from gillespie_dask.typedefs import Floats, Ints

MAX_LINES = 20_000_000  # of all repeating events together


class Timetables:
    def __init__(
        self,
        problem: Problem,
        table_rows: Timetable,
        shared: Mapping[str, Any],
        varied: Collection[str],
        earliest: float,
        horizon: float,
    ) -> None:
        """`shared` has the values that all paths start with. None starts before `earliest`."""
        changes = [change for change in problem.timetable if change.every is None]
        self._repeats = [change for change in problem.timetable if change.every is not None]
        self._problem, self._table_rows = problem, table_rows
        self._earliest, self._horizon = earliest, horizon
        slots = joined([np.atleast_1d(problem.parameters[c.parameter]) for c in changes])
        # The lines of one slot lie side by side, in the order of their changes.
        order, numbering = slots.argsort(kind="stable"), Numbering()
        self._slots, places = slots[order], order.argsort()
        self._just_after, self._is_event, self._is_step = np.zeros((3, len(slots)), bool)
        self._lines = np.zeros((2, len(slots), 1))  # times and values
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
        parts = [part for c in self._repeats for part in (c.time, c.every, c.last) if part]
        self.repeats_vary = any(name in varied for part in parts for name in names_in(part))
        self._most_repeats = 0
        if not self.repeats_vary:
            self.make_room(shared, lambda _: "")
        varies = self._varied_lines or self.repeats_vary
        self._shared = None if varies else self._make(shared, 1, lambda _: "")

    @property
    def bytes_per_path(self) -> int:
        lines = len(self._slots) + len(self._table_rows.times)
        return 0 if self._shared else 48 * lines + 96 * self._most_repeats

    def make_room(self, values: Mapping[str, Any], where: Callable[[int], str]) -> None:
        """Check the repeats of these paths, and count them in `bytes_per_path`."""
        found = (self._recurrence(change, values, where) for change in self._repeats)
        lines = sum(len(own.first) * own.span(self._earliest, self._horizon)[1] for own in found)
        if lines > MAX_LINES:
            raise InputError(
                f"the events together repeat more than the limit of {MAX_LINES:,} times; "
                f"raise 'every', or run in parts with start="
            )
        self._most_repeats = max(self._most_repeats, lines)

    def due_at_start(
        self, values: Mapping[str, Any], clock: Floats, *, continued: bool
    ) -> dict[str, Any]:
        """For each repeating event and each register, the paths that start at one of its times."""
        due = {}
        for change in self._repeats:
            recurrence = self._recurrence(change, values, lambda _: "")
            due[change.parameter] = recurrence.is_due(clock, continued=continued)
        for name, event in self._problem.events.items():
            if event.register:
                times = event.register.times.array
                first, end = times.searchsorted(clock), times.searchsorted(clock, "right")
                due[hidden_name(DUE, name)] = first < end
        return due

    def of(
        self, values: Mapping[str, Any], rows: int, where: Callable[[int], str]
    ) -> tuple[Timetable, Ints]:
        """The timetable of paths that start with these values, and the line that each has next."""
        timetable = self._shared or self._make(values, rows, where)
        clock = np.broadcast_to(values[TIME.name], rows)
        if self._shared:
            return timetable, timetable.times[0].searchsorted(clock, side="right")
        return timetable, (timetable.times <= clock[:, None]).sum(axis=1)

    def _recurrence(
        self, change: Change, values: Mapping[str, Any], where: Callable[[int], str]
    ) -> Recurrence:
        return Recurrence(change, self._problem.network.families, values, where)

    def _make(self, values: Mapping[str, Any], rows: int, where: Callable[[int], str]) -> Timetable:
        if not (len(self._slots) or self._repeats or len(self._table_rows.times)):
            times, levels = np.full((rows, 1), np.inf), np.zeros((rows, 1))
            return Timetable(times, np.zeros((rows, 1), np.int64), levels)
        lines = self._lines.repeat(rows, axis=2)
        for part, own, expr in self._varied_lines:
            lines[part, own] = value_at_start(expr, values)
        times, levels = lines.transpose(0, 2, 1)
        if len(self._slots):
            self._check_events(times, where)
            self._check_lines(times, levels, where)
        times = np.where(self._just_after, np.nextafter(times, np.inf), times)
        parts = [(times, self._slots, levels)]
        for change in self._repeats:
            more = self._recurrence(change, values, where).lines(self._earliest, self._horizon)
            slots = np.repeat(self._problem.parameters[change.parameter], more.shape[2])
            parts.append((more.swapaxes(0, 1).reshape(-1, len(slots)), slots, np.ones(len(slots))))
        times, slots, levels = (
            np.hstack([np.broadcast_to(part, (rows, part.shape[-1])) for part in column])
            for column in zip(*parts, self._table_rows, strict=True)
        )
        order = np.argsort(times, axis=1, kind="stable")

        def closed(array: Any, end: float) -> Any:
            ordered = np.take_along_axis(array, order, axis=1)
            return np.ascontiguousarray(np.hstack([ordered, np.full((rows, 1), end, array.dtype)]))

        return Timetable(closed(times, np.inf), closed(slots, 0), closed(levels, 0))

    def _name(self, line: int) -> str:
        name, row = self._problem.parameters.find(self._slots[line])
        return self._problem.network.families.spell_one(meaning_of(name), row)

    def _check_events(self, times: Floats, where: Callable[[int], str]) -> None:
        order = np.lexsort((times, np.broadcast_to(self._slots, times.shape)), axis=1)
        ordered = np.take_along_axis(times, order, axis=1)
        twice = (np.diff(self._slots[order], prepend=-1) == 0) & self._is_event[order]
        twice &= (ordered == np.roll(ordered, 1, 1)) & (ordered >= self._earliest)
        if twice.any():
            row, place = np.argwhere(twice)[0]
            name = self._name(order[row, place])
            time = with_date(ordered[row, place], self._problem.network.calendar)
            raise InputError(f"event {name} is due twice at time {time}{where(row)}")

    def _check_lines(self, times: Floats, levels: Floats, where: Callable[[int], str]) -> None:
        first = np.diff(self._slots, prepend=-1) != 0
        faults = {
            "must have times and values that are numbers": np.isnan(times) | ~np.isfinite(levels),
            f"must begin at or before t_start = {self._earliest}": (
                self._is_step & first & (times > self._earliest)
            ),
            "must be in order of time": self._is_step & ~first & (times < np.roll(times, 1, 1)),
        }
        for rule, broken in faults.items():
            if broken.any():
                row, line = np.argwhere(broken)[0]
                what = "events and conditions"
                what = f"the steps of {self._name(line)}" if self._is_step[line] else what
                time = with_date(times[row, line], self._problem.network.calendar)
                raise InputError(
                    f"{what} {rule}, but there is {levels[row, line]} at time {time}{where(row)}"
                )
