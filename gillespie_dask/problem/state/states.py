"""The table of a path's state, and the bank of such states that an engine advances.

`States` declares each field once. The kernels' structs, loading and saving in both engines,
resampling, handovers, stores and the Dataset of states all follow from it.
"""

from typing import Annotated, NamedTuple, get_type_hints

import numpy as np

from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.state.grid import StepGrid
from gillespie_dask.problem.state.pending_entries import Pending
from gillespie_dask.problem.state.tallies import Tallies
from gillespie_dask.typedefs import Floats, Ints, Words

STREAM_WORDS = 4  # the high and low halves of a PCG's state and of its increment


class Variable(NamedTuple):
    """A variable of the Dataset of states, by which a field passes from one run to the next."""

    name: str
    dim: str | None  # the dim that it has beside those of the paths
    meaning: str
    dtype: type[np.generic] = np.float64
    is_copy: bool = True  # if not, `fill_handover` works it out from its field


class Field(NamedTuple):
    """How one field of the state is held, copied and passed on."""

    columns: int | str | None = None  # their number, a key of `column_counts`, or None for a scalar
    # The attribute of an engine's path that holds it unchanged while that path is computed.
    on_path: str | None = None
    is_inherited: bool = True  # whether the copy of a particle takes it at resampling
    variables: tuple[Variable, ...] = ()


_TIME = Variable("time", None, "when the path ended")
_LAST_ACTIVE = Variable("last_active", None, "if nothing can fire, nothing could after this time")
_COUNTS = Variable("counts", "species", "count", np.int64)
_CHANGED = Variable(
    "changed",
    "parameter",
    "value from an event or from the start; NaN if it has neither",
    is_copy=False,
)
_CHANGED_AT = Variable("changed_at", "parameter", "when it got that value", is_copy=False)
_TRIGGERED = Variable(
    "triggered", "event", "whether its condition holds, or it has just fired", is_copy=False
)


class States(NamedTuple):
    """All that the future of some paths depends on, as C-contiguous arrays with a row for each.

    Stores hold the variables in this order, so a new field goes last.
    """

    clock: Annotated[Floats, Field(on_path="clock", variables=(_TIME,))]
    last_active: Annotated[Floats, Field(on_path="last_active", variables=(_LAST_ACTIVE,))]
    counts: Annotated[Ints, Field("species", on_path="counts", variables=(_COUNTS,))]
    # The values of the parameters in `Bank.path_parameters`.
    parameters: Annotated[Floats, Field("path_parameters", variables=(_CHANGED, _CHANGED_AT))]
    # Whether each event's condition held when it was last tested.
    triggers: Annotated[Ints, Field("events", variables=(_TRIGGERED,))]
    # The line of the timetable that is due next.
    next_change: Annotated[Ints, Field(on_path="next_change")]
    streams: Annotated[Words, Field(STREAM_WORDS, on_path="stream", is_inherited=False)]
    # The streams of the model's own draws, which have no columns if it makes none.
    draw_streams: Annotated[Words, Field("draw_words", on_path="draw_stream", is_inherited=False)]
    # How many entries the path has in the bank's `Pending`.
    pending_count: Annotated[Ints, Field()]
    # The place, among the states given as `start`, of the one that the path descends from.
    ancestor: Annotated[Ints, Field()]


FIELDS: dict[str, Field] = {
    name: hint.__metadata__[0] for name, hint in get_type_hints(States, include_extras=True).items()
}
ARRAY_TYPES = get_type_hints(States)
# The fields that an engine's path holds unchanged, each with the name of that attribute.
ON_PATH = {name: field.on_path for name, field in FIELDS.items() if field.on_path}
INHERITED = tuple(name for name, field in FIELDS.items() if field.is_inherited)
STATE_VARIABLES = tuple(variable for field in FIELDS.values() for variable in field.variables)


def column_counts(problem: Problem, path_parameter_count: int = 0) -> dict[str, int]:
    """Return the most numbers that one path has in each field.

    `path_parameter_count` is the number of parameters for which each path has its own value.
    """
    sizes = {
        "species": problem.species.count,
        "path_parameters": path_parameter_count,
        "events": problem.event_count,
        "draw_words": STREAM_WORDS,
    }
    return {
        name: sizes[field.columns] if isinstance(field.columns, str) else field.columns or 1
        for name, field in FIELDS.items()
    }


class Timetable(NamedTuple):
    """Changes of parameter, sorted by time. One row serves all paths, or each has its own.

    Every row ends with an infinite time.
    """

    times: Floats
    parameters: Ints  # the number of the parameter that each line sets
    values: Floats


class Bank(NamedTuple):
    """Paths that are computed together."""

    states: States
    shared: Floats  # a value for each of the problem's parameters
    # The numbers, in order, of the parameters that vary or change. Each state has its own values.
    path_parameters: Ints
    timetable: Timetable
    pending: Pending
    grid: StepGrid | None = None
    generator: np.random.Generator | None = None  # for a bank of one, in place of its stream
    tallies: Tallies | None = None  # if the recorded observations have intervals of their own
    departures: Floats | None = None  # (path, species, kind of sum); see long_steps.py
