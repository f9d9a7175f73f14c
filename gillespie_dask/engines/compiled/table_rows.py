"""The structs that hold a lowered problem, which kernels only read.

A *slot* is a place in a path's `values`. Species come first, so a species' index is its slot. A
*program* evaluates an expression, and is known by the position of its first instruction in
`Tables.code`. A *channel* is one reaction, or one element of a family of them. A *completion* is
what fires when a delay or a stay is over. A *cause* is a channel, a completion or an event.
"""

from gillespie_dask.jit.structs import Short, Struct
from gillespie_dask.typedefs import Floats, Ints

NONE = -1
# The roles of a dependent. A TERM is one of a weighted total; see lowering/long_sums.py.
CONSTANT, DEFINITION, TERM, SWITCH, INVARIANT, PEAK, STOP, TRIGGER = range(8)
# The flags of a channel. It is OBSERVED if a dependent or a total reads a count that it changes.
# It FEEDS_TERMS instead if all of those are terms, whose weighted totals no dependent reads.
OBSERVED = 1
HAS_EXTRAS = 2
FEEDS_TERMS = 4
VARIES = -(2**31)  # the amount of a change whose number is worked out at each firing


class Instruction(Struct):
    """One operation of a program, on the slots a, b and c. Its result goes to `target`."""

    op: Short
    target: Short
    a: Short
    b: Short
    c: Short


class ChannelRow(Struct):
    """A channel. With no program, its propensity is `coefficient * first * (second - offset)`."""

    coefficient: Short  # with a program, a slot that is 0 if a parameter silences it
    first: Short
    second: Short
    offset: Short
    program: Short
    changes: Short  # its first row in `Tables.changes`; an amount of 0 ends them
    firing_column: Short
    flags: Short


class ChangeRow(Struct):
    """What one firing of a channel adds to one species, or to the slot of a continuous one."""

    species: Short
    amount: Short


class EventRow(Struct):
    """An event. Each pair of `_start` and `_stop` is a range of rows in another table."""

    trigger: int
    held: int  # the slot that holds the trigger's last value
    assignments_start: int
    from_trigger_stop: int  # the assignments before this are worked out when it is triggered
    assignments_stop: int
    persistent: int
    draws_start: int
    draws_stop: int
    delay: int  # in `Tables.drawn_values`, or NONE
    arrival: int  # with a delay, the event that fires when that is over
    pools_start: int  # in `Tables.touched_pools`
    pools_stop: int
    firing_column: int
    first_fired_column: int
    register: int  # its table of movements in `Tables.registers`, or NONE
    # For one of the `timed_events`, the slots of its two hidden parameters. Else both are 0.
    due: int
    last_fired: int
    generated: int  # the address of code that works out its draws and values, or 0 if there is none


class DrawRow(Struct):
    """One of the model's own draws from a distribution."""

    target: int  # a slot
    guard: int  # a program or NONE, as are the arguments
    a: int
    b: int
    c: int
    d: int
    number: int  # among the model's draws, to name it in an error
    sampler: int  # its address


class ValueRow(Struct):
    """A delay, a duration or a number of products, with the draws that it needs first."""

    draws_start: int
    draws_stop: int
    program: int
    law: int  # its kind, if it is a wait; see samplers/cohorts.py
    is_tabulated: int  # whether binomial steps keep a table of that law
    # The slots of its arguments if it is one draw from constants, or its slot if it is a constant.
    a: int  # NONE for any other value
    b: int


class PoolRow(Struct):
    """A species with stays, and their rows in `Tables.stays`."""

    species: int
    stays_start: int
    stays_stop: int
    staged_draw: int  # the row in `Tables.draws` of a stay that may have stages, or NONE


class StayRow(Struct):
    """One way in which a stay in a species can end."""

    cause: int
    duration: int  # in `Tables.drawn_values`


class ExtraRow(Struct):
    """What a reaction does beside its fixed changes."""

    numbers_start: int
    numbers_stop: int
    delay: int  # in `Tables.drawn_values`, or NONE
    completion: int  # with a delay, the row of `Tables.channels` that fires when it is over
    pools_start: int  # in `Tables.touched_pools`; there are none if it starts and drops no stay
    pools_stop: int
    # If all that it does to those pools is to start one stay: its completion, and its duration.
    stay: int  # else NONE
    duration: int


