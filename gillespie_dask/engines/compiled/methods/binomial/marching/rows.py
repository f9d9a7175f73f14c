"""Moves the rows of a march between the bank and the sheet, and writes their outputs.

This does for columns what `stepping/states.py` and `stepping/recording.py` do for one path.
"""

import math

from gillespie_dask.engines.compiled.methods.binomial.columns import (
    ACTIVITY,
    LAST_ACTIVE,
    MOST_LANES,
)
from gillespie_dask.engines.compiled.methods.binomial.marching.events import assign
from gillespie_dask.engines.compiled.methods.binomial.sheet import (
    VARIED,
    run_program,
    set_alike,
    value_in,
)
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables
from gillespie_dask.engines.compiled.stepping.changes import mark
from gillespie_dask.engines.compiled.stepping.states import mark_missing
from gillespie_dask.engines.compiled.stepping.tallies import observe_by_plan
from gillespie_dask.engines.compiled.stepping.waking import may_wake
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.results.outputs import ABSORBED, HORIZON
from gillespie_dask.problem.rules import DEPARTURE_SUMS, MOST_IN_STEPS
from gillespie_dask.problem.state.states import STREAM_WORDS
from gillespie_dask.typedefs import Floats

_FEWEST_ROWS = 8  # that are worth a march, unless they are the last


@export
def load_rows(launch: Launch, crowd: Crowd) -> None:
    """Fill the sheet with as many of the launch's next rows as can keep in step."""
    tables = launch.tables
    states = launch.states
    march = crowd.march
    sheet = crowd.sheet
    first = march.first_row = launch.next_row
    most = min(march.most_lanes, launch.size - first)
    count = 0
    while count < most and _keeps_in_step(launch, first, first + count):
        count += 1
    crowd.count = count
    march.clock = states.clock[first]
    march.next_change = states.next_change[first] + first * launch.change_stride
    march.next_sample = 0
    # A march that was given up could not take back what it had added to the totals of firings.
    has_readings_on_the_way = launch.reading_count and launch.time_count > 1
    is_unusual = launch.log_capacity != NONE or march.clock > launch.horizon
    if count < min(most, _FEWEST_ROWS) or has_readings_on_the_way or is_unusual:
        march.is_given_up = 1
        return

    _load_parameters(launch, crowd)
    set_alike(sheet, tables.time, march.clock)
    for number in range(tables.first_switch, tables.dependent_count):
        mark(tables, crowd.paths, number)
    values = sheet.values
    width = sheet.width
    species_count = tables.species_count
    all_bits = 0
    for species in range(species_count):
        for n in range(count):
            number = states.counts[(first + n) * species_count + species]
            values[species * width + n] = number
            all_bits |= number
    march.is_given_up |= all_bits >= MOST_IN_STEPS
    for n in range(count):
        crowd.cells[LAST_ACTIVE + n] = states.last_active[first + n]
        march.step_words[n] = states.streams[STREAM_WORDS * (first + n)]
        march.step_words[MOST_LANES + n] = states.streams[STREAM_WORDS * (first + n) + 3]
        march.sampled_events[n] = 0
    if tables.has_draw_stream:
        for n in range(count):
            words = march.draw_streams[n].words
            for word in range(STREAM_WORDS):
                words[word] = states.draw_streams[STREAM_WORDS * (first + n) + word]
    while launch.times[march.next_sample] < march.clock:
        march.next_sample += 1
    if march.next_sample:
        for row in range(first, first + count):
            mark_missing(launch, row, 0, march.next_sample)


@inline
def _keeps_in_step(launch: Launch, first: int, row: int) -> bool:
    """Return True if a row has the first one's clock and times of changes, and no trigger holds."""
    states = launch.states
    line = states.next_change[first]
    if states.clock[row] != states.clock[first] or states.next_change[row] != line:
        return False
    for event in range(launch.tables.event_count):
        if states.triggers[row * launch.tables.event_count + event]:
            return False
    while launch.change_stride:
        of_row = row * launch.change_stride + line
        of_first = first * launch.change_stride + line
        if min(launch.change_times[of_row], launch.change_times[of_first]) > launch.horizon:
            break
        is_other = launch.change_parameters[of_row] != launch.change_parameters[of_first]
        if is_other or launch.change_times[of_row] != launch.change_times[of_first]:
            return False
        line += 1
    return True


