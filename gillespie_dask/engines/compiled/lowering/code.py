"""The instructions of a family: written once, and laid out for all of its elements as arrays."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.expressions.trees import Terms
from gillespie_dask.expressions.vectors import Each, edges_of, ranges, spread, thawed
from gillespie_dask.typedefs import Ints

WIDTH = 5
Line: TypeAlias = tuple[Each, Each, Each, Each, Each]  # the op, the target and three operands


class Code(NamedTuple):
    """Some lines for each element, one element after the other."""

    lengths: Ints
    lines: NDArray[np.int32]


def woven(steps: Sequence[Line | Code], size: int) -> Code:
    """Return the code of `size` elements, each of which takes all these steps in turn."""
    lengths = np.zeros(size, np.int64) + sum(s.lengths if isinstance(s, Code) else 1 for s in steps)
    edges = edges_of(lengths)
    cursors = edges[:-1]
    lines = np.empty((edges[-1], WIDTH), np.int32)
    for step in steps:
        if isinstance(step, Code):
            lines[ranges(cursors, step.lengths)] = step.lines
        else:
            for column, cell in enumerate(step):
                lines[cursors, column] = cell
        cursors = cursors + (step.lengths if isinstance(step, Code) else 1)
    return Code(lengths, lines)


def by_sum(parts: Sequence[Code], terms: Terms, size: int | None) -> Code:
    """Return for each element the code of its terms, in order. Each part is one argument's."""
    lengths, lines = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.empty(len(lengths), np.int64)
    order[np.concatenate([positions.array for positions in terms.positions])] = np.arange(
        len(lengths)
    )
    places = spread(thawed(terms.places), size)
    chosen = order[ranges(terms.edges.array[places], terms.counts[places])]
    of_elements = np.diff(edges_of(lengths[chosen])[edges_of(terms.counts[places])])
    return Code(of_elements, lines[ranges(edges_of(lengths)[chosen], lengths[chosen])])
