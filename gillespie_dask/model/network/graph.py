"""Builds and walks the graph of which names or elements read which, and puts it in order."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.expressions.trees import Call, Name, Terms
from gillespie_dask.expressions.vectors import Each, edges_of, joined, ranges, spread, thawed
from gillespie_dask.model.network.elementwise import is_long
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.typedefs import Ints


def reachable(
    roots: Iterable[str], edges: Mapping[str, Iterable[str]], blocked: Collection[str] = ()
) -> set[str]:
    """Return the roots and all that their edges lead to. No edge is followed from `blocked`."""
    reached = set(roots)
    waiting = list(reached)
    while waiting:
        name = waiting.pop()
        if name not in blocked:
            new = set(edges.get(name, ())) - reached
            reached |= new
            waiting += new
    return reached


class Lists(NamedTuple):
    """A list for each vertex: `items[edges[vertex]:edges[vertex + 1]]`."""

    edges: Ints
    items: Ints

    @classmethod
    def of(cls, vertices: Ints, items: Ints, count: int) -> "Lists":
        """Return `count` lists, with each item on that of its vertex, in the order given."""
        order = np.argsort(vertices, kind="stable")
        return cls(edges_of(np.bincount(vertices, minlength=count)), items[order])

    def at(self, vertices: Ints) -> tuple[Ints, Ints]:
        """Return the owner of each item on the lists of `vertices`, and the items.

        An owner is a position among `vertices`.
        """
        starts = self.edges[vertices]
        counts = self.edges[vertices + 1] - starts
        return np.repeat(np.arange(len(vertices)), counts), self.items[ranges(starts, counts)]

    def reached(self, roots: Ints) -> NDArray[np.bool_]:
        """Return for each vertex whether it can be reached from the `roots` along the lists."""
        is_reached = np.zeros(len(self.edges) - 1, bool)
        while len(roots):
            is_reached[roots] = True
            has_items = self.edges[roots] < self.edges[roots + 1]
            _, items = self.at(roots[has_items])
            roots = np.unique(items[~is_reached[items]])
        return is_reached


class Reads:
    """A graph on the elements of `numbering`, with one more vertex for each long sum."""

    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering
        self.count = numbering.count  # of vertices
        self._readers: list[Ints] = []
        self._read: list[Ints] = []

    def add(self, readers: Each, expr: Any) -> None:
        """Add edges from the `readers`, one vertex for each element, to what `expr` reads."""
        readers = np.atleast_1d(readers)
        for rows, read in self._reads_in(expr, len(readers)):
            self._readers.append(readers[rows])
            self._read.append(read)

    def edges(self) -> tuple[Ints, Ints]:
        """Return each edge's reader, and the vertex it reads. A reader's are in written order."""
        return joined(self._readers), joined(self._read)

    def depths(self) -> Ints:
        """Return the longest chain of reads from each vertex, or -1 if it leads into a cycle."""
        depths = np.full(self.count, -1)
        for depth, layer in enumerate(self.layers(np.arange(self.count))):
            depths[layer] = depth
        return depths

    def layers(self, first_layer_order: Ints) -> Iterator[Ints]:
        """Yield the vertices that read none, then those that read only these, and so on.

        A later layer is in the order in which its vertices become ready, as in `graphlib`.
        """
        readers, read = self.edges()
        order = np.argsort(readers, kind="stable")
        unmet_reads = np.bincount(readers, minlength=self.count)
        readers_of = Lists.of(read[order], readers[order], self.count)
        layer = first_layer_order[unmet_reads[first_layer_order] == 0]
        while len(layer):
            yield layer
            _, next_readers = readers_of.at(layer)
            # A vertex becomes ready at its last appearance, which is its first from the end.
            vertices, from_end, counts = np.unique(
                next_readers[::-1], return_index=True, return_counts=True
            )
            unmet_reads[vertices] -= counts
            layer = vertices[np.argsort(-from_end)]
            layer = layer[unmet_reads[layer] == 0]

    def _reads_in(self, expr: Any, size: int) -> Iterator[tuple[Ints, Ints]]:
        """Yield pairs of arrays: some of the `size` elements, and the vertex that each reads."""
        if isinstance(expr, Name) and expr.name in self._numbering:
            yield np.arange(size), spread(self._numbering.of(expr), size)
        elif isinstance(expr, Call) and isinstance(expr.data, Terms):
            yield self._reads_in_sums(expr, expr.data, size)
        elif isinstance(expr, Call):
            for arg in expr.args:
                yield from self._reads_in(arg, size)

    def _reads_in_sums(self, call: Call, terms: Terms, size: int) -> tuple[Ints, Ints]:
        reads = [
            (positions.array[rows], read)
            for arg, positions in zip(call.args, terms.positions, strict=True)
            for rows, read in self._reads_in(arg, len(positions))
        ]
        lists = terms_to_sums(reads, terms)
        places = spread(thawed(terms.places), size)
        count = len(terms.counts)
        if count == size or not len(lists.items) or not is_long(terms):
            return lists.at(places)
        # Elements share these long sums, so a vertex for each sum saves many edges.
        sums, read = lists.at(np.arange(count))
        self._readers.append(self.count + sums)
        self._read.append(read)
        self.count += count
        return np.arange(size), self.count - count + places


def terms_to_sums(pairs: list[tuple[Ints, Ints]], terms: Terms) -> Lists:
    """Return a list of items for each distinct sum.

    Each pair has the positions of some terms, and an item for each of those terms.
    """
    positions = joined([some_positions for some_positions, _ in pairs])
    items = joined([some_items for _, some_items in pairs])
    by_term = Lists.of(positions, items, int(terms.counts.sum()))
    return Lists(by_term.edges[terms.edges.array], by_term.items)
