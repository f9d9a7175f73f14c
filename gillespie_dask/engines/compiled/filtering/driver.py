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
    weighing,
)
from gillespie_dask.engines.compiled.filtering.structures import (
    CALL_WORDS,
    FilterOutputs,
    Filters,
    Part,
)
from gillespie_dask.engines.compiled.sampling import density_address, sampler_address
from gillespie_dask.engines.compiled.table_rows import NONE
from gillespie_dask.jit.structs import copy_of
from gillespie_dask.jit.units import Call, load
from gillespie_dask.jit.waiting import run_to_the_end
from gillespie_dask.problem.failures.faults import Kind
from gillespie_dask.problem.results.filtering import FilterData, filter_keys, reset_filters
from gillespie_dask.problem.results.outputs import Results, empty_results
from gillespie_dask.problem.state.pending_entries import Pending
from gillespie_dask.problem.state.states import Bank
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
) -> None:
    """Run the filters of a bank one after the other, each on up to `threads` threads."""
    recorded = engine.problem.options.recorded
    particles = filter_data.particles
    bank = filter_data.with_room_for_tallies(bank, engine.problem)
    filters = _filters(engine, bank, filter_data, results, checkpoint)
    out = empty_results(recorded, 1, len(bank.states.clock))
    part_count = max(1, min(threads, particles // _LEAST_PARTICLES_IN_A_THREAD))
    kernel = partial(_kernel, engine, filter_data, checkpoint)
    loop = kernel(weighing.filter_kernel if part_count == 1 else weighing.weigh_part)
    work = np.zeros(len(bank.states.clock), np.int64)
    parts = []
    for first, end in pairwise(particles * n // part_count for n in range(part_count + 1)):
        stepper = engine.stepper(bank)
        method = stepper.for_many_times(filter_data.stops, out, checkpoint)
        stepper.launch.new_stays = bank.pending.new_stays.copy()  # which each part sets for itself
        if filter_data.work_limits is not None:
            stepper.launch.tables = copy_of(engine.tables)  # in which each filter sets its limit
            stepper.launch.drops_runaways = 1
            stepper.launch.work = work
        padding = [0] * (CALL_WORDS - len(method.words))
        part = Part(
            launch=stepper.launch,
            method=method.address,
            arguments=np.array([*method.words, *padding], np.int64),
            first=first,
            end=end,
            stream=np.zeros(4, np.uint64),
        )
        parts.append((stepper, loop.bind(filters, part)))
    is_abandoned = threading.Event()

    def check() -> None:
        """Ctrl-C reaches only the caller's thread, so the others are told of it."""
        if is_abandoned.is_set():
            raise CancelledError
        checkpoint()

    def finish(part: tuple[CompiledStepper, Call]) -> None:
        stepper, call = part
        run_to_the_end(call, stepper.launch, check)
        while stepper.launch.fault_kind:
            if stepper.launch.fault_kind == Kind.NO_ROOM_TO_SAVE:
                _prepare_to_save(bank.pending, stepper.launch.fault_row, particles)
            stepper.mend(out)
            run_to_the_end(call, stepper.launch, check)

    if part_count == 1:
        finish(parts[0])
        return
    resample = kernel(resampling.resample).bind(filters, parts[0][0].launch)
    with ThreadPoolExecutor(part_count, "filter") as pool:
        try:
            while filters.current < filters.count:
                checkpoint()
                list(pool.map(finish, parts))
                resample()
        finally:
            is_abandoned.set()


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
    stops = filter_data.stops
    return Filters(
        count=len(bank.states.clock) // particles,
        particles=particles,
        times=filter_data.times,
        time_count=len(filter_data.times),
        stops=stops,
        first_stops=np.append(0, stops.searchsorted(filter_data.times[:-1], side="right")),
        observed=filter_data.values,
        is_limit=np.array(() if filter_data.is_limit is None else filter_data.is_limit, np.int64),
        has_limits=filter_data.is_limit is not None,
        observation_count=filter_data.values.shape[1],
        densities=addresses(density_address),
        samplers=addresses(sampler_address) if name_count else np.zeros(0, np.int64),
        keys=filter_keys(bank.states.streams, filter_data),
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
        work_limits=np.array(
            () if filter_data.work_limits is None else filter_data.work_limits, np.int64
        ),
        is_dropped=np.zeros(particles, np.int64),
        new_stays=bank.pending.new_stays,
        new_stay_count=len(bank.pending.new_stays),
        out=FilterOutputs(**results),
    )
