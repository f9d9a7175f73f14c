"""Fan charts, distributions and probabilities over time. Each says what it is drawn from."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gillespie_dask.analysis.blocks import compute
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.selection import (
    UNFIRED,
    make_room,
    replicates_by_source,
    values_of,
)
from gillespie_dask.analysis.lookup.sketched import holds_sketches
from gillespie_dask.analysis.passage.passage import BOUND
from gillespie_dask.analysis.plots.facets import Curve, Facets
from gillespie_dask.analysis.plots.overlay import curve_at
from gillespie_dask.analysis.statistics.distribution import AT_LEAST, POOLED
from gillespie_dask.analysis.statistics.summary import NAME, summarise
from gillespie_dask.arguments import as_numbers, whole
from gillespie_dask.dates import DATE, Calendar, time_text
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.errors import InputError, brief
from gillespie_dask.model.display import counted
from gillespie_dask.runs.ensemble.variables import VARIABLE
from gillespie_dask.trajectories.plots import along_time, plain
from gillespie_dask.typedefs import REPLICATE, Floats

_MEANINGS = {"counts": "count", "firings": "firings per interval"}
_MOST_PATHS = 1000
_REMARK_WIDTH = 80  # characters that fit under a single panel


def plot_fan(
    quantities: Sequence[Quantity],
    bands: ArrayLike,
    paths: int,
    layout: Mapping[str, Any],
    caveats: str,
    mean_field: Sequence[xr.DataArray] = (),
    *,
    are_curves: bool = False,
) -> Figure:
    """Draw each quantity's median, central bands and first paths over time.

    `mean_field` has a curve to draw over each quantity, or is empty. `are_curves` says that
    the paths solve rate equations, so that their counts do not jump.
    """
    widths = _band_widths(bands)
    paths = whole(paths, "paths", 0, _MOST_PATHS)
    dims = _names_over_time(quantities)
    sources = replicates_by_source(quantities)
    lazy = [
        make_room(values_of(quantity, sources[id(quantity.source)]), [NAME])
        for quantity in quantities
    ]
    dims |= labels_along(lazy, REPLICATE, "time")
    facets = Facets(dims, layout, _default_hue(quantities))
    summaries = summarise(quantities, _band_levels(widths))
    samples = [_first_paths(array, paths) for array in lazy]

    calendar = calendar_in(quantities[0].source)
    loses_replicates = any((summary["replicates"].diff("time") != 0).any() for summary in summaries)
    twins: dict[Axes, Axes] = {}
    drawn = 0
    for curve in facets.draw():
        name_place = curve.at.get(NAME, 0)
        sample = samples[name_place]
        labels = {dim: dims[dim][place] for dim, place in curve.at.items()}
        at = places_of(sample, labels)
        if at is None:  # this name is not recorded here
            continue
        # The summary may have renamed a dim, but keeps their order.
        summary_dims = [dim for dim in sample.dims if dim != REPLICATE]
        index = tuple(at.get(str(dim), slice(None)) for dim in summary_dims)
        summary = summaries[name_place]
        style = _path_style(quantities[name_place], are_curves)
        curve_paths = sample.isel(at).dropna(REPLICATE, how="all").head({REPLICATE: paths})
        drawn = max(drawn, curve_paths.sizes[REPLICATE])
        _draw_fan(curve, summary["quantiles"][index], curve_paths, style, calendar)
        if mean_field:
            _draw_mean_field(curve, curve_at(mean_field[name_place], labels), calendar)
        if loses_replicates:
            _draw_replicates(curve, summary["replicates"][index], twins, calendar)

    note = _fan_note(widths, replicates_text(*(summary["replicates"] for summary in summaries)))
    if drawn:
        note += f"; {counted(drawn, 'sample path')}"
    if mean_field:
        note += "; mean field dashed"
    for ax, twin in twins.items():
        if facets.ends_a_row(ax):
            twin.set_ylabel("replicates left (dotted)", size=8, color="0.35")
        else:
            twin.tick_params(labelright=False)
    return facets.finish(DATE if calendar else "time", _meaning(quantities), note, caveats)


def plot_exact_fan(
    quantities: Sequence[Quantity],
    quantiles_of: Callable[[Quantity, Sequence[float]], xr.DataArray],
    bands: ArrayLike,
    layout: Mapping[str, Any],
    caveats: str,
) -> Figure:
    """Draw each quantity's median and central bands over time, from the master equation."""
    widths = _band_widths(bands)
    arrays = [quantiles_of(quantity, _band_levels(widths)) for quantity in quantities]
    if arrays[0].sizes.get("time", 0) < 2:
        raise InputError("a fan chart needs two times or more; plot a distribution")
    dims = labels_along(arrays, "time", "quantile")
    if len(quantities) > 1:
        dims = {NAME: [quantity.name for quantity in quantities]} | dims
    facets = Facets(dims, layout, NAME if len(quantities) > 1 else None)
    calendar = calendar_in(arrays[0])
    for curve in facets.draw():
        array = arrays[curve.at.get(NAME, 0)]
        places = places_of(array, {dim: dims[dim][place] for dim, place in curve.at.items()})
        if places is not None:
            no_paths = array["time"].expand_dims({REPLICATE: 0})
            _draw_fan(curve, array.isel(places), no_paths, "default", calendar)
    note = _fan_note(widths, "the law, from the master equation")
    return facets.finish(DATE if calendar else "time", _meaning(quantities), note, caveats)


