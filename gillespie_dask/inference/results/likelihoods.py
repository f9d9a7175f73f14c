"""The likelihood of several filters together."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gillespie_dask.analysis.lookup.repeats import refuse_same_values
from gillespie_dask.dates import Calendar, time_text
from gillespie_dask.inference.likelihoods.filters.points import along_replicates, points_of
from gillespie_dask.inference.likelihoods.filters.spec import NOISE
from gillespie_dask.runs.verdict import verdict_in
from gillespie_dask.typedefs import REPLICATE

POINT = "point"


def summarise(dataset: xr.Dataset) -> xr.Dataset:
    """Return the dataset of `Filters.summary`.

    The filters are sorted by point, which is a set of the same inputs, so that each sum over a
    point's filters is a sum over a slice.
    """
    array = along_replicates(dataset, "log_likelihood").compute()
    refuse_same_values([array.where(np.isfinite(array))])
    firsts, points = points_of(array)
    order = points.argsort(kind="stable")
    points = points[order]
    log_likelihoods = array.to_numpy()[..., order]
    starts = points.searchsorted(np.arange(len(firsts)))

    def total(values: NDArray[Any]) -> NDArray[Any]:
        """Add up the values over the filters of each point, less any that are masked."""
        return np.add.reduceat(np.where(np.isnan(log_likelihoods), 0, values), starts, axis=-1)

    with np.errstate(all="ignore"):  # no filter, or only one, may have come through
        filters = total(np.ones(log_likelihoods.shape, int))
        failed = total(log_likelihoods == -np.inf)
        top = np.fmax.reduceat(log_likelihoods, starts, axis=-1)
        ratios = np.exp(log_likelihoods - top[..., points])
        mean = total(ratios) / filters
        # The jackknife, as in pomp's logmeanexp. The delta method could never give more than 1.
        is_top = log_likelihoods == top[..., points]
        log_sum_below_top = np.logaddexp.reduceat(
            np.where(log_likelihoods < top[..., points], log_likelihoods, -np.inf), starts, -1
        )
        log_sums_without_each = (
            np.where(  # subtracting a lone top from the sum would leave only rounding
                is_top & (total(is_top) == 1)[..., points],
                (log_sum_below_top - top)[..., points],
                np.log(total(ratios)[..., points] - ratios),
            )
        )
        scatter = total(
            (log_sums_without_each - (total(log_sums_without_each) / filters)[..., points]) ** 2
        )
        sem = np.sqrt(scatter * (filters - 1) / filters)
        log_variance = total(
            (log_likelihoods - (total(log_likelihoods) / filters)[..., points]) ** 2
        ) / (filters - 1)
        failure_times = along_replicates(dataset, "failed_at").to_numpy()[..., order]
        figures = {
            "log_likelihood": np.where(top == -np.inf, top, top + np.log(mean)),
            "sem": np.where((failed > 0) & (filters - failed == 1), np.inf, sem),
            "std": np.sqrt(log_variance),
            "filters": filters,
            "failed": failed,
            "failed_at": np.fmin.reduceat(failure_times, starts, axis=-1),
        }
    if NOISE in dataset.attrs:  # even one filter is then exact
        figures["sem"] = figures["std"] = np.where(filters > 0, 0.0, np.nan)
    coords = array.isel({REPLICATE: firsts}).drop_vars(REPLICATE).coords
    attrs = {key: dataset.attrs[key] for key in ("calendar",) if key in dataset.attrs}
    attrs |= verdict_in(dataset.attrs)
    summary = xr.Dataset(
        {name: (array.dims, values) for name, values in figures.items()}, coords, attrs
    )
    return summary.rename({REPLICATE: POINT}) if len(firsts) > 1 else summary.squeeze(REPLICATE)


def first_failure(summary: xr.Dataset) -> str:
    """Return the earliest time at which any filter failed, as text."""
    calendar = Calendar.starting(summary.attrs.get("calendar"))
    return time_text(float(summary["failed_at"].min()), calendar)
