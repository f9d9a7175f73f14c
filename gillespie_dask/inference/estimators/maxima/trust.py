"""Tells whether a maximum or a profile can be trusted, and what to do if not."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np

from gillespie_dask.inference.estimators.maxima.layout import (
    COURSE,
    NAME,
    START,
    Entry,
    Layout,
    best_of,
    heights_of,
    interval_along,
)
from gillespie_dask.inference.estimators.maxima.profiles import FEWEST_POINTS, Interval
from gillespie_dask.inference.estimators.maxima.race import (
    FINISHED,
    MOST_ERROR,
    OUTCOMES,
    UNSETTLED,
)
from gillespie_dask.inference.likelihoods.lookup import kind_in
from gillespie_dask.inference.likelihoods.protocol import Wording
from gillespie_dask.model.display import one_line
from gillespie_dask.problem.state.walks import Scales

if TYPE_CHECKING:
    import xarray as xr

_GOOD_ERROR = 0.5
_AS_HIGH = 0.3  # starts whose heights differ by less, beside their noise, are as good as each other
_CONFIRMING = 2.0  # a start that is so near to the best, beside their noise, confirms it
# A swarm that is pressed against a bound lies 1.3 to 2 of its spreads from it.
_SPREADS_TO_A_BOUND = 2.2
_NEAR_A_BOUND = (1e-5, 0.12)  # of the range: always nearer than the first, never beyond the second
_SPREADS_APART = 8
_FAR_APART = 0.1  # of the range
_MOST_SHARE_OF_NOISE = 1.0  # a profile's Monte Carlo error over its standard error
_ROUNDING = 1e-12  # by which sums of the same terms may differ
_FEWEST_INSIDE = 3  # of a profile's values, within its interval


def doubts(results: "xr.Dataset") -> Iterator[str]:
    """Yield each reason to doubt a maximum, with its remedy."""
    layout = Layout.of(results)
    likelihood = kind_in(results.attrs)
    wording = likelihood.wording(results.attrs)
    best = best_of(results)
    if best["log_likelihood"] == -np.inf:
        yield "No start found values that explain the data. Look at the data, or change the bounds"
        return
    of_likelihood = likelihood.doubts(best.expand_dims("point"), "point")
    if _is_flat(results, layout):
        yield (
            "The likelihood is the same at every value that was tried, so the data says nothing "
            "of these names, and the maximum is only where a search happened to end. See that the "
            "observations read something that these names affect"
        )
        yield from of_likelihood
        return
    on_bounds = _on_bounds(results, best, layout)
    if on_bounds:
        yield (
            f"The maximum lies on a bound, or too near to tell: {one_line(on_bounds)[0]}. Widen "
            f"the bounds, or hold such a name fixed if it can go no further"
        )
    if not layout.profile:
        yield from _disagreements(results, best, layout)
    for entry in layout.profile:
        interval = interval_along(results, entry, 0.95)
        if interval is None:
            yield (
                f"The profile of {entry.name} gives no interval, since fewer than {FEWEST_POINTS} "
                f"of its values explain the data. Give it more"
            )
            continue
        yield from _of_interval(interval, entry, wording)
        yield from _of_searches_behind(interval, results, entry, on_bounds)
    yield from _of_best(best, wording)
    yield from of_likelihood


def _is_flat(results: "xr.Dataset", layout: Layout) -> bool:
    """Return True if every start had one and the same likelihood, from its first step on."""
    heights = np.append(results["course_log_likelihood"], results["log_likelihood"])
    heights = heights[~np.isnan(heights)]
    if not np.allclose(heights, heights.max(), rtol=_ROUNDING, atol=_ROUNDING):
        return False
    # A search among counts may begin at the best one. A real number is not hit by chance.
    if not all(entry.is_count for entry in layout.bounds):
        return True
    values = results[COURSE]
    others = [dim for dim in values.dims if dim != NAME]
    return bool(values.size and (values.max(others) > values.min(others)).any())


def _within(
    starts: "xr.Dataset", best: "xr.Dataset", gap: float, errors_allowed: float
) -> "xr.Dataset":
    """Select the starts that are no further below the best than a gap and so many errors."""
    errors = np.hypot(starts["log_likelihood_sem"], float(best["log_likelihood_sem"]))
    allowed = gap + errors_allowed * np.minimum(errors, MOST_ERROR)
    return starts.isel({START: (heights_of(starts) >= best["log_likelihood"] - allowed).to_numpy()})


def _on_bounds(results: "xr.Dataset", best: "xr.Dataset", layout: Layout) -> list[str]:
    """Name each bound on which a point's best start lies, with most that are near to it."""
    starts = results.sel({entry.variable: float(best[entry.variable]) for entry in layout.profile})
    good = _within(starts, best, _CONFIRMING, 1)
    found = []
    for name in layout.free_elements(starts):
        entry = layout.entry_of(name)
        for side, bound in enumerate(entry.numbers):
            is_on = _is_on_bound(good.sel({NAME: name}), entry, side)
            if is_on.sel({START: int(best[START])}) and is_on.mean() > 0.5:
                found.append(f"{name} at {entry.text(bound)}")
    return found


def _is_on_bound(number: "xr.Dataset", entry: Entry, side: int) -> "xr.DataArray":
    """Tell for each start whether one number lies on its lower bound, or at side 1 its upper."""
    distance = abs(number["position"] - side)
    if entry.is_count:
        low, high = np.array(entry.numbers)[:, None]
        scales = Scales.spanning(low, high, [True], [False])
        counts = scales.values(number["position"].to_numpy()[:, None])[:, 0]
        return distance.copy(data=counts == entry.numbers[side])
    return distance < (_SPREADS_TO_A_BOUND * number["spread"]).clip(*_NEAR_A_BOUND)


