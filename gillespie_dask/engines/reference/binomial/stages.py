"""Binomial steps keep a gamma stay of whole shape in stages. `samplers/stages.py` explains them."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from gillespie_dask.distributions.samplers.quantiles import binomial_quantile
from gillespie_dask.distributions.samplers.stages import (
    MOST_STAGES,
    SHARES_SIZE,
    chance_of_tick,
    draw_share,
    fill_shares,
    next_leavers,
)
from gillespie_dask.distributions.samplers.urn import hypergeometric
from gillespie_dask.distributions.sampling import ScalarStream
from gillespie_dask.distributions.streams import mixed
from gillespie_dask.engines.reference.binomial.cohorts import Cohorts
from gillespie_dask.engines.reference.chance import Chance
from gillespie_dask.engines.reference.paths import LivePaths
from gillespie_dask.problem.prepare.problem import Stay
from gillespie_dask.problem.prepare.steps import may_have_stages
from gillespie_dask.problem.state.grid import StepGrid
from gillespie_dask.problem.state.pending_entries import NO_ASSIGNMENT
from gillespie_dask.typedefs import Floats, Ints

# Gives the uniform of one path for a stage.
Uniforms = Callable[[int], float]


@dataclass
class _Stages:
    """Those of one path whose stays in one species are kept in stages."""

    sizes: Floats = field(default_factory=lambda: np.zeros(MOST_STAGES + 1))
    chance: float = 0.0  # that one of them goes down a stage in a step

    @property
    def occupied(self) -> list[int]:
        """The stages that have anyone, from the lowest up."""
        return [stage for stage in range(1, MOST_STAGES + 1) if self.sizes[stage]]


class StagedCohorts(Cohorts):
    """Cohorts, and beside them the stages of each stay that may have some."""

    def __init__(self, paths: LivePaths, chance: Chance, grid: StepGrid) -> None:
        super().__init__(paths, chance, grid)
        problem = paths.problem
        self._staged = {  # by species
            species: stay
            for species, (stay, *others) in self.stays.items()
            if not others and may_have_stages(problem, problem.values[stay.duration])
        }
        self._stages: defaultdict[int, defaultdict[int, _Stages]]  # by row and cause
        self._stages = defaultdict(lambda: defaultdict(_Stages))

    def are_waiting(self) -> Ints:
        """Return for each path whether it has anyone in a cohort or a stage."""
        in_stages = [self._has_staged(column) for column in range(len(self._state.row))]
        are_waiting: Ints = super().are_waiting() | np.array(in_stages, bool)
        return are_waiting

    def is_waiting(self, column: int) -> bool:
        """Return True if a path has anything pending."""
        return super().is_waiting(column) or self._has_staged(column)

    def step_stages(self, column: int, cause: int, uniforms: Uniforms) -> int:
        """Take a cause's stages to the next point of the grid, and return how many leave."""
        stages = self._stages_of(column).get(cause)
        if stages is None:
            return 0
        sizes = stages.sizes
        for stage in stages.occupied:
            moving = binomial_quantile(sizes[stage], stages.chance, uniforms(stage))
            sizes[stage] -= moving
            sizes[stage - 1] += moving
        leaving = int(sizes[0])
        sizes[0] = 0.0
        return leaving

    def enter_stages(self, column: int, species: str, uniforms: Uniforms | None = None) -> None:
        """Put a species' newcomers in stages, if they can be. Else they are left for cohorts.

        The draws are made from `uniforms` within a step, and else from the path's stream.
        """
        stay = self._staged.get(species)
        if stay is None:
            return
        count = int(self._state.counts[self._paths.species[species], column])
        left = float(count - self._staying(column, [stay]))
        position = self._position(column)
        if left <= 0 or position != math.floor(position):
            return
        *shape_if_any, mean = self.chance.arguments(stay.duration, np.array([column]))
        shape = shape_if_any[0] if shape_if_any else 1.0
        chance = chance_of_tick(shape, mean, self._grid.dt)
        if not chance:
            return
        shares = np.zeros(SHARES_SIZE)
        fill_shares(shares, int(shape), mean, self._grid.dt)
        stages = self._stages_of(column)[stay.cause]
        with self._stream(column) as stream:
            if stages.chance != chance:  # those who are there keep the stays that they began
                self._turn_into_cohorts(column, stay.cause, stream)
                stages.chance = chance
            for stage in range(int(shape)):
                if uniforms:
                    taken = binomial_quantile(left, shares[stage], uniforms(stage + 1))
                else:
                    taken = draw_share(stream, left, shares[stage])
                stages.sizes[stage] += taken
                left -= taken
        stages.sizes[int(shape)] += left
        self._cohorts_of(column)[stay.cause] += Counter({position + 1: int(stages.sizes[0])})
        stages.sizes[0] = 0.0

    def match_stays(self, names: Iterable[str], columns: Ints) -> None:
        """Start or drop stays until these species have one for each individual."""
        for species in names:
            for column in columns:
                self.enter_stages(column, species)
            super().match_stays([species], columns)

    def drop_stays(
        self, column: int, stays: list[Stay], count: int, arriving: list[Stay] | None = None
    ) -> None:
        """End the stays of `count` random individuals: first in the stages, and then in cohorts."""
        stages = self._stages_of(column).get(stays[0].cause)
        if stages:
            others = self._staying(column, stays)
            with self._stream(column) as stream:
                for stage in stages.occupied:
                    size = int(stages.sizes[stage])
                    others -= size
                    taken = int(hypergeometric(stream, size, others, count)) if count else 0
                    stages.sizes[stage] -= taken
                    count -= taken
        super().drop_stays(column, stays, count, arriving)

    def save(self, columns: Ints) -> None:
        """Save what is pending. If anything but an engine may read it, stages become cohorts."""
        pending = self._paths.bank.pending
        if pending.kept and self._paths.times[-1] >= pending.private_until:
            for column in columns.tolist():
                for cause in self._stages_of(column):
                    words = self._state.draw_stream[:, column].copy()
                    words[:1] = mixed(words[:1] + np.uint64(cause))  # numbers of its own
                    self._turn_into_cohorts(column, cause, ScalarStream(*words.tolist()))
        super().save(columns)

    def _turn_into_cohorts(self, column: int, cause: int, stream: ScalarStream) -> None:
        """Draw the steps at which all in a cause's stages leave, which empties those."""
        stages = self._stages_of(column)[cause]
        depth = max(stages.occupied, default=0)
        step = float(math.floor(self._position(column)))
        while stages.sizes[1:].any():
            steps, due = next_leavers(stream, stages.sizes, depth, stages.chance)
            step += steps
            self._cohorts_of(column)[cause][step] += int(due)
        stages.sizes[0] = 0.0

    def _load(self, column: int, time: float, cause: int, assignment: int, value: float) -> None:
        """Take in a saved entry. That of a stage has its chance and its number in place of two."""
        if cause >= self._problem.first_event or assignment == NO_ASSIGNMENT:
            super()._load(column, time, cause, assignment, value)
            return
        stages = self._stages_of(column)[cause]
        stages.chance = time
        stages.sizes[assignment] = value + 1

    def _take_all(self, row: int) -> list[tuple[float, int, int, float]]:
        return super()._take_all(row) + [
            (stages.chance, cause, stage, stages.sizes[stage] - 1)
            for cause, stages in sorted(self._stages.pop(row, {}).items())
            for stage in stages.occupied
        ]

    def _staying(self, column: int, stays: list[Stay]) -> int:
        stages = self._stages_of(column).get(stays[0].cause)
        return super()._staying(column, stays) + (int(stages.sizes.sum()) if stages else 0)

    def _has_staged(self, column: int) -> bool:
        return any(stages.sizes.any() for stages in self._stages_of(column).values())

    def _stages_of(self, column: int) -> defaultdict[int, _Stages]:
        return self._stages[int(self._state.row[column])]
