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
    """Rows of results, one for each replicate at each sweep point.

    A row depends only on the job and on its own position, so it can be computed anywhere, in any
    company, any number of times. A job is pickled to each worker, and called from many threads.
    """

    @property
    def sizes(self) -> tuple[int, ...]:
        """Along each swept dim, and last the replicates."""

    @property
    def batching(self) -> Batching: ...

    def empty(self, rows: int) -> Arrays: ...

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        """Overwrite `out`. `positions` has an array for each dim, with an entry for each row."""

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        """Do the work of these rows, to be timed. With no rows, do what is only done once."""

    def probe(self) -> Checkpoint:
        """Something small to send ahead, which raises in a process that cannot compute the job."""


class Job(Computation, Protocol):
    """A computation that a store can hold."""

    kind: ClassVar[str]  # its key in `stores.kinds.KINDS`
    store_type: ClassVar[type[Any]]  # `runs.store.Store`, or the subclass that keeps it

    @property
    def has_callables(self) -> bool:
        """Whether the rows depend on code, which a store cannot hold."""

    def describe(self, position: tuple[int, ...]) -> str:
        """Names a row in a message."""

    def definition(self) -> Definition: ...

    def schema(self, grid: Grid, provenance: Mapping[str, Any]) -> Schema:
        """The arrays of a new store. One that exists keeps its own arrays and chunk shapes."""

    def match(self, held: Definition) -> Self:
        """The store's job, or this one if it has more replicates. Raises `OtherJob` otherwise."""

    @classmethod
    def load(cls, held: Definition, model: Model | None, engine: str) -> Self:
        """The store's job. `model` supplies the callables; if it differs, raises `OtherJob`."""

    @staticmethod
    def outline(options: Mapping[str, Any]) -> Outline: ...

    @staticmethod
    def present(dataset: "xr.Dataset", origin: InStore) -> "xr.Dataset":
        """What users get, given the store's public arrays."""


class Staged(Job, Protocol):
    """A job whose rows are too long for a task. Each is a shard, and is reached in stages."""

    def run_stages(
        self, rows: Sequence[int], store: ShardFiles | None, runner: Runner, progress: bool | None
    ) -> None:
        """Do the work of these rows, keeping each stage in the store. `compute` then gives them."""

    def recheck(self, held: Arrays, row: int, samples: int | None) -> str | None:
        """Recompute some parts of a row, or with None all, and describe the first that differs."""

    def recheck_saved(self, store: ShardFiles, row: int, samples: int | None) -> str | None:
        """The same for the last stage that is kept of it, if there is one."""


def bytes_per_row(job: Computation) -> int:
    return sum(math.prod(array.shape[1:]) * array.itemsize for array in job.empty(0).values())
