"""The one thing that an engine does: advance the states of a bank through some times."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from gillespie_dask.engines.spares import Spares
from gillespie_dask.problem.results.filtering import FilterData
from gillespie_dask.problem.results.outputs import Log, Results
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint, Floats, Words


def carry_on() -> None:
    """Do nothing. This is the checkpoint for work that only Ctrl-C can cancel."""


class Stepper(Protocol):
    """An engine at work on one bank. It serves one thread."""

    def advance(
        self, times: Floats, out: Results, checkpoint: Checkpoint = carry_on, log: Log | None = None
    ) -> None:
        """Take the bank's states to the last of `times`, or to their stops, in place.

        `out` gets the outputs of this stretch alone. The states may be read or changed between
        two calls. A path that fails raises `Fault`, and leaves the states of no further use.
        """


class Engine(Protocol):
    """A problem made ready to run by one method. Any number of threads may share it."""

    def bank_size(self, bytes_per_path: int) -> int:
        """Return the most paths that a bank should hold, if each starts with so many bytes."""

    def draw_many(self, name: str, arguments: Sequence[Floats], streams: Words) -> Floats:
        """Return the draws that `distributions.sampling.draw_many` gives, at the engine's speed."""

    def stepper(self, bank: Bank) -> Stepper:
        """Return the object that advances the paths of a bank."""

    def advance(
        self, bank: Bank, times: Floats, out: Results, checkpoint: Checkpoint, log: Log | None
    ) -> None:
        """Do what the bank's stepper would, for a bank that is advanced only once."""


# Given an engine of its own kind, it runs the filters of a bank on up to so many threads. The bank
# is left with the last particles of each, but only the last filter keeps what they have pending.
# Banks that share `Spares` must have the same data, but for its limits on work.
RunFilters: TypeAlias = Callable[[Any, Bank, FilterData, Results, Checkpoint, int, Spares], None]
