"""`MaximumSpec`: all that defines the search for a maximum, or for a profile."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from gillespie_dask.errors import StoreError
from gillespie_dask.inference.estimators.maxima.box import Box, stored_box
from gillespie_dask.inference.estimators.maxima.race import PointClimbT, Race
from gillespie_dask.inference.likelihoods.kinds import kind_mark
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.inference.likelihoods.protocol import Likelihood, Rows
from gillespie_dask.inference.likelihoods.swarms import values_by_name
from gillespie_dask.model.model import Model
from gillespie_dask.problem.state.walks import Scales
from gillespie_dask.scheduling.planning import even_parts
from gillespie_dask.storage.manifest import Definition
from gillespie_dask.typedefs import Floats, Ints

REVISION = 1  # of the search. Any change to its numbers makes a new one.
MOST_STARTS = 1000
# The starts of a race wait for each other in every round, so that laggards can be given up.
_MOST_STARTS_IN_A_RACE = 10
# An ID is made of a point, a start and a count, which is of passes or, from here on, of scores.
_FIRST_SCORE = 2**10
_COUNTS = 2**11
_STARTS_TAG = 0x53545254  # in a spawn key, so that its seed is none that users would spawn


def starts_by_race(starts: int) -> list[range]:
    """Deal the starts at one point evenly into races."""
    return even_parts(0, starts, math.ceil(starts / _MOST_STARTS_IN_A_RACE))


class MaximumSpec(NamedTuple):
    """The definition of a maximum: its likelihood, its box, and the starts at each point."""

    likelihood: Likelihood  # whose seed is the search's
    box: Box
    starts: int
    has_given_seed: bool = True  # if not, a store's takes its place

    @property
    def seed(self) -> np.random.SeedSequence:
        seed = self.likelihood.seed
        assert seed is not None  # `Maximize` has given it one
        return seed

    def races_at(self, point: int) -> range:
        """Return the numbers of a point's races."""
        count = len(starts_by_race(self.starts))
        return range(point * count, (point + 1) * count)

    def starts_of(self, race: int) -> tuple[int, range]:
        """Return the point of the race with this number, and which of its starts the race has."""
        races = starts_by_race(self.starts)
        point, place = divmod(race, len(races))
        return point, races[place]

    def scales_of(self, race: int) -> Scales:
        """Return what turns the positions of the race with this number into values."""
        point, _ = self.starts_of(race)
        return self.box.scales(point)

    def spread_positions(self, race: int, attempt: int) -> Floats:
        """Return a position for each start of a race.

        Among all the starts of its point, each equal part of every range has one.
        """
        point, starts = self.starts_of(race)
        key = (*self.seed.spawn_key, _STARTS_TAG, point, attempt)
        bits = np.random.PCG64(np.random.SeedSequence(self.seed.entropy, spawn_key=key))
        orders, offsets = bits.random_raw((2, self.starts, len(self.box.elements))) / 2**64
        positions: Floats = (orders.argsort(axis=0) + offsets) / self.starts
        return positions[starts.start : starts.stop]

    @staticmethod
    def pass_id(point: int, start: int, passes: int) -> int:
        """Return the ID of a start's pass, after so many others."""
        return (point * MOST_STARTS + start) * _COUNTS + passes

    @classmethod
    def score_ids(cls, point: int, start: int, first: int, end: int) -> Ints:
        """Return the IDs of some of the fresh rows that score a start."""
        return cls.pass_id(point, start, _FIRST_SCORE) + np.arange(first, end)

    def rows(self, values: Floats, ids: Ints, work_limit: int) -> Rows:
        """Return rows for the likelihood, given values of the shape (row, number)."""
        return Rows(values_by_name(self.box.sizes, values), ids, np.full(len(ids), work_limit))

    def asked_rows(self, race: Race[PointClimbT]) -> Rows:
        """Return the positions that the running starts ask for, as rows that need no IDs."""
        positions = np.vstack([race.climbs[start].asked for start in race.running])
        values = self.scales_of(race.number).values(positions)
        return self.rows(values, np.zeros(len(values), np.int64), race.work_limit)

    def definition(self, engine: str) -> Definition:
        """Return all that a store needs to make this search again, but for callables."""
        of_likelihood = self.likelihood.definition(engine)
        options = self.box.record | {"starts": self.starts, "search_revision": REVISION}
        options = of_likelihood.options | kind_mark(self.likelihood) | options
        return of_likelihood._replace(replicates=self.box.point_count, options=options)

    @classmethod
    def stored(cls, in_store: Definition, models: Sequence[Model]) -> Self:
        """Return a store's search. Any `models` supply the callables."""
        if (revision := in_store.options["search_revision"]) != REVISION:
            raise StoreError(
                f"the store was made with revision {revision} of the search, which this "
                f"gillespie_dask does not have; gd.open still reads it"
            )
        likelihood = kind_in(in_store.options).stored(in_store, models)
        box = stored_box(likelihood.models, in_store.options)
        return cls(likelihood, box, in_store.options["starts"])

    def with_defaults_from(self, in_store: Self) -> Self:
        """Return the same search, with the seed and all else that was left open as in a store."""
        likelihood = self.likelihood
        if not self.has_given_seed:
            likelihood = likelihood.with_seed(in_store.seed)
        return self._replace(likelihood=likelihood.with_defaults_from(in_store.likelihood))

    def differences(self, in_store: Self) -> Iterator[str]:
        """Yield each way in which it is not the search that a store holds."""
        for part, lines_of in (("bounds", Box.bound_lines), ("profile", Box.profile_lines)):
            if in_store.box.record[part] != self.box.record[part]:
                stored, asked = (", ".join(lines_of(s.box)) or "none" for s in (in_store, self))
                yield f"{part}: {stored} in the store, {asked} here"
        if in_store.starts != self.starts:
            yield f"starts: {in_store.starts} in the store, {self.starts} here"
        yield from self.likelihood.differences(in_store.likelihood)
