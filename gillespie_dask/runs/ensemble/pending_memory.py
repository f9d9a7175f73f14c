"""Keeps what is pending within the machine's memory, and gathers it for the states of a run.

What is *pending* are the delayed reactions and the stays that have begun and not yet ended.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.state.pending import by_name
from gillespie_dask.problem.state.pending_entries import CheckGrowth, Pending, allow_any
from gillespie_dask.problem.state.ragged import Ragged
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.scheduling.planning import check_growth, explaining_shortage
from gillespie_dask.typedefs import Ints

# Among a job's results: for each state, an array of its own size, and the lengths of its lists.
END_PENDING = "end_pending"
END_PENDING_LENGTH = "end_pending_length"

_WAYS_TO_NEED_LESS = (
    "method='binomial' keeps one entry for all who are due at a step, and a chain of stages, each "
    "left at a constant rate, needs none"
)


class Holder(NamedTuple):
    """What holds the memory, and how to make it need less, in the words of an error."""

    what: str
    remedy: str

    def guarding(self, problem: Problem) -> AbstractContextManager[CheckGrowth]:
        """Give the check for a bank's `Pending`, and explain any shortage that it did not see."""
        return self._guarding_a_queue() if problem.has_queue else nullcontext(allow_any)

    @contextmanager
    def _guarding_a_queue(self) -> Iterator[CheckGrowth]:
        with explaining_shortage(*self):
            yield partial(check_growth, what=self.what, remedy=self.remedy)


PATHS = Holder("the delays and stays that are pending", f"use fewer workers; {_WAYS_TO_NEED_LESS}")
PARTICLES = Holder(
    "the delays and stays that the particles have pending",
    f"use fewer particles; {_WAYS_TO_NEED_LESS}",
)
STATES = Holder(
    "the delays and stays that the states have pending",
    "take the states of fewer replicates or particles",
)


def empty_pending(shape: tuple[int, ...], names: int) -> Arrays:
    """Return room among a job's results for states in this shape, if they have any lists."""
    if not names:
        return {}
    return {
        END_PENDING: np.empty(shape, object),
        END_PENDING_LENGTH: np.empty((*shape, names), np.int64),
    }


def gather_pending(problem: Problem, pending: Pending, rows: Ints, out: Arrays) -> None:
    """Fill the arrays of `empty_pending` from some rows of a bank."""
    arrays: NDArray[np.object_] = out[END_PENDING].reshape(len(rows))
    lengths = out[END_PENDING_LENGTH].reshape(len(rows), out[END_PENDING_LENGTH].shape[-1])
    for batch, named in by_name(problem, pending, rows):
        lengths[batch] = named.length
        for place, values in enumerate(np.split(named.values, named.first[1:, 0]), batch.start):
            arrays[place] = values


def take_pending(results: Arrays, shape: tuple[int, ...]) -> Ragged:
    """Take what was gathered out of a job's results, as the lists of states in this shape."""
    if END_PENDING not in results:
        return Ragged.empty((*shape, 0))
    length = results.pop(END_PENDING_LENGTH).reshape(*shape, -1)
    size = 8 * int(length.sum())
    check_growth(size, size, *STATES)
    with explaining_shortage(*STATES):
        return Ragged.in_turn(length, np.concatenate(results.pop(END_PENDING).ravel()))
