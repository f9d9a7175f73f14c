"""Draws lines and bands along one dim, which may be time, a swept dim or an axis."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from gillespie_dask.analysis.lookup.selection import Total
from gillespie_dask.analysis.plots.facets import (
    Curve,
    Facets,
    checked_scale,
    has_role,
    label_text,
    places_of,
    whole_ticks,
)
from gillespie_dask.analysis.statistics.summary import NAME
from gillespie_dask.dates import Calendar, as_moment, in_days
from gillespie_dask.errors import InputError, UnknownNameError, suggest
from gillespie_dask.model.schema import listed
from gillespie_dask.trajectories.plots import along_time
from gillespie_dask.typedefs import Floats

_Values = TypeVar("_Values", xr.DataArray, xr.Dataset)
_EPOCH = Calendar(np.datetime64(0, "us"))  # any calendar serves to place a swept date
_MOST_MARKED = 25  # points that each get a marker
_LEAST_LOG_RATIO = 20  # of the largest value to the smallest, for a logarithmic axis by default
_DODGE = 0.5  # the share of a category's width that its colours are spread over
_LEVEL_CHARACTERS = 64  # of level labels that fit under a figure
_UPRIGHT_LABELS = 50  # that fit there


class Chart(Facets):
    """The panels of a figure whose curves all lie along the dim `x`.

    Numbers and dates along that dim are joined by lines and bands. Any other labels are
    categories, which get points and bars.
    """

    def __init__(
        self,
        dims: Mapping[str, Sequence[Any]],
        layout: Mapping[str, Any],
        hue: str | None = None,
        calendar: Calendar | None = None,
        *,
        x: str,
    ) -> None:
        """Take what `Facets` does, with `x` among the dims. The layout may also have `xscale`."""
        if not isinstance(x, str) or x not in dims:
            raise UnknownNameError(f"x: there is no dim {x!r}{suggest(x, dims)}")
        if has_role(x, layout):
            remedy = "; give x= a swept dim or an axis" if x == "time" else ""
            raise InputError(f"the curves lie along {x}, so it cannot be hue, col or row{remedy}")
        self.x = x
        self._labels = dims[x]
        self._are_dates = all(
            isinstance(label, str) and isinstance(as_moment(label), np.datetime64)
            for label in dims[x]
        )
        self.has_categories = not self._are_dates and not all(map(_is_number, dims[x]))
        others = {dim: labels for dim, labels in dims.items() if dim != x}
        # A single time is told in the note, and needs no colour or title.
        self._single_time = {}
        if len(others.get("time", ())) == 1 and not has_role("time", layout):
            self._single_time = {"time": others.pop("time")[0]}
        layout = dict(layout)
        xscale = checked_scale(layout.pop("xscale", None), "xscale")
        super().__init__(others, layout, hue, calendar)
        self.is_log = self._chooses_log(xscale)
        self._prepared: set[Axes] = set()

    @property
    def x_label(self) -> str:
        """The label of the horizontal axis."""
        return self.dim_text(self.x)

    @property
    def has_few_points(self) -> bool:
        """True if the points along `x` are few enough to be marked one by one."""
        return len(self._labels) <= _MOST_MARKED

    def select(self, values: _Values, curve: Curve) -> _Values | None:
        """Return the values of one curve in order along `x`, or None if there are none.

        Values that lack a dim are the same all along it.
        """
        labels = {dim: self.dims[dim][place] for dim, place in curve.at.items()}
        places = places_of(values, labels | self._single_time)
        if places is None:
            return None
        selected = values.isel(places)
        return selected if self.has_categories else selected.sortby(self.x)

    def places(self, curve: Curve, values: xr.DataArray | xr.Dataset) -> Any:
        """Return where on the horizontal axis to draw these values."""
        if curve.ax not in self._prepared:
            self._prepared.add(curve.ax)
            self._prepare(curve.ax)
        labels = values[self.x].to_numpy()
        if self.x == "time":
            return along_time(curve.ax, labels, self.calendar)
        if self._are_dates:
            return along_time(curve.ax, in_days(labels.tolist(), _EPOCH), _EPOCH)
        if not self.has_categories:
            return labels
        shift = 0.0
        if self.hue:
            shift = _DODGE * ((curve.at[self.hue] + 0.5) / len(self.dims[self.hue]) - 0.5)
        place_of = {label: place for place, label in enumerate(self._labels)}
        return np.array([place_of[label] for label in labels.tolist()]) + shift

    def line(self, curve: Curve, values: xr.DataArray, **style: Any) -> None:
        """Draw the values as a line, or as points if they lie along categories."""
        if self.has_categories:
            style = style | {"linestyle": "none", "marker": style.get("marker") or "o"}
        curve.ax.plot(self.places(curve, values), values, color=curve.colour, **style)

    def band(
        self,
        curve: Curve,
        lower: xr.DataArray,
        upper: xr.DataArray,
        alpha: float,
        width: float = 2,
        *,
        holds: bool = False,
    ) -> None:
        """Shade between two arrays. Where no band can be, draw bars of this `width` in points.

        With `holds`, each pair of values holds until the next, as steps.
        """
        places = self.places(curve, lower)
        if self.has_categories or len(places) == 1:
            curve.ax.vlines(places, lower, upper, color=curve.colour, alpha=2 * alpha, lw=width)
        else:
            curve.ax.fill_between(
                places,
                lower,
                upper,
                color=curve.colour,
                alpha=alpha,
                lw=0,
                step="post" if holds else None,
            )

    def _other_places(self, dim: str) -> list[str]:
        """Advise the horizontal axis for a long dim, if time has that only by default."""
        return [f"draw along it with x={dim!r}"] if self.x == "time" and dim != NAME else []

    def _chooses_log(self, xscale: str | None) -> bool:
        """Return True for a logarithmic axis, by the user's choice or else by the labels."""
        has_dates = self._are_dates or (self.x == "time" and self.calendar is not None)
        is_possible = (
            not (self.has_categories or has_dates)
            and min(self._labels) >= 0
            and max(self._labels) > 0
        )
        if xscale == "log" and not is_possible:
            raise InputError(
                f"a logarithmic axis needs positive numbers, with or without a zero, and "
                f"{self.x_label} has others"
            )
        if xscale is not None:
            return xscale == "log"
        return is_possible and self.x != "time" and _is_spread_by_ratios(self._positive_labels)

    @property
    def _positive_labels(self) -> Floats:
        return np.array(sorted(label for label in self._labels if label > 0), float)

    def _prepare(self, ax: Axes) -> None:
        """Set the scale, the ticks and the margins of a panel's horizontal axis."""
        if self.has_categories:
            self._name_categories(ax)
            return
        ax.margins(x=0.03 if self.x != "time" and self.has_few_points else 0)
        if self.is_log:
            self._make_logarithmic(ax)
        elif self.x != "time" and all(
            _is_number(label) and label % 1 == 0 for label in self._labels
        ):
            ax.xaxis.set_major_locator(whole_ticks())

    def _make_logarithmic(self, ax: Axes) -> None:
        positive = self._positive_labels
        if 0 in self._labels:  # an untreated control, which stands a little before the least dose
            first_tick = 10 ** math.floor(math.log10(positive[0]))
            ax.set_xscale("symlog", linthresh=first_tick, linscale=0.6)
        else:
            ax.set_xscale("log")
        if positive[0] >= 1e-3 and 10 * positive[0] <= positive[-1] <= 1e4:
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            ax.xaxis.set_minor_formatter(NullFormatter())

    def _name_categories(self, ax: Axes) -> None:
        """Label the categories: level if they fit, and else upright, and if need be only some."""
        texts = [label_text(label) for label in self._labels]
        columns = self.column_count
        is_level = columns * len(texts) * (max(map(len, texts)) + 2) <= _LEVEL_CHARACTERS
        step = math.ceil(len(texts) * min(columns, 3) / _UPRIGHT_LABELS)
        ax.set_xticks(range(0, len(texts), step), texts[::step], rotation=0 if is_level else 90)
        ax.set_xlim(-0.5, len(texts) - 0.5)


def times_to_draw(
    dataset: xr.Dataset, x: str | None, time: Any, total: Total, layout: Mapping[str, Any]
) -> Any:
    """Return the output times of a chart along `x`, in a form that keeps their dim.

    By default that is all of them, or the last if nothing in the figure could tell them apart.
    """
    if time is not None:
        return time if isinstance(time, slice) else listed(time)
    takes_all = x in (None, "time") or has_role("time", layout) or "time" in listed(total)
    return None if takes_all or "time" not in dataset.dims else [float(dataset["time"].max())]


def _is_number(label: Any) -> bool:
    return isinstance(label, int | float) and not isinstance(label, bool) and math.isfinite(label)


def _is_spread_by_ratios(values: Floats) -> bool:
    """Return True if these ordered, positive values lie more evenly on a logarithmic axis."""
    if len(values) < 3 or values[-1] < _LEAST_LOG_RATIO * values[0]:
        return False
    return _widest_gap(np.log(values)) < _widest_gap(values)


def _widest_gap(values: Floats) -> float:
    """Return the widest gap between ordered values, as a share of their range."""
    return float(np.diff(values).max() / np.ptp(values))
