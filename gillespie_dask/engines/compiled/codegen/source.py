"""The text around the generated lines of a model's steps."""

from collections.abc import Iterable

from gillespie_dask.expressions.functions import FUNCTIONS

_MODULE = """\
import math

from gillespie_dask.engines.compiled.methods.direct import history as layout
from gillespie_dask.engines.compiled.methods.direct.history import (
    FEWEST_STEPS, LARGEST_NUMBER, PICK, WAIT, Lanes, copy_pair, leave_marks, stream_at, stream_of
)
from gillespie_dask.jit.units import export, inline
from gillespie_dask.jit.vectors import WIDTH, Columns, lanewise, select
from gillespie_dask.engines.compiled.stepping import interpreter, intervals
from gillespie_dask.engines.compiled.stepping.chance import as_count
from gillespie_dask.engines.compiled.stepping.draws import draw_pair
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.problem.rules import COARSE_CLOCK
from gillespie_dask.typedefs import Floats, Words

power, memoised = lanewise(interpreter.power), lanewise(layout.memoised)
one_bound = lanewise(intervals.one_bound)
{functions}
{branching}

@inline
def step_alone(history: Floats, cells: Floats, streams: Words, lanes: Lanes) -> None:
    lane, live, a = 0, 1, stream_of(lanes, 0)
    for step in range(lanes.block):
        now = step * {row}
        new = now + {row}
        history[now + WAIT], history[now + PICK], a = draw_pair(a)
{lone_step}
        if (step + 1) % FEWEST_STEPS == 0:
            leave_marks(lanes, 0, (step + 1) // FEWEST_STEPS, a, a)


@inline
def take_steps(
    history: Columns, cells: Floats, streams: Words, live: int, steps: int, other: Lanes
) -> None:
    step = lane = first = drawn = cell = 0
    ahead, wanted, block = other.history, other.live * (other.live > 1), other.block
    a, b = stream_of(other, 0), stream_of(other, 1)
    while True:
        drawing = first < wanted
        if step < steps:
            now = step * {row} + lane
            new = now + {row}
{step}
            step, lane = (step, lane + WIDTH) if lane + WIDTH < live else (step + 1, 0)
        elif drawing:
{draws}
        else:
            return
        drawn, cell = drawn + 2, cell + 2 * {row}
        if drawing and drawn % FEWEST_STEPS == 0:
            leave_marks(other, first, drawn // FEWEST_STEPS, a, b)
            if drawn == block:
                cell = first = first + 2
                a, b, drawn = stream_of(other, first), stream_of(other, first + 1), 0


@export
def advance(lanes: Lanes, other: Lanes) -> int:
    history, live = lanes.history, lanes.live
    for lane in range(-(-live // WIDTH) * WIDTH):
{prologue}
    if live == 1:
        step_alone(history, history, lanes.draw_streams, lanes)
    take_steps(history, history, lanes.draw_streams, live, lanes.block * (live > 1), other)
    return 0
"""

_BRANCHING = """

@inline
def branching(history: Floats, streams: Words, step: int, lane: int) -> None:
    now = step * {row} + lane
    new = now + {row}
{lines}
"""
_DRAW = "ahead[cell + WAIT + {0}], ahead[cell + PICK + {0}], {1} = draw_pair({1})"

# Lines of a step. The first stands where the next lines have to wait for a slow operation, and
# becomes a draw for the other lanes; a step has four. The second runs the lines that branch.
MEANWHILE_DRAW = "draw"
BRANCH = "for one in range(lane, min(lane + WIDTH, live)): branching(cells, streams, step, one)"

_IN_LLVM = {"abs": "fabs", "floor": "floor", "ceil": "ceil", "sqrt": "sqrt", "round": "rint"}


def module_source(
    prologue: list[str], step: list[str], branching: list[str], row: int, samplers: Iterable[str]
) -> str:
    """`advance` takes a block of steps in some lanes, and meanwhile draws for the `other` ones.

    It draws from two streams in turn, since one alone would keep the processor waiting. A lone
    lane would waste most of a vector, so it takes the same lines on scalars, and draws for itself.
    """
    functions = [
        f"function_{name} = lanewise(interpreter.SCALARS[{name!r}], {_IN_LLVM.get(name)!r})"
        for name in FUNCTIONS
    ]
    functions += [f"sample_{name} = DISTRIBUTIONS[{name!r}].sample" for name in samplers]
    draws = [_DRAW.format(at + n, stream) for at in (0, row) for n, stream in enumerate("ab")]
    turns, lone_step = iter(draws), [line for line in step if line != MEANWHILE_DRAW]
    step = [f"if drawing: {next(turns)}" if line == MEANWHILE_DRAW else line for line in step]
    return _MODULE.format(
        functions="\n".join(functions),
        branching=_BRANCHING.format(row=row, lines=_indented(branching, 1)) if branching else "",
        step=_indented(step, 3),
        lone_step=_indented(lone_step, 2),
        draws=_indented(draws, 3),
        prologue=_indented(prologue or ["pass"], 2),
        row=row,
    )


def extreme(name: str, a: str, b: str) -> str:
    """`min` or `max`, which passes on a NaN from either side."""
    return f"select(({a} {'<' if name == 'min' else '>'} {b}) | ({a} != {a}), {a}, {b})"


def _indented(lines: Iterable[str], depth: int) -> str:
    return "\n".join("    " * depth + line for line in lines)
