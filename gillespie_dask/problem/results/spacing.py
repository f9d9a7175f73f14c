"""Finds the usual interval between some times, and the times that even spacing lacks."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates import Calendar
from gillespie_dask.typedefs import Floats

TOLERANCE = 0.1  # of the usual interval: times may be rounded, and months differ in length
_SHORTEST_RUN = 3  # of equal intervals that make a pace of their own
_SHORTEST_INTERLUDE = 5  # of such intervals, if shorter ones come before and after them
_LONG_GAP = 5  # usual intervals, over which the rounding of times adds up to hide a whole multiple


class Ruler(NamedTuple):
    """Measures times in months if they keep to one day of the month, and else as they are."""

    months: Floats | None  # the time of that day in each month

    @classmethod
    def through(cls, times: Floats, t_start: float, calendar: Calendar | None) -> Self:
        """Return the ruler that suits these times."""
        if calendar is None or len(times) < 2:
            return cls(None)
        dates = calendar.dates(np.append(t_start, times))
        if np.isnat(dates).any():
            return cls(None)
        month = np.timedelta64(1, "M")
        months = dates.astype("datetime64[M]")
        every = np.arange(months.min() - month, months.max() + 2 * month, month)
        for shift in (0 * month, month):  # days from the start of its month, or of the next
            offsets = dates[1:] - (months[1:] + shift).astype(dates.dtype)
            if (offsets == offsets[0]).all():
                return cls(calendar.days((every + shift).astype(dates.dtype) + offsets[0]))
        return cls(None)

    def measure(self, times: Floats) -> Floats:
        """Return the times in the ruler's unit."""
        if self.months is None:
            return times
        return np.interp(times, self.months, np.arange(len(self.months)))

    def earlier(self, times: Floats, lengths: Floats) -> Floats:
        """Return the times that lie these lengths before the given ones."""
        marks = self.measure(times) - lengths
        if self.months is None:
            return marks
        return np.interp(marks, np.arange(len(self.months)), self.months)


class Spacing(NamedTuple):
    """The intervals that end at some increasing times. The first begins at the start."""

    times: Floats
    ruler: Ruler
    lengths: Floats  # by the ruler
    usual: Floats | None  # for each interval, the usual length around it; None if there is none

    @classmethod
    def of(cls, times: Floats, t_start: float, calendar: Calendar | None) -> Self:
        """Return the spacing of these times."""
        ruler = Ruler.through(times, t_start, calendar)
        lengths = np.diff(ruler.measure(np.append(t_start, times)))
        is_empty = lengths <= 0  # only the first can be
        usual = _usual_lengths(lengths[~is_empty])
        if usual is not None and is_empty.any():
            usual = np.append(usual[0], usual)
        return cls(times, ruler, lengths, usual)

    @property
    def is_long(self) -> NDArray[np.bool_]:
        """Return for each interval whether it is longer than usual."""
        if self.usual is None:
            return np.zeros(len(self.times), bool)
        return self.lengths > (1 + TOLERANCE) * self.usual

    @property
    def is_multiple(self) -> NDArray[np.bool_]:
        """Return for each interval whether it is a whole multiple of the usual length.

        The first always counts as one: a start is chosen freely, and need not keep to the spacing.
        """
        if self.usual is None:
            return np.zeros(len(self.times), bool)
        ratios = self.lengths / self.usual
        return np.append(True, np.abs(ratios - np.rint(ratios))[1:] <= TOLERANCE)

    @property
    def absent_counts(self) -> Floats:
        """Return how many times each interval lacks. It is a *gap* if it lacks any.

        That takes a whole multiple of the usual length, or many times that length.
        """
        if self.usual is None:
            return np.zeros(len(self.times))
        ratios = self.lengths / self.usual
        counts = np.where(self.is_multiple | (ratios > _LONG_GAP), np.rint(ratios) - 1, 0)
        counts[0] = np.ceil(ratios[0] - TOLERANCE) - 1
        return np.where(self.is_long, counts, 0)

    @property
    def usual_begins(self) -> Floats:
        """Return where each interval would begin if it had the usual length, or else NaN."""
        if self.usual is None:
            return np.full(len(self.times), np.nan)
        return self.ruler.earlier(self.times, self.usual)

    def absent_times(self, counts: Floats) -> Floats:
        """Return the last so many of the times that each interval lacks, in order."""
        if self.usual is None:
            return np.zeros(0)
        repeats = counts.astype(np.int64)
        steps_back = repeats.cumsum().repeat(repeats) - np.arange(repeats.sum())
        lengths = self.usual.repeat(repeats) * steps_back
        return self.ruler.earlier(self.times.repeat(repeats), lengths)


