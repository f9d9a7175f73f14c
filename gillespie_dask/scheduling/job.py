"""`Job`: all that sharding, storing, resuming and verifying know of what they compute."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

from numpy.typing import NDArray

from gillespie_dask.model.model import Model
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.storage.commit import ShardFiles
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.manifest import Definition, Manifest
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import Checkpoint, Ints

if TYPE_CHECKING:
    import xarray as xr

Arrays: TypeAlias = dict[str, NDArray[Any]]  # results by name, with the rows along the first axis


class Batching(NamedTuple):
    """How many rows a job likes to compute in one call. It changes no number."""

    width: int = 1  # fewer rows take about as long as this many
    efficient: int = 1  # from this many on, a call's own cost does not matter
    largest_pilot: int = 1024  # 0 to choose a shard's size without timing any rows
    reduces: bool = False  # a task keeps no rows, so its memory does not limit a shard's size


class Outline(NamedTuple):
    """What a store's options say of its job, with no need to load the model."""

    swept: Sequence[str]
    method: str
    seed: str
    first_id: int | None  # None unless the replicates' IDs are consecutive
    row: str = "replicate"  # what users call one
    doubts: str = ""  # why its results cannot be trusted, if that is known before they exist
    is_judged: bool = False  # whether the results themselves may give further doubts


class InStore(NamedTuple):
    """Where a dataset came from."""

    files: Files
    manifest: Manifest
    model: Model | None  # if it was at hand, since a store lacks its callables


class OtherJob(Exception):
    """A store holds another job of the same kind. Each argument describes one difference."""


class Computation(Protocol):
    """Work that gives rows of results, one for each replicate at each sweep point.

    A row depends only on the job and on its position, so it can be computed anywhere, with any
    other rows, any number of times. A job is pickled to each worker, and called from many threads.
    A `checkpoint` is a function that long work calls now and then, and that raises to cancel it.
    """

    @property
    def sizes(self) -> tuple[int, ...]:
        """The length of each swept dim, and last the number of replicates."""

    @property
    def batching(self) -> Batching:
        """The numbers of rows that the job computes efficiently in one call."""

    def empty(self, rows: int) -> Arrays:
        """Allocate the results of so many rows."""

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        """Overwrite `out`. `positions` has an array for each dim, with an entry for each row."""

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        """Do the work of these rows, to be timed. With no rows, do what is only done once."""

    def probe(self) -> Checkpoint:
        """Return a small check to send ahead, which raises where the job cannot be computed."""


class Job(Computation, Protocol):
    """A computation that a store can hold."""

    kind: ClassVar[str]  # its key in `stores.kinds.KINDS`
    store_type: ClassVar[type[Any]]  # `runs.store.Store`, or the subclass that keeps it

    @property
    def has_callables(self) -> bool:
        """True if the rows depend on code, which a store cannot hold."""

    def describe(self, position: tuple[int, ...]) -> str:
        """Return the words that name a row in a message."""

    def definition(self) -> Definition:
        """Return the job as the data that a store keeps."""

    def schema(self, grid: Grid, provenance: Mapping[str, Any]) -> Schema:
        """Return the arrays of a new store. An existing store keeps its arrays and chunks."""

    def match(self, held: Definition) -> Self:
        """Return the store's job, or this one if it has more replicates.

        Raise `OtherJob` if the two differ in anything else.
        """

    @classmethod
    def load(cls, held: Definition, model: Model | None, engine: str) -> Self:
        """Rebuild the job that a store defines.

        `model` supplies the callables. Raise `OtherJob` if it differs from the store's model.
        """

    @staticmethod
    def outline(options: Mapping[str, Any]) -> Outline:
        """Describe the job from a store's options alone."""

    @staticmethod
    def present(dataset: "xr.Dataset", origin: InStore) -> "xr.Dataset":
        """Turn the store's public arrays into the dataset that users get."""


class Staged(Job, Protocol):
    """A job whose rows are too long for a task. Each is a shard, and is reached in stages."""

    def run_stages(
        self, rows: Sequence[int], store: ShardFiles | None, runner: Runner, progress: bool | None
    ) -> None:
        """Do the work of these rows, keeping each stage in the store. `compute` then gives them."""

    def recheck(self, held: Arrays, row: int, samples: int | None) -> str | None:
        """Recompute some parts of a row, or with None all, and describe the first that differs."""

    def recheck_saved(self, store: ShardFiles, row: int, samples: int | None) -> str | None:
        """Recheck a row's last saved stage, if any, and describe the first part that differs."""

    def forget_saved(self, store: ShardFiles, row: int) -> None:
        """Drop a row's saved stages, so that it starts again."""


def bytes_per_row(job: Computation) -> int:
    """Return the size of one row's results."""
    return sum(math.prod(array.shape[1:]) * array.itemsize for array in job.empty(0).values())
