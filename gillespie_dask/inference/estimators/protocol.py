"""`Estimator`: all that the rounds know of a method that tries values in a likelihood."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from gillespie_dask.errors import Error
from gillespie_dask.inference.likelihoods.protocol import Likelihood, Rows
from gillespie_dask.inference.likelihoods.swarms import Swarms
from gillespie_dask.scheduling.job import Arrays

# What a search wants of a round: log-likelihoods, or passes of swarms through the data.
Request: TypeAlias = Rows | Swarms


class State(Protocol):
    """How far one of an estimator's independent searches has got, such as one chain of a fit."""

    number: int  # of the search
    round: int  # how many times it has taken results

    def to_bytes(self) -> bytes:
        """Return all that the search needs to go on to the very same numbers."""


class Evaluate(Protocol):
    """Computes a likelihood's job for some rows, under a progress bar with this label."""

    def __call__(self, likelihood: Likelihood, rows: Request, label: str) -> Arrays: ...


S = TypeVar("S", bound=State)


class Estimator(Protocol[S]):
    """Asks for rows and takes their results, round by round, until each search is done.

    All that changes is in the states. What a search asks for follows from its state alone, so it
    is the same on any workers, in any company and after a stop.
    """

    @property
    def likelihood(self) -> Likelihood:
        """The likelihood that scores the rows."""

    @property
    def searches(self) -> str:
        """What messages call its searches, such as "chains"."""

    def first_states(self, numbers: Sequence[int], evaluate: Evaluate) -> list[S]:
        """Return the states in which these searches begin. It may try some values to find them."""

    def restore(self, saved: bytes) -> S:
        """Return the state that gave these bytes."""

    def ask(self, state: S) -> Request | None:
        """Return the rows of the search's next round, or None if it is done."""

    def tell(self, state: S, results: Arrays) -> None:
        """Update the state with the arrays that the likelihood's job gave for those rows."""

    def progress(self, states: Sequence[S]) -> str:
        """Return what these searches ask for, and how far the slowest of them has got."""

    def explain(self, rows: Any, error: Error) -> Error:
        """Return the error to raise when the model cannot run with one of the rows it asked for."""
