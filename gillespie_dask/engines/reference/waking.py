"""Tells the paths that are silent for good from those that later times could wake."""

from typing import Any

import numpy as np

from gillespie_dask.engines.reference.intervals import truth
from gillespie_dask.engines.reference.paths import LivePaths, Lookup, Rules
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import Expr
from gillespie_dask.model.network.network import Timed
from gillespie_dask.problem.prepare.problem import Action
from gillespie_dask.typedefs import Floats, Ints


class Waking:
    """Bounds the rates and the triggers over all the future of paths in which nothing is due."""

    def __init__(self, paths: LivePaths) -> None:
        problem = paths.problem
        self._paths = paths
        self._events = list(problem.events.values())
        rates = [channel.propensity for channel in problem.channels]
        self._rates = Rules(problem, rates)
        self._callables = Rules(problem, [rate for rate in rates if not isinstance(rate, Expr)])
        self._triggers = Rules(problem, [event.when for event in self._events])
        self._switches = {name: Rules(problem, [rule]) for name, rule in problem.switches.items()}

    def may_wake(self, columns: Ints) -> Any:
        """Return whether a reaction or an event may fire in each path, from the horizon on."""
        box = self._future(columns, np.full(len(columns), self._paths.times[-1]))
        wakes = self._reaction_may_fire(columns, box)
        for may_fire in self._events_may_fire(columns, box):
            wakes |= may_fire
        return wakes

    def may_change(self, columns: Ints) -> Any:
        """Return whether a count may still change in each path, from its own clock on.

        An event that only sets parameters changes none. It may give those any value, though, and
        so let a reaction or another event fire.
        """
        box = self._future(columns, self._paths.state.clock[columns])
        followed = np.zeros((len(self._events), len(columns)), bool)
        may_change = np.zeros(len(columns), bool)
        while True:
            newly_possible = self._events_may_fire(columns, box) & ~followed
            if not newly_possible.any():
                break
            followed |= newly_possible
            for event, may_fire in zip(self._events, newly_possible, strict=True):
                if self._sets_only_parameters(event):
                    _free_parameters(box, event, may_fire)
                else:
                    may_change |= may_fire
            self._enclose_switches(box)
        may_change |= self._reaction_may_fire(columns, box)
        if self._callables.rules:
            for place in np.flatnonzero(~may_change):
                may_change[place] = not self._callables_give_zero(columns[[place]])
        return may_change

    def _future(self, columns: Ints, start: Floats) -> Lookup:
        """Return bounds on every name, with all the values that the timetable still holds."""
        paths = self._paths
        timetable = paths.bank.timetable
        rows, places = self._lines(columns)
        box = paths.box(columns, start, np.full(len(columns), np.inf))
        low = paths.state.parameters[:, columns]
        high = low.copy()
        for place in range(places.min(), timetable.times.shape[1] - 1):
            ahead = np.flatnonzero((place >= places) & (timetable.times[rows, place] < np.inf))
            line = rows[ahead], place
            cells = paths.bank.path_parameters.searchsorted(timetable.parameters[line]), ahead
            low[cells] = np.minimum(low[cells], timetable.values[line])
            high[cells] = np.maximum(high[cells], timetable.values[line])
        box.update(
            {name: (low[place], high[place]) for name, place in paths.parameter_places.items()}
        )
        self._enclose_switches(box)
        return box

    def _lines(self, columns: Ints) -> tuple[Ints, Ints]:
        """Return each path's row of the timetable, and the place of its next line there."""
        state = self._paths.state
        is_shared = len(self._paths.bank.timetable.times) == 1
        return np.where(is_shared, 0, state.row[columns]), state.next_change[columns]

    def _enclose_switches(self, box: Lookup) -> None:
        for name, rule in self._switches.items():
            box[name] = rule.enclose(box, zero_wins=True)[0]

    def _reaction_may_fire(self, columns: Ints, box: Lookup) -> Any:
        """Return for each path whether any rate may be above zero within the box.

        A callable counts only if it reads the time and has a breakpoint ahead.
        """
        may_fire = np.zeros(len(columns), bool)
        for _, upper in self._rates.enclose(box, zero_wins=True):
            may_fire |= ~(upper <= 0)
        if any(isinstance(rule, Timed) for rule in self._callables.rules):
            may_fire |= self._paths.bank.timetable.times[self._lines(columns)] < np.inf
        return may_fire

    def _events_may_fire(self, columns: Ints, box: Lookup) -> Any:
        """Return, by event and path, whether the event may fire within the box.

        A trigger that holds now must first be able to turn false.
        """
        may_fire = np.zeros((len(self._events), len(columns)), bool)
        holds_now = self._paths.state.triggers[:, columns]
        for index, bounds in enumerate(self._triggers.enclose(box, zero_wins=True)):
            surely, maybe = truth(bounds)
            may_fire[index] = np.where(holds_now[index], surely == 0, maybe == 1)
        return may_fire

    def _sets_only_parameters(self, event: Action) -> bool:
        sets_a_count = any(setting.target.name in self._paths.species for setting in event.settings)
        return not sets_a_count and event.delay is None and event.register is None

    def _callables_give_zero(self, columns: Ints) -> bool:
        names = ["a propensity"] * len(self._callables.rules)
        try:
            return not self._paths.evaluate(self._callables, columns, names=names).any()
        except InputError:  # the stop may be there to keep a callable from this very state
            return False


def _free_parameters(box: Lookup, event: Action, may_fire: Any) -> None:
    """Let what an event sets have any value, in the paths where it may fire."""
    for setting in event.settings:
        low, high = box[setting.target.name]
        free = np.where(may_fire, -np.inf, low), np.where(may_fire, np.inf, high)
        box[setting.target.name] = free
