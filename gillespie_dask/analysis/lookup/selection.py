"""Turns names into arrays, without reading them: picks elements, adds them up, restores axes."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from gillespie_dask.analysis.blocks import compute
from gillespie_dask.analysis.lookup.firings import summed_over_time, with_intervals
from gillespie_dask.analysis.lookup.names import Catalogue, unused
from gillespie_dask.analysis.lookup.quantities import NO_TERMS, NO_VALUE, Quantity
from gillespie_dask.analysis.lookup.sketched import holds_sketches, unanswerable
from gillespie_dask.analysis.lookup.validation import check_time_is_apart, ready_to_reduce
from gillespie_dask.arguments import finite
from gillespie_dask.dates import When, as_moment, date_text, in_days, time_text
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.dates.recognition import REMEDY
from gillespie_dask.errors import CountOverflowError, InputError, UnknownNameError, brief, suggest
from gillespie_dask.model.schema import listed
from gillespie_dask.problem.inputs.reuse import DRAWN_WITH
from gillespie_dask.typedefs import REPLICATE, Ints

Name: TypeAlias = str | xr.DataArray
Names: TypeAlias = Name | Iterable[Name] | None
Total: TypeAlias = bool | str | Iterable[bool | str]  # True is every axis, but not "time"
Times: TypeAlias = When | slice | Sequence[When] | None

UNFIRED = "unfired"


def find(catalogue: Catalogue, names: Names, total: Total) -> list[Quantity]:
    """Return the quantities for the names, with a cell at every place along their axes."""
    return [quantity.with_every_cell() for quantity in find_flat(catalogue, names, total)]


def find_flat(catalogue: Catalogue, names: Names, total: Total) -> list[Quantity]:
    """Return the quantities for the names, with only the cells that were recorded.

    With no names, take all that is recorded over time, or else all that is recorded.
    """
    if names is None:
        names = (
            catalogue.recorded("counts", "firings", "derived", "reports") or catalogue.everything()
        )
    wanted = [names] if isinstance(names, xr.DataArray) else listed(names)
    if not wanted:
        raise InputError("there is nothing to analyse: no name is given or recorded")
    over = [axis for axis in listed(total) if axis is not False]
    is_all = any(axis is True for axis in over)
    axes = None if is_all else [str(axis) for axis in over if axis != "time"]
    if axes:
        known = {dim: None for name in wanted for dim in catalogue.find(name, []).axes}
        for axis in axes:
            if axis not in known and not any(axis in getattr(name, "dims", ()) for name in wanted):
                raise UnknownNameError(f"total: there is no axis {axis!r}{suggest(axis, known)}")
    quantities = with_intervals(
        [catalogue.find(name, axes) for name in wanted], catalogue.dataset.attrs
    )
    return summed_over_time(quantities) if "time" in over else quantities


def side_by_side(quantities: Sequence[Quantity], source: xr.DataArray) -> xr.DataArray:
    """Return the cells of quantities that share a source, one after another along its last dim."""
    members = np.concatenate([quantity.members for quantity in quantities])
    terms = np.concatenate([quantity.terms for quantity in quantities])
    if holds_sketches(source) and (len(terms) < len(members) or NO_TERMS in members):
        raise unanswerable(
            "the total of each replicate", "record a definition that is the total, and name that"
        )
    dim = source.dims[-1]
    source = source.drop_vars([name for name, coord in source.coords.items() if dim in coord.dims])
    if len(terms) == len(members) and members[0] >= 0 and (np.diff(members) == 1).all():
        return source.isel({dim: slice(members[0], members[-1] + 1)})
    combined: xr.DataArray = xr.apply_ufunc(
        partial(_add_up, members=members, terms=terms),
        source,
        input_core_dims=[[dim]],
        output_core_dims=[[dim]],
        exclude_dims={dim},
        keep_attrs=True,
        dask="parallelized",
        output_dtypes=[
            np.result_type(float, source.dtype) if NO_VALUE in members else source.dtype
        ],
        dask_gufunc_kwargs={"output_sizes": {dim: len(terms)}, "allow_rechunk": True},
    )
    return combined


def with_axes(flat: xr.DataArray, quantity: Quantity) -> xr.DataArray:
    """Unfold the last dim, which holds the cells of the quantity, into the quantity's axes."""
    shape = [len(labels) for labels in quantity.axes.values()]
    return xr.DataArray(
        flat.data.reshape(*flat.shape[:-1], *shape) if shape else flat.data[..., 0],
        flat.coords.to_dataset().drop_dims(flat.dims[-1:], errors="ignore").coords,
        (*flat.dims[:-1], *quantity.axes),
        attrs=flat.attrs,
    ).assign_coords(quantity.axes)


