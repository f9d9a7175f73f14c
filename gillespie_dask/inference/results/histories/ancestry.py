"""The tree of a filter's ancestors, pruned as it grows (Jacob, Murray and Rubenthaler, 2015).

A *node* is one unit of one particle at one time. Most soon have no living descendant, so the tree
holds about one node for each time and N log N more, where all the N particles would take N for
each time. Units are resampled apart, so each has its own lines of descent within the one tree.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from gillespie_dask.scheduling.planning import check_growth
from gillespie_dask.typedefs import Floats, Ints

_GENERATIONS_BETWEEN_PRUNINGS = 8  # at the least, since a pruning visits many


class _Generation(NamedTuple):
    """The nodes of one time."""

    values: Floats  # (node, column)
    parents: Ints  # among the nodes of the time before
    places: Ints  # row-major along the units and the particles


class Lineages(NamedTuple):
    """Some of the last particles of filters, with the nodes of all their ancestors."""

    values: Floats  # (node, column)
    parents: Ints
    places: Ints  # two nodes of one time are the same ancestor if these are equal
    tips: Ints  # (unit, lineage): the nodes of the last time
    time_count: int

    @property
    def nbytes(self) -> int:
        """The memory that they take."""
        return self.values.nbytes + self.parents.nbytes + self.places.nbytes + self.tips.nbytes

    @classmethod
    def of_units(cls, parts: Sequence[Self]) -> Self:
        """Return the lineages of several units of one filter, paired up in their order."""
        return cls._with_all_nodes(parts, np.concatenate)

    @classmethod
    def of_filters(cls, parts: Sequence[Self], each: int) -> Self:
        """Return so many lineages of `each` of several filters, with the filters taking turns."""

        def in_turn(tips: list[Ints]) -> Ints:
            return np.stack([of_part[:, :each] for of_part in tips], -1).reshape(len(tips[0]), -1)

        return cls._with_all_nodes(parts, in_turn)

    @classmethod
    def _with_all_nodes(cls, parts: Sequence[Self], join: Callable[[list[Ints]], Ints]) -> Self:
        """Return the nodes of all the parts, with the tips that `join` makes of theirs."""
        firsts = np.cumsum([0, *(len(part.parents) for part in parts)])
        values = np.zeros((firsts[-1], max(part.values.shape[1] for part in parts)))
        placed = list(zip(parts, firsts, strict=False))
        for part, first in placed:
            values[first : first + len(part.values), : part.values.shape[1]] = part.values
        return cls(
            values=values,
            parents=np.concatenate([part.parents + first for part, first in placed]),
            places=np.concatenate([part.places for part in parts]),
            tips=join([part.tips + first for part, first in placed]),
            time_count=parts[0].time_count,
        )

    def backwards(self) -> Iterator[tuple[int, Ints]]:
        """Yield each time's place, from the last, with its nodes along (unit, lineage)."""
        nodes = self.tips
        for step in reversed(range(self.time_count)):
            yield step, nodes
            nodes = self.parents[nodes]

    def effective_ancestors(self, nodes: Ints) -> Floats:
        """Return for each unit how many equally likely ancestors the nodes of a time are worth."""
        places = self.places[nodes].ravel()
        _, firsts, descendants = np.unique(places, return_index=True, return_counts=True)
        lineage_count = nodes.shape[1]
        effective: Floats = lineage_count**2 / np.bincount(firsts // lineage_count, descendants**2)
        return effective


class Ancestry:
    """Grows the tree of one filter, a time at a time."""

    def __init__(self) -> None:
        self._generations: list[_Generation] = []
        self._tips = np.zeros(0, np.int64)  # the node that each place now descends from
        self._unit_count = 0
        self._pruned_count = 0  # of the generations, when the tree was last pruned
        self._room = 0  # for nodes, before it is pruned again

    def grow(self, values: Floats, offspring: Ints) -> None:
        """Add a time, given values along (unit, particle, column) and those particles' copies."""
        self._unit_count = len(offspring)
        counts = offspring.ravel()
        survivors = np.flatnonzero(counts)
        parents = self._tips[survivors] if self._generations else np.zeros_like(survivors)
        by_place = values.reshape(len(counts), -1)
        self._generations.append(_Generation(by_place[survivors], parents, survivors))

        nodes = np.arange(len(survivors))
        self._tips = np.empty(len(counts), np.int64)
        self._tips[survivors] = nodes
        self._tips[counts == 0] = nodes.repeat(counts[survivors] - 1)
        self._room -= len(survivors)
        if self._room < 0:
            self._prune()
            node_bytes = sum(array[:1].nbytes for array in self._generations[-1])
            remedy = "name less, or use fewer particles"
            check_growth(self._room * node_bytes, 0, "the histories", remedy)

    def lineages(self, particles: Ints, key: int) -> Lineages:
        """Return the lineages of the last particles at these places. That ends the tree's use.

        `key` is a large random number, which tells this filter's nodes from those of others.
        """
        self._tips = self._tips.reshape(self._unit_count, -1)[:, particles].ravel()
        self._prune()
        values, parents, places = zip(*self._generations, strict=True)
        firsts = np.cumsum([0, 0, *map(len, parents)])
        return Lineages(
            values=np.concatenate(values),
            parents=np.concatenate(parents) + firsts[:-2].repeat(np.diff(firsts[1:])),
            places=np.concatenate(places) ^ key,
            tips=self._tips.reshape(self._unit_count, -1) + firsts[-2],
            time_count=len(values),
        )

    def _prune(self) -> None:
        """Drop the nodes that have no descendant among the tips."""
        links = self._tips
        visited_nodes = 0
        for step in reversed(range(len(self._generations))):
            generation = self._generations[step]
            is_alive = np.zeros(len(generation.parents), bool)
            is_alive[links] = True
            if step < self._pruned_count and is_alive.all():  # and so are all the earlier ones
                break
            links[:] = (is_alive.cumsum() - 1)[links]
            self._generations[step] = _Generation._make(array[is_alive] for array in generation)
            links = self._generations[step].parents
            visited_nodes += len(links)
        self._pruned_count = len(self._generations)
        self._room = max(visited_nodes, _GENERATIONS_BETWEEN_PRUNINGS * len(self._tips))
