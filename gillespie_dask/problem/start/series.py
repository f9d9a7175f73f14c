"""The lines of the timetable that come from time series."""

from collections.abc import Mapping

import numpy as np

from gillespie_dask.dates import Calendar, time_text
from gillespie_dask.errors import InputError
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.problem.prepare.clock import DUE
from gillespie_dask.problem.prepare.problem import Problem, hidden_name
from gillespie_dask.problem.state.states import Timetable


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
    """The lines, in no order, that series and registers add to a run's timetable.

    Past the horizon, engines ask only when the next change is and which values may yet come, to
    tell whether a path is absorbed. So the least and the greatest value stand for all those rows.
    """
    times, slots, values = [np.empty(0)], [np.empty(0, np.int64)], [np.empty(0)]
    sources = {**sources, **_due_times(problem)}
    for name, own in problem.parameters.items():
        if not isinstance(source := sources.get(name), TimeSeries):
            continue
        first, end = source.begins.searchsorted([start, horizon], side="right")
        later = source.levels[end:]
        extremes = [later.min(axis=0), later.max(axis=0)] if len(later) else []
        when = np.append(source.begins[first:end], source.begins[end : end + 1].repeat(2))
        times.append(when.repeat(np.size(own)))
        values.append(np.append(source.levels[first:end], extremes))
        slots.append(np.tile(own, len(when)))
    return Timetable(np.concatenate(times), np.concatenate(slots), np.concatenate(values))


def _due_times(problem: Problem) -> dict[str, TimeSeries]:
    """A register's event is due whenever it has a row."""
    registers = {name: event.register for name, event in problem.events.items() if event.register}
    times = {name: np.unique(own.times.array) for name, own in registers.items() if len(own.times)}
    return {hidden_name(DUE, n): TimeSeries(own, np.ones(len(own))) for n, own in times.items()}
