"""What a model's formulas mean in the limit of large counts, where counts are real numbers.

A condition on counts is read in one of two ways. In a rate it is *graded*: its value, the *grade*,
goes from 0 to 1 over a narrow ramp. In a trigger, in what an event sets and in what is recorded it
stays *sharp*, either 0 or 1. A formula *moves* if it depends on the counts.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.engines.reference.intervals import Interval, enclose
from gillespie_dask.expressions.evaluate import VECTORISED, Operations, evaluate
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
_RAMP = "ramp"
_BLEND = "blend"
_GRADE = "grade"
_LOGIC = ("and", "or", "not", "if")


def _ramp(gap: Any, width: Any) -> Any:
    """Return a grade that rises from 0 to 1 as the gap goes from 0 to `width`."""
    return np.where(gap > 0, np.minimum(gap / width, 1.0), 0.0)


def _blend(share: Any, yes: Any, no: Any) -> Any:
    """Mix the two branches of an `if` by its grade. A branch not taken may be undefined."""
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


def definitions_read_by(exprs: Iterable[Expr], definitions: Mapping[str, Expr]) -> dict[str, Expr]:
    """Return the definitions that the expressions read, each after those that it reads."""
    names = reachable({name for expr in exprs for name in names_in(expr)}, definitions)
    reads = {name: names_in(definitions[name]) for name in sorted(names) if name in definitions}
    return {name: definitions[name] for name in dependency_order(reads)}


class Limit:
    """Rewrites a problem's formulas for the limit of large counts."""

    def __init__(self, problem: Problem) -> None:
        self._species = problem.species
        formulas = problem.definitions | problem.switches
        formulas |= {draw.target: Call(draw.distribution, draw.arguments) for draw in problem.draws}
        formulas = definitions_read_by(map(Name, formulas), formulas)
        self._moving = readers(self._species, formulas)
        # Conditions on time alone stay parameters, since their changes can be found in advance.
        self.switches = {
            name: formula for name, formula in problem.switches.items() if name not in self._moving
        }
        self.definitions = {
            name: formula for name, formula in formulas.items() if name not in self.switches
        }
        self._counts = set(self._species)  # the names that are sums of counts
        self._conditions = set[str]()
        for name, formula in self.definitions.items():
            if self._is_count(formula):
                self._counts.add(name)
            if self._is_condition(formula):
                self._conditions.add(name)
        # The definitions that may count pairs, as `A * (A - 1)` does.
        pairing = [
            name
            for name, formula in self.definitions.items()
            if any(map(offset_of, nodes(formula)))
        ]
        self._pairing = readers(pairing, self.definitions) & self._moving

    def moves(self, expr: Expr) -> bool:
        """Return True if an expression depends on the counts."""
        return not self._moving.isdisjoint(names_in(expr))

    def sharp(self, exprs: Iterable[Expr]) -> tuple[list[Expr], dict[str, Expr]]:
        """Return the expressions with sharp conditions, and the definitions that they read."""
        return self._rewritten(exprs, self._sharp)

    def graded(self, exprs: Iterable[Expr]) -> tuple[list[Expr], dict[str, Expr]]:
        """Return the expressions with graded conditions, and the definitions that they read."""
        graded, definitions = self._rewritten(exprs, self._graded)
        magnitudes = {
            _magnitude_name(name): self._magnitude(formula)
            for name, formula in definitions.items()
            if name in self._moving
        }
        return graded, definitions_read_by(graded, definitions | magnitudes)

    def with_powers(self, rate: Expr, reactants: Mapping[Name, int]) -> Expr:
        """Rewrite a rate so that it neither counts distinct individuals nor asks for whole ones.

        For a reaction that uses up two A, `A * (A - 1)` becomes `A * A`, and a guard such as `A >=
        2` becomes `A > 0`.
        """
        has_repeated_reactant = max(reactants.values(), default=0) > 1

        def is_used_up(offset: Offset, least: int) -> bool:
            """Return True if the reaction itself uses up `least` of the offset's species."""
            is_fixed = not any(map(self.moves, offset.sizes))
            is_plain = has_repeated_reactant or offset.whole == offset.name
            return is_plain and is_fixed and least <= reactants.get(offset.name, 0)

        def replace(node: Expr) -> Expr:
            if has_repeated_reactant and isinstance(node, Name) and node.name in self._pairing:
                return rewrite(self._written_out(node), replace)
            guard = guard_of(node)
            if guard and is_used_up(guard.offset, guard.least):
                op = ">" if guard.is_met else "<="
                return Call(op, (guard.offset.whole, _kept_offset(guard.offset)))
            offset = offset_of(node) if has_repeated_reactant else None
            if offset and is_used_up(offset, offset.molecules + 1):
                return minus(offset.whole, _kept_offset(offset)) if offset.sizes else offset.whole
            return node

        return rewrite(rate, replace)

    def _rewritten(
        self, exprs: Iterable[Expr], replace: Callable[[Expr], Expr]
    ) -> tuple[list[Expr], dict[str, Expr]]:
        exprs = list(exprs)
        definitions = {
            name: rewrite(formula, replace)
            for name, formula in definitions_read_by(exprs, self.definitions).items()
        }
        return [rewrite(expr, replace) for expr in exprs], definitions

    def _written_out(self, name: Name) -> Expr:
        """Return the formula of a definition, for the elements that the name selects."""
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
        return isinstance(expr, Name) and expr.name in self._conditions

    def _sharp(self, node: Expr) -> Expr:
        """Round the counts that a condition tests for equality or for zero.

        Otherwise a decay would never reach 0, and a curve would equal 100 for no time at all.
        """
        if not isinstance(node, Call):
            return node
        if node.op == "if":
            return Call("if", (self._rounded(node.args[0]), *node.args[1:]))
        if node.op in ("==", "!=", *_LOGIC) or (node.op in COMPARISONS and ZERO in node.args):
            return Call(node.op, tuple(map(self._rounded, node.args)))
        return node

    def _rounded(self, expr: Expr) -> Expr:
        """Round each count that an expression is proportional to."""
        if self._is_count(expr):
            return Call("round", (expr,))
        match expr:
            case Name(name) if name in self._moving:
                formula = self._written_out(expr)
                rounded = self._rounded(formula)
                return expr if rounded == formula else rewrite(rounded, self._sharp)
            case Call("*", factors):
                return Call("*", tuple(map(self._rounded, factors)))
            case Call("/", (numerator, denominator)):
                return Call("/", (self._rounded(numerator), denominator))
        return expr

    def _graded(self, node: Expr) -> Expr:
        """Replace a comparison, a logical operation or an `if` on counts with its graded form."""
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
        """Return the grade of an expression that is used as a condition."""
        return expr if self._is_condition(expr) else self._graded(Call("!=", (expr, ZERO)))

    def _compare(self, op: str, a: Expr, b: Expr) -> Expr:
        """Return the grade of a comparison. Its ramp lies to one side, so a tie gives 0 or 1."""
        width = Call("*", (Number(RAMP_WIDTH), Call("+", (self._magnitude(a), self._magnitude(b)))))
        above = Call(_RAMP, (minus(a, b), width))
        below = Call(_RAMP, (minus(b, a), width))
        strict = {">": above, "<": below, "!=": Call("+", (above, below))}
        negated = {"<=": ">", ">=": "<", "==": "!="}
        return strict[op] if op in strict else _opposite(strict[negated[op]])

    def _magnitude(self, expr: Expr) -> Expr:
        """Return an expression's value if no terms cancelled and each count were 1 more."""
        match expr:
            case Name(name) if name in self._species:
                return Call("+", (expr, ONE))
            case Name(name, places) if name in self._moving:
                return Name(_magnitude_name(name), places)
            case Call("neg", (inner,)):
                return self._magnitude(inner)
            case Call("/", (numerator, denominator)):
                return Call("/", (self._magnitude(numerator), Call("abs", (denominator,))))
            case Call(op, args, data) if op in ("+", "*", SUM):
                return Call(op, tuple(map(self._magnitude, args)), data)
        return Call("abs", (expr,))


