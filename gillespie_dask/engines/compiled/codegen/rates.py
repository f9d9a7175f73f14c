"""Writes the source of the propensities of large families, which then need no interpreter.

The code does what a family's programs all do, and takes its registers from the program at hand.
It holds no user's text, no value and no size, so one compilation serves any number of nodes.
"""

from typing import NamedTuple

import numpy as np

from gillespie_dask.engines.compiled.codegen.straight_lines import IMPORTS, StraightLines
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.typedefs import Ints

SMALLEST_FAMILY = 64
_MOST_LINES = 400

_MODULE = f"""\
{IMPORTS}
from gillespie_dask.engines.compiled.table_rows import Instruction


@export
def advance(kind: int, program: int, code: Instruction, path: Path) -> float:
    values = path.values
{{}}
    return np.nan
"""


class Rates(NamedTuple):
    source: str | None
    kinds: Ints  # for each channel, which of the generated rates is its own, or NONE


def generate_rates(lowered: Lowered) -> Rates:
    kinds, lines = np.full(lowered.problem.channel_count, NONE), list[str]()
    for channel in lowered.problem.channels:
        programs = np.atleast_1d(lowered.channels.programs[channel.cause])
        if len(programs) < SMALLEST_FAMILY or programs[0] == NONE:
            continue
        writer = StraightLines(lowered, _MOST_LINES - len(lines))
        if result := writer.follow(programs, "program"):
            kinds[channel.cause] = kind = kinds.max() + 1
            lines += [f"if kind == {kind}:", *writer.lines, f"    return {result}"]
    return Rates(_MODULE.format("\n".join(f"    {x}" for x in lines)) if lines else None, kinds)
