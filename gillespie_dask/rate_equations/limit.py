"""What a model's formulas mean once counts are real numbers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.expressions.evaluate import VECTORISED, Operations
from gillespie_dask.expressions.pairs import Offset, guard_of, offset_of
from gillespie_dask.expressions.trees import (
    COMPARISONS,
    ONE,
    SUM,
    ZERO,
    Call,
    Expr,
    Name,
    Number,
    names_in,
    nodes,
    rewrite,
)
from gillespie_dask.expressions.vectors import thawed
from gillespie_dask.model.network.elementwise import select
from gillespie_dask.model.network.network import dependency_order, reachable, readers
from gillespie_dask.problem.prepare.problem import Problem, hidden_name

# In a rate, a condition on counts turns over this share of what it compares. A solver could not
# follow a state that a sharp switch holds at its threshold.
RAMP_WIDTH = 1e-6
_RAMP, _BLEND, _GRADE = "ramp", "blend", "grade"
_LOGIC = ("and", "or", "not", "if")


def _ramp(gap: Any, width: Any) -> Any:
    return np.where(gap > 0, np.minimum(gap / width, 1.0), 0.0)


def _blend(share: Any, yes: Any, no: Any) -> Any:
    """A branch may be undefined where it is not taken."""
    mixed = no + share * (yes - no)
    mixed = np.where(np.isfinite(mixed), mixed, np.where(np.isfinite(yes), yes, no))
    return np.where(share == 1, yes, np.where(share == 0, no, mixed))


OPERATIONS: Operations = {
    **VECTORISED,
    **{name: distribution.mean for name, distribution in DISTRIBUTIONS.items()},
    "^": np.power,
    "if": lambda condition, yes, no: np.where(condition != 0, yes, no),
    _RAMP: _ramp,
    _BLEND: _blend,
    _GRADE: np.positive,  # marks a condition that may hold in part
}


def needed(exprs: Iterable[Expr], definitions: Mapping[str, Expr]) -> dict[str, Expr]:
    """The definitions that the expressions read, each after those that it reads."""
    names = reachable({name for expr in exprs for name in names_in(expr)}, definitions)
    reads = {name: names_in(definitions[name]) for name in sorted(names) if name in definitions}
    return {name: definitions[name] for name in dependency_order(reads)}


class Limit:
    """Rewrites formulas for the limit of large counts.

    In rates, conditions on counts are `graded`: they go from 0 to 1 over a narrow ramp. In
    triggers, in what events set and in what is recorded they stay `sharp`.
    """

    def __init__(self, problem: Problem) -> None:
        self._species = problem.species
        formulas = problem.definitions | problem.switches
        formulas |= {d.target: Call(d.distribution, d.arguments) for d in problem.draws}
        formulas = needed(map(Name, formulas), formulas)
        self._moving = readers(self._species, formulas)
        # These stay parameters, since the times at which they change can be found in advance.
        self.switches = {n: f for n, f in problem.switches.items() if n not in self._moving}
        self.definitions = {n: f for n, f in formulas.items() if n not in self.switches}
        # The names that are sums of counts, and those that are conditions.
        self._counts, self._grades = set(self._species), set[str]()
        for name, formula in self.definitions.items():
            if self._is_count(formula):
                self._counts.add(name)
            if self._is_condition(formula):
                self._grades.add(name)
        # The definitions that may count pairs, as `A * (A - 1)` does.
        pairing = (n for n, f in self.definitions.items() if any(map(offset_of, nodes(f))))
        self._pairing = readers(pairing, self.definitions) & self._moving

    def moves(self, expr: Expr) -> bool:
        return not self._moving.isdisjoint(names_in(expr))

    def sharp(self, exprs: Iterable[Expr]) -> tuple[list[Expr], dict[str, Expr]]:
        """The expressions, and the definitions that they need."""
        return self._read(exprs, self._sharp)

    def graded(self, exprs: Iterable[Expr]) -> tuple[list[Expr], dict[str, Expr]]:
        found, definitions = self._read(exprs, self._graded)
        sizes = {_size_name(n): self._size(f) for n, f in definitions.items() if n in self._moving}
        return found, needed(found, definitions | sizes)

    def with_powers(self, rate: Expr, reactants: Mapping[Name, int]) -> Expr:
        """A rate that no longer counts distinct individuals, nor asks for whole ones."""
        repeats = max(reactants.values(), default=0) > 1

        def takes(offset: Offset, least: int) -> bool:
            is_fixed = not any(map(self.moves, offset.sizes))
            is_plain = repeats or offset.whole == offset.name
            return is_plain and is_fixed and least <= reactants.get(offset.name, 0)

        def replace(node: Expr) -> Expr:
            if repeats and isinstance(node, Name) and node.name in self._pairing:
                return rewrite(self._written_out(node), replace)
            if (guard := guard_of(node)) and takes(guard.offset, guard.least):
                return Call(
                    ">" if guard.is_met else "<=", (guard.offset.whole, _kept(guard.offset))
                )
            if repeats and (offset := offset_of(node)) and takes(offset, offset.molecules + 1):
                return minus(offset.whole, _kept(offset)) if offset.sizes else offset.whole
            return node

        return rewrite(rate, replace)

    def _read(
        self, exprs: Iterable[Expr], replace: Callable[[Expr], Expr]
    ) -> tuple[list[Expr], dict[str, Expr]]:
        exprs = list(exprs)
        definitions = {n: rewrite(f, replace) for n, f in needed(exprs, self.definitions).items()}
        return [rewrite(expr, replace) for expr in exprs], definitions

    def _written_out(self, name: Name) -> Expr:
        formula = self.definitions[name.name]
        return formula if name.places is None else select(formula, thawed(name.places))

    def _is_count(self, expr: Expr) -> bool:
        if isinstance(expr, Call) and expr.op in ("+", "neg", SUM):
            moving = list(filter(self.moves, expr.args))
            return bool(moving) and all(map(self._is_count, moving))
        return isinstance(expr, Name) and expr.name in self._counts

    def _is_condition(self, expr: Expr) -> bool:
        if isinstance(expr, Call):
            return expr.op in (*COMPARISONS, "and", "or", "not", _GRADE)
        return isinstance(expr, Name) and expr.name in self._grades

    def _sharp(self, node: Expr) -> Expr:
        """A decay never reaches 0, and a curve is at 100 for no time, unless they are rounded."""
        if not isinstance(node, Call):
            return node
        if node.op == "if":
            return Call("if", (self._whole(node.args[0]), *node.args[1:]))
        if node.op in ("==", "!=", *_LOGIC) or (node.op in COMPARISONS and ZERO in node.args):
            return Call(node.op, tuple(map(self._whole, node.args)))
        return node

    def _whole(self, expr: Expr) -> Expr:
        """With each count that it is proportional to rounded."""
        if self._is_count(expr):
            return Call("round", (expr,))
        match expr:
            case Name(name) if name in self._moving:
                formula = self._written_out(expr)
                whole = self._whole(formula)
                return expr if whole == formula else rewrite(whole, self._sharp)
            case Call("*", factors):
                return Call("*", tuple(map(self._whole, factors)))
            case Call("/", (above, below)):
                return Call("/", (self._whole(above), below))
        return expr

    def _graded(self, node: Expr) -> Expr:
        if not (isinstance(node, Call) and node.op in (*COMPARISONS, *_LOGIC)):
            return node
        if node.op == "if":
            condition, *branches = node.args
            is_graded = self.moves(condition)
            return Call(_BLEND, (self._grade(condition), *branches)) if is_graded else node
        if not self.moves(node):
            return node
        if node.op in COMPARISONS:
            return Call(_GRADE, (self._compare(node.op, *node.args),))
        grades = tuple(map(self._grade, node.args))
        if node.op == "and":
            return Call(_GRADE, (Call("*", grades),))
        neither = Call("*", tuple(map(_opposite, grades)))
        return Call(_GRADE, (_opposite(neither) if node.op == "or" else neither,))

    def _grade(self, expr: Expr) -> Expr:
        return expr if self._is_condition(expr) else self._graded(Call("!=", (expr, ZERO)))

    def _compare(self, op: str, a: Expr, b: Expr) -> Expr:
        """The ramp lies to one side, so that equal sides give exactly 0 or 1."""
        width = Call("*", (Number(RAMP_WIDTH), Call("+", (self._size(a), self._size(b)))))
        above, below = (Call(_RAMP, (minus(x, y), width)) for x, y in ((a, b), (b, a)))
        strict = {">": above, "<": below, "!=": Call("+", (above, below))}
        negated = {"<=": ">", ">=": "<", "==": "!="}
        return strict[op] if op in strict else _opposite(strict[negated[op]])

    def _size(self, expr: Expr) -> Expr:
        """Its value if no terms cancelled, and each count were one greater."""
        match expr:
            case Name(name) if name in self._species:
                return Call("+", (expr, ONE))
            case Name(name, places) if name in self._moving:
                return Name(_size_name(name), places)
            case Call("neg", (inner,)):
                return self._size(inner)
            case Call("/", (above, below)):
                return Call("/", (self._size(above), Call("abs", (below,))))
            case Call(op, args, data) if op in ("+", "*", SUM):
                return Call(op, tuple(map(self._size, args)), data)
        return Call("abs", (expr,))


def _kept(offset: Offset) -> Expr:
    """The 1 in `A / size - 1` is `size` individuals, and so stays if that is more than one."""
    if not offset.sizes:
        return ZERO
    size = Call("*", offset.sizes) if len(offset.sizes) > 1 else offset.sizes[0]
    return Call("*", (Call(">", (size, ONE)), offset.taken))


def _size_name(name: str) -> str:
    return hidden_name("magnitude", name)


def minus(a: Expr, b: Expr) -> Expr:
    return Call("+", (a, Call("neg", (b,))))


def _opposite(grade: Expr) -> Expr:
    return minus(ONE, grade)
