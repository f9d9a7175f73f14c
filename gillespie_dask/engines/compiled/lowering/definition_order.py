"""The order that a problem's definitions would have if each element were written out.

The rejection method bounds the readers of a count in that order, which shapes its paths.
"""

import numpy as np

from gillespie_dask.engines.compiled.lowering.assembler import Assembler
from gillespie_dask.expressions.vectors import joined
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.model.network.graph import Reads
from gillespie_dask.problem.prepare.actions import renumbered
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.typedefs import Ints


def definition_ranks(problem: Problem, assembler: Assembler) -> Ints:
    """A key to sort by, for each register."""
    ranks, network, sizes = np.arange(assembler.registers.count), problem.network, problem.sizes
    if network.is_written_out:
        return ranks
    rows = {name: np.arange(sizes[name]) if name in sizes else None for name in problem.followers}
    numbering = Numbering(renumbered(network.numbering("parameters"), rows, 0))
    followers, written = sum(map(np.size, numbering.values())), network.numbering("definitions")
    numbering |= {name: followers + numbers for name, numbers in written.items()}
    numbering.count = followers + written.count
    reads = Reads(numbering)
    for name, numbers in numbering.items():
        reads.add(numbers, problem.definitions[name])
    # As in graphlib, those that read no other stand in the order of their first mention.
    (readers, read), everyone = reads.edges(), np.arange(reads.count)
    mentions = joined([everyone, read])[joined([everyone, readers]).argsort(kind="stable")]
    first_mentioned = np.unique(mentions, return_index=True)[1].argsort()
    order = joined([*reads.layers(first_mentioned)]).argsort()
    ranks += reads.count
    for name, numbers in numbering.items():
        if name in assembler.constants.moving:
            ranks[assembler.registers[name]] = order[numbers]
    return ranks
