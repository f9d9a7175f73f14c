"""Solves again with a lower tolerance until some small probabilities are relatively accurate.

What is lost bounds the error of every probability, but that says little of one which is itself
smaller than the loss. The bound is often far too careful, so two solutions that agree also do.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gillespie_dask.typedefs import Floats

T = TypeVar("T")

ACCURACY = 1e-3  # of the sum of the logarithms that are wanted
_SAFETY = 0.01


class Attempt(NamedTuple, Generic[T]):
    """A solution, with the probabilities that are wanted of it."""

    result: T
    log_probabilities: Floats
    errors: Floats  # the most that each probability may be off by
    weights: Floats  # how many times each one counts

    @property
    def bound(self) -> float:
        """The most that the weighted sum of the logarithms may be off by."""
        is_in_doubt = self.errors > 0
        shares = np.exp(np.log(self.errors[is_in_doubt]) - self.log_probabilities[is_in_doubt])
        return float((self.weights[is_in_doubt] * shares).sum())


def refined(solve: Callable[[float], Attempt[T]], tolerance: float, least: float) -> Attempt[T]:
    """Return the first attempt that is accurate enough, or else one at the `least` tolerance."""
    attempt = solve(tolerance)
    while attempt.bound > ACCURACY and tolerance > least:
        reached = min(tolerance, float(attempt.errors.max()))
        tolerance = max(_SAFETY * reached * ACCURACY / attempt.bound, reached**3, least)
        earlier = attempt
        attempt = solve(tolerance)
        if not np.isfinite([each.log_probabilities.min() for each in (earlier, attempt)]).all():
            continue
        changes = np.abs(attempt.log_probabilities - earlier.log_probabilities)
        if (attempt.weights * changes).sum() <= ACCURACY:
            break
    return attempt
