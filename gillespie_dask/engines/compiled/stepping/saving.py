"""Reads and writes the entries that a bank holds for a path; see state/pending_entries.py."""

from gillespie_dask.engines.compiled.structures import Job
from gillespie_dask.jit.intrinsics import floats_at
from gillespie_dask.jit.units import inline
from gillespie_dask.problem.state.pending_entries import NO_ASSIGNMENT, TIME_ALONE, WHOLE_ENTRY


@inline
def saved_entry(job: Job, row: int, number: int) -> tuple[float, int, int, float]:
    """Return the time, the cause, the assignment and the value of one of a path's entries."""
    saved = job.saved
    cell = saved.places[2 * row + 1] + saved.width * number
    block = floats_at(saved.places[2 * row], cell + saved.width)
    if saved.width == WHOLE_ENTRY:
        return block[cell], int(block[cell + 1]), int(block[cell + 2]), block[cell + 3]
    cause = saved.only_cause if saved.width == TIME_ALONE else int(block[cell + 1])
    return block[cell], cause, NO_ASSIGNMENT, 0.0


@inline
def begin_saving(job: Job, row: int, entries: int) -> bool:
    """Make the next entries that are saved those of a path. Return False if they would not fit."""
    saved = job.saved
    if saved.used_cells + saved.width * entries > saved.block_cells:
        return False
    saved.places[2 * row] = saved.block_address
    saved.places[2 * row + 1] = saved.used_cells
    return True


@inline
def save_entry(job: Job, time: float, cause: int, assignment: int, value: float) -> None:
    saved = job.saved
    block = floats_at(saved.block_address, saved.block_cells)
    cell = saved.used_cells
    block[cell] = time
    if saved.width != TIME_ALONE:
        block[cell + 1] = cause
    if saved.width == WHOLE_ENTRY:
        block[cell + 2] = assignment
        block[cell + 3] = value
    saved.used_cells += saved.width
