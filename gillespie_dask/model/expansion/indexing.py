"""Turns the indices of a reference, as in `S[age, p + 1]`, into the places that it names."""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.expressions.evaluate import VECTORISED, evaluate
from gillespie_dask.expressions.parser import (
    LENGTH,
    Index,
    Loop,
    Operation,
    Reference,
    Summation,
    Syntax,
    children,
)
from gillespie_dask.expressions.trees import ZERO, Call, Name, Number
from gillespie_dask.expressions.vectors import Each
from gillespie_dask.model.expansion.scopes import AMBIGUOUS, ELEMENT, NamedDraw, Scope, common
from gillespie_dask.model.network.axes import Axes


class OffAxisError(ModelError):
    """A shifted index has left its axis, which is harmless where a condition rules that out."""


def position(axes: Axes, scope: Scope, axis: str, index: Index) -> Each:
    """Return the position along an axis that an index gives, for each element in scope."""
    if index.formula is not None:
        return _computed_position(axes, scope, axis, index, index.formula)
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


def label_count(axes: Axes, call: Operation) -> int:
    """Return the value of `len(axis)`."""
    axis = cast(Reference, call.args[0]).name
    return axes.shape([axis])[0]


def from_indices(axes: Axes, scope: Scope, formula: Syntax) -> Any:
    """Return the value of a formula of index variables and axes' lengths, or None for any other."""
    if isinstance(formula, Number):
        return np.float64(formula.value)
    if isinstance(formula, Reference):
        axis, positions = scope.indices.get(formula.name, (AMBIGUOUS, None))
        return None if formula.indices or axis == AMBIGUOUS else np.float64(positions)
    if isinstance(formula, Summation) or formula.op not in (*VECTORISED, "if", LENGTH):
        return None
    if formula.op == LENGTH:
        return np.float64(label_count(axes, formula))
    operands = {str(n): from_indices(axes, scope, arg) for n, arg in enumerate(formula.args)}
    if any(operand is None for operand in operands.values()):
        return None
    with np.errstate(all="ignore"):
        return evaluate(Call(formula.op, tuple(map(Name, operands))), operands)


def _computed_position(axes: Axes, scope: Scope, axis: str, index: Index, formula: Syntax) -> Each:
    """Return the position that an index such as `(i + 1) % len(site)` gives."""
    values = from_indices(axes, scope, formula)
    if values is None:
        raise ModelError(
            f"the index {brief(index.text)} reads more than index variables, so it can pick a "
            f"value to read but not what is changed; the number of labels is len({axis})"
        )
    if not any(free_words(formula)):
        raise ModelError(
            f"the index {brief(index.text)} reads neither the time nor any other value; "
            f"write a label"
        )
    is_on_axis = (values >= 0) & (values < len(axes.labels[axis])) & (values == np.floor(values))
    if not common(is_on_axis):
        raise OffAxisError(
            f"the index {brief(index.text)} comes to {np.ravel(values)[0]:g}, which is no position "
            f"on axis {axis!r}; wrap it with % len({axis}), or rule that out with 'if'"
        )
    return values.astype(np.int64) if np.ndim(values) else int(values)


def _shifted(axes: Axes, axis: str, positions: Each, index: Index) -> Each:
    count = len(axes.labels[axis])
    shifted = positions + index.shift
    if common((shifted >= 0) & (shifted < count)):
        return shifted
    variable = index.text
    distance = abs(index.shift)
    first = np.ravel(positions)[0]
    sign = "+" if index.shift > 0 else "-"
    guard = f"< {count - distance}" if index.shift > 0 else f">= {distance}"
    raise OffAxisError(
        f"the index {variable} {sign} {distance} leaves axis {axis!r} at {variable} = {first}; "
        f"rule that out with 'if {variable} {guard}', in the key or in the expression, "
        f"or wrap it as ({variable} {sign} {distance}) % len({axis})"
    )


def as_choice(axes: Axes, reference: Reference, place: int, formula: Syntax) -> Syntax:
    """Return conditions that pick the element whose position along one axis a formula gives.

    They halve the axis, so that they nest only a little. Off the axis the value is NaN.
    """
    _check_index_count(reference, axes.arrays[reference.name])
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
    """Return the row-major places that a reference to an array names."""
    over = axes.arrays[reference.name]
    places = None
    _check_index_count(reference, over)
    for axis, index in zip(over, reference.indices, strict=True):
        along = position(axes, scope, axis, index)
        places = along if places is None else places * len(axes.labels[axis]) + along
    return places


def draw_places(axes: Axes, scope: Scope, reference: Reference, draw: NamedDraw) -> Each | None:
    """Return the places that a reference reads in a named draw, or None for a single draw."""
    _check_index_count(reference, [loop.axis for loop in draw.loops])
    places: Any = scope.indices.get(ELEMENT, (None, None))[1]
    for loop, index in zip(draw.loops, reference.indices, strict=True):
        along = position(axes, scope, loop.axis, index)
        if loop in draw.extra_loops:
            places = along if places is None else places * len(axes.labels[loop.axis]) + along
        elif np.any(along != scope.indices[loop.variable][1]):
            raise ModelError(f"an event reads only its own draw {reference.name}[{loop.variable}]")
    return places


def _check_index_count(reference: Reference, over: Iterable[str]) -> None:
    name = reference.name
    over = [*over]
    if over and len(reference.indices) != len(over):
        raise ModelError(f"{name} needs one index for each axis: {name}[{', '.join(over)}]")
    if reference.indices and not over:
        raise ModelError(f"{name} has no axes, so it takes no index")


def free_words(node: Syntax, *, indices_only: bool = False) -> Iterator[str]:
    """Yield the words in `node` that could be index variables, and that no sum in it binds."""
    if isinstance(node, Reference):
        yield from (index.text for index in node.indices if not index.quoted)
        if not (node.indices or indices_only):
            yield node.name
    bound = {loop.variable for loop in node.loops} if isinstance(node, Summation) else ()
    for child in children(node):
        for word in free_words(child, indices_only=indices_only):
            if word not in bound:
                yield word


def free_loops(axes: Axes, node: Syntax, scope: Scope) -> list[Loop]:
    """Return a loop for each axis that stands as an index in `node`, and that nothing binds."""
    words = dict.fromkeys(free_words(node, indices_only=True))
    return [Loop(word, word) for word in words if word in axes.labels and word not in scope.indices]
