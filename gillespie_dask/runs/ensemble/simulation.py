"""Computes any paths of an ensemble on one engine.

Paths are advanced together in a *bank*, which holds their states and their inputs.
"""

from functools import cached_property

import numpy as np

from gillespie_dask.distributions import sampling
from gillespie_dask.engines.choice import choose_engine, needs_writing_out
from gillespie_dask.engines.contract import Engine, carry_on
from gillespie_dask.engines.methods import engine_for
from gillespie_dask.problem.failures.faults import Fault
from gillespie_dask.problem.results.long_steps import (
    EXPOSURE,
    departure_bytes,
    empty_step_outputs,
    judge_steps,
    with_departure_sums,
)
from gillespie_dask.problem.results.outputs import (
    ABSORBED,
    ABSORBED_AT,
    KEPT,
    OUTPUTS,
    STOP_OUTPUTS,
    Log,
    Results,
    empty_results,
)
from gillespie_dask.problem.results.report_intervals import ReportIntervals, report_intervals
from gillespie_dask.problem.results.reports import Reports
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.start.banks import Banks, Positions
from gillespie_dask.problem.state.continuation import BLOCKS, Handover, Labels, fill_handover
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.problem.state.tallies import TallyPlan
from gillespie_dask.runs.ensemble.pending_memory import END_PENDING, PATHS, STATES, gather_pending
from gillespie_dask.typedefs import Checkpoint, Floats, Words

# The arrays of a `Handover` of each path's last state, where results include it.
END_STATE = tuple(f"end_{block}" for block in BLOCKS.values())
_SMALL_STATE_BYTES = 4096


def _keeps_states(spec: Spec) -> bool:
    """Return True if the results include each path's last state.

    States that have no fixed size, or would dwarf what is recorded, are recomputed if wanted.
    """
    network = spec.model.network
    outputs = empty_results(spec.options.recorded, len(spec.times), 1, KEPT).values()
    room = sum(array.nbytes for array in outputs) + _SMALL_STATE_BYTES
    if network.has_delays or 8 * network.numbering("species").count > room:
        return False
    return sum(array.nbytes for array in empty_end_states(spec.state_labels, (1,)).values()) <= room


def banks_for(spec: Spec, engine: str, known: Banks | None = None) -> Banks:
    """Return the maker of banks for an engine, reusing the `known` one if it suits."""
    is_flat = needs_writing_out(spec.model, spec.options, engine)
    suits = known is not None and known.problem.network.is_written_out == is_flat
    return known if known and suits else Banks(spec, is_written_out=is_flat)


def empty_arrays(spec: Spec, rows: int, *, with_states: bool) -> Results:
    """Return room for the results of `rows` paths, and for their last states if asked."""
    outputs = KEPT | STOP_OUTPUTS if spec.has_absorbed_at else KEPT
    arrays = empty_results(spec.options.recorded, len(spec.times), rows, outputs)
    arrays |= empty_step_outputs(spec, rows)
    if with_states:
        arrays |= empty_end_states(spec.state_labels, (rows,))
    return arrays


def kept_arrays(spec: Spec, rows: int) -> Results:
    """Return room for all that an ensemble keeps of `rows` paths."""
    key = spec.options, len(spec.times), spec.has_absorbed_at, spec.label_key
    without_rows = spec.model.network.remembered(
        "kept arrays", key, lambda: empty_arrays(spec, 0, with_states=_keeps_states(spec))
    )
    return {
        name: np.empty((rows, *array.shape[1:]), array.dtype)
        for name, array in without_rows.items()
    }


def empty_end_states(labels: Labels, shape: tuple[int, ...]) -> Results:
    """Return room among a job's results for states in this shape, less what they have pending."""
    return dict(zip(END_STATE, Handover.empty(labels, shape).blocks.values(), strict=True))


def end_handover(labels: Labels, results: Results) -> Handover:
    """Return the last states among some results, as a view of those arrays."""
    blocks = [results[name] for name in END_STATE]
    return Handover.of_blocks(labels, dict(zip(BLOCKS.values(), blocks, strict=True)))


