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
    moves: bool  # with the counts or the time
    height: int
    slots: Ints  # one for each element, or one for all


class _Step(NamedTuple):
    op: str
    out: Ints
    args: Sequence[Ints]  # of a sum: its terms, and the place in `out` that each is added to


class Tape:
    """The first slots are the inputs: the counts, the parameters and the time."""

    def __init__(
        self,
        problem: Problem,
        exprs: Sequence[Expr],
        definitions: Mapping[str, Expr],
        sizes: Sequence[int | None],
        given: Sequence[str] = (),
    ) -> None:
        """`sizes` are those of the expressions. `given` names further inputs that move."""
        self._problem, self._counts = problem, problem.species.count
        self._time = self._counts + problem.parameters.count
        self._length = self._time
        self._named = {name: _Node(True, 0, self._claim(1)) for name in (TIME.name, *given)}
        self._numbers: list[tuple[Ints, Any]] = []
        self._seen: dict[int, _Node] = {}  # by identity, since a branch may be shared
        self._groups: dict[tuple[bool, int, str], list[_Step]] = defaultdict(list)
        for name, formula in definitions.items():
            self._named[name] = self._node(formula)
        pairs = zip(exprs, sizes, strict=True)
        self.outputs = joined([_spread(self._node(e).slots, size or 1) for e, size in pairs])
        self.values = np.zeros(self._length)
        for slots, numbers in self._numbers:
            self.values[slots] = numbers
        steps = [(key[0], _merged(self._groups[key])) for key in sorted(self._groups)]
        self._steady = [step for moves, step in steps if not moves]
        self._moving = [step for moves, step in steps if moves]
        del self._seen, self._groups, self._numbers

    def load(self, parameters: Floats) -> None:
        """Work out all that depends on them alone."""
        self.values[self._counts : self._time] = parameters
        self._run(self._steady)

    def __call__(self, time: float, state: Floats, given: Sequence[float] = ()) -> Floats:
        """The elements of all the expressions. A count that a solver left below 0 reads as 0."""
        np.maximum(state[: self._counts], 0.0, out=self.values[: self._counts])
        self.values[self._time : self._time + 1 + len(given)] = time, *given
        self._run(self._moving)
        return self.values[self.outputs]

    def slopes(self, weights: Any, *, long_sums: bool) -> Any:
        """The derivative of `weights @ outputs` by the counts, at the last call.

        A total that every node reads would make it dense, so `long_sums` can count as constant.
        """
        links = [link for step in self._moving for link in self._links(step, long_sums)]
        local = sparse.csr_array((self._length,) * 2)
        if links:
            rows, columns, slopes = map(np.concatenate, zip(*links, strict=True))
            kept = np.isfinite(slopes) & (slopes != 0)
            local = sparse.csr_array((slopes[kept], (rows[kept], columns[kept])), local.shape)
        count = len(self.outputs)
        picks = np.ones(count), self.outputs, np.arange(count + 1)
        front = sparse.csr_array(weights @ sparse.csr_array(picks, (count, self._length)))
        total = front
        while front.nnz:  # the chain rule, a layer of the trees at a time
            front = front @ local
            total = total + front
        return total[:, : self._counts]

    def greatest(self, inputs: Ints, labels: Any) -> Floats:
        """For each output, the greatest label among these inputs that it reads; else -inf."""
        found = np.full(self._length, -np.inf)
        np.maximum.at(found, inputs, labels)
        for op, out, args in (*self._steady, *self._moving):
            if op == SUM:
                np.maximum.at(found, out[args[1]], found[args[0]])
            else:
                found[out] = np.max([found[arg] for arg in args], axis=0)
        return found[self.outputs]

    def _run(self, steps: Sequence[_Step]) -> None:
        values = self.values
        for op, out, args in steps:
            if op == SUM:
                values[out] = np.bincount(args[1], values[args[0]], len(out))
            else:
                values[out] = OPERATIONS[op](*[values[arg] for arg in args])

    def _links(self, step: _Step, long_sums: bool) -> Iterator[tuple[Ints, Ints, Floats]]:
        """The slope of each result by each of its arguments."""
        op, out, args = step
        if op == SUM:
            is_kept = long_sums | (np.bincount(args[1])[args[1]] < LONG_SUM)
            yield out[args[1]], args[0], is_kept.astype(np.float64)
        elif op not in JUMPING:
            values, result = [self.values[arg] for arg in args], self.values[out]
            for place, value in enumerate(values):
                nudge = _NUDGE * np.abs(value) + 1e-100
                if len(values) == 1:  # rounding would hide so small a nudge to exp(1e-12)
                    is_lost = abs(OPERATIONS[op](value + nudge) - result) < 1e-12 * abs(result)
                    nudge = np.where(is_lost, nudge + _NUDGE, nudge)
                nudged = [*values[:place], value + nudge, *values[place + 1 :]]
                slope = (OPERATIONS[op](*nudged) - result) / (nudged[place] - value)
                yield out, args[place], slope

    def _claim(self, count: int) -> Ints:
        self._length += count
        return np.arange(self._length - count, self._length)

    def _node(self, expr: Expr) -> _Node:
        if isinstance(expr, Name):
            node = self._named.get(expr.name) or self._input(expr.name)
            return node if expr.places is None else _picked(node, thawed(expr.places))
        if id(expr) not in self._seen:
            if (numbers := plain_numbers(expr)) is None:
                assert isinstance(expr, Call)
                self._seen[id(expr)] = self._call(expr, [*map(self._node, expr.args)])
            else:
                self._numbers.append((self._claim(np.size(numbers)), numbers))
                self._seen[id(expr)] = _Node(False, 0, self._numbers[-1][0])
        return self._seen[id(expr)]

    def _input(self, name: str) -> _Node:
        slots = np.atleast_1d(input_slots(self._problem, Name(name)))
        self._named[name] = _Node(name in self._problem.species, 0, slots)
        return self._named[name]

    def _call(self, call: Call, args: list[_Node]) -> _Node:
        if isinstance(terms := call.data, Terms):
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
            args.sort(key=lambda arg: arg[:2])
            args = [*args[2:], self._apply(call.op, args[:2])]
        return args[0]

    def _sum(self, args: Sequence[_Node], sums: Sequence[Ints], count: int) -> _Node:
        terms = [_spread(arg.slots, len(own)) for arg, own in zip(args, sums, strict=True)]
        return self._add(_Step(SUM, self._claim(count), [joined(terms), joined([*sums])]), args)

    def _apply(self, op: str, args: Sequence[_Node]) -> _Node:
        count = max(len(arg.slots) for arg in args)
        return self._add(
            _Step(op, self._claim(count), [_spread(a.slots, count) for a in args]), args
        )

    def _add(self, step: _Step, args: Sequence[_Node]) -> _Node:
        moves, height = max(arg[:2] for arg in args)
        self._groups[moves, height + 1, step.op].append(step)
        return _Node(moves, height + 1, step.out)


def input_slots(problem: Problem, name: Name) -> Any:
    if name.name in problem.species:
        return problem.species.of(name)
    return problem.species.count + problem.parameters.of(name)


def _picked(node: _Node, places: Any) -> _Node:
    return node if len(node.slots) == 1 else node._replace(slots=np.atleast_1d(node.slots[places]))


def _spread(slots: Ints, count: int) -> Ints:
    return slots if len(slots) == count else slots.repeat(count)


def _merged(steps: Sequence[_Step]) -> _Step:
    args = [joined([*own]) for own in zip(*(step.args for step in steps), strict=True)]
    if steps[0].op == SUM:
        firsts = np.cumsum([0, *(len(step.out) for step in steps[:-1])])
        args[1] += np.repeat(firsts, [len(step.args[1]) for step in steps])
    return _Step(steps[0].op, joined([step.out for step in steps]), args)
