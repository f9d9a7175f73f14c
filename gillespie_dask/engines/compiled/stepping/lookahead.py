"""What the passing of time alone will do: the next breakpoint, and the windows of thinning."""

import math

from gillespie_dask.engines.compiled.stepping.crossings import first_crossing
from gillespie_dask.engines.compiled.stepping.recording import after
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.jit.units import inline


@inline
def next_boundary(job: Job, path: Path, arrival: float) -> float:
    """The next breakpoint, completion or end of a window. One after `arrival` may be missed."""
    tables = job.tables
    boundary = min(job.change_times[path.next_change], path.window_end, path.next_due)
    if tables.watched_count and tables.watched_reads_state:
        return float(min(boundary, first_crossing(job, path, min(arrival, boundary, job.horizon))))
    if tables.watched_count and math.isnan(path.crossing):
        until = min(job.change_times[path.next_change], job.horizon)
        path.crossing = first_crossing(job, path, until)
    return float(min(boundary, path.crossing) if tables.watched_count else boundary)


@inline
def open_window(path: Path, width: float) -> None:
    path.window_width, path.window_end = width, max(path.clock + width, after(path.clock))


@inline
def last_moment(path: Path) -> float:
    """A window stops just short of its end."""
    return math.nextafter(path.window_end, -math.inf)
