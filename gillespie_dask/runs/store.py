"""`Store`: a job with its files. It computes what they lack, and compares them with the job.

It writes a job shard by shard. A job that is kept in another way names a subclass as its
`store_type`.
"""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np

from gillespie_dask.errors import StoreError
from gillespie_dask.model.model import Model
from gillespie_dask.scheduling.job import Arrays, InStore, Job, OtherJob
from gillespie_dask.scheduling.progress import progress_bar
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.scheduling.tasks import WriteShard
from gillespie_dask.storage import format_1
from gillespie_dask.storage.commit import Ledger, Publisher, ShardFiles, published
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.folders import in_portable_folders, require_distinct_folders
from gillespie_dask.storage.grid import Grid, Shard
from gillespie_dask.storage.manifest import Manifest, has_uuid, load_definition
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import REPLICATE, Ints

if TYPE_CHECKING:
    import xarray as xr

J = TypeVar("J", bound=Job)

_PUBLISH_SECONDS = 2.0
_LONGEST_INDEX_READ = 2**20
SAMPLE_PER_SHARD = 32
_KEEPS = {"ensemble": "replicates", "summary": "summary"}  # the `keep` that gives each kind


class Finished(NamedTuple):
    """How much of a store has been computed."""

    paths: int
    shards: int
    stages: tuple[str, ...] = ()  # how far each chain of a fit is


class Store(Generic[J]):
    """A job together with the files that hold its results."""

    def __init__(self, files: Files, manifest: Manifest, job: J) -> None:
        self.files = files
        self.manifest = manifest
        self.job = job
        self.grid = manifest.grid

    # These three need no job, so they work without the model's callables.

    @staticmethod
    def shown_in(files: Files, manifest: Manifest) -> int | None:
        """Return how many replicates a reader sees, or None if there is nothing to open."""
        return published(files)

    @classmethod
    def finished_in(cls, files: Files, manifest: Manifest) -> Finished:
        """Return how many paths and shards have been computed."""
        ledger = Ledger(files, manifest.grid)
        return Finished(ledger.finished_paths, ledger.finished_shards)

    @staticmethod
    def arrays_in(
        files: Files, manifest: Manifest, replicates: int, first_id: int | None
    ) -> "xr.Dataset":
        """Open the first `replicates` lazily. `first_id` is given if their IDs are consecutive."""
        import pandas as pd

        from gillespie_dask.storage.reading import open_dataset

        ids = None
        if first_id is not None and _LONGEST_INDEX_READ < replicates < 2**63 - first_id:
            ids = pd.RangeIndex(first_id, first_id + replicates)  # takes no memory and no reading
        unread = None if ids is None else [REPLICATE]
        dataset = open_dataset(files, manifest.uuid, drop_variables=unread)
        if dataset.sizes[REPLICATE] > replicates:
            dataset = dataset.isel({REPLICATE: slice(replicates)})
        return dataset if ids is None else dataset.assign_coords({REPLICATE: ids})

    @cached_property
    def schema(self) -> Schema:
        """The arrays that the store was created with, whatever a new one would have."""
        schema = self.job.schema(self.grid, self.manifest.provenance)
        schema = in_portable_folders(schema, existing=self.manifest.chunks)
        require_distinct_folders(self.files, schema.chunks)
        if self.manifest.format_version == 1:
            return schema.with_chunks(format_1.chunks(schema, self.grid))
        if unknown := self.manifest.chunks.keys() - schema.chunks.keys():
            raise StoreError(
                f"the store {self.files.name} has the array {min(unknown)}, which this "
                f"gillespie_dask does not compute; upgrade gillespie_dask"
            )
        return schema.with_chunks(self.manifest.chunks)

    @cached_property
    def shards(self) -> ShardFiles:
        return ShardFiles(self.files, self.manifest.uuid, self.grid, self.schema.results)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.files, self.grid)

    def finished(self) -> Iterator[Shard]:
        """Yield the shards of which any replicates have been written."""
        return (shard for shard in self.grid.shards() if self.ledger.lengths[shard])

    def read(self, shard: Shard) -> Arrays:
        """Return a shard's finished rows, private arrays too, with the grid's dims first."""
        return self.shards.read(shard, int(self.ledger.lengths[shard]))

    def fill(self, runner: Runner, replicates: int, progress: bool | None) -> None:
        """Compute the shards that the first `replicates` lack."""
        wanted = self.grid.with_replicates(replicates)
        lacking = self.ledger.lengths[..., : wanted.counts[-1]] < wanted.widths(-1)
        self._compute(
            runner, (shard for shard in wanted.shards() if lacking[shard]), wanted, progress
        )

    def recompute(self, runner: Runner, shards: list[Shard]) -> None:
        """Compute these shards again, and replace what the store has of them."""
        for shard in shards:
            self.ledger.lengths[shard] = 0  # so that it is not published before it is mended
        self._compute(runner, shards, self.grid, progress=False)

    def sample(self, shard: Shard, rows: int) -> tuple[list[Ints], Arrays]:
        """Return the positions of some rows of a finished shard, and what is stored of them."""
        shape = (*self.grid.shape(shard)[:-1], int(self.ledger.lengths[shard]))
        chosen = np.unique(np.linspace(0, math.prod(shape) - 1, rows).astype(np.int64))
        offsets = np.unravel_index(chosen, shape)
        stored = {name: array[offsets] for name, array in self.read(shard).items()}
        corner = [part.start for part in self.grid.region(shard)]
        positions = [offset + start for offset, start in zip(offsets, corner, strict=True)]
        return positions, stored

    def mismatch(self, shard: Shard, rows: int = SAMPLE_PER_SHARD) -> str | None:
        """Recompute some rows of a finished shard, and describe the first that differs."""
        positions, stored = self.sample(shard, rows)
        computed = self.job.empty(len(positions[0]))
        self.job.compute(positions, computed, lambda: None)
        difference = first_difference(stored, computed)
        if difference is None:
            return None
        name, row = difference
        path = self.job.describe(tuple(int(along[row]) for along in positions))
        return f"the stored {name} of {path} are not what it recomputes to"

    def check_callables(self) -> None:
        """Refuse callables whose results differ from those stored, since a store holds no code."""
        if not self.job.has_callables:
            return
        for mismatch in filter(None, self._spot_checks()):
            raise StoreError(
                f"the store {self.files.name} holds another {self.job.kind}: {mismatch}. "
                f"A callable of the model, or a value that it captures, has changed"
            )

    def _spot_checks(self) -> Iterator[str | None]:
        """Recompute a little of what is held, and give each part's mismatch, if it has one."""
        finished = np.argwhere(self.ledger.lengths).tolist()
        return map(self.mismatch, {*map(tuple, finished[:1] + finished[-1:])})

    def _compute(
        self, runner: Runner, shards: Iterable[Shard], wanted: Grid, progress: bool | None
    ) -> None:
        """Write and publish these shards. The bar shows how much of `wanted` is done."""
        ledger = self.ledger
        publisher = Publisher(self.shards, self.schema)
        publisher.publish(ledger.prefix)
        next_publication = time.monotonic() + _PUBLISH_SECONDS

        def on_done(shard: Shard, _: None) -> None:
            nonlocal next_publication
            shape = self.grid.shape(shard)
            count(math.prod(shape[:-1]) * (shape[-1] - int(ledger.lengths[shard])))
            ledger.mark(shard)
            if time.monotonic() > next_publication:
                publisher.publish(ledger.prefix)
                next_publication = time.monotonic() + _PUBLISH_SECONDS

        total = math.prod(wanted.sizes)
        done = ledger.finished_within(wanted)
        try:
            with progress_bar(progress, total, done) as count:
                runner.run(WriteShard(self.job, self.shards), shards, on_done)
        except Exception as error:
            # Show what was finished, unless the storage itself is the trouble.
            if not isinstance(error, OSError):
                with suppress(OSError):
                    publisher.publish(Ledger(self.files, self.grid).prefix)
            raise
        publisher.publish(ledger.prefix)
        self.files.tidy()


