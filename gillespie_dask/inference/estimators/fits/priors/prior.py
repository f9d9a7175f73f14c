"""Priors, each as a rising function of a standard normal.

The sampler works on those normals, so it meets no bound, and a count is like any other number. A
prior may read other fitted names, its *parents*. Their values are then worked out first, so the
normals are still independent.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.dates import Calendar
from gillespie_dask.distributions.table import DISTRIBUTIONS, LIMITS
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import Expr
from gillespie_dask.inference.estimators.fits.priors.laws import Law
from gillespie_dask.inference.likelihoods.settable import Settable
from gillespie_dask.model.network.network import dependency_order
from gillespie_dask.problem.failures.faults import unmet_needs
from gillespie_dask.typedefs import Floats, Ints


class Read(NamedTuple):
    """One name in the arguments of a prior."""

    name: str  # as the arguments have it
    parent: str  # the fitted name that it is, or is an element of
    places: tuple[int, ...]  # among the parent's elements: one for all readers, or one for each


class Prior(NamedTuple):
    """The prior of one fitted name. Given its parents, an array's elements are independent."""

    target: Settable
    distribution: str
    arguments: tuple[float | Expr, ...]  # a formula only if it reads a parent
    text: str
    calendar: Calendar | None = None  # if it is written with dates, and so is that of a date
    reads: tuple[Read, ...] = ()
    is_hyper: bool = False  # no model has its name, and only other priors read it

    @property
    def parents(self) -> tuple[str, ...]:
        """The fitted names that it reads."""
        return tuple(dict.fromkeys(read.parent for read in self.reads))

    @property
    def limits(self) -> tuple[float | Expr, ...]:
        """The `low` and the `high` that it is written with, or infinities."""
        has_limits = set(LIMITS) <= set(DISTRIBUTIONS[self.distribution].arguments)
        return self.arguments[-2:] if has_limits else tuple(LIMITS.values())

    def law(self, fitted: Mapping[str, Floats] | None = None) -> Law:
        """Return its law, given a (draw, element) array for each of its parents."""
        return Law(self.distribution, self._arguments_at(fitted or {}), self.target.is_count)

    def values(self, normals: Floats, fitted: Mapping[str, Floats] | None = None) -> Floats:
        """Return the values at the same quantiles as these standard normals. Counts are rounded."""
        values = self.law(fitted).values(normals)
        if fitted and self.reads and np.isnan(values).any():
            raise self._invalid(np.argwhere(np.isnan(values))[0], values.shape, fitted)
        return values

    def _arguments_at(self, fitted: Mapping[str, Floats]) -> tuple[Any, ...]:
        values = {read.name: fitted[read.parent][:, read.places] for read in self.reads}
        with np.errstate(all="ignore"):
            return tuple(
                evaluate(argument, values) if isinstance(argument, Expr) else argument
                for argument in self.arguments
            )

    def _invalid(
        self, place: Ints, shape: tuple[int, ...], fitted: Mapping[str, Floats]
    ) -> InputError:
        """Return the error for a draw of the parents that leaves this prior with no values."""
        arguments = [
            np.broadcast_to(each, shape)[tuple(place)] for each in self._arguments_at(fitted)
        ]
        return InputError(
            f"priors[{self.target.name!r}]: with a draw of {', '.join(self.parents)}, {self.text} "
            f"is {unmet_needs(self.distribution, arguments)}. Narrow the priors that it reads, "
            f"as low= and high= do"
        )


def fitted_values(priors: Sequence[Prior], normals: Floats) -> list[Floats]:
    """Turn normals of shape (draw, fitted number) into a (draw, element) array for each prior."""
    columns = by_name(priors, by_prior(priors, normals))
    fitted: dict[str, Floats] = {}
    for prior in parents_first(priors):
        fitted[prior.target.name] = prior.values(columns[prior.target.name], fitted)
    return [fitted[prior.target.name] for prior in priors]


def fitted_normals(
    priors: Sequence[Prior], values: Sequence[Floats], within: Floats | None = None
) -> Floats:
    """Return normals that `fitted_values` turns into these values.

    Many normals give the same count. Uniforms of the result's shape choose one from `within` those,
    and by default it is their median.
    """
    fitted = by_name(priors, values)
    shares = [0.5] * len(priors) if within is None else by_prior(priors, within)
    rows = zip(priors, values, shares, strict=True)
    return np.hstack([prior.law(fitted).normals(draws, share) for prior, draws, share in rows])


def by_prior(priors: Sequence[Prior], numbers: Floats) -> list[Any]:
    """Split an array of shape (draw, fitted number) into one for each prior."""
    return np.split(numbers, np.cumsum([prior.target.size for prior in priors])[:-1], axis=1)


def tried_values(priors: Sequence[Prior], values: Sequence[Floats]) -> dict[str, Floats]:
    """Return by name those of the values that go to the likelihood."""
    pairs = zip(priors, values, strict=True)
    return {prior.target.name: draws for prior, draws in pairs if not prior.is_hyper}


def tried_names(priors: Sequence[Prior]) -> list[str]:
    """Return the fitted names that some model has."""
    return [prior.target.name for prior in priors if not prior.is_hyper]


def by_name(priors: Sequence[Prior], arrays: Sequence[Floats]) -> dict[str, Floats]:
    """Return one array for each prior under the fitted name."""
    return {prior.target.name: array for prior, array in zip(priors, arrays, strict=True)}


def parents_first(priors: Sequence[Prior]) -> list[Prior]:
    """Return the priors in an order in which each comes after its parents."""
    named = {prior.target.name: prior for prior in priors}
    order = dependency_order({name: prior.parents for name, prior in named.items()})
    return [named[name] for name in order]


def typical_values(priors: Sequence[Prior], count: int) -> dict[str, Floats]:
    """Return draws from the priors that are the same at every call, and evenly spread in each."""
    from scipy.special import ndtri

    size = sum(prior.target.size for prior in priors)
    evenly = np.repeat(ndtri((np.arange(count) + 0.5) / count)[:, None], size, axis=1)
    normals = np.random.default_rng(0).permuted(evenly, axis=0)
    return by_name(priors, fitted_values(priors, normals))
