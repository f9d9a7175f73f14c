"""`Likelihood`: all that an estimator knows of what it scores values with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.inference.likelihoods.swarms import Passed, Swarm
from gillespie_dask.model.model import Model
from gillespie_dask.scheduling.job import Arrays, Computation, Outline
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

UNIT_LOG_LIKELIHOOD = "unit_log_likelihood"  # (row, unit), from a likelihood that has units
TERMS = "terms"  # (row, term), from a likelihood that has been asked for its terms


class Rows(NamedTuple):
    """The points at which a likelihood is asked for. A row's result depends on no other row."""

    values: Mapping[str, Floats]  # (row, element), for each name that is tried
    ids: Ints  # a row's ID and the likelihood's seed choose its random numbers
    work_limits: Ints | None = None  # see `Work`; with None, too much work is an error
    unit_ids: Ints | None = None  # (row, unit): if given, these take the place of `ids`

    def at(self, places: Any) -> Self:
        """Return some of the rows."""
        values = {name: tried[places] for name, tried in self.values.items()}
        optional = (None if part is None else part[places] for part in self[2:])
        return type(self)(values, self.ids[places], *optional)

    @classmethod
    def joined(cls, groups: Sequence[Self]) -> Self:
        """Return the rows of these groups, one after another. All must try the same names."""
        values = {
            name: np.concatenate([group.values[name] for group in groups])
            for name in groups[0].values
        }
        ids = np.concatenate([group.ids for group in groups])
        limits = [group.work_limits for group in groups if group.work_limits is not None]
        joined = cls(values, ids, np.concatenate(limits) if limits else None)
        widths = [group.unit_ids.shape[1] for group in groups if group.unit_ids is not None]
        if not widths:
            return joined
        unit_ids = [
            group.ids[:, None].repeat(widths[0], 1) if group.unit_ids is None else group.unit_ids
            for group in groups
        ]
        return joined._replace(unit_ids=np.concatenate(unit_ids))


class Work(NamedTuple):
    """How a likelihood's cost can grow with its values. The defaults describe a fixed cost.

    Under a limit, a likelihood drops whatever would take more work, such as a particle with too
    many events. Its job then also gives two arrays by row: `work`, the most that anything kept
    took, and `dropped`, how many things were dropped. Work is a count, so it is the same on any
    machine.
    """

    highest_limit: int = 0
    needs_limit: bool = False  # whether a lower limit saves any time
    repeats: int = 1  # how many times a row may do as much work as the limit allows
    takes_memory: bool = False  # whether work takes memory as well as time


class Finding(NamedTuple):
    """The type and attributes of a number that a likelihood reports, for `doubts` to judge."""

    dtype: np.dtype[Any]
    attrs: dict[str, str]


class Wording(NamedTuple):
    """The words with which messages speak of a likelihood. Only `method` is always needed."""

    method: str
    effort: str = ""  # what there can be more of to lower its noise, such as "particles"
    times_the_effort: Callable[[int], str] = "{} times the effort".format
    beyond_limit: Callable[[int], str] = "the work passed its limit of {:,}".format
    limit_option: str = "the limit on work"


