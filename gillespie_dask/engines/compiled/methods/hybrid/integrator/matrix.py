"""Newton's matrix, which is the identity less a multiple of the Jacobian: factorising and solving.

The pivots are on the diagonal. A poor one only fails the step, and a shorter step has good ones.
"""

import math

from gillespie_dask.engines.compiled.methods.hybrid.integrator.curve import run_tape
from gillespie_dask.engines.compiled.methods.hybrid.structures import Jacobian, Solver
from gillespie_dask.engines.compiled.programs import interpreter as ops
from gillespie_dask.engines.compiled.programs.interpreter import apply
from gillespie_dask.engines.compiled.structures import Path
from gillespie_dask.engines.compiled.table_rows import Tables
from gillespie_dask.jit.intrinsics import call_kernel
from gillespie_dask.jit.units import inline, jit
from gillespie_dask.typedefs import Floats

_NUDGE = 1e-7  # of an argument, for the slope of a function
_NUDGE_AT_ZERO = 1e-10
_MIN = ops.OPCODES["min"]
_MAX = ops.OPCODES["max"]


@jit
def factorise(tables: Tables, path: Path, solver: Solver, factor: float) -> None:
    """Make and factorise the matrix, in the state in which the rates were last worked out."""
    jacobian = solver.jacobian
    run_tape(tables, path, solver.system.moving_tape)  # generated code keeps only its results
    _work_out_slopes(tables, path, solver)
    _apply_chain_rule(tables, jacobian)
    entries = jacobian.entries
    columns = jacobian.columns
    edges = jacobian.row_edges
    row = jacobian.row
    for place in range(solver.system.size):
        diagonal = jacobian.diagonals[place]
        for entry in range(edges[place], edges[place + 1]):
            row[columns[entry]] = -factor * jacobian.gradient[jacobian.sources[entry]]
        row[columns[diagonal]] += 1.0
        for entry in range(edges[place], diagonal):
            earlier = jacobian.row_of[columns[entry]]
            pivot = jacobian.diagonals[earlier]
            multiple = row[columns[entry]] * entries[pivot]
            entries[entry] = multiple
            # What falls where the tables have no entry is never read, and so is dropped.
            for other in range(pivot + 1, edges[earlier + 1]):
                row[columns[other]] -= multiple * entries[other]
        entries[diagonal] = 1 / row[columns[diagonal]]
        for entry in range(diagonal + 1, edges[place + 1]):
            entries[entry] = row[columns[entry]]


@inline
def solve(solver: Solver, vector: Floats) -> None:
    """Multiply a vector by the inverse of the factorised matrix, in place."""
    if solver.system.generated_solve:
        call_kernel(solver.system.generated_solve, (solver.jacobian.entries, vector))
    else:
        _solve_from_tables(solver, vector)


@jit
def _solve_from_tables(solver: Solver, vector: Floats) -> None:
    jacobian = solver.jacobian
    entries = jacobian.entries
    columns = jacobian.columns
    edges = jacobian.row_edges
    diagonals = jacobian.diagonals
    components = jacobian.components
    size = solver.system.size
    for place in range(size):
        total = vector[components[place]]
        for entry in range(edges[place], diagonals[place]):
            total -= entries[entry] * vector[columns[entry]]
        vector[components[place]] = total
    for place in range(size - 1, -1, -1):
        total = vector[components[place]]
        for entry in range(edges[place + 1] - 1, diagonals[place], -1):
            total -= entries[entry] * vector[columns[entry]]
        vector[components[place]] = total * entries[diagonals[place]]


@inline
def _work_out_slopes(tables: Tables, path: Path, solver: Solver) -> None:
    """Work out the slope of each instruction of the moving tape, by each of its operands."""
    values = path.values
    slopes = solver.jacobian.slopes
    for n in range(solver.jacobian.instruction_count):
        instruction = tables.code[solver.system.moving_tape + n]
        op = instruction.op
        a = values[instruction.a]
        b = values[instruction.b]
        by_a, by_b, by_c = b, a, 1.0
        if op == ops.DIVIDE:
            by_a = 1 / b
            by_b = -values[instruction.target] / b
        elif op == ops.CHOOSE:
            by_b = 1.0 if a != 0 else 0.0
            by_c = 1 - by_b
        elif op != ops.MULTIPLY and op != ops.ADD_PRODUCT:
            result = values[instruction.target]
            by_a = _slope(op, a, b, result, True)
            by_b = 0.0 if instruction.b == tables.one else _slope(op, a, b, result, False)
        slopes[3 * n] = by_a
        slopes[3 * n + 1] = by_b
        slopes[3 * n + 2] = by_c


@jit
def _slope(op: int, a: float, b: float, result: float, is_by_first: bool) -> float:
    """Return the slope of a function by one of its arguments, from a small nudge to that."""
    argument = a if is_by_first else b
    nudge = _NUDGE * abs(argument) if argument else _NUDGE_AT_ZERO
    nudged = apply(op, a + nudge, b) if is_by_first else apply(op, a, b + nudge)
    # Rounding would hide so small a nudge to exp(1e-12). The least of two numbers is exact.
    if op != _MIN and op != _MAX and abs(nudged - result) < 1e-12 * abs(result):
        nudge += _NUDGE
        nudged = apply(op, a + nudge, b) if is_by_first else apply(op, a, b + nudge)
    return (nudged - result) / nudge


@inline
def _apply_chain_rule(tables: Tables, jacobian: Jacobian) -> None:
    """Work out the gradients. A slope that is not finite, as in a branch not taken, counts as 0."""
    gradient = jacobian.gradient
    for n in range(jacobian.gradient_count):
        gradient[n] = 1.0 if n < tables.variable_count else 0.0
    for n in range(jacobian.link_count):
        link = jacobian.links[n]
        term = jacobian.slopes[link.slope] * gradient[link.source]
        gradient[link.target] += term if math.isfinite(term) else 0.0
