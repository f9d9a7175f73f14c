"""Advances the particles of a filter within a limit on their work, and drops those that run away.

A particle's *work* is the most events that it has between two halts, or that are pending at one.
"""

import math

import numpy as np

from gillespie_dask.distributions.streams import mixed
from gillespie_dask.engines.reference.engine import Loop, ReferenceEngine
from gillespie_dask.engines.reference.paths import LivePaths
from gillespie_dask.problem.failures import runaways
from gillespie_dask.problem.failures.faults import Fault, Kind
from gillespie_dask.problem.results.outputs import RUNNING, TRUNCATED, Results, reset
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint, Ints

_RAN_AWAY = np.iinfo(np.int64).max  # the work of a particle that did not reach the halt


def advance_within(
    engine: ReferenceEngine,
    bank: Bank,
    halt: float,
    limit: int,
    out: Results,
    checkpoint: Checkpoint,
) -> Ints:
    """Take the particles to the halt, and return their work."""
    work = np.zeros(len(bank.states.clock), np.int64)
    reset(out)
    # A fault in one particle interrupts all, so the others that had not arrived set out again.
    while True:
        rows = np.flatnonzero((out["termination"] == RUNNING) & (work != _RAN_AWAY))
        if not len(rows):
            break
        reset(out, rows)
        work[rows] = 0
        try:
            with np.errstate(all="ignore"):
                paths = LivePaths(engine.problem, bank, np.array([halt]), checkpoint)
                loop = engine.new_loop(paths, out, None)
                paths.state.keep(rows)
                _iterate_within(loop, limit, work, checkpoint)
        except Fault as fault:
            if not _is_runaway(fault):
                raise
            work[fault.row] = _RAN_AWAY
    bank.pending.new_stays[:] = 0
    # A runaway's streams were not saved, and the copy that takes its place must not repeat them.
    unsaved = out["termination"] == RUNNING
    for streams in (bank.states.streams, bank.states.draw_streams):
        streams[unsaved, :2] = mixed(streams[unsaved, :2])
    return work


def _iterate_within(loop: Loop, limit: int, work: Ints, checkpoint: Checkpoint) -> None:
    """Run the loop, keep `work` up to date, and end each particle that passes the limit."""
    state = loop.state
    loop.most_firings = min(loop.most_firings, limit)
    loop.start()
    while loop.drop_finished():
        checkpoint()
        pending_before = loop.queues.sizes()
        loop.iterate()
        events = np.maximum(state.event_count - state.interval_start, state.crossings)
        is_running = state.status == RUNNING
        latest = np.where(is_running, events, pending_before)  # ending saves the queue
        work[state.row] = np.maximum(work[state.row], latest)
        # A step may hold any number of firings, and is only judged at the halt.
        if not loop.options.in_steps:
            has_run_away = is_running & (np.maximum(events, loop.queues.sizes()) > limit)
            state.status[has_run_away] = TRUNCATED
            work[state.row[has_run_away]] = _RAN_AWAY


def _is_runaway(fault: Fault) -> bool:
    """Return True if a fault comes from growth without bound, and not from a bad model."""
    if runaways.KINDS_WITH_A_COUNT >> fault.kind & 1:
        return runaways.HUGE_VALUE <= fault.value < math.inf
    if fault.kind == Kind.FLOW:
        return abs(fault.value) == math.inf
    if fault.kind == Kind.COUNT:
        return bool(fault.counts.max() >= runaways.HUGE_COUNT)
    return bool(runaways.RUNAWAY_KINDS >> fault.kind & 1)
