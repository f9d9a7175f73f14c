"""Iterated filtering, which chooses its own steps, cooling and swarms.

Each round takes the swarm of every running start through the data once, by IF2 (Ionides, Nguyen,
Atchade, Stoev and King, PNAS 112:719, 2015). A start's estimate is its swarm's mean over a pass.

Let the data alone leave a number the variance `width`, and let its swarm have the variance
`heat * width`. A pass then takes from that variance the share `heat` by selection and the share
`drift` by chance, and the walk has to put both back. Since the drift is measured, each pass also
tells the width. A hot swarm moves fast, but sees a smoothed likelihood; a cold one sees the true
maximum, but is carried off by drift. So a race climbs while hot, cools as far as its drift allows,
and then settles, which is to average some passes. A hot swarm may have gone far along a ridge, so a
race that is still on its way back settles again.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gillespie_dask.inference.estimators.maxima.race import (
    CLIMBING,
    COOLING,
    FINISHED,
    GIVEN_UP,
    SCORING,
    SETTLING,
    UNSETTLED,
    Climb,
    Race,
    empty_array,
)
from gillespie_dask.inference.estimators.maxima.spec import MaximumSpec
from gillespie_dask.inference.likelihoods.swarms import Passed, Swarm, Swarms
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Floats

_FIRST_HEAT = 16.0
_LEAST_HEAT = 0.15
_MOST_LAST_HEAT = 4.0
_COOLING = 0.75  # of the heat, from one pass to the next

_FIRST_WIDTH = 0.005
_WIDEST = 1 / 12  # the variance of the whole range
_NARROWEST = 1e-24
_MOST_WALK = 0.25**2  # the variance of a pass's walk, while hot

_FIRST_SWARM = 300
_LEAST_LAST_SWARM = 1000
_MOST_SWARM = 4000  # or the likelihood's own effort, if that is more
_SWARM_GROWTH = 1.5  # at most, from one pass to the next
_MOST_WORK_IN_VAIN = 2**26  # of a swarm that may well be abandoned again

_CLIMBING_PASSES = (5, 30)  # the least and the most
_SETTLING_PASSES = (5, 16)
_MOST_SETTLINGS = 5
_LEAST_FINALISTS = 3
_LEAST_SETBACK = 5.0  # of the log-likelihood, beside its noise
_MOST_SETBACKS = 4


@dataclass
class SwarmClimb(Climb):
    """A start with its swarm, and with what its passes have shown of each number."""

    members: Floats = field(default_factory=empty_array)  # (member, number)
    widths: Floats = field(default_factory=empty_array)  # variances that the data alone leave
    drifts: Floats = field(default_factory=empty_array)
    step_counts: Floats = field(default_factory=empty_array)  # see `Passed`
    setbacks: int = 0  # how many passes in a row have been undone


@dataclass
class SwarmRace(Race[SwarmClimb]):
    """A race whose swarms all have one heat and one size."""

    heat: float = _FIRST_HEAT
    swarm_size: int = _FIRST_SWARM


class IteratedFiltering(NamedTuple):
    """Climbs a noisy likelihood. The methods are described in `Climber`."""

    spec: MaximumSpec

    def begin(self, number: int, positions: Floats, work_limit: int) -> SwarmRace:
        climbs = [SwarmClimb.at(position) for position in positions]
        for climb in climbs:
            climb.members = climb.position[None]
            climb.widths = np.full(len(climb.position), _FIRST_WIDTH)
            climb.drifts = np.zeros(len(climb.position))
            climb.step_counts = np.zeros(len(climb.position))
        return SwarmRace(number, climbs, work_limit)

    def restore(self, saved: bytes) -> SwarmRace:
        return SwarmRace.from_bytes(saved, SwarmClimb)

    def ask(self, race: SwarmRace) -> Swarms:
        return Swarms(tuple(self._swarm(race, start) for start in race.running.tolist()))

    def _swarm(self, race: SwarmRace, start: int) -> Swarm:
        """Return a start's swarm at the race's size and heat."""
        climb = race.climbs[start]
        size = race.swarm_size
        if climb.is_abandoned:
            size = min(size, max(4, _MOST_WORK_IN_VAIN // race.work_limit))
        members = climb.members[np.arange(size) * len(climb.members) // size]

        heats = np.maximum(race.heat, _last_heats(climb.drifts))
        wanted = heats * climb.widths
        walk = wanted * (heats + climb.drifts)
        # A walk of one step need only put back what was lost, which is never more than all.
        walk = np.where(climb.step_counts == 1, walk / (1 + heats + climb.drifts), walk)
        if race.phase == CLIMBING and race.steps:  # a number that is on its way keeps its stride
            walk += (climb.course[-1] - climb.course[-2]) ** 2
        if _is_lost(climb):
            walk[:] = _MOST_WALK
        else:
            # Selection alone would take many passes to narrow a cold swarm.
            centre = members.mean(axis=0)
            excess = members.var(axis=0) / (wanted * (1 + heats))
            members = centre + (members - centre) / np.sqrt(np.maximum(excess, 1))

        scales = self.spec.scales_of(race.number)
        is_free = scales.low < scales.high
        walk = np.minimum(walk, _MOST_WALK * np.sqrt(heats / _FIRST_HEAT)) * is_free
        point, starts = self.spec.starts_of(race.number)
        pass_id = self.spec.pass_id(point, starts[start], race.round)
        return Swarm(self.spec.box.sizes, scales, members, walk, pass_id, race.work_limit)

    def tell(self, race: SwarmRace, results: Arrays) -> None:
        for row, start in enumerate(race.running.tolist()):
            passed = Passed(**{name: results[name][row] for name in Passed._fields})
            self._take(race, start, passed)
        race.steps += 1
        is_hindered = race.allow_for_work(
            results["log_likelihood"], self.spec.likelihood.work.highest_limit
        )
        if race.steps + 1 >= _CLIMBING_PASSES[0] or race.phase != CLIMBING:
            _give_up_on_laggards(race, is_hindered)
        if race.phase == CLIMBING:
            self._climb_on(race, is_hindered)
        elif race.phase == COOLING:
            self._cool(race)
        elif race.steps % _settling_passes(race) == 0:
            is_travelling = _is_travelling(race)
            if not is_travelling or race.steps == _MOST_SETTLINGS * _settling_passes(race):
                _finish(race, is_travelling)

    def _take(self, race: SwarmRace, start: int, passed: Passed) -> None:
        """Update a start with the result of its pass."""
        climb = race.climbs[start]
        swarm = self._swarm(race, start)
        has_failed = passed.log_likelihood == -np.inf
        # A small swarm may lose its way by chance. Such a pass is undone, unless that keeps on.
        allowed_fall = (_LEAST_SETBACK + 3 * np.sqrt(climb.drifts.max())) * 2**climb.setbacks
        is_setback = passed.log_likelihood < climb.heights[-1] - allowed_fall
        if is_setback and climb.setbacks < _MOST_SETBACKS:
            climb.setbacks += 1
            climb.step_to(climb.position, climb.heights[-1])
            return
        climb.setbacks = 0
        if not has_failed:
            trust = 1.0 if race.phase == CLIMBING else 0.6
            widths = np.where(
                passed.step_counts == 1,
                climb.widths * _excess_of_movement(swarm, passed, climb.widths),
                climb.widths / _excess_of_selection(swarm, passed, climb.widths) ** trust,
            )
            climb.widths = widths.clip(_NARROWEST, _WIDEST)
            climb.drifts = passed.drifts
        climb.step_counts = passed.step_counts
        climb.members = passed.positions
        climb.spreads = np.sqrt(passed.variances + passed.scatters)
        climb.work = float(passed.work)
        climb.is_abandoned = bool(has_failed and passed.dropped)
        climb.step_to(passed.means, passed.log_likelihood)
        if race.phase == CLIMBING and _is_lost(climb):
            # Nothing may explain the data near here, so half of the swarm looks elsewhere.
            spread = self.spec.spread_positions(race.number, race.round * len(race.climbs) + start)
            climb.members = climb.members.copy()
            climb.members[::2] = np.resize(spread, climb.members[::2].shape)

    def _climb_on(self, race: SwarmRace, is_hindered: bool) -> None:
        """Begin to cool once no start gains more than its noise."""
        least, most = _CLIMBING_PASSES
        climbs = [race.climbs[start] for start in race.running]
        is_lost = all(climb.heights[-1] == -np.inf for climb in climbs)
        if is_lost:
            self._grow_swarms(race, _SWARM_GROWTH)
        is_rising = any(_gain(climb) > 2 + 3 * _noise(race) for climb in climbs)
        if race.steps >= most and is_lost:
            _finish(race)
        elif race.steps >= most or not (race.steps < least or is_lost or is_rising or is_hindered):
            race.enter(COOLING)
            self._cool(race)

    def _cool(self, race: SwarmRace) -> None:
        """Lower the heat and enlarge the swarms, or begin to settle if that is enough."""
        drifts = _typical_drifts(race)
        last_heat = float(_last_heats(drifts).min())
        race.heat = max(_COOLING * race.heat, last_heat)
        wanted = race.swarm_size * drifts.max() / (2 * race.heat)
        wanted = max(wanted, _LEAST_LAST_SWARM * min(1, (last_heat / race.heat) ** 0.5))
        self._grow_swarms(race, min(wanted / race.swarm_size, _SWARM_GROWTH))
        if race.heat == last_heat:
            self._grow_swarms(race, _LEAST_LAST_SWARM / race.swarm_size)
            finalists = max(_LEAST_FINALISTS, math.ceil(len(race.climbs) / 3))
            ranked = sorted(race.running, key=lambda start: -_level(race.climbs[start], 3))
            for start in ranked[finalists:]:
                climb = race.climbs[start]
                climb.position = climb.course[-3:].mean(axis=0)
                climb.outcome = GIVEN_UP
            race.enter(SETTLING)

    def _grow_swarms(self, race: SwarmRace, factor: float) -> None:
        most = max(_MOST_SWARM, self.spec.likelihood.effort)
        size = min(math.ceil(race.swarm_size * max(factor, 1)), most)
        for start in race.running:
            race.climbs[start].drifts = race.climbs[start].drifts * race.swarm_size / size
        race.swarm_size = size


def _excess_of_selection(swarm: Swarm, passed: Passed, widths: Floats) -> Floats:
    """Return by what factor a pass took more of each variance than these widths would have it.

    Where drift hides the selection, the factor is near 1.
    """
    variances = np.maximum(passed.variances, _NARROWEST)
    lost = swarm.variances + swarm.positions.var(axis=0) - passed.positions.var(axis=0)
    noise = 2 * np.sqrt(passed.drifts) + 0.01
    factors: Floats = (lost / variances + noise) / (variances / widths + passed.drifts + noise)
    return factors.clip(1 / 3, 10)


def _excess_of_movement(swarm: Swarm, passed: Passed, widths: Floats) -> Floats:
    """Return a factor for the widths of numbers that took one step, from how far they ended up.

    Drift may leave such a number no variance, but does not change its mean squared move. That is
    known only roughly from one pass, so the factor goes part of the way.
    """
    before = swarm.positions.var(axis=0) + swarm.variances
    moves = np.square(passed.positions - swarm.positions.mean(axis=0)).mean(axis=0)
    expected = np.maximum(before * widths / (before + widths), _NARROWEST)
    factors: Floats = 0.5 + 0.5 * (moves / expected).clip(max=5)
    return factors


def _is_lost(climb: SwarmClimb) -> bool:
    """Return True if neither of a start's last two passes could explain the data."""
    return bool(climb.heights[-1] == -np.inf and not (climb.heights[-2:] > -np.inf).any())