def values_of(quantity: Quantity, source: xr.DataArray) -> xr.DataArray:
    """Return the quantity's values along its axes, from its source or an array laid out like it."""
    values = with_axes(side_by_side([quantity], source), quantity).rename(quantity.name)
    attrs = {key: value for key, value in source.attrs.items() if key == DRAWN_WITH}
    return values.assign_attrs(attrs)


def replicates_of(quantity: Quantity) -> xr.DataArray:
    """Return the quantity's source, ready to be reduced over its replicates."""
    return ready_to_reduce(quantity.source, quantity.name)


def replicates_by_source(quantities: Sequence[Quantity]) -> dict[int, xr.DataArray]:
    """Return each distinct source of the quantities, ready to be reduced, by its `id`."""
    distinct = {id(quantity.source): quantity for quantity in quantities}
    return {key: replicates_of(quantity) for key, quantity in distinct.items()}


def count_unfired(quantities: Sequence[Quantity]) -> xr.DataArray | None:
    """Count the replicates in which each event never fired, or return None for other names."""
    first = quantities[0]
    if first.unfired is None:
        return None
    unfired = side_by_side(quantities, ready_to_reduce(first.unfired, first.name))
    counts: xr.DataArray = compute(unfired.sum(REPLICATE, skipna=False))[0]
    return counts


def make_room(array: xr.DataArray, names: Iterable[str]) -> xr.DataArray:
    """Free these names for a result, by giving a dim or coordinate that has one an underscore."""
    for name in names:
        if name in array.coords or name in array.dims:
            array = array.rename({name: unused(name, (*array.coords, *array.dims))})
    return array


def time_places(times: xr.DataArray, wanted: Any) -> list[int]:
    """Return where the wanted times or dates stand among the output times."""
    known = np.atleast_1d(times.to_numpy())
    places = []
    calendar = calendar_in(times)
    for time in listed(in_days(wanted, calendar)):
        if not isinstance(time, int | float | np.number):
            raise InputError(f"a time must be a number, got {time!r}; {REMEDY}")
        places.append(int(np.abs(known - time).argmin()))
        if not np.isclose(known[places[-1]], time, rtol=1e-9, atol=0):
            given, nearest = (time_text(t, calendar) for t in (float(time), known[places[-1]]))
            raise InputError(
                f"{given} is no output time; the nearest is {nearest.removeprefix('time ')}"
            )
    return places


def span_places(times: xr.DataArray, span: slice) -> list[int]:
    """Return the places of the output times from the span's start to its stop, with both ends."""
    if span.step is not None:
        raise InputError("a span of times takes no step; list the times instead")
    first, last = -np.inf, np.inf
    if span.start is not None:
        first = finite(in_days(span.start, calendar_in(times)), "a span's end")
    if span.stop is not None:
        last = finite(in_days(span.stop, calendar_in(times)), "a span's end")
    known = times.to_numpy()
    slack = 1e-9 * abs(known)
    is_inside = (known + slack >= first) & (known - slack <= last)
    if not is_inside.any():
        ends = (("from", span.start), ("to", span.stop))
        text = " ".join(f"{word} {end}" for word, end in ends if end is not None)
        raise InputError(f"there is no output time in the span {text}")
    return [*map(int, np.flatnonzero(is_inside))]


