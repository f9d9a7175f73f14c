"""Lays out a figure: which dim is told by colour, and which by rows and columns of panels."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gillespie_dask.errors import InputError, InputTypeError, UnknownNameError, brief, suggest
from gillespie_dask.trajectories.plots import plain

LAYOUT = ("hue", "col", "row", "sharey", "ax")

_MOST_PANELS = 64
_MOST_COLOURS = 10
_WRAP = 4


class Curve(NamedTuple):
    """One curve of a figure: its panel, its place in the data, and its colour."""

    ax: Axes
    at: dict[str, int]  # its place along each dim
    colour: Any


class Facets:
    """Checks a layout when it is made, before anything is computed, and draws it later."""

    sharex = True

    def __init__(
        self, dims: Mapping[str, Sequence[Any]], layout: Mapping[str, Any], hue: str | None = None
    ) -> None:
        """Take the labels along each dim, and the user's layout options.

        `hue` is the dim to colour by, unless the layout has other plans for it.
        """
        if unknown := layout.keys() - set(LAYOUT):
            option = min(unknown)
            raise InputTypeError(f"unknown option {option!r}{suggest(option, LAYOUT)}")
        roles = {role: layout[role] for role in LAYOUT[:3] if layout.get(role) is not None}
        for role, dim in roles.items():
            if not isinstance(dim, str) or dim not in dims:
                raise UnknownNameError(f"{role}: there is no dim {dim!r}{suggest(dim, dims)}")
        if len(set(roles.values())) < len(roles):
            raise InputError("hue, col and row must be different dims")
        self.dims = dims
        self.ax = layout.get("ax")
        self.sharey = layout.get("sharey")
        if not isinstance(self.ax, Axes | None):
            raise InputTypeError(f"ax must be a matplotlib Axes, got {brief(self.ax)}")
        if self.sharey not in (None, True, False, "row", "col"):
            raise InputError(
                f"sharey must be True, False, 'row' or 'col', got {brief(self.sharey)}"
            )
        free = [dim for dim in dims if dim not in roles.values()]
        if hue is None and self.ax is not None:
            hue = next((dim for dim in free if len(dims[dim]) > 1), None)
        if "hue" not in roles and hue in free:
            roles["hue"] = free.pop(free.index(hue))
        if "col" not in roles and free:
            roles["col"] = free.pop(0)
        self.hue: str | None = roles.get("hue")
        self.columns = [roles["col"]] if "col" in roles else []
        self.rows = [roles["row"], *free] if "row" in roles else free
        self._check_size()

    def draw(self) -> Iterator[Curve]:
        """Make the figure, and yield each curve's place in it."""
        across = [*self.rows, *self.columns]
        places = list(itertools.product(*(range(len(self.dims[dim])) for dim in across)))
        self.panels = [self.ax] if self.ax is not None else self._make_panels(len(places))
        for ax, place in zip(self.panels, places, strict=True):
            at = dict(zip(across, place, strict=True))
            titles = [self._title(dim, at[dim]) for dim in (*self.columns, *self.rows)]
            if titles:
                separator = ", " if len(", ".join(titles)) < 36 else "\n"
                ax.set_title(separator.join(titles), size=10)
            for shade, colour in enumerate(self._colours()):
                yield Curve(ax, at | ({self.hue: shade} if self.hue else {}), colour)

    def ends_a_row(self, ax: Axes) -> bool:
        """Return True if no panel stands to the right of this one."""
        columns = self._shape(len(self.panels))[1]
        return ax is self.panels[-1] or self.panels.index(ax) % columns == columns - 1

    def finish(
        self,
        x: str,
        y: str,
        note: str,
        caveats: str,
        title: str = "",
        key: Mapping[str, Artist] | None = None,
    ) -> Figure:
        """Add the labels of the axes, the legend, the title and the note, and return the figure.

        `caveats` go under the note, and are empty if the results are exact and trusted. `key`
        follows the colours in the legend.
        """
        note = f"{note}\n{caveats}" if caveats else note
        figure = cast(Figure, self.panels[0].figure)
        legend_style: dict[str, Any] = {"frameon": False, "fontsize": 9, "title_fontsize": 9}
        labels = [label_text(label) for label in self.dims[self.hue]] if self.hue else []
        handles: list[Artist] = [Line2D([], [], color=colour, lw=2.5) for colour in self._colours()]
        handles = [*handles[: len(labels)], *(key or {}).values()]
        labels += key or ()
        legend_style["title"] = None if self.hue in (None, "name") else plain(self.hue)
        if self.ax is not None:
            self.ax.set(
                xlabel=f"{plain(x)}\n{note}", ylabel=plain(f"{y} of {title}" if title else y)
            )
            if labels:
                self.ax.legend(handles, labels, **legend_style)
            return figure
        columns = self._shape(len(self.panels))[1]
        for place, ax in enumerate(self.panels):
            if place + columns >= len(self.panels):
                ax.set_xlabel(plain(x))
                ax.tick_params(labelbottom=True)
            if place % columns == 0:
                ax.set_ylabel(plain(y))
        if labels:
            figure.legend(handles, labels, loc="outside right center", **legend_style)
        if title:
            figure.suptitle(plain(title[0].upper() + title[1:]), size=11)
        figure.supxlabel(note, size=9, color="0.35")
        return figure

    def _check_size(self) -> None:
        """Refuse a layout with too many panels or colours."""
        across = [*self.rows, *self.columns]
        panels = math.prod(len(self.dims[dim]) for dim in across)
        remedy = "name fewer, select a part, or take the total over an axis"
        if panels > (_MOST_PANELS if self.ax is None else 1):
            sizes = " by ".join(f"{len(self.dims[dim]):,} {dim}" for dim in across)
            room = f"a figure holds {_MOST_PANELS}" if self.ax is None else "ax is only one"
            raise InputError(f"{sizes} need {panels:,} panels, and {room}; {remedy}")
        if self.hue and (colours := len(self.dims[self.hue])) > _MOST_COLOURS:
            raise InputError(
                f"{colours:,} values of {self.hue} are too many to tell by colour; "
                f"give them panels with col={self.hue!r}, or {remedy}"
            )

    def _shape(self, panels: int) -> tuple[int, int]:
        """Return the numbers of rows and of columns for so many panels."""
        columns = math.prod(len(self.dims[dim]) for dim in self.columns)
        if not self.rows and columns > _WRAP:
            columns = max(3, math.ceil(math.sqrt(panels)))
        return -(-panels // columns), columns

    def _make_panels(self, count: int) -> list[Axes]:
        rows, columns = self._shape(count)
        size = (2.6 * columns + 1.8, 2.0 * rows + 1.3) if count > 1 else (7.2, 4.2)
        # Different names have different scales.
        share: Any = "row" if "name" in self.rows else "name" not in self.columns
        grid = pyplot.subplots(
            rows,
            columns,
            sharex=self.sharex,
            sharey=share if self.sharey is None else self.sharey,
            squeeze=False,
            figsize=(max(size[0], 7.2), size[1]),
            layout="constrained",
        )[1].ravel()
        for spare in grid[count:]:
            spare.remove()
        for ax in grid[:count]:
            ax.spines[["top", "right"]].set_visible(False)
        return list(grid[:count])

    def _colours(self) -> list[Any]:
        labels = self.dims[self.hue] if self.hue else [None]
        if len(labels) > 4 and not isinstance(labels[0], str):  # numbers have an order
            return list(colormaps["viridis"](np.linspace(0, 0.9, len(labels))))
        return [f"C{place}" for place in range(len(labels))]

    def _title(self, dim: str, place: int) -> str:
        label = label_text(self.dims[dim][place])
        return label if dim == "name" else f"{plain(dim)} = {label}"


def label_text(label: Any) -> str:
    """Return a label as text that matplotlib shows as it is."""
    return plain(f"{label:.6g}" if isinstance(label, float) else label)