def load_store(
    files: Files, manifest: Manifest, kind: type[J], model: Model | None, engine: str
) -> Store[J]:
    """Rebuild the job that a manifest describes, and return it with its files."""
    require_kind(files, manifest, kind.kind)
    with refusing_other_jobs(files, kind.kind):
        job = kind.load(load_definition(files, manifest), model, engine)
    store: Store[J] = kind.store_type(files, manifest, job)
    return store


def reopened(origin: InStore, kind: type[J], model: Model | None) -> Store[J]:
    """Return the store that a dataset came from."""
    files, manifest, known = origin
    if not has_uuid(files, manifest.uuid):
        raise StoreError(f"the dataset's store is no longer at {files.name}; open it again")
    return load_store(files, manifest, kind, model or known, "auto")


def require_kind(files: Files, manifest: Manifest, kind: str) -> None:
    """Raise a `StoreError` if the store holds another kind of job."""
    if manifest.kind != kind:
        keep = _KEEPS.get(manifest.kind) if kind in _KEEPS else None
        remedy = f"give keep={keep!r} to go on with it, or " if keep else ""
        raise StoreError(
            f"the store {files.name} holds a job of the kind {manifest.kind!r}, not {kind!r}, "
            f"so it is left as it is; {remedy}choose another store"
        )


@contextmanager
def refusing_other_jobs(files: Files, kind: str) -> Iterator[None]:
    """Turn an `OtherJob` into a `StoreError` that lists the first differences."""
    try:
        yield
    except OtherJob as other:
        raise StoreError(
            f"the store {files.name} holds another {kind}, so it is left as it is. "
            f"It differs in {'; '.join(other.args[:4])}"
        ) from None


@contextmanager
def resumable(files: Files) -> Iterator[None]:
    """Add a note to a Ctrl-C that says how to go on."""
    try:
        yield
    except KeyboardInterrupt as interruption:
        interruption.add_note(
            f"Finished shards are safe. To go on, make the same call again, "
            f"or call gd.resume({files.name!r})."
        )
        raise


def without_remedy(fault: StoreError) -> str:
    """Return an error's message up to the semicolon that begins its remedy."""
    return str(fault).partition("; ")[0]


def first_difference(stored: Arrays, computed: Arrays) -> tuple[str, int] | None:
    """Return the name of the first array that differs and the row where it does, or None.

    Floats need only be close, since their last bits depend on the maths library.
    """
    for name, old in stored.items():
        new = computed[name]
        exact = old.dtype.kind != "f"
        same = old == new if exact else np.isclose(old, new, 1e-9, 1e-12, equal_nan=True)
        rows = same.reshape(len(old), -1).all(axis=1)
        if not rows.all():
            return name, int(rows.argmin())
    return None


def dataset_of(
    files: Files, manifest: Manifest, kind: type[Job], replicates: int, model: Model | None = None
) -> "xr.Dataset":
    """Return a store's first `replicates` as a dataset. A summary covers all that are finished."""
    first_id = kind.outline(manifest.options).first_id
    arrays = kind.store_type.arrays_in(files, manifest, replicates, first_id)
    return kind.present(arrays, InStore(files, manifest, model))
