"""Expression trees to programs for the interpreter: one for each element of a family."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.lowering.code import WIDTH, Code, Line, by_sum, woven
from gillespie_dask.engines.compiled.lowering.constants import Constants
from gillespie_dask.engines.compiled.lowering.long_sums import LongSums
from gillespie_dask.engines.compiled.lowering.rows import Rows
from gillespie_dask.engines.compiled.stepping import interpreter as ops
from gillespie_dask.expressions.trees import ONE, TIME, ZERO, Call, Expr, Name, Terms, plain_numbers
from gillespie_dask.expressions.vectors import Each, edges_of, spread
from gillespie_dask.model.network.elementwise import distinct_sums, length
from gillespie_dask.model.network.families import Numbering
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.typedefs import Floats

Lines = list[Line | Code]


class Assembler:
    def __init__(self, problem: Problem, often_read: Collection[str] | None) -> None:
        """Long sums of counts are kept up to date in the definitions that are `often_read`.

        With None they never are, for a method whose every step reads the whole model anyway.
        """
        self.constants, self.sums = Constants(problem), LongSums(problem, self)
        self._has_sums, self._keeps_totals = bool(problem.network.blocks), often_read is not None
        self.registers = registers = Numbering(problem.species)  # of the names
        registers.count = problem.species.count
        self._literals: list[tuple[Each, Any]] = []
        self._known: dict[Expr, Each] = {}
        self.one, self.time = self.constant(ONE), registers.add(TIME.name, None)
        for name in (*problem.parameters, *(draw.target for draw in problem.draws)):
            registers.add(name, problem.sizes.get(name))
        self._discard, self._accumulator = self.allocate(), self.allocate()
        self._spare: list[int] = []
        self._code, self._programs = Rows(WIDTH, np.int32), Numbering()
        # A register and its program, each after those that it reads.
        self.hoisted, self.defined = Rows(2), Rows(2)
        for name, formula in problem.definitions.items():
            size = problem.sizes.get(name)
            if name in self.constants.moving:
                self.define(name, formula, size, often=name in (often_read or ()))
            else:
                own = self.constant(formula)
                registers[name] = own if size is None else spread(own, size)

    def allocate(self, size: int | None = None) -> Each:
        return self.registers.add("", size)

    def define(self, name: str, formula: Expr, size: int | None, *, often: bool) -> None:
        self.constants.moving.add(name)
        register = self.registers.add(name, size)
        self._programs[name] = self.program(formula, size, register, often=often)
        self.defined.add(register, self._programs[name])

    def program(
        self, expr: Expr, size: int | None = None, target: Each = None, *, often: bool = False
    ) -> Each:
        """`often` tells that it may be run at every event."""
        if self._has_sums:
            expr = self.sums.named(expr, size, often=often and self._keeps_totals)
        # Calls come first, while no spare register holds anything that they could overwrite.
        lines = self._calls(expr, size)
        result = self._operand(expr, 0, size, lines)
        return self._emit(lines, size, self._discard if target is None else target, result)

    def constant(self, expr: Expr) -> Each:
        """The register that holds a name, or an expression that is constant."""
        if isinstance(expr, Name):
            return self.registers.of(expr)
        if expr not in self._known:
            self._known[expr] = self._new_constant(expr)
        return self._known[expr]

    def code(self) -> NDArray[np.int32]:
        return self._code.array()

    def template(self) -> Floats:
        values = np.zeros(self.registers.count)
        for registers, numbers in self._literals:
            values[registers] = numbers
        return values

    def _new_constant(self, expr: Expr) -> Each:
        size = length(expr)
        if (numbers := plain_numbers(expr)) is not None:
            self._literals.append((self.allocate(size), numbers))
            return self._literals[-1][0]
        assert isinstance(expr, Call)
        if isinstance(expr.data, Terms) and len(expr.data.counts) < (size or 1):
            distinct, places = distinct_sums(expr)
            return np.atleast_1d(self.constant(distinct))[places]
        target, lines = self.allocate(size), Lines()
        self._operate(expr, target, None, size, lines)
        self.hoisted.add(target, self._emit(lines, size, self._discard, target))
        return target

    def _emit(self, lines: Lines, size: int | None, target: Each, result: Each) -> Each:
        lines.append(self._line(ops.RETURN, target, result))
        start = self._code.count
        if size is None and not (self._has_sums and any(isinstance(s, Code) for s in lines)):
            self._code.add_single(lines)
            return start
        lengths, rows = woven(lines, size or 1)
        self._code.add_block(rows)
        return start if size is None else start + edges_of(lengths)[:-1]

    def _line(self, op: int, target: Each, a: Each, b: Each = None, c: Each = None) -> Line:
        """An unused operand is the register for 1, so that it looks like no dependency."""
        return op, target, a, self.one if b is None else b, self.one if c is None else c

    def _calls(self, expr: Expr, size: int | None) -> Lines:
        lines = Lines()
        for read in dict.fromkeys(self._called(expr)):
            if isinstance(read, Name):
                lines.append((ops.CALL, self.registers.of(read), 0, 0, self._programs.of(read)))
            elif isinstance(read.data, Terms):
                sizes = map(len, read.data.positions)
                parts = [woven(self._calls(a, n), n) for a, n in zip(read.args, sizes, strict=True)]
                lines.append(by_sum(parts, read.data, size))
        return lines

    def _called(self, expr: Expr) -> Iterator[Name | Call]:
        """The definitions that move, and the sums that read some."""
        if isinstance(expr, Name) and expr.name in self._programs:
            yield expr
        elif isinstance(expr, Call):
            within = [read for arg in expr.args for read in self._called(arg)]
            yield from [expr] if within and expr.data is not None else within

    def _operand(self, expr: Expr, depth: int | None, size: int | None, lines: Lines) -> Each:
        """`depth` is the first spare register that is free; None within a constant."""
        if not isinstance(expr, Call) or depth is None or self.constants.holds(expr):
            return self.constant(expr)
        while len(self._spare) <= depth:
            self._spare.append(self.allocate())
        self._operate(self.constants.regroup(expr), self._spare[depth], depth, size, lines)
        return self._spare[depth]

    def _operate(
        self, call: Call, target: Each, depth: int | None, size: int | None, lines: Lines
    ) -> None:
        op, args, terms = call
        if isinstance(terms, Terms):
            self._add_up(args, terms, target, depth, size, lines)
            return
        left = self._operand(args[0], depth, size, lines)
        if op == "if":
            b, c = (self._operand(args[n], _deeper(depth, n), size, lines) for n in (1, 2))
            lines.append((ops.CHOOSE, target, left, b, c))
            return
        if len(args) == 1:
            lines.append(self._line(ops.OPCODES[op], target, left))
        for arg in args[1:]:
            self._fold(op, target, left, arg, depth, size, lines)
            left = target

    def _fold(
        self, op: str, to: Each, left: Each, arg: Expr, depth: Any, size: Any, lines: Lines
    ) -> None:
        def operand(expr: Expr, taken: int = 1) -> Each:
            return self._operand(expr, _deeper(depth, taken), size, lines)

        inner = arg.op if op == "+" and isinstance(arg, Call) else None
        if isinstance(arg, Call) and inner == "neg":
            line = self._line(ops.SUBTRACT, to, left, operand(arg.args[0]))
        elif inner and left is to and (term := self._as_term(arg)):
            a, b, c = (operand(part, n) for n, part in enumerate(term, 1))
            line = ops.ADD_TERM, to, a, b, c
        elif isinstance(arg, Call) and inner == "*" and len(arg.args) == 2:
            line = ops.ADD_PRODUCT, to, operand(arg.args[0]), operand(arg.args[1], 2), left
        elif op in (">", ">="):
            line = self._line(ops.OPCODES[op.replace(">", "<")], to, operand(arg), left)
        else:
            line = self._line(ops.OPCODES[op], to, left, operand(arg))
        lines.append(line)

    def _as_term(self, expr: Expr) -> tuple[Expr, ...] | None:
        """The a, b and c of `a * b / c`, the usual term of a force of infection, or of `a * b`."""
        top, bottom = self._pair(expr, "/") or (expr, ONE)
        return (*factors, bottom) if (factors := self._pair(top, "*")) else None

    def _pair(self, expr: Expr, op: str) -> tuple[Expr, ...] | None:
        """The two operands of this operation, unless it is a constant."""
        if isinstance(expr, Call) and expr.op == op and len(expr.args) == 2:
            return None if self.constants.holds(expr) else expr.args
        return None

    def _add_up(
        self, args: Any, terms: Terms, target: Each, depth: Any, size: Any, lines: Lines
    ) -> None:
        """A constant sum goes through `_accumulator`, since its elements share the terms' code."""
        total, zero, parts = self._accumulator if depth is None else target, self.constant(ZERO), []
        for arg, positions in zip(args, terms.positions, strict=True):
            own = Lines()
            self._fold("+", total, total, arg, depth, len(positions), own)
            parts.append(woven(own, len(positions)))
        lines += [self._line(ops.ADD, total, zero, zero), by_sum(parts, terms, size)]
        if depth is None:
            lines.append(self._line(ops.ADD, target, total, zero))


def _deeper(depth: int | None, taken: int) -> int | None:
    return None if depth is None else depth + taken
