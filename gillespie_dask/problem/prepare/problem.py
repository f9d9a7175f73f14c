"""The prepared model that engines run. It does not depend on the output times.

Like the network, it has an entry for each family. What is numbered has a number for each element.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.expressions.trees import Call, Expr, Name, names_in
from gillespie_dask.expressions.vectors import Each, joined, thawed
from gillespie_dask.model.network.elementwise import select
from gillespie_dask.model.network.families import Numbering, Sizes
from gillespie_dask.model.network.network import Callback, Network, Parameter
from gillespie_dask.model.network.register import Register
from gillespie_dask.problem.options import Options
from gillespie_dask.problem.prepare.flows import Care
from gillespie_dask.problem.rules import CORNER_TOLERANCE
from gillespie_dask.typedefs import Ints

NOT_COUNTED = -1


class Channel(NamedTuple):
    """A family of reactions, or of their completions, as engines fire it."""

    name: str  # of its reactions
    rows: Ints | None  # the elements of that family which it covers; None if there is no family
    cause: Each  # the number of each element; see `Problem.reactions`
    changes: dict[Name, int]
    propensity: Expr | Callback
    repaired: Expr | None  # used where the propensity is negative or NaN; see rounding.py
    varying: tuple[tuple[Name, int], ...] = ()  # products, and the value that gives their number
    stays: tuple[Name, ...] = ()  # the species that it may change, if their family has stays
    delay: int | None = None  # the value that gives the time until its completion
    completion: Each = None  # a cause

    @property
    def size(self) -> int | None:
        """The number of elements, or None if there is no family."""
        return None if self.rows is None else len(self.rows)

    @property
    def has_extras(self) -> bool:
        """True if firing takes more than adding fixed changes to the counts."""
        return bool(self.varying or self.stays) or self.delay is not None


class Draw(NamedTuple):
    """A statement that sets a temporary: to a draw if `guard` holds, and else to zero."""

    target: str
    distribution: str
    arguments: tuple[Expr, ...]
    guard: Expr
    meaning: "Meaning"
    rank: Each  # those for one element are made in order of rank, and then as they are listed


class Meaning(NamedTuple):
    """What a value or a draw is for: some words, and the element of a name that each one serves."""

    words: str
    name: str
    rows: Each  # None if the name has one element


class Value(NamedTuple):
    """A formula, and the draws that are made before each use of it."""

    draws: range
    formula: Expr
    meaning: Meaning
    size: int | None


class Stay(NamedTuple):
    """The time that each individual spends in a species before a reaction takes it out."""

    species: Name
    cause: Each  # of its completion
    duration: int  # a place in `Problem.values`


class Setting(NamedTuple):
    """An assignment of an event."""

    target: Name
    value: Expr
    rows: Each  # the event's element that each of its own belongs to; None if both are single
    rank: Each  # its place among that element's settings; infinite if preparing has added it


class Action(NamedTuple):
    """An event, which fires when its condition turns true or its time in the queue has come."""

    number: Each
    when: Expr
    settings: tuple[Setting, ...]
    fires_at_start: bool
    persistent: bool
    from_trigger: bool  # whether the model's own settings take their values at the trigger
    draws: range  # made before the first of its values is taken
    delay: int | None = None  # the value that gives the time until its arrival
    arrival: Each = None  # the event that then fires
    register: Register | None = None

    @property
    def taken_at_trigger(self) -> int:
        """The number of settings, from the first on, that take their values at the trigger."""
        if not self.from_trigger:
            return 0
        return sum(np.isfinite(setting.rank).all() for setting in self.settings)


class Change(NamedTuple):
    """Lines of the timetable. Their times and values are worked out at the start of a path."""

    time: Expr
    parameter: str
    value: Expr
    just_after: bool = False  # at the next float, for `time > t`
    every: Expr | None = None  # if given, the line comes again at this interval, up to `last`
    last: Expr | None = None


class Flow(NamedTuple):
    """A family of reactions that change variables smoothly, at their rate."""

    name: str  # of its reactions
    rows: Ints | None  # the elements of that family which it covers; None if there is no family
    rate: Expr | Callback
    changes: dict[Name, int]
    is_signed: bool = False  # it is the rate of a declared variable, which may be negative
    is_of_products: bool = False  # it makes a reaction's varying product, and is no firing

    @property
    def size(self) -> int | None:
        """The number of elements, or None if there is no family."""
        return None if self.rows is None else len(self.rows)


class Equations(NamedTuple):
    """The differential equations of a problem's variables, and what is watched along them."""

    flows: tuple[Flow, ...]
    # All that the flows read, in dependency order. Unlike the problem's, these are graded.
    definitions: dict[str, Expr]
    moving_channels: tuple[Channel, ...]  # those whose propensity changes between events
    thresholds: tuple[Expr, ...]  # conditions on variables, a change in which is a breakpoint
    suspects: tuple[Expr, ...]  # the parts of rates that can pulse within a step
    reading_time: frozenset[str]  # the time, and the definitions that move smoothly with it
    # By variable: whether a trace of it could grow, so that it is followed however far it fades.
    can_multiply: NDArray[np.bool_]
    has_corners: bool  # whether a rate can jump or bend sharply between two events

    @property
    def rates(self) -> tuple[Flow | Channel, ...]:
        """All whose rate moves, in the order in which faults number them. Signed ones are last."""
        unsigned = (flow for flow in self.flows if not flow.is_signed)
        signed = (flow for flow in self.flows if flow.is_signed)
        return (*unsigned, *self.moving_channels, *signed)

    def tolerance(self, options: Options) -> float:
        """Return the error that one step may have, as a share of each value."""
        asked: float = options.accuracy.given["tolerance"]
        return min(asked, CORNER_TOLERANCE) if self.has_corners else asked


