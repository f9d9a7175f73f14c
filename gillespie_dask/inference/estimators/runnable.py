"""`RunnableSearches`: how the public class of any estimator is run."""

from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from gillespie_dask.arguments import check_seed
from gillespie_dask.errors import InputError
from gillespie_dask.inference.estimators.job import SpecT
from gillespie_dask.inference.likelihoods.protocol import Likelihood
from gillespie_dask.model.model import Model
from gillespie_dask.runs.runnable import Runnable
from gillespie_dask.scheduling.job import Arrays, Staged
from gillespie_dask.scheduling.placement import runner_for

if TYPE_CHECKING:
    import xarray as xr


class _Job(Staged, Protocol):
    """A subclass of `SearchJob`."""

    spec: Any

    def dataset(self, results: Arrays) -> "xr.Dataset":
        """Return what users get, given results that were computed into memory."""


J = TypeVar("J", bound=_Job)


class RunnableSearches(Runnable[J], Generic[J, SpecT]):
    """Runs the searches of its `_spec`. The methods are described in `Runnable`."""

    _spec: SpecT
    _what: ClassVar[str]  # as messages call it
    _search: ClassVar[str]  # and one of its searches

    def _seeded(self, likelihood: Likelihood, seed: Any, count: int) -> Likelihood:
        """Return the likelihood with a user's seed for so many searches, or else with its own."""
        root = likelihood.seed if seed is None else check_seed(seed, count)
        if not isinstance(root, np.random.SeedSequence):
            raise InputError(
                f"{self._what} takes one seed, and gives each {self._search} its own numbers "
                f"from it"
            )
        return likelihood.with_seed(root)

    def _in_memory(
        self, job: J, client: Any, workers: int | None, _: int | None, progress: bool | None
    ) -> "xr.Dataset":
        (count,) = job.sizes
        with runner_for(client, workers) as runner:
            job.run_stages(range(count), None, runner, progress)
        results = job.empty(count)
        job.compute([np.arange(count)], results, lambda: None)
        return job.dataset(results)

    def _keep_defaults_of(self, in_store: J) -> None:
        self._spec = self._spec.with_defaults_from(in_store.spec)

    def _known_model(self) -> Model | tuple[Model, ...]:
        models = self._spec.likelihood.models
        return models[0] if len(models) == 1 else models

    def _checked_shard_size(self, shard_size: int | None) -> int:
        if shard_size is not None:
            raise InputError(
                f"{self._what} takes no shard_size, since each {self._search} is a shard"
            )
        return 1
