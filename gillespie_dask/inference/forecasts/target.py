"""`Target`: what is forecast, and the interval that each of its values covers."""

import json
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.lookup.names import Catalogue
from gillespie_dask.analysis.lookup.selection import Total, find, span_places
from gillespie_dask.analysis.lookup.sketched import holds_sketches, sketch_of
from gillespie_dask.analysis.rerun import NotRecomputableError, spec_behind
from gillespie_dask.analysis.statistics.summary import summarise
from gillespie_dask.dates import time_text
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.expressions.keys import parse_key
from gillespie_dask.expressions.parser import first_draw, parse_expression
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.schema import listed
from gillespie_dask.problem.lineage import Lineage
from gillespie_dask.problem.results.report_intervals import one_step_before
from gillespie_dask.typedefs import REPLICATE, Floats, Ints

# The levels that forecast hubs ask for: the median, and the ends of 11 central intervals.
HUB_QUANTILES = (0.01, 0.025, *(step / 20 for step in range(1, 20)), 0.975, 0.99)
_SAME_TIME = 1e-9


class Target:
    """One name of an ensemble's results, at the output times that are forecast."""

    def __init__(self, dataset: xr.Dataset, name: str, total: Total) -> None:
        if not isinstance(name, str):
            raise InputTypeError(f"expected one name, such as 'cases', got {brief(name)}")
        if "time" in listed(total):
            raise InputError("a forecast has a value for each time, so total takes only axes")
        if "ensemble" not in dataset.attrs:
            raise InputError("a forecast is the result of an ensemble, with its attributes")
        self.name = name
        self._total = listed(total)
        self._run = json.loads(dataset.attrs["ensemble"])
        self.t_start = float(self._run["t_start"])
        self.is_continued = "start" in self._run
        self.data_period = Lineage.from_record(self._run).data_period
        self.calendar = calendar_in(dataset)
        self._whole_dataset = dataset
        if "time" in dataset.coords and "time" not in dataset.dims:
            raise InputError("the dataset has no dim 'time' left; select a list of times")
        self.catalogue = Catalogue(dataset)
        self.quantity = find(self.catalogue, [name], total)[0]
        if "time" not in self.quantity.dims:
            raise InputError(f"{name} does not vary with time, so it cannot be a forecast")
        times = np.sort(dataset["time"].to_numpy())
        # At its very start a run has counted nothing, and a continued one has seen the data.
        skips_start = self.is_continued or self.quantity.is_by_interval
        is_forecast = (times > self.t_start) if skips_start else np.ones(len(times), bool)
        self.times: Floats = times[is_forecast & (times >= self.quantity.first_report)]
        if not len(self.times):
            raise InputError(f"the forecast has no value of {name} after its start")

    @property
    def array(self) -> str:
        """The declared name that it is, or is an element of."""
        return array_of(self.quantity.name)

    @cached_property
    def law(self) -> str | None:
        """The distribution of its reports, or None if it is no observation."""
        if self.quantity.source.name != "reports":
            return None
        model = json.loads(self._whole_dataset.attrs.get("model", "{}"))
        for key, entry in model.get("observations", {}).items():
            if parse_key(key)[0] == self.array:
                text = entry["law"] if isinstance(entry, dict) else entry
                return first_draw(parse_expression(text))
        return None

    @property
    def is_whole(self) -> bool:
        """Whether its values are counts."""
        if self.law:
            return DISTRIBUTIONS[self.law].whole
        return self.quantity.source.name in ("counts", "firings")

    @cached_property
    def replicates(self) -> int:
        """The number of replicates at each sweep point."""
        source = self.quantity.source
        if holds_sketches(source):
            return int(sketch_of(source.isel(time=[-1])).paths.max())
        return source.sizes.get(REPLICATE, 1)

    def places_of(self, times: Floats) -> Ints:
        """Return the place of each of these among its own times, or -1."""
        return places_among(self.times, times)

    def refuse_near_misses(self, ends: Floats, days_off: int, remedy: str) -> None:
        """Refuse to pass over a period whose end is no output time, if one lies `days_off` from it.

        A period is often dated by its last day, so that output time was meant for it.
        """
        is_missed = (self.places_of(ends) < 0) & (self.places_of(ends + days_off) >= 0)
        if is_missed.any():
            end = float(ends[is_missed][0])
            raise InputError(
                f"the forecast has the output time {self.text(end + days_off)}, which is a day off "
                f"from the end of its period; run it with {self.text(end)} instead, or {remedy}"
            )

    def previous_time(self, time: float) -> float:
        """Return the run's last output time before this one, or else its start."""
        earlier = self._output_times[self._output_times < time - _SAME_TIME * abs(time)]
        return float(earlier.max(initial=self.t_start))

    def summary(self, times: Floats, begins: Floats, levels: ArrayLike) -> xr.Dataset:
        """Return its summary at some of its times. Any firings are counted from the `begins`."""
        is_as_recorded = np.ones(len(times), bool)
        if self.quantity.is_by_interval:
            is_as_recorded = _are_same(self._begins(times), begins)
        places = places_among(self._whole_dataset["time"].to_numpy(), times)
        parts = []
        if is_as_recorded.any():
            parts.append(self._summarise(places[is_as_recorded], self._total, levels))
        for place, time, begin in zip(
            places[~is_as_recorded], times[~is_as_recorded], begins[~is_as_recorded], strict=True
        ):
            summed = self._summarise(self._steps(begin, time), [*self._total, "time"], levels)
            at_end = self._whole_dataset["time"].isel(time=[place])
            parts.append(summed.expand_dims("time").assign_coords(at_end.coords))
        joined = xr.concat(parts, "time", data_vars="all", coords="minimal", compat="override")
        return joined.sortby("time")

    def rounded(self, quantiles: xr.DataArray) -> xr.DataArray:
        """Return quantiles that are whole if its values are, as a hub wants them."""
        return quantiles.round() if self.is_whole else quantiles

    def text(self, time: float) -> str:
        """Return a time as a message shows it."""
        return time_text(time, self.calendar)

    def _summarise(
        self, places: Sequence[int] | Ints, total: Total, levels: ArrayLike
    ) -> xr.Dataset:
        catalogue = Catalogue(self._whole_dataset.isel(time=places))
        return summarise(find(catalogue, [self.name], total), levels)[0]

    @cached_property
    def _output_times(self) -> Floats:
        """The output times of the run, of which the dataset may have only a selection."""
        try:
            return spec_behind(self._whole_dataset, None).times
        except NotRecomputableError:
            return np.sort(self._whole_dataset["time"].to_numpy())

    def _begins(self, times: Floats) -> Floats:
        """Return where the interval of its value at each of these times begins."""
        if self.quantity.over is not None:
            return times - self.quantity.over
        outputs = self._output_times
        first = None
        if self.law and self.is_continued and outputs[0] > self.t_start:
            first = one_step_before(outputs[:3], self.t_start, self.calendar)
        begins = np.append(self.t_start if first is None else first, outputs[:-1])
        return np.asarray(begins.clip(self.t_start)[places_among(outputs, times)])

    def _steps(self, begin: float, time: float) -> list[int]:
        """Return the places of the output times whose firings add up to those of an interval."""
        counted = time - self._begins(np.array([time]))[0]
        cause = (
            f"at {self.text(time)}, {self.name} should count the firings of the last "
            f"{time - begin:g}, but the forecast counts those of the last {counted:g}"
        )
        remedy = f"give the forecast an output time every {time - begin:g}"
        if self.law:  # the sum of several reports has another spread than one report
            if self.quantity.over is not None:
                raise InputError(f"{cause}, by the model's 'over'")
            raise InputError(f"{cause}; {remedy}, or the observation 'over: {time - begin:g}'")
        bounds = np.union1d(self.t_start, self._output_times)
        first, last = places_among(bounds, np.array([begin, time]))
        times = self._whole_dataset["time"]
        places = span_places(times, slice(bounds[first + 1], time))
        if first < 0 or len(places) != last - first:
            raise InputError(f"{cause}; {remedy}")
        return places


def places_among(known: Floats, times: Floats) -> Ints:
    """Return the place of each time among the `known` ones, or -1 if it is none of them."""
    order = known.argsort()
    after = known[order].searchsorted(times - _SAME_TIME * np.abs(times)).clip(max=len(known) - 1)
    places: Ints = order[after]
    return np.where(_are_same(known[places], times), places, -1)


def _are_same(first: Floats, second: Floats) -> np.typing.NDArray[np.bool_]:
    return np.isclose(first, second, rtol=_SAME_TIME, atol=0)
