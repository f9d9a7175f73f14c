"""Climbs a likelihood that has no noise, with SciPy's optimisers.

SciPy calls the function that it optimises, while an estimator is asked for rows. So each run of an
optimiser, a *leg*, is a `Dialogue` that waits between the rounds. A start keeps all that its leg
has been told, and after a stop tells it again, so that no state of SciPy's need be saved. It takes
new legs from its best position for as long as they gain anything.
"""

import math
import threading
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from gillespie_dask.inference.estimators.maxima.climbers.dialogue import Ask, Dialogue
from gillespie_dask.inference.estimators.maxima.race import (
    FINISHED,
    GIVEN_UP,
    SCORING,
    UNSETTLED,
    PointClimb,
    Race,
    answers,
    empty_array,
)
from gillespie_dask.inference.estimators.maxima.spec import MaximumSpec
from gillespie_dask.inference.likelihoods.protocol import Rows
from gillespie_dask.problem.state.walks import Scales
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Floats

_FIRST_STEP = 0.1  # of the range
_DIFFERENCE = 1e-6  # of the range, each way, for a slope
_LEAST_GAIN = 1e-5  # of a leg that is worth another
_MOST_LEGS = 20
_ROUNDS_IN_A_LEG = 200
# A start that explains nothing tries twice as many new positions in each round, for so many rounds,
# or for fewer if another start has found its way.
_MOST_ATTEMPTS = 10
_MOST_ATTEMPTS_BESIDE_OTHERS = 5
_STEPS_TO_JUDGE_BY = 20
_HOPELESS = 50  # a gap of this many times the gain of those steps
_MOST_THREADS = 500  # beyond which a leg does not wait, and is told everything in each round


@dataclass
class LegClimb(PointClimb):
    """A start with all that its present leg has been told."""

    legs: int = 0  # that it has finished
    known_positions: Floats = field(default_factory=empty_array)
    known_heights: Floats = field(default_factory=empty_array)

    def __post_init__(self) -> None:
        self.leg: Dialogue | None = None  # which is not saved, since what is known brings it back


class Optimiser(NamedTuple):
    """Climbs a likelihood without noise. The methods are described in `Climber`."""

    spec: MaximumSpec

    def begin(self, number: int, positions: Floats, work_limit: int) -> Race[LegClimb]:
        climbs = [LegClimb.at(position) for position in positions]
        for climb in climbs:
            climb.asked = climb.position[None]
            _forget_leg(climb)
        return Race(number, climbs, work_limit)

    def restore(self, saved: bytes) -> Race[LegClimb]:
        return Race.from_bytes(saved, LegClimb)

    def ask(self, race: Race[LegClimb]) -> Rows:
        return self.spec.asked_rows(race)

    def tell(self, race: Race[LegClimb], results: Arrays) -> None:
        for climb, its_results in answers(race, results):
            _take(climb, its_results)
        heights = np.array([race.climbs[start].height for start in race.running])
        race.allow_for_work(heights, self.spec.likelihood.work.highest_limit)
        race.steps += 1

        scales = self.spec.scales_of(race.number)
        best = max(climb.height for climb in race.climbs)
        attempts = _MOST_ATTEMPTS if best == -np.inf else _MOST_ATTEMPTS_BESIDE_OTHERS
        for start in race.running.tolist():
            climb = race.climbs[start]
            if climb.height == -np.inf and race.steps < attempts:
                climb.asked = self._new_positions(race, start)
            elif climb.height == -np.inf:
                climb.outcome = GIVEN_UP
            elif best - climb.height > 1 + _HOPELESS * climb.gain_of_last(_STEPS_TO_JUDGE_BY):
                climb.outcome = GIVEN_UP
                climb.leg = None
            else:
                _plan(climb, scales)
        if not len(race.running):
            race.enter(SCORING)

    def _new_positions(self, race: Race[LegClimb], start: int) -> Floats:
        """Return the positions that a start tries next, if none so far has explained the data."""
        attempts = range(2**race.steps - 1, 2 ** (race.steps + 1) - 1)
        return np.array([self.spec.spread_positions(race.number, n)[start] for n in attempts])


def _forget_leg(climb: LegClimb) -> None:
    """Begin a leg, which knows nothing but its first position once that has a height."""
    climb.leg = None
    is_known = climb.height > -np.inf
    climb.known_positions = climb.position[None][: int(is_known)]
    climb.known_heights = climb.heights[-1:][: int(is_known)]


def _take(climb: LegClimb, results: Arrays) -> None:
    """Note the heights of the positions that were asked for. The first is the one to be tried.

    A start that has explained nothing so far takes the best of them, and really starts there.
    """
    heights = results["log_likelihood"]
    is_lost = climb.height == -np.inf
    tried = int(heights.argmax()) if is_lost else 0
    climb.is_abandoned = bool(heights[tried] == -np.inf and np.any(results.get("dropped", 0)))
    if heights[tried] > climb.height:
        climb.work = float(np.max(results.get("work", 0)))
        if is_lost:
            climb.position = climb.asked[tried]
            climb.course = climb.asked[[tried]]
            climb.heights = heights[[tried]]
            _forget_leg(climb)
            return
        climb.step_to(climb.asked[0], heights[0])
    if len(climb.known_heights):
        climb.known_positions = np.vstack([climb.known_positions, climb.asked])
        climb.known_heights = np.append(climb.known_heights, heights)
    if climb.leg:
        climb.leg.answer(heights)


