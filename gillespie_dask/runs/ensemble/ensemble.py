"""`Ensemble`: what to compute. Its `run` takes where and how."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gillespie_dask.arguments import Ids
from gillespie_dask.dates import When
from gillespie_dask.errors import InputError, brief, suggest
from gillespie_dask.model.display import Card
from gillespie_dask.model.model import Model, as_declared
from gillespie_dask.problem.options import MAX_INTERVAL_EVENTS
from gillespie_dask.problem.start.banks import Banks
from gillespie_dask.reducers.summaries import replicates_in
from gillespie_dask.runs.ensemble.checking import make_spec
from gillespie_dask.runs.ensemble.display import ensemble_card
from gillespie_dask.runs.ensemble.fates import ENDS
from gillespie_dask.runs.ensemble.job import Defaults, EnsembleJob
from gillespie_dask.runs.ensemble.simulation import banks_for
from gillespie_dask.runs.ensemble.summary_job import SummaryJob, check_cells
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.runs.runnable import Runnable
from gillespie_dask.scheduling.progress import tell
from gillespie_dask.scheduling.reducing import reduce_in_memory
from gillespie_dask.typedefs import Floats

if TYPE_CHECKING:
    import xarray as xr

SeedLike: TypeAlias = int | np.random.SeedSequence | Sequence[np.random.SeedSequence] | None
KEEPS = ("replicates", "summary")


class Ensemble(Runnable[EnsembleJob]):
    """Replicates of a model: a pure function of these arguments.

    If the model has a calendar, a date can stand for any time, and a Series along dates is steps.

    Args:
        model: the model to simulate.
        times: increasing output times at or after `t_start`; the last is the horizon.
        replicates: n for the IDs 0 to n - 1, or distinct IDs from 0 to 2^64 - 1.
            The mean field has one by default.
        seed: an integer, a SeedSequence, or one SeedSequence for each replicate. None draws one,
            or takes that of the store which is run into.
        t_start: the time at which every replicate begins; by default 0.
        start: the `ds.gillespie.states()` of an earlier run, to go on from. Without `replicates`
            each goes on under its own ID; with them, replicate i takes state i modulo their number.
        parameters: name -> a number, a value for each replicate, `{"steps": {time: value}}`, or a
            DataArray along "replicate", "time" (steps), the name's axes or dims of your own.
            A definition can be set too, in place of its formula. With a posterior, or its
            variables, replicate i takes draw i modulo their number; by default each has one.
        initial: the same for initial counts, and the initial values of variables.
        sweep: name -> values; each parameter, species or variable makes a new dim.
        record: species, variables, reactions (their firings), definitions, parameters and
            observations (simulated reports); by default the model's choice.
        peaks: species, variables or definitions whose maximum, and its first time, are kept.
            Under "binomial" and "tau" they are at the steps' resolution.
        stop_when: a condition that ends a replicate; its later samples are NaN.
        max_events: ends a replicate after this many reactions; its later samples are NaN.
        max_interval_events: more reactions than this between two output times is an error.
        method: "auto" chooses among the exact "direct", "rejection" and "nodes", or "hybrid" for
            a model with variables. For large populations there are the approximate "binomial",
            "tau" and "mean_field". From a `start` that an approximate run led to, "auto" goes on
            with its method, and with its `dt`, its tau's `tolerance` or its `continuous`.
        dt: the length of a step, for "binomial". Every time must lie a whole number from the start.
        tolerance: for "tau", the share by which a count may change in a leap; by default 0.03.
            For "hybrid" and "mean_field", the integrator's relative error in a step.
        continuous: species to take as real numbers, which is approximate. A reaction that changes
            only them flows, and the others still fire. The method is then "hybrid". An empty list
            keeps all species whole, whatever the states of `start` came from.
        keep: "replicates", or "summary" for only their statistics, in room that does not grow.

    Example:
        >>> model = gd.Model(species={"A": 5}, reactions={"decay": "A -> 0 @ 0.5 * A"})
        >>> results = gd.Ensemble(model, times=[0, 100], replicates=3, seed=1).run()
        >>> results["counts"].sel(species="A").values.tolist()
        [[5, 0], [5, 0], [5, 0]]
    """

    def __init__(
        self,
        model: Model,
        *,
        times: ArrayLike | Iterable[When],
        replicates: int | Iterable[int] | None = None,
        seed: SeedLike = None,
        t_start: When | None = None,
        start: "xr.Dataset | None" = None,
        parameters: Mapping[str, Any] | None = None,
        initial: Mapping[str, Any] | None = None,
        sweep: Mapping[str, Any] | None = None,
        record: Iterable[str] | None = None,
        peaks: Iterable[str] | None = None,
        stop_when: str | None = None,
        max_events: int | None = None,
        max_interval_events: int = MAX_INTERVAL_EVENTS,
        method: str = "auto",
        dt: float | None = None,
        tolerance: float | None = None,
        continuous: Iterable[str] | None = None,
        keep: str = "replicates",
    ) -> None:
        if not isinstance(keep, str) or keep not in KEEPS:
            raise InputError(f"unknown keep {brief(keep)}{suggest(keep, KEEPS)}")
        self._spec = make_spec(
            model,
            times=times,
            replicates=replicates,
            seed=seed,
            t_start=t_start,
            start=start,
            parameters=parameters,
            initial=initial,
            sweep=sweep,
            record=record,
            peaks=peaks,
            stop_when=stop_when,
            max_events=max_events,
            max_interval_events=max_interval_events,
            method=method,
            dt=dt,
            tolerance=tolerance,
            continuous=continuous,
        )
        self._is_summary = keep == "summary"
        self._kind: type[EnsembleJob] = SummaryJob if self._is_summary else EnsembleJob
        if self._is_summary:
            check_cells(self._spec)
        self._defaults = Defaults(seed=seed is None, method=method == "auto")
        self._banks: Banks | None = banks_for(self._spec, "auto")

    @property
    def model(self) -> Model:
        """The model that is simulated."""
        return as_declared(self._spec.model)

    @property
    def times(self) -> Floats:
        """A copy of the output times."""
        return self._spec.times.copy()

    @property
    def replicates(self) -> Ids:
        """The IDs of the replicates."""
        ids = self._spec.ids
        return ids if isinstance(ids, range) else ids.copy()

    @property
    def seed(self) -> np.random.SeedSequence | None:
        """The root seed: given, drawn, or taken from a store. None if each replicate has one."""
        return None if isinstance(self._spec.seed, np.ndarray) else self._spec.seed

    @property
    def method(self) -> str:
        """The name of the method, with "auto" resolved."""
        return self._spec.options.method

    def _card(self) -> Card:
        return ensemble_card(self._spec, self._is_summary)

    def _job(self, engine: str) -> EnsembleJob:
        return self._kind(self._spec, engine, self._banks, self._defaults)

    def _in_memory(
        self,
        job: EnsembleJob,
        client: Any,
        workers: int | None,
        shard_size: int | None,
        progress: bool | None,
    ) -> "xr.Dataset":
        if isinstance(job, SummaryJob):
            return job.dataset(reduce_in_memory(job, client, workers, shard_size, progress))
        return job.dataset(compute_in_memory(job, client, workers, shard_size, progress))

    def _keep_defaults_of(self, stored: EnsembleJob) -> None:
        settled = self._defaults.taken_from(stored.spec, self._spec)
        if settled is not self._spec:
            self._spec = settled
            self._banks = None

    def _known_model(self) -> Model:
        return self.model

    def _is_answered_by(self, stored: "xr.Dataset") -> bool:
        asked = len(self._spec.ids)
        summarised = replicates_in(stored[ENDS].to_numpy()) if self._is_summary else asked
        if summarised != asked:
            tell(
                f"The store holds a summary of {summarised:,} replicates, which cannot be taken "
                f"apart, so the first {asked:,} are computed in memory."
            )
        return summarised == asked
