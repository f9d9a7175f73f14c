"""Resolves the names that users list, such as `I`, `I["child"]` or `I["child", patch]`."""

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

Listed = tuple[str, Ints | None]  # a declared name, and its elements' places or None for all


def resolve_names(network: Network, names: Sequence[str]) -> tuple[str, ...]:
    """Return the flat names, such as `I[child,north]`, of all that a list of names stands for."""
    resolved = check_names(names, network.axes, network.families.sections)
    return tuple(
        element for name, places in resolved for element in network.axes.elements(name, places)
    )


def recorded_by_default(network: Network) -> tuple[str, ...]:
    """Return the flat names under the model's `record`, or else all species and variables."""
    return resolve_names(network, network.record) if network.record else state_names(network)


def state_names(network: Network) -> tuple[str, ...]:
    """Return the flat names of all the species, and then of all the variables."""
    variables = [name for name in network.variables if not is_hidden(name)]
    return network.families.flat_names("species") + resolve_names(network, variables)


def check_names(names: Sequence[str], axes: Axes, known: Collection[str]) -> list[Listed]:
    """Resolve each name among the `known` ones, and refuse an element that is listed twice."""
    if not isinstance(known, dict):
        known = dict.fromkeys(known)  # for quick look-ups
    resolved = [resolve_name(name, axes, known) for name in names]
    by_name = defaultdict(list)
    for name, places in resolved:
        by_name[name].append(places)
    for name, lists in by_name.items():
        if len(lists) > 1:
            all_places = np.arange(axes.count(name))
            counts = np.bincount(
                np.concatenate(
                    [all_places if some_places is None else some_places for some_places in lists]
                )
            )
            if counts.max(initial=0) > 1:
                twice = axes.elements(name, np.argmax(counts > 1, keepdims=True))[0]
                raise ModelError(f"{twice} is listed twice")
    return resolved


def resolve_name(name: str, axes: Axes, known: Collection[str]) -> Listed:
    """Return the `known` name that a listed name refers to, and the places of its elements.

    The places are None if it is the whole of that name.
    """
    if name in known and not is_hidden(name):
        return name, None
    element = axes.find(name)
    if element is not None:
        array, place = element
        if array in known:
            return array, np.array([place])
    reference = parse_expression(name) if name.endswith("]") else None
    if isinstance(reference, Reference) and reference.name in axes.arrays:
        loops = free_loops(axes, reference, Scope())
        scope = Scope()
        if loops:
            scope = Binder(axes, [reference.name]).nest(scope, loops, reference)[0]
        places = np.atleast_1d(axes.ranks(reference.name, grid_places(axes, scope, reference)))
        if reference.name in known and (loops or places[0] >= 0):
            return reference.name, places[places >= 0]
        if reference.name in known:
            raise ModelError(f"unknown name {brief(name)}: {reference.name} has no such element")
    choices = sorted(choice for choice in known if not is_hidden(choice))
    raise ModelError(f"unknown name {brief(name)}{suggest(name, choices)}")
