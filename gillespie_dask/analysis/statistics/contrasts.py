"""Differences between sweep points, taken within each replicate, and the error of their mean."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.confidence import check_confidence, t_quantile
from gillespie_dask.analysis.lookup.names import Catalogue, unused
from gillespie_dask.analysis.lookup.quantities import Quantity
from gillespie_dask.analysis.lookup.selection import (
    Names,
    Total,
    find,
    find_flat,
    label_place,
    replicates_by_source,
)
from gillespie_dask.analysis.lookup.sketched import holds_sketches, unanswerable
from gillespie_dask.analysis.statistics.pairing import why_unpaired
from gillespie_dask.analysis.statistics.summary import summarise, summarise_flat
from gillespie_dask.dates import date_text, in_days
from gillespie_dask.dates.in_results import calendar_in
from gillespie_dask.errors import InputError, UnknownNameError, brief, suggest
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.typedefs import REPLICATE

UNPAIRED = "unpaired"  # an attribute that tells why a result has no spread, and how to get one
SPREAD = ("std", "min", "max", "quantiles")


class Paired:
    """Compares some names along a swept dim, replicate by replicate."""

    def __init__(self, catalogue: Catalogue, names: Names, along: str | None, total: Total) -> None:
        self._has_axes = isinstance(names, str | xr.DataArray)
        self._quantities = (find if self._has_axes else find_flat)(catalogue, names, total)
        if any(holds_sketches(quantity.source) for quantity in self._quantities):
            raise unanswerable(
                "which values belong to the same replicate",
                "subtract the means of its summary, which gives no paired interval",
            )
        self._along = _swept_dim(self._quantities, along)
        self._labels = self._quantities[0].source[self._along]
        self._calendar = calendar_in(catalogue.dataset)
        self._why_unpaired = why_unpaired(catalogue, self._along)

    def contrast(self, baseline: Any, quantiles: ArrayLike, confidence: float) -> xr.Dataset:
        """Summarise each replicate's value less its value at the baseline."""
        with blamed_on("baseline"):
            place = 0 if baseline is None else label_place(self._labels, baseline)

        def difference(values: xr.DataArray) -> xr.DataArray:
            return values - values.isel({self._along: place}, drop=True)

        result = self._summary("difference", difference, quantiles, confidence)
        return result.assign_attrs(baseline=self._labels.values.tolist()[place])

    def sensitivity(self, quantiles: ArrayLike, confidence: float) -> xr.Dataset:
        """Summarise each replicate's slope between the two neighbours of each sweep point."""
        along = self._along
        given = self._labels.to_numpy()
        labels = np.asarray(in_days(given, self._calendar))
        if labels.dtype.kind not in "iuf" or len(np.unique(labels)) < max(2, len(labels)):
            raise InputError(
                f"a sensitivity needs two or more distinct numbers along {along}, got "
                f"{brief(given.tolist())}; use contrast for scenarios"
            )
        order = labels.argsort()
        step = min(2, len(labels) - 1)
        points = labels[order].astype(np.float64)
        widths = points[step:] - points[:-step]
        middles = (points[step:] + points[:-step]) / 2
        if step == 2:  # an even sweep keeps its own labels, whatever the rounding
            middles = np.where(abs(middles - points[1:-1]) < 1e-9 * widths, points[1:-1], middles)
        if self._calendar and given.dtype.kind not in "iuf":
            middles = np.array(date_text(self._calendar.dates(middles)), object)

        def slope(values: xr.DataArray) -> xr.DataArray:
            bare = values.drop_vars(
                [name for name, coord in values.coords.items() if along in coord.dims]
            )
            rise = bare.isel({along: order[step:]}) - bare.isel({along: order[:-step]})
            return rise / xr.DataArray(widths, {along: middles}, [along])

        return self._summary("slope", slope, quantiles, confidence)

    def _summary(
        self,
        what: str,
        change: Callable[[xr.DataArray], xr.DataArray],
        quantiles: ArrayLike,
        confidence: float,
    ) -> xr.Dataset:
        """Summarise what `change` makes of the values, and call it `what` in the attributes."""
        check_confidence(confidence)
        changed = {}
        for key, source in replicates_by_source(self._quantities).items():
            dtype = np.int64 if np.can_cast(source.dtype, np.int64) else np.float64
            changed[key] = change(source.astype(dtype))
        # Totals are taken afterwards, since a sum of differences is the difference of the sums.
        quantities = [
            quantity._replace(source=changed[id(quantity.source)], unfired=None)
            for quantity in self._quantities
        ]
        if self._has_axes:
            result = summarise(quantities, quantiles)[0]
        else:
            result = summarise_flat(quantities, quantiles)
        taken = [name for name in ("lower", "upper") if name in result.variables]
        result = result.rename({name: unused(name, result.variables) for name in taken})
        mean = result["mean"].variable
        margin = result["sem"].variable * t_quantile(confidence, result["replicates"].to_numpy())
        result = result.assign(lower=mean - margin, upper=mean + margin)
        error = f"the {100 * confidence:g}% Monte Carlo interval of the mean {what}, not its spread"
        meanings = {
            "mean": f"mean {what}",
            "lower": f"lower end of {error}",
            "upper": f"upper end of {error}",
            "quantiles": f"spread of the {what} between replicates, as for a forecast's interval",
        }
        for figure, meaning in meanings.items():
            result[figure].attrs["long_name"] = meaning
        if self._why_unpaired:
            result = _without_spread(result, what, self._why_unpaired)
        first = ["replicates", "mean", "lower", "upper"]  # as the columns of a table
        result = result[[*first, *(name for name in result.data_vars if name not in first)]]
        # The summary may have renamed the dim, but keeps the order of the dims.
        place = [dim for dim in self._quantities[0].dims if dim != REPLICATE].index(self._along)
        name = "each name" if len(quantities) > 1 else quantities[0].name
        return result.assign_attrs(name=name, along=mean.dims[place], confidence=confidence)


def _without_spread(result: xr.Dataset, what: str, why: str) -> xr.Dataset:
    """Blank the figures that would show the noise of separate runs as the spread of an effect."""
    words = f"The spread of the {what}s is not given, since {why}"
    blank = {name: xr.full_like(result[name].variable, np.nan, float) for name in SPREAD}
    blank["quantiles"].attrs["long_name"] = words
    return result.assign(blank).assign_attrs({UNPAIRED: words})


def _swept_dim(quantities: Sequence[Quantity], along: str | None) -> str:
    """Return the dim to compare along, which need not be given if there is only one."""
    shared = [
        dim for dim in quantities[0].dims if all(dim in quantity.dims for quantity in quantities)
    ]
    swept = [str(dim) for dim in shared if dim not in (REPLICATE, "time")]
    if not swept:
        raise InputError("there is nothing to compare; give the ensemble a sweep")
    if along is None and len(swept) > 1:
        raise InputError(f"choose along= from {', '.join(swept)}")
    if along is not None and along not in swept:
        raise UnknownNameError(
            f"along: there is no swept dim {brief(along)}{suggest(along, swept)}"
        )
    return along or swept[0]
