"""`Filter`: the likelihood of data under a model, and the states that go with the data."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask import dask_internals
from gillespie_dask.arguments import MAX_ID, whole
from gillespie_dask.dates import When
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.inference.likelihoods.filters.likelihood import FilterLikelihood, filter_card
from gillespie_dask.inference.likelihoods.filters.spec import make_filter_spec
from gillespie_dask.inference.likelihoods.settable import Settable
from gillespie_dask.model.display import Card
from gillespie_dask.model.model import Model
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.problem.options import MAX_INTERVAL_EVENTS
from gillespie_dask.runs.ensemble.ensemble import SeedLike
from gillespie_dask.runs.ensemble.job import Defaults
from gillespie_dask.runs.ensemble.simulation import banks_for
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.runs.runnable import Runnable
from gillespie_dask.scheduling.threads import spare_threads

if TYPE_CHECKING:
    import xarray as xr


class Filter(Runnable[FilterJob]):
    """Bootstrap particle filters of a model with `observations`: a pure function of these.

    Args:
        data: a `Data`, or a file or a DataFrame with a column `time` or `date`, one for each
            observation and one for each of their axes. An empty cell was not observed.
        particles: how many paths each filter follows. With more, its likelihood is less noisy.
        replicates: how many independent filters, or their IDs. By default there is one, or one
            for each draw of a posterior under `parameters`.
        start: the `states()` of a filter, a fit or an ensemble, all of one time. Each particle
            begins in one of them, with its inputs, so the likelihood is that of the later data.
        gaps: where counts of firings lack rows or have dashes, whether those times are
            "unobserved", "counted" in the next value, or "zero"; or a mapping from observations
            to these. By default such data is refused.
        record: the names that get filtered means and quantiles, beside the observations.

    The other arguments are those of `Ensemble`.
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
        max_interval_events: int = MAX_INTERVAL_EVENTS,
        method: str = "auto",
        dt: float | None = None,
        tolerance: float | None = None,
    ) -> None:
        options: dict[str, Any] = {"replicates": replicates, "seed": seed, "parameters": parameters}
        options |= {"initial": initial, "sweep": sweep, "max_interval_events": max_interval_events}
        options |= {"method": method, "dt": dt, "tolerance": tolerance, "default_replicates": 1}
        options["start"] = start
        self._spec = make_filter_spec(model, data, particles, t_start, gaps, record, options)
        self._defaults = Defaults(seed=seed is None, method=method == "auto")
        banks_for(self._spec.paths, "auto")  # which finds the faults of the start now

    @property
    def model(self) -> Model:
        return self._spec.paths.model

    @property
    def seed(self) -> np.random.SeedSequence | None:
        """The root seed: given, drawn, or taken from a store. None if each replicate has one."""
        return None if isinstance(seed := self._spec.paths.seed, np.ndarray) else seed

    def log_likelihood(
        self,
        values: Mapping[str, Any] | None = None,
        /,
        *,
        replicate: int | None = None,
        **named: Any,
    ) -> float:
        """That of one filter, with these parameters or initial counts, on this machine's cores.

        It is the same at every call, which suits an optimiser. A sampler needs a new estimate at
        each call, and so a new `replicate`. `values` takes names such as "beta[child]".
        """
        self._spec.require_single("log_likelihood")
        first = self._spec.paths.ids[0] if replicate is None else replicate
        first = whole(first, "replicate", 0, MAX_ID)
        inputs = []
        for name, value in (dict(values or {}) | named).items():
            with blamed_on(str(name)):
                network = self.model.network
                inputs.append(Settable.named(network, name).given(network, value))
        job = FilterJob(
            self._spec.for_likelihood().with_inputs(range(first, first + 1), inputs), "auto"
        )
        out = job.empty(1)
        token = spare_threads.set(dask_internals.cpu_count())
        try:
            job.compute([np.zeros(1, np.int64)], out, lambda: None)
        finally:
            spare_threads.reset(token)
        return float(out["log_likelihood"][0])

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

    def _keep_defaults_of(self, held: FilterJob) -> None:
        paths = self._defaults.taken_from(held.spec.paths, self._spec.paths)
        self._spec = self._spec._replace(paths=paths)

    def _known_model(self) -> Model:
        return self.model

    def _card(self) -> Card:
        return filter_card(self._spec)
