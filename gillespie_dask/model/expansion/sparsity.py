"""Finds where an expression that reads sparse arrays can differ from zero."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from gillespie_dask.expressions.facts import Logic, Test, when_zero
from gillespie_dask.expressions.parser import Index, Loop, Operation, Reference, Syntax
from gillespie_dask.expressions.trees import ZERO
from gillespie_dask.expressions.vectors import Each, ranges, spread
from gillespie_dask.model.network.axes import Axes, check_count
from gillespie_dask.typedefs import Ints

# Sparse arrays such that an expression is zero unless one of them has an entry; None if none are.
Support: TypeAlias = list[Reference] | None


def support(node: Syntax, is_sparse: Callable[[Reference], bool], is_signed: Test) -> Support:
    """Return the support of an expression. `is_signed` tells whether a name can be negative."""

    def of_part(part: Syntax) -> Support:
        return [part] if isinstance(part, Reference) and is_sparse(part) else None

    return when_zero(node, of_part, Logic(_first, _joined), is_signed)


def _first(supports: Iterable[Support]) -> Support:
    """Any factor's support will do for a product. One that names an array is preferred."""
    known = [arrays for arrays in supports if arrays is not None]
    return next(filter(None, known), []) if known else None


def _joined(supports: Iterable[Support]) -> Support:
    joined: list[Reference] = []
    for arrays in supports:
        if arrays is None:
            return None
        joined += arrays
    return joined


def old_support(node: Syntax, is_sparse: Callable[[Reference], bool]) -> Support:
    """Return the support that stores of 0.2.0 were expanded with. This must never change."""
    if isinstance(node, Reference):
        return [node] if is_sparse(node) else None
    if not isinstance(node, Operation):
        return [] if node == ZERO else None
    op, args = node
    supports = (old_support(arg, is_sparse) for arg in args)
    is_test_of_zero = op in (">", "<", "!=") and args[1] == ZERO
    if op in ("/", "neg", "abs", "sqrt", "mass_action") or is_test_of_zero:
        return next(supports)
    if op in ("*", "and"):
        return next(filter(None, supports), None)
    if op == "if":
        condition = next(supports)
        return (condition or next(supports)) if args[2] == ZERO else _joined(supports)
    return _joined(supports) if op in ("+", "or") else None


def runs_over(
    axes: Axes, reference: Reference, loops: Collection[Loop], least: int, sparse: Collection[str]
) -> bool:
    """Whether it names a sparse array, with so many of the loops among its indices."""
    over, indices = axes.arrays.get(reference.name, ()), reference.indices
    if reference.name not in sparse or len(over) != len(indices) or any(i.shift for i in indices):
        return False
    if any(index.formula is not None for index in indices):
        return False
    variables = [loop.variable for loop in loops]
    pairs = zip(indices, over, strict=True)
    own = {Loop(i.text, axis) for i, axis in pairs if not i.quoted and i.text in variables}
    return len(own) >= least and own <= set(loops) and len(set(variables)) == len(variables)


def entries(
    axes: Axes,
    loops: Sequence[Loop],
    references: Sequence[Reference],
    owners: int,
    position: Callable[[str, Index], Each],
) -> tuple[Ints, Ints]:
    """The pairs of an owner and a row-major place along the loops at which there is an entry.

    `position` gives each owner's position for an index that is none of the loops.
    """
    found = [_join(axes, loops, reference, owners, position) for reference in references]
    rows, places = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.lexsort((places, rows))
    rows, places = rows[order], places[order]
    is_new = (np.diff(rows, prepend=-1) != 0) | (np.diff(places, prepend=-1) != 0)
    return rows[is_new], places[is_new]


def _join(
    axes: Axes,
    loops: Sequence[Loop],
    reference: Reference,
    owners: int,
    position: Callable[[str, Index], Each],
) -> tuple[Ints, Ints]:
    over, kept = axes.arrays[reference.name], axes.kept[reference.name].array
    own: dict[str, Ints] = {}
    fits, keys, wanted = np.ones(len(kept), bool), np.zeros(len(kept), np.int64), 0
    coordinates = np.unravel_index(kept, axes.shape(over))
    for axis, index, coordinate in zip(over, reference.indices, coordinates, strict=True):
        if not index.quoted and Loop(index.text, axis) in loops:
            fits &= own.setdefault(index.text, coordinate) == coordinate
        else:
            size = len(axes.labels[axis])
            keys, wanted = keys * size + coordinate, wanted * size + position(axis, index)
    order = np.flatnonzero(fits)[np.argsort(keys[fits], kind="stable")]
    starts, ends = (keys[order].searchsorted(spread(wanted, owners), s) for s in ("left", "right"))
    others = math.prod(len(axes.labels[axis]) for variable, axis in loops if variable not in own)
    check_count(int((ends - starts).sum()) * others, [loop.axis for loop in loops])
    rows, chosen = np.repeat(np.arange(owners), ends - starts), order[ranges(starts, ends - starts)]
    places = np.zeros(len(rows), np.int64)
    for variable, axis in loops:
        size = len(axes.labels[axis])
        if variable in own:
            places = places * size + own[variable][chosen]
        else:
            places = (places[:, None] * size + np.arange(size)).ravel()
            rows, chosen = rows.repeat(size), chosen.repeat(size)
    return rows, places
