"""The direct method, compiled: in lanes where the problem is small, and else from tables."""

from functools import cached_property
from types import ModuleType
from typing import cast

import numpy as np

from gillespie_dask.engines.choice import MOST_IN_LANES
from gillespie_dask.engines.compiled.codegen.direct_steps import LaneCode, generate_lanes
from gillespie_dask.engines.compiled.codegen.history import (
    ADDS,
    DRAW_STREAM_WORDS,
    GENERAL,
    IDLE,
    LANES,
    MARK_WORDS,
    REPLACES,
    STEPS,
    TAKES,
    Lanes,
    QueueWork,
)
from gillespie_dask.engines.compiled.engine import CompiledEngine, CompiledStepper
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.direct import kernel as direct
from gillespie_dask.engines.compiled.methods.direct import lane_queues, stop_guard
from gillespie_dask.engines.compiled.methods.direct.lanes import lanes_kernel
from gillespie_dask.engines.compiled.queues import QueueMemory
from gillespie_dask.engines.compiled.stepping import chance, changes, moves, recording
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.engines.step_size import step_size
from gillespie_dask.jit.structs import rows_of
from gillespie_dask.jit.units import Call, load_generated
from gillespie_dask.jit.vectors import WIDTH
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.results.outputs import RUNNING, Log, Results, reset
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint

# A total too small to invert must never fire (rule 7 in docs/reference/methods.md). The lanes
# do not test for one, but its event falls past any horizon within these times.
_LARGEST_TIME_IN_LANES = 5e279
# A step in a lane waits for the last one's work on its queue, so it takes several paths to gain.
_FEWEST_WITH_QUEUES = 4
# Longer queues than this would push each other out of the cache, so only one vector is used.
_MOST_PENDING_IN_ALL_LANES = 2**14
# Once a path has more than this pending, one path is taken at a time, which saves memory.
_MOST_PENDING_SIDE_BY_SIDE = 2**16


class DirectEngine(CompiledEngine):
    """A problem that is lowered for the direct method."""

    def __init__(self, problem: Problem) -> None:
        self._lowered = Lowered(problem, in_written_order=True, keeps_totals=False)
        super().__init__(self._lowered)
        options = problem.options
        # The lanes alone can run a plain problem, so its first run need not compile the rest.
        self.plain = not (
            problem.changing
            or problem.thinned
            or problem.events
            or problem.has_queue
            or problem.network.invariants
            or options.recorded.definition
            or options.recorded.observation
            or options.recorded.tracked
            or options.stop is not None
            or options.limits.max_events is not None
        )

    @cached_property
    def steps(self) -> LaneCode | None:
        """The generated code, unless the problem is better run from tables."""
        problem = self.problem
        if not problem.channels:
            return None
        if problem.has_queue and (self.tables.watched_reads_state or self.tables.observe_all):
            return None  # these look between two steps, when the queue has already moved on
        if problem.switches and self.tables.watched_reads_state:  # any step may turn one
            return None
        if problem.thinned and not self.tables.keeps_bounds:
            return None
        if not problem.network.is_written_out:
            return None
        tracked = [problem.definitions.get(name) for name in problem.options.recorded.tracked]
        triggers = [event.when for event in problem.events.values()]
        arguments = [argument for draw in problem.draws for argument in draw.arguments]
        drawn_values = [value.formula for value in problem.values]
        observed = [
            *problem.network.invariants.values(),
            *triggers,
            *arguments,
            *drawn_values,
            problem.stop,
            *tracked,
        ]
        work = [(channel.propensity, channel.changes) for channel in problem.reactions]
        most = MOST_IN_LANES - len(problem.species)
        size = step_size([*work, *((rule, {}) for rule in observed)], problem.definitions.get, most)
        return generate_lanes(self._lowered) if size <= most else None

    def stepper(self, bank: Bank) -> "_Stepper":
        """Return a stepper for a bank of this problem."""
        return _Stepper(self, bank)


def _queue_work(engine: DirectEngine) -> QueueWork:
    """Return what each reaction does to the queue. The tables must have the samplers' addresses."""
    tables = engine.tables
    values = rows_of(tables.drawn_values)
    table = QueueWork(tables.first_event)
    for cause, (work, extra) in enumerate(zip(rows_of(table), rows_of(tables.extras), strict=True)):
        work.kind = TAKES if cause >= tables.channel_count else IDLE
        work.pool = tables.pool_of_cause[cause]
        work.is_delay = extra.delay != NONE
        keeps_pools = extra.pools_stop == extra.pools_start
        if keeps_pools and not work.is_delay:
            continue
        if work.is_delay:
            work.new_cause = extra.completion
            value = values[extra.delay]
            is_one_wait = keeps_pools
        else:
            work.new_cause = extra.stay
            value = values[extra.duration]
            is_one_wait = extra.stay != NONE
        is_drawn = value.draws_stop > value.draws_start
        # Where the steps draw too, the lanes hold the stream.
        if not is_one_wait or value.a == NONE or (is_drawn and cast(LaneCode, engine.steps).draws):
            work.kind = GENERAL
            continue
        work.kind = REPLACES if work.kind == TAKES else ADDS
        work.new_pool = tables.pool_of_cause[work.new_cause]
        work.sampler = rows_of(tables.draws)[value.draws_start].sampler if is_drawn else 0
        work.a = value.a
        work.b = value.b
    return table


