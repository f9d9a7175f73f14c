"""The variables of a posterior. A store has its chains along `replicate`, like any job's rows."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gillespie_dask.inference.estimators.fits.chain import Chain
from gillespie_dask.inference.estimators.fits.priors import fitted_values
from gillespie_dask.inference.estimators.fits.probabilities import probabilities_in
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.estimators.fits.trust import doubts
from gillespie_dask.inference.likelihoods.filters.variables import renamed_record
from gillespie_dask.model.network.axes import dim_names
from gillespie_dask.problem.inputs.posteriors import FILTER_ID, INHERITED
from gillespie_dask.problem.results.long_steps import STEP_OUTPUTS, empty_step_outputs
from gillespie_dask.runs.ensemble.coordinates import Names, as_labels
from gillespie_dask.runs.ensemble.variables import make_coordinate, make_schema
from gillespie_dask.runs.long_steps import step_attributes
from gillespie_dask.runs.netcdf import savable
from gillespie_dask.runs.origin import with_origin
from gillespie_dask.runs.verdict import inherited_doubts, verdict_of, with_verdict
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.storage.arrays import Array
from gillespie_dask.storage.grid import Grid
from gillespie_dask.storage.schema import Schema
from gillespie_dask.typedefs import REPLICATE

if TYPE_CHECKING:
    import xarray as xr

FIT = "fit"  # the attribute that marks a posterior, and leads back to its job
# These are coordinates, so that ArviZ takes the fitted names alone for the posterior.
_OF_CHAINS = {
    "log_evidence": (float, "log of the data's probability under the priors"),
    "log_likelihood_noise": (float, "its deviation near the posterior's centre"),
    "move_correlation": (float, "of the draws before and after the last stage's moves"),
    "explaining_draws": (np.int64, "draws from the priors with a likelihood above zero"),
    "distinct_draws": (np.int64, "how many of the draws differ"),
    "stages": (np.int64, "rises in temperature"),
    "rounds": (np.int64, "ensembles of filters that were run"),
}
_OF_LIMITS = {  # for each chain too, if the sampler limits work
    "event_limit": (np.int64, "events between two times, beyond which a particle was dropped"),
    "abandoned": (float, "share of the priors in which no particle kept within the limit"),
    "near_limit": (float, "share of the last proposals that the limit cut into"),
}
_OF_DRAWS = {
    "log_likelihood": (float, "the estimate that the draw was accepted with"),
    "filter_id": (np.int64, "the replicate of the filter that gave that estimate"),
}


def _of_chains(spec: FitSpec) -> dict[str, tuple[Any, str]]:
    return _OF_CHAINS | _OF_LIMITS if spec.limits_work else _OF_CHAINS


def variable_names(spec: FitSpec) -> tuple[list[str], dict[str, str]]:
    """That of each prior's draws, and that of each dim of their axes."""
    names = Names(spec.filters.paths, ["chain", "draw", *_of_chains(spec), *_OF_DRAWS])
    own, axes = [names.claim(prior.target.name) for prior in spec.priors], _axes(spec)
    return own, {dim: names.claim(dim) for dim in dict.fromkeys(d for o in axes for d in o)}


def _axes(spec: FitSpec) -> list[dict[str, Any]]:
    """For each prior, the labels along each of its dims."""
    axes = spec.filters.paths.model.network.axes
    overs = (axes.arrays.get(prior.target.name, ()) for prior in spec.priors)
    return [{d: axes.labels[a] for d, a in zip(dim_names(o), o, strict=True)} for o in overs]


def empty_chains(spec: FitSpec, rows: int) -> Arrays:
    arrays = {
        name: np.empty((rows, spec.draws, *map(len, axes.values())))
        for name, axes in zip(variable_names(spec)[0], _axes(spec), strict=True)
    }
    arrays |= {name: np.empty(rows, kind) for name, (kind, _) in _of_chains(spec).items()}
    arrays |= empty_step_outputs(spec.filters.paths, rows)
    return arrays | {n: np.empty((rows, spec.draws), kind) for n, (kind, _) in _OF_DRAWS.items()}


