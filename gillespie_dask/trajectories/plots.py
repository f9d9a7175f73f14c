"""Plots of a single path."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from gillespie_dask.dates import DATE, Calendar
from gillespie_dask.errors import UnknownNameError, suggest
from gillespie_dask.model.display import printable
from gillespie_dask.model.schema import listed
from gillespie_dask.typedefs import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd

_LONGEST_LEGEND = 20  # as many as there are colours
_MOST_VECTOR_POINTS = 20_000  # beyond, an SVG or a PDF gets a picture of them


def plain(text: object) -> str:
    """Return text that matplotlib shows as it is, and does not read as a formula."""
    return printable(text).replace("$", r"\$")


def along_time(ax: Axes, times: Any, calendar: Calendar | None) -> Any:
    """Return where to draw these times: with a calendar at their dates, under short labels."""
    if calendar is None:
        return np.asarray(times)
    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return calendar.dates(np.asarray(times))


def plot_steps(
    times: Floats,
    states: Ints | Floats,
    species: tuple[str, ...],
    end_time: float,
    chosen: Any,
    ax: Axes | None,
    calendar: Calendar | None,
    method: str,
) -> Axes:
    """Draw the `chosen` columns of `states` as steps. `method` is empty if the path is exact."""
    columns = []
    for name in species if chosen is None else listed(chosen):
        matches = [
            place
            for place, element in enumerate(species)
            if name in (element, element.partition("[")[0])
        ]
        if not matches:
            raise UnknownNameError(f"unknown species {name!r}{suggest(name, species)}")
        columns += matches
    ax = ax or pyplot.subplots(layout="constrained")[1]
    states = states[:, columns]
    if end_time > times[-1]:  # stopped between two changes
        times = np.append(times, end_time)
        states = np.vstack([states, states[-1]])
    lines = ax.plot(along_time(ax, times, calendar), states, drawstyle="steps-post")
    are_counts = states.dtype.kind == "i"
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=are_counts, steps=[1, 2, 5, 10]))
    x = (DATE if calendar else "time") + (f"\nMethod: {method}" if method else "")
    _label(
        ax, x, "count" if are_counts else "value", lines, [species[column] for column in columns]
    )
    return ax


def plot_waits(events: "pd.DataFrame", ax: Axes | None) -> Axes:
    """Draw the wait before each event against its number, in one colour for each reaction."""
    ax = ax or pyplot.subplots(layout="constrained")[1]
    dots = []
    names = []
    for name, firings in events.groupby("reaction", observed=True):
        dense = len(events) > _MOST_VECTOR_POINTS
        dots += ax.plot(firings["number"], firings["waiting_time"], ".", ms=4, rasterized=dense)
        names.append(name)
    if dots:
        ax.set_yscale("log")
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    else:
        ax.text(0.5, 0.5, "no events", ha="center", transform=ax.transAxes)
    _label(ax, "event number", "waiting time", dots, names)
    return ax


def _label(ax: Axes, x: str, y: str, artists: list[Any], names: list[str]) -> None:
    ax.set(xlabel=x, ylabel=y)
    for artist, name in zip(artists, names, strict=True):
        artist.set_label(plain(name))
    if 10 < len(names) <= _LONGEST_LEGEND:  # the default colours would repeat
        for place, artist in enumerate(artists):
            artist.set_color(colormaps["tab20"](place))
    if 0 < len(names) <= _LONGEST_LEGEND:
        ax.legend(
            artists, map(plain, names), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
