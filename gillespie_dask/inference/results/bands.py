"""The *bands* of a filter's result or a posterior: means and quantiles beside the data.

Their *kind* tells which data they are given. A filter's result holds some bands already, and for
all others the filters are run again.
"""

import math
import warnings
from collections.abc import Callable
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.lookup.selection import Names, Total, find_flat
from gillespie_dask.analysis.statistics.summary import NAME, QUANTILES, quantile_levels
from gillespie_dask.errors import InputError, StoreError, UnknownNameError, brief, suggest
from gillespie_dask.inference.likelihoods.filters.points import along_replicates, points_of
from gillespie_dask.inference.likelihoods.filters.spec import DATA_TABLES
from gillespie_dask.inference.likelihoods.filters.variables import FILTER
from gillespie_dask.inference.results.choice import Choice, as_texts, catalogue_of
from gillespie_dask.inference.results.histories.coverage import PIT_BOUNDS, with_pit
from gillespie_dask.inference.results.histories.pools import (
    Figures,
    LostRunError,
    Pool,
    source_text,
)
from gillespie_dask.inference.results.histories.predicting import predicted
from gillespie_dask.inference.results.histories.smoothing import smoothed
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.runs.verdict import verdict_in
from gillespie_dask.typedefs import REPLICATE, Floats

FILTERED, PREDICTED, SMOOTHED = KINDS = ("filtered", "predicted", "smoothed")
STAND_IN = "stand_in"  # the attribute of filtered bands that a figure shows for want of others
# The variables of a filter's result that hold bands, by what the bands call them.
_HELD = {
    FILTERED: {"mean": "filtered_mean", "quantiles": "filtered_quantiles"},
    PREDICTED: {"mean": "predicted_mean", "quantiles": "predicted_quantiles"}
    | {name: name for name in PIT_BOUNDS},
}
_LEAST_SLICES = 100  # each stands for an equal share of a filter's particles, so they can be pooled
_LOWEST_LEVEL = 1e-12


class Bands:
    """Gives a result's bands. `find_pool` is called only if its filters must be run again."""

    def __init__(
        self, result: xr.Dataset, find_pool: Callable[[], Pool], filters: int | None = None
    ) -> None:
        self.result = result
        self._find_pool = find_pool
        self._filters = filters  # to pool for smoothed bands

    @cached_property
    def _pool(self) -> Pool:
        return self._find_pool()

    def of_kind(self, kind: str, names: Names, total: Total, quantiles: ArrayLike) -> xr.Dataset:
        """Return the bands of one kind."""
        levels = quantile_levels(quantiles)
        names = None if names is None else as_texts(names)
        if FILTER in self.result.attrs:
            require_same_inputs(self.result)
            if not total and (held := _held(self.result, kind, names, levels)) is not None:
                return held
            if names is None and not total and kind != PREDICTED:
                names = recorded_in(self.result)
        if kind == SMOOTHED:
            return smoothed(self._pool, names, total, levels, self._filters)
        return (predicted if kind == PREDICTED else _filtered)(self._pool, names, total, levels)

    def for_figure(self, names: Names, total: Total, kind: str | None) -> dict[str, xr.Dataset]:
        """Return the bands that a figure shows, by kind. With no `kind`, each name has its own."""
        if kind not in (None, *KINDS):
            raise InputError(f"kind: there are no {brief(kind)} bands{suggest(kind, KINDS)}")
        observations = self._observations()
        arrays = dict.fromkeys(map(array_of, observations))
        if names is None:
            names = [*arrays] if total else observations
        wanted: dict[str, list[str]] = {}
        for name in as_texts(names):
            usual = PREDICTED if array_of(name) in arrays else SMOOTHED
            wanted.setdefault(kind or usual, []).append(name)
        if not wanted:
            raise InputError("there is nothing to analyse: no name is given")

        by_kind = {}
        lacking: list[str] = []
        for band_kind, names_of_kind in wanted.items():
            try:
                by_kind[band_kind] = self.of_kind(band_kind, names_of_kind, total, QUANTILES)
            except (LostRunError, StoreError):
                if kind or total or FILTER not in self.result.attrs:
                    raise
                lacking += names_of_kind
        if lacking:
            why = "Filtered bands stand in, since the filters cannot be run again"
            stand_in = self.of_kind(FILTERED, lacking, False, QUANTILES)
            by_kind[FILTERED] = stand_in.assign_attrs({STAND_IN: why})
        return by_kind

    def _observations(self) -> list[str]:
        """Return the elements of the observations that the filters record."""
        if FILTER in self.result.attrs and "observation" in self.result.coords:
            return [*map(str, np.atleast_1d(self.result["observation"]))]
        return [*self._pool.filters.paths.options.recorded.observation]


