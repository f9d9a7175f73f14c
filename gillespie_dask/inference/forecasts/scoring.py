"""Scores a forecast against data.

Every score comes from the quantiles of a summary, so it takes bounded memory, and a store or a
summary's sketches serve as well as replicates do.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.statistics.summary import quantile_levels
from gillespie_dask.errors import InputError
from gillespie_dask.inference.forecasts.outcomes import outcomes_of
from gillespie_dask.inference.forecasts.target import HUB_QUANTILES, Target
from gillespie_dask.runs.verdict import verdict_in
from gillespie_dask.typedefs import REPLICATE, Floats, Ints

BAND = "band"
_MOST_MEMBERS = 1000  # more replicates are stood for by so many quantiles
_MOST_NUMBERS = 2**22  # of those, at a time
_MEANINGS = {
    "observed": "the data",
    "median": "of the forecast",
    "crps": "continuous ranked probability score",
    "wis": "weighted interval score",
    "covered": "1 if the data lies in the central band, and else 0",
}


def score(target: Target, data: Any, gaps: Any, bands: ArrayLike) -> xr.Dataset:
    """Return the dataset of `Forecasts.score`."""
    widths = np.atleast_1d(bands)
    if widths.dtype.kind != "f" or not ((widths > 0) & (widths < 1)).all():
        raise InputError(f"bands must lie between 0 and 1, as in (0.5, 0.95), got {bands!r}")
    widths = quantile_levels(widths)
    outcomes = outcomes_of(target, data, gaps)
    scored = None
    for begins in _alike(outcomes, target):
        parts = [
            _scores(target, outcomes.isel(time=places), places, begins[places], widths)
            for places in _batches(np.flatnonzero(~np.isnan(begins)), target)
        ]
        joined = xr.concat(parts, "time", data_vars="all", coords="minimal", compat="override")
        scored = joined if scored is None else scored.combine_first(joined)
    if scored is None:
        raise InputError(f"the data has no value of {target.name} at a time of the forecast")
    for name, meaning in _MEANINGS.items():
        scored[name].attrs = {"long_name": meaning}
    return scored.assign_attrs(verdict_in(target.catalogue.dataset.attrs))


def _alike(outcomes: xr.Dataset, target: Target) -> Iterator[Floats]:
    """Yield for each time where one of its values' intervals begins, or NaN, until all have been.

    Nearly always the elements share their intervals, and there is just one such array.
    """
    begins = outcomes["begin"].to_numpy().reshape(len(target.times), -1)
    while not np.isnan(begins).all():
        latest = np.fmax.reduce(begins, axis=1)
        yield latest
        begins = np.where(begins < latest[:, None], begins, np.nan)


def _batches(places: Ints, target: Target) -> list[Ints]:
    source = target.quantity.source
    points = math.prod(
        source.sizes[dim] for dim in source.dims[:-1] if dim not in (REPLICATE, "time")
    )
    numbers = len(places) * points * len(target.quantity.labels) * len(_member_levels(target))
    return np.array_split(places, min(len(places), math.ceil(numbers / _MOST_NUMBERS)))


def _member_levels(target: Target) -> Floats:
    """Return the levels whose quantiles are the sorted replicates, or stand for them evenly."""
    count = target.replicates
    if count <= _MOST_MEMBERS:
        return np.linspace(0, 1, count)
    return (np.arange(_MOST_MEMBERS) + 0.5) / _MOST_MEMBERS


def _scores(
    target: Target, outcomes: xr.Dataset, places: Ints, begins: Floats, widths: Floats
) -> xr.Dataset:
    """Return the scores at some of the target's times, of the values that begin at `begins`."""
    import scoringrules

    ends = np.append(0.5 - widths / 2, 0.5 + widths / 2)
    levels, back = np.unique(
        np.concatenate([HUB_QUANTILES, ends, _member_levels(target)]), return_inverse=True
    )
    of_hub, of_ends, of_members = np.split(back, np.cumsum([len(HUB_QUANTILES), len(ends)]))
    quantiles = target.summary(target.times[places], begins, levels)["quantiles"]
    # The data has the last dims: the time and the axes.
    axes = quantiles.dims[-1 - len(target.quantity.axes) : -1]
    quantiles = quantiles.transpose(..., "time", *axes, "quantile")
    cells = quantiles.isel(quantile=0, drop=True)

    is_scored = outcomes["begin"] == xr.DataArray(begins, dims="time")
    observed = outcomes["value"].where(is_scored).to_numpy()
    is_limit = outcomes["is_limit"].to_numpy()
    # A count such as <5 cannot tell 0 from 4, so neither may its score: both sides are raised to 4.
    value = np.broadcast_to(observed - is_limit, cells.shape)
    floor = np.where(is_limit, observed - 1, -np.inf)[..., None]
    whole = target.rounded(quantiles).to_numpy()
    members = np.maximum(quantiles.to_numpy()[..., of_members], floor)
    at_hub_levels = np.maximum(whole[..., of_hub], floor)
    lower, upper = np.split(np.maximum(whole[..., of_ends], floor), 2, axis=-1)

    crps = scoringrules.crps_ensemble(value, members, estimator="qd", backend="numpy")
    # The weighted interval score is twice the mean score of its quantiles (Bracher et al., 2021).
    of_quantiles = scoringrules.quantile_score(
        value[..., None], at_hub_levels, np.array(HUB_QUANTILES), backend="numpy"
    )
    is_known = ~np.isnan(value[..., None] + lower)
    covered = np.where(is_known, (lower <= value[..., None]) & (value[..., None] <= upper), np.nan)
    variables = {
        "observed": (("time", *axes), np.where(is_limit, np.nan, observed)),
        "median": (
            cells.dims,
            np.where(is_known[..., 0], whole[..., levels == 0.5][..., 0], np.nan),
        ),
        "crps": (cells.dims, np.where(is_known[..., 0], np.reshape(crps, cells.shape), np.nan)),
        "wis": (cells.dims, 2 * of_quantiles.mean(axis=-1)),
        "covered": ((*cells.dims, BAND), covered),
    }
    return xr.Dataset(variables, cells.coords).assign_coords({BAND: widths})
