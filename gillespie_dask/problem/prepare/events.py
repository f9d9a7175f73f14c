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
SET_AT = "set"
SET_TO = "value"


def delayed_part(event: str) -> str:
    """Return the name of a delayed event's arrival."""
    return hidden_name("after", event)


class Events:
    """Makes the actions of a network's events."""

    def __init__(
        self,
        network: Network,
        sizes: Sizes,
        clock: Clock,
        chance: Chance,
        followers: Collection[str],
    ) -> None:
        self._network = network
        self._sizes = sizes
        self._followers = followers
        self._settable = network.parameters.keys() - network.variable_families
        self._clock = clock
        self._chance = chance
        self.named_draws: dict[str, Expr] = {}  # definitions, each after those that it reads

    def actions(self) -> dict[str, Action]:
        """Return the events, and then what each delayed one does when its time comes."""
        network = self._network
        written = self._network.numbering("events")
        delayed = {
            name: self._rows(name)
            for name, event in network.events.items()
            if event.after is not None
        }
        arrival_numbers = renumbered(written, delayed, written.count)
        actions = {}
        arrivals = {}
        for name, event in network.events.items():
            when, marks = self._clock.trigger(name, event)
            upkeep = tuple(Setting(*mark, self._rows(name), math.inf) for mark in marks)
            draws, settings = self._settings(name)
            action = Action(
                number=written[name],
                when=when,
                settings=settings + upkeep,
                fires_at_start=event.fires_at_start or event.when is None,
                persistent=event.persistent,
                from_trigger=event.values_from_trigger,
                draws=draws,
            )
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
                number=arrival_numbers[name],
                when=ZERO,
                settings=settings,
                fires_at_start=True,
                persistent=True,
                from_trigger=action.from_trigger,
                draws=draws,
            )
        return actions | arrivals

    def _rows(self, name: str) -> Any:
        return np.arange(self._sizes[name]) if name in self._sizes else None

    def _settings(self, event: str) -> tuple[range, tuple[Setting, ...]]:
        """Return an event's draws and its settings. Those that note the time come last."""
        first = len(self._chance.draws)
        settings = []
        marks = []
        for name, (owner, rank, target, value) in self._network.assignments_of[event].items():
            size = self._sizes.get(name)
            ranks = plain_numbers(rank)
            is_alone = size is None and owner.places is None
            rows = None if is_alone else spread(thawed(owner.places or 0), size)
            served = rows if size or rows is None else int(rows[0])
            value = self._chance.pure(value, Meaning("event", event, served), ranks)
            if target is None:
                self.named_draws[name] = value
                continue
            if target.name in self._settable:
                marks.append(Setting(_hidden(SET_AT, target), TIME, rows, math.inf))
            target = _hidden(SET_TO, target) if target.name in self._followers else target
            settings.append(Setting(target, value, rows, ranks))
        return range(first, len(self._chance.draws)), (*settings, *marks)


def _hidden(role: str, target: Name) -> Name:
    return target._replace(name=hidden_name(role, target.name))
