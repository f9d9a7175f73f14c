"""The table of outputs: what a run gives for each path. Datasets, stores and kernels go by it."""

import math
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.problem.options import Recorded


class Termination(StrEnum):
    """Why a path ended. An ensemble's results hold each member's position: 0, 1, 2 or 3.

    Attributes:
        TIME_HORIZON: The path reached the last output time.
        ABSORBING_STATE: No count could change any more.
        MAX_EVENTS: The path reached the limit `max_events`.
        STOP_CONDITION: The condition `stop_when` became true.

    Example:
        >>> model = gd.Model(species={"A": 3}, reactions={"decay": "A -> @ A"})
        >>> results = gd.Ensemble(model, times=[1000], replicates=2, seed=1).run()
        >>> [list(gd.Termination)[code].value for code in results["termination"].values]
        ['absorbing_state', 'absorbing_state']
    """

    TIME_HORIZON = "time_horizon"
    ABSORBING_STATE = "absorbing_state"
    MAX_EVENTS = "max_events"
    STOP_CONDITION = "stop_condition"


HORIZON, ABSORBED, TRUNCATED, STOPPED = range(4)
RUNNING = -1
MISSING = -1  # a count or a number of firings at a time that the path does not cover
ABSORBED_AT = "absorbed_at"
MOST_ARGUMENTS = 4  # of a distribution; those that it lacks are 0


class Output(NamedTuple):
    """The type, dims and meaning of one variable of the results."""

    dtype: type[np.generic]
    dims: tuple[str, ...]  # "time", "argument", and fields of `Recorded`
    meaning: str
    initial: float | None = None  # what an engine finds there, if it adds to it or compares with it
    flags: tuple[str, ...] = ()  # what each value stands for
    between_outputs: bool = False  # it tells of moments that an approximate method steps over

    def shape(self, recorded: Recorded, times: int) -> tuple[int, ...]:
        """Return the shape of one path's values, given the number of output times."""
        fixed = {"time": times, "argument": MOST_ARGUMENTS}
        return tuple(
            fixed[dim] if dim in fixed else len(getattr(recorded, dim)) for dim in self.dims
        )

    @property
    def missing(self) -> float:
        """The value at a time that the path does not cover."""
        return math.nan if self.dtype is np.float64 else MISSING


def _moment(dims: tuple[str, ...], meaning: str, initial: float | None = math.nan) -> Output:
    """Return an output that tells of a moment between the output times."""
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
# An ensemble with `stop_when` also keeps this, which a stopped path's termination does not tell.
STOP_OUTPUTS = {ABSORBED_AT: OUTPUTS[ABSORBED_AT]}

# C-contiguous arrays by name, with a row for each path. An engine overwrites all the outputs.
Results: TypeAlias = dict[str, NDArray[Any]]


def empty_results(
    recorded: Recorded, times: int, rows: int, outputs: Mapping[str, Output] = OUTPUTS
) -> Results:
    """Return unfilled arrays for the outputs of so many paths."""
    return {
        name: np.empty((rows, *output.shape(recorded, times)), output.dtype)
        for name, output in outputs.items()
    }


def reset(results: Results, rows: Any = ...) -> None:
    """Give these rows the initial values that an engine expects to find."""
    for name, output in OUTPUTS.items():
        if output.initial is not None:
            results[name][rows] = output.initial


A_STEP = -1
LOG_ENTRY = np.dtype([("time", "f8"), ("cause", "i8"), ("species", "i8"), ("change", "i8")])


class Log:
    """Every change along one path, which must be the only path of its bank.

    An entry whose `species` is -1 opens a change. One follows for each species that an event
    set, and for each product whose number varies. A step or a leap opens with the cause `A_STEP`,
    and one follows for each species that it changed.
    """

    def __init__(self, capacity: int) -> None:
        self.entries = np.empty(capacity, LOG_ENTRY)
        self.length = 0
        self.first_time = 0.0
        self.first_counts = np.zeros(0, np.int64)
