"""`Solution`: the law of one point of a run, as it goes through time in a space that grows.

A *breakpoint* is a time at which a parameter, or a condition on time, changes. Between two of them
the jumps stay the same, and only the rates that read time move.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.problem.failures.faults import A_BREAKPOINT, THE_START
from gillespie_dask.problem.prepare.clock import LAST_FIRED
from gillespie_dask.problem.prepare.problem import hidden_name, meaning_of
from gillespie_dask.projection.chain.branches import Branches, Instant, held, likeliest_fault
from gillespie_dask.projection.chain.jumps import FAILED, STOPPED, Jumps
from gillespie_dask.projection.chain.space import Box, Space, sums_at
from gillespie_dask.projection.chain.start import Start, Starts
from gillespie_dask.projection.kernels.listing import Listing
from gillespie_dask.projection.limits import Budget, TooManyStates, TooSlowToSettle
from gillespie_dask.projection.solving.crossings import next_crossing
from gillespie_dask.projection.solving.implicit import STEP_ERROR, ImplicitSteps
from gillespie_dask.projection.solving.pieces import Piece, Pieces, invalid_rate
from gillespie_dask.projection.solving.series import SeriesSteps
from gillespie_dask.projection.solving.stationary import Limit, Unsettled, limit_of
from gillespie_dask.typedefs import Floats

# The shares of the tolerance that may be lost. Steps may take the loss to the first two together,
# of which the second comes evenly over time, and may always add their part of the third.
_SHARE_AT_FIRST = 0.4
_SHARE_OF_STEPS = 0.3
_SHARE_BY_LENGTH = 0.05
_SHARE_OF_THE_START = 0.1
_SHARE_OF_A_BREAKPOINT = 1e-7
_SHARE_OF_A_DRAW = 1e-2
_MARGIN = 1e-6  # the share of all those that is used while there are few states
_MANY_STATES = 100_000  # with more, a box also gives up the low counts that have become unlikely
_WORTH_SHRINKING = 0.7  # the share of those states that is left
# A first box has room for so many states and counts, since a small solution costs no less.
_FIRST_STATES = 1024
_FIRST_WIDTH = 32
_ROOM = 0.2  # the share of its width that costs a small box about as much as to grow once
# The search for a stationary law looks much further than the tolerance asks, while that is cheap,
# since another peak may lie beyond a deep valley.
_FIRST_STATES_OF_A_LIMIT = 4096
_FIRST_STATES_WITH_BURSTS = 256
_DEEPEST_VALLEY = 1e-20  # times the tolerance
_CHEAP_OPERATIONS = 3e7
_IMPLICIT_STEPS = 150  # about how many a whole solution takes, and how many a piece takes at least
_IMPLICIT_STEPS_IN_A_PIECE = 3
_FEWEST_IMPLICIT_STEPS = 40


class Moment(NamedTuple):
    """The law at one time."""

    time: float
    space: Space
    law: Floats
    lost: float
    stopped: float
    error: float  # the most that a probability can be off by, beside a small share of itself
    parameters: dict[str, Any]  # those that all states share


class Solution:
    """Solves the master equation from one start. `moments` gives the laws, and only once."""

    def __init__(
        self,
        starts: Starts,
        start: Start,
        tolerance: float,
        budget: Budget,
        *,
        is_stationary: bool,
        few_states: int,
    ) -> None:
        """Begin a solution. One of `few_states` loses far less than the tolerance."""
        self._starts = starts
        self._equation = starts.equation
        self._start = start
        self._tolerance = tolerance
        self._few_states = few_states
        self._budget = budget
        self._is_stationary = is_stationary
        self.time = start.time
        self._parameters = dict(start.values)
        self._next_line = 0  # of the timetable
        self._lost = 0.0
        self._stopped = 0.0
        self._negligible_outcomes = _SHARE_OF_A_DRAW * tolerance * _MARGIN
        # What else a small probability may lack: rare draws, and the implicit method's errors.
        self._unresolved = self._negligible_outcomes if starts.has_draws else 0.0
        self._implicit_length = 0.0
        self._shrunk_at = start.time
        self._space: Space
        self._law: Floats

    def moments(self, times: Sequence[float]) -> Iterator[Moment]:
        """Yield the law at each of some increasing times. Call this with NumPy's warnings off."""
        self._span = times[-1] - self.time
        self._begin()
        waiting = list(times)
        while waiting:
            if self.time == waiting[0]:
                yield self._moment()
                waiting.pop(0)
            else:
                yield from self._to_next_breakpoint(waiting)

    @property
    def _allowed(self) -> float:
        """The probability that may be lost in all."""
        return self._allowed_with(len(self._law))

    def _allowed_with(self, states: int) -> float:
        return self._tolerance * (_MARGIN if states <= self._few_states else 1)

    def _moment(self) -> Moment:
        error = self._lost + self._unresolved
        return Moment(
            self.time, self._space, self._law, self._lost, self._stopped, error, self._parameters
        )

    def _instant(self, time: float | None = None) -> Instant:
        time = self.time if time is None else time
        negligible = self._negligible_outcomes
        return Instant(self._equation, self._parameters, time, negligible, self._budget)

    # What happens at an instant

    def _begin(self) -> None:
        """Make the first draws, fire the first events, and go to the limit if that is asked."""
        equation = self._equation
        branches = self._starts.branches(self._instant())
        triggers = zip(equation.events, self._start.triggers, strict=True)
        branches = branches.with_columns({held(event): holds for event, holds in triggers})
        if not self._is_stationary:
            self._settle(branches, THE_START, None)
            self._move_to(self._space.with_room(self._most(_FIRST_STATES), _FIRST_WIDTH))
            return
        # The events that are timed for the start come after the limit.
        dues = {name: self._parameters[name] for name in equation.dues}
        self._parameters |= dict.fromkeys(dues, np.float64(0))
        self._settle(branches, THE_START, None, may_stop=False)
        self._go_to_limit()
        if equation.stop or any(dues.values()):
            branches = self._as_branches(self.time)
            self._parameters |= dues
            self._settle(branches, THE_START, self._space.box)

    def _as_branches(self, time: float) -> Branches:
        """Return the states that have any probability, with the conditions that hold at a time."""
        branches = Branches.starting(self._equation.named(self._space.rows), len(self._law))
        branches = branches._replace(weights=self._law).at(self._law > 0)
        return branches.with_columns(self._instant(time).holding(self._equation.events, branches))

    def _pass_breakpoint(self) -> None:
        """Set the parameters whose time has come, and settle what follows from that."""
        equation = self._equation
        has_sequel = equation.events or equation.invariants or equation.stop
        branches = self._as_branches(math.nextafter(self.time, -math.inf)) if has_sequel else None
        changes = {}
        for line in self._start.timetable[self._next_line :]:
            if line.time > self.time:
                break
            changes[line.name] = line.value
            self._next_line += 1
        self._parameters = self._parameters | changes
        if branches is not None:
            in_states = {name: changes[name] for name in equation.columns if name in changes}
            self._settle(branches.with_columns(in_states), A_BREAKPOINT, self._space.box)

    def _settle(
        self, branches: Branches, cause: int, box: Box | None, *, may_stop: bool = True
    ) -> None:
        """Fire the events that are due, and take the outcomes as the law.

        `box` is the one that they came from, if any.
        """
        equation = self._equation
        instant = self._instant()
        dues = {name: self._parameters[name] for name in equation.dues}
        before = branches.rows(equation.columns)
        branches = instant.settled(equation.events, branches.with_columns(dues), cause)
        failed = sum(float(trouble.branches.weights.sum()) for trouble in instant.troubles)
        if failed > _SHARE_OF_A_BREAKPOINT * self._tolerance:
            origins = max(trouble.branches.origins.max() for trouble in instant.troubles)
            alike = np.ones(origins + 1)  # the branches' weights are whole probabilities here
            raise likeliest_fault(instant.troubles, alike, self.time, equation.species)
        self._lost += failed
        fired = [
            hidden_name(LAST_FIRED, meaning_of(name)) for name, is_due in dues.items() if is_due
        ]
        self._parameters = self._parameters | dict.fromkeys(dues, np.float64(0))
        self._parameters |= dict.fromkeys(fired, np.float64(self.time))

        weights = branches.weights
        if equation.stop and may_stop:
            stops = instant.value(equation.stop, branches) != 0
            self._stopped += float(weights[stops].sum())
            weights = np.where(stops, 0, weights)
        rows = branches.rows(equation.columns)
        if not len(rows):  # every path has stopped before
            return
        is_unchanged = box is not None and np.array_equal(rows, before)
        if is_unchanged and (places := self._space.find(rows)).min() >= 0:
            self._law = sums_at(places, weights, len(self._space))
            return
        distinct = Listing(rows)
        self._relist(distinct.rows, sums_at(distinct.places, weights), _SHARE_OF_A_BREAKPOINT, box)

    # The space

    def _most(self, states: int) -> int:
        return min(states, self._budget.max_states)

    def _move_to(self, space: Space) -> None:
        """Take the law over into a space that has all its states."""
        self._law = space.law_from(self._space.rows, self._law)
        self._space = space

    def _relist(
        self,
        rows: Floats,
        law: Floats,
        share: float,
        earlier: Box | None,
        *,
        has_room: bool = False,
    ) -> None:
        """Take these states as the law, in a box that leaves out a share of the tolerance.

        The box keeps the low counts, and those of an `earlier` box, unless there are many states.
        With `has_room` it is a little wider, within these states, for a law that is about to move.
        """
        around = Box.around(rows[:, : len(self._equation.species)])
        box = self._likely_box(around, rows, law, share)
        if has_room:
            box = box.widened(_ROOM * box.widths.repeat(2)).within(around)
        if len(rows) <= _MANY_STATES:
            box = box._replace(low=np.minimum(around.low, (earlier or around).low))
        self._take(rows, law, box)

    def _likely_box(self, box: Box, rows: Floats, law: Floats, share: float) -> Box:
        """Return the part of a box that has all of a law but a share of the tolerance."""
        return box.holding_most_of(rows, law, share * self._allowed_with(len(rows)))

    def _take(self, rows: Floats, law: Floats, box: Box) -> None:
        """Take as the law those of some states that lie in a box. The others are lost."""
        is_inside = box.holds(rows)
        self._lost += float(law[~is_inside].sum())
        try:
            self._space = Space.reached(rows[is_inside], box, self._equation.moves, self._budget)
        except TooManyStates as error:
            widest = int(box.widths.argmax())
            counts = f"from {box.low[widest]:,.0f} to {box.high[widest]:,.0f}"
            name = self._equation.species[widest]
            raise TooManyStates(f"{error}, with {name} {counts}") from None
        self._law = self._space.law_from(rows[is_inside], law[is_inside])

    def _grow(self, jumps: Jumps, losses: Floats, allowed: float) -> None:
        """Enlarge the space, given what each sink has gained and what all of them together may."""
        losses = losses[:FAILED]
        excess = losses * np.count_nonzero(losses) / allowed
        at_faces = excess[:-1]
        # Each factor of a hundred in the excess adds a fifth to the width, which at most doubles.
        shares = np.where(at_faces > 1, np.clip(np.log10(at_faces) / 10, 0.08, 1), 0)
        box = self._space.box.widened(shares * self._space.box.widths.repeat(2))
        rows = self._space.rows
        if len(rows) > _MANY_STATES and self.time > self._shrunk_at:
            self._shrunk_at = self.time  # once is enough, and more could go on for ever
            likely = self._likely_box(self._space.box, rows, self._law, _SHARE_OF_A_BREAKPOINT)
            smaller = Box(*np.where(shares.reshape(-1, 2).T > 0, box, likely))
            if smaller.holds(rows).mean() < _WORTH_SHRINKING:
                box = smaller
        seeds = np.concatenate(jumps.unlisted) if excess[-1] > 1 else rows[:0]
        self._take(np.concatenate([rows, seeds]), np.append(self._law, np.zeros(len(seeds))), box)

    # The limit

    def _go_to_limit(self) -> None:
        """Replace the law with its limit under the rates as they are now."""
        has_bursts = any(reaction.bursts for reaction in self._equation.reactions)
        room = _FIRST_STATES_WITH_BURSTS if has_bursts else _FIRST_STATES_OF_A_LIMIT
        self._move_to(self._space.with_room(self._most(room)))
        allowed = _SHARE_OF_THE_START * min(self._tolerance, 1e-6)
        enough: tuple[Space, Limit] | None = None
        try:
            while True:
                spent = self._budget.operations
                jumps = Jumps(self._space, self._instant(), holds_rates=True, may_stop=False)
                limit = limit_of(self._law, jumps, self._budget)
                if limit.pressures[FAILED] > allowed:
                    raise jumps.fault(limit.law + self._law + 1e-300, self.time)
                pressure = limit.pressures[:FAILED].sum()
                enough = (self._space, limit) if pressure <= allowed else None
                is_cheap = self._budget.operations - spent < _CHEAP_OPERATIONS
                aim = max(allowed * _DEEPEST_VALLEY, 1e-300) if is_cheap else allowed
                if pressure <= aim:
                    break
                self._grow(jumps, limit.pressures, aim)
        except TooManyStates as error:
            if enough is None:
                raise TooManyStates(
                    f"no stationary law was found: {error}. It has none if a count grows for ever"
                ) from None
        except Unsettled:
            raise TooSlowToSettle(
                "no stationary law was found, since the model stays in passing states for longer "
                "than a float can tell, as a large population does before it dies out; start from "
                "the initial counts, with a t_start that is early enough"
            ) from None
        assert enough is not None
        space, limit = enough
        self._lost += float(limit.pressures.sum())
        self._relist(space.rows, limit.law, _SHARE_OF_THE_START, None, has_room=self._span > 0)

    # Time

    def _to_next_breakpoint(self, times: list[float]) -> Iterator[Moment]:
        """Go on to the next breakpoint or to the last time, and take the times before it off."""
        lines = self._start.timetable[self._next_line : self._next_line + 1]
        scheduled = min([times[-1], *(line.time for line in lines)])
        end = self._next_crossing(scheduled)
        steps = _Steps(Jumps(self._space, self._instant()), self._budget)
        pieces = self._pieces(steps.jumps, times, end)
        self._budget.check_ahead(steps.fewest_operations(end - self.time))
        while self.time < end:
            if self.time == times[0]:
                yield self._moment()
                times.pop(0)
            if self._try_step(steps, pieces.at(self.time)):
                continue
            earlier_end = end
            end = self._next_crossing(end)  # the new states may have their own
            steps = _Steps(Jumps(self._space, self._instant()), self._budget)
            self._budget.check_ahead(steps.fewest_operations(end - self.time))
            if end < earlier_end or not pieces.suits(steps.jumps):
                pieces = self._pieces(steps.jumps, times, end)
        if self._equation.watched or any(line.time == end for line in lines):
            self._pass_breakpoint()

    def _next_crossing(self, end: float) -> float:
        return next_crossing(
            self._equation, self._space, self._parameters, self.time, end, self._budget
        )

    def _pieces(self, jumps: Jumps, times: Sequence[float], end: float) -> Pieces:
        edges = [self.time, *(time for time in times if self.time < time < end), end]
        return Pieces(self._equation, jumps, self._parameters, edges, self._budget)

    def _allowed_until(self, end: float) -> float:
        """Return what a step may lose: a part for its length, or all that is unspent by its end."""
        for_its_length = _SHARE_BY_LENGTH * (end - self.time) / self._span
        by_its_end = _SHARE_AT_FIRST + _SHARE_OF_STEPS * (end - self._start.time) / self._span
        return max(for_its_length * self._allowed, by_its_end * self._allowed - self._lost, 1e-300)

    def _try_step(self, steps: "_Steps", piece: Piece) -> bool:
        """Take one step and return True, or else change the space so that a step loses less."""
        jumps = steps.jumps
        count = len(self._law)
        if steps.is_stiff(piece, self._span):
            floor = 0.01 * self._allowed
            length = self._implicit_length or (piece.end - self.time) * STEP_ERROR
            end, result, self._implicit_length = steps.implicit.step(
                self._law, self.time, piece, length, floor
            )
            self._unresolved += floor * STEP_ERROR
        else:
            end, result = steps.series.step(self._law, self.time, piece)
        law = result[:count]
        sinks = result[count:]
        allowed = self._allowed_until(end)
        if sinks[:FAILED].sum() > allowed:
            self._grow(jumps, sinks, allowed)
            return False
        if sinks[FAILED] > _SHARE_BY_LENGTH * self._tolerance * (end - self.time) / self._span:
            raise jumps.fault(np.maximum(self._law, law) + 1e-300, end)
        if fault := invalid_rate(jumps, piece, np.maximum(self._law, law), self._tolerance):
            raise fault
        self.time = end
        self._law = law
        self._lost += float(sinks[:STOPPED].sum())
        self._stopped += float(sinks[STOPPED])
        return True


