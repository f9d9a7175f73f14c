"""Lays out a figure: which dim is told by colour, and which by rows and columns of panels."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import xarray as xr
from matplotlib import colormaps, pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gillespie_dask.analysis.statistics.summary import NAME
from gillespie_dask.dates import DATE, Calendar, time_text
from gillespie_dask.errors import InputError, InputTypeError, UnknownNameError, brief, suggest
from gillespie_dask.trajectories.plots import plain

ROLES = ("hue", "col", "row")
LAYOUT = (*ROLES, "sharey", "yscale", "ax")
MOST_COLOURS = 10
_SCALE_RATIO = 100  # values that differ by this factor get separate scales
OWN_SCALES = "The panels have separate scales"

_MOST_PANELS = 64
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
        self,
        dims: Mapping[str, Sequence[Any]],
        layout: Mapping[str, Any],
        hue: str | None = None,
        calendar: Calendar | None = None,
    ) -> None:
        """Take the labels along each dim, and the user's layout options.

        `hue` is the dim to colour by, unless the layout has other plans for it. With a
        `calendar`, times are shown as dates.
        """
        if unknown := layout.keys() - set(LAYOUT):
            option = min(unknown)
            raise InputTypeError(f"unknown option {option!r}{suggest(option, LAYOUT)}")
        roles = {role: layout[role] for role in ROLES if layout.get(role) is not None}
        for role, dim in roles.items():
            if not isinstance(dim, str) or dim not in dims:
                raise UnknownNameError(f"{role}: there is no dim {dim!r}{suggest(dim, dims)}")
        if len(set(roles.values())) < len(roles):
            raise InputError("hue, col and row must be different dims")
        self.dims = dims
        self.calendar = calendar
        self.ax = layout.get("ax")
        self.sharey = layout.get("sharey")
        if not isinstance(self.ax, Axes | None):
            raise InputTypeError(f"ax must be a matplotlib Axes, got {brief(self.ax)}")
        if self.sharey not in (None, True, False, "row", "col"):
            raise InputError(
                f"sharey must be True, False, 'row' or 'col', got {brief(self.sharey)}"
            )
        self.has_log_y = checked_scale(layout.get("yscale"), "yscale") == "log"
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

    @property
    def panel_places(self) -> list[dict[str, int]]:
        """The place of each panel along the dims that have panels, row by row."""
        across = [*self.rows, *self.columns]
        places = itertools.product(*(range(len(self.dims[dim])) for dim in across))
        return [dict(zip(across, place, strict=True)) for place in places]

    @property
    def column_count(self) -> int:
        """The number of panels that stand side by side."""
        columns = math.prod(len(self.dims[dim]) for dim in self.columns)
        if not self.rows and columns > _WRAP:
            return max(3, math.ceil(math.sqrt(columns)))
        return columns

    def draw(self) -> Iterator[Curve]:
        """Make the figure, and yield each curve's place in it."""
        places = self.panel_places
        self.panels = [self.ax] if self.ax is not None else self._make_panels(len(places))
        for ax, at in zip(self.panels, places, strict=True):
            titles = [self._title(dim, at[dim]) for dim in (*self.columns, *self.rows)]
            if titles:
                separator = ", " if len(", ".join(titles)) < 36 else "\n"
                ax.set_title(separator.join(titles), size=10)
            for shade, colour in enumerate(self._colours()):
                yield Curve(ax, at | ({self.hue: shade} if self.hue else {}), colour)

    def ends_a_row(self, ax: Axes) -> bool:
        """Return True if no panel stands to the right of this one."""
        return ax is self.panels[-1] or (self.panels.index(ax) + 1) % self.column_count == 0

    def dim_text(self, dim: str) -> str:
        """Return what the figure calls a dim."""
        return DATE if dim == "time" and self.calendar else dim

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
        if self.ax is not None:  # the note then goes into the label of the axis, in larger type
            note = note.replace("; ", "\n")
        if self.has_log_y:
            self._make_y_logarithmic()
            if any(ax.dataLim.y0 <= 0 for ax in self.panels):
                note = f"{note}\nValues of zero or less lie below the logarithmic axis"
        if self.sharey is None and not self._share_scales():
            note = f"{note}\n{OWN_SCALES}"
        note = f"{note}\n{caveats}" if caveats else note
        figure = cast(Figure, self.panels[0].figure)
        legend_style: dict[str, Any] = {"frameon": False, "fontsize": 9, "title_fontsize": 9}
        labels = [self._text(self.hue, label) for label in self.dims[self.hue]] if self.hue else []
        handles: list[Artist] = [Line2D([], [], color=colour, lw=2.5) for colour in self._colours()]
        handles = [*handles[: len(labels)], *(key or {}).values()]
        labels += key or ()
        legend_style["title"] = (
            plain(self.dim_text(self.hue)) if self.hue and self.hue != NAME else None
        )
        if self.ax is not None:
            self.ax.set(
                xlabel=f"{plain(x)}\n{note}", ylabel=plain(f"{y} of {title}" if title else y)
            )
            if labels:
                self.ax.legend(handles, labels, **legend_style)
            return figure
        columns = self.column_count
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

    def _make_y_logarithmic(self) -> None:
        if not any(ax.dataLim.y1 > 0 for ax in self.panels):
            if self.ax is None:
                pyplot.close(cast(Figure, self.panels[0].figure))
            raise InputError("a logarithmic axis needs positive values, and this figure has none")
        for ax in self.panels:
            if not ax.dataLim.y1 > 0:  # an empty panel, on which matplotlib would find no limits
                ax.update_datalim([(0.0, 1.0)], updatex=False)
            ax.set_yscale("log")

    def _share_scales(self) -> bool:
        """Give the panels of each name one scale. Return False if some differ too much for that."""
        by_name: dict[int | None, list[Axes]] = {}
        for ax, at in zip(self.panels, self.panel_places, strict=True):
            by_name.setdefault(at.get(NAME), []).append(ax)
        alike = [
            panels
            for panels in by_name.values()
            if not differ_in_scale(abs(ax.dataLim.intervaly).max() for ax in panels)
        ]
        for first, *others in alike:
            for ax in others:
                ax.sharey(first)
                place = self.panels.index(ax)
                if place % self.column_count and self.panels[place - 1] in (first, *others):
                    ax.tick_params(labelleft=False)
            first.autoscale_view(scalex=False)
        return len(alike) == len(by_name)

    def _check_size(self) -> None:
        """Refuse a layout with too many panels or colours."""
        across = [*self.rows, *self.columns]
        panels = math.prod(len(self.dims[dim]) for dim in across)
        most_panels = _MOST_PANELS if self.ax is None else 1
        if panels > most_panels:
            sizes = " by ".join(f"{len(self.dims[dim]):,} {dim}" for dim in across)
            room = f"a figure holds {_MOST_PANELS}" if self.ax is None else "ax is only one"
            longest = max(across, key=lambda dim: len(self.dims[dim]))
            is_enough = panels // len(self.dims[longest]) <= most_panels
            remedies = self._other_places(longest) if is_enough else []
            remedies += _ways_to_fewer(across)
            raise InputError(f"{sizes} need {panels:,} panels, and {room}; {_either(remedies)}")
        if self.hue and (colours := len(self.dims[self.hue])) > MOST_COLOURS:
            has_room = panels * colours <= most_panels
            remedies = [f"give them panels with col={self.hue!r}"] if has_room else []
            remedies += [*self._other_places(self.hue), *_ways_to_fewer([self.hue])]
            raise InputError(
                f"{colours:,} values of {self.hue} are too many to tell by colour; "
                f"{_either(remedies)}. A figure holds {MOST_COLOURS} colours"
            )

    def _other_places(self, dim: str) -> list[str]:
        """Return any advice on how to show a long dim with neither colours nor panels."""
        return []

    def _make_panels(self, count: int) -> list[Axes]:
        columns = self.column_count
        rows = math.ceil(count / columns)
        size = (2.6 * columns + 1.8, 2.0 * rows + 1.3) if count > 1 else (7.2, 4.2)
        grid = pyplot.subplots(
            rows,
            columns,
            sharex=self.sharex,
            sharey=self.sharey or False,  # by default that is settled once they are drawn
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
        has_order = len(labels) > 4 and not isinstance(labels[0], str)
        if has_order or self.hue == "time":
            return list(colormaps["viridis"](np.linspace(0, 0.8, len(labels))))
        return [f"C{place}" for place in range(len(labels))]

    def _title(self, dim: str, place: int) -> str:
        label = self._text(dim, self.dims[dim][place])
        return label if dim == NAME else f"{plain(self.dim_text(dim))} = {label}"

    def _text(self, dim: str, label: Any) -> str:
        if dim == "time" and self.calendar is not None:
            return time_text(label, self.calendar)
        # A value that was computed, as by geomspace, needs only the digits that tell it apart.
        if (
            isinstance(label, float)
            and abs(label) < 100
            and not math.isclose(round(label, 9), round(label, 6))
        ):
            short = [f"{each:.3g}" for each in self.dims[dim] if isinstance(each, float)]
            if len(set(short)) == len(short):
                return f"{label:.3g}"
        return label_text(label)


def _ways_to_fewer(dims: Sequence[str]) -> list[str]:
    """Return advice on how to draw fewer labels along these dims."""
    ways = []
    if "time" in dims:
        ways.append("choose fewer times")
    if NAME in dims:
        ways.append("give fewer names")
    if set(dims) - {"time", NAME}:
        ways += ["name single elements", "select a part", "take the total over an axis"]
    return ways


def _either(remedies: Sequence[str]) -> str:
    *others, last = remedies
    return ", ".join([*others, f"or {last}"]) if others else last


def checked_scale(scale: Any, option: str) -> str | None:
    """Return the user's choice of a scale for an axis, or None if there is none."""
    if scale not in (None, "linear", "log"):
        raise InputError(f"{option} must be 'linear' or 'log', got {brief(scale)}")
    return cast(str | None, scale)


def has_role(dim: str, layout: Mapping[str, Any]) -> bool:
    """Return True if the user's layout tells this dim by colour, or by columns or rows."""
    return any(isinstance(layout.get(role), str) and layout[role] == dim for role in ROLES)


def differ_in_scale(sizes: Iterable[float]) -> bool:
    """Return True if one size would look like zero beside another. Zero itself suits any scale."""
    known = [size for size in sizes if 0 < size < math.inf]
    return bool(known) and max(known) >= _SCALE_RATIO * min(known)


def whole_ticks() -> MaxNLocator:
    """Return a locator for an axis of whole numbers."""
    return MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def label_text(label: Any) -> str:
    """Return a label as text that matplotlib shows as it is."""
    return plain(f"{label:.6g}" if isinstance(label, float) else label)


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


def places_of(array: xr.DataArray | xr.Dataset, labels: Mapping[str, Any]) -> dict[str, int] | None:
    """Return the place of a label along each dim that the array has, or None if it lacks one."""
    labels = {dim: label for dim, label in labels.items() if dim in array.dims}
    known = {dim: array[dim].values.tolist() for dim in labels}
    if any(label not in known[dim] for dim, label in labels.items()):
        return None
    return {dim: known[dim].index(label) for dim, label in labels.items()}
