"""Who reads each register, as the programs show it."""

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.lowering.assembler import Assembler
from gillespie_dask.engines.compiled.stepping import interpreter as ops
from gillespie_dask.expressions.vectors import joined, ranges
from gillespie_dask.model.network.graph import Lists
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.typedefs import Ints

Pairs = tuple[Ints, Ints]  # a register, and what reads it


class Dependencies:
    def __init__(self, problem: Problem, assembler: Assembler) -> None:
        self.count, self._code = assembler.registers.count, assembler.code()
        self._ends = np.flatnonzero(self._code[:, 0] == ops.RETURN) + 1
        self.hoisted, self.defined = assembler.hoisted.array().T, assembler.defined.array().T
        self.totals = assembler.sums.totals.array()[:, 0]
        self.may_change = np.zeros(self.count, bool)
        self.may_change[: assembler.time + 1 + problem.parameters.count] = True
        self.may_change[joined([self.hoisted[0], self.defined[0], self.totals])] = True
        self.may_change[assembler.one] = False
        self.of_definitions = self.reads(self.defined[1])
        read, definitions = self.of_definitions
        self._inputs = Lists.of(self.defined[0][definitions], read, self.count)

    def reads(self, programs: Ints) -> Pairs:
        """Each register that may change, with the place of each of the programs that reads it.

        They are distinct, and in order of register and then of place.
        """
        ends = self._ends[self._ends.searchsorted(programs, side="right")]
        places = np.repeat(np.arange(len(programs)), ends - programs)
        own = ranges(programs, ends - programs)
        is_step = self._code[own, 0] != ops.CALL
        places, own = places[is_step], own[is_step]
        operands = (self._code[own, column] for column in (2, 3, 4))
        return self.distinct([(read, places) for read in operands], len(programs))

    def distinct(self, parts: list[tuple[NDArray[np.integer], Ints]], readers: int) -> Pairs:
        keys = []
        for read, places in parts:
            wanted = self.may_change[read]
            keys.append(read[wanted].astype(np.int64) * readers + places[wanted])
        ordered = np.sort(joined(keys))
        return np.divmod(ordered[np.diff(ordered, prepend=-1) != 0], max(readers, 1))

    def through_definitions(self, read: Ints, readers: Ints, count: int) -> Pairs:
        """These pairs, and those of all that the registers read through definitions."""
        known = new = np.unique(read * count + readers)
        while len(new):
            places, inputs = self._inputs.at(new // count)
            new = np.setdiff1d(inputs * count + new[places] % count, known)
            known = np.sort(joined([known, new]), kind="stable")
        return np.divmod(known, count)

    def upstream(self, registers: Ints) -> NDArray[np.bool_]:
        """For each register, whether it is one of these or is read by them through definitions."""
        return self._inputs.reached(registers)
