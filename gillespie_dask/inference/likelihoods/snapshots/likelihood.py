"""`SnapshotsLikelihood`: snapshots as a `Likelihood`, which solves the master equation by row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates import time_text
from gillespie_dask.engines.contract import carry_on
from gillespie_dask.errors import TooLargeError
from gillespie_dask.inference.likelihoods.filters.variables import renamed_record
from gillespie_dask.inference.likelihoods.joint_limits import JointLimits
from gillespie_dask.inference.likelihoods.protocol import TERMS, Finding, Rows, Wording, Work
from gillespie_dask.inference.likelihoods.settable import Settable, refuse_columns
from gillespie_dask.inference.likelihoods.snapshots.spec import KIND, METHOD_TEXT, SnapshotsSpec
from gillespie_dask.inference.likelihoods.swarms import Passed, Swarm
from gillespie_dask.model.model import Model
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.projection.limits import OPERATIONS_PER_WORK, Budget, most_work
from gillespie_dask.runs.ensemble.job import Defaults, EnsembleJob
from gillespie_dask.runs.ensemble.records import seed_record, seed_text
from gillespie_dask.runs.ensemble.variables import make_schema
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.scheduling.job import Arrays, Batching, Computation, OtherJob, Outline
from gillespie_dask.scheduling.planning import check_memory
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import Checkpoint, Floats, Ints

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from gillespie_dask.inference.likelihoods.snapshots.scoring import Scorer

_STATES = "states_needed"  # the finding
_MOST_EXAMINED = 10  # rows


@dataclass(frozen=True)
class SnapshotsLikelihood:
    """Snapshots as a `Likelihood`, where the methods are described.

    It has no noise, so its seed serves only the estimator. A row's work is counted by a `Budget`.
    Under a limit on work, a row that passes it, or that needs too many states, is dropped.
    """

    kind: ClassVar[str] = KIND
    spec: SnapshotsSpec
    has_given_seed: bool = False
    gives_terms: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.spec, self.has_given_seed, self.gives_terms)

    @cached_property
    def scorer(self) -> "Scorer":
        """What works out the probabilities."""
        from gillespie_dask.inference.likelihoods.snapshots.scoring import Scorer  # imports Numba

        return Scorer(self.spec)

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.spec.paths.model,)

    @property
    def seed(self) -> np.random.SeedSequence | None:
        seed = self.spec.paths.seed
        return None if isinstance(seed, np.ndarray) else seed

    def with_seed(self, seed: np.random.SeedSequence) -> Self:
        return type(self)(self.spec._replace(paths=replace(self.spec.paths, seed=seed)), True)

    def check_tried(self, names: Sequence[str]) -> None:
        refuse_columns(names, self.spec.column_names)

    def can_run(self, values: Mapping[str, Floats]) -> NDArray[np.bool_]:
        names = tuple(values)
        if names not in self._joint_limits:
            paths = self.spec.with_inputs([], self.spec.conditions)
            self._joint_limits[names] = JointLimits(paths, names)
        return self._joint_limits[names](values)

    @cached_property
    def _joint_limits(self) -> dict[tuple[str, ...], JointLimits]:
        return {}

    def inputs_of(self, values: Mapping[str, Floats], row: int) -> list[Input]:
        """Return the inputs of one row of some values."""
        network = self.spec.paths.model.network
        return [Settable.named(network, name).input(tried[[row]]) for name, tried in values.items()]

    def job(self, rows: Rows, engine: str) -> Computation:
        is_allowed = self.can_run(rows.values) if rows.values else np.ones(len(rows.ids), bool)
        return _SnapshotsJob(self, rows, is_allowed)

    @property
    def work(self) -> Work:
        return Work(highest_limit=most_work(self.spec.max_states), needs_limit=True)

    @property
    def unit_labels(self) -> tuple[str, ...]:
        return ()

    def readers(self, name: str) -> Ints:
        raise NotImplementedError("only a likelihood that has units is asked for these")

    @property
    def term_counts(self) -> Floats:
        return self.spec.individuals.counts.astype(np.float64)

    def with_terms(self) -> Self:
        return self._with_terms

    @cached_property
    def _with_terms(self) -> Self:
        return replace(self, gives_terms=True)

    def terms_by_individual(self, rows: Rows) -> tuple[Floats, Floats]:
        individuals = self.spec.individuals
        size = 8 * len(rows.ids) * int(individuals.counts.sum())
        check_memory(3 * size, "the terms of the individuals", "select fewer draws")
        job = self.with_terms().job(rows, "auto")
        label = "likelihoods, computed again for their individuals"
        terms = compute_in_memory(job, None, None, None, None, label)[TERMS]
        order = individuals.common_order()
        places = order.repeat(individuals.counts[order])
        return terms[:, places], individuals.times[places]

    def plot_histograms(
        self, values: Any, names: Any, time: Any, draws: int, layout: Mapping[str, Any]
    ) -> "Figure":
        from gillespie_dask.inference.likelihoods.snapshots.overlays import plot_with_values

        return plot_with_values(self.scorer, values, names, time, draws, layout)

    def for_scouting(self) -> Self:
        return self

    @property
    def effort(self) -> int:
        return 0

    def walk(self, swarm: Swarm, engine: str, checkpoint: Checkpoint) -> Passed:
        raise NotImplementedError("only a likelihood that has noise is asked to walk")

    @property
    def findings(self) -> dict[str, Finding]:
        meaning = "the most states that the master equation needed, at typical values"
        return {_STATES: Finding(np.dtype(np.int64), {"long_name": meaning})}

    def examine(self, rows: Rows, engine: str, checkpoint: Checkpoint) -> dict[str, Any]:
        job = self.job(rows, engine)
        places = np.arange(len(rows.ids))[:_MOST_EXAMINED]
        out = job.empty(len(places))
        job.compute([places], out, checkpoint)
        return {_STATES: out["states"].max(initial=0)}

    def why_impossible(self, results: Arrays) -> tuple[str, str]:
        remedy = "Look at the data, let the observation give any count, as poisson(rna + 0.1) does"
        if np.isnan(results["failed_at"]).all():
            return "the master equation was too large to solve for any", "Raise max_states"
        latest = np.nanmax(results["failed_at"])
        if latest == self.spec.paths.t_start and not self.spec.is_stationary:
            remedy = "If the individuals differ from the start, begin in the stationary law"
        when = time_text(latest, self.spec.paths.model.network.calendar)
        return f"each gave an individual at {when}, or an earlier one, no probability", remedy

    @staticmethod
    def doubts(results: "xr.Dataset", dim: str) -> Iterator[str]:
        limit = int(results.attrs["max_states"])
        needed = int(results[_STATES].max()) if _STATES in results.variables else 0
        if 2 * needed > limit:
            yield (
                f"The answer may be cut off: its master equation needs {needed:,} states, and "
                f"values that need more than {limit:,} were left out. Raise max_states"
            )

    @staticmethod
    def wording(attrs: Mapping[Any, Any]) -> Wording:
        def beyond_limit(limit: int) -> str:
            unsettled = ", or did not settle" if attrs["is_stationary"] else ""
            return (
                f"the master equation needed over {int(attrs['max_states']):,} states or "
                f"{limit * OPERATIONS_PER_WORK:.2g} operations{unsettled}"
            )

        return Wording(METHOD_TEXT, beyond_limit=beyond_limit, limit_option="max_states")

    def card_rows(self, tried: Sequence[str]) -> dict[str, list[str]]:
        return {
            **self.spec.card(tried).rows,
            "seed": [seed_text(seed_record(self.spec.paths.seed))],
        }

    def attributes(self, record_name: str, made_with: Mapping[str, str]) -> dict[str, Any]:
        spec = self.spec
        schema = make_schema(spec.paths, Grid(spec.paths.sizes, spec.paths.sizes), made_with)
        attrs = renamed_record(schema.attrs, record_name)
        for name in ("coordinates", "stream", "method_revision"):
            attrs.pop(name, None)
        data_size = int((spec.individuals.counts @ ~np.isnan(spec.individuals.values)).sum())
        return attrs | {
            "method": "master_equation",
            "max_states": spec.max_states,
            "is_stationary": int(spec.is_stationary),
            "data_size": data_size,
        }

    def definition(self, engine: str) -> Definition:
        return self.spec.definition()

    @classmethod
    def stored(cls, in_store: Definition, models: Sequence[Model]) -> Self:
        if len(models) > 1:
            raise OtherJob(f"parts: 1 in the store, {len(models)} here")
        return cls(SnapshotsSpec.stored(in_store, models[0] if models else None), True)

    @staticmethod
    def outline(options: Mapping[str, Any]) -> Outline:
        return EnsembleJob.outline(options)._replace(method=METHOD_TEXT)

    def with_defaults_from(self, in_store: Self) -> Self:
        defaults = Defaults(seed=not self.has_given_seed)
        paths = defaults.taken_from(in_store.spec.paths, self.spec.paths)
        return replace(self, spec=self.spec._replace(paths=paths))

    def differences(self, in_store: Self) -> Iterator[str]:
        return in_store.spec.differences(self.with_defaults_from(in_store).spec)


@dataclass(frozen=True, eq=False)
class _SnapshotsJob:
    """Scores each row on its own. The methods are described in `Computation`."""

    batching: ClassVar[Batching] = Batching(largest_pilot=0)
    likelihood: SnapshotsLikelihood
    rows: Rows
    is_allowed: NDArray[np.bool_]  # by the limits that bind several names at once

    @property
    def sizes(self) -> tuple[int, ...]:
        return (len(self.rows.ids),)

    def empty(self, rows: int) -> Arrays:
        floats = {name: np.empty(rows) for name in ("log_likelihood", "failed_at")}
        if self.likelihood.gives_terms:
            floats[TERMS] = np.empty((rows, len(self.likelihood.term_counts)))
        return floats | {name: np.empty(rows, np.int64) for name in ("work", "dropped", "states")}

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        # An estimator measures a likelihood's noise by asking for one point many times.
        previous_key = None
        limits = self.rows.work_limits
        for place, row in enumerate(positions[-1].tolist()):
            limit = None if limits is None else int(limits[row])
            key = b"".join(tried[row].tobytes() for tried in self.rows.values.values())
            key += str(limit).encode()
            if key != previous_key:
                results = self._results(row, limit, checkpoint)
                previous_key = key
            for name, array in out.items():
                array[place] = results[name]

    def _results(self, row: int, limit: int | None, checkpoint: Checkpoint) -> dict[str, Any]:
        spec = self.likelihood.spec
        nothing = {"log_likelihood": -np.inf, "work": 0, "dropped": 0, "states": 0, TERMS: np.nan}
        if not self.is_allowed[row]:
            return nothing | {"failed_at": spec.paths.t_start}
        budget = Budget(spec.max_states, limit, checkpoint)
        try:
            score = self.likelihood.scorer.score(
                self.likelihood.inputs_of(self.rows.values, row), budget
            )
        except TooLargeError:
            if limit is None:
                raise
            return nothing | {"failed_at": np.nan, "dropped": 1}
        return score._asdict() | {"work": budget.work, "dropped": 0}

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        """Do nothing, since the rounds choose how to share out the rows."""

    def probe(self) -> Checkpoint:
        return carry_on
