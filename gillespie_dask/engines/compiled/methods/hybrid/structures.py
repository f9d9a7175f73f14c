"""The structs of the integrator: the equations, which it only reads, and its own memory.

A *component* is one number that is integrated. The variables come first. Then come the *hazard*,
which is the integral of the total propensity, and the firings of the reactions that read time. The
error is controlled in all of those. Last are the firings of flows that are recorded or observed,
which have no say in the steps.
"""

from gillespie_dask.jit.structs import Short, Struct
from gillespie_dask.typedefs import Floats, Ints

MOST_ORDER = 5  # of the curve within a step
STAGES = 7  # of an explicit step


class Contribution(Struct):
    """What one flow adds to the rate of one variable, for naming it in an error."""

    variable: Short
    flow: Short
    amount: Short


class System(Struct):
    """The equations of a problem. A *tape* is a program that gives each result its own slot."""

    size: int  # the number of components
    controlled: int  # the number of those whose error is controlled
    hazard: int  # that component, or NONE if nothing can fire
    steady_tape: int  # works out all that stays the same between events
    moving_tape: int  # and then the rates of change
    first_rate: int  # the slot of the first component's rate of change
    # The slot of the first variable's *seed*. An amount that has faded gets so tiny an inflow,
    # which keeps a trace of it to show whether it would grow back. Any other seed is 0.
    first_seed: int
    steady_total: int  # the slot for the total of the propensities that do not move
    moving_channels: Ints
    moving_channel_count: int
    is_moving: Ints  # by channel
    tally_slots: Ints  # for each component after the controlled ones
    flow_slots: Ints  # the flows, the moving channels, and last the rates that may be negative
    flow_count: int
    unsigned_flow_count: int
    contributions: Contribution
    contribution_count: int
    is_amount: Ints  # by variable: whether it is a continuous species
    can_multiply: Ints  # by variable; see `Equations`
    has_corners: int  # whether a rate has a condition or the like, where its slope jumps
    thresholds: Ints  # programs, as are the next two
    threshold_count: int
    suspects: Ints
    suspect_count: int
    peaks: Ints  # of the tracked names that move
    peak_columns: Ints
    peak_is_condition: Ints
    peak_can_pulse: Ints  # whether it has a suspect in it
    peak_count: int
    watched: Ints  # the variables that any of those three read
    watched_count: int
    variable_of_slot: Ints  # or NONE
    rtol: float
    atol: float
    # The addresses of generated code, or 0. All threads add their steps to `steps_taken`, which may
    # lose a few, and ask for that code past `steps_before_compiling`, unless that is NONE.
    generated_rates: int
    generated_solve: int
    steps_taken: Ints
    steps_before_compiling: int


class Link(Struct):
    """One use of the chain rule: `gradient[target] += slopes[slope] * gradient[source]`."""

    target: Short
    slope: Short
    source: Short


class Jacobian(Struct):
    """The tables for the Jacobian and its sparse factors, and the memory for their values.

    The rows of the matrix are in the order of their elimination, and so are the entries of each.
    """

    instruction_count: int  # of the moving tape
    slopes: Floats  # of each instruction, by each of its three operands
    links: Link
    link_count: int
    gradient: Floats  # the slopes of the tape's results by the variables, their own ones first
    gradient_count: int
    sources: Ints  # for each entry of the matrix: its place in `gradient`, whose last is 0
    components: Ints  # by row
    row_of: Ints  # by component
    row_edges: Ints
    diagonals: Ints  # by row: its entry on the diagonal
    columns: Ints  # by entry: a component
    entries: Floats
    row: Floats  # scratch, by component


class Solver(Struct):
    """The integrator's memory for one path."""

    system: System
    jacobian: Jacobian
    wants_jacobian: int
    has_jacobian: int  # it is only made once a path needs it
    uncounted_steps: int  # not yet in `System.steps_taken`

    needs_restart: int  # whether anything has happened since the last step
    restarted_at: float
    boundary: float  # the next breakpoint or completion
    step_limit: float  # the time that no step may pass
    wait: float  # the hazard at which the next reaction fires
    pick: float  # the uniform number that picks it

    begin: float  # the last step went from here to `end`
    end: float
    lag: float  # what rounding has left out of `begin`
    end_lag: float
    length: float
    next_length: float
    first_length: float  # to try after a restart; 0 at the start of a path
    time_scale: float  # the first such length
    steps_since_restart: int
    pace_start: float  # the time at which the steps were last counted

    before: Floats  # by component: the state at `begin`
    state: Floats  # and at `end`
    trial: Floats  # a state at which the rates are worked out
    errors: Floats
    rates: Floats  # a row for each stage
    # The state within the step, as a polynomial in its share less `origin`; a row for each power.
    curve: Floats
    origin: float
    degree: int  # NONE until an explicit step's curve is needed

    floors: Floats  # by component: the error that is allowed however small it is
    largest: Floats  # by variable: its greatest size so far
    least: Floats  # by variable: what it is read as if it is lower
    worst: int  # the component with the greatest error in the last trial
    rough_trials: int  # failed ones in a row that showed noise, with no long step between
    invalid_flow: int  # the flow that was not finite in the last trial, or NONE
    invalid_rate: float

    held_back: int  # explicit steps that stability has limited, less those that it has not
    is_stiff: int
    predicted: Floats  # as `curve`
    correction: Floats
    last_correction: Floats
    weights: Floats  # by component: the inverse of the error that is allowed
    curve_length: float  # of the step that `curve` is scaled to
    steps_alike: int  # since the length or the order last changed
    last_error: float
    factored_for: float  # the factor of the Jacobian in the matrix, or 0 if that is out of date
    matrix_age: int
    contraction: float  # of Newton's iteration, as last seen

    credited: Floats  # by component: how much of this step is already in its tally
    undone: Floats  # by flow: the firings that it has taken back, at a negative rate
    tiny_crossings: int  # of thresholds, in a row, that hardly moved the clock
    chosen: Ints  # variables; see watching.py
    chosen_count: int
    held: Floats  # by threshold: its value at the restart
    suspect_values: Floats  # by suspect: its value at `begin`
    suspect_sizes: Floats  # and its greatest size so far
    end_values: Floats  # scratch, by suspect
