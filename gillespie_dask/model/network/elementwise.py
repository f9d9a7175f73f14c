"""Selects some elements of a family's expressions, or unrolls them into a tree for each element.

A family is those elements of an array that share one expression tree. The tree's leaves say which
place each element reads, and a `SUM` says which terms each element adds up.
"""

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
    """Return the number of elements of an expression, or None if it is the same for all."""
    if not isinstance(expr, Call):
        places = expr.places if isinstance(expr, Name) else None
    elif expr.data is None:
        return next((size for size in map(length, expr.args) if size is not None), None)
    else:
        places = expr.data.places if isinstance(expr.data, Terms) else expr.data
    return len(places) if isinstance(places, Vector) else None


def is_long(terms: Terms) -> bool:
    """Return True if the average element's sum is long. A shared sum counts for each reader."""
    return bool(terms.counts[thawed(terms.places)].mean() >= LONG_SUM)


def summed(parts: Sequence[tuple[Ints, Expr]], counts: Ints, places: Each) -> Expr:
    """Return a `SUM` whose distinct sums have `counts` terms, and whose elements read `places`.

    Each part is some positions among all the terms, and the family of terms that stand there.
    """
    if not parts:
        return ZERO
    positions = tuple(Vector(part_positions.astype(np.int32)) for part_positions, _ in parts)
    terms = Terms(positions, Vector(edges_of(counts)), 0 if len(counts) == 1 else frozen(places))
    return Call(SUM, tuple(expr for _, expr in parts), terms)


def distinct_sums(call: Call) -> tuple[Call, Each]:
    """Return a `SUM` with one element for each distinct sum, and each old element's place in it."""
    assert isinstance(call.data, Terms)
    count = len(call.data.counts)
    terms = replace(call.data, places=0 if count == 1 else frozen(np.arange(count)))
    return call._replace(data=terms), thawed(call.data.places)


def mapped(item: T, change: Callable[[Any], Any]) -> T:
    """Return an entry of a network, with `change` applied to each part that can have elements."""
    result: Any = item
    if isinstance(item, Expr | Vector | TimeSeries):
        result = change(item)
    elif isinstance(item, Initial):
        result = Initial(change(item.formula))
    elif isinstance(item, dict):
        result = {mapped(key, change): value for key, value in item.items()}
    elif isinstance(item, tuple):
        rebuild = getattr(item, "_make", tuple)  # a named tuple keeps its class
        result = rebuild([mapped(part, change) for part in item])
    return result  # type: ignore[no-any-return]


def parts_of(item: Any) -> list[Any]:
    """Return the expressions, vectors and series in an entry, as `mapped` visits them."""
    parts: list[Any] = []

    def note(part: Any) -> Any:
        parts.append(part)
        return part

    mapped(item, note)
    return parts


def leaves(expr: Any) -> Iterator[Name]:
    """Yield the names that an expression reads outside any sum."""
    if isinstance(expr, Name):
        yield expr
    elif isinstance(expr, Call) and expr.data is None:
        for arg in expr.args:
            yield from leaves(arg)


def select(item: T, rows: Each) -> T:
    """Return only these rows of an entry or an expression. An integer gives a single element."""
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
    arg_of_term, row_of_term = terms.origins[:, ranges(terms.edges.array[used], counts)]
    parts = []
    for positions in groups(arg_of_term):
        arg = call.args[arg_of_term[positions[0]]]
        parts.append((positions, _select(arg, row_of_term[positions])))
    return summed(parts, counts, places)


def unroll(item: T, size: int | None, spell: Spelling) -> list[T]:
    """Return an entry or an expression for each element, in flat names and with no `SUM`."""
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
    distinct_count = count if length(part) else 1  # a call that is the same for all is built once
    columns = [_unroll(arg, distinct_count, spell) for arg in part.args]
    return [Call(part.op, args) for args in zip(*columns, strict=True)] * (count // distinct_count)


def _picked(items: list[Any], places: Each, count: int) -> list[Any]:
    return [items[place] for place in np.broadcast_to(places, count).tolist()]


def _unroll_sums(call: Call, terms: Terms, spell: Spelling) -> list[Expr]:
    pairs = zip(call.args, terms.positions, strict=True)
    parts = [_unroll(arg, len(positions), spell) for arg, positions in pairs]
    written = [parts[part][row] for part, row in zip(*terms.origins.tolist(), strict=True)]
    sums: list[Expr] = []
    for start, end in itertools.pairwise(terms.edges.array.tolist()):
        addends = written[start:end] or [ZERO]
        sums.append(Call("+", tuple(addends)) if len(addends) > 1 else addends[0])
    return sums


def unrolled_size(expr: Any) -> Each:
    """Return the number of nodes that each element's tree has once it is written out."""
    if not isinstance(expr, Call):
        return 1
    if not isinstance(expr.data, Terms):
        return 1 + sum(map(unrolled_size, expr.args))
    sizes = np.zeros(expr.data.counts.sum(), np.int64)
    for arg, positions in zip(expr.args, expr.data.positions, strict=True):
        sizes[positions.array] = unrolled_size(arg)
    sum_sizes = np.diff(edges_of(sizes)[expr.data.edges.array])
    return 1 + sum_sizes[thawed(expr.data.places)]
