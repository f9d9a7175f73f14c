"""Adds hidden definitions to a network, through which a run can watch sums of its names.

No rate, event or stop reads them, so they change no path.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gillespie_dask.expressions.trees import Call, Expr, Name, Number
from gillespie_dask.expressions.vectors import frozen
from gillespie_dask.model.expansion.dividing import divide
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.elementwise import summed
from gillespie_dask.model.network.network import Block, Network
from gillespie_dask.typedefs import Ints

_AXIS = "`watched cell"
_SUM = "`watched sum"
_TEST = "`watched test"


class Watched(NamedTuple):
    """A network with the hidden definitions, and their flat names."""

    network: Network
    sums: tuple[str, ...]
    tests: tuple[str, ...]  # each is 1 while its sum meets the comparison, and else 0


def watching(
    network: Network, sums: Sequence[Sequence[str]], comparison: str, level: float
) -> Watched:
    """Return the network with a definition for each sum of flat names, and one for its test.

    The test compares the sum with the `level`, by the `comparison` `>=` or `<=`.
    """
    sections = network.families.sections | dict.fromkeys((_SUM, _TEST), "definitions")
    if network.is_written_out:
        (terms,) = sums  # a model without axes has no array of them
        total = Call("+", (Number(0.0), *map(Name, terms)))
        hidden: dict[str, Expr] = {
            _SUM: total,
            _TEST: Call(comparison, (Name(_SUM), Number(float(level)))),
        }
        families = replace(network.families, sections=sections)
        extended = replace(network, families=families, definitions=network.definitions | hidden)
        return Watched(extended, (_SUM,), (_TEST,))

    cells = np.arange(len(sums))
    axes = replace(
        network.axes,
        labels=network.axes.labels | {_AXIS: tuple(cells.tolist())},
        arrays=network.axes.arrays | dict.fromkeys((_SUM, _TEST), (_AXIS,)),
    )
    test = Call(comparison, (Name(_SUM, frozen(cells)), Number(float(level))))
    blocks = (
        *network.blocks,
        Block("definitions", _SUM, cells, _family_of_sums(axes, sums)),
        Block("definitions", _TEST, cells, test),
    )
    extended = replace(network, blocks=blocks, **divide(axes, sections, blocks, {}))
    return Watched(extended, tuple(axes.elements(_SUM)), tuple(axes.elements(_TEST)))


def _family_of_sums(axes: Axes, sums: Sequence[Sequence[str]]) -> Expr:
    """Return one tree for all the sums, which has a part for each array that they read."""
    positions = defaultdict(list)
    places = defaultdict(list)
    for position, term in enumerate(term for terms in sums for term in terms):
        name, place = axes.find(term) or (term, 0)
        positions[name].append(position)
        places[name].append(place)
    parts: list[tuple[Ints, Expr]] = []
    for name in positions:
        elements = frozen(np.array(places[name])) if name in axes.arrays else None
        parts.append((np.array(positions[name]), Name(name, elements)))
    return summed(parts, np.array([len(terms) for terms in sums]), np.arange(len(sums)))
