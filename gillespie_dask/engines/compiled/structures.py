"""The structs that kernels work on: a launch, the path at hand and that path's queue."""

from typing import TYPE_CHECKING, Any, get_type_hints

from numpy.typing import NDArray

from gillespie_dask.engines.compiled.table_rows import StayRow, Tables
from gillespie_dask.jit.structs import Short, Struct, element_of
from gillespie_dask.problem.results.outputs import OUTPUTS
from gillespie_dask.problem.state.grid import StepGrid
from gillespie_dask.problem.state.states import ARRAY_TYPES, FIELDS, ON_PATH
from gillespie_dask.typedefs import Floats, Ints, Words

POWER_BITS = 12  # a path remembers 2**POWER_BITS results of `^`
FAILED = 4  # a path's status, beside RUNNING and the terminations


class StateArrays(Struct):
    """The arrays of a bank's `States`."""

    __annotations__ = ARRAY_TYPES


class StateWidths(Struct):
    """The number of columns in each of the `StateArrays`, where it differs between banks."""

    __annotations__ = {name: int for name, f in FIELDS.items() if isinstance(f.columns, str)}


def _type_on_path(name: str) -> Any:
    """Return the type of one path's part of a field: an array if it has columns, else a number."""
    if FIELDS[name].columns:
        return ARRAY_TYPES[name]
    return float if element_of(ARRAY_TYPES[name]).kind == "f" else int


class PathState(Struct):
    """The fields of `States` that a path holds unchanged, such as `clock` and `counts`."""

    __annotations__ = {attribute: _type_on_path(name) for name, attribute in ON_PATH.items()}

    if TYPE_CHECKING:  # so that the kernels' arithmetic on times is checked
        clock: float
        last_active: float


class Outputs(Struct):
    """The arrays of the table of outputs."""

    __annotations__ = {name: NDArray[output.dtype] for name, output in OUTPUTS.items()}  # type: ignore[name-defined]


class Grid(Struct):
    """The grid of binomial steps. All its fields are zero under any other method."""

    __annotations__ = get_type_hints(StepGrid)


class TallyArrays(Struct):
    """A bank's `Tallies`, with the fields of their plan."""

    first_halt: int  # the place of the launch's first time among the halts
    readings: Ints
    firings_from: Ints
    reports_from: Ints
    order: Ints  # (halt, observation): the observations by reading, from those with no report on
    observation_count: int
    totals: Floats


class SavedEntries(Struct):
    """A bank's `Pending`, with the block of it that this launch is filling."""

    places: Ints
    width: int
    only_cause: int
    is_kept: int
    private_until: float
    saved_after: float  # a state whose clock is past this has entries that this filter saved
    block_address: int
    block_cells: int
    used_cells: int


class Launch(Struct):
    """All that a kernel is given: a bank, the times to advance it through, and the outputs."""

    tables: Tables
    size: int
    next_row: int
    paused: int  # set by another thread or by a fault; the kernel then returns at once
    checkpoint: int  # the address of a function that tells a kernel which cannot return to stop
    states: StateArrays
    widths: StateWidths
    draw_exponential: int  # the addresses of a generator's methods, if one is given
    draw_uniform: int
    shared_parameters: Floats
    path_parameters: Ints  # the numbers of the parameters of which each path has its own value
    path_parameter_count: int
    change_times: Floats  # the timetable: when each change comes, of which parameter, and to what
    change_parameters: Ints
    change_values: Floats
    change_stride: int  # the length of each path's timetable, or 0 if all share one
    times: Floats  # with an infinite one at the end
    time_count: int
    horizon: float
    is_filtered: int  # whether a filter takes the paths on from the horizon
    drops_runaways: int  # whether that filter limits their work; if not, `work` points nowhere
    work: Ints  # for each path, the most events between two halts, or that were pending at one
    grid: Grid
    out: Outputs
    reading_count: int  # of each path's tallies; if it is 0, `tallies` points nowhere
    tallies: TallyArrays
    log_times: Floats  # two views of the same four-word entries
    log_words: Ints
    log_capacity: int  # NONE if there is no log
    log_length: int
    fault_kind: int
    fault_row: int
    fault_time: float
    fault_index: int
    fault_value: float
    fault_counts: Ints
    fault_variables: Floats
    fault_arguments: Floats
    saved: SavedEntries
    new_stays: Ints  # see `Pending`


