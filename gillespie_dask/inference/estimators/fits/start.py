"""`EarlierPosterior`: what a fit takes from an earlier one, whose data has grown or changed."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.inference.estimators.fits.priors.prior import Prior, fitted_normals
from gillespie_dask.inference.estimators.fits.tempering.rivals import NO_RIVAL
from gillespie_dask.inference.likelihoods.sums import attributes_by_part
from gillespie_dask.problem.inputs.posteriors import by_fitted_name
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import Floats

if TYPE_CHECKING:
    import xarray as xr

_OPTION = "start_posterior"  # in a store's options, and among its arrays
_FEWEST_DRAWS = 20
_MOST_DRAWS = 2000
_OUTSIDE = 30.0  # a normal beyond this is that of a value on its prior's edge, or past it
# The sections of a model whose formulas must be the same. Of the others only the names must be,
# since a table of values or a list of times may grow with the data.
_FORMULAS = ("reactions", "definitions", "observations")
_NAMES = ("species", "variables", "parameters", "events")
_AFRESH = "or leave start out to fit afresh"


class EarlierPosterior(NamedTuple):
    """Some draws of an earlier posterior, and a few numbers about it.

    The draws only shape the first proposals (see updates.py), and are never among the new ones.
    """

    normals: Floats  # (draw, fitted number), in the order of rising likelihood
    log_evidence: float
    log_likelihood_per_value: float  # of its data, on average over its draws
    added_values: int  # how many more the new data has, or 0 if that is unknown
    work_limit: int  # or 0 if it had none
    abandoned: float
    rival_depth: float  # see rivals.py

    def added_to(self, definition: Definition) -> Definition:
        """Return a fit's definition with this start in it."""
        numbers = self._asdict()
        arrays = definition.arrays | {_OPTION: numbers.pop("normals")}
        return definition._replace(options=definition.options | {_OPTION: numbers}, arrays=arrays)

    @classmethod
    def stored(cls, in_store: Definition) -> Self | None:
        """Return the start of a store's fit, or None if it has none."""
        if _OPTION not in in_store.options:
            return None
        return cls(in_store.arrays[_OPTION], **in_store.options[_OPTION])

    def is_same(self, other: Self) -> bool:
        """Return True if both come from the same draws, but for the last bits of a float."""
        ours, theirs = (np.append(start.normals, start[1:]) for start in (self, other))
        return ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-9, 1e-9)


