"""Writes the propensities of large families of reactions, for the method of nodes.

The code does what all of a family's programs do, and takes its slots from the program at hand.
It holds no number of the model and no size, so one compilation serves any number of nodes.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.codegen.arithmetic import Scalars
from gillespie_dask.engines.compiled.codegen.emitter import (
    Block,
    CannotEmit,
    Emitter,
    Instruction,
    indented,
    module_source,
)
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.typedefs import Ints

SMALLEST_FAMILY = 64
_MOST_LINES = 400

_MODULE = """
from gillespie_dask.engines.compiled.structures import Path
from gillespie_dask.engines.compiled.table_rows import Instruction


@export
def advance(kind: int, program: int, code: Instruction, path: Path) -> float:
    values = path.values
{lines}
    return math.nan
"""


class Rates(NamedTuple):
    """The source of `advance`, which gives a propensity, or None if no family is worth it."""

    source: str | None
    kinds: Ints  # for each channel, the `kind` that `advance` knows its family by, or NONE


def generate_rates(lowered: Lowered) -> Rates:
    """Write as many of the large families as there is room for."""
    kinds = np.full(lowered.problem.channel_count, NONE)
    lines: list[str] = []
    room: float = _MOST_LINES
    for channel in lowered.problem.channels:
        programs = np.atleast_1d(lowered.channels.programs[channel.cause])
        if len(programs) < SMALLEST_FAMILY or programs[0] == NONE:
            continue
        block = Block("v")
        family = _SharedProgram(lowered, block)
        arithmetic = Scalars(block, family.index_of)
        emitter = Emitter(lowered, arithmetic, room=room, instructions=family.instructions)
        try:
            propensity = emitter.run(family.add(programs, "program"))
        except CannotEmit:
            continue
        room = emitter.room
        kind = kinds.max() + 1
        kinds[channel.cause] = kind
        lines += [f"if kind == {kind}:", *indented([*block.lines, f"return {propensity}"])]
    if not lines:
        return Rates(None, kinds)
    return Rates(module_source(_MODULE.format(lines="\n".join(indented(lines)))), kinds)


class _SharedProgram:
    """Presents programs that differ only in their slots to the emitter, as one program.

    Each of its slots is a stand-in for an array of real ones, with one for each element of the
    family. `CannotEmit` is raised if the programs turn out to differ in anything more.
    """

    def __init__(self, lowered: Lowered, block: Block) -> None:
        self._code = lowered.assembler.code()
        self._block = block
        self._programs: list[tuple[Ints, str]] = []
        self._stand_ins: dict[bytes, int] = {}  # by the real slots
        self._indices: dict[int, str] = {}  # by stand-in
        self._numbers = itertools.count(lowered.graph.count)  # which no real slot has
        self._is_worked_out = np.zeros(lowered.graph.count, bool)  # and so not in `values`

    def add(self, programs: Ints, position: str) -> int:
        """Give a number to the elements' programs. `position` is source that finds one of them."""
        self._programs.append((programs, position))
        return len(self._programs) - 1

    def index_of(self, stand_in: int) -> str:
        """Return source that finds the real slot for the element at hand."""
        return self._indices[stand_in]

    def instructions(self, number: int) -> Iterator[Instruction]:
        """Yield the instructions that the programs of this number have in common."""
        programs, position = self._programs[number]
        start = self._block.let(position)
        for step in itertools.count():
            operations, targets, *operands = self._code[programs + step].T
            op = int(operations[0])
            if (operations != op).any():
                raise CannotEmit
            row = f"code[{start} + {step}]"
            target = self._stand_in(targets, f"{row}.target")
            if op == ops.CALL:
                yield Instruction(op, target, 0, 0, self.add(operands[2], f"{row}.c"))
                continue
            if any(map(self._is_mixed, operands)) or (op != ops.RETURN and np.ptp(targets)):
                raise CannotEmit
            a, b, c = map(self._stand_in, operands, (f"{row}.a", f"{row}.b", f"{row}.c"))
            self._is_worked_out[targets] = True
            yield Instruction(op, target, a, b, c)

    def _stand_in(self, slots: NDArray[np.int32], index: str) -> int:
        key = slots.tobytes()
        if key not in self._stand_ins:
            self._stand_ins[key] = next(self._numbers)
            self._indices[self._stand_ins[key]] = index
        return self._stand_ins[key]

    def _is_mixed(self, slots: NDArray[np.int32]) -> bool:
        """Return True if some elements read a result, but no one variable holds it for all."""
        is_new = slots.tobytes() not in self._stand_ins
        return is_new and bool(self._is_worked_out[slots].any())
