"""Swarms, which a noisy likelihood takes through its data so that they move towards its maximum.

A *swarm* is some positions within the bounds (see problem/state/walks.py). In a *pass* they walk
at random, and are resampled by how well they explain each piece of the data. Independent pieces
take the swarm in turn (Breto, Ionides and King, JASA 115:1178, 2020), and each resamples only
the numbers that it reads.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from gillespie_dask.problem.state.walks import Scales, within_bounds
from gillespie_dask.typedefs import Floats, Ints

# This share of a number's walk is added to its variance in a regression, lest a swarm that has
# collapsed give a wild slope.
_DAMPING = 0.01


class Swarm(NamedTuple):
    """All that one pass begins with. Its result depends on nothing else but the likelihood."""

    sizes: Mapping[str, int]  # how many numbers each tried name has, in their order
    scales: Scales
    positions: Floats  # (member, number)
    variances: Floats  # of each number's walk over the whole pass
    id: int  # which chooses its random numbers, with the likelihood's seed
    work_limit: int  # see `Work`

    def values(self, positions: Floats) -> dict[str, Floats]:
        """Return the values of each name at some positions, as `Rows` takes them."""
        return values_by_name(self.sizes, self.scales.values(positions))


class Passed(NamedTuple):
    """What a pass has found. The arrays have an entry for each number."""

    log_likelihood: float  # roughly, of the model whose values walk
    positions: Floats  # at the end, or where no member could explain the data
    means: Floats  # over the members and the whole pass
    variances: Floats  # among the members, on average
    scatters: Floats  # the variance of the swarm's mean during the pass
    drifts: Floats  # see `Walk`
    step_counts: Floats  # into how many steps the walk was divided
    work: float  # the mean of the members that were kept, at the time when that was highest
    dropped: int


class Piece(NamedTuple):
    """A part of the data that is independent of the rest."""

    sizes: Mapping[str, int]  # of the names as it knows them
    numbers: Ints  # the places of their numbers in the whole swarm
    walk: Callable[[Swarm], Passed]


class Swarms(NamedTuple):
    """The swarms that an estimator asks a pass for. Each is a row of the round's job."""

    swarms: tuple[Swarm, ...]

    @property
    def ids(self) -> Ints:
        """The ID of each row."""
        return np.array([swarm.id for swarm in self.swarms], np.int64)

    def at(self, places: slice) -> Self:
        """Return some of the swarms."""
        return type(self)(self.swarms[places])

    @classmethod
    def joined(cls, groups: Sequence[Self]) -> Self:
        """Return the swarms of these groups, one after another."""
        return cls(tuple(swarm for group in groups for swarm in group.swarms))


def numbers_by_name(sizes: Mapping[str, int]) -> dict[str, Ints]:
    """Return the places of each name's numbers, given how many each has."""
    ends = np.cumsum([*sizes.values()], dtype=np.int64)
    return {
        name: np.arange(end - size, end)
        for (name, size), end in zip(sizes.items(), ends, strict=True)
    }


def values_by_name(sizes: Mapping[str, int], values: Floats) -> dict[str, Floats]:
    """Divide values of the shape (row, number) among the names."""
    return {name: values[:, numbers] for name, numbers in numbers_by_name(sizes).items()}


def walk_in_turn(swarm: Swarm, pieces: Sequence[Piece]) -> Passed:
    """Take a swarm through each piece in turn. The pieces that read a number share its walk."""
    positions = swarm.positions.copy()
    readers = np.zeros(len(swarm.variances))
    for piece in pieces:
        readers[piece.numbers] += 1
    shares = 1 / np.maximum(readers, 1)

    # A number that nothing reads stays as it is.
    means = np.where(readers, 0, positions.mean(axis=0))
    variances = np.where(readers, 0, positions.var(axis=0))
    squares = means**2
    drifts, step_counts = np.zeros((2, len(readers)))
    log_likelihood = work = 0.0
    dropped = 0
    left_behind = []
    for sizes, numbers, walk in pieces:
        share = shares[numbers]
        shared = numbers[readers[numbers] > 1]
        unshared = numbers[readers[numbers] == 1]
        _follow(positions, unshared, shared, swarm.positions[:, shared], swarm.variances[shared])
        passed = walk(
            swarm._replace(
                sizes=sizes,
                scales=swarm.scales.of(numbers),
                positions=positions[:, numbers],
                variances=share * swarm.variances[numbers],
            )
        )
        positions[:, numbers] = passed.positions
        left_behind.append((unshared, shared, positions[:, shared]))
        means[numbers] += share * passed.means
        variances[numbers] += share * passed.variances
        squares[numbers] += share * (passed.scatters + passed.means**2)
        drifts[numbers] += passed.drifts
        step_counts[numbers] += passed.step_counts
        log_likelihood += passed.log_likelihood
        work = max(work, passed.work)
        dropped += passed.dropped
    for unshared, shared, earlier in left_behind:
        _follow(positions, unshared, shared, earlier, swarm.variances[shared])
    scatters = (squares - means**2).clip(0)
    return Passed(
        log_likelihood, positions, means, variances, scatters, drifts, step_counts, work, dropped
    )


def _follow(
    positions: Floats, unshared: Ints, shared: Ints, earlier: Floats, walks: Floats
) -> None:
    """Move a piece's unshared numbers as they go with the shared ones, which were at `earlier`.

    Other pieces have since moved and resampled the shared numbers. To leave the unshared ones as
    they are would lose their correlation, so that the swarm could not go along a ridge. To resample
    them too would soon leave them few values. So they follow by regression on the shared ones.
    """
    if not (len(unshared) and len(shared)):
        return
    # Unlike a product of matrices, einsum rounds in the same way on any number of threads.
    deviations = earlier - earlier.mean(axis=0)
    among_shared = np.einsum("ms,mt->st", deviations, deviations) / len(earlier)
    with_unshared = np.einsum("ms,mo->so", deviations, positions[:, unshared]) / len(earlier)
    slopes = np.linalg.lstsq(among_shared + np.diag(_DAMPING * walks), with_unshared, rcond=None)[0]
    moved = positions[:, unshared] + np.einsum("ms,so->mo", positions[:, shared] - earlier, slopes)
    positions[:, unshared] = within_bounds(moved)
