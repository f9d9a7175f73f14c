"""The figures of a maximum: the courses of its starts, and its profile."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatter, MaxNLocator

from gillespie_dask.analysis.plots.facets import Facets
from gillespie_dask.inference.estimators.maxima.layout import (
    COURSE,
    NAME,
    START,
    Entry,
    Layout,
    best_of,
    heights_of,
    interval_along,
    standings_of,
)
from gillespie_dask.inference.estimators.maxima.race import GIVEN_UP, OUTCOMES
from gillespie_dask.trajectories.plots import plain

_STYLES: dict[str, dict[str, Any]] = {
    "best": {"color": "C3", "lw": 1.6, "zorder": 4},
    "finished": {"color": "C0", "lw": 1, "zorder": 3},
    "given up": {"color": "0.7", "lw": 0.8, "zorder": 2},
}
_HEIGHT = "log-likelihood"
_LINEAR_DEPTH = 2.0  # of the log-likelihood's axis, below which it is logarithmic
_DEPTH_OF_STARTS = 10.0  # below a profile, beyond which a start is not shown


def plot_searches(starts: xr.Dataset, names: Sequence[str], left_out: int, caveats: str) -> Figure:
    """Draw the course of each start at one point, with a panel for each of the names.

    `left_out` is the number of other names, for which the figure has no room.
    """
    layout = Layout.of(starts)
    heights = heights_of(starts)
    top = float(heights.where(np.isfinite).max().fillna(0))
    titles = [f"{_HEIGHT} (0 is {top:.1f})", *(_title(name, layout) for name in names)]
    facets = Facets({NAME: titles}, {})
    kinds = np.where(starts["outcome"] == OUTCOMES[GIVEN_UP], "given up", "finished")
    kinds[standings_of(starts).to_numpy().argmax()] = "best"

    for (ax, _, _), name in zip(facets.draw(), [None, *names], strict=True):
        for place, kind in enumerate(kinds):
            start = starts.isel({START: place})
            if name is None:
                values = start["course_log_likelihood"].where(np.isfinite) - top
                ax.plot(start["steps"], heights[place] - top, "o", ms=4, **_STYLES[kind])
            else:
                values = start[COURSE].sel({NAME: name})
            ax.plot(start["course_step"], values, **_STYLES[kind])
        if name is None:
            ax.set_yscale("symlog", linthresh=_LINEAR_DEPTH)
            ax.yaxis.set_major_formatter("{x:g}")
            ax.set_ylim(top=max(_LINEAR_DEPTH / 2, ax.dataLim.y1 * 1.5))
        else:
            _span_bounds(ax, layout.entry_of(name))
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))

    note = "Dotted lines are the bounds. A dot is the log-likelihood at a start's estimate"
    if layout.is_noisy:
        note += ";\nalong the way it is that of a model whose values walk, and is mostly lower"
    if left_out:
        count = len(names) + left_out
        note += (
            f"\n{left_out:,} of the {count:,} searched numbers are left out, unless you name them"
        )
    held = [
        f"{entry.name} = {entry.text(float(starts[entry.variable]))}" for entry in layout.profile
    ]
    title = f"searches at {', '.join(held)}" if held else ""
    key = {kind: Line2D([], [], **style) for kind, style in _STYLES.items() if kind in kinds}
    return facets.finish("pass" if layout.is_noisy else "step", "", note, caveats, title, key)


def _title(name: str, layout: Layout) -> str:
    calendar = layout.entry_of(name).calendar
    return f"{name}, days from {calendar}" if calendar else name


def _span_bounds(ax: Axes, entry: Entry) -> None:
    """Draw a name's bounds, on a logarithmic axis if they are positive and far apart."""
    low, high = entry.numbers
    if 0 < low < high / 20 and not entry.calendar:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(0, 0)))
    for bound in entry.numbers:
        ax.axhline(bound, color="0.4", ls=":", lw=1)


def plot_profile(
    results: xr.Dataset,
    entries: Sequence[Entry],
    others: Mapping[str, xr.DataArray],
    confidence: float,
    caveats: str,
) -> Figure:
    """Draw the profile of each entry, and under it the best values of the `others`."""
    layout = Layout.of(results)
    rows = [_HEIGHT, *others]
    facets = Facets(
        {"profiled": range(len(entries)), NAME: rows}, {"col": "profiled", "sharey": "row"}
    )
    facets.sharex = len(entries) == 1
    results = results.assign({f"other {name}": values for name, values in others.items()})
    labels = []
    notes = []
    for ax, at, _ in facets.draw():
        entry = entries[at["profiled"]]
        profile = best_of(results, keep=entry.variable).sortby(entry.variable)
        name = rows[at[NAME]]
        if name == _HEIGHT:
            _draw_heights(ax, results, profile, entry)
            notes += _draw_interval(ax, results, entry, confidence)
        else:
            is_finite = np.isfinite(profile["log_likelihood"])
            ax.plot(profile[entry.variable], profile[f"other {name}"].where(is_finite), "o-", ms=3)
        ax.set_title("")
        labels.append(
            (ax, _title(entry.name, layout), name if name == _HEIGHT else _title(name, layout))
        )

    note = "A dot is the best start at its value"
    if layout.is_noisy:
        note += ", with two standard errors each way"
    if results.sizes.get(START, 1) > 1:
        note += "; pale dots are the others"
    figure = facets.finish("", "", "\n".join([*notes, note]), caveats)
    for place, (ax, x, y) in enumerate(labels):
        ax.set_xlabel(plain(x) if place >= len(labels) - len(entries) else "")
        ax.set_ylabel("" if place % len(entries) else plain(y))
    return figure


def _draw_heights(ax: Axes, results: xr.Dataset, profile: xr.Dataset, entry: Entry) -> None:
    """Draw the best start at each value, the others that are near, and a cross where all failed."""
    values = profile[entry.variable]
    heights = profile["log_likelihood"].where(np.isfinite)
    if START in results.dims:
        dims = [dim for dim in results["log_likelihood"].dims if dim not in (entry.variable, START)]
        by_start = heights_of(results).max(dims).sortby(entry.variable).transpose(..., START)
        near = by_start.where(by_start > heights.min() - _DEPTH_OF_STARTS)
        ax.plot(values, near, "o", color="C0", alpha=0.3, ms=3, mew=0)
    errors = 2 * profile["log_likelihood_sem"].where(np.isfinite)
    ax.errorbar(values, heights, errors, fmt="o", color="C0", ms=4, lw=1)
    failed = values[profile["log_likelihood"] == -np.inf]
    ax.plot(
        failed, np.full(len(failed), 0.02), "x", color="red", transform=ax.get_xaxis_transform()
    )
    ax.update_datalim([(value, 0) for value in values.to_numpy()], updatey=False)


def _draw_interval(ax: Axes, results: xr.Dataset, entry: Entry, confidence: float) -> list[str]:
    """Draw the smoothed profile with its interval if it has one, and return the line to say so."""
    interval = interval_along(results, entry, confidence)
    if interval is None:
        return []
    ax.plot(interval.grid, interval.smoothed, color="black", lw=1.2)
    ax.axhline(interval.smoothed.max() - interval.cutoff, color="black", ls=":", lw=1)
    ends = np.clip([interval.lower, interval.upper], entry.numbers[0], entry.numbers[-1])
    ax.axvspan(*ends, color="C0", alpha=0.12, lw=0)
    estimate, lower, upper = map(entry.text, interval[:3])
    level = f"{100 * confidence:g}%"
    return [
        plain(f"{entry.name} = {estimate}; its {level} interval, {lower} to {upper}, is shaded")
    ]
