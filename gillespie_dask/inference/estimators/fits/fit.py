"""`Fit`: draws from the posterior of a model's parameters, and the evidence for the model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask.arguments import check_seed, whole
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.inference.estimators.fits.chain import DRAW_BITS
from gillespie_dask.inference.estimators.fits.job import FitJob
from gillespie_dask.inference.estimators.fits.priors import read_priors
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.likelihoods.filters.filter import Filter
from gillespie_dask.model.display import Card, ShownAsCard, counted, first_lines
from gillespie_dask.runs.create import create_or_extend
from gillespie_dask.runs.dataset import dataset_of
from gillespie_dask.runs.ensemble.display import ensemble_card
from gillespie_dask.runs.ensemble.records import seed_record, seed_text
from gillespie_dask.runs.store import resumable
from gillespie_dask.runs.verdict import warned_of
from gillespie_dask.scheduling.placement import runner_for
from gillespie_dask.storage.locations import Location, Options, files_at

if TYPE_CHECKING:
    import xarray as xr

_FEWEST_DRAWS, _MOST_CHAINS = 20, 1000


class Fit(ShownAsCard):
    """A posterior by sequential Monte Carlo: a pure function of these arguments.

    Args:
        filter: the model, the data and the particles. Its inputs stay fixed, but a prior takes
            the place of its value for the same name, so one filter serves for trials and the fit.
        priors: name -> a distribution with plain numbers, such as "uniform(1, 4)". A name is a
            parameter, a definition, an initial count, an element of an array, or a whole array.
        draws: in each chain.
        chains: independent runs, which must agree.
        seed: an integer or a SeedSequence; by default the filter's.
    """

    def __init__(
        self,
        filter: Filter,
        priors: Mapping[str, str],
        *,
        draws: int = 1000,
        chains: int = 2,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        if not isinstance(filter, Filter):
            raise InputTypeError(f"filter must come from gd.Filter, got {brief(filter)}")
        filter._spec.require_single("a fit")
        ids = range(whole(chains, "chains", 1, _MOST_CHAINS))
        read = read_priors(filter.model.network, priors)
        root = filter.seed if seed is None else check_seed(seed, len(ids))
        if not isinstance(root, np.random.SeedSequence):
            raise InputError("a fit takes one seed, and gives each chain its own numbers from it")
        filters = filter._spec.for_likelihood().with_inputs(ids, [])
        filters = filters._replace(paths=replace(filters.paths, seed=root))
        self._spec = FitSpec(filters, read, whole(draws, "draws", _FEWEST_DRAWS, 2**DRAW_BITS))
        self._defaults = filter._defaults._replace(seed=filter._defaults.seed and seed is None)
        self._filter_rows = filter._card().rows

    def run(
        self,
        store: Location | None = None,
        *,
        client: Any = None,
        workers: int | None = None,
        engine: str = "auto",
        storage_options: Options = None,
        progress: bool | None = None,
    ) -> "xr.Dataset":
        """Compute the posterior. The arguments are those of `Ensemble.run`, and change no number.

        A store keeps every round, so a fit that was killed goes on from its last one.
        """
        job, chains = FitJob(self._spec, engine, self._defaults), self._spec.chains
        with runner_for(client, workers) as runner:
            if store is None:
                job.run_stages(range(chains), None, runner, progress)
                job.compute([np.arange(chains)], results := job.empty(chains), lambda: None)
                return warned_of(job.dataset(results), stacklevel=2)
            with resumable(files := files_at(store, storage_options)):
                held = create_or_extend(files, job, runner, shard_size=1)
                # The fit keeps the seed and the method that it took from the store, for later runs.
                own = self._spec.filters
                paths = self._defaults.taken_from(held.job.spec.filters.paths, own.paths)
                self._spec = self._spec._replace(filters=own._replace(paths=paths))
                held.fill(runner, chains, progress)
        return dataset_of(files, held.manifest, FitJob, chains, self._spec.filters.paths.model)

    def _card(self) -> Card:
        spec = self._spec
        rows = {"priors": first_lines(spec.prior_texts.items(), " ~ ".join), **self._filter_rows}
        fixed = ensemble_card(spec.fixed_paths).rows["inputs"]
        rows |= {
            "inputs": fixed,
            "record": [],
            "seed": [seed_text(seed_record(spec.filters.paths.seed))],
        }
        return Card(f"Fit: {counted(spec.chains, 'chain')} of {spec.draws:,} draws", rows)
