"""Expressions as a few NumPy calls on one array of values, and their sparse derivatives.

Each element of each node has a *slot* in that array. Nodes with the same operation and the same
height are one call, so neither a large family nor a long list of reactions costs time in Python.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gillespie_dask.expressions.trees import SUM, TIME, Call, Expr, Name, Terms, plain_numbers
from gillespie_dask.expressions.vectors import joined, thawed
from gillespie_dask.model.network.elementwise import LONG_SUM
from gillespie_dask.problem.prepare.clock import JUMPING
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.rate_equations.limit import OPERATIONS
from gillespie_dask.typedefs import Floats, Ints

_NUDGE = 1e-7  # of an argument, for the slope of one operation


class _Node(NamedTuple):
    """Where the values of one node of an expression lie."""

    moves: bool  # whether it depends on the counts or the time
    height: int  # in the tree, above the inputs
    slots: Ints  # one for each element, or one for all


class _Operation(NamedTuple):
    """One NumPy call, with the slots of its results and of its arguments."""

    op: str
    out: Ints
    args: Sequence[Ints]  # of a sum: its terms, and the place in `out` that each is added to


class Tape:
    """Evaluates a list of expressions. Its *outputs* are all their elements, in order.

    The first slots are the inputs: the counts, the parameters and the time.
    """

    def __init__(
        self,
        problem: Problem,
        exprs: Sequence[Expr],
        definitions: Mapping[str, Expr],
        sizes: Sequence[int | None],
        given: Sequence[str] = (),
    ) -> None:
        """Lay out the slots and the operations.

        `sizes` has the number of elements of each expression, or None for a scalar. `given` names
        further inputs, whose values are passed to each call.
        """
        self._problem = problem
        self._species_count = problem.species.count
        self._time_slot = self._species_count + problem.parameters.count
        self._length = self._time_slot
        self._named = {name: _Node(True, 0, self._new_slots(1)) for name in (TIME.name, *given)}
        self._numbers: list[tuple[Ints, Any]] = []
        self._seen: dict[int, _Node] = {}  # by identity, since a branch may be shared
        self._groups: dict[tuple[bool, int, str], list[_Operation]] = defaultdict(list)
        for name, formula in definitions.items():
            self._named[name] = self._node(formula)
        pairs = zip(exprs, sizes, strict=True)
        self.outputs = joined([_spread(self._node(expr).slots, size or 1) for expr, size in pairs])
        self.values = np.zeros(self._length)
        for slots, numbers in self._numbers:
            self.values[slots] = numbers
        operations = [(key[0], _merged(self._groups[key])) for key in sorted(self._groups)]
        self._steady = [operation for moves, operation in operations if not moves]
        self._moving = [operation for moves, operation in operations if moves]
        del self._seen, self._groups, self._numbers

    def load(self, parameters: Floats) -> None:
        """Take new parameters, and evaluate all that depends on them alone."""
        self.values[self._species_count : self._time_slot] = parameters
        self._run(self._steady)

    def __call__(self, time: float, state: Floats, given: Sequence[float] = ()) -> Floats:
        """Return the outputs. A count that a solver left below 0 reads as 0."""
        np.maximum(state[: self._species_count], 0.0, out=self.values[: self._species_count])
        self.values[self._time_slot : self._time_slot + 1 + len(given)] = time, *given
        self._run(self._moving)
        return self.values[self.outputs]

    def slopes(self, weights: Any, *, long_sums: bool) -> Any:
        """Return the derivative of `weights @ outputs` by the counts, as of the last call.

        A total that every node reads would make it dense, so a long sum counts as constant unless
        `long_sums` is set.
        """
        partials = [
            partial
            for operation in self._moving
            for partial in self._partials(operation, long_sums)
        ]
        partials_matrix = sparse.csr_array((self._length,) * 2)
        if partials:
            rows, columns, slopes = map(np.concatenate, zip(*partials, strict=True))
            kept = np.isfinite(slopes) & (slopes != 0)
            partials_matrix = sparse.csr_array(
                (slopes[kept], (rows[kept], columns[kept])), partials_matrix.shape
            )
        count = len(self.outputs)
        picks = np.ones(count), self.outputs, np.arange(count + 1)
        layer = sparse.csr_array(weights @ sparse.csr_array(picks, (count, self._length)))
        total = layer
        while layer.nnz:  # the chain rule, a layer of the trees at a time
            layer = layer @ partials_matrix
            total = total + layer
        return total[:, : self._species_count]

    def greatest_label(self, inputs: Ints, labels: Any) -> Floats:
        """Return for each output the greatest label among the `inputs` that it reads, or -inf."""
        greatest = np.full(self._length, -np.inf)
        np.maximum.at(greatest, inputs, labels)
        for op, out, args in (*self._steady, *self._moving):
            if op == SUM:
                np.maximum.at(greatest, out[args[1]], greatest[args[0]])
            else:
                greatest[out] = np.max([greatest[arg] for arg in args], axis=0)
        return greatest[self.outputs]

    def _run(self, operations: Sequence[_Operation]) -> None:
        values = self.values
        for op, out, args in operations:
            if op == SUM:
                values[out] = np.bincount(args[1], values[args[0]], len(out))
            else:
                values[out] = OPERATIONS[op](*[values[arg] for arg in args])

    def _partials(
        self, operation: _Operation, long_sums: bool
    ) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield the slots of results, those of an argument, and the derivatives between them."""
        op, out, args = operation
        if op == SUM:
            is_kept = long_sums | (np.bincount(args[1])[args[1]] < LONG_SUM)
            yield out[args[1]], args[0], is_kept.astype(np.float64)
        elif op not in JUMPING:
            values = [self.values[arg] for arg in args]
            result = self.values[out]
            for place, value in enumerate(values):
                nudge = _NUDGE * np.abs(value) + 1e-100
                if len(values) == 1:  # rounding would hide so small a nudge to exp(1e-12)
                    is_lost = abs(OPERATIONS[op](value + nudge) - result) < 1e-12 * abs(result)
                    nudge = np.where(is_lost, nudge + _NUDGE, nudge)
                nudged = [*values[:place], value + nudge, *values[place + 1 :]]
                slope = (OPERATIONS[op](*nudged) - result) / (nudged[place] - value)
                yield out, args[place], slope

    def _new_slots(self, count: int) -> Ints:
        self._length += count
        return np.arange(self._length - count, self._length)

    def _node(self, expr: Expr) -> _Node:
        """Return the node of an expression, and schedule its operations if it is new."""
        if isinstance(expr, Name):
            node = self._named.get(expr.name) or self._input(expr.name)
            return node if expr.places is None else _picked(node, thawed(expr.places))
        if id(expr) not in self._seen:
            numbers = plain_numbers(expr)
            if numbers is None:
                assert isinstance(expr, Call)
                self._seen[id(expr)] = self._call(expr, [*map(self._node, expr.args)])
            else:
                slots = self._new_slots(np.size(numbers))
                self._numbers.append((slots, numbers))
                self._seen[id(expr)] = _Node(False, 0, slots)
        return self._seen[id(expr)]

    def _input(self, name: str) -> _Node:
        slots = np.atleast_1d(input_slots(self._problem, Name(name)))
        self._named[name] = _Node(name in self._problem.species, 0, slots)
        return self._named[name]

    def _call(self, call: Call, args: list[_Node]) -> _Node:
        terms = call.data
        if isinstance(terms, Terms):
            count = len(terms.counts)
            sums = np.repeat(np.arange(count), terms.counts)
            parts = [sums[positions.array] for positions in terms.positions]
            return _picked(self._sum(args, parts, count), thawed(terms.places))
        if call.op == "+":
            count = max(len(arg.slots) for arg in args)
            return self._sum(args, [np.arange(count)] * len(args), count)
        if call.op not in ("*", "and", "or", "min", "max"):
            return self._apply(call.op, args)
        while len(args) > 1:  # steady ones first, so that their product is worked out once
            args.sort(key=lambda arg: (arg.moves, arg.height))
            args = [*args[2:], self._apply(call.op, args[:2])]
        return args[0]

    def _sum(self, args: Sequence[_Node], sums: Sequence[Ints], count: int) -> _Node:
        """Schedule `count` sums. `sums` says which of them each element of each argument joins."""
        terms = [_spread(arg.slots, len(places)) for arg, places in zip(args, sums, strict=True)]
        operation = _Operation(SUM, self._new_slots(count), [joined(terms), joined([*sums])])
        return self._schedule(operation, args)

    def _apply(self, op: str, args: Sequence[_Node]) -> _Node:
        count = max(len(arg.slots) for arg in args)
        arg_slots = [_spread(arg.slots, count) for arg in args]
        return self._schedule(_Operation(op, self._new_slots(count), arg_slots), args)

    def _schedule(self, operation: _Operation, args: Sequence[_Node]) -> _Node:
        moves, height = max((arg.moves, arg.height) for arg in args)
        self._groups[moves, height + 1, operation.op].append(operation)
        return _Node(moves, height + 1, operation.out)


def input_slots(problem: Problem, name: Name) -> Any:
    """Return the slots that a species or a parameter has in every tape."""
    if name.name in problem.species:
        return problem.species.of(name)
    return problem.species.count + problem.parameters.of(name)


def _picked(node: _Node, places: Any) -> _Node:
    return node if len(node.slots) == 1 else node._replace(slots=np.atleast_1d(node.slots[places]))


def _spread(slots: Ints, count: int) -> Ints:
    return slots if len(slots) == count else slots.repeat(count)


def _merged(operations: Sequence[_Operation]) -> _Operation:
    """Join operations of one kind into a single NumPy call."""
    args = [
        joined([*slots])
        for slots in zip(*(operation.args for operation in operations), strict=True)
    ]
    if operations[0].op == SUM:
        firsts = np.cumsum([0, *(len(operation.out) for operation in operations[:-1])])
        args[1] += np.repeat(firsts, [len(operation.args[1]) for operation in operations])
    return _Operation(operations[0].op, joined([operation.out for operation in operations]), args)
