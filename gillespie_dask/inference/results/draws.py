"""A posterior's draws, one fitted number at a time."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from gillespie_dask.analysis.lookup.selection import Names
from gillespie_dask.analysis.statistics.summary import NAME, quantile_levels
from gillespie_dask.dates import Calendar
from gillespie_dask.errors import InputError, UnknownNameError, brief, suggest
from gillespie_dask.inference.estimators.fits.priors.prior import Prior
from gillespie_dask.inference.estimators.fits.priors.texts import stored_draws, stored_prior
from gillespie_dask.model.network.axes import element_name
from gillespie_dask.model.schema import listed
from gillespie_dask.runs.verdict import verdict_in
from gillespie_dask.typedefs import Floats

_DIMS = ("chain", "draw")


class Fitted(NamedTuple):
    """The draws of one fitted number: a single name, or one element of an array."""

    name: str
    values: Floats  # (chain, draw)
    prior: Prior | None  # None for a variable that the user has added
    fit_attrs: Mapping[Any, Any]  # of the posterior, which has the priors that this one reads

    def prior_draws(self, count: int) -> Floats:
        """Return typical draws from its prior, in order, or none if that is not known."""
        texts = json.loads(self.fit_attrs.get("priors", "{}"))
        if self.prior is None or (self.prior.reads and not texts):
            return np.zeros(0)
        calendar = Calendar.starting(self.fit_attrs.get("calendar"))
        return np.sort(stored_draws(texts | {"": self.prior.text}, "", calendar, count))

    @property
    def calendar(self) -> Calendar | None:
        """The calendar in which its values are days, if it is a date."""
        return self.prior.calendar if self.prior else None


def flat_draws(posterior: xr.Dataset, names: Names) -> list[Fitted]:
    """Return the draws of each number that is named. A name is a variable or an element."""
    if 0 in posterior.sizes.values():
        raise InputError("the posterior has no draws; resume its fit, or select more")
    if any(dim in posterior.coords and posterior[dim].dims not in ((), (dim,)) for dim in _DIMS):
        raise InputError("the posterior's chains and draws are stacked; unstack them first")
    by_name: dict[str, list[Fitted]] = {}
    for name, array in posterior.data_vars.items():
        array = array.expand_dims([d for d in _DIMS if d not in array.dims]).transpose(..., *_DIMS)
        labels = [array[dim].values.tolist() for dim in array.dims[:-2]]
        values = array.to_numpy()
        elements = by_name[str(name)] = []
        prior = _prior_of(array, Calendar.starting(posterior.attrs.get("calendar")))
        for place in np.ndindex(array.shape[:-2]):
            element_labels = [along[index] for along, index in zip(labels, place, strict=True)]
            element = element_name(str(name), element_labels) if element_labels else str(name)
            elements.append(Fitted(element, values[place], prior, posterior.attrs))
    wanted = [*by_name] if names is None else listed(names)
    by_name |= {fitted.name: [fitted] for elements in by_name.values() for fitted in elements}
    for name in wanted:
        if not isinstance(name, str) or name not in by_name:
            raise UnknownNameError(f"{brief(name)} is not fitted{suggest(name, by_name)}")
    if not wanted:
        raise InputError("there is nothing to analyse: no name is given")
    return list({fitted.name: fitted for name in wanted for fitted in by_name[name]}.values())


def _prior_of(draws: xr.DataArray, calendar: Calendar | None) -> Prior | None:
    if "prior" not in draws.attrs:
        return None
    return stored_prior(draws.attrs["prior"], calendar)


def summarise(posterior: xr.Dataset, names: Names, quantiles: ArrayLike) -> xr.Dataset:
    """Return the dataset of `Posterior.summary`."""
    flat = flat_draws(posterior, names)
    levels = quantile_levels(quantiles)
    labels = np.array([fitted.name for fitted in flat], object)
    pooled = xr.DataArray(
        [fitted.values.ravel() for fitted in flat], {NAME: labels}, (NAME, "draw")
    )
    figures = {
        "mean": pooled.mean("draw"),
        "std": pooled.std("draw", ddof=1),
        "min": pooled.min("draw"),
        "max": pooled.max("draw"),
        "quantiles": pooled.quantile(levels, "draw").T,
    }
    summary = xr.Dataset(figures, attrs=verdict_in(posterior.attrs))
    if calendar := next((fitted.calendar for fitted in flat if fitted.calendar), None):
        medians = [np.nanmedian(fitted.values) if fitted.calendar else np.nan for fitted in flat]
        summary["median_date"] = NAME, calendar.dates(np.array(medians)).astype("datetime64[s]")
    return summary
