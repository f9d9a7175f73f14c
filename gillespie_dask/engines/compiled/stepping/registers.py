"""Carries out the rows of a register, a table of movements between nodes, that are due now.

`source` and `target` are where two nodes begin in `Tables.node_cells`, and `width` is the number of
species that move. `leaving` and `arriving` are species.
"""

from gillespie_dask.engines.compiled.programs.interpreter import execute
from gillespie_dask.engines.compiled.stepping.changes import (
    add_to_count,
    set_value,
    update_switches,
)
from gillespie_dask.engines.compiled.stepping.draws import draw_uniform
from gillespie_dask.engines.compiled.stepping.pending.delays import move_stays
from gillespie_dask.engines.compiled.stepping.recording import (
    count_event,
    fail,
    is_interrupted,
    note,
)
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE, RegisterRow, Tables
from gillespie_dask.jit.intrinsics import call_for_float
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.rules import LEAST_AMOUNT_SET, MOST_MOVED_SINGLY, TOO_MANY_TO_MOVE


@export
def apply_register(launch: Launch, path: Path, index: int) -> None:
    """Carry out the movements of the event `index` that are due at the clock."""
    tables = launch.tables
    event = launch.tables.events[index]
    register = tables.registers[event.register]
    cells = tables.node_cells
    instant = _instant(tables, register, path.clock)
    width = register.width
    for row in range(tables.first_movements[instant], tables.first_movements[instant + 1]):
        movement = tables.movements[row]
        source = movement.source
        target = movement.target
        count = movement.count
        has_unless = cells[max(source, target) + width + 1] != NONE
        if has_unless and _is_barred(tables, path, source, target, width):
            continue
        if launch.log_capacity != NONE:
            note(launch, path, tables.first_event + index, NONE, 0)
        if event.firing_column != NONE:
            count_event(launch, path, event)
        share = tables.movement_shares[row] if count == 0 else 0.0
        if cells[max(source, target)] >= tables.species_count:
            done = _move_amounts(tables, path, source, target, width, count, share)
        elif share > 0:
            done = _move_share(launch, path, index, source, target, width, share)
        elif source == NONE:
            done = _transfer(launch, path, index, NONE, cells[target + width], count)
        else:
            done = _draw_and_move(launch, path, index, source, target, width, count)
        if not done:
            fail(launch, path, Kind.MOVEMENT, index, float(row - register.first_movement))
        if launch.fault_kind or is_interrupted(launch, path):
            return


@inline
def _instant(tables: Tables, register: RegisterRow, time: float) -> int:
    """Return the place in `Tables.movement_times` of the register's last time up to `time`."""
    instant = register.times_start
    span = register.times_stop - register.times_start
    while span > 1:
        half = span >> 1
        instant += half * (tables.movement_times[instant + half] <= time)
        span -= half
    return instant


@jit
def _is_barred(tables: Tables, path: Path, source: int, target: int, width: int) -> bool:
    """Return True if the register's `unless` holds at either end of a movement."""
    update_switches(tables, path)
    for node in (source, target):
        if node != NONE and execute(tables, path, tables.node_cells[node + width + 1]) != 0:
            return True
    return False


@jit
def _move_amounts(
    tables: Tables, path: Path, source: int, target: int, width: int, count: int, share: float
) -> bool:
    """Move the same share of each continuous species. Return False if too little is there."""
    cells = tables.node_cells
    values = path.values
    if source == NONE:
        newborn = cells[target + width]
        set_value(tables, path, newborn, values[newborn] + count + share * values[newborn])
        return True
    if count:
        present = 0.0
        for cell in range(source, source + width):
            present += values[cells[cell]]
        if present - count < LEAST_AMOUNT_SET * (1 + present):
            return False
        share = min(count / present, 1.0)
    for column in range(width):
        leaving = cells[source + column]
        moved = share * values[leaving]
        set_value(tables, path, leaving, values[leaving] - moved)
        if target != NONE:
            arriving = cells[target + column]
            set_value(tables, path, arriving, values[arriving] + moved)
    return True


