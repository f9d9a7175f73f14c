"""Lets Ctrl-C or a cancelled task end a move that cannot pause, such as a draw for everyone."""

from gillespie_dask.engines.compiled.stepping.recording import fail
from gillespie_dask.engines.compiled.structures import FAILED, Job, Path
from gillespie_dask.jit.intrinsics import call_kernel
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.outputs import RUNNING


@inline
def is_interrupted(job: Job, path: Path) -> bool:
    """Return True, and fail the path, if the job is to stop. Every long loop must ask this."""
    return job.paused != 0 and _must_stop(job, path)


@inline
def may_go_on(job: Job, path: Path) -> bool:
    """Return True if the path has neither ended nor failed, and the job is not to stop."""
    return path.status == RUNNING and not is_interrupted(job, path)


@jit
def _must_stop(job: Job, path: Path) -> bool:
    """Run the caller's checkpoint from here, in place of returning to it."""
    # A filter that drops runaways goes on after one, so the paths in the other lanes must too.
    if not job.fault_kind or (job.drops_runaways and path.status != FAILED):
        job.paused = 0
        if not call_kernel(job.checkpoint, ()):
            return False
    fail(job, path, Kind.INTERRUPTED, 0, 0.0)
    return True
