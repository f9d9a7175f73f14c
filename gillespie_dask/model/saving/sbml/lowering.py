"""A network in the terms that SBML has: rules for steps, and a trigger for each timed event."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from gillespie_dask.expressions.algebra import call
from gillespie_dask.expressions.namespace import Namespace
from gillespie_dask.expressions.trees import (
    ONE,
    TIME,
    ZERO,
    Call,
    Expr,
    Initial,
    Name,
    Number,
    factors,
    less,
    names_in,
    nodes,
)
from gillespie_dask.model.network.network import (
    READABLE,
    Network,
    Reaction,
    Steps,
    in_dependency_order,
    readers,
)
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.model.saving.sbml.support import cannot_hold

# For a comparison of the clock with a time, the one that turns true when its value changes.
_TURNS_AT = {"<": ">=", ">=": ">=", "<=": ">", ">": ">"}


class Event(NamedTuple):
    """An event as SBML has it, which always has a trigger."""

    when: Expr
    assignments: dict[str, Expr]
    fires_at_start: bool = True
    persistent: bool = True
    values_from_trigger: bool = False
    after: Expr | None = None


class Lowered:
    """A network's parameters, definitions, reactions and events, in the terms that SBML has.

    `values` are set at the start and by events, and `rules` hold at all times. The values that are
    variables also move, at their `rates`.
    """

    def __init__(self, network: Network) -> None:
        self.values: dict[str, Expr] = {}
        self.rules: dict[str, Expr] = {}
        self.rates: dict[str, Expr] = {}
        self.reactions: dict[str, Reaction] = {}
        self.events: dict[str, Event] = {}
        self._names = Namespace()
        for section in (*READABLE, "reactions", "events"):
            for name in getattr(network, section):
                self._names.claim(name)
        # For a rule's target: the value that events set in its place, and what else they must set.
        self._overrides: dict[str, tuple[str, dict[str, Expr]]] = {}
        self._add_parameters(network)
        self.rules |= network.definitions
        self._add_reactions(network)
        for name in network.events:
            self._add_event(network, name)
        self._mark_jumps()
        self._signed: set[str] = set()
        for name, formula in in_dependency_order(self.rules).items():
            if self._is_signed(formula):
                self._signed.add(name)

    @property
    def changing(self) -> set[str]:
        """The names that events set or that rates move."""
        assigned = {name for event in self.events.values() for name in event.assignments}
        return assigned | self.rates.keys()

    def law(self, reaction: Reaction) -> Expr:
        """Return the propensity, in a form that no reader takes for a deterministic rate law.

        Readers correct `k * A^2` for `2 A` to a falling factorial, and split a difference into
        two directions. They leave `max(p, p)` alone, which hides no negative rate as `max(p, 0)`
        would.
        """
        propensity = reaction.propensity
        assert isinstance(propensity, Expr)
        present = set(factors(propensity))
        falling = {
            less(name, taken)
            for name, count in reaction.reactants.items()
            for taken in range(1, min(count, len(present) + 2))  # a count can be 10^9
        }
        is_plain = falling <= present and not any(map(self._is_signed, present - falling))
        return propensity if is_plain else call("max", propensity, propensity)

    def _is_signed(self, expr: Expr) -> bool:
        match expr:
            case Number(value):
                return value < 0
            case Name(name):
                return name in self._signed
            case Call("+" | "*" | "/" | "if", args):
                return any(map(self._is_signed, args))
        return isinstance(expr, Call) and expr.op in ("neg", "mod")  # mod is written with a minus

    def _add_parameters(self, network: Network) -> None:
        parameters = network.parameters
        stepped = [name for name, source in parameters.items() if isinstance(source, Steps)]
        formulas = {name: source for name, source in parameters.items() if isinstance(source, Expr)}
        changing = readers([*stepped, *network.assigned], in_dependency_order(formulas))
        for name, source in parameters.items():
            assert not isinstance(source, TimeSeries)  # check_supported refuses it
            if isinstance(source, Initial):
                self.values[name] = source.formula
            elif isinstance(source, Steps):
                self.rules[name] = _stepped(source.times, source.values)
                if name in network.assigned:
                    numbers = [Number(index + 1.0) for index in range(len(source.times))]
                    self._allow_override(name, _stepped(source.times, numbers))
            elif changing.isdisjoint(names_in(source)):
                self.values[name] = source
            else:
                self.rules[name] = source
                if name in network.assigned:
                    self._allow_override(name, ONE)

    def _add_reactions(self, network: Network) -> None:
        """Tell the model's reactions from the hidden ones, which hold the rates of variables."""
        for name, reaction in network.reactions.items():
            moved = [made.name for made in reaction.products if made.name in self.values]
            if moved:
                assert isinstance(reaction.propensity, Expr)
                self.rates[moved[0]] = reaction.propensity
            else:
                self.reactions[name] = reaction

    def _allow_override(self, name: str, step: Expr) -> None:
        """Let events set a rule's target, which SBML forbids, through a value that it prefers.

        That value holds for as long as `step` is what it was when the event fired.
        """
        value = self._names.claim(f"{name}_set_to")
        set_in = self._names.claim(f"{name}_set_in_step")
        self.values |= {value: ZERO, set_in: ZERO}
        is_set = call("==", Name(set_in), step)
        self.rules[name] = call("if", is_set, Name(value), self.rules[name])
        self._overrides[name] = value, {set_in: step}

    def _add_event(self, network: Network, name: str) -> None:
        event = network.events[name]
        assignments = dict[str, Expr]()
        for _, _, named, new in network.assignments_of[name].values():
            assert named is not None  # check_supported refuses draws
            target = named.name
            variable, bookkeeping = self._overrides.get(target, (target, {}))
            # It would note the step that held at its trigger, and not the one in which it fires.
            is_stepped = any(map(names_in, bookkeeping.values()))
            if is_stepped and event.after is not None and event.values_from_trigger:
                raise cannot_hold(
                    f"the delayed event {name}, which sets the stepped parameter {target} "
                    f"to a value from its trigger"
                )
            assignments |= {variable: new} | bookkeeping
        options = event.persistent, event.values_from_trigger, event.after
        if event.when is not None:
            self.events[name] = Event(event.when, assignments, event.fires_at_start, *options)
        for number, time in enumerate(event.at, start=1):
            # A time before the start has lapsed.
            when = call("and", call(">=", TIME, time), call(">=", time, self._start_time))
            event_name = name if len(event.at) == 1 else self._names.claim(f"{name}_{number}")
            self.events[event_name] = Event(when, assignments, True, *options)

    @cached_property
    def _start_time(self) -> Expr:
        name = self._names.claim("start_time")
        self.values[name] = TIME
        return Name(name)

    def _mark_jumps(self) -> None:
        """Add an event, which changes no rate, at each time that a formula compares the clock with.

        COPASI's stochastic methods see a jump in a rate only where an event stops them.
        """
        constants = self.values.keys() - self.changing
        propensities = [reaction.propensity for reaction in self.reactions.values()]
        laws = [propensity for propensity in propensities if isinstance(propensity, Expr)]
        triggers = dict.fromkeys(
            call(_TURNS_AT[node.op], *node.args)
            for formula in (*self.rules.values(), *self.rates.values(), *laws)
            for node in nodes(formula)
            if isinstance(node, Call) and node.op in _TURNS_AT and node.args[0] == TIME
            if constants.issuperset(names_in(node.args[1]))
        )
        if triggers:
            latest = self._names.claim("latest_jump")
            self.values[latest] = ZERO
            for number, when in enumerate(triggers, start=1):
                self.events[self._names.claim(f"jump_{number}")] = Event(when, {latest: TIME})


def _stepped(times: Sequence[Expr], values: Sequence[Expr]) -> Expr:
    """Return the formula of the value in force. It bisects, so a long table is not deep."""
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    earlier = _stepped(times[:half], values[:half])
    later = _stepped(times[half:], values[half:])
    return call("if", call("<", TIME, times[half]), earlier, later)