@inline
def _draw_and_move(
    launch: Launch, path: Path, index: int, source: int, target: int, width: int, count: int
) -> bool:
    """Move `count` random individuals of a node. Return False if that is impossible."""
    cells = launch.tables.node_cells
    counts = path.counts
    present = 0
    done = True
    for cell in range(source, source + width):
        present += min(counts[cells[cell]], TOO_MANY_TO_MOVE - present)
    if not count <= present < TOO_MANY_TO_MOVE:
        return False
    if target == source:
        return True
    while 0 < count <= MOST_MOVED_SINGLY:
        pick = int(draw_uniform(path.draw_stream) * present)
        column = 0
        below = 0
        for cell in range(source, source + width - 1):
            below += counts[cells[cell]]
            column += below <= pick
        arriving = NONE if target == NONE else cells[target + column]
        done &= _transfer(launch, path, index, cells[source + column], arriving, 1)
        count -= 1
        present -= 1
    return done & (count == 0 or _move_many(launch, path, index, source, target, present, count))


@jit
def _move_many(
    launch: Launch, path: Path, index: int, source: int, target: int, present: int, count: int
) -> bool:
    """Move `count` of those `present`, with a hypergeometric draw for each species."""
    cells = launch.tables.node_cells
    column = 0
    done = True
    while count:
        here = path.counts[cells[source + column]]
        present -= here
        urn = path.draw_stream, float(here), float(present), float(count)
        taken = int(call_for_float(launch.tables.hypergeometric, urn))
        arriving = NONE if target == NONE else cells[target + column]
        done &= _transfer(launch, path, index, cells[source + column], arriving, taken)
        count -= taken
        column += 1
    return done


@jit
def _move_share(
    launch: Launch, path: Path, index: int, source: int, target: int, width: int, share: float
) -> bool:
    """Move each individual with this chance, or with no source let each bear a newborn."""
    if source == target:
        return True
    cells = launch.tables.node_cells
    is_birth = source == NONE
    first_column = width if is_birth else 0  # the newborn's species follows those that move
    last_column = width if is_birth else width - 1
    for column in range(first_column, last_column + 1):
        leaving = NONE if is_birth else cells[source + column]
        arriving = NONE if target == NONE else cells[target + column]
        present = path.counts[arriving if is_birth else leaving]
        if present >= TOO_MANY_TO_MOVE:
            return False
        trials = path.draw_stream, float(present), share, 0.0
        taken = int(call_for_float(launch.tables.share_sampler, trials))
        if not _transfer(launch, path, index, leaving, arriving, taken):
            return False
    return True


@inline
def _transfer(
    launch: Launch, path: Path, index: int, leaving: int, arriving: int, count: int
) -> bool:
    """Move individuals between two species, either of which may be NONE.

    Return False if the species that they arrive in is already too large.
    """
    tables = launch.tables
    if arriving != NONE and path.counts[arriving] >= TOO_MANY_TO_MOVE:
        return False
    if count:
        path.last_active = path.clock
        if leaving != NONE:
            add_to_count(tables, path, leaving, -count)
        if arriving != NONE:
            add_to_count(tables, path, arriving, count)
        if (launch.log_capacity != NONE) | (tables.stay_pool_count != 0):
            _follow_up(launch, path, index, leaving, arriving, count)
    return True


@jit
def _follow_up(
    launch: Launch, path: Path, index: int, leaving: int, arriving: int, count: int
) -> None:
    """Log a transfer, and move the stays of those who went."""
    if leaving != NONE:
        note(launch, path, launch.tables.first_event + index, leaving, -count)
    if arriving != NONE:
        note(launch, path, launch.tables.first_event + index, arriving, count)
    if launch.tables.stay_pool_count:
        update_switches(launch.tables, path)
        move_stays(launch, path, leaving, arriving, count)