def select_times(dataset: xr.Dataset, time: Times) -> xr.Dataset:
    """Return the dataset at one output time, or at a span or a list of them; by default at all."""
    if time is None:
        return dataset
    if "time" not in dataset.dims:
        raise InputError("the dataset has no dim 'time' left to select from")
    if isinstance(time, slice):
        return dataset.isel(time=span_places(dataset["time"], time))
    places = sorted({*time_places(dataset["time"], time)})
    return dataset.isel(time=places if np.ndim(time) else places[0])  # type: ignore[arg-type]


def label_place(labels: xr.DataArray, wanted: Any) -> int:
    """Return where a label stands along a swept dim. A number or a date may be given as text."""
    known = labels.to_numpy()
    spellings = {str(wanted)}
    if isinstance(date := as_moment(wanted), np.datetime64):
        spellings.add(date_text(date))
    matches = np.array([str(label) in spellings for label in known])
    if not matches.any() and known.dtype.kind in "iuf":
        with suppress(TypeError, ValueError):
            # A label from linspace, such as 0.30000000000000004, answers to 0.3.
            matches = np.isclose(known, float(wanted), rtol=1e-12, atol=0)
            if not matches.any() and known.dtype.kind == "f":
                # So does any label to its digits in a table, if no other has the same ones.
                as_printed = np.array([float(f"{label:.5g}") for label in known]) == float(wanted)
                matches = as_printed if as_printed.sum() == 1 else matches
    if not matches.any():
        raise UnknownNameError(f"{labels.name} has no label {wanted}{suggest(wanted, known)}")
    return int(matches.argmax())


def at_times(quantity: Quantity, time: Times, beside: Sequence[Quantity] = ()) -> xr.DataArray:
    """Return the source, ready to be reduced, at one time (by default the last) or at several.

    It takes the same times as the quantities `beside` it do.
    """
    source = replicates_of(quantity)
    if "time" not in source.coords:
        if time is not None:
            raise InputError(f"{quantity.name} does not vary with time")
        return source
    check_time_is_apart(source)
    if time is None or not (isinstance(time, slice) or np.ndim(time)):  # type: ignore[arg-type]
        place = -1 if time is None else time_places(source["time"], [time])[0]
        return source.isel(time=place, missing_dims="ignore")
    if "time" not in source.dims:
        source = source.expand_dims("time", -2)
    if isinstance(time, slice):
        places = span_places(source["time"], time)
        # The first interval runs from the start: it is empty, or as long as the whole transient.
        if len(places) > 1 and any(other.is_by_interval for other in (quantity, *beside)):
            places = [place for place in places if place]
    else:
        places = sorted(set(time_places(source["time"], time)))
    if not places:
        raise InputError(f"there is no output time in {brief(time)}")
    is_contiguous = places[-1] - places[0] == len(places) - 1
    return source.isel(time=slice(places[0], places[-1] + 1) if is_contiguous else places)


def _add_up(block: NDArray[Any], members: Ints, terms: Ints) -> NDArray[Any]:
    """Sum the `members` of the last dim in runs, whose lengths are `terms`."""
    picked = block.take(np.maximum(members, 0), -1)
    if NO_TERMS in members:
        has_no_sample = np.isnan(block).all(-1, keepdims=True)
        picked = np.where((members == NO_TERMS) & ~has_no_sample, 0, picked)
    if NO_VALUE in members:
        picked = np.where(members == NO_VALUE, np.nan, picked)
    if len(terms) == len(members):
        return picked
    starts = terms.cumsum() - terms
    totals: NDArray[Any] = np.add.reduceat(picked, starts, -1)
    if picked.dtype.kind == "i" and int(picked.max(initial=0)) * int(terms.max()) >= 2**63:
        rounded = np.add.reduceat(picked, starts, -1, np.float64)
        if (np.abs(rounded - totals) > 2**62).any():
            raise CountOverflowError("a total is too large for int64")
    return totals
