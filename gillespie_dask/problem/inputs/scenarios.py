"""Makes sure that an input which is given now is not hidden by a value that is carried over.

In `beta: R0 * gamma`, a carried `beta` takes the place of the formula, so a new `R0` would do
nothing. Either `beta` follows its formula again, or, where that is one of two readings, the run is
refused. A new `gamma` leaves `beta` alone, because a reaction reads `gamma` itself.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import (
    TIME,
    Expr,
    Initial,
    Name,
    names_in,
    nodes,
    plain_numbers,
)
from gillespie_dask.expressions.vectors import Vector
from gillespie_dask.model.expansion.dividing import in_terms_of, with_cuts
from gillespie_dask.model.network.elementwise import parts_of
from gillespie_dask.model.network.graph import reachable
from gillespie_dask.model.network.network import Event, Network, Steps, dependency_order
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.model.network.start import formulas_of
from gillespie_dask.problem.state.continuation import Start


class Carried(NamedTuple):
    """An input that comes from the states, a posterior or a maximum."""

    holder: str  # "the states", "the posterior" or "the maximum"
    removal: str  # the code that takes it out of that
    is_drawn: bool  # it was fitted, or differs between replicates as a posterior's draws do


class Roles(NamedTuple):
    """The names of a run's inputs, by where their values come from."""

    scenario: Collection[str]  # the parameters and definitions that are given new values now
    fixed: Collection[str]  # the rest of what is given: counts, and values that were carried anyway
    carried: Mapping[str, Carried]


def released_inputs(
    network: Network, roles: Roles, start: Start | None, stop: Expr | None
) -> set[str]:
    """Return the carried inputs that must follow their formulas for the scenario to take effect."""
    if not roles.scenario or not (roles.carried or start):
        return set()
    return _Conflicts(network, roles, start, stop).settle()


def decides_counts(network: Network, names: Iterable[str]) -> bool:
    """Return True if one of these inputs is an initial value, or is read by the formula of one."""
    members = network.families.members
    reached = reachable([*network.species, *network.variable_families], _reads(network))
    arrays = {members[name].array if name in members else name for name in reached}
    return any(_declared(network, name) in arrays for name in names)


