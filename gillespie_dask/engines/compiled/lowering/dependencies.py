"""Finds what reads each slot, as the programs show it, and the order of the definitions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.lowering.assembler import Assembler
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.expressions.vectors import joined, ranges
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.model.network.graph import Lists, Reads
from gillespie_dask.problem.prepare.actions import renumbered
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.typedefs import Ints

Pairs = tuple[Ints, Ints]  # a slot, and what reads it


class Dependencies:
    """The graph of which programs read which slots, once all programs are written."""

    def __init__(self, problem: Problem, assembler: Assembler) -> None:
        self.count = assembler.slots.count
        self._code = assembler.code()
        self._ends = np.flatnonzero(self._code[:, 0] == ops.RETURN) + 1
        self.hoisted = assembler.hoisted.array().T
        self.defined = assembler.defined.array().T
        self.totals = assembler.sums.totals.array()[:, 0]
        self.may_change = np.zeros(self.count, bool)
        self.may_change[: assembler.time + 1 + problem.parameters.count] = True
        self.may_change[joined([self.hoisted[0], self.defined[0], self.totals])] = True
        self.may_change[assembler.one] = False
        self.of_definitions = self.reads(self.defined[1])
        read, definitions = self.of_definitions
        self._inputs = Lists.of(self.defined[0][definitions], read, self.count)

    def reads(self, programs: Ints) -> Pairs:
        """Return each slot that may change, with the place of each program that reads it.

        The pairs are distinct, and in order of slot and then of place.
        """
        ends = self._ends[self._ends.searchsorted(programs, side="right")]
        places = np.repeat(np.arange(len(programs)), ends - programs)
        lines = ranges(programs, ends - programs)
        is_step = self._code[lines, 0] != ops.CALL
        places = places[is_step]
        lines = lines[is_step]
        operands = (self._code[lines, column] for column in (2, 3, 4))
        return self.distinct([(read, places) for read in operands], len(programs))

    def distinct(
        self, parts: Sequence[tuple[NDArray[np.integer], Ints]], reader_count: int
    ) -> Pairs:
        """Return the distinct pairs in `parts` whose slots may change, in order.

        `reader_count` is greater than the number of any reader.
        """
        keys = []
        for read, places in parts:
            wanted = self.may_change[read]
            keys.append(read[wanted].astype(np.int64) * reader_count + places[wanted])
        ordered = np.sort(joined(keys))
        return np.divmod(ordered[np.diff(ordered, prepend=-1) != 0], max(reader_count, 1))

    def through_definitions(self, read: Ints, readers: Ints, count: int) -> Pairs:
        """Return these pairs, and those of all that the slots read through definitions."""
        known = new = np.unique(read * count + readers)
        while len(new):
            places, inputs = self._inputs.at(new // count)
            new = np.setdiff1d(inputs * count + new[places] % count, known)
            known = np.sort(joined([known, new]), kind="stable")
        return np.divmod(known, count)

    def upstream(self, slots: Ints) -> NDArray[np.bool_]:
        """Return for each slot whether it is one of these, or they read it through definitions."""
        return self._inputs.reached(slots)


def definition_ranks(problem: Problem, assembler: Assembler) -> Ints:
    """Return a key for each slot, which sorts the definitions as if each were written out.

    The rejection method bounds the readers of a count in that order, which shapes its paths.
    """
    ranks = np.arange(assembler.slots.count)
    network = problem.network
    sizes = problem.sizes
    if network.is_written_out:
        return ranks
    rows = {name: np.arange(sizes[name]) if name in sizes else None for name in problem.followers}
    numbering = Numbering(renumbered(network.numbering("parameters"), rows, 0))
    followers = sum(map(np.size, numbering.values()))
    written = network.numbering("definitions")
    numbering |= {name: followers + numbers for name, numbers in written.items()}
    numbering.count = followers + written.count
    reads = Reads(numbering)
    for name, numbers in numbering.items():
        reads.add(numbers, problem.definitions[name])
    # As in graphlib, those that read no other stand in the order of their first mention.
    readers, read = reads.edges()
    everyone = np.arange(reads.count)
    mentions = joined([everyone, read])[joined([everyone, readers]).argsort(kind="stable")]
    first_mentioned = np.unique(mentions, return_index=True)[1].argsort()
    order = joined([*reads.layers(first_mentioned)]).argsort()
    ranks += reads.count
    for name, numbers in numbering.items():
        if name in assembler.constants.moving:
            ranks[assembler.slots[name]] = order[numbers]
    return ranks
