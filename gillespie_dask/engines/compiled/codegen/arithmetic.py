"""The three ways to spell an emitter's operations: for scalars, for vectors and for bounds."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gillespie_dask.engines.compiled.codegen.emitter import Block, Emitter
from gillespie_dask.engines.compiled.codegen.history import LANES, MEMO_KEY, MEMO_SIZE
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.expressions.functions import FUNCTIONS
from gillespie_dask.model.network.graph import Lists

_MIN = ops.OPCODES["min"]
_MAX = ops.OPCODES["max"]

# The source of each operation, with a field for each operand. It is valid for scalars and for
# vectors. Only a power is missing, since the two remember its results in different ways.
_FORMS = {
    **{
        ops.OPCODES[name]: f"function_{name}({', '.join(['{}'] * function.arguments)})"
        for name, function in FUNCTIONS.items()
    },
    _MIN: "select(({0} < {1}) | ({0} != {0}), {0}, {1})",  # both pass on a NaN from either side
    _MAX: "select(({0} > {1}) | ({0} != {0}), {0}, {1})",
    ops.ADD: "{} + {}",
    ops.MULTIPLY: "{} * {}",
    ops.DIVIDE: "{} / {}",
    ops.NEGATE: "-{}",
    ops.CHOOSE: "select({} != 0, {}, {})",
    ops.LESS: "select({} < {}, 1.0, 0.0)",
    ops.AT_MOST: "select({} <= {}, 1.0, 0.0)",
    ops.EQUAL: "select({} == {}, 1.0, 0.0)",
    ops.UNEQUAL: "select({} != {}, 1.0, 0.0)",
    ops.AND: "select(({} != 0) & ({} != 0), 1.0, 0.0)",
    ops.OR: "select(({} != 0) | ({} != 0), 1.0, 0.0)",
    ops.NOT: "select({} == 0, 1.0, 0.0)",
}
# These are slow and common enough for vectors to remember their results.
_MEMOISED = (ops.POWER, ops.OPCODES["exp"], ops.OPCODES["log"])


class Scalars:
    """Arithmetic for one path. The generated function has `path`, and its slots as `values`."""

    def __init__(self, block: Block, index_of: Callable[[int], str] = str) -> None:
        """`index_of` gives the source of a slot's index in `values`."""
        self._block = block
        self._index_of = index_of

    def number(self, number: float) -> str:
        return repr(number)

    def load(self, slot: int) -> str:
        return self._block.let(f"values[{self._index_of(slot)}]")

    def apply(self, op: int, *operands: str) -> str:
        form = "interpreter.remembered_power(path, {}, {})" if op == ops.POWER else _FORMS[op]
        return self._block.let(form.format(*operands))


class Vector(NamedTuple):
    """A number for each lane, as a literal or as a variable of the prologue or of the step."""

    text: str
    is_in_step: bool = False
    counts: frozenset[str] = frozenset()  # the variables of the species that it depends on
    is_literal: bool = False
    slot: int | None = None  # that of a literal, if the paths hold it too


class Vectors:
    """Arithmetic for the lanes of a history, which `history.py` describes.

    An operation goes into the `prologue`, which runs once for a block of steps, unless one of its
    operands changes from step to step. The prologue's results reach the step through cells of the
    history. So do the *inputs*, which are the slots that the kernel copies from a lane's path.
    """

    def __init__(self, lowered: Lowered, history_size: int) -> None:
        self.history_size = history_size  # it grows by the cells that are reserved here
        self.input_cells: dict[int, int] = {}  # by slot
        self.prologue = Block("k")
        self.step = Block("v")
        self._lowered = lowered
        self._template = lowered.assembler.template()
        self._cells: dict[str, int] = {}  # by the prologue's variable
        self._fetched: dict[str, str] = {}  # the step's variable for each of the prologue's
        self._constants: dict[int, Vector] = {}  # by slot
        graph = lowered.graph
        self._constant_programs: dict[int, int] = dict(graph.hoisted.T.tolist())
        read, readers = graph.reads(graph.hoisted[1])
        self._read_by_constant = Lists.of(graph.hoisted[0][readers], read, graph.count)

    def number(self, number: float) -> Vector:
        return Vector(repr(number), is_literal=True)

    def load(self, slot: int) -> Vector:
        if slot in self._constant_programs:
            return self._constant(slot)
        number = float(self._template[slot])
        if self._lowered.graph.may_change[slot] or not math.isfinite(number):
            return self.input(slot)
        return Vector(repr(number), is_literal=True, slot=slot)

    def apply(self, op: int, *operands: Vector) -> Vector:
        if op == ops.POWER and operands[1].text == "2.0":
            return self.apply(ops.MULTIPLY, operands[0], operands[0])
        if op == ops.POWER:
            # Given a literal, LLVM would swap in sqrt or exp2, which round in another way.
            operands = tuple(x if x.slot is None else self.input(x.slot) for x in operands)
        if op in _MEMOISED and len(_counts_in(operands)) == 1:
            return self._memoised(op, *operands)
        return self.write("power({}, {})" if op == ops.POWER else _FORMS[op], *operands)

    def input(self, slot: int) -> Vector:
        """Return a slot of the lane's path, as it was at the start of the block of steps."""
        if slot not in self.input_cells:
            self.input_cells[slot] = self._reserve(LANES)
        cell = self.input_cells[slot]
        variable = self.prologue.let(f"history[{cell} + lane]")
        self._cells[variable] = cell
        return Vector(variable)

    def write(self, form: str, *operands: Vector) -> Vector:
        """Add a line for a form with a field for each operand, to the prologue if that can be."""
        if not any(operand.is_in_step for operand in operands):
            return Vector(self.prologue.let(form.format(*(operand.text for operand in operands))))
        variable = self.step.let(form.format(*map(self.in_step, operands)))
        return Vector(variable, is_in_step=True, counts=_counts_in(operands))

    def in_step(self, vector: Vector) -> str:
        """Return the source by which the step can read a vector."""
        if vector.is_in_step or vector.is_literal:
            return vector.text
        if vector.text not in self._cells:
            self._cells[vector.text] = self._reserve(LANES)
            self.prologue.lines.append(
                f"history[{self._cells[vector.text]} + lane] = {vector.text}"
            )
        if vector.text not in self._fetched:
            self._fetched[vector.text] = self.step.let(
                f"history[{self._cells[vector.text]} + lane]"
            )
        return self._fetched[vector.text]

    def continue_in(self, step: Block) -> None:
        """Write the step's lines to this block from now on, and fetch from the prologue afresh."""
        self.step = step
        self._fetched = {}

    def _reserve(self, cell_count: int) -> int:
        """Add cells to the history, and return the first."""
        first = self.history_size
        self.history_size += cell_count
        return first

    def _constant(self, slot: int) -> Vector:
        """Write a constant's program, since lanes may run without the unit that would do it."""
        if slot not in self._constants:
            # Each program comes after those that it reads, so that none of them has to recurse.
            is_needed = self._read_by_constant.reached(np.array([slot]))
            for target, program in self._constant_programs.items():
                if is_needed[target] and target not in self._constants:
                    self._constants[target] = Emitter(self._lowered, self).run(program)
        return self._constants[slot]

    def _memoised(self, op: int, first: Vector, second: Vector | None = None) -> Vector:
        """Write an operation that depends on one count, which picks the memo's entry for it."""
        operands = (first, second or self.number(0.0))
        (count,) = _counts_in(operands)
        memo = self.write(f"{self._reserve(LANES * MEMO_SIZE)} + lane * {MEMO_SIZE}")
        form = f"memoised({op}, {{}}, {{}}, history, {{}}, {count} + {MEMO_KEY})"
        return self.write(form, *operands, memo)


