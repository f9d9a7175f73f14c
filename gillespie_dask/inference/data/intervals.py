"""Decides where the interval of each count of firings begins, for one element of an observation.

This is for counts that have no `over` and are no running totals, so only their rows can tell. A
value's time is the end of its interval. A *burn-in* is time after the start that no value covers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates import Calendar, time_text
from gillespie_dask.problem.results.spacing import TOLERANCE, Spacing, nearest
from gillespie_dask.typedefs import Floats

UNOBSERVED = "unobserved"
COUNTED = "counted"
ZERO = "zero"

_LONGEST_FIRST = 2  # times the longest other interval, where they are uneven
_MOST_LONE_CELLS = 0.1  # the share of empty cells that are taken for mishaps and for no pattern
_ROUNDED_TIMES = 0.02  # of the usual interval
_OVER = "give the observation its interval in the model, as in {law: ..., over: 7}"
_CHOICES = (
    "Pass gaps='unobserved' if each value covers only the usual interval, gaps='counted' if it "
    "covers all the time since the last value, or gaps='zero' if an absent row means that there "
    "were none (in a command, --gaps)"
)


class ElementTimes(NamedTuple):
    """The increasing times of one element's cells."""

    values: Floats
    empty: Floats  # its cells without a value
    blank: Floats  # those of them in a row with no value at all
    shared: Floats  # where any element of its observation has a value
    period_starts: Floats | None  # for each value

    @property
    def absent(self) -> Floats:
        """Return the times at which other labels have a value, and this one has no row."""
        return np.setdiff1d(self.shared, np.append(self.values, self.empty))


class Intervals(NamedTuple):
    """For each value, the beginning of its interval and the usual length there, or NaN."""

    begins: Floats
    usual: Floats


class Doubt(Exception):
    """The rows can be read in two ways.

    `cause` completes a message that begins "the element counts firings, and".
    """

    def __init__(self, time: float, cause: str) -> None:
        self.time = time  # of the value at fault
        self.cause = cause


def find_intervals(
    rows: ElementTimes, gaps: str | None, t_start: float, calendar: Calendar | None
) -> Intervals:
    """Return the intervals under one choice of `gaps`, or raise `Doubt`.

    Any zeros that `gaps="zero"` calls for must already be among the rows.
    """
    finder = _BeginningFinder(rows, t_start, calendar)
    if rows.period_starts is not None:
        return Intervals(
            finder.of_periods(rows.period_starts, gaps), rows.values - rows.period_starts
        )
    spacing = finder.spacing(gaps)
    usual = rows.values - spacing.usual_begins
    if gaps == COUNTED:
        return Intervals(finder.since_last_row(), usual)
    if gaps is None:
        finder.refuse_absent_rows(spacing)
    if spacing.usual is None:
        return Intervals(finder.of_uneven(gaps), usual)
    return Intervals(finder.of_even(spacing, gaps), usual)


