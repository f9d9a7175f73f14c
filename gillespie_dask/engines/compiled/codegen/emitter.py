"""Turns the interpreter's programs into straight lines of source.

The emitter goes through a program as the interpreter would, but a slot holds a variable of the
generated code in place of a number. So that code does the very operations that the interpreter
does, in the same order. How an operation is spelled is left to an `Arithmetic`.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.expressions.functions import FUNCTIONS
from gillespie_dask.jit.structs import rows_of

V = TypeVar("V")  # what stands for a number in the generated code, such as a variable's name

_OPERAND_COUNTS = {
    ops.RETURN: 1,
    ops.NOT: 1,
    ops.NEGATE: 1,
    ops.ADD_PRODUCT: 3,
    ops.ADD_TERM: 3,
    ops.CHOOSE: 3,
    **{ops.OPCODES[name]: function.arguments for name, function in FUNCTIONS.items()},
}  # any other instruction has two

_IMPORTS = """\
import math

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.engines.compiled.programs import interpreter
from gillespie_dask.jit.units import export, inline
from gillespie_dask.jit.vectors import lanewise, select
"""
# The functions that LLVM can do for a whole vector at once, with its names for them.
_IN_LLVM = {"abs": "fabs", "floor": "floor", "ceil": "ceil", "sqrt": "sqrt", "round": "rint"}


class CannotEmit(Exception):
    """These programs have to be left to the interpreter."""


class Instruction(NamedTuple):
    """A row of `Tables.code`. In a CALL, `c` is a program; all else but `op` is a slot."""

    op: int
    target: int
    a: int
    b: int
    c: int


class DrawCall(NamedTuple, Generic[V]):
    """What is needed to write one of a model's draws."""

    distribution: str
    guard: V  # nothing is drawn if this is zero
    arguments: list[V]
    target: int  # the slot for the result


class Arithmetic(Protocol[V]):
    """A way to spell the operations, which adds the lines that it needs to its own blocks."""

    def number(self, number: float) -> V:
        """Return a literal."""

    def load(self, slot: int) -> V:
        """Return the value of a slot that the generated code has not worked out."""

    def apply(self, op: int, *operands: V) -> V:
        """Return the result of one operation. It is never a combined one, such as ADD_TERM."""


class Block:
    """Lines of source with no branch among them."""

    def __init__(self, prefix: str) -> None:
        """`prefix` begins the names of the block's variables."""
        self._prefix = prefix
        self.lines: list[str] = []

    def let(self, expression: str) -> str:
        """Add a line that assigns to a new variable, and return the variable's name."""
        name = f"{self._prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name


