"""Writes expressions as two *tapes*: programs in which each result has a slot of its own.

The steady tape works out what stays the same between events, and the moving tape all the rest. An
instruction's *level* is its height above the tape's inputs, so it reads only lower levels, apart
from the sum that it adds to. A whole family is written at once.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.lowering.assembler import Assembler
from gillespie_dask.engines.compiled.lowering.code import WIDTH
from gillespie_dask.engines.compiled.lowering.rows import Rows
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.expressions.trees import TIME, ZERO, Call, Expr, Name, Number, Terms
from gillespie_dask.expressions.vectors import Each, edges_of, spread, thawed
from gillespie_dask.problem.prepare.continuous.limit import SPELLED_OUT
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.typedefs import Ints

_MOST_CHAINED = 4  # terms of a sum that each get a slot for the total so far


class Node(NamedTuple):
    """Where the values of one node of an expression lie."""

    moves: bool  # whether it depends on the variables or the time
    level: int
    slots: Each  # one for each element, or one for all

    def at(self, places: Each) -> "Node":
        """Return the node of some of the elements."""
        if not isinstance(self.slots, np.ndarray):
            return self
        slots = self.slots[places]
        return self._replace(slots=slots if slots.ndim else int(slots))


class Tape:
    """Gathers the instructions of both tapes."""

    def __init__(self, problem: Problem, assembler: Assembler) -> None:
        self._assembler = assembler
        self._moving_inputs = {TIME.name, *problem.variables}
        self._levels: dict[tuple[bool, int], Rows] = defaultdict(lambda: Rows(WIDTH, np.int32))
        self._named: dict[str, Node] = {}
        self._written: dict[int, tuple[Expr, Node]] = {}  # by identity, as a branch may be shared
        self._single: dict[tuple[int, ...], Node] = {}  # by the operation and its operands
        self.one = Node(False, 0, assembler.one)
        self._zero = self.number(0)

    def define(self, definitions: Mapping[str, Expr]) -> None:
        """Write definitions, which are in dependency order, for later expressions to read."""
        self._written.clear()  # since the same names may now mean something else
        for name, formula in definitions.items():
            is_constant = (
                name in self._assembler.slots and name not in self._assembler.constants.moving
            )
            if not is_constant:
                self._named[name] = self.node(formula)

    def number(self, value: float) -> Node:
        """Return the node of a literal."""
        return Node(False, 0, self._assembler.constant(Number(float(value))))

    def node(self, expr: Expr) -> Node:
        """Return the node of an expression, and write its instructions if it is new."""
        if isinstance(expr, Name) and expr.name in self._named:
            node = self._named[expr.name]
            return node if expr.places is None else node.at(thawed(expr.places))
        if not (isinstance(expr, Call) and expr.args):
            moves = isinstance(expr, Name) and expr.name in self._moving_inputs
            return Node(moves, 0, self._assembler.constant(expr))
        if id(expr) not in self._written:
            self._written[id(expr)] = expr, self._call(expr)
        return self._written[id(expr)][1]

    def add_up(
        self, level: int, targets: Ints, factors: Ints, others: Ints, starts: Each, *, moves: bool
    ) -> None:
        """Write sums of products: each of the slots `targets` gets its `factors * others`.

        Each sum begins from the slot in `starts` that goes with its first term.
        """
        order = targets.argsort(kind="stable")
        _, counts = np.unique(targets, return_counts=True)
        ranks = np.arange(len(order)) - np.repeat(edges_of(counts)[:-1], counts)
        # The sums take turns, so that no addition waits for the one before.
        by_rank = ranks.argsort(kind="stable")
        order = order[by_rank]
        so_far = np.where(ranks[by_rank] == 0, spread(starts, len(order))[order], targets[order])
        line = ops.ADD_PRODUCT, targets[order], factors[order], others[order], so_far
        self._levels[moves, level].add(*line)

    def levels(self, *, moves: bool) -> list[NDArray[np.int32]]:
        """Return the instructions of one tape, as an array for each level."""
        return [self._levels[key].array() for key in sorted(self._levels) if key[0] == moves]

    def _call(self, call: Call) -> Node:
        op, args, terms = call
        if op in SPELLED_OUT:
            return self.node(SPELLED_OUT[op](*args))
        if isinstance(terms, Terms):
            sum_of_term = np.repeat(np.arange(len(terms.counts)), terms.counts)
            sums = [sum_of_term[positions.array] for positions in terms.positions]
            pairs = [self._as_product(arg) for arg in args]
            return self._sums(pairs, sums, len(terms.counts)).at(thawed(terms.places))
        if op == "+":
            return self._plus(args)
        if op in ("*", "neg"):
            return self._times(*self._as_product(call))
        nodes = [self.node(arg) for arg in args]
        if op in (">", ">="):
            return self._apply(ops.OPCODES[op.replace(">", "<")], *nodes[::-1])
        if op == "^" and args[1] == Number(2):
            return self._times(nodes[0], nodes[0])
        if op == "if" or len(nodes) == 1:
            return self._apply(ops.OPCODES[op], *nodes)
        result = nodes[0]
        for node in nodes[1:]:
            result = self._apply(ops.OPCODES[op], result, node)
        return result

    def _as_product(self, expr: Expr) -> tuple[Node, Node]:
        """Return two nodes whose product is an expression. Its steady factors are taken first."""
        factors = []
        waiting = [expr]
        while waiting:
            part = waiting.pop()
            if isinstance(part, Call) and part.op in ("*", "neg"):
                waiting += part.args[::-1]
                if part.op == "neg":
                    factors.append(self.number(-1))
            else:
                factors.append(self.node(part))
        *leading, last = sorted(factors, key=lambda factor: factor.moves)
        product = self.one
        for factor in leading:
            product = self._times(product, factor)
        return product, last

    def _times(self, a: Node, b: Node) -> Node:
        return b if a is self.one else self._apply(ops.MULTIPLY, a, b)

    def _plus(self, args: Sequence[Expr]) -> Node:
        """Write a sum of a few families, or of any number of single terms."""
        pairs = [self._as_product(arg) for arg in args if arg != ZERO or len(args) == 1]
        if len(pairs) > _MOST_CHAINED:
            size = _size_of([node for pair in pairs for node in pair])
            total = self._sums(pairs, [np.arange(size or 1)] * len(pairs), size or 1)
            return total if size else total.at(0)
        pairs.sort(key=lambda pair: (pair[1].moves, pair[0] is not self.one))
        total = self._times(*pairs[0]) if pairs else self._zero
        for pair in pairs[1:]:
            total = self._apply(ops.ADD_PRODUCT, *pair, total)
        return total

    def _sums(self, pairs: Sequence[tuple[Node, Node]], sums: Sequence[Ints], count: int) -> Node:
        """Write `count` sums. `sums` says which of them each element of each product joins."""
        nodes = [node for pair in pairs for node in pair]
        moves, level = _above(nodes)
        slots = self._assembler.allocate(count)
        factors, others = (
            np.concatenate(
                [
                    spread(pair[side].slots, len(joined))
                    for pair, joined in zip(pairs, sums, strict=True)
                ]
            )
            for side in range(2)
        )
        targets = slots[np.concatenate(sums)]
        self.add_up(level, targets, factors, others, self._zero.slots, moves=moves)
        return Node(moves, level, slots)

    def _apply(self, op: int, *operands: Node) -> Node:
        """Write one operation, unless it is a single one that has been written before."""
        size = _size_of(operands)
        slots = [*(operand.slots for operand in operands), self.one.slots, self.one.slots][:3]
        key = (op, *slots) if size is None else None
        if key in self._single:
            return self._single[key]
        node = Node(*_above(operands), self._assembler.allocate(size))
        self._levels[node.moves, node.level].add(op, node.slots, *slots)
        if key:
            self._single[key] = node
        return node


def _above(operands: Sequence[Node]) -> tuple[bool, int]:
    """Return whether a result of these operands moves, and its level."""
    moves, level = max((operand.moves, operand.level) for operand in operands)
    return moves, level + 1


def _size_of(nodes: Sequence[Node]) -> int | None:
    return next((len(node.slots) for node in nodes if isinstance(node.slots, np.ndarray)), None)
