"""`FitSpec`: all that defines a fit."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.distributions.streams import first_streams
from gillespie_dask.errors import StoreError
from gillespie_dask.inference.estimators.fits.priors.limits import cut_to_domains
from gillespie_dask.inference.estimators.fits.priors.prior import (
    Prior,
    tried_names,
    tried_values,
    typical_values,
)
from gillespie_dask.inference.estimators.fits.priors.texts import read_as_written
from gillespie_dask.inference.estimators.fits.start import EarlierPosterior
from gillespie_dask.inference.estimators.fits.tempering.population import Population
from gillespie_dask.inference.estimators.fits.tempering.roles import Roles
from gillespie_dask.inference.estimators.fits.work import Estimates
from gillespie_dask.inference.likelihoods.kinds import kind_mark
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.inference.likelihoods.protocol import Likelihood, Rows
from gillespie_dask.model.model import Model
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import Floats, Ints

# The sampler's revisions. Any change to its draws makes a new one. A store of the first has no room
# for a limit on work, so the chains that it still lacks are sampled as today, but without one.
REVISIONS = (1, 2)
_FEWEST_TESTED = 1000  # draws from the priors, against the joint limits
_MOST_NUMBERS_TESTED = 2**18


class FitSpec(NamedTuple):
    """The definition of a fit: its likelihood, its priors, and its sampler's size and revision."""

    likelihood: Likelihood  # whose seed is the fit's
    priors: tuple[Prior, ...]
    draws: int
    chains: int
    revision: int = REVISIONS[-1]
    start: EarlierPosterior | None = None
    # What the user has not given is taken from a store.
    has_given_seed: bool = True
    has_given_draws: bool = True

    @property
    def limits_work(self) -> bool:
        """Whether this revision of the sampler limits the likelihood's work; see work.py."""
        return self.revision > 1

    @property
    def roles(self) -> Roles | None:
        """The units that the fitted numbers belong to, if the fit moves unit by unit."""
        return Roles.of(self.likelihood, self.priors)

    @property
    def seed(self) -> np.random.SeedSequence:
        seed = self.likelihood.seed
        assert seed is not None  # `Fit` has given it one
        return seed

    @property
    def prior_texts(self) -> dict[str, str]:
        """The text of each prior, by the fitted name."""
        return {prior.target.name: prior.text for prior in self.priors}

    def share_that_runs(self) -> float:
        """Return the share of the priors that keeps within the models' joint limits.

        The priors are truncated to that part, so the sampler's evidence is divided by its share.
        """
        size = sum(prior.target.size for prior in self.priors)
        for count in _FEWEST_TESTED, max(_MOST_NUMBERS_TESTED // size, _FEWEST_TESTED):
            draws = typical_values(self.priors, count)
            tried = {name: draws[name] for name in tried_names(self.priors)}
            if (share := float(self.likelihood.can_run(tried).mean())) == 1:
                break
        return share

    def new_population(self, chain: int) -> Population:
        """Return the population of a chain before its first round."""
        key = first_streams(self.seed, np.array([chain], np.uint64), 1, for_draws=True)[0, 2]
        size = sum(prior.target.size for prior in self.priors)
        return Population.new(chain, int(key) >> 1, self.draws, size)

    def rows(
        self, values: list[Floats], ids: Ints, limits: Any, unit_ids: Ints | None = None
    ) -> Rows:
        """Return rows for the likelihood, given each prior's values and any limits on work."""
        by_name = tried_values(self.priors, values)
        work_limits = np.full(len(ids), limits, np.int64) if self.limits_work else None
        return Rows(by_name, ids, work_limits, unit_ids)

    def estimates(self, results: Arrays) -> Estimates:
        """Return what the sampler takes from the arrays of the likelihood's job."""
        return Estimates.among(results, by_unit=self.roles is not None)

    def definition(self, engine: str) -> Definition:
        """Return all that a store needs to make this fit again, but for callables."""
        of_likelihood = self.likelihood.definition(engine)
        options = {
            "priors": [list(pair) for pair in self.prior_texts.items()],
            "draws": self.draws,
            "sampler_revision": self.revision,
        }
        options = of_likelihood.options | kind_mark(self.likelihood) | options
        definition = of_likelihood._replace(replicates=self.chains, options=options)
        return self.start.added_to(definition) if self.start else definition

    @classmethod
    def stored(cls, in_store: Definition, models: Sequence[Model]) -> Self:
        """Return a store's fit. Any `models` supply the callables."""
        if (revision := in_store.options["sampler_revision"]) not in REVISIONS:
            raise StoreError(
                f"the store was fitted with revision {revision} of the sampler, which this "
                f"gillespie_dask does not have; gd.open still reads it"
            )
        likelihood = kind_in(in_store.options).stored(in_store, models)
        priors = read_as_written(likelihood.models, dict(in_store.options["priors"]))
        draws = in_store.options["draws"]
        return cls(
            likelihood,
            priors,
            draws,
            in_store.replicates,
            revision,
            EarlierPosterior.stored(in_store),
        )

    def with_defaults_from(self, in_store: Self) -> Self:
        """Return the same fit, with the seed and all else that was left open as in a store.

        A store of 0.2.0 also keeps its priors uncut, so that all its chains have the same ones.
        """
        likelihood = self.likelihood
        cut = in_store._replace(priors=cut_to_domains(in_store.likelihood.models, in_store.priors))
        has_same_priors = [*cut.prior_texts.items()] == [*self.prior_texts.items()]
        if not self.has_given_seed:
            likelihood = likelihood.with_seed(in_store.seed)
        return self._replace(
            likelihood=likelihood.with_defaults_from(in_store.likelihood),
            priors=in_store.priors if has_same_priors else self.priors,
            draws=self.draws if self.has_given_draws else in_store.draws,
        )

    def differences(self, in_store: Self) -> Iterator[str]:
        """Yield each way in which it is not the fit that a store holds. Chains can be added."""
        stored_priors = [" ~ ".join(pair) for pair in in_store.prior_texts.items()]
        asked_priors = [" ~ ".join(pair) for pair in self.prior_texts.items()]
        if stored_priors != asked_priors:
            yield (
                f"priors: {', '.join(stored_priors)} in the store, {', '.join(asked_priors)} here"
            )
        if in_store.draws != self.draws:
            yield f"draws: {in_store.draws} in the store, {self.draws} here"
        if self.start and in_store.start:
            if not self.start.is_same(in_store.start):
                yield "start: another posterior in the store"
        elif self.start or in_store.start:
            yield f"start: a posterior only {'here' if self.start else 'in the store'}"
        yield from self.likelihood.differences(in_store.likelihood)
