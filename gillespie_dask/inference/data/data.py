"""What the rows of a table of data mean: the values, and the interval that each of them covers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gillespie_dask.dates import time_text
from gillespie_dask.errors import InputError, brief, suggest
from gillespie_dask.inference.data.cells import Cells, Mark, Sheet
from gillespie_dask.inference.data.data_parameters import parameter_inputs
from gillespie_dask.inference.data.intervals import COUNTED, UNOBSERVED, ZERO
from gillespie_dask.inference.data.observed import Interpretation, Observed, array_of
from gillespie_dask.inference.data.reading.sheet import read_sheet
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.results.spacing import TOLERANCE, Spacing, nearest
from gillespie_dask.problem.state.tallies import snapped, stops_for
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
    stops: Floats
    inputs: tuple[Input, ...]  # the parameters that are columns


def read_data(data: Any, network: Network, t_start: float, gaps: Any = None) -> Series:
    """Return the meaning of a `Data`, a DataFrame or a file. The last two are a filter's."""
    choices = _checked_gaps(gaps, network)
    sheet = read_sheet(data, network)
    _refuse_early_rows(sheet, t_start, network)
    cells = sheet.observations
    arrays = np.array([array_of(element) for element in cells.elements])
    element_count = len(arrays) if ZERO in choices.values() else len(np.unique(cells.element))
    sheet.check_size(len(sheet.times), element_count)
    is_in_blank_row = _is_in_blank_row(cells, len(sheet.times))
    parts = []
    for name, choice in choices.items():
        if len(chosen := np.flatnonzero((arrays == name)[cells.element])):
            reading = Interpretation(sheet, chosen, is_in_blank_row, network, t_start, choice)
            parts.append(reading.observed())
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
    stops = stops_for(times, begins, t_start, halts_at_start=network.counts_events_over)

    usual = _joined(parts, "usual", times, np.nan)
    begins = _with_unobserved(begins, usual, times, np.union1d(stops, t_start))
    begins = np.where(network.counts_firings(elements), begins, times[:, None])
    inputs = parameter_inputs(sheet, network, t_start, times, elements, values)
    is_limit = _joined(parts, "is_limit", times, False)
    return Series(times, elements, values, is_limit, begins, stops, inputs)


def _checked_gaps(gaps: Any, network: Network) -> dict[str, str | None]:
    """Return the choice for each declared observation."""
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


def _refuse_early_rows(sheet: Sheet, t_start: float, network: Network) -> None:
    if sheet.times[0] < t_start:
        cause = (
            f"{time_text(sheet.times[0], network.calendar)} lies before the start, "
            f"{time_text(t_start, network.calendar)}; give an earlier t_start, or choose a range "
            f"of times with gd.Data's where="
        )
        if (is_first := sheet.observations.time == 0).any():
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


def _with_unobserved(begins: Floats, usual: Floats, times: Floats, stops: Floats) -> Floats:
    """Add an interval for the bands of an element at the times where it has no value.

    It has the usual length of the next value's, or else of the last's, and must begin at a stop.
    Where no value covers a longer stretch between two rows, it is the whole of that.
    """
    has_value = ~np.isnan(begins)
    places = np.arange(len(times))[:, None]
    last = np.where(has_value, places, 0).max(axis=0)
    following = np.minimum.accumulate(np.where(has_value, places, len(times))[::-1])[::-1]
    lengths = np.take_along_axis(usual, np.minimum(following, last), axis=0)
    wanted = times[:, None] - lengths
    found = nearest(wanted, stops)
    # Months differ by a little more than the tolerance.
    guessed = np.where(np.abs(found - wanted) <= 1.1 * TOLERANCE * lengths, found, np.nan)

    next_begin = np.take_along_axis(begins, np.minimum(following, last), axis=0)
    is_uncovered = (places > last) | (times[:, None] <= next_begin)
    previous = np.append(stops[0], times[:-1])[:, None]
    is_shorter = (previous > wanted) & (previous < times[:, None])
    guessed = np.where(np.isnan(guessed) & is_uncovered & ~is_shorter, previous, guessed)
    return np.where(has_value, begins, guessed)
