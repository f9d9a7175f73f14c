"""The structs that the binomial method's kernels work on."""

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.engines.compiled.structures import Path
from gillespie_dask.jit.structs import Short, Struct, Word
from gillespie_dask.typedefs import Floats, Ints, Shorts, Words

KNOWN_CROSSINGS = 2**12


class Departure(Struct):
    """A species that reactions use up."""

    species: Short
    first: Short  # its channels lie from here to `end` in `StepTables.order`
    end: Short
    is_irregular: Short  # whether any of them is more than a plain hazard


class StepTables(Struct):
    """A problem, as the binomial method takes it."""

    order: Shorts  # of the channels: those that use up nothing, and then by departure
    free_count: int
    departures: Departure
    departure_count: int
    cares: Ints  # for each channel; see problem/prepare/flows.py
    irregular: Shorts  # the channels that need some care, in the order of their departures
    irregular_count: int
    keys: Ints  # for each channel and completion, the first key of its draws
    products: Shorts  # the species that some reaction makes
    product_count: int
    most_firings: int
    inputs: Ints  # the slots that a sheet takes from the paths, beside the counts and the time
    input_count: int
    allows_streaks: int  # whether nothing needs the paths themselves after each step
    has_steady_waits: int  # whether no delay or stay can change during a streak
    has_timed_events: int
    are_plain: int  # see `Options.in_plain_steps`
    allows_marches: int  # whether nothing ever needs them; see marches.py
    time_inputs: Ints  # the slots that the conditions on time read or set
    time_input_count: int
    firing_column_count: int  # those of the outputs, and then those that are only tallied
    observes_time: int  # whether anything but a switch has to be looked at as time passes
    crossing_inputs: Ints  # the slots, other than time, that decide when a condition changes
    crossing_input_count: int


class Journey(Struct):
    """What the method keeps for one path, beside the `Path` itself."""

    anchor: float  # the position from which the pieces of the latest cut step are counted
    pieces: int
    is_under_way: int  # from when the path is loaded until the kernel has seen it end
    starts_again: int  # whether its row is to be loaded again, since it failed for want of memory
    load: int  # the number in `Sheet.loads` of the latest whole copy of its slots, or 0
    # The latest search for a change of a condition on time.
    crossing: float  # its answer
    searched_until: float  # the time before which that answer holds
    searched_inputs: Word  # a hash of the slots that it depended on
    sums: Floats  # (departure, DEPARTURE_SUMS), since the path was loaded
    is_unreported: int  # whether those have yet to be added to the bank's


class Lane(Struct):
    """A path in the middle of a step."""

    path: Path
    journey: Journey
    loaded: int  # the `Journey.load` of the path whose slots are in this lane's place in the sheet
    events_high: Word  # `path.draw_stream`, kept here while keyed draws overwrite it
    events_low: Word
    sizes: Floats  # these two are those of the path's `Stages` at hand
    shares: Floats


class Sheet(Struct):
    """The numbers of the lanes as columns, each of which is `width` long. See sheet.py."""

    width: int  # a whole number of vectors
    values: Floats  # a column for each slot, of which the first are the counts
    # For each slot, VARIED or ALIKE. One that is alike in all lanes is only in the first vector.
    spans: Ints
    rates: Floats  # a column for each channel
    bases: Words  # by lane: the word from which its keyed draws in this step are made
    # A column for each species, with what the step has made so far. Kept apart from what it uses
    # up, no sum can leave the exact range of a float unless the count does.
    arrivals: Floats
    captured: Floats  # a column for each value of the event at hand
    captured_spans: Ints
    # The next three hold what has happened since it was last handed on.
    departed: Floats  # DEPARTURE_SUMS columns for each departure
    firings: Ints  # a column for each of `StepTables.firing_column_count`
    events: Ints  # by lane: all its firings
    loads: int  # how often a path's slots have been copied in whole
    stamps: Ints  # these three are as in `Path`
    epoch: int
    stack: Ints


class Rough(Struct):
    """Room for drawing a column of counts in single precision. See quantiles.py."""

    uniforms: Shorts  # by lane: the first 31 bits of its uniform
    cells: NDArray[np.float32]
    unsure: Ints  # the lanes whose draws are not known yet


class Claim(Struct):
    """How far one lane's exact chances are worked out, among the channels of a departure."""

    departure: int  # what `Crowd.departures_drawn` was then
    place: int  # in `StepTables.order`
    scale: float  # takes a channel's rate to its chance
    unclaimed: float  # the chance to leave by none of the channels before `place`


class DrawStream(Struct):
    """A marching lane's copy of the stream for the model's own draws."""

    words: Words


class March(Struct):
    """The rows of the bank that are marching, which are as many as `Crowd.count`."""

    most_lanes: int
    is_under_way: int
    is_given_up: int  # if so, the launch's remaining rows are stepped path by path
    has_constants: int  # whether the sheet holds them from an earlier march
    first_row: int
    clock: float
    next_change: int  # in the timetable of the first row
    next_sample: int
    patience: int  # how many more idle steps of a lane are worth taking
    step_words: Words  # two columns, with the words of the lanes' streams that key their steps
    draw_streams: DrawStream
    pieces: Words  # by lane: how many later pieces of a cut step it has taken
    gamma_sampler: int  # its address, if the model has gamma noise
    rejected: Ints  # scratch, for noise.py
    anchor: float  # the position from which those are counted
    sampled_events: Ints  # by lane: `Sheet.events` at the last output time


class Crossing(Struct):
    """The remembered answer to a search for the next change of a condition on time."""

    question: Word  # a hash of all that the answer depends on
    time: float


class FlowScratch(Struct):
    """Room for the work on flows. See flows.py."""

    counts: Floats  # a column for each species, as it was when the step began
    steady: Floats  # a column for each channel, with the steady part of its rate
    fired: Floats  # a column for each channel, of which those of irregular departures are used
    exposures: Floats  # a column for each departure
    # The rest is for the one lane that limits.py works on.
    path: Path
    base: Word
    lane_fired: Floats  # by channel
    # By channel: the parts of the step before it reaches a limit, or NONE if it overshoots none.
    progress: Ints


class Crowd(Struct):
    """The paths that are being computed together."""

    size: int
    paths: Path
    journeys: Journey  # one for each of `paths`
    lanes: Lane  # for those of them that take the next step
    count: int
    # The time at which a step was last planned, its position, and the next grid point's of both.
    clock: float
    here: float
    there: float
    on_grid: float
    sheet: Sheet
    cells: Floats  # see columns.py
    rough: Rough
    claims: Claim  # by lane
    departures_drawn: int  # in all steps so far, with the one at hand
    march: March
    has_paths: int  # whether the kernel that steps them path by path is loaded
    flows: FlowScratch
    crossings: Crossing  # KNOWN_CROSSINGS of them, if there are conditions to search for
    departures: Floats  # those of the bank
    keeps_departures: int