class Simulation:
    """An ensemble's definition, prepared for one engine."""

    def __init__(self, spec: Spec, engine: str, banks: Banks | None = None) -> None:
        self.spec = spec
        self.engine_name = choose_engine(spec, engine)
        self.banks = banks_for(spec, self.engine_name, banks)

    @cached_property
    def engine(self) -> Engine:
        return engine_for(self.banks.problem, self.engine_name)

    @cached_property
    def bank_size(self) -> int:
        """The most paths that are advanced together."""
        working_bytes = self._empty_arguments(1).nbytes + departure_bytes(self.banks.problem)
        if plan := self._plan:
            working_bytes += plan.bytes_per_path(self.banks.problem.tallies.count)
            working_bytes += sum(array.nbytes for array in self._empty_at_halts(plan, 1).values())
        return self.engine.bank_size(self.banks.bytes_per_path + working_bytes)

    @cached_property
    def _reports(self) -> Reports:
        latest_starts = self._intervals.latest_starts
        draw_many = sampling.means if self.spec.options.reports_means else self.engine.draw_many
        return Reports(self.banks.problem, self.spec.times, latest_starts, draw_many)

    @cached_property
    def _intervals(self) -> ReportIntervals:
        return report_intervals(self.spec)

    @property
    def _plan(self) -> TallyPlan | None:
        return self._intervals.plan if self.spec.options.recorded.observation else None

    def _empty_at_halts(self, plan: TallyPlan, rows: int) -> Results:
        """Return the outputs that lie along time, with room for every halt."""
        outputs = {name: output for name, output in OUTPUTS.items() if "time" in output.dims}
        return empty_results(self.spec.options.recorded, len(plan.halts), rows, outputs)

    def _take_to_horizon(
        self, bank: Bank, out: Results, checkpoint: Checkpoint, log: Log | None
    ) -> None:
        """Take a bank through the output times, and any others at which a report begins."""
        plan = self._plan
        if plan is None:
            self.engine.advance(bank, self.spec.times, out, checkpoint, log)
            return
        rows = len(bank.states.clock)
        bank = bank._replace(tallies=plan.for_paths(rows, self.banks.problem.tallies.count))
        at_halts = self._empty_at_halts(plan, rows)
        self.engine.advance(bank, plan.halts, out | at_halts, checkpoint, log)
        for name, array in at_halts.items():
            out[name][:] = array[:, plan.outputs]

    def _empty_arguments(self, rows: int) -> Floats:
        shape = OUTPUTS["arguments"].shape(self.spec.options.recorded, len(self.spec.times))
        return np.empty((rows, *shape))

    def compute(
        self,
        positions: Positions,
        out: Results,
        checkpoint: Checkpoint = carry_on,
        *,
        log: Log | None = None,
        generator: np.random.Generator | None = None,
        streams_of: Words | None = None,
    ) -> None:
        """Take the paths at `positions` from their start to the horizon, and fill `out`.

        They must fit in one bank. `streams_of` gives IDs whose random streams they use instead.
        """
        checkpoint()
        holder = STATES if END_PENDING in out else PATHS
        with holder.guarding(self.banks.problem) as check_growth:
            draw_many = self.engine.draw_many
            bank = self.banks.bank(
                positions, streams_of, generator, draw_many, check_growth=check_growth
            )
            self._advance(bank, positions, out, checkpoint, log)

    def _advance(
        self,
        bank: Bank,
        positions: Positions,
        out: Results,
        checkpoint: Checkpoint,
        log: Log | None,
    ) -> None:
        """Advance a bank, and then derive the reports, the step findings and the last states."""
        spec = self.spec
        problem = self.banks.problem
        bank.pending.kept = END_PENDING in out
        if EXPOSURE in out:
            bank = with_departure_sums(bank)
        if log is not None:
            log.first_time = bank.states.clock[0]
            log.first_counts = bank.states.counts[0].copy()

        def describe(row: int) -> str:
            return spec.describe(tuple(int(place[row]) for place in positions))

        starts = bank.states.clock.copy()
        streams = bank.states.streams.copy()
        arguments = self._empty_arguments(len(starts))
        outputs = {"arguments": arguments, ABSORBED_AT: np.empty(len(starts))} | out
        try:
            self._take_to_horizon(bank, outputs, checkpoint, log)
        except Fault as fault:
            raise fault.explain(problem, describe(fault.row), spec.model.hints) from None
        if ABSORBED_AT in out:  # engines write it only for the paths that they stop
            np.copyto(out[ABSORBED_AT], out["end_time"], where=out["termination"] == ABSORBED)
        if bank.departures is not None:
            judge_steps(spec, problem, bank, out)
        if arguments.size:
            self._reports.draw(arguments, streams, starts, out["reports"])
            self._reports.check(arguments, out["reports"], (starts, bank.states.clock), describe)
        if END_STATE[0] in out:
            fill_handover(problem, bank, end_handover(spec.state_labels, out))
        if END_PENDING in out:
            gather_pending(problem, bank.pending, np.arange(len(starts)), out)
