"""Finds the labels of a network's axes that share nothing random, and gives each its own network.

A *unit* is all that belongs to one such label, or to one combination of labels on several axes.
One more unit, the *rest*, comes last and has whatever belongs to no label. What is not random, such
as a parameter, a timed event or a variable that follows only those, is copied into every unit that
reads it.

A *sink* is a species that reactions only add to, and that no path or weight depends on, such as the
dead of all towns. It couples nothing. If several units share one, each counts its own part from
zero, the rest has the initial count, and the sink is the sum of those.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.copying import copy_with
from gillespie_dask.expressions.trees import Expr, Name, has_draws
from gillespie_dask.expressions.vectors import Each, Vector, groups, joined, spread, thawed
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.elementwise import parts_of
from gillespie_dask.model.network.families import Families, Family, Numbering
from gillespie_dask.model.network.flat import fits_written_out, written_out
from gillespie_dask.model.network.graph import Lists, Reads
from gillespie_dask.model.network.network import SECTIONS, Network
from gillespie_dask.typedefs import Ints

Mask: TypeAlias = NDArray[np.bool_]

NONE = -1  # in place of a label or a unit
SEVERAL = -2  # in place of a unit
_CHANGING = ("species", "parameters", "reactions", "events", "assignments")


class Dependence:
    """The graph of what each element of a network depends on, and which elements are random.

    A *vertex* is an element, or a long sum. The `weighed` observations are those that have data.
    They count as random, so that each belongs to one unit and couples all that it reads.
    """

    def __init__(self, network: Network, weighed: Sequence[str]) -> None:
        self.network = network
        self.numbering = Numbering()
        for section in SECTIONS:
            numbering = network.numbering(section)
            first = self.numbering.count
            self.numbering |= {name: first + numbers for name, numbers in numbering.items()}
            self.numbering.count += numbering.count
        self.readers, self.read, self.count = self._edges()
        self.weighed = self.vertices(weighed)

        sources = joined([self.weighed, *self._drawing()])
        self.is_random = Lists.of(self.read, self.readers, self.count).reached(sources)
        self.reads = Lists.of(self.readers, self.read, self.count)
        # The others, such as a definition that is only recorded, change no path and no weight.
        self.matters = self.reads.reached(joined([self.weighed, *map(self.in_section, _CHANGING)]))
        self._set_sinks_apart(sources)

    def _set_sinks_apart(self, sources: Ints) -> None:
        """Find the sinks that several reactions fill. Those no longer matter, nor link them."""
        readers, read = self.readers, self.read
        is_reaction, is_sink = np.zeros((2, self.count), bool)
        is_reaction[self.in_section("reactions")] = True
        is_sink[self.in_section("species")] = True
        fills = is_sink[readers] & is_reaction[read]
        is_sink &= np.bincount(readers[fills], minlength=self.count) > 1
        is_sink[sources] = False
        is_sink[readers[~fills & self.is_random[read]]] = False  # its initial count is random
        is_sink[read[self.matters[readers] & ~is_reaction[readers]]] = False
        used = Reads(self.numbering)
        for name, reaction in self.network.reactions.items():
            amounts = [amount for _, amount in reaction.varying]
            for part in (*reaction.reactants, reaction.propensity, reaction.after, *amounts):
                used.add(self.numbering[name], part)
        for name, assignment in self.network.assignments.items():
            used.add(self.numbering[name], assignment.target)
        used_vertices = used.edges()[1]
        is_sink[used_vertices[used_vertices < self.numbering.count]] = False

        self.is_sink = is_sink
        self.matters &= ~is_sink
        fills &= is_sink[readers]
        self.sinks_of = Lists.of(read[fills], readers[fills], self.count)  # by reaction
        links = ~fills & ~(is_reaction[readers] & is_sink[read])
        self.reads = Lists.of(readers[links], read[links], self.count)

    def vertices(self, flat_names: Sequence[str]) -> Ints:
        """Return the vertex of each of these elements."""
        return self.network.families.numbers(flat_names, self.numbering)

    def labels(self, axes: Sequence[str]) -> Ints:
        """Return each vertex's labels on these axes, as `labels_of` does."""
        labels = np.full(self.count, NONE)
        for name in self.network.families.members:
            labels[self.numbering[name]] = labels_of(self.network, name, axes)
        return labels

    def reads_labels(self, axes: Sequence[str]) -> Mask:
        """Return whether each vertex is something random with these axes, or a formula of such."""
        is_formula = np.ones(self.count, bool)
        for section in ("species", "reactions", "events", "assignments"):
            is_formula[self.in_section(section)] = False
        follows = is_formula[self.readers]
        readers_of = Lists.of(self.read[follows], self.readers[follows], self.count)
        return readers_of.reached(np.flatnonzero(self.is_random & (self.labels(axes) != NONE)))

    @cached_property
    def is_active(self) -> Mask:
        """Whether each vertex is random and matters."""
        return self.is_random & self.matters

    @cached_property
    def components(self) -> Ints:
        """A number for each vertex, which active ones share if anything active links them."""
        from scipy.sparse import coo_array, csgraph  # slow to import

        links = self.is_active[self.readers] & self.is_active[self.read]
        ends = self.readers[links], self.read[links]
        graph = coo_array((np.ones(links.sum(), bool), ends), (self.count, self.count))
        components: Ints = csgraph.connected_components(graph, directed=False)[1]
        return components

    def component_labels(self, labels: Ints, among: Ints) -> Ints:
        """Return for each component the one label that these vertices give it, NONE or SEVERAL."""
        return agreed(self.components[among], labels[among], self.count)

    def with_readers(self, units: Ints) -> Ints:
        """Return the `units` of the active vertices, and those of the random ones that read them.

        A reader of more than one unit gets SEVERAL. Each turn follows the readers one step further.
        """
        follows = ~self.matters[self.readers] & self.is_random[self.read]
        readers, read = self.readers[follows], self.read[follows]
        units = np.where(self.is_active, units, NONE)
        while True:
            further = np.where(self.is_active, units, agreed(readers, units[read], self.count))
            if np.array_equal(further, units):
                return units
            units = further

    def in_section(self, section: str) -> Ints:
        """Return the vertices of a section's elements."""
        return joined(
            [np.atleast_1d(self.numbering[name]) for name in getattr(self.network, section)]
        )

    def _drawing(self) -> Iterator[Ints]:
        """Yield the vertices that draw random numbers themselves."""
        network = self.network
        names = [*random_families(network)]
        if not network.species:
            # Labels whose equations are coupled stay together, or each unit would solve them all.
            names += [name for name in network.flowing if name in network.families.members]
        for name in names:
            yield np.atleast_1d(self.numbering[name])

    def _edges(self) -> tuple[Ints, Ints, int]:
        """Return the reader of each edge, what it reads, and the number of vertices."""
        network = self.network
        reads = Reads(self.numbering)
        for section in SECTIONS:
            for name, item in getattr(network, section).items():
                for part in parts_of(item):
                    reads.add(self.numbering[name], part)
        readers, read = ([ends] for ends in reads.edges())
        for name, target in _changes(network):  # what is changed depends on what changes it
            read.append(np.atleast_1d(self.numbering[name]))
            readers.append(spread(self.numbering.of(target), len(read[-1])))
        return joined(readers), joined(read), reads.count


