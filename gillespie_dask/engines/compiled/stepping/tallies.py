"""Works out the arguments of observations that have intervals of their own.

`state/tallies.py` explains the slots, and `reference/recorder.py` is the readable definition.
"""

import math

from gillespie_dask.engines.compiled.stepping.interpreter import execute
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import export, jit
from gillespie_dask.problem.results.outputs import MOST_ARGUMENTS
from gillespie_dask.problem.state.tallies import NO_REPORT


@export
def observe_by_plan(job: Job, path: Path, cell: int) -> None:
    """Add the path's tallies to its totals, and write the firings and arguments of this stop."""
    tables = job.tables
    plan = job.tallies
    totals = plan.totals
    stop = plan.first_stop + path.next_sample

    before = _first_total(job, path, plan.slots[stop])
    now = _first_total(job, path, plan.slots[stop + 1])
    for n in range(tables.tally_count):
        totals[now + n] = totals[before + n] + path.values[tables.first_tally + n]

    last_output = _first_total(job, path, plan.firings_from[stop])
    for n in range(tables.firing_count):
        firings = totals[now + n] - totals[last_output + n]
        job.out.firings[cell * tables.firing_count + n] = int(firings)

    first_entry = stop * plan.observation_count
    loaded = NO_REPORT
    for entry in range(first_entry, first_entry + plan.observation_count):
        column = plan.order[entry]
        slot = plan.reports_from[first_entry + column]
        if slot != loaded:
            _load_tallies(job, path, now, _first_total(job, path, slot))
            loaded = slot
        for n in range(MOST_ARGUMENTS * column, MOST_ARGUMENTS * (column + 1)):
            value = 0.0
            if slot == NO_REPORT:
                value = math.nan
            elif tables.arguments[n] != NONE:
                value = execute(tables, path, tables.arguments[n])
            job.out.arguments[cell * tables.argument_count + n] = value


@jit
def _first_total(job: Job, path: Path, slot: int) -> int:
    """Return where one of the path's slots begins among the totals."""
    return (path.row * job.slot_count + slot) * job.tables.tally_count


@jit
def _load_tallies(job: Job, path: Path, now: int, beginning: int) -> None:
    """Put the firings between two slots into the registers that the arguments read."""
    totals = job.tallies.totals
    for n in range(job.tables.tally_count):
        path.values[job.tables.first_tally + n] = totals[now + n] - totals[beginning + n]
    path.epoch += 1  # a long sum of firings is remembered as a definition is
