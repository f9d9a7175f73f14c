"""The data over the bands of a filter or a posterior, and a forecast's bands after them."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from gillespie_dask.analysis.lookup.approximation import FEW_ANCESTORS, method_note
from gillespie_dask.analysis.lookup.firings import data_step, recent_length
from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.selection import Names, Total, find, make_room, values_of
from gillespie_dask.analysis.plots.facets import Facets, labels_along, places_of
from gillespie_dask.analysis.plots.notes import replicates_text
from gillespie_dask.analysis.plots.overlay import is_mean_field
from gillespie_dask.analysis.statistics.summary import NAME, QUANTILES, summarise
from gillespie_dask.dates import DATE, Calendar, time_text
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.errors import InputError, InputTypeError
from gillespie_dask.inference.likelihoods.filters.spec import (
    DATA_TABLES,
    OBSERVED_BELOW,
    OBSERVED_OVER,
)
from gillespie_dask.inference.results.bands import FILTERED, PREDICTED, SMOOTHED, STAND_IN
from gillespie_dask.inference.results.choice import catalogue_of
from gillespie_dask.inference.results.histories.coverage import coverage_lines
from gillespie_dask.inference.results.histories.predicting import LEFT_OUT
from gillespie_dask.model.display import counted, one_line
from gillespie_dask.model.schema import listed
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.trajectories.plots import along_time, plain
from gillespie_dask.typedefs import REPLICATE

_GREY = "0.4"
_MANY_DATA = 100
_STEP_SLACK = 0.11  # months differ by up to 3 days in 28
_NOTE_WIDTH = 90  # in characters
_NOTE_INCHES = 0.15  # the height of a line
_GIVEN = {
    FILTERED: "filtered, given the data up to and at each time",
    PREDICTED: "predicted, given the data before each time",
    SMOOTHED: "smoothed, given all the data",
}


def plot_bands(
    by_kind: Mapping[str, xr.Dataset],
    names: Names,
    total: Total,
    forecast: xr.Dataset | None,
    layout: Mapping[str, Any],
    caveats: str,
) -> Figure:
    """Draw the data over the bands, and any forecast's bands after them."""
    bands = _merged([*by_kind.values()])
    calendar = calendar_in(bands)
    last_time = float(bands["time"].max())
    if names is None:
        with_data = (
            bands["observed"].fillna(bands.get(OBSERVED_BELOW, np.nan)).dropna(NAME, how="all")
        )
        names = catalogue_of(with_data, bands.attrs["axes"]).recorded("derived") or None
    wanted = None if names is None else listed(names)
    quantiles = _by_name(bands["quantiles"], wanted, bands.attrs["axes"])
    data = _by_name(bands["observed"], wanted, bands.attrs["axes"])
    limits = []
    if OBSERVED_BELOW in bands:
        limits = _by_name(bands[OBSERVED_BELOW], wanted, bands.attrs["axes"])
    names = [str(array.name) for array in quantiles]
    notes = ["Median with the central 50% and 95%"]
    for kind, of_kind in by_kind.items():
        for note in _notes(kind, of_kind, names):
            notes += textwrap.wrap(note, _NOTE_WIDTH)
    ahead: list[xr.DataArray] = []
    if forecast is not None:
        with blamed_on("forecast"):
            ahead, note = _forecast_bands(forecast, names, total, bands)
        notes.append(note)
        if (forecast_method := method_note(forecast)) not in caveats:
            notes[-1] += f"\nForecast's {forecast_method[0].lower()}{forecast_method[1:]}"
    if any(table.notnull().any() for table in limits):
        notes.append("A triangle is a limit that the count was below")
    if "failed_at" in bands:
        notes.append("A red line is where a filter failed")
    band_dims = labels_along(quantiles, "time", "quantile")
    dims: dict[str, Sequence[Any]] = {NAME: names} if len(names) > 1 else {}
    dims |= labels_along([*quantiles, *ahead], "time", "quantile")
    scenario_dim = next((dim for dim in dims if dim not in (NAME, *band_dims)), None)
    facets = _facets(dims, layout, scenario_dim)

    for ax, at, colour in facets.draw():
        name_index = at.get(NAME, 0)
        labels = {dim: dims[dim][index] for dim, index in at.items()}
        # What the scenarios share is drawn once, and in no scenario's colour.
        is_shared = facets.hue not in (NAME, *quantiles[name_index].dims)
        past = _at(quantiles[name_index], labels)
        if past is not None and not (is_shared and at.get(facets.hue or "")):
            is_grey = is_shared and (forecast is not None or facets.hue is not None)
            _draw_band(ax, past, _GREY if is_grey else colour, calendar)
            data_has_hue = facets.hue in (NAME, *data[name_index].dims)
            marker_colour = colour if data_has_hue else "black"
            _draw_data(ax, _at(data[name_index], labels), "o", marker_colour, calendar)
            if limits:
                _draw_data(ax, _at(limits[name_index], labels), "v", marker_colour, calendar)
            if "failed_at" in bands and np.isfinite(failure := _at(bands["failed_at"], labels)):
                ax.axvline(along_time(ax, [failure], calendar)[0], color="red", ls="--", lw=1)
        if ahead and (future := _at(ahead[name_index], labels)) is not None:
            _draw_forecast(ax, past, future, colour, calendar)
    if ahead:
        for ax in facets.panels:
            ax.axvline(along_time(ax, [last_time], calendar)[0], color=_GREY, ls=":", lw=1)
    y = names[0] if len(names) == 1 else "value"
    figure = facets.finish(DATE if calendar else "time", y, "\n".join(notes), caveats)
    if layout.get("ax") is None:
        figure.set_figheight(figure.get_figheight() + _NOTE_INCHES * (len(notes) - 1))
    return figure


