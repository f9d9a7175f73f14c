"""What the master equation cannot take: kinds of model, and too many states or too much work."""

import math
from typing import Any

from gillespie_dask.arguments import finite, whole
from gillespie_dask.engines.contract import carry_on
from gillespie_dask.errors import InputError, TooLargeError, brief
from gillespie_dask.expressions.trees import Call
from gillespie_dask.model.network.network import Network
from gillespie_dask.typedefs import Checkpoint

STATIONARY = "stationary"
TOLERANCE = 1e-8
LEAST_TOLERANCE = 1e-280
MAX_STATES = 1_000_000
MOST_SPECIES = 1000
MOST_REACTIONS = 10_000
# The other limits grow with `max_states`, but a small one does not take them below their worth at
# this many states.
_LEAST_SCALE = 100_000
_NUMBERS_PER_STATE = 10  # counts in the list of states, or jumps between them
_TABLE_PER_STATE = 100  # numbers in an elimination, or densities of an observation
_WORK_PER_STATE = 300
OPERATIONS_PER_WORK = 1000  # multiplications and additions in a unit of work, about a microsecond

USE_AN_ENSEMBLE = "simulate the model with gd.Ensemble, or for data with gd.Filter"


class TooManyStates(TooLargeError):
    """The states that matter, or the numbers that are needed for them, are more than the limit."""


class TooSlowToSettle(TooLargeError):
    """The time that the model takes to reach its stationary law is more than a float can hold."""


class TooMuchWork(TooLargeError):
    """A solution would take more work than the limit."""


def refuse_unsuitable(network: Network) -> None:
    """Refuse a model whose future depends on more than its counts and its parameters."""
    causes = [
        (f"{name} is a continuous variable", "write it as a count or as a formula in time")
        for name in network.variables
    ]
    for name, reaction in network.reactions.items():
        law = reaction.after
        is_memoryless = reaction.is_stay and isinstance(law, Call) and law.op == "exponential"
        if law is not None and not is_memoryless:
            wait = "is a stay that is not exponential" if reaction.is_stay else "has a delay"
            remedy = "write the wait as a chain of stages, each left at a constant rate"
            causes.append((f"reaction {name} {wait}", remedy))
    for name, event in network.events.items():
        if event.after is not None:
            causes.append((f"event {name} has a delay", "leave its 'after' out"))
        if event.register:
            causes.append((f"event {name} is a register of movements", "write them as events"))
    if causes:
        raise unsuitable(*causes[0])
    for section, most in (("species", MOST_SPECIES), ("reactions", MOST_REACTIONS)):
        if (count := network.numbering(section).count) > most:
            raise TooLargeError(
                f"the model has {count:,} {section}, and the master equation takes at most "
                f"{most:,}; {USE_AN_ENSEMBLE}"
            )


def unsuitable(cause: str, remedy: str) -> InputError:
    """Return the error for a part of a model that the master equation cannot hold."""
    return InputError(
        f"{cause}, which the master equation cannot hold; {remedy}, or {USE_AN_ENSEMBLE}"
    )


def checked_start(start: Any) -> bool:
    """Return whether a user's `start` asks for the stationary law, or refuse it."""
    if hasattr(start, "data_vars"):
        raise InputError(
            f"start: the master equation begins in the initial counts or their {STATIONARY} law, "
            f"and takes no states; give one state's counts as initial=, and its time as t_start"
        )
    if start is not None and not (isinstance(start, str) and start == STATIONARY):
        raise InputError(
            f"start must be {STATIONARY!r}, or None for the initial counts, got {brief(start)}"
        )
    return start is not None


def checked_limits(tolerance: Any, max_states: Any) -> tuple[float, int]:
    """Return a user's `tolerance` and `max_states`, or refuse them."""
    tolerance = finite(tolerance, "tolerance")
    if not LEAST_TOLERANCE <= tolerance <= 0.01:
        raise InputError(f"tolerance must be from {LEAST_TOLERANCE:g} to 0.01, got {tolerance:g}")
    return tolerance, whole(max_states, "max_states", 1, 10**9)


def most_work(max_states: int) -> int:
    """Return the limit on work that goes with a limit on states."""
    return _WORK_PER_STATE * max(max_states, _LEAST_SCALE)


class Budget:
    """Counts the work of a solution, and holds it and its sizes to their limits.

    What is counted does not depend on what earlier solutions have left in the caches.
    """

    def __init__(
        self, max_states: int, work_limit: int | None = None, checkpoint: Checkpoint = carry_on
    ) -> None:
        self.max_states = max_states
        self.most_numbers = _NUMBERS_PER_STATE * max(max_states, _LEAST_SCALE)
        self._most_in_a_table = _TABLE_PER_STATE * max(max_states, _LEAST_SCALE)
        self.checkpoint = checkpoint
        self.operations = 0.0
        self._foreseen = 0.0
        self._work_limit = most_work(max_states) if work_limit is None else work_limit

    @property
    def work(self) -> int:
        """The least limit on work that would have let it come this far."""
        return math.ceil(self._foreseen / OPERATIONS_PER_WORK)

    def spend(self, operations: float) -> None:
        """Count some operations that are about to be done, or refuse them."""
        self.check_ahead(operations)
        self.operations += operations
        self.checkpoint()

    def check_ahead(self, operations: float) -> None:
        """Refuse to go on if this many more operations are too many."""
        self._foreseen = max(self._foreseen, self.operations + operations)
        if not self.operations + operations <= self._work_limit * OPERATIONS_PER_WORK:
            raise TooMuchWork(
                f"it would take more than the limit of "
                f"{self._work_limit * OPERATIONS_PER_WORK:.2g} operations, which grows with "
                f"max_states"
            )

    def check_table(self, count: int) -> None:
        """Refuse a table of so many numbers if there is no room for it."""
        if count > self._most_in_a_table:
            raise TooManyStates(
                f"its states need a table of {count:,} numbers, and the limit, which grows with "
                f"max_states, is {self._most_in_a_table:,}"
            )

    def has_room_for_table(self, count: int) -> bool:
        """Return True if `check_table` would pass."""
        return count <= self._most_in_a_table

    def check_jumps(self, count: int) -> None:
        """Refuse more jumps between states than there is room for."""
        if count > self.most_numbers:
            raise TooManyStates(
                f"its states have more than the limit of {self.most_numbers:,} jumps between "
                f"them, which grows with max_states"
            )
