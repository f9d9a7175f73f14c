"""Finds the *nodes* of a network: groups of reactions that share no count with the others."""

import numpy as np

from gillespie_dask.expressions.trees import TIME, Call, Expr, Name, names_in
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.model.network.graph import Lists, Reads
from gillespie_dask.model.network.network import Network, dependency_order
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.problem.prepare.clock import JUMPING
from gillespie_dask.typedefs import Ints


def independent_nodes(network: Network) -> Ints:
    """Return the node of each reaction. Nodes are numbered in order of their first reactions."""
    return network.remembered("nodes", None, lambda: _find_nodes(network))


def _find_nodes(network: Network) -> Ints:
    """Find the connected parts of the graph of what each reaction reads and changes."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    numbering = Numbering()
    for section in ("species", "definitions", "reactions"):
        in_section = network.numbering(section)
        numbering |= {name: numbering.count + numbers for name, numbers in in_section.items()}
        numbering.count += in_section.count
    reads = Reads(numbering)
    for name, formula in network.definitions.items():
        reads.add(numbering[name], formula)
    for name, reaction in network.reactions.items():
        for part in (
            reaction.propensity,
            *reaction.changes,
            *(species for species, _ in reaction.varying),
        ):
            reads.add(numbering[name], part)
    readers, read = reads.edges()
    count = reads.count
    reactions = np.arange(numbering.count - network.numbering("reactions").count, numbering.count)
    # Neither a definition that no rate reads, nor one that reads no count, links anything.
    species = np.arange(network.numbering("species").count)
    is_read_by_reaction = Lists.of(readers, read, count).reached(reactions)
    reads_a_count = Lists.of(read, readers, count).reached(species)
    links = is_read_by_reaction[readers] & reads_a_count[read]
    graph = coo_array((np.ones(links.sum(), bool), (readers[links], read[links])), (count, count))
    labels = csgraph.connected_components(graph, directed=False)[1][reactions]
    _, firsts, nodes = np.unique(labels, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[nodes]


def has_smooth_rates(network: Network) -> bool:
    """Return True if any propensity moves with time between its jumps."""
    smooth = {TIME.name}
    for name, value in network.parameters.items():
        if isinstance(value, TimeSeries) and value.linear:
            smooth.add(name)

    def is_smooth(expr: object) -> bool:
        if isinstance(expr, Call):
            return expr.op not in JUMPING and any(map(is_smooth, expr.args))
        return isinstance(expr, Name) and expr.name in smooth

    formulas = {
        name: value for name, value in network.parameters.items() if isinstance(value, Expr)
    }
    formulas |= network.definitions
    for name in dependency_order({name: names_in(formula) for name, formula in formulas.items()}):
        if is_smooth(formulas[name]):
            smooth.add(name)
    return any(is_smooth(reaction.propensity) for reaction in network.reactions.values())