class _Stepper(CompiledStepper):
    """Advances a bank in lanes if that is possible, and else from tables."""

    _engine: DirectEngine

    def __init__(self, engine: DirectEngine, bank: Bank) -> None:
        super().__init__(engine, bank)
        starts_too_early = bank.states.clock.min(initial=0) < -_LARGEST_TIME_IN_LANES
        is_too_few = engine.problem.has_queue and len(bank.states.clock) < _FEWEST_WITH_QUEUES
        self._may_use_lanes = bank.generator is None and not (starts_too_early or is_too_few)
        self._groups: list[Lanes] = []  # once the lanes are in use
        self._lane_queues: QueueMemory | None = None

    def _run_kernels(self, out: Results, log: Log | None, checkpoint: Checkpoint) -> None:
        if log is None and self._suits_lanes():
            self._run(self._bind_lanes, out, checkpoint)
            if not self._engine.plain or out["termination"].min(initial=0) != RUNNING:
                return
            reset(out, out["termination"] == RUNNING)  # the lanes gave these up; they start again
            self.launch.next_row = 0
        self._run(self._bind_tables, out, checkpoint)

    def _suits_lanes(self) -> bool:
        is_near = self.horizon < _LARGEST_TIME_IN_LANES
        return self._may_use_lanes and is_near and bool(self._engine.steps)

    def _bind(self, without: set[ModuleType], checkpoint: Checkpoint) -> Call:
        """Choose the kernel for a filter. Plain lanes may give a path up, so they do not serve."""
        in_lanes = self._suits_lanes() and not self._engine.plain
        return (self._bind_lanes if in_lanes else self._bind_tables)(without, checkpoint)

    def _bind_tables(self, without: set[ModuleType], checkpoint: Checkpoint) -> Call:
        kernel = self._engine.fixed_kernel(direct.direct_kernel, without, checkpoint)
        return kernel.bind(self.launch, self._one_path())

    def _bind_lanes(self, without: set[ModuleType], checkpoint: Checkpoint) -> Call:
        engine = self._engine
        if engine.plain:
            without = {chance, changes, direct, moves, recording}
        if not engine.tables.watched_reads_state:
            without = without | {stop_guard}
        if not engine.problem.has_queue:
            without = without | {lane_queues}
        kernel = engine.fixed_kernel(lanes_kernel, without, checkpoint)
        self._groups = [self._new_lanes(cast(LaneCode, engine.steps), checkpoint) for _ in range(2)]
        if engine.problem.has_queue:
            self._lane_queues = QueueMemory(engine.tables, self._bank.pending, 2 * LANES)
            follow_queues = engine.fixed_kernel(lane_queues.follow_queues, without, checkpoint)
            work = engine.kernel(QueueWork, lambda: _queue_work(engine), checkpoint)
            for number, lanes in enumerate(self._groups):
                self._lane_queues.give_to(lanes.paths, number * LANES)
                lanes.launch = self.launch
                lanes.follow_queues = follow_queues.address
                lanes.queue_cells = lanes.row * (STEPS + 1)
                lanes.queue_work = work
        return kernel.bind(self.launch, *self._groups)

    def _grow_queue(self, out: Results) -> bool:
        """Enlarge the queues of all the lanes, and start again every path that was in one."""
        if self._lane_queues is None:
            return super()._grow_queue(out)
        launch = self.launch
        first, second = self._groups
        rows = [int(launch.fault_row)]
        for lanes in self._groups:
            paths = rows_of(lanes.paths)
            rows += paths.row[lanes.order[: lanes.live]].tolist()
            paths.is_unsaved = lanes.live = 0
            lanes.order[:] = np.arange(LANES)
        for row in rows:
            self._undo(row, out)
        launch.next_row = min(rows)
        queues = self._lane_queues
        size = launch.fault_index
        counts = launch.fault_counts
        needed = queues.entries_needed(size, counts)
        if max(needed, queues.entries_foreseen(counts)) > _MOST_PENDING_IN_ALL_LANES:
            first.width = min(first.width, WIDTH)
            second.width = 0
        if needed > _MOST_PENDING_SIDE_BY_SIDE:
            first.width = 1
            second.width = 0
        return queues.grow(size, counts, range(first.width + second.width))

    def _new_lanes(self, steps: LaneCode, checkpoint: Checkpoint) -> Lanes:
        engine = self._engine
        slots, cells = np.array(steps.inputs, np.int64).reshape(-1, 2).T.copy()
        generated = engine.kernel(LaneCode, lambda: load_generated(steps.source), checkpoint)
        return Lanes(
            advance=generated.address,
            plain=engine.plain,
            history=np.full(steps.size, np.nan),
            row=steps.row,
            input_slots=slots,
            input_cells=cells,
            input_count=len(cells),
            paths=engine.new_paths(LANES, self._queue.struct),
            order=np.arange(LANES),
            width=LANES,
            draws=steps.draws,
            delayed_steps=np.zeros(LANES, np.uint64),
            draw_streams=np.zeros(DRAW_STREAM_WORDS, np.uint64),
            marks=np.zeros(MARK_WORDS * LANES, np.uint64),
            block=STEPS,
        )