def random_families(network: Network) -> Iterator[str]:
    """Yield the reactions that fire, and each other family but an observation that has a draw."""
    for section in ("species", "parameters", "definitions", "reactions", "events", "assignments"):
        for name, item in getattr(network, section).items():
            if section == "reactions":
                is_random = name not in network.flowing
            else:
                is_random = any(isinstance(p, Expr) and has_draws(p) for p in parts_of(item))
            if is_random:
                yield name


def _changes(network: Network) -> Iterator[tuple[str, Name]]:
    """Yield each family of reactions or of assignments with each name that it changes."""
    for name, reaction in network.reactions.items():
        leaving = reaction.reactants if reaction.is_stay else ()
        for species in (*reaction.changes, *(species for species, _ in reaction.varying), *leaving):
            yield name, species
    for name, assignment in network.assignments.items():
        if assignment.target is not None:
            yield name, assignment.target


def labels_of(network: Network, name: str, axes: Sequence[str]) -> Each:
    """Return the labels on these axes of each element of a family, numbered in row-major order.

    That is NONE if it lacks one of the axes. Of a repeated axis, the first counts.
    """
    array, places = network.families.members.get(name, (name, 0))
    known = network.axes
    over = known.arrays.get(array, ())
    if not set(axes) <= set(over):
        return np.full(np.shape(thawed(places)), NONE)
    along = np.unravel_index(known.grid_places(array)[thawed(places)], known.shape(over))
    return np.ravel_multi_index([along[over.index(axis)] for axis in axes], known.shape(axes))