class Box(Struct):
    """An interval for each slot."""

    low: Floats
    high: Floats
    stamps: Ints
    epoch: int
    stack: Ints
    zero_wins: int  # whether zero times, or over, an undefined value counts as zero


class Power(Struct):
    """A remembered result of `^`."""

    base: float
    exponent: float
    value: float


class Entry(Struct):
    """Something that is pending: a delayed reaction, the end of a stay, or a delayed event."""

    time: float
    order: int  # among those of the same time


class EntryDetails(Struct):
    """The rest of an entry, which most models do not need."""

    value: float
    assignment: Short
    member: Short  # its place in its pool


class Pool(Struct):
    """The entries that one can be picked from, such as the stays in one species."""

    start: int  # in `Queue.members`
    size: int
    capacity: int


class Cohort(Struct):
    """The individuals whose waits end at the same binomial step."""

    step: float
    size: int
    next: int


class CohortList(Struct):
    """The cohorts of one completion, in a ring if they are near, and else linked in order."""

    ring: Ints  # the size of each near cohort, by its step modulo `Queue.near_steps`
    passed: int  # the ring holds the steps after this one
    last: int  # and has nobody after this one
    first: int  # of the far cohorts
    latest: int  # the cohort that was last added to, from which a search may start
    law: Floats  # that of its wait, when a table was last filled with it
    table: Floats  # see samplers/cohorts.py; stays that compete use the table of the first


class Stages(Struct):
    """Those in a pool whose stays are kept in stages; see samplers/stages.py."""

    sizes: Floats  # by stage
    depth: int  # the stages after this one are empty
    size: int  # of all together
    chance: float  # that one of them goes down a stage in a step
    shape: float  # this and the rest describe the stay of the last who entered the pool
    mean: float
    entry_chance: float  # 0 if that stay has no stages
    shares: Floats


class Queue(Struct):
    """All that is pending on a path. See `stepping/pending`, whose files work on it."""

    entries: Entry
    details: EntryDetails
    keeps_details: int  # and the members of its pools
    places_used: int  # those from here on have never held an entry
    free_place: int
    tree: Ints
    leaves: int  # a power of two
    size: int
    capacity: int
    sequence: int
    pools: Pool
    members: Ints
    members_used: int
    members_capacity: int
    cohorts: Cohort  # the far ones, as many as `capacity`
    cohort_count: int
    cohorts_used: int
    free_cohort: int
    lacks_room: int  # whether an entry or a cohort found none, and the memory has not grown since
    near_steps: int  # the length of each list's ring: a power of two, or 0
    lists: CohortList  # for each completion
    laws: Floats  # scratch: the distributions of the waits that compete for one individual
    waits: StayRow
    stages: Stages  # for each pool of stays
    spare_sizes: Floats  # scratch, for saving those
    spare_stream: Words


class Path(PathState):
    """The path that is being computed: its state, and all that the kernels work with."""

    row: int
    status: int
    lead: float  # how far rounding has put the clock ahead of the true time
    values: Floats  # by slot
    stamps: Ints  # a definition's slot is current while its stamp equals `epoch`
    epoch: int
    stack: Ints
    has_constants: int  # whether the slots hold them from an earlier path
    marks: Ints  # see stepping/changes.py, for this and the next four
    changed: Ints
    changed_count: int
    is_changed: Ints
    totals: Ints
    stops: int  # whether the condition for stopping holds
    event_count: int
    interval_start: int  # the event count at the last output time
    next_sample: int  # the place of the next output time
    disturbed: int  # set when anything but a reaction changes a slot
    crossing: float  # when a watched value next changes; NaN while unknown
    window_end: float  # of the stretch of time over which thinning bounds the rates
    window_width: float
    narrow_windows: int  # those in a row that were one float wide
    crossings: int  # changes of a watched value, and delayed events, since the last output time
    tiny_crossings: int  # those in a row that hardly moved the clock
    sums: Floats  # by channel: the propensities, or their running sums
    watched: Floats  # the watched values at the start of a search for a crossing
    is_triggered: Ints  # by event: whether it has yet to fire at this instant
    captured: Floats  # by assignment: the value that its event is to assign
    box: Box  # scratch
    powers: Power
    numbers: Ints  # scratch, for the products of one reaction
    next_due: float  # the time of the queue's first entry, or infinity
    queue: Queue
    is_unsaved: int  # whether the queue has yet to be written back to the bank
    last_arrival: float  # of a delayed event
    arrivals_at_once: int
