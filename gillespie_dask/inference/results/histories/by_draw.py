"""Puts what the likelihood of a posterior gives beside the draws that they belong to."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from gillespie_dask.formats.optional import require
from gillespie_dask.inference.estimators.fits.variables import FIT
from gillespie_dask.inference.likelihoods.filters.spec import FilterSpec
from gillespie_dask.inference.likelihoods.protocol import HasIndividuals
from gillespie_dask.inference.likelihoods.sums import attributes_by_part
from gillespie_dask.inference.results.histories.pools import Pool, require_origin
from gillespie_dask.inference.results.particle_states import (
    Accepted,
    Models,
    accepted_parts,
    require_same,
    shuffled_draws,
)
from gillespie_dask.model.network.units import dependence_of
from gillespie_dask.problem.results.filtering import BLOCK_TERMS
from gillespie_dask.runs.ensemble.coordinates import Names
from gillespie_dask.typedefs import REPLICATE, Floats, Ints

_DIMS = ("chain", "draw")


def with_draws(paths: xr.Dataset, posterior: xr.Dataset, pool: Pool) -> xr.Dataset:
    """Return the paths of a pool, with each one's chain, draw and fitted values as coordinates."""
    posterior = _with_both_dims(posterior)
    order = shuffled_draws(posterior)[1][: pool.size]
    places = np.unravel_index(order, [posterior.sizes[dim] for dim in _DIMS])
    along = {dim: xr.Variable(REPLICATE, at) for dim, at in zip(_DIMS, places, strict=True)}
    draws = posterior.reset_coords(drop=True).isel(along).drop_encoding()
    names = Names(pool.filters.paths, map(str, paths.variables))
    draws = draws.rename({name: names.claim(str(name)) for name in draws.variables})
    return paths.assign_coords(draws.variables)


def with_likelihood_terms(posterior: xr.Dataset, by_unit: bool, model: Models) -> Any:
    """Return the posterior and the terms of each draw's likelihood, as the groups that ArviZ takes.

    The terms are those of the filter that a draw was accepted with. Its noise is then part of the
    draw, so leaving a term out by importance sampling takes that term's noise out with it.
    """
    arviz = require("arviz", install="'gillespie-dask[arviz]'", purpose="to_arviz")
    posterior = _with_both_dims(posterior)
    require_origin(posterior, FIT)
    places = range(len(attributes_by_part(posterior.attrs)))
    by_part = [
        _terms_of_part(posterior, accepted, by_unit)
        for accepted in accepted_parts(posterior, model, None, places)
    ]
    shuffled, times = (np.concatenate(arrays, axis=-1) for arrays in zip(*by_part, strict=True))
    parts = np.arange(len(by_part)).repeat([len(part_times) for _, part_times in by_part])
    terms = shuffled[shuffled_draws(posterior)[1].argsort()]
    shape = [posterior.sizes[dim] for dim in _DIMS]
    log_likelihood = xr.Dataset(
        {"data": ((*_DIMS, "term"), terms.reshape(*shape, -1))},
        {dim: posterior[dim].to_numpy() for dim in _DIMS}
        | {"term": np.arange(len(times)), "time": ("term", times), "part": ("term", parts)},
    )
    draws = posterior.reset_coords(drop=True).drop_encoding().transpose(*_DIMS, ...)
    tree = xr.DataTree.from_dict({"posterior": draws, "log_likelihood": log_likelihood})
    # From version 1.0, which needs Python 3.12, ArviZ takes the tree itself.
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def _terms_of_part(
    posterior: xr.Dataset, accepted: Accepted, by_unit: bool
) -> tuple[Floats, Floats]:
    """Return one part's terms along (draw, term), and their times."""
    if not isinstance(accepted.likelihood, HasIndividuals):
        return _terms_with_data(Pool.of_accepted(posterior, accepted), by_unit)
    terms, times = accepted.likelihood.terms_by_individual(accepted.rows)
    require_same(accepted.log_likelihoods, terms.sum(axis=1))
    return terms, times


def _terms_with_data(pool: Pool, by_unit: bool) -> tuple[Floats, Floats]:
    """Return the terms along (draw, term) that have any data, and their times.

    Those of a panel, or of blocks, may be taken `by_unit`, one label after another.
    """
    filters = pool.filters
    results = pool.run(filters, ())
    terms = results["log_likelihood_terms"][:, None]
    is_observed = ~np.isnan(filters.filter_data.values).T
    units = np.zeros(len(is_observed), np.int64)
    if by_unit and filters.blocks:
        of_labels = results[BLOCK_TERMS].reshape(pool.size, terms.shape[-1], -1).swapaxes(1, 2)
        of_rest = terms - of_labels.sum(axis=1, keepdims=True)
        terms = np.concatenate([of_labels, of_rest], axis=1)
        units = _units_of_observations(filters, filters.blocks.axes)
    has_data = np.zeros(terms.shape[1:], bool)
    np.logical_or.at(has_data, units, is_observed)
    return terms[:, has_data], filters.filter_data.times[has_data.nonzero()[1]]


def _units_of_observations(filters: FilterSpec, axes: Sequence[str]) -> Ints:
    """Return the unit or the block that each observation weighs, with -1 for the rest."""
    observations = filters.paths.options.recorded.observation
    if filters.is_panel:
        return filters.units.homes(observations).clip(min=-1)
    graph = dependence_of(filters.paths.model.network, ())
    return graph.labels(axes)[graph.vertices(observations)].clip(min=-1)


def _with_both_dims(posterior: xr.Dataset) -> xr.Dataset:
    """Return the posterior along `chain` and `draw`, even if a selection has made one a scalar."""
    for dim in _DIMS:
        if dim in posterior.coords and not posterior[dim].dims:
            posterior = posterior.expand_dims(dim)
    return posterior
