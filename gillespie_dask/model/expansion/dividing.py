"""Blocks, whose trees read whole arrays, to families, in which each name reads one family.

Whatever is then found out about a name, such as that it changes with time, holds for all of its
elements, and a family behaves just as its elements would if they were written out.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gillespie_dask.expressions.trees import Call, Expr, Name, Terms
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
from gillespie_dask.model.network.families import Families, Family, Owners
from gillespie_dask.model.network.network import SECTIONS, Block, Network
from gillespie_dask.typedefs import Ints


def divide(
    axes: Axes, sections: dict[str, str], blocks: Sequence[Block], cuts: Mapping[str, Vector]
) -> dict[str, Any]:
    """A network's families and sections. Each block comes after those that it reads.

    `cuts` has a label for each element of some arrays, and no family has two labels.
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
            first = axes.elements(array, places[rows[:1]])[0]
            if len(rows) == 1:
                name, family, part = first, Family(array, int(places[rows[0]])), select(part, 0)
            else:
                name = array if len(rows) == counts[array] else f"{first}..."
                family = Family(array, frozen(places[rows]))
            entries[section][name], members[name] = part, family
            owners[array].add(name, family)
    if members:
        written = {name: place for place, name in enumerate(sections)}

        def position(entry: tuple[str, Any]) -> tuple[int, int]:
            array, places = members.get(entry[0], (entry[0], 0))
            return written[array], np.ravel(thawed(places))[0]

        entries = {name: dict(sorted(own.items(), key=position)) for name, own in entries.items()}
    return {"families": Families(axes, sections, members), **entries}


def with_cuts(network: Network, cuts: Mapping[str, Vector]) -> Network:
    """The same model, divided further. The last few are kept, with what they were prepared as."""
    if not cuts or network.is_written_out:
        return network
    parts = network.axes, network.families.sections, network.blocks, cuts
    return network.remembered("divided", cuts, lambda: replace(network, **divide(*parts)))


def in_terms_of(network: Network, expr: Expr) -> Expr:
    """An expression that was bound against the model's arrays, as the network would hold it."""
    if network.is_written_out:
        return unroll(expr, None, network.axes.elements)[0]
    found: Expr = renamed(expr, network.families.owners)
    return found


def renamed(item: Any, owners: Callable[[str], Owners]) -> Any:
    """`item`, reading families in place of arrays. Outside sums, each name must read only one."""

    def rename(part: Any) -> Any:
        if isinstance(part, Name) and part.places is not None:
            is_whole = owners(part.name).names == [part.name]
            return part if is_whole else owners(part.name).name(thawed(part.places))
        if not isinstance(part, Call) or isinstance(part.data, Vector):
            return part
        if not isinstance(part.data, Terms):
            return Call(part.op, tuple(map(rename, part.args)))
        parts = [
            (positions.array if len(rows) == len(positions) else positions.array[rows], expr)
            for arg, positions in zip(part.args, part.data.positions, strict=True)
            for rows, expr in _by_family(arg, len(positions), owners)
        ]
        return summed(parts, part.data.counts, thawed(part.data.places))

    return mapped(item, rename)


def _by_family(
    item: Any, size: int, owners: Callable[[str], Owners], labels: Ints | None = None
) -> Iterator[tuple[Ints, Any]]:
    """The rows of each group of elements that read the same families, and their item."""
    for name in (name for part in parts_of(item) for name in leaves(part)):
        if isinstance(name.places, Vector) and len((own := owners(name.name)).names) > 1:
            before = 0 if labels is None else np.unique(labels, return_inverse=True)[1]
            labels = before * len(own.names) + own.family[name.places.array]
    for rows in [np.arange(size)] if labels is None else groups(labels):
        yield rows, renamed(item if len(rows) == size else select(item, rows), owners)


def cut(blocks: Sequence[Block], labels: Mapping[str, Ints]) -> Iterator[tuple[Any, Block]]:
    """Pairs of a label and a block, split where `labels` differ among a name's elements."""
    for block in blocks:
        if block.name not in labels or block.places is None:
            yield np.ravel(labels.get(block.name, 0))[0], block
            continue
        own = labels[block.name][block.places]
        for rows in groups(own):
            item = block.item if len(rows) == len(own) else select(block.item, rows)
            yield own[rows[0]], block._replace(places=block.places[rows], item=item)