def _last_heats(drifts: Floats) -> Floats:
    """Return the heats at which the error from smoothing is about that from drift."""
    return (0.8 * np.sqrt(drifts)).clip(_LEAST_HEAT, _MOST_LAST_HEAT)


def _typical_drifts(race: SwarmRace) -> Floats:
    return np.median([race.climbs[start].drifts for start in race.running], axis=0)


def _noise(race: SwarmRace) -> float:
    """Return about the deviation of a pass's log-likelihood, whose variance goes with the drift."""
    return math.sqrt(_typical_drifts(race).max())


def _level(climb: SwarmClimb, passes: int = 2) -> float:
    """Return the mean height of a start's last passes, of those that explained the data."""
    heights = climb.heights[1:][-passes:]
    heights = heights[np.isfinite(heights)]
    return float(heights.mean()) if len(heights) else -np.inf


def _gain(climb: SwarmClimb) -> float:
    """Return how far a start's last two passes have risen above all its earlier ones."""
    latest = climb.heights[1:][-2:].max()
    earlier = climb.heights[1:-2].max(initial=-np.inf)
    return float(latest - earlier) if latest > earlier else 0.0


def _give_up_on_laggards(race: SwarmRace, is_hindered: bool) -> None:
    """Give up on each start that would not soon catch up with the best, at its present pace."""
    if is_hindered:  # the limit on work may be all that holds a start back
        return
    climbs = [race.climbs[start] for start in race.running]
    best = max(map(_level, climbs))
    # The walk itself costs about half the heat for each number, and differs between the starts.
    margin = 3 + 3 * _noise(race) + race.heat * math.sqrt(len(climbs[0].position)) / 2
    for climb in climbs:
        if climb.heights[1:][-2:].max() + 2 * _gain(climb) < best - margin:
            climb.outcome = GIVEN_UP


