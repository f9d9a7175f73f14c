"""What the compiled methods share: lowering a problem, and laying a bank out for the kernels."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import TypeAlias, TypeVar, cast

import numpy as np

from gillespie_dask.engines.compiled.layouts import last_change, run_in_layout
from gillespie_dask.engines.compiled.lowering.tables import Lowered
from gillespie_dask.engines.compiled.queues import QueueMemory
from gillespie_dask.engines.compiled.sampling import draw_many, mean_address, sampler_address
from gillespie_dask.engines.compiled.stepping import (
    chance,
    completing,
    crossings,
    registers,
    stopping,
    tallies,
    thinning,
    waking,
)
from gillespie_dask.engines.compiled.stepping.pending import cohorts, delays, stages
from gillespie_dask.engines.compiled.structures import (
    POWER_BITS,
    Box,
    Grid,
    Launch,
    Outputs,
    Path,
    Power,
    Queue,
    SavedEntries,
    StateArrays,
    StateWidths,
    TallyArrays,
)
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.engines.contract import carry_on
from gillespie_dask.engines.methods import BANK_BYTES
from gillespie_dask.engines.spares import Spares
from gillespie_dask.jit.saved_memory import SavedMemory
from gillespie_dask.jit.structs import element_of
from gillespie_dask.jit.units import Call, Kernel, load
from gillespie_dask.jit.waiting import compile_in_background, run_to_the_end
from gillespie_dask.problem.failures.faults import Fault, Kind
from gillespie_dask.problem.results.outputs import OUTPUTS, Log, Results, reset
from gillespie_dask.problem.rules import MOST_MOVED_SINGLY
from gillespie_dask.problem.state.states import (
    ARRAY_TYPES,
    FIELDS,
    ON_PATH,
    Bank,
    column_counts,
)
from gillespie_dask.problem.state.tallies import Tallies
from gillespie_dask.typedefs import Checkpoint, Floats

T = TypeVar("T")
# Takes the units that need not be loaded, and gives a kernel with its arguments.
Binder: TypeAlias = Callable[[set[ModuleType], Checkpoint], Call]

_WIDEST_BANK = 2**15  # its states then stay in the cache between being made and being read
_NEVER = np.array([np.inf])


class CompiledEngine(ABC):
    """A lowered problem, and the kernels that have been loaded for it."""

    draw_many = staticmethod(draw_many)

    def __init__(self, lowered: Lowered) -> None:
        """Keep only the tables of `lowered`, since the rest takes as much memory again."""
        self.problem = lowered.problem
        self.tables = lowered.tables
        self._draw_families = lowered.extras.draw_families
        self._kernels: dict[Hashable, object] = {}
        self._spares = Spares()
        # A queue grows while the kernels run, so its memory cannot be put back.
        self.can_keep_layouts = not self.problem.has_queue

    def bank_size(self, bytes_per_path: int) -> int:
        """Return the most paths that a bank should hold, if each takes so many bytes."""
        return max(1, min(_WIDEST_BANK, BANK_BYTES // bytes_per_path))

    @abstractmethod
    def stepper(self, bank: Bank) -> "CompiledStepper":
        """Return a stepper for a bank of this problem."""

    def advance(
        self, bank: Bank, times: Floats, out: Results, checkpoint: Checkpoint, log: Log | None
    ) -> None:
        """Advance a bank once, as its stepper would, in the layout of an earlier bank if it can."""

        def lay_out(
            bank: Bank, out: Results, memory: SavedMemory | None
        ) -> tuple[CompiledStepper, Results]:
            stepper = self.stepper(bank)
            stepper.memory = memory
            return stepper, out

        def run(layout: tuple[CompiledStepper, Results]) -> None:
            stepper, out = layout
            stepper.advance(times, out, checkpoint, log)

        has_attachments = bank.generator or bank.tallies or log
        run_in_layout(
            bank,
            {name: out[name] for name in OUTPUTS},
            lay_out,
            run,
            spares=self._spares if self.can_keep_layouts and not has_attachments else None,
            key=(len(times), bank.states.clock.min(initial=0)),
            constants=self.constants,
        )

    def constants(self) -> list[object]:
        """Return the engine's attributes. All threads share them, so no kernel writes to one."""
        return list(vars(self).values())

    def kernel(self, key: Hashable, loader: Callable[[], T], checkpoint: Checkpoint) -> T:
        """Return what `loader` compiles.

        It runs once for each key, in a thread that Ctrl-C need not await.
        """
        if key not in self._kernels:
            self._kernels[key] = compile_in_background(loader, checkpoint)
        return cast(T, self._kernels[key])

    def fixed_kernel(
        self, function: Callable[..., int], without: set[ModuleType], checkpoint: Checkpoint
    ) -> Kernel:
        """Load a kernel that is not generated, and the samplers that the tables point to."""

        def loader() -> Kernel:
            if chance not in without:
                address = mean_address if self.problem.options.is_mean_field else sampler_address
                samplers = [address(draw.distribution) for draw in self.problem.draws]
                addresses = np.array(samplers, np.int64)[self._draw_families]
                self.tables.draws.sampler = addresses  # type: ignore[assignment]
            movements = [event.register for event in self.problem.events.values() if event.register]
            if any((register.counts.array > MOST_MOVED_SINGLY).any() for register in movements):
                self.tables.hypergeometric = sampler_address("hypergeometric")
            if any(register.shares.array.any() for register in movements):
                self.tables.share_sampler = sampler_address("binomial")
            return load(function, without)

        return self.kernel((function, frozenset(without)), loader, checkpoint)

    def unreachable_units(self, changes_ahead: bool) -> set[ModuleType]:
        """Return the units that no path of this problem can call, which need not be compiled.

        `changes_ahead` tells whether the timetable may go on past the horizon.
        """
        problem = self.problem
        has_stop = problem.stop is not None
        can_rest = not problem.variables
        needed = {
            chance: problem.draws or problem.values,
            cohorts: problem.has_queue and problem.options.in_steps,
            stages: problem.has_queue and problem.options.in_steps,
            completing: problem.values or problem.channels_change_variables,
            delays: problem.has_queue,
            registers: problem.network.has_registers,
            thinning: problem.thinned,
            crossings: problem.watched,
            stopping: has_stop and can_rest,
            waking: can_rest and (problem.thinned or problem.switches or changes_ahead or has_stop),
        }
        return {unit for unit, is_needed in needed.items() if not is_needed}

    def new_box(self) -> Box:
        """Return a box with room for every slot."""
        size = self.tables.slot_count
        low, high = np.zeros((2, size))
        stamps, stack = np.zeros((2, size), np.int64)
        return Box(low=low, high=high, stamps=stamps, stack=stack)

    def new_paths(self, count: int, queue: Queue) -> Path:
        """Return the memory for `count` paths, which share one queue and one box."""
        tables = self.tables
        box = self.new_box()
        size = tables.slot_count
        if tables.watched_count:  # the search for a crossing loads only what can change
            box.low[:] = box.high[:] = tables.template
        widths = column_counts(self.problem)
        state = {
            attribute: np.zeros((count, widths[name]), element_of(ARRAY_TYPES[name]))
            for name, attribute in ON_PATH.items()
            if FIELDS[name].columns
        }
        return Path(
            count,
            **state,
            values=np.zeros((count, size)),
            stamps=np.zeros((count, size), np.int64),
            stack=np.zeros((count, size), np.int64),
            marks=np.zeros((count, tables.mark_words), np.int64),
            changed=np.zeros((count, size + 1), np.int64),
            is_changed=np.zeros((count, size), np.int64),
            totals=np.zeros((count, 2 * tables.total_count), np.int64),
            sums=np.zeros((count, tables.channel_count)),
            watched=np.zeros((count, tables.watched_count)),
            is_triggered=np.zeros((count, tables.event_count), np.int64),
            captured=np.zeros((count, tables.assignment_count)),
            box=box,
            numbers=np.zeros((count, len(self.tables.numbers)), np.int64),
            queue=queue,
            powers=Power(2**POWER_BITS),
        )