class AssignmentRow(Struct):
    """A value that an event assigns."""

    slot: int
    program: int
    is_amount: int  # whether the slot is that of a continuous species


class DependentRow(Struct):
    """Something that is worked out again when a slot that it reads changes."""

    role: Short
    program: Short
    index: Short  # its slot if it has one, and else its number among those of its role
    root: Short  # for a TERM, the slot of its total


class RegisterRow(Struct):
    """A register: a table of movements between nodes, at given times."""

    times_start: int  # in `Tables.movement_times`
    times_stop: int
    first_movement: int
    width: int  # the species that move, at each node


class Movement(Struct):
    """One row of a register."""

    source: Short  # in `Tables.node_cells`, or NONE
    target: Short
    count: int


class Tables(Struct):
    """A whole problem, as the kernels read it."""

    code: Instruction
    template: Floats  # the slots at the start
    slot_count: int
    species_count: int
    one: int  # the slot that holds the number 1
    time: int  # the slot that holds the time
    parameters: int  # the first parameter's slot
    parameter_count: int
    variable_slots: Ints  # which are among those of the parameters
    variable_count: int
    channels: ChannelRow  # and then the completions
    channel_count: int
    first_event: int  # causes are numbered: channels, then completions, then events
    repaired: Ints  # for each channel, the program to run if its propensity is invalid, or NONE
    changes: ChangeRow
    events: EventRow
    event_count: int
    event_of_parameter: Ints  # by parameter: the timed event that it makes due, or NONE
    assignments: AssignmentRow
    assignment_count: int
    dependents: DependentRow  # by role; the numbers after theirs stand for the pending events
    dependent_count: int
    constant_count: int
    first_term: int
    first_switch: int
    switch_count: int
    first_invariant: int
    first_readers: Ints  # by slot, in `readers`
    readers: Ints  # dependents
    middle_marks: int  # where the second level of `Path.marks` begins; see stepping/changes.py
    top_marks: int
    mark_words: int
    is_observed: Ints  # by species: whether it has readers or totals
    first_totals: Ints  # by species, in `totals_of`
    totals_of: Ints
    total_slots: Ints
    total_drives: Ints  # whether a propensity reads it
    total_count: int
    watched: Ints  # programs of the conditions on time whose next change is searched for
    watched_count: int
    watched_reads_state: int
    watched_inputs: Ints  # the slots that they read, of those which can change
    watched_input_count: int
    observe_all: int  # whether an invariant reads the time
    thinned: int  # whether a rate, or under binomial steps a condition, still reads the time
    keeps_bounds: int  # see `MethodOptions`
    window: int  # this slot and the next hold the thinning window's first and last time
    coarse_clock: float
    recorded: Ints
    recorded_count: int
    firing_count: int
    derived: Ints
    derived_count: int
    derives_firings: int  # whether any of those is the tally of a flow
    arguments: Ints  # programs or NONE, for the recorded observations
    argument_count: int
    first_tally: int  # the slot for column 0 of the firings
    tally_count: int
    tracked_count: int
    max_events: int
    max_interval_events: int
    first_fired_count: int
    has_draw_stream: int
    has_queue: int
    needs_details: int  # whether any entry of the queue is an event's, or can be picked at random
    in_steps: int  # whether the method is `binomial`
    draws: DrawRow
    drawn_values: ValueRow
    extras: ExtraRow  # a row for each row of `channels`
    numbers: Ints  # the drawn value for each change that VARIES
    pools: PoolRow  # one for each species with stays; those of events have no row
    stay_pool_count: int
    pool_count: int
    pool_of_cause: Ints
    pool_of_species: Ints
    touched_pools: Ints
    stays: StayRow
    registers: RegisterRow
    movement_times: Floats
    first_movements: Ints  # for each of `movement_times`, its first row in `movements`
    movements: Movement
    movement_shares: Floats  # apart from `movements`, since only a row whose count is 0 reads it
    node_cells: Ints  # for each node: the species that move, the newborn's, and `unless` or NONE
    hypergeometric: int  # the address of that sampler
    share_sampler: int  # the address of the binomial sampler