def _kept_offset(offset: Offset) -> Expr:
    """Return the part of an offset that remains in the limit.

    The 1 in `A / size - 1` is `size` individuals, and so it stays if that is more than one.
    """
    if not offset.sizes:
        return ZERO
    size = Call("*", offset.sizes) if len(offset.sizes) > 1 else offset.sizes[0]
    return Call("*", (Call(">", (size, ONE)), offset.taken))


def _magnitude_name(name: str) -> str:
    return hidden_name("magnitude", name)


def minus(a: Expr, b: Expr) -> Expr:
    """Return the expression `a - b`."""
    return Call("+", (a, Call("neg", (b,))))


def _opposite(grade: Expr) -> Expr:
    return minus(ONE, grade)


def bounds_of(expr: Expr, box: Mapping[str, Interval]) -> Interval:
    """Return the lowest and highest values of an expression.

    `box` bounds each name that it reads, in the shapes that `evaluate` takes. This extends the
    reference engine's interval arithmetic, which takes one element at a time, to whole families.
    """
    if isinstance(expr, Name):
        low, high = (
            evaluate(expr, {expr.name: end}) if np.ndim(end) > 1 else end for end in box[expr.name]
        )
        return low, high
    if not isinstance(expr, Call):
        return enclose(expr, box)
    bounds = {str(place): bounds_of(arg, box) for place, arg in enumerate(expr.args)}
    call = expr._replace(args=tuple(map(Name, bounds)))
    if expr.data is None and expr.op not in DISTRIBUTIONS:
        return enclose(call, bounds)
    # A sum rises with its terms, and the mean of a draw is taken to rise with its arguments.
    lows = {name: low for name, (low, _) in bounds.items()}
    highs = {name: high for name, (_, high) in bounds.items()}
    return evaluate(call, lows, OPERATIONS), evaluate(call, highs, OPERATIONS)
