"""The likelihood of several filters together."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gillespie_dask.analysis.lookup.repeats import refuse_same_values
from gillespie_dask.dates import Calendar, time_text
from gillespie_dask.inference.likelihoods.filters.points import along_replicates, points_of
from gillespie_dask.runs.verdict import verdict_in
from gillespie_dask.typedefs import REPLICATE

POINT = "point"


def summarise(dataset: xr.Dataset) -> xr.Dataset:
    array = along_replicates(dataset, "log_likelihood").compute()
    refuse_same_values([array.where(np.isfinite(array))])
    firsts, points = points_of(array)
    order = points.argsort(kind="stable")
    points = points[order]
    logs = array.to_numpy()[..., order]
    starts = points.searchsorted(np.arange(len(firsts)))

    def total(values: NDArray[Any]) -> NDArray[Any]:
        """Over the filters of each point, less any that are masked."""
        return np.add.reduceat(np.where(np.isnan(logs), 0, values), starts, axis=-1)

    with np.errstate(all="ignore"):  # no filter, or only one, may have come through
        filters = total(np.ones(logs.shape, int))
        failed = total(logs == -np.inf)
        top = np.fmax.reduceat(logs, starts, axis=-1)
        ratios = np.exp(logs - top[..., points])
        mean = total(ratios) / filters
        # The jackknife, as in pomp's logmeanexp. The delta method could never give more than 1.
        is_top = logs == top[..., points]
        rest = np.logaddexp.reduceat(np.where(logs < top[..., points], logs, -np.inf), starts, -1)
        left_out = np.where(  # subtracting a lone top from the sum would leave only rounding
            is_top & (total(is_top) == 1)[..., points],
            (rest - top)[..., points],
            np.log(total(ratios)[..., points] - ratios),
        )
        scatter = total((left_out - (total(left_out) / filters)[..., points]) ** 2)
        sem = np.sqrt(scatter * (filters - 1) / filters)
        log_variance = total((logs - (total(logs) / filters)[..., points]) ** 2) / (filters - 1)
        times = along_replicates(dataset, "failed_at").to_numpy()[..., order]
        figures = {
            "log_likelihood": np.where(top == -np.inf, top, top + np.log(mean)),
            "sem": np.where((failed > 0) & (filters - failed == 1), np.inf, sem),
            "std": np.sqrt(log_variance),
            "filters": filters,
            "failed": failed,
            "failed_at": np.fmin.reduceat(times, starts, axis=-1),
        }
    coords = array.isel({REPLICATE: firsts}).drop_vars(REPLICATE).coords
    attrs = {key: dataset.attrs[key] for key in ("calendar",) if key in dataset.attrs}
    attrs |= verdict_in(dataset.attrs)
    summary = xr.Dataset({name: (array.dims, own) for name, own in figures.items()}, coords, attrs)
    return summary.rename({REPLICATE: POINT}) if len(firsts) > 1 else summary.squeeze(REPLICATE)


def first_failure(summary: xr.Dataset) -> str:
    calendar = Calendar.starting(summary.attrs.get("calendar"))
    return time_text(float(summary["failed_at"].min()), calendar)
