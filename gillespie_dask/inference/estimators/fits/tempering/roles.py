"""`Roles`: which of a panel's fitted numbers belong to one unit, and which all units share."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gillespie_dask.expressions.vectors import groups, spread
from gillespie_dask.inference.estimators.fits.priors.prior import Prior, parents_first
from gillespie_dask.inference.likelihoods.protocol import Likelihood
from gillespie_dask.model.network.units import NONE, SEVERAL, agreed
from gillespie_dask.typedefs import Ints

# With fewer units than this, and fewer numbers of their own, moves of everything at once do better.
_MANY_UNITS = 20
_MANY_OWN_NUMBERS = 6


class Roles(NamedTuple):
    """The part that each fitted number plays. It is a unit's *own* if it bears on no other unit."""

    unit_count: int
    owners: Ints  # for each number, its unit or SEVERAL
    # The names that are shared only through other priors, and that no unit reads itself.
    free: tuple[str, ...]

    @classmethod
    def of(cls, likelihood: Likelihood, priors: Sequence[Prior]) -> Self | None:
        """Return the roles, or None unless the likelihood is a panel worth moving by unit."""
        unit_count = len(likelihood.unit_labels)
        if not unit_count:
            return None
        direct = {
            prior.target.name: np.full(prior.target.size, NONE)
            if prior.is_hyper
            else likelihood.readers(prior.target.name)
            for prior in priors
        }
        owners = dict(direct)
        for prior in reversed(parents_first(priors)):  # a parent bears on all that its children do
            for read in prior.reads:
                elements = np.arange(len(owners[read.parent]))
                places = np.append(elements, spread(read.places, prior.target.size))
                units = np.append(owners[read.parent], owners[prior.target.name])
                owners[read.parent] = agreed(places, units, len(elements))
        free = tuple(
            name
            for name in owners
            if (direct[name] == NONE).all() and (owners[name] == SEVERAL).all()
        )
        numbers = np.concatenate(list(owners.values()))
        if unit_count <= _MANY_UNITS and (numbers >= 0).sum() < _MANY_OWN_NUMBERS:
            return None
        # A number that bears on nothing may move with any unit.
        return cls(unit_count, np.where(numbers == NONE, unit_count - 1, numbers), free)

    @property
    def shared(self) -> Ints:
        """The numbers that bear on several units."""
        return np.flatnonzero(self.owners == SEVERAL)

    @property
    def unit_numbers(self) -> list[Ints]:
        """The own numbers, as a (unit, number) array for each lot of units with equally many."""
        by_unit = [numbers for numbers in groups(self.owners) if self.owners[numbers[0]] != SEVERAL]
        alike = groups(np.array([len(numbers) for numbers in by_unit]))
        return [np.array([by_unit[place] for place in places]) for places in alike]