class Emitter(Generic[V]):
    """Writes programs for one state of a path, in which nothing is worked out twice."""

    def __init__(
        self,
        lowered: Lowered,
        arithmetic: Arithmetic[V],
        *,
        room: float = math.inf,
        instructions: Callable[[int], Iterator[Instruction]] | None = None,
    ) -> None:
        """Prepare to write programs of `lowered`, or those that `instructions` gives.

        `CannotEmit` is raised when more instructions and loads are needed than there is `room` for.
        """
        self.room = room
        self._lowered = lowered
        self._arithmetic = arithmetic
        self._code = lowered.assembler.code()
        self._one = lowered.tables.one
        self._instructions = instructions or self._instructions_of
        self._slots: dict[int, V] = {}
        self._results: dict[tuple[Any, ...], V] = {}  # by the operation and its operands

    def assign(self, slot: int, value: V) -> None:
        """Let `value` stand for a slot from now on."""
        self._slots[slot] = value

    def read(self, slot: int) -> V:
        """Return what stands for a slot, which is loaded if nothing does yet."""
        if slot not in self._slots:
            self._use_room()
            self._slots[slot] = self._arithmetic.load(slot)
        return self._slots[slot]

    def run(self, program: int) -> V:
        """Write a program and the definitions that it calls, and return its result."""
        # A chain of definitions may be longer than Python's limit on recursion.
        calls = [self._instructions(program)]
        while True:
            instruction = next(calls[-1])
            if instruction.op != ops.CALL:
                result = self._execute(instruction)
                self.assign(instruction.target, result)
            elif instruction.target not in self._slots:
                calls.append(self._instructions(instruction.c))
            if instruction.op == ops.RETURN:
                calls.pop()
                if not calls:
                    return result

    def propensities(self) -> list[V]:
        """Write the propensity of every channel."""
        tables = self._lowered.tables
        channels = rows_of(tables.channels)[: tables.channel_count]
        return [self._propensity(channel) for channel in channels]

    def prepare_draw(self, index: int) -> DrawCall[V]:
        """Write the guard and the arguments of a row of `Tables.draws`."""
        lowered = self._lowered
        draw = rows_of(lowered.tables.draws)[index]
        guard = self._arithmetic.number(1.0) if draw.guard == NONE else self.run(draw.guard)
        programs = draw.a, draw.b, draw.c, draw.d
        arguments = [self.run(program) for program in programs if program != NONE]
        distribution = lowered.problem.draws[lowered.extras.draw_families[index]].distribution
        return DrawCall(distribution, guard, arguments, int(draw.target))

    def _instructions_of(self, program: int) -> Iterator[Instruction]:
        for position in itertools.count(program):
            yield Instruction(*self._code[position].tolist())

    def _propensity(self, channel: Any) -> V:
        """Write what `interpreter.propensity` does for a `ChannelRow`."""
        if channel.program != NONE:
            return self.run(channel.program)
        self._use_room()
        slots = (channel.coefficient, channel.first, channel.second)
        factors = [self.read(slot) for slot in slots if slot != self._one]
        if channel.offset:
            offset = self._arithmetic.number(-float(channel.offset))
            factors[-1] = self._apply(ops.ADD, factors[-1], offset)
        product = factors[0] if factors else self._arithmetic.number(1.0)
        for factor in factors[1:]:
            product = self._apply(ops.MULTIPLY, product, factor)
        return product

    def _execute(self, instruction: Instruction) -> V:
        """Write one instruction. One that combines several operations is taken apart."""
        self._use_room()
        op, target, *slots = instruction
        operands = [self.read(slot) for slot in slots[: _OPERAND_COUNTS.get(op, 2)]]
        if op == ops.RETURN:
            return operands[0]
        if op == ops.SUBTRACT:
            return self._apply(ops.ADD, operands[0], self._apply(ops.NEGATE, operands[1]))
        if op == ops.ADD_PRODUCT:
            return self._apply(ops.ADD, operands[2], self._apply(ops.MULTIPLY, *operands[:2]))
        if op == ops.ADD_TERM:
            term = self._apply(ops.MULTIPLY, *operands[:2])
            if instruction.c != self._one:
                term = self._apply(ops.DIVIDE, term, operands[2])
            return self._apply(ops.ADD, self.read(target), term)
        return self._apply(op, *operands)

    def _apply(self, op: int, *operands: V) -> V:
        key = (op, *operands)
        if key not in self._results:
            self._results[key] = self._arithmetic.apply(op, *operands)
        return self._results[key]

    def _use_room(self) -> None:
        self.room -= 1
        if self.room < 0:
            raise CannotEmit


def draw_source(distribution: str, stream: str, guard: str, arguments: Sequence[str]) -> str:
    """Return the expression for a draw, which leaves the stream alone if its guard is zero."""
    return f"sample_{distribution}({stream}, {', '.join(arguments)}) if {guard} != 0 else 0.0"


def module_source(body: str) -> str:
    """Return a whole module: `body`, after the functions and the samplers that it calls."""
    functions = [
        f"function_{name} = lanewise(interpreter.SCALARS[{name!r}], {_IN_LLVM.get(name)!r})"
        for name in FUNCTIONS
        if f"function_{name}(" in body
    ]
    samplers = [
        f"sample_{name} = DISTRIBUTIONS[{name!r}].sample"
        for name in DISTRIBUTIONS
        if f"sample_{name}(" in body
    ]
    return "\n".join([_IMPORTS, *functions, *samplers, body])


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    """Return the lines, moved `depth` levels to the right."""
    return ["    " * depth + line for line in lines]