def _merged(several: Sequence[xr.Dataset]) -> xr.Dataset:
    """Return what a figure draws of several sets of bands, whose names differ."""
    drawn = ("quantiles", *DATA_TABLES)
    merged = xr.concat(
        [bands[[name for name in drawn if name in bands]] for bands in several],
        NAME,
        data_vars="all",
        coords="minimal",
        compat="override",
        join="exact",
    )
    for bands in several:
        if "failed_at" in bands:
            merged["failed_at"] = np.fmin(bands["failed_at"], merged.get("failed_at", np.nan))
    axes: dict[str, Any] = {}
    for bands in several:
        for section, entries in json.loads(bands.attrs["axes"]).items():
            axes[section] = axes.get(section, {}) | entries
    return merged.assign_attrs(axes=json.dumps(axes))


def _notes(kind: str, bands: xr.Dataset, shown: Sequence[str]) -> Iterator[str]:
    """Yield what a figure says of one kind of bands: whose they are, and how to read them."""
    arrays = {label.partition("[")[0] for label in bands[NAME].to_numpy()}
    names = one_line([name for name in shown if name.partition("[")[0] in arrays])[0]
    yield f"{plain(names)}: {_GIVEN[kind]}, from {bands.attrs['source']}"
    if LEFT_OUT in bands:
        is_all_left_out = (bands[LEFT_OUT] == 1).all()
        ending = "" if is_all_left_out else ", and in part some of the values that they predict"
        yield f"The parameters have seen the later data{ending}"
    if kind == PREDICTED:
        yield from coverage_lines(bands)
    for attribute in (FEW_ANCESTORS, STAND_IN):
        if attribute in bands.attrs:
            yield bands.attrs[attribute]


def _facets(dims: Mapping[str, Sequence[Any]], layout: Mapping[str, Any], hue: Any) -> Facets:
    """Return the figure's panels. If there are too many, the error points to `plot_likelihood`."""
    try:
        return Facets(dims, layout, hue)
    except InputError as error:
        hint = (
            "; plot_likelihood shows a whole sweep of filters" if " panels, " in str(error) else ""
        )
        raise type(error)(f"{error}{hint}") from None


def _by_name(flat: xr.DataArray, names: Names, axes: str) -> list[xr.DataArray]:
    """Split values along the dim `name` into an array for each name, with its axes as dims."""
    quantities = find(catalogue_of(flat, axes), names, False)
    return [make_room(values_of(quantity, quantity.source), [NAME]) for quantity in quantities]


def _forecast_bands(
    forecast: xr.Dataset, names: list[str], total: Total, bands: xr.Dataset
) -> tuple[list[xr.DataArray], str]:
    """Check a forecast, and return its quantiles for each name and a note for the figure.

    A single solution of the mean field has no quantiles, so its values are returned. It may also
    start before the data ends, since it takes no states to run through the data.
    """
    if not is_mean_field(forecast) and "ensemble" not in getattr(forecast, "attrs", ()):
        raise InputTypeError(
            "expected the results of an ensemble or of gd.mean_field, such as one run with "
            "start=ds.gillespie.states()"
        )
    calendar = calendar_in(bands)
    if str(calendar_in(forecast)) != str(calendar):
        raise InputError("its calendar is not that of the data")
    is_one_curve = is_mean_field(forecast) and forecast.sizes.get(REPLICATE, 1) == 1
    data_end = float(bands["time"].max())
    start = forecast.attrs["t_start"]
    if "time" not in forecast.dims or not (forecast["time"] > data_end).any():
        raise InputError(f"it needs times after the data's last, {time_text(data_end, calendar)}")
    runs_through_data = is_one_curve and start < data_end
    if not runs_through_data and not np.isclose(start, data_end, rtol=1e-9, atol=0):
        raise InputError(
            f"it starts at {time_text(start, calendar)}, but the data ends at "
            f"{time_text(data_end, calendar)}; run it from this result's states, with start="
        )
    # At its very start a forecast has counted no firings yet.
    is_later = forecast["time"] > (start if runs_through_data else data_end)
    forecast = forecast.isel(time=is_later).sortby("time")
    is_kept = np.ones(forecast.sizes["time"], bool)
    for quantity in find(Catalogue(forecast), names, False):
        if quantity.is_by_interval and quantity.over is None:
            step = _step_of(quantity.name, bands)
            is_kept &= _in_steps_of(step, forecast, quantity, may_skip_first=runs_through_data)
    forecast = forecast.isel(time=is_kept)
    if is_one_curve:
        catalogue = Catalogue(forecast.isel({REPLICATE: 0}, missing_dims="ignore", drop=True))
        curves = [values_of(each, each.source) for each in find(catalogue, names, total)]
        return curves, "The dashed line is the mean field; the data ends at the dotted line"
    summaries = summarise(find(Catalogue(forecast), names, total), QUANTILES)
    source = f"a forecast of {replicates_text(*(summary['replicates'] for summary in summaries))}"
    if is_mean_field(forecast):
        states = counted(forecast.sizes[REPLICATE], "state")
        source = f"the mean field from each of {states}, with no noise"
    return [summary["quantiles"] for summary in summaries], f"After the dotted line, {source}"


