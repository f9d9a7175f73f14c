"""Fan charts: a line within bands, of an ensemble, of a law or of the mean field."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from gillespie_dask.analysis.blocks import compute
from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.selection import (
    Total,
    find_flat,
    make_room,
    replicates_by_source,
    values_of,
)
from gillespie_dask.analysis.lookup.sketched import holds_sketches
from gillespie_dask.analysis.plots.charts import Chart
from gillespie_dask.analysis.plots.facets import (
    MOST_COLOURS,
    Curve,
    differ_in_scale,
    labels_along,
    whole_ticks,
)
from gillespie_dask.analysis.plots.notes import replicates_text, when_text
from gillespie_dask.analysis.statistics.summary import NAME, summarise
from gillespie_dask.arguments import as_numbers, whole
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.errors import InputError, brief
from gillespie_dask.model.display import counted
from gillespie_dask.runs.ensemble.variables import VARIABLE
from gillespie_dask.typedefs import REPLICATE, Floats

_MOST_PATHS = 1000
_PATHS_OVER_TIME = 3  # by default
_BAND_ALPHA = 0.18


class Fan(NamedTuple):
    """All that is drawn of one name. The arrays have the same dims, but for the replicates."""

    line: xr.DataArray
    bands: Sequence[tuple[xr.DataArray, xr.DataArray]] = ()  # from the narrowest
    paths: xr.DataArray | None = None
    replicates: xr.DataArray | None = None  # how many are left, if some are lost over time
    mean_field: xr.DataArray | None = None

    @property
    def size(self) -> float:
        """The greatest distance from zero that the line or a band reaches."""
        arrays = [self.line, *(self.bands[-1] if self.bands else ())]
        sizes = np.abs([array.to_numpy() for array in arrays])
        return float(sizes[np.isfinite(sizes)].max(initial=0))


class Spread:
    """The user's choice of a line and of the bands around it."""

    def __init__(self, line: str, bands: ArrayLike) -> None:
        if line not in ("median", "mean"):
            raise InputError(f"line must be 'median' or 'mean', got {brief(line)}")
        self.line = line
        self.widths: Floats = np.unique(as_numbers(bands, "bands").astype(np.float64).round(9))
        if not ((self.widths > 0) & (self.widths <= 1)).all():
            raise InputError(f"bands must lie above 0 and up to 1, got {brief(bands)}")

    @property
    def levels(self) -> list[float]:
        """The levels of the median, of the bands' lower ends, and of their upper ends."""
        return [0.5, *(1 - self.widths) / 2, *(1 + self.widths) / 2]

    def fan(self, summary: xr.Dataset, like: xr.DataArray) -> Fan:
        """Return the line and the bands of a summary at these `levels`, labelled like an array.

        A summary renames a dim that has the name of one of its figures, but keeps their order.
        """
        quantiles = np.moveaxis(summary["quantiles"].to_numpy(), -1, 0)
        median, *ends = (like.copy(deep=False, data=values) for values in quantiles)
        line = median if self.line == "median" else median.copy(data=summary["mean"].to_numpy())
        count = len(self.widths)
        return Fan(line, list(zip(ends[:count], ends[count:], strict=True)))

    def note(self, source: str) -> str:
        """Return the words that say what the line and the bands are."""
        shown = " and ".join(f"{100 * width:g}%" for width in self.widths)
        central = f" with the central {shown}" if shown else ""
        return f"{self.line.capitalize()}{central} of {source}"


