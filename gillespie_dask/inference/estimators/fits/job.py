"""`FitJob`: a fit as a `Job`. Its rows are its chains, which come about in stages."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from gillespie_dask.errors import StoreError
from gillespie_dask.inference.estimators.fits import variables
from gillespie_dask.inference.estimators.fits.population import FROM_PRIOR, Population
from gillespie_dask.inference.estimators.fits.priors import fitted_values
from gillespie_dask.inference.estimators.fits.sampler import Sampler
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.estimators.rounds import SavedStates, SearchStore, finish_searches
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.inference.likelihoods.protocol import Rows
from gillespie_dask.model.model import Model
from gillespie_dask.runs.ensemble.variables import in_memory, versions
from gillespie_dask.runs.store import first_difference, reopened
from gillespie_dask.runs.verdict import warned_of
from gillespie_dask.scheduling.job import Arrays, Batching, InStore, OtherJob, Outline
from gillespie_dask.scheduling.runner import Runner
from gillespie_dask.storage.commit import ShardFiles
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import Checkpoint, Ints

if TYPE_CHECKING:
    import xarray as xr

_EXAMINED_DRAWS = 20  # of each chain, for the likelihood's findings


class FitStore(SearchStore):
    @staticmethod
    def describe_saved(number: int, saved: bytes | None) -> str:
        return f"chain {number}: {Population.from_bytes(saved).progress if saved else 'not begun'}"


class FitJob:
    kind: ClassVar[str] = "fit"
    store_type: ClassVar[type[Any]] = FitStore

    def __init__(self, spec: FitSpec, engine: str) -> None:
        self.spec = spec
        self._engine = engine
        self._populations: dict[int, Population] = {}

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.spec.chains,)

    @property
    def batching(self) -> Batching:
        return Batching(largest_pilot=0)

    def empty(self, rows: int) -> Arrays:
        return variables.empty_chains(self.spec, rows)

    def run_stages(
        self, rows: Sequence[int], store: ShardFiles | None, runner: Runner, progress: bool | None
    ) -> None:
        saved = SavedStates(store.files, store.uuid) if store else None
        done = finish_searches(Sampler(self.spec), rows, self._engine, saved, runner, progress)
        self._populations |= zip(rows, done, strict=True)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        draws = self._spread_draws(_EXAMINED_DRAWS)
        for row, chain in enumerate(positions[0].tolist()):
            population = self._populations[chain]
            values = fitted_values(self.spec.priors, population.normals[draws])
            examined = self.spec.rows(values, population.ids[draws], population.work_limit)
            results = variables.results_of(self.spec, population)
            results |= self.spec.likelihood.examine(examined, self._engine, checkpoint)
            for name, result in results.items():
                out[name][row] = np.reshape(result, out[name].shape[1:])

    def recheck(self, held: Arrays, row: int, samples: int | None) -> str | None:
        """Compute the likelihoods of some draws again, and describe the first that differs."""
        draws = self._spread_draws(samples or self.spec.draws)
        names = variables.variable_names(self.spec)[0]
        values = [held[name][0, draws].reshape(len(draws), -1) for name in names]
        rows = self.spec.rows(values, held["filter_id"][0, draws], held.get("event_limit"))
        job = self.spec.likelihood.job(rows, self._engine)
        job.compute([np.arange(len(draws))], out := job.empty(len(draws)), lambda: None)
        found = first_difference({"log_likelihood": held["log_likelihood"][0, draws]}, out)
        return found and (
            f"the stored log_likelihood of draw {draws[found[1]]} of chain {row} "
            f"is not what it recomputes to"
        )

    def recheck_saved(self, store: ShardFiles, row: int, samples: int | None) -> str | None:
        saved = SavedStates(store.files, store.uuid).load(row)
        population = Population.from_bytes(saved) if saved else None
        if population is None or population.phase == FROM_PRIOR:  # it has no draws yet
            return None
        results = variables.results_of(self.spec, population)
        held = {name: np.asarray(result)[None] for name, result in results.items()}
        return self.recheck(held, row, samples)

    def _spread_draws(self, most: int) -> Ints:
        """Return the places of at most so many draws, evenly spread over a chain's."""
        return np.unique(np.linspace(0, self.spec.draws - 1, most).round().astype(np.int64))

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        """A shard is always one chain, so there is nothing to time."""

    def probe(self) -> Checkpoint:
        return self.spec.likelihood.job(Rows({}, np.zeros(1, np.int64)), self._engine).probe()

    @property
    def has_callables(self) -> bool:
        return any(model.network.callbacks for model in self.spec.likelihood.models)

    def describe(self, position: tuple[int, ...]) -> str:
        return f"chain {position[0]}"

    def definition(self) -> Definition:
        return self.spec.definition(self._engine)

    def schema(self, grid: Grid, provenance: Mapping[str, Any]) -> Schema:
        return variables.fit_schema(self.spec, grid, provenance["versions"])

    def match(self, held: Definition) -> Self:
        likelihood = self.spec.likelihood
        if (held_kind := kind_in(held.options).kind) != likelihood.kind:
            raise OtherJob(f"the likelihood: a {held_kind} in the store, a {likelihood.kind} here")
        theirs = FitSpec.stored(held, likelihood.models)
        if found := list(self.spec.with_defaults_from(theirs).differences(theirs)):
            raise OtherJob(*found)
        chains = max(theirs.chains, self.spec.chains)
        return type(self)(theirs._replace(chains=chains), self._engine)

    @classmethod
    def load(cls, held: Definition, model: Model | Sequence[Model] | None, engine: str) -> Self:
        """Return the store's job. For a sum of likelihoods, `model` may have one for each part."""
        models = [model] if isinstance(model, Model) else model or []
        return cls(FitSpec.stored(held, models), engine)

    @staticmethod
    def outline(options: Mapping[str, Any]) -> Outline:
        outline = kind_in(options).outline(options)
        method = f"{outline.method}, {options['draws']:,} draws"
        return outline._replace(method=method, first_id=0, row="chain", is_judged=True)

    @staticmethod
    def present(dataset: "xr.Dataset", origin: InStore) -> "xr.Dataset":
        posterior = variables.for_users(dataset, origin, lambda: _stored_spec(origin))
        return warned_of(posterior, stacklevel=4)  # the user's line

    def dataset(self, results: Arrays) -> "xr.Dataset":
        """What users get, given results that were computed into memory."""
        schema = variables.fit_schema(self.spec, Grid(self.sizes, self.sizes), versions())
        return variables.for_users(in_memory(schema, results), self.spec, lambda: self.spec)


def _stored_spec(origin: InStore) -> FitSpec | None:
    """Return None if the store's model cannot be loaded, as without its callables."""
    try:
        return reopened(origin, FitJob, None).job.spec
    except StoreError:
        return None
