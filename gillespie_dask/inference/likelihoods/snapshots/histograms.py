"""Draws the histograms of individuals over a model's, with a panel for each time and condition."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gillespie_dask.analysis.lookup.names import unused
from gillespie_dask.analysis.lookup.selection import select_times
from gillespie_dask.analysis.plots.facets import Curve, Facets, has_role, whole_ticks
from gillespie_dask.analysis.plots.histograms import bins_for_sample
from gillespie_dask.analysis.statistics.summary import NAME
from gillespie_dask.dates import DATE, date_text
from gillespie_dask.dates.in_results import with_dates
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import UnknownNameError, brief, suggest
from gillespie_dask.inference.data.cells import Mark
from gillespie_dask.inference.data.individuals import Individuals
from gillespie_dask.model.display import counted
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.schema import listed
from gillespie_dask.typedefs import Floats

_MOST_BINS = 40
_BAND = 0.95
_DATA_ALPHA = 0.3
_BAND_ALPHA = 0.35
_DOTS: dict[str, Any] = {"linestyle": "none", "marker": "o", "ms": 4.5, "mec": "white", "mew": 0.4}
_LIMIT_REMARKS = {
    Mark.BELOW: "A count that is only known to be below a limit is spread evenly below it",
    Mark.ABOVE: "A count that is only known to be above a limit stands just above it",
}


class Histogram(NamedTuple):
    """One observed element among the individuals that share a time and their conditions."""

    element: int
    rows: slice
    edges: Floats  # for counts, halfway between two
    is_whole: bool


# Takes some histograms, and returns for each the model's probabilities along (draw, bin).
Expected = Callable[[Sequence[Histogram]], Sequence[Floats]]


def plot_histograms(
    individuals: Individuals,
    network: Network,
    expected: Expected,
    names: str | Iterable[str] | None,
    time: Any,
    layout: Mapping[str, Any],
    source: str,
    caveats: str,
) -> Figure:
    """Draw the histograms. `source` says where the model's come from."""
    elements = _chosen(individuals.elements, names)
    groups = _at_times(individuals, network, time)
    labels_by_group = [_labels(individuals, network, rows) for rows in groups]
    dims: dict[str, list[Any]] = {NAME: [individuals.elements[place] for place in elements]}
    dims |= {dim: sorted({each[dim] for each in labels_by_group}) for dim in labels_by_group[0]}
    order = [*list(dims)[1:], NAME]  # times go across, and names down
    dims = {dim: dims[dim] for dim in order if len(dims[dim]) > 1 or has_role(dim, layout)}
    facets = Facets(dims, {"sharey": False, **layout})
    facets.sharex = len(elements) == 1

    histograms = {}
    for name_place, element in enumerate(elements):
        distribution = DISTRIBUTIONS[network.element(individuals.elements[element]).op]
        values = np.concatenate([individuals.values[rows, element] for rows in groups])
        if np.isnan(values).all():
            continue
        size = sum(int(individuals.counts[rows].sum()) for rows in groups) / len(groups)
        if any(Mark.BELOW in individuals.marks[rows, element] for rows in groups):
            values = np.append(values, 0)  # down to which such a count is spread
        edges = _edges(values[~np.isnan(values)], size, is_whole=distribution.whole)
        for rows, labels in zip(groups, labels_by_group, strict=True):
            if not np.isnan(individuals.values[rows, element]).all():
                at = [name_place if dim == NAME else dims[dim].index(labels[dim]) for dim in dims]
                histograms[tuple(at)] = Histogram(element, rows, edges, distribution.whole)
    by_place = dict(zip(histograms, expected(list(histograms.values())), strict=True))
    for curve in facets.draw():
        place = tuple(curve.at[dim] for dim in dims)
        if place in histograms:
            _draw(curve, individuals, histograms[place], by_place[place], facets.hue is not None)

    colour = "0.2" if facets.hue else "C0"
    bars = Patch(color="0.2", alpha=_DATA_ALPHA, lw=0)
    key: dict[str, Artist] = {"data": Line2D([], [], color=colour, **_DOTS) if facets.hue else bars}
    key["model"] = Line2D([], [], color=colour)
    if any(len(chances) > 1 for chances in by_place.values()):
        key[f"{_BAND:.0%} of its draws"] = Patch(color=colour, alpha=_BAND_ALPHA, lw=0)
    count = sum(int(individuals.counts[rows].sum()) for rows in groups)
    note = f"{counted(count, 'individual')}; the model from {source}"
    for mark, remark in _LIMIT_REMARKS.items():
        if any(mark in individuals.marks[each.rows, each.element] for each in histograms.values()):
            note += f"\n{remark}"
    x = individuals.elements[elements[0]] if len(elements) == 1 else "value"
    return facets.finish(x, "share per bin", note, caveats, key=key)


