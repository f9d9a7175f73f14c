"""Puts blocks in the order in which they read one another, split where their elements differ."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.trees import TIME, Expr, names_in
from gillespie_dask.expressions.vectors import thawed
from gillespie_dask.model.expansion.dividing import cut
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.elementwise import parts_of
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.model.network.graph import Lists, Reads
from gillespie_dask.model.network.network import READABLE, Block, circular
from gillespie_dask.typedefs import Ints


def in_order(axes: Axes, blocks: Sequence[Block]) -> list[Block]:
    """Assignments come last, after the events that they belong to."""
    readable = [block for block in blocks if block.section in READABLE]
    others = [block for block in blocks if block.section not in READABLE]
    others.sort(key=lambda block: block.section == "assignments")
    reads: dict[str, set[str]] = {block.name: set() for block in readable}
    for block in readable:
        reads[block.name].update(_names_in(block))
    numbering = _numbering(readable)
    readable = [block for _, block in cut(readable, _assigned(numbering, readable, others))]
    if any(TIME.name in reads[b.name] and b.places is not None for b in readable):
        readable = [block for _, block in cut(readable, _driving(numbering, readable, others))]
    try:
        ranks = {name: n for n, name in enumerate(TopologicalSorter(reads).static_order())}
    except CycleError:  # an element may well read another of its own array
        by_depth = sorted(cut(readable, _depths(axes, numbering, readable)), key=lambda b: b[0])
        return [block for _, block in by_depth] + others
    return sorted(readable, key=lambda block: ranks[block.name]) + others


def _names_in(block: Block) -> list[str]:
    return [n for part in parts_of(block.item) if isinstance(part, Expr) for n in names_in(part)]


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
    """Labels for `cut`: 1 for an element of a parameter that an event sets, and else 0."""
    labels: dict[str, Ints] = {}
    parameters = {block.name for block in readable if block.section == "parameters"}
    for target in (block.item.target for block in others if block.section == "assignments"):
        if target is not None and target.places is not None and target.name in parameters:
            if target.name not in labels:
                labels[target.name] = np.zeros_like(numbering[target.name])
            labels[target.name][thawed(target.places)] = 1
    return labels


def _driving(
    numbering: Numbering, readable: Sequence[Block], others: Sequence[Block]
) -> dict[str, Ints]:
    """Labels for `cut`: 1 where a rate or a trigger reads a definition, so its jumps matter."""
    definitions = [block for block in readable if block.section == "definitions"]
    reads = _reads(numbering, definitions)
    root, reads.count = reads.count, reads.count + 1
    for section, _, places, item in others:
        if section in ("reactions", "events"):
            rule = item.propensity if section == "reactions" else item.when
            reads.add(np.full(1 if places is None else len(places), root), rule)
    reached = Lists.of(*reads.edges(), reads.count).reached(np.array([root]))
    return {block.name: reached[numbering[block.name]].astype(np.int64) for block in definitions}


def _depths(axes: Axes, numbering: Numbering, blocks: Sequence[Block]) -> dict[str, Ints]:
    """Labels for `cut`: each element's longest chain of reads. A cycle is refused, and shown."""
    reads = _reads(numbering, blocks)
    depths = reads.depths()
    if depths.min() < 0:
        readers, read = reads.edges()
        onward = np.zeros(reads.count, np.int64)
        onward[readers[depths[read] < 0]] = read[depths[read] < 0]
        vertex, passed = int(depths.argmin()), dict[int, int]()
        while vertex not in passed:
            passed[vertex], vertex = len(passed), int(onward[vertex])
        cycle = [n for n in [*passed][passed[vertex] :] if n < numbering.count]
        found = (numbering.find(n) for n in [*cycle, cycle[0]][:12])
        names = [axes.elements(name, np.array([row or 0]))[0] for name, row in found]
        raise ModelError(circular(names))
    return {name: depths[numbers] for name, numbers in numbering.items()}
