"""What the rows of a table of data mean: the values, and the interval that each of them covers.

A column that holds a parameter becomes an input, which changes at the times of its rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gillespie_dask.dates import time_text
from gillespie_dask.errors import InputError, brief, suggest
from gillespie_dask.expressions.trees import names_in
from gillespie_dask.inference.data.cells import LIMIT_SIGNS, Cells, Mark, Sheet
from gillespie_dask.inference.data.intervals import COUNTED, UNOBSERVED, ZERO
from gillespie_dask.inference.data.observed import Interpretation, Observed
from gillespie_dask.inference.data.reading.sheet import read_sheet
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.results.spacing import TOLERANCE, Spacing, nearest
from gillespie_dask.problem.state.tallies import halts_for, snapped
from gillespie_dask.typedefs import Floats

_CHOICES = (UNOBSERVED, COUNTED, ZERO)
_MOST_SHOWN = 1000  # times that the results show of one unobserved gap


class Series(NamedTuple):
    """Data as a filter takes it. The tables are (time, observation)."""

    times: Floats  # increasing; those of all rows, with or without a value
    observation: tuple[str, ...]  # the elements that were ever observed, in the model's order
    values: Floats  # NaN where it was not observed
    is_limit: NDArray[np.bool_]  # whether the count is only known to be less than the value
    begins: Floats  # as in problem/state/tallies.py
    halts: Floats
    inputs: tuple[Input, ...]  # the parameters that are columns
    period: str | None  # that each row stands for


def read_data(
    data: Any, network: Network, t_start: float, gaps: Any = None, *, from_states: bool = False
) -> Series:
    """Return the `Series` that a `Data`, a DataFrame or a file gives for a model.

    `t_start` and `gaps` are as the user gave them to a filter. With `from_states`, `t_start` is the
    time of the states that the filter starts from.
    """
    choices = _checked_gaps(gaps, network)
    sheet = read_sheet(data, network)
    _refuse_early_rows(sheet, t_start, network, from_states)
    cells = sheet.observations
    observation_names = np.array([array_of(element) for element in cells.elements])
    element_count = (
        len(observation_names) if ZERO in choices.values() else len(np.unique(cells.element))
    )
    sheet.check_size(len(sheet.times), element_count)
    is_in_blank_row = _is_in_blank_row(cells, len(sheet.times))
    parts = []
    for name, choice in choices.items():
        its_cells = np.flatnonzero((observation_names == name)[cells.element])
        if len(its_cells):
            interpretation = Interpretation(
                sheet, its_cells, is_in_blank_row, network, t_start, choice, from_states=from_states
            )
            parts.append(interpretation.observed())
    elements = tuple(element for part in parts for element in part.elements)
    if not elements:
        raise InputError(
            f"{sheet.source}: nothing was observed: all the cells of observations are empty"
        )

    times = np.unique(np.concatenate([part.times for part in parts]))
    sheet.check_size(len(times), len(elements))
    if UNOBSERVED in choices.values() and sheet.period_starts is None:
        spacing = Spacing.of(times, t_start, network.calendar)
        times = _with_absent_times(spacing, most_times=sheet.most_entries // len(elements))
    values = _joined(parts, "values", times, np.nan)
    begins = snapped(_joined(parts, "begins", times, np.nan), np.append(t_start, times))
    halts = halts_for(times, begins, t_start, halts_at_start=network.counts_events_over)

    usual_lengths = _joined(parts, "usual", times, np.nan)
    begins = _with_unobserved(begins, usual_lengths, times, np.union1d(halts, t_start))
    begins = np.where(network.counts_firings(elements), begins, times[:, None])
    inputs = _parameter_inputs(sheet, network, t_start, times, elements, values)
    is_limit = _joined(parts, "is_limit", times, False)
    return Series(times, elements, values, is_limit, begins, halts, inputs, sheet.period)


def _checked_gaps(gaps: Any, network: Network) -> dict[str, str | None]:
    """Return the choice of `gaps` for each declared observation, or refuse a wrong one."""
    names = network.families.declared("observations")
    by_name = gaps if isinstance(gaps, Mapping) else dict.fromkeys(names, gaps)
    for name, choice in by_name.items():
        if name not in names:
            raise InputError(f"gaps: {brief(name)} is no observation{suggest(name, names)}")
        if not (choice is None or (isinstance(choice, str) and choice in _CHOICES)):
            raise InputError(
                f"gaps must be 'unobserved', 'counted' or 'zero', or map observations to these; "
                f"got {brief(choice)}"
            )
        is_named = by_name is gaps and choice in (COUNTED, ZERO)
        if is_named and not network.counts_firings(network.axes.elements(name)).any():
            raise InputError(f"gaps: {name} counts no firings, so {choice!r} does not apply to it")
    return {name: by_name.get(name) for name in names}


def _refuse_early_rows(sheet: Sheet, t_start: float, network: Network, from_states: bool) -> None:
    if sheet.times[0] < t_start:
        remedy = "give only the later rows" if from_states else "give an earlier t_start"
        begins = sheet.period_starts
        if begins is None:
            begins = sheet.times - max(dict(network.over).values(), default=0)
        is_usable = (sheet.times > t_start) & (begins >= t_start)
        if is_usable.any():
            where = sheet.where_from(int(is_usable.argmax()))
            remedy += f", or choose a range of times with gd.Data's {where}"
        cause = (
            f"{time_text(sheet.times[0], network.calendar)} lies before the start, "
            f"{time_text(t_start, network.calendar)}; {remedy}"
        )
        is_first = sheet.observations.time == 0
        if is_first.any():
            raise sheet.fault(sheet.observations, int(is_first.argmax()), cause)
        raise InputError(f"{sheet.source}: {cause}")


def _with_absent_times(spacing: Spacing, most_times: int) -> Floats:
    """Return the times with those that their gaps lack, so that results show the gaps too."""
    counts = np.where(spacing.is_multiple, spacing.absent_counts, 0)  # else their times are unknown
    gap_count = int(np.count_nonzero(counts))
    room_per_gap = (most_times - len(spacing.times)) // max(1, gap_count)
    shown = counts.clip(0, min(_MOST_SHOWN, room_per_gap))
    return np.union1d(spacing.times, spacing.absent_times(shown))


def _is_in_blank_row(cells: Cells, time_count: int) -> NDArray[np.bool_]:
    """Return for each cell whether no observation has anything in its row at its time."""
    rows = cells.row * time_count + cells.time  # with dates along the header, a row has many times
    is_filled = pd.Index(rows).isin(rows[cells.mark != Mark.EMPTY])  # NumPy's is ten times slower
    return ~np.asarray(is_filled, np.bool_)


def _joined(parts: Sequence[Observed], table: str, times: Floats, filler: float) -> NDArray[Any]:
    """Return one of the tables of all observations side by side, along all the times."""
    blocks = []
    for part in parts:
        block = np.full((len(times), len(part.elements)), filler)
        block[times.searchsorted(part.times)] = getattr(part, table)
        blocks.append(block)
    return np.hstack(blocks)


def _with_unobserved(begins: Floats, usual: Floats, times: Floats, halts: Floats) -> Floats:
    """Return `begins` with an interval added wherever an element has no value.

    The results show predicted reports for those times too. Such an interval has the usual length of
    the next value's, or else of the last's, and must begin at one of the filter's `halts`. Where no
    value covers a longer stretch between two rows, it is the whole of that.
    """
    has_value = ~np.isnan(begins)
    places = np.arange(len(times))[:, None]
    last = np.where(has_value, places, 0).max(axis=0)
    following = np.minimum.accumulate(np.where(has_value, places, len(times))[::-1])[::-1]
    next_or_last = np.minimum(following, last)
    lengths = np.take_along_axis(usual, next_or_last, axis=0)
    usual_begin = times[:, None] - lengths
    nearest_halt = nearest(usual_begin, halts)
    # Months differ by a little more than the tolerance.
    guessed = np.where(
        np.abs(nearest_halt - usual_begin) <= 1.1 * TOLERANCE * lengths, nearest_halt, np.nan
    )

    next_begin = np.take_along_axis(begins, next_or_last, axis=0)
    is_uncovered = (places > last) | (times[:, None] <= next_begin)
    previous = np.append(halts[0], times[:-1])[:, None]
    is_shorter = (previous > usual_begin) & (previous < times[:, None])
    guessed = np.where(np.isnan(guessed) & is_uncovered & ~is_shorter, previous, guessed)
    return np.where(has_value, begins, guessed)


def _parameter_inputs(
    sheet: Sheet,
    network: Network,
    t_start: float,
    times: Floats,
    observed: Sequence[str],
    values: Floats,
) -> tuple[Input, ...]:
    """Return an input for each parameter that is a column of the data.

    `values` are those of the `observed` elements at `times`. Each needs the parameters that it
    reads.
    """
    cells = sheet.parameters
    if not cells.elements:
        return ()
    is_limit = np.isin(cells.mark, [*LIMIT_SIGNS])
    if is_limit.any():
        cell = int(is_limit.argmax())
        header = sheet.headers[cells.column[cell]]
        raise sheet.fault(cells, cell, f"column {header!r} is a parameter, and takes no limit")
    table = np.full((len(times), len(cells.elements)), np.nan)
    table[times.searchsorted(sheet.times)[cells.time], cells.element] = cells.value
    _refuse_holes(sheet, network, times, table, observed, values)

    inputs = []
    has_values = ~np.isnan(table).all(axis=0)
    given = [element for element, kept in zip(cells.elements, has_values, strict=True) if kept]
    table = _filled(table[:, has_values])
    times = np.append(t_start, times[1:])  # the first number holds from the start
    for name, (places, columns) in network.families.gather(given).items():
        if places is None or len(places) == network.axes.count(name):
            inputs.append(_as_input(name, times, table[:, np.atleast_1d(columns)]))
        else:
            inputs += [_as_input(given[column], times, table[:, [column]]) for column in columns]
    return tuple(inputs)


def _refuse_holes(
    sheet: Sheet,
    network: Network,
    times: Floats,
    table: Floats,
    observed: Sequence[str],
    values: Floats,
) -> None:
    """Refuse a value whose law reads a parameter that has no number at its time."""
    columns = {element: column for column, element in enumerate(sheet.parameters.elements)}
    has_hole = np.isnan(table).any(axis=1)
    for place in np.flatnonzero((~np.isnan(values[has_hole])).any(axis=0)).tolist():
        for name in _names_read(network, observed[place]):
            if name not in columns:
                continue
            is_lacking = np.isnan(table[:, columns[name]]) & ~np.isnan(values[:, place])
            if is_lacking.any():
                when = time_text(times[is_lacking.argmax()], network.calendar)
                raise InputError(
                    f"{sheet.source}: {observed[place]} has a value for {when}, but the column of "
                    f"{name}, which it reads, has none; give both, or leave both empty"
                )


def _names_read(network: Network, element: str) -> Iterator[str]:
    """Yield the flat names that an element reads, directly or through definitions."""
    waiting = [element]
    seen = set[str]()
    while waiting:
        for name in names_in(network.element(waiting.pop())):
            if name not in seen:
                seen.add(name)
                yield name
                if network.families.section_of(name) == "definitions":
                    waiting.append(name)


def _filled(table: Floats) -> Floats:
    """Return the table with the last number, or else the first, wherever a column has none."""
    is_known = ~np.isnan(table)
    rows = np.where(is_known, np.arange(len(table))[:, None], is_known.argmax(axis=0))
    return np.take_along_axis(table, np.maximum.accumulate(rows), axis=0)


def _as_input(name: str, times: Floats, table: Floats) -> Input:
    """Return an input with only the rows of the table at which a value changes."""
    is_new = np.append(True, (table[1:] != table[:-1]).any(axis=1))
    return Input(name, (), times[is_new], np.ascontiguousarray(table[is_new]))
