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
from gillespie_dask.inference.likelihoods.filters.blocks import Blocks, block_labels
from gillespie_dask.inference.likelihoods.filters.points import along_replicates, points_of
from gillespie_dask.inference.likelihoods.filters.spec import RESET_COUNTER
from gillespie_dask.inference.likelihoods.filters.variables import FILTER
from gillespie_dask.model.display import counted
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.problem.results.filtering import BLOCK_SIZE
from gillespie_dask.runs.long_steps import has_step_findings, long_step_doubts
from gillespie_dask.runs.verdict import inherited_doubts, verdict_of, with_verdict
from gillespie_dask.typedefs import REPLICATE, Floats, Ints

if TYPE_CHECKING:
    import xarray as xr

_SIZE = "effective_sample_size"
_ENOUGH_EFFECTIVE = 10.0
_BLOCK = "`block"  # a dim, with a name that no axis can have
_MANY_LABELS = 3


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
    if RESET_COUNTER in filters.attrs:  # which explains a collapse, and no particles would help
        yield filters.attrs[RESET_COUNTER]
    else:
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
    Each block is judged as a filter of its own would be.
    """
    particles = filters.attrs["particles"]
    # Less is asked of few particles, or a small filter would be doubted for its size alone.
    enough = min(_ENOUGH_EFFECTIVE, math.sqrt(particles) / 2)
    sizes = _sizes_by_block(filters)
    log_likelihoods = along_replicates(filters, "log_likelihood")
    points = points_of(log_likelihoods)[1]
    if everywhere:
        least_sizes = sizes.compute().min("time")
        share = _share_by_point(least_sizes < enough, least_sizes.notnull(), points)
        chosen = share.max(axis=0).argmax()
    else:
        chosen = np.nan_to_num(log_likelihoods.to_numpy(), nan=-np.inf).argmax()
    *swept, replicate = np.unravel_index(chosen, log_likelihoods.shape)
    place = dict(zip(log_likelihoods.dims[:-1], swept, strict=True))
    sizes = sizes.isel(place | {REPLICATE: np.flatnonzero(points == points[replicate])})
    sizes = sizes.compute().dropna(REPLICATE, how="all")  # which leaves out masked filters
    has_collapsed = (sizes < enough).any("time").to_numpy()
    doubted = np.flatnonzero(2 * has_collapsed.sum(axis=1) >= max(sizes.sizes[REPLICATE], 1))
    if not len(doubted):
        return

    block = doubted[sizes[doubted].min(["time", REPLICATE]).to_numpy().argmin()]
    collapsed = sizes.isel({_BLOCK: block, REPLICATE: has_collapsed[block]})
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
    if label := worst[_BLOCK].item():
        others = f" and {counted(len(doubted) - 1, 'other')}" if len(doubted) > 1 else ""
        where += f" for {label}{others}"
    yield (
        f"The filter collapsed{where}: at {when} {symptom}, so its likelihood, bands and states "
        f"cannot be relied on. Look at the data there, and use more particles, inputs that suit "
        f"the data better, or observations that spread more{_advice_on_blocks(filters)}"
    )


def _sizes_by_block(filters: "xr.Dataset") -> "xr.DataArray":
    """Return the effective sizes with a first dim for the blocks, labelled as messages name them.

    The last block has no label. It is the whole filter, or else whatever belongs to no other.
    """
    import xarray as xr

    whole = along_replicates(filters, _SIZE)
    if "time" not in whole.dims:
        whole = whole.expand_dims("time")
    labels = [""]
    sizes = whole.data[None]
    if BLOCK_SIZE in filters and filters[BLOCK_SIZE].size:
        axes = [dim for dim in filters[BLOCK_SIZE].dims if dim not in whole.dims]
        lacking = [dim for dim in whole.dims if dim not in filters[BLOCK_SIZE].dims]
        by_block = filters[BLOCK_SIZE].expand_dims(lacking).transpose(*axes, *whole.dims).data
        by_block = by_block.reshape(-1, *whole.shape)
        labels = [*block_labels(filters, axes), ""]
        # A selection leaves the whole's size, which may be that of a label that has been left out.
        is_complete = filters[BLOCK_SIZE].attrs.get("blocks") == len(by_block)
        is_the_rest = is_complete & (sizes < by_block.min(axis=0))
        sizes = np.concatenate([by_block, np.where(is_the_rest, sizes, np.nan)])
    return xr.DataArray(sizes, {**whole.coords, _BLOCK: labels}, (_BLOCK, *whole.dims))


def _advice_on_blocks(filters: "xr.Dataset") -> str:
    """Return the sentence that suggests `blocks=`, if the data has many labels on some axis."""
    if Blocks.from_record(filters.attrs) or "observation" not in filters.coords:
        return ""
    axes = json.loads(filters.attrs.get("axes", "{}"))
    observed = {array_of(name) for name in np.atleast_1d(filters["observation"]).tolist()}
    over = sorted({axis for name in observed for axis in axes.get("arrays", {}).get(name, ())})
    axis = max(over, key=lambda axis: len(axes["labels"][axis]), default=None)
    if axis is None or len(axes["labels"][axis]) < _MANY_LABELS:
        return ""
    return (
        f". The model or its start couples the labels of {axis}, so each particle must fit them "
        f"all at once; blocks={axis!r} resamples them one by one, which is approximate"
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
