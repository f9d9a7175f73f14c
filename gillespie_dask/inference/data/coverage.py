"""Tells in a line what data there is for an observation: its span, intervals and missing values."""

from collections.abc import Iterator, Sequence

import numpy as np

from gillespie_dask.dates import Calendar, time_text
from gillespie_dask.model.display import counted
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.results.filtering import FilterData
from gillespie_dask.problem.results.spacing import TOLERANCE, Spacing
from gillespie_dask.typedefs import Floats


def describe_series(
    name: str, times: Floats, lengths: Floats | None, missing: int, calendar: Calendar | None
) -> str:
    """Return the line for values at these increasing times.

    `lengths` are those of the intervals that they count firings over, if they do.
    """
    if not len(times):
        return f"{name}: no values"
    first = time_text(times[0], calendar)
    parts = [f"{first} to {time_text(times[-1], calendar)}" if len(times) > 1 else first]
    if len(times) > 1:
        parts.append(f"every {_range_of(np.diff(times), calendar)}")
    if lengths is not None:
        parts.append(f"each over {_range_of(lengths, calendar)}")
    parts.append(f"{missing:,} missing" if missing else "none missing")
    return f"{name}: {', '.join(parts)}"


def describe_data(
    filter_data: FilterData, begins: Floats, elements: Sequence[str], network: Network
) -> Iterator[str]:
    """Yield a line for each observation with data. `elements` are the columns of the tables."""
    times = filter_data.times
    counts_firings = network.counts_firings(elements)
    for name, (_, places) in network.families.gather(elements).items():
        columns = np.atleast_1d(places)
        has_value = ~np.isnan(filter_data.values[:, columns])
        if not has_value.any():
            continue
        is_count = has_value & counts_firings[columns]
        lengths = np.where(is_count, times[:, None] - begins[:, columns], 0)
        # Most elements have the same intervals at the same times, so each pattern is judged once.
        patterns, repeats = np.unique(np.where(has_value, lengths, -1), axis=1, return_counts=True)
        reported = times[has_value.any(axis=1)]
        missing = 0
        for pattern, repeat in zip(patterns.T, repeats.tolist(), strict=True):
            is_given = pattern >= 0
            missing += repeat * _missing(
                times[is_given], pattern[is_given], reported, network.calendar
            )
        counted_over = lengths[is_count] if is_count.any() else None
        line = describe_series(name, reported, counted_over, missing, network.calendar)
        yield f"{line}, {counted(int(has_value.sum()), 'value')}"


def _missing(times: Floats, lengths: Floats, reported: Floats, calendar: Calendar | None) -> int:
    """Return how many values are lacking between the first and the last, and are in no other.

    An element with no pace of its own lacks one where another of its observation was `reported`.
    """
    if len(times) < 2:
        return 0
    apart = np.diff(times)
    spacing = Spacing.of(times, times[0] - max(lengths[0], 0), calendar)
    is_uncovered = apart > (1 + TOLERANCE) * lengths[1:]
    if spacing.usual is None:
        return int((np.diff(reported.searchsorted(times)) - 1)[is_uncovered].sum())
    return int(spacing.absent_counts[1:][is_uncovered].sum())


def _range_of(lengths: Floats, calendar: Calendar | None) -> str:
    """Return the words for some lengths of time, such as "7 days" or "28 to 31 days"."""
    shortest = f"{lengths.min():.6g}"
    longest = f"{lengths.max():.6g}"
    text = shortest if shortest == longest else f"{shortest} to {longest}"
    if calendar is None:
        return text
    return "1 day" if text == "1" else f"{text} days"
