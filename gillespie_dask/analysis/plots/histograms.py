"""Plots of distributions: histograms of one name, and heat maps of two."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from gillespie_dask.analysis.lookup.selection import UNFIRED, Times
from gillespie_dask.analysis.plots.facets import (
    OWN_SCALES,
    Curve,
    Facets,
    differ_in_scale,
    has_role,
    labels_along,
    whole_ticks,
)
from gillespie_dask.analysis.plots.notes import replicates_text, source_text, when_text
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.errors import InputError
from gillespie_dask.model.schema import listed
from gillespie_dask.typedefs import Floats

_UNSEEN = 1e-4  # a figure leaves out the tails of a law that have less of the probability
_NARROW = 1 / 25  # a panel whose values lie in this share of the bins may need bins of its own
_OWN_BINS = 40  # the most that such a panel gets
_MOST_ZOOMS = 3
_FEWEST_BINS = 10  # that a figure chooses, however small the sample
_BULK = 0.9  # the share of the probability that a heat map's colours have to tell from none
_MOST_LINEAR = 30  # the ratio of probabilities that a linear scale of colour can show


def bins_for_sample(size: float, dims: int = 1) -> int:
    """Return how many bins along each of its dims suit a histogram of so many values."""
    return max(_FEWEST_BINS, int(2 * size ** (1 / (1 + dims))))


def times_to_bin(time: Times, layout: Mapping[str, Any]) -> tuple[Times, bool]:
    """Return the output times of a figure, and whether to pool them or to tell them apart."""
    if not has_role("time", layout):
        return time, True
    if time is None:
        return slice(None), False
    return time if isinstance(time, slice) else listed(time), False


def plot_distribution(
    distribution: Callable[[ArrayLike | None], xr.Dataset],
    bins: ArrayLike | None,
    name: str,
    layout: Mapping[str, Any],
    caveats: str,
) -> Figure:
    """Draw histograms, with error bars if they pool several times.

    `distribution` takes bins. It is asked again if its own are too fine for the size of the
    sample, or if panels need bins of their own.
    """
    result = _without_tails(distribution(bins), ["value"])
    dims = labels_along([result["probability"]], "value")
    facets = Facets(dims, layout, calendar=calendar_in(result))
    panels = [result.isel(at) for at in facets.panel_places]
    note = f"From {source_text(result)}"
    most = _most_bins(result, ["value"]) if bins is None else math.inf
    if bins is None and (own := _with_own_bins(distribution, panels, facets.panel_places, most)):
        panels = own
        facets.sharex = False
        facets.sharey = facets.sharey or False
        caveats = "\n".join(filter(None, [OWN_SCALES, caveats]))
    elif result.sizes["value"] > most:
        result = distribution(int(most))
        panels = [result.isel(at) for at in facets.panel_places]

    label = name + ("" if "time" in dims else when_text(result))
    offset = 0
    if result["value"].dtype.kind == "i" and result["value"][0] > 2**40:
        offset = int(result["value"][0])  # a float axis cannot tell such values apart
        label = f"{label}, less {offset}"
    for curve in facets.draw():
        panel = panels[facets.panels.index(curve.ax)]
        _draw_histogram(curve, panel.isel(curve.at, missing_dims="ignore"), offset)
    if "sem" in result.data_vars:
        note += "; bars span two standard errors each way"
    if UNFIRED in result.data_vars and result[UNFIRED].max() > 0:
        note += f"; it did not fire in another {replicates_text(result[UNFIRED])}"
    y = "probability" if all(map(_has_bin_per_value, panels)) else "probability per bin"
    return facets.finish(label, y, note, caveats)


def plot_joint(
    distribution: Callable[[Any], xr.Dataset], bins: Any, layout: Mapping[str, Any], caveats: str
) -> Figure:
    """Draw a joint distribution as a heat map, which is darkest where there is no probability.

    `distribution` takes bins. It is asked again if its own are too fine for the size of the sample.
    """
    result = _without_tails(distribution(bins), ["x", "y"])
    most = _most_bins(result, ["x", "y"])
    if bins is None and max(result.sizes["x"], result.sizes["y"]) > most:
        result = distribution(int(most))
    dims = labels_along([result["probability"]], "x", "y")
    facets = Facets(dims, layout, calendar=calendar_in(result))
    if facets.hue:
        raise InputError(f"colour shows the probability here, so {facets.hue} needs panels")
    edges = [np.append(result[dim], result[f"{dim}_upper"][-1]) for dim in "xy"]
    are_whole = [dim_edges.dtype.kind == "i" for dim_edges in edges]
    centred = [
        dim_edges - 0.5 * is_whole for dim_edges, is_whole in zip(edges, are_whole, strict=True)
    ]
    probability = result["probability"].fillna(0).transpose(..., "y", "x")
    scale = _colour_scale(probability.to_numpy())
    colours = colormaps["viridis"]
    colours = colours.with_extremes(bad=colours(0.0))  # to a logarithmic scale, zero is bad
    for ax, at, _ in facets.draw():
        shares = probability.isel(at)
        mesh = ax.pcolormesh(*centred, shares, norm=scale, cmap=colours, rasterized=True)
        for axis, is_whole in zip((ax.xaxis, ax.yaxis), are_whole, strict=True):
            if is_whole:
                axis.set_major_locator(whole_ticks())
    note = f"From {source_text(result)}{'' if 'time' in dims else when_text(result)}"
    figure = facets.finish(result.attrs["x"], result.attrs["y"], note, caveats)
    extend = "min" if isinstance(scale, LogNorm) else "neither"
    figure.colorbar(mesh, ax=facets.panels, label="probability per bin", extend=extend)
    return figure


def _most_bins(result: xr.Dataset, dims: Sequence[str]) -> float:
    """Return the most bins along each dim that a sample can fill. An exact law fills any number."""
    if "frequency" not in result:
        return math.inf
    sizes = result["frequency"].sum(dims).to_numpy()
    mean_size = sizes.sum() / max(np.count_nonzero(sizes), 1)
    return bins_for_sample(float(mean_size), len(dims))


def _colour_scale(probability: Floats) -> Normalize:
    """Return a linear scale, or a logarithmic one if a few cells would outshine all the rest.

    The last two dims are those of a panel.
    """
    highest = probability.max()
    if not highest > 0:
        return Normalize(0, 1)
    panels = probability.reshape(-1, probability.shape[-2] * probability.shape[-1])
    faintest = min(_faintest_of_bulk(cells) for cells in panels if cells.any())
    if highest < _MOST_LINEAR * faintest:
        return Normalize(0, highest)
    return LogNorm(faintest / 4, highest)


def _faintest_of_bulk(cells: Floats) -> float:
    """Return the least probability among the likeliest cells that together hold the bulk."""
    ordered = np.sort(cells)[::-1]
    sums = ordered.cumsum()
    return float(ordered[sums.searchsorted(_BULK * sums[-1])])


def _draw_histogram(curve: Curve, result: xr.Dataset, offset: int) -> None:
    ax, _, colour = curve
    edges = _edges(result) - offset - 0.5 * _has_bin_per_value(result)
    heights = result["probability"].fillna(0)
    ax.stairs(heights, edges, fill=True, color=colour, alpha=0.3, lw=0)
    ax.stairs(heights, edges, color=colour)
    if "sem" in result.data_vars:
        sem = result["sem"].fillna(0)
        middles = (edges[:-1] + edges[1:]) / 2
        ax.vlines(middles, (heights - 2 * sem).clip(0), heights + 2 * sem, color=colour, lw=1)
    if _has_bin_per_value(result):
        ax.xaxis.set_major_locator(whole_ticks())


def _edges(result: xr.Dataset) -> NDArray[Any]:
    return np.append(result["value"], result["upper"][-1])


def _has_bin_per_value(result: xr.Dataset) -> bool:
    edges = _edges(result)
    return edges.dtype.kind == "i" and bool((np.diff(edges) == 1).all())


def _with_own_bins(
    distribution: Callable[[ArrayLike], xr.Dataset],
    panels: Sequence[xr.Dataset],
    places: Sequence[Mapping[str, int]],
    most: float,
) -> list[xr.Dataset]:
    """Return each panel with bins that span only its values, if panels differ that much in scale.

    Otherwise return none. No panel gets more than the `most` bins.
    """
    cropped = [_cropped(panel, ["value"]) for panel in panels]
    if min(panel.sizes["value"] for panel in cropped) > _NARROW * panels[0].sizes["value"]:
        return []
    count = int(min(_OWN_BINS, most))
    zoomed = []
    for panel, at in zip(cropped, places, strict=True):
        for _ in range(_MOST_ZOOMS):
            is_fine = _has_bin_per_value(panel) or panel.sizes["value"] >= count / 2
            if is_fine and panel.sizes["value"] <= most:
                break
            panel = _cropped(distribution(_respaced(_edges(panel), count)).isel(at), ["value"])
        zoomed.append(panel)
    sizes = (float(abs(panel["value"]).max()) for panel in zoomed)
    return zoomed if differ_in_scale(sizes) else []


def _respaced(edges: NDArray[Any], count: int) -> NDArray[Any]:
    """Return the edges of up to so many bins over the same span. Whole numbers get whole widths."""
    if edges.dtype.kind != "i":
        return np.unique(np.linspace(edges[0], edges[-1], count + 1))
    width = -(-(edges[-1] - edges[0]) // count)  # rounded up
    return np.arange(edges[0], edges[-1] + width, width)


def _without_tails(result: xr.Dataset, dims: Sequence[str]) -> xr.Dataset:
    """Return a law without its far tails. A sample keeps all its bins."""
    return result if "frequency" in result else _cropped(result, dims)


def _cropped(result: xr.Dataset, dims: Sequence[str]) -> xr.Dataset:
    """Return a distribution without the bins at its ends in which a figure would show nothing."""
    unseen = 0 if "frequency" in result else _UNSEEN
    for dim in dims:
        marginal = result["probability"].fillna(0).sum([other for other in dims if other != dim])
        backwards = {dim: slice(None, None, -1)}
        above = marginal.isel(backwards).cumsum(dim).isel(backwards)
        is_seen = (marginal.cumsum(dim) > unseen) & (above > unseen)
        places = np.flatnonzero(is_seen.any([other for other in is_seen.dims if other != dim]))
        if len(places):
            result = result.isel({dim: slice(places[0], places[-1] + 1)})
    return result
