"""`Searcher`: the search for a maximum as an `Estimator`. Each race is a search.

When the starts have climbed, fresh rows *score* each at its estimate.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gillespie_dask.errors import Error, SimulationError
from gillespie_dask.inference.estimators.fits.work import HEADROOM
from gillespie_dask.inference.estimators.maxima.climbers.by_terms import ByTerms
from gillespie_dask.inference.estimators.maxima.climbers.iterated import IteratedFiltering
from gillespie_dask.inference.estimators.maxima.climbers.optimiser import Optimiser
from gillespie_dask.inference.estimators.maxima.race import (
    DONE,
    FIRST_WORK_LIMIT,
    GIVEN_UP,
    SCORING,
    Climb,
    Race,
)
from gillespie_dask.inference.estimators.maxima.spec import MaximumSpec
from gillespie_dask.inference.estimators.protocol import Evaluate, Request
from gillespie_dask.inference.likelihoods.protocol import HasTerms, Likelihood, Rows
from gillespie_dask.model.display import one_line
from gillespie_dask.model.network.start import DRAW_WHOLE, SCALE_AMOUNTS
from gillespie_dask.runs.ensemble.variables import versions
from gillespie_dask.scheduling.job import Arrays
from gillespie_dask.typedefs import Floats

_SCORES_IF_GIVEN_UP = 2
_SCORES = (4, 10)  # the least and the most for any other start
_MOST_RESCORED = 3
_WANTED_ERROR = 0.1  # of a start that may be the best


class Climber(Protocol):
    """A way to take the starts of a race to their estimates. It has its own kind of `Climb`."""

    def begin(self, number: int, positions: Floats, work_limit: int) -> Race[Any]:
        """Return a new race, with a start at each of these positions."""

    def restore(self, saved: bytes) -> Race[Any]:
        """Return the race that gave these bytes."""

    def ask(self, race: Any) -> Request:
        """Return what the running starts need in their next round."""

    def tell(self, race: Any, results: Arrays) -> None:
        """Update the race with those results. After its last round, it enters SCORING."""


class Searcher(NamedTuple):
    """Races as an `Estimator`, where the methods are described."""

    spec: MaximumSpec

    @property
    def likelihood(self) -> Likelihood:
        likelihood = self.spec.likelihood
        if isinstance(likelihood, HasTerms) and self._term_counts is not None:
            return likelihood.with_terms()
        return likelihood

    @property
    def searches(self) -> str:
        return "groups of starts"

    @property
    def _term_counts(self) -> Floats | None:
        """How many times each term counts, if the likelihood has terms and they have slopes."""
        likelihood = self.spec.likelihood
        has_slopes = not self.spec.box.scales(0).is_count.any()
        return likelihood.term_counts if isinstance(likelihood, HasTerms) and has_slopes else None

    @property
    def climber(self) -> Climber:
        """The way of climbing that suits the likelihood. With nothing free, one round will do."""
        if (counts := self._term_counts) is not None:
            return ByTerms(self.spec, counts)
        is_noisy = self.likelihood.effort and self.spec.box.bounds
        return IteratedFiltering(self.spec) if is_noisy else Optimiser(self.spec)

    def first_states(self, numbers: Sequence[int], evaluate: Evaluate) -> list[Race[Climb]]:
        return [self.new_race(number) for number in numbers]

    def new_race(self, number: int) -> Race[Climb]:
        """Return a race before its first round."""
        work = self.likelihood.work
        limit = (
            min(FIRST_WORK_LIMIT, work.highest_limit) if work.needs_limit else work.highest_limit
        )
        return self.climber.begin(number, self.spec.spread_positions(number, 0), limit)

    def restore(self, saved: bytes) -> Race[Climb]:
        return self.climber.restore(saved)

    def ask(self, state: Race[Climb]) -> Request | None:
        if state.phase < SCORING:
            return self.climber.ask(state)
        if state.phase == DONE:
            return None
        wanted = zip(state.climbs, self._wanted_scores(state), strict=True)
        return Rows.joined(
            [
                self.score_rows(state, start, len(climb.scores), count)
                for start, (climb, count) in enumerate(wanted)
            ]
        )

    def score_rows(self, race: Race[Climb], start: int, first: int, end: int) -> Rows:
        """Return some of the rows that score a start."""
        point, starts = self.spec.starts_of(race.number)
        ids = self.spec.score_ids(point, starts[start], first, end)
        values = self.spec.scales_of(race.number).values(race.climbs[start].position[None])
        return self.spec.rows(values.repeat(len(ids), axis=0), ids, self.scoring_limit(race))

    def scoring_limit(self, race: Race[Climb]) -> int:
        """Return the limit on the work of a score, which should leave nothing out that matters."""
        return min(HEADROOM * race.work_limit, self.likelihood.work.highest_limit)

    def _wanted_scores(self, race: Race[Climb]) -> list[int]:
        """Return how many scores each start should have after this round."""
        least, most = _SCORES
        if not self.likelihood.effort:
            return [1] * len(race.climbs)
        if not race.steps:
            return [_SCORES_IF_GIVEN_UP if c.outcome == GIVEN_UP else least for c in race.climbs]
        scores = [climb.scores[np.isfinite(climb.scores)] for climb in race.climbs]
        heights = np.array([combined(climb.scores)[0] for climb in race.climbs])
        is_steady = len(scores[heights.argmax()]) == len(race.climbs[heights.argmax()].scores)
        deviation = float(scores[heights.argmax()].std(ddof=1)) if is_steady else 10.0
        count = int(np.clip(math.ceil((deviation / _WANTED_ERROR) ** 2), least, most))
        may_be_best = np.isfinite(heights) & (heights >= heights.max() - deviation)
        may_be_best[np.argsort(-heights, kind="stable")[_MOST_RESCORED:]] = False
        return [
            count if is_near else len(climb.scores)
            for climb, is_near in zip(race.climbs, may_be_best, strict=True)
        ]

    def tell(self, state: Race[Climb], results: Arrays) -> None:
        if not state.round:
            state.first_heights = results["log_likelihood"].copy()
        if state.phase < SCORING:
            self.climber.tell(state, results)
        else:
            self._take_scores(state, results)
        state.round += 1

    def _take_scores(self, race: Race[Climb], results: Arrays) -> None:
        end = 0
        for climb, count in zip(race.climbs, self._wanted_scores(race), strict=True):
            rows = slice(end, end + count - len(climb.scores))
            end = rows.stop
            work = np.max(results["work"][rows], initial=0) if "work" in results else 0
            climb.work = max(float(work), climb.work if race.steps else 0.0)
            climb.scores = np.append(climb.scores, results["log_likelihood"][rows])
        race.steps += 1
        counts = [len(climb.scores) for climb in race.climbs]
        if race.steps > 1 or counts == self._wanted_scores(race):
            race.enter(DONE)

    def progress(self, states: Sequence[Race[Climb]]) -> str:
        slowest = min(states, key=lambda race: (race.phase, race.round))
        what = "passes" if self.likelihood.effort and slowest.phase < SCORING else "likelihoods"
        return f"{what}; {slowest.progress}"

    def explain(self, rows: Request, error: Error) -> Error:
        """Return an error that names the bounds which may have led to the fault."""
        box = self.spec.box
        fault = str(error).removesuffix(SCALE_AMOUNTS).removesuffix(DRAW_WHOLE)
        lines = box.bound_lines() + box.profile_lines()
        lows = [given.numbers[0] for given in (*box.bounds, *box.profile)]
        suspects = [line for line, low in zip(lines, lows, strict=True) if low <= 0] or lines
        remedy = "Narrow the bounds, or mend the model"
        if fault != str(error):
            suspects = lines
            remedy = "A count must be whole, so write round(...) around its formula in the model"
        return type(error)(
            f"the model cannot run with some values within the bounds; look at "
            f"{one_line(suspects)[0]}. {remedy}.\nThe fault: {fault}"
        )

    def hopeless(self, race: Race[Climb], results: Arrays) -> SimulationError:
        """Return the error that no start explains the data, given a race and some of its scores."""
        how_far, remedy = self.likelihood.why_impossible(results)
        remedy += ", or change the bounds"
        if np.any(results.get("dropped", 0)):
            wording = self.likelihood.wording(self.likelihood.attributes("maximum", versions()))
            remedy += (
                f". The model also ran away: {wording.beyond_limit(self.scoring_limit(race))}. Run "
                f"an ensemble at such values to see why"
            )
        return SimulationError(
            f"none of {self.spec.starts:,} starts found values that explain the data, and "
            f"{how_far}. {remedy}"
        )


def combined(scores: Floats) -> tuple[float, float]:
    """Return the logarithm of the mean likelihood, and its standard error by the jackknife."""
    count = len(scores)
    with np.errstate(all="ignore"):
        mean = float(np.logaddexp.reduce(scores) - math.log(count))
        if count == 1 or mean == -np.inf:
            return mean, 0.0
        without_each = np.logaddexp.reduce(np.where(np.eye(count), -np.inf, scores), axis=1)
        error = math.sqrt((count - 1) * without_each.var())
    return mean, error if math.isfinite(error) else math.inf
