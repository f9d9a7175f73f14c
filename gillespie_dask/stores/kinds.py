"""The table of the kinds of job that a store can hold."""

from gillespie_dask.errors import StoreError
from gillespie_dask.inference.estimators.fits.job import FitJob
from gillespie_dask.inference.estimators.maxima.job import MaximumJob
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.runs.ensemble.job import EnsembleJob
from gillespie_dask.runs.ensemble.summary_job import SummaryJob
from gillespie_dask.scheduling.job import Job
from gillespie_dask.storage.files import Files
from gillespie_dask.storage.manifest import Manifest, read_manifest

KINDS: dict[str, type[Job]] = {
    job.kind: job for job in (EnsembleJob, SummaryJob, FilterJob, FitJob, MaximumJob)
}


def identify(files: Files) -> tuple[Manifest, type[Job]]:
    """Return a store's manifest, and the class of the job that it holds."""
    manifest = read_manifest(files)
    if manifest.kind not in KINDS:
        raise StoreError(
            f"the store {files.name} holds a job of the kind {manifest.kind!r}, and this "
            f"gillespie_dask knows only {', '.join(KINDS)}; upgrade gillespie_dask"
        )
    return manifest, KINDS[manifest.kind]


def identify_for_reading(files: Files) -> tuple[Manifest, type[Job], int | None]:
    """Return a store's manifest, its job's class, and how many replicates a reader sees.

    The number is None if there is nothing to open yet.
    """
    manifest, kind = identify(files)
    shown = kind.store_type.shown_in(files, manifest)
    if (shown or 0) > manifest.grid.sizes[-1]:  # another client may have just extended the store
        manifest = read_manifest(files)
    return manifest, kind, shown