def recorded_in(filters: xr.Dataset) -> list[str] | None:
    """Return the names that a filter's result has, or None if the user has dropped them."""
    return [*map(str, np.atleast_1d(filters[NAME]))] if NAME in filters.coords else None


def require_same_inputs(filters: xr.Dataset) -> None:
    """Raise an error if the replicates of a filter's result differ in their inputs."""
    if len(points_of(along_replicates(filters, "log_likelihood"))[0]) > 1:
        raise InputError(
            "these filters differ in their inputs, so they cannot be pooled; select a replicate, "
            "or compare their likelihoods with plot_likelihood"
        )


def _held(
    dataset: xr.Dataset, kind: str, names: list[str] | None, levels: Floats
) -> xr.Dataset | None:
    """Return the bands that a filter's result holds, averaged, or None if it lacks any of them."""
    variables = _HELD.get(kind)
    if variables is None or not {*variables.values()} <= dataset.data_vars.keys():
        return None
    bands = xr.Dataset({name: along_replicates(dataset, held) for name, held in variables.items()})
    if "observation" in bands.dims:
        bands = bands.drop_vars([NAME, *DATA_TABLES], errors="ignore").rename(observation=NAME)
    if lost := {NAME, "time"} - set(bands.dims):
        raise InputError(f"the bands need the dim {min(lost)!r}; select along it with a list")
    if "quantile" not in bands.dims or not np.isin(levels, bands["quantile"]).all():
        return None
    if names is not None:
        try:
            quantities = find_flat(catalogue_of(bands["mean"], dataset.attrs["axes"]), names, False)
        except UnknownNameError:
            return None
        labels = dict.fromkeys(label for quantity in quantities for label in quantity.labels)
        bands = bands.sel({NAME: list(labels)})

    filters = bands.sizes[REPLICATE]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # if all have failed
        bands = bands.sel(quantile=levels).mean(REPLICATE).compute()
    if kind == PREDICTED and "units" in dataset.attrs and bands["mean"].isnull().all("time").any():
        return None  # a panel's result lacks the observations that read several units
    for name in DATA_TABLES:
        if name in dataset:
            table = dataset[name].reset_coords(drop=True).rename(observation=NAME).compute()
            bands[name] = table.reindex({NAME: bands[NAME].to_numpy()})
    failed_at = along_replicates(dataset, "failed_at").compute()
    if failed_at.notnull().any():
        bands["failed_at"] = failed_at.fillna(np.inf).min(REPLICATE).where(np.isfinite)
    particles = dataset.attrs["particles"]
    bands = bands.assign_attrs(
        verdict_in(dataset.attrs),
        axes=dataset.attrs["axes"],
        t_start=dataset.attrs["t_start"],
        source=source_text([filters], dataset.attrs),
    )
    if kind == PREDICTED:
        return with_pit(bands, along_replicates(dataset, "log_likelihood"), particles)
    return bands


def _filtered(pool: Pool, names: Names, total: Total, levels: Floats) -> xr.Dataset:
    """Return the bands given the data so far, from filters that are run again."""
    choice = Choice.of(pool.filters, names, total)
    taken = _slices_for(levels, pool.particles) if pool.is_posterior else levels
    filter_data = choice.filters.filter_data._replace(levels=taken.clip(min=_LOWEST_LEVEL))
    wanted = choice.terms
    if total:  # whose bands follow those of the recorded names
        totals = tuple(zip(choice.labels, choice.terms_by_label, strict=True))
        filter_data = filter_data._replace(totals=totals)
        wanted = np.arange(-len(totals), 0)

    by_point: list[Figures] = []
    for point in pool.points():
        results = pool.run(choice.filters._replace(filter_data=filter_data), point)
        quantiles = results["filtered_quantiles"][:, :, wanted]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            mean = np.nanmean(results["filtered_mean"][:, :, wanted], axis=0)
            if pool.is_posterior:
                pooled = np.quantile(quantiles, levels, (0, 3), method="inverted_cdf")
                quantiles = np.moveaxis(pooled, 0, -1)
            else:
                quantiles = np.nanmean(quantiles, axis=0)
        by_point.append(
            {
                "mean": (("time", NAME), mean),
                "quantiles": (("time", NAME, "quantile"), quantiles),
                "failed_at": ((), np.fmin.reduce(results["failed_at"])),
            }
        )
    return pool.bands(choice, levels, by_point, pool.source([pool.size]))


def _slices_for(levels: Floats, particles: int) -> Floats:
    """Return the middles of equal slices of probability, as fine as the outermost level needs."""
    tail = max(np.minimum(levels, 1 - levels).min(initial=1), 1 / particles)
    count = max(_LEAST_SLICES, math.ceil(1 / tail))
    return (np.arange(count) + 0.5) / count
