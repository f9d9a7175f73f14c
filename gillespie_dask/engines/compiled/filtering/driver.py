"""Lays the filters of a bank out for their kernels, and shares one out among threads.

Laying out takes longer than running a small filter, so a small layout is kept for the next bank.
"""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.engine import CompiledEngine, CompiledStepper, last_change
from gillespie_dask.engines.compiled.filtering import (
    bands,
    censoring,
    dropping,
    resampling,
    weighing,
)
from gillespie_dask.engines.compiled.filtering.structures import (
    CALL_WORDS,
    FilterOutputs,
    Filters,
    Part,
)
from gillespie_dask.engines.compiled.sampling import density_address, sampler_address
from gillespie_dask.engines.compiled.structures import Power
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.engines.spares import Spares
from gillespie_dask.jit.saved_memory import SavedMemory, memory_of
from gillespie_dask.jit.structs import Struct, copy_of
from gillespie_dask.jit.units import Call, load
from gillespie_dask.jit.waiting import run_to_the_end
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.filtering import FilterData, reset_filters
from gillespie_dask.problem.results.outputs import Results, empty_results
from gillespie_dask.problem.state.pending_entries import Pending
from gillespie_dask.problem.state.states import Bank, States, Timetable
from gillespie_dask.typedefs import Checkpoint

_LEAST_PARTICLES_IN_A_THREAD = 250
_MOST_BINS = 1024
_MOST_KEPT_BYTES = 2**21  # of one layout
_PARTICLES_TO_GO_BY = 16  # in foreseeing what all will have pending


