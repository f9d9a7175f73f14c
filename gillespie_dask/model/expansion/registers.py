"""A register's entry to its movements between the nodes of an axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.expressions.parser import Index, Loop, Reference
from gillespie_dask.expressions.vectors import Vector, thawed
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.expansion.indexing import free_loops
from gillespie_dask.model.expansion.scopes import Scope, in_families
from gillespie_dask.model.network.network import Block, Event
from gillespie_dask.model.network.register import NOWHERE, Register
from gillespie_dask.typedefs import Ints


def register_blocks(
    name: str, value: Mapping[str, Any], binder: Binder, first_species: Mapping[str, int]
) -> list[Block]:
    """A hidden definition for `unless`, if there is one, and the event.

    `first_species` has the position, among all species, of the first element of each array.
    """
    axis = value["axis"]
    nodes = binder.nest(Scope(), [Loop(axis, axis)])[0]

    def compartments(text: str) -> Ints:
        return _compartments(text, axis, nodes, binder, first_species)

    moving = np.hstack([compartments(text) for text in value["move"]])
    if len(np.unique(moving[0])) < moving.shape[1]:
        raise ModelError("a species is under 'move' twice")
    entering = compartments(value["enter"]) if "enter" in value else moving[:, :1]
    if entering.shape[1] != 1:
        raise ModelError(f"'enter' must name one species at each {axis}; pin its other indices")
    if "enter" not in value and (births := np.flatnonzero(value["from"] == NOWHERE)).size:
        raise ModelError(
            f"row {value['rows'][births[0]]} has no 'from', so it is a birth; "
            f"name the species that they are born into with 'enter'"
        )
    blocks, unless = [], None
    if "unless" in value:
        unless = f"`unless {name}"
        found = in_families(nodes, lambda scope: binder.expression(value["unless"], scope))
        blocks = [Block("definitions", unless, *each) for each in found]
    times, sources, targets, counts = (Vector(value[k]) for k in ("times", "from", "to", "count"))
    species = Vector(np.hstack([moving, entering]))
    shares = Vector(value["share"] if "share" in value else np.zeros(len(times)))
    rows = value["rows"]
    register = Register(axis, times, sources, targets, counts, shares, species, unless, rows)
    return [*blocks, Block("events", name, None, Event((), None, register=register))]


def _compartments(
    text: str, axis: str, nodes: Scope, binder: Binder, first_species: Mapping[str, int]
) -> Ints:
    """(node, compartment): the species that a name such as `S` or `S["calf", herd]` stands for."""
    reference, arrays = binder.parse(text), binder.axes.arrays
    if not isinstance(reference, Reference) or reference.name not in first_species:
        raise ModelError(f"a register moves species, and {brief(text)} is none")
    if not reference.indices:
        indices = (Index(own, False) for own in arrays.get(reference.name, ()))
        reference = reference._replace(indices=tuple(indices))
    if reference.indices.count(Index(axis, False)) != 1 or any(i.shift for i in reference.indices):
        raise ModelError(f"{text} needs the index {axis} once, and no shift")
    loops = free_loops(binder.axes, reference, nodes)
    found = binder.element(reference, binder.nest(nodes, loops)[0] if loops else nodes)
    assert found is not None
    assert found.places is not None
    places: Ints = first_species[found.name] + thawed(found.places)
    return places.reshape(nodes.size or 1, -1)
