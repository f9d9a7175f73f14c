"""The table of outputs: what a run gives for each path. Datasets, stores and kernels go by it."""

import math
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.problem.options import Recorded


class Termination(StrEnum):
    """Why a path ended. Results hold each member's position: 0, 1, 2 or 3."""

    TIME_HORIZON = "time_horizon"
    ABSORBING_STATE = "absorbing_state"
    MAX_EVENTS = "max_events"
    STOP_CONDITION = "stop_condition"


HORIZON, ABSORBED, TRUNCATED, STOPPED = range(4)
RUNNING = -1
MISSING = -1  # a count or a number of firings at a time that the path does not cover
ABSORBED_AT = "absorbed_at"
MOST_ARGUMENTS = 3  # of a distribution; those that it lacks are 0


class Output(NamedTuple):
    dtype: type[np.generic]
    dims: tuple[str, ...]  # "time", "argument", and fields of `Recorded`
    meaning: str
    initial: float | None = None  # what an engine finds there, if it adds to it or compares with it
    flags: tuple[str, ...] = ()  # what each value stands for
    between_outputs: bool = False  # it tells of moments that an approximate method steps over

    def shape(self, recorded: Recorded, times: int) -> tuple[int, ...]:
        """For one path."""
        fixed = {"time": times, "argument": MOST_ARGUMENTS}
        return tuple(fixed[d] if d in fixed else len(getattr(recorded, d)) for d in self.dims)

    @property
    def missing(self) -> float:
        """Its value at a time that the path does not cover."""
        return math.nan if self.dtype is np.float64 else MISSING


def _moment(dims: tuple[str, ...], meaning: str, initial: float | None = math.nan) -> Output:
    return Output(np.float64, dims, meaning, initial, between_outputs=True)


OUTPUTS = {
    "counts": Output(np.int64, ("time", "species"), "count"),
    "firings": Output(np.int64, ("time", "reaction"), "firings since the previous time", 0),
    "derived": Output(np.float64, ("time", "definition"), "value"),
    "arguments": Output(np.float64, ("time", "observation", "argument"), "of its distribution"),
    "event_count": Output(np.int64, (), "number of reactions fired"),
    "termination": Output(np.int8, (), "why the path ended", RUNNING, tuple(Termination)),
    "end_time": _moment((), "time of absorption, stop or limit; else the horizon", None),
    ABSORBED_AT: _moment(
        (), "time of absorption; infinite if a count could still change", math.inf
    ),
    "first_fired": _moment(("recorded_event",), "when it first fired"),
    "peak": _moment(("tracked",), "maximum along the path"),
    "peak_time": _moment(("tracked",), "first time at the maximum"),
}
# What an ensemble keeps: in place of the arguments, reports that are drawn with them.
KEPT = {name: output for name, output in OUTPUTS.items() if name not in ("arguments", ABSORBED_AT)}
KEPT["reports"] = Output(np.float64, ("time", "observation"), "simulated report")
# What one with `stop_when` keeps too, since the termination of a stopped path does not tell it.
STOP_OUTPUTS = {ABSORBED_AT: OUTPUTS[ABSORBED_AT]}

# C-contiguous arrays by name, with a row for each path. An engine overwrites all the outputs.
Results: TypeAlias = dict[str, NDArray[Any]]


def empty_results(
    recorded: Recorded, times: int, rows: int, outputs: Mapping[str, Output] = OUTPUTS
) -> Results:
    return {
        name: np.empty((rows, *output.shape(recorded, times)), output.dtype)
        for name, output in outputs.items()
    }


def reset(results: Results, rows: Any = ...) -> None:
    for name, output in OUTPUTS.items():
        if output.initial is not None:
            results[name][rows] = output.initial


A_STEP = -1
LOG_ENTRY = np.dtype([("time", "f8"), ("cause", "i8"), ("species", "i8"), ("change", "i8")])


class Log:
    """Every change along the path of a bank of one.

    An entry whose `species` is -1 opens a change. One follows for each species that an event
    set, and for each product whose number varies. A step or a leap opens with the cause `A_STEP`,
    and one follows for each species that it changed.
    """

    def __init__(self, capacity: int) -> None:
        self.entries = np.empty(capacity, LOG_ENTRY)
        self.length = 0
        self.first_time, self.first_counts = 0.0, np.zeros(0, np.int64)
