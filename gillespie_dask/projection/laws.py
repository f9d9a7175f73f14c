"""`Laws`: all that defines the laws of a run, and their solution at each of its sweep points."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from gillespie_dask.dates import with_date
from gillespie_dask.engines.reference.paths import LivePaths
from gillespie_dask.engines.reference.waking import Waking
from gillespie_dask.errors import SimulationError, TooLargeError
from gillespie_dask.expressions.trees import TIME
from gillespie_dask.problem.failures.faults import Fault
from gillespie_dask.problem.prepare.events import SET_AT
from gillespie_dask.problem.prepare.prepare import NEVER
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.projection.chain.equation import has_role
from gillespie_dask.projection.chain.start import Starts
from gillespie_dask.projection.limits import USE_AN_ENSEMBLE, Budget, TooManyStates, TooMuchWork
from gillespie_dask.projection.solving.refining import ACCURACY, Attempt, refined
from gillespie_dask.projection.solving.solution import Moment, Solution
from gillespie_dask.scheduling.planning import check_memory
from gillespie_dask.typedefs import Floats, Ints

_FEW_STATES = 20_000  # with no more, the tails reach far beyond what the tolerance asks
# The probability of a stop is made relatively accurate down to this, whatever the tolerance.
_LEAST_PASSAGE = 1e-30
_CHECKED_BYTES = 2**28  # results of less are not worth a look at the free memory
_MOST_IN_A_BANK = 10_000


@contextmanager
def explained(starts: Starts, solution: Solution, what: Callable[[], str]) -> Iterator[None]:
    """Make the errors of a solution say where and when it failed. `what` returns its name."""
    problem = starts.equation.problem
    try:
        yield
    except Fault as fault:
        raise fault.explain(problem, what(), problem.network.hints) from None
    except (TooLargeError, SimulationError) as error:
        time = with_date(float(f"{solution.time:.6g}"), problem.network.calendar)
        remedy = f"; raise max_states, or {USE_AN_ENSEMBLE}"
        remedy = remedy if isinstance(error, TooManyStates | TooMuchWork) else ""
        raise type(error)(f"{what()} at time {time}: {error}{remedy}") from None


@dataclass(frozen=True, eq=False)
class Laws:
    """The arguments of `master_equation`, checked. The spec is that of an ensemble of one."""

    spec: Spec
    is_stationary: bool
    tolerance: float
    max_states: int

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, self.is_stationary, self.tolerance, self.max_states)

    @cached_property
    def starts(self) -> Starts:
        """The prepared equation, and the start of each point."""
        return Starts(self.spec)

    def moments(self, point: Sequence[int]) -> list[Moment]:
        """Return the law at each time, at the sweep point with these places."""
        if self.spec.options.stop is None:
            return self._moments(point, self.tolerance)
        attempts: list[Attempt[list[Moment]]] = []
        least = min(self.tolerance, _LEAST_PASSAGE)

        def attempt(tolerance: float) -> Attempt[list[Moment]]:
            moments = self._moments(point, tolerance)
            stopped, errors = np.array([(each.stopped, each.error) for each in moments]).T
            weights = np.full(len(moments), 1 / len(moments))
            attempts[:] = [Attempt(moments, np.log(stopped + least), errors, weights)]
            return attempts[0]

        try:
            with np.errstate(all="ignore"):
                return refined(attempt, self.tolerance, ACCURACY * least).result
        except TooLargeError:
            if not attempts:
                raise
            return attempts[0].result  # which keeps the tolerance, as its `lost` shows

    def _moments(self, point: Sequence[int], tolerance: float) -> list[Moment]:
        solution = Solution(
            self.starts,
            self.starts.at((*point, 0)),
            tolerance,
            Budget(self.max_states),
            is_stationary=self.is_stationary,
            few_states=_FEW_STATES,
        )
        times = self.spec.times.tolist()
        moments = []
        describe = partial(self._describe, point)
        with np.errstate(all="ignore"), explained(self.starts, solution, describe):
            for moment in solution.moments(times):
                moments.append(moment)
                if (size := moment.law.nbytes * (len(times) - len(moments))) > _CHECKED_BYTES:
                    check_memory(size, "the laws", "ask for fewer times")
        return moments

    def _describe(self, point: Sequence[int]) -> str:
        points = zip(self.spec.inputs.points.items(), point, strict=True)
        at = ", ".join(f"{dim}={labels[place]}" for (dim, labels), place in points)
        return f"the master equation ({at})" if at else "the master equation"

    def values(self, moment: Moment, rows: Floats) -> dict[str, Any]:
        """Return all that a formula reads, in some states at a moment."""
        columns = self.starts.equation.named(rows)
        return {**moment.parameters, **columns, TIME.name: np.float64(moment.time)}

    def bank(self, point: Sequence[int], moment: Moment, places: Ints) -> Bank:
        """Return a bank of paths that are in the states with these places at a moment."""
        equation = self.starts.equation
        bank = self.starts.bank([np.full(len(places), place) for place in (*point, 0)])
        states = bank.states
        rows = moment.space.rows[places]
        values = self.values(moment, rows)
        states.clock[:] = moment.time
        states.last_active[:] = moment.time
        states.counts[:] = rows[:, : len(equation.species)]
        states.next_change[:] = (bank.timetable.times <= moment.time).sum(axis=1)
        names = list(equation.problem.parameters)
        for column, number in enumerate(bank.path_parameters):
            value = values[names[number]]
            if has_role(names[number], SET_AT):  # a state tells only whether it was set
                value = np.where(value > NEVER, moment.time, NEVER)
            states.parameters[:, column] = value
        with np.errstate(all="ignore"):
            for event in equation.events:
                states.triggers[:, event.action.number] = event.when.value(values) != 0
        return bank

    def absorbed(self, point: Sequence[int], moment: Moment) -> float:
        """Return the probability of the states in which no count can ever change again."""
        equation = self.starts.equation
        values = self.values(moment, moment.space.rows)
        is_idle = moment.law > 0
        absorbed = 0.0
        with np.errstate(all="ignore"):
            for reaction in equation.reactions:
                is_idle &= reaction.rates(values) == 0
            idle = np.flatnonzero(is_idle)
            for first in range(0, len(idle), _MOST_IN_A_BANK):
                places = idle[first : first + _MOST_IN_A_BANK]
                bank = self.bank(point, moment, places)
                paths = LivePaths(equation.problem, bank, self.spec.times, lambda: None)
                may_change = Waking(paths).may_change(np.arange(len(places)))
                absorbed += float(moment.law[places[~may_change]].sum())
        return absorbed
