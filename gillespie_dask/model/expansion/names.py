"""The names that users list, such as `I`, `I["child"]` or `I["child", patch]`, to elements."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from gillespie_dask.errors import ModelError, brief, suggest
from gillespie_dask.expressions.parser import Reference, parse_expression
from gillespie_dask.expressions.trees import is_hidden
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.expansion.indexing import free_loops, grid_places
from gillespie_dask.model.expansion.scopes import Scope
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.network import Network
from gillespie_dask.typedefs import Ints

Listed = tuple[str, Ints | None]  # a declared name, and the places of its elements unless all


def resolve_names(network: Network, names: Sequence[str]) -> tuple[str, ...]:
    """The flat names that a list stands for."""
    found = check_names(names, network.axes, network.families.sections)
    return tuple(e for name, places in found for e in network.axes.elements(name, places))


def recorded_by_default(network: Network) -> tuple[str, ...]:
    return resolve_names(network, network.record) or network.families.flat_names("species")


def check_names(names: Sequence[str], axes: Axes, known: Collection[str]) -> list[Listed]:
    known = known if isinstance(known, dict) else dict.fromkeys(known)
    found, by_name = [resolve_name(name, axes, known) for name in names], defaultdict(list)
    for name, places in found:
        by_name[name].append(places)
    for name, lists in by_name.items():
        if len(lists) > 1:
            every = np.arange(axes.count(name))
            counts = np.bincount(np.concatenate([every if p is None else p for p in lists]))
            if counts.max(initial=0) > 1:
                twice = axes.elements(name, np.argmax(counts > 1, keepdims=True))[0]
                raise ModelError(f"{twice} is listed twice")
    return found


def resolve_name(name: str, axes: Axes, known: Collection[str]) -> Listed:
    if name in known and not is_hidden(name):
        return name, None
    if (element := axes.find(name)) and element[0] in known:
        return element[0], np.array(element[1:])
    reference = parse_expression(name) if name.endswith("]") else None
    if isinstance(reference, Reference) and reference.name in axes.arrays:
        loops, scope = free_loops(axes, reference, Scope()), Scope()
        if loops:
            scope = Binder(axes, [reference.name]).nest(scope, loops, reference)[0]
        places = np.atleast_1d(axes.ranks(reference.name, grid_places(axes, scope, reference)))
        if reference.name in known and (loops or places[0] >= 0):
            return reference.name, places[places >= 0]
        if reference.name in known:
            raise ModelError(f"unknown name {brief(name)}: {reference.name} has no such element")
    choices = sorted(choice for choice in known if not is_hidden(choice))
    raise ModelError(f"unknown name {brief(name)}{suggest(name, choices)}")
