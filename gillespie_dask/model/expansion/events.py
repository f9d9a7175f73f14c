"""An entry under `events` to its trigger, its named draws and its assignments."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.expressions.keys import parse_filter, parse_key
from gillespie_dask.expressions.parser import Loop, Reference
from gillespie_dask.expressions.trees import TIME, ZERO, Expr, Name, numbers, plain_numbers
from gillespie_dask.expressions.vectors import frozen, spread, thawed
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.expansion.indexing import free_loops
from gillespie_dask.model.expansion.scopes import ELEMENT, NamedDraw, Scope, in_families
from gillespie_dask.model.network.network import Assignment, Block, Event, Repeat
from gillespie_dask.model.schema import EVENT_FLAGS

_RANK = "`rank"  # a hidden index: the place of an assignment among those of its event


class EventBinder:
    def __init__(
        self,
        binder: Binder,
        sections: Mapping[str, str],
        check_constant: Callable[[Sequence[Expr]], None],
    ) -> None:
        """`sections` tells where each of the model's names is declared."""
        self.binder, self.sections, self._check_constant = binder, sections, check_constant
        self._serial = itertools.count()  # makes the hidden names distinct
        self._event, self._ranks = "", 0  # the event that is being bound, and its next rank

    def trigger(self, value: Mapping[str, Any], scope: Scope) -> Event:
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
        """The named draws, and then what is set. Each written line is an array of its own."""
        blocks: list[Block] = []
        self._event, self._ranks = event, 0
        for key, draw in value.get("draw", {}).items():
            name, loops = parse_key(key)
            if name in self.sections or name in (TIME.name, *scope.draws):
                raise ModelError(f"the draw {brief(name)} needs a name that nothing else has")
            if parse_filter(key) is not None or len({loop.variable for loop in loops}) < len(loops):
                raise ModelError(f"the draw {brief(key)} needs distinct indices, and no filter")
            own = tuple(loop for loop in loops if loop.variable not in scope.indices)
            named = NamedDraw(f"`{next(self._serial)} {name}", loops, own)
            blocks += self._line(named.array, None, draw, scope, own)
            scope = scope._replace(draws={**scope.draws, name: named})
        for target, new in value["set"].items():
            plain = target in self.sections or not target.endswith("]")
            reference = Reference(target) if plain else self.binder.parse(target)
            if not isinstance(reference, Reference):
                raise ModelError(f"{brief(target)} is no name that an event could set")
            free = free_loops(self.binder.axes, reference, scope)
            # Where a sparse array has no entry, it needs none to stay zero.
            body = self.binder.parse(str(new)) if self.binder.axes.kept else None
            stays_zero = body == ZERO or (
                body is not None and self.binder.support(body, free, 1) == [reference]
            )
            name = f"`{next(self._serial)} {event}"
            blocks += self._line(name, reference, new, scope, free, sparse=stays_zero)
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
        """A draw, or with a `target` an assignment. If `sparse`, only for the target's entries."""
        places: Any = 0
        if loops and scope.size != 0:
            scope, _, places = self.binder.nest(scope, loops, target if sparse else None)
        scope = scope._replace(indices={**scope.indices, _RANK: ("`", self._ranks + places)})
        self._ranks += math.prod(self.binder.axes.shape([loop.axis for loop in loops]))

        def build(own: Scope) -> Assignment:
            elements = own.indices.get(ELEMENT)
            return Assignment(
                Name(self._event, elements and frozen(elements[1])),
                numbers(own.indices[_RANK][1]),
                target and self._target(target, own),
                self.binder.expression(value, own, once=True),
            )

        return (Block("assignments", name, *found) for found in in_families(scope, build))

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
            raise ModelError(f"an event sets species and parameters; {name.name} is neither")
        return name

    def _check_set_once(self, blocks: list[Block]) -> None:
        lines = defaultdict(list)
        for block in blocks:
            if block.item.target is not None:
                lines[block.item.target.name].append(block)
        for name, own in lines.items():
            if len(own) > 1:
                pairs = np.hstack([_events_and_targets(block) for block in own])
                distinct, counts = np.unique(pairs, axis=1, return_counts=True)
                if counts.max() > 1:
                    twice = self.binder.axes.elements(name, distinct[1, [counts.argmax()]])
                    raise ModelError(f"{twice[0]} is set twice")

    def _repeat(self, value: Mapping[str, Any], scope: Scope) -> Repeat:
        parts = {k: self.binder.expression(value[k], scope) for k in Repeat._fields if k in value}
        self._check_constant([*parts.values()])
        if (every := plain_numbers(parts["every"])) is not None and np.min(every) <= 0:
            raise ModelError(f"'every' must be positive, got {np.min(every):g}")
        return Repeat(**parts)


def _events_and_targets(block: Block) -> Any:
    size = None if block.places is None else len(block.places)
    return [spread(thawed(n.places or 0), size) for n in (block.item.event, block.item.target)]