@dataclass(frozen=True, eq=False)
class Problem:
    """A network in which all that happens at set times has become a change of parameter."""

    network: Network
    options: Options
    sizes: Sizes
    parameters: Numbering
    definitions: dict[str, Expr]  # in dependency order
    followers: tuple[str, ...]  # those of them that are parameters of the model, in written order
    channels: tuple[Channel, ...]  # the reactions that can fire
    completions: tuple[Channel, ...]  # what delayed reactions and stays do when their time comes
    events: dict[str, Action]
    stays: tuple[Stay, ...]
    draws: tuple[Draw, ...]
    values: tuple[Value, ...]
    stop: Expr | None
    switches: dict[str, Expr]  # parameters that hold the value of a condition on time
    watched: tuple[Expr, ...]  # a change in one of these, between events, is a breakpoint
    changing: frozenset[str]  # the parameters that change along a path
    thinned: bool  # whether a propensity, or under plain steps a condition, moves with time
    hidden: dict[str, Parameter]  # the parameters that preparing has added, with their first values
    timetable: tuple[Change, ...]
    irregular: dict[str, Care]  # the declared reactions that binomial steps take with more care
    equations: Equations | None = None  # if the method integrates any
    engines: dict[str, Any] = field(default_factory=dict)  # by name, once they have lowered it

    @property
    def species(self) -> Numbering:
        """The number of each species among a path's counts."""
        return self.network.numbering("species")

    @property
    def variables(self) -> Numbering:
        """The number of each variable among them all. Its value is among the parameters."""
        return self.network.variable_numbering

    @cached_property
    def variable_parameters(self) -> Ints:
        """The number that each variable has among the parameters."""
        numbers = np.zeros(self.variables.count, np.int64)
        for name, places in self.variables.items():
            numbers[places] = self.parameters[name]
        return numbers

    @cached_property
    def is_amount(self) -> NDArray[np.bool_]:
        """For each variable, whether it is a continuous species, and so never negative."""
        is_amount = np.zeros(self.variables.count, bool)
        for name, places in self.variables.items():
            is_amount[places] = name in self.network.amounts
        return is_amount

    @cached_property
    def channels_change_variables(self) -> bool:
        """True if a reaction that fires also changes a continuous species."""
        changed = (name.name for channel in self.reactions for name in channel.changes)
        return bool(self.variables) and any(name in self.variables for name in changed)

    @cached_property
    def recorded_flows(self) -> list[str]:
        """The families of reactions that flow and are recorded, as definitions are."""
        if not self.network.flowing:
            return []
        located = self.network.families.locate(self.options.recorded.definition)
        return [name.name for name, _ in located if name.name in self.network.reactions]

    @cached_property
    def reactions(self) -> tuple[Channel, ...]:
        """The channels and then the completions.

        The *cause* of a change is a number that counts through their elements, and then through
        those of the events.
        """
        return self.channels + self.completions

    @cached_property
    def channel_count(self) -> int:
        """The number of single reactions that can fire."""
        return sum(channel.size or 1 for channel in self.channels)

    @cached_property
    def first_event(self) -> int:
        """The cause of the first event, which is the number of causes before the events."""
        return self.channel_count + sum(channel.size or 1 for channel in self.completions)

    @cached_property
    def event_count(self) -> int:
        """The number of single events, with the arrivals of delayed ones."""
        return sum(self.sizes.get(name, 1) for name in self.events)

    @cached_property
    def counted_causes(self) -> Ints:
        """The reaction or event that each cause is a firing of, numbered in written order.

        One that only starts something which is delayed is NOT_COUNTED.
        """
        reactions, events = map(self.network.numbering, ("reactions", "events"))
        counted = np.full(self.first_event + self.event_count, NOT_COUNTED)
        for channel in self.reactions:
            if channel.delay is None:
                numbers = reactions[channel.name]
                counted[channel.cause] = numbers if channel.rows is None else numbers[channel.rows]
        for name, event in self.events.items():
            if event.delay is None:
                event_numbers = events[name if name in events else meaning_of(name)]
                counted[self.first_event + event.number] = reactions.count + event_numbers
        return counted

    @cached_property
    def firing_columns(self) -> tuple[Ints, Ints]:
        """The column of each cause among the firings and among the first firings, or -1."""
        if not (self.options.recorded.reaction or self.tallies):
            return (np.broadcast_to(-1, self.first_event + self.event_count),) * 2
        firings, first = self._columns[:, self.counted_causes]
        return firings, first

    @cached_property
    def observed(self) -> list[tuple[Call, Each]]:
        """The recorded observations by family, each with its places along their dim."""
        observed = []
        for name, columns in self.network.families.locate(self.options.recorded.observation):
            call = self.network.observations[name.name]
            if name.places is not None:
                call = select(call, thawed(name.places))
            observed.append((call, columns))
        return observed

    @cached_property
    def observed_distributions(self) -> tuple[str, ...]:
        """The name of each recorded observation's distribution."""
        names = np.empty(len(self.options.recorded.observation), object)
        for call, columns in self.observed:
            names[columns] = call.op
        return tuple(names)

    @cached_property
    def tallies(self) -> Numbering:
        """The columns of the firings that the recorded observations read.

        If there are any, a path keeps a tally for each of `count` columns, from one output time to
        the next. The columns of firings that are not recorded come last, and are in no output.
        """
        tallies = Numbering(
            {name: self._columns[0, numbers] for name, numbers in self._tallied.items()}
        )
        tallies.count = int(self._columns[0].max()) + 1 if tallies else 0
        return tallies

    @cached_property
    def _tallied(self) -> dict[str, Each]:
        """The recorded flows and all that observations count, numbered as in `counted_causes`."""
        reactions, events = map(self.network.numbering, ("reactions", "events"))
        read = [name for call, _ in self.observed for name in names_in(call)]
        return {
            name: reactions[name] if name in reactions else reactions.count + events[name]
            for name in (*read, *self.recorded_flows)
            if name in reactions or name in events
        }

    @cached_property
    def _columns(self) -> Ints:
        """`firing_columns` for each reaction and event, and last for NOT_COUNTED."""
        numberings = [*map(self.network.numbering, ("reactions", "events"))]
        recorded = self.options.recorded
        columns = np.full((2, sum(numbering.count for numbering in numberings) + 1), -1)
        for row, names in enumerate((recorded.reaction, recorded.recorded_event)):
            columns[row, self.network.families.numbers(names, *numberings)] = range(len(names))
        read = joined([np.atleast_1d(numbers) for numbers in self._tallied.values()])
        unrecorded = read[columns[0, read] < 0]
        columns[0, unrecorded] = len(recorded.reaction) + np.arange(len(unrecorded))
        return columns

    @cached_property
    def setting_numbers(self) -> dict[str, list[Each]]:
        """A number for each setting of each event, counted by event and then by rank."""
        keys = [np.zeros((2, 0))]
        sizes = []
        for event in self.events.values():
            for setting in event.settings:
                sizes.append(None if setting.rows is None else len(setting.rows))
                event_numbers = np.atleast_1d(event.number)[
                    0 if setting.rows is None else setting.rows
                ]
                keys.append(np.reshape(np.broadcast_arrays(setting.rank, event_numbers), (2, -1)))
        numbers = np.lexsort(np.hstack(keys)).argsort()
        in_turn = Numbering()
        by_setting = (numbers[in_turn.add("", size)] for size in sizes)
        return {
            name: [next(by_setting) for _ in event.settings] for name, event in self.events.items()
        }

    @cached_property
    def has_queue(self) -> bool:
        """True if a path may have stays, delayed reactions or delayed events pending."""
        return bool(self.completions) or any(
            event.delay is not None for event in self.events.values()
        )

    @property
    def has_draw_stream(self) -> bool:
        """True if a path needs a second stream, for the model's own draws."""
        return bool(self.draws or self.stays) or self.network.has_registers


def hidden_name(role: str, meaning: str) -> str:
    """Return a name for something that preparing adds. No name in a model holds a backtick."""
    return f"`{role} {meaning}"


def meaning_of(name: str) -> str:
    """Return a name as the user knows it, without the role that `hidden_name` adds."""
    return name.partition(" ")[2] if name.startswith("`") else name