def _band_widths(bands: ArrayLike) -> Floats:
    widths = np.unique(as_numbers(bands, "bands").astype(np.float64).round(9))
    if not ((widths > 0) & (widths <= 1)).all():
        raise InputError(f"bands must lie above 0 and up to 1, got {brief(bands)}")
    return np.asarray(widths)


def _band_levels(widths: Floats) -> list[float]:
    """Return the levels of the median, of the bands' lower ends, and of their upper ends."""
    return [0.5, *(1 - widths) / 2, *(1 + widths) / 2]


def _fan_note(widths: Floats, source: str) -> str:
    shown = " and ".join(f"{100 * width:g}%" for width in widths)
    return f"Median with the central {shown} of {source}" if shown else f"Median of {source}"


def plot_curves(quantities: Sequence[Quantity], layout: Mapping[str, Any]) -> Figure:
    """Draw the quantities of a mean field over time."""
    dims = _names_over_time(quantities)
    calendar = calendar_in(quantities[0].source)
    arrays = [make_room(values_of(quantity, quantity.source), [NAME]) for quantity in quantities]
    dims |= labels_along(arrays, "time")
    facets = Facets(dims, layout, _default_hue(quantities))
    for ax, at, colour in facets.draw():
        array = arrays[at.get(NAME, 0)]
        places = places_of(array, {dim: dims[dim][place] for dim, place in at.items()})
        if places is not None:
            ax.plot(along_time(ax, array["time"], calendar), array.isel(places), color=colour)
            ax.margins(x=0)
    return facets.finish(DATE if calendar else "time", _meaning(quantities), "Mean field", "")


def plot_distribution(
    result: xr.Dataset, name: str, layout: Mapping[str, Any], caveats: str
) -> Figure:
    """Draw a distribution as a histogram, with error bars if it pools several times."""
    facets = Facets(labels_along([result["probability"]], "value"), layout)
    edges = np.append(result["value"], result["upper"][-1])
    label = name + when_text(result)
    has_bin_per_value = edges.dtype.kind == "i" and (np.diff(edges) == 1).all()
    if edges.dtype.kind == "i" and edges[0] > 2**40:  # a float axis cannot tell these apart
        label = f"{label}, less {edges[0]}"
        edges = edges - edges[0]
    centred = edges - 0.5 * has_bin_per_value
    for ax, at, colour in facets.draw():
        heights = result["probability"].isel(at).fillna(0)
        ax.stairs(heights, centred, fill=True, color=colour, alpha=0.3, lw=0)
        ax.stairs(heights, centred, color=colour)
        if "sem" in result.data_vars:
            sem = result["sem"].isel(at).fillna(0)
            middles = (centred[:-1] + centred[1:]) / 2
            ax.vlines(middles, (heights - 2 * sem).clip(0), heights + 2 * sem, color=colour, lw=1)
        if has_bin_per_value:
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    y = "probability" if has_bin_per_value else "probability per bin"
    note = f"From {source_text(result)}"
    if "sem" in result.data_vars:
        note += "; bars span two standard errors each way"
    if UNFIRED in result.data_vars and result[UNFIRED].max() > 0:
        note += f"; it did not fire in another {replicates_text(result[UNFIRED])}"
    return facets.finish(label, y, note, caveats)


