"""The options that are the same for every path, and that a prepared model depends on."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from gillespie_dask.expressions.trees import Expr

MAX_INTERVAL_EVENTS = 10**9
HYBRID = "hybrid"
MEAN_FIELD = "mean_field"
INTEGRATING = (HYBRID, MEAN_FIELD)  # they solve differential equations between events
# The methods that can be approximate, each with the field of `Accuracy` that tells how coarse it
# is. With no continuous species, `hybrid` is exact but for the tolerance of its integrator.
APPROXIMATE = {"binomial": "dt", "tau": "tolerance", HYBRID: "continuous", MEAN_FIELD: None}
# These fire many reactions in one step, so their peaks and passage times are `AT_RESOLUTION`.
STEPPING = ("binomial", "tau")
AT_RESOLUTION = "at the steps' resolution"
_MOST_NAMES = 6  # of continuous species, in the text of a method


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
    """The settings that decide how close a method comes. See `Approximation` for labels."""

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
        """Read the settings among the keys of a store's record, or among a dataset's attributes."""
        names = record.get("continuous")
        if isinstance(names, str):
            names = json.loads(names)
        return cls(*map(record.get, cls._fields))._replace(continuous=names and tuple(names))

    @property
    def given(self) -> dict[str, Any]:
        """The fields that are set, by name."""
        return {name: value for name, value in self._asdict().items() if value is not None}

    @property
    def attributes(self) -> dict[str, Any]:
        """The fields that are set, as the plain numbers and text that netCDF can hold."""
        return self.given | ({"continuous": json.dumps(self.continuous)} if self.continuous else {})


EXACT = Accuracy()


class Approximation(NamedTuple):
    """An approximate method, and the one setting that tells how coarse it is.

    This is what results are labelled with, and what later runs inherit.
    """

    method: str
    accuracy: Accuracy

    @classmethod
    def of(cls, method: str, accuracy: Accuracy) -> Self | None:
        """Return the approximation that a run makes, or None if it is exact."""
        if method not in APPROXIMATE:
            return None
        name = APPROXIMATE[method]
        if name is None:
            return cls(method, EXACT)
        value = getattr(accuracy, name)
        return cls(method, Accuracy(**{name: value})) if value else None

    @classmethod
    def from_record(cls, record: Mapping[Any, Any]) -> Self | None:
        """Return the approximation that a store's record or a dataset's attributes name."""
        return cls.of(record.get("method", ""), Accuracy.from_record(record))

    @property
    def setting(self) -> Any:
        """The `dt`, the `tolerance` or the continuous species. The mean field has None."""
        return next(iter(self.accuracy.given.values()), None)

    @property
    def setting_text(self) -> str:
        """The value of the setting, in words."""
        names = self.accuracy.continuous
        if names is None:
            return "" if self.setting is None else f"{self.setting:g}"
        more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
        return ", ".join(names[:_MOST_NAMES]) + more

    @property
    def text(self) -> str:
        """The method and its setting, in words."""
        return method_text({"method": self.method} | self.accuracy.given)

    def is_coarser_than(self, other: "Approximation | None") -> bool:
        """Return True unless the other is the same method, and approximates at least as much."""
        if other is None or other.method != self.method:
            return True
        if self.accuracy.continuous:
            return not set(self.setting) <= set(other.setting)
        return self.setting is not None and bool(self.setting > other.setting)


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
    def approximation(self) -> Approximation | None:
        """The approximation that the method makes, or None if it is exact."""
        return Approximation.of(self.method, self.accuracy)

    @property
    def is_mean_field(self) -> bool:
        """True if all species are continuous, and each draw counts as its mean."""
        return self.method == MEAN_FIELD

    @property
    def integrates(self) -> bool:
        """True if the method solves differential equations between events."""
        return self.method in INTEGRATING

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
    approximation = Approximation.from_record(record)
    words = ["approximate"]
    if approximation and approximation.setting:
        words.append(f"{APPROXIMATE[approximation.method]} = {approximation.setting_text}")
    if "blocks" in record:
        words.append(f"blocks = {record['blocks']}")
    return f"({', '.join(words)})" if approximation or "blocks" in record else ""
