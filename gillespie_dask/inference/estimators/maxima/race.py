"""`Race`: the state of one search, in which several starts climb towards a maximum together.

The starts of a race share its rounds. So whether one is given up depends only on the race, and is
the same on any workers and after any stop. Races do not wait for each other.
"""

import io
from dataclasses import dataclass, field, fields
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.inference.estimators.fits.work import HEADROOM
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Floats, Ints

# A race's phases. Only iterated filtering cools and settles.
CLIMBING, COOLING, SETTLING, SCORING, DONE = range(5)
# What has become of a start, and what results call that.
RUNNING, FINISHED, GIVEN_UP, UNSETTLED = range(4)
OUTCOMES = ("running", "finished", "given up", "unsettled")

FIRST_WORK_LIMIT = 4096
_RISE_IF_ALL_FAIL = 8
MOST_ERROR = 1.5  # of a log-likelihood that can be relied on
_CLEAR_LEAD = 0.1  # of one start over another, beyond twice its error


def standings(heights: Floats, errors: Floats, is_given_up: NDArray[np.bool_]) -> Floats:
    """Return the numbers by which starts are ranked. The starts of a point lie along the last axis.

    They are the log-likelihoods, but a start that was given up stopped on its way and has few
    scores. So it stands just below the best of the others, unless it is clearly higher.
    """
    of_others = np.where(is_given_up, -np.inf, heights)
    leader = of_others.argmax(axis=-1, keepdims=True)
    top = np.take_along_axis(of_others, leader, -1)
    errors = np.hypot(errors, np.take_along_axis(errors, leader, -1))
    is_clear = heights > top + _CLEAR_LEAD + 2 * np.fmin(errors, MOST_ERROR)
    below_top = np.minimum(heights, np.nextafter(top, -np.inf))
    return np.where(is_given_up & ~is_clear, below_top, heights)


def empty_array() -> Floats:
    """Return the value of a field that has not been set."""
    return np.zeros(0)


@dataclass
class Climb:
    """How far one start has got. Positions lie from 0 to 1, as in problem/state/walks.py.

    Each way of climbing adds fields of its own in a subclass. All fields are saved.
    """

    position: Floats  # its estimate so far
    course: Floats  # (step, number): its first position, and its estimate after each step
    heights: Floats  # the log-likelihood along its course; NaN where none was computed
    spreads: Floats  # by how much each number wanders about its estimate
    outcome: int = RUNNING
    scores: Floats = field(default_factory=empty_array)  # fresh log-likelihoods at its estimate
    is_abandoned: bool = False  # whether its last round failed for the limit on work
    work: float = 0.0  # that its last round needed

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


@dataclass
class PointClimb(Climb):
    """A start that asks for the likelihood at single positions, since that has no noise."""

    asked: Floats = field(default_factory=empty_array)  # the positions of its next round


ClimbT = TypeVar("ClimbT", bound=Climb)
PointClimbT = TypeVar("PointClimbT", bound=PointClimb)


@dataclass
class Race(Generic[ClimbT]):
    """Up to ten starts at one point of a profile. With no profile there is one point."""

    number: int  # see `MaximumSpec.starts_of`
    climbs: list[ClimbT]
    work_limit: int
    round: int = 0
    phase: int = CLIMBING
    steps: int = 0  # the rounds of this phase
    first_heights: Floats = field(default_factory=empty_array)  # by which it can be checked

    @property
    def running(self) -> Ints:
        """The places of the starts that are still climbing."""
        return np.flatnonzero([climb.outcome == RUNNING for climb in self.climbs])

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
            arrays |= {f"{start}.{name}": getattr(climb, name) for name in _field_names(climb)}
        buffer = io.BytesIO()
        np.savez(buffer, starts=len(self.climbs), **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, climb_type: type[ClimbT]) -> Self:
        """Return the race that `to_bytes` gave this content for.

        Only the fields of these classes are read, so a plain `Race` of `Climb`s can show any race.
        """
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            saved = {name: array if array.ndim else array.item() for name, array in arrays.items()}
        saved["climbs"] = [
            climb_type(**{name: saved[f"{start}.{name}"] for name in _field_names(climb_type)})
            for start in range(saved["starts"])
        ]
        return cls(**{name: saved[name] for name in _field_names(cls)})


def _field_names(dataclass_or_instance: Any) -> list[str]:
    return [each.name for each in fields(dataclass_or_instance)]


def answers(race: Race[PointClimbT], results: Arrays) -> list[tuple[PointClimbT, Arrays]]:
    """Return each running start with the results for the positions that it asked for."""
    answered = []
    end = 0
    for start in race.running.tolist():
        climb = race.climbs[start]
        rows = slice(end, end + len(climb.asked))
        end = rows.stop
        answered.append((climb, {name: array[rows] for name, array in results.items()}))
    return answered