class _Steps:
    """The two ways of stepping in one space, and the choice of the cheaper."""

    def __init__(self, jumps: Jumps, budget: Budget) -> None:
        self.jumps = jumps
        self.series = SeriesSteps(jumps, budget)
        self._budget = budget

    @cached_property
    def implicit(self) -> ImplicitSteps:
        return ImplicitSteps(self.jumps, self._budget)

    def fewest_operations(self, length: float) -> float:
        """Return about the least that so much time will take, to refuse too much at once."""
        by_series = self.series.fewest_operations(length)
        if by_series < _FEWEST_IMPLICIT_STEPS * ImplicitSteps.fewest_operations(self.jumps):
            return by_series
        return min(by_series, _FEWEST_IMPLICIT_STEPS * self.implicit.operations_per_step)

    def is_stiff(self, piece: Piece, span: float) -> bool:
        """Return True if a piece takes the series longer, in a solution that lasts so long."""
        in_all = self.series.operations_for(piece, span)
        if in_all < _IMPLICIT_STEPS * ImplicitSteps.fewest_operations(self.jumps):
            return False
        in_the_piece = self.series.operations_for(piece, piece.end - piece.start)
        per_step = self.implicit.operations_per_step
        return in_all > _IMPLICIT_STEPS * per_step and (
            in_the_piece > _IMPLICIT_STEPS_IN_A_PIECE * per_step
        )