def nearest(times: Floats, known: Floats) -> Floats:
    """Return the nearest of the increasing `known` times to each time, or NaN if there are none."""
    if not len(known):
        return np.full(times.shape, np.nan)
    return known[((known[1:] + known[:-1]) / 2).searchsorted(times)]


def _usual_lengths(lengths: Floats) -> Floats | None:
    """Return the pace around each interval, if at least half of the intervals keep to theirs.

    The median is a pace if at least half of the intervals, and at least two, have its length. So is
    the length of a run of equal intervals, as when daily reports turn into weekly ones.
    """
    if len(lengths) < 2:
        return None
    paces = _paces_of_runs(lengths)
    median = np.sort(lengths)[(len(lengths) - 1) // 2]
    is_median = _is_near(lengths, median)
    if is_median.sum() >= max(2, len(lengths) / 2):
        paces[is_median] = median
    paces[_is_brief_interlude(paces)] = np.nan
    if np.isnan(paces).all():
        return None
    before, after = _paces_around(paces)
    usual = np.fmax(before, after)
    for side in (before, after):
        usual = np.where(_is_near(lengths, side), side, usual)
    usual = np.where(np.isnan(paces), usual, paces)
    return usual if 2 * _is_near(lengths, usual).sum() >= len(lengths) else None


def _is_near(lengths: Floats, pace: Floats | float) -> NDArray[np.bool_]:
    return np.abs(lengths - pace) <= TOLERANCE * pace


def _runs(values: Floats) -> NDArray[np.int64]:
    """Return for each value the number of its run of nearly equal ones."""
    return np.append(0, ~_is_near(values[1:], values[:-1])).cumsum()


def _paces_of_runs(lengths: Floats) -> Floats:
    """Return the mean length of each interval's run, or NaN if that run is too short."""
    runs = _runs(lengths)
    sizes = np.bincount(runs)
    return np.where(sizes >= _SHORTEST_RUN, np.bincount(runs, lengths) / sizes, np.nan)[runs]


def _is_brief_interlude(paces: Floats) -> NDArray[np.bool_]:
    """Return where a few equal intervals between shorter ones are more likely to be gaps."""
    is_paced = ~np.isnan(paces)
    is_interlude = np.zeros(len(paces), bool)
    if is_paced.any():
        runs = _runs(paces[is_paced])
        sizes = np.bincount(runs)
        pace = np.bincount(runs, paces[is_paced]) / sizes
        is_peak = np.zeros(len(sizes), bool)
        is_peak[1:-1] = (pace[1:-1] > pace[:-2]) & (pace[1:-1] > pace[2:])
        is_interlude[is_paced] = (is_peak & (sizes < _SHORTEST_INTERLUDE))[runs]
    return is_interlude


def _paces_around(paces: Floats) -> tuple[Floats, Floats]:
    """Return the last pace before each interval and the first after it, or NaN."""
    places = np.flatnonzero(~np.isnan(paces))
    padded = np.concatenate([[np.nan], paces[places], [np.nan]])
    earlier_count = places.searchsorted(np.arange(len(paces)))
    return padded[earlier_count], padded[earlier_count + 1]
