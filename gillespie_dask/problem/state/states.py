"""The state of a path as a value, and the bank of such states that an engine advances."""

from typing import NamedTuple

import numpy as np

from gillespie_dask.problem.state.grid import StepGrid
from gillespie_dask.problem.state.pending_entries import Pending
from gillespie_dask.problem.state.tallies import Tallies
from gillespie_dask.typedefs import Floats, Ints, Words


class States(NamedTuple):
    """All that the future of some paths depends on: C-contiguous arrays with a row for each."""

    clock: Floats
    counts: Ints  # (path, species)
    parameters: Floats  # (path, slot): those of `Bank.slots`
    triggers: Ints  # (path, event): whether its condition held when it was last tested
    next_change: Ints  # the line of the timetable that is due next
    last_active: Floats  # if nothing can fire now, nothing could after this time
    streams: Words  # (path, 4): the high and low halves of a PCG's state and of its increment
    draw_streams: Words  # the same for the model's own draws; without columns if it has none
    pending_count: Ints  # how many entries it has in the bank's `Pending`


class Timetable(NamedTuple):
    """Changes of parameter, sorted by time. One row serves all paths, or each has its own.

    Every row ends with an infinite time.
    """

    times: Floats
    slots: Ints  # among the problem's parameters
    values: Floats


class Bank(NamedTuple):
    """Paths that are computed together."""

    states: States
    shared: Floats  # a value for each of the problem's parameters
    slots: Ints  # those of them that vary or change, in order; each state has its own values
    timetable: Timetable
    pending: Pending
    grid: StepGrid | None = None
    generator: np.random.Generator | None = None  # for a bank of one, in place of its stream
    tallies: Tallies | None = None  # if the recorded observations have intervals of their own
    departures: Floats | None = None  # (path, species, tally): binomial steps add to it
