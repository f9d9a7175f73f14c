"""Finds whether binomial steps are too long for a chain's draws, by running a few filters again."""

import numpy as np

from gillespie_dask.inference.estimators.fits.chain import Chain
from gillespie_dask.inference.estimators.fits.priors import fitted_values
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.likelihoods.filters.job import FilterJob
from gillespie_dask.problem.results.long_steps import EXPOSURE, SPECIES, empty_step_outputs
from gillespie_dask.runs.long_steps import DOUBTED_SHARE
from gillespie_dask.typedefs import Checkpoint

_JUDGED_DRAWS = 20


def step_findings(
    spec: FitSpec, chain: Chain, engine: str, checkpoint: Checkpoint
) -> dict[str, float]:
    """Return those of the median draw whose step is too long, if enough of the draws' are."""
    if not spec.filters.paths.options.has_refined_steps:
        return {}
    draws = np.unique(np.linspace(0, spec.draws - 1, _JUDGED_DRAWS).round().astype(np.int64))
    values = fitted_values(spec.priors, chain.normals[draws])
    filters = spec.filters_at(values, chain.ids[draws], chain.work_limit)
    out = empty_step_outputs(filters.paths, len(draws))
    FilterJob(filters, engine).compute([np.arange(len(draws))], out, checkpoint)

    found = np.flatnonzero(out[SPECIES] >= 0)
    if len(found) < DOUBTED_SHARE * len(draws):
        return {EXPOSURE: 0.0, SPECIES: -1}
    median = found[out[EXPOSURE][found].argsort()[len(found) // 2]]
    return {name: array[median] for name, array in out.items()}