def plot_passage(result: xr.Dataset, layout: Mapping[str, Any], caveats: str) -> Figure:
    """Draw the probability of a passage over time, with its confidence interval as a band."""
    dims = labels_along([result["probability"]], "time")
    calendar = calendar_in(result)
    is_sampled = "censored" in result
    censored = int(result["censored"].max()) if is_sampled else 0
    # Censoring widens the intervals, which would then hide each other.
    short_dims = [] if censored else [dim for dim in dims if len(dims[dim]) <= 6]
    facets = Facets(dims, layout, next(iter(short_dims), None))
    for ax, at, colour in facets.draw():
        figures = result.isel(at)
        times = along_time(ax, figures["time"], calendar)
        ax.fill_between(times, figures["lower"], figures["upper"], color=colour, alpha=0.25, lw=0)
        ax.plot(
            times, figures["probability"], "-" if len(figures["time"]) > 1 else "o", color=colour
        )
        ax.margins(x=0)
    note = f"From {source_text(result)}"
    if is_sampled:
        replicates = replicates_text(result["replicates"] + result["censored"])
        note = f"{100 * result.attrs['confidence']:g}% confidence interval from {replicates}"
    if censored:
        note += f", of which up to {censored:,} are censored"
    note = with_remark(note, result.attrs.get(BOUND))
    y = "lower bound of the probability" if BOUND in result.attrs else "probability"
    return facets.finish(
        DATE if calendar else "time", y, note, caveats, title=result.attrs["event"]
    )


def with_remark(note: str, remark: str | None) -> str:
    """Return the note under a figure, followed by a longer remark in lines that fit."""
    return "\n".join([note, *textwrap.wrap(plain(remark or ""), _REMARK_WIDTH)])


def _names_over_time(quantities: Sequence[Quantity]) -> dict[str, Sequence[Any]]:
    """Return the labels of the dim `name`, if there are several. Each needs two times or more."""
    for quantity in quantities:
        if quantity.source.sizes.get("time", 0) < 2:
            raise InputError(
                f"a fan chart needs {quantity.name} at two times or more; plot its distribution"
            )
    return {NAME: [quantity.name for quantity in quantities]} if len(quantities) > 1 else {}


def _first_paths(array: xr.DataArray, paths: int) -> xr.DataArray:
    """Return enough replicates for each curve to have its first paths that are not masked."""
    if holds_sketches(array):  # a summary has none
        none = array.isel({REPLICATE: slice(0)})
        return none.copy(deep=False, data=np.empty(none.shape))
    first: xr.DataArray = compute(array.isel({REPLICATE: slice(paths)}))[0]
    if first.notnull().any("time").all():
        return first
    known = array.notnull().any("time")
    wanted = known & (known.cumsum(REPLICATE) <= paths)
    places = np.flatnonzero(compute(wanted.any([dim for dim in known.dims if dim != REPLICATE]))[0])
    unmasked: xr.DataArray = compute(array.isel({REPLICATE: places}))[0]
    return unmasked


def _default_hue(quantities: Sequence[Quantity]) -> str | None:
    """Return `name` if several names can share a panel, and otherwise None.

    A variable has a unit of its own, so it would often lie flat beside a count.
    """
    has_variable = any(quantity.kind == VARIABLE for quantity in quantities)
    return NAME if len(quantities) > 1 and not has_variable else None


def _path_style(quantity: Quantity, is_curve: bool) -> str:
    """Return how matplotlib is to join the samples of a path."""
    if quantity.is_by_interval:  # firings belong to the interval before their time
        return "steps-pre"
    return "default" if is_curve or quantity.kind is not None else "steps-post"


