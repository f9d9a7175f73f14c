"""The programs for the arguments of the recorded observations, and the tallies that they read."""

import numpy as np

from gillespie_dask.engines.compiled.lowering.assembler import Assembler
from gillespie_dask.engines.compiled.table_rows import NONE, Tables
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.results.outputs import MOST_ARGUMENTS


def lower_observations(problem: Problem, assembler: Assembler, tables: Tables) -> None:
    if tallies := problem.tallies:
        # The column NONE gets a register too, so that counting needs no branch.
        first = int(assembler.allocate(1 + tallies.count)[0]) - NONE
        tables.first_tally, tables.tally_count = first, tallies.count
        assembler.registers.update({name: first + own for name, own in tallies.items()})
        assembler.constants.moving.update(tallies)
    programs = np.full((len(problem.options.recorded.observation), MOST_ARGUMENTS), NONE)
    for call, columns in problem.observed:
        size = len(columns) if np.ndim(columns) else None
        for place, argument in enumerate(call.args):
            programs[columns, place] = assembler.program(argument, size)
    tables.arguments, tables.argument_count = programs.ravel(), programs.size
