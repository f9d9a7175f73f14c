"""Orders a model's blocks, and divides them into families.

A *block* is some elements of an array that share a tree, which still reads whole arrays. A *family*
is part of a block in which each name of the tree reads only one other family. Whatever is then
found out about a name, such as that it changes with time, holds for all of its elements, and a
family behaves just as its elements would if they were written out.

A *cut* gives each element of an array a label, and elements with different labels are kept apart.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.trees import TIME, Call, Expr, Name, Terms, names_in
from gillespie_dask.expressions.vectors import Vector, frozen, groups, thawed
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.elementwise import (
    leaves,
    mapped,
    parts_of,
    select,
    summed,
    unroll,
)
from gillespie_dask.model.network.families import Families, Family, Numbering, Owners
from gillespie_dask.model.network.graph import Lists, Reads
from gillespie_dask.model.network.network import READABLE, SECTIONS, Block, Network, circular
from gillespie_dask.typedefs import Ints


def divide(
    axes: Axes, sections: dict[str, str], blocks: Sequence[Block], cuts: Mapping[str, Vector]
) -> dict[str, Any]:
    """Return the keywords of a `Network` for its families and its sections.

    Each block must come after those that it reads. `cuts` has the labels for some arrays.
    """
    entries: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
    members: dict[str, Family] = {}
    counts = dict.fromkeys((block.name for block in blocks if block.places is not None), 0)
    for block in blocks:
        if block.places is not None:
            counts[block.name] += len(block.places)
    owners = {array: Owners(count) for array, count in counts.items()}
    for section, array, places, item in blocks:
        if places is None:
            entries[section][array] = renamed(item, owners.__getitem__) if axes.labels else item
            continue
        labels = cuts[array].array[places] if array in cuts else None
        for rows, part in _by_family(item, len(places), owners.__getitem__, labels):
            first_name = axes.elements(array, places[rows[:1]])[0]
            if len(rows) == 1:
                name = first_name
                family = Family(array, int(places[rows[0]]))
                part = select(part, 0)
            else:
                name = array if len(rows) == counts[array] else f"{first_name}..."
                family = Family(array, frozen(places[rows]))
            entries[section][name] = part
            members[name] = family
            owners[array].add(name, family)
    if members:
        written_order = {name: place for place, name in enumerate(sections)}

        def position(entry: tuple[str, Any]) -> tuple[int, int]:
            array, places = members.get(entry[0], (entry[0], 0))
            return written_order[array], np.ravel(thawed(places))[0]

        entries = {
            name: dict(sorted(section_entries.items(), key=position))
            for name, section_entries in entries.items()
        }
    return {"families": Families(axes, sections, members), **entries}


def with_cuts(network: Network, cuts: Mapping[str, Vector]) -> Network:
    """Return the same network, divided further.

    The last few results are cached, and with each of them whatever has been worked out from it.
    """
    if not cuts or network.is_written_out:
        return network

    def divided() -> Network:
        keywords = divide(network.axes, network.families.sections, network.blocks, cuts)
        return replace(network, **keywords)

    return network.remembered("divided", cuts, divided)


def in_terms_of(network: Network, expr: Expr) -> Expr:
    """Return an expression that reads the model's arrays as one that reads its families."""
    if network.is_written_out:
        return unroll(expr, None, network.axes.elements)[0]
    in_families: Expr = renamed(expr, network.families.owners)
    return in_families


def renamed(item: Any, owners: Callable[[str], Owners]) -> Any:
    """Return `item` reading families in place of arrays.

    Outside sums, each name must read only one family.
    """

    def rename(part: Any) -> Any:
        if isinstance(part, Name) and part.places is not None:
            is_whole = owners(part.name).names == [part.name]
            return part if is_whole else owners(part.name).name(thawed(part.places))
        if not isinstance(part, Call) or isinstance(part.data, Vector):
            return part
        if not isinstance(part.data, Terms):
            return Call(part.op, tuple(map(rename, part.args)))
        parts = []
        for arg, positions in zip(part.args, part.data.positions, strict=True):
            for rows, expr in _by_family(arg, len(positions), owners):
                is_all = len(rows) == len(positions)
                parts.append((positions.array if is_all else positions.array[rows], expr))
        return summed(parts, part.data.counts, thawed(part.data.places))

    return mapped(item, rename)


def _by_family(
    item: Any, size: int, owners: Callable[[str], Owners], labels: Ints | None = None
) -> Iterator[tuple[Ints, Any]]:
    """Yield the rows of each group of elements that read the same families, and their item."""
    names = [name for part in parts_of(item) for name in leaves(part)]
    for name in names:
        if not isinstance(name.places, Vector):
            continue
        read = owners(name.name)
        if len(read.names) > 1:
            before = 0 if labels is None else np.unique(labels, return_inverse=True)[1]
            labels = before * len(read.names) + read.family[name.places.array]
    row_groups = [np.arange(size)] if labels is None else groups(labels)
    for rows in row_groups:
        selected = item if len(rows) == size else select(item, rows)
        yield rows, renamed(selected, owners)


