"""Writes a small system's moving tape, and the solving of its Newton matrix, as straight lines.

The lines do the very operations of `run_tape` and `solve`, in the same order. So they may take
over at any moment, and are only compiled once a problem has taken enough steps to pay for that.
"""

from gillespie_dask.engines.compiled.codegen.arithmetic import Scalars
from gillespie_dask.engines.compiled.codegen.emitter import Block, Emitter, indented, module_source
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.hybrid.structures import Jacobian, System
from gillespie_dask.engines.compiled.programs import interpreter as ops

MOST_LINES = 600  # of either kind; compiling more would take many seconds
_RATES = """
from gillespie_dask.engines.compiled.structures import Path
from gillespie_dask.expressions.functions import greater
from gillespie_dask.typedefs import Floats

@export
def advance(path: Path, state: Floats, least: Floats, rates: Floats, first: int) -> int:
    values = path.values
{lines}
    return 0
"""
_SOLVE = """
from gillespie_dask.typedefs import Floats

@export
def advance(entries: Floats, vector: Floats) -> int:
{lines}
    return 0
"""


class _Scalars(Scalars):
    """Spells a power with no memory of earlier ones, since real numbers never come again."""

    def apply(self, op: int, *operands: str) -> str:
        if op == ops.POWER:
            return self._block.let(f"interpreter.power({', '.join(operands)})")
        return super().apply(op, *operands)


def rates_source(lowered: Lowered, system: System) -> str:
    """Return the source that does what `work_out_rates` does, once the time is in its slot."""
    tables = lowered.tables
    block = Block("v")
    emitter = Emitter(lowered, _Scalars(block))
    stores = []
    for variable, slot in enumerate(tables.variable_slots.tolist()):
        emitter.assign(slot, block.let(f"greater(state[{variable}], least[{variable}])"))
        stores.append(slot)
    emitter.run(system.moving_tape)
    rates = [emitter.read(int(system.first_rate) + n) for n in range(system.size)]
    values = {slot: emitter.read(slot) for slot in (*stores, *system.flow_slots.tolist())}
    lines = [
        *block.lines,
        *(f"values[{slot}] = {value}" for slot, value in values.items()),
        *(f"rates[first + {n}] = {rate}" for n, rate in enumerate(rates)),
    ]
    return module_source(_RATES.format(lines="\n".join(indented(lines))))


def solve_source(jacobian: Jacobian) -> str:
    """Return the source that does what `solve` does."""
    components = jacobian.components.tolist()
    columns = jacobian.columns.tolist()
    edges = jacobian.row_edges.tolist()
    diagonals = jacobian.diagonals.tolist()

    def less(entries: range) -> str:
        return "".join(f" - entries[{entry}] * x{columns[entry]}" for entry in entries)

    lines = []
    for place, row in enumerate(components):
        lines.append(f"x{row} = vector[{row}]{less(range(edges[place], diagonals[place]))}")
    for place, row in reversed(list(enumerate(components))):
        later = range(edges[place + 1] - 1, diagonals[place], -1)
        lines.append(f"x{row} = (x{row}{less(later)}) * entries[{diagonals[place]}]")
    lines += [f"vector[{row}] = x{row}" for row in components]
    return module_source(_SOLVE.format(lines="\n".join(indented(lines))))
