"""The walk of parameters in a block particle filter.

A number with a block's label is resampled with that block. Any other has one value in a particle,
whose blocks come from different ones. So its position is a sum of *shares*, one for each block,
which walk and are resampled as that block's own. To a block the other shares are noise, and its
data move its share as they would move the whole number, so the sum follows all the data.
"""

from collections.abc import Sequence

import numpy as np

from gillespie_dask.distributions.streams import mixed
from gillespie_dask.engines.blocks import BlockResampler
from gillespie_dask.expressions.vectors import thawed
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.network.units import NONE, labels_of
from gillespie_dask.problem.results.filtering import Weighed
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.problem.state.walks import (
    LEAST_DIVERSITY,
    STAYS,
    Walk,
    drift_of,
    random_steps,
    within_bounds,
)
from gillespie_dask.typedefs import Floats, Ints


def blocks_of_numbers(network: Network, names: Sequence[str], axes: Sequence[str]) -> Ints:
    """Return the block of each number of some names, or NONE for one that all blocks share."""
    blocks = [np.zeros(0, np.int64)]
    for name in names:
        array, place = network.axes.find(name) or (name, slice(None))
        labels = np.full(network.families.count(array), NONE)
        for family in network.families.of(array):
            member = network.families.members.get(family)
            places = thawed(member.places) if member else 0
            labels[places] = labels_of(network, family, axes)
        blocks.append(np.atleast_1d(labels[place]))
    return np.concatenate(blocks)


class Shares:
    """The shares of a swarm's numbers, each of which belongs to one block."""

    def __init__(self, blocks: Ints, block_count: int, positions: Floats, key: np.uint64) -> None:
        """Give each share the whole spread of its number, in an order of its own.

        `blocks` has the block of each number, or NONE.
        """
        self.counts = np.where(blocks == NONE, block_count, 1)
        self._firsts = self.counts.cumsum() - self.counts
        self.numbers = np.arange(len(blocks)).repeat(self.counts)
        ranks = np.arange(len(self.numbers)) - self._firsts[self.numbers]
        self.blocks = np.where(blocks == NONE, 0, blocks)[self.numbers] + ranks
        self._centre = positions.mean(axis=0)
        size = len(positions)
        words = mixed(key + np.arange(size * block_count, dtype=np.uint64))
        orders = words.reshape(size, block_count).argsort(axis=0)
        self.values = (positions - self._centre)[orders[:, self.blocks], self.numbers]
        self.first_variances = positions.var(axis=0)

    def summed(self, by_share: Floats) -> Floats:
        """Add up the last dim, which is that of the shares, by number."""
        return np.add.reduceat(by_share, self._firsts, axis=-1)

    def step(self, step_sizes: Floats, key: np.uint64) -> None:
        """Move the shares, so that each number takes a step of this size."""
        sizes = (step_sizes / np.sqrt(self.counts))[self.numbers]
        self.values += random_steps(self.values.shape, sizes, key)

    @property
    def positions(self) -> Floats:
        """The sum of each particle's shares, reflected at the bounds."""
        return within_bounds(self._centre + self.summed(self.values))


class BlockWalk(BlockResampler):
    """Resamples a filter by block, moves its swarm, and fills in the `walk`."""

    def follow(self, walk: Walk, shares: Shares) -> None:
        """Take the walk, whose particles have begun at the positions of these shares."""
        self._walk = walk
        self._shares = shares
        size = len(walk.positions)
        self._families = np.tile(np.arange(size), (self.block_count, 1))
        self._diversities = np.full((len(walk.means), self.block_count), np.nan)

    def __call__(self, bank: Bank, weighed: Weighed) -> bool:
        if not super().__call__(bank, weighed):
            return False
        walk = self._walk
        shares = self._shares
        step = weighed.step
        shares.values = np.take_along_axis(shares.values, self._sources[shares.blocks].T, axis=0)
        walk.means[step] = shares.positions.mean(axis=0)
        walk.variances[step] = shares.positions.var(axis=0) / shares.counts
        walk.works[step] = weighed.work[self._sources].mean(axis=1).max()
        self._measure_families(step)
        moves = walk.columns != STAYS
        if step + 1 < len(walk.means):
            shares.step(walk.step_sizes * moves, mixed(self._key + np.uint64(step))[0])
        walk.positions[:] = shares.positions
        values = walk.scales.values(walk.positions)
        bank.states.parameters[:, walk.columns[moves]] = values[:, moves]
        walk.keep_allowed(bank.states.parameters)
        return True

    def _copy(self, bank: Bank, sources: Ints) -> None:
        super()._copy(bank, sources)
        self._sources = sources

    def _measure_families(self, step: int) -> None:
        """Note the diversity of each block's families, and found new ones where it is low."""
        block_count, size = self._families.shape
        families = self._families = np.take_along_axis(self._families, self._sources, axis=1)
        cells = families + size * np.arange(block_count)[:, None]
        members = np.bincount(cells.ravel(), minlength=families.size).reshape(families.shape)
        diversities = 1 - (members * (members - 1)).sum(axis=1) / max(size * (size - 1), 1)
        families[diversities < LEAST_DIVERSITY] = np.arange(size)
        self._diversities[step] = diversities

    @property
    def drifts(self) -> Floats:
        """The drift of each number, which adds up over its shares."""
        by_block = np.array([drift_of(diversities) for diversities in self._diversities.T])
        return self._shares.summed(by_block[self._shares.blocks])

    @property
    def last_positions(self) -> Floats:
        """The positions, with the variance that a number would have if the blocks took it in turn.

        What its shares have gained or lost adds up, while the noise of their sum does not count.
        """
        shares = self._shares
        positions = self._walk.positions
        centre = positions.mean(axis=0)
        of_sum = np.maximum(positions.var(axis=0), np.finfo(float).tiny)
        of_share = of_sum / shares.counts
        change = shares.summed(shares.values.var(axis=0)) - shares.counts * shares.first_variances
        wanted = (shares.first_variances + change).clip(of_share / 4, of_sum)
        factors = np.where(shares.counts == 1, 1, np.sqrt(wanted / of_sum))
        return centre + (positions - centre) * factors  # type: ignore[no-any-return]
