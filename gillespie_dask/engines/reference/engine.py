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
from gillespie_dask.engines.reference.instant import Firing, Instant
from gillespie_dask.engines.reference.lookahead import Lookahead, hardly_moves
from gillespie_dask.engines.reference.paths import ALL, Columns, LivePaths, Propensities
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
from gillespie_dask.problem.rules import LAST_CHECK
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

# Wide enough to hide Python's overhead, and narrow enough to stay in the cache.
WIDEST_BANK = 8192
_WIDEST_WITH_QUEUES = 256  # a queue's memory cannot be foreseen


class ReferenceEngine:
    """The direct method in NumPy. It follows `engines.contract.Engine`."""

    draw_many = staticmethod(draw_many)

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def bank_size(self, bytes_per_path: int) -> int:
        """Return the most paths that a bank should hold, if each starts with so many bytes."""
        problem = self.problem
        working_bytes = 24 * (
            len(problem.species) + len(problem.channels) + len(problem.definitions)
        )
        widest = _WIDEST_WITH_QUEUES if problem.has_queue else WIDEST_BANK
        return max(1, min(widest, BANK_BYTES // (bytes_per_path + working_bytes)))

    def stepper(self, bank: Bank) -> "_Stepper":
        """Return the object that advances the paths of a bank."""
        return _Stepper(self.problem, bank, self.new_loop)

    def advance(
        self, bank: Bank, times: Floats, out: Results, checkpoint: Checkpoint, log: Log | None
    ) -> None:
        """Do what the bank's stepper would, for a bank that is advanced only once."""
        self.stepper(bank).advance(times, out, checkpoint, log)

    def new_loop(self, paths: LivePaths, out: Results, log: Log | None) -> "Loop":
        """Return the method's main loop, for one advance of these paths."""
        return Loop(paths, out, log, Queues(paths, Chance(paths)))


class _Stepper(NamedTuple):
    """The engine at work on one bank. It follows `engines.contract.Stepper`."""

    problem: Problem
    bank: Bank
    new_loop: Callable[[LivePaths, Results, Log | None], "Loop"]

    def advance(
        self, times: Floats, out: Results, checkpoint: Checkpoint = carry_on, log: Log | None = None
    ) -> None:
        """Take the bank's states to the last of `times`, or to their stops, in place."""
        reset(out)
        times = self.bank.grid.snapped(times) if self.bank.grid else times
        with np.errstate(all="ignore"):
            paths = LivePaths(self.problem, self.bank, times, checkpoint)
            loop = self.new_loop(paths, out, log)
            loop.start()
            while loop.drop_finished():
                checkpoint()
                loop.iterate()
            self._note_absorption(np.flatnonzero(loop.recorder.idle_at_stop), paths, out)
        self.bank.pending.new_stays[:] = 0

    def _note_absorption(self, rows: Ints, ended: LivePaths, out: Results) -> None:
        """Write the time of absorption of each stopped path in which no count can change."""
        if len(rows):
            at_stops = LivePaths(self.problem, self.bank, ended.times, ended.checkpoint)
            absorbed = rows[~Waking(at_stops).may_change(rows)]
            out[ABSORBED_AT][absorbed] = self.bank.states.last_active[absorbed]


class Loop:
    """The main loop of the direct method.

    Call `start`, and then `iterate` for as long as `drop_finished` leaves any path. The *horizon*
    is the last output time, and a *breakpoint* is a time at which the passing of time alone may
    change a path, as when a parameter jumps.
    """

    most_firings: float = np.inf  # of one reaction at once, for a method that takes steps

    def __init__(self, paths: LivePaths, out: Results, log: Log | None, queues: Queues) -> None:
        problem = paths.problem
        self.problem = problem
        self.paths = paths
        self.state = paths.state
        self.options = problem.options
        self.horizon = paths.times[-1]
        self.coarse_clock = method_options(problem).coarse_clock
        self.propensities = Propensities(paths)
        self.queues = queues
        self.recorder = Recorder(paths, self.queues, out, log)
        self.instant = Instant(paths, self.recorder, queues.chance, queues)
        self.firing = Firing(self.instant)
        self.waking = Waking(paths)
        self.lookahead = Lookahead(paths, self.propensities, self.instant)

    def start(self) -> None:
        """Load what is pending, and settle all that happens at each path's starting time."""
        everyone = np.arange(len(self.state.clock))
        if self.problem.has_queue:
            self.instant.update_switches(everyone)
            self.queues.load()
        self._pass_breakpoint(everyone, THE_START)
        self.firing.truncate(everyone)

    def drop_finished(self) -> int:
        """Drop the columns of the paths that have ended, and return how many are left."""
        running = self.state.status == RUNNING
        if not running.all():
            self.state.keep(np.flatnonzero(running))
        return len(self.state.clock)

    def iterate(self) -> None:
        """Take every path to its next firing, its next breakpoint or its end."""
        state = self.state
        due = np.flatnonzero(state.next_due <= state.clock)
        if len(due):
            self.firing.complete(due)  # the others wait, which changes nothing for them
            return

        # Propose the next firing. Under thinning it is a candidate, drawn at a bound on the rates.
        running_sums = self._running_sums(ALL)
        if self.problem.thinned:
            lower_sums, total = self.lookahead.bounds()
        else:
            lower_sums = running_sums
            total = running_sums[-1]
        arrival, target = self._propose(total, running_sums)

        # The proposal stands only if it comes before the next breakpoint.
        boundary = self._next_breakpoint(arrival)
        reached = np.minimum(arrival, boundary)
        self.recorder.sample_before(reached)
        if not self.problem.thinned:  # a rate may be zero though its bound is above zero
            np.copyto(state.last_active, reached, where=total > 0)
        np.copyto(state.last_active, reached, where=state.next_due < np.inf)

        is_over = reached > self.horizon
        self._end(np.flatnonzero(is_over), total)

        passing = np.flatnonzero(~is_over & (boundary <= arrival))
        passed = boundary[passing]
        is_tiny = hardly_moves(state.clock[passing], passed)
        just_before = np.nextafter(passed, -np.inf)
        # A boundary also discards what was rounded up to it, so that stretch is run again.
        state.lead[passing] = np.where(state.lead[passing] != 0, passed - just_before, 0)
        state.clock = np.where(is_over, state.clock, reached)
        self.lookahead.count_crossings(passing, is_tiny)
        self._pass_breakpoint(passing, A_BREAKPOINT)

        firing = np.flatnonzero(~is_over & (arrival < boundary))
        if self.problem.thinned and len(firing):
            causes = self._thin(firing, lower_sums[:, firing], total[firing], target[firing])
            firing = firing[causes >= 0]
            causes = causes[causes >= 0]
            state.last_active[firing] = reached[firing]
        else:
            causes = channel_at(target, running_sums).take(firing)
        if len(firing):
            self.firing.fire(firing, causes)

    def _next_breakpoint(self, arrival: Floats) -> Floats:
        """Return each path's next breakpoint. Watched values are followed only up to `arrival`."""
        state = self.state
        scheduled = np.minimum(self.lookahead.next_change(), state.next_due)
        boundary: Floats = np.minimum(scheduled, state.window_end)
        if self.problem.watched:
            until = np.minimum(np.minimum(arrival, boundary), self.horizon)
            boundary = np.minimum(boundary, self.lookahead.first_crossing(until))
        return boundary

    def _thin(self, columns: Ints, lower_sums: Floats, total: Floats, target: Floats) -> Ints:
        """Return the channel of each candidate, or -1 if it is rejected.

        The lower bounds are laid end to end, and then what each rate has beyond its bound. So the
        rates themselves are needed only for a target that lies past all the lower bounds.
        """
        channel_count = len(lower_sums) - 1
        if not self.lookahead.keeps_bounds:
            causes = channel_at(target, self._running_sums(columns))
            return np.where(causes < channel_count, causes, -1)
        causes = channel_at(target, lower_sums)
        undecided = np.flatnonzero(causes == channel_count)
        if len(undecided):
            lower_sums = lower_sums[:, undecided]
            columns = columns[undecided]
            self.lookahead.close_if_wide(columns, total[undecided] - lower_sums[-1])
            self._running_sums(columns)  # which checks the rates
            excess = np.maximum(self.propensities.values(columns) - np.diff(lower_sums, axis=0), 0)
            excess_sums = np.vstack([lower_sums[-1], excess]).cumsum(axis=0)
            channels = channel_at(target[undecided], excess_sums)
            causes[undecided] = np.where(channels < channel_count, channels, -1)
        return causes

    def _running_sums(self, columns: Columns) -> Floats:
        """Return a row of zeros, and then the sum of the propensities up to each channel.

        Fail if a propensity is negative, or if it or the total is not finite.
        """
        rates = self.propensities.values(columns)
        sums = np.zeros((len(rates) + 1, rates.shape[1]))
        for place, rate in enumerate(rates):
            np.add(sums[place], rate, out=sums[place + 1])
        if not (rates.min(initial=0) >= 0 and sums[-1].max() < np.inf):
            everyone = np.arange(len(self.state.clock))[columns]
            is_valid = (rates >= 0) & (rates < np.inf)
            invalid = np.argwhere(~is_valid.T)
            if len(invalid):
                place, channel = invalid[0]
                self.paths.fail(Kind.PROPENSITY, everyone[place], channel, rates[channel, place])
            place = int(sums[-1].argmax())
            self.paths.fail(Kind.TOTAL, everyone[place], rates[:, place].argmax())
        return sums

    def _propose(self, total: Floats, running_sums: Floats) -> tuple[Floats, Floats]:
        """Return the time of the next firing, and the point in the sums that picks its channel."""
        clock = self.state.clock
        mean_wait = 1 / total
        is_stalled = clock + mean_wait == clock
        if is_stalled.any():
            column = is_stalled.argmax()
            fastest = np.diff(running_sums[:, column]).argmax()
            self.paths.fail(Kind.STALLED, column, fastest, total[column])
        if total.all():
            wait, pick = self.paths.draw(ALL)
        else:
            wait, pick = np.ones((2, len(total)))
            active = np.flatnonzero(total)  # a path in which nothing can fire draws nothing
            if len(active):
                wait[active], pick[active] = self.paths.draw(active)
        arrival = clock + wait / total
        target = pick * total
        _nudge(arrival, arrival == clock, np.inf)
        _nudge(target, target == total, 0.0)
        arrival[np.isinf(mean_wait)] = np.inf

        # Where waits are short beside the clock's precision, rounding would bias them. So the
        # arrival is rounded up, and the next wait is shortened by the lead that this gave.
        lead = self.state.lead
        self.state.lead = np.zeros(len(clock))
        coarse = np.flatnonzero(total * np.abs(clock) > self.coarse_clock)
        if len(coarse):
            start = clock[coarse]
            remaining = (wait / total - lead)[coarse]
            rounded = np.maximum(start, start + remaining)
            _nudge(rounded, rounded - start < remaining, np.inf)
            arrival[coarse] = rounded
            self.state.lead[coarse] = (rounded - start) - remaining
        return arrival, target

    def _end(self, columns: Ints, total: Floats) -> None:
        """Finish paths at the horizon, as absorbed if nothing can ever fire in them again."""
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
        """Set the parameters whose time has come, and settle what follows from that."""
        self.lookahead.apply_changes(columns)
        self.instant.settle(columns, np.full(len(columns), cause))


def channel_at(target: Floats, running_sums: Floats) -> Ints:
    """Return the channel whose share of the sums holds each target, or their number if none."""
    channels: Ints = (running_sums[1:] <= target).sum(axis=0)
    return channels


def _nudge(values: Floats, where: Any, towards: float) -> None:
    """Move the chosen values to the neighbouring float, in place."""
    if where.any():
        values[where] = np.nextafter(values[where], towards)