def _settling_passes(race: SwarmRace) -> int:
    """Return enough passes for a swarm to forget where it was, a few times over."""
    return int(np.clip(3 / race.heat, *_SETTLING_PASSES))


def _is_travelling(race: SwarmRace) -> bool:
    """Return True if the starts have kept to one direction while they settled.

    That shows a slow climb long before the noisy heights do. A number's squared distance is on
    average the sum of its squared strides if it wanders freely, and less about a maximum.
    """
    passes = _settling_passes(race)
    courses = [race.climbs[start].course[-passes - 1 :] for start in race.running]
    strides = np.diff(courses, axis=1)  # (start, pass, number)
    squares = np.square(strides).sum(axis=1)
    moves = squares > _NARROWEST
    straightness = np.square(strides.sum(axis=1))[moves] / squares[moves]
    return bool(straightness.sum() > 2 * len(straightness))


def _finish(race: SwarmRace, is_travelling: bool = False) -> None:
    """Give each running start the mean of the estimates that it has settled with."""
    passes = _settling_passes(race) if race.phase == SETTLING else 1
    if passes > _SETTLING_PASSES[0]:
        passes -= passes // 4  # the first still remember the heat
    noise = _noise(race)
    for start in race.running:
        climb = race.climbs[start]
        climb.position = climb.course[-passes:].mean(axis=0)
        is_rising = is_travelling or _gain(climb) > 3 + 4 * noise
        climb.outcome = UNSETTLED if is_rising else FINISHED
    for climb in race.climbs:
        climb.members = np.zeros(0)  # which a finished state need not keep
    race.enter(SCORING)