def _counts_in(vectors: tuple[Vector, ...]) -> frozenset[str]:
    return frozenset(count for vector in vectors for count in vector.counts)


class Interval(NamedTuple):
    """The bounds of a number. They are the same vector if the number is known exactly."""

    low: Vector
    high: Vector

    @classmethod
    def exactly(cls, vector: Vector) -> "Interval":
        return cls(vector, vector)


class Bounds:
    """Arithmetic on intervals in the lanes, for rates that move smoothly with time.

    It gives the numbers that `intervals.enclose` does. Where a value may be undefined, at least
    one of its bounds is NaN. What reads only time and parameters falls into the prologue, so a
    step does little more arithmetic than for flat rates.
    """

    def __init__(self, vectors: Vectors) -> None:
        self._vectors = vectors

    def number(self, number: float) -> Interval:
        return Interval.exactly(self._vectors.number(number))

    def load(self, slot: int) -> Interval:
        return Interval.exactly(self._vectors.load(slot))

    def apply(self, op: int, *operands: Interval) -> Interval:
        apply = self._vectors.apply
        lows = [operand.low for operand in operands]
        highs = [operand.high for operand in operands]
        if lows == highs:
            return Interval.exactly(apply(op, *lows))
        if op == ops.ADD:
            return Interval(apply(op, *lows), apply(op, *highs))
        if op == ops.NEGATE:
            return Interval(apply(op, *highs), apply(op, *lows))
        if op in (ops.MULTIPLY, ops.DIVIDE):
            return self._from_corners(op, *operands)
        if op == ops.CHOOSE:
            return self._choice(*operands)
        return self._by_kernel_function(op, *operands)

    def _from_corners(self, op: int, a: Interval, b: Interval) -> Interval:
        """Bound a product or a quotient, which is extreme at the ends of its operands."""
        vectors = self._vectors
        if op == ops.DIVIDE and b.low != b.high:
            undefined_at_zero = "select(({0} < 0) & ({1} >= 0), math.nan, {0})"
            b = Interval(vectors.write(undefined_at_zero, *b), b.high)
        corners = [vectors.apply(op, x, y) for x in dict.fromkeys(a) for y in dict.fromkeys(b)]
        low = high = corners[0]
        for corner in corners[1:]:
            low = vectors.apply(_MIN, low, corner)
            high = vectors.apply(_MAX, high, corner)
        return Interval(low, high)

    def _choice(self, condition: Interval, if_true: Interval, if_false: Interval) -> Interval:
        """Bound the branch that is taken, or both if the condition may go either way."""
        vectors = self._vectors
        surely = "({0} > 0) | ({1} < 0)"
        maybe = "({0} != 0) | ({1} != 0)"
        form = f"select({surely}, {{2}}, select({maybe}, {{3}}, {{4}}))"
        lowest = vectors.apply(_MIN, if_true.low, if_false.low)
        highest = vectors.apply(_MAX, if_true.high, if_false.high)
        low = vectors.write(form, *condition, if_true.low, lowest, if_false.low)
        high = vectors.write(form, *condition, if_true.high, highest, if_false.high)
        return Interval(low, high)

    def _by_kernel_function(self, op: int, a: Interval, b: Interval | None = None) -> Interval:
        """Bound any other operation by calling `intervals.one_bound`, lane by lane."""
        ends = (*a, *(b or self.number(1.0)))
        low = self._vectors.write(f"one_bound(0, {op}, {{}}, {{}}, {{}}, {{}})", *ends)
        high = self._vectors.write(f"one_bound(1, {op}, {{}}, {{}}, {{}}, {{}})", *ends)
        return Interval(low, high)
