"""The order in which SBML's events fire when they are due at one instant."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.trees import TIME, ZERO, Call, Expr, Number, names_in
from gillespie_dask.formats.draft import Draft
from gillespie_dask.model.network.network import reachable

NO_PRIORITY = -math.inf


class ImportedEvent(NamedTuple):
    """An SBML event whose formulas have been read, before it is added to the draft."""

    name: str
    priority: float
    trigger: Expr
    delay: Expr | None
    draws: dict[str, Expr]  # those whose values the assignments read more than once
    assignments: dict[str, Expr]  # species in molecules, not yet rounded
    sizes: list[Expr]  # of the compartments in which it sets concentrations
    flags: dict[str, bool]  # by their native keys, such as "persistent"


class _Footprint(NamedTuple):
    """What the firing of an event touches before the next event of its priority can fire."""

    written: set[str]
    seen: dict[str, str]  # each name that is read or set meanwhile, and by what

    def add_seen(self, names: Iterable[str], witness: str) -> None:
        for name in names:
            self.seen.setdefault(name, witness)


def in_firing_order(draft: Draft, events: Iterable[ImportedEvent]) -> list[ImportedEvent]:
    """Sort events by priority. Where that order needs it, give each at least a delay of 0.

    The engines fire delayed events after the others, and let only those be pending twice.
    """
    events = sorted(events, key=lambda event: -event.priority)
    ranked = [event for event in events if event.priority != NO_PRIORITY]
    interference = _Interference(draft, events)
    for _, tied in itertools.groupby(ranked, key=lambda event: event.priority):
        interference.check(list(tied))
    is_delayed = any(event.delay is not None for event in ranked)
    if is_delayed or (ranked and _may_trigger_twice(draft, events)):
        return [event._replace(delay=event.delay or ZERO) for event in events]
    return events


def reads(draft: Draft, formulas: Iterable[Expr]) -> set[str]:
    """Return every name that some formulas read, directly or through rules."""
    return reachable(
        (name for formula in formulas for name in names_in(formula)), draft.definitions
    )


def _may_trigger_twice(draft: Draft, events: Sequence[ImportedEvent]) -> bool:
    """Return True if two earlier firings could turn a pending event's trigger off and on again."""
    assigned = {name for event in events for name in event.assignments}
    changes = Counter[str]()  # how often each name could be set in one instant, up to twice
    for event in events:
        watched = reads(draft, [event.trigger])
        if event.flags["persistent"] and sum(changes[name] for name in watched) > 1:
            return True
        changes.update(dict.fromkeys(event.assignments, 1 if watched.isdisjoint(assigned) else 2))
    return False


class _Interference:
    """Finds whether anything in a model can tell which of two events has fired first."""

    def __init__(self, draft: Draft, events: Sequence[ImportedEvent]) -> None:
        self._draft = draft
        self._watchers: dict[str, list[ImportedEvent]] = defaultdict(list)  # by a trigger's input
        for event in events:
            for name in reads(draft, [event.trigger]):
                self._watchers[name].append(event)
        self._constraints = [reads(draft, [rule]) for rule in draft.invariants]

    def check(self, tied: list[ImportedEvent]) -> None:
        """Refuse events of equal priority if their order matters.

        SBML fires such events in random order, and the engines have one fixed order.
        """
        if len(tied) < 2:
            return
        footprints = {event.name: self._footprint(event) for event in tied}
        for first, second in itertools.permutations(tied, 2):
            written = footprints[first.name].written
            seen = footprints[second.name].seen
            if _are_apart(first, second) or written.isdisjoint(seen):
                continue
            witness = seen[min(written & seen.keys())]
            how = "affect each other"
            if witness not in (f"event {first.name}", f"event {second.name}"):
                how = f"{witness} can tell which fires first"
            raise ModelError(
                f"the events {first.name} and {second.name} have equal priority and {how}. "
                f"Firing them in random order is not supported; give distinct priorities"
            )

    def _footprint(self, start: ImportedEvent) -> _Footprint:
        """Follow an event through those that it sets off and that fire before its equals."""
        footprint = _Footprint(set(), {})
        firing = [start]
        reached = {start.name}
        for event in firing:  # the list grows
            footprint.written.update(event.assignments)
            footprint.add_seen(self._inputs(event, at_firing=True), f"event {event.name}")
            footprint.add_seen(event.assignments, f"event {event.name}")
            for name in event.assignments:
                for watcher in self._watchers[name]:
                    if watcher.name in reached:
                        continue
                    reached.add(watcher.name)
                    if watcher.priority > start.priority and not _surely_waits(watcher):
                        firing.append(watcher)
                    else:
                        inputs = self._inputs(watcher, at_firing=False)
                        footprint.add_seen(inputs, f"event {watcher.name}")
        for inputs in self._constraints:
            if not inputs.isdisjoint(footprint.written):
                footprint.add_seen(inputs, "a constraint")
        return footprint

    def _inputs(self, event: ImportedEvent, *, at_firing: bool) -> set[str]:
        """Return what an event reads when it is triggered, or also when it fires."""
        formulas = [event.trigger, event.delay or ZERO]
        if at_firing or event.flags["values_from_trigger"]:
            formulas += [*event.draws.values(), *event.assignments.values()]
        return reads(self._draft, formulas)


def _surely_waits(event: ImportedEvent) -> bool:
    return isinstance(event.delay, Number) and event.delay.value > 0


def _are_apart(first: ImportedEvent, second: ImportedEvent) -> bool:
    """Return True if two events fire at fixed times that differ."""
    one = _fixed_time(first)
    other = _fixed_time(second)
    return one is not None and other is not None and not math.isclose(one, other, rel_tol=1e-15)


def _fixed_time(event: ImportedEvent) -> float | None:
    match event.trigger, event.delay or ZERO:
        case Call(">" | ">=", (clock, Number(time))), Number(delay) if clock == TIME and time > 0:
            return time + delay
    return None
