"""Runs programs on intervals, enclosing every value that they take within a box.

Rounding is monotone, so no outward rounding is needed. Where a program may be undefined, both
bounds are NaN.
"""

import math

import numpy as np

from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.engines.compiled.programs.interpreter import apply, power
from gillespie_dask.engines.compiled.structures import Box, Path
from gillespie_dask.engines.compiled.table_rows import Instruction, Tables
from gillespie_dask.expressions.functions import (
    FUNCTIONS,
    MAX_EXACT_QUOTIENT,
    Shape,
    greater,
    lesser,
)
from gillespie_dask.jit.intrinsics import likely
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.typedefs import Floats

_UNDEFINED = (math.nan, math.nan)
_SHAPES = tuple(function.shape.value for function in FUNCTIONS.values())
_CRESTS = tuple(function.crest for function in FUNCTIONS.values())
_INCREASING = Shape.INCREASING.value
_VALLEY = Shape.VALLEY.value
_WAVE = Shape.WAVE.value
_SAWTOOTH = Shape.SAWTOOTH.value


@jit
def load_box(tables: Tables, path: Path, box: Box) -> None:
    """Shrink a box to the present state."""
    for slot in range(tables.slot_count):
        box.low[slot] = box.high[slot] = path.values[slot]
    box.epoch += 1


@inline
def span_time(tables: Tables, box: Box, start: float, end: float) -> None:
    """Let the time in a box range from `start` to `end`."""
    box.low[tables.time], box.high[tables.time] = start, end
    box.epoch += 1


@export
def enclose(tables: Tables, box: Box, program: int) -> tuple[float, float]:
    """Return a lower and an upper bound on a program's result within a box.

    Here and below, a0 and a1 are the bounds of the first operand, and b0 and b1 those of the
    second.
    """
    code = tables.code
    lows = box.low
    highs = box.high
    stack = box.stack
    depth = 0
    while True:
        instruction = code[program]
        program += 1
        op = instruction.op
        target = instruction.target
        a0, a1 = lows[instruction.a], highs[instruction.a]
        b0, b1 = lows[instruction.b], highs[instruction.b]
        if op == ops.CALL:
            if box.stamps[target] != box.epoch:
                box.stamps[target] = box.epoch
                stack[depth] = program
                depth += 1
                program = instruction.c
            continue
        if op == ops.RETURN:
            if depth == 0:
                return a0, a1
            depth -= 1
            program = stack[depth]
            low = a0
            high = a1
        elif op == ops.MULTIPLY or op == ops.ADD_PRODUCT:
            low, high = _product(box, a0, a1, b0, b1)
            if op == ops.ADD_PRODUCT:
                low, high = lows[instruction.c] + low, highs[instruction.c] + high
        elif op == ops.ADD_TERM:
            low = lows[target]
            high = highs[target]
            program -= 1
            while code[program].op == ops.ADD_TERM and code[program].target == target:
                least, most = _term(box, lows, highs, code[program])
                low += least
                high += most
                program += 1
        elif op == ops.ADD:
            low, high = a0 + b0, a1 + b1
        elif op == ops.SUBTRACT:
            low, high = a0 - b1, a1 - b0
        elif op == ops.DIVIDE:
            low, high = _quotient(box, a0, a1, b0, b1)
        elif op == ops.CHOOSE:
            surely, maybe = truth(a0, a1)
            low, high = (b0, b1) if surely else (lows[instruction.c], highs[instruction.c])
            if maybe and not surely:
                low, high = lesser(low, b0), greater(high, b1)
        else:
            low, high = _apply_to_bounds(op, a0, a1, b0, b1)
        lows[target], highs[target] = (low, high) if low <= high else _UNDEFINED


@inline
def _product(box: Box, a0: float, a1: float, b0: float, b1: float) -> tuple[float, float]:
    if (a0 > 0) & (b0 > 0):
        return a0 * b0, a1 * b1
    if box.zero_wins and (a0 == 0 == a1 or b0 == 0 == b1):
        return 0.0, 0.0
    return _hull(a0 * b0, a0 * b1, a1 * b0, a1 * b1)


@jit
def _quotient(box: Box, a0: float, a1: float, b0: float, b1: float) -> tuple[float, float]:
    if box.zero_wins and a0 == 0 == a1:
        return 0.0, 0.0
    return _apply_to_bounds(ops.DIVIDE, a0, a1, b0, b1)


@inline
def _term(box: Box, lows: Floats, highs: Floats, term: Instruction) -> tuple[float, float]:
    """Return the bounds of the `a * b / c` that an ADD_TERM adds."""
    low, high = _product(box, lows[term.a], highs[term.a], lows[term.b], highs[term.b])
    if likely((low >= 0) & (high < math.inf) & (lows[term.c] > 0)):
        return low / highs[term.c], high / lows[term.c]
    return _quotient(box, low, high, lows[term.c], highs[term.c])


@inline
def truth(low: float, high: float) -> tuple[bool, bool]:
    """Return whether a value with these bounds is surely not zero, and whether it may be."""
    return (low > 0) | (high < 0), (low != 0) | (high != 0)


