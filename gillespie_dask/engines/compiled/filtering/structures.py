"""The structs that the filter's kernels work on."""

from gillespie_dask.engines.compiled.structures import Launch
from gillespie_dask.jit.structs import Struct
from gillespie_dask.problem.results.filtering import (
    FILTER_OUTPUTS,
    PREDICTION_OUTPUTS,
    WORK_OUTPUTS,
)
from gillespie_dask.typedefs import Floats, Ints, Words

CALL_WORDS = 9  # a method's kernel takes up to three pointers, of three words if checked


class FilterOutputs(Struct):
    """The arrays of the filters' results."""

    __annotations__ = {
        **dict.fromkeys(FILTER_OUTPUTS | PREDICTION_OUTPUTS, Floats),
        **dict.fromkeys(WORK_OUTPUTS, Ints),
    }


class Swarm(Struct):
    """The walk of a filter's parameters; see `Walk` and `Scales`."""

    number_count: int
    firsts: Floats  # the value, or its logarithm, at the position 0
    spans: Floats  # from there to the position 1
    lows: Floats
    highs: Floats
    is_log: Ints
    offsets: Floats
    step_sizes: Floats
    columns: Ints
    positions: Floats
    families: Ints
    members: Ints  # scratch, for the size of each family
    means: Floats
    variances: Floats
    diversities: Floats
    works: Floats


class Filters(Struct):
    """The filters of a bank, which are run one after the other."""

    count: int
    current: int
    step: int  # the observation time that the current one is to reach next
    particles: int
    are_alike: int  # if so, only the first particle is advanced, and stands for all
    times: Floats
    time_count: int
    halts: Floats  # the times, and those between them at which an interval of firings begins
    first_halts: Ints  # for each time, the first halt on the way there from the one before
    observed: Floats  # (time, observation)
    is_limit: Ints  # (time, observation): whether the count is only known to be below that value
    has_limits: int  # if not, `is_limit` is empty
    observation_count: int
    densities: Ints  # for each observation, the address of its log density
    samplers: Ints  # and that of its sampler
    seeds: Words  # for each filter, the word from which its keys are made
    name_count: int  # of those that are summarised
    terms: Ints  # for each of the last of those names, the others that add up to it, and then NONE
    total_count: int
    levels: Floats  # of their quantiles
    level_count: int
    predicts: int  # whether the observations get predictions too
    values: Floats  # (name, particle)
    # (block, particle): logarithms after weighing, until `resample` turns them into weights
    weights: Floats
    block_count: int  # more than 1 only with a `Resampler`
    observation_blocks: Ints
    offspring: Ints
    bins: Floats  # scratch, for quantiles
    bin_count: int
    work_limits: Ints  # for each filter, if its launch `drops_runaways`
    is_dropped: Ints  # for each particle, on the way to this time
    new_stays: Ints  # see `Pending`; they hold until each filter's first halt
    new_stay_count: int
    walks: int  # if not, `swarm` is empty
    swarm: Swarm
    out: FilterOutputs


class Part(Struct):
    """The particles that one thread advances and weighs."""

    launch: Launch
    method: int  # the address of its kernel
    arguments: Ints  # CALL_WORDS of them
    first: int
    end: int
    is_under_way: int  # whether the launch is laid out for the next halt
    halts_passed: int  # on the way to the time of the filters' step
    stream: Words  # scratch, for a report
