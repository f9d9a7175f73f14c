"""Where the solution at one sweep point starts, and the state that it is in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import InputError
from gillespie_dask.problem.failures.faults import Fault, Kind
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.start.banks import Banks
from gillespie_dask.problem.start.start_values import StartValues, Where
from gillespie_dask.problem.state.states import Timetable
from gillespie_dask.typedefs import Floats, Words


class UnsolvableError(Exception):
    """A solution cannot go on, for a reason that no stochastic path could have."""


@dataclass
class State:
    """The state of the solution at one sweep point."""

    time: float
    values: Floats  # the counts, and then the firings so far of what is recorded
    parameters: Floats
    triggers: Any  # whether each event's condition held when it was last tested
    timetable: Timetable  # the lines that are still to come
    first_fired: Floats

    def apply_changes(self) -> bool:
        """Set the parameters whose time has come, and return True if there were any."""
        times, numbers, values = self.timetable
        due = int(times.searchsorted(self.time, side="right"))
        # Of several changes to one parameter, the last one counts.
        changed, last = np.unique(numbers[:due][::-1], return_index=True)
        self.parameters[changed] = values[:due][::-1][last]
        self.timetable = Timetable(times[due:], numbers[due:], values[due:])
        return due > 0

    def fault(self, kind: Kind, species_count: int, index: Any = 0, value: Any = 0.0) -> Fault:
        """Return a fault in this state, which is then explained as an engine's would be."""
        counts: Any = self.values[:species_count].clip(0).round(6)
        return Fault(kind, 0, self.time, counts, index, value)


class Starts(Banks):
    """An ensemble's first states, but with each draw at its mean, which need not be whole."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec, starts=_MeanValues)

    def state(self, point: tuple[int, ...]) -> State:
        """Return the first state of the sweep point with these indices."""
        bank = self.bank([np.array([place]) for place in (*point, 0)], draw_many=_means)
        states = bank.states
        recorded = self.spec.options.recorded
        parameters = bank.shared.copy()
        parameters[bank.path_parameters] = states.parameters[0]
        return State(
            time=float(states.clock[0]),
            values=np.append(states.counts[0], np.zeros(len(recorded.reaction))),
            parameters=parameters,
            triggers=states.triggers[0] != 0,
            timetable=Timetable._make(part[0, states.next_change[0] :] for part in bank.timetable),
            first_fired=np.full(len(recorded.recorded_event), np.nan),
        )


class _MeanValues(StartValues):
    """Start values in which a count that is drawn need not be whole."""

    count_type = np.float64

    def checked_count(self, name: str, value: Any, where: Where) -> Any:
        if not (self.drawn and name in self.varied):
            return super().checked_count(name, value, where)
        if not np.all((value >= 0) & (value < np.inf)):
            raise InputError(f"the mean initial count of {name} is negative or not finite")
        return np.asarray(value, np.float64)


def _means(distribution: str, arguments: Sequence[Floats], streams: Words) -> Floats:
    """Stand in for a sampler, and return the distribution's mean."""
    with np.errstate(all="ignore"):
        return np.asarray(DISTRIBUTIONS[distribution].mean(*arguments))
