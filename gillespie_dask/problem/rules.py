"""The numbers in the rules of a path, which every engine keeps to."""

MAX_CASCADE = 10_000  # firings of events at one instant, beyond one for each event of the model
MAX_PENDING = 20_000_000  # delayed reactions, stays and delayed events that one path may wait for
MAX_SEARCH_STEPS = 1_000_000  # intervals tried while looking for one change in a condition on time
MAX_WINDOW = 1e300  # the widest stretch of time over which a rate is bounded
FIRST_WINDOW = 0.5  # the first such stretch that is tried
MOST_MOVED_SINGLY = 8  # a register draws so many one by one, and more by species
TOO_MANY_TO_MOVE = 2**53

# More thinning windows or changes of a condition in a row that hardly move the clock are an error.
MAX_TINY_STEPS = 100
TINY_STEP = 2.0**-50  # as a share of the clock, a few floats; around time 0, its square

# From this product of the total propensity and the clock on, a mean wait spans fewer than about
# a thousand floats, and what rounding adds to one wait is taken off the next.
COARSE_CLOCK = 2.0**42

# Rates that move with time are last checked this share of the run before the horizon, since
# one may touch zero right there.
LAST_CHECK = 1e-9

# A time counts as a point of the grid within this share of a step, plus this share of itself.
ON_GRID = 1e-6
GRID_ROUNDING = 2.0**-50
# A piece of a step is none if it is no longer than this share of its time, or of its position.
SLIVER = 2.0**-48
# An individual leaves *in haste* if its hazard times the step's length is above this.
HASTY_EXPOSURE = 2.0
# Binomial steps add up, for each species: all who leave, those in haste, and the sum of the
# exposures of those in haste.
LEFT, LEFT_IN_HASTE, SUM_OF_EXPOSURES, DEPARTURE_SUMS = range(4)
MOST_IN_STEPS = 2**53  # every count stays below it, so that a float holds it

# The draws of a step are keyed by four times the written number of a reaction or a species, plus:
FIRING_KEY, COMPLETION_KEY, LEAVING_KEY, ENTERING_KEY = range(4)
STAGE_KEY = 2**40  # a multiple of it is added for each stage of a stay
# The draws of steady flows have the same keys with their bits inverted. The first two go by the
# species and the others by the reaction:
STEADY_KEY, EARLY_KEY, SHARING_KEY, ARRIVAL_KEY = range(4)
# To find when a shared limit is reached, a step is halved until it has so many parts for each
# firing, and at most so many in all.
PARTS_PER_FIRING = 256
MOST_PARTS = 2**52

# The integrator of variables. A change to any of these is a new revision of its methods.
# At most, if a rate has corners. A step's estimate of its error can be 100 times too low there, and
# the ramp of a graded condition must be resolved.
CORNER_TOLERANCE = 1e-8
VARIABLE_FLOOR = 1e-6  # a variable that cannot multiply may err by this share of the tolerance
FINEST_FLOOR = 1e-290  # what any other may err by, however small it is
RESOLVED = 1e6  # times atol: from here on, an amount that can multiply is followed as it fades
FADED = 1e-280  # an amount is followed down to here; to grow back from below is an error
RETURNING = 1e-205  # an amount that was held as faded is examined if it rises past this
RETURNED = 1e-200  # below this it has grown from a mere trace, unless something feeds it
BLOWING_UP = 1e100  # a variable that has passed this is to blame if the integrator sticks
NOTICEABLY_UNDONE = 1e-3  # firings that a negative rate may undo before it is examined
ERROR_MARGIN = 1000  # times the tolerance: how far below zero its error may take an amount
LEAST_AMOUNT_SET = -1e-5  # times 1 plus its value: an event's result down to here counts as 0
PULSE_HEIGHT = 0.1  # as a share of the largest value that its formula has had
PULSE_NOISE = 1e-9  # a lesser height may be rounding, as where two terms cancel
TINY_CROSSING = 1e-10  # of the run so far: a threshold that is met so soon is met at once
