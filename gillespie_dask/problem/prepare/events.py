"""Events in the form that engines run: a condition, and settings with no draws in them.

A delayed event is a trigger, and an *arrival*: an event that only the path's queue fires.
"""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from gillespie_dask.expressions.trees import TIME, ZERO, Expr, Name, plain_numbers
from gillespie_dask.expressions.vectors import spread, thawed
from gillespie_dask.model.network.families import Sizes
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.prepare.actions import renumbered
from gillespie_dask.problem.prepare.chance import Chance
from gillespie_dask.problem.prepare.clock import Clock
from gillespie_dask.problem.prepare.problem import Action, Meaning, Setting, hidden_name

# The roles of two hidden parameters: when an event last set a parameter, and the value that it
# gave to one which otherwise follows a formula.
SET_AT, SET_TO = "set", "value"


def delayed_part(event: str) -> str:
    return hidden_name("after", event)


class Events:
    def __init__(
        self,
        network: Network,
        sizes: Sizes,
        clock: Clock,
        chance: Chance,
        followers: Collection[str],
    ) -> None:
        self._network, self._sizes, self._followers = network, sizes, followers
        self._clock, self._chance = clock, chance
        self.named_draws: dict[str, Expr] = {}  # definitions, each after those that it reads

    def actions(self) -> dict[str, Action]:
        """The events, and then what each delayed one does when its time comes."""
        network, written = self._network, self._network.numbering("events")
        delayed = {n: self._rows(n) for n, e in network.events.items() if e.after is not None}
        arrival_numbers = renumbered(written, delayed, written.count)
        actions, arrivals = {}, {}
        for name, event in network.events.items():
            when, marks = self._clock.trigger(name, event)
            upkeep = tuple(Setting(*mark, self._rows(name), math.inf) for mark in marks)
            draws, settings = self._settings(name)
            starts = event.fires_at_start or event.when is None
            flags = starts, event.persistent, event.values_from_trigger
            action = Action(written[name], when, settings + upkeep, *flags, draws)
            if event.after is None:
                actions[name] = action._replace(register=event.register)
                continue
            meaning = Meaning("the delay of event", name, self._rows(name))
            actions[name] = action._replace(
                settings=upkeep,
                persistent=event.persistent or event.when is None,
                draws=range(0),
                delay=self._chance.value(event.after, meaning),
                arrival=arrival_numbers[name],
            )
            self._sizes.declare(delayed_part(name), self._sizes.get(name))
            arrivals[delayed_part(name)] = Action(
                arrival_numbers[name], ZERO, settings, True, True, action.from_trigger, draws
            )
        return actions | arrivals

    def _rows(self, name: str) -> Any:
        return np.arange(self._sizes[name]) if name in self._sizes else None

    def _settings(self, event: str) -> tuple[range, tuple[Setting, ...]]:
        first, own, marks = len(self._chance.draws), [], []
        for name, (of, rank, target, value) in self._network.assignments_of[event].items():
            size, ranks = self._sizes.get(name), plain_numbers(rank)
            is_alone = size is None and of.places is None
            rows = None if is_alone else spread(thawed(of.places or 0), size)
            served = rows if size or rows is None else int(rows[0])
            value = self._chance.pure(value, Meaning("event", event, served), ranks)
            if target is None:
                self.named_draws[name] = value
                continue
            if target.name in self._network.parameters:
                marks.append(Setting(_hidden(SET_AT, target), TIME, rows, math.inf))
            target = _hidden(SET_TO, target) if target.name in self._followers else target
            own.append(Setting(target, value, rows, ranks))
        return range(first, len(self._chance.draws)), (*own, *marks)


def _hidden(role: str, target: Name) -> Name:
    return target._replace(name=hidden_name(role, target.name))
