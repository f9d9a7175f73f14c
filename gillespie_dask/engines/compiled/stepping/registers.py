"""Carries out the rows of a register that are due now."""

from gillespie_dask.engines.compiled.stepping.changes import add_to_count, update_switches
from gillespie_dask.engines.compiled.stepping.delays import move_stays
from gillespie_dask.engines.compiled.stepping.draws import draw_uniform
from gillespie_dask.engines.compiled.stepping.interpreter import execute
from gillespie_dask.engines.compiled.stepping.interruptions import is_interrupted
from gillespie_dask.engines.compiled.stepping.recording import count_event, fail, note
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE, RegisterRow, Tables
from gillespie_dask.jit.intrinsics import call_for_float
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import MOST_MOVED_SINGLY, TOO_MANY_TO_MOVE


@export
def apply_register(job: Job, path: Path, index: int) -> None:
    tables, event = job.tables, job.tables.events[index]
    register, cells = tables.registers[event.register], tables.node_cells
    instant, width = _instant(tables, register, path.clock), register.width
    for row in range(tables.first_movements[instant], tables.first_movements[instant + 1]):
        movement = tables.movements[row]
        source, target, count = movement.source, movement.target, movement.count
        if cells[max(source, target) + width + 1] != NONE and _is_barred(
            tables, path, source, target, width
        ):
            continue
        if job.log_capacity != NONE:
            note(job, path, tables.first_event + index, NONE, 0)
        if event.firing_column != NONE:
            count_event(job, path, event)
        if count == 0 and tables.movement_shares[row] > 0:
            done = _move_share(job, path, index, source, target, width, tables.movement_shares[row])
        elif source == NONE:
            done = _transfer(job, path, index, NONE, cells[target + width], count)
        else:
            done = _draw_and_move(job, path, index, source, target, width, count)
        if not done:
            fail(job, path, Kind.MOVEMENT, index, float(row - register.first_movement))
        if job.fault_kind or is_interrupted(job, path):
            return


@inline
def _instant(tables: Tables, register: RegisterRow, time: float) -> int:
    instant, span = register.times_start, register.times_stop - register.times_start
    while span > 1:
        half = span >> 1
        instant += half * (tables.movement_times[instant + half] <= time)
        span -= half
    return instant


@jit
def _is_barred(tables: Tables, path: Path, source: int, target: int, width: int) -> bool:
    update_switches(tables, path)
    for node in (source, target):
        if node != NONE and execute(tables, path, tables.node_cells[node + width + 1]) != 0:
            return True
    return False


@inline
def _draw_and_move(
    job: Job, path: Path, index: int, source: int, target: int, width: int, count: int
) -> bool:
    cells, counts, present, done = job.tables.node_cells, path.counts, 0, True
    for cell in range(source, source + width):
        present += min(counts[cells[cell]], TOO_MANY_TO_MOVE - present)
    if not count <= present < TOO_MANY_TO_MOVE:
        return False
    if target == source:
        return True
    while 0 < count <= MOST_MOVED_SINGLY:
        pick, column, below = int(draw_uniform(path.draw_stream) * present), 0, 0
        for cell in range(source, source + width - 1):
            below += counts[cells[cell]]
            column += below <= pick
        arriving = NONE if target == NONE else cells[target + column]
        done &= _transfer(job, path, index, cells[source + column], arriving, 1)
        count, present = count - 1, present - 1
    return done & (count == 0 or _move_many(job, path, index, source, target, present, count))


@jit
def _move_many(
    job: Job, path: Path, index: int, source: int, target: int, present: int, count: int
) -> bool:
    cells, column, done = job.tables.node_cells, 0, True
    while count:
        here = path.counts[cells[source + column]]
        present -= here
        urn = path.draw_stream, float(here), float(present), float(count)
        taken = int(call_for_float(job.tables.hypergeometric, urn))
        arriving = NONE if target == NONE else cells[target + column]
        done &= _transfer(job, path, index, cells[source + column], arriving, taken)
        count, column = count - taken, column + 1
    return done


@jit
def _move_share(
    job: Job, path: Path, index: int, source: int, target: int, width: int, share: float
) -> bool:
    """Move each individual with this chance, or with no source let each bear a newborn."""
    if source == target:
        return True
    cells, is_birth = job.tables.node_cells, source == NONE
    first_column = width if is_birth else 0  # the newborn's species follows those that move
    last_column = width if is_birth else width - 1
    for column in range(first_column, last_column + 1):
        leaving = NONE if is_birth else cells[source + column]
        arriving = NONE if target == NONE else cells[target + column]
        present = path.counts[arriving if is_birth else leaving]
        if present >= TOO_MANY_TO_MOVE:
            return False
        trials = path.draw_stream, float(present), share, 0.0
        taken = int(call_for_float(job.tables.share_sampler, trials))
        if not _transfer(job, path, index, leaving, arriving, taken):
            return False
    return True


@inline
def _transfer(job: Job, path: Path, index: int, leaving: int, arriving: int, count: int) -> bool:
    """Between two species, either of which may be NONE."""
    tables = job.tables
    if arriving != NONE and path.counts[arriving] >= TOO_MANY_TO_MOVE:
        return False
    if count:
        path.last_active = path.clock
        if leaving != NONE:
            add_to_count(tables, path, leaving, -count)
        if arriving != NONE:
            add_to_count(tables, path, arriving, count)
        if (job.log_capacity != NONE) | (tables.stay_pool_count != 0):
            _follow_up(job, path, index, leaving, arriving, count)
    return True


@jit
def _follow_up(job: Job, path: Path, index: int, leaving: int, arriving: int, count: int) -> None:
    if leaving != NONE:
        note(job, path, job.tables.first_event + index, leaving, -count)
    if arriving != NONE:
        note(job, path, job.tables.first_event + index, arriving, count)
    if job.tables.stay_pool_count:
        update_switches(job.tables, path)
        move_stays(job, path, leaving, arriving, count)
