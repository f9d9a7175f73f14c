"""`FilterLikelihood`: a particle filter as a `Likelihood`, which runs one filter for each row."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates import time_text
from gillespie_dask.inference.likelihoods.filters.blocks import block_labels
from gillespie_dask.inference.likelihoods.filters.job import FilterJob, SuccessiveJobs
from gillespie_dask.inference.likelihoods.filters.spec import NOISE, RESET_COUNTER, FilterSpec
from gillespie_dask.inference.likelihoods.filters.variables import renamed_record
from gillespie_dask.inference.likelihoods.filters.walking import Walker
from gillespie_dask.inference.likelihoods.joint_limits import JointLimits, SomeRows
from gillespie_dask.inference.likelihoods.protocol import (
    UNIT_LOG_LIKELIHOOD,
    Finding,
    Rows,
    Wording,
    Work,
)
from gillespie_dask.inference.likelihoods.settable import Settable, tried_text
from gillespie_dask.inference.likelihoods.swarms import Passed, Swarm
from gillespie_dask.model.display import Card, counted
from gillespie_dask.model.model import Model
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.options import MAX_INTERVAL_EVENTS, method_text
from gillespie_dask.problem.results.filtering import WORK_OUTPUTS
from gillespie_dask.problem.results.long_steps import EXPOSURE, SPECIES, empty_step_outputs
from gillespie_dask.problem.rules import MOST_IN_STEPS
from gillespie_dask.runs.ensemble.display import ensemble_card
from gillespie_dask.runs.ensemble.job import Defaults
from gillespie_dask.runs.ensemble.simulation import banks_for
from gillespie_dask.runs.ensemble.variables import make_schema
from gillespie_dask.runs.long_steps import DOUBTED_SHARE, long_step_doubts, step_attributes
from gillespie_dask.scheduling.job import Arrays, Computation, OtherJob, Outline
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import REPLICATE, Checkpoint, Floats, Ints, Words

if TYPE_CHECKING:
    import xarray as xr

# The default limit where all the work is an integrator's steps. Equations that need more between
# two times have all but stalled, and an estimator would meet them thousands of times.
_MOST_STEPS = 100_000


@dataclass(frozen=True)
class FilterLikelihood:
    """A particle filter as a `Likelihood`, where the methods are described.

    A row's ID is its filter's replicate, and a particle's work is its events between two times. A
    particle that passes the limit on work, or that overflows, is dropped: it gets no weight.
    """

    kind: ClassVar[str] = "filter"
    spec: FilterSpec  # of one filter, which records nothing but what weighs its particles
    defaults: Defaults

    @classmethod
    def of(cls, filters: FilterSpec, defaults: Defaults) -> Self:
        """Return the likelihood of filters that have one value for each input."""
        return cls(filters.for_likelihood().with_inputs(range(1), []), defaults)

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.spec.paths.model,)

    @property
    def seed(self) -> np.random.SeedSequence | None:
        seed = self.spec.paths.seed
        return None if isinstance(seed, np.ndarray) else seed

    @property
    def has_given_seed(self) -> bool:
        return not self.defaults.seed

    def with_seed(self, seed: np.random.SeedSequence) -> Self:
        spec = self.spec._replace(paths=replace(self.spec.paths, seed=seed))
        return type(self)(spec, self.defaults._replace(seed=False))

    def check_tried(self, names: Sequence[str]) -> None:
        self.spec.check_tried(names)

    def filters_at(self, rows: Rows) -> FilterSpec:
        ids = rows.ids.astype(np.uint64)
        filters = self.spec.with_inputs(ids, self._inputs(rows), rows.work_limits)
        return filters._replace(unit_ids=_unit_ids(rows))

    def can_run(self, values: Mapping[str, Floats]) -> NDArray[np.bool_]:
        names = tuple(values)
        if names not in self._joint_limits:
            self._joint_limits[names] = JointLimits(self.spec.paths, names)
        return self._joint_limits[names](values)

    @cached_property
    def _joint_limits(self) -> dict[tuple[str, ...], JointLimits]:
        return {}

    def job(self, rows: Rows, engine: str) -> Computation:
        if not rows.values or (is_allowed := self.can_run(rows.values)).all():
            return self._job(rows, engine)
        # With no row to run, a job is still needed for the names and shapes of its arrays.
        allowed = rows.at(is_allowed) if is_allowed.any() else rows.at([0])._replace(values={})
        return SomeRows(self._job(allowed, engine), is_allowed, self.spec.paths.t_start)

    def _job(self, rows: Rows, engine: str) -> FilterJob:
        ids = rows.ids.astype(np.uint64)
        return self._jobs.job(ids, self._inputs(rows), engine, rows.work_limits, _unit_ids(rows))

    @cached_property
    def unit_labels(self) -> tuple[str, ...]:
        if not self.spec.is_panel:
            return ()
        return (*block_labels(self.spec.paths.model.network.axes.labels, self.spec.units.axes), "")

    def readers(self, name: str) -> Ints:
        return self.spec.units.readers(self.spec.paths.model.network.axes.elements(name))

    def _inputs(self, rows: Rows) -> list[Input]:
        network = self.spec.paths.model.network
        return [Settable.named(network, name).input(tried) for name, tried in rows.values.items()]

    @cached_property
    def _jobs(self) -> SuccessiveJobs:
        return SuccessiveJobs(self.spec, LikelihoodFilters)

    @cached_property
    def work(self) -> Work:
        paths = self.spec.paths
        options = paths.options
        needs_limit = True
        if options.in_steps:  # a plain step costs the same however many fire in it
            problem = banks_for(paths, "auto").problem
            needs_limit = bool(problem.has_queue or problem.values)
        limit = MOST_IN_STEPS if options.in_steps else options.limits.max_interval_events
        if not self.effort and limit == MAX_INTERVAL_EVENTS:
            limit = _MOST_STEPS
        return Work(
            highest_limit=limit,
            needs_limit=needs_limit,
            repeats=self.spec.filter_data.particles
            * (self.spec.units.rest if self.spec.is_panel else 1),
            takes_memory=paths.model.network.has_delays,
        )

    def for_scouting(self) -> Self:
        one_particle = self.spec.filter_data._replace(particles=1)
        return replace(self, spec=self.spec._replace(filter_data=one_particle))

    @property
    def effort(self) -> int:
        filter_data = self.spec.filter_data
        return 0 if filter_data.are_alike else filter_data.particles

    def walk(self, swarm: Swarm, engine: str, checkpoint: Checkpoint) -> Passed:
        return self._walker.walk(swarm, engine, checkpoint)

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self.spec)

    @property
    def findings(self) -> dict[str, Finding]:
        paths = self.spec.paths
        return {
            name: Finding(empty.dtype, step_attributes(name, paths))
            for name, empty in empty_step_outputs(paths, 0).items()
        }

    def examine(self, rows: Rows, engine: str, checkpoint: Checkpoint) -> dict[str, Any]:
        """Report whether the binomial step is too long for these rows.

        If it is too long in enough of them, return the findings of the median one among those.
        """
        count = len(rows.ids)
        out = empty_step_outputs(self.spec.paths, count)
        if not out:
            return {}
        FilterJob(self.filters_at(rows), engine).compute([np.arange(count)], out, checkpoint)

        too_long = np.flatnonzero(out[SPECIES] >= 0)
        if len(too_long) < DOUBTED_SHARE * count:
            return {EXPOSURE: 0.0, SPECIES: -1}
        median = too_long[out[EXPOSURE][too_long].argsort()[len(too_long) // 2]]
        return {name: array[median] for name, array in out.items()}

    def why_impossible(self, results: Arrays) -> tuple[str, str]:
        when = time_text(results["failed_at"].max(), self.spec.paths.model.network.calendar)
        remedy = (
            "Look at the data there, let the observation give any count, as poisson(rho * I + 0.1) "
            "does"
        )
        if self.effort:
            remedy += ", use more particles"
        if counter := self.spec.counter_attributes.get(RESET_COUNTER):
            remedy = f"{counter}. If that is not the cause, look at the data there"
        return f"no filter got past {when}", remedy

    @staticmethod
    def doubts(results: "xr.Dataset", dim: str) -> Iterator[str]:
        if RESET_COUNTER in results.attrs:
            yield results.attrs[RESET_COUNTER]
        yield from long_step_doubts(results, dim)

    @staticmethod
    def wording(attrs: Mapping[Any, Any]) -> Wording:
        if NOISE in attrs:
            return Wording(
                method=method_text(attrs),
                beyond_limit="paths blew up, faded or passed {:,} steps between two times".format,
                limit_option="max_interval_events",
            )
        particles = attrs["particles"]
        return Wording(
            method=f"{method_text(attrs)}, {counted(particles, 'particle')}",
            effort="particles",
            times_the_effort=lambda times: f"{times * particles:,} particles",
            beyond_limit="paths overflowed or passed {:,} events between two times".format,
            limit_option="max_interval_events",
        )

    def card_rows(self, tried: Sequence[str]) -> dict[str, list[str]]:
        # Only the inputs that stay fixed are the same for every row.
        network = self.spec.paths.model.network
        values = {name: np.zeros((1, Settable.named(network, name).size)) for name in tried}
        filters = self.filters_at(Rows(values, np.zeros(1, np.int64)))
        inputs = filters.paths.inputs
        fixed = inputs._replace(
            items=tuple(item for item in inputs.items if REPLICATE not in item.dims)
        )
        card = filter_card(filters._replace(paths=replace(filters.paths, inputs=fixed)))
        return {**card.rows, "record": []}

    def attributes(self, record_name: str, made_with: Mapping[str, str]) -> dict[str, Any]:
        paths = self.spec.paths
        schema = make_schema(paths, Grid(paths.sizes, paths.sizes), made_with)
        attrs = renamed_record(schema.attrs, record_name)
        attrs.pop("coordinates", None)
        attrs["data_size"] = int(np.isfinite(self.spec.filter_data.values).sum())
        attrs["data_begins"], attrs["data_ends"] = self.spec.filter_data.times[[0, -1]].tolist()
        return attrs | self.spec.filter_options | self.spec.counter_attributes

    def definition(self, engine: str) -> Definition:
        return self.spec.definition(engine)

    @classmethod
    def stored(cls, in_store: Definition, models: Sequence[Model]) -> Self:
        if len(models) > 1:
            raise OtherJob(f"parts: 1 in the store, {len(models)} here")
        return cls.of(FilterSpec.stored(in_store, models[0] if models else None), Defaults())

    @staticmethod
    def outline(options: Mapping[str, Any]) -> Outline:
        return FilterJob.outline(options)

    def with_defaults_from(self, in_store: Self) -> Self:
        return replace(self, spec=self.spec.with_defaults_from(in_store.spec, self.defaults))

    def differences(self, in_store: Self) -> Iterator[str]:
        return in_store.spec.differences(self.spec.settled_by(in_store.spec, self.defaults))


class LikelihoodFilters(FilterJob):
    """Filters that give only likelihoods, and whose errors name the values that were tried."""

    def empty(self, rows: int) -> Arrays:
        arrays = {name: np.empty(rows) for name in ("log_likelihood", "failed_at")}
        if self.spec.is_panel:
            arrays[UNIT_LOG_LIKELIHOOD] = np.empty((rows, self.spec.units.rest + 1))
        return arrays | {name: np.zeros(rows, np.int64) for name in WORK_OUTPUTS}

    def describe(self, position: tuple[int, ...]) -> str:
        tried = [item for item in self.spec.paths.inputs.items if REPLICATE in item.dims]
        return f"the filter with {tried_text(tried, position[-1])}" if tried else "the filter"


def _unit_ids(rows: Rows) -> Words | None:
    return None if rows.unit_ids is None else rows.unit_ids.astype(np.uint64)


def filter_card(spec: FilterSpec) -> Card:
    """Return the title and the lines with which filters are printed."""
    title, rows = ensemble_card(spec.paths)
    particles = "1, since nothing is random"
    if not spec.filter_data.are_alike:
        particles = f"{spec.filter_data.particles:,}"
    first = {"particles": [particles], "data": spec.data_lines()}
    shared = {label: lines for label, lines in rows.items() if label != "results"}
    options = spec.paths.options
    filter_options = spec.filter_options
    shared["method"] = [
        method_text({"method": options.method} | options.accuracy.given | filter_options)
    ]
    if spec.is_panel:
        first["units"] = [
            f"{spec.units.rest:,} along {filter_options['units']}, each filtered apart"
        ]
    return Card(title.replace("Ensemble", "Filter"), first | shared)
