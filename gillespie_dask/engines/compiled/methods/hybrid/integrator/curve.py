"""The rates of change in a state, and the state at any time within the last step."""

import math

from gillespie_dask.engines.compiled.methods.hybrid.structures import Solver
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.engines.compiled.programs.interpreter import apply
from gillespie_dask.engines.compiled.structures import Path
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.expressions.functions import greater
from gillespie_dask.jit.intrinsics import call_kernel
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.typedefs import Floats


@inline
def run_tape(tables: Tables, path: Path, tape: int) -> None:
    """Run a tape. This is `execute` for only the instructions that tapes have, and is quicker."""
    code = tables.code
    values = path.values
    instruction = code[tape]
    while True:
        op = instruction.op
        a = values[instruction.a]
        b = values[instruction.b]
        if op == ops.ADD_PRODUCT:
            values[instruction.target] = values[instruction.c] + a * b
        elif op == ops.MULTIPLY:
            values[instruction.target] = a * b
        elif op == ops.DIVIDE:
            values[instruction.target] = a / b
        elif op == ops.RETURN:
            return
        elif op == ops.CHOOSE:
            values[instruction.target] = b if a != 0 else values[instruction.c]
        else:
            values[instruction.target] = apply(op, a, b)
        instruction = instruction[1]


@inline
def work_out_rates(
    tables: Tables, path: Path, solver: Solver, state: Floats, share: float, stage: int
) -> None:
    """Fill a row of `solver.rates`, in a state at this share of the step that is being tried."""
    system = solver.system
    path.values[tables.time] = solver.begin + (solver.lag + share * solver.length)
    first = stage * system.size
    if system.generated_rates:
        call_kernel(system.generated_rates, (path, state, solver.least, solver.rates, first))
    else:
        _interpret_rates(tables, path, solver, state, first)


@jit
def _interpret_rates(tables: Tables, path: Path, solver: Solver, state: Floats, first: int) -> None:
    system = solver.system
    values = path.values
    for n in range(tables.variable_count):
        values[tables.variable_slots[n]] = greater(state[n], solver.least[n])
    run_tape(tables, path, system.moving_tape)
    for n in range(system.size):
        solver.rates[first + n] = values[system.first_rate + n]


@jit
def note_invalid_flow(path: Path, solver: Solver) -> None:
    """Note the first flow that was not finite when the rates were last worked out, if any."""
    system = solver.system
    for flow in range(system.flow_count):
        rate = path.values[system.flow_slots[flow]]
        if solver.invalid_flow == NONE and not math.isfinite(rate):
            solver.invalid_flow = flow
            solver.invalid_rate = rate


@inline
def place_in_step(solver: Solver, time: float) -> float:
    """Return the argument of the step's curve at a time."""
    share = ((time - solver.begin) - solver.lag) / solver.length
    return min(max(share, 0.0), 1.0) - solver.origin


@inline
def on_curve(solver: Solver, component: int, place: float) -> float:
    """Return the value of a component at an argument of the step's curve."""
    curve = solver.curve
    size = solver.system.size
    value = 0.0
    for power in range(solver.degree, -1, -1):
        value = value * place + curve[power * size + component]
    return value


@jit
def bounds_on_curve(solver: Solver, variable: int, start: float, end: float) -> tuple[float, float]:
    """Return bounds on a variable between two arguments of the step's curve."""
    size = solver.system.size
    bend = 0.0  # a bound on its second derivative
    for power in range(2, solver.degree + 1):
        bend += power * (power - 1) * abs(solver.curve[power * size + variable])
    first = on_curve(solver, variable, start)
    last = on_curve(solver, variable, end)
    bulge = bend * (end - start) ** 2 / 8
    if abs(last - first) > 4 * bulge:  # then it cannot turn
        bulge = 0.0
    least = solver.least[variable]
    return max(min(first, last) - bulge, least), max(max(first, last) + bulge, least)
