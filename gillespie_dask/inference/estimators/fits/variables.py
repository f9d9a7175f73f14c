"""The variables of a posterior. A store has its chains along `replicate`, like any job's rows."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gillespie_dask.inference.estimators.fits.edges import probabilities_in
from gillespie_dask.inference.estimators.fits.priors.prior import fitted_values, tried_names
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.estimators.fits.tempering.population import Population
from gillespie_dask.inference.estimators.fits.trust import doubts
from gillespie_dask.inference.likelihoods.domains import domain_of
from gillespie_dask.inference.likelihoods.kinds import kind_mark
from gillespie_dask.inference.likelihoods.settable import models_with
from gillespie_dask.problem.inputs.posteriors import FILTER_ID, HYPER, INHERITED
from gillespie_dask.runs.ensemble.coordinates import Names, as_labels
from gillespie_dask.runs.ensemble.variables import make_coordinate, replicate_coordinate
from gillespie_dask.runs.origin import with_origin
from gillespie_dask.runs.verdict import verdict_of, with_verdict
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import REPLICATE

if TYPE_CHECKING:
    import xarray as xr

_Axis: TypeAlias = tuple[str, tuple[Any, ...]]  # its dim and its labels

FIT = "fit"  # the attribute that marks a posterior, and leads back to its job
# These are coordinates, so that ArviZ takes the fitted names alone for the posterior.
_OF_CHAINS = {
    "log_evidence": (float, "log of the data's probability under the priors"),
    "log_likelihood_noise": (float, "its deviation near the posterior's centre"),
    "move_correlation": (float, "of the draws with those that the last stage began with"),
    "explaining_draws": (np.int64, "draws from the priors with a likelihood above zero"),
    "distinct_draws": (np.int64, "how many of the draws differ"),
    "stages": (np.int64, "rises in temperature"),
    "rounds": (np.int64, "ensembles of filters that were run"),
}
_OF_REVISION_2 = {  # for each chain too, unless the store has no room for them
    "event_limit": (np.int64, "events between two times, beyond which a particle was dropped"),
    "abandoned": (float, "share of the priors in which no particle kept within the limit"),
    "near_limit": (float, "share of the last proposals that the limit cut into"),
    "rival_depth": (float, "how far below the posterior the chain left another mode, at most 1000"),
}
_OF_UPDATES = {  # for each chain too, if the fit has a start
    "updated": (np.int64, "1 if it went on from the start, 0 if it had to begin from the priors"),
}
UNIT_IDS = "unit_filter_id"  # along the draws and `_UNIT`, if the fit moves by unit
_UNIT = "filtered_unit"
_OF_DRAWS = {
    "log_likelihood": (float, "the estimate that the draw was accepted with"),
    "filter_id": (np.int64, "the replicate of the filter that gave that estimate"),
}


def _of_chains(spec: FitSpec) -> dict[str, tuple[Any, str]]:
    """Return the type and the meaning of each variable that has one value for each chain."""
    newer = _OF_REVISION_2 if spec.limits_work else {}
    return _OF_CHAINS | newer | (_OF_UPDATES if spec.start else {})


def variable_names(spec: FitSpec) -> tuple[list[str], dict[_Axis, str]]:
    """Return the name of each prior's draws, and the name of the dim of each of their axes."""
    models = spec.likelihood.models
    dated = next((model for model in models if model.network.calendar), models[0])
    taken = ["chain", "draw", *_of_chains(spec), *_OF_DRAWS, *spec.likelihood.findings]
    names = Names(dated, [*taken, UNIT_IDS, _UNIT])
    variables = [names.claim(prior.target.name) for prior in spec.priors]
    axes = dict.fromkeys(axis for prior in spec.priors for axis in prior.target.axes)
    return variables, {(dim, labels): names.claim(dim) for dim, labels in axes}


def empty_chains(spec: FitSpec, rows: int) -> Arrays:
    """Return unfilled arrays for every variable of so many chains."""
    arrays = {
        name: np.empty((rows, spec.draws, *(len(labels) for _, labels in prior.target.axes)))
        for name, prior in zip(variable_names(spec)[0], spec.priors, strict=True)
    }
    arrays |= {name: np.empty(rows, kind) for name, (kind, _) in _of_chains(spec).items()}
    arrays |= {
        name: np.empty(rows, finding.dtype) for name, finding in spec.likelihood.findings.items()
    }
    for name, (kind, _) in _OF_DRAWS.items():
        arrays[name] = np.empty((rows, spec.draws), kind)
    if roles := spec.roles:
        arrays[UNIT_IDS] = np.empty((rows, spec.draws, roles.unit_count), np.int64)
    return arrays


