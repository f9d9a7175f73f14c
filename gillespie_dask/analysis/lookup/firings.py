"""Values that count firings since the previous output time, and so depend on those times."""

import json
import re
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.sketched import holds_sketches, unanswerable
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.keys import parse_key
from gillespie_dask.expressions.trees import IDENTIFIER
from gillespie_dask.typedefs import Floats

_RECENT_STEPS = 5
_ROUNDING = 1e-9


def with_intervals(quantities: Sequence[Quantity], attrs: Mapping[Any, Any]) -> list[Quantity]:
    """Mark the quantities that count firings, given the attributes of their dataset."""
    has_reports = any(quantity.source.name == "reports" for quantity in quantities)
    levels = _observed_levels(attrs) if has_reports else set()
    record = json.loads(attrs.get("ensemble", "{}"))
    if not record and "intervals" in attrs:  # as a mean field has them
        record = {"t_start": attrs["t_start"], "intervals": json.loads(attrs["intervals"])}
    continued_at = record["t_start"] if "start" in record else None
    intervals = record.get("intervals", {"over": {}, "cut_report_time": None})

    def marked(quantity: Quantity) -> Quantity:
        name = quantity.name.partition("[")[0]
        if quantity.output not in ("firings", "reports") or name in levels:
            return quantity
        quantity = quantity._replace(is_by_interval=True, continued_at=continued_at)
        if quantity.output == "firings":
            return quantity
        if over := intervals["over"].get(name):
            first_report = record["t_start"] + over * (1 - _ROUNDING)
            return quantity._replace(over=over, first_report=first_report)
        if (cut := intervals["cut_report_time"]) is not None:
            return quantity._replace(first_report=np.nextafter(cut, np.inf))
        return quantity

    return [marked(quantity) for quantity in quantities]


def summed_over_time(quantities: Sequence[Quantity]) -> list[Quantity]:
    """Return each quantity summed over the output times.

    A replicate that lacks a sample after its start has no sum.
    """
    sums: dict[tuple[int, float], xr.DataArray] = {}
    for quantity in quantities:
        if not quantity.is_by_interval or "time" not in quantity.dims:
            raise InputError(
                f"{quantity.name} does not count firings between several output times, so it has "
                f"no total over time; name a reaction, an event or an observation of their firings"
            )
        source = quantity.source
        if holds_sketches(source):
            raise unanswerable("the total of each replicate over time")
        start = quantity.continued_at
        if start is not None:
            # An event can fire at the very start, but a report there is of no time at all.
            in_run = (
                source["time"] >= start if quantity.output == "firings" else source["time"] > start
            )
            source = source.isel(time=in_run.to_numpy())
        source = source.isel(time=(source["time"] >= quantity.first_report).to_numpy())
        _require_adjoining(quantity, source["time"].to_numpy())
        sums[id(quantity.source), quantity.first_report] = source.sum(
            "time", skipna=False, keep_attrs=True
        )
    return [
        quantity._replace(
            source=sums[id(quantity.source), quantity.first_report], is_by_interval=False
        )
        for quantity in quantities
    ]


def _require_adjoining(quantity: Quantity, times: Floats) -> None:
    """Refuse to add up reports that overlap, or that leave firings out between them."""
    if quantity.over is None:
        return
    if not len(times) or not np.allclose(np.diff(np.sort(times)), quantity.over, _ROUNDING, 0):
        raise InputError(
            f"{quantity.name} counts firings over {quantity.over:g}, so its total over time needs "
            f"output times that far apart; select such times, or name the reaction itself"
        )


def without_empty_intervals(summary: xr.Dataset, quantities: Sequence[Quantity]) -> xr.Dataset:
    """Blank the figures where a continued run starts, since its parent has those firings.

    The quantities share a source, and their elements lie along the dim `name`.
    """
    starts = [
        np.nan if quantity.continued_at is None else quantity.continued_at
        for quantity in quantities
    ]
    if "time" not in summary.coords or np.isnan(starts).all():
        return summary
    by_name = np.repeat(starts, [len(quantity.labels) for quantity in quantities])
    is_empty = summary["time"] == xr.DataArray(by_name, dims="name")
    if quantities[0].source.name == "firings":  # an event can fire at the very start
        is_empty = is_empty & (summary["min"] == 0) & (summary["max"] == 0)
    if not is_empty.any():
        return summary
    figures = [name for name in summary.data_vars if name != "replicates"]
    return summary.assign({name: summary[name].where(~is_empty) for name in figures})


def data_step(times: ArrayLike, t_start: float) -> float:
    """Return the usual time between the last few rows of some data."""
    ordered = np.sort(times)
    steps = np.diff(ordered) if len(ordered) > 1 else ordered - t_start
    return recent_length(steps)


def recent_length(lengths: Floats) -> float:
    """Return the usual one among the last few of these lengths of time."""
    return float(f"{statistics.median_high(lengths[-_RECENT_STEPS:]):.12g}")


def _observed_levels(attrs: Mapping[Any, Any]) -> set[str]:
    """Return the observations that read no firings, or none if the attributes lack the model."""
    model = json.loads(attrs.get("model", "{}"))
    fired = {parse_key(key)[0] for part in ("reactions", "events") for key in model.get(part, ())}
    return {
        parse_key(key)[0]
        for key, law in model.get("observations", {}).items()
        if isinstance(law, str) and fired.isdisjoint(re.findall(IDENTIFIER, law))
    }
