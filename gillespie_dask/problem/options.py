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
        """The names that have a value at each output time."""
        return (*self.species, *self.reaction, *self.definition, *self.observation)


class Limits(NamedTuple):
    """The limits on the number of reactions. Stores and kernels read these fields by name."""

    max_events: int | None = None  # ends the path
    max_interval_events: int = MAX_INTERVAL_EVENTS  # between two output times; an error


class Accuracy(NamedTuple):
    """The setting of an approximate method, which has one field set. An exact one has none."""

    dt: float | None = None
    tolerance: float | None = None

    @property
    def given(self) -> dict[str, float]:
        """The field that is set, by name. It is empty for an exact method."""
        return {name: value for name, value in self._asdict().items() if value is not None}


EXACT = Accuracy()


class Options(NamedTuple):
    """What is recorded, when a path stops, and the method that computes it."""

    recorded: Recorded
    stop: Expr | None
    limits: Limits
    method: str
    revision: int
    accuracy: Accuracy = EXACT

    @property
    def in_steps(self) -> bool:
        """True if the method is `binomial`, which takes steps of length `dt`."""
        return self.accuracy.dt is not None

    @property
    def in_plain_steps(self) -> bool:
        """True for the binomial steps of revision 1, which only old stores keep to.

        They read a recurring condition at a step's start, take every rate as a hazard, key the
        draws of a cut step on its time, and give no verdict.
        """
        return self.in_steps and self.revision == 1

    @property
    def has_refined_steps(self) -> bool:
        """True for binomial steps of revision 2 or later; compare `in_plain_steps`."""
        return self.in_steps and not self.in_plain_steps


def method_text(record: Mapping[Any, Any]) -> str:
    """Describe the method that a store's options or a dataset's attributes name."""
    return " ".join(filter(None, [record["method"], accuracy_text(record)]))


def accuracy_text(record: Mapping[Any, Any]) -> str:
    """Describe the setting of an approximate method, and a filter's blocks. It is "" if exact."""
    given = [f"{name} = {record[name]:g}" for name in Accuracy._fields if record.get(name)]
    if "blocks" in record:
        given.append(f"blocks = {record['blocks']}")
    return f"(approximate, {', '.join(given)})" if given else ""
