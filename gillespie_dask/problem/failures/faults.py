"""The ways in which a replicate can fail, and what the user is told."""

import math
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum, auto

import numpy as np

from gillespie_dask.dates import with_date
from gillespie_dask.distributions.table import DISTRIBUTIONS, written_name
from gillespie_dask.errors import (
    ClockError,
    CountOverflowError,
    Error,
    SimulationError,
    TooLargeError,
)
from gillespie_dask.expressions.trees import is_hidden, names_in
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.families import Families
from gillespie_dask.model.network.network import reachable
from gillespie_dask.model.network.register import NOWHERE
from gillespie_dask.problem.failures import integration
from gillespie_dask.problem.failures.culprits import Culprits, nth, words_for
from gillespie_dask.problem.prepare.problem import Channel, Draw, Problem
from gillespie_dask.problem.rules import MAX_CASCADE, MAX_PENDING
from gillespie_dask.typedefs import Ints

_SPECIES_SHOWN = 12
# Causes of a change, beside the reactions and then the events, which count from 0.
THE_START = -2
A_BREAKPOINT = -1


class Kind(IntEnum):
    """What went wrong. The comments tell what a `Fault` of that kind holds."""

    PROPENSITY = auto()  # index: the channel
    TOTAL = auto()  # index: the fastest channel, as for the next two
    STALLED = auto()
    UNBOUNDED = auto()
    RUNAWAY = auto()  # index: the channel that fired, as for the next
    COUNT = auto()
    INVARIANT = auto()  # index: the invariant; value: the cause of the last change
    ASSIGNMENT = auto()  # index: counts through all events' assignments
    CASCADE = auto()  # index: the event, as for the next two
    RETRIGGERED = auto()
    ARRIVALS = auto()
    UNRESOLVED = auto()
    CHATTER = auto()  # index: the switch, as for the next
    SWITCHING = auto()
    DRAW = auto()  # index: the draw
    NUMBER = auto()  # index: the problem's value, as for the next
    DELAY = auto()
    MOVEMENT = auto()  # index: the event; value: the row of its register, in order of time
    TOO_MANY = auto()
    LEAPS = auto()
    OBSERVATION = auto()  # index: its place among those recorded; value: the log density
    LOG_FULL = auto()
    QUEUE_FULL = auto()  # index: the number of entries, as for the next
    NO_ROOM_TO_SAVE = auto()  # which an engine mends itself
    NOT_LOADED = auto()  # the same, for code that is only compiled once a path needs it
    INTERRUPTED = auto()  # a checkpoint raised its own error in the middle of a move
    FLOW = auto()  # index: counts through `Equations.rates`; value: that rate
    # For the next four, index: the variable; value: the flow that changes it most, or -1.
    NEGATIVE = auto()
    STUCK = auto()
    STEPS = auto()
    FADED = auto()
    ENDLESS = auto()  # thresholds are crossed again and again, with no time between


_OF_A_VARIABLE = {
    Kind.NEGATIVE: integration.NEGATIVE,
    Kind.STUCK: integration.STUCK,
    Kind.STEPS: integration.STEPS,
    Kind.FADED: integration.FADED,
}


