"""What an engine is given to filter, and the table of a filter's results."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.problem.options import Recorded
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.results.outputs import Output, Results
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.problem.state.tallies import TallyPlan, plan_tallies
from gillespie_dask.problem.state.walks import Walk
from gillespie_dask.typedefs import Floats, Ints

QUANTILES = np.array([0.025, 0.25, 0.5, 0.75, 0.975])

FILTER_OUTPUTS = {
    "log_likelihood": Output(np.float64, (), "its exponential is an unbiased estimate", 0),
    "failed_at": Output(np.float64, (), "when no particle could explain the data", np.nan),
    "log_likelihood_terms": Output(np.float64, ("time",), "given the earlier data", np.nan),
    "effective_sample_size": Output(np.float64, ("time",), "of the weighted particles", np.nan),
    "filtered_mean": Output(np.float64, ("time", "name"), "given the data so far", np.nan),
    "filtered_quantiles": Output(
        np.float64, ("time", "name", "quantile"), "given the data so far", np.nan
    ),
}
_OF_REPORTS = ("time", "observation")
# Filters that predict give these too.
PREDICTION_OUTPUTS = {
    "predicted_mean": Output(np.float64, _OF_REPORTS, "given the earlier data", np.nan),
    "predicted_quantiles": Output(
        np.float64, (*_OF_REPORTS, "quantile"), "given the earlier data", np.nan
    ),
    "pit_lower": Output(np.float64, _OF_REPORTS, "chance of a report below the datum", np.nan),
    "pit_upper": Output(np.float64, _OF_REPORTS, "chance of a report not above it", np.nan),
}
# Filters with a limit on their particles' work give these too.
WORK_OUTPUTS = {
    "work": Output(np.int64, (), "the most of any particle that was resampled", 0),
    "dropped": Output(np.int64, (), "particles that passed the limit or overflowed", 0),
}
BLOCK_LOG_LIKELIHOOD = "block_log_likelihood"
BLOCK_TERMS = "block_log_likelihood_terms"
BLOCK_SIZE = "block_effective_sample_size"
# Filters that resample the labels of some axes apart give these too, with those axes last.
BLOCK_OUTPUTS = {
    BLOCK_LOG_LIKELIHOOD: Output(np.float64, (), "of the data of each label", 0),
    BLOCK_TERMS: Output(np.float64, ("time",), "of each label, given the earlier data", np.nan),
    BLOCK_SIZE: Output(np.float64, ("time",), "of the weighted particles of each label", np.nan),
}
_ALL_OUTPUTS = FILTER_OUTPUTS | PREDICTION_OUTPUTS | WORK_OUTPUTS | BLOCK_OUTPUTS


class Weighed(NamedTuple):
    """The particles of one filter at one time, as an engine hands them to a `Resampler`."""

    step: int
    log_weights: Floats  # (block, particle)
    values: Floats  # (name, particle); NaN for one that was dropped
    work: Ints  # of each particle
    dropped: int


class Resampler(Protocol):
    """Resamples a filter and writes its results, in place of the engine; see engines/blocks.py."""

    block_count: int
    observation_blocks: Ints  # the block that each recorded observation weighs

    def __call__(self, bank: Bank, weighed: Weighed) -> bool:
        """Resample the bank's particles, and return False if none could explain the data."""


class Resampling(NamedTuple):
    """What a filter shows its watcher at one time. The arrays hold only until the watcher returns.

    A *unit* here is a block of the state that is resampled on its own. In each, a particle with
    offspring stays in its place, and the further copies fill the other places in order.
    """

    step: int
    values: Floats  # (name, particle) before the copies were made; NaN for one that was dropped
    offspring: Ints | None  # (unit, particle), or None if no particle could explain the data
    units: Ints  # the unit of each name, or -1 if it reads several