def _step_of(name: str, bands: xr.Dataset) -> float:
    """Return the time that the last few values of a name count firings for."""
    if OBSERVED_OVER in bands:
        (lengths,) = _by_name(bands[OBSERVED_OVER].sortby("time"), [name], bands.attrs["axes"])
        in_order = lengths.transpose("time", ...).to_numpy().ravel()
        if len(known := in_order[~np.isnan(in_order)]):
            return recent_length(known)
    return data_step(bands["time"], bands.attrs["t_start"])


def _in_steps_of(
    step: float, forecast: xr.Dataset, quantity: Quantity, *, may_skip_first: bool
) -> NDArray[np.bool_]:
    """Check that a forecast counts firings over steps as long as the data's, and mark those.

    A last interval that the forecast's horizon has cut short is left out. With `may_skip_first`,
    so is a first one of another length, such as the time before the data begins.
    """
    steps = np.diff(forecast["time"], prepend=forecast.attrs["t_start"])
    is_unlike = abs(steps - step) > step * _STEP_SLACK
    is_kept = np.ones(len(steps), bool)
    if len(steps) > 1:
        is_kept[0] = not (may_skip_first and is_unlike[0])
        is_kept[-1] = steps[-1] >= step * (1 - _STEP_SLACK)
    unlike = steps[is_unlike & is_kept]
    if len(unlike):
        remedy = ""
        if quantity.source.name == "reports":
            remedy = f", or the observation 'over: {step:g}'"
        raise InputError(
            f"{quantity.name} counts firings over steps of {step:g} in the data, but over "
            f"{unlike[0]:g} here; give the forecast an output time every {step:g} from the data's "
            f"last{remedy}"
        )
    return is_kept


def _at(array: xr.DataArray, labels: Mapping[str, Any]) -> Any:
    """Select the labels of those dims that the array has. Return None if it lacks a label."""
    places = places_of(array, labels)
    return None if places is None else array.isel(places).reset_coords(drop=True)


def _draw_forecast(
    ax: Axes,
    past: xr.DataArray | None,
    future: xr.DataArray,
    colour: Any,
    calendar: Calendar | None,
) -> None:
    """Draw a forecast's quantiles as bands that go on from the past's, or its values as a line."""
    if "quantile" not in future.dims:
        times = along_time(ax, future["time"], calendar)
        ax.plot(times, future, "--", marker="o" if len(times) == 1 else "", color=colour, lw=1.5)
        return
    if past is not None:
        future = xr.concat([past.sortby("time").isel(time=[-1]), future], "time")
    _draw_band(ax, future, colour, calendar)


def _draw_band(ax: Axes, quantiles: xr.DataArray, colour: Any, calendar: Calendar | None) -> None:
    quantiles = quantiles.dropna("time", how="all")  # an observation need not have every time
    times = along_time(ax, quantiles["time"], calendar)
    lowest, low, median, high, highest = quantiles.transpose("quantile", "time").to_numpy()
    for ends in ((lowest, highest), (low, high)):
        ax.fill_between(times, *ends, color=colour, alpha=0.2, lw=0 if len(times) > 1 else 6)
    ax.plot(times, median, color=colour, lw=1.5)


def _draw_data(
    ax: Axes, data: xr.DataArray, marker: str, colour: Any, calendar: Calendar | None
) -> None:
    times = along_time(ax, data["time"], calendar)
    size = 4 if len(data) < _MANY_DATA else 1.5
    ax.plot(times, data, marker, ms=size, color=colour, mec="black", mew=0.5, zorder=3)