class Fault(Exception):
    """An engine's report on the replicate in `row` of its bank."""

    def __init__(
        self,
        kind: Kind,
        row: int,
        time: float,
        counts: Ints,
        index: int = 0,
        value: float = 0.0,
        arguments: Sequence[float] = (),
        variables: Sequence[float] = (),
    ) -> None:
        self.variables = list(variables)
        self.arguments = list(arguments)
        self.kind = kind
        self.row = int(row)
        self.time = float(time)
        self.counts = counts.copy()
        self.index = int(index)
        self.value = float(value)

    def explain(self, problem: Problem, replicate: str, hints: Mapping[str, str]) -> Error:
        """Return the error that the user sees, with the model's hint if it has one."""
        self._culprits = Culprits(problem)
        error, cause, relevant = self._cause(problem)
        if hint := self._hint(error, hints):
            cause = f"{cause}. {hint}"
        state = self._state(problem, relevant)
        time = with_date(self.time, problem.network.calendar)
        return error(f"{replicate} at time {time} in state ({state}): {cause}")

    def _state(self, problem: Problem, relevant: Collection[str]) -> str:
        """List the state. Of a large model, list the `relevant` and then some non-zero values."""
        families = problem.network.families
        species_count = len(self.counts)
        values = np.append(self.counts, self.variables)
        shown = np.arange(len(values))
        if len(shown) > _SPECIES_SHOWN:
            numbers = families.numbers(list(relevant), problem.species, problem.variables)
            shown = np.lexsort((values == 0, ~np.isin(shown, numbers)))[:_SPECIES_SHOWN]
        pairs = []
        for number in shown.tolist():
            name = self._culprits.in_state(number)
            value = self.counts[number] if number < species_count else f"{values[number]:.6g}"
            if not is_hidden(name):
                pairs.append(f"{name}={value}")
        return ", ".join(pairs) + ", ..." * (len(shown) < len(values))

    def _hint(self, error: type[Error], hints: Mapping[str, str]) -> str | None:
        """Return the model's hint for this kind of failure, if it has one."""
        if self.kind in (Kind.PROPENSITY, Kind.FLOW):
            failure = "negative" if -math.inf < self.value < 0 else "undefined"
            find = self._culprits.flow if self.kind == Kind.FLOW else self._culprits.reaction
            name = find(self.index).name
        elif self.kind in (Kind.STALLED, Kind.RUNAWAY) or error is CountOverflowError:
            failure = "runaway"
            name = self._culprits.reaction(self.index).name
        elif self.kind == Kind.ASSIGNMENT and self.value > 0 and self.value % 1 > 0:
            failure = "fractional"
            name = self._culprits.setting(self.index)[0]
        else:
            return None
        return hints.get(f"{failure} {name}", hints.get(failure))

    def _cause(self, problem: Problem) -> tuple[type[Error], str, Collection[str]]:
        """Return the type of the error, the words for its cause, and the relevant species."""
        if self.kind <= Kind.COUNT:
            channel = self._culprits.reaction(self.index)
            changed = [species.name for species in channel.changes]
            relevant = {*changed, *self._culprits.read_by(channel.propensity)}
            return *self._describe_reaction(problem, channel), relevant
        if self.kind == Kind.FLOW:
            return SimulationError, *integration.describe_flow(
                self._culprits, self.index, self.value
            )
        if self.kind in _OF_A_VARIABLE:
            flow = int(self.value)
            cause = integration.describe_variable(
                problem, _OF_A_VARIABLE[self.kind], self.index, flow
            )
            return SimulationError, *cause
        if self.kind == Kind.ENDLESS:
            return SimulationError, integration.describe_endless_crossings(problem), ()
        if self.kind == Kind.TOO_MANY:
            return CountOverflowError, _TOO_MANY, ()
        if self.kind == Kind.LOG_FULL:
            return TooLargeError, _LOG_FULL, ()
        if self.kind == Kind.QUEUE_FULL:
            return TooLargeError, _QUEUE_FULL, ()
        if self.kind == Kind.MOVEMENT:
            return SimulationError, *self._describe_movement(problem)
        if self.kind in (Kind.DRAW, Kind.NUMBER, Kind.DELAY):
            return SimulationError, self._describe_value(problem), ()
        return SimulationError, self._describe_rule(problem), ()

    def _describe_movement(self, problem: Problem) -> tuple[str, list[str]]:
        name = self._culprits.event(self.index)
        row = int(self.value)
        register = problem.events[name].register
        families = problem.network.families
        assert register is not None
        source = register.sources.array[row]
        count = register.counts.array[row]
        species = register.species.array[source, :-1]
        state = [*self.counts.tolist(), *self.variables]
        present = sum(state[number] for number in species.tolist())
        what = f"row {register.rows[row]} of {name}"
        if source == NOWHERE or present >= count:
            return f"{what} meets counts of 2^53 or more, which a register cannot move", []
        label = families.axes.labels[register.axis][source]
        cause = f"{what} moves {count} from {register.axis} {label}, which has only {present:.12g}"
        return cause, [self._culprits.in_state(number) for number in species]

    def _describe_reaction(self, problem: Problem, channel: Channel) -> tuple[type[Error], str]:
        name = channel.name
        if self.kind == Kind.COUNT:
            changes = {species.name: 0 for species, _ in channel.varying}
            changes |= {species.name: change for species, change in channel.changes.items()}
            changes = {
                name: n for name, n in changes.items() if not problem.network.is_variable(name)
            }
            numbers = problem.network.families.numbers(list(changes), problem.species)
            state = dict(zip(changes, self.counts[numbers].tolist(), strict=True))
            for species, change in changes.items():
                if state[species] + change < 0:
                    return SimulationError, (
                        f"reaction {name} would make the count of {species} negative; "
                        f"its propensity must be 0 when too few are left, as mass_action's is"
                    )
            species = max(changes, key=lambda species: state[species] + changes[species])
            return CountOverflowError, f"reaction {name} would take {species} past the int64 limit"
        if self.kind == Kind.STALLED:
            return ClockError, (
                f"the total propensity is {self.value:g}, most of all from reaction {name}, and "
                f"its mean wait is too short to move the clock; count time from nearer the start, "
                f"or slow the reaction"
            )
        return SimulationError, {
            Kind.PROPENSITY: f"the propensity of reaction {name} is {self.value}; "
            f"it must be finite and not negative",
            Kind.TOTAL: f"the total propensity is not finite; reaction {name} adds the most",
            Kind.UNBOUNDED: f"the propensity of reaction {name} cannot be bounded over any "
            f"stretch of time from here, so it cannot be sampled exactly; simplify how it "
            f"reads time, or give it as steps",
            Kind.RUNAWAY: f"reaction {name} passed max_interval_events="
            f"{problem.options.limits.max_interval_events:,} between two output times; "
            f"if the model is not running away, raise max_interval_events, or let the "
            f"approximate method 'binomial' or 'tau' take large populations in steps",
        }[self.kind]

    def _describe_value(self, problem: Problem) -> str:
        families = problem.network.families
        if self.kind == Kind.DRAW:
            place, row = nth((problem.sizes.get(draw.target) for draw in problem.draws), self.index)
            return invalid_draw(families, problem.draws[place], row, self.arguments)
        place, row = nth((value.size for value in problem.values), self.index)
        must_be_whole = self.kind == Kind.NUMBER
        need = "a whole number from 0 to 2^53" if must_be_whole else "finite and not negative"
        meaning = words_for(families, problem.values[place].meaning, row)
        return f"{meaning} is {self.value}; it must be {need}"

    def _describe_rule(self, problem: Problem) -> str:
        event = self._culprits.event
        if self.kind == Kind.INVARIANT:
            when = {THE_START: "at the start", A_BREAKPOINT: "here"}.get(int(self.value))
            when = when or f"after {self._culprits.cause(int(self.value))}"
            return f"the invariant {self._culprits.invariant(self.index)} does not hold {when}"
        if self.kind == Kind.ASSIGNMENT:
            name, target = self._culprits.setting(self.index)
            is_count = problem.network.families.section_of(target) == "species"
            need = "a whole number from 0 to 2^53" if is_count else "finite"
            if array_of(target) in problem.network.continuous:
                need = "finite and not negative"
            return f"event {name} would set {target} to {self.value}; it must be {need}"
        if self.kind == Kind.CASCADE:
            return (
                f"events trigger one another in an endless cascade: over {MAX_CASCADE:,} fired at "
                f"one instant, the last of them {event(self.index)}"
            )
        if self.kind == Kind.OBSERVATION:
            cause = invalid_observation(problem, self.index, self.arguments)
            edge = ", whose density at the data is infinite; give such a value as not observed"
            return cause if math.isnan(self.value) else cause.partition(", which")[0] + edge
        if self.kind == Kind.LEAPS:
            return (
                f"the leaps passed max_interval_events="
                f"{problem.options.limits.max_interval_events:,} between two output times; "
                f"if the model is not running away, raise max_interval_events or tolerance"
            )
        if self.kind == Kind.RETRIGGERED:
            return (
                f"a cascade triggers event {event(self.index)} again before it has fired; "
                f"with 'after: 0' it would fire once for each time"
            )
        if self.kind == Kind.ARRIVALS:
            return (
                f"delayed events, last of all {event(self.index)}, passed max_interval_events="
                f"{problem.options.limits.max_interval_events:,} between two output times; "
                f"lengthen the delay, or raise max_interval_events"
            )
        if self.kind in (Kind.CHATTER, Kind.SWITCHING):
            return self._describe_switch(problem)
        conditions = "; ".join(map(self._culprits.text, problem.watched))[:300]
        return f"cannot find when a condition on time next changes; simplify it: {conditions}"

    def _describe_switch(self, problem: Problem) -> str:
        switch, condition, row = self._culprits.switch(self.index)
        owners = [
            name
            for name, event in problem.events.items()
            if switch in reachable(names_in(event.when), problem.definitions)
        ]
        what = self._culprits.text(condition, row) + (f", in event {owners[0]}," if owners else "")
        if self.kind == Kind.CHATTER:
            return (
                f"the condition {what} changes again at every tick of the clock, so time "
                f"cannot go on; make the period between its changes greater than 0"
            )
        return (
            f"the condition {what} changed more than max_interval_events="
            f"{problem.options.limits.max_interval_events:,} times between two output times; "
            f"lengthen its period, or raise max_interval_events"
        )