class Likelihood(Protocol):
    """Turns rows of values and IDs into a job that gives their log-likelihoods.

    A likelihood may be noisy, but the exponential of what it gives must be an unbiased estimate. No
    method changes a likelihood; those that vary it return a new one.
    """

    kind: ClassVar[str]  # its key in `kinds.KINDS`

    # Computing

    @property
    def models(self) -> tuple[Model, ...]:
        """The models whose parameters, definitions and initial counts can be tried."""

    @property
    def seed(self) -> np.random.SeedSequence | None:
        """The root of its random numbers, or None if it has no single one."""

    @property
    def has_given_seed(self) -> bool:
        """Whether the user chose the seed. If not, a store's seed takes its place."""

    def with_seed(self, seed: np.random.SeedSequence) -> Self:
        """Return the same likelihood with other random numbers."""

    def check_tried(self, names: Sequence[str]) -> None:
        """Raise an InputError if values cannot be tried for one of these names of its models."""

    def can_run(self, values: Mapping[str, Floats]) -> NDArray[np.bool_]:
        """Return for each row whether its models can take these values; see joint_limits.py."""

    def job(self, rows: Rows, engine: str) -> Computation:
        """Return a job whose arrays have a `log_likelihood` for each row, and may have more."""

    @property
    def work(self) -> Work:
        """How the cost of a row can grow with its values."""

    @property
    def unit_labels(self) -> tuple[str, ...]:
        """A label for each of its independent terms, or none unless it is a panel's.

        Its job then also gives UNIT_LOG_LIKELIHOOD, in which a unit's term depends only on its own
        ID and on the values that it reads. The last unit is the rest, whose label is "".
        """

    def readers(self, name: str) -> Ints:
        """Return for each element of a name the one unit that reads it, NONE or SEVERAL."""

    def for_scouting(self) -> Self:
        """Return the cheapest likelihood with the same work in each repeat, however noisy."""

    @property
    def effort(self) -> int:
        """How much it spends on lowering its noise, such as its particles; 0 if it has no noise."""

    def walk(self, swarm: Swarm, engine: str, checkpoint: Checkpoint) -> Passed:
        """Take a swarm through the data once. This is only asked of a likelihood with noise."""

    # Judging

    @property
    def findings(self) -> Mapping[str, Finding]:
        """The numbers that `examine` gives, by name."""

    def examine(self, rows: Rows, engine: str, checkpoint: Checkpoint) -> dict[str, Any]:
        """Return its findings about a few rows that are typical of an estimator's answer."""

    def why_impossible(self, results: Arrays) -> tuple[str, str]:
        """Return how far some rows got, none of which explained the data, and a remedy."""

    # These two go by the results alone, so they work without a model's callables.

    @staticmethod
    def doubts(results: "xr.Dataset", dim: str) -> Iterator[str]:
        """Yield each doubt about results that have its `attributes`, and findings along `dim`."""

    @staticmethod
    def wording(attrs: Mapping[Any, Any]) -> Wording:
        """Return the words for the likelihood that has these `attributes`."""

    # Showing and storing

    def card_rows(self, tried: Sequence[str]) -> dict[str, list[str]]:
        """Return the lines that show it, less the values of the names that are `tried`."""

    def attributes(self, record_name: str, made_with: Mapping[str, str]) -> dict[str, Any]:
        """Return attributes for results. Its options are among them, as JSON under that name."""

    def definition(self, engine: str) -> Definition:
        """Return all that a store needs to make it again, but for callables."""

    @classmethod
    def stored(cls, in_store: Definition, models: Sequence[Model]) -> Self:
        """Return a store's likelihood. Any `models` supply its callables."""

    @staticmethod
    def outline(options: Mapping[str, Any]) -> Outline:
        """Return the short description that a store shows, from its definition's options."""

    def with_defaults_from(self, in_store: Self) -> Self:
        """Return the same likelihood, with the store's choices wherever the user made none."""

    def differences(self, in_store: Self) -> Iterator[str]:
        """Yield each way in which it is not the likelihood that a store holds."""


@runtime_checkable
class HasTerms(Protocol):
    """A likelihood that may be a sum over many individuals, which makes it quicker to climb."""

    @property
    def term_counts(self) -> Floats | None:
        """How many times each term counts in the sum, or None if it is no such sum."""

    def with_terms(self) -> Likelihood:
        """Return the same likelihood, whose job also gives TERMS, or NaN for a row that fails."""


@runtime_checkable
class HasParticles(Protocol):
    """A likelihood that comes from filters, whose particles give bands, paths and states."""

    def filters_at(self, rows: Rows) -> Any:
        """Return the `FilterSpec` with a filter for each of these rows."""


@runtime_checkable
class HasIndividuals(Protocol):
    """A likelihood of individuals that are each seen once, which has histograms and no bands."""

    def terms_by_individual(self, rows: Rows) -> tuple[Floats, Floats]:
        """Return the log probabilities along (row, individual), and when each was seen.

        The individuals are in an order that the data decides, so that models can be compared.
        """

    def plot_histograms(
        self, values: Any, names: Any, time: Any, draws: int, layout: Mapping[str, Any]
    ) -> "Figure":
        """Draw the data over the model at some values or a posterior's; see `Snapshots.plot`."""
