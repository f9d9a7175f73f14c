"""The elements that an expression is bound for at once, and their indices."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gillespie_dask.expressions.parser import Loop
from gillespie_dask.expressions.vectors import Each, groups
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.typedefs import Ints

T = TypeVar("T")

ELEMENT = "`element"  # a hidden index: the place of the entry's element in its array
AMBIGUOUS = ""  # the axis of a variable that stands for two copies of one


class NamedDraw(NamedTuple):
    array: str  # under `assignments`
    loops: tuple[Loop, ...]
    own: tuple[Loop, ...]  # those that its event does not have


class Scope(NamedTuple):
    size: int | None = None  # None for a single element
    indices: Mapping[str, tuple[str, Each]] = MappingProxyType({})  # variable -> axis, positions
    draws: Mapping[str, NamedDraw] = MappingProxyType({})

    @classmethod
    def of_array(cls, axes: Axes, name: str, loops: Sequence[Loop]) -> "Scope":
        places = axes.grid_places(name)
        scope = cls().nested(axes, loops, np.zeros(len(places), np.int64), places)
        return scope._replace(indices={**scope.indices, ELEMENT: ("`", np.arange(len(places)))})

    def select(self, rows: Ints) -> "Scope":
        indices = {
            variable: (axis, positions[rows] if np.ndim(positions) else positions)
            for variable, (axis, positions) in self.indices.items()
        }
        return self._replace(size=len(rows), indices=indices)

    def nested(self, axes: Axes, loops: Sequence[Loop], owners: Ints, places: Ints) -> "Scope":
        """Each new element is one of the `owners` with a row-major place along further loops."""
        indices, variables = dict(self.select(owners).indices), [loop.variable for loop in loops]
        shape = axes.shape([loop.axis for loop in loops])
        for (variable, axis), own in zip(loops, np.unravel_index(places, shape), strict=True):
            indices[variable] = AMBIGUOUS if variables.count(variable) > 1 else axis, own.copy()
        return self._replace(size=len(places), indices=indices)


class Uneven(Exception):
    """The elements in scope need different trees. Its argument has a label for each."""


def common(labels: Any) -> Any:
    """The one label that all elements in scope have. If they differ, it raises `Uneven`."""
    if not np.ndim(labels):
        return labels
    if (labels != labels[0]).any():
        raise Uneven(labels)
    return labels[0]


def in_families(scope: Scope, build: Callable[[Scope], T]) -> list[tuple[Any, T]]:
    """The rows of each group of alike elements, None for a single one, and what was built."""
    if scope.size is None:
        return [(None, build(scope))]
    found, waiting = [], [(np.arange(scope.size), scope)] if scope.size else []
    while waiting:
        rows, own = waiting.pop()
        try:
            found.append((rows, build(own)))
        except Uneven as uneven:
            parts = sorted(groups(uneven.args[0]), key=lambda part: -part[0])
            waiting += [(rows[part], own.select(part)) for part in parts]
    return found
