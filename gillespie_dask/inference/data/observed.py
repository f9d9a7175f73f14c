"""The values of one observation in a table of data, and the time that each of them covers."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates import time_text
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import InputError, brief
from gillespie_dask.inference.data.cells import LIMIT_SIGNS, Mark, Sheet
from gillespie_dask.inference.data.intervals import (
    COUNTED,
    UNOBSERVED,
    ZERO,
    Doubt,
    ElementTimes,
    Intervals,
    find_intervals,
)
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.results.spacing import TOLERANCE, Ruler, Spacing
from gillespie_dask.problem.state.tallies import snapped
from gillespie_dask.typedefs import Floats, Ints

GREATEST_LIMIT = 1000  # of `<n`, whose probability is a sum of n terms
MOST_ZEROS = 10**6  # times at which `gaps="zero"` puts in rows
_FEWEST_RISING = 10  # values that never fall, to be taken for running totals
_RISES_PER_FALL = 15  # the fewest, in running totals that are corrected or begin anew each year
_SLOWER_PACE = 4  # times the fastest, among rows that are left out where they would hold a zero
_NO_CELL = -1


class _Holds(IntEnum):
    """What there is for one element at one time."""

    ABSENT = 0
    VALUE = 1
    EMPTY = 2
    BLANK = 3  # an empty cell that ends an interval, as one in a row with no value at all does


class Observed(NamedTuple):
    """The elements of one observation that have values. The tables are (time, element)."""

    elements: tuple[str, ...]
    times: Floats
    values: Floats  # NaN where there is none
    is_limit: NDArray[np.bool_]
    begins: Floats  # of the interval of each value that counts firings, and else NaN
    usual: Floats  # the usual length of such an interval there, if there is one


class Interpretation:
    """Reads the `cells` of a sheet that belong to one observation, as tables of (time, element).

    `observed` changes the tables in place, so call it only once. `from_states` says that the
    paths have a past before `t_start`, whose firings are not known.
    """

    def __init__(
        self,
        sheet: Sheet,
        cells: Ints,
        is_in_blank_row: NDArray[np.bool_],
        network: Network,
        t_start: float,
        gaps: str | None,
        *,
        from_states: bool = False,
    ) -> None:
        self._sheet = sheet
        self._network = network
        self._t_start = t_start
        self._gaps = gaps
        self._from_states = from_states
        all_cells = sheet.observations
        self._name = array_of(all_cells.elements[all_cells.element[cells[0]]])
        places = np.flatnonzero([array_of(element) == self._name for element in all_cells.elements])
        if gaps != ZERO:  # an element without a cell then has no value either
            places = np.unique(all_cells.element[cells])
        self._elements = [all_cells.elements[place] for place in places]
        self._counts_firings = network.counts_firings(self._elements)
        self._over = network.over.get(self._name)
        self._law = network.observations[network.families.of(self._name)[0]].op

        self._times = sheet.times
        self._period_starts = sheet.period_starts
        shape = len(sheet.times), len(places)
        where = all_cells.time[cells], places.searchsorted(all_cells.element[cells])
        self._cells = np.full(shape, _NO_CELL)
        self._cells[where] = cells
        self._values = np.full(shape, np.nan)
        self._values[where] = all_cells.value[cells]
        self._marks = np.full(shape, Mark.EMPTY, np.int8)
        self._marks[where] = all_cells.mark[cells]
        self._holds = np.full(shape, _Holds.ABSENT, np.int8)
        self._holds[where] = np.where(is_in_blank_row[cells], _Holds.BLANK, _Holds.EMPTY)
        # A row with neither a label nor a value is blank for every label.
        has_value = np.bincount(all_cells.time[~is_in_blank_row], minlength=len(sheet.times)) > 0
        self._holds[~has_value & (self._cells == _NO_CELL).all(axis=1)] = _Holds.BLANK
        self._holds[~np.isnan(self._values)] = _Holds.VALUE

    def observed(self) -> Observed:
        """Return the values with their intervals, or refuse those that have two readings."""
        self._check_limits()
        self._read_dashes()
        if self._name in (self._sheet.cumulative or ()) and self._counts_firings.any():
            self._check_counts(may_leave_out=False)
            intervals = self._take_differences()
        else:
            self._check_counts(may_leave_out=self._gaps == UNOBSERVED)
            self._refuse_running_totals()
            if self._gaps == ZERO and self._counts_firings.any():
                self._put_in_zeros()
            self._refuse_counts_at_start()
            intervals = self._find_intervals()
            if self._from_states:
                self._check_first_counts(intervals)
        has_value = ~np.isnan(self._values)
        begins = np.where(has_value & self._counts_firings, intervals.begins, np.nan)
        begins = snapped(begins, np.append(self._t_start, self._times))
        self._refuse_early_intervals(begins)
        is_limit = has_value & (self._marks == Mark.BELOW)
        kept = np.flatnonzero(has_value.any(axis=0))
        return Observed(
            elements=tuple(self._elements[place] for place in kept),
            times=self._times,
            values=self._values[:, kept],
            is_limit=is_limit[:, kept],
            begins=begins[:, kept],
            usual=intervals.usual[:, kept],
        )

    def _check_limits(self) -> None:
        """Refuse a cell such as `<5` unless it is a small whole limit on a count."""
        if (is_above := self._marks == Mark.ABOVE).any():
            cause = "is a lower limit, which gd.Snapshots takes, and a series in time does not"
            raise self._bad_cell(is_above, f"{cause}; give a number, or leave the cell empty")
        is_limit = self._marks == Mark.BELOW
        if is_limit.any() and not DISTRIBUTIONS[self._law].whole:
            cause = f"is a limit, which only a distribution of counts takes, and not {self._law}"
            raise self._bad_cell(is_limit, f"{cause}; give a number, or leave the cell empty")
        limits = self._values
        is_valid = (limits >= 1) & (limits <= GREATEST_LIMIT) & (limits % 1 == 0)
        is_wrong = is_limit & ~is_valid
        if is_wrong.any():
            cause = f"needs a whole number from 1 to {GREATEST_LIMIT:,} as its limit"
            raise self._bad_cell(is_wrong, cause)

    def _read_dashes(self) -> None:
        """Give each dash among counts of firings the meaning that `gaps` chooses."""
        is_dash = (self._marks == Mark.DASH) & self._counts_firings
        if self._gaps == ZERO:
            self._values[is_dash] = 0
            self._holds[is_dash] = _Holds.VALUE
        elif self._gaps is not None:
            self._holds[is_dash] = _Holds.EMPTY if self._gaps == COUNTED else _Holds.BLANK
        elif is_dash.any():
            raise self._bad_cell(
                is_dash,
                "stands among counts of firings, where it may mean none or unknown. Pass "
                "gaps='zero' if there were none, gaps='unobserved' if that is unknown, or "
                "gaps='counted' if they are in the next value (in a command, --gaps)",
            )

    def _check_counts(self, *, may_leave_out: bool) -> None:
        """Refuse fractional counts, and negative ones unless they may be left out."""
        if not DISTRIBUTIONS[self._law].whole:
            return
        if may_leave_out:
            self._leave_out(self._values < 0)
        is_wrong = (self._values < 0) | (self._values % 1 > 0)
        if is_wrong.any():
            remedy = "leave a cell empty if it was not observed"
            if self._values[is_wrong][0] < 0:
                remedy += ", or pass gaps='unobserved' to leave out every negative correction"
            cause = f"is no count, and {self._law} gives only whole numbers from 0; {remedy}"
            raise self._bad_cell(is_wrong, cause)

    def _leave_out(self, where: NDArray[np.bool_]) -> None:
        self._values[where] = np.nan
        self._holds[where] = _Holds.BLANK

    def _refuse_running_totals(self) -> None:
        """Refuse values that look like running totals, unless `cumulative` was given."""
        if self._sheet.cumulative is not None:
            return
        is_rising = self._rising_elements()
        if not is_rising.any():
            return
        # Any list settles every observation, so the advice must leave none out.
        all_cells = self._sheet.observations
        name_of_cell = np.array([array_of(element) for element in all_cells.elements])[
            all_cells.element
        ]
        no_blanks = np.zeros(len(name_of_cell), bool)
        names = []
        for name in dict.fromkeys(name_of_cell.tolist()):
            cells = np.flatnonzero(name_of_cell == name)
            other = Interpretation(
                self._sheet, cells, no_blanks, self._network, self._t_start, None
            )
            if name == self._name or other._rising_elements().any():
                names.append(name)
        raise self._bad_firings(
            ~np.isnan(self._values) & is_rising,
            f"its values never fall, or hardly ever, as with running totals. Pass gd.Data(..., "
            f"cumulative={names}) with every observation that holds such totals, or cumulative=[] "
            f"if each value counts only its own interval (in a command, --cumulative)",
        )

    def _rising_elements(self) -> NDArray[np.bool_]:
        """Return for each element whether it hardly ever falls.

        If fewer than half of the elements are like that, it is taken for chance and none counts.
        """
        values = np.where(self._marks == Mark.BELOW, np.nan, self._values)
        steps = np.diff(np.take_along_axis(values, _last_known(values), axis=0), axis=0)
        rises = (steps > 0).sum(axis=0)
        falls = (steps < 0).sum(axis=0)
        is_long = (~np.isnan(values)).sum(axis=0) >= _FEWEST_RISING
        can_tell = self._counts_firings & is_long & (rises + falls > 0)
        is_rising: NDArray[np.bool_] = can_tell & (rises >= _RISES_PER_FALL * falls)
        return is_rising if 2 * is_rising.sum() >= can_tell.sum() else np.zeros_like(is_rising)

    def _take_differences(self) -> Intervals:
        """Turn running totals into counts. A total that is missing or a limit is passed over."""
        totals = np.where(self._marks == Mark.BELOW, np.nan, self._values)
        times = np.append(self._t_start, self._times)
        padded = np.vstack([np.zeros(totals.shape[1]), totals])  # with the total at the start
        last_known = _last_known(padded)
        if self._over is None:
            earlier = last_known[:-1]
        else:
            wanted = snapped(self._times - self._over, times)
            earlier = last_known[(times.searchsorted(wanted, side="right") - 1).clip(min=0)]
            totals[times[earlier] != wanted[:, None]] = np.nan
        begins = times[earlier]
        counts = totals - np.take_along_axis(padded, earlier, axis=0)
        counts[self._is_only_baseline(begins, earlier == 0, ~np.isnan(totals))] = np.nan
        if self._from_states:
            lacks_baseline = (earlier == 0) & ~np.isnan(counts) & self._counts_firings
            if lacks_baseline.any() and self._gaps != UNOBSERVED:
                raise self._bad_firings(
                    lacks_baseline,
                    f"its running total at the time of the states, {self._text(self._t_start)}, "
                    f"is not given. Add a row for that time with only the totals, or pass "
                    f"gaps='unobserved' to count from this total on",
                )
            counts[lacks_baseline] = np.nan

        is_negative = counts < 0
        if DISTRIBUTIONS[self._law].whole and is_negative.any():
            if self._gaps != UNOBSERVED:
                raise self._bad_cell(
                    is_negative,
                    "is less than the running total before it; correct one of them, or pass "
                    "gaps='unobserved' to leave out every negative correction",
                )
            counts[is_negative] = np.nan
        self._values = counts
        return Intervals(begins, self._times[:, None] - begins)

    def _is_only_baseline(
        self, begins: Floats, is_first: NDArray[np.bool_], has_total: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Return the first totals that count no time at all, or all of a burn-in."""
        is_baseline: NDArray[np.bool_] = begins == self._times[:, None]
        if self._gaps == UNOBSERVED and self._over is None:
            lengths = np.where(has_total, self._times[:, None] - begins, 0)
            longest_other = np.where(is_first, 0, lengths).max(axis=0)
            is_baseline |= (
                is_first & (longest_other > 0) & (lengths > (1 + TOLERANCE) * longest_other)
            )
        return is_baseline

    def _put_in_zeros(self) -> None:
        """Give each element a zero wherever it lacks one of the observation's rows."""
        listed = self._times[(self._holds == _Holds.VALUE).any(axis=1)]
        if not len(listed):
            return
        absent = snapped(self._absent_times(listed), self._times)
        times = np.union1d(self._times, absent)
        places = times.searchsorted(self._times)

        def widened(table: NDArray[Any], filler: float) -> NDArray[Any]:
            wider = np.full((len(times), *table.shape[1:]), filler, table.dtype)
            wider[places] = table
            return wider

        if self._period_starts is not None:
            starts = widened(self._period_starts, np.nan)
            self._period_starts = np.where(np.isnan(starts), np.roll(times, 1), starts)
        self._times = times
        self._cells = widened(self._cells, _NO_CELL)
        self._values = widened(self._values, np.nan)
        self._marks = widened(self._marks, Mark.EMPTY)
        self._holds = widened(self._holds, _Holds.ABSENT)
        is_due = np.isin(times, np.append(listed, absent)) & (times > self._t_start)
        is_zero = is_due[:, None] & (self._holds == _Holds.ABSENT) & self._counts_firings
        self._values[is_zero] = 0
        self._holds[is_zero] = _Holds.VALUE

    def _absent_times(self, listed: Floats) -> Floats:
        """Return the times at which no element has a value, though the spacing calls for one."""
        calendar = self._network.calendar
        blank = self._times[(self._holds == _Holds.BLANK).any(axis=1) & (self._times < listed[0])]
        first_begin = float(blank.max(initial=self._t_start))
        spacing = Spacing.of(listed, first_begin, calendar)
        if self._period_starts is not None:
            starts = self._period_starts[self._times.searchsorted(listed)]
            ruler = Ruler.through(np.union1d(starts, listed), self._t_start, calendar)
            lengths = np.diff(ruler.measure(np.append(starts[0], listed)))
            spacing = Spacing(listed, ruler, lengths, ruler.measure(listed) - ruler.measure(starts))
        elif len(listed) > 1:
            spacing = spacing._replace(usual=_finest_paces(spacing))
        counts = spacing.absent_counts
        if counts[0] and spacing.usual is not None:  # only whole intervals are known to be empty
            whole = np.floor(spacing.lengths[0] / spacing.usual[0] + 1e-9) - 1
            counts[0] = whole if self._over is None else 0
        if counts.sum() > MOST_ZEROS:
            raise InputError(
                f"{self._sheet.source}: gaps='zero' would put in {counts.sum():,.0f} rows for "
                f"{self._name}, which is more than the limit of {MOST_ZEROS:,}"
            )
        self._sheet.check_size(len(self._times) + int(counts.sum()), len(self._elements))
        return spacing.absent_times(counts)

    def _refuse_counts_at_start(self) -> None:
        at_start = (self._times == self._t_start)[:, None] & ~np.isnan(self._values)
        covers_no_time = at_start & self._counts_firings
        if covers_no_time.any():
            remedy = "" if self._from_states else "give a t_start one interval earlier, or "
            raise self._bad_firings(
                covers_no_time,
                f"{self._text(self._t_start)} is the very start, so there are none to count. A "
                f"time in the data is the END of its interval: if these times are beginnings, "
                f"shift each to its interval's end, or give gd.Data their period; if they are "
                f"ends, {remedy}leave this cell empty",
            )

    def _find_intervals(self) -> Intervals:
        """Return the interval of each count: the model's `over`, or else what the rows say."""
        if self._over is not None:
            lengths = np.full(self._values.shape, self._over)
            return Intervals(self._times[:, None] - lengths, lengths)
        intervals = Intervals(*np.full((2, *self._values.shape), np.nan))
        has_value = self._holds == _Holds.VALUE
        shared = self._times[has_value.any(axis=1)]
        by_pattern: dict[bytes, Intervals] = {}  # most elements have the same rows
        for element in np.flatnonzero(self._counts_firings & has_value.any(axis=0)).tolist():
            pattern = self._holds[:, element].tobytes()
            if pattern not in by_pattern:
                by_pattern[pattern] = self._intervals_of(element, shared)
            intervals.begins[has_value[:, element], element] = by_pattern[pattern].begins
            intervals.usual[has_value[:, element], element] = by_pattern[pattern].usual
        return intervals

    def _intervals_of(self, element: int, shared: Floats) -> Intervals:
        holds = self._holds[:, element]
        has_value = holds == _Holds.VALUE
        rows = ElementTimes(
            values=self._times[has_value],
            empty=self._times[(holds == _Holds.EMPTY) | (holds == _Holds.BLANK)],
            blank=self._times[holds == _Holds.BLANK],
            shared=shared,
            period_starts=None if self._period_starts is None else self._period_starts[has_value],
        )
        gaps = UNOBSERVED if self._gaps == ZERO else self._gaps  # for the cells that are empty
        try:
            return find_intervals(rows, gaps, self._t_start, self._network.calendar)
        except Doubt as doubt:
            at_fault = np.zeros(self._values.shape, bool)
            at_fault[self._times == doubt.time, element] = True
            raise self._bad_firings(at_fault, doubt.cause) from None

    def _check_first_counts(self, intervals: Intervals) -> None:
        """Refuse or leave out first counts that may reach back to before the start states.

        A weekly count in daily rows does so if the states are from the middle of a week.
        """
        if self._gaps == COUNTED or self._over is not None or self._period_starts is not None:
            return
        is_first = ~np.isnan(self._values) & (intervals.begins == self._t_start)
        lengths = (self._times - self._t_start)[:, None]
        is_short = lengths < (1 - TOLERANCE) * intervals.usual
        follows_rows = (self._times[:-1] > self._t_start).cumsum() > 0
        has_unknown_pace = np.isnan(intervals.usual) & np.append(False, follows_rows)[:, None]
        in_doubt = is_first & (is_short | has_unknown_pace)
        if in_doubt.any() and self._gaps != UNOBSERVED:
            raise self._bad_firings(
                in_doubt,
                f"this value may also cover time before the states, {self._text(self._t_start)}. "
                f"Pass gaps='counted' for this observation if it covers only the time since then. "
                f"Otherwise, start from states at the time of its previous value",
            )
        self._values[in_doubt] = np.nan

    def _refuse_early_intervals(self, begins: Floats) -> None:
        is_early = begins < self._t_start
        if is_early.any():
            remedy = "start from earlier states" if self._from_states else "give an earlier t_start"
            raise self._bad_firings(
                is_early,
                f"this value covers the time from {self._text(begins[is_early][0])}, which is "
                f"before the start, {self._text(self._t_start)}; {remedy}, or leave the cell empty",
            )

    def _bad_cell(self, where: NDArray[np.bool_], cause: str) -> InputError:
        """Return an error about what the first of these cells holds."""
        all_cells = self._sheet.observations
        cell = self._cells[where][0]
        if all_cells.mark[cell] == Mark.DASH:
            shown = "the dash"
        else:
            prefix = LIMIT_SIGNS.get(Mark(all_cells.mark[cell]), "")
            shown = f"{prefix}{all_cells.value[cell]:.15g}"
        header = brief(self._sheet.headers[all_cells.column[cell]])
        return self._sheet.fault(all_cells, cell, f"{shown} in column {header} {cause}")

    def _bad_firings(self, where: NDArray[np.bool_], cause: str) -> InputError:
        """Return an error about the interval of the first of these values."""
        all_cells = self._sheet.observations
        element = self._elements[where.nonzero()[1][0]]
        cell = self._cells[where][0]
        if cell == _NO_CELL:  # a zero that was put in
            return InputError(f"{self._sheet.source}: {element} counts firings, and {cause}")
        header = self._sheet.headers[all_cells.column[cell]]
        column = "" if header in (element, self._name) else f" in column {brief(header)}"
        return self._sheet.fault(all_cells, cell, f"{element}{column} counts firings, and {cause}")

    def _text(self, time: float) -> str:
        return time_text(time, self._network.calendar)


def _last_known(table: Floats) -> Ints:
    """Return for each cell the last row up to its own in which its column has a number, or 0."""
    places = np.arange(len(table))[:, None]
    return np.maximum.accumulate(np.where(np.isnan(table), 0, places))


def _finest_paces(spacing: Spacing) -> Floats:
    """Return the spacing of rows that are left out where they would hold a zero.

    Where most are left out the intervals are uneven, but each is a multiple of the same step.
    """
    between = spacing.lengths[1:]
    usual = spacing.usual
    if usual is not None:
        steps = between / usual.min()
        if (np.abs(steps - np.rint(steps).clip(min=1)) <= 2 * TOLERANCE).all():
            # Rows that chance leaves a few steps apart make no pace, as weekly ones do.
            return np.where(usual < _SLOWER_PACE * usual.min(), usual.min(), usual)
    are_whole = (between % 1 == 0).all() and between.max() < 2**53
    step = np.gcd.reduce(between.astype(np.int64)) if are_whole else between.min()
    return np.full(len(spacing.times), float(step))
