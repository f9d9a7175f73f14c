"""Creates the store of a job, or checks that the one which exists holds it, and extends that."""

import math
import uuid
from datetime import UTC, datetime

from gillespie_dask.errors import TooLargeError
from gillespie_dask.runs.store import J, Store, refusing_other_jobs, require_kind
from gillespie_dask.scheduling.job import Job, bytes_per_row
from gillespie_dask.scheduling.planning import check_memory, plan_shards
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.folders import in_portable_folders
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.manifest import (
    FORMAT_VERSION,
    Manifest,
    find_manifest,
    load_definition,
    save_arrays,
    save_input,
    swap_manifest,
)

MAX_SHARDS = 10**8


def create_or_extend(files: Files, asked: J, runner: Runner, shard_size: int | None) -> Store[J]:
    """Return a store with room for all of the job's replicates, without computing any.

    Another client may do the same at any moment, so whatever is written is read back.
    """
    while True:
        manifest = find_manifest(files)
        if manifest is None:
            swap_manifest(files, None, _new_manifest(files, asked, runner, shard_size))
            continue
        require_kind(files, manifest, asked.kind)
        with refusing_other_jobs(files, asked.kind):
            job = asked.match(load_definition(files, manifest))
        store: Store[J] = job.store_type(files, manifest, job)
        store.check_callables()
        if job.sizes == manifest.grid.sizes:
            return store
        grid = _checked(Grid(job.sizes, manifest.grid.shard), job.kind)
        larger = job.definition()
        arrays = save_arrays(files, larger.arrays)
        extended = manifest._replace(grid=grid, options=larger.options, arrays=arrays)
        # The release that wrote the store would look for an array that is now held otherwise.
        if manifest.format_version > 1 and manifest.arrays.keys() - arrays.keys():
            extended = extended._replace(format_version=FORMAT_VERSION)
        swap_manifest(files, manifest, extended)


def _checked(grid: Grid, kind: str) -> Grid:
    if math.prod(grid.counts) > MAX_SHARDS:
        raise TooLargeError(
            f"the {kind} would take {math.prod(grid.counts):,} shards; the limit is "
            f"{MAX_SHARDS:,}. Use a new store with a larger shard_size, or split the {kind}"
        )
    return grid


def _new_manifest(files: Files, job: Job, runner: Runner, shard_size: int | None) -> Manifest:
    at_once = runner.threads if runner.in_process else 1
    rows_in_memory = 1 if job.batching.reduces else shard_size or 1
    needed = at_once * rows_in_memory * bytes_per_row(job)
    check_memory(needed, "the shards being computed", "record less, or lower shard_size")
    grid = Grid.with_rows(job.sizes, shard_size) if shard_size else plan_shards(job, runner.threads)
    grid = _checked(grid, job.kind)
    definition = job.definition()
    created = datetime.now(UTC).isoformat(timespec="seconds")
    provenance = definition.provenance | {"created": created}
    return Manifest(
        uuid=str(uuid.uuid4()),
        kind=job.kind,
        grid=grid,
        chunks=in_portable_folders(job.schema(grid, provenance)).chunks,
        options=definition.options,
        model=save_input(files, definition.model),
        arrays=save_arrays(files, definition.arrays),
        provenance=provenance,
    )
