"""Plots of a single path."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from gillespie_dask.dates import DATE, Calendar
from gillespie_dask.model.display import printable
from gillespie_dask.typedefs import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd

_LONGEST_LEGEND = 20  # as many as there are colours
_RIGHT_AXIS_WIDTH = 0.7  # in inches, with its labels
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


class Line(NamedTuple):
    """One name's values along a path."""

    times: Floats
    values: Ints | Floats
    is_count: bool  # whole or continuous
    is_smooth: bool  # else it is drawn as steps


def plot_path(
    lines: Mapping[str, Line], ax: Axes | None, calendar: Calendar | None, method: str
) -> Axes:
    """Draw these lines, by name. `method` is empty if the path is exact."""
    ax = ax or pyplot.subplots(layout="constrained")[1]
    on_right = [name for name, line in lines.items() if line.is_smooth and not line.is_count]
    if not any(line.is_count for line in lines.values()):
        on_right = []
    left = [line for name, line in lines.items() if name not in on_right]
    right: Any = ax.twinx() if on_right else None
    first_colour = len(ax.lines)
    artists: list[Any] = []
    for place, (name, line) in enumerate(lines.items()):
        artists += (right if name in on_right else ax).plot(
            along_time(ax, line.times, calendar),
            line.values,
            drawstyle="default" if line.is_smooth else "steps-post",
            color=f"C{first_colour + place}",
        )
    are_whole = all(line.values.dtype.kind == "i" for line in left)
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=are_whole, steps=[1, 2, 5, 10]))
    x = (DATE if calendar else "time") + (f"\nMethod: {method}" if method else "")
    y = "count" if all(line.is_count for line in left) else "value"
    if on_right:
        right.set_ylabel(plain(on_right[0]) if len(on_right) == 1 else "value")
    names = [f"{name} (right)" if name in on_right else name for name in lines]
    _label(ax, x, y, artists, names, gap=_RIGHT_AXIS_WIDTH if on_right else 0)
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


def _label(ax: Axes, x: str, y: str, artists: list[Any], names: list[str], gap: float = 0) -> None:
    """Label the axes, and put a legend to their right, after a `gap` in inches."""
    ax.set(xlabel=x, ylabel=y)
    for artist, name in zip(artists, names, strict=True):
        artist.set_label(plain(name))
    if 10 < len(names) <= _LONGEST_LEGEND:  # the default colours would repeat
        for place, artist in enumerate(artists):
            artist.set_color(colormaps["tab20"](place))
    if 0 < len(names) <= _LONGEST_LEGEND:
        beside = ax.transAxes + ScaledTranslation(gap, 0, ax.figure.dpi_scale_trans)
        ax.legend(
            artists,
            map(plain, names),
            loc="upper left",
            bbox_to_anchor=(1, 1),
            bbox_transform=beside,
            frameon=False,
        )
