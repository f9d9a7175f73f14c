"""Writes a block of steps of the direct method, for every lane of a history.

A step has no branch, so it is taken in a vector of lanes at once. One that is not *ordinary*, as
when a trigger changes or a rate is invalid, gets NaN for its time, and the kernel takes it again
from the tables. `history.py` describes the memory that the steps read and write.
"""

from typing import NamedTuple, cast

from gillespie_dask.engines.compiled.codegen.arithmetic import Bounds, Interval, Vector, Vectors
from gillespie_dask.engines.compiled.codegen.emitter import (
    Block,
    Emitter,
    draw_source,
    indented,
    module_source,
)
from gillespie_dask.engines.compiled.codegen.history import (
    CHANNEL,
    CLOCK,
    COUNTS,
    DUE_CAUSE,
    DUE_TIME,
    LANES,
    PICK,
    QUEUE_CELLS,
    STEPS,
    TOTAL,
    WAIT,
)
from gillespie_dask.engines.compiled.codegen.proofs import Signs, unguarded
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.table_rows import INVARIANT, PEAK, STOP
from gillespie_dask.expressions.trees import Expr, Name
from gillespie_dask.jit.structs import rows_of
from gillespie_dask.problem.prepare.problem import Channel

# `advance` takes a block of steps in some lanes, and meanwhile draws for the `other` ones. It draws
# from two streams in turn, since one alone would keep the processor waiting. One or two lanes would
# waste most of a vector, so they take the same lines on pairs, and draw for themselves, a step
# ahead. If the step calls a function for each lane, only a lone lane does that, on scalars.
_MODULE = """
from gillespie_dask.engines.compiled.codegen import history as layout
from gillespie_dask.engines.compiled.codegen.history import (
    FEWEST_STEPS, LARGEST_NUMBER, PICK, WAIT, Lanes, copy_pair, leave_marks, stream_at, stream_of
)
from gillespie_dask.engines.compiled.programs import intervals
from gillespie_dask.engines.compiled.stepping.chance import as_count
from gillespie_dask.engines.compiled.stepping.draws import draw_pair
from gillespie_dask.jit.intrinsics import call_kernel
from gillespie_dask.jit.vectors import WIDTH, ColumnPairs, Columns
from gillespie_dask.problem.rules import COARSE_CLOCK
from gillespie_dask.typedefs import Floats, Words

power = lanewise(interpreter.power)
memoised = lanewise(layout.memoised)
one_bound = lanewise(intervals.one_bound)
{branching}

@inline
def step_few(history: {few_columns}, cells: Floats, streams: Words, lanes: Lanes) -> None:
    lane = 0
    live = min(lanes.live, {few})
    cells[WAIT], cells[PICK], a = draw_pair(stream_of(lanes, 0))
    b = a
    if live == 2:
        cells[WAIT + 1], cells[PICK + 1], b = draw_pair(stream_of(lanes, 1))
    for step in range(lanes.block):
        now = step * {row}
        new = now + {row}
        if (step + 1) % FEWEST_STEPS == 0:
            leave_marks(lanes, 0, (step + 1) // FEWEST_STEPS, a, b)
        cells[new + WAIT], cells[new + PICK], a = draw_pair(a)
        if live == 2:
            cells[new + WAIT + 1], cells[new + PICK + 1], b = draw_pair(b)
{step_of_few}


@inline
def take_steps(history: Columns, cells: Floats, streams: Words, lanes: Lanes, other: Lanes) -> None:
    live = lanes.live
    steps = lanes.block * (live > {few})
    step = lane = first = drawn = cell = 0
    ahead = other.history
    wanted = other.live * (other.live > {few})
    block = other.block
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
        drawn += 2
        cell += 2 * {row}
        if drawing and drawn % FEWEST_STEPS == 0:
            leave_marks(other, first, drawn // FEWEST_STEPS, a, b)
            if drawn == block:
                cell = first = first + 2
                a, b = stream_of(other, first), stream_of(other, first + 1)
                drawn = 0


@export
def advance(lanes: Lanes, other: Lanes) -> int:
    history = lanes.history
    live = lanes.live
    for lane in range(-(-live // WIDTH) * WIDTH):
{prologue}
    if 0 < live <= {few}:
        step_few(history, history, lanes.draw_streams, lanes)
    take_steps(history, history, lanes.draw_streams, lanes, other)
    return 0
"""
_BRANCHING = """

@inline
def branching(history: Floats, streams: Words, step: int, lane: int) -> None:
    now = step * {row} + lane
    new = now + {row}
{lines}
"""
_BRANCH = "for one in range(lane, min(lane + WIDTH, live)): branching(cells, streams, step, one)"
_FOLLOW_QUEUES = "if lane + WIDTH >= live: call_kernel(lanes.follow_queues, (lanes, step))"
_DRAW = "ahead[cell + WAIT + {0}], ahead[cell + PICK + {0}], {1} = draw_pair({1})"
# This stands for a line where the next ones have to wait for a slow operation. It becomes a draw
# for the other lanes, and a step has four of them.
_MEANWHILE_DRAW = "draw"
_CALLS_FOR_EACH_LANE = ("power(", "memoised(", "one_bound(", "function_")


