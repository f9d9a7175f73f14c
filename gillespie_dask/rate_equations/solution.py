"""Takes one sweep point from its start to the horizon, and samples it."""

import itertools
from collections.abc import Iterator
from copy import deepcopy

import numpy as np
from scipy import sparse

from gillespie_dask.expressions.trees import Expr
from gillespie_dask.expressions.vectors import joined
from gillespie_dask.problem.failures.culprits import Culprits
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.rules import MAX_TINY_STEPS
from gillespie_dask.rate_equations.equations import Equations
from gillespie_dask.rate_equations.events import Events
from gillespie_dask.rate_equations.fading import FINE_ATOL, out_of_reach, regrowing
from gillespie_dask.rate_equations.limit import Limit
from gillespie_dask.rate_equations.pulses import Pulses, Suspects
from gillespie_dask.rate_equations.solvers import Accuracy, Step, StuckError, constant_step, steps
from gillespie_dask.rate_equations.state import State, UnsolvableError
from gillespie_dask.rate_equations.tape import Tape
from gillespie_dask.typedefs import Floats

# Rates that move with time may offset one another at both ends of a long step, but not between.
_LEAST_STEPS = 500
_FADING_EVERY = 20  # steps between two looks at the counts that have faded
_MOST_PARTIAL_RESTARTS = 3  # after so many, every count gets the fine atol
_TINY_SHARE = 1e-10  # of the run; crossings that keep coming closer together are an error
_NOTICEABLE = 1e-3  # firings that a negative rate may undo before it is examined


class System:
    """The equations, events and recorded names, which all the points of a sweep share."""

    def __init__(self, problem: Problem, times: Floats, accuracy: Accuracy) -> None:
        self.problem = problem
        self.times = times
        self.accuracy = accuracy
        limit = Limit(problem)
        families = problem.network.families
        self.equations = Equations(problem, limit)
        self.events = Events(problem, limit, accuracy)
        triggers = [action.when for action in problem.events.values()]
        self.suspects = Suspects(problem, limit, [*self.equations.formulas, *triggers])
        recorded = problem.options.recorded
        self.species = families.numbers(recorded.species, problem.species)
        located = families.locate(recorded.definition)
        names: list[Expr] = [name for name, _ in located]
        self.derived = Tape(
            problem, *limit.sharp(names), [np.size(columns) for _, columns in located]
        )
        self.derived_columns = joined([np.atleast_1d(columns) for _, columns in located])


def solve(system: System, state: State, out: dict[str, Floats]) -> None:
    """Fill the arrays of `out`, and leave `state` where the solution ended or failed.

    The solution starts again if some counts turn out to need a finer `atol`.
    """
    first_state = deepcopy(vars(state))
    atol = np.full(system.equations.size, system.accuracy.atol)
    for restart in itertools.count():
        try:
            return _Solution(system, state, atol, out).run()
        except _TooCoarseError as error:
            # Patches that fade one after another would else cost a restart each.
            all_counts = slice(system.problem.species.count)
            finer = error.args[0] if restart < _MOST_PARTIAL_RESTARTS else all_counts
            atol[finer] = np.minimum(atol[finer], FINE_ATOL)
            vars(state).update(deepcopy(first_state))


class _TooCoarseError(Exception):
    """Some counts need a finer `atol`. The argument has their places."""


