"""The indices of a reference to the places of the elements that it names."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.expressions.parser import (
    Index,
    Loop,
    Operation,
    Reference,
    Summation,
    Syntax,
    children,
)
from gillespie_dask.expressions.trees import ZERO, Number
from gillespie_dask.expressions.vectors import Each
from gillespie_dask.model.expansion.scopes import AMBIGUOUS, ELEMENT, NamedDraw, Scope, common
from gillespie_dask.model.network.axes import Axes


class OffAxisError(ModelError):
    """A shifted index has left its axis, which is harmless where a condition rules that out."""


def position(axes: Axes, scope: Scope, axis: str, index: Index) -> Each:
    if index.formula is not None:
        raise ModelError(
            f"the index {brief(index.text)} is an expression, which can pick a value to read but "
            f"not what is changed; write a label, or a variable with a whole number to shift it by"
        )
    if not index.quoted and index.text in scope.indices:
        source, positions = scope.indices[index.text]
        if source == axis:
            return _shifted(axes, axis, positions, index) if index.shift else positions
        if source == AMBIGUOUS:
            raise ModelError(
                f"{index.text} stands for two copies of axis {axis!r}; "
                f"name them, as in [a in {axis}, b in {axis}]"
            )
        raise ModelError(f"{index.text} runs over axis {source!r}, not over axis {axis!r}")
    if not index.quoted and index.text in axes.labels:
        raise ModelError(
            f"axis {index.text!r} is not declared here: add it to the key, "
            f"sum over it or pin a label"
        )
    if index.shift:
        raise ModelError(f"only an index variable can be shifted; {brief(index.text)} is none")
    return axes.positions[axis][axes.check_label(axis, index.text)]


def _shifted(axes: Axes, axis: str, positions: Each, index: Index) -> Each:
    labels, shifted = len(axes.labels[axis]), positions + index.shift
    if common((shifted >= 0) & (shifted < labels)):
        return shifted
    variable, size, first = index.text, abs(index.shift), np.ravel(positions)[0]
    sign, guard = ("+", f"< {labels - size}") if index.shift > 0 else ("-", f">= {size}")
    raise OffAxisError(
        f"the index {variable} {sign} {size} leaves axis {axis!r} at {variable} = {first}; "
        f"rule that out with 'if {variable} {guard}', in the key or in the expression"
    )


def as_choice(axes: Axes, reference: Reference, place: int, formula: Syntax) -> Syntax:
    """Return conditions that pick the element whose position along one axis a formula gives.

    They halve the axis, so that they nest only a little. Off the axis the value is NaN.
    """
    _check_rank(reference, axes.arrays[reference.name])
    labels = axes.labels[axes.arrays[reference.name][place]]

    def among(first: int, end: int) -> Syntax:
        if end - first == 1:
            indices = list(reference.indices)
            indices[place] = Index(str(labels[first]), quoted=True)
            return reference._replace(indices=tuple(indices))
        middle = (first + end) // 2
        is_early = Operation("<", (formula, Number(float(middle))))
        return Operation("if", (is_early, among(first, middle), among(middle, end)))

    on_axis = (
        Operation("<=", (ZERO, formula)),
        Operation("<", (formula, Number(float(len(labels))))),
        Operation("==", (formula, Operation("floor", (formula,)))),
    )
    undefined = Operation("/", (ZERO, ZERO))
    return Operation("if", (Operation("and", on_axis), among(0, len(labels)), undefined))


def grid_places(axes: Axes, scope: Scope, reference: Reference) -> Each:
    """The row-major places that a reference to an array names."""
    over, places = axes.arrays[reference.name], None
    _check_rank(reference, over)
    for axis, index in zip(over, reference.indices, strict=True):
        own = position(axes, scope, axis, index)
        places = own if places is None else places * len(axes.labels[axis]) + own
    return places


def draw_places(axes: Axes, scope: Scope, reference: Reference, draw: NamedDraw) -> Each | None:
    """The places that a reference reads in a named draw's array. None if it is a single draw."""
    _check_rank(reference, [loop.axis for loop in draw.loops])
    places: Any = scope.indices.get(ELEMENT, (None, None))[1]
    for loop, index in zip(draw.loops, reference.indices, strict=True):
        own = position(axes, scope, loop.axis, index)
        if loop in draw.own:
            places = own if places is None else places * len(axes.labels[loop.axis]) + own
        elif np.any(own != scope.indices[loop.variable][1]):
            raise ModelError(f"an event reads only its own draw {reference.name}[{loop.variable}]")
    return places


def _check_rank(reference: Reference, over: Iterable[str]) -> None:
    name, over = reference.name, [*over]
    if over and len(reference.indices) != len(over):
        raise ModelError(f"{name} needs one index for each axis: {name}[{', '.join(over)}]")
    if reference.indices and not over:
        raise ModelError(f"{name} has no axes, so it takes no index")


def free_words(node: Syntax, *, indices_only: bool = False) -> Iterator[str]:
    """The words in `node` that could be index variables, and that no sum within it binds."""
    if isinstance(node, Reference):
        yield from (index.text for index in node.indices if not index.quoted)
        yield from () if node.indices or indices_only else [node.name]
    bound = {loop.variable for loop in node.loops} if isinstance(node, Summation) else ()
    for child in children(node):
        yield from (w for w in free_words(child, indices_only=indices_only) if w not in bound)


def free_loops(axes: Axes, node: Syntax, scope: Scope) -> list[Loop]:
    """The axes that stand as indices, and that nothing binds."""
    words = dict.fromkeys(free_words(node, indices_only=True))
    return [Loop(word, word) for word in words if word in axes.labels and word not in scope.indices]
