"""Writes the source of what a small model does at every binomial step: rates and timed events.

It holds the numbers of registers, and never a user's text or a value.
"""

from typing import NamedTuple

import numpy as np

from gillespie_dask.engines.compiled.codegen.straight_lines import IMPORTS, StraightLines
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.binomial.kernel import RATES
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.structs import rows_of
from gillespie_dask.problem.prepare.clock import DUE
from gillespie_dask.problem.prepare.problem import Action, hidden_name
from gillespie_dask.typedefs import Ints

_MOST_LINES = 300
_MODULE = f"""\
{IMPORTS}
from gillespie_dask.engines.compiled.stepping.chance import as_count
from gillespie_dask.distributions.table import DISTRIBUTIONS

{{samplers}}


@export
def advance(task: int, path: Path, rates: Floats) -> int:
    values = path.values
{{lines}}
    return 0
"""


class StepCode(NamedTuple):
    source: str | None
    event_of_slot: Ints


def generate_step(lowered: Lowered) -> StepCode:
    """The source of `advance(task, path, rates)`, whose task is RATES or an event's number.

    For RATES it gives -1 if a rate is invalid, and else whether any can fire. For an event it tells
    whether the values were valid, and has changed nothing if not.
    """
    problem, events = lowered.problem, np.full(max(lowered.problem.parameters.count, 1), NONE)
    lines = _rates(lowered)
    if not lines:
        return StepCode(None, events)
    for name, event in problem.events.items():
        due = problem.parameters.get(hidden_name(DUE, name))
        if isinstance(due, int) and (own := _event(lowered, event, due, _MOST_LINES - len(lines))):
            lines, events[due] = lines + own, event.number
    names = dict.fromkeys(draw.distribution for draw in problem.draws)
    samplers = "\n".join(f"sample_{name} = DISTRIBUTIONS[{name!r}].sample" for name in names)
    body = "\n".join(f"    {line}" for line in lines)
    return StepCode(_MODULE.format(samplers=samplers, lines=body), events)


def _rates(lowered: Lowered) -> list[str] | None:
    tables, writer, rates = lowered.tables, StraightLines(lowered, _MOST_LINES), []
    if not 0 < tables.channel_count <= _MOST_LINES:
        return None
    for channel in rows_of(tables.channels)[: tables.channel_count]:
        if channel.program == NONE:
            factors = (channel.coefficient, channel.first, channel.second)
            a, b, c = ("1.0" if own == tables.one else writer.read(own) for own in factors)
            rates.append(writer.let(f"{a} * {b} * ({c} - {channel.offset}.0)"))
        elif rate := writer.run(channel.program):
            rates.append(rate)
        else:
            return None
    writer.lines += [f"    rates[{n}] = {rate}" for n, rate in enumerate(rates)]
    total = writer.let(" + ".join(rates))
    valid = " & ".join([*(f"({rate} >= 0)" for rate in rates), f"({total} < np.inf)"])
    ending = f"    return int({total} > 0) if {valid} else -1"
    lines = [f"if task == {RATES}:", *writer.lines, ending]
    return lines if len(lines) < _MOST_LINES else None


def _event(lowered: Lowered, event: Action, due: int, room: int) -> list[str] | None:
    """The lines of a timed event, or None if anything but a rate reads what it sets."""
    tables, writer = lowered.tables, StraightLines(lowered, room)
    row = rows_of(tables.events)[event.number]
    assignments = rows_of(tables.assignments)[row.assignments_start : row.assignments_stop]
    assignments = assignments[assignments.register != tables.parameters + due]  # which stays at 0
    readers = np.diff(tables.first_readers)
    readers[: tables.species_count] += tables.is_observed
    is_plain = row.delay == row.register == row.firing_column == NONE
    if not is_plain or row.pools_stop > row.pools_start or readers[assignments.register].any():
        return None
    checks, changes = ["True"], ["path.epoch += 1"]
    for place in range(row.draws_start, row.draws_stop):
        draw = rows_of(tables.draws)[place]
        guard = "1.0" if draw.guard == NONE else writer.run(draw.guard)
        arguments = [writer.run(own) for own in (draw.a, draw.b, draw.c) if own != NONE]
        if not all([guard, *arguments]):
            return None
        name = lowered.problem.draws[lowered.extras.draw_families[place]].distribution
        call = f"sample_{name}(path.draw_stream, {', '.join(map(str, arguments))})"
        drawn = writer.let(f"{call} if {guard} != 0 else 0.0", draw.target)
        checks.append(f"({drawn} == {drawn})")
    for register, program in assignments.tolist():
        if not (value := writer.run(program)):
            return None
        if register < tables.species_count:
            value, count = writer.let(f"as_count({value})"), f"path.counts[{register}]"
            checks.append(f"({value} >= 0)")
            changes += [f"if {value} != {count}:", "    path.last_active = path.clock"]
            changes.append(f"{count} = {value}")
        else:
            checks.append(f"(abs({value}) < np.inf)")
        changes.append(f"values[{register}] = {value}")
    ending = [f"if {' & '.join(checks)}:", *(f"    {line}" for line in (*changes, "return 1"))]
    return [f"if task == {event.number}:", *writer.lines, *(f"    {line}" for line in ending)]
