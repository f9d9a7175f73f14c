"""The limit of a law within one space, when the rates are held for ever.

A *class* is a set of states that all lead to each other, and it is *closed* if it leads to no other
state. The law ends in the closed classes. On its way there, what leaves the box is lost. Within a
closed class, the jumps that would leave the box are ignored, and their *pressure* on each sink
tells whether the box is large enough.
"""

from typing import NamedTuple

import numpy as np

from gillespie_dask.expressions.vectors import groups
from gillespie_dask.projection.chain.jumps import Jumps
from gillespie_dask.projection.chain.space import sums_at
from gillespie_dask.projection.limits import Budget
from gillespie_dask.projection.memory import digest, kept
from gillespie_dask.projection.solving.bands import Band
from gillespie_dask.typedefs import Floats, Ints

_RIM = 16  # the states within this fraction of the box's width from a face press on it
_OPERATIONS_PER_JUMP = 50


class Limit(NamedTuple):
    """A law in the limit, and about how much probability lies beyond each sink."""

    law: Floats
    pressures: Floats


def limit_of(law: Floats, jumps: Jumps, budget: Budget) -> Limit:
    """Return the limit of a law under steady jumps."""
    flows = jumps.steady
    count = len(law)
    order = jumps.space.band_order
    budget.spend(_OPERATIONS_PER_JUMP * len(flows.rates))
    classes = _closed_classes(jumps)
    is_closed = classes >= 0
    arrivals = np.zeros(jumps.size)
    arrivals[:count] = np.where(is_closed, law, 0)
    if law[~is_closed].any():
        passing = Band(order[~is_closed[order]], flows, jumps.size, budget)
        stays = np.zeros(count)  # the expected time in each state
        stays[passing.members] = passing.factored(flows.rates, 0.0).balance(law[passing.members])
        arrivals += np.bincount(flows.targets, stays[flows.sources] * flows.rates, jumps.size)

    limit = np.where(is_closed, arrivals[:count], 0)
    shares = np.bincount(classes[is_closed], limit[is_closed])
    is_to_spread = (shares > 0) & (np.bincount(classes[is_closed]) > 1)
    to_spread = order[is_closed[order] & is_to_spread[classes[order]]]
    for places in groups(classes[to_spread]):
        band = Band(to_spread[places], flows, jumps.size, budget)
        share = shares[classes[band.members[0]]]
        limit[band.members] = share * band.factored(flows.rates, None).stationary_law()
    pressures = arrivals[count:] + _pressures(limit, jumps)
    if not abs(limit.sum() + arrivals[count:].sum() - law.sum()) < 1e-6:
        raise Unsettled
    return Limit(limit, pressures)


class Unsettled(Exception):
    """The law would take longer to come to its limit than a float can tell."""


def _closed_classes(jumps: Jumps) -> Ints:
    """Return the number of each state's class if that is closed, and else -1."""

    def find() -> Ints:
        from scipy import sparse
        from scipy.sparse.csgraph import connected_components

        count = len(jumps.space)
        sources, targets, _ = jumps.steady.at(jumps.steady.targets < count)
        graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (count, count))
        class_count, classes = connected_components(graph, connection="strong")
        is_open = np.zeros(class_count, bool)
        is_open[classes[sources[classes[sources] != classes[targets]]]] = True
        return np.where(is_open[classes], -1, classes).astype(np.int64)

    return kept(("closed", jumps.space.key, digest(*jumps.steady[:2])), find)


def _pressures(law: Floats, jumps: Jumps) -> Floats:
    """Return for each sink the greater chance: of a jump to it, or of lying near its face."""
    space = jumps.space
    exits = jumps.steady.at(jumps.steady.targets >= len(space))
    chances = law[exits.sources] * exits.rates / jumps.outflows[exits.sources]
    pressures = sums_at(exits.targets - len(space), chances, jumps.size - len(space))
    box = space.box
    for face in np.flatnonzero(pressures[: 2 * len(box.low)]):
        species, is_upper = divmod(face, 2)
        distances = np.abs(space.rows[:, species] - (box.high if is_upper else box.low)[species])
        near = law[distances <= box.widths[species] // _RIM].sum()
        pressures[face] = max(pressures[face], near)
    return pressures
