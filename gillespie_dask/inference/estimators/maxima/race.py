"""`Race`: the state of one search, in which several starts climb towards a maximum together.

The starts of a race share its rounds. So whether one is given up depends only on the race, and is
the same on any workers and after any stop.
"""

import io
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from gillespie_dask.inference.estimators.fits.work import HEADROOM
from gillespie_dask.inference.estimators.maxima.dialogue import Dialogue
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Floats, Ints

# A race's phases. Only iterated filtering cools and settles.
CLIMBING, COOLING, SETTLING, SCORING, DONE = range(5)
# What has become of a start, and what results call that.
RUNNING, FINISHED, GIVEN_UP, UNSETTLED = range(4)
OUTCOMES = ("running", "finished", "given up", "unsettled")

FIRST_WORK_LIMIT = 4096
_RISE_IF_ALL_FAIL = 8


def _nothing() -> Floats:
    return np.zeros(0)


@dataclass
class Climb:
    """How far one start has got. Positions lie from 0 to 1, as in problem/state/walks.py."""

    position: Floats  # its estimate so far
    course: Floats  # (step, number): its first position, and its estimate after each step
    heights: Floats  # the log-likelihood along its course; NaN where none was computed
    spreads: Floats  # by how much each number wanders about its estimate
    outcome: int = RUNNING
    scores: Floats = field(default_factory=_nothing)  # the fresh log-likelihoods at its estimate
    is_abandoned: bool = False  # whether its last round failed for the limit on work
    work: float = 0.0  # that its last round needed
    # These are for iterated filtering.
    members: Floats = field(default_factory=_nothing)  # (member, number)
    widths: Floats = field(default_factory=_nothing)  # the variances that the data alone leave
    drifts: Floats = field(default_factory=_nothing)
    step_counts: Floats = field(default_factory=_nothing)  # see `Passed`
    setbacks: int = 0  # how many passes in a row have been undone
    # These are for the optimiser.
    legs: int = 0
    asked: Floats = field(default_factory=_nothing)  # the positions of its next round
    known_positions: Floats = field(default_factory=_nothing)  # all those of its present leg
    known_heights: Floats = field(default_factory=_nothing)
    leg: Dialogue | None = None  # which is not saved, since those two can bring it back
    # These are for climbing by terms, which also uses `asked`.
    terms: Floats = field(default_factory=_nothing)  # at its position
    slopes: Floats = field(default_factory=_nothing)  # along the free numbers, as is the next
    curvature: Floats = field(default_factory=_nothing)
    radius: float = 0.0
    step: Floats = field(default_factory=_nothing)  # that is being tried, from the origin
    stretch: float = 0.0  # the multiple of it that is asked for, or 0 if the slopes are
    origin: Floats = field(default_factory=_nothing)
    origin_height: float = 0.0

    @classmethod
    def at(cls, position: Floats) -> Self:
        """Return a start that has taken no step."""
        return cls(position, position[None], np.array([np.nan]), np.zeros(len(position)))

    @property
    def height(self) -> float:
        """The log-likelihood at its estimate, or minus infinity if none was computed."""
        return -np.inf if np.isnan(self.heights[-1]) else float(self.heights[-1])

    def gain_of_last(self, steps: int) -> float:
        """Return how much its last steps have gained, or infinity if it has not taken so many."""
        if len(self.heights) <= steps:
            return np.inf
        return float(self.heights[-1] - self.heights[-1 - steps])

    def step_to(self, position: Floats, height: float) -> None:
        """Take a new estimate, and add it to the course."""
        self.position = position
        self.course = np.vstack([self.course, position])
        self.heights = np.append(self.heights, height)


_SAVED = [each.name for each in fields(Climb) if each.name != "leg"]


@dataclass
class Race:
    """The starts at one point of a profile, or all the starts if there is no profile."""

    number: int  # of the point
    climbs: list[Climb]
    work_limit: int
    round: int = 0
    phase: int = CLIMBING
    steps: int = 0  # the rounds of this phase
    first_heights: Floats = field(default_factory=_nothing)  # by which it can be checked
    # These are for iterated filtering.
    heat: float = 0.0
    swarm_size: int = 0

    @property
    def running(self) -> Ints:
        """The places of the starts that are still climbing."""
        return np.flatnonzero([climb.outcome == RUNNING for climb in self.climbs])

    def answers(self, results: Arrays) -> list[tuple[Climb, Arrays]]:
        """Return each running start with the results for the positions that it asked for."""
        answers = []
        end = 0
        for start in self.running:
            climb = self.climbs[start]
            rows = slice(end, end + len(climb.asked))
            end = rows.stop
            answers.append((climb, {name: array[rows] for name, array in results.items()}))
        return answers

    def enter(self, phase: int) -> None:
        """Go on to another phase."""
        self.phase = phase
        self.steps = 0

    def allow_for_work(self, heights: Floats, highest_limit: int) -> bool:
        """Keep the limit on work well above the need of the best start, and tell whether it rose.

        `heights` are those of the running starts. Work in a corner that explains the data worse
        therefore costs no more than a few times that at the best.
        """
        climbs = [self.climbs[start] for start in self.running]
        limit = self.work_limit
        if np.isfinite(heights).any():
            limit = int(HEADROOM * climbs[heights.argmax()].work)
        elif any(climb.is_abandoned for climb in climbs):
            limit *= _RISE_IF_ALL_FAIL
        limit = min(limit, highest_limit)
        # A small rise is not worth another round.
        has_risen = limit > 1.5 * self.work_limit
        self.work_limit = max(limit, self.work_limit)
        return has_risen

    @property
    def progress(self) -> str:
        """How far the race has got, in a few words."""
        if self.phase >= SCORING:
            return "done" if self.phase == DONE else "scoring"
        latest = [self.climbs[start].heights[-1] for start in self.running]
        best = np.nan_to_num(latest, nan=-np.inf, neginf=-np.inf).max(initial=-np.inf)
        words = f"round {self.round + 1}, {('climbing', 'cooling', 'settling')[self.phase]}"
        words += f", {len(latest)} of {len(self.climbs)} starts"
        return f"{words}, best {best:.1f}" if best > -np.inf else words

    def to_bytes(self) -> bytes:
        """Return every field as the content of an .npz file."""
        arrays = {name: value for name, value in vars(self).items() if name != "climbs"}
        for start, climb in enumerate(self.climbs):
            arrays |= {f"{start}.{name}": getattr(climb, name) for name in _SAVED}
        buffer = io.BytesIO()
        np.savez(buffer, starts=len(self.climbs), **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Return the race that `to_bytes` gave this content for."""
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            saved = {name: array if array.ndim else array.item() for name, array in arrays.items()}
        climbs = [
            Climb(**{name: saved.pop(f"{start}.{name}") for name in _SAVED})
            for start in range(saved.pop("starts"))
        ]
        return cls(climbs=climbs, **saved)
