"""Lays the filters of a bank out for their kernels, and shares one out among threads."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gillespie_dask.engines.compiled.engine import CompiledEngine, CompiledStepper
from gillespie_dask.engines.compiled.filtering import (
    bands,
    censoring,
    dropping,
    resampling,
    walking,
    weighing,
)
from gillespie_dask.engines.compiled.filtering.structures import (
    CALL_WORDS,
    FilterOutputs,
    Filters,
    Part,
    Swarm,
)
from gillespie_dask.engines.compiled.layouts import run_in_layout
from gillespie_dask.engines.compiled.sampling import density_address, sampler_address
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.engines.spares import Spares
from gillespie_dask.jit.saved_memory import SavedMemory
from gillespie_dask.jit.structs import copy_of
from gillespie_dask.jit.units import Call, load
from gillespie_dask.jit.waiting import run_to_the_end
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.filtering import FilterData, Resampling, Weighed, reset_filters
from gillespie_dask.problem.results.outputs import Results, empty_results
from gillespie_dask.problem.state.pending_entries import Pending
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.problem.state.walks import Walk
from gillespie_dask.typedefs import Checkpoint

_LEAST_PARTICLES_IN_A_THREAD = 250
_MOST_BINS = 1024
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
    part_count = max(1, min(threads, filter_data.advanced // _LEAST_PARTICLES_IN_A_THREAD))
    run_in_layout(
        bank,
        results,
        partial(_Layout, engine, filter_data, checkpoint, part_count),
        lambda layout: layout.run(filter_data, checkpoint),
        spares=spares if engine.can_keep_layouts and not filter_data.walk else None,
        key=(engine, part_count, _layout_key(filter_data)),
        constants=lambda: [*engine.constants(), filter_data.times],
    )


def _layout_key(filter_data: FilterData) -> object:
    """Return what a layout depends on, of all that can differ between the banks that share it."""
    tables = [filter_data.is_limit]
    if filter_data.begins is not None:  # only reports with a value need their tallies
        tables += [filter_data.begins, np.isnan(filter_data.values)]
    contents = [None if table is None else table.tobytes() for table in tables]
    return (
        contents,
        filter_data.advanced,
        filter_data.work_limits is None,
        filter_data.watcher is None,
    )


class _Layout:
    """The structs and kernels that run the filters of one bank, in place."""

    def __init__(
        self,
        engine: CompiledEngine,
        filter_data: FilterData,
        checkpoint: Checkpoint,
        part_count: int,
        bank: Bank,
        results: Results,
        memory: SavedMemory | None,
    ) -> None:
        particles = filter_data.particles
        bank = filter_data.with_room_for_tallies(bank, engine.problem)
        self._bank = bank
        self._particles = particles
        self._filters = _filters(engine, bank, filter_data, results, checkpoint)
        self._out = empty_results(engine.problem.options.recorded, 1, len(bank.states.clock))
        self._parts: list[tuple[CompiledStepper, Call]] = []

        kernel = partial(_kernel, engine, filter_data, checkpoint)
        self._returns_at_each_time = part_count > 1 or bool(
            filter_data.watcher
            or filter_data.resampler
            or (filter_data.walk and filter_data.walk.allows)
        )
        loop = kernel(weighing.weigh_part if self._returns_at_each_time else weighing.filter_kernel)
        work = self._work = np.zeros(len(bank.states.clock), np.int64)
        edges = [filter_data.advanced * n // part_count for n in range(part_count + 1)]
        for first, end in pairwise(edges):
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
            if memory:
                memory.add(self._filters, part, method)
        if self._returns_at_each_time and not filter_data.resampler:
            first_launch = self._parts[0][0].launch
            self._resample = kernel(resampling.resample).bind(self._filters, first_launch)

    def run(self, filter_data: FilterData, checkpoint: Checkpoint) -> None:
        """Run the filters. This thread takes the first part, and one more thread each other."""
        self._filters.seeds[:] = self._bank.states.streams[:: self._particles, 2]
        self._filters.observed[:] = filter_data.values
        if filter_data.work_limits is not None:
            self._filters.work_limits[:] = filter_data.work_limits
        first_part, *other_parts = self._parts
        if not self._returns_at_each_time:
            self._finish(*first_part, checkpoint)
            return
        is_abandoned = threading.Event()

        def check() -> None:
            """Ctrl-C reaches only the caller's thread, so the others are told of it."""
            if is_abandoned.is_set():
                raise CancelledError
            checkpoint()

        with ThreadPoolExecutor(max(len(other_parts), 1), "filter") as pool:
            try:
                while self._filters.current < self._filters.count:
                    checkpoint()
                    others = [pool.submit(self._finish, *part, check) for part in other_parts]
                    self._finish(*first_part, checkpoint)
                    for other in others:
                        other.result()
                    self._end_step(filter_data)
            finally:
                is_abandoned.set()

    def _end_step(self, filter_data: FilterData) -> None:
        """Resample the particles, which all parts have weighed, and go on to the next time."""
        filters = self._filters
        step = int(filters.step)
        if filter_data.resampler is None:
            self._resample()
            if filter_data.walk:
                filter_data.walk.keep_allowed(self._bank.states.parameters)
            if filter_data.watcher:
                filter_data.watcher(self._resampling_at(step))
            return
        filters.values[:, filters.is_dropped != 0] = np.nan
        dropped = int(filters.is_dropped.sum())
        weighed = Weighed(step, filters.weights, filters.values, self._work, dropped)
        goes_on = filter_data.resampler(self._bank, weighed)
        filters.step = step + 1
        if not goes_on or filters.step == filters.time_count:
            filters.current = filters.count

    def _resampling_at(self, step: int) -> Resampling:
        """Return what a watcher is shown of the step that the bank's one filter has just taken."""
        filters = self._filters
        filters.values[:, filters.is_dropped != 0] = np.nan
        has_failed = filters.out.log_likelihood[0] == -np.inf
        offspring = None if has_failed else filters.offspring[None]
        return Resampling(step, filters.values, offspring, np.zeros(filters.name_count, np.int64))

    def _finish(self, stepper: CompiledStepper, call: Call, checkpoint: Checkpoint) -> None:
        """Call one part's kernel until it has no work left."""
        launch = stepper.launch
        run_to_the_end(call, launch, checkpoint)
        while launch.fault_kind:
            if launch.fault_kind == Kind.NO_ROOM_TO_SAVE:
                _prepare_to_save(self._bank.pending, launch.fault_row, self._particles)
            stepper.mend(self._out)
            run_to_the_end(call, launch, checkpoint)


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
        walking: filter_data.walk is not None,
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
        are_alike=filter_data.advanced < particles,
        times=filter_data.times,
        time_count=len(filter_data.times),
        halts=halts,
        first_halts=np.append(0, halts.searchsorted(filter_data.times[:-1], side="right")),
        observed=np.empty_like(filter_data.values),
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
        predicts=filter_data.predicts,
        values=np.empty((name_count, particles)),
        weights=np.empty((filter_data.block_count, particles)),
        block_count=filter_data.block_count,
        observation_blocks=filter_data.observation_blocks,
        offspring=np.empty(particles, np.int64),
        bins=np.empty(bands.BIN_CELLS * bin_count),
        bin_count=bin_count,
        work_limits=np.array(
            () if filter_data.work_limits is None else filter_data.work_limits, np.int64
        ),
        is_dropped=np.zeros(particles, np.int64),
        new_stays=bank.pending.new_stays,
        new_stay_count=len(bank.pending.new_stays),
        walks=filter_data.walk is not None,
        swarm=_swarm(filter_data.walk) if filter_data.walk else Swarm(),
        out=FilterOutputs(**results),
    )


def _swarm(walk: Walk) -> Swarm:
    """Lay out the struct through which a kernel fills the walk's own arrays."""
    arrays = walk._asdict()
    del arrays["allows"], arrays["last_allowed"]  # which are for between the kernel's calls
    scales = arrays.pop("scales")
    firsts, lasts = scales.ends
    return Swarm(
        number_count=len(walk.columns),
        firsts=firsts,
        spans=lasts - firsts,
        offsets=scales.offsets,
        lows=scales.low,
        highs=scales.high,
        is_log=scales.is_log.astype(np.int64),
        members=np.empty_like(walk.families),
        **arrays,
    )
