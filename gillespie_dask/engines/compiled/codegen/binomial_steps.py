"""Writes the draws and values of a model's timed events, which may fire at every binomial step.

The code only works these out: `stepping/instant.py` fires an event, whether its values come from
here or from the interpreter.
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
from gillespie_dask.jit.structs import rows_of

_MOST_LINES = 300
_MODULE = """
from gillespie_dask.engines.compiled.stepping.chance import keep_draw
from gillespie_dask.engines.compiled.structures import Launch, Path


@export
def advance(event: int, launch: Launch, path: Path) -> int:
    values = path.values
{lines}
    return 0
"""


class StepCode(NamedTuple):
    """The source of `advance(event, launch, path)`, or None if it would cover no event.

    It makes the draws of the event with that number, and puts its values in `path.captured`.
    """

    source: str | None
    events: list[int]  # the numbers of those that it covers


def generate_step(lowered: Lowered) -> StepCode:
    """Write as many of the timed events as there is room for."""
    room: float = _MOST_LINES
    lines = []
    events = []
    for number in timed_events(lowered.problem).values():
        try:
            event_lines, room = _write_event(lowered, number, room)
        except CannotEmit:
            continue
        lines += event_lines
        events.append(number)
    if not events:
        return StepCode(None, [])
    return StepCode(module_source(_MODULE.format(lines="\n".join(indented(lines)))), events)


def _write_event(lowered: Lowered, number: int, room: float) -> tuple[list[str], float]:
    """Return the lines for an event, and the room that is left."""
    block = Block("v")
    emitter = Emitter(lowered, Scalars(block), room=room)
    event = rows_of(lowered.tables.events)[number]
    for index in range(event.draws_start, event.draws_stop):
        draw = emitter.prepare_draw(index)
        call = draw_source(draw.distribution, "path.draw_stream", draw.guard, draw.arguments)
        drawn = block.let(call)
        arguments = ", ".join([*draw.arguments, "0.0", "0.0", "0.0"][:4])
        block.lines.append(f"keep_draw(launch, path, {index}, {drawn}, {arguments})")
        emitter.assign(draw.target, drawn)
    for index in range(event.assignments_start, event.assignments_stop):
        value = emitter.run(rows_of(lowered.tables.assignments)[index].program)
        block.lines.append(f"path.captured[{index}] = {value}")
    return [f"if event == {number}:", *indented(block.lines)], emitter.room