def agreed(owners: Ints, units: Ints, count: int) -> Ints:
    """Return for each of `count` owners the one unit that its items have, NONE or SEVERAL.

    An item may be NONE, and then does not count, or SEVERAL.
    """
    owners, units = owners[units != NONE], units[units != NONE]
    least = np.full(count, np.iinfo(np.int64).max)
    greatest = np.full(count, NONE)
    np.minimum.at(least, owners, units)
    np.maximum.at(greatest, owners, np.abs(units))
    return np.where((least == greatest) | (greatest == NONE), greatest, SEVERAL)


def dependence_of(network: Network, weighed: Sequence[str]) -> Dependence:
    """Return the network's graph, given the observations that have data. The result is cached."""
    return network.remembered("dependence", tuple(weighed), lambda: Dependence(network, weighed))


def independent_axes(network: Network, weighed: Sequence[str]) -> tuple[str, ...]:
    """Return the axes of the `weighed` observations whose labels share nothing random.

    If those axes divide the data in different ways, the one with the most labels goes first, and
    only those that divide the same data go with it.
    """
    arrays = network.axes.arrays
    observed = {axis for name in weighed for axis in arrays.get(array_of(name), ())}
    candidates = [axis for axis, labels in network.axes.labels.items() if len(labels) > 1]
    candidates = [axis for axis in candidates if axis in observed]
    if not candidates or network.callbacks or network.has_registers:
        return ()
    graph = dependence_of(network, weighed)
    is_labelled = {}
    for axis in candidates:
        labels = graph.component_labels(graph.labels([axis]), graph.weighed)
        if SEVERAL not in labels:
            is_labelled[axis] = graph.labels([axis])[graph.weighed] != NONE
    if not is_labelled or not fits_written_out(network):
        return ()
    first = max(is_labelled, key=lambda axis: len(network.axes.labels[axis]))
    return tuple(axis for axis in is_labelled if (is_labelled[axis] == is_labelled[first]).all())


