"""Gillespie's direct method (J. Phys. Chem. 81:2340, 1977) on a whole bank at once.

Propensities that move with time are thinned (Lewis and Shedler, Nav. Res. Logist. Q. 26:403, 1979).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.distributions.sampling import draw_many
from gillespie_dask.engines.contract import carry_on
from gillespie_dask.engines.methods import BANK_BYTES, method_options
from gillespie_dask.engines.reference.chance import Chance
from gillespie_dask.engines.reference.firing import Firing
from gillespie_dask.engines.reference.instant import Instant
from gillespie_dask.engines.reference.lookahead import Lookahead
from gillespie_dask.engines.reference.paths import ALL, Columns, LivePaths
from gillespie_dask.engines.reference.propensities import Propensities
from gillespie_dask.engines.reference.queues import Queues
from gillespie_dask.engines.reference.recorder import Recorder
from gillespie_dask.engines.reference.waking import Waking
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, THE_START, Kind
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.results.outputs import (
    ABSORBED,
    ABSORBED_AT,
    HORIZON,
    RUNNING,
    Log,
    Results,
    reset,
)
from gillespie_dask.problem.rules import LAST_CHECK, TINY_STEP
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

# Wide enough to hide Python's overhead, and narrow enough to stay in the cache.
WIDEST_BANK = 8192
_WIDEST_WITH_QUEUES = 256  # a queue's memory cannot be foreseen


class ReferenceEngine:
    draw_many = staticmethod(draw_many)

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def bank_size(self, bytes_per_path: int) -> int:
        problem = self.problem
        working = 24 * (len(problem.species) + len(problem.channels) + len(problem.definitions))
        widest = _WIDEST_WITH_QUEUES if problem.has_queue else WIDEST_BANK
        return max(1, min(widest, BANK_BYTES // (bytes_per_path + working)))

    def stepper(self, bank: Bank) -> "_Stepper":
        return _Stepper(self.problem, bank, self.sweeper)

    def sweeper(self, paths: LivePaths, out: Results, log: Log | None) -> "Sweeper":
        return Sweeper(paths, out, log, Queues(paths, Chance(paths)))


class _Stepper(NamedTuple):
    problem: Problem
    bank: Bank
    sweeper: Callable[[LivePaths, Results, Log | None], "Sweeper"]

    def advance(
        self, times: Floats, out: Results, checkpoint: Checkpoint = carry_on, log: Log | None = None
    ) -> None:
        reset(out)
        times = self.bank.grid.snapped(times) if self.bank.grid else times
        with np.errstate(all="ignore"):
            paths = LivePaths(self.problem, self.bank, times, checkpoint)
            sweeper = self.sweeper(paths, out, log)
            sweeper.start()
            while sweeper.drop_finished():
                checkpoint()
                sweeper.sweep()
            self._note_absorption(np.flatnonzero(sweeper.recorder.idle_at_stop), paths, out)
        self.bank.pending.new_stays[:] = 0

    def _note_absorption(self, rows: Ints, ended: LivePaths, out: Results) -> None:
        """Of these stopped paths, write since when no count can change, where none can."""
        if len(rows):
            at_stops = LivePaths(self.problem, self.bank, ended.times, ended.checkpoint)
            absorbed = rows[~Waking(at_stops).may_change(rows)]
            out[ABSORBED_AT][absorbed] = self.bank.states.last_active[absorbed]


class Sweeper:
    most_firings: float = np.inf  # of one reaction at once, for a method that takes steps

    def __init__(self, paths: LivePaths, out: Results, log: Log | None, queues: Queues) -> None:
        problem = self.problem = paths.problem
        self.paths, self.state, self.options = paths, paths.state, problem.options
        self.horizon = paths.times[-1]
        self.coarse_clock = method_options(problem).coarse_clock
        self.propensities = Propensities(paths)
        self.queues = queues
        self.recorder = Recorder(paths, self.queues, out, log)
        self.instant = Instant(paths, self.recorder, queues.chance, queues)
        self.firing = Firing(self.instant)
        self.waking = Waking(paths)
        self.ahead = Lookahead(paths, self.propensities, self.instant)

    def start(self) -> None:
        everyone = np.arange(len(self.state.clock))
        if self.problem.has_queue:
            self.instant.update_switches(everyone)
            self.queues.load()
        self._pass_breakpoint(everyone, THE_START)
        self.firing.truncate(everyone)

    def drop_finished(self) -> int:
        running = self.state.status == RUNNING
        if not running.all():
            self.state.keep(np.flatnonzero(running))
        return len(self.state.clock)

    def sweep(self) -> None:
        """Take every replicate to its next event, its next breakpoint or its end."""
        state = self.state
        if len(due := np.flatnonzero(state.next_due <= state.clock)):
            self.firing.complete(due)  # the others wait, which changes nothing for them
            return
        running_sums = self._running_sums(ALL)
        floors, total = (
            self.ahead.bounds() if self.problem.thinned else (running_sums, running_sums[-1])
        )
        arrival, target = self._propose(total, running_sums)
        boundary = np.minimum(
            np.minimum(self.ahead.next_change(), state.next_due), state.window_end
        )
        if self.problem.watched:
            until = np.minimum(np.minimum(arrival, boundary), self.horizon)
            boundary = np.minimum(boundary, self.ahead.first_crossing(until))
        reached = np.minimum(arrival, boundary)
        self.recorder.sample_before(reached)

        if not self.problem.thinned:  # a bound above zero does not show that a rate is
            np.copyto(state.last_active, reached, where=total > 0)
        np.copyto(state.last_active, reached, where=state.next_due < np.inf)
        over = reached > self.horizon
        self._end(np.flatnonzero(over), total)
        passing = np.flatnonzero(~over & (boundary <= arrival))
        before = np.nextafter(boundary[passing], -np.inf)
        tiny = before - state.clock[passing] <= TINY_STEP * (np.abs(boundary[passing]) + TINY_STEP)
        # A boundary also discards what was rounded up to it, so that stretch is run again.
        state.lead[passing] = np.where(state.lead[passing] != 0, boundary[passing] - before, 0)
        state.clock = np.where(over, state.clock, reached)
        self.ahead.count_crossings(passing, tiny)
        self._pass_breakpoint(passing, A_BREAKPOINT)

        firing = np.flatnonzero(~over & (arrival < boundary))
        if self.problem.thinned and len(firing):
            causes = self._thin(firing, floors[:, firing], total[firing], target[firing])
            firing, causes = firing[causes >= 0], causes[causes >= 0]
            state.last_active[firing] = reached[firing]
        else:
            causes = (running_sums[1:] <= target).sum(axis=0).take(firing)
        if len(firing):
            self.firing.fire(firing, causes)

    def _thin(self, columns: Ints, floors: Floats, total: Floats, target: Floats) -> Ints:
        """The channel of each candidate, or -1 if it is rejected.

        The lower bounds are laid end to end, and then what each rate has beyond its bound.
        """
        count = len(floors) - 1
        if not self.ahead.keeps_bounds:
            causes = (self._running_sums(columns)[1:] <= target).sum(axis=0)
            return np.where(causes < count, causes, -1)
        causes = (floors[1:] <= target).sum(axis=0)
        if len(past := np.flatnonzero(causes == count)):
            floors, columns = floors[:, past], columns[past]
            self.ahead.close_if_wide(columns, total[past] - floors[-1])
            self._running_sums(columns)  # which checks the rates
            beyond = np.maximum(self.propensities.values(columns) - np.diff(floors, axis=0), 0)
            found = (np.vstack([floors[-1], beyond]).cumsum(axis=0)[1:] <= target[past]).sum(axis=0)
            causes[past] = np.where(found < count, found, -1)
        return np.asarray(causes)

    def _running_sums(self, columns: Columns) -> Floats:
        """Zero, and then the sum of the propensities up to each channel, in written order."""
        rates = self.propensities.values(columns)
        sums = np.zeros((len(rates) + 1, rates.shape[1]))
        for place, rate in enumerate(rates):
            np.add(sums[place], rate, out=sums[place + 1])
        if not (rates.min(initial=0) >= 0 and sums[-1].max() < np.inf):
            everyone = np.arange(len(self.state.clock))[columns]
            if len(invalid := np.argwhere(~((rates >= 0) & (rates < np.inf)).T)):
                place, channel = invalid[0]
                self.paths.fail(Kind.PROPENSITY, everyone[place], channel, rates[channel, place])
            place = int(sums[-1].argmax())
            self.paths.fail(Kind.TOTAL, everyone[place], rates[:, place].argmax())
        return sums

    def _propose(self, total: Floats, running_sums: Floats) -> tuple[Floats, Floats]:
        """The time of the next event, and the point in the running sum that picks its channel."""
        clock, mean_wait = self.state.clock, 1 / total
        if (stalled := clock + mean_wait == clock).any():
            column = stalled.argmax()
            fastest = np.diff(running_sums[:, column]).argmax()
            self.paths.fail(Kind.STALLED, column, fastest, total[column])
        if total.all():
            wait, pick = self.paths.draw(ALL)
        else:
            wait, pick = np.ones((2, len(total)))
            if len(live := np.flatnonzero(total)):
                wait[live], pick[live] = self.paths.draw(live)
        arrival, target = clock + wait / total, pick * total
        _nudge(arrival, arrival == clock, np.inf)
        _nudge(target, target == total, 0.0)
        arrival[np.isinf(mean_wait)] = np.inf
        lead, self.state.lead = self.state.lead, np.zeros(len(clock))
        if len(coarse := np.flatnonzero(total * np.abs(clock) > self.coarse_clock)):
            start, remaining = clock[coarse], (wait / total - lead)[coarse]
            rounded = np.maximum(start, start + remaining)
            _nudge(rounded, rounded - start < remaining, np.inf)
            arrival[coarse], self.state.lead[coarse] = rounded, (rounded - start) - remaining
        return arrival, target

    def _end(self, columns: Ints, total: Floats) -> None:
        if not len(columns):
            return
        absorbed = (total[columns] == 0) | self.problem.thinned
        absorbed &= self.state.next_due[columns] == np.inf
        if self.problem.thinned:
            start = self.paths.bank.states.clock[self.state.row[columns]]
            last_check = self.horizon - LAST_CHECK * (self.horizon - start)
            self.state.clock[columns] = np.maximum(self.state.clock[columns], last_check)
            self._running_sums(columns)
        if absorbed.any() and (self.problem.changing or self.problem.thinned):
            absorbed[absorbed] = ~self.waking.may_wake(columns[absorbed])
        termination = np.where(absorbed, ABSORBED, HORIZON)
        self.recorder.finish(columns, termination, self.state.last_active[columns], self.horizon)

    def _pass_breakpoint(self, columns: Ints, cause: int) -> None:
        self.ahead.apply_changes(columns)
        self.instant.settle(columns, np.full(len(columns), cause))


def _nudge(values: Floats, where: Any, towards: float) -> None:
    if where.any():
        values[where] = np.nextafter(values[where], towards)
