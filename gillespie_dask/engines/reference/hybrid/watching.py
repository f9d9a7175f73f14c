"""Searches a step of the integrator for thresholds that are crossed, for pulses and for peaks."""

from typing import Any, cast

import numpy as np

from gillespie_dask.engines.reference.hybrid.step import Step
from gillespie_dask.engines.reference.paths import LivePaths, Rules
from gillespie_dask.expressions.trees import Name
from gillespie_dask.model.network.network import readers
from gillespie_dask.problem.prepare.problem import Equations
from gillespie_dask.problem.rules import PULSE_HEIGHT, PULSE_NOISE
from gillespie_dask.typedefs import Floats

_EDGES = np.linspace(0, 1, 33)  # of the pieces that a search cuts a stretch of time into
# Bounds may never settle a search, as when two sides of a comparison move together. With more
# pieces than this in doubt, it goes by the values at their ends alone.
_MOST_IN_DOUBT = 128
_PEAK_PRECISION = 1e-9  # of the time of a peak, as a share of its step


class Watcher:
    """Watches one path. Call `restart` after each event."""

    def __init__(self, paths: LivePaths, watched: "Watched") -> None:
        self._paths = paths
        self._watched = watched
        self._suspect_sizes = np.zeros(len(watched.suspects.rules))

    def restart(self, column: Any) -> None:
        """Note the values that the thresholds have in the path's present state."""
        self._column = column
        self._held = self._paths.evaluate(self._watched.thresholds, np.array([column]))

    def first_threshold(self, step: Step, until: float) -> float:
        """Return the first float up to `until` at which a threshold has changed, or infinity."""
        if not self._watched.thresholds.rules:
            return np.inf
        limits = self._held, self._held
        return self._time_outside(self._watched.thresholds, limits, step, until, is_first=True)

    def pulse_within(self, step: Step) -> float:
        """Return a time at which a suspect is far from its values at a step's ends, or infinity."""
        suspects = self._watched.suspects
        if not suspects.rules:
            return np.inf
        at_ends = self._values(suspects, step, np.array([step.begin, step.end]))
        self._suspect_sizes = np.fmax(self._suspect_sizes, np.abs(at_ends).max(axis=1))
        margin = PULSE_HEIGHT * self._suspect_sizes + PULSE_NOISE
        is_finite = np.isfinite(at_ends).all(axis=1)
        least = np.where(is_finite, at_ends.min(axis=1) - margin, -np.inf)
        most = np.where(is_finite, at_ends.max(axis=1) + margin, np.inf)
        return self._time_outside(suspects, (least[:, None], most[:, None]), step, step.end)

    def times_of_peaks(self, step: Step, until: float, peaks: Floats) -> list[float]:
        """Return in order when tracked names are highest up to `until`, if above their `peaks`."""
        found = []
        for place, rule in self._watched.tracked.items():
            peak = np.nan_to_num(peaks[place], nan=-np.inf, posinf=np.inf)
            best = self._time_outside(rule, (-np.inf, peak), step, until)
            if best <= until:
                found.append(self._time_of_peak(rule, step, until, best))
        return sorted(found)

    def _time_of_peak(self, rule: Rules, step: Step, until: float, best: float) -> float:
        """Return the first time of a rule's greatest value, by zooming in on a grid's highest."""
        early = step.begin
        late = until
        precision = _PEAK_PRECISION * (late - early) + 4 * abs(np.spacing(late))
        while late - early > 2 * precision:
            inner = early + _EDGES[:-1] * (late - early)
            times = np.union1d(inner, [best, late - precision, late])  # most are at the end
            highest = np.nanargmax(self._values(rule, step, times)[0])
            early, best, late = times[np.clip(highest + np.arange(-1, 2), 0, len(times) - 1)]
        return best

    def _time_outside(
        self, rules: Rules, limits: Any, step: Step, until: float, *, is_first: bool = False
    ) -> float:
        """Return a time up to `until` at which a rule is outside its limits, or else infinity.

        The search cuts each piece of time that is *in doubt*, since bounds do not show the rules to
        stay inside, into smaller ones. It goes on to the first such time only if `is_first`.
        """
        least, most = limits
        found = np.inf
        starts = np.array([step.begin])
        ends = np.array([until])
        while len(starts):
            values = self._values(rules, step, ends)
            outside = np.flatnonzero(((values < least) | (values > most)).any(axis=0))
            if len(outside):
                found = ends[outside[0]]
                if not is_first:
                    break
            low, high = self._bounds(rules, step, starts, ends)
            is_in_doubt = ~((least <= low) & (high <= most)).all(axis=0) & (ends < found)
            if is_in_doubt.sum() > _MOST_IN_DOUBT:
                is_in_doubt[:] = False
            is_cut = (is_in_doubt | (ends == found)) & (np.nextafter(starts, np.inf) < ends)
            starts, ends = _pieces(starts[is_cut], ends[is_cut])
        return float(found)

    def _values(self, rules: Rules, step: Step, times: Floats) -> Floats:
        """Return (rule, time) within a step."""
        variables = dict(zip(self._paths.variable_names, step.variables(times), strict=True))
        columns = np.full(len(times), self._column)
        return self._paths.evaluate(rules, columns, times, given=variables)

    def _bounds(self, rules: Rules, step: Step, starts: Floats, ends: Floats) -> Floats:
        """Return the lower and the upper bounds along (rule, piece of time)."""
        box = self._paths.box(self._column, starts, ends)
        intervals = zip(*step.bounds(starts, ends), strict=True)
        box.update(zip(self._paths.variable_names, intervals, strict=True))
        bounds = np.empty((2, len(rules.rules), len(starts)))
        for place, interval in enumerate(rules.enclose(box)):
            bounds[0, place], bounds[1, place] = interval
        return bounds


class Watched:
    """What all the paths of a problem watch. `tracked` has the names that move, by their places."""

    def __init__(self, paths: LivePaths) -> None:
        problem = paths.problem
        equations = cast(Equations, problem.equations)
        self.thresholds = Rules(problem, equations.thresholds)
        self.suspects = Rules(problem, equations.suspects)
        moving = readers([*problem.variables, *equations.reading_time], problem.definitions)
        self.tracked = {
            place: Rules(problem, [Name(name)])
            for place, name in enumerate(problem.options.recorded.tracked)
            if name in moving
        }


def _pieces(starts: Floats, ends: Floats) -> tuple[Floats, Floats]:
    """Cut each stretch of time into equal pieces, and return the starts and the ends of those."""
    edges = np.minimum(starts[:, None] + np.outer(ends - starts, _EDGES), ends[:, None])
    edges[:, -1] = ends
    has_length = edges[:, :-1] < edges[:, 1:]
    return edges[:, :-1][has_length], edges[:, 1:][has_length]
