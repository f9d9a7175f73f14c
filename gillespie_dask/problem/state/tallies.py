"""How a path counts firings for observations whose intervals are not those between output times.

A *tally* counts the firings of one reaction or event. A path keeps a running total of each, and a
*reading*, a copy of those totals, from every time at which an interval has begun that is still
open. A report takes the totals less the reading from its own beginning. Readings are numbered by
where they are kept, and a number is used again once nothing needs its reading.

Engines run from *halt* to halt: the output times, and others at which an interval begins. A table
of *begins* has the beginning of the interval for each output time and observation. It holds NaN
where no report is made, and the output time itself for an observation that reads no firings.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from gillespie_dask.typedefs import Floats, Ints

NO_REPORT = -1
_START = 0  # the reading that always holds zeros
_ROUNDING = 2.0**-40  # times that differ by less than this share of the largest one are the same


class TallyPlan(NamedTuple):
    """The readings that are taken and used at each halt. It is the same for all paths."""

    halts: Floats
    outputs: Ints  # the place of each output time among the halts
    readings: Ints  # the one that holds the totals at the start, and then at each halt
    firings_from: Ints  # for each halt, the reading of the previous output time
    reports_from: Ints  # (halt, observation): the reading of its interval's beginning, or NO_REPORT

    @property
    def reading_count(self) -> int:
        """The number of readings that a path needs room for."""
        return int(self.readings.max()) + 1

    def place_of(self, halt: float) -> int:
        """Return the place of a time among the halts."""
        return int(self.halts.searchsorted(halt))

    def bytes_per_path(self, tallies: int) -> int:
        """Return the memory that one path with so many tallies takes."""
        return 8 * self.reading_count * tallies

    def for_paths(self, paths: int, tallies: int) -> "Tallies":
        """Return zeroed totals for so many paths and tallies."""
        return Tallies(self, np.zeros((paths, self.reading_count, tallies)))


class Tallies(NamedTuple):
    """The readings of a bank's firings, and the plan that says where each one lies."""

    plan: TallyPlan
    totals: Floats  # (path, reading, tally)


def snapped(begins: Floats, known: Floats) -> Floats:
    """Return `begins`, with a known time in place of each that only rounding keeps from one."""
    known = np.unique(known)
    slack = _ROUNDING * np.abs(known).max()
    nearest = known[known.searchsorted(begins - slack).clip(max=len(known) - 1)]
    return np.where(np.abs(nearest - begins) <= slack, nearest, begins)


def halts_for(times: Floats, begins: Floats, t_start: float, *, halts_at_start: bool) -> Floats:
    """Return the output times, together with the times after the start at which intervals begin.

    With `halts_at_start`, an interval from the start leaves out the events of that instant.
    """
    is_halt = begins >= t_start if halts_at_start else begins > t_start
    return np.union1d(times, begins[is_halt])


def plan_tallies(halts: Floats, times: Floats, begins: Floats) -> TallyPlan | None:
    """Return the plan, or None if every report simply covers the time since the last output.

    Each of `begins` is NaN, a halt or the start.
    """
    outputs = halts.searchsorted(times)
    is_made = ~np.isnan(begins)
    # Beginnings are numbered from 0 for the start, so halt n itself has the number n + 1.
    beginnings = np.minimum(halts.searchsorted(begins, side="right"), outputs[:, None])
    if len(halts) == len(times) and is_made.all() and (beginnings == outputs[:, None]).all():
        return None
    after_outputs = np.append(0, outputs + 1)
    previous_output = after_outputs[outputs.searchsorted(np.arange(len(halts)))]

    last_read = np.arange(len(halts) + 1)  # the next halt adds its tallies to each
    np.maximum.at(last_read, previous_output, np.arange(len(halts)))
    np.maximum.at(last_read, beginnings[is_made], outputs[is_made.nonzero()[0]])
    readings = _assign_readings(last_read)

    reports_from = np.full((len(halts), begins.shape[1]), NO_REPORT)
    reports_from[outputs] = np.where(is_made, readings[beginnings], NO_REPORT)
    return TallyPlan(halts, outputs, readings, readings[previous_output], reports_from)


def _assign_readings(last_read: Ints) -> Ints:
    """Return the number of each beginning's reading, given the last halt that uses it.

    No halt overwrites a reading that it uses, so an engine may take a path to a halt a second time.
    """
    readings = [_START]
    free: list[int] = []
    freed_after = defaultdict[int, list[int]](list)
    reading_count = 1
    for halt, last in enumerate(last_read[1:].tolist()):
        if not free:
            free.append(reading_count)
            reading_count += 1
        readings.append(free.pop())
        freed_after[last].append(readings[-1])
        free += freed_after.pop(halt, [])
    return np.array(readings, np.int64)