def _chosen(elements: Sequence[str], names: str | Iterable[str] | None) -> list[int]:
    """Return the places of the elements that some names or arrays stand for."""
    chosen = []
    for name in elements if names is None else listed(names):
        places = [n for n, each in enumerate(elements) if name in (each, each.partition("[")[0])]
        if not places:
            raise UnknownNameError(f"the data has no {brief(name)}{suggest(name, elements)}")
        chosen += places
    return list(dict.fromkeys(chosen))


def _at_times(individuals: Individuals, network: Network, time: Any) -> list[slice]:
    """Return the groups of rows that have these times."""
    times = with_dates(xr.Dataset(coords={"time": np.unique(individuals.times)}), network.calendar)
    chosen = np.atleast_1d(select_times(times, time)["time"])
    return [rows for rows in individuals.groups if individuals.times[rows.start] in chosen]


def _labels(individuals: Individuals, network: Network, rows: slice) -> dict[str, Any]:
    """Return the time and the conditions of a group of rows."""
    time = individuals.times[rows.start]
    labels: dict[str, Any] = {"time": float(time)}
    if network.calendar:
        labels = {DATE: date_text(network.calendar.dates(np.array([time])))[0]}
    values = individuals.condition_values[rows.start].tolist()
    for name, value in zip(individuals.conditions, values, strict=True):
        labels[unused(name, [NAME, *labels])] = value
    return labels


def _edges(values: Floats, size: float, *, is_whole: bool) -> Floats:
    """Return the edges of bins that span the values, and suit a histogram of so many."""
    bins = min(bins_for_sample(size), _MOST_BINS)
    low = float(values.min())
    high = float(values.max())
    if not is_whole:
        margin = 0.05 * (high - low) or 1.0
        return np.linspace(low - margin, high + margin, bins + 1)
    low = 0.0 if low < high / 2 else max(low - 1, 0)
    width = math.ceil((high - low + 1) / bins)
    return np.arange(low, high + 2 * width + 1, width) - 0.5


def _draw(
    curve: Curve, individuals: Individuals, histogram: Histogram, chances: Floats, has_hue: bool
) -> None:
    ax, _, colour = curve
    element, rows, edges, is_whole = histogram
    has_value = ~np.isnan(individuals.values[rows, element])
    values = individuals.values[rows, element][has_value]
    counts = individuals.counts[rows][has_value]
    marks = individuals.marks[rows, element][has_value]
    values = values + (marks == Mark.ABOVE)
    is_spread = marks == Mark.BELOW
    heights = np.histogram(values[~is_spread], edges, weights=1.0 * counts[~is_spread])[0]
    for limit, count in zip(values[is_spread], counts[is_spread], strict=True):
        heights += np.histogram(np.arange(limit), edges)[0] * count / limit
    shares = heights / counts.sum()
    if has_hue:  # bars in the colour of the model's band could not be told from it
        ax.plot((edges[:-1] + edges[1:]) / 2, shares, color=colour, zorder=3, **_DOTS)
    else:
        ax.stairs(shares, edges, fill=True, color="0.2", alpha=_DATA_ALPHA, lw=0)
    low, high = np.quantile(chances, [(1 - _BAND) / 2, (1 + _BAND) / 2], axis=0)
    if len(chances) > 1:
        ax.stairs(high, edges, baseline=low, fill=True, color=colour, alpha=_BAND_ALPHA, lw=0)
    ax.stairs(chances.mean(axis=0), edges, baseline=None, color=colour, lw=1.3)
    ax.set_ylim(bottom=0, auto=None)
    if is_whole:
        ax.xaxis.set_major_locator(whole_ticks())
