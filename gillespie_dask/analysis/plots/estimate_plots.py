"""Plots of estimates with their intervals: passages, contrasts, slopes and autocorrelations."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gillespie_dask.analysis.passage.passage import BOUND
from gillespie_dask.analysis.plots.charts import Chart
from gillespie_dask.analysis.plots.facets import Curve, labels_along
from gillespie_dask.analysis.plots.notes import replicates_text, source_text, when_text, with_remark
from gillespie_dask.analysis.statistics.contrasts import UNPAIRED
from gillespie_dask.dates import time_text
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.trajectories.plots import along_time

_MOST_CURVES = 6  # that share a panel by default
_SPREAD_ALPHA = 0.15
_INTERVAL_ALPHA = 0.45
_LEVEL = 1e-3  # a curve is level once it has only this share of its rise left
_LEAST_USED = 1 / 3  # of the time axis; if all curves are level before that, the rest is cut off


def plot_passage(
    result: xr.Dataset, x: str, layout: Mapping[str, Any], caveats: str, *, may_cut: bool
) -> Figure:
    """Draw the probability of a passage along `x`, with its confidence interval as a band.

    `may_cut` allows the time axis to end early, where the curves have long been level.
    """
    dims = labels_along([result["probability"]])
    is_sampled = "censored" in result
    censored = int(result["censored"].max()) if is_sampled else 0
    # Censoring widens the intervals, which would then hide each other.
    hue = None if censored else _short_dim(dims, x)
    chart = Chart(dims, layout, hue, calendar_in(result), x=x)
    # A bound holds until the next output time, which a sloping line would not.
    holds = BOUND in result.attrs and x == "time"
    style = {
        "drawstyle": "steps-post" if holds else "default",
        "marker": "o" if chart.has_few_points else "",
        "ms": 4,
    }
    for curve, figures in _curves(chart, result):
        chart.band(curve, figures["lower"], figures["upper"], alpha=0.25, holds=holds)
        chart.line(curve, figures["probability"], **style)
        curve.ax.update_datalim([(0.0, 0.0)], updatex=False)

    note = f"From {source_text(result)}"
    if is_sampled:
        replicates = replicates_text(result["replicates"] + result["censored"])
        note = f"{100 * result.attrs['confidence']:g}% confidence interval from {replicates}"
    if censored:
        note += f", of which up to {censored:,} are censored"
    if x == "time" and may_cut and not (censored or chart.has_few_points or chart.is_log):
        note += _cut_where_level(chart, result["probability"])
    y = "lower bound of the probability" if BOUND in result.attrs else "probability"
    title = result.attrs["event"].replace(">=", "≥").replace("<=", "≤")
    if x != "time":
        title += when_text(result).replace(" at ", " by ", 1)
    note = with_remark(note, result.attrs.get(BOUND))
    return chart.finish(chart.x_label, y, note, caveats, title)


def _cut_where_level(chart: Chart, probability: xr.DataArray) -> str:
    """End the time axis soon after the curves become level, and return words that say so."""
    times = probability["time"].to_numpy()
    values = probability.transpose("time", ...).to_numpy().reshape(len(times), -1)
    is_rising = (values[-1] - values > _LEVEL * (values[-1] - values[0])).any(axis=1)
    if not is_rising.any() or np.isnan(values).any():
        return ""
    used = times[np.flatnonzero(is_rising)[-1] + 1] - times[0]
    if used >= _LEAST_USED * np.ptp(times):
        return ""
    for ax in chart.panels:
        ax.set_xlim(*along_time(ax, [times[0], times[0] + 1.1 * used], chart.calendar))
    return f"\nThe probability stays level from there to {time_text(times[-1], chart.calendar)}"


def plot_paired(
    result: xr.Dataset, x: str | None, layout: Mapping[str, Any], caveats: str
) -> Figure:
    """Draw a contrast or a sensitivity: by default along time, or else along its swept dim."""
    along = result.attrs["along"]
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
    if x is None:
        x = "time" if result.sizes.get("time", 0) > 1 else str(along)
    dims = labels_along([result["mean"]])
    hue = along if len(dims.get(along, ())) <= _MOST_CURVES else None
    chart = Chart(dims, layout, hue, calendar_in(result), x=x)
    is_band = x == "time" or not (chart.has_categories or chart.has_few_points)
    draw = _draw_band if is_band else _draw_points
    for curve, figures in _curves(chart, result):
        draw(chart, curve, figures["mean"], figures)
    pairing = "Unpaired" if UNPAIRED in result.attrs else "Paired"
    note = f"{pairing} {y}s of {replicates_text(result['replicates'])}{when_text(result)}"
    note = with_remark(note, result.attrs.get(UNPAIRED))
    return chart.finish(chart.x_label, y, note, caveats, title, _key(result, y, is_band=is_band))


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
    dims = labels_along([result["autocorrelation"]])
    chart = Chart(dims, layout, _short_dim(dims, "lag"), x="lag")
    for curve, figures in _curves(chart, result):
        _draw_band(chart, curve, figures["autocorrelation"], figures)
    level = 100 * result.attrs["confidence"]
    note = f"{level:g}% confidence interval from {replicates_text(result['replicates'])}"
    return chart.finish("lag", f"autocorrelation of {result.attrs['name']}", note, caveats)


def _short_dim(dims: Mapping[str, Sequence[Any]], x: str) -> str | None:
    """Return the first dim whose curves are few enough to share a panel, if there is one."""
    short = (dim for dim, labels in dims.items() if dim != x and len(labels) <= _MOST_CURVES)
    return next(short, None)


def _curves(chart: Chart, result: xr.Dataset) -> Iterator[tuple[Curve, xr.Dataset]]:
    """Make the figure, and yield each of its curves with that part of the result."""
    for curve in chart.draw():
        figures = chart.select(result, curve)
        assert figures is not None
        yield curve, figures


def _draw_band(chart: Chart, curve: Curve, estimate: xr.DataArray, figures: xr.Dataset) -> None:
    """Draw an estimate as a line, with its interval and any spread as bands."""
    curve.ax.axhline(0, color="0.6", lw=0.8, zorder=1)
    if spread := _spread(figures):
        chart.band(curve, spread[0], spread[1], _SPREAD_ALPHA)
    chart.band(curve, figures["lower"], figures["upper"], _INTERVAL_ALPHA)
    chart.line(curve, estimate)


def _draw_points(chart: Chart, curve: Curve, estimate: xr.DataArray, figures: xr.Dataset) -> None:
    """Draw an estimate as points, with its interval and any spread as bars."""
    ax, _, colour = curve
    places = chart.places(curve, figures)
    ax.axhline(0, color="0.6", lw=0.8, zorder=1)
    if spread := _spread(figures):
        ax.vlines(places, spread[0], spread[1], color=colour, alpha=2 * _SPREAD_ALPHA, lw=12)
    ax.errorbar(places, estimate, figures["upper"] - estimate, fmt="o", color=colour, capsize=3)
    ax.margins(x=0.08)
