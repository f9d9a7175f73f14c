"""Filtered means and quantiles beside the data, from filters or from a posterior's draws.

These are the *bands*: what the particles say of each name, given the data up to each time.
"""

import itertools
import json
import warnings
from typing import Any

import numpy as np
import xarray as xr

from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.selection import Names, Total, find, find_flat
from gillespie_dask.analysis.statistics.summary import NAME
from gillespie_dask.arguments import whole
from gillespie_dask.dates.in_results import with_dates
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.inference.likelihoods.filters.points import along_replicates, points_of
from gillespie_dask.inference.likelihoods.filters.spec import (
    DATA_TABLES,
    OBSERVED,
    OBSERVED_OVER,
    FilterSpec,
)
from gillespie_dask.inference.likelihoods.sums import attributes_by_part
from gillespie_dask.inference.results.particle_states import (
    Models,
    accepted_filters,
    place_of_part,
    require_same,
    selected_filters,
)
from gillespie_dask.model.display import counted
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.axes import element_name
from gillespie_dask.model.schema import listed
from gillespie_dask.problem.results.filtering import FILTER_OUTPUTS, QUANTILES
from gillespie_dask.runs.chosen_rows import ChosenRows
from gillespie_dask.runs.memory import compute_in_memory
from gillespie_dask.runs.verdict import verdict_in
from gillespie_dask.typedefs import REPLICATE, Floats

# Each of these quantiles stands for a hundredth of a filter's particles, so they can be pooled.
_PERCENTILES = (np.arange(100) + 0.5) / 100


def catalogue_of(values: xr.DataArray, axes: str) -> Catalogue:
    """Return a catalogue that finds values along the dim `name` by the names of their arrays."""
    return Catalogue(
        xr.Dataset({"derived": values.rename({NAME: "definition"})}, attrs={"axes": axes})
    )


def of_filters(dataset: xr.Dataset, names: Names, total: Total, model: Model | None) -> xr.Dataset:
    """Return the dataset of `Filters.filtered`."""
    if total:
        dataset = _with_totals(dataset, names, total, model)
        names = None
    means = along_replicates(dataset, "filtered_mean")
    quantiles = along_replicates(dataset, "filtered_quantiles")
    if len(points_of(means)[0]) > 1:
        raise InputError(
            "these filters differ in their inputs, so their bands cannot be averaged; select a "
            "replicate, or compare their likelihoods with plot_likelihood"
        )
    if lost := {NAME, "time", "quantile"} - set(quantiles.dims):
        raise InputError(f"the bands need the dim {min(lost)!r}; select along it with a list")
    bands = _with_data(xr.Dataset({"mean": means, "quantiles": quantiles}), dataset)
    bands = _chosen(bands, names, dataset.attrs["axes"])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # if all have failed
        bands = bands.mean(REPLICATE).compute()
    failed_at = along_replicates(dataset, "failed_at").compute()
    if failed_at.notnull().any():
        bands["failed_at"] = failed_at.fillna(np.inf).min(REPLICATE).where(np.isfinite)
    filters = means.sizes[REPLICATE]
    particles = dataset.attrs["particles"]
    source = f"{counted(filters, 'filter')} of {counted(particles, 'particle')}"
    return bands.assign_attrs(
        verdict_in(dataset.attrs),
        axes=dataset.attrs["axes"],
        t_start=dataset.attrs["t_start"],
        source=source,
    )


def of_posterior(
    posterior: xr.Dataset, names: Names, total: Total, draws: int, part: int | None, model: Models
) -> xr.Dataset:
    """Return the dataset of `Posterior.filtered`."""
    filters, _, log_likelihoods = accepted_filters(posterior, part, model, whole(draws, "draws", 1))
    attrs = attributes_by_part(posterior.attrs)[place_of_part(posterior, part)]
    filters, axes = _summarising(filters, names, total, _PERCENTILES, attrs["axes"])
    results = compute_in_memory(FilterJob(filters, "auto"), None, None, None, None)
    require_same(log_likelihoods, results["log_likelihood"])
    paths = filters.paths
    wanted, observed = _wanted_and_observed(filters)
    pooled = np.quantile(
        results["filtered_quantiles"][:, :, wanted], QUANTILES, (0, 3), method="inverted_cdf"
    )
    bands = xr.Dataset(
        {
            "mean": (("time", NAME), results["filtered_mean"][:, :, wanted].mean(axis=0)),
            "quantiles": (("time", NAME, "quantile"), np.moveaxis(pooled, 0, -1)),
        },
        {"time": paths.times, NAME: observed["observation"].to_numpy(), "quantile": QUANTILES},
    )
    bands = with_dates(_with_data(bands, observed), paths.model.network.calendar)
    bands = _chosen(bands, None if total else names, axes)
    source = f"the filters of {counted(len(log_likelihoods), 'draw')}"
    verdict = verdict_in(posterior.attrs)
    return bands.assign_attrs(verdict, axes=axes, t_start=paths.t_start, source=source)


