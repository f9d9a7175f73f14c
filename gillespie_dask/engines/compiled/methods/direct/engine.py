"""The direct method, compiled: in lanes where the problem is small, and else from tables."""

from functools import cached_property
from types import ModuleType
from typing import cast

import numpy as np

from gillespie_dask.engines.choice import MOST_IN_LANES
from gillespie_dask.engines.compiled.codegen.direct_steps import LaneCode, generate_lanes
from gillespie_dask.engines.compiled.codegen.history import (
    DRAW_STREAM_WORDS,
    LANES,
    MARK_WORDS,
    STEPS,
    Lanes,
)
from gillespie_dask.engines.compiled.engine import CompiledEngine, CompiledStepper
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.direct import kernel as direct
from gillespie_dask.engines.compiled.methods.direct import stop_guard
from gillespie_dask.engines.compiled.methods.direct.lanes import lanes_kernel
from gillespie_dask.engines.compiled.stepping import chance, changes, moves, recording
from gillespie_dask.engines.step_size import step_size
from gillespie_dask.jit.units import Call, load_generated
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.results.outputs import RUNNING, Log, Results, reset
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint

# A total too small to invert must never fire (rule 7 in docs/methods.md). The lanes do not test
# for one, but its event falls past any horizon within these times.
_LARGEST_TIME_IN_LANES = 5e279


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
        if not problem.channels or problem.has_queue:
            return None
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
        work = [(channel.propensity, channel.changes) for channel in problem.channels]
        most = MOST_IN_LANES - len(problem.species)
        size = step_size([*work, *((rule, {}) for rule in observed)], problem.definitions.get, most)
        return generate_lanes(self._lowered) if size <= most else None

    def stepper(self, bank: Bank) -> "_Stepper":
        """Return a stepper for a bank of this problem."""
        return _Stepper(self, bank)


class _Stepper(CompiledStepper):
    """Advances a bank in lanes if that is possible, and else from tables."""

    _engine: DirectEngine

    def __init__(self, engine: DirectEngine, bank: Bank) -> None:
        super().__init__(engine, bank)
        starts_too_early = bank.states.clock.min(initial=0) < -_LARGEST_TIME_IN_LANES
        self._may_use_lanes = bank.generator is None and not starts_too_early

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
        groups = [self._new_lanes(cast(LaneCode, engine.steps), checkpoint) for _ in range(2)]
        return engine.fixed_kernel(lanes_kernel, without, checkpoint).bind(self.launch, *groups)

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
            draws=bool(engine.problem.values) and engine.problem.has_draw_stream,
            draw_streams=np.zeros(DRAW_STREAM_WORDS, np.uint64),
            marks=np.zeros(MARK_WORDS * LANES, np.uint64),
            block=STEPS,
        )