class FanChart:
    """A figure of fans. It checks its layout when it is made, before anything is computed."""

    def __init__(
        self,
        quantities: Sequence[Quantity],
        arrays: Sequence[xr.DataArray],
        x: str,
        layout: Mapping[str, Any],
    ) -> None:
        """Take an array for each quantity, which has the dims and the labels of its fan."""
        self._quantities = quantities
        self._x = x
        self._layout = layout
        self._calendar = next(filter(None, map(calendar_in, arrays)), None)
        self._dims = labels_along(arrays)
        if len(quantities) > 1:
            self._dims = {NAME: [quantity.name for quantity in quantities]} | self._dims
        self.when = "" if x == "time" else max(map(when_text, arrays), key=len)
        for quantity, array in zip(quantities, arrays, strict=True):
            if x == "time" and array.sizes.get("time", 0) < 2:
                raise InputError(
                    f"a fan chart needs {quantity.name} at two times or more; plot its "
                    f"distribution, or give x= a swept dim or an axis to draw it along"
                )
            if isinstance(x, str) and x in self._dims and x not in array.dims:
                raise InputError(f"{quantity.name} has no dim {x!r} to be drawn along")
        # A variable has a unit of its own, so it would often lie flat beside a count.
        has_variable = any(quantity.kind == VARIABLE for quantity in quantities)
        self._chart = self._arranged(colours_names=not has_variable)

    def draw(self, fans: Sequence[Fan], note: str, caveats: str, paths: int = 0) -> Figure:
        """Draw a fan for each quantity, each curve with so many of its `paths`."""
        chart = self._chart
        if differ_in_scale(fan.size for fan in fans):
            with suppress(InputError):  # there may be no room for a panel for each name
                chart = self._arranged(colours_names=False)
        twins: dict[Axes, Axes] = {}
        drawn = 0
        are_whole = all(map(_is_median_count, self._quantities, fans))
        for curve in chart.draw():
            fan = fans[curve.at.get(NAME, 0)]
            drawn = max(drawn, _draw_fan(chart, curve, fan, paths))
            if are_whole:
                curve.ax.yaxis.set_major_locator(whole_ticks())
            if fan.replicates is not None:
                _draw_replicates(chart, curve, fan.replicates, twins)
        for ax, twin in twins.items():
            if chart.ends_a_row(ax):
                twin.set_ylabel("replicates left (dotted)", size=8, color="0.35")
            else:
                twin.tick_params(labelright=False)
        note += self.when
        if drawn:
            note += f"; {counted(drawn, 'sample path')}"
        if fans[0].mean_field is not None:
            note += f"; mean field {'as crosses' if chart.has_categories else 'dashed'}"
        return chart.finish(chart.x_label, _meaning(self._quantities), note, caveats)

    def _arranged(self, *, colours_names: bool) -> Chart:
        """Return the chart in which colour tells the names, or else any few times, by default."""
        wanted = [NAME, "time"] if colours_names else ["time"]
        suitable = (dim for dim in wanted if 1 < len(self._dims.get(dim, ())) <= MOST_COLOURS)
        hue = next((dim for dim in suitable if dim != self._x), None)
        return Chart(self._dims, self._layout, hue, self._calendar, x=self._x)


def names_along(x: str, catalogue: Catalogue, total: Total) -> list[str] | None:
    """Return the names to draw by default: the species and variables, or those that have `x`."""
    names = catalogue.species_and_variables()
    if not names:
        return None
    return [each.name for each in find_flat(catalogue, names, total) if x in [*each.axes]] or names


def plot_fan(
    quantities: Sequence[Quantity],
    x: str,
    spread: Spread,
    paths: int | None,
    layout: Mapping[str, Any],
    caveats: str,
    mean_field: Sequence[xr.DataArray] = (),
) -> Figure:
    """Draw the line, the bands and the first paths of each quantity of an ensemble.

    `mean_field` has a curve to draw over each quantity, or is empty.
    """
    is_over_time = x == "time"
    if paths is None:
        paths = _PATHS_OVER_TIME if is_over_time else 0
    paths = whole(paths, "paths", 0, _MOST_PATHS)
    sources = replicates_by_source(quantities)
    lazy = [_values(quantity, sources[id(quantity.source)]) for quantity in quantities]
    templates = [array.isel({REPLICATE: 0}, drop=True) for array in lazy]
    chart = FanChart(quantities, templates, x, layout)

    summaries = summarise(quantities, spread.levels)
    counts = [summary["replicates"] for summary in summaries]
    loses_replicates = is_over_time and any(count.diff("time").any() for count in counts)
    fans = []
    for place, template in enumerate(templates):
        left = template.copy(deep=False, data=counts[place].to_numpy())
        fan = spread.fan(summaries[place], template)._replace(
            paths=_first_paths(lazy[place], x, paths),
            replicates=left if loses_replicates else None,
            mean_field=mean_field[place] if mean_field else None,
        )
        fans.append(fan)
    if all(count.max() == 1 for count in counts):  # the line is that path, and has no bands
        return chart.draw([fan._replace(paths=None) for fan in fans], "One path", caveats)
    return chart.draw(fans, spread.note(replicates_text(*counts)), caveats, paths)


def plot_exact_fan(
    quantities: Sequence[Quantity],
    summary_of: Callable[[xr.DataArray, Sequence[float]], xr.Dataset],
    x: str,
    spread: Spread,
    layout: Mapping[str, Any],
    caveats: str,
) -> Figure:
    """Draw the line and the bands of each quantity of a law.

    `summary_of` takes a quantity's value in each state, and the levels of some quantiles.
    """
    summaries = [
        summary_of(_values(quantity, quantity.source), spread.levels) for quantity in quantities
    ]
    fans = [spread.fan(summary, summary["mean"]) for summary in summaries]
    chart = FanChart(quantities, [fan.line for fan in fans], x, layout)
    return chart.draw(fans, spread.note("the law, from the master equation"), caveats)


