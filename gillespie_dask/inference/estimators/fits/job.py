"""`FitJob`: a fit as a `Job`. Its rows are its chains, which come about in stages."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from gillespie_dask.errors import StoreError
from gillespie_dask.inference.estimators.fits import variables
from gillespie_dask.inference.estimators.fits.chain import FROM_PRIOR, Chain
from gillespie_dask.inference.estimators.fits.long_steps import step_findings
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.estimators.fits.stages import ChainFiles, Round, finish_chains
from gillespie_dask.inference.estimators.fits.store import FitStore
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.model.model import Model
from gillespie_dask.runs.ensemble.job import Defaults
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


class FitJob:
    kind: ClassVar[str] = "fit"
    store_type: ClassVar[type[Any]] = FitStore

    def __init__(self, spec: FitSpec, engine: str, defaults: Defaults | None = None) -> None:
        self.spec, self._engine, self._defaults = spec, engine, defaults or Defaults()
        self._filters, self._chains = FilterJob(spec.filters, engine), dict[int, Chain]()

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
        files = ChainFiles(store.files, store.uuid) if store else None
        chains = finish_chains(self.spec, rows, self._engine, files, runner, progress)
        self._chains |= zip(rows, chains, strict=True)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        for row, number in enumerate(positions[0].tolist()):
            chain = self._chains[number]
            results = variables.results_of(self.spec, chain)
            results |= step_findings(self.spec, chain, self._engine, checkpoint)
            for name, values in results.items():
                out[name][row] = np.reshape(values, out[name].shape[1:])

    def recheck(self, held: Arrays, row: int, samples: int | None) -> str | None:
        """It runs the filters of some draws again."""
        spread = np.linspace(0, self.spec.draws - 1, samples or self.spec.draws)
        draws = np.unique(spread.round().astype(np.int64))
        names = variables.variable_names(self.spec)[0]
        values = [held[name][0, draws].reshape(len(draws), -1) for name in names]
        filters = self.spec.filters_at(values, held["filter_id"][0, draws], held.get("event_limit"))
        job = Round(filters, self._engine)
        job.compute([np.arange(len(draws))], out := job.empty(len(draws)), lambda: None)
        found = first_difference({"log_likelihood": held["log_likelihood"][0, draws]}, out)
        return found and (
            f"the stored log_likelihood of draw {draws[found[1]]} of chain {row} "
            f"is not what it recomputes to"
        )

    def recheck_saved(self, store: ShardFiles, row: int, samples: int | None) -> str | None:
        chain = ChainFiles(store.files, store.uuid).load(row)
        if chain is None or chain.phase == FROM_PRIOR:  # it has no draws yet
            return None
        results = variables.results_of(self.spec, chain)
        return self.recheck({n: np.asarray(own)[None] for n, own in results.items()}, row, samples)

    def pilot(self, positions: Sequence[Ints], checkpoint: Checkpoint) -> None:
        """A shard is always one chain, so there is nothing to time."""

    def probe(self) -> Checkpoint:
        return self._filters.probe()

    @property
    def has_callables(self) -> bool:
        return self._filters.has_callables

    def describe(self, position: tuple[int, ...]) -> str:
        return f"chain {position[0]}"

    def definition(self) -> Definition:
        return self.spec.definition(self._engine)

    def schema(self, grid: Grid, provenance: Mapping[str, Any]) -> Schema:
        return variables.fit_schema(self.spec, grid, provenance["versions"])

    def match(self, held: Definition) -> Self:
        theirs = FitSpec.stored(held, self.spec.filters.paths.model)
        ours = self.spec._replace(
            filters=self.spec.filters.settled_by(theirs.filters, self._defaults),
            revision=theirs.revision,
        )
        if found := list(theirs.differences(ours)):
            raise OtherJob(*found)
        return type(self)(max(theirs, ours, key=lambda own: own.chains), self._engine)

    @classmethod
    def load(cls, held: Definition, model: Model | None, engine: str) -> Self:
        return cls(FitSpec.stored(held, model), engine)

    @staticmethod
    def outline(options: Mapping[str, Any]) -> Outline:
        filters = FilterJob.outline(options)
        return filters._replace(method=f"{filters.method}, {options['draws']:,} draws", row="chain")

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
