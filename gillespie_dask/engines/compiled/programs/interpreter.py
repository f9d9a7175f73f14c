"""Runs programs, which are expressions written as instructions on slots.

A program first calls the definitions that it reads. An *epoch* lasts until a slot changes, and a
definition runs at most once in each. So one that many reactions share is evaluated once for each
state.
"""

import math

import numpy as np

from gillespie_dask.distributions.streams import SPLIT_STEP
from gillespie_dask.engines.compiled.structures import POWER_BITS, Path
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.expressions.functions import (
    FUNCTIONS,
    MAX_EXACT_QUOTIENT,
    greater,
    lesser,
    modulo,
)
from gillespie_dask.jit.intrinsics import fused, likely, switch_over
from gillespie_dask.jit.units import export, inline, jit

# fmt: off
(
    CALL, RETURN, MULTIPLY, ADD, SUBTRACT, DIVIDE, ADD_PRODUCT, ADD_TERM, CHOOSE, POWER,
    LESS, AT_MOST, EQUAL, UNEQUAL, AND, OR, NOT, NEGATE, FIRST_FUNCTION,
) = range(19)

OPCODES = {
    "*": MULTIPLY, "+": ADD, "/": DIVIDE, "if": CHOOSE, "^": POWER, "neg": NEGATE, "not": NOT,
    "<": LESS, "<=": AT_MOST, "==": EQUAL, "!=": UNEQUAL, "and": AND, "or": OR,
    **{name: FIRST_FUNCTION + place for place, name in enumerate(FUNCTIONS)},
}
# fmt: on


@inline
def _modulo(a: float, b: float) -> float:
    """Return `a` modulo `b`, mostly without C's slow `fmod`.

    Once the quotient is known, one rounding gives the same exact rest.
    """
    quotient = np.floor(a / b)
    rest: float = fused(-quotient, b, a)
    if likely((a > 0) & (rest >= 0) & (rest < b) & (quotient < MAX_EXACT_QUOTIENT)):
        return rest
    return modulo(a, b)


inline(lesser)
inline(greater)
jit(modulo)
SCALARS = {name: function.scalar for name, function in FUNCTIONS.items()} | {"mod": _modulo}
call_function = switch_over([(SCALARS[name], f.arguments) for name, f in FUNCTIONS.items()])


@inline
def power(a: float, b: float) -> float:
    """Return `a` to the power of `b`."""
    return a * a if b == 2 else math.pow(a, b)


@inline
def remembered_power(path: Path, a: float, b: float) -> float:
    """Return a power from the path's memory of them, and work it out if it is not there.

    A Hill function meets the same few counts over and over, and a power is dear.
    """
    if b == 2:
        return a * a
    mixed = np.float64(a + b).view(np.uint64) * SPLIT_STEP
    known = path.powers[int(np.int64(mixed >> np.uint64(64 - POWER_BITS)))]
    if (known.base != a) | (known.exponent != b) | (a == 0):  # zeros of either sign are equal
        known.base = a
        known.exponent = b
        known.value = math.pow(a, b)
    return known.value


@export
def execute(tables: Tables, path: Path, program: int) -> float:
    """Run a program in the path's present state, and return its result."""
    code = tables.code
    values = path.values
    stack = path.stack
    depth = 0
    while True:
        instruction = code[program]
        program += 1
        op = instruction.op
        target = instruction.target
        a, b = values[instruction.a], values[instruction.b]
        if op == MULTIPLY:
            values[target] = a * b
        elif op == ADD_PRODUCT:
            values[target] = values[instruction.c] + a * b
        elif op == ADD_TERM:  # target += a * b / c; a sum of many stays in the CPU meanwhile
            total = values[target] + a * b / values[instruction.c]
            while code[program].op == ADD_TERM and code[program].target == target:
                term = code[program]
                program += 1
                total += values[term.a] * values[term.b] / values[term.c]
            values[target] = total
        elif op == ADD:
            values[target] = a + b
        elif op == SUBTRACT:
            values[target] = a - b
        elif op == DIVIDE:
            values[target] = a / b
        elif op == RETURN:
            values[target] = a
            if depth == 0:
                return float(a)
            depth -= 1
            program = stack[depth]
        elif op == CALL:
            if path.stamps[target] != path.epoch:
                path.stamps[target] = path.epoch
                stack[depth] = program
                depth += 1
                program = instruction.c
        elif op == CHOOSE:
            values[target] = b if a != 0 else values[instruction.c]
        elif op == POWER:
            values[target] = remembered_power(path, a, b)
        else:
            values[target] = apply(op, a, b)


@inline
def evaluate(tables: Tables, path: Path, program: int) -> float:
    """Return a program's result, with no call if the program only reads one slot."""
    first = tables.code[program]
    return float(path.values[first.a]) if first.op == RETURN else execute(tables, path, program)


@export
def apply(op: int, a: float, b: float) -> float:
    """Return the result of a power, a comparison, a logical operation or a function."""
    if op == POWER:
        return power(a, b)
    if op == LESS:
        return np.float64(a < b)
    if op == AT_MOST:
        return np.float64(a <= b)
    if op == EQUAL:
        return np.float64(a == b)
    if op == UNEQUAL:
        return np.float64(a != b)
    if op == AND:
        return np.float64((a != 0) & (b != 0))
    if op == OR:
        return np.float64((a != 0) | (b != 0))
    if op == NOT:
        return np.float64(a == 0)
    if op == NEGATE:
        return -a
    return float(call_function(op - FIRST_FUNCTION, a, b))


@inline
def propensity(tables: Tables, path: Path, index: int) -> float:
    """Return a channel's propensity in the path's present state."""
    channel = tables.channels[index]
    values = path.values
    if channel.program >= 0:
        return execute(tables, path, channel.program)
    first = values[channel.first]
    second = values[channel.second] - channel.offset
    return float(values[channel.coefficient] * first * second)


@export
def repaired_propensity(tables: Tables, path: Path, index: int) -> float:
    """Return a propensity, worked out with more care if it is negative or NaN."""
    rate = propensity(tables, path, index)
    if rate >= 0 or tables.repaired[index] == NONE:
        return rate
    return execute(tables, path, tables.repaired[index])
