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
from gillespie_dask.analysis.plots.plots import how_many, labels_along, when_text, with_remark
from gillespie_dask.analysis.statistics.contrasts import UNPAIRED
from gillespie_dask.dates import DATE, Calendar
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.errors import InputError
from gillespie_dask.trajectories.plots import along_time

_MOST_CURVES = 6  # that share a panel by default
_SPREAD_ALPHA, _INTERVAL_ALPHA = 0.15, 0.45


def plot_paired(result: xr.Dataset, layout: Mapping[str, Any], method: str) -> Figure:
    """A contrast or a sensitivity: along time if it has that, and else along its swept dim."""
    along, calendar = result.attrs["along"], calendar_in(result)
    name = result.attrs["name"]
    y, title = "slope", f"change in {name} per unit of {along}"
    if (baseline := result.attrs.get("baseline")) is not None:
        text = f"{baseline:g}" if isinstance(baseline, float) else baseline
        y, title = "difference", f"each replicate's {name}, less that at {along} = {text}"
        others = result[along].to_numpy() != baseline
        result = result.isel({along: others}) if others.any() else result
    if UNPAIRED in result.attrs:
        result = result.isel(quantile=[])
    x = "time" if result.sizes.get("time", 0) > 1 else along
    result = result.squeeze("time") if result.sizes.get("time") == 1 else result
    when = "" if x == "time" else when_text(result)
    dims = labels_along([result["mean"]], x)
    facets = Facets(dims, layout, along if len(dims.get(along, ())) <= _MOST_CURVES else None)
    for curve in facets.draw():
        own = result.isel(curve.at)
        if x == "time":
            _draw_band(curve, own["time"], own["mean"], own, calendar)
        else:
            _draw_points(curve, own[x].to_numpy(), own)
    pairing = "Unpaired" if UNPAIRED in result.attrs else "Paired"
    note = f"{pairing} {y}s of {how_many(result['replicates'])}{when}"
    note = with_remark(note, result.attrs.get(UNPAIRED))
    key = _key(result, y, is_band=x == "time")
    return facets.finish(DATE if calendar and x == "time" else x, y, note, method, title, key)


def _key(result: xr.Dataset, what: str, *, is_band: bool) -> dict[str, Artist]:
    """Tells the error of the mean from the spread of the replicates."""
    error = f"mean, with its {100 * result.attrs['confidence']:g}%\nMonte Carlo interval"
    key: dict[str, Artist] = {
        error: Patch(color="0.2", alpha=_INTERVAL_ALPHA, lw=0)
        if is_band
        else Line2D([], [], color="0.2", marker="o")
    }
    if len(levels := 100 * result["quantile"].to_numpy()) > 1:
        spread = f"spread of the {what}s,\n{levels.min():g}% to {levels.max():g}%"
        key[spread] = Patch(color="0.2", alpha=_SPREAD_ALPHA, lw=0)
    return key


def _spread(result: xr.Dataset) -> list[xr.DataArray]:
    """The outermost two quantiles, if it has so many."""
    if result.sizes.get("quantile", 0) < 2:
        return []
    return [result["quantiles"].sortby("quantile").isel(quantile=end) for end in (0, -1)]


def plot_autocorrelation(result: xr.Dataset, layout: Mapping[str, Any], method: str) -> Figure:
    dims = labels_along([result["autocorrelation"]], "lag")
    facets = Facets(dims, layout, next((d for d in dims if len(dims[d]) <= _MOST_CURVES), None))
    for curve in facets.draw():
        own = result.isel(curve.at)
        _draw_band(curve, own["lag"], own["autocorrelation"], own, None)
    y = f"autocorrelation of {result.attrs['name']}"
    return facets.finish("lag", y, _interval(result), method)


def plot_joint(result: xr.Dataset, layout: Mapping[str, Any], method: str) -> Figure:
    facets = Facets(labels_along([result["probability"]], "x", "y"), layout)
    if facets.hue:
        raise InputError(f"colour shows the probability here, so {facets.hue} needs panels")
    edges = [np.append(result[dim], result[f"{dim}_upper"][-1]) for dim in "xy"]
    centred = [own - 0.5 * (own.dtype.kind == "i") for own in edges]
    scale = Normalize(0, float(result["probability"].fillna(0).max()) or 1)
    for ax, at, _ in facets.draw():
        shares = result["probability"].isel(at).transpose("y", "x")
        mesh = ax.pcolormesh(*centred, shares.where(shares > 0), norm=scale, cmap="viridis_r")
    note = f"From {how_many(result['replicates'])}{when_text(result)}"
    figure = facets.finish(result.attrs["x"], result.attrs["y"], note, method)
    figure.colorbar(mesh, ax=facets.panels, label="probability per bin")
    return figure


def _interval(result: xr.Dataset) -> str:
    level = 100 * result.attrs["confidence"]
    return f"{level:g}% confidence interval from {how_many(result['replicates'])}"


def _draw_band(
    curve: Curve, x: xr.DataArray, y: xr.DataArray, interval: xr.Dataset, calendar: Calendar | None
) -> None:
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
