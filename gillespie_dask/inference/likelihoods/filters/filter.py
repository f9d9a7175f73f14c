"""`Filter`: the likelihood of data under a model, and the states that go with the data."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask import dask_internals
from gillespie_dask.arguments import MAX_ID, whole
from gillespie_dask.dates import When
from gillespie_dask.inference.likelihoods.filters.job import FilterJob, SuccessiveJobs
from gillespie_dask.inference.likelihoods.filters.likelihood import FilterLikelihood, filter_card
from gillespie_dask.inference.likelihoods.filters.spec import make_filter_spec
from gillespie_dask.inference.likelihoods.settable import given_inputs
from gillespie_dask.model.display import Card
from gillespie_dask.model.model import Model, as_declared
from gillespie_dask.problem.options import MAX_INTERVAL_EVENTS
from gillespie_dask.runs.ensemble.continuous import warn_of_unchecked_invariants
from gillespie_dask.runs.ensemble.counters import warn_of_reset_counters
from gillespie_dask.runs.ensemble.ensemble import SeedLike
from gillespie_dask.runs.ensemble.job import Defaults
from gillespie_dask.runs.ensemble.simulation import banks_for
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.runs.runnable import Runnable
from gillespie_dask.scheduling.threads import sparing

if TYPE_CHECKING:
    import xarray as xr


class Filter(Runnable[FilterJob]):
    """The likelihood of a time series under a model, estimated by bootstrap particle filters.

    A filter simulates many paths, called particles, and at each time of the data keeps those that
    agree with it best. Call `run` to compute the filters, or give this object to `gd.Fit` or
    `gd.Maximize`. The same arguments and seed give the same numbers on any workers.

    Args:
        model: A model with `observations`, which say how the data comes from its state.
        data: A `gd.Data`, a file or a DataFrame. It has a column `time` or `date`, a column for
            each observation, and one for each of their axes. An empty cell was not observed.
        particles: How many paths each filter follows. With more, its likelihood is less noisy. If
            the paths are not random, as in the mean field, only one is computed, and this is the
            number of reports that are drawn from it for the bands.
        replicates: How many independent filters, or their IDs. By default there is one, or one for
            each draw of a posterior under `parameters`.
        seed: An integer or a NumPy `SeedSequence`. By default a new seed is drawn.
        t_start: The time or date at which the particles start; by default 0, or that of `start`.
        start: States to begin in, in place of `t_start` and the initial counts. They are the
            `states()` of a filter, a fit or an ensemble, all at one time. Each particle begins in
            one of them and takes its inputs, so the likelihood is that of the later data.
        gaps: What it means when counts of firings lack a row or have a dash. Those times were
            "unobserved", or are "counted" in the next value, or are "zero". Give one choice, or a
            mapping from observations to choices. By default such data is refused.
        parameters: Values that replace those of the model's parameters, as for `gd.Ensemble`.
        initial: Initial counts that replace the model's, as for `gd.Ensemble`.
        sweep: Several values for each of some names. Every combination gets its own filters.
        record: The names that get filtered means and quantiles, beside the observations; by default
            the model's choice.
        blocks: An axis, or several, whose labels are resampled one by one although they affect each
            other. That is approximate. Labels that share nothing random are resampled one by one
            without this argument.
        max_interval_events: It is an error if a particle has more events than this between two
            times. An integrator's steps count too. When a likelihood without noise is fitted or
            maximised, the default is 100,000.
        method, dt, tolerance, continuous: How the particles are simulated, as for `gd.Ensemble`.
            The method "mean_field" gives the likelihood of the rate equations, which has no noise.

    Example:
        >>> model = gd.Model(
        ...     species={"X": 20},
        ...     parameters={"k": 0.3},
        ...     reactions={"decay": "X -> 0 @ k * X"},
        ...     observations={"seen": "poisson(X + 1)"},
        ... )
        >>> import pandas as pd
        >>> data = pd.DataFrame({"time": [1, 2, 3], "seen": [16, 12, 9]})
        >>> filters = gd.Filter(model, data, particles=100, replicates=2, seed=1)
        >>> filters.run(workers=1)["log_likelihood"].shape
        (2,)
    """

    def __init__(
        self,
        model: Model,
        data: Any,
        *,
        particles: int = 1000,
        replicates: int | Iterable[int] | None = None,
        seed: SeedLike = None,
        t_start: When | None = None,
        start: "xr.Dataset | None" = None,
        gaps: str | Mapping[str, str] | None = None,
        parameters: Mapping[str, Any] | None = None,
        initial: Mapping[str, Any] | None = None,
        sweep: Mapping[str, Any] | None = None,
        record: Iterable[str] | None = None,
        blocks: str | Iterable[str] | None = None,
        max_interval_events: int = MAX_INTERVAL_EVENTS,
        method: str = "auto",
        dt: float | None = None,
        tolerance: float | None = None,
        continuous: str | Iterable[str] | None = None,
    ) -> None:
        options: dict[str, Any] = {
            "replicates": replicates,
            "seed": seed,
            "parameters": parameters,
            "initial": initial,
            "sweep": sweep,
            "max_interval_events": max_interval_events,
            "method": method,
            "dt": dt,
            "tolerance": tolerance,
            "continuous": continuous,
            "start": start,
            "default_replicates": 1,
        }
        self._spec = make_filter_spec(
            model, data, particles, t_start, gaps, record, blocks, options
        )
        self._defaults = Defaults(seed=seed is None, method=method == "auto")
        banks_for(self._spec.paths, "auto")  # so that a faulty start is refused at once
        warn_of_unchecked_invariants(self._spec.paths.model)
        if record is not None:
            warn_of_reset_counters(self._spec.paths, record, self._spec.weighed)
        if self._spec.is_panel and self._spec.units.has_invariant_across:
            warnings.warn(
                f"the labels of {self._spec.filter_options['units']} are filtered apart, so an "
                f"invariant that reads several of them is not checked; write it for each label, "
                f"or check it by running an Ensemble",
                stacklevel=2,
            )

    @property
    def model(self) -> Model:
        """The model whose particles are simulated."""
        return as_declared(self._spec.paths.model)

    @property
    def seed(self) -> np.random.SeedSequence | None:
        """The root seed: given, drawn, or taken from a store. None if each replicate has one."""
        seed = self._spec.paths.seed
        return None if isinstance(seed, np.ndarray) else seed

    def log_likelihood(
        self,
        values: Mapping[str, Any] | None = None,
        /,
        *,
        replicate: int | None = None,
        **named: Any,
    ) -> float:
        """Return the log-likelihood from one filter, which runs on this machine's cores.

        The same values give the same number at every call, which suits an optimiser. A sampler
        needs an independent estimate at each call, so it should pass a new `replicate` each time.

        Args:
            values: Parameters or initial counts to try, by names such as "beta[child]".
            replicate: The ID that chooses the random numbers; by default the first filter's.
            **named: More values to try, as keywords.

        Example:
            >>> filters.log_likelihood(k=0.3) > filters.log_likelihood(k=3)
            True
        """
        jobs = self._likelihood_jobs
        filter_id = self._spec.paths.ids[0] if replicate is None else replicate
        if type(filter_id) is not int or not 0 <= filter_id <= MAX_ID:  # the full check is slow
            filter_id = whole(filter_id, "replicate", 0, MAX_ID)
        inputs = given_inputs(self._spec.paths.model.network, values, named)
        self._spec.check_tried(item.name for item in inputs)
        job = jobs.job(range(filter_id, filter_id + 1), inputs, "auto")
        out = {"log_likelihood": np.empty(1)}
        with sparing(dask_internals.cpu_count()):
            job.compute([np.zeros(1, np.int64)], out, lambda: None)
        return float(out["log_likelihood"][0])

    @cached_property
    def _likelihood_jobs(self) -> SuccessiveJobs:
        self._spec.require_single("log_likelihood")
        return SuccessiveJobs(self._spec.for_likelihood())

    def _likelihood(self) -> FilterLikelihood:
        self._spec.require_single("a fit")
        return FilterLikelihood.of(self._spec, self._defaults)

    def _job(self, engine: str) -> FilterJob:
        return FilterJob(self._spec, engine, self._defaults)

    def _in_memory(
        self,
        job: FilterJob,
        client: Any,
        workers: int | None,
        shard_size: int | None,
        progress: bool | None,
    ) -> "xr.Dataset":
        return job.dataset(compute_in_memory(job, client, workers, shard_size, progress))

    def _keep_defaults_of(self, in_store: FilterJob) -> None:
        self._spec = self._spec.with_defaults_from(in_store.spec, self._defaults)
        vars(self).pop("_likelihood_jobs", None)  # which have the seed that was drawn

    def _known_model(self) -> Model:
        return self.model

    def _card(self) -> Card:
        return filter_card(self._spec)
