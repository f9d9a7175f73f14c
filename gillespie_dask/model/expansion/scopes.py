"""Defines a scope: the elements that an expression is bound for at once, with their indices.

Elements that need the same expression tree are a family. Binding tries all the elements in scope
together, and splits them where they turn out to differ.
"""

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
    """An item under an event's `draw`, which the event's later lines can read."""

    array: str  # its hidden name under `assignments`
    loops: tuple[Loop, ...]
    extra_loops: tuple[Loop, ...]  # those that its event does not have


class Scope(NamedTuple):
    """Some elements, the position of each along each index variable, and the draws in reach."""

    size: int | None = None  # None for a single element
    indices: Mapping[str, tuple[str, Each]] = MappingProxyType({})  # variable -> axis, positions
    draws: Mapping[str, NamedDraw] = MappingProxyType({})

    @classmethod
    def of_array(cls, axes: Axes, name: str, loops: Sequence[Loop]) -> "Scope":
        """Return the scope of all the elements of an array that is declared with these loops."""
        places = axes.grid_places(name)
        scope = cls().nested(axes, loops, np.zeros(len(places), np.int64), places)
        return scope._replace(indices={**scope.indices, ELEMENT: ("`", np.arange(len(places)))})

    def select(self, rows: Ints) -> "Scope":
        """Return the scope of only these elements."""
        indices = {
            variable: (axis, positions[rows] if np.ndim(positions) else positions)
            for variable, (axis, positions) in self.indices.items()
        }
        return self._replace(size=len(rows), indices=indices)

    def nested(self, axes: Axes, loops: Sequence[Loop], owners: Ints, places: Ints) -> "Scope":
        """Return a scope with further loops.

        Each new element extends one of the present ones, its owner, by a row-major place along
        those loops.
        """
        indices = dict(self.select(owners).indices)
        variables = [loop.variable for loop in loops]
        shape = axes.shape([loop.axis for loop in loops])
        along_loops = np.unravel_index(places, shape)
        for (variable, axis), positions in zip(loops, along_loops, strict=True):
            is_repeated = variables.count(variable) > 1
            indices[variable] = (AMBIGUOUS if is_repeated else axis, positions.copy())
        return self._replace(size=len(places), indices=indices)


class Uneven(Exception):
    """The elements in scope need different trees.

    Its argument has a key for each element, and those with equal keys may share a tree.
    """


def common(keys: Any) -> Any:
    """Return the one key that all elements in scope have. If they differ, raise `Uneven`."""
    if not np.ndim(keys):
        return keys
    if (keys != keys[0]).any():
        raise Uneven(keys)
    return keys[0]


def in_families(scope: Scope, build: Callable[[Scope], T]) -> list[tuple[Any, T]]:
    """Call `build` for each group of alike elements, and return its rows with the result.

    The rows are None if the scope is a single element.
    """
    if scope.size is None:
        return [(None, build(scope))]
    families = []
    waiting = [(np.arange(scope.size), scope)] if scope.size else []
    while waiting:
        rows, group = waiting.pop()
        try:
            families.append((rows, build(group)))
        except Uneven as uneven:
            # The last is popped first, so the groups are built in the order of their first rows.
            parts = sorted(groups(uneven.args[0]), key=lambda part: -part[0])
            waiting += [(rows[part], group.select(part)) for part in parts]
    return families
