"""Writes the arithmetic that a small model may need at every binomial step.

That is its propensities, and the draws and values of its timed events. The code only works these
out: `stepping/instant.py` fires an event, whether its values come from here or the interpreter.
"""

from typing import NamedTuple

from gillespie_dask.engines.compiled.codegen.arithmetic import Scalars
from gillespie_dask.engines.compiled.codegen.emitter import (
    Block,
    CannotEmit,
    Emitter,
    draw_source,
    indented,
    module_source,
)
from gillespie_dask.engines.compiled.lowering.events import timed_events
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.table_rows import RATES
from gillespie_dask.jit.structs import rows_of

_MOST_LINES = 300
_MODULE = """
from gillespie_dask.engines.compiled.stepping.chance import keep_draw
from gillespie_dask.engines.compiled.structures import Launch, Path


@export
def advance(task: int, launch: Launch, path: Path) -> int:
    values = path.values
{lines}
    return 0
"""


class StepCode(NamedTuple):
    """The source of `advance(task, launch, path)`, or None if the model is too large.

    If the task is RATES, it puts the propensities in `path.sums`. It then returns -1 if one is
    invalid, 1 if a reaction can fire and 0 if none can. Any other task is the number of an event,
    for which it makes the draws and puts the values to assign in `path.captured`.
    """

    source: str | None
    events: list[int]  # the numbers of those that it covers


def generate_step(lowered: Lowered) -> StepCode:
    """Write the propensities, and as many of the timed events as there is room for."""
    if not lowered.tables.channel_count:
        return StepCode(None, [])
    try:
        lines, room = _write_rates(lowered, _MOST_LINES)
    except CannotEmit:
        return StepCode(None, [])
    events = []
    for number in timed_events(lowered.problem).values():
        try:
            event_lines, room = _write_event(lowered, number, room)
        except CannotEmit:
            continue
        lines += event_lines
        events.append(number)
    return StepCode(module_source(_MODULE.format(lines="\n".join(indented(lines)))), events)


def _write_rates(lowered: Lowered, room: float) -> tuple[list[str], float]:
    """Return the lines for the task RATES, and the room that is left."""
    block = Block("v")
    emitter = Emitter(lowered, Scalars(block), room=room)
    rates = emitter.propensities()
    block.lines.append("rates = path.sums")
    block.lines += [f"rates[{n}] = {rate}" for n, rate in enumerate(rates)]
    total = block.let(" + ".join(rates))
    are_valid = " & ".join([*(f"({rate} >= 0)" for rate in rates), f"({total} < math.inf)"])
    block.lines.append(f"return int({total} > 0) if {are_valid} else -1")
    return [f"if task == {RATES}:", *indented(block.lines)], emitter.room - len(rates)


def _write_event(lowered: Lowered, number: int, room: float) -> tuple[list[str], float]:
    """Return the lines for an event's task, and the room that is left."""
    block = Block("v")
    emitter = Emitter(lowered, Scalars(block), room=room)
    event = rows_of(lowered.tables.events)[number]
    for index in range(event.draws_start, event.draws_stop):
        draw = emitter.prepare_draw(index)
        call = draw_source(draw.distribution, "path.draw_stream", draw.guard, draw.arguments)
        drawn = block.let(call)
        arguments = ", ".join([*draw.arguments, "0.0", "0.0"][:3])
        block.lines.append(f"keep_draw(launch, path, {index}, {drawn}, {arguments})")
        emitter.assign(draw.target, drawn)
    for index in range(event.assignments_start, event.assignments_stop):
        value = emitter.run(rows_of(lowered.tables.assignments)[index].program)
        block.lines.append(f"path.captured[{index}] = {value}")
    return [f"if task == {number}:", *indented(block.lines)], emitter.room
