"""The options that are the same for every path, and that a prepared model depends on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gillespie_dask.expressions.trees import Expr

MAX_INTERVAL_EVENTS = 10**9
# Said of the peaks and passage times of an approximate method.
AT_RESOLUTION = "at the steps' resolution"


class Recorded(NamedTuple):
    """The labels along each dim of the outputs, which the fields are named after."""

    species: tuple[str, ...]
    reaction: tuple[str, ...]  # and the events, whose firings are counted likewise
    definition: tuple[str, ...]
    recorded_event: tuple[str, ...]
    tracked: tuple[str, ...]  # the names whose peaks are kept
    observation: tuple[str, ...] = ()

    @property
    def over_time(self) -> tuple[str, ...]:
        return (*self.species, *self.reaction, *self.definition, *self.observation)


class Limits(NamedTuple):
    """On the number of reactions. Stores and kernels read these fields by their names."""

    max_events: int | None = None  # ends the path
    max_interval_events: int = MAX_INTERVAL_EVENTS  # between two output times; an error


class Accuracy(NamedTuple):
    """An approximate method has one of these set, and an exact one neither."""

    dt: float | None = None
    tolerance: float | None = None

    @property
    def given(self) -> dict[str, float]:
        return {name: value for name, value in self._asdict().items() if value is not None}


EXACT = Accuracy()


class Options(NamedTuple):
    recorded: Recorded
    stop: Expr | None
    limits: Limits
    method: str
    revision: int
    accuracy: Accuracy = EXACT

    @property
    def in_steps(self) -> bool:
        return self.accuracy.dt is not None

    @property
    def in_plain_steps(self) -> bool:
        """Whether these are the binomial steps of revision 1, which only old stores keep to.

        They read a recurring condition at a step's start, take every rate as a hazard, key the
        draws of a cut step on its time, and give no verdict.
        """
        return self.in_steps and self.revision == 1

    @property
    def has_refined_steps(self) -> bool:
        """Whether these are binomial steps of a later revision, which does all of that."""
        return self.in_steps and not self.in_plain_steps


def method_text(record: Mapping[Any, Any]) -> str:
    """The method in a store's options or a dataset's attributes."""
    return " ".join(filter(None, [record["method"], accuracy_text(record)]))


def accuracy_text(record: Mapping[Any, Any]) -> str:
    """Empty for an exact method."""
    given = [(name, record[name]) for name in Accuracy._fields if record.get(name) is not None]
    return "".join(f"(approximate, {name} = {value:g})" for name, value in given)
