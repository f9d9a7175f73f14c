"""Turns some species of a network into variables, for one run.

Such a species is *continuous*. A reaction that changes only variables *flows*: it changes them at
the rate of its propensity. In the mean field all species are continuous, and all reactions flow.
Such a species has reactions in place of its stays, as a whole one has in the master equation.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import Expr, Initial, names_in, numbers
from gillespie_dask.expressions.vectors import Vector
from gillespie_dask.model.expansion.dividing import divide
from gillespie_dask.model.expansion.stages import Staging
from gillespie_dask.model.network.families import Families
from gillespie_dask.model.network.network import (
    SECTIONS,
    Block,
    Network,
    in_dependency_order,
    readers,
)


def with_continuous(
    network: Network, species: Collection[str], stage_counts: Sequence[tuple[str, int]]
) -> Network:
    """Return the network in which these declared species are variables. The result is cached.

    `stage_counts` has the number of stages for each of them that has a gamma stay.
    """
    key = frozenset(species), tuple(stage_counts)
    return network.remembered("continuous", key, lambda: _with_continuous(network, *key))


def with_stays_as_reactions(network: Network) -> Network:
    """Return the network with a reaction of first order for each stay; all must be exponential."""

    def rewritten() -> Network:
        staging = Staging(network.axes, network.families.declared("species"), {})
        blocks = staging.without_stays(_blocks_of(network))
        sections = network.families.sections | {block.name: block.section for block in blocks}
        keywords = divide(network.axes, sections, blocks, {})
        return replace(network, **keywords, blocks=tuple(blocks) if network.blocks else ())

    return network.remembered("without stays", None, rewritten) if network.has_delays else network


def unchecked_invariants(network: Network) -> set[str]:
    """Return the invariants that read a continuous species, as any callable may.

    What holds of whole counts, such as `on * off == 0`, need not hold of real amounts.
    """
    if not (network.continuous and network.invariants):
        return set()
    amounts = network.amounts & network.variable_families
    on_amounts = readers(amounts, in_dependency_order(network.definitions))
    return {
        name
        for name, rule in network.invariants.items()
        if not isinstance(rule, Expr) or not on_amounts.isdisjoint(names_in(rule))
    }


def _with_continuous(
    network: Network, species: frozenset[str], stage_counts: Sequence[tuple[str, int]]
) -> Network:
    sections = network.families.sections | dict.fromkeys(species, "parameters")
    continuous = tuple(name for name in sections if name in species)
    variables = tuple(name for name in sections if name in species or name in network.variables)
    positions = _new_positions(network.families, species, variables)
    blocks = []
    for block in _blocks_of(network):
        if block.name in species:
            block = block._replace(section="parameters", item=Initial(_as_formula(block.item)))
        elif block.section == "events" and block.item.register:
            block = _with_positions(block, positions, network.families, species)
        blocks.append(block)
    staging = Staging(network.axes, species, dict(stage_counts))
    blocks = staging.without_stays(blocks)
    sections |= {block.name: block.section for block in blocks}
    return replace(
        network,
        **divide(staging.axes, sections, blocks, {}),
        variables=(*variables, *staging.stage_names),
        continuous=continuous,
        has_no_counts=species.issuperset(network.families.declared("species")),
        blocks=tuple(blocks) if network.blocks else (),
    )


def _blocks_of(network: Network) -> Sequence[Block]:
    """Return a model's blocks. One with no axes keeps none, since each entry is a block."""
    return network.blocks or [
        Block(section, name, None, item)
        for section in SECTIONS
        for name, item in getattr(network, section).items()
    ]


def _as_formula(count: int | Vector | Expr) -> Expr:
    if isinstance(count, int | Vector):
        return numbers(count.array if isinstance(count, Vector) else count)
    return count


def _new_positions(
    families: Families, continuous: Collection[str], variables: Sequence[str]
) -> Vector:
    """Return each species' position among those that stay whole, and then among the variables."""
    declared = families.declared("species")
    in_new_order = [*(name for name in declared if name not in continuous), *variables]
    edges = np.cumsum([0, *map(families.count, in_new_order)]).tolist()
    firsts = dict(zip(in_new_order, edges, strict=False))
    ranges = (firsts[name] + np.arange(families.count(name)) for name in declared)
    return Vector(np.concatenate([np.zeros(0, np.int64), *ranges]))


def _with_positions(
    block: Block, positions: Vector, families: Families, continuous: Collection[str]
) -> Block:
    """Return the block of a register, whose species have these new positions."""
    register = block.item.register
    moved = positions.array[register.species.array]
    whole = (name for name in families.declared("species") if name not in continuous)
    is_whole = moved < sum(map(families.count, whole))
    if is_whole.any() and not is_whole.all():
        raise InputError(
            f"continuous: the register {block.name} draws from all that it moves, so make all of "
            f"those species continuous, or none"
        )
    register = replace(register, species=Vector(moved))
    return block._replace(item=block.item._replace(register=register))