def results_of(spec: FitSpec, population: Population) -> dict[str, Any]:
    """Return the variables of one chain, but for the likelihood's findings."""
    values = fitted_values(spec.priors, population.draws.normals)
    results: dict[str, Any] = dict(zip(variable_names(spec)[0], values, strict=True))
    if spec.limits_work:
        results["event_limit"] = population.work_limit
        results["abandoned"] = population.abandoned
        results["near_limit"] = population.near_limit
        results["rival_depth"] = population.rival_depth
    if spec.start:
        results["updated"] = population.is_updated
    if spec.roles:
        results[UNIT_IDS] = population.draws.unit_ids
    return results | {
        "log_evidence": population.log_evidence - np.log(spec.share_that_runs()),
        "log_likelihood_noise": population.noise,
        "move_correlation": population.correlation,
        "explaining_draws": population.explaining,
        "distinct_draws": len(np.unique(population.draws.ids)),
        "stages": population.stages,
        "rounds": population.round,
        "log_likelihood": population.draws.log_likelihoods,
        "filter_id": population.draws.ids,
    }


def fit_schema(spec: FitSpec, grid: Grid, made_with: Mapping[str, str]) -> Schema:
    """Return the arrays and attributes of a fit's results, in the shards of the grid."""
    names, dims = variable_names(spec)
    # Each variable's dims after the chain, and its attributes.
    layouts: dict[str, Any] = {
        name: ((), {"long_name": text}) for name, (_, text) in _of_chains(spec).items()
    }
    layouts |= {name: (("draw",), {"long_name": text}) for name, (_, text) in _OF_DRAWS.items()}
    layouts |= {name: ((), finding.attrs) for name, finding in spec.likelihood.findings.items()}
    layouts[UNIT_IDS] = ("draw", _UNIT), {"long_name": "the filter_id of each unit's own estimate"}
    labels = {"draw": np.arange(spec.draws)}
    labels |= {dim: as_labels(along) for (_, along), dim in dims.items()}
    for name, prior in zip(names, spec.priors, strict=True):
        marks = {"prior": prior.text} | ({HYPER: "yes"} if prior.is_hyper else {})
        layouts[name] = ("draw", *map(dims.get, prior.target.axes)), marks
    results = []
    for name, empty in empty_chains(spec, 0).items():
        row_shape = empty.shape[1:]
        inner, attrs = layouts[name]
        shape = (*grid.sizes, *row_shape)
        shard_shape = (*grid.shard, *row_shape)
        results.append(Array(name, (REPLICATE, *inner), shape, shard_shape, empty.dtype, attrs))
    coordinates = [replicate_coordinate(range(spec.chains))]
    coordinates += [make_coordinate(dim, (dim,), along) for dim, along in labels.items()]
    attrs = spec.likelihood.attributes(FIT, made_with) | kind_mark(spec.likelihood)
    attrs["priors"] = json.dumps(spec.prior_texts)
    for prior in spec.priors:
        if prior.calendar:  # of the models of a sum, it is this one's that the draws are days in
            attrs["calendar"] = str(prior.calendar)
    return Schema(tuple(results), tuple(coordinates), attrs)


def _natural_bounds(spec: FitSpec | None, variable: str) -> list[float]:
    """Return the ends of a variable's domain, and 1 if some model uses it as a probability."""
    if spec is None:
        return []
    name = dict(zip(variable_names(spec)[0], spec.prior_texts, strict=True))[variable]
    models = models_with(spec.likelihood.models, name)
    bounds = [*domain_of(models, name, tried_names(spec.priors), presumed=True)]
    for network in (model.network for model in models):
        if (network.axes.find(name) or (name,))[0] in probabilities_in(network):
            bounds.append(1.0)
    return bounds


def for_users(
    dataset: "xr.Dataset", origin: Any, load_spec: Callable[[], FitSpec | None]
) -> "xr.Dataset":
    """Turn the arrays of a fit into the posterior that users get, with its verdict.

    A posterior is small, so it is read at once. `load_spec` is called only if the verdict depends
    on the model.
    """
    spec = cache(load_spec)
    bounds_of = cache(lambda variable: _natural_bounds(spec(), variable))
    posterior = dataset.drop_encoding().compute().rename({REPLICATE: "chain"})
    posterior = posterior.set_coords(
        [name for name, variable in posterior.data_vars.items() if "prior" not in variable.attrs]
    )
    posterior["chain"] = posterior["chain"].astype(np.int64)
    reasons = []
    if about_inputs := dataset.attrs.get("doubts"):  # the likelihood has inherited these
        reasons.append(about_inputs.removesuffix("."))
    if posterior.sizes["chain"]:
        reasons += doubts(posterior, bounds_of)
    else:
        reasons.append("No chain has finished")
    posterior = with_origin(with_verdict(posterior, verdict_of(reasons)), FIT, origin)
    inherited = {name: posterior.attrs[name] for name in INHERITED if name in posterior.attrs}
    posterior[FILTER_ID].attrs.update(inherited)
    return posterior
