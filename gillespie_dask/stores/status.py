"""`gd.status`: how far a store is."""

import math
import warnings
from dataclasses import dataclass, replace

from gillespie_dask.errors import StoreError
from gillespie_dask.model.display import Card, ShownAsCard, counted, first_lines
from gillespie_dask.runs.store import dataset_of
from gillespie_dask.runs.verdict import UntrustedFitWarning
from gillespie_dask.scheduling.job import Job
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.locations import Location, Options, files_at
from gillespie_dask.storage.manifest import Manifest
from gillespie_dask.stores.kinds import identify_for_reading


@dataclass(frozen=True, repr=False)
class Status(ShownAsCard):
    """How far a store has been computed, as `gd.status` returns it. Print it for a summary.

    A path is one replicate at one sweep point, and a shard is a block of paths written together.

    Attributes:
        store: The folder or URL of the store.
        kind: What it holds: "ensemble", "summary", "filter", "fit" or "maximum".
        row: What `replicates` counts in a store of this kind: "replicate", "filter", "chain" or
            "point".
        replicates: How many replicates were asked for.
        published: How many of them can be read so far.
        sweep: The number of values along each swept dim.
        paths: How many paths there are.
        finished_paths: How many of those are computed.
        shards: How many shards there are.
        finished_shards: How many of those are written.
        shard_size: The number of paths in a shard.
        stages: How far each chain of a fit is, or each point of a maximum, in words.
        method: The method, in words.
        seed: The seed, as text.
        created: When the store was made, as text.
        doubts: Why the results cannot be trusted, or an empty string. The doubts that only the
            results can raise are known once the store is complete.

    Example:
        >>> model = gd.Model(species={"A": 5}, reactions={"decay": "A -> 0 @ 0.5 * A"})
        >>> _ = gd.Ensemble(model, times=[0, 1], replicates=4, seed=1).run("decay.zarr")
        >>> status = gd.status("decay.zarr")
        >>> status.finished_paths, status.paths
        (4, 4)
    """

    store: str
    replicates: int
    published: int
    sweep: dict[str, int]
    paths: int
    finished_paths: int
    shards: int
    finished_shards: int
    shard_size: int
    method: str
    seed: str
    created: str
    stages: tuple[str, ...] = ()
    row: str = "replicate"
    kind: str = "ensemble"
    doubts: str = ""

    @property
    def complete(self) -> bool:
        """True if every shard is finished and readers see every replicate."""
        return self.published == self.replicates and self.finished_shards == self.shards

    def _card(self) -> Card:
        return _card_of(self)


def status(store: Location, *, storage_options: Options = None) -> Status:
    """Return how far a store has been computed, and any doubts about its results.

    Args:
        store: The folder or URL of the store, which may still be running.
        storage_options: Options for fsspec, such as `endpoint_url`, if the store is at a URL.

    Returns:
        A `gd.Status`.

    Example:
        >>> model = gd.Model(species={"A": 5}, reactions={"decay": "A -> 0 @ 0.5 * A"})
        >>> _ = gd.Ensemble(model, times=[0, 1], replicates=4, seed=1).run("decay.zarr")
        >>> gd.status("decay.zarr").complete
        True
    """
    files = files_at(store, storage_options)
    manifest, kind, shown = identify_for_reading(files)
    grid = manifest.grid
    finished = kind.store_type.finished_in(files, manifest)
    outline = kind.outline(manifest.options)
    progress = Status(
        store=files.name,
        replicates=grid.sizes[-1],
        published=shown or 0,
        sweep=dict(zip(outline.swept, grid.sizes, strict=False)),
        paths=math.prod(grid.sizes),
        finished_paths=finished.paths,
        shards=math.prod(grid.counts),
        finished_shards=finished.shards,
        shard_size=math.prod(grid.shard),
        method=outline.method,
        seed=outline.seed,
        row=outline.row,
        created=manifest.provenance["created"],
        stages=finished.stages,
        kind=manifest.kind,
        doubts=outline.doubts,
    )
    if progress.complete and outline.is_judged:
        return replace(progress, doubts=_doubts_of_results(files, manifest, kind))
    return progress


def _doubts_of_results(files: Files, manifest: Manifest, kind: type[Job]) -> str:
    with warnings.catch_warnings(action="ignore", category=UntrustedFitWarning):
        try:
            results = dataset_of(files, manifest, kind, manifest.grid.sizes[-1])
        except StoreError as error:  # a damaged store still has a status
            return f"Its results cannot be read: {error}."
    return str(results.attrs.get("doubts", ""))


def _card_of(status: Status) -> Card:
    sweep = " by ".join(f"{size:,} {dim}" for dim, size in status.sweep.items())
    shards = f"{status.finished_shards:,} of {status.shards:,} done"
    unit = "path" if status.row == "replicate" else status.row
    rows = {
        f"{status.row}s": [f"{status.published:,} of {status.replicates:,} readable"],
        "keeps": ["a summary, and no replicates"] if status.kind == "summary" else [],
        "sweep": [sweep] if sweep else [],
        "shards": [] if status.stages else [f"{shards}, {counted(status.shard_size, unit)} each"],
        "stages": first_lines(status.stages),
        "method": [status.method],
        "seed": [status.seed],
        "trusted": [f"no. {status.doubts}"] if status.doubts else [],
    }
    return Card(f"{status.store}: {'complete' if status.complete else 'unfinished'}", rows)
