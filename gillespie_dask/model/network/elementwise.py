"""The elements of a family's trees: some of them as a smaller family, or each as its own tree."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from gillespie_dask.expressions.trees import (
    SUM,
    ZERO,
    Call,
    Expr,
    Initial,
    Name,
    Number,
    Terms,
    numbers,
)
from gillespie_dask.expressions.vectors import (
    Each,
    Vector,
    edges_of,
    frozen,
    groups,
    ranges,
    thawed,
)
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.typedefs import Ints

T = TypeVar("T")
# The flat names of the elements of a family that are at these places.
Spelling: TypeAlias = Callable[[str, Ints], list[str]]

# A sum of so many terms is worked out once for all who read it, and one of counts is kept up to
# date. Under the rejection method, a change to this is a new revision.
LONG_SUM = 128


def length(expr: Expr) -> int | None:
    """The number of elements, or None if the expression is the same for all."""
    if not isinstance(expr, Call):
        places = expr.places if isinstance(expr, Name) else None
    elif expr.data is None:
        return next((found for found in map(length, expr.args) if found is not None), None)
    else:
        places = expr.data.places if isinstance(expr.data, Terms) else expr.data
    return len(places) if isinstance(places, Vector) else None


def is_long(terms: Terms) -> bool:
    """Whether the average element's sum is long. A shared sum counts once for each reader."""
    return bool(terms.counts[thawed(terms.places)].mean() >= LONG_SUM)


def summed(parts: Sequence[tuple[Ints, Expr]], counts: Ints, places: Each) -> Expr:
    """Sums of `counts` terms each. A part has the terms at some positions among all of them."""
    if not parts:
        return ZERO
    positions = tuple(Vector(own.astype(np.int32)) for own, _ in parts)
    terms = Terms(positions, Vector(edges_of(counts)), 0 if len(counts) == 1 else frozen(places))
    return Call(SUM, tuple(expr for _, expr in parts), terms)


def distinct_sums(call: Call) -> tuple[Call, Each]:
    """The same sum with each distinct element once, and the place of each old element in it."""
    assert isinstance(call.data, Terms)
    count = len(call.data.counts)
    terms = replace(call.data, places=0 if count == 1 else frozen(np.arange(count)))
    return call._replace(data=terms), thawed(call.data.places)


def mapped(item: T, change: Callable[[Any], Any]) -> T:
    """An entry of a network, with each part that has elements passed through `change`."""
    result: Any = item
    if isinstance(item, Expr | Vector | TimeSeries):
        result = change(item)
    elif isinstance(item, Initial):
        result = Initial(change(item.formula))
    elif isinstance(item, dict):
        result = {mapped(key, change): value for key, value in item.items()}
    elif isinstance(item, tuple):
        result = getattr(item, "_make", tuple)([mapped(part, change) for part in item])
    return result  # type: ignore[no-any-return]


def parts_of(item: Any) -> list[Any]:
    """The parts of an entry that `mapped` would change, in its order."""
    found: list[Any] = []

    def note(part: Any) -> Any:
        found.append(part)
        return part

    mapped(item, note)
    return found


def leaves(expr: Any) -> Iterator[Name]:
    """The names that are read outside any sum."""
    if isinstance(expr, Name):
        yield expr
    elif isinstance(expr, Call) and expr.data is None:
        for arg in expr.args:
            yield from leaves(arg)


def select(item: T, rows: Each) -> T:
    """These elements of an entry or an expression. An integer gives one that is no family."""
    return mapped(item, lambda part: _select(part, rows))


def _select(part: Any, rows: Each) -> Any:
    if isinstance(part, Vector):
        return Vector(part.array[rows]) if np.ndim(rows) else int(part.array[rows])
    if isinstance(part, TimeSeries):
        return replace(part, values=part.values[:, rows]) if part.values.ndim > 1 else part
    if isinstance(part, Name) and isinstance(part.places, Vector):
        return Name(part.name, frozen(part.places.array[rows]))
    if not isinstance(part, Call):
        return part
    if isinstance(part.data, Vector):
        return numbers(part.data.array[rows])
    if isinstance(part.data, Terms):
        return _select_sums(part, part.data, rows)
    return Call(part.op, tuple(_select(arg, rows) for arg in part.args))


def _select_sums(call: Call, terms: Terms, rows: Each) -> Expr:
    if isinstance(terms.places, int):
        return call
    used, places = np.unique(terms.places.array[rows], return_inverse=True)
    counts = terms.counts[used]
    part, row = terms.origins[:, ranges(terms.edges.array[used], counts)]
    parts = [(own, _select(call.args[part[own[0]]], row[own])) for own in groups(part)]
    return summed(parts, counts, places)


def unroll(item: T, size: int | None, spell: Spelling) -> list[T]:
    """An entry or an expression for each element, in flat names and with its sums written out."""
    count = 1 if size is None else size
    if isinstance(item, Expr):
        return _unroll(item, count, spell)
    columns = [_unroll(part, count, spell) for part in parts_of(item)]
    rows = zip(*columns, strict=True) if columns else [()] * count
    return [_with_parts(item, iter(row)) for row in rows]


def _with_parts(item: T, parts: Iterator[Any]) -> T:
    return mapped(item, lambda _: next(parts))


def _unroll(part: Any, count: int, spell: Spelling) -> list[Any]:
    if isinstance(part, Vector):
        return list(part.array.tolist())
    if isinstance(part, TimeSeries):
        return [_select(part, row) for row in range(count)]
    if isinstance(part, Name) and part.places is not None:
        used, places = np.unique(thawed(part.places), return_inverse=True)
        return _picked([*map(Name, spell(part.name, used))], places, count)
    if not isinstance(part, Call):
        return [part] * count
    if isinstance(part.data, Vector):
        return [*map(Number, part.data.array.tolist())]
    if isinstance(part.data, Terms):
        return _picked(_unroll_sums(part, part.data, spell), thawed(part.data.places), count)
    own = count if length(part) else 1
    columns = [_unroll(arg, own, spell) for arg in part.args]
    return [Call(part.op, args) for args in zip(*columns, strict=True)] * (count // own)


def _picked(items: list[Any], places: Each, count: int) -> list[Any]:
    return [items[place] for place in np.broadcast_to(places, count).tolist()]


def _unroll_sums(call: Call, terms: Terms, spell: Spelling) -> list[Expr]:
    pairs = zip(call.args, terms.positions, strict=True)
    parts = [_unroll(arg, len(positions), spell) for arg, positions in pairs]
    written = [parts[part][row] for part, row in zip(*terms.origins.tolist(), strict=True)]
    sums = (written[a:b] or [ZERO] for a, b in itertools.pairwise(terms.edges.array.tolist()))
    return [Call("+", tuple(own)) if len(own) > 1 else own[0] for own in sums]


def unrolled_size(expr: Any) -> Each:
    """The number of nodes that each element has once it is written out."""
    if not isinstance(expr, Call):
        return 1
    if not isinstance(expr.data, Terms):
        return 1 + sum(map(unrolled_size, expr.args))
    sizes = np.zeros(expr.data.counts.sum(), np.int64)
    for arg, positions in zip(expr.args, expr.data.positions, strict=True):
        sizes[positions.array] = unrolled_size(arg)
    return 1 + np.diff(edges_of(sizes)[expr.data.edges.array])[thawed(expr.data.places)]
