"""The options that are the same for every path, and that a prepared model depends on."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from gillespie_dask.expressions.trees import Expr

MAX_INTERVAL_EVENTS = 10**9
HYBRID = "hybrid"
MEAN_FIELD = "mean_field"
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
    """The settings that decide how close a method comes. One that fires every event has none."""

    dt: float | None = None
    tolerance: float | None = None
    atol: float | None = None  # the error allowed in a continuous species, in individuals
    continuous: tuple[str, ...] | None = None  # the species that `hybrid` takes as real numbers

    @property
    def amount_tolerance(self) -> float:
        """The `atol` of a method that integrates, which by default follows from its tolerance."""
        return self.atol or 0.01 * self.given["tolerance"]

    @classmethod
    def from_record(cls, record: Mapping[Any, Any]) -> Self:
        """Read the settings among the keys of a store's record."""
        accuracy = cls(*map(record.get, cls._fields))
        return accuracy._replace(continuous=accuracy.continuous and tuple(accuracy.continuous))

    @property
    def given(self) -> dict[str, Any]:
        """The fields that are set, by name."""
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
    reports_means: bool = False  # whether an observation is given as its mean, and not drawn

    @property
    def is_mean_field(self) -> bool:
        """True if all species are continuous, and each draw counts as its mean."""
        return self.method == MEAN_FIELD

    @property
    def integrates(self) -> bool:
        """True if the method solves differential equations between events."""
        return self.method in (HYBRID, MEAN_FIELD)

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
    given = [f"{name} = {record[name]:g}" for name in ("dt", "tolerance") if record.get(name)]
    if "blocks" in record:
        given.append(f"blocks = {record['blocks']}")
    return f"(approximate, {', '.join(given)})" if given else ""