class FilterData(NamedTuple):
    """The data as filters take it. A bank holds the particles of one filter after another."""

    times: Floats
    values: Floats  # (time, recorded observation), NaN where it was not observed
    particles: int
    summarises: bool  # whether the recorded names get filtered means and quantiles
    levels: Floats = QUANTILES
    predicts: bool = False  # whether, if it summarises, the observations get predictions too
    # Sums within each particle, which are summarised too: a name, and places among those recorded.
    totals: tuple[tuple[str, Ints], ...] = ()
    # Like `values`, as in state/tallies.py. None if every interval begins at the previous time.
    begins: Floats | None = None
    # The times between those of the data at which an interval begins.
    other_halts: Floats = np.zeros(0)
    # Like `values`: whether the count is only known to be less than that. None if none is.
    is_limit: NDArray[np.bool_] | None = None
    # For each filter, the events between two halts beyond which a particle gets no weight, as does
    # one that overflows. If None, either is an error, and the limit is `max_interval_events`.
    work_limits: Ints | None = None
    # It is called at each time. The bank must then hold only one filter, which `summarises`.
    watcher: Callable[[Resampling], None] | None = None
    walk: Walk | None = None  # of the parameters. The bank must then hold only one filter.
    resampler: Resampler | None = None  # and so it must with this
    # Whether nothing is random but the reports, so that all the particles have the same path.
    are_alike: bool = False

    @property
    def advanced(self) -> int:
        """How many of a filter's particles an engine must advance; one may stand for all."""
        return 1 if self.are_alike and not self.resampler else self.particles

    def with_limits(self, work_limits: Ints | None) -> Self:
        """Return the same data for filters with these limits on their particles' work."""
        return self if work_limits is self.work_limits else self._replace(work_limits=work_limits)

    def for_filters(self, places: Ints) -> Self:
        """Return the data for the filters at these places along the replicates."""
        if self.work_limits is None:
            return self
        return self._replace(work_limits=self.work_limits[places])

    @property
    def halts(self) -> Floats:
        """The times at which the particles halt: those of the data, and `other_halts`."""
        return np.union1d(self.times, self.other_halts) if len(self.other_halts) else self.times

    @property
    def block_count(self) -> int:
        """The number of parts of the state that are weighed and resampled on their own."""
        return self.resampler.block_count if self.resampler else 1

    @property
    def observation_blocks(self) -> Ints:
        """The block that each recorded observation weighs."""
        if self.resampler:
            return self.resampler.observation_blocks
        return np.zeros(self.values.shape[1], np.int64)

    @property
    def exact_values(self) -> Floats:
        """Return the values, with NaN for those that are only limits."""
        if self.is_limit is None:
            return self.values
        return np.where(self.is_limit, np.nan, self.values)

    def tally_plan(self) -> TallyPlan | None:
        """Return the plan for the firings. A likelihood alone needs no report without a value."""
        if self.begins is None:
            return None
        is_needed = self.summarises | ~np.isnan(self.values)
        begins = np.where(is_needed, self.begins, self.times[:, None])
        return plan_tallies(self.halts, self.times, begins)

    def with_room_for_tallies(self, bank: Bank, problem: Problem) -> Bank:
        """Return the same particles, with room for the firings that the observations need."""
        plan = self.tally_plan()
        if plan is None:
            return bank
        return bank._replace(tallies=plan.for_paths(len(bank.states.clock), problem.tallies.count))

    def names(self, recorded: Recorded) -> tuple[str, ...]:
        """Return the names that get filtered means and quantiles."""
        return (*recorded.over_time, *dict(self.totals)) if self.summarises else ()

    def empty(self, recorded: Recorded, filters: int) -> Results:
        """Return unfilled arrays for the results of so many filters."""
        sizes = {"time": len(self.times), "name": len(self.names(recorded))}
        sizes |= {"quantile": len(self.levels), "observation": len(recorded.observation)}
        outputs = FILTER_OUTPUTS if self.work_limits is None else FILTER_OUTPUTS | WORK_OUTPUTS
        if self.predicts:
            outputs = outputs | PREDICTION_OUTPUTS
        return {
            name: np.empty((filters, *(sizes[dim] for dim in output.dims)), output.dtype)
            for name, output in outputs.items()
        }


def reset_filters(results: Results) -> None:
    """Give the results the initial values that an engine expects to find."""
    for name, output in _ALL_OUTPUTS.items():
        if name in results:
            results[name][:] = output.initial
