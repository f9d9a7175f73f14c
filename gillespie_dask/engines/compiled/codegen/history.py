"""The *history*: the memory that generated code and the lanes kernel share.

It is one array of floats in *columns*, each with a cell for every lane. A row of columns holds
the state before one step and the draws for it, and a step writes the next row. So a block of
steps can run with no branch, and be looked over afterwards.
"""

import math

from gillespie_dask.engines.compiled.programs.interpreter import (
    FIRST_FUNCTION,
    POWER,
    call_function,
    power,
)
from gillespie_dask.engines.compiled.stepping.draws import Stream, draw_pair, load_stream
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.jit.intrinsics import bits_of
from gillespie_dask.jit.structs import Struct
from gillespie_dask.jit.units import inline
from gillespie_dask.typedefs import Floats, Ints, Words

LANES = 8
STEPS = 64  # the most in a block
FEWEST_STEPS = 8

# Where each column starts in a row. Counts follow, and then the values whose peaks are kept.
CLOCK, WAIT, PICK, TOTAL, CHANNEL, COUNTS = range(0, 6 * LANES, LANES)

# After the last row, a model with a queue has these columns: the time and the cause of what is due
# first, and the last time and the most steps that the block may reach.
DUE_TIME, DUE_CAUSE, LAST_TIME, MOST_STEPS, QUEUE_CELLS = range(0, 5 * LANES, LANES)

# A model's own draws have an array of streams, of four words each: one to draw from, and then one
# for each lane in each row. Only the first row has the increments, which never change.
DRAW_STREAM_WORDS = 4 + 4 * LANES * (STEPS + 1)
LARGEST_NUMBER = 2.0**40  # of a product whose number varies; a larger one leaves the lanes

MARK_WORDS = 2 * (STEPS // FEWEST_STEPS + 1)  # for each lane

MEMO_ENTRIES = 128
MEMO_SIZE = 3 * MEMO_ENTRIES
MEMO_KEY = 2.0**52  # added to a count, it gives a float whose last bits are the count's


# The kinds of `QueueWork`. The middle three only add a wait whose arguments never change, take the
# first entry off the queue, or do both. GENERAL stands for anything else.
IDLE, ADDS, TAKES, REPLACES, GENERAL = range(5)


class QueueWork(Struct):
    """What the firing of one cause does to the queue."""

    kind: int
    pool: int  # that of the entry which it takes
    new_cause: int  # this and the rest describe the wait that it adds
    new_pool: int
    is_delay: int  # and not a stay
    sampler: int  # an address, or 0 if the wait is fixed
    a: int  # the slots of the sampler's arguments, or of the fixed wait
    b: int


class Lanes(Struct):
    """A group of lanes. There are two, and one's numbers are drawn while the other steps."""

    advance: int  # the address of the generated code
    plain: int  # whether the kernels that run from tables are left out
    width: int  # the lanes that may be used
    live: int  # those in use
    history: Floats
    row: int
    input_slots: Ints
    input_cells: Ints
    input_count: int
    paths: Path
    order: Ints  # which path each lane works on
    draws: int  # whether the generated code draws
    draw_streams: Words
    marks: Words  # the state of each lane's stream after every FEWEST_STEPS steps of the block
    block: int  # the steps in a block: a power of two, halved while many lanes are cut short
    is_next: int  # whether this group steps next
    cut_short: int  # the lanes that did not reach the end of the last block
    # The rest serves a model with a queue; see methods/direct/lane_queues.py.
    launch: Launch
    follow_queues: int  # the address of that function
    queue_cells: int  # where their columns begin in the history
    queue_work: QueueWork  # by cause
    delayed_steps: Words  # for each lane, a bit for each step of the block that started a delay


@inline
def time_limit(launch: Launch, path: Path) -> float:
    """Return the last time at which a path can take a step in a lane."""
    tables = launch.tables
    breakpoint_time = min(launch.change_times[path.next_change], path.window_end)
    if tables.watched_count and not tables.watched_reads_state:
        breakpoint_time = min(breakpoint_time, path.crossing)
    if breakpoint_time <= launch.horizon:
        return math.nextafter(breakpoint_time, -math.inf)
    return launch.horizon


@inline
def most_steps(launch: Launch, path: Path) -> int:
    """Return how many steps a path can take before it comes to a limit on its events."""
    return min(
        launch.tables.max_events - path.event_count - 1,
        launch.tables.max_interval_events - (path.event_count - path.interval_start),
    )


@inline
def copy_counts(launch: Launch, lanes: Lanes, path: Path, cell: int) -> None:
    """Copy the counts in a row of a lane to its path, for programs to read at the path's clock."""
    counts = path.counts
    values = path.values
    history = lanes.history
    for species in range(launch.tables.species_count):
        count = history[cell + COUNTS + species * LANES]
        values[species] = count
        counts[species] = int(count)
    values[launch.tables.time] = path.clock
    path.epoch += 1


@inline
def stream_of(lanes: Lanes, lane: int) -> Stream:
    """Return the stream of a lane's path.

    Lanes are drawn for in pairs, so an idle one gets a copy of the last live lane's stream.
    """
    return load_stream(lanes.paths[lanes.order[max(0, min(lane, lanes.live - 1))]].stream)


@inline
def leave_marks(lanes: Lanes, lane: int, mark: int, stream: Stream, following: Stream) -> None:
    """Keep the state of two lanes' streams, from which `use_draws` can go on."""
    marks = lanes.marks
    at = lane * MARK_WORDS + 2 * mark
    marks[at], marks[at + 1] = stream[0], stream[1]
    marks[at + MARK_WORDS], marks[at + MARK_WORDS + 1] = following[0], following[1]


@inline
def use_draws(lanes: Lanes, lane: int, steps: int, words: Words) -> None:
    """Move a path's stream past the draws for the first steps of its block."""
    if steps >= FEWEST_STEPS:
        at = lane * MARK_WORDS + 2 * (steps // FEWEST_STEPS)
        words[0], words[1] = lanes.marks[at], lanes.marks[at + 1]
    stream = load_stream(words)
    for _ in range(steps % FEWEST_STEPS):
        stream = draw_pair(stream)[2]
    words[0], words[1] = stream[0], stream[1]


@inline
def stream_at(step: int, lane: int) -> int:
    """Return where a lane's stream for the model's draws is, before that step."""
    return 4 + 4 * (step * LANES + lane)


@inline
def copy_pair(streams: Words, source: int, target: int) -> None:
    """Copy two words, which are the state or the increment of a stream."""
    streams[target], streams[target + 1] = streams[source], streams[source + 1]


@inline
def memoised(op: int, a: float, b: float, history: Floats, memo: float, key: float) -> float:
    """Return a power or a function, remembered in an entry that the last bits of `key` pick.

    An entry holds its arguments too, so it is right whatever else has changed. All start as NaN.
    """
    entry = int(memo) + 3 * (bits_of(key) & MEMO_ENTRIES - 1)
    if (history[entry] != a) | (history[entry + 1] != b):
        value = power(a, b) if op == POWER else call_function(op - FIRST_FUNCTION, a, b)
        history[entry] = a
        history[entry + 1] = b
        history[entry + 2] = value
    return float(history[entry + 2])