def _disagreements(results: "xr.Dataset", best: "xr.Dataset", layout: Layout) -> Iterator[str]:
    """Yield a doubt if no other start confirms the best, or if one as good lies elsewhere."""
    count = results.sizes[START]
    if count > 1 and _within(results, best, _CONFIRMING, 2).sizes[START] == 1:
        first, second = np.sort(heights_of(results))[:-3:-1]
        next_best = f"the next is {first - second:.1f} lower" if second > -np.inf else "all failed"
        yield (
            f"The starts disagree: only 1 of {count:,} reached the best, and of the others "
            f"{next_best}, so there may be a higher maximum still. Use more starts, or bounds "
            f"that lie closer around the best"
        )
    good = _within(results, best, _AS_HIGH if layout.is_noisy else 0.01, 1)
    # Only two starts that have both finished, and are scored well, are known to be equally high.
    errors = np.maximum(good["log_likelihood_sem"], float(best["log_likelihood_sem"]))
    is_known = (good["outcome"] == OUTCOMES[FINISHED]) & (errors < _AS_HIGH)
    good = good.isel({START: is_known.to_numpy()})
    gaps = abs(good["position"] - best["position"])
    spreads = np.maximum(good["spread"], best["spread"])
    is_apart = ((gaps > _FAR_APART) & (gaps > _SPREADS_APART * spreads)).any(START)
    if names := [name for name in layout.free_elements(results) if is_apart.sel({NAME: name})]:
        yield (
            f"The starts disagree on {one_line(names)[0]}, though they are equally high, as with "
            f"several maxima or a ridge. Look at a profile, and fix what the data cannot decide"
        )


def _of_interval(interval: Interval, entry: Entry, wording: Wording) -> Iterator[str]:
    """Yield a doubt if a profile's interval is open, lies between its values or is mostly noise."""
    is_open = {"below": interval.lower == -np.inf, "above": interval.upper == np.inf}
    ends = zip(is_open.items(), (entry.numbers[0], entry.numbers[-1]), strict=True)
    if sides := [f"{side} {entry.text(end)}" for (side, goes_on), end in ends if goes_on]:
        yield (
            f"The profile of {entry.name} does not close: its 95% interval goes on "
            f"{' and '.join(sides)}. Give it values further out, unless it can go no further"
        )
    elif _is_coarse(interval, entry):
        yield (
            f"The profile of {entry.name} is coarse: fewer than {_FEWEST_INSIDE} of its values lie "
            f"within its 95% interval, whose ends are therefore guesses. Give it more values "
            f"around {entry.text(interval.lower)} to {entry.text(interval.upper)}"
        )
    elif interval.monte_carlo_error > _MOST_SHARE_OF_NOISE * interval.standard_error:
        more = f"values, starts or {wording.effort}" if wording.effort else "values or starts"
        yield (
            f"The profile of {entry.name} is rough, so its interval owes more to the search's "
            f"noise than to the data. Use more {more}"
        )


def _values_behind(interval: Interval, entry: Entry) -> list[float]:
    """Return the values that an interval rests on: those within it, and the next at each end."""
    first = max(bisect_left(entry.numbers, interval.lower) - 1, 0)
    return entry.numbers[first : bisect_right(entry.numbers, interval.upper) + 1]


def _is_coarse(interval: Interval, entry: Entry) -> bool:
    """Return True if too few of a profile's values lie within its interval, though more could."""
    values = _values_behind(interval, entry)
    has_every_count = entry.is_count and values[-1] - values[0] < len(values)
    inside = sum(interval.lower <= value <= interval.upper for value in values)
    return inside < _FEWEST_INSIDE and not has_every_count


def _of_searches_behind(
    interval: Interval, results: "xr.Dataset", entry: Entry, known_bounds: Collection[str]
) -> Iterator[str]:
    """Yield a doubt if an interval rests on searches that fell short, which make it too narrow.

    The `known_bounds` are those that the maximum itself lies on.
    """
    layout = Layout.of(results)
    causes = []
    for value in _values_behind(interval, entry):
        best = best_of(results.sel({entry.variable: value}))
        if best["log_likelihood"] == -np.inf:
            continue
        where = f"where {entry.name} is {entry.text(value)}"
        bounds = [each for each in _on_bounds(results, best, layout) if each not in known_bounds]
        causes += [f"the search stops with {bound} {where}" for bound in bounds]
        if best["outcome"] == OUTCOMES[UNSETTLED]:
            causes.append(f"the search was still rising {where}")
    if causes:
        yield (
            f"The interval of {entry.name} may be too narrow: {one_line(causes)[0]}. Widen any "
            f"such bound, unless its name can go no further, or use more starts"
        )


def _of_best(best: "xr.Dataset", wording: Wording) -> Iterator[str]:
    """Yield doubts about the climb, the noise and the work of the best start."""
    if best["outcome"] == OUTCOMES[UNSETTLED]:
        yield (
            "The best start was still rising when it ended. Search again, with bounds that lie "
            "closer around it"
        )
    if (error := float(best["log_likelihood_sem"])) > MOST_ERROR:
        times = math.ceil(min(error / _GOOD_ERROR, 10) ** 2)  # the variance falls as 1 / effort
        symptom = f"has an error of {error:.1f}" if error < math.inf else "is mostly minus infinity"
        yield (
            f"The likelihood is noisy: at the maximum its logarithm {symptom}. Use about "
            f"{wording.times_the_effort(times)}, or let the observations spread more"
        )
    if 2 * int(best["work"]) > (limit := int(best["event_limit"])) > 0:
        yield (
            f"The maximum may be cut off: near it, {wording.beyond_limit(limit)}, and were left "
            f"out. If they are sound, raise {wording.limit_option} or search that region alone"
        )
