"""Works out the arguments of observations that have intervals of their own.

A *reading* is a copy of a path's total firings at one halt. `problem/state/tallies.py` plans them,
and `reference/recorder.py` is the readable definition.
"""

import math

from gillespie_dask.engines.compiled.programs.interpreter import execute
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.units import export, jit
from gillespie_dask.problem.results.outputs import MOST_ARGUMENTS
from gillespie_dask.problem.state.tallies import NO_REPORT


@export
def observe_by_plan(launch: Launch, path: Path, cell: int) -> None:
    """Add the path's tallies to its totals, and write the firings and arguments of this halt."""
    tables = launch.tables
    plan = launch.tallies
    totals = plan.totals
    halt = plan.first_halt + path.next_sample

    before = _first_total(launch, path, plan.readings[halt])
    now = _first_total(launch, path, plan.readings[halt + 1])
    for n in range(tables.tally_count):
        totals[now + n] = totals[before + n] + path.values[tables.first_tally + n]

    last_output = _first_total(launch, path, plan.firings_from[halt])
    for n in range(tables.firing_count):
        firings = totals[now + n] - totals[last_output + n]
        launch.out.firings[cell * tables.firing_count + n] = int(firings)

    if tables.derives_firings:
        _load_tallies(launch, path, now, last_output)
        for n in range(tables.derived_count):
            launch.out.derived[cell * tables.derived_count + n] = execute(
                tables, path, tables.derived[n]
            )

    first_entry = halt * plan.observation_count
    loaded = NO_REPORT
    for entry in range(first_entry, first_entry + plan.observation_count):
        column = plan.order[entry]
        reading = plan.reports_from[first_entry + column]
        if reading != loaded:
            _load_tallies(launch, path, now, _first_total(launch, path, reading))
            loaded = reading
        for n in range(MOST_ARGUMENTS * column, MOST_ARGUMENTS * (column + 1)):
            value = 0.0
            if reading == NO_REPORT:
                value = math.nan
            elif tables.arguments[n] != NONE:
                value = execute(tables, path, tables.arguments[n])
            launch.out.arguments[cell * tables.argument_count + n] = value


@jit
def _first_total(launch: Launch, path: Path, reading: int) -> int:
    """Return where one of the path's readings begins among the totals."""
    return (path.row * launch.reading_count + reading) * launch.tables.tally_count


@jit
def _load_tallies(launch: Launch, path: Path, now: int, beginning: int) -> None:
    """Put the firings between two readings into the slots that the arguments read."""
    totals = launch.tallies.totals
    for n in range(launch.tables.tally_count):
        path.values[launch.tables.first_tally + n] = totals[now + n] - totals[beginning + n]
    path.epoch += 1  # a long sum of firings is remembered as a definition is