@jit
def _hull(a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """Return the least and the greatest of four numbers."""
    return lesser(lesser(a, b), lesser(c, d)), greater(greater(a, b), greater(c, d))


@export
def one_bound(end: int, op: int, a0: float, a1: float, b0: float, b1: float) -> float:
    """Return the lower bound of one operation, or with an `end` of 1 the upper."""
    low, high = _apply_to_bounds(op, a0, a1, b0, b1)
    return (high if end else low) if low <= high else math.nan


@jit
def _apply_to_bounds(op: int, a0: float, a1: float, b0: float, b1: float) -> tuple[float, float]:
    if op == ops.DIVIDE:
        if b0 < 0 <= b1:
            return _UNDEFINED
        b0, b1 = b0 + 0.0, b1 + 0.0  # a negative zero would turn an infinity around
        return _hull(a0 / b0, a0 / b1, a1 / b0, a1 / b1)
    if op >= ops.FIRST_FUNCTION:
        return _of_function(op, a0, a1, b0, b1)
    if op == ops.POWER:
        if (a0 < 0 and b0 != b1) or (a0 < 0 <= a1 and b0 < 0):
            return _UNDEFINED
        low, high = _hull(power(a0, b0), power(a0, b1), power(a1, b0), power(a1, b1))
        return (lesser(low, 0.0), greater(high, 0.0)) if a0 < 0 <= a1 and b0 > 0 else (low, high)
    if op == ops.NEGATE:
        return -a1, -a0
    surely, maybe = _decide(op, a0, a1, b0, b1)
    return np.float64(surely), np.float64(maybe)


@jit
def _of_function(op: int, a0: float, a1: float, b0: float, b1: float) -> tuple[float, float]:
    shape = _SHAPES[op - ops.FIRST_FUNCTION]
    crest = _CRESTS[op - ops.FIRST_FUNCTION]
    if shape == _SAWTOOTH:
        return _sawtooth(op, a0, a1, b0, b1)
    if shape == _VALLEY:
        a0, a1 = greater(greater(a0, -a1), 0.0), greater(-a0, a1)
    start, end = apply(op, a0, b0), apply(op, a1, b1)
    if shape == _WAVE:
        low = -1.0 if _passes(crest + math.pi, a0, a1) else lesser(start, end)
        high = 1.0 if _passes(crest, a0, a1) else greater(start, end)
        return low, high
    return (start, end) if (shape == _INCREASING) | (shape == _VALLEY) else _UNDEFINED


@jit
def _sawtooth(op: int, a0: float, a1: float, b0: float, b1: float) -> tuple[float, float]:
    """Bound a remainder. If all corners have the same quotient, no jump lies between them."""
    if math.isnan(a0) or b0 <= 0 <= b1:
        return _UNDEFINED
    p = apply(op, a0, b0)
    q = apply(op, a0, b1)
    r = apply(op, a1, b0)
    s = apply(op, a1, b1)
    least, most = _hull((a0 - p) / b0, (a0 - q) / b1, (a1 - r) / b0, (a1 - s) / b1)
    if np.rint(least) == np.rint(most) and abs(np.rint(most)) < MAX_EXACT_QUOTIENT:
        return _hull(p, q, r, s)
    return lesser(b0, 0.0), greater(b1, 0.0)


@inline
def _passes(phase: float, start: float, end: float) -> bool:
    """Return True if an angle passes `phase`, in any turn, between `start` and `end`."""
    return bool(np.floor((end - phase) / math.tau) > np.floor((start - phase) / math.tau))


@jit
def _decide(op: int, a0: float, a1: float, b0: float, b1: float) -> tuple[bool, bool]:
    """Return whether a comparison or a logical operation surely holds, and whether it may."""
    if op == ops.LESS:
        return a1 < b0, not a0 >= b1
    if op == ops.AT_MOST:
        return a1 <= b0, not a0 > b1
    if op == ops.EQUAL or op == ops.UNEQUAL:
        same = (a0 == b1) & (a1 == b0)
        apart = (a1 < b0) | (b1 < a0)
        return (same, not apart) if op == ops.EQUAL else (apart, not same)
    surely_a, maybe_a = truth(a0, a1)
    surely_b, maybe_b = truth(b0, b1)
    if op == ops.NOT:
        return not maybe_a, not surely_a
    if op == ops.AND:
        return surely_a & surely_b, maybe_a & maybe_b
    return (surely_a | surely_b, maybe_a | maybe_b) if op == ops.OR else (False, True)


@inline
def enclose_propensity(tables: Tables, box: Box, index: int) -> tuple[float, float]:
    """Return the bounds of a channel's propensity in a box whose counts are exact."""
    channel = tables.channels[index]
    if channel.program >= 0:
        return enclose(tables, box, channel.program)
    # Callers give a box with exact counts, so only the coefficient has a range.
    low, high = box.low[channel.coefficient], box.high[channel.coefficient]
    first = box.high[channel.first]
    second = box.high[channel.second] - channel.offset
    if box.zero_wins and first * second == 0:
        return 0.0, 0.0
    return low * first * second, high * first * second
