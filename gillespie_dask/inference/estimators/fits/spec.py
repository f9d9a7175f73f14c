"""All that defines a fit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.distributions.streams import first_streams
from gillespie_dask.errors import StoreError
from gillespie_dask.inference.estimators.fits.chain import Chain
from gillespie_dask.inference.estimators.fits.priors import Prior, read_priors
from gillespie_dask.inference.likelihoods.filters.spec import FilterSpec
from gillespie_dask.model.model import Model
from gillespie_dask.problem.rules import MOST_IN_STEPS
from gillespie_dask.problem.spec import Spec
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import Floats, Ints

# Of the sampler; a change to its draws makes a new one. The first puts no limit on work.
REVISIONS = (1, 2)


class FitSpec(NamedTuple):
    filters: FilterSpec  # whose replicates count the chains, and whose seed is the fit's
    priors: tuple[Prior, ...]
    draws: int
    revision: int = REVISIONS[-1]

    @property
    def limits_work(self) -> bool:
        return self.revision > 1

    @property
    def highest_limit(self) -> int:
        """That on the work of a particle. A binomial step holds as many firings as a float can."""
        options = self.filters.paths.options
        return MOST_IN_STEPS if options.in_steps else options.limits.max_interval_events

    @property
    def chains(self) -> int:
        return len(self.filters.paths.ids)

    @property
    def prior_texts(self) -> dict[str, str]:
        return {prior.target.name: prior.text for prior in self.priors}

    @property
    def fixed_paths(self) -> Spec:
        """The filter's, with only the inputs that no prior takes the place of."""
        values = [np.zeros((1, prior.target.size)) for prior in self.priors]
        paths = self.filters_at(values, np.zeros(1, np.int64)).paths
        fixed = tuple(item for item in paths.inputs.items if not item.dims)
        return replace(paths, inputs=paths.inputs._replace(items=fixed))

    def new_chain(self, number: int) -> Chain:
        ids = np.array([number], np.uint64)
        key = first_streams(self.filters.paths.seed, ids, 1, for_draws=True)[0, 2]
        size = sum(prior.target.size for prior in self.priors)
        return Chain(number, int(key) >> 1, np.zeros((self.draws, size)))

    def filters_at(self, values: list[Floats], ids: Ints, limits: Any = None) -> FilterSpec:
        """`values` has a row for each ID, for each prior. `limits` are those on their work."""
        inputs = [prior.target.input(own) for prior, own in zip(self.priors, values, strict=True)]
        filters = self.filters.with_inputs(ids.astype(np.uint64), inputs)
        if limits is None or not self.limits_work:
            return filters
        evidence = filters.evidence._replace(work_limits=np.full(len(ids), limits, np.int64))
        return filters._replace(evidence=evidence)

    def definition(self, engine: str) -> Definition:
        own = self.filters.definition(engine)
        more = {"priors": [*map(list, self.prior_texts.items())], "draws": self.draws}
        return own._replace(options=own.options | more | {"sampler_revision": self.revision})

    @classmethod
    def stored(cls, held: Definition, model: Model | None) -> Self:
        if (revision := held.options["sampler_revision"]) not in REVISIONS:
            raise StoreError(
                f"the store was fitted with revision {revision} of the sampler, which this "
                f"gillespie_dask does not have; gd.open still reads it"
            )
        filters = FilterSpec.stored(held, model).for_likelihood()
        priors = read_priors(filters.paths.model.network, dict(held.options["priors"]))
        return cls(filters, priors, held.options["draws"], revision)

    def differences(self, asked: Self) -> Iterator[str]:
        """As for ensembles, this being the stored one."""
        was, now = ([*map(" ~ ".join, own.prior_texts.items())] for own in (self, asked))
        if was != now:
            yield f"priors: {', '.join(was)} in the store, {', '.join(now)} here"
        if self.draws != asked.draws:
            yield f"draws: {self.draws} in the store, {asked.draws} here"
        yield from self.filters.differences(asked.filters)
