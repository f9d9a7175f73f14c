"""Keeps the slots of the lanes as columns, and works out the propensities of all lanes at once.

These are the interpreter's programs, with its operations in its order. Each instruction is read
once for a whole column, so a model needs no code of its own.

A slot that is known to be *alike* in all lanes, such as a function of time in a march, is worked
out for the first vector alone. A lane's value is then at its number masked by the slot's *span*.
"""

import math

from gillespie_dask.engines.compiled.methods.binomial.columns import (
    ACTIVITY,
    as_vectors,
    copy_column,
    fill_column,
)
from gillespie_dask.engines.compiled.methods.binomial.structures import Crowd, Sheet
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.engines.compiled.table_rows import Instruction, Tables
from gillespie_dask.jit.intrinsics import bits_of
from gillespie_dask.jit.units import export, inline
from gillespie_dask.jit.vectors import WIDTH, Columns, any_of, filled, lanewise, select
from gillespie_dask.typedefs import Floats

ALIKE, VARIED = 0, -1
_ABS, _MAX, _MIN, _SQRT = (ops.OPCODES[name] for name in ("abs", "max", "min", "sqrt"))
_lesser = lanewise(min, "minnum")


@inline
def value_in(sheet: Sheet, slot: int, lane: int) -> float:
    """Return a slot's value in one lane."""
    return float(sheet.values[slot * sheet.width + (lane & sheet.spans[slot])])


@inline
def set_alike(sheet: Sheet, slot: int, value: float) -> None:
    """Give a slot one value in all lanes."""
    fill_column(sheet.values, slot * sheet.width, value, 1)
    sheet.spans[slot] = ALIKE
    sheet.epoch += 1


@inline
def copy_slot(sheet: Sheet, slot: int, target: Columns, start: int, count: int) -> None:
    """Copy a slot's values in all lanes to the column of `target` that begins at `start`."""
    values = as_vectors(sheet.values)
    source = slot * sheet.width
    span = sheet.spans[slot]
    for n in range(0, count, WIDTH):
        target[start + n] = values[source + (n & span)]


@export
def fill_rates(tables: Tables, crowd: Crowd) -> None:
    """Work out the sheet's propensities from its slots, and their sum as the column ACTIVITY."""
    crowd.sheet.epoch += 1
    fill_some_rates(tables, crowd, 0, tables.channel_count, crowd.sheet.rates, ACTIVITY)


@export
def fill_some_rates(
    tables: Tables, crowd: Crowd, first_channel: int, end: int, target: Floats, total: int
) -> None:
    """Put some channels' propensities in their columns of `target`.

    Their sum goes to the column of `Crowd.cells` at `total`, and is NaN if one is negative.
    """
    sheet = crowd.sheet
    values = as_vectors(sheet.values)
    rates = as_vectors(target)
    cells = as_vectors(crowd.cells)
    width = sheet.width
    count = crowd.count
    fill_column(cells, total, 0.0, count)
    least = filled(0.0)
    for index in range(first_channel, end):
        channel = tables.channels[index]
        slot = channel.coefficient
        if channel.program >= 0:  # whose `first` and `second` are then the slot for 1
            slot = run_program(tables, crowd, channel.program)
        coefficient = slot * width
        first = channel.first * width
        second = channel.second * width
        in_coefficient = sheet.spans[slot]
        in_first = sheet.spans[channel.first]
        in_second = sheet.spans[channel.second]
        has_second = channel.second != tables.one
        offset = float(channel.offset)
        for n in range(0, count, WIDTH):
            rate = values[coefficient + (n & in_coefficient)] * values[first + (n & in_first)]
            if has_second:
                rate = rate * (values[second + (n & in_second)] - offset)
            rates[index * width + n] = rate
            cells[total + n] = cells[total + n] + rate
            least = _lesser(least, rate)
    if any_of(least < 0.0):
        for index in range(first_channel, end):
            for n in range(0, count, WIDTH):
                is_negative = rates[index * width + n] < 0.0
                cells[total + n] = select(is_negative, math.nan, cells[total + n])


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
            move_slot(crowd, instruction.a, instruction.target)
            depth -= 1
            program = sheet.stack[depth]


@inline
def move_slot(crowd: Crowd, source: int, target: int) -> None:
    """Give one slot the values of another."""
    sheet = crowd.sheet
    sheet.spans[target] = sheet.spans[source]
    count = crowd.count if sheet.spans[source] else 1
    copy_column(sheet.values, target * sheet.width, sheet.values, source * sheet.width, count)


