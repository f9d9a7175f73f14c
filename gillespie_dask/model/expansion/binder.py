"""Binds syntax trees: checks their names, and turns their indices into places in arrays.

The result is an expression tree that serves all the elements in scope at once. Where they need
different trees, as on the two sides of `if p != q`, binding raises `Uneven`, and is done again for
each group.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gillespie_dask.errors import ModelError, brief, suggest
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.parser import (
    LENGTH,
    Index,
    Loop,
    Operation,
    Reference,
    Summation,
    Syntax,
    children,
    first_draw,
    parse_expression,
)
from gillespie_dask.expressions.trees import (
    ONE,
    TIME,
    ZERO,
    Call,
    Expr,
    Name,
    Number,
    has_draws,
    less,
    names_in,
    nodes,
    numbers,
    plain_numbers,
)
from gillespie_dask.expressions.vectors import frozen
from gillespie_dask.model.expansion import sparsity
from gillespie_dask.model.expansion.cells import NUMBER, Cells
from gillespie_dask.model.expansion.indexing import (
    OffAxisError,
    as_choice,
    draw_places,
    free_words,
    from_indices,
    grid_places,
    label_count,
    position,
)
from gillespie_dask.model.expansion.scopes import AMBIGUOUS, ELEMENT, Scope, common, in_families
from gillespie_dask.model.network.axes import Axes, check_count
from gillespie_dask.model.network.elementwise import summed
from gillespie_dask.typedefs import Ints

Reactants: TypeAlias = Mapping[Name, int] | None

MAX_TERMS = 200_000_000
MAX_CHOICE_TERMS = 20_000  # in an index that is an expression, times the labels of its axis
_COST_ALONE = 10  # a term outside a family has a node to itself, and counts as so many

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_SINGLE_ELEMENT = Scope()


class Binder:
    """Resolves text against the `names` that expressions may read: arrays and single values."""

    def __init__(
        self,
        axes: Axes,
        names: Collection[str],
        species: Collection[str] = (),
        *,
        has_old_zeros: bool = False,
    ) -> None:
        """Take the names that can be read, of which the `species` are never negative.

        For `has_old_zeros`, see `Network`.
        """
        self.axes = axes
        self._species = species
        self._has_old_zeros = has_old_zeros
        self.names: Mapping[str, Name] = {name: Name(name) for name in (*names, TIME.name)}
        parse = functools.cache(parse_expression)
        self.parse = parse
        self._first_draw = functools.cache(lambda text: first_draw(parse(text)))
        self._terms = 0

    def expression(
        self,
        value: Any,
        scope: Scope = _SINGLE_ELEMENT,
        reactants: Reactants = None,
        *,
        once: bool = False,
    ) -> Expr:
        """Return the tree of a number, of the text of an expression, or of `Cells` of those.

        `mass_action` needs the `reactants`. An expression may hold a random draw only if it is
        evaluated just `once` for each use, as an initial count is and a propensity is not.
        """
        if isinstance(value, Cells):
            places = scope.indices[ELEMENT][1]
            kind = common(value.kinds[places])
            if kind == NUMBER:
                return numbers(value.numbers[places])
            value = value.texts[kind]
        if isinstance(value, str):
            if not once and (distribution := self._first_draw(value)):
                raise ModelError(
                    f"{distribution}(...) is a random draw, which can only stand in an initial "
                    f"count, a product's number, a delay or what an event sets. For a value that "
                    f"each replicate draws once, use a parameter written {{initial: ...}}"
                )
            return self._bind(self.parse(value), scope, reactants)
        if not isinstance(value, int | float):
            raise ModelError(f"expected a number or an expression, got {brief(value)}")
        return Number(float(value))

    def element(self, reference: Reference, scope: Scope) -> Name | None:
        """Return the `Name` for a reference, or None where a sparse array has no entry.

        The caller must check that the name is declared.
        """
        name, indices = reference
        if name in self.axes.arrays:
            places = self.axes.ranks(name, grid_places(self.axes, scope, reference))
            return Name(name, frozen(places)) if common(places >= 0) else None
        if indices and name in self.names:
            raise ModelError(f"{name} has no axes, so it takes no index")
        if name in self.names:
            return self.names[name]
        element = self.axes.find(name)  # a name in backticks may spell one
        return Name(*element) if element else Name(name)

    def nest(
        self, scope: Scope, loops: Sequence[Loop], body: Syntax | None = None
    ) -> tuple[Scope, Ints, Ints]:
        """Return `scope` with further loops, and each new element's owner and place.

        The owner is its row in `scope`, and the place is row-major along the loops. An element is
        left out if `body` would be zero there, for lack of an entry in a sparse array.
        """
        axes = self.axes
        over = [loop.axis for loop in loops]
        owner_count = scope.size or 1
        count = math.prod(axes.shape(over))
        support = None if body is None else self.support(body, loops, 1)
        if support:
            locate = functools.partial(position, axes, scope)
            rows, places = sparsity.entries(axes, loops, support, owner_count, locate)
        else:
            check_count(owner_count * count, [*(axis for axis, _ in scope.indices.values()), *over])
            rows, places = np.divmod(np.arange(owner_count * count), count)
        return scope.nested(axes, loops, rows, places), rows, places

    def support(self, body: Syntax, loops: Sequence[Loop], least: int) -> list[Reference] | None:
        """Return references to sparse arrays such that `body` is zero where none has an entry.

        Only references with at `least` so many of the loops as indices count. Return None if
        there are no such references.
        """
        sparse = [name for name in self.axes.kept if name in self.names]
        if not sparse:
            return None
        return self.support_among(
            body, lambda reference: sparsity.runs_over(self.axes, reference, loops, least, sparse)
        )

    def support_among(
        self, body: Syntax, is_sparse: Callable[[Reference], bool]
    ) -> list[Reference] | None:
        """Return the `sparsity.support` of `body`, among the references that pass `is_sparse`."""

        def is_signed(part: Syntax) -> bool:
            return not (isinstance(part, Reference) and part.name in self._species)

        if self._has_old_zeros:
            return sparsity.old_support(body, is_sparse)
        return sparsity.support(body, is_sparse, is_signed)

    def unknown(self, name: str) -> ModelError:
        """Return the error for a name that cannot be read, with the nearest one that can."""
        return ModelError(f"unknown name {brief(name)}{suggest(name, self.names)}")

    def spend(self, terms: int) -> None:
        """Count terms towards the limit on the size of a model, and refuse one that is past it."""
        self._terms += terms
        if self._terms > MAX_TERMS:
            raise ModelError(f"the model expands to more than the limit of {MAX_TERMS:,} terms")

    def _bind(self, node: Syntax, scope: Scope, reactants: Reactants) -> Expr:
        self.spend(max(scope.size or 0, _COST_ALONE))
        if isinstance(node, Number):
            return node
        if isinstance(node, Reference):
            return self._reference(node, scope)
        if isinstance(node, Summation):
            return self._sum(self._with_loops(node, scope), scope, reactants)
        if node.op == LENGTH:
            return Number(float(label_count(self.axes, node)))
        if node.op in ("if", "and", "or"):
            return self._condition(node, scope, reactants)
        args = [self._bind(arg, scope, reactants) for arg in node.args]
        if node.op == "mass_action":
            return self._mass_action(args[0], scope, reactants)
        # Conditions on indices, such as `p != q`, are settled here and cost nothing later.
        if node.op in _COMPARISONS:
            left, right = map(plain_numbers, args)
            if left is not None and right is not None:
                return numbers(_COMPARISONS[node.op](left, right))
        return Call(node.op, tuple(args))

    def _condition(self, node: Operation, scope: Scope, reactants: Reactants) -> Expr:
        """Bind an `if`, an `and` or an `or`.

        An operand's shifted index may leave its axis, if the indices alone show that the operand
        does not matter there.
        """
        args: dict[int, Expr] = {}
        off_axis = None
        for place, arg in enumerate(node.args):
            try:
                args[place] = self._bind(arg, scope, reactants)
            except OffAxisError as error:
                off_axis = off_axis or error
        if node.op == "if" and 0 in args and (off_axis or plain_numbers(args[0]) is not None):
            holds = _settled(args[0])
            branch = 1 if holds else 2
            if holds is not None and branch in args:
                return args[branch]
        if off_axis is None:
            return Call(node.op, tuple(args.values()))
        if node.op == "or" and True in map(_settled, args.values()):
            return ONE
        if node.op == "and" and False in map(_settled, args.values()):
            return ZERO
        raise off_axis

    def _reference(self, reference: Reference, scope: Scope) -> Expr:
        """Bind a name: an index variable, a named draw, something declared, or `pi`."""
        axis, positions = scope.indices.get(reference.name, (AMBIGUOUS, None))
        if not reference.indices and axis != AMBIGUOUS:
            return numbers(positions)
        if draw := scope.draws.get(reference.name):
            places = draw_places(self.axes, scope, reference, draw)
            return Name(draw.array, None if places is None else frozen(places))
        if reference.name in self.axes.arrays and reference.name not in self.names:
            raise self.unknown(reference.name)
        for place, over in enumerate(self.axes.arrays.get(reference.name, ())):
            if place < len(reference.indices):
                formula = self._formula(reference.indices[place], over, scope)
                if formula is not None:
                    return self._bind(as_choice(self.axes, reference, place, formula), scope, None)
        name = self.element(reference, scope)
        if name is None or name.name in self.names:
            return name or ZERO
        if name.name == "pi":
            return Number(math.pi)
        raise self.unknown(reference.name)

    def _formula(self, index: Index, axis: str, scope: Scope) -> Syntax | None:
        """Return the expression that an index stands for, unless the indices alone settle it."""
        formula = index.formula
        if formula is None:
            is_plain = index.text in scope.indices or index.text in self.axes.positions[axis]
            if index.quoted or is_plain or index.text not in self.names:
                return None
            formula = Reference(index.text)
            if index.shift:
                formula = Operation("+", (formula, Number(float(index.shift))))
        elif from_indices(self.axes, scope, formula) is not None:
            return None
        if distribution := first_draw(formula):
            raise ModelError(f"an index cannot draw, as {distribution}(...) does; name it first")
        bound = self._bind(formula, scope, None)
        if len(self.axes.labels[axis]) * len(list(nodes(bound))) > MAX_CHOICE_TERMS:
            raise ModelError(
                f"the index {brief(index.text)} is tested against each label of {axis!r}, which "
                f"takes more than the limit of {MAX_CHOICE_TERMS:,} terms; use a table over time"
            )
        return formula

    def _with_loops(self, node: Summation, scope: Scope) -> Summation:
        """Return `sum(X)` as a sum over the axes of X, and any other sum as it is."""
        if node.loops:
            return node
        body = node.body
        over = None
        if isinstance(body, Reference) and not body.indices:
            draw = scope.draws.get(body.name)
            over = [loop.axis for loop in draw.loops] if draw else self.axes.arrays.get(body.name)
        if not over or not isinstance(body, Reference):
            raise ModelError("write a sum as sum(X), for an array X, or as sum(X[a] for a in axis)")
        loops = tuple(Loop(f"`{place}", axis) for place, axis in enumerate(over))
        indices = tuple(Index(loop.variable, False) for loop in loops)
        return Summation(Reference(body.name, indices), loops)

    def _sum(self, node: Summation, scope: Scope, reactants: Reactants) -> Expr:
        if first_draw(node.body) or _uses_reactants(node.body):
            return self._written_out(node, scope, reactants)
        distinct, places = self._distinct(node, scope)
        inner, owners, _ = self.nest(distinct, node.loops, node.body)
        parts = in_families(inner, lambda group: self._bind(node.body, group, None))
        return summed(parts, np.bincount(owners, minlength=distinct.size or 1), places)

    def _distinct(self, node: Summation, scope: Scope) -> tuple[Scope, Ints]:
        """Return a scope with one element for each distinct sum, and each element's sum in it."""
        keys = np.zeros(scope.size or 1, np.int64)
        used = {word: scope.indices[word] for word in free_words(node) if word in scope.indices}
        reads_draws = _reads_any(node, scope.draws)
        if reads_draws and ELEMENT in scope.indices:  # each element of an event makes its own
            keys += scope.indices[ELEMENT][1]
        for axis, positions in used.values():
            if axis != AMBIGUOUS:
                keys = keys * len(self.axes.labels[axis]) + positions
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        needed = scope if reads_draws else Scope(scope.size, used)
        return needed.select(firsts), places

    def _written_out(self, node: Summation, scope: Scope, reactants: Reactants) -> Expr:
        """Bind a sum term by term, since draws and `mass_action` belong to one element alone."""
        shape = self.axes.shape([loop.axis for loop in node.loops])
        self.spend(math.prod(shape) * _COST_ALONE**2)
        terms = []
        for place in itertools.product(*map(range, shape)):
            indices = dict(scope.indices)
            for loop, along in zip(node.loops, place, strict=True):
                indices[loop.variable] = (loop.axis, along)
            inner = scope._replace(indices=indices)
            terms.append(self._bind(node.body, inner, reactants))
        return Call("+", tuple(terms)) if len(terms) > 1 else terms[0]

    def _mass_action(self, rate: Expr, scope: Scope, reactants: Reactants) -> Expr:
        if reactants is None:
            raise ModelError("mass_action can only stand in the propensity of a reaction")
        self.spend(max(scope.size or 0, _COST_ALONE) * sum(reactants.values()))
        factors = [rate]
        for name, count in reactants.items():
            factors += (less(name, taken) for taken in range(count))
        return Call("*", tuple(factors)) if len(factors) > 1 else rate


def _reads_any(node: Syntax, names: Collection[str]) -> bool:
    if isinstance(node, Reference) and node.name in names:
        return True
    return any(_reads_any(child, names) for child in children(node))


def _uses_reactants(node: Syntax) -> bool:
    if isinstance(node, Operation):
        return node.op == "mass_action" or any(map(_uses_reactants, node.args))
    return isinstance(node, Summation) and _uses_reactants(node.body)


def _settled(condition: Expr) -> bool | None:
    """Return whether a condition holds, or None if that depends on a name or a draw."""
    if names_in(condition) or has_draws(condition):
        return None
    with np.errstate(all="ignore"):
        holds = np.ravel(evaluate(condition, {}) != 0)
    return bool(common(holds))