def results_of(spec: FitSpec, chain: Chain) -> dict[str, Any]:
    values = fitted_values(spec.priors, chain.normals)
    results: dict[str, Any] = dict(zip(variable_names(spec)[0], values, strict=True))
    if spec.limits_work:
        results["event_limit"] = chain.work_limit
        results["abandoned"] = chain.abandoned
        results["near_limit"] = chain.near_limit
    return results | {
        "log_evidence": chain.log_evidence,
        "log_likelihood_noise": chain.noise,
        "move_correlation": chain.correlation,
        "explaining_draws": chain.explaining,
        "distinct_draws": len(np.unique(chain.ids)),
        "stages": chain.stages,
        "rounds": chain.round,
        "log_likelihood": chain.log_likelihoods,
        "filter_id": chain.ids,
    }


def fit_schema(spec: FitSpec, grid: Grid, made_with: Mapping[str, str]) -> Schema:
    ensemble, (names, dims) = make_schema(spec.filters.paths, grid, made_with), variable_names(spec)
    layouts: dict[str, Any] = {
        n: ((), {"long_name": text}) for n, (_, text) in _of_chains(spec).items()
    }
    layouts |= {name: (("draw",), {"long_name": text}) for name, (_, text) in _OF_DRAWS.items()}
    layouts |= {name: ((), step_attributes(name, spec.filters.paths)) for name in STEP_OUTPUTS}
    labels = {"draw": np.arange(spec.draws)}
    for name, prior, axes in zip(names, spec.priors, _axes(spec), strict=True):
        layouts[name] = ("draw", *map(dims.get, axes)), {"prior": prior.text}
        labels |= {dims[dim]: as_labels(own) for dim, own in axes.items()}
    results = []
    for name, empty in empty_chains(spec, 0).items():
        own, (inner, attrs) = empty.shape[1:], layouts[name]
        shapes = (*grid.sizes, *own), (*grid.shard, *own)
        results.append(Array(name, (REPLICATE, *inner), *shapes, empty.dtype, attrs))
    coordinates = [own for own in ensemble.coordinates if own.array.name == REPLICATE]
    coordinates += [make_coordinate(dim, (dim,), own) for dim, own in labels.items()]
    attrs = renamed_record(ensemble.attrs, FIT) | {"particles": spec.filters.evidence.particles}
    attrs.pop("coordinates", None)
    return Schema(
        tuple(results), tuple(coordinates), attrs | {"priors": json.dumps(spec.prior_texts)}
    )


def _probabilities(spec: FitSpec | None) -> set[str]:
    """Return the variables of the posterior that the model uses as probabilities."""
    if spec is None:
        return set()
    network = spec.filters.paths.model.network
    found = probabilities_in(network)
    targets = (prior.target.name for prior in spec.priors)
    declared = [(network.axes.find(target) or (target,))[0] for target in targets]
    pairs = zip(variable_names(spec)[0], declared, strict=True)
    return {variable for variable, name in pairs if name in found}


def for_users(
    dataset: "xr.Dataset", origin: Any, load_spec: Callable[[], FitSpec | None]
) -> "xr.Dataset":
    """A posterior is small, so it is read at once. Its verdict comes first in its attributes.

    The spec is only loaded if the verdict turns on the model.
    """
    is_probability = cache(lambda name: name in _probabilities(load_spec()))
    posterior = dataset.drop_encoding().compute().rename({REPLICATE: "chain"})
    posterior = posterior.set_coords(
        [name for name, held in posterior.data_vars.items() if "prior" not in held.attrs]
    )
    posterior["chain"] = posterior["chain"].astype(np.int64)
    found = inherited_doubts(json.loads(dataset.attrs[FIT]))
    if posterior.sizes["chain"]:
        found += doubts(posterior, is_probability)
    else:
        found.append("No chain has finished")
    posterior.attrs = with_origin(dataset.attrs, FIT, origin)
    posterior = with_verdict(posterior, verdict_of(found))
    inherited = {name: posterior.attrs[name] for name in INHERITED if name in posterior.attrs}
    posterior[FILTER_ID].attrs.update(inherited)
    return savable(posterior)
