"""Draws together with their likelihoods, equally weighted or not."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.inference.estimators.fits.work import Estimates
from gillespie_dask.typedefs import Floats, Ints

_BISECTIONS = 20  # in the search for a rise in temperature
# This stands for a unit's term of minus infinity. Hardly a draw from the priors may suit all the
# units at once, but under a finite penalty the moves can mend one unit after another.
_IMPOSSIBLE = -1e9


class Draws(NamedTuple):
    """Points at which the likelihood has been asked. Every field has a row for each.

    A draw keeps the estimate that it was accepted with, so noise leaves the posterior exact.
    """

    normals: Floats  # (draw, fitted number); see priors/prior.py
    log_likelihoods: Floats
    ids: Ints  # of the likelihood's rows that gave those
    # Under `PanelMoves` the units' terms come from different rows. Otherwise these have no columns.
    unit_log_likelihoods: Floats
    unit_ids: Ints

    @classmethod
    def tried(cls, normals: Floats, ids: Ints, estimates: Estimates) -> Self:
        """Return the draws of some rows, given what the likelihood made of them."""
        if estimates.by_unit is None:
            return cls.without_units(normals, estimates.log_likelihood, ids)
        # A row that the model cannot run at all tells nothing of its units, so it stays impossible.
        has_run = np.isfinite(estimates.by_unit).any(axis=1, keepdims=True)
        terms = np.maximum(estimates.by_unit, np.where(has_run, _IMPOSSIBLE, -np.inf))
        return cls(
            normals, terms.sum(axis=1), ids, terms, ids[:, None].repeat(terms.shape[1], axis=1)
        )

    @classmethod
    def without_units(cls, normals: Floats, log_likelihoods: Floats, ids: Ints) -> Self:
        """Return draws that have only the whole likelihood."""
        no_columns = np.zeros((len(ids), 0))
        return cls(normals, log_likelihoods, ids, no_columns, no_columns.astype(np.int64))

    @property
    def explaining(self) -> int:
        """How many have a likelihood above zero. Of a panel, that goes by its worst unit."""
        whole = np.isfinite(self.log_likelihoods).sum()
        return int((self.unit_log_likelihoods > _IMPOSSIBLE).sum(axis=0).min(initial=whole))

    @classmethod
    def none(cls, size: int) -> Self:
        """Return no draws, of so many fitted numbers."""
        return cls.without_units(np.zeros((0, size)), np.zeros(0), np.zeros(0, np.int64))

    @classmethod
    def joined(cls, groups: Sequence[Self]) -> Self:
        """Return the draws of these groups, one after another. At least one must have some."""
        filled = [group for group in groups if len(group.ids)]
        return cls._make(map(np.concatenate, zip(*filled, strict=True)))

    def at(self, places: Ints) -> Self:
        """Return the draws at these places."""
        fields: tuple[Any, ...] = self
        return type(self)(*(field[places] for field in fields))

    def replaced(self, is_replaced: NDArray[np.bool_], others: Self) -> Self:
        """Return these draws, with the `others` in some of their places."""
        count = len(self.ids)
        return self.joined([self, others]).at(np.arange(count) + count * is_replaced)


class Sample(NamedTuple):
    """Draws with weights, which need not add up to 1. Some weight must be above zero."""

    draws: Draws
    log_weights: Floats

    @classmethod
    def equally_weighted(cls, draws: Draws) -> Self:
        return cls(draws, np.zeros(len(draws.ids)))

    @property
    def effective_size(self) -> float:
        """How many independent draws it is worth. Copies of a draw count as one heavier draw."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        copy_of = np.unique(self.draws.ids, return_inverse=True)[1]
        return effective_size(np.bincount(copy_of, weights).astype(float))

    @property
    def log_mean_weight(self) -> float:
        return float(np.logaddexp.reduce(self.log_weights) - np.log(len(self.log_weights)))

    def heated(self, rise: float) -> Self:
        """Return the same draws, weighted for a temperature that is so much higher."""
        if not rise:  # zero times a log-likelihood of minus infinity is no number
            return self
        return self._replace(log_weights=self.log_weights + rise * self.draws.log_likelihoods)

    def greatest_rise(self, room: float) -> float:
        """Return the greatest rise in temperature, up to `room`, that halves the effective size.

        Draws with no likelihood at all do not count, since any rise loses them.
        """
        is_possible = np.isfinite(self.draws.log_likelihoods)
        log_weights = self.log_weights[is_possible]
        log_likelihoods = self.draws.log_likelihoods[is_possible]
        below_top = log_likelihoods - log_likelihoods.max()

        def worth(rise: float) -> float:
            heated = log_weights + rise * below_top
            return effective_size(np.exp(heated - heated.max()))

        half = worth(0.0) / 2
        low, high = room, room
        while worth(low) < half:
            low, high = low / 2, low
        if low == room:
            return room
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            if worth(middle) >= half:
                low = middle
            else:
                high = middle
        return low

    def resampled(self, count: int, uniform: float) -> Draws:
        """Return so many equally weighted draws in their old order, so copies stand together.

        They are chosen systematically, in an order that has neighbours side by side. Every region
        then gets very nearly its share.
        """
        by_region = _by_region(self.draws.normals)
        cumulative = np.exp(self.log_weights - self.log_weights.max())[by_region].cumsum()
        points = np.minimum((np.arange(count) + uniform) / count, 1)
        return self.draws.at(np.sort(by_region[cumulative.searchsorted(points * cumulative[-1])]))

    def share_above(self, log_likelihood: float) -> float:
        """Return the share of the weight that is on draws with a higher log-likelihood."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return float(np.average(self.draws.log_likelihoods > log_likelihood, weights=weights))


def _by_region(normals: Floats) -> Ints:
    """Return an order of the draws that halves them by one fitted number after another."""
    count, size = normals.shape
    order = np.arange(count)
    for depth in range(count.bit_length()):
        regions = (np.arange(count) << depth) // count
        order = order[np.lexsort((normals[order, depth % size], regions))]
    return order


def effective_size(weights: Floats) -> float:
    """Return Kish's effective size of a sample with these weights."""
    return float(weights.sum() ** 2 / (weights * weights).sum())