def _with_totals(
    dataset: xr.Dataset, names: Names, total: Total, model: Model | None
) -> xr.Dataset:
    """Return the same filters, run again for the bands of totals, since quantiles do not add up."""
    filters, places, selected = selected_filters(dataset, model)
    filters, axes = _summarising(filters, names, total, QUANTILES, dataset.attrs["axes"])
    job = ChosenRows.crossing(FilterJob(filters, "auto"), places)
    results = compute_in_memory(job, None, None, None, None)
    require_same(selected, results["log_likelihood"].reshape(selected.shape))
    wanted, observed = _wanted_and_observed(filters)
    labels = {"time": filters.paths.times, NAME: observed["observation"].to_numpy()}
    totals = xr.Dataset(coords={**selected.coords, **labels, "quantile": QUANTILES})
    for name in ("filtered_mean", "filtered_quantiles"):
        values = results[name][:, :, wanted]
        dims = (*selected.dims, *FILTER_OUTPUTS[name].dims)
        totals[name] = dims, values.reshape(*selected.shape, *values.shape[1:])
    totals = totals.assign_coords(observed).sel(time=dataset["time"].to_numpy())
    totals = totals.squeeze([dim for dim in selected.dims if dim not in dataset.dims])
    rest = dataset.drop_vars(
        [NAME, "quantile", "observation", *totals.data_vars, *DATA_TABLES], errors="ignore"
    )
    return rest.merge(totals, compat="override", join="exact").assign_attrs(axes=axes)


def _summarising(
    filters: FilterSpec, names: Names, total: Total, levels: Floats, axes: str
) -> tuple[FilterSpec, str]:
    """Return the filters with these names recorded and their totals taken.

    With them comes the attribute `axes`, as JSON, for the axes that the totals leave.
    """
    if "time" in listed(total):
        raise InputError(
            "each band is given the data up to its own time, so none adds up over time"
        )
    observed = filters.paths.options.recorded.observation
    if names is None:
        names = (
            list(dict.fromkeys(element.partition("[")[0] for element in observed)) if total else []
        )
    filters = filters.summarising(listed(names), levels)
    if not total:
        return filters, axes
    recorded = np.array(filters.paths.options.recorded.over_time, object)
    catalogue = catalogue_of(xr.DataArray(np.zeros(len(recorded)), {NAME: recorded}), axes)
    totals = {}
    axes_left = {"labels": dict[str, Any](), "arrays": dict[str, Any]()}
    for quantity in find(catalogue, names, total):
        groups = np.split(quantity.members, quantity.terms.cumsum()[:-1])
        for labels, terms in zip(itertools.product(*quantity.axes.values()), groups, strict=True):
            totals[element_name(quantity.name, labels) if labels else quantity.name] = terms[
                terms >= 0
            ]
        axes_left["labels"] |= quantity.axes
        if quantity.axes:
            axes_left["arrays"][quantity.name] = list(quantity.axes)
    filter_data = filters.filter_data._replace(totals=tuple(totals.items()))
    return filters._replace(filter_data=filter_data), json.dumps(axes_left)


def _wanted_and_observed(filters: FilterSpec) -> tuple[slice, xr.Dataset]:
    """Return where the totals, or else all names, lie among the results, and the data for them."""
    recorded = filters.paths.options.recorded
    filter_data = filters.filter_data
    names = np.array(recorded.over_time, object)
    labels = {"time": filter_data.times, "observation": np.array(recorded.observation, object)}
    tables = {
        name: (("time", "observation"), table) for name, table in filters.data_tables().items()
    }
    data = xr.Dataset(tables, labels).reindex(observation=names)
    if not filter_data.totals:
        return slice(None), data
    totals = {}
    for name, combine in ((OBSERVED, np.sum), (OBSERVED_OVER, np.max)):
        if name in data:
            columns = [
                combine(data[name].to_numpy()[:, terms], 1) for _, terms in filter_data.totals
            ]
            totals[name] = ("time", "observation"), np.column_stack(columns)
    labels["observation"] = np.array([name for name, _ in filter_data.totals], object)
    return slice(len(names), None), xr.Dataset(totals, labels)


def _with_data(bands: xr.Dataset, data: xr.Dataset) -> xr.Dataset:
    """Return the bands with the tables of the data beside them, along the dim `name`."""
    for name in DATA_TABLES:
        if name not in data:
            continue
        table = data[name].reset_coords(drop=True).rename(observation=NAME).compute()
        bands = bands.assign({name: table.reindex({NAME: bands[NAME].to_numpy()})})
    return bands


def _chosen(bands: xr.Dataset, names: Names, axes: str) -> xr.Dataset:
    """Return the bands of these names only. The name of an array stands for all its elements."""
    if names is None:
        return bands
    if isinstance(names, xr.DataArray) or not all(isinstance(name, str) for name in listed(names)):
        raise InputTypeError(f"the bands take recorded names, got {brief(names)}")
    quantities = find_flat(catalogue_of(bands["observed"], axes), names, False)
    labels = dict.fromkeys(label for quantity in quantities for label in quantity.labels)
    return bands.sel({NAME: list(labels)})
