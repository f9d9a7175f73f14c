"""Smoothed bands and whole paths, from the ancestors of the last particles of many filters.

The last particles of one filter descend from ever fewer ancestors the further back one looks, and
on a long series from just one. The ancestors of independent filters never merge, so those are
pooled until there are enough.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from gillespie_dask.analysis.lookup.approximation import FEW_ANCESTORS
from gillespie_dask.analysis.lookup.names import SERIES
from gillespie_dask.analysis.lookup.selection import Names, Total
from gillespie_dask.analysis.statistics.summary import NAME
from gillespie_dask.arguments import whole
from gillespie_dask.dates import time_text
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.errors import InputError
from gillespie_dask.inference.results.choice import Choice, ensemble_attributes
from gillespie_dask.inference.results.histories.across_blocks import AcrossBlocks
from gillespie_dask.inference.results.histories.ancestry import Lineages
from gillespie_dask.inference.results.histories.division import Division, adder
from gillespie_dask.inference.results.histories.pools import Figures, Pool
from gillespie_dask.inference.results.histories.watching import SEEN, Histories, Tracing
from gillespie_dask.problem.results.outputs import HORIZON, KEPT
from gillespie_dask.runs.origin import HISTORIES, ORIGIN
from gillespie_dask.runs.verdict import verdict_in
from gillespie_dask.scheduling.planning import check_memory
from gillespie_dask.typedefs import REPLICATE, Floats

ANCESTORS = "ancestors"
_FEW = 40  # with fewer, the ends of a 95% band are merely the least and the greatest
_ENOUGH = 400  # a median is then known to a sixteenth of a deviation
_MOST_FILTERS = 100  # unless the user asks for more, or has run more
_POOLED_LINEAGES = 10_000


class _Traced(NamedTuple):
    """The pooled histories at one point."""

    histories: Histories | None  # None if every filter failed
    filters: int  # that came through, whose lineages take turns
    failed_at: float


def smoothed(
    pool: Pool, names: Names, total: Total, levels: Floats, filters: int | None = None
) -> xr.Dataset:
    """Return the bands given all the data. With no number of `filters`, take enough."""
    choice = Choice.of(pool.filters, names, total)
    across = AcrossBlocks(choice)
    division = Division(across.traced, pool.engine)
    by_point: list[Figures] = []
    counts = []
    for point in pool.points():
        traced = _trace(pool, across.traced, point, filters, _POOLED_LINEAGES)
        shape = len(choice.filters.paths.times), len(choice.labels)
        mean = np.full(shape, np.nan)
        ancestors = np.zeros(shape)
        quantiles = np.full((*shape, len(levels)), np.nan)
        for step, values, effective in _backwards(traced.histories, division, across):
            mean[step] = values.mean(axis=1)
            quantiles[step] = np.quantile(values, levels, axis=1, method="inverted_cdf").T
            ancestors[step] = effective
        by_point.append(
            {
                "mean": (("time", NAME), mean),
                "quantiles": (("time", NAME, "quantile"), quantiles),
                ANCESTORS: (("time", NAME), ancestors),
                "failed_at": ((), traced.failed_at),
            }
        )
        counts.append(traced.filters)
    return _with_any_warning(pool.bands(choice, levels, by_point, pool.source(counts)), pool)


def paths(pool: Pool, names: Names, replicates: int, filters: int | None = None) -> xr.Dataset:
    """Return so many whole histories at each point, as the results of an ensemble."""
    choice = Choice.of(pool.filters, names, False)
    recorded = choice.filters.paths.options.recorded
    times = choice.filters.paths.times
    size = 8 * replicates * len(times) * len(choice.labels) * math.prod(map(len, pool.places[:-1]))
    check_memory(3 * size, "the paths", "name less, or take fewer")
    if filters is None:
        filters = min(replicates, max(pool.size, _MOST_FILTERS))

    across = AcrossBlocks(choice)
    division = Division(across.traced, pool.engine)
    by_point: list[Figures] = []
    for point in pool.points():
        traced = _trace(pool, across.traced, point, filters, replicates)
        histories = _first_lineages(traced, replicates, pool, point)
        values = np.empty((replicates, len(times), len(choice.labels)))
        ancestors = np.empty(len(times))
        for step, at_time, effective in _backwards(histories, division, across):
            values[:, step] = at_time.T
            ancestors[step] = effective.min()
        figures: dict[str, Any] = {ANCESTORS: (("time",), ancestors)}
        for variable, dim in SERIES.items():
            if (is_there := np.isin(choice.labels, getattr(recorded, dim))).any():
                chosen = values[..., is_there].astype(KEPT[variable].dtype)
                figures[variable] = (REPLICATE, "time", dim), chosen
        figures["end_time"] = (REPLICATE,), np.full(replicates, times[-1])
        figures["termination"] = (REPLICATE,), np.full(replicates, HORIZON, np.int8)
        by_point.append(figures)

    labels = np.array(choice.labels, object)
    coords = {dim: labels[np.isin(labels, getattr(recorded, dim))] for dim in SERIES.values()}
    coords = {dim: along for dim, along in coords.items() if len(along)}
    dataset = pool.dataset(by_point, coords | {REPLICATE: np.arange(replicates)})
    dataset.attrs = verdict_in(pool.result.attrs) | ensemble_attributes(choice.filters)
    dataset.attrs |= {**choice.filters.filter_options, ORIGIN: HISTORIES}
    return _with_any_warning(dataset.set_coords(ANCESTORS), pool)


def _first_lineages(traced: _Traced, count: int, pool: Pool, point: tuple[int, ...]) -> Histories:
    """Return so many of the histories, with some twice if there are fewer."""
    if traced.histories is None:
        position = tuple(int(along[at]) for along, at in zip(pool.places, (*point, 0), strict=True))
        when = time_text(traced.failed_at, pool.filters.paths.model.network.calendar)
        raise InputError(
            f"{pool.filters.paths.describe(position)} has no paths, since no particle could "
            f"explain the data at {when}; select the filters whose log_likelihood is finite"
        )
    lineages = traced.histories.lineages
    tips = lineages.tips.take(np.arange(count), axis=1, mode="wrap")
    return traced.histories._replace(lineages=lineages._replace(tips=tips))


def _trace(
    pool: Pool,
    choice: Choice,
    point: tuple[int, ...],
    filters: int | None,
    lineages: int,
) -> _Traced:
    """Pool about so many `lineages` from so many `filters`, or else from enough of them."""
    count = pool.size if filters is None else whole(filters, "filters", 1)
    is_fixed = filters is not None or pool.is_posterior
    most = count if is_fixed else max(count, _MOST_FILTERS)
    by_row: list[Histories | Floats] = []
    failed_at = np.nan
    while True:
        rows = np.arange(len(by_row), count)
        each = math.ceil(lineages / count)
        results = pool.watch(choice, point, rows, partial(Tracing, pool.picks(rows), each))
        by_row += results[SEEN].tolist()
        failed_at = np.fmin.reduce(results["failed_at"], initial=failed_at)
        parts = [seen for seen in by_row if isinstance(seen, Histories)]
        if not parts:
            return _Traced(None, 0, failed_at)

        pooled = Lineages.of_filters([part.lineages for part in parts], each)
        histories = parts[0]._replace(lineages=pooled)
        if count == most or (ancestors := _first_ancestors(histories)) >= _ENOUGH:
            return _Traced(histories, len(parts), failed_at)
        count = min(most, math.ceil(1.1 * count * _ENOUGH / ancestors))


def _first_ancestors(histories: Histories) -> float:
    """Return the effective number of ancestors at the first time, in the unit with the fewest."""
    nodes = next(nodes for step, nodes in histories.lineages.backwards() if step == 0)
    return float(histories.lineages.effective_ancestors(nodes)[histories.units].min())


def _backwards(
    histories: Histories | None, division: Division, across: AcrossBlocks
) -> Iterator[tuple[int, Floats, Floats]]:
    """Yield each time's place, its values along (label, lineage), and each label's ancestors."""
    if histories is None:
        return
    lineages = histories.lineages
    times = division.choice.filters.paths.times
    label_count = len(division.choice.labels)
    is_crossing = division.is_crossing
    rows = np.concatenate([share.row_of_leaf for share in division.shares])
    add = adder(rows, division.row_count)
    for step, nodes in lineages.backwards():
        values, sums = np.split(add @ histories.values_at(nodes), [label_count])
        ancestors = np.full(division.row_count, float(nodes.shape[1]))
        np.minimum.at(ancestors, rows, lineages.effective_ancestors(nodes)[histories.units])
        of_labels, of_sums = np.split(ancestors, [label_count])
        if is_crossing.any():
            key = histories.key + np.uint64(step)
            values[is_crossing] = division.crossings(sums[:, None], times[[step]], key)[:, 0]
            of_labels[is_crossing] = of_sums.min(initial=nodes.shape[1])
        yield step, *across.chosen(values, of_labels, times[step])


def _with_any_warning(result: xr.Dataset, pool: Pool) -> xr.Dataset:
    """Return the result with an attribute that says so, if any time has few ancestors."""
    ancestors = result[ANCESTORS].where(result[ANCESTORS] > 0)  # a failure is told otherwise
    is_few = ancestors < min(_FEW, result.sizes.get(REPLICATE, np.inf) / 2)
    if not is_few.any():
        return result
    last = time_text(float(result["time"].where(is_few).max()), calendar_in(result))
    remedy = "take more draws" if pool.is_posterior else "take more filters"
    fewest = round(float(ancestors.min()))
    text = f"Up to {last} the histories rest on few ancestors, down to {fewest}; {remedy}"
    return result.assign_attrs({FEW_ANCESTORS: text})
