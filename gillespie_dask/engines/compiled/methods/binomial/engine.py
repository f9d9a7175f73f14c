"""The engine of the binomial method, which groups the channels by the species that they use up."""

from types import ModuleType

import numpy as np

from gillespie_dask.engines.compiled.codegen.binomial_steps import StepCode, generate_step
from gillespie_dask.engines.compiled.engine import CompiledEngine, CompiledStepper
from gillespie_dask.engines.compiled.lowering.events import timed_events
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.methods.binomial import cuts as step_cuts
from gillespie_dask.engines.compiled.methods.binomial.by_path import paths as path_steps
from gillespie_dask.engines.compiled.methods.binomial.columns import CELLS, MOST_LANES, ROUGH_CELLS
from gillespie_dask.engines.compiled.methods.binomial.firing import flows, path_work, waits
from gillespie_dask.engines.compiled.methods.binomial.kernel import binomial_kernel
from gillespie_dask.engines.compiled.methods.binomial.marching import marches, noise
from gillespie_dask.engines.compiled.methods.binomial.sheet import ALIKE, VARIED
from gillespie_dask.engines.compiled.methods.binomial.structures import (
    KNOWN_CROSSINGS,
    Claim,
    Crossing,
    Crowd,
    Departure,
    DrawStream,
    FlowScratch,
    Journey,
    Lane,
    March,
    Rough,
    Sheet,
    StepTables,
)
from gillespie_dask.engines.compiled.queues import QueueMemory
from gillespie_dask.engines.compiled.sampling import sampler_address
from gillespie_dask.engines.compiled.stepping import tallies
from gillespie_dask.engines.compiled.structures import FAILED, Launch, Path, Queue
from gillespie_dask.engines.compiled.table_rows import NONE, OBSERVED, TRIGGER, VARIES
from gillespie_dask.engines.contract import carry_on
from gillespie_dask.jit import singles
from gillespie_dask.jit.structs import rows_of
from gillespie_dask.jit.units import Call, load_generated
from gillespie_dask.jit.vectors import WIDTH
from gillespie_dask.model.network.start import MAX_COUNT
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.prepare.steps import (
    NOTHING,
    cares,
    draw_keys,
    is_tabulated,
    most_firings,
    sources,
)
from gillespie_dask.problem.results.outputs import Results
from gillespie_dask.problem.rules import DEPARTURE_SUMS
from gillespie_dask.problem.state.states import STREAM_WORDS, Bank
from gillespie_dask.typedefs import Checkpoint, Ints

_MOST_SLOTS = 2**17  # in all lanes, which should stay in the cache
_MOST_PATHS = 64  # that are stepped together, each with a struct of its own
# Each lane has a queue of its own, which takes time to lay out and room in the cache.
_LANES_WITH_QUEUES = 32
_MOST_COMPLETIONS_IN_LANES = 64


