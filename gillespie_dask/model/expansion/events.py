"""Binds an entry under `events`: its trigger, its named draws and its assignments.

An entry may also be a register, which is a table of movements between the nodes of an axis.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.expressions.keys import parse_filter, parse_key
from gillespie_dask.expressions.parser import Index, Loop, Reference
from gillespie_dask.expressions.trees import TIME, ZERO, Expr, Name, numbers, plain_numbers
from gillespie_dask.expressions.vectors import Vector, frozen, spread, thawed
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.expansion.indexing import free_loops
from gillespie_dask.model.expansion.scopes import ELEMENT, NamedDraw, Scope, in_families
from gillespie_dask.model.network.network import Assignment, Block, Event, Repeat
from gillespie_dask.model.network.register import NOWHERE, Register
from gillespie_dask.model.schema import EVENT_FLAGS
from gillespie_dask.typedefs import Ints

_RANK = "`rank"  # a hidden index: the place of an assignment among those of its event


class EventBinder:
    """Binds events. `sections` tells where each of the model's names is declared.

    `check_constant` refuses formulas that read anything but parameters.
    """

    def __init__(
        self,
        binder: Binder,
        sections: Mapping[str, str],
        check_constant: Callable[[Sequence[Expr]], None],
    ) -> None:
        self.binder = binder
        self.sections = sections
        self._check_constant = check_constant
        self._serial = itertools.count()  # makes the hidden names distinct
        self._event = ""  # that is being bound
        self._next_rank = 0

    def trigger(self, value: Mapping[str, Any], scope: Scope) -> Event:
        """Return when an event fires, for all the elements in scope."""
        expression = self.binder.expression
        times = tuple(expression(time, scope) for time in value.get("at", ()))
        self._check_constant(times)
        if len(set(times)) < len(times):
            raise ModelError("a time under 'at' is given twice")
        return Event(
            times,
            expression(value["when"], scope) if "when" in value else None,
            repeat=self._repeat(value, scope) if "every" in value else None,
            after=expression(value["after"], scope, once=True) if "after" in value else None,
            **{flag: value[flag] for flag in EVENT_FLAGS if flag in value},
        )

    def assignments(self, event: str, value: Mapping[str, Any], scope: Scope) -> list[Block]:
        """Return the blocks of an event's named draws, and then those of what it sets.

        Each written line becomes a hidden array of its own.
        """
        blocks: list[Block] = []
        self._event = event
        self._next_rank = 0
        for key, draw in value.get("draw", {}).items():
            name, loops = parse_key(key)
            if name in self.sections or name in (TIME.name, *scope.draws):
                raise ModelError(f"the draw {brief(name)} needs a name that nothing else has")
            if parse_filter(key) is not None or len({loop.variable for loop in loops}) < len(loops):
                raise ModelError(f"the draw {brief(key)} needs distinct indices, and no filter")
            extra_loops = tuple(loop for loop in loops if loop.variable not in scope.indices)
            named = NamedDraw(f"`{next(self._serial)} {name}", loops, extra_loops)
            blocks += self._line(named.array, None, draw, scope, extra_loops)
            scope = scope._replace(draws={**scope.draws, name: named})
        for target, new_value in value["set"].items():
            is_plain_name = target in self.sections or not target.endswith("]")
            reference = Reference(target) if is_plain_name else self.binder.parse(target)
            if not isinstance(reference, Reference):
                raise ModelError(f"{brief(target)} is no name that an event could set")
            loops_of_target = free_loops(self.binder.axes, reference, scope)
            # Where a sparse array has no entry, it needs none to stay zero.
            body = self.binder.parse(str(new_value)) if self.binder.axes.kept else None
            stays_zero = body == ZERO
            if body is not None and not stays_zero:
                stays_zero = self.binder.support(body, loops_of_target, 1) == [reference]
            name = f"`{next(self._serial)} {event}"
            blocks += self._line(
                name, reference, new_value, scope, loops_of_target, sparse=stays_zero
            )
        self._check_set_once(blocks)
        return blocks

    def _line(
        self,
        name: str,
        target: Reference | None,
        value: Any,
        scope: Scope,
        loops: Sequence[Loop],
        *,
        sparse: bool = False,
    ) -> Iterator[Block]:
        """Return the blocks of one line: a draw, or with a `target` an assignment.

        If `sparse`, the line covers only the entries that its target has.
        """
        places: Any = 0
        if loops and scope.size != 0:
            scope, _, places = self.binder.nest(scope, loops, target if sparse else None)
        scope = scope._replace(indices={**scope.indices, _RANK: ("`", self._next_rank + places)})
        self._next_rank += math.prod(self.binder.axes.shape([loop.axis for loop in loops]))

        def build(group: Scope) -> Assignment:
            event = Name(self._event)
            if ELEMENT in group.indices:
                _, elements = group.indices[ELEMENT]
                event = Name(self._event, frozen(elements))
            _, ranks = group.indices[_RANK]
            return Assignment(
                event=event,
                rank=numbers(ranks),
                target=None if target is None else self._target(target, group),
                value=self.binder.expression(value, group, once=True),
            )

        families = in_families(scope, build)
        return (Block("assignments", name, rows, assignment) for rows, assignment in families)

    def _target(self, reference: Reference, scope: Scope) -> Name:
        name = self.binder.element(reference, scope)
        if name is None:
            raise ModelError(
                f"an event can only set the entries that {reference.name} has; "
                f"give it an entry of 0 where one is missing"
            )
        if name.name not in self.sections:
            raise self.binder.unknown(name.name)
        if self.sections[name.name] not in ("species", "parameters"):
            raise ModelError(f"an event sets species, variables and parameters, not {name.name}")
        return name

    def _check_set_once(self, blocks: list[Block]) -> None:
        """Refuse an event in which two lines set the same element."""
        by_target = defaultdict(list)
        for block in blocks:
            if block.item.target is not None:
                by_target[block.item.target.name].append(block)
        for name, setting_blocks in by_target.items():
            if len(setting_blocks) > 1:
                pairs = np.hstack([_events_and_targets(block) for block in setting_blocks])
                distinct, counts = np.unique(pairs, axis=1, return_counts=True)
                if counts.max() > 1:
                    twice = self.binder.axes.elements(name, distinct[1, [counts.argmax()]])
                    raise ModelError(f"{twice[0]} is set twice")

    def _repeat(self, value: Mapping[str, Any], scope: Scope) -> Repeat:
        parts = {
            key: self.binder.expression(value[key], scope) for key in Repeat._fields if key in value
        }
        self._check_constant([*parts.values()])
        every = plain_numbers(parts["every"])
        if every is not None and np.min(every) <= 0:
            raise ModelError(f"'every' must be positive, got {np.min(every):g}")
        return Repeat(**parts)


def _events_and_targets(block: Block) -> Any:
    size = None if block.places is None else len(block.places)
    return [
        spread(thawed(name.places or 0), size) for name in (block.item.event, block.item.target)
    ]


def register_blocks(
    name: str, value: Mapping[str, Any], binder: Binder, first_species: Mapping[str, int]
) -> list[Block]:
    """Return the blocks of a register: a hidden definition for any `unless`, and the event.

    `first_species` has the position, among all species, of the first element of each array.
    """
    axis = value["axis"]
    nodes, _, _ = binder.nest(Scope(), [Loop(axis, axis)])

    def compartments(text: str) -> Ints:
        return _compartments(text, axis, nodes, binder, first_species)

    moving = np.hstack([compartments(text) for text in value["move"]])
    if len(np.unique(moving[0])) < moving.shape[1]:
        raise ModelError("a species is under 'move' twice")
    entering = compartments(value["enter"]) if "enter" in value else moving[:, :1]
    if entering.shape[1] != 1:
        raise ModelError(f"'enter' must name one species at each {axis}; pin its other indices")
    births = np.flatnonzero(value["from"] == NOWHERE)
    if births.size and "enter" not in value:
        raise ModelError(
            f"row {value['rows'][births[0]]} has no 'from', so it is a birth; "
            f"name the species that they are born into with 'enter'"
        )
    blocks = []
    unless = None
    if "unless" in value:
        unless = f"`unless {name}"
        families = in_families(nodes, lambda scope: binder.expression(value["unless"], scope))
        blocks = [Block("definitions", unless, rows, condition) for rows, condition in families]
    register = Register(
        axis=axis,
        times=Vector(value["times"]),
        sources=Vector(value["from"]),
        targets=Vector(value["to"]),
        counts=Vector(value["count"]),
        shares=Vector(value["share"] if "share" in value else np.zeros(len(value["times"]))),
        species=Vector(np.hstack([moving, entering])),
        unless=unless,
        rows=value["rows"],
    )
    return [*blocks, Block("events", name, None, Event((), None, register=register))]


def _compartments(
    text: str, axis: str, nodes: Scope, binder: Binder, first_species: Mapping[str, int]
) -> Ints:
    """Return the species that a name such as `S` or `S["calf", herd]` stands for.

    They are positions among all species, along (node, compartment).
    """
    reference = binder.parse(text)
    arrays = binder.axes.arrays
    if not isinstance(reference, Reference) or reference.name not in first_species:
        raise ModelError(f"a register moves species, and {brief(text)} is none")
    if not reference.indices:
        indices = (Index(over, quoted=False) for over in arrays.get(reference.name, ()))
        reference = reference._replace(indices=tuple(indices))
    is_shifted = any(index.shift for index in reference.indices)
    if reference.indices.count(Index(axis, quoted=False)) != 1 or is_shifted:
        raise ModelError(f"{text} needs the index {axis} once, and no shift")
    loops = free_loops(binder.axes, reference, nodes)
    scope = binder.nest(nodes, loops)[0] if loops else nodes
    species = binder.element(reference, scope)
    assert species is not None
    assert species.places is not None
    places: Ints = first_species[species.name] + thawed(species.places)
    return places.reshape(nodes.size or 1, -1)