class CompiledStepper(ABC):
    """An engine at work on one bank.

    The launch is laid out once, so that advancing again costs little more than calling the kernel.
    It may also serve later banks (see layouts.py), so a stepper's choices must not depend on the
    values in its bank, other than the earliest clock and the timetable's last change.
    """

    def __init__(self, engine: CompiledEngine, bank: Bank) -> None:
        self._engine = engine
        self._out: dict[str, object] = {}  # the arrays that the launch points to
        self._recorded = engine.problem.options.recorded
        self._time_count = 0
        self._calls: dict[tuple[str, bool], Call] = {}
        self.horizon = -np.inf
        self.memory: SavedMemory | None = None  # to which each call is added before it first runs
        timetable = bank.timetable
        shared_timetable = len(timetable.times) == 1
        widths = {name: getattr(bank.states, name).shape[1] for name in StateWidths.field_types}
        self.launch = Launch(
            tables=engine.tables,
            size=len(bank.states.clock),
            states=StateArrays(**bank.states._asdict()),
            widths=StateWidths(**widths),
            shared_parameters=bank.shared,
            path_parameters=bank.path_parameters,
            path_parameter_count=len(bank.path_parameters),
            change_times=timetable.times,
            change_parameters=timetable.parameters,
            change_values=timetable.values,
            change_stride=0 if shared_timetable else timetable.times.shape[1],
            grid=Grid(**bank.grid._asdict() if bank.grid else {}),
            out=Outputs(),
            fault_counts=np.zeros(engine.problem.species.count, np.int64),
            fault_variables=np.zeros(engine.problem.variables.count),
            fault_arguments=np.zeros(4),
            saved=SavedEntries(
                places=bank.pending.places,
                width=bank.pending.width,
                only_cause=bank.pending.only_cause,
                is_kept=bank.pending.kept,
                private_until=bank.pending.private_until,
                saved_after=np.inf,
            ),
            new_stays=bank.pending.new_stays,
        )
        self._bank = bank
        self._queue = QueueMemory(engine.tables, bank.pending)
        if bank.tallies:
            self.launch.reading_count = bank.tallies.plan.reading_count
            self.launch.tallies = _tally_arrays(bank.tallies)
        self._paths: Path | None = None
        self._last_change = last_change(timetable)
        if bank.generator is not None:
            methods = bank.generator.standard_exponential, bank.generator.random
            self._callbacks = list(map(ctypes.CFUNCTYPE(ctypes.c_double), methods))
            addresses = [
                ctypes.cast(callback, ctypes.c_void_p).value or 0 for callback in self._callbacks
            ]
            self.launch.draw_exponential, self.launch.draw_uniform = addresses

    def advance(
        self, times: Floats, out: Results, checkpoint: Checkpoint = carry_on, log: Log | None = None
    ) -> None:
        """Take the bank's states to the last of `times`, and write their outputs to `out`."""
        if self._bank.grid:
            times = self._bank.grid.snapped(times)
        self._lay_out(times, out, log)
        self._run_kernels(out, log, checkpoint)
        self._bank.pending.new_stays[:] = 0
        if log is not None:
            log.length = int(self.launch.log_length)

    def for_many_times(self, times: Floats, out: Results, checkpoint: Checkpoint) -> Call:
        """Return the method's kernel, for a filter to call for one of `times` after another."""
        self._lay_out(times[-1:], out, None)
        self.launch.is_filtered = 1
        self.launch.saved.saved_after = times[0]
        return self._call(self._bind, bool(self._last_change > times[0]), checkpoint)

    def mend(self, out: Results) -> bool:
        """Give a kernel the memory that it stopped for, and return True if it had stopped.

        A kernel cannot allocate, so it reports the need as a fault. Any other fault is raised.
        """
        launch = self.launch
        if not launch.fault_kind:
            return False
        kind = Kind(launch.fault_kind)
        row = launch.fault_row
        index = launch.fault_index
        if kind == Kind.NO_ROOM_TO_SAVE:
            self._open_block(index)
        elif not (kind == Kind.QUEUE_FULL and self._grow_queue(out)):
            arguments = launch.fault_arguments.tolist()
            details = index, launch.fault_value, arguments, launch.fault_variables.tolist()
            raise Fault(kind, row, launch.fault_time, launch.fault_counts, *details)
        launch.fault_kind = 0
        return True

    def _open_block(self, entries: int) -> None:
        """Give the launch a new block, with room to save at least this many entries."""
        saved = self.launch.saved
        block = self._bank.pending.open_block(saved, entries)
        saved.block_address = block.ctypes.data
        saved.block_cells = len(block)
        saved.used_cells = 0

    def _lay_out(self, times: Floats, out: Results, log: Log | None) -> None:
        """Point the launch at these times and outputs, and send it back to the first row."""
        launch = self.launch
        self.horizon = float(times[-1])
        launch.times = np.concatenate([times, _NEVER])
        launch.time_count = len(times)
        launch.horizon = self.horizon
        launch.next_row = 0
        if self._bank.tallies:
            last_halt = self._bank.tallies.plan.place_of(times[-1])
            launch.tallies.first_halt = last_halt - len(times) + 1
        launch.log_capacity = NONE if log is None else len(log.entries)
        launch.log_length = 0
        if log is not None:
            launch.log_times = log.entries.view(np.float64)
            launch.log_words = log.entries.view(np.int64)
        for name, output in OUTPUTS.items():
            if self._out.get(name) is not out[name] or self._time_count != len(times):
                # A kernel would write past the end of an array that is too small.
                if out[name].shape != (launch.size, *output.shape(self._recorded, len(times))):
                    raise ValueError(f"{name} has the wrong shape for this bank and these times")
                self._out[name] = out[name]
                setattr(launch.out, name, out[name])
        self._time_count = len(times)
        reset(out)
        if self._bank.generator:
            self._generator_state = self._bank.generator.bit_generator.state

    def _grow_queue(self, out: Results) -> bool:
        """Enlarge the queue that was full, and start its path again. Return False at the limit."""
        launch = self.launch
        if not self._queue.grow(launch.fault_index, launch.fault_counts):
            return False
        launch.next_row = launch.fault_row
        self._one_path().is_unsaved = 0
        self._undo(launch.fault_row, out)
        return True

    def _undo(self, row: int, out: Results) -> None:
        """Forget what a row has put out. Its state in the bank is still the first."""
        self.launch.log_length = 0
        reset(out, row)
        if self._bank.tallies and self.launch.tallies.first_halt == 0:
            self._bank.tallies.totals[row] = 0
        if self._bank.generator:
            self._bank.generator.bit_generator.state = self._generator_state

    def _one_path(self) -> Path:
        """Return the single path on which a kernel that runs from tables works."""
        if self._paths is None:
            self._paths = self._engine.new_paths(1, self._queue.struct)
        return self._paths

    @abstractmethod
    def _bind(self, without: set[ModuleType], checkpoint: Checkpoint) -> Call:
        """Load the method's kernel without these units, and give it its arguments."""

    def _run_kernels(self, out: Results, log: Log | None, checkpoint: Checkpoint) -> None:
        self._run(self._bind, out, checkpoint)

    def _run(self, bind: Binder, out: Results, checkpoint: Checkpoint) -> None:
        call = self._call(bind, bool(self._last_change > self.horizon), checkpoint)
        run_to_the_end(call, self.launch, checkpoint)
        while self.mend(out):
            run_to_the_end(call, self.launch, checkpoint)

    def _call(self, bind: Binder, changes_ahead: bool, checkpoint: Checkpoint) -> Call:
        key = bind.__name__, changes_ahead
        if key not in self._calls:
            without = self._engine.unreachable_units(changes_ahead)
            if not self._bank.tallies:
                without.add(tallies)
            self._calls[key] = bind(without, checkpoint)
            if self.memory:
                self.memory.add(self._calls[key])
        return self._calls[key]


def _tally_arrays(bank_tallies: Tallies) -> TallyArrays:
    plan = bank_tallies.plan
    return TallyArrays(
        readings=plan.readings,
        firings_from=plan.firings_from,
        reports_from=plan.reports_from,
        order=plan.reports_from.argsort(axis=1, kind="stable"),
        observation_count=plan.reports_from.shape[1],
        totals=bank_tallies.totals,
    )