class _Conflicts:
    """Finds the carried values that hide a scenario's.

    It works on families, which are divided so that all elements of one have the same role.
    """

    def __init__(
        self, network: Network, roles: Roles, start: Start | None, stop: Expr | None
    ) -> None:
        scenario, fixed, carried = roles
        in_states = _held_by(start) if start else []
        self._network = network = _divided(network, [scenario, fixed, carried, in_states])
        self._reads = _reads(network)
        self._scenario = _families_of(network, scenario)
        self._given = self._scenario | _families_of(network, fixed)
        self._inputs = carried
        self._carried = _families_of(network, carried) - self._given
        # What the past has settled: counts, values from events or from the start, and spent events.
        self._settled = self._settled_by(start, in_states) - self._given if start else set()

        rules = [*network.reactions.values(), *network.observations.values()]
        self._read_by_rules = {name for rule in rules for name in _names_read(rule)}
        self._roots = {*self._read_by_rules, *network.species, *network.events}
        self._roots.update(names_in(in_terms_of(network, stop)) if stop else ())
        for event in network.events.values():
            if event.register and event.register.unless:
                self._roots.update(network.families.of(event.register.unless))

    def settle(self) -> set[str]:
        """Return the inputs that are released, or raise if the scenario has two readings."""
        blocked = self._given | self._carried | self._settled
        in_force = reachable(self._roots, self._reads, blocked)
        released = self._hiding(in_force)
        blocked -= released.keys()
        for name, cause in released.items():
            if name in in_force:
                self._refuse_revival(name, cause, in_force, blocked)
        in_force = reachable(self._roots, self._reads, blocked)
        for name in sorted(self._scenario - in_force):
            self._refuse_settled(name, blocked)
        return self._whole_inputs(released)

    def _hiding(self, in_force: set[str]) -> dict[str, str]:
        """Map each carried name that stands in the scenario's way to the given name behind it."""
        direct = self._read_directly()
        causes = {name: {name} for name in self._scenario - direct}
        hiding = {}
        for name in dependency_order(self._reads):
            behind = {cause for read in self._reads[name] for cause in causes.get(read, ())}
            if not behind or name in self._given or name in self._settled:
                continue
            if name in self._carried:
                if acting := behind & in_force:
                    if name in in_force:
                        why = "That would reach the rest of the model, but not this value"
                        raise self._two_readings(name, min(acting), why)
                    continue
                hiding[name] = min(behind)
            if name not in direct:
                causes[name] = behind
        return hiding

    def _read_directly(self) -> set[str]:
        """Return what rates and observations read, other than through a constant's formula."""
        moving = {*self._network.species, *self._network.variable_families, TIME.name}
        for name in dependency_order(self._reads):
            if name in self._network.definitions and not moving.isdisjoint(self._reads[name]):
                moving.add(name)
        passed = (moving & self._network.definitions.keys()) - self._given - self._carried
        return reachable(self._read_by_rules, {name: self._reads[name] for name in passed})

    def _refuse_revival(self, name: str, cause: str, in_force: set[str], blocked: set[str]) -> None:
        """Refuse a release that would also bring in a value which has had no effect so far."""
        revived = reachable([name], self._reads, blocked | (in_force - {name}))
        revived -= (in_force - {name}) | self._given | {TIME.name}
        for other in sorted(revived - {name}):
            if other in blocked or not self._reads[other]:
                why = f"Following it would also bring in {_shown(other)}, which is not given"
                raise self._two_readings(name, cause, why)
        is_drawn = self._inputs[self._input_of(name)].is_drawn
        if is_drawn and any(self._has_numbers(other) for other in revived):
            why = "Following it would put the formula's own numbers in place of the draws"
            raise self._two_readings(name, cause, why)

    def _refuse_settled(self, name: str, blocked: set[str]) -> None:
        """Refuse a given name that is only read by what the past has settled."""
        network = self._network
        for settled in sorted(self._settled):
            if name not in reachable(self._reads[settled], self._reads, blocked):
                continue
            shown = _shown(settled)
            if settled in network.events:
                what = f"the event {shown}, which is over by the states' time"
                remedy = "start from states before that event"
            elif settled in network.species or settled in network.variable_families:
                kind = "count" if settled in network.amounts else "value"
                what = f"the initial {kind} of {shown}, and the states have their own"
                remedy = f"set {shown} with initial="
            else:
                what = f"{shown}, which keeps the value that an event or the first start gave it"
                remedy = f"set {shown} itself"
            raise InputError(
                f"{_shown(name)} would have no effect, since it only acts through {what}; "
                f"{remedy}, or leave {_shown(name)} out"
            )

    def _whole_inputs(self, released: Mapping[str, str]) -> set[str]:
        """Return the inputs of the released families. An array cannot be released in part."""
        causes = {self._input_of(name): name for name in released}
        for name in sorted(self._carried - released.keys()):
            if (part := causes.get(self._input_of(name))) is not None:
                why = f"But {_shown(name)} does not, and they are carried as one array"
                raise self._two_readings(part, released[part], why)
        inputs = set(causes)
        for name in released:
            if self._input_of(name) not in self._network.axes.arrays:  # each element is an input
                inputs.update(self._network.families.spell(name))
        return inputs

    def _input_of(self, family: str) -> str:
        """Return the carried input that holds a family's first element."""
        element = self._network.families.spell_one(family, 0)
        return element if element in self._inputs else _declared(self._network, element)

    def _has_numbers(self, name: str) -> bool:
        """Return True if a formula holds a number of its own, other than 0 and 1."""
        formulas = _formulas(self._network, name)
        numbers = (plain_numbers(node) for formula in formulas for node in nodes(formula))
        return any(values is not None and not np.isin(values, (0, 1)).all() for values in numbers)

    def _two_readings(self, name: str, cause: str, why: str) -> InputError:
        """Return the error for a carried value that might or might not follow its formula."""
        carried = self._inputs[self._input_of(name)]
        name = _shown(name)
        return InputError(
            f"{name} comes from {carried.holder}, in place of its formula, which depends on "
            f"{_shown(cause)}. {why}. To follow the formula, use {carried.removal}; otherwise set "
            f"{name} itself, or a parameter that multiplies it in the rates"
        )

    def _settled_by(self, start: Start, in_states: list[str]) -> set[str]:
        """Return the families that the states have values for, and the spent events."""
        parameters = self._network.parameters
        settled = {
            name
            for name in _families_of(self._network, in_states)
            if not isinstance(parameters.get(name), Steps | TimeSeries)  # a later step still comes
        }
        settled.update(name for name in self._carried if isinstance(parameters.get(name), Initial))
        earliest = start.handover.time.min()
        for name, event in self._network.events.items():
            last = self._last_time(event)
            if last < earliest or (last == earliest and self._has_just_fired(name, start)):
                settled.add(name)
        return settled

    def _last_time(self, event: Event) -> float:
        """Return when an event fires for the last time, or infinity unless the model fixes that."""
        if not event.at or any(
            part is not None for part in (event.when, event.repeat, event.after)
        ):
            return np.inf
        times = []
        for time in event.at:
            if isinstance(time, Name) and time.name not in self._given | self._carried:
                times.append(plain_numbers(self._network.parameters.get(time.name)))
            else:
                times.append(plain_numbers(time))
        return max(np.inf if time is None else float(np.max(time)) for time in times)

    def _has_just_fired(self, event: str, start: Start) -> bool:
        elements = self._network.families.spell(event)
        triggers = start.handover["triggered"]
        columns = np.isin(start.labels.events, elements)
        return bool(columns.sum() == len(elements) and (triggers[..., columns] == 1).all())


