"""Climbs a likelihood without noise that is a sum of many independent terms.

The outer products of the terms' slopes estimate the curvature (Berndt, Hall, Hall and Hausman,
1974). So one round of slopes gives a Newton step, where an optimiser that sees only the sum needs
dozens of rounds to learn a narrow ridge. Each step keeps within the bounds and a *radius*, and is
then made longer or shorter until it gains what it can.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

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
from gillespie_dask.inference.likelihoods.protocol import TERMS, Rows
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Floats, Ints

_LEAST_WORK_LIMIT = 2**18  # about a tenth of a second, which any row may take
# A start that explains nothing tries so many other positions at once, for so many rounds if some
# other start has found one, and else for more.
_TRIED_AT_ONCE = 24
_ATTEMPTS = 3
_MOST_ATTEMPTS = 12
_DIFFERENCE = 1e-6  # of the range, for a slope
_FIRST_RADIUS = 0.1  # of the range, as are the next two
_LARGEST_RADIUS = 0.2
_LEAST_RADIUS = 1e-7
_LONGEST_STRETCH = 16.0  # of a step
_LEAST_GAIN = 1e-4  # of a step that is worth another
_MOST_STEPS = 200
# A term that lies further than this below the highest has a slope that overstates its curvature.
_DEPTH_OF_OUTLIERS = 4.0
_STEPS_TO_JUDGE_BY = 3
_HOPELESS = 20  # a gap of this many times the gain of those steps


@dataclass
class NewtonClimb(PointClimb):
    """A start with the parabola about its position, and the step that it is trying."""

    terms: Floats = field(default_factory=empty_array)  # of the likelihood, at its position
    slopes: Floats = field(default_factory=empty_array)  # along the free numbers
    curvature: Floats = field(default_factory=empty_array)
    radius: float = _FIRST_RADIUS
    origin: Floats = field(default_factory=empty_array)  # of the step
    origin_height: float = 0.0
    step: Floats = field(default_factory=empty_array)
    stretch: float = 0.0  # the multiple of the step that is asked for, or 0 if the slopes are


class ByTerms(NamedTuple):
    """Climbs by the terms of a likelihood. The methods are described in `Climber`."""

    spec: MaximumSpec
    counts: Floats  # how many times each term counts

    def begin(self, number: int, positions: Floats, work_limit: int) -> Race[NewtonClimb]:
        climbs = [NewtonClimb.at(position) for position in positions]
        for climb in climbs:
            climb.asked = climb.position[None]
        highest_limit = self.spec.likelihood.work.highest_limit
        return Race(number, climbs, min(max(work_limit, _LEAST_WORK_LIMIT), highest_limit))

    def restore(self, saved: bytes) -> Race[NewtonClimb]:
        return Race.from_bytes(saved, NewtonClimb)

    def ask(self, race: Race[NewtonClimb]) -> Rows:
        return self.spec.asked_rows(race)

    def tell(self, race: Race[NewtonClimb], results: Arrays) -> None:
        scales = self.spec.scales_of(race.number)
        free = np.flatnonzero(scales.low < scales.high)
        for climb, its_results in answers(race, results):
            if climb.height == -np.inf:
                _take_first_position(climb, its_results, free)
            elif climb.stretch:
                _take_step(climb, its_results, free)
            else:
                self._take_slopes(climb, its_results, free)
        race.steps += 1

        best = max(climb.height for climb in race.climbs)
        if len(race.running) and (best > -np.inf or race.steps > 1):
            heights = np.array([race.climbs[start].height for start in race.running])
            if heights.max() == best:  # and else the limit has served the best already
                race.allow_for_work(heights, self.spec.likelihood.work.highest_limit)
        for start in race.running.tolist():
            climb = race.climbs[start]
            if climb.height == -np.inf:
                self._try_elsewhere(race, start, is_any_found=best > -np.inf)
            elif best - climb.height > 1 + _HOPELESS * climb.gain_of_last(_STEPS_TO_JUDGE_BY):
                climb.outcome = GIVEN_UP
        if not len(race.running):
            for climb in race.climbs:
                climb.terms = np.zeros(0)  # which a finished state need not keep
            race.enter(SCORING)

    def _try_elsewhere(self, race: Race[NewtonClimb], start: int, *, is_any_found: bool) -> None:
        """Ask for other first positions, and for fewer of them the more work each may take."""
        climb = race.climbs[start]
        if race.steps > (_ATTEMPTS if is_any_found else _MOST_ATTEMPTS):
            climb.outcome = GIVEN_UP
            return
        count = max(int(_TRIED_AT_ONCE * min(2 * _LEAST_WORK_LIMIT / race.work_limit, 1)), 1)
        first = race.steps * _TRIED_AT_ONCE
        spreads = (self.spec.spread_positions(race.number, first + n) for n in range(count))
        climb.asked = np.array([positions[start] for positions in spreads])

    def _take_slopes(self, climb: NewtonClimb, results: Arrays, free: Ints) -> None:
        """Work out the slopes and the curvature, from the terms at neighbouring positions."""
        offsets = (climb.asked - climb.position)[np.arange(len(free)), free]
        by_term = (results[TERMS] - climb.terms) / offsets[:, None]
        by_term[~np.isfinite(by_term)] = 0  # it stays put along a neighbour that has no height
        climb.is_abandoned = bool(results["dropped"].any())
        depths = np.maximum((climb.terms.max() - climb.terms) / _DEPTH_OF_OUTLIERS, 1)
        climb.curvature = np.einsum("it,jt->ij", by_term * self.counts / depths, by_term)
        # A difference on one side has the slope of halfway along it.
        halfway = (by_term * self.counts).sum(axis=1)
        climb.slopes = halfway + offsets * climb.curvature.diagonal() / 2
        _plan_step(climb, free)


def _take_first_position(climb: NewtonClimb, results: Arrays, free: Ints) -> None:
    best = int(results["log_likelihood"].argmax())
    climb.is_abandoned = bool(results["dropped"].any())
    if results["log_likelihood"][best] > -np.inf:
        climb.position = climb.asked[best]
        climb.course = climb.position[None]
        climb.heights = results["log_likelihood"][[best]]
        _note_position(climb, results, best)
        _ask_for_slopes(climb, free)


def _note_position(climb: NewtonClimb, results: Arrays, row: int) -> None:
    climb.terms = results[TERMS][row].copy()
    climb.work = float(results["work"][row])


def _ask_for_slopes(climb: NewtonClimb, free: Ints) -> None:
    climb.stretch = 0.0
    inwards = np.where(climb.position < 0.5, _DIFFERENCE, -_DIFFERENCE)
    climb.asked = climb.position + np.diag(inwards)[free]
    if not len(free):
        climb.outcome = FINISHED


def _plan_step(climb: NewtonClimb, free: Ints) -> None:
    """Ask for the top of the parabola within the bounds and the radius, or finish the start."""
    from scipy.optimize import lsq_linear

    # The top solves a problem of least squares. A little more curvature makes it the only one.
    curvatures, directions = np.linalg.eigh(climb.curvature)
    roots = np.sqrt(curvatures.clip(0) + 1e-14 * curvatures.max(initial=0) + 1e-12)
    position = climb.position[free]
    bounds = np.maximum(-position, -climb.radius), np.minimum(1 - position, climb.radius)
    wanted = directions.T @ climb.slopes / roots
    step = lsq_linear(roots[:, None] * directions.T, wanted, bounds, method="bvls").x
    if climb.slopes @ step < _LEAST_GAIN or climb.radius < _LEAST_RADIUS:
        _finish(climb)
        return
    climb.step = np.zeros(len(climb.position))
    climb.step[free] = step
    climb.origin = climb.position
    climb.origin_height = climb.height
    _ask_along_step(climb, 1.0)


def _finish(climb: NewtonClimb) -> None:
    """End a start, which is not known to be at a top if the limit on work hid one of its slopes."""
    climb.outcome = UNSETTLED if climb.is_abandoned else FINISHED


def _ask_along_step(climb: NewtonClimb, stretch: float) -> None:
    climb.stretch = stretch
    climb.asked = (climb.origin + stretch * climb.step).clip(0, 1)[None]


def _take_step(climb: NewtonClimb, results: Arrays, free: Ints) -> None:
    """Take the height at the end of a step, and try another length or go on from the best."""
    height = float(results["log_likelihood"][0])
    length = float(np.abs(climb.step).max())
    has_moved = climb.height > climb.origin_height
    is_higher = height > climb.height
    if not (is_higher or has_moved):
        climb.radius = length / 3
        _plan_step(climb, free)
        return
    if is_higher:
        if has_moved:  # one step makes one entry in the course
            climb.course = climb.course[:-1]
            climb.heights = climb.heights[:-1]
        climb.step_to(climb.asked[0], height)
        _note_position(climb, results, 0)
    # At the top of a parabola the gain is half of what the slope alone would give.
    share = (height - climb.origin_height) / (climb.stretch * climb.slopes @ climb.step[free])
    if climb.stretch == 1:
        is_good = share > 0.3
        climb.radius = min(2 * climb.radius, _LARGEST_RADIUS) if is_good else length / 2
    if is_higher and share > 0.67 and climb.stretch < _LONGEST_STRETCH:
        _ask_along_step(climb, 2 * climb.stretch)
    elif len(climb.heights) > _MOST_STEPS:
        climb.outcome = UNSETTLED
    elif climb.gain_of_last(2) < _LEAST_GAIN:
        _finish(climb)
    else:
        _ask_for_slopes(climb, free)
