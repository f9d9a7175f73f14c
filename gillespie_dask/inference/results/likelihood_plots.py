"""A likelihood surface, a slice through it, or its profile."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import SymmetricalLogLocator

from gillespie_dask.analysis.plots.facets import LAYOUT, Facets, label_text, labels_along
from gillespie_dask.analysis.statistics.summary import NAME
from gillespie_dask.errors import InputError, UnknownNameError, brief, suggest
from gillespie_dask.inference.results.likelihoods import POINT, first_failure
from gillespie_dask.trajectories.plots import plain
from gillespie_dask.typedefs import Floats

# Half the 95% points of chi-squared: how far below its highest a confidence set reaches.
_DEPTH_FOR_ONE = 1.92
_DEPTH_FOR_TWO = 3.0


def plot_likelihood(
    summary: xr.Dataset, along: str | None, layout: Mapping[str, Any], caveats: str
) -> Figure:
    """Draw the summary of some filters as a profile `along` a dim, a surface, or curves."""
    values = summary["log_likelihood"]
    dims = labels_along([values], POINT)
    aside = [layout.get(role) for role in LAYOUT[:3]]
    free = [dim for dim in dims if dim not in aside and len(dims[dim]) > 1]
    free.sort(key=lambda dim: isinstance(dims[dim][0], str))  # scenarios make poor axes
    if along is not None:
        if along not in free:
            raise UnknownNameError(
                f"along: {brief(along)} is not among the swept dims with several values that the "
                f"layout leaves free{suggest(along, free)}"
            )
        over = [dim for dim in free if dim != along and not isinstance(dims[dim][0], str)]
        if POINT in values.dims:
            over.append(POINT)
        return _curves(summary, [along], over, dims, layout, caveats)
    if POINT in values.dims:
        free = [
            str(coordinate_name)
            for coordinate_name, coordinate in summary.coords.items()
            if coordinate.dims == (POINT,)
        ]
        free = [name for name in free if np.ptp(summary[name].to_numpy())]
    if not free:
        raise InputError(
            "a likelihood is plotted over a sweep, or over numbers that vary by replicate, and "
            "these filters have neither left; summary() gives its value"
        )
    is_surface = POINT not in values.dims and len(free) > 1 and layout.get("hue") is None
    if is_surface and not isinstance(dims[free[1]][0], str):
        return _surface(summary, free[0], free[1], dims, layout, caveats)
    return _curves(summary, free if POINT in values.dims else free[:1], [], dims, layout, caveats)


def _curves(
    summary: xr.Dataset,
    along: list[str],
    over: list[str],
    dims: Mapping[str, Sequence[Any]],
    layout: Mapping[str, Any],
    caveats: str,
) -> Figure:
    """Draw the log-likelihood against each name in `along`.

    If there are dims to maximise `over`, the curve is a profile. Only a profile gives an interval.
    """
    others = {dim: labels for dim, labels in dims.items() if dim not in (*along, *over)}
    is_scattered = len(along) > 1
    whole = summary
    if over:
        summary = summary.isel(summary["log_likelihood"].fillna(-np.inf).argmax(over))
    hue = next((dim for dim, labels in others.items() if 1 < len(labels) <= 10), None)
    facets = Facets(({NAME: along} if is_scattered else {}) | others, layout, hue)
    facets.sharex = not is_scattered
    if facets.sharey is None:
        facets.sharey = True
    x_names: dict[Axes, str] = {}
    for ax, at, colour in facets.draw():
        x = x_names[ax] = along[at.get(NAME, 0)]
        curve = summary.isel({dim: index for dim, index in at.items() if dim != NAME})
        curve, places = _in_order(curve, x, ax.xaxis)
        values = curve["log_likelihood"].where(np.isfinite)
        failed = curve["failed"].to_numpy() > 0
        style = "o" if is_scattered or curve[x].dtype.kind not in "iuf" else "o-"
        errors = 2 * curve["sem"].where(np.isfinite)
        ax.errorbar(places, values, errors, fmt=style, color=colour, ms=3, lw=1)
        if over and values.notnull().any():
            ax.axhline(float(values.max()) - _DEPTH_FOR_ONE, color=colour, ls=":", lw=1)
        floor = np.full(failed.sum(), 0.02)
        ax.plot(places[failed], floor, "x", color="red", transform=ax.get_xaxis_transform())
        ax.update_datalim([(place, 0) for place in places], updatey=False)
    if over:
        kind = _profile_text(summary, whole, along[0], over)
    elif is_scattered:
        kind = "Each point has its own value of every parameter shown"
    else:
        kind = "A slice: all else is fixed, so its width is no confidence interval"
    note = _note(summary, kind)
    if summary["sem"].notnull().any():
        note += "\nBars span two standard errors each way"
    figure = facets.finish(along[0], "log-likelihood", note, caveats)
    if is_scattered:
        for ax, x in x_names.items():
            ax.set_xlabel(plain(x))
    return figure


def _profile_text(profile: xr.Dataset, whole: xr.Dataset, along: str, over: list[str]) -> str:
    """Return the note under a profile, which warns if the highest lies at an end of a sweep."""
    names = plain(", ".join("the inputs by replicate" if dim == POINT else dim for dim in over))
    text = f"A profile: the highest over {names}; its 95% interval lies above the dotted line"
    values = profile["log_likelihood"]
    is_inside = values > values.max(along) - _DEPTH_FOR_ONE
    for dim in over:
        if dim != POINT and (is_inside & profile[dim].isin(np.sort(whole[dim])[[0, -1]])).any():
            text += f"\nThe highest lies at an end of the sweep of {plain(dim)}; widen that"
    return text


def _surface(
    summary: xr.Dataset,
    x: str,
    y: str,
    dims: Mapping[str, Sequence[Any]],
    layout: Mapping[str, Any],
    caveats: str,
) -> Figure:
    """Draw the log-likelihood over two swept dims, as colours."""
    facets = Facets({dim: labels for dim, labels in dims.items() if dim not in (x, y)}, layout)
    if facets.hue:
        raise InputError(f"ax is one panel, and each {facets.hue} needs its own; select one")
    values = summary["log_likelihood"].where(np.isfinite)
    top = float(summary["log_likelihood"].max())
    summary = summary.assign(below=values - top)
    deepest = float(summary["below"].fillna(-_DEPTH_FOR_TWO).min())
    # Differences of a few units matter near the top, and those of hundreds lie far from it.
    norm = SymLogNorm(_DEPTH_FOR_TWO, vmin=min(deepest, -_DEPTH_FOR_TWO), vmax=0)
    for ax, at, _ in facets.draw():
        panel, xs = _in_order(summary.isel(at), x, ax.xaxis)
        panel, ys = _in_order(panel, y, ax.yaxis)
        below, failed = (panel[name].transpose(y, x).to_numpy() for name in ("below", "failed"))
        mesh = ax.pcolormesh(xs, ys, below, norm=norm, shading="nearest")
        is_near = below > -_DEPTH_FOR_TWO
        if is_near.any() and not is_near.all():
            filled = np.nan_to_num(below, nan=deepest - _DEPTH_FOR_TWO)
            ax.contour(xs, ys, filled, [-_DEPTH_FOR_TWO], colors="black", linestyles=":")
        for where, style in ((failed > 0, "rx"), (below == 0, "k+")):
            rows, columns = where.nonzero()
            ax.plot(xs[columns], ys[rows], style, ms=5)
    bar = facets.panels[0].figure.colorbar(mesh, ax=facets.panels, format="{x:g}")
    bar.locator = SymmetricalLogLocator(subs=[1, 3], linthresh=1, base=10)
    bar.set_label(f"log-likelihood less the highest, {top:.1f}")
    return facets.finish(
        x,
        y,
        _note(summary, f"All else is fixed; dotted {_DEPTH_FOR_TWO:g} below the highest"),
        caveats,
    )


def _in_order(summary: xr.Dataset, name: str, axis: Any) -> tuple[xr.Dataset, Floats]:
    """Return the summary sorted by a name, and its places on the axis.

    Labels that are not numbers keep their order, and become the axis's ticks.
    """
    if summary[name].dtype.kind in "iuf":
        summary = summary.sortby(name)
        return summary, summary[name].to_numpy().astype(float)
    places = np.arange(float(summary[name].size))
    axis.set_ticks(places, [*map(label_text, summary[name].values.tolist())])
    return summary, places


def _note(summary: xr.Dataset, kind: str) -> str:
    """Return the note under a figure: its `kind`, how many filters it shows, and any failure."""
    least = int(summary["filters"].min())
    most = int(summary["filters"].max())
    filters = f"{most:,}" if least == most else f"{least:,} to {most:,}"
    note = "One filter" if most == 1 else f"The mean likelihood of {filters} filters"
    note = f"{kind}\n{note} at each point"
    if summary["failed"].any():
        note += f"\nA red cross is where a filter failed; the first did at {first_failure(summary)}"
    return note
