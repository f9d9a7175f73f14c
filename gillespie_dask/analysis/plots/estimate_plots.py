"""Plots of contrasts, sensitivities, autocorrelations and joint distributions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gillespie_dask.analysis.plots.facets import Curve, Facets, label_text
from gillespie_dask.analysis.plots.plots import (
    labels_along,
    replicates_text,
    source_text,
    when_text,
    with_remark,
)
from gillespie_dask.analysis.statistics.contrasts import UNPAIRED
from gillespie_dask.dates import DATE, Calendar
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.errors import InputError
from gillespie_dask.trajectories.plots import along_time

_MOST_CURVES = 6  # that share a panel by default
_SPREAD_ALPHA = 0.15
_INTERVAL_ALPHA = 0.45


def plot_paired(result: xr.Dataset, layout: Mapping[str, Any], caveats: str) -> Figure:
    """Draw a contrast or a sensitivity: along time if it has that, or else along its swept dim."""
    along = result.attrs["along"]
    calendar = calendar_in(result)
    name = result.attrs["name"]
    y = "slope"
    title = f"change in {name} per unit of {along}"
    if (baseline := result.attrs.get("baseline")) is not None:
        text = f"{baseline:g}" if isinstance(baseline, float) else baseline
        y = "difference"
        title = f"each replicate's {name}, less that at {along} = {text}"
        others = result[along].to_numpy() != baseline
        if others.any():
            result = result.isel({along: others})
    if UNPAIRED in result.attrs:
        result = result.isel(quantile=[])
    x = "time" if result.sizes.get("time", 0) > 1 else along
    if result.sizes.get("time") == 1:
        result = result.squeeze("time")
    when = "" if x == "time" else when_text(result)
    dims = labels_along([result["mean"]], x)
    facets = Facets(dims, layout, along if len(dims.get(along, ())) <= _MOST_CURVES else None)
    for curve in facets.draw():
        figures = result.isel(curve.at)
        if x == "time":
            _draw_band(curve, figures["time"], figures["mean"], figures, calendar)
        else:
            _draw_points(curve, figures[x].to_numpy(), figures)
    pairing = "Unpaired" if UNPAIRED in result.attrs else "Paired"
    note = f"{pairing} {y}s of {replicates_text(result['replicates'])}{when}"
    note = with_remark(note, result.attrs.get(UNPAIRED))
    key = _key(result, y, is_band=x == "time")
    return facets.finish(DATE if calendar and x == "time" else x, y, note, caveats, title, key)


def _key(result: xr.Dataset, what: str, *, is_band: bool) -> dict[str, Artist]:
    """Return the legend's entries that tell the error of the mean from the replicates' spread."""
    error = f"mean, with its {100 * result.attrs['confidence']:g}%\nMonte Carlo interval"
    key: dict[str, Artist] = {}
    if is_band:
        key[error] = Patch(color="0.2", alpha=_INTERVAL_ALPHA, lw=0)
    else:
        key[error] = Line2D([], [], color="0.2", marker="o")
    levels = 100 * result["quantile"].to_numpy()
    if len(levels) > 1:
        spread = f"spread of the {what}s,\n{levels.min():g}% to {levels.max():g}%"
        key[spread] = Patch(color="0.2", alpha=_SPREAD_ALPHA, lw=0)
    return key


def _spread(result: xr.Dataset) -> list[xr.DataArray]:
    """Return the lowest and the highest quantile, or nothing if there are fewer than two."""
    if result.sizes.get("quantile", 0) < 2:
        return []
    return [result["quantiles"].sortby("quantile").isel(quantile=end) for end in (0, -1)]


def plot_autocorrelation(result: xr.Dataset, layout: Mapping[str, Any], caveats: str) -> Figure:
    """Draw an autocorrelation along its lags, with its confidence interval as a band."""
    dims = labels_along([result["autocorrelation"]], "lag")
    hue = next((dim for dim in dims if len(dims[dim]) <= _MOST_CURVES), None)
    facets = Facets(dims, layout, hue)
    for curve in facets.draw():
        figures = result.isel(curve.at)
        _draw_band(curve, figures["lag"], figures["autocorrelation"], figures, None)
    y = f"autocorrelation of {result.attrs['name']}"
    return facets.finish("lag", y, _interval(result), caveats)


def plot_joint(result: xr.Dataset, layout: Mapping[str, Any], caveats: str) -> Figure:
    """Draw a joint distribution as a heat map."""
    facets = Facets(labels_along([result["probability"]], "x", "y"), layout)
    if facets.hue:
        raise InputError(f"colour shows the probability here, so {facets.hue} needs panels")
    edges = [np.append(result[dim], result[f"{dim}_upper"][-1]) for dim in "xy"]
    centred = [dim_edges - 0.5 * (dim_edges.dtype.kind == "i") for dim_edges in edges]
    scale = Normalize(0, float(result["probability"].fillna(0).max()) or 1)
    for ax, at, _ in facets.draw():
        shares = result["probability"].isel(at).transpose("y", "x")
        mesh = ax.pcolormesh(*centred, shares.where(shares > 0), norm=scale, cmap="viridis_r")
    note = f"From {source_text(result)}{when_text(result)}"
    figure = facets.finish(result.attrs["x"], result.attrs["y"], note, caveats)
    figure.colorbar(mesh, ax=facets.panels, label="probability per bin")
    return figure


def _interval(result: xr.Dataset) -> str:
    level = 100 * result.attrs["confidence"]
    return f"{level:g}% confidence interval from {replicates_text(result['replicates'])}"


def _draw_band(
    curve: Curve, x: xr.DataArray, y: xr.DataArray, interval: xr.Dataset, calendar: Calendar | None
) -> None:
    """Draw an estimate as a line, with its interval and any spread as bands."""
    ax, _, colour = curve
    places = along_time(ax, x, calendar)
    ax.axhline(0, color="0.6", lw=0.8, zorder=1)
    if spread := _spread(interval):
        ax.fill_between(places, spread[0], spread[1], color=colour, alpha=_SPREAD_ALPHA, lw=0)
    lower, upper = interval["lower"], interval["upper"]
    ax.fill_between(places, lower, upper, color=colour, alpha=_INTERVAL_ALPHA, lw=0)
    ax.plot(places, y, color=colour)
    ax.margins(x=0)


def _draw_points(curve: Curve, labels: np.ndarray, result: xr.Dataset) -> None:
    """Draw the mean at each label as a point, with its interval and any spread as bars."""
    ax, _, colour = curve
    places = labels if labels.dtype.kind in "iuf" else np.arange(len(labels))
    if places is not labels:
        ax.set_xticks(places, [label_text(label) for label in labels])
    ax.axhline(0, color="0.6", lw=0.8, zorder=1)
    if spread := _spread(result):
        ax.vlines(places, spread[0], spread[1], color=colour, alpha=2 * _SPREAD_ALPHA, lw=12)
    ax.errorbar(
        places, result["mean"], result["upper"] - result["mean"], fmt="o", color=colour, capsize=3
    )
    ax.margins(x=0.15)
