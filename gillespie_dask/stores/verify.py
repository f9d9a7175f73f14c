"""Checks every chunk of a store, recomputes a sample of it, and mends what is wrong."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from gillespie_dask.arguments import whole
from gillespie_dask.engines.contract import carry_on
from gillespie_dask.errors import StoreError
from gillespie_dask.model.model import Model
from gillespie_dask.problem.rules import ERROR_MARGIN
from gillespie_dask.runs.ensemble.job import EnsembleJob
from gillespie_dask.runs.store import Store, load_store, without_remedy
from gillespie_dask.runs.summaries.audit import Audit
from gillespie_dask.runs.summaries.store import SummaryStore
from gillespie_dask.scheduling.job import Job
from gillespie_dask.scheduling.placement import runner_for
from gillespie_dask.scheduling.progress import progress_bar
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.storage.commit import ROOT_KEY, Publisher, ShardFiles, published, root_metadata
from gillespie_dask.storage.files import PRIVATE
from gillespie_dask.storage.grid import Shard
from gillespie_dask.storage.locations import Location, Options, files_at
from gillespie_dask.stores.kinds import identify
from gillespie_dask.typedefs import REPLICATE, Checkpoint, Ints

_SAMPLED_SHARDS = 8
_ESSENTIAL_ATTRIBUTES = ("_FillValue", "coordinates", "seed", "method")


@dataclass(frozen=True)
class Verification:
    """What `gd.verify` found. It counts as true if the store is sound, or has been repaired.

    Attributes:
        checked_shards: How many shards were read.
        unfinished_shards: How many are not yet computed, which is no fault.
        faults: A description of each fault that was found.
        damaged_shards: The shards that have a fault.
        repaired: Whether the faults have been repaired.
        compared_paths: How many paths the other engine computed too, if the model has variables and
            `engine` named the one that did not compute the store.
        parted_paths: How many of those have parted from the store's paths, which is no fault.

    Example:
        >>> model = gd.Model(species={"A": 5}, reactions={"decay": "A -> 0 @ 0.5 * A"})
        >>> _ = gd.Ensemble(model, times=[0, 1], replicates=4, seed=1).run("decay.zarr")
        >>> verification = gd.verify("decay.zarr")
        >>> bool(verification), verification.faults
        (True, ())
    """

    checked_shards: int
    unfinished_shards: int
    faults: tuple[str, ...]
    damaged_shards: tuple[Shard, ...]
    repaired: bool
    compared_paths: int = 0
    parted_paths: int = 0

    @property
    def ok(self) -> bool:
        """True if no fault was found, or if all have been mended."""
        return self.repaired or not self.faults

    def __bool__(self) -> bool:
        return self.ok


@dataclass(repr=False)
class _ReadBack:
    """A task that reads one shard, and returns what is wrong with it, or None."""

    verb: ClassVar[str] = "verify"
    shards: ShardFiles
    lengths: Ints

    def probe(self) -> Checkpoint:
        return self.shards.check_identity

    def __call__(self, shard: Shard, checkpoint: Checkpoint) -> str | None:
        checkpoint()
        try:
            self.shards.read(shard, int(self.lengths[shard]))
        except StoreError as fault:
            return without_remedy(fault)
        return None


def verify(
    store: Location,
    *,
    repair: bool = False,
    sample: int = 64,
    model: Model | None = None,
    client: Any = None,
    workers: int | None = None,
    engine: str = "auto",
    storage_options: Options = None,
    progress: bool | None = None,
) -> Verification:
    """Check a store for missing and damaged data, and optionally repair it.

    It reads every chunk. It also computes a sample of the replicates again, and compares them with
    what is stored.

    Args:
        store: The folder or URL of the store.
        repair: Whether to compute the damaged shards again.
        sample: About how many replicates to recompute and compare with the store.
        model: The store's model. Give it only if it has Python callables, which a store cannot
            hold.
        engine: As for `Ensemble.run`. If the model has variables, the store is always checked and
            repaired by the engine that computed it. Naming the other engine also compares the two
            on the sample, to the tolerance.
        client, workers, storage_options, progress: As for `Ensemble.run`.

    Returns:
        A `gd.Verification`.

    Example:
        >>> model = gd.Model(species={"A": 5}, reactions={"decay": "A -> 0 @ 0.5 * A"})
        >>> _ = gd.Ensemble(model, times=[0, 1], replicates=4, seed=1).run("decay.zarr")
        >>> gd.verify("decay.zarr").ok
        True
    """
    files = files_at(store, storage_options)
    sample = whole(sample, "sample", 0)
    shown = published(files)  # first, so that it cannot be ahead of the manifest
    loaded = load_store(files, *identify(files), model, engine)
    if repair and loaded.job.has_callables:
        # Repairing with a changed callable would mix two models, so a sample must first match.
        sample = max(sample, _SAMPLED_SHARDS**2)
    if isinstance(loaded, SummaryStore):
        with runner_for(client, workers) as runner:
            return _verify_summary(loaded, runner, repair, sample, progress)
    grid = loaded.grid
    ledger = loaded.ledger
    if shown is not None and shown > grid.sizes[-1]:
        shown = None  # only a damaged root can claim more than the manifest
    # What readers see must be sound even if its marker is lost.
    visible = np.clip((shown or 0) - np.arange(grid.counts[-1]) * grid.shard[-1], 0, grid.shard[-1])
    np.maximum(ledger.lengths, visible, out=ledger.lengths)
    damaged: dict[Shard, str] = {}
    with runner_for(client, workers) as runner:
        with progress_bar(progress, ledger.finished_paths) as count:

            def on_done(shard: Shard, fault: str | None) -> None:
                if fault:
                    damaged[shard] = fault
                count(grid.rows(shard))

            runner.run(_ReadBack(loaded.shards, ledger.lengths), loaded.finished(), on_done)
        sound = [shard for shard in loaded.finished() if shard not in damaged]
        checked = len(sound) + len(damaged)
        mismatches = dict(_recompute_sample(loaded, sound, sample))
        if mismatches and repair and loaded.job.has_callables:
            raise StoreError(
                f"{next(iter(mismatches.values()))}. A callable of the model may have changed, "
                f"so nothing is repaired"
            )
        damaged |= mismatches
        agreements = list(_agreements(loaded, sound, sample, engine))
        faults = [*_metadata_faults(loaded, shown), *(damaged[shard] for shard in sorted(damaged))]
        if repair and faults:
            _repair(loaded, runner, sorted(damaged))
    return Verification(
        checked_shards=checked,
        unfinished_shards=ledger.lengths.size - ledger.finished_shards,
        faults=tuple(faults),
        damaged_shards=tuple(sorted(damaged)),
        repaired=repair and bool(faults),
        compared_paths=len(agreements),
        parted_paths=agreements.count(False),
    )


def _verify_summary(
    store: SummaryStore, runner: Runner, repair: bool, sample: int, progress: bool | None
) -> Verification:
    """Verify a summary's store. Its shards are merged, so none can be named as damaged."""
    audit = Audit(store, runner, sample, progress)
    faults = [*(_metadata_faults(store, 0) if audit.is_published else ()), *audit.faults]
    if repair and faults:
        audit.repair()
    finished = 0
    shards = math.prod(store.grid.counts)
    with suppress(StoreError):  # a damaged state, which is among the faults
        finished = store.finished_in(store.files, store.manifest).shards
    return Verification(finished, shards - finished, tuple(faults), (), repair and bool(faults))


