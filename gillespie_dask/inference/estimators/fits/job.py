"""`FitJob`: a fit as a `Job`, with one chain in each row."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from gillespie_dask.errors import StoreError
from gillespie_dask.inference.estimators.fits import variables
from gillespie_dask.inference.estimators.fits.priors.prior import fitted_values
from gillespie_dask.inference.estimators.fits.sampler import Sampler
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.estimators.fits.tempering.population import FROM_PRIOR, Population
from gillespie_dask.inference.estimators.job import SearchJob
from gillespie_dask.inference.estimators.store import SavedStates, SearchStore
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.runs.ensemble.variables import in_memory, versions
from gillespie_dask.runs.store import first_difference, reopened
from gillespie_dask.runs.verdict import warned_of
from gillespie_dask.scheduling.job import Arrays, InStore, Outline
from gillespie_dask.storage.commit import ShardFiles
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.manifest import Definition, Manifest
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import Checkpoint, Ints

if TYPE_CHECKING:
    import xarray as xr

_EXAMINED_DRAWS = 20  # of each chain, for the likelihood's findings


class FitStore(SearchStore):
    """The store of a fit, which shows how far each chain has got."""

    @staticmethod
    def describe_saved(states: SavedStates, manifest: Manifest) -> Iterator[str]:
        for chain in range(manifest.grid.sizes[-1]):
            saved = states.load(chain)
            progress = Population.from_bytes(saved).progress if saved else "not begun"
            yield f"chain {chain}: {progress}"


class FitJob(SearchJob[FitSpec, Population]):
    """Computes the chains of a `FitSpec`. Most methods are described in `Job`."""

    kind: ClassVar[str] = "fit"
    store_type: ClassVar[type[Any]] = FitStore
    spec_type = FitSpec

    @property
    def estimator(self) -> Sampler:
        return Sampler(self.spec)

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.spec.chains,)

    def empty(self, rows: int) -> Arrays:
        return variables.empty_chains(self.spec, rows)

    def compute(self, positions: Sequence[Ints], out: Arrays, checkpoint: Checkpoint) -> None:
        draws = _spread(self.spec.draws, _EXAMINED_DRAWS)
        for row, chain in enumerate(positions[0].tolist()):
            population = self._finished[chain]
            values = fitted_values(self.spec.priors, population.draws.normals[draws])
            examined = self.spec.rows(values, population.draws.ids[draws], population.work_limit)
            results = variables.results_of(self.spec, population)
            results |= self.spec.likelihood.examine(examined, self._engine, checkpoint)
            for name, result in results.items():
                out[name][row] = np.reshape(result, out[name].shape[1:])

    def recheck(self, arrays: Arrays, row: int, samples: int | None) -> str | None:
        """Compute the likelihoods of some draws again, and describe the first that differs."""
        draws = _spread(arrays["filter_id"].shape[1], samples or self.spec.draws)
        names = variables.variable_names(self.spec)[0]
        values = [arrays[name][0, draws].reshape(len(draws), -1) for name in names]
        ids = arrays["filter_id"][0, draws]
        unit_ids = arrays[variables.UNIT_IDS][0, draws] if self.spec.roles else None
        rows = self.spec.rows(values, ids, arrays.get("event_limit"), unit_ids)
        out = self._computed(rows)
        difference = first_difference({"log_likelihood": arrays["log_likelihood"][0, draws]}, out)
        if not difference:
            return None
        return (
            f"the stored log_likelihood of draw {draws[difference[1]]} of chain {row} "
            f"is not what it recomputes to"
        )

    def recheck_saved(self, store: ShardFiles, row: int, samples: int | None) -> str | None:
        """Recheck the likelihoods in a chain's saved state, and describe the first that differs."""
        population = self._saved_state(store, row)
        if population is None or population.phase == FROM_PRIOR:  # it has no draws yet
            return None
        if population.draws.explaining < len(population.draws.ids):  # a panel's are being mended
            return None
        results = variables.results_of(self.spec, population)
        arrays = {name: np.asarray(result)[None] for name, result in results.items()}
        return self.recheck(arrays, row, samples)

    def describe(self, position: tuple[int, ...]) -> str:
        return f"chain {position[0]}"

    def schema(self, grid: Grid, provenance: Mapping[str, Any]) -> Schema:
        return variables.fit_schema(self.spec, grid, provenance["versions"])

    def match(self, in_store: Definition) -> Self:
        stored = super().match(in_store).spec
        chains = max(stored.chains, self.spec.chains)
        return type(self)(stored._replace(chains=chains), self._engine)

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
        """Return the posterior that users get, given results that were computed into memory."""
        schema = variables.fit_schema(self.spec, Grid(self.sizes, self.sizes), versions())
        return variables.for_users(in_memory(schema, results), self.spec, lambda: self.spec)


def _spread(draws: int, most: int) -> Ints:
    """Return at most so many places, evenly spread over those of a chain's draws."""
    return np.unique(np.linspace(0, draws - 1, most).round().astype(np.int64))


def _stored_spec(origin: InStore) -> FitSpec | None:
    """Return a store's fit, or None if its model cannot be loaded, as without its callables."""
    try:
        return reopened(origin, FitJob, None).job.spec
    except StoreError:
        return None
