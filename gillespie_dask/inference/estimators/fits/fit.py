"""`Fit`: draws from the posterior of a model's parameters, and the evidence for the model."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gillespie_dask.arguments import whole
from gillespie_dask.errors import InputError
from gillespie_dask.inference.estimators.fits.job import FitJob
from gillespie_dask.inference.estimators.fits.priors.prior import tried_names
from gillespie_dask.inference.estimators.fits.priors.texts import read_priors
from gillespie_dask.inference.estimators.fits.spec import FitSpec
from gillespie_dask.inference.estimators.fits.start import read_start
from gillespie_dask.inference.estimators.fits.tempering.population import DRAW_BITS
from gillespie_dask.inference.estimators.fits.variables import FIT
from gillespie_dask.inference.estimators.runnable import RunnableSearches
from gillespie_dask.inference.likelihoods.lookup import HasLikelihood, as_likelihood
from gillespie_dask.model.display import Card, counted, first_lines
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.runs.ensemble.variables import versions

if TYPE_CHECKING:
    import xarray as xr

_DEFAULT_DRAWS = 500
_FEWEST_DRAWS = 20
_LEAST_SHARE_THAT_RUNS = 0.02
_MOST_CHAINS = 1000


class Fit(RunnableSearches[FitJob, FitSpec]):
    """A Bayesian fit, which draws from the posterior of parameters by sequential Monte Carlo.

    Call `run` to compute the draws. The same arguments and seed give the same draws on any workers.
    A store keeps the rounds as they end, so a fit that was killed goes on from where it was.

    Args:
        filter: The likelihood: a `gd.Filter` with one value for each input, a `gd.Snapshots`, or a
            list of them. Its inputs stay fixed, except that a prior replaces the value of the same
            name. The log-likelihoods of a list are added, and their models share each fitted name.
        priors: A mapping from each name to fit to its prior, such as "uniform(1, 4)". A name is a
            parameter, a definition, an initial count, an element of an array, or a whole array. It
            cannot be a column of the data. A prior may read other fitted names, which the model
            need not have, as in "lognormal(meanlog=mu, sdlog=0.4)". It is truncated to the values
            that the model can take.
        draws: How many draws each chain has, at least 20. By default it is 500, or as many as the
            store already has.
        chains: How many independent runs there are. Their agreement is a check on the fit.
        start: An earlier posterior to update, for the same model and priors, whose data has since
            grown or been revised. That saves time, and gives the posterior that a fresh fit would.
        seed: An integer or a NumPy `SeedSequence`. By default it is the likelihood's seed; of a
            list, it is the first seed that any of them was given.

    Example:
        >>> model = gd.Model(
        ...     species={"X": 20},
        ...     parameters={"k": 0.3},
        ...     reactions={"decay": "X -> 0 @ k * X"},
        ...     observations={"seen": "poisson(X + 1)"},
        ... )
        >>> import pandas as pd
        >>> data = pd.DataFrame({"time": [1, 2, 3], "seen": [16, 12, 9]})
        >>> filters = gd.Filter(model, data, particles=30, seed=1)
        >>> posterior = gd.Fit(filters, {"k": "uniform(0, 1)"}, draws=50).run(workers=1)
        >>> posterior["k"].shape
        (2, 50)
        >>> data.loc[3] = 4, 7
        >>> filters = gd.Filter(model, data, particles=30, seed=1)
        >>> later = gd.Fit(filters, {"k": "uniform(0, 1)"}, draws=50, start=posterior).run()
        >>> later["updated"].values.tolist()
        [1, 1]
    """

    _what = "a fit"
    _search = "chain"

    def __init__(
        self,
        filter: HasLikelihood | Sequence[HasLikelihood],
        priors: Mapping[str, str],
        *,
        draws: int | None = None,
        chains: int = 2,
        start: "xr.Dataset | None" = None,
        seed: int | np.random.SeedSequence | None = None,
    ) -> None:
        likelihood = as_likelihood(filter)
        chains = whole(chains, "chains", 1, _MOST_CHAINS)
        checked_priors = read_priors(likelihood.models, priors)
        likelihood.check_tried(tried_names(checked_priors))
        has_given_seed = seed is not None or likelihood.has_given_seed
        likelihood = self._seeded(likelihood, seed, chains)
        checked_start = None
        if start is not None:
            with blamed_on("start"):
                attrs = likelihood.attributes(FIT, versions())
                checked_start = read_start(start, checked_priors, attrs)
        self._spec = FitSpec(
            likelihood,
            checked_priors,
            whole(_DEFAULT_DRAWS if draws is None else draws, "draws", _FEWEST_DRAWS, 2**DRAW_BITS),
            chains,
            start=checked_start,
            has_given_seed=has_given_seed,
            has_given_draws=draws is not None,
        )
        self._share_that_runs = self._spec.share_that_runs()
        if self._share_that_runs < _LEAST_SHARE_THAT_RUNS:
            raise InputError(
                f"priors: in {1 - self._share_that_runs:.1%} of their draws, the model would have "
                f"a negative count or rate, or a probability above 1. Narrow them, or fit shares "
                f"that cannot add up to too much; the filter's log_likelihood names the fault"
            )

    def _job(self, engine: str) -> FitJob:
        return FitJob(self._spec, engine)

    def _card(self) -> Card:
        spec = self._spec
        rows = {"priors": first_lines(spec.prior_texts.items(), " ~ ".join)}
        if self._share_that_runs < 1:
            share = 100 * (1 - self._share_that_runs)
            rows["priors"].append(f"less the {share:.2g}% in which the model cannot run")
        rows |= spec.likelihood.card_rows(tried_names(spec.priors))
        if spec.start:
            rows["start"] = [f"an earlier posterior, by {len(spec.start.normals):,} of its draws"]
        return Card(f"Fit: {counted(spec.chains, 'chain')} of {spec.draws:,} draws", rows)
