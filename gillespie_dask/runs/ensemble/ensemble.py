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
from gillespie_dask.runs.ensemble.continuous import warn_of_unchecked_invariants
from gillespie_dask.runs.ensemble.counters import warn_of_reset_counters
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
    """Many independent simulations of a model, which `Ensemble.run` computes.

    Each simulation is a replicate, and has an ID. The arguments and the seed decide the results, so
    it does not matter where they are computed. If the model has a calendar, a date can stand for
    any time.

    A value in `parameters` or `initial` can take any of these forms:

    - A number is the same in every replicate. A name with axes also takes an array or a DataArray
      along those axes, and a matrix takes a SciPy sparse array or a table of its entries.
    - A list or an array with one number for each replicate varies by replicate. So does a DataArray
      or a Series along `replicate`, which is matched by ID if it has that coordinate.
    - A DataArray along a posterior's `chain` and `draw` gives replicate i the draw i, modulo their
      number. A whole posterior can also stand as `parameters`.
    - A DataArray along dims of your own adds those dims to the results. Inputs share a dim by its
      name, and are matched by its labels.
    - `{"steps": {time: value}}`, or a DataArray along `time`, makes a parameter change at those
      times. With a calendar, so does a Series or a DataFrame that is indexed by dates, or a
      DataArray along `date`.
    - A table takes the keys that it has in a model, and varies in time if it has the key `time`.

    An input that varies becomes a coordinate of the results. If a result already has its name, the
    coordinate's name ends in an underscore.

    Args:
        model: The model to simulate.
        times: The output times, at which the state is recorded. They increase, and none is before
            `t_start`. The last is the horizon, where the simulation ends.
        replicates: A number n, for the IDs 0 to n - 1, or a list of distinct IDs below 2^64. It may
            be left out with `start` or a posterior, which then give one replicate for each state or
            draw. The method "mean_field" has one by default.
        seed: An integer, a NumPy `SeedSequence`, or a distinct `SeedSequence` for each replicate.
            By default a new seed is drawn, unless the run goes into a store that already has one.
        t_start: The time at which every replicate begins; by default 0.
        start: States to go on from, as `ds.gillespie.states()` returns them. Without `replicates`,
            each state goes on under its own ID. With them, replicate i takes state i, modulo the
            number of states.
        parameters: Values that replace the model's, by name, in any of the forms above. A
            definition can be given a value too, in place of its formula.
        initial: The initial counts of species and the initial values of variables, by name. They
            take the same forms, but cannot vary in time.
        sweep: A mapping from a parameter, a species or a variable to the values to try. Those are a
            list, or a dict by the names of scenarios. Each name adds a dim to the results, and
            every combination of values is simulated.
        record: The names to keep at each output time; by default the model's choice. They may be
            species, variables, definitions and parameters. A reaction or an event gives its number
            of firings, and an observation gives simulated reports.
        peaks: Species, variables or definitions whose maximum is kept, with the first time that it
            was reached. The methods "binomial" and "tau" see only the values at their steps.
        stop_when: A condition, such as "I == 0", that ends a replicate. Its later outputs are NaN.
        max_events: The number of reactions after which a replicate ends. Its later outputs are NaN.
            A delayed reaction counts when it completes.
        max_interval_events: A guard against a model that runs away. It is an error if there are
            more reactions than this between two output times, or more changes of a condition on
            time.
        method: The algorithm. "auto" chooses among the exact methods "direct", "rejection" and
            "nodes", or takes "hybrid" for a model with variables. "binomial", "tau" and
            "mean_field" are approximations for large populations. If `start` came from an
            approximate run, "auto" goes on with that run's method, and with its `dt`, its
            `tolerance` for "tau" or its `continuous`.
        dt: The length of a step. "binomial" needs it, and no other method takes it. Every output
            time must lie a whole number of steps from the start.
        tolerance: For "tau", the share by which a count may change in one leap; by default 0.03,
            and at most 0.5. For "hybrid" and "mean_field", the integrator's relative error in one
            step, from 1e-13 to 1e-3. Their defaults are 1e-6 and 1e-8.
        continuous: Species to treat as real numbers, which is approximate and uses the method
            "hybrid". A reaction that changes only these species becomes a smooth flow, and the
            others still fire. An empty list keeps all species whole, even if `start` or a posterior
            came from a run that did not.
        keep: "replicates" keeps every replicate. "summary" keeps only their statistics, which take
            no more room as the replicates grow in number.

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
        warn_of_unchecked_invariants(self._spec.model)
        self._is_summary = keep == "summary"
        self._kind: type[EnsembleJob] = SummaryJob if self._is_summary else EnsembleJob
        if self._is_summary:
            check_cells(self._spec)
        self._defaults = Defaults(seed=seed is None, method=method == "auto")
        self._banks: Banks | None = banks_for(self._spec, "auto")
        warn_of_reset_counters(self._spec, record)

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