class LaneCode(NamedTuple):
    """The source of a model's steps, and the layout of the history that it expects."""

    source: str
    row: int  # the cells in a row of the history
    inputs: list[tuple[int, int]]  # (slot, cell) for each value that a lane needs from its path
    size: int  # the cells in the history
    draws: bool  # whether the steps draw from the stream for the model's own draws


def generate_lanes(lowered: Lowered) -> LaneCode:
    """Write the steps of a problem that is written out."""
    return _StepWriter(lowered).write()


class _Propensities(NamedTuple):
    """The source of each channel's bounds. Unless a rate moves with time, the two are the same."""

    lows: list[str]
    highs: list[str]
    doubtful: list[str]  # those that have to be checked for their sign


class _StepWriter:
    """Writes a step. Its counts are x0, x1, ... before the reaction, and y0, y1, ... after it."""

    def __init__(self, lowered: Lowered) -> None:
        problem = lowered.problem
        self._lowered = lowered
        self._problem = problem
        self._species_count = len(problem.species)
        self._row = COUNTS + LANES * (self._species_count + len(problem.options.recorded.tracked))
        self._queue_cells = self._row * (STEPS + 1)
        self._vectors = Vectors(lowered, self._queue_cells + QUEUE_CELLS * problem.has_queue)
        self._formulas = [cast(Expr, channel.propensity) for channel in problem.channels]
        self._has_varying_products = any(channel.varying for channel in problem.reactions)

    def write(self) -> LaneCode:
        """Write the whole module. A *check* is source that holds if the step is ordinary."""
        vectors = self._vectors
        checks = self._react()
        step: list[str] = []
        branching: list[str] = []
        if self._has_varying_products:
            step = [*self._closed_block(checks), _BRANCH]
            branching = self._add_varying_products()
            checks = []
            vectors.continue_in(Block("w"))
            self._add_line(f"arrival = history[new + {CLOCK}]")
            self._load_counts("y", "new")
        vectors.continue_in(vectors.step)  # to load a constant again is cheaper than to spill it
        checks += self._observe()
        self._add_line(_MEANWHILE_DRAW)
        step += self._closed_block(checks)
        if self._problem.has_queue:
            step.append(_FOLLOW_QUEUES)
        return LaneCode(
            source=_module(vectors.prologue.lines, step, branching, self._row),
            row=self._row,
            inputs=list(vectors.input_cells.items()),
            size=vectors.history_size,
            draws=self._has_varying_products and self._problem.has_draw_stream,
        )

    def _add_line(self, line: str) -> None:
        self._vectors.step.lines.append(line)

    def _closed_block(self, checks: list[str]) -> list[str]:
        """Return the lines of the block at hand, and a last one that writes the step's time."""
        is_ordinary = " & ".join(checks) or "True"
        ending = f"history[new + {CLOCK}] = select({is_ordinary}, arrival, math.nan)"
        return [*self._vectors.step.lines, ending]

    def _load_counts(self, prefix: str, row: str) -> None:
        for n in range(self._species_count):
            self._add_line(f"{prefix}{n} = history[{row} + {COUNTS + n * LANES}]")

    def _counts(self, prefix: str) -> list[Vector]:
        names = [f"{prefix}{n}" for n in range(self._species_count)]
        return [Vector(name, is_in_step=True, counts=frozenset([name])) for name in names]

    def _emitter(self, prefix: str, time: str) -> Emitter[Vector]:
        """Return an emitter for the state whose counts and time are in these variables."""
        emitter = Emitter(self._lowered, self._vectors)
        for slot, count in enumerate(self._counts(prefix)):
            emitter.assign(slot, count)
        emitter.assign(self._lowered.tables.time, Vector(time, is_in_step=True))
        return emitter

    def _react(self) -> list[str]:
        """Write the wait, the choice of a reaction and its fixed changes. Return the checks."""
        is_thinned = self._problem.thinned
        self._add_line(f"clock = history[now + {CLOCK}]")
        self._load_counts("x", "now")
        rates = self._bounded_propensities() if is_thinned else self._propensities()
        self._choose(rates)
        checks = ["(arrival > clock)", "(abs(total * clock) < COARSE_CLOCK)"]
        if self._problem.has_queue:
            checks += self._complete_if_due()
        self._find_cause()
        checks += self._change_counts()
        if is_thinned:  # past the lower bounds, `direct_step` has to decide
            is_sure = f"(target < sum{len(rates.lows) - 1})"
            checks.append(f"({is_sure} | completes)" if self._problem.has_queue else is_sure)
        if rates.doubtful:
            self._add_line(f"valid = {' & '.join(f'({rate} >= 0)' for rate in rates.doubtful)}")
            self._add_line(f"history[now + {TOTAL}] = select(valid, total, math.nan)")
            checks.append("valid")
        else:
            self._add_line(f"history[now + {TOTAL}] = total")
        return checks

    def _propensities(self) -> _Propensities:
        """Write the propensities. Where constants decide a sign, the prologue checks those."""
        vectors = self._vectors
        assembler = self._lowered.assembler
        emitter = self._emitter("x", "clock")
        signs = Signs(self._problem, assembler.constants)
        premises = [signs.premises(formula) for formula in self._formulas]
        constants = [constant for needed in premises for constant in needed or ()]
        for slot in dict.fromkeys(map(assembler.constant, constants)):
            # A NaN spoils the total, and no step is then ordinary.
            checked = vectors.write("select({0} >= 0, {0}, math.nan)", emitter.read(slot))
            emitter.assign(slot, checked)
        rates = [vectors.in_step(rate) for rate in emitter.propensities()]
        doubtful = [rate for rate, needed in zip(rates, premises, strict=True) if needed is None]
        return _Propensities(rates, rates, doubtful)

    def _bounded_propensities(self) -> _Propensities:
        """Write the bounds of the propensities over the path's window of time."""
        vectors = self._vectors
        tables = self._lowered.tables
        emitter = Emitter(self._lowered, Bounds(vectors))
        for slot, count in enumerate(self._counts("x")):
            emitter.assign(slot, Interval.exactly(count))
        window = Interval(vectors.input(tables.window), vectors.input(tables.window + 1))
        emitter.assign(tables.time, window)
        rates = emitter.propensities()
        lows = [vectors.in_step(rate.low) for rate in rates]
        highs = [vectors.in_step(rate.high) for rate in rates]
        return _Propensities(lows, highs, doubtful=lows)

    def _choose(self, rates: _Propensities) -> None:
        """Write the time of the next reaction, and its target among the running sums."""
        problem = self._problem
        add_line = self._add_line
        last = len(rates.lows) - 1
        add_line(_MEANWHILE_DRAW)
        add_line(f"sum0 = {rates.lows[0]}")
        for n in range(1, last + 1):
            add_line(f"sum{n} = sum{n - 1} + {rates.lows[n]}")
        add_line(f"total = {' + '.join(rates.highs)}" if problem.thinned else f"total = sum{last}")
        add_line(_MEANWHILE_DRAW)
        add_line(f"arrival = clock + history[now + {WAIT}] / total")
        # No `nextafter` is needed: only a subnormal total can round up, and that never fires.
        add_line(f"target = history[now + {PICK}] * total")
        add_line(_MEANWHILE_DRAW)

    def _complete_if_due(self) -> list[str]:
        """Write the completion that takes the reaction's place if it is due by then.

        Return the checks that it is no delayed event, and that the tables would have drawn too.
        """
        add_line = self._add_line
        add_line(f"due = history[{self._queue_cells + DUE_TIME} + lane]")
        add_line("is_drawn = (arrival > clock) & (arrival < math.inf)")
        add_line("completes = due <= arrival")
        add_line(f"due_cause = history[{self._queue_cells + DUE_CAUSE} + lane]")
        add_line("completion = select(completes, due_cause, 0.0)")
        add_line("arrival = select(completes, due, arrival)")
        add_line("target = select(completes, math.inf, target)")
        return ["is_drawn", f"(completion < {self._problem.first_event}.0)"]

    def _find_cause(self) -> None:
        """Write whether the step's cause is past each one: the channels, then the completions."""
        problem = self._problem
        for n in range(problem.first_event - 1):
            is_past = (
                f"sum{n} <= target" if n < problem.channel_count - 1 else f"completion > {n}.0"
            )
            self._add_line(f"past{n} = {is_past}")
        counts_firings = problem.options.recorded.reaction or problem.tallies
        if counts_firings or self._has_varying_products or problem.has_queue:
            cause = self._of_chosen(list(range(problem.first_event)))
            self._add_line(f"history[now + {CHANNEL}] = {cause}")

    def _of_chosen(self, numbers: list[int]) -> str:
        """Return the source of the number for the step's cause, given one for each cause."""
        chosen = f"{numbers[0]}.0"
        for n in range(1, len(numbers)):
            if numbers[n] != numbers[n - 1]:
                chosen = self._vectors.step.let(f"select(past{n - 1}, {numbers[n]}.0, {chosen})")
        return chosen

    def _change_counts(self) -> list[str]:
        """Write the counts after the reaction. Return the checks that none is negative."""
        channels = self._problem.channels
        at_risk = set()
        for formula, channel in zip(self._formulas, channels, strict=True):
            at_risk.update(unguarded(formula, channel.changes))
        checks = []
        for n, species in enumerate(map(Name, self._problem.species)):
            changes = [channel.changes.get(species, 0) for channel in self._problem.reactions]
            change = f" + {self._of_chosen(changes)}" if any(changes) else ""
            cell = COUNTS + n * LANES  # to load the count again is cheaper than to spill it
            self._add_line(f"history[new + {cell}] = y{n} = history[now + {cell}]{change}")
            if species in at_risk:
                checks.append(f"(y{n} >= 0)")
        return checks

    def _add_varying_products(self) -> list[str]:
        """Return the lines that add the products whose number varies. They go lane by lane."""
        lines = [
            "copy_pair(streams, stream_at(step, lane), stream_at(step + 1, lane))",
            f"arrival = history[new + {CLOCK}]",
        ]
        for index, channel in enumerate(self._problem.reactions):
            if channel.varying:
                self._vectors.continue_in(Block(f"c{index}_"))
                checks = self._add_products_of(channel)
                lines.append(f"if (history[now + {CHANNEL}] == {index}) & (arrival == arrival):")
                lines += indented(self._closed_block(checks))
        return lines

    def _add_products_of(self, channel: Channel) -> list[str]:
        """Write a channel's varying products. Return the checks that their numbers are valid."""
        lowered = self._lowered
        vectors = self._vectors
        self._load_counts("x", "now")
        emitter = self._emitter("x", "arrival")
        # Samplers draw from the first of the streams, so the lane's is copied there and back.
        self._add_line("copy_pair(streams, stream_at(step, lane), 0)")
        self._add_line("copy_pair(streams, stream_at(0, lane) + 2, 2)")
        checks = []
        for species, value in channel.varying:
            row = rows_of(lowered.tables.drawn_values)[lowered.extras.values[value]]
            checks += [self._draw(emitter, n) for n in range(row.draws_start, row.draws_stop)]
            number = vectors.step.let(f"as_count({vectors.in_step(emitter.run(row.program))})")
            cell = COUNTS + self._problem.species.of(species) * LANES
            self._add_line(f"history[new + {cell}] += {number}")
            checks.append(f"(0 <= {number}) & ({number} <= LARGEST_NUMBER)")
        self._add_line("copy_pair(streams, 0, stream_at(step + 1, lane))")
        return checks

    def _draw(self, emitter: Emitter[Vector], index: int) -> str:
        """Write a row of `Tables.draws`. Return the check that its arguments were valid."""
        vectors = self._vectors
        draw = emitter.prepare_draw(index)
        guard = vectors.in_step(draw.guard)
        arguments = [vectors.in_step(argument) for argument in draw.arguments]
        drawn = vectors.step.let(draw_source(draw.distribution, "streams", guard, arguments))
        emitter.assign(draw.target, Vector(drawn, is_in_step=True))
        return f"({drawn} == {drawn})"

    def _observe(self) -> list[str]:
        """Keep the tracked values. Return the checks of the invariants, the stop and triggers."""
        vectors = self._vectors
        tables = self._lowered.tables
        emitter = self._emitter("y", "arrival")
        checks = []
        observers = rows_of(tables.dependents)[tables.first_invariant : tables.dependent_count]
        for role, program, index, _ in observers.tolist():
            value = vectors.in_step(emitter.run(program))
            if role == PEAK:
                cell = COUNTS + (self._species_count + index) * LANES
                self._add_line(f"history[new + {cell}] = {value}")
            elif role == INVARIANT:
                checks.append(f"(abs({value}) > 0)")
            elif role == STOP:
                checks.append(f"({value} == 0)")
            else:  # a trigger, which has to be as it was
                held = vectors.in_step(vectors.input(self._lowered.held[index]))
                checks.append(f"(select({value} != 0, 1.0, 0.0) == {held})")
        return checks


def _module(prologue: list[str], step: list[str], branching: list[str], row: int) -> str:
    """Put the generated lines into their module, with draws for the other lanes among them."""

    def text(lines: list[str], depth: int) -> str:
        return "\n".join(indented(lines, depth))

    draws = [_DRAW.format(at + n, stream) for at in (0, row) for n, stream in enumerate("ab")]
    turns = iter(draws)
    with_draws = [f"if drawing: {next(turns)}" if x == _MEANWHILE_DRAW else x for x in step]
    without_draws = [line for line in step if line != _MEANWHILE_DRAW]
    has_calls = any(call in line for line in step for call in _CALLS_FOR_EACH_LANE)
    body = _MODULE.format(
        branching=_BRANCHING.format(row=row, lines=text(branching, 1)) if branching else "",
        step=text(with_draws, 3),
        step_of_few=text(without_draws, 2),
        few=1 if has_calls else 2,
        few_columns="Floats" if has_calls else "ColumnPairs",
        draws=text(draws, 3),
        prologue=text(prologue or ["pass"], 2),
        row=row,
    )
    return module_source(body)
