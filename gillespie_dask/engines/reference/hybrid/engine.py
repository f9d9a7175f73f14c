"""A piecewise-deterministic process (Davis, J. R. Stat. Soc. B 46:353, 1984), a path at a time.

Between events the variables follow their equations. The next reaction fires when the *hazard*, the
integral of the total propensity, reaches a standard exponential draw. A change in a *threshold*, a
condition on variables, is a breakpoint. After a firing or a breakpoint the path draws afresh.

The compiled engine makes the same draws but has another integrator, so the two agree only to the
tolerance. Where that decides which reaction fires, or what comes first, they part for good.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.optimize import brentq

from gillespie_dask.engines.reference.chance import Chance
from gillespie_dask.engines.reference.engine import Loop, ReferenceEngine, channel_at
from gillespie_dask.engines.reference.hybrid.integrator import Integrator
from gillespie_dask.engines.reference.hybrid.rates import Rates
from gillespie_dask.engines.reference.hybrid.step import Step
from gillespie_dask.engines.reference.hybrid.watching import Watched, Watcher
from gillespie_dask.engines.reference.lookahead import hardly_moves
from gillespie_dask.engines.reference.paths import LivePaths
from gillespie_dask.engines.reference.queues import Queues
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, Kind
from gillespie_dask.problem.prepare.problem import Equations
from gillespie_dask.problem.results.outputs import HORIZON, Log, Results
from gillespie_dask.problem.rules import MAX_TINY_STEPS, TINY_CROSSING, TINY_STEP
from gillespie_dask.typedefs import Floats

_NOTHING = -2  # stands for a cause, where a firing comes to nothing
_STEPS_TO_JUDGE_BY = 2**17


class HybridEngine(ReferenceEngine):
    """The hybrid method and the mean field in NumPy. It follows `engines.contract.Engine`."""

    def new_loop(self, paths: LivePaths, out: Results, log: Log | None) -> Loop:
        """Return the method's main loop, for one advance of these paths."""
        return _HybridLoop(paths, out, log, Queues(paths, Chance(paths)))


class _Follower(NamedTuple):
    """All that follows one path between its events."""

    integrator: Integrator
    watcher: Watcher