def _plan(climb: LegClimb, scales: Scales) -> None:
    """Find the positions that a start wants next, or finish it."""
    while True:
        leg = climb.leg or _leg_so_far(climb, scales)
        if leg.question is not None:
            climb.asked = leg.question
            climb.leg = leg if threading.active_count() <= _MOST_THREADS else None
            return
        gain = climb.height - climb.known_heights[0]
        climb.legs += 1
        _forget_leg(climb)
        if gain < _LEAST_GAIN or climb.legs == _MOST_LEGS:
            climb.outcome = FINISHED if gain < _LEAST_GAIN else UNSETTLED
            return


def _leg_so_far(climb: LegClimb, scales: Scales) -> Dialogue:
    """Begin a start's leg, and answer it from what the start knows."""
    leg = Dialogue(partial(_run_leg, climb.known_positions[0], climb.known_heights[0], scales))
    answered = 1
    while leg.question is not None:
        rows = slice(answered, answered + len(leg.question))
        known = climb.known_positions[rows]
        # Another version of SciPy may take another way, and is then told of that one.
        if known.shape != leg.question.shape or not np.allclose(known, leg.question, 0, 1e-12):
            climb.known_positions = climb.known_positions[:answered]
            climb.known_heights = climb.known_heights[:answered]
            break
        leg.answer(climb.known_heights[rows])
        answered = rows.stop
    return leg


def _run_leg(first: Floats, height: float, scales: Scales, ask: Ask) -> None:
    _Leg(first, height, scales, ask).run()


class _Leg:
    """One run of an optimiser over the free numbers, from a `first` position of known `height`."""

    def __init__(self, first: Floats, height: float, scales: Scales, heights_at: Ask) -> None:
        self._first = first
        self._height = float(height)
        self._scales = scales
        self._heights_at = heights_at
        self._free = np.flatnonzero(scales.low < scales.high)

    def run(self) -> None:
        """Run to the end of the leg."""
        if self._scales.is_count[self._free].any():
            self._by_simplex()
        elif len(self._free):
            self._by_slopes()

    def _losses(self, free: Floats) -> Floats:
        """Return how far below the leg's first height these positions of the free numbers lie."""
        positions = np.tile(self._first, (len(free), 1))
        positions[:, self._free] = free.clip(0, 1)
        return self._height - self._heights_at(positions)

    def _loss_and_slopes(self, free: Floats) -> tuple[float, Floats]:
        """Return the loss with its slopes, by differences that keep within the bounds."""
        steps = _DIFFERENCE * np.eye(len(free))
        above = (free + steps).clip(0, 1)
        below = (free - steps).clip(0, 1)
        losses = self._losses(np.vstack([free, above, below]))
        if losses[0] == np.inf:  # a finite loss lets the optimiser step back
            return 1.0 + abs(self._height), np.zeros(len(free))
        at_above, at_below = np.where(losses == np.inf, losses[0], losses)[1:].reshape(2, -1)
        return float(losses[0]), (at_above - at_below) / np.diag(above - below)

    def _by_slopes(self) -> None:
        from scipy.optimize import minimize

        first = self._first[self._free]
        at_first = self._loss_and_slopes(first)
        # L-BFGS-B first steps by the slope, which in these units is not too far.
        slope = max(math.hypot(*at_first[1]), 1e-9)
        unit = 2.0 ** np.round(np.log2(slope / _FIRST_STEP) / 2)

        def loss(scaled: Floats) -> tuple[float, Floats]:
            is_first = np.array_equal(scaled, unit * first)
            value, slopes = at_first if is_first else self._loss_and_slopes(scaled / unit)
            return value, slopes / unit

        options = {"maxfun": _ROUNDS_IN_A_LEG, "ftol": 1e-9, "gtol": 0, "maxcor": 30}
        bounds = [(0, unit)] * len(first)
        minimize(loss, unit * first, method="L-BFGS-B", jac=True, bounds=bounds, options=options)

    def _by_simplex(self) -> None:
        """Take the way of Nelder and Mead, since a count has no slope."""
        from scipy.optimize import minimize

        first = self._first[self._free]
        scales = self._scales.of(self._free)
        one_count = np.where(scales.is_count, 1 / (scales.high - scales.low + 1), 0)
        steps = np.maximum(_FIRST_STEP, one_count) * np.where(first < 0.5, 1, -1)
        options = {
            "initial_simplex": np.vstack([first, first + np.diag(steps)]),
            "maxfev": _ROUNDS_IN_A_LEG,
            "fatol": _LEAST_GAIN / 10,
            "xatol": 1,  # a count's position never settles
            "adaptive": True,
        }

        def loss(free: Floats) -> float:
            return min(float(self._losses(free[None])[0]), 1e300)

        minimize(loss, first, method="Nelder-Mead", bounds=[(0, 1)] * len(first), options=options)