class Units:
    """A network that is divided along `independent_axes`."""

    def __init__(self, network: Network, weighed: Sequence[str], axes: Sequence[str]) -> None:
        self.axes = tuple(axes)
        self.shape = network.axes.shape(axes)
        self.rest = math.prod(self.shape)
        self._graph = graph = dependence_of(network, weighed)
        self.flat = written_out(network)
        self._entries = [
            (section, name) for section in SECTIONS for name in getattr(self.flat, section)
        ]

        labels = graph.labels(axes)
        by_data = graph.component_labels(labels, graph.weighed)
        by_state = graph.component_labels(labels, np.flatnonzero(graph.is_active))
        units = np.where(by_data == NONE, by_state, by_data)[graph.components]
        self._homes = graph.with_readers(np.where(units < 0, self.rest, units))
        self._readers = np.full(graph.count, NONE)
        self._is_shared_sink = graph.is_sink & (self._homes == SEVERAL)
        self._members = self._gather()
        self._networks: dict[int, Network] = {}

    def _gather(self) -> dict[int, Ints]:
        """Return the elements of each unit that has any, and give a home to those without one."""
        homes = self._homes
        at_home = np.flatnonzero(homes >= 0)
        roots = {int(homes[at_home[rows[0]]]): at_home[rows] for rows in groups(homes[at_home])}
        members = {}
        for unit in [*sorted(roots.keys() - {self.rest}), self.rest]:
            first = roots.get(unit, at_home[:0])
            if unit == self.rest:
                first = np.append(first, np.flatnonzero((homes == NONE) | self._is_shared_sink))
            reached = np.flatnonzero(self._graph.reads.reached(first))
            homes[reached[homes[reached] == NONE]] = unit
            is_root = self._graph.is_active[first] | self._graph.is_sink[first]
            is_read = self._graph.reads.reached(first[is_root])
            self._readers[is_read] = np.where(self._readers[is_read] == NONE, unit, SEVERAL)
            if len(reached):
                reached = np.union1d(reached, self._graph.sinks_of.at(reached)[1])
                members[unit] = reached[reached < len(self._entries)]
        return members

    @property
    def numbers(self) -> list[int]:
        """The units that have any elements."""
        return list(self._members)

    def homes(self, flat_names: Sequence[str]) -> Ints:
        """Return the first unit that has each element, or SEVERAL if it reads more than one."""
        return self._homes[self._graph.vertices(flat_names)]

    def readers(self, flat_names: Sequence[str]) -> Ints:
        """Return the unit whose paths or weights depend on each element, NONE or SEVERAL."""
        return self._readers[self._graph.vertices(flat_names)]

    @property
    def has_invariant_across(self) -> bool:
        """Whether an invariant reads several units, so that none of them can check it."""
        return SEVERAL in self._homes[self._graph.in_section("invariants")]

    @cached_property
    def shared_sinks(self) -> dict[str, list[int]]:
        """The sinks that several units fill, each with the units that have a part of it."""
        holders = defaultdict(list)
        for unit in self._members:
            for name in self._sinks_in(unit):
                holders[name].append(unit)
        return dict(holders)

    def counted_from_zero(self, unit: int) -> list[str]:
        """Return the shared sinks of which a unit counts only what it adds itself."""
        return [] if unit == self.rest else self._sinks_in(unit)

    def _sinks_in(self, unit: int) -> list[str]:
        members = self._members[unit]
        return [self._entries[vertex][1] for vertex in members[self._is_shared_sink[members]]]

    def network(self, unit: int) -> Network:
        """Return a unit as a network, written out, whose arrays have only the unit's elements."""
        if unit not in self._networks:
            entries = [self._entries[vertex] for vertex in self._members[unit].tolist()]
            network = _with_only(self.flat, entries)
            network.species.update(dict.fromkeys(self.counted_from_zero(unit), 0))
            self._networks[unit] = network
        return self._networks[unit]


def _with_only(flat: Network, entries: Sequence[tuple[str, str]]) -> Network:
    """Return a written-out network with only these elements, each given by section and name."""
    sections: dict[str, Any] = {section: {} for section in SECTIONS}
    places = defaultdict[str, list[Any]](list)
    members = {}
    for section, name in entries:
        sections[section][name] = getattr(flat, section)[name]
        array, place = flat.families.members.get(name, (name, None))
        if place is not None:
            members[name] = Family(array, len(places[array]))
        places[array].append(place)
    axes = flat.axes
    arrays = {name: over for name, over in axes.arrays.items() if name in places}
    kept = {name: Vector(axes.grid_places(name)[places[name]]) for name in arrays}
    declared = {name: section for name, section in flat.families.sections.items() if name in places}
    families = Families(copy_with(axes, arrays=arrays, kept=kept), declared, members)
    over = {name: length for name, length in flat.over.items() if name in places}
    return replace(
        flat,
        families=families,
        record=(),
        over=over,
        variables=tuple(name for name in flat.variables if name in places),
        continuous=tuple(name for name in flat.continuous if name in places),
        **sections,
    )


def units_of(network: Network, weighed: Sequence[str], axes: Sequence[str]) -> Units:
    """Return the network's units along these axes. The result is cached."""
    key = tuple(weighed), tuple(axes)
    return network.remembered("units", key, lambda: Units(network, weighed, axes))
