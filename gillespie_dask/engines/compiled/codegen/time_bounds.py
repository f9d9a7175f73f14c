"""Writes the bounds of rates that move smoothly with time, for the lanes.

What reads only time and parameters is bounded once for a block of steps, over the path's window.
A step then does little more arithmetic than for flat rates. The numbers are those of `enclose`.
"""

from collections.abc import Callable
from typing import NamedTuple

from gillespie_dask.engines.compiled.codegen.blocks import Block
from gillespie_dask.engines.compiled.codegen.source import extreme
from gillespie_dask.engines.compiled.lowering.constants import Constants
from gillespie_dask.engines.compiled.stepping.interpreter import OPCODES
from gillespie_dask.expressions.trees import TIME, Call, Expr, Name, names_in
from gillespie_dask.model.network.network import reachable, readers
from gillespie_dask.problem.prepare.problem import Problem


class Range(NamedTuple):
    """Two variables, which are the same one for what does not move."""

    low: str
    high: str


class TimeBounds:
    def __init__(
        self,
        problem: Problem,
        constants: Constants,
        blocks: tuple[Block, Block],
        window: Range,
        value: Callable[[Expr, Block], str],
        carried: Callable[[str], str],
    ) -> None:
        """`blocks` are the prologue and the step. A variable can be `carried` between them."""
        self._definitions, self._constants = problem.definitions, constants
        (self._prologue, self._body), self._value, self._carried = blocks, value, carried
        self._smooth = readers([TIME.name], problem.definitions)
        self._of_state = readers(problem.species, problem.definitions)
        self._known: dict[tuple[Expr, str], Range] = {(TIME, self._prologue.prefix): window}

    def moves(self, expr: Expr) -> bool:
        return not self._smooth.isdisjoint(names_in(expr))

    def of_rates(self, rates: list[Expr]) -> list[Range]:
        """The definitions come first and in order, since a chain of them may be long."""
        needed = reachable((name for rate in rates for name in names_in(rate)), self._definitions)
        for name in self._definitions:
            if name in needed and name in self._smooth:
                self._of(Name(name), self._body if name in self._of_state else self._prologue)
        return [self._of(rate, self._body) for rate in rates]

    def _of(self, expr: Expr, block: Block) -> Range:
        if not self.moves(expr):
            return Range(*[self._value(expr, block)] * 2)
        if (expr, block.prefix) not in self._known:
            self._known[expr, block.prefix] = self._work_out(expr, block)
        return self._known[expr, block.prefix]

    def _work_out(self, expr: Expr, block: Block) -> Range:
        if block is self._body and self._of_state.isdisjoint(names_in(expr)):
            return Range(*map(self._carried, self._of(expr, self._prologue)))
        if not isinstance(expr, Call):
            return self._of(self._definitions[names_in(expr)[0]], block)
        op, args, _ = self._constants.regroup(expr)
        leading = next((n for n, a in enumerate(args) if self._of_state & {*names_in(a)}), 0)
        if op in ("+", "*") and leading > 1:
            args = (Call(op, args[:leading]), *args[leading:])
        first, *others = (self._of(arg, block) for arg in args)
        if op == "if":
            return _choice(first, others[0], others[1], block)
        for other in others or [Range("1.0", "1.0")]:
            first = _apply(op, first, other, block)
        return first


def _apply(op: str, a: Range, b: Range, block: Block) -> Range:
    """Where a value may be undefined, one bound at least is NaN."""
    if op == "neg":
        return Range(block.let(f"-{a.high}"), block.let(f"-{a.low}"))
    if op == "+":
        return Range(block.let(f"{a.low} + {b.low}"), block.let(f"{a.high} + {b.high}"))
    if op not in ("*", "/"):
        return Range(
            *(
                block.let(f"one_bound({end}, {OPCODES[op]}, {', '.join([*a, *b])})")
                for end in (0, 1)
            )
        )
    if op == "/" and b.low != b.high:
        b = b._replace(low=block.let(f"select(({b.low} < 0) & ({b.high} >= 0), math.nan, {b.low})"))
    low, *corners = (block.let(f"{x} {op} {y}") for x in dict.fromkeys(a) for y in dict.fromkeys(b))
    high = low
    for corner in corners:
        low = block.let(extreme("min", low, corner))
        high = block.let(extreme("max", high, corner))
    return Range(low, high)


def _choice(condition: Range, a: Range, b: Range, block: Block) -> Range:
    surely = block.let(f"({condition.low} > 0) | ({condition.high} < 0)")
    maybe = block.let(f"({condition.low} != 0) | ({condition.high} != 0)")
    ends = ((a.low, b.low, "min"), (a.high, b.high, "max"))
    either = "select({}, {x}, select({}, {both}, {y}))"
    return Range(
        *(
            block.let(either.format(surely, maybe, x=x, y=y, both=extreme(f, x, y)))
            for x, y, f in ends
        )
    )
