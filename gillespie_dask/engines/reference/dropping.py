"""Advances the particles of a filter within a limit on their work, and drops those that run away.

A particle's *work* is the most events that it has between two stops, or that are pending at one.
"""

import math

import numpy as np

from gillespie_dask.distributions.streams import mixed
from gillespie_dask.engines.reference.engine import ReferenceEngine, Sweeper
from gillespie_dask.engines.reference.paths import LivePaths
from gillespie_dask.problem.failures import runaways
from gillespie_dask.problem.failures.faults import Fault, Kind
from gillespie_dask.problem.results.outputs import RUNNING, TRUNCATED, Results, reset
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Checkpoint, Ints

_RAN_AWAY = np.iinfo(np.int64).max  # the work of a particle that did not reach the stop


def advance_within(
    engine: ReferenceEngine,
    bank: Bank,
    stop: float,
    limit: int,
    out: Results,
    checkpoint: Checkpoint,
) -> Ints:
    """Take the particles to the stop, and return their work."""
    work = np.zeros(len(bank.states.clock), np.int64)
    reset(out)
    # A fault cuts a sweep short for all, so those that it was no fault of set out again.
    while len(rows := np.flatnonzero((out["termination"] == RUNNING) & (work != _RAN_AWAY))):
        reset(out, rows)
        work[rows] = 0
        try:
            with np.errstate(all="ignore"):
                paths = LivePaths(engine.problem, bank, np.array([stop]), checkpoint)
                sweeper = engine.sweeper(paths, out, None)
                paths.state.keep(rows)
                _sweep_within(sweeper, limit, work, checkpoint)
        except Fault as fault:
            if not _is_runaway(fault):
                raise
            work[fault.row] = _RAN_AWAY
    bank.pending.new_stays[:] = 0
    # Their streams were not saved, and the copies that take their places must not repeat them.
    unsaved = out["termination"] == RUNNING
    for streams in (bank.states.streams, bank.states.draw_streams):
        streams[unsaved, :2] = mixed(streams[unsaved, :2])
    return work


def _sweep_within(sweeper: Sweeper, limit: int, work: Ints, checkpoint: Checkpoint) -> None:
    state = sweeper.state
    sweeper.most_firings = min(sweeper.most_firings, limit)
    sweeper.start()
    while sweeper.drop_finished():
        checkpoint()
        pending_before = sweeper.queues.sizes()
        sweeper.sweep()
        events = np.maximum(state.event_count - state.interval_start, state.crossings)
        is_running = state.status == RUNNING
        latest = np.where(is_running, events, pending_before)  # the last sweep saves the queue
        work[state.row] = np.maximum(work[state.row], latest)
        # A step may hold any number of firings, and is only judged at the stop.
        if not sweeper.options.in_steps:
            has_run_away = is_running & (np.maximum(events, sweeper.queues.sizes()) > limit)
            state.status[has_run_away] = TRUNCATED
            work[state.row[has_run_away]] = _RAN_AWAY


def _is_runaway(fault: Fault) -> bool:
    if runaways.KINDS_WITH_A_COUNT >> fault.kind & 1:
        return runaways.HUGE_VALUE <= fault.value < math.inf
    if fault.kind == Kind.COUNT:
        return bool(fault.counts.max() >= runaways.HUGE_COUNT)
    return bool(runaways.RUNAWAY_KINDS >> fault.kind & 1)