def _draw_fan(
    curve: Curve,
    quantiles: xr.DataArray,
    paths: xr.DataArray,
    path_style: str,
    calendar: Calendar | None,
) -> None:
    """Draw one curve. The quantiles are the median, the bands' lower ends and their upper ends."""
    ax, _, colour = curve
    quantiles = quantiles.dropna("time", how="all")  # such as the times of another run in a concat
    paths = paths.sel(time=quantiles["time"])
    times = along_time(ax, quantiles["time"], calendar)
    median, *ends = quantiles.to_numpy().T
    for lower, upper in zip(ends[: len(ends) // 2], ends[len(ends) // 2 :], strict=True):
        ax.fill_between(times, lower, upper, color=colour, alpha=0.18, lw=0)
    for path in paths.transpose(REPLICATE, "time").to_numpy():
        ax.plot(times, path, drawstyle=path_style, color=colour, lw=0.6, alpha=0.65)
    ax.plot(times, median, color=colour, lw=2)
    ax.margins(x=0)


def _draw_mean_field(curve: Curve, values: xr.DataArray, calendar: Calendar | None) -> None:
    """Draw a dashed line, whose white gaps show it where it lies on the median of its colour."""
    times = along_time(curve.ax, values["time"], calendar)
    curve.ax.plot(times, values, "--", color=curve.colour, gapcolor="white", lw=1.5, zorder=3)


def _draw_replicates(
    curve: Curve, replicates: xr.DataArray, twins: dict[Axes, Axes], calendar: Calendar | None
) -> None:
    """Draw how many replicates are left, on a second y axis that is kept in `twins`."""
    if curve.ax not in twins:
        twin = curve.ax.twinx()
        twin.spines["top"].set_visible(False)
        twin.tick_params(labelsize=8, colors="0.35")
        if twins:
            twin.sharey(next(iter(twins.values())))
        twins[curve.ax] = twin
    times = along_time(curve.ax, replicates["time"], calendar)
    twins[curve.ax].plot(times, replicates, ":", color=curve.colour, lw=1.2)
    twins[curve.ax].update_datalim([(0.0, 0.0)], updatex=False)
    twins[curve.ax].margins(x=0)


def labels_along(arrays: Iterable[xr.DataArray], *others: str) -> dict[str, Sequence[Any]]:
    """Return the labels along each dim but the `others`, in the order in which they appear."""
    labels: dict[str, dict[Any, None]] = {}
    for array in arrays:
        for dim in array.dims:
            if dim not in others:
                distinct = dict.fromkeys(array[dim].values.tolist())
                if len(distinct) < array.sizes[dim]:
                    raise InputError(
                        f"the dim {dim!r} has a label twice, so a figure cannot tell its curves "
                        f"apart; give it distinct labels with .assign_coords"
                    )
                labels.setdefault(str(dim), {}).update(distinct)
    return {dim: list(distinct) for dim, distinct in labels.items()}


def places_of(array: xr.DataArray, labels: Mapping[str, Any]) -> dict[str, int] | None:
    """Return the place of a label along each dim that the array has, or None if it lacks one."""
    labels = {dim: label for dim, label in labels.items() if dim in array.dims}
    known = {dim: array[dim].values.tolist() for dim in labels}
    if any(label not in known[dim] for dim, label in labels.items()):
        return None
    return {dim: known[dim].index(label) for dim, label in labels.items()}


def when_text(result: xr.Dataset) -> str:
    """Return the one time that a result is for, or those that it pools, to end a sentence."""
    calendar = calendar_in(result) or Calendar.starting(result.attrs.get("calendar"))
    if POOLED in result.attrs:
        first, last, count = result.attrs[POOLED]
        since = time_text(first, calendar)
        until = time_text(last, calendar).removeprefix("time ")
        if count > 2:
            return f" pooled over {count:,} times from {since.removeprefix('time ')} to {until}"
        return f" at {since} and {until}, pooled" if count == 2 else f" at {since}"
    has_time = "time" in result.coords
    return f" at {time_text(result['time'].item(), calendar)}" if has_time else ""


def source_text(result: xr.Dataset) -> str:
    """Return what a result comes from: so many replicates, or else the master equation."""
    if AT_LEAST in result.data_vars:
        return f"at least {replicates_text(result[AT_LEAST])}"
    is_sampled = "replicates" in result.data_vars
    return replicates_text(result["replicates"]) if is_sampled else "the master equation"


def replicates_text(*replicates: xr.DataArray) -> str:
    """Return the number of replicates in words, as a range if it varies."""
    least = min(int(numbers.min()) for numbers in replicates)
    most = max(int(numbers.max()) for numbers in replicates)
    return counted(most, "replicate") if least == most else f"{least:,} to {most:,} replicates"


def _meaning(quantities: Sequence[Quantity]) -> str:
    """Return the label of the y axis for these quantities."""
    kinds = (_MEANINGS.get(quantity.output, "value") for quantity in quantities)
    kind = " or ".join(dict.fromkeys(kinds))
    if len(quantities) > 1:
        return kind
    name = quantities[0].name
    return {"count": f"count of {name}", "value": name}.get(kind, f"{name} per interval")