def run_filters(
    engine: CompiledEngine,
    bank: Bank,
    filter_data: FilterData,
    results: Results,
    checkpoint: Checkpoint,
    threads: int,
    spares: Spares,
) -> None:
    """Run the filters of a bank one after the other, each on up to `threads` threads."""
    part_count = max(1, min(threads, filter_data.particles // _LEAST_PARTICLES_IN_A_THREAD))
    inputs = _inputs(bank, filter_data)
    shape = [part_count, last_change(bank.timetable), [array.shape for array in inputs]]
    kept: _KeptLayout | None = spares.take()
    if kept is None or kept.shape != shape:
        # A queue grows while the kernels run, so its memory cannot be put back.
        if engine.problem.has_queue or _bytes_in(inputs) > _MOST_KEPT_BYTES:
            _Layout(engine, bank, filter_data, results, checkpoint, part_count).run(checkpoint)
            return
        kept = _KeptLayout(engine, bank, filter_data, results, checkpoint, part_count, shape)
    kept.run(inputs, results, checkpoint)
    if kept.is_reusable:
        spares.put(kept)


def _inputs(bank: Bank, filter_data: FilterData) -> list[NDArray[Any]]:
    """Return the arrays that may differ between two banks of a job, beginning with the states."""
    arrays = list(bank.states)
    if bank.departures is not None:
        arrays.append(bank.departures)
    if filter_data.work_limits is not None:
        arrays.append(filter_data.work_limits)
    return arrays + list(bank.timetable)


def _bytes_in(arrays: list[NDArray[Any]]) -> int:
    return sum(array.nbytes for array in arrays)


class _Layout:
    """The structs and kernels that run the filters of one bank, in place."""

    def __init__(
        self,
        engine: CompiledEngine,
        bank: Bank,
        filter_data: FilterData,
        results: Results,
        checkpoint: Checkpoint,
        part_count: int,
    ) -> None:
        particles = filter_data.particles
        bank = filter_data.with_room_for_tallies(bank, engine.problem)
        self._bank = bank
        self._particles = particles
        self._filters = _filters(engine, bank, filter_data, results, checkpoint)
        self._out = empty_results(engine.problem.options.recorded, 1, len(bank.states.clock))
        self._parts: list[tuple[CompiledStepper, Call]] = []
        self.structs: list[Struct | Call] = [
            self._filters
        ]  # from which the kernels reach all the rest

        kernel = partial(_kernel, engine, filter_data, checkpoint)
        loop = kernel(weighing.filter_kernel if part_count == 1 else weighing.weigh_part)
        work = np.zeros(len(bank.states.clock), np.int64)
        for first, end in pairwise(particles * n // part_count for n in range(part_count + 1)):
            stepper = engine.stepper(bank)
            launch = stepper.launch
            method = stepper.for_many_times(filter_data.halts, self._out, checkpoint)
            launch.new_stays = bank.pending.new_stays.copy()  # which each part sets for itself
            if filter_data.work_limits is not None:
                launch.tables = copy_of(engine.tables)  # in which each filter sets its limit
                launch.drops_runaways = 1
                launch.work = work
            padding = [0] * (CALL_WORDS - len(method.words))
            part = Part(
                launch=launch,
                method=method.address,
                arguments=np.array([*method.words, *padding], np.int64),
                first=first,
                end=end,
                stream=np.zeros(4, np.uint64),
            )
            self._parts.append((stepper, loop.bind(self._filters, part)))
            self.structs += [part, method]
        if part_count > 1:
            first_launch = self._parts[0][0].launch
            self._resample = kernel(resampling.resample).bind(self._filters, first_launch)

    def run(self, checkpoint: Checkpoint) -> None:
        """Run the filters. This thread takes the first part, and one more thread each other."""
        self._filters.seeds[:] = self._bank.states.streams[:: self._particles, 2]
        first_part, *other_parts = self._parts
        if not other_parts:
            self._finish(*first_part, checkpoint)
            return
        is_abandoned = threading.Event()

        def check() -> None:
            """Ctrl-C reaches only the caller's thread, so the others are told of it."""
            if is_abandoned.is_set():
                raise CancelledError
            checkpoint()

        with ThreadPoolExecutor(len(other_parts), "filter") as pool:
            try:
                while self._filters.current < self._filters.count:
                    checkpoint()
                    others = [pool.submit(self._finish, *part, check) for part in other_parts]
                    self._finish(*first_part, checkpoint)
                    for other in others:
                        other.result()
                    self._resample()
            finally:
                is_abandoned.set()

    def _finish(self, stepper: CompiledStepper, call: Call, checkpoint: Checkpoint) -> None:
        """Call one part's kernel until it has no work left."""
        launch = stepper.launch
        run_to_the_end(call, launch, checkpoint)
        while launch.fault_kind:
            if launch.fault_kind == Kind.NO_ROOM_TO_SAVE:
                _prepare_to_save(self._bank.pending, launch.fault_row, self._particles)
            stepper.mend(self._out)
            run_to_the_end(call, launch, checkpoint)


class _KeptLayout:
    """A layout on arrays of its own, which runs any bank of one `shape` by copying it in and out.

    All that the kernels can write to is first put back, so no bank leaves a trace on the next.
    """

    def __init__(
        self,
        engine: CompiledEngine,
        bank: Bank,
        filter_data: FilterData,
        results: Results,
        checkpoint: Checkpoint,
        part_count: int,
        shape: list[Any],
    ) -> None:
        bank = bank._replace(
            states=States._make(map(np.copy, bank.states)),
            timetable=Timetable._make(map(np.copy, bank.timetable)),
            departures=None if bank.departures is None else bank.departures.copy(),
        )
        if filter_data.work_limits is not None:
            filter_data = filter_data._replace(work_limits=filter_data.work_limits.astype(np.int64))
        self.shape = shape
        self._inputs = _inputs(bank, filter_data)
        self._written_count = len(bank.states) + (bank.departures is not None)
        self._results = {name: np.empty_like(array) for name, array in results.items()}
        self._layout = _Layout(engine, bank, filter_data, self._results, checkpoint, part_count)

        shared = [*vars(engine).values(), *filter_data, bank.shared, bank.path_parameters]
        scratch = memory_of(self._layout.structs, besides=[*shared, *self._inputs], caches=Power)
        self.is_reusable = _bytes_in(self._inputs + scratch) <= _MOST_KEPT_BYTES
        self._saved = SavedMemory(scratch if self.is_reusable else [])

    def run(self, inputs: list[NDArray[Any]], results: Results, checkpoint: Checkpoint) -> None:
        """Run the filters of the bank that has these `_inputs`, as a layout of its own would."""
        self._saved.restore()
        pairs = list(zip(self._inputs, inputs, strict=True))
        for kept, given in pairs:
            kept[...] = given
        self._layout.run(checkpoint)
        for kept, given in pairs[: self._written_count]:
            given[...] = kept
        for name, array in self._results.items():
            results[name][...] = array


def _prepare_to_save(pending: Pending, row: int, particles: int) -> None:
    """Drop the entries of finished filters, and refuse early one whose particles cannot all fit.

    The particles of a filter are alike, so most will have as many as the least of a few others.
    """
    first = row - row % particles
    pending.counts[:first] = 0
    if row - first >= _PARTICLES_TO_GO_BY:
        usual = pending.counts[row - _PARTICLES_TO_GO_BY : row].min()
        lacking = (usual - pending.counts[row : first + particles]).clip(0).sum()
        pending.check_room_for(8 * pending.width * int(lacking))


def _kernel(
    engine: CompiledEngine, filter_data: FilterData, checkpoint: Checkpoint, function: Any
) -> Any:
    """Load one of the filter's kernels, without the units that these data cannot reach."""
    needed = {
        bands: filter_data.summarises,
        censoring: filter_data.is_limit is not None,
        dropping: filter_data.work_limits is not None,
    }
    without = tuple(unit for unit, is_needed in needed.items() if not is_needed)
    return engine.kernel((function, without), partial(load, function, without), checkpoint)


def _filters(
    engine: CompiledEngine,
    bank: Bank,
    filter_data: FilterData,
    results: Results,
    checkpoint: Checkpoint,
) -> Filters:
    """Clear the results, and lay out the struct that the filter's kernels work on."""

    def addresses(address_of: Callable[[str], int]) -> Any:
        def loader() -> Any:
            distributions = engine.problem.observed_distributions
            return np.array([address_of(name) for name in distributions], np.int64)

        return engine.kernel(address_of, loader, checkpoint)

    reset_filters(results)
    particles = filter_data.particles
    name_count = len(filter_data.names(engine.problem.options.recorded))
    bin_count = min(max(particles, 2), _MOST_BINS)
    halts = filter_data.halts
    return Filters(
        count=len(bank.states.clock) // particles,
        particles=particles,
        times=filter_data.times,
        time_count=len(filter_data.times),
        halts=halts,
        first_halts=np.append(0, halts.searchsorted(filter_data.times[:-1], side="right")),
        observed=filter_data.values,
        is_limit=np.array(() if filter_data.is_limit is None else filter_data.is_limit, np.int64),
        has_limits=filter_data.is_limit is not None,
        observation_count=filter_data.values.shape[1],
        densities=addresses(density_address),
        samplers=addresses(sampler_address) if name_count else np.zeros(0, np.int64),
        seeds=np.zeros(len(bank.states.clock) // particles, np.uint64),
        name_count=name_count,
        terms=np.array([n for _, terms in filter_data.totals for n in (*terms, NONE)], np.int64),
        total_count=len(filter_data.totals),
        levels=filter_data.levels,
        level_count=len(filter_data.levels),
        values=np.empty((name_count, particles)),
        weights=np.empty(particles),
        offspring=np.empty(particles, np.int64),
        bins=np.empty(bands.BIN_CELLS * bin_count),
        bin_count=bin_count,
        work_limits=np.asarray(
            () if filter_data.work_limits is None else filter_data.work_limits, np.int64
        ),
        is_dropped=np.zeros(particles, np.int64),
        new_stays=bank.pending.new_stays,
        new_stay_count=len(bank.pending.new_stays),
        out=FilterOutputs(**results),
    )