class BinomialEngine(CompiledEngine):
    """A problem that is lowered for binomial steps."""

    def __init__(self, problem: Problem) -> None:
        lowered = Lowered(problem, in_written_order=True, keeps_totals=False)
        super().__init__(lowered)
        self._code = generate_step(lowered)
        lanes_that_fit = _MOST_SLOTS // self.tables.slot_count
        self.lanes = max(1, min(_most_lanes(problem), lanes_that_fit))
        self._marching_lanes = max(1, min(MOST_LANES, lanes_that_fit))
        used_up = sources(problem)
        care = cares(problem)
        order = used_up.argsort(kind="stable").astype(np.int32)
        species, sizes = np.unique(used_up[used_up != NOTHING], return_counts=True)
        free_count = len(used_up) - sizes.sum()
        ends = free_count + sizes.cumsum()
        is_irregular = np.isin(species, used_up[care != 0])
        crossing_inputs = _crossing_inputs(lowered)
        observes_time = _observes_time(lowered)
        allows_streaks = not (observes_time or _needs_paths(lowered))
        may_march = allows_streaks and not problem.has_queue
        self.allows_marches = may_march and _has_only_timed_events(lowered)
        time_inputs = _time_inputs(lowered)
        sheet_inputs = _sheet_inputs(lowered)
        events = rows_of(self.tables.events)
        self._most_captured = (events.assignments_stop - events.assignments_start).max(initial=0)
        changes = rows_of(self.tables.changes)
        products = np.unique(changes.species[(changes.amount > 0) | (changes.amount == VARIES)])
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
            products=products,
            product_count=len(products),
            most_firings=most_firings(problem),
            has_timed_events=bool(timed_events(problem)),
            are_plain=problem.options.in_plain_steps,
            inputs=sheet_inputs,
            input_count=len(sheet_inputs),
            allows_streaks=allows_streaks,
            has_steady_waits=_has_steady_waits(problem),
            allows_marches=self.allows_marches,
            time_inputs=time_inputs,
            time_input_count=len(time_inputs),
            firing_column_count=max(self.tables.firing_count, self.tables.tally_count),
            observes_time=observes_time,
            crossing_inputs=crossing_inputs,
            crossing_input_count=len(crossing_inputs),
        )

    def unreachable_units(self, changes_ahead: bool) -> set[ModuleType]:
        """Return the units that no path can call, this method's own among them."""
        needed = {
            flows: self._steps.irregular_count,
            step_cuts: self.problem.watched,
            waits: self.problem.completions,
            marches: self.allows_marches,
            noise: any(draw.distribution == "gamma" for draw in self.problem.draws),
        }
        unneeded = {unit for unit, is_needed in needed.items() if not is_needed}
        return super().unreachable_units(changes_ahead) | unneeded

    def new_crowd(self, size: int, paths: Path, bank: Bank) -> Crowd:
        """Lay out the room for stepping `size` paths of a bank together, and for its marches."""
        departures = bank.departures
        marching = min(self._marching_lanes, len(bank.states.clock)) if self.allows_marches else 1
        width = -(-max(size, marching) // WIDTH) * WIDTH
        steps = self._steps
        return Crowd(
            size=size,
            paths=paths,
            journeys=Journey(size, sums=np.zeros((size, DEPARTURE_SUMS * steps.departure_count))),
            lanes=Lane(size),
            clock=np.nan,
            sheet=self._new_sheet(width),
            cells=np.zeros(CELLS),
            rough=Rough(
                uniforms=np.zeros(MOST_LANES, np.int32),
                cells=np.zeros(ROUGH_CELLS, np.float32),
                unsure=np.zeros(MOST_LANES, np.int64),
            ),
            claims=Claim(width),
            march=March(
                most_lanes=marching,
                step_words=np.zeros(2 * MOST_LANES, np.uint64),
                draw_streams=DrawStream(width, words=np.zeros((width, STREAM_WORDS), np.uint64)),
                rejected=np.zeros(width, np.int64),
                pieces=np.zeros(width, np.uint64),
                sampled_events=np.zeros(width, np.int64),
            ),
            has_paths=not self.allows_marches,
            flows=self._new_flow_scratch(width) if steps.irregular_count else FlowScratch(),
            crossings=Crossing(KNOWN_CROSSINGS if self.problem.watched else 1),
            departures=np.zeros(0) if departures is None else departures,
            keeps_departures=departures is not None,
        )

    def _new_sheet(self, width: int) -> Sheet:
        """Return a sheet of this many lanes, which holds the model's literal numbers.

        A vector of singles is longer than a narrow column, so it may be read beyond the last.
        """
        tables = self.tables
        steps = self._steps
        captured = self._most_captured if self.allows_marches else 0
        return Sheet(
            width=width,
            values=np.append(tables.template.repeat(width), np.zeros(singles.WIDTH)),
            spans=np.where(np.arange(tables.slot_count) < tables.species_count, VARIED, ALIKE),
            rates=np.zeros(tables.channel_count * width + singles.WIDTH),
            bases=np.zeros(MOST_LANES, np.uint64),
            arrivals=np.zeros(tables.species_count * width),
            captured=np.zeros(captured * width),
            captured_spans=np.zeros(captured, np.int64),
            departed=np.zeros(DEPARTURE_SUMS * steps.departure_count * width),
            firings=np.zeros(steps.firing_column_count * width, np.int64),
            events=np.zeros(width, np.int64),
            stamps=np.zeros(tables.slot_count, np.int64),
            stack=np.zeros(tables.slot_count, np.int64),
        )

    def _new_flow_scratch(self, width: int) -> FlowScratch:
        tables = self.tables
        path = self.new_paths(1, Queue())
        path.values[0] = tables.template
        return FlowScratch(
            counts=np.zeros(tables.species_count * width),
            steady=np.zeros(tables.channel_count * width),
            fired=np.zeros(tables.channel_count * width),
            exposures=np.zeros(self._steps.departure_count * width),
            path=path,
            lane_fired=np.zeros(tables.channel_count),
            progress=np.zeros(tables.channel_count, np.int64),
        )

    def stepper(self, bank: Bank) -> "_Stepper":
        """Return a stepper for a bank of this problem."""
        return _Stepper(self, bank)

    def bind(
        self, launch: Launch, crowd: Crowd, without: set[ModuleType], checkpoint: Checkpoint
    ) -> Call:
        """Load the kernel and give it its arguments. If it can march, it gets only that code."""
        if self.allows_marches:
            without = without | {path_steps, path_work}
        else:
            self.load_path_steps(without, checkpoint)
        kernel = self.fixed_kernel(binomial_kernel, without, checkpoint)
        if noise not in without:
            crowd.march.gamma_sampler = sampler_address("gamma")
        return kernel.bind(launch, self._steps, crowd)

    def load_path_steps(self, without: set[ModuleType], checkpoint: Checkpoint) -> None:
        """Load the code that steps path by path, with what is generated for it."""
        self.fixed_kernel(path_steps.step_paths, without, checkpoint)
        source = self._code.source
        if source:
            kernel = self.kernel(StepCode, lambda: load_generated(source), checkpoint)
            rows_of(self.tables.events).generated[self._code.events] = kernel.address


def _most_lanes(problem: Problem) -> int:
    """Return how many paths may be stepped together."""
    if not problem.has_queue:
        return _MOST_PATHS
    is_large = problem.first_event - problem.channel_count > _MOST_COMPLETIONS_IN_LANES
    return 1 if is_large else _LANES_WITH_QUEUES


def _observes_time(lowered: Lowered) -> bool:
    """Tell whether an invariant, a peak, the stop or a trigger reads the time itself."""
    tables = lowered.tables
    graph = lowered.graph
    programs = rows_of(tables.dependents).program[tables.first_invariant : tables.dependent_count]
    return bool(graph.upstream(graph.reads(programs.astype(np.int64))[0])[tables.time])


def _time_inputs(lowered: Lowered) -> Ints:
    """Return the slots that the conditions on time read or set.

    Definitions are left out, since they follow from the other slots.
    """
    tables = lowered.tables
    graph = lowered.graph
    switches = rows_of(tables.dependents)[tables.first_switch : tables.first_invariant]
    is_used = graph.upstream(graph.reads(switches.program.astype(np.int64))[0])
    is_used[tables.watched_inputs] = True
    is_used[graph.defined[0]] = False
    is_used[switches.index] = True
    return np.flatnonzero(is_used)


def _needs_paths(lowered: Lowered) -> bool:
    """Return True if a step's firings, or the counts after it, need a look at each path."""
    tables = lowered.tables
    problem = lowered.problem
    return bool(
        (rows_of(tables.channels)["flags"] & OBSERVED).any()
        or any(channel.varying for channel in problem.reactions)
        or not _has_steady_waits(problem)
        or tables.watched_reads_state
        or tables.max_events < MAX_COUNT
    )


def _has_steady_waits(problem: Problem) -> bool:
    """Return True if no delay or stay reads the counts, the time or what changes at every step."""
    delays = [channel.delay for channel in problem.channels if channel.delay is not None]
    durations = [stay.duration for stay in problem.stays]
    return all(is_tabulated(problem, problem.values[wait]) for wait in [*delays, *durations])


def _has_only_timed_events(lowered: Lowered) -> bool:
    """Return True if all that is observed are conditions on time, and plain events at set times."""
    tables = lowered.tables
    problem = lowered.problem
    observers = rows_of(tables.dependents)[tables.first_invariant : tables.dependent_count]
    events = rows_of(tables.events)[: tables.event_count]
    return bool(
        problem.options.has_refined_steps
        and len(timed_events(problem)) == tables.event_count
        and (observers.role == TRIGGER).all()
        and ((events.register == NONE) & (events.delay == NONE)).all()
        and tables.first_term == tables.first_switch
        and not tables.is_observed.any()
    )


def _sheet_inputs(lowered: Lowered) -> Ints:
    """Return the slots, other than the counts and the time, that a sheet needs from the paths.

    Definitions are left out, since a sheet works them out.
    """
    graph = lowered.graph
    is_input = graph.upstream(lowered.channels.reads(graph)[0])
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
        size = max(1, min(engine.lanes, self.launch.size))
        paths = self._one_path() if size == 1 else engine.new_paths(size, self._queue.struct)
        if has_queue and size > 1:
            self._queue = QueueMemory(engine.tables, bank.pending, size)
            self._queue.give_to(paths)
        self._crowd = engine.new_crowd(size, paths, bank)

    def _bind(self, without: set[ModuleType], checkpoint: Checkpoint) -> Call:
        return self._engine.bind(self.launch, self._crowd, without, checkpoint)

    def mend(self, out: Results) -> bool:
        """Also load the code that steps path by path, once a march has been given up."""
        if self.launch.fault_kind != Kind.NOT_LOADED:
            return super().mend(out)
        without = self._engine.unreachable_units(changes_ahead=True)
        self._engine.load_path_steps(
            without if self._bank.tallies else {*without, tallies}, carry_on
        )
        self._crowd.has_paths = 1
        self.launch.fault_kind = 0
        return True

    def _grow_queue(self, out: Results) -> bool:
        """Enlarge the queues that were full, and start again every path that failed meanwhile."""
        queues = rows_of(self._queue.struct)
        if len(queues) == 1:
            queues.lacks_room = 0
            return super()._grow_queue(out)
        is_full = queues.lacks_room != 0
        capacity = int(queues.capacity[is_full].max(initial=0))
        # Those with no room at all hold nothing, and would soon be full too.
        full = np.flatnonzero(is_full | (queues.capacity == 0)).tolist()
        if is_full.any() and not self._queue.grow(capacity, self.launch.fault_counts, full):
            return False
        queues.lacks_room = 0
        paths = rows_of(self._crowd.paths)
        journeys = rows_of(self._crowd.journeys)
        has_failed = (paths.status == FAILED) & (journeys.is_under_way != 0)
        paths.is_unsaved[has_failed] = 0
        journeys.starts_again[has_failed] = 1
        for row in paths.row[has_failed].tolist():
            self._undo(row, out)
        return True