def _cut(blocks: Sequence[Block], labels: Mapping[str, Ints]) -> Iterator[tuple[Any, Block]]:
    """Split each block where the labels of its elements differ. Yield each label and block."""
    for block in blocks:
        if block.name not in labels or block.places is None:
            yield np.ravel(labels.get(block.name, 0))[0], block
            continue
        block_labels = labels[block.name][block.places]
        for rows in groups(block_labels):
            item = block.item if len(rows) == len(block_labels) else select(block.item, rows)
            yield block_labels[rows[0]], block._replace(places=block.places[rows], item=item)


def in_order(axes: Axes, blocks: Sequence[Block]) -> list[Block]:
    """Return the blocks, each after those that it reads, and split where their elements differ.

    Assignments come last, after the events that they belong to.
    """
    readable = [block for block in blocks if block.section in READABLE]
    others = [block for block in blocks if block.section not in READABLE]
    others.sort(key=lambda block: block.section == "assignments")
    # Lists, since the order of a set differs from one process to the next.
    reads: dict[str, list[str]] = {block.name: [] for block in readable}
    for block in readable:
        reads[block.name] += dict.fromkeys(_names_in(block))
    numbering = _numbering(readable)
    readable = [block for _, block in _cut(readable, _assigned(numbering, readable, others))]
    if any(TIME.name in reads[block.name] and block.places is not None for block in readable):
        readable = [block for _, block in _cut(readable, _driving(numbering, readable, others))]
    try:
        ranks = {name: rank for rank, name in enumerate(TopologicalSorter(reads).static_order())}
    except CycleError:  # an element may well read another of its own array
        by_depth = sorted(
            _cut(readable, _depths(axes, numbering, readable)), key=lambda pair: pair[0]
        )
        return [block for _, block in by_depth] + others
    return sorted(readable, key=lambda block: ranks[block.name]) + others


def _names_in(block: Block) -> list[str]:
    return [
        name for part in parts_of(block.item) if isinstance(part, Expr) for name in names_in(part)
    ]


def _numbering(blocks: Sequence[Block]) -> Numbering:
    sizes: dict[str, int | None] = {}
    for _, name, places, _ in blocks:
        sizes[name] = None if places is None else (sizes.get(name) or 0) + len(places)
    return Numbering.in_turn(sizes, sizes)


def _reads(numbering: Numbering, blocks: Sequence[Block]) -> Reads:
    reads = Reads(numbering)
    for _, name, places, item in blocks:
        for part in parts_of(item):
            reads.add(numbering[name] if places is None else numbering[name][places], part)
    return reads


def _assigned(
    numbering: Numbering, readable: Sequence[Block], others: Sequence[Block]
) -> dict[str, Ints]:
    """Return a cut with 1 for each element of a parameter that an event sets, and else 0."""
    labels: dict[str, Ints] = {}
    parameters = {block.name for block in readable if block.section == "parameters"}
    targets = [block.item.target for block in others if block.section == "assignments"]
    for target in targets:
        if target is not None and target.places is not None and target.name in parameters:
            if target.name not in labels:
                labels[target.name] = np.zeros_like(numbering[target.name])
            labels[target.name][thawed(target.places)] = 1
    return labels


def _driving(
    numbering: Numbering, readable: Sequence[Block], others: Sequence[Block]
) -> dict[str, Ints]:
    """Return a cut with 1 where a rate or a trigger reads a definition, so its jumps matter."""
    definitions = [block for block in readable if block.section == "definitions"]
    reads = _reads(numbering, definitions)
    root = reads.count  # one more vertex, which stands for all rates and triggers
    reads.count += 1
    for section, _, places, item in others:
        if section in ("reactions", "events"):
            rule = item.propensity if section == "reactions" else item.when
            reads.add(np.full(1 if places is None else len(places), root), rule)
    reached = Lists.of(*reads.edges(), reads.count).reached(np.array([root]))
    return {block.name: reached[numbering[block.name]].astype(np.int64) for block in definitions}


def _depths(axes: Axes, numbering: Numbering, blocks: Sequence[Block]) -> dict[str, Ints]:
    """Return a cut with each element's longest chain of reads. Refuse a cycle, and show it."""
    reads = _reads(numbering, blocks)
    depths = reads.depths()
    if depths.min() < 0:
        # The vertices past the numbering are long sums, which have no name.
        cycle = [vertex for vertex in _cycle(reads, depths) if vertex < numbering.count]
        elements = (numbering.find(vertex) for vertex in [*cycle, cycle[0]][:12])
        names = [axes.elements(name, np.array([row or 0]))[0] for name, row in elements]
        raise ModelError(circular(names))
    return {name: depths[numbers] for name, numbers in numbering.items()}


def _cycle(reads: Reads, depths: Ints) -> list[int]:
    """Return the vertices of a cycle. Each vertex of depth -1 reads another such vertex."""
    readers, read = reads.edges()
    leads_to_cycle = depths[read] < 0
    onward = np.zeros(reads.count, np.int64)
    onward[readers[leads_to_cycle]] = read[leads_to_cycle]
    vertex = int(depths.argmin())
    step_of: dict[int, int] = {}
    while vertex not in step_of:
        step_of[vertex] = len(step_of)
        vertex = int(onward[vertex])
    return list(step_of)[step_of[vertex] :]
