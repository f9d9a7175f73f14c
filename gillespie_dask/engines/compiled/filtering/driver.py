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
from gillespie_dask.problem.results.filtering import Evidence, filter_keys, reset_filters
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
    evidence: Evidence,
    results: Results,
    checkpoint: Checkpoint,
    threads: int,
) -> None:
    recorded, size = engine.problem.options.recorded, evidence.particles
    bank = evidence.with_tallies(bank, engine.problem)
    filters = _filters(engine, bank, evidence, results, checkpoint)
    out = empty_results(recorded, 1, len(bank.states.clock))
    count = max(1, min(threads, size // _LEAST_PARTICLES_IN_A_THREAD))
    kernel = partial(_kernel, engine, evidence, checkpoint)
    loop = kernel(weighing.filter_kernel if count == 1 else weighing.weigh_part)
    work = np.zeros(len(bank.states.clock), np.int64)
    parts = []
    for first, end in pairwise(size * n // count for n in range(count + 1)):
        stepper = engine.stepper(bank)
        method = stepper.for_many_times(evidence.stops, out, checkpoint)
        stepper.job.new_stays = bank.pending.new_stays.copy()  # which each part sets for itself
        if evidence.work_limits is not None:
            stepper.job.tables = copy_of(engine.tables)  # in which each filter sets its limit
            stepper.job.drops_runaways = 1
            stepper.job.work = work
        part = Part(
            job=stepper.job,
            method=method.address,
            arguments=np.array([*method.words, *[0] * (CALL_WORDS - len(method.words))], np.int64),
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
        run_to_the_end(call, stepper.job, check)
        while stepper.job.fault_kind:
            if stepper.job.fault_kind == Kind.NO_ROOM_TO_SAVE:
                _prepare_to_save(bank.pending, stepper.job.fault_row, size)
            stepper.mend(out)
            run_to_the_end(call, stepper.job, check)

    if count == 1:
        finish(parts[0])
        return
    resample = kernel(resampling.resample).bind(filters, parts[0][0].job)
    with ThreadPoolExecutor(count, "filter") as pool:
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
    engine: CompiledEngine, evidence: Evidence, checkpoint: Checkpoint, function: Any
) -> Any:
    needed = {
        bands: evidence.summarises,
        censoring: evidence.is_limit is not None,
        dropping: evidence.work_limits is not None,
    }
    without = tuple(unit for unit, is_needed in needed.items() if not is_needed)
    return engine.kernel((function, without), partial(load, function, without), checkpoint)


def _filters(
    engine: CompiledEngine, bank: Bank, evidence: Evidence, results: Results, checkpoint: Checkpoint
) -> Filters:
    def addresses(of: Callable[[str], int]) -> Any:
        laws = engine.problem.observed_distributions
        return engine.kernel(of, lambda: np.array([*map(of, laws)], np.int64), checkpoint)

    reset_filters(results)
    size, names = evidence.particles, len(evidence.names(engine.problem.options.recorded))
    bins = min(max(size, 2), _MOST_BINS)
    stops = evidence.stops
    return Filters(
        count=len(bank.states.clock) // size,
        particles=size,
        times=evidence.times,
        time_count=len(evidence.times),
        stops=stops,
        first_stops=np.append(0, stops.searchsorted(evidence.times[:-1], side="right")),
        observed=evidence.values,
        is_limit=np.array(() if evidence.is_limit is None else evidence.is_limit, np.int64),
        has_limits=evidence.is_limit is not None,
        observation_count=evidence.values.shape[1],
        densities=addresses(density_address),
        samplers=addresses(sampler_address) if names else np.zeros(0, np.int64),
        keys=filter_keys(bank.states.streams, evidence),
        name_count=names,
        terms=np.array([n for _, terms in evidence.totals for n in (*terms, NONE)], np.int64),
        total_count=len(evidence.totals),
        levels=evidence.levels,
        level_count=len(evidence.levels),
        values=np.empty((names, size)),
        weights=np.empty(size),
        offspring=np.empty(size, np.int64),
        bins=np.empty(bands.BIN_CELLS * bins),
        bin_count=bins,
        work_limits=np.array(
            () if evidence.work_limits is None else evidence.work_limits, np.int64
        ),
        is_dropped=np.zeros(size, np.int64),
        new_stays=bank.pending.new_stays,
        new_stay_count=len(bank.pending.new_stays),
        out=FilterOutputs(**results),
    )