class _BeginningFinder:
    """Finds the beginnings of one element's intervals, with a method for each kind of rows."""

    def __init__(self, rows: ElementTimes, t_start: float, calendar: Calendar | None) -> None:
        self._rows = rows
        self._t_start = t_start
        self._calendar = calendar
        self._ends = rows.values
        self._previous = np.append(t_start, rows.values[:-1])

    def spacing(self, gaps: str | None) -> Spacing:
        """Return the spacing of the values. If they are too few to tell, the other rows may."""
        rows = self._rows
        spacing = self._spacing_of(rows.values)
        if spacing.usual is not None:
            return spacing
        if len(rows.empty) == 1:
            wider = self._spacing_of(np.union1d(rows.values, rows.empty))
        elif gaps == UNOBSERVED and len(rows.absent):
            wider = self._spacing_of(rows.shared)
        else:
            return spacing
        if wider.usual is None:
            return spacing
        lengths = np.diff(wider.ruler.measure(np.append(self._t_start, rows.values)))
        usual = wider.usual[wider.times.searchsorted(rows.values)]
        return Spacing(rows.values, wider.ruler, lengths, usual)

    def since_last_row(self) -> Floats:
        """Return the time of the last value before each, or of a later row with no value at all."""
        blank = np.append(-np.inf, self._rows.blank)
        begins: Floats = np.maximum(self._previous, blank[blank.searchsorted(self._ends) - 1])
        return begins

    def of_periods(self, starts: Floats, gaps: str | None) -> Floats:
        """Return the beginnings for rows that name periods, such as weeks.

        A count covers its period. The time before the first row is a burn-in.
        """
        rows = self._rows
        if gaps == COUNTED:
            return np.append(starts[0], self.since_last_row()[1:])
        if gaps is None:
            listed = np.append(rows.values, rows.empty)
            lacks_row = ~np.isin(starts, listed) & (starts >= rows.shared[0])
            if lacks_row.any():
                place = int(lacks_row.argmax())
                cause = f"has no row for the period that ends at {self._text(starts[place])}"
                raise Doubt(self._ends[place], f"{cause}. {_CHOICES}")
            absent = rows.absent
            if len(absent):
                raise self._absent(absent[0])
            self._refuse_pattern_of_empty_periods(starts)
        return starts

    def _refuse_pattern_of_empty_periods(self, starts: Floats) -> None:
        """Refuse values that may cover several periods, as weekly ones in daily rows do."""
        rows = self._rows
        later_starts = starts[1:]
        follows_empty = np.isin(later_starts, rows.empty)
        empty_count = np.ptp(rows.empty.searchsorted(self._ends))  # between the values
        has_slower_pace = empty_count > 1 and 2 * follows_empty.sum() > len(later_starts)
        beside_others = follows_empty & ~np.isin(later_starts, rows.blank)
        if has_slower_pace or not self._are_rare(beside_others):
            place = int(follows_empty.argmax())
            raise Doubt(
                self._ends[place + 1],
                f"has no value for the period that ends at {self._text(later_starts[place])}, nor "
                f"for others like it. Pass gaps='unobserved' if each value covers only its own "
                f"period, or {_OVER}. If these cells stand beside other values, gaps='counted' "
                f"makes each value cover all the time since the last",
            )

    def refuse_absent_rows(self, spacing: Spacing) -> None:
        """Refuse rows that other labels have, unless this one keeps to a slower pace of its own."""
        absent = self._rows.absent
        if not len(absent) or self._spacing_of(self._rows.shared).usual is None:
            return
        if spacing.usual is not None:  # `of_even` finds any gap before the last value
            usual = self._ends[-1] - spacing.usual_begins[-1]
            absent = absent[absent > self._ends[-1] + (1 - TOLERANCE) * usual]
        if len(absent):
            raise self._absent(absent[0])

    def of_even(self, spacing: Spacing, gaps: str | None) -> Floats:
        """Return the beginnings for values that have a usual interval.

        A value after a gap covers the usual interval, if a row or the user has said so.
        """
        usual_begins = spacing.usual_begins
        is_gap = spacing.absent_counts > 0
        begins = np.where(is_gap, usual_begins, self._previous)

        empty = self._cell_near(self._rows.empty, usual_begins, _ROUNDED_TIMES)
        has_empty = is_gap & ~np.isnan(empty)
        begins = np.where(has_empty, empty, begins)

        blank = self._cell_near(self._rows.blank, usual_begins, 2 * TOLERANCE)
        if np.isnan(blank[0]):
            last_row = self.since_last_row()[0]
            if last_row > usual_begins[0]:
                blank[0] = last_row  # it ends a burn-in, wherever it lies
        has_blank = spacing.is_long & ~np.isnan(blank)
        begins = np.where(has_blank, blank, begins)

        in_doubt = is_gap & ~has_blank & ~self._is_mishap(spacing, has_empty & ~has_blank)
        if gaps is None and in_doubt.any():
            place = int(in_doubt.argmax())
            lacking = "value" if has_empty[place] else "row"
            before = ("" if place else "the start, ") + self._text(self._previous[place])
            raise Doubt(
                self._ends[place],
                f"{self._text(self._ends[place])} follows {before}, with no {lacking} for "
                f"{self._text(usual_begins[place])}, though it is otherwise evenly spaced. "
                f"{_CHOICES}",
            )
        return begins

    def of_uneven(self, gaps: str | None) -> Floats:
        """Return the beginnings for values that have no usual interval.

        Each value covers the time since the last, as nothing says what else it might.
        """
        begins = self.since_last_row()
        lengths = self._ends - begins
        if len(lengths) > 1 and begins[0] == self._t_start:
            longest = (self._ends - self._previous)[1:].max()
            if lengths[0] > longest * (1 + TOLERANCE if gaps else _LONGEST_FIRST):
                raise Doubt(
                    self._ends[0],
                    f"{self._text(self._ends[0])} would cover all the time since the start, "
                    f"{self._text(self._t_start)}, while its other values have no usual interval. "
                    f"Add a row of empty cells where the first count begins, or {_OVER}, or pass "
                    f"gaps='counted' if it does cover all that time",
                )
        if len(lengths) == 1:
            self._refuse_lone_value(begins[0], gaps)
        elif gaps is None:
            self._refuse_cuts(begins)
        else:
            self._refuse_unobserved_cells()
        return begins

    def _refuse_lone_value(self, begin: float, gaps: str | None) -> None:
        """Refuse to count an only value across empty cells that may not have been observed."""
        rows = self._rows
        end = self._ends[0]
        passed_over = rows.empty[(rows.empty > begin) & (rows.empty < end)]
        if gaps is None:  # a final size may well stand beside the rows of another observation
            passed_over = np.intersect1d(passed_over, rows.shared)
        if len(passed_over):
            raise Doubt(
                end,
                f"its only value, at {self._text(end)}, follows empty cells. Pass gaps='counted' "
                f"for this observation if it covers all the time since {self._text(begin)}, or "
                f"{_OVER}",
            )

    def _refuse_cuts(self, begins: Floats) -> None:
        """Refuse blank rows that would leave a value much less time than the values are apart."""
        typical = np.sort(self._ends - self._previous)[(len(begins) - 1) // 2]
        is_cut = (begins > self._previous) & (self._ends - begins < (1 - 2 * TOLERANCE) * typical)
        if is_cut[1:].any():
            place = 1 + int(is_cut[1:].argmax())
            raise Doubt(
                self._ends[place],
                f"{self._text(self._ends[place])} follows a row without it, "
                f"{self._text(begins[place])}. Delete such rows if each value covers the time "
                f"since the last value, or pass gaps='unobserved' if it covers only the time "
                f"since the previous row",
            )

    def _refuse_unobserved_cells(self) -> None:
        """Refuse to guess how much was unobserved from rows that are there for other columns."""
        rows = self._rows
        between = np.setdiff1d(rows.empty, rows.blank)
        between = between[(between > self._ends[0]) & (between < self._ends[-1])]
        if len(between) and self._spacing_of(np.union1d(rows.values, rows.empty)).usual is not None:
            end = self._ends[self._ends.searchsorted(between[0])]
            raise Doubt(
                end,
                f"{self._text(end)} follows an empty cell, but its values have no usual interval "
                f"for it to cover. Pass gaps='counted' for this observation if each covers the "
                f"time since the last, or {_OVER}",
            )

    def _is_mishap(self, spacing: Spacing, has_empty: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return the gaps whose empty cells plainly were not observed.

        Those come before the first value, or are rare and single. Others may well be a weekend.
        """
        is_mishap: NDArray[np.bool_] = has_empty & (spacing.absent_counts == 1)
        if not self._are_rare(is_mishap[1:]):
            is_mishap[:] = False
        is_mishap[0] = has_empty[0]
        return is_mishap

    def _are_rare(self, is_gap: NDArray[np.bool_]) -> bool:
        """Return True if there is at most one gap, or if gaps are a small share of the values."""
        return bool(is_gap.sum() <= max(1, _MOST_LONE_CELLS * len(self._ends)))

    def _cell_near(self, cells: Floats, wanted: Floats, share: float) -> Floats:
        """Return the cell's time at which each usual interval nearly begins, or NaN."""
        nearest_cell = nearest(wanted, cells)
        is_near = np.abs(nearest_cell - wanted) <= share * (self._ends - wanted)
        return np.where(is_near & (nearest_cell > self._previous), nearest_cell, np.nan)

    def _absent(self, time: float) -> Doubt:
        """Return the doubt about a time at which other labels have a row and this one has none."""
        beside = self._ends[min(int(self._ends.searchsorted(time)), len(self._ends) - 1)]
        return Doubt(beside, f"has no row for {self._text(time)}, as other labels do. {_CHOICES}")

    def _spacing_of(self, times: Floats) -> Spacing:
        return Spacing.of(times, self._t_start, self._calendar)

    def _text(self, time: float) -> str:
        return time_text(time, self._calendar)
