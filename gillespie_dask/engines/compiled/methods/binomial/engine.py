"""The engine of the binomial method, which groups the channels by the species that they use up."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gillespie_dask.engines.compiled.codegen.binomial_steps import StepCode, generate_step
from gillespie_dask.engines.compiled.engine import CompiledEngine, CompiledStepper
from gillespie_dask.engines.compiled.lowering.events import timed_events
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.binomial import cuts as step_cuts
from gillespie_dask.engines.compiled.methods.binomial import events, flows
from gillespie_dask.engines.compiled.methods.binomial.columns import CELLS, MOST_LANES
from gillespie_dask.engines.compiled.methods.binomial.kernel import binomial_kernel
from gillespie_dask.engines.compiled.methods.binomial.structures import (
    KNOWN_CROSSINGS,
    Crossing,
    Crowd,
    Departure,
    FlowScratch,
    Lane,
    Sheet,
    StepTables,
    Walk,
)
from gillespie_dask.engines.compiled.queues import QueueMemory
from gillespie_dask.engines.compiled.structures import FAILED, Path
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.structs import rows_of, words_of
from gillespie_dask.jit.units import Call, load_generated
from gillespie_dask.jit.vectors import WIDTH
from gillespie_dask.model.network.start import MAX_COUNT
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.prepare.steps import NOTHING, cares, draw_keys, most_firings, sources
from gillespie_dask.problem.results.outputs import Results
from gillespie_dask.problem.rules import DEPARTURE_SUMS
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

_MOST_SLOTS = 2**17  # in all lanes, which should stay in the cache
# Each lane has a queue of its own, which takes time to lay out and room in the cache.
_LANES_WITH_QUEUES = 8
_LEAST_PATHS_PER_QUEUE = 16
_MOST_COMPLETIONS_IN_LANES = 64


class BinomialEngine(CompiledEngine):
    """A problem that is lowered for binomial steps."""

    def __init__(self, problem: Problem) -> None:
        lowered = Lowered(problem, in_written_order=True, keeps_totals=False)
        super().__init__(lowered)
        self._code = generate_step(lowered)
        lanes_that_fit = _MOST_SLOTS // self.tables.slot_count
        self.lanes = max(1, min(_most_lanes(problem), lanes_that_fit))
        used_up = sources(problem)
        care = cares(problem)
        order = used_up.argsort(kind="stable").astype(np.int32)
        species, sizes = np.unique(used_up[used_up != NOTHING], return_counts=True)
        free_count = len(used_up) - sizes.sum()
        ends = free_count + sizes.cumsum()
        is_irregular = np.isin(species, used_up[care != 0])
        self._most_in_a_group = sizes[is_irregular].max(initial=0)
        crossing_inputs = _crossing_inputs(lowered)
        observes_time = _observes_time(lowered)
        allows_streaks = not (observes_time or care.any() or _needs_paths(lowered))
        needs_observers = self.tables.tracked_count or self.tables.is_observed.any()
        quiet = _quiet_events(lowered) if allows_streaks else _QuietEvents([], [], [])
        self._most_captured = len(quiet.targets)
        observer_slots = _observer_slots(lowered)
        sheet_inputs = _sheet_inputs(lowered, quiet)
        outputs = np.setdiff1d(np.array(quiet.targets, np.int64), np.arange(problem.species.count))
        self._steps = StepTables(
            order=order,
            free_count=free_count,
            departures=Departure(
                len(species),
                species=species,
                first=ends - sizes,
                end=ends,
                is_irregular=is_irregular,
            ),
            departure_count=len(species),
            cares=care,
            irregular=order[care[order] != 0],
            irregular_count=np.count_nonzero(care),
            keys=draw_keys(problem),
            most_firings=most_firings(problem),
            has_timed_events=bool(timed_events(problem)),
            are_plain=problem.options.in_plain_steps,
            inputs=sheet_inputs,
            input_count=len(sheet_inputs),
            allows_streaks=allows_streaks,
            is_quiet=np.isin(np.arange(problem.event_count), quiet.numbers).astype(np.int64),
            outputs=outputs,
            output_count=len(outputs),
            starts_alike=allows_streaks and not needs_observers,
            observer_slots=observer_slots,
            observer_slot_count=len(observer_slots),
            observes_time=observes_time,
            crossing_inputs=crossing_inputs,
            crossing_input_count=len(crossing_inputs),
        )

    def unreachable_units(self, changes_ahead: bool) -> set[ModuleType]:
        """Return the units that no path can call, this method's own among them."""
        needed = {
            flows: self._steps.irregular_count,
            step_cuts: self.problem.watched,
            events: self._steps.output_count,
        }
        unneeded = {unit for unit, is_needed in needed.items() if not is_needed}
        return super().unreachable_units(changes_ahead) | unneeded

    def new_crowd(self, size: int, paths: Path, departures: Floats | None) -> Crowd:
        """Lay out the room for stepping `size` paths together. `departures` are the bank's."""
        steps = self._steps
        group = self._most_in_a_group
        channels = self.tables.channel_count if steps.irregular_count else 0
        return Crowd(
            size=size,
            paths=paths,
            walks=Walk(
                size,
                sums=np.zeros((size, DEPARTURE_SUMS * steps.departure_count)),
                fired=np.zeros((size, channels)),
                exposures=np.zeros((size, steps.departure_count)),
            ),
            lanes=Lane(size),
            clock=np.nan,
            last_start=np.zeros(steps.observer_slot_count, np.int64),
            sheet=self._new_sheet(size),
            cells=np.zeros(CELLS),
            scratch=np.zeros(size + 1, np.int64),
            flows=FlowScratch(
                progress=np.zeros(channels, np.int64),
                group_rates=np.zeros(group),
                group_steady=np.zeros(group),
                group_uniforms=np.zeros(2 * group + 2),
                group_fired=np.zeros(group),
            ),
            crossings=Crossing(KNOWN_CROSSINGS if self.problem.watched else 1),
            departures=np.zeros(0) if departures is None else departures,
            keeps_departures=departures is not None,
        )

    def _new_sheet(self, size: int) -> Sheet:
        """Return a sheet for `size` lanes, which holds the model's literal numbers."""
        tables = self.tables
        width = -(-size // WIDTH) * WIDTH
        return Sheet(
            width=width,
            values=tables.template.repeat(width),
            rates=np.zeros(tables.channel_count * width),
            arrivals=np.zeros(tables.species_count * width),
            captured=np.zeros(self._most_captured * width),
            departed=np.zeros(self._steps.departure_count * width),
            events=np.zeros(size, np.int64),
            stamps=np.zeros(tables.slot_count, np.int64),
            stack=np.zeros(tables.slot_count, np.int64),
        )

    def stepper(self, bank: Bank) -> "_Stepper":
        """Return a stepper for a bank of this problem."""
        return _Stepper(self, bank)

    def steps(self, checkpoint: Checkpoint) -> StepTables:
        """Return the method's tables, after compiling the generated code if there is any."""
        source = self._code.source
        if source:
            kernel = self.kernel(StepCode, lambda: load_generated(source), checkpoint)
            rows_of(self.tables.events).generated[self._code.events] = kernel.address
        return self._steps


def _most_lanes(problem: Problem) -> int:
    """Return how many paths may be stepped together."""
    if not problem.has_queue:
        return MOST_LANES
    has_delayed_events = any(event.delay is not None for event in problem.events.values())
    is_large = problem.first_event - problem.channel_count > _MOST_COMPLETIONS_IN_LANES
    return 1 if has_delayed_events or is_large else _LANES_WITH_QUEUES


def _observes_time(lowered: Lowered) -> bool:
    """Tell whether an invariant, a peak, the stop or a trigger reads the time itself."""
    tables = lowered.tables
    graph = lowered.graph
    programs = rows_of(tables.dependents).program[tables.first_invariant : tables.dependent_count]
    return bool(graph.upstream(graph.reads(programs.astype(np.int64))[0])[tables.time])


def _observer_slots(lowered: Lowered) -> Ints:
    """Return the time, and the slots that switches, invariants, triggers or the stop read or set.

    Definitions are left out, since they follow from the other slots.
    """
    tables = lowered.tables
    graph = lowered.graph
    observers = rows_of(tables.dependents)[tables.first_switch : tables.dependent_count]
    is_used = graph.upstream(graph.reads(observers.program.astype(np.int64))[0])
    is_used[graph.defined[0]] = False
    is_used[observers.index[: tables.switch_count]] = True
    is_used[lowered.held] = True
    is_used[tables.time] = True
    return np.flatnonzero(is_used)


def _needs_paths(lowered: Lowered) -> bool:
    """Return True if a step's firings, or the counts after it, need a look at each path."""
    tables = lowered.tables
    return bool(
        lowered.channels.has_flags
        or tables.has_queue
        or tables.watched_reads_state
        or tables.max_events < MAX_COUNT
    )


class _QuietEvents(NamedTuple):
    """The timed events that a streak may fire, with the slots that they set and their programs."""

    numbers: list[int]
    targets: list[int]
    programs: list[int]


def _quiet_events(lowered: Lowered) -> _QuietEvents:
    """Find the timed events that only set slots on which no dependent has to follow."""
    tables = lowered.tables
    quiet = _QuietEvents([], [], [])
    has_readers = np.diff(tables.first_readers) > 0
    for number in timed_events(lowered.problem).values():
        event = rows_of(tables.events)[number]
        assignments = rows_of(tables.assignments)[event.assignments_start : event.assignments_stop]
        draws = rows_of(tables.draws)[event.draws_start : event.draws_stop]
        targets = [*assignments.slot, event.last_fired]
        does_more = (event.register, event.delay, event.firing_column) != (NONE, NONE, NONE)
        if not (does_more or has_readers[targets].any()):
            programs = [*assignments.program, *draws.guard, *draws.a, *draws.b, *draws.c]
            quiet.numbers.append(number)
            quiet.targets.extend(targets)
            quiet.programs.extend(program for program in programs if program != NONE)
    return quiet


def _sheet_inputs(lowered: Lowered, quiet: _QuietEvents) -> Ints:
    """Return the slots, other than the counts and the time, that a sheet needs from the paths.

    Definitions are left out, since a sheet works them out.
    """
    graph = lowered.graph
    of_events = graph.reads(np.array(quiet.programs, np.int64))[0]
    is_input = graph.upstream(np.append(lowered.channels.reads(graph)[0], of_events))
    is_input[quiet.targets] = True
    is_input[graph.defined[0]] = False
    is_input[: lowered.tables.species_count] = False
    is_input[lowered.tables.time] = False
    return np.flatnonzero(is_input)


def _crossing_inputs(lowered: Lowered) -> Ints:
    """Return the slots, other than time, that decide when a watched condition changes.

    Definitions are left out, since they follow from the other slots.
    """
    tables = lowered.tables
    return np.setdiff1d(tables.watched_inputs, np.append(lowered.graph.defined[0], tables.time))


class _Stepper(CompiledStepper):
    """Advances a bank by binomial steps, a crowd of paths at a time."""

    _engine: BinomialEngine

    def __init__(self, engine: BinomialEngine, bank: Bank) -> None:
        super().__init__(engine, bank)
        has_queue = engine.problem.has_queue
        paths_per_lane = _LEAST_PATHS_PER_QUEUE if has_queue else 1
        size = max(1, min(engine.lanes, self.launch.size // paths_per_lane))
        paths = self._one_path() if size == 1 else engine.new_paths(size, self._queue.struct)
        self._queues = [self._queue]
        if has_queue and size > 1:
            self._queues += [QueueMemory(engine.tables, bank.pending) for _ in range(size - 1)]
            pointers = [words_of(queue.struct) for queue in self._queues]
            rows_of(paths).queue = np.squeeze(pointers)
        self._crowd = engine.new_crowd(size, paths, bank.departures)

    def _bind(self, without: set[ModuleType], checkpoint: Checkpoint) -> Call:
        kernel = self._engine.fixed_kernel(binomial_kernel, without, checkpoint)
        return kernel.bind(self.launch, self._engine.steps(checkpoint), self._crowd)

    def _grow_queue(self, out: Results) -> bool:
        """Enlarge the queues that were full, and start again every path that failed meanwhile."""
        if len(self._queues) == 1:
            self._queue.struct.lacks_room = 0
            return super()._grow_queue(out)
        for queue in self._queues:
            if queue.struct.lacks_room:
                if not queue.grow(queue.struct.capacity, self.launch.fault_counts):
                    return False
                queue.struct.lacks_room = 0
        paths = rows_of(self._crowd.paths)
        walks = rows_of(self._crowd.walks)
        has_failed = (paths.status == FAILED) & (walks.is_under_way != 0)
        paths.is_unsaved[has_failed] = 0
        walks.starts_again[has_failed] = 1
        for row in paths.row[has_failed].tolist():
            self._undo(row, out)
        return True