def read_start(
    posterior: Any, priors: Sequence[Prior], attrs: Mapping[str, Any]
) -> EarlierPosterior:
    """Check a user's posterior against a fit, whose results will have these attributes."""
    if not (hasattr(posterior, "data_vars") and {"fit", "priors"} <= posterior.attrs.keys()):
        raise InputTypeError(
            f"expected the posterior of an earlier fit, as its run, gd.open or xarray.open_dataset "
            f"gives it, got {brief(posterior)}. States go to the filter's start"
        )
    if difference := next(_differences(posterior.attrs, priors, attrs), None):
        raise InputError(f"{difference}; give a posterior of the same model and priors, {_AFRESH}")
    _refuse_only_later_data(posterior.attrs, attrs)
    for name in ("log_likelihood", "log_evidence"):
        if name not in posterior.variables:
            raise InputError(f"the posterior has lost its {name}; give it whole, {_AFRESH}")
    by_name = by_fitted_name(posterior, with_hyper=True)
    log_likelihoods = posterior["log_likelihood"]
    values = [_draws_of(by_name, prior, log_likelihoods) for prior in priors]
    places = np.flatnonzero(np.isfinite(np.hstack(values)).all(axis=1))
    if len(places) < _FEWEST_DRAWS:
        raise InputError(
            f"the posterior has {len(places)} draws, and {_FEWEST_DRAWS} are needed; resume its "
            f"fit, or select more"
        )
    places = places[:: -(-len(places) // _MOST_DRAWS)]
    places = places[log_likelihoods.to_numpy().ravel()[places].argsort(kind="stable")]
    values = [draws[places] for draws in values]
    within = np.random.default_rng(0).random(np.hstack(values).shape)  # which only counts need
    normals = fitted_normals(priors, values, within)
    normals = normals[(np.abs(normals) < _OUTSIDE).all(axis=1)]
    if len(normals) < len(places) / 2:
        raise InputError(f"its draws are not values of the priors; give it unchanged, {_AFRESH}")
    earlier_size = _data_size(posterior.attrs)
    return EarlierPosterior(
        normals,
        float(posterior["log_evidence"].mean()),
        float(log_likelihoods.mean()) / max(earlier_size, 1),
        _data_size(attrs) - earlier_size if earlier_size else 0,
        int(np.nanmax(posterior.get("event_limit", 0))),
        float(np.nanmean(posterior.get("abandoned", 0))),
        float(np.nanmin(posterior.get("rival_depth", NO_RIVAL))),
    )


def _refuse_only_later_data(earlier: Mapping[str, Any], attrs: Mapping[str, Any]) -> None:
    """Refuse the new rows alone, whose posterior would have forgotten all the earlier ones."""
    for there, here in zip(attributes_by_part(earlier), attributes_by_part(attrs), strict=True):
        if here.get("data_begins", -np.inf) > there.get("data_ends", np.inf):
            raise InputError(
                "the data begins after that of the posterior ends. An update learns only from "
                f"its filter's data, so give that the earlier rows too, {_AFRESH}"
            )


def _data_size(attrs: Mapping[str, Any]) -> int:
    """Return how many values a fit's data has, as far as the attributes of its parts tell."""
    return sum(int(part.get("data_size", 0)) for part in attributes_by_part(attrs))


def _differences(
    earlier: Mapping[str, Any], priors: Sequence[Prior], attrs: Mapping[str, Any]
) -> Iterator[str]:
    """Yield each way in which the `earlier` posterior has other priors or other models."""
    there = json.loads(earlier["priors"])
    here = {prior.target.name: prior.text for prior in priors}
    for name in there | here:
        if there.get(name) != here.get(name):
            yield (
                f"the prior of {name} is {there.get(name, 'none')} in that posterior, and "
                f"{here.get(name, 'none')} here"
            )
    parts_there, parts_here = attributes_by_part(earlier), attributes_by_part(attrs)
    if len(parts_there) != len(parts_here):
        yield f"the parts are {len(parts_there)} in that posterior, and {len(parts_here)} here"
    for part_there, part_here in zip(parts_there, parts_here, strict=True):
        if "model" in part_there and "model" in part_here:  # a very large one has no text
            yield from _of_models(json.loads(part_there["model"]), json.loads(part_here["model"]))


def _of_models(there: Mapping[str, Any], here: Mapping[str, Any]) -> Iterator[str]:
    for section in (*_NAMES, *_FORMULAS):
        entries_there, entries_here = there.get(section, {}), here.get(section, {})
        for name in entries_there | entries_here:
            is_in_both = name in entries_there and name in entries_here
            if not is_in_both or (
                section in _FORMULAS and entries_there[name] != entries_here[name]
            ):
                yield f"that posterior is of another model, whose {section} differ in {name}"


def _draws_of(
    by_name: Mapping[str, "xr.DataArray"], prior: Prior, template: "xr.DataArray"
) -> Floats:
    """Return a prior's draws as (draw, element), in the order of the template's values."""
    name = prior.target.name
    if name not in by_name:
        raise InputError(f"the posterior has lost its draws of {name}; give it whole, {_AFRESH}")
    draws = by_name[name].broadcast_like(template).transpose(*template.dims, ...)
    labels = [[*map(str, draws[dim].values)] for dim in draws.dims[template.ndim :]]
    if labels != [[*map(str, along)] for _, along in prior.target.axes]:
        raise InputError(
            f"{name} has other elements in that posterior than here; give one with the same "
            f"labels, in the same order, {_AFRESH}"
        )
    return draws.to_numpy().astype(float).reshape(template.size, prior.target.size)
