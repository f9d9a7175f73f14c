"""Tells whether the results of filters can be trusted, and what to do if not.

A filter *collapses* at a time at which only a few of its particles carry the weight. Its bands and
states are then too narrow, and its likelihood is mostly too low.
"""

import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gillespie_dask.dates import Calendar, time_text
from gillespie_dask.inference.likelihoods.filters.points import along_replicates, points_of
from gillespie_dask.inference.likelihoods.filters.variables import FILTER
from gillespie_dask.runs.long_steps import has_step_findings, long_step_doubts
from gillespie_dask.runs.verdict import inherited_doubts, verdict_of, with_verdict
from gillespie_dask.typedefs import REPLICATE, Floats, Ints

if TYPE_CHECKING:
    import xarray as xr

_SIZE = "effective_sample_size"
_ENOUGH_EFFECTIVE = 10.0


def judged(filters: "xr.Dataset", *, everywhere: bool = False) -> "xr.Dataset":
    """Return these filters with their own verdict, in place of any from before a selection.

    A likelihood surface has hopeless corners, so only its best point is judged. Bands and
    states are used at every point, and are judged `everywhere`.
    """
    if not {_SIZE, "log_likelihood", "time", REPLICATE} <= filters.variables.keys():
        return filters  # the user has dropped what it would go by
    if not filters[_SIZE].size:
        return filters
    return with_verdict(filters, verdict_of(doubts(filters, everywhere=everywhere)))


def doubts(filters: "xr.Dataset", *, everywhere: bool) -> Iterator[str]:
    """Yield each reason for doubt, with its remedy."""
    yield from inherited_doubts(json.loads(filters.attrs[FILTER]))
    yield from _collapse(filters, everywhere=everywhere)
    if has_step_findings(filters):
        yield from long_step_doubts(filters if everywhere else _best_filter(filters))


def _best_filter(filters: "xr.Dataset") -> "xr.Dataset":
    """Return the one filter whose likelihood is the highest."""
    log_likelihoods = filters["log_likelihood"].compute().fillna(-np.inf)
    places = np.unravel_index(log_likelihoods.to_numpy().argmax(), log_likelihoods.shape)
    return filters.isel(dict(zip(log_likelihoods.dims, places, strict=True)))


def _collapse(filters: "xr.Dataset", *, everywhere: bool) -> Iterator[str]:
    """Yield a doubt if the filters have collapsed at the best point, or at any if `everywhere`.

    A point has collapsed if half of its filters have, since one among many may just be unlucky.
    """
    particles = filters.attrs["particles"]
    # Less is asked of few particles, or a small filter would be doubted for its size alone.
    enough = min(_ENOUGH_EFFECTIVE, math.sqrt(particles) / 2)
    sizes = along_replicates(filters, _SIZE)
    if "time" not in sizes.dims:
        sizes = sizes.expand_dims("time")
    log_likelihoods = along_replicates(filters, "log_likelihood")
    points = points_of(log_likelihoods)[1]
    if everywhere:
        least_sizes = sizes.compute().min("time")
        share = _share_by_point(least_sizes < enough, least_sizes.notnull(), points)
        chosen = share.argmax()
    else:
        chosen = np.nan_to_num(log_likelihoods.to_numpy(), nan=-np.inf).argmax()
    *swept, replicate = np.unravel_index(chosen, log_likelihoods.shape)
    place = dict(zip(log_likelihoods.dims[:-1], swept, strict=True))
    sizes = sizes.isel(place | {REPLICATE: np.flatnonzero(points == points[replicate])})
    sizes = sizes.compute().dropna(REPLICATE, how="all")  # which leaves out masked filters
    collapsed = sizes.isel({REPLICATE: (sizes < enough).any("time").to_numpy()})
    if not collapsed.size or 2 * collapsed.sizes[REPLICATE] < sizes.sizes[REPLICATE]:
        return

    typical = collapsed.isel({REPLICATE: _place_of_median(collapsed.min("time"))})
    worst = typical.isel(typical.argmin(["time"]))
    when = time_text(float(worst["time"]), Calendar.starting(filters.attrs.get("calendar")))
    if worst > 0:
        symptom = f"its {particles:,} particles had an effective size of {float(worst):.2g}"
    else:
        symptom = "no particle could explain the data"
    where = ""
    if log_likelihoods.size > sizes.sizes[REPLICATE] and (swept or points.any()):
        where = " at some of the points" if everywhere else " at the best point"
    yield (
        f"The filter collapsed{where}: at {when} {symptom}, so its likelihood, bands and states "
        f"cannot be relied on. Look at the data there, and use more particles, inputs that suit "
        f"the data better, or observations that spread more"
    )


def _share_by_point(is_true: "xr.DataArray", is_known: "xr.DataArray", points: Ints) -> Floats:
    """Return for each filter the share of the known filters at its point that have `is_true`."""
    true_counts, known_counts = np.zeros((2, *is_true.shape))
    np.add.at(true_counts.T, points, is_true.to_numpy().T)
    np.add.at(known_counts.T, points, is_known.to_numpy().T)
    shares: Floats = true_counts / np.maximum(known_counts, 1)
    return shares[..., points]


def _place_of_median(values: "xr.DataArray") -> int:
    return int(values.to_numpy().argsort()[values.size // 2])