def _repair(store: Store[Job], runner: Runner, damaged: list[Shard]) -> None:
    store.recompute(runner, damaged)
    Publisher(store.shards, store.schema, mend=True).publish(store.ledger.prefix)
    if fault := next(_metadata_faults(store, published(store.files)), None):
        raise StoreError(f"the store {store.files.name} could not be mended: {fault}")


def _recompute_sample(
    store: Store[Job], shards: list[Shard], sample: int
) -> Iterator[tuple[Shard, str]]:
    """Recompute about `sample` rows of these shards, and yield each shard that differs, and how."""
    for shard, rows in _spread(shards, sample):
        if mismatch := store.mismatch(shard, rows):
            yield shard, mismatch


def _spread(shards: list[Shard], sample: int) -> Iterator[tuple[Shard, int]]:
    """Yield some of the shards, each with its number of the `sample` rows."""
    count = min(len(shards), sample, max(_SAMPLED_SHARDS, sample // _SAMPLED_SHARDS))
    for place in np.linspace(0, len(shards) - 1, count).astype(int):
        yield shards[place], -(-sample // count)


def _agreements(store: Store[Job], shards: list[Shard], sample: int, engine: str) -> Iterator[bool]:
    """Yield for a sample of the paths whether they agree with those of an engine not the store's.

    Where the integrators' errors decide which reaction fires, the two paths part for good.
    """
    job = store.job
    if not isinstance(job, EnsembleJob) or job.spec.engine in (None, engine) or engine == "auto":
        return
    other = EnsembleJob(replace(job.spec, engine=engine), engine)
    margin = ERROR_MARGIN * job.spec.options.accuracy.given["tolerance"]
    for shard, rows in _spread(shards, sample):
        positions, stored = store.sample(shard, rows)
        computed = other.empty(len(positions[0]))
        other.compute(positions, computed, carry_on)
        stored.pop("peak_time", None)  # which the least error moves far, if a peak is flat
        by_array = [_are_close(old, computed[name], margin) for name, old in stored.items()]
        yield from np.all(by_array, axis=0).tolist()


def _are_close(stored: Any, computed: Any, margin: float) -> Any:
    """Return whether each row agrees, in its floats to this share of their name's largest value."""
    is_same = stored == computed
    if stored.dtype.kind == "f":
        sizes = np.abs(np.where(np.isfinite(stored), stored, 0))
        largest = sizes.max(axis=tuple(range(max(stored.ndim - 1, 1))))
        is_same = np.isclose(stored, computed, 0, margin * largest, equal_nan=True)
    return is_same.reshape(len(stored), -1).all(axis=1)


def _metadata_faults(store: Store[Any], shown: int | None) -> Iterator[str]:
    """Yield what is wrong with the Zarr metadata and coordinates for `shown` replicates."""
    files = store.files
    schema = store.schema
    most = store.grid.sizes[-1]
    if shown is None:
        if store.ledger.finished_paths or files.read(ROOT_KEY) is not None:
            yield f"{ROOT_KEY} is missing or damaged"
        return
    expected = {f"{array.path}/{ROOT_KEY}": array.metadata(shown) for array in schema.arrays}
    for key, metadata in (expected | {ROOT_KEY: root_metadata(schema, shown)}).items():
        try:
            stored = json.loads(files.read(key) or b"")
        except ValueError:
            stored = None
        if _essence(stored, shown, most) != _essence(json.loads(json.dumps(metadata)), shown, most):
            yield f"{key} is missing or damaged"
    for array, values in schema.coordinates:
        shape = tuple(array.metadata(shown)["shape"])
        try:
            labels = array.read(files, (0,) * len(shape), shape)
            if not np.array_equal(labels, values(slice(shown)), equal_nan=labels.dtype.kind == "f"):
                yield f"the coordinate {array.name} has wrong values"
        except StoreError as fault:
            yield without_remedy(fault)


def _essence(node: Any, shown: int, most: int) -> Any:
    """Return the part of a Zarr node's metadata that decides which values a reader gets."""
    try:
        attributes = {key: node["attributes"].get(key) for key in _ESSENTIAL_ATTRIBUTES}
        if node["node_type"] == "group":
            members = node["consolidated_metadata"]["metadata"]
            essences = {name: _essence(member, shown, most) for name, member in members.items()}
            essences.pop(PRIVATE, None)  # there if a user has consolidated the store again
            return node["zarr_format"], attributes, essences
        # A run, killed or still going, may have taken an array further than `shown`.
        shape = [
            shown if dim == REPLICATE and shown <= size <= most else size
            for dim, size in zip(node["dimension_names"], node["shape"], strict=True)
        ]
        return {"storage_transformers": []} | node | {"attributes": attributes, "shape": shape}
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
