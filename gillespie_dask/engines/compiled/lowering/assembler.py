"""Turns expression trees into programs for the interpreter, one for each element of a family.

A `size` is the number of elements in a family, or None for a single expression. An `Each` is then a
number for each element, or one for all.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.lowering.code import WIDTH, Code, Line, by_sum, woven
from gillespie_dask.engines.compiled.lowering.constants import Constants
from gillespie_dask.engines.compiled.lowering.long_sums import LongSums
from gillespie_dask.engines.compiled.lowering.rows import Rows
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.expressions.trees import ONE, TIME, ZERO, Call, Expr, Name, Terms, plain_numbers
from gillespie_dask.expressions.vectors import Each, edges_of, spread
from gillespie_dask.model.network.elementwise import distinct_sums, length
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.typedefs import Floats

Lines = list[Line | Code]


class Assembler:
    """Gives slots to names and constants, and gathers the code of all programs."""

    def __init__(self, problem: Problem, often_read: Collection[str] | None) -> None:
        """Give slots to the problem's names, and write the programs of its definitions.

        Long sums of counts are kept up to date in the definitions that are `often_read`. With None
        they never are, for a method whose every step reads the whole model anyway.
        """
        self.constants = Constants(problem)
        self.sums = LongSums(problem, self)
        self._has_sums = bool(problem.network.blocks)
        self._keeps_totals = often_read is not None
        self.slots = slots = Numbering(problem.species)  # of the names
        slots.count = problem.species.count
        self._literals: list[tuple[Each, Any]] = []
        self._known: dict[Expr, Each] = {}
        self.one = self.constant(ONE)
        self.time = slots.add(TIME.name, None)
        for name in (*problem.parameters, *(draw.target for draw in problem.draws)):
            slots.add(name, problem.sizes.get(name))
        self._discard = self.allocate()  # takes the results that nothing reads again
        self._accumulator = self.allocate()
        self._spare: list[int] = []
        self._code = Rows(WIDTH, np.int32)
        self._programs = Numbering()
        # Rows of a slot and its program, each after those that it reads. The *hoisted* ones are
        # constants, which are worked out again only when a parameter changes.
        self.hoisted = Rows(2)
        self.defined = Rows(2)
        for name, formula in problem.definitions.items():
            size = problem.sizes.get(name)
            if name in self.constants.moving:
                self.define(name, formula, size, often=name in (often_read or ()))
            else:
                constant = self.constant(formula)
                slots[name] = constant if size is None else spread(constant, size)

    def allocate(self, size: int | None = None) -> Each:
        """Return a new slot with no name, or `size` of them."""
        return self.slots.add("", size)

    def define(self, name: str, formula: Expr, size: int | None, *, often: bool) -> None:
        """Give a slot and a program to a definition that changes between events."""
        self.constants.moving.add(name)
        slot = self.slots.add(name, size)
        self._programs[name] = self.program(formula, size, slot, often=often)
        self.defined.add(slot, self._programs[name])

    def program(
        self, expr: Expr, size: int | None = None, target: Each = None, *, often: bool = False
    ) -> Each:
        """Write the program of an expression, and return its position.

        Its result also goes to the slot `target`. `often` tells that it may be run at every event.
        """
        if self._has_sums:
            expr = self.sums.named(expr, size, often=often and self._keeps_totals)
        # Calls come first, while no spare slot holds anything that they could overwrite.
        lines = self._calls(expr, size)
        result = self._operand(expr, 0, size, lines)
        return self._emit(lines, size, self._discard if target is None else target, result)

    def program_of(self, blocks: Iterable[NDArray[np.int32]]) -> int:
        """Add instructions that are already written as one program, and return its position."""
        start = self._code.count
        for block in blocks:
            self._code.add_block(block)
        self._code.add_single([self._line(ops.RETURN, self._discard, self.one)])
        return start

    def constant(self, expr: Expr) -> Each:
        """Return the slot that holds a name, or an expression that is constant."""
        if isinstance(expr, Name):
            return self.slots.of(expr)
        if expr not in self._known:
            self._known[expr] = self._new_constant(expr)
        return self._known[expr]

    def code(self) -> NDArray[np.int32]:
        """Return all the instructions so far, one in each row."""
        return self._code.array()

    def template(self) -> Floats:
        """Return a value for every slot: its number if it holds a literal, and else zero."""
        values = np.zeros(self.slots.count)
        for slots, numbers in self._literals:
            values[slots] = numbers
        return values

    def _new_constant(self, expr: Expr) -> Each:
        size = length(expr)
        numbers = plain_numbers(expr)
        if numbers is not None:
            target = self.allocate(size)
            self._literals.append((target, numbers))
            return target
        assert isinstance(expr, Call)
        if isinstance(expr.data, Terms) and len(expr.data.counts) < (size or 1):
            distinct, places = distinct_sums(expr)
            return np.atleast_1d(self.constant(distinct))[places]
        target = self.allocate(size)
        lines = Lines()
        self._operate(expr, target, None, size, lines)
        self.hoisted.add(target, self._emit(lines, size, self._discard, target))
        return target

    def _emit(self, lines: Lines, size: int | None, target: Each, result: Each) -> Each:
        """End the lines with a RETURN, add them to the code, and return where they begin."""
        lines.append(self._line(ops.RETURN, target, result))
        start = self._code.count
        if size is None and not (self._has_sums and any(isinstance(line, Code) for line in lines)):
            self._code.add_single(lines)
            return start
        lengths, rows = woven(lines, size or 1)
        self._code.add_block(rows)
        return start if size is None else start + edges_of(lengths)[:-1]

    def _line(self, op: int, target: Each, a: Each, b: Each = None, c: Each = None) -> Line:
        """Return an instruction. An unused operand is the slot for 1, which is no dependency."""
        return op, target, a, self.one if b is None else b, self.one if c is None else c

    def _calls(self, expr: Expr, size: int | None) -> Lines:
        """Return the lines that call the definitions which an expression reads."""
        lines = Lines()
        for read in dict.fromkeys(self._called(expr)):
            if isinstance(read, Name):
                lines.append((ops.CALL, self.slots.of(read), 0, 0, self._programs.of(read)))
            elif isinstance(read.data, Terms):
                parts = []
                for arg, positions in zip(read.args, read.data.positions, strict=True):
                    parts.append(woven(self._calls(arg, len(positions)), len(positions)))
                lines.append(by_sum(parts, read.data, size))
        return lines

    def _called(self, expr: Expr) -> Iterator[Name | Call]:
        """Yield the definitions that move, and the sums that read some."""
        if isinstance(expr, Name) and expr.name in self._programs:
            yield expr
        elif isinstance(expr, Call):
            within = [read for arg in expr.args for read in self._called(arg)]
            if within and expr.data is not None:
                yield expr
            else:
                yield from within

    def _operand(self, expr: Expr, depth: int | None, size: int | None, lines: Lines) -> Each:
        """Add the lines that work out an expression, and return the slot of its value.

        `depth` is the first spare slot that is free, or None within a constant.
        """
        if not isinstance(expr, Call) or depth is None or self.constants.holds(expr):
            return self.constant(expr)
        while len(self._spare) <= depth:
            self._spare.append(self.allocate())
        self._operate(self.constants.regroup(expr), self._spare[depth], depth, size, lines)
        return self._spare[depth]

    def _operate(
        self, call: Call, target: Each, depth: int | None, size: int | None, lines: Lines
    ) -> None:
        """Add the lines that put the result of an operation in `target`."""
        op, args, terms = call
        if isinstance(terms, Terms):
            self._add_up(args, terms, target, depth, size, lines)
            return
        left = self._operand(args[0], depth, size, lines)
        if op == "if":
            if_true = self._operand(args[1], _deeper(depth, 1), size, lines)
            if_false = self._operand(args[2], _deeper(depth, 2), size, lines)
            lines.append((ops.CHOOSE, target, left, if_true, if_false))
            return
        if len(args) == 1:
            lines.append(self._line(ops.OPCODES[op], target, left))
        for arg in args[1:]:
            self._fold(op, target, left, arg, depth, size, lines)
            left = target

    def _fold(
        self, op: str, target: Each, left: Each, arg: Expr, depth: Any, size: Any, lines: Lines
    ) -> None:
        """Add the lines for `target = left op arg`, as one combined instruction if possible."""

        def operand(expr: Expr, taken: int = 1) -> Each:
            return self._operand(expr, _deeper(depth, taken), size, lines)

        inner = arg.op if op == "+" and isinstance(arg, Call) else None
        if isinstance(arg, Call) and inner == "neg":
            line = self._line(ops.SUBTRACT, target, left, operand(arg.args[0]))
        elif inner and left is target and (term := self._as_term(arg)):
            a, b, c = (operand(part, n) for n, part in enumerate(term, 1))
            line = ops.ADD_TERM, target, a, b, c
        elif isinstance(arg, Call) and inner == "*" and len(arg.args) == 2:
            line = ops.ADD_PRODUCT, target, operand(arg.args[0]), operand(arg.args[1], 2), left
        elif op in (">", ">="):
            line = self._line(ops.OPCODES[op.replace(">", "<")], target, operand(arg), left)
        else:
            line = self._line(ops.OPCODES[op], target, left, operand(arg))
        lines.append(line)

    def _as_term(self, expr: Expr) -> tuple[Expr, ...] | None:
        """Return the a, b and c of `a * b / c` or `a * b`, as in a force of infection."""
        top, bottom = self._pair(expr, "/") or (expr, ONE)
        factors = self._pair(top, "*")
        return (*factors, bottom) if factors else None

    def _pair(self, expr: Expr, op: str) -> tuple[Expr, ...] | None:
        """Return the two operands of an expression, if it is this operation and no constant."""
        if isinstance(expr, Call) and expr.op == op and len(expr.args) == 2:
            return None if self.constants.holds(expr) else expr.args
        return None

    def _add_up(
        self, args: Any, terms: Terms, target: Each, depth: Any, size: Any, lines: Lines
    ) -> None:
        """Add the lines of a sum over terms.

        A constant sum goes through `_accumulator`, since its elements share the terms' code.
        """
        total = self._accumulator if depth is None else target
        zero = self.constant(ZERO)
        parts = []
        for arg, positions in zip(args, terms.positions, strict=True):
            term_lines = Lines()
            self._fold("+", total, total, arg, depth, len(positions), term_lines)
            parts.append(woven(term_lines, len(positions)))
        lines += [self._line(ops.ADD, total, zero, zero), by_sum(parts, terms, size)]
        if depth is None:
            lines.append(self._line(ops.ADD, target, total, zero))


def _deeper(depth: int | None, taken: int) -> int | None:
    return None if depth is None else depth + taken
