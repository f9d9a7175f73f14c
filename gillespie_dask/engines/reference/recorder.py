"""Writes what is asked of a bank into its results. It draws nothing and changes no path."""

from typing import Any

import numpy as np

from gillespie_dask.engines.reference.paths import LivePaths, Rules
from gillespie_dask.engines.reference.queues import Queues
from gillespie_dask.expressions.trees import ZERO, Expr, Name
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import (
    HORIZON,
    MOST_ARGUMENTS,
    OUTPUTS,
    STOPPED,
    Log,
    Results,
)
from gillespie_dask.problem.state.tallies import NO_REPORT, Tallies
from gillespie_dask.typedefs import Floats, Ints


class Recorder:
    """Writes samples, firings, peaks and endings to `out`, and each change to any `log`.

    A *tally* counts firings since the last output time: those that an observation reads, and those
    of a recorded reaction that flows.
    """

    def __init__(self, paths: LivePaths, queues: Queues, out: Results, log: Log | None) -> None:
        self._queues = queues
        self.paths = paths
        self.state = paths.state
        self.out = out
        self.log = log
        problem = paths.problem
        recorded = problem.options.recorded
        self.times = paths.times
        self.upcoming = np.append(self.times, np.inf)
        self.species = np.array([paths.species[name] for name in recorded.species], np.int64)
        self.firing_places, self._event_places = problem.firing_columns
        self.derived = Rules(problem, map(Name, recorded.definition))
        self.tracked = Rules(problem, map(Name, recorded.tracked))
        self._tallies = np.zeros((len(self.state.row), problem.tallies.count))
        self.idle_at_stop = np.zeros(len(self.state.row), bool)  # by row: nothing was pending
        calls = {column: call for call, column in problem.observed}
        arguments: list[Expr] = []
        for column in sorted(calls):
            arguments += _padded(calls[column].args)
        self._arguments = Rules(problem, arguments)
        self._blank(self.state.row, self.times < self.state.clock[:, None])

    def sample_before(self, time: Floats) -> None:
        """Write the present state at every output time that comes before `time`."""
        due = np.flatnonzero(self.upcoming.take(self.state.next_sample) < time)
        self._sample(due, self.times.searchsorted(time[due]))

    def sample_next(self, columns: Ints) -> None:
        """Write the present state of these paths at their next output times."""
        self._sample(columns, self.state.next_sample[columns] + 1)

    def _sample(self, due: Ints, until: Ints) -> None:
        """Write the `due` paths at each output from their next up to the place `until`."""
        if not len(due):
            return
        state = self.state
        lengths = until - state.next_sample[due]
        columns = due.repeat(lengths)
        places = np.arange(len(columns)) + (until - lengths.cumsum()).repeat(lengths)
        rows = state.row[columns]
        self.out["counts"][rows, places] = state.counts.take(columns, axis=1)[self.species].T
        tallies = self.paths.bank.tallies
        if tallies:
            for place in np.unique(places).tolist():
                self._observe_by_plan(tallies, columns[places == place], place)
        elif len(columns):
            self._observe(columns, places)
        state.next_sample[due] = until
        state.interval_start[due] = state.event_count[due]
        state.crossings[due] = 0

    def _observe(self, columns: Ints, places: Ints) -> None:
        """Write the derived values and the observations' arguments, and clear the tallies.

        Of several times that a path passes at once, the first has all the firings.
        """
        rows = self.state.row[columns]
        is_first = places == self.state.next_sample[columns]
        fired = self._tallies[rows] * is_first[:, None]
        self._derive(columns, places, fired)
        if self._arguments.rules:
            arguments = self._arguments_of(columns, self.times[places], fired)
            self.out["arguments"][rows, places] = arguments
        self._tallies[rows] = 0

    def _observe_by_plan(self, tallies: Tallies, columns: Ints, place: int) -> None:
        """Add the tallies to the totals, and give each observation those of its own interval."""
        plan, totals = tallies
        rows = self.state.row[columns]
        # The times are consecutive halts, but a grid of steps may have moved all except the last.
        halt = plan.place_of(self.times[-1]) - (len(self.times) - 1 - place)
        totals_now = totals[rows, plan.readings[halt]] + self._tallies[rows]
        totals[rows, plan.readings[halt + 1]] = totals_now
        self._tallies[rows] = 0

        since_last_output = totals_now - totals[rows, plan.firings_from[halt]]
        self.out["firings"][rows, place] = since_last_output[:, : self.out["firings"].shape[-1]]
        self._derive(columns, np.full(len(rows), place), since_last_output)

        times = np.full(len(rows), self.times[place])
        readings = plan.reports_from[halt]
        arguments = np.full((len(rows), len(readings), MOST_ARGUMENTS), np.nan)
        for reading in np.unique(readings[readings != NO_REPORT]):
            values = self._arguments_of(columns, times, totals_now - totals[rows, reading])
            arguments[:, readings == reading] = values[:, readings == reading]
        self.out["arguments"][rows, place] = arguments

    def _derive(self, columns: Ints, places: Ints, fired: Floats) -> None:
        """Write the definitions, the variables and the firings of flows at these output times."""
        if self.derived.rules:
            derived = self._evaluate(self.derived, columns, self.times[places], fired)
            self.out["derived"][self.state.row[columns], places] = derived.T

    def _arguments_of(self, columns: Ints, times: Floats, fired: Floats) -> Floats:
        """Return the arguments along (path, observation, argument)."""
        values = self._evaluate(self._arguments, columns, times, fired)
        return values.T.reshape(len(columns), -1, MOST_ARGUMENTS)

    def _evaluate(self, rules: Rules, columns: Ints, times: Floats, fired: Floats) -> Floats:
        """Return a row for each rule, given each path's firings by column of tallies."""
        firings = {name: fired[:, column] for name, column in self.paths.problem.tallies.items()}
        return self.paths.evaluate(rules, columns, times, given=firings)

    def count_firings(self, columns: Ints, causes: Any, firings: Any = 1) -> None:
        """Add firings to the recorded counts and to the tallies, where their causes have any."""
        if self.out["firings"].size or self._tallies.size:
            places, firings, _ = np.broadcast_arrays(self.firing_places[causes], firings, columns)
            rows = self.state.row[columns]
            intervals = self.state.next_sample[columns]
            kept = (places >= 0) & (places < self.out["firings"].shape[-1])
            self.out["firings"][rows[kept], intervals[kept], places[kept]] += firings[kept]
            kept = (places >= 0) & (places < self._tallies.shape[-1])
            self._tallies[rows[kept], places[kept]] += firings[kept]

    def count_flows(self, column: int, places: list[Any], firings: Floats) -> None:
        """Add the firings of flows to these places among one path's tallies."""
        cells = self.state.row[column], places
        self._tallies[cells] = np.maximum(self._tallies[cells] + firings, 0)

    def count_event(self, columns: Ints, cause: int) -> None:
        """Count a firing of an event, and record its time if it is the first."""
        self.count_firings(columns, cause)
        place = self._event_places[cause]
        if place >= 0:
            cells = self.state.row[columns], place
            first = self.out["first_fired"]
            first[cells] = np.fmin(first[cells], self.state.clock[columns])

    def peaks_of(self, column: int) -> Floats:
        """Return the highest value that each tracked name has had in one path."""
        peaks: Floats = self.out["peak"][self.state.row[column]]
        return peaks

    def track_peaks(self, columns: Ints) -> None:
        """Record each tracked value that is higher than any before it, with the time."""
        if self.tracked.rules:
            rows = self.state.row[columns]
            values = self.paths.evaluate(self.tracked, columns).T
            higher, name = np.nonzero(~(values <= self.out["peak"][rows]) & ~np.isnan(values))
            self.out["peak"][rows[higher], name] = values[higher, name]
            self.out["peak_time"][rows[higher], name] = self.state.clock[columns[higher]]

    def note(self, cause: Any, species: int = -1, change: Any = 0) -> None:
        """Add an entry to the log, if there is one. A log follows a bank of a single path."""
        if self.log is not None:
            if self.log.length == len(self.log.entries):
                self.paths.fail(Kind.LOG_FULL, 0)
            self.log.entries[self.log.length] = self.state.clock[0], cause, species, change
            self.log.length += 1

    def finish(self, columns: Ints, termination: Any, end_time: Any, clock: Any) -> None:
        """End paths: write how and when they ended, and save their states as of `clock`."""
        state = self.state
        rows = self.state.row[columns]
        state.status[columns] = termination
        self.out["termination"][rows] = termination
        self.out["event_count"][rows] = state.event_count[columns]
        self.out["end_time"][rows] = np.where(termination == HORIZON, self.times[-1], end_time)
        self.paths.save(columns, clock)
        if self.paths.problem.has_queue:
            self._queues.save(columns)

    def cut_short(self, columns: Ints, termination: int) -> None:
        """End paths at their clocks; what would have come later is unknown."""
        if not len(columns):
            return
        clock = self.state.clock[columns]
        self._sample(columns, self.times.searchsorted(clock, side="right"))
        self._blank(self.state.row[columns], self.times > clock[:, None])
        if termination == STOPPED and not self.paths.problem.variables:  # which never come to rest
            idle = columns
            if self.paths.problem.has_queue:
                idle = columns[[not self._queues.is_waiting(column) for column in columns]]
            self.idle_at_stop[self.state.row[idle]] = True
        self.finish(columns, termination, clock, clock)

    def _blank(self, rows: Ints, uncovered: Any) -> None:
        """Mark the samples at the output times that each path does not cover."""
        which, places = np.nonzero(uncovered)
        for name, output in OUTPUTS.items():
            if "time" in output.dims:
                self.out[name][rows[which], places] = output.missing


def _padded(arguments: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Return the arguments with zeros added, so that every distribution has as many."""
    return arguments + (ZERO,) * (MOST_ARGUMENTS - len(arguments))
