"""Who reads whom, element by element, as arrays of edges."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.expressions.trees import Call, Name, Terms
from gillespie_dask.expressions.vectors import Each, edges_of, joined, ranges, spread, thawed
from gillespie_dask.model.network.elementwise import is_long
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.typedefs import Ints


class Lists(NamedTuple):
    """A list for each vertex: `items[edges[vertex]:edges[vertex + 1]]`."""

    edges: Ints
    items: Ints

    @classmethod
    def of(cls, vertices: Ints, items: Ints, count: int) -> "Lists":
        """Each list keeps the order in which its items are given."""
        order = np.argsort(vertices, kind="stable")
        return cls(edges_of(np.bincount(vertices, minlength=count)), items[order])

    def at(self, vertices: Ints) -> tuple[Ints, Ints]:
        """For each item on the lists of `vertices`: whose it is, by position, and the item."""
        starts = self.edges[vertices]
        counts = self.edges[vertices + 1] - starts
        return np.repeat(np.arange(len(vertices)), counts), self.items[ranges(starts, counts)]

    def reached(self, roots: Ints) -> NDArray[np.bool_]:
        """For each vertex, whether it is a root or on the list of one that is reached."""
        found = np.zeros(len(self.edges) - 1, bool)
        while len(roots):
            found[roots] = True
            items = self.at(roots[self.edges[roots] < self.edges[roots + 1]])[1]
            roots = np.unique(items[~found[items]])
        return found


class Reads:
    """A graph on the elements of `numbering`, with one more vertex for each long sum."""

    def __init__(self, numbering: Numbering) -> None:
        self._numbering, self.count = numbering, numbering.count
        self._readers: list[Ints] = []
        self._read: list[Ints] = []

    def add(self, readers: Each, expr: Any) -> None:
        readers = np.atleast_1d(readers)
        for rows, read in self._within(expr, len(readers)):
            self._readers.append(readers[rows])
            self._read.append(read)

    def edges(self) -> tuple[Ints, Ints]:
        """The reader and the vertex that it reads. Those of one reader are in written order."""
        return joined(self._readers), joined(self._read)

    def depths(self) -> Ints:
        """The longest chain of reads from each vertex; -1 if it leads into a cycle."""
        depths = np.full(self.count, -1)
        for depth, layer in enumerate(self.layers(np.arange(self.count))):
            depths[layer] = depth
        return depths

    def layers(self, first_layer_order: Ints) -> Iterator[Ints]:
        """The vertices that read none, then those that read only these, and so on.

        A later layer is in the order in which its vertices become ready, as in `graphlib`.
        """
        readers, read = self.edges()
        order = np.argsort(readers, kind="stable")
        waiting = np.bincount(readers, minlength=self.count)
        lists = Lists.of(read[order], readers[order], self.count)
        layer = first_layer_order[waiting[first_layer_order] == 0]
        while len(layer):
            yield layer
            woken = lists.at(layer)[1]
            vertices, from_end, counts = np.unique(woken[::-1], True, return_counts=True)
            waiting[vertices] -= counts
            layer = vertices[np.argsort(-from_end)]
            layer = layer[waiting[layer] == 0]

    def _within(self, expr: Any, size: int) -> Iterator[tuple[Ints, Ints]]:
        if isinstance(expr, Name) and expr.name in self._numbering:
            yield np.arange(size), spread(self._numbering.of(expr), size)
        elif isinstance(expr, Call) and isinstance(expr.data, Terms):
            yield self._within_sums(expr, expr.data, size)
        elif isinstance(expr, Call):
            for arg in expr.args:
                yield from self._within(arg, size)

    def _within_sums(self, call: Call, terms: Terms, size: int) -> tuple[Ints, Ints]:
        found = [
            (positions.array[rows], read)
            for arg, positions in zip(call.args, terms.positions, strict=True)
            for rows, read in self._within(arg, len(positions))
        ]
        lists = terms_to_sums(found, terms)
        places, count = spread(thawed(terms.places), size), len(terms.counts)
        if count == size or not len(lists.items) or not is_long(terms):
            return lists.at(places)
        sums, read = lists.at(np.arange(count))
        self._readers.append(self.count + sums)
        self._read.append(read)
        self.count += count
        return np.arange(size), self.count - count + places


def terms_to_sums(found: list[tuple[Ints, Ints]], terms: Terms) -> Lists:
    """A list for each distinct sum, from pairs of the position of a term and an item."""
    positions, items = joined([own for own, _ in found]), joined([own for _, own in found])
    by_term = Lists.of(positions, items, int(terms.counts.sum()))
    return Lists(by_term.edges[terms.edges.array], by_term.items)