@inline
def _operate(tables: Tables, crowd: Crowd, instruction: Instruction) -> None:
    """Carry out one arithmetical instruction in every lane."""
    sheet = crowd.sheet
    values = as_vectors(sheet.values)
    op = instruction.op
    target = instruction.target * sheet.width
    a = instruction.a * sheet.width
    b = instruction.b * sheet.width
    c = instruction.c * sheet.width
    in_a = sheet.spans[instruction.a]
    in_b = sheet.spans[instruction.b]
    in_c = sheet.spans[instruction.c]
    in_sum = sheet.spans[instruction.target] if op == ops.ADD_TERM else ALIKE
    span = sheet.spans[instruction.target] = in_a | in_b | in_c | in_sum
    # Backwards, since the target may be an operand that so far was alike.
    last = (crowd.count - 1) & -WIDTH & span
    if op == ops.MULTIPLY:
        for n in range(last, -1, -WIDTH):
            values[target + n] = values[a + (n & in_a)] * values[b + (n & in_b)]
    elif op == ops.ADD_PRODUCT:
        for n in range(last, -1, -WIDTH):
            product = values[a + (n & in_a)] * values[b + (n & in_b)]
            values[target + n] = values[c + (n & in_c)] + product
    elif op == ops.ADD_TERM and instruction.c == tables.one:
        for n in range(last, -1, -WIDTH):
            term = values[a + (n & in_a)] * values[b + (n & in_b)]
            values[target + n] = values[target + (n & in_sum)] + term
    elif op == ops.ADD_TERM:
        for n in range(last, -1, -WIDTH):
            term = values[a + (n & in_a)] * values[b + (n & in_b)] / values[c + (n & in_c)]
            values[target + n] = values[target + (n & in_sum)] + term
    elif op == ops.ADD:
        for n in range(last, -1, -WIDTH):
            values[target + n] = values[a + (n & in_a)] + values[b + (n & in_b)]
    elif op == ops.SUBTRACT:
        for n in range(last, -1, -WIDTH):
            values[target + n] = values[a + (n & in_a)] - values[b + (n & in_b)]
    elif op == ops.DIVIDE:
        for n in range(last, -1, -WIDTH):
            values[target + n] = values[a + (n & in_a)] / values[b + (n & in_b)]
    elif op == ops.CHOOSE:
        for n in range(last, -1, -WIDTH):
            holds = values[a + (n & in_a)] != 0.0
            values[target + n] = select(holds, values[b + (n & in_b)], values[c + (n & in_c)])
    elif op == ops.LESS:
        for n in range(last, -1, -WIDTH):
            values[target + n] = select(values[a + (n & in_a)] < values[b + (n & in_b)], 1.0, 0.0)
    elif op == _MAX:
        for n in range(last, -1, -WIDTH):
            x = values[a + (n & in_a)]
            y = values[b + (n & in_b)]
            values[target + n] = select((x > y) | (x != x), x, y)
    elif op == _MIN:
        for n in range(last, -1, -WIDTH):
            x = values[a + (n & in_a)]
            y = values[b + (n & in_b)]
            values[target + n] = select((x < y) | (x != x), x, y)
    elif op == _ABS:
        for n in range(last, -1, -WIDTH):
            values[target + n] = abs(values[a + (n & in_a)])
    elif op == _SQRT:
        for n in range(last, -1, -WIDTH):
            values[target + n] = math.sqrt(values[a + (n & in_a)])
    else:
        _apply_lane_by_lane(crowd, instruction, in_a, in_b)


@inline
def _apply_lane_by_lane(crowd: Crowd, instruction: Instruction, in_a: int, in_b: int) -> None:
    """Carry out an operation that has no vector form, on operands with these spans."""
    sheet = crowd.sheet
    values = sheet.values
    op = instruction.op
    target = instruction.target * sheet.width
    a = instruction.a * sheet.width
    b = instruction.b * sheet.width
    count = 1  # if all lanes turn out to be alike, as they often are in a function of time
    for n in range(crowd.count if in_a | in_b else 1):
        is_other = bits_of(values[a + (n & in_a)]) != bits_of(values[a])
        if is_other or bits_of(values[b + (n & in_b)]) != bits_of(values[b]):
            count = crowd.count
            break
    for n in range(count - 1, -1, -1):
        x = values[a + (n & in_a)]
        y = values[b + (n & in_b)]
        if op == ops.POWER:
            values[target + n] = ops.remembered_power(crowd.paths, x, y)
        else:
            values[target + n] = ops.apply(op, x, y)
    if count == 1:
        fill_column(values, target, values[target], 1)
        sheet.spans[instruction.target] = ALIKE