@inline
def _load_parameters(launch: Launch, crowd: Crowd) -> None:
    """Load the parameters, and mark the constants that may differ from those of the last march."""
    tables = launch.tables
    march = crowd.march
    if not march.has_constants:
        for slot in range(tables.slot_count):
            crowd.paths.values[slot] = tables.template[slot]
        for slot in range(tables.species_count, tables.slot_count):  # single paths vary them all
            set_alike(crowd.sheet, slot, tables.template[slot])
        for parameter in range(tables.parameter_count):
            set_alike(
                crowd.sheet, tables.parameters + parameter, launch.shared_parameters[parameter]
            )
        for number in range(tables.constant_count):
            mark(tables, crowd.paths, number)
        march.has_constants = 1
    stride = launch.path_parameter_count
    for place in range(stride):
        slot = tables.parameters + launch.path_parameters[place]
        start = march.first_row * stride + place
        assign(tables, crowd, slot, launch.states.parameters, start, stride)
    scout = crowd.paths
    for place in range(scout.changed_count):  # from now on it lists what has to be saved
        scout.is_changed[scout.changed[place]] = 0
    scout.changed_count = 0


@export
def sample_rows(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Write every lane's outputs at the next output time, which is the clock."""
    tables = launch.tables
    out = launch.out
    march = crowd.march
    sheet = crowd.sheet
    width = sheet.width
    count = crowd.count
    times = launch.time_count
    cell = march.first_row * times + march.next_sample  # of the first lane
    for column in range(tables.recorded_count):
        start = tables.recorded[column] * width
        for n in range(count):
            place = (cell + n * times) * tables.recorded_count + column
            out.counts[place] = int(sheet.values[start + n])
    for column in range(tables.firing_count):
        for n in range(count):
            place = (cell + n * times) * tables.firing_count + column
            out.firings[place] = sheet.firings[column * width + n]
    for column in range(tables.tally_count):
        sheet.spans[tables.first_tally + column] = VARIED
        for n in range(count):
            place = (tables.first_tally + column) * width + n
            sheet.values[place] = sheet.firings[column * width + n]
    sheet.epoch += 1
    for column in range(tables.derived_count):
        start = cell * tables.derived_count + column
        program = tables.derived[column]
        _write(tables, crowd, program, out.derived, start, times * tables.derived_count)
    if launch.reading_count:
        for n in range(count):
            _lend_scout(launch, crowd, n)
            observe_by_plan(launch, crowd.paths, cell + n * times)
    else:
        for column in range(tables.argument_count):
            start = cell * tables.argument_count + column
            program = tables.arguments[column]
            _write(tables, crowd, program, out.arguments, start, times * tables.argument_count)
    if launch.drops_runaways:
        for n in range(count):
            work = max(sheet.events[n] - march.sampled_events[n], crowd.paths.crossings)
            launch.work[march.first_row + n] = max(launch.work[march.first_row + n], work)
            march.sampled_events[n] = sheet.events[n]
    for column in range(steps.firing_column_count):
        for n in range(count):
            sheet.firings[column * width + n] = 0
    crowd.paths.crossings = 0
    march.next_sample += 1


@jit
def _write(
    tables: Tables, crowd: Crowd, program: int, output: Floats, start: int, stride: int
) -> None:
    """Write each lane's result of a program, or 0 if it is NONE, from `start` at each `stride`."""
    if program == NONE:
        for n in range(crowd.count):
            output[start + n * stride] = 0.0
    else:
        _store(crowd, run_program(tables, crowd, program), output, start, stride)


@jit
def _store(crowd: Crowd, slot: int, target: Floats, start: int, stride: int) -> None:
    """Copy each lane's value of a slot to `target`, from `start` at each `stride`."""
    values = crowd.sheet.values
    source = slot * crowd.sheet.width
    span = crowd.sheet.spans[slot]
    for n in range(crowd.count):
        target[start + n * stride] = values[source + (n & span)]


@jit
def _lend_scout(launch: Launch, crowd: Crowd, n: int) -> None:
    """Make the scout the path of lane `n`, for a function that only takes a path."""
    march = crowd.march
    scout = crowd.paths
    for slot in range(launch.tables.slot_count):
        scout.values[slot] = value_in(crowd.sheet, slot, n)
    scout.epoch += 1
    scout.row = march.first_row + n
    scout.next_sample = march.next_sample
    scout.next_change = march.next_change + n * launch.change_stride


@export
def save_rows(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """End the lanes' paths at the horizon, and leave their states in the bank."""
    tables = launch.tables
    states = launch.states
    out = launch.out
    march = crowd.march
    sheet = crowd.sheet
    first = march.first_row
    count = crowd.count
    horizon = launch.horizon
    next_change = march.next_change - first * launch.change_stride
    for n in range(count):
        row = first + n
        is_active = crowd.cells[ACTIVITY + n] > 0
        last_active = horizon if is_active else crowd.cells[LAST_ACTIVE + n]
        # A filter goes on with every particle, and does not ask why it has stopped.
        is_absorbed = not (launch.is_filtered or is_active or _may_wake(launch, crowd, n))
        out.termination[row] = ABSORBED if is_absorbed else HORIZON
        out.end_time[row] = last_active if is_absorbed else horizon
        out.event_count[row] = sheet.events[n]
        sheet.events[n] = 0
        states.clock[row] = horizon
        states.last_active[row] = last_active
        states.next_change[row] = next_change
    species_count = tables.species_count
    for species in range(species_count):
        start = species * sheet.width
        for n in range(count):
            states.counts[(first + n) * species_count + species] = int(sheet.values[start + n])
    stride = launch.path_parameter_count
    for place in range(stride):
        slot = tables.parameters + launch.path_parameters[place]
        if crowd.paths.is_changed[slot]:
            _store(crowd, slot, states.parameters, first * stride + place, stride)
    if tables.has_draw_stream:
        for n in range(count):
            words = march.draw_streams[n].words
            states.draw_streams[STREAM_WORDS * (first + n)] = words[0]
            states.draw_streams[STREAM_WORDS * (first + n) + 1] = words[1]
    if crowd.keeps_departures:
        _report_departures(launch, steps, crowd)


@jit
def _may_wake(launch: Launch, crowd: Crowd, n: int) -> bool:
    """Return True if later times may let something fire in a lane where nothing can now."""
    tables = launch.tables
    next_change = launch.change_times[crowd.march.next_change + n * launch.change_stride]
    if not (next_change < math.inf or tables.thinned or tables.switch_count):
        return False
    _lend_scout(launch, crowd, n)
    return may_wake(launch, crowd.paths)


@inline
def _report_departures(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Move the lanes' sums of departures to the bank."""
    sheet = crowd.sheet
    for column in range(DEPARTURE_SUMS * steps.departure_count):
        species = steps.departures[column // DEPARTURE_SUMS].species
        for n in range(crowd.count):
            cell = (crowd.march.first_row + n) * launch.tables.species_count + species
            place = DEPARTURE_SUMS * cell + column % DEPARTURE_SUMS
            crowd.departures[place] += sheet.departed[column * sheet.width + n]
            sheet.departed[column * sheet.width + n] = 0.0


@export
def forget_rows(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Clear all that a march has added up, in the sheet and in the outputs."""
    sheet = crowd.sheet
    march = crowd.march
    columns = launch.tables.firing_count
    for n in range(crowd.count):
        sheet.events[n] = 0
        for column in range(steps.firing_column_count):
            sheet.firings[column * sheet.width + n] = 0
        for column in range(DEPARTURE_SUMS * steps.departure_count):
            sheet.departed[column * sheet.width + n] = 0.0
        first = (march.first_row + n) * launch.time_count * columns
        for cell in range(first, first + march.next_sample * columns):
            launch.out.firings[cell] = 0