class _HybridLoop(Loop):
    """The main loop of the methods that integrate."""

    def __init__(self, paths: LivePaths, out: Results, log: Log | None, queues: Queues) -> None:
        super().__init__(paths, out, log, queues)
        self._rates = Rates(paths)
        watched = Watched(paths)
        self._followers: dict[int, _Follower] = defaultdict(
            lambda: _Follower(Integrator(paths, self._rates), Watcher(paths, watched))
        )
        self._tiny_crossings: dict[int, int] = defaultdict(int)  # of thresholds in a row, by row
        self._is_moving = np.zeros(self.problem.channel_count, bool)
        for channel in cast(Equations, self.problem.equations).moving_channels:
            self._is_moving[channel.cause] = True

    def iterate(self) -> None:
        """Take every path to its next firing, its next breakpoint or its end."""
        state = self.state
        due = np.flatnonzero(state.next_due <= state.clock)
        if len(due):
            self.firing.complete(due)  # the others wait, which changes nothing for them
            return
        ending = np.flatnonzero(state.clock >= self.horizon)
        if len(ending):
            self.recorder.sample_before(np.where(state.clock >= self.horizon, np.inf, -np.inf))
            state.last_active[ending] = self.horizon
            self.recorder.finish(ending, HORIZON, self.horizon, self.horizon)
            return

        starts = state.clock.copy()
        boundaries = self._next_breakpoint(np.full(len(starts), np.inf))
        causes = np.array([self._move(*place) for place in enumerate(boundaries.tolist())])
        state.last_active[:] = state.clock

        passing = np.flatnonzero(causes == A_BREAKPOINT)
        self.lookahead.count_crossings(passing, hardly_moves(starts, state.clock)[passing])
        self._pass_breakpoint(passing, A_BREAKPOINT)
        firing = np.flatnonzero(causes >= 0)
        if len(firing):
            self.firing.fire(firing, causes[firing])

    def _move(self, column: int, boundary: float) -> int:
        """Take one path to the next thing that happens in it, and return the cause of that."""
        integrator, watcher = follower = self._followers[self.state.row[column]]
        wait, pick, steady_total = self._draw(column)
        integrator.restart(column)
        watcher.restart(column)
        end = min(boundary, self.horizon)
        for step in self._steps(follower, end):
            firing = self._time_of_firing(step, steady_total, wait)
            crossing = watcher.first_threshold(step, min(step.end, firing))
            until = min(step.end, firing, crossing)
            integrator.check(step, until)
            self._count_step(column, integrator)
            self._go_along(column, watcher, step, until)
            if until == firing and until < min(boundary, crossing):
                return self._picked(column, pick)
            if until == crossing and until < boundary:
                self._count_threshold(column, integrator)
            if until == crossing:
                break
            wait -= self._hazard(step, steady_total, step.end)
        return A_BREAKPOINT

    def _draw(self, column: int) -> tuple[float, float, float]:
        """Return the hazard of the next firing, the number that picks it, and the steady total.

        That is the total of the propensities which stay the same between events.
        """
        if not self.problem.channel_count:
            return np.inf, 0.0, 0.0
        rates = self._propensities(column)
        total = rates.sum()
        clock = self.state.clock[column]
        if not total < np.inf:
            self.paths.fail(Kind.TOTAL, column, rates.argmax())
        if clock + 1 / total == clock:
            self.paths.fail(Kind.STALLED, column, rates.argmax(), total)
        wait, pick = self.paths.draw(np.array([column]))
        return wait[0], pick[0], rates[~self._is_moving].sum()

    def _propensities(self, column: int) -> Floats:
        """Return a path's propensities. The integrator's error may take one just below zero."""
        rates = self.propensities.values(np.array([column]))[:, 0]
        is_valid = np.isfinite(rates) & (self._is_moving | (rates >= 0))
        if not is_valid.all():
            self.paths.fail(Kind.PROPENSITY, column, is_valid.argmin(), rates[is_valid.argmin()])
        return np.maximum(rates, 0)

    def _steps(self, follower: _Follower, end: float) -> Iterator[Step]:
        """Yield the steps up to `end`. One that has passed over a pulse is taken again, into it."""
        limit = end
        while True:
            for step in follower.integrator.steps(limit):
                self.paths.checkpoint()
                pulse = follower.watcher.pulse_within(step)
                if step.begin < pulse < step.end:
                    follower.integrator.take_back(step)
                    limit = pulse
                    break
                yield step
            else:
                if limit == end:
                    return
                limit = end

    def _hazard(self, step: Step, steady_total: float, times: Any) -> Any:
        """Return the hazard that has gathered within a step by some times."""
        moving = step.gains(times)[self._rates.hazards].sum(axis=0)
        return steady_total * (times - step.begin) + moving

    def _time_of_firing(self, step: Step, steady_total: float, wait: float) -> float:
        """Return when the hazard within a step reaches `wait`, or infinity if it does not."""
        if wait == np.inf or not self._hazard(step, steady_total, step.end) >= wait:
            return np.inf
        if self._hazard(step, steady_total, step.begin) >= wait:
            return step.begin
        precision = max(1e-13 * step.length, 1e-300)
        time: float = brentq(
            lambda time: self._hazard(step, steady_total, time) - wait,
            step.begin,
            step.end,
            xtol=precision,
            disp=False,
        )
        return time

    def _go_along(self, column: int, watcher: Watcher, step: Step, until: float) -> None:
        """Move a path to `until` within a step, and write its peaks and its samples on the way."""
        state = self.state
        path = np.array([column])
        for time in watcher.times_of_peaks(step, until, self.recorder.peaks_of(column)):
            self._place(column, step, time)
            self.recorder.track_peaks(path)

        components = list(self._rates.tally_columns)
        tally_columns = list(self._rates.tally_columns.values())
        credited = np.zeros(len(components))
        while True:
            time = min(self.recorder.upcoming[state.next_sample[column]], until)
            self._place(column, step, time)
            if components:
                firings = step.gains(time)[components]
                self.recorder.count_flows(column, tally_columns, firings - credited)
                credited = firings
            if time == until:
                return
            self.recorder.sample_next(path)

    def _place(self, column: int, step: Step, time: float) -> None:
        """Set a path's clock and its variables to a moment within a step."""
        self.state.clock[column] = time
        self.state.parameters[self.paths.variable_places, column] = step.variables(time)

    def _picked(self, column: int, pick: float) -> int:
        """Return the channel that fires, unless it would take more of an amount than is left."""
        sums = np.append(0.0, self._propensities(column).cumsum())
        if sums[-1] == 0:
            return _NOTHING
        target = min(pick * sums[-1], np.nextafter(sums[-1], 0))
        cause = int(channel_at(target, sums))
        amounts = self.state.parameters[self.paths.variable_places, column]
        changes = self.firing.changes_in_variables(cause)
        return _NOTHING if ((changes < 0) & (amounts + changes < 0)).any() else cause

    def _count_step(self, column: int, integrator: Integrator) -> None:
        """Fail if the steps between two output times are too many, or will be at this pace."""
        state = self.state
        state.crossings[column] += 1
        needed = state.crossings[column]
        if needed % _STEPS_TO_JUDGE_BY == 0:
            upcoming = state.next_sample[column]
            start = self.paths.bank.states.clock[state.row[column]]
            start = max(start, self.paths.times[upcoming - 1]) if upcoming else start
            needed *= (self.paths.times[upcoming] - start) / (state.clock[column] - start)
        if needed > min(self.options.limits.max_interval_events, self.most_firings):
            integrator.fail_for_fastest(Kind.STEPS)

    def _count_threshold(self, column: int, integrator: Integrator) -> None:
        """Fail if a path crosses thresholds again and again, with next to no time between."""
        row = self.state.row[column]
        clock = self.state.clock[column]
        elapsed = clock - integrator.restarted_at
        run_so_far = max(clock - self.paths.bank.states.clock[row], integrator.time_scale)
        is_tiny = elapsed <= TINY_CROSSING * run_so_far + TINY_STEP * abs(clock)
        self._tiny_crossings[row] = self._tiny_crossings[row] + 1 if is_tiny else 0
        if self._tiny_crossings[row] > MAX_TINY_STEPS + self.problem.event_count:
            self.paths.fail(Kind.ENDLESS, column)