class _Solution:
    """One attempt to solve the equations at one sweep point."""

    def __init__(self, system: System, state: State, atol: Floats, out: dict[str, Floats]) -> None:
        self._system = system
        self._state = state
        self._atol = atol
        self._out = out
        self._pulses = Pulses(system.problem, system.suspects)
        self._equations = system.equations
        self._events = system.events
        self._problem = system.problem
        self._species_count = system.problem.species.count
        self._span = system.times[-1] - state.time
        self._next_sample = 0
        self._total_steps = 0
        self._tiny_stretches = 0  # in a row
        self._interval_steps = 0  # since the last sample or change of parameter
        self._peaks = np.zeros(self._species_count)
        self._undone_firings = np.zeros(len(self._equations.flows))  # by each negative flow
        self._fired = np.zeros(len(state.values) - self._species_count)  # by the last sample

    def run(self) -> None:
        """Alternate between what happens at an instant and the smooth stretch that follows."""
        state = self._state
        system = self._system
        while True:
            if state.apply_changes():
                self._interval_steps = 0
            self._events.settle(state)
            system.derived.load(state.parameters)
            self._sample_before(
                np.nextafter(state.time, np.inf), constant_step(state.time, state.values)
            )
            if state.time >= system.times[-1]:
                break
            until = min(state.timetable.times[0], system.times[-1])
            end = self._events.switches.next_change(state.time, until, state.parameters)
            if end is None:
                raise state.fault(Kind.UNRESOLVED, self._species_count)
            self._advance(float(end), is_planned=end == until)
        self._out["first_fired"][:] = state.first_fired

    def _advance(self, end: float, *, is_planned: bool) -> None:
        """Solve up to `end`, or to an earlier pulse or change of a trigger."""
        state = self._state
        equations = self._equations
        start = self._state.time
        equations.tape.load(state.parameters)
        self._pulses.forget_survey()
        equations(state.time, state.values)
        self._require_finite_rates()
        np.maximum(self._peaks, state.values[: self._species_count], out=self._peaks)
        self._require_resolved()  # a lockdown may just have been lifted
        try:
            for step in self._steps_to(end):
                crossing = self._events.first_crossing(state.time, step)
                if crossing is not None:
                    step = Step(crossing, step.at(crossing), step.at)
                self._sample_before(step.end, step)
                length = step.end - state.time
                state.time = step.end
                state.values = step.state
                self._check_step(length)
                if crossing is not None:
                    break
        except StuckError:
            self._require_finite_rates()
            raise UnsolvableError(f"the solver cannot go on; {self._describe_fastest()}") from None
        self._require_resolved()
        is_tiny = state.time - start < _TINY_SHARE * self._span
        is_tiny &= not (is_planned and state.time == end)
        self._tiny_stretches = self._tiny_stretches + 1 if is_tiny else 0
        if self._tiny_stretches > MAX_TINY_STEPS + self._problem.event_count:
            raise UnsolvableError(
                "a condition changes again and again with no time between, as when an event puts "
                "a count back on its threshold, or two events have the same one; leave a gap"
            )

    def _steps_to(self, end: float | None) -> Iterator[Step]:
        """Yield the solver's steps. One that passes over a pulse is dropped, and they end there."""
        state = self._state
        equations = self._equations
        reads_time = equations.reads_time or self._events.reads_time
        settings = {"rtol": self._system.accuracy.rtol, "atol": self._atol}
        settings["max_step"] = self._span / _LEAST_STEPS if reads_time else np.inf
        while end is not None:
            for step in steps(equations, state.time, state.values, end, **settings):
                end = self._pulses.within(state, step)
                if end is not None:
                    break
                yield step

    def _sample_before(self, time: float, step: Step) -> None:
        """Record the outputs at each output time before `time`, from within this step."""
        system = self._system
        out = self._out
        while self._next_sample < len(system.times) and system.times[self._next_sample] < time:
            row = self._next_sample
            now = system.times[self._next_sample]
            values = step.at(now)
            out["counts"][row] = values[system.species].clip(0)
            out["firings"][row] = (values[self._species_count :] - self._fired).clip(0)
            out["derived"][row, system.derived_columns] = system.derived(now, values)
            self._fired = values[self._species_count :].copy()
            self._next_sample = row + 1
            self._interval_steps = 0

    def _check_step(self, length: float) -> None:
        """Refuse negative rates or counts, and too many steps, after a step of this length."""
        counts = self._state.values[: self._species_count]
        accuracy = self._system.accuracy
        np.maximum(self._peaks, counts, out=self._peaks)
        if self._equations.flows.min(initial=0) < 0:
            self._undone_firings -= length * np.fmin(self._equations.flows, 0)
            if self._undone_firings.max() > _NOTICEABLE:
                self._require_forward_rates()
        if counts.min(initial=0) < 0 and (counts < -accuracy.error(self._peaks + 1)).any():
            self._refuse_negative(int((counts / (self._peaks + 1)).argmin()))
        self._interval_steps += 1
        self._total_steps += 1
        if self._total_steps % _FADING_EVERY == 0:
            self._require_resolved()
        if self._interval_steps > accuracy.max_interval_steps:
            raise UnsolvableError(
                f"the solver passed max_interval_steps={accuracy.max_interval_steps:,} between two "
                f"output times; {self._describe_fastest()}. If the model is not running away, "
                f"raise that, or atol if its counts are very large"
            )

    def _require_resolved(self) -> None:
        species = regrowing(self._equations, self._state, self._peaks, self._atol, self._span)
        if len(species):
            raise _TooCoarseError(species)
        left = self._system.times[-1] - self._state.time
        lost = out_of_reach(self._equations, self._state, self._peaks, self._atol, left)
        if len(lost):
            raise UnsolvableError(
                f"the count of {self._species(int(lost[0]))} has faded too far for the solver to "
                f"follow, and can now grow back, so the time of its return is unknown. In an "
                f"ensemble it would have died out: let an event set it to 0 when it is below 1, "
                f"or add a small inflow that brings it back"
            )

    def _require_finite_rates(self) -> None:
        flows = self._equations.flows
        is_finite = np.isfinite(flows)
        if not is_finite.all():
            self._refuse_flow(int(is_finite.argmin()))

    def _require_forward_rates(self) -> None:
        """Refuse a rate that is more negative than the solver's error can explain.

        A rate that tends to 0, as a logistic one does, may be slightly negative.
        """
        state = self._state
        equations = self._equations
        equations(state.time, state.values)
        suspects = np.flatnonzero(self._undone_firings > _NOTICEABLE)
        self._undone_firings[suspects] = 0
        picks = sparse.eye_array(len(equations.flows), format="csr")[suspects]
        slopes = abs(equations.tape.slopes(picks, long_sums=len(suspects) < 100))
        slack = slopes @ self._system.accuracy.error(
            np.abs(state.values[: self._species_count]) + 1
        )
        negative = suspects[equations.flows[suspects] < -slack]
        if len(negative):
            self._refuse_flow(int(negative[0]))

    def _refuse_flow(self, flow: int) -> None:
        equations = self._equations
        value = self._equations.flows[flow]
        if flow < self._problem.channel_count:
            raise self._state.fault(
                Kind.PROPENSITY, self._species_count, equations.causes[flow], value
            )
        raise UnsolvableError(
            f"reaction {self._reaction_name(flow)} makes a product at the rate {value:.6g}; "
            f"its number must be finite and not negative"
        )

    def _refuse_negative(self, species: int) -> None:
        name = self._species(species)
        changes = self._equations.changes[[species]].toarray()[0] * self._equations.flows
        raise UnsolvableError(
            f"reaction {self._reaction_name(int(changes.argmin()))} would make the count of {name} "
            f"negative; its propensity must be 0 when none is left, as mass_action's is"
        )

    def _describe_fastest(self) -> str:
        self._equations(self._state.time, self._state.values)
        flow = int(np.nan_to_num(self._equations.flows).argmax())
        rate = self._equations.flows[flow]
        return f"the fastest reaction is {self._reaction_name(flow)}, at the rate {rate:.3g}"

    def _species(self, place: int) -> str:
        return self._problem.network.families.spell_one(*self._problem.species.find(place))

    def _reaction_name(self, flow: int) -> str:
        return Culprits(self._problem).reaction(self._equations.causes[flow]).name