def _held_by(start: Start) -> list[str]:
    """Return the species and the parameters for which every state has a value of its own."""
    values = start.handover["changed"]
    is_in_all = np.ravel(~np.isnan(values).any(axis=tuple(range(values.ndim - 1))))
    parameters = zip(start.labels.parameters, is_in_all, strict=True)
    return [*start.labels.species, *(name for name, in_all in parameters if in_all)]


def _divided(network: Network, roles: list[Collection[str]]) -> Network:
    """Return the network with no family that has only some of its elements in one role."""
    labels: dict[str, np.ndarray] = {}
    for number, names in enumerate(roles):
        for array, (places, _) in network.families.gather(list(names)).items():
            count = network.axes.count(array)
            if places is not None and len(places) < count:
                labels.setdefault(array, np.zeros(count, np.int64))[places] |= 1 << number
    return with_cuts(network, {array: Vector(cuts) for array, cuts in labels.items()})


def _families_of(network: Network, names: Iterable[str]) -> set[str]:
    families = network.families
    whole = {family for name in names if name in families.sections for family in families.of(name)}
    elements = [name for name in names if name not in families.sections]
    return whole | {family.name for family, _ in families.locate(elements)}


def _formulas(network: Network, name: str) -> tuple[Expr, ...]:
    if name in network.definitions:
        return (network.definitions[name],)
    return formulas_of(
        network.species[name] if name in network.species else network.parameters[name]
    )


def _reads(network: Network) -> dict[str, list[str]]:
    """Return what each initial count, parameter, definition and event reads."""
    reads = {
        name: [read for formula in _formulas(network, name) for read in names_in(formula)]
        for name in (*network.species, *network.parameters, *network.definitions)
    }
    for name, event in network.events.items():
        values = [assignment.value for assignment in network.assignments_of[name].values()]
        reads[name] = _names_read((event, *values))
    return reads


def _names_read(item: object) -> list[str]:
    return [name for part in parts_of(item) for name in names_in(part)]


def _declared(network: Network, name: str) -> str:
    """Return the array of an element, or else the name itself."""
    element = None if name in network.families.sections else network.axes.find(name)
    return element[0] if element else name


def _shown(family: str) -> str:
    """Return a name for messages: a family that is part of an array goes by its first element."""
    return family.removesuffix("...")