def plot_curves(quantities: Sequence[Quantity], x: str, layout: Mapping[str, Any]) -> Figure:
    """Draw the quantities of a mean field, which have no bands."""
    arrays = [_values(quantity, quantity.source) for quantity in quantities]
    chart = FanChart(quantities, arrays, x, layout)
    return chart.draw([Fan(array) for array in arrays], "Mean field", "")


def _values(quantity: Quantity, source: xr.DataArray) -> xr.DataArray:
    return make_room(values_of(quantity, source), [NAME])


def _first_paths(array: xr.DataArray, x: str, paths: int) -> xr.DataArray | None:
    """Return enough replicates for each curve to have its first paths that are not masked."""
    if not paths or holds_sketches(array):  # a summary has none
        return None
    first: xr.DataArray = compute(array.isel({REPLICATE: slice(paths)}))[0]
    if first.notnull().any(x).all():
        return first
    known = array.notnull().any(x)
    wanted = known & (known.cumsum(REPLICATE) <= paths)
    places = np.flatnonzero(compute(wanted.any([dim for dim in known.dims if dim != REPLICATE]))[0])
    unmasked: xr.DataArray = compute(array.isel({REPLICATE: places}))[0]
    return unmasked


def _is_median_count(quantity: Quantity, fan: Fan) -> bool:
    """Return True if the line takes only the values of a median of whole counts."""
    return quantity.source.name == "counts" and not (fan.line % 0.5 > 0).any()


def _draw_fan(chart: Chart, curve: Curve, fan: Fan, paths: int) -> int:
    """Draw one curve of a fan, and return the number of its sample paths."""
    line = chart.select(fan.line, curve)
    if line is None:  # this name is not recorded here
        return 0
    # The times of another run in a concat are no gaps in this one.
    is_shown = line.notnull().to_numpy() | (chart.x != "time")

    def shown(values: xr.DataArray) -> xr.DataArray:
        selected = chart.select(values, curve)
        assert selected is not None
        return selected.isel({chart.x: is_shown})

    for place, (lower, upper) in enumerate(fan.bands):
        width = 1.5 + 4 * (len(fan.bands) - 1 - place)
        chart.band(curve, shown(lower), shown(upper), _BAND_ALPHA, width)
    samples = []
    if fan.paths is not None:
        samples = [*shown(fan.paths).dropna(REPLICATE, how="all").transpose(REPLICATE, ...)[:paths]]
    for path in samples:  # joined as the bands are, since steps would seem to leave them
        chart.line(curve, path, lw=0.6, ms=2, alpha=0.65)
    marker = "o" if chart.x != "time" and chart.has_few_points else ""
    chart.line(curve, shown(fan.line), lw=2, marker=marker, ms=4.5)
    if fan.mean_field is not None and (solved := chart.select(fan.mean_field, curve)) is not None:
        if chart.has_categories:
            chart.line(curve._replace(colour="black"), solved, marker="x", zorder=3)
        else:  # the white gaps show the dashes where they lie on a line of their colour
            chart.line(curve, solved, linestyle="--", gapcolor="white", lw=1.5, zorder=3)
    return len(samples)


def _draw_replicates(
    chart: Chart, curve: Curve, replicates: xr.DataArray, twins: dict[Axes, Axes]
) -> None:
    """Draw how many replicates are left, on a second y axis that is kept in `twins`."""
    left = chart.select(replicates, curve)
    if left is None:
        return
    if curve.ax not in twins:
        twin = curve.ax.twinx()
        twin.spines["top"].set_visible(False)
        twin.tick_params(labelsize=8, colors="0.35")
        if twins:
            twin.sharey(next(iter(twins.values())))
        twins[curve.ax] = twin
    chart.line(curve._replace(ax=twins[curve.ax]), left, linestyle=":", lw=1.2)
    twins[curve.ax].update_datalim([(0.0, 0.0)], updatex=False)


def _meaning(quantities: Sequence[Quantity]) -> str:
    """Return the label of the y axis for these quantities."""
    if len(quantities) > 1:
        return " or ".join(dict.fromkeys(_labels_of(quantity)[0] for quantity in quantities))
    return _labels_of(quantities[0])[1]


def _labels_of(quantity: Quantity) -> tuple[str, str]:
    """Return what a quantity's values are, without its name and with it."""
    if quantity.output == "counts":
        return "count", f"count of {quantity.name}"
    if quantity.output != "firings":
        return "value", quantity.name
    if "time" in quantity.source.coords:
        return "firings per interval", f"{quantity.name} per interval"
    return "total firings", f"total {quantity.name}"