def invalid_draw(
    families: Families, draw: Draw, row: int | None, arguments: Sequence[float]
) -> str:
    """Say which draw has invalid arguments, and what its distribution needs."""
    meaning = words_for(families, draw.meaning, row)
    return f"{meaning} draws from {unmet_needs(draw.distribution, arguments)}"


def invalid_observation(problem: Problem, column: int, arguments: Sequence[float]) -> str:
    """Say which observation has invalid arguments, and what its distribution needs."""
    needs = unmet_needs(problem.observed_distributions[column], arguments)
    return f"observation {problem.options.recorded.observation[column]} is {needs}"


def unmet_needs(name: str, arguments: Sequence[float]) -> str:
    """Show a distribution with these arguments, and say what it needs of them."""
    distribution = DISTRIBUTIONS[name]
    pairs = zip(distribution.arguments, arguments, strict=False)
    given = ", ".join(f"{name}={float(value)!r}".removesuffix(".0") for name, value in pairs)
    return f"{written_name(name)}({given}), which needs {distribution.needs}"


_TOO_MANY = (
    "a count, or the firings of one step, reaches 2^53, which an approximate method cannot "
    "hold; if the model is not running away, count in larger units"
)
_QUEUE_FULL = (
    f"more than the limit of {MAX_PENDING:,} stays, delayed reactions and delayed events are "
    f"pending at once; a chain of stages, each left at a constant rate, needs no memory for them"
)
_LOG_FULL = (
    "the log of events would outgrow max_bytes; keep fewer species with record=, stop sooner "
    "with t_end= or max_events=, raise max_bytes=, or sample on a grid with gd.Ensemble"
)
