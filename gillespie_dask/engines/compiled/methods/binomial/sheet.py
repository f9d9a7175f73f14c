"""Keeps the slots of the lanes as columns, and works out the propensities of all lanes at once.

These are the interpreter's programs, with its operations in its order. Each instruction is read
once for a whole column, so a model needs no code of its own. A loop over a column goes by whole
vectors, and what it leaves beyond the last lane is never used.
"""

import math

from gillespie_dask.engines.compiled.methods.binomial.columns import ACTIVITY
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, StepTables
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.engines.compiled.stepping.moves import work_out_rates
from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.engines.compiled.table_rows import Instruction, Tables
from gillespie_dask.jit.intrinsics import bits_of
from gillespie_dask.jit.units import export, inline
from gillespie_dask.jit.vectors import WIDTH, Columns, select


@export
def load_sheet(launch: Launch, steps: StepTables, crowd: Crowd) -> None:
    """Fill the sheet from the lanes' paths. An invalid propensity fails its path."""
    sheet = crowd.sheet
    width = sheet.width
    for n in range(crowd.count):
        _load_lane(launch.tables, steps, crowd, n)
    fill_rates(launch.tables, crowd)
    for n in range(crowd.count):
        if not crowd.cells[ACTIVITY + n] < math.inf:  # more care may yet give valid rates
            path = crowd.lanes[n].path
            crowd.cells[ACTIVITY + n] = work_out_rates(launch, path)
            for index in range(launch.tables.channel_count):
                sheet.rates[index * width + n] = path.sums[index]


@inline
def _load_lane(tables: Tables, steps: StepTables, crowd: Crowd, n: int) -> None:
    """Copy a path's slots into the sheet: all of them, or what has changed since it was there."""
    sheet = crowd.sheet
    values = sheet.values
    width = sheet.width
    lane = crowd.lanes[n]
    path = lane.path
    of_path = path.values
    for species in range(tables.species_count):
        values[species * width + n] = of_path[species]
    values[tables.time * width + n] = of_path[tables.time]
    for place in range(path.changed_count):
        slot = path.changed[place]
        values[slot * width + n] = of_path[slot]
        path.is_changed[slot] = 0
    path.changed_count = 0
    if lane.loaded != lane.walk.load or not lane.loaded:
        sheet.loads += 1
        lane.loaded = lane.walk.load = sheet.loads
        for place in range(steps.input_count):
            slot = steps.inputs[place]
            values[slot * width + n] = of_path[slot]


@export
def fill_rates(tables: Tables, crowd: Crowd) -> None:
    """Work out the sheet's propensities from its slots, and their sum as the column ACTIVITY."""
    sheet = crowd.sheet
    values = as_vectors(sheet.values)
    rates = as_vectors(sheet.rates)
    cells = as_vectors(crowd.cells)
    width = sheet.width
    count = crowd.count
    sheet.epoch += 1
    fill_column(cells, ACTIVITY, 0.0, count)
    for index in range(tables.channel_count):
        channel = tables.channels[index]
        coefficient = channel.coefficient * width
        if channel.program >= 0:  # whose `first` and `second` are then the slot for 1
            coefficient = run_program(tables, crowd, channel.program) * width
        first = channel.first * width
        second = channel.second * width
        offset = float(channel.offset)
        for n in range(0, count, WIDTH):
            rate = values[coefficient + n] * values[first + n] * (values[second + n] - offset)
            rates[index * width + n] = rate
            cells[ACTIVITY + n] = cells[ACTIVITY + n] + select(rate >= 0.0, rate, math.nan)


@export
def run_program(tables: Tables, crowd: Crowd, program: int) -> int:
    """Run a program in every lane, and return the slot of its result."""
    sheet = crowd.sheet
    depth = 0
    while True:
        instruction = tables.code[program]
        program += 1
        if instruction.op == ops.CALL:
            if sheet.stamps[instruction.target] != sheet.epoch:
                sheet.stamps[instruction.target] = sheet.epoch
                sheet.stack[depth] = program
                depth += 1
                program = instruction.c
        elif instruction.op != ops.RETURN:
            _operate(tables, crowd, instruction)
        elif depth == 0:
            return instruction.a
        else:
            target = instruction.target * sheet.width
            copy_column(
                sheet.values, target, sheet.values, instruction.a * sheet.width, crowd.count
            )
            depth -= 1
            program = sheet.stack[depth]


@inline
def _operate(tables: Tables, crowd: Crowd, instruction: Instruction) -> None:
    """Carry out one arithmetical instruction in every lane."""
    sheet = crowd.sheet
    values = as_vectors(sheet.values)
    count = crowd.count
    op = instruction.op
    target = instruction.target * sheet.width
    a = instruction.a * sheet.width
    b = instruction.b * sheet.width
    c = instruction.c * sheet.width
    if op == ops.MULTIPLY:
        for n in range(0, count, WIDTH):
            values[target + n] = values[a + n] * values[b + n]
    elif op == ops.ADD_PRODUCT:
        for n in range(0, count, WIDTH):
            values[target + n] = values[c + n] + values[a + n] * values[b + n]
    elif op == ops.ADD_TERM:
        for n in range(0, count, WIDTH):
            values[target + n] = values[target + n] + values[a + n] * values[b + n] / values[c + n]
    elif op == ops.ADD:
        for n in range(0, count, WIDTH):
            values[target + n] = values[a + n] + values[b + n]
    elif op == ops.SUBTRACT:
        for n in range(0, count, WIDTH):
            values[target + n] = values[a + n] - values[b + n]
    elif op == ops.DIVIDE:
        for n in range(0, count, WIDTH):
            values[target + n] = values[a + n] / values[b + n]
    elif op == ops.CHOOSE:
        for n in range(0, count, WIDTH):
            values[target + n] = select(values[a + n] != 0.0, values[b + n], values[c + n])
    else:
        _apply_lane_by_lane(crowd, op, target, a, b)


@inline
def _apply_lane_by_lane(crowd: Crowd, op: int, target: int, a: int, b: int) -> None:
    """Carry out an operation that has no vector form, on the columns that start at `a` and `b`."""
    values = crowd.sheet.values
    differences = 0
    for n in range(crowd.count):
        differences |= bits_of(values[a + n]) ^ bits_of(values[a])
        differences |= bits_of(values[b + n]) ^ bits_of(values[b])
    for n in range(crowd.count if differences else 1):  # a function of time is alike in all
        if op == ops.POWER:
            values[target + n] = ops.remembered_power(crowd.paths, values[a + n], values[b + n])
        else:
            values[target + n] = ops.apply(op, values[a + n], values[b + n])
    if not differences:
        fill_column(values, target, values[target], crowd.count)


@inline
def as_vectors(array: Columns) -> Columns:
    """Return an array of floats, to be read and written by vectors."""
    return array


@inline
def fill_column(array: Columns, start: int, number: float, count: int) -> None:
    """Set the column that begins at `start` to a number, in the first `count` lanes."""
    for n in range(0, count, WIDTH):
        array[start + n] = number


@inline
def copy_column(
    target: Columns, start: int, source: Columns, source_start: int, count: int
) -> None:
    """Copy a column of `source` to one of `target`."""
    for n in range(0, count, WIDTH):
        target[start + n] = source[source_start + n]


@inline
def add_column(
    target: Columns, start: int, factor: float, source: Columns, source_start: int, count: int
) -> None:
    """Add `factor` times a column of `source` to a column of `target`."""
    for n in range(0, count, WIDTH):
        target[start + n] = target[start + n] + factor * source[source_start + n]
