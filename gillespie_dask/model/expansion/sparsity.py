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
    """Return a support for a product: any factor's will do, but best one that names an array."""
    known = [arrays for arrays in supports if arrays is not None]
    return next(filter(None, known), []) if known else None


def _joined(supports: Iterable[Support]) -> Support:
    """Return the support of a sum, which is that of all its terms."""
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
    """Return True if a reference is to a `sparse` array, at `least` so many loops indexing it."""
    over = axes.arrays.get(reference.name, ())
    indices = reference.indices
    if reference.name not in sparse or len(over) != len(indices):
        return False
    if any(index.shift or index.formula is not None for index in indices):
        return False
    variables = [loop.variable for loop in loops]
    if len(set(variables)) < len(variables):
        return False
    used_loops = {
        Loop(index.text, axis)
        for index, axis in zip(indices, over, strict=True)
        if not index.quoted and index.text in variables
    }
    return len(used_loops) >= least and used_loops <= set(loops)


def entries(
    axes: Axes,
    loops: Sequence[Loop],
    references: Sequence[Reference],
    owner_count: int,
    position: Callable[[str, Index], Each],
) -> tuple[Ints, Ints]:
    """Return the owners and the places at which any of the referenced arrays has an entry.

    An owner is one of the elements outside the loops, and a place is row-major along the loops.
    The pairs are distinct and in order. `position` gives each owner's position for an index that
    is none of the loops.
    """
    matches = [_join(axes, loops, reference, owner_count, position) for reference in references]
    rows, places = (np.concatenate(column) for column in zip(*matches, strict=True))
    order = np.lexsort((places, rows))
    rows = rows[order]
    places = places[order]
    is_new = (np.diff(rows, prepend=-1) != 0) | (np.diff(places, prepend=-1) != 0)
    return rows[is_new], places[is_new]


def _join(
    axes: Axes,
    loops: Sequence[Loop],
    reference: Reference,
    owner_count: int,
    position: Callable[[str, Index], Each],
) -> tuple[Ints, Ints]:
    """Return the owner and the place along the loops for each entry that one reference reads."""
    over = axes.arrays[reference.name]
    kept = axes.kept[reference.name].array
    looped: dict[str, Ints] = {}  # each entry's position, by the loop variable that indexes it
    can_match = np.ones(len(kept), bool)  # False off the diagonal, if a variable stands twice
    # The other indices make a key, by which the entries are matched with the owners.
    entry_keys = np.zeros(len(kept), np.int64)
    owner_keys = 0
    coordinates = np.unravel_index(kept, axes.shape(over))
    for axis, index, coordinate in zip(over, reference.indices, coordinates, strict=True):
        if not index.quoted and Loop(index.text, axis) in loops:
            can_match &= looped.setdefault(index.text, coordinate) == coordinate
        else:
            size = len(axes.labels[axis])
            entry_keys = entry_keys * size + coordinate
            owner_keys = owner_keys * size + position(axis, index)
    order = np.flatnonzero(can_match)[np.argsort(entry_keys[can_match], kind="stable")]
    sorted_keys = entry_keys[order]
    starts = sorted_keys.searchsorted(spread(owner_keys, owner_count), "left")
    ends = sorted_keys.searchsorted(spread(owner_keys, owner_count), "right")
    # An entry stands for every position along the loops that do not index the array.
    copies = math.prod(len(axes.labels[axis]) for variable, axis in loops if variable not in looped)
    check_count(int((ends - starts).sum()) * copies, [loop.axis for loop in loops])
    rows = np.repeat(np.arange(owner_count), ends - starts)
    chosen = order[ranges(starts, ends - starts)]
    places = np.zeros(len(rows), np.int64)
    for variable, axis in loops:
        size = len(axes.labels[axis])
        if variable in looped:
            places = places * size + looped[variable][chosen]
        else:
            places = (places[:, None] * size + np.arange(size)).ravel()
            rows = rows.repeat(size)
            chosen = chosen.repeat(size)
    return rows, places
