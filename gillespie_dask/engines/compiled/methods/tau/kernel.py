"""Tau-leaping (Gillespie, J. Chem. Phys. 115:1716, 2001), with exact steps where they pay better.

A leap is drawn without regard to the output times. Its firings are spread evenly at random, and a
sample inside it counts those before its time, so no output changes a path.
"""

from gillespie_dask.distributions.samplers.quantiles import binomial_quantile, poisson_quantile
from gillespie_dask.engines.compiled.methods.direct.kernel import direct_step
from gillespie_dask.engines.compiled.methods.rejection.kernel import forget_bounds, rejection_step
from gillespie_dask.engines.compiled.methods.tau.leap_bounds import is_steady_in_time, safe_length
from gillespie_dask.engines.compiled.methods.tau.leap_size import (
    Leaps,
    is_steady,
    longest_leap,
    pays,
)
from gillespie_dask.engines.compiled.programs.interpreter import execute
from gillespie_dask.engines.compiled.stepping.bulk import (
    check_counts,
    count_reaction,
    keyed_uniform,
    keyed_word,
    publish,
)
from gillespie_dask.engines.compiled.stepping.crossings import first_crossing
from gillespie_dask.engines.compiled.stepping.draws import draw_exponential, draw_uniform, take_word
from gillespie_dask.engines.compiled.stepping.instant import settle
from gillespie_dask.engines.compiled.stepping.moves import (
    begin_next_row,
    fire,
    interrupt,
    is_all_done,
    work_out_rates,
)
from gillespie_dask.engines.compiled.stepping.recording import (
    after,
    cut_short,
    fail,
    may_go_on,
    sample_before,
    track_peak,
)
from gillespie_dask.engines.compiled.stepping.states import finish
from gillespie_dask.engines.compiled.structures import Launch, Path
from gillespie_dask.engines.compiled.table_rows import PEAK
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, Kind
from gillespie_dask.problem.results.outputs import HORIZON, RUNNING, TRUNCATED
from gillespie_dask.problem.rules import MAX_WINDOW

_HEADROOM = 3.0  # tolerances by which the critical channels' total may rise in a leap


@export
def tau_kernel(launch: Launch, path: Path, leaps: Leaps) -> int:
    """Run every path. Return 1 if a pause has left work undone."""
    while not launch.paused:
        if path.status == RUNNING and (leaps.exact_steps or path.next_due <= path.clock):
            _step_exactly(launch, path, leaps)
        elif path.status == RUNNING:
            _try_leap(launch, path, leaps)
            if not leaps.exact_steps:
                forget_bounds(path, leaps.bounds)
        elif is_all_done(launch, path):
            return 0
        elif begin_next_row(launch, path):
            leaps.exact_steps = leaps.leaps_until_survey = 0
            forget_bounds(path, leaps.bounds)
    return launch.fault_kind == 0


@inline
def _step_exactly(launch: Launch, path: Path, leaps: Leaps) -> None:
    """Take some of the exact steps that were asked for."""
    if leaps.by_rejection:
        bounds = leaps.bounds
        bounds.last_event = path.event_count + leaps.exact_steps
        rejection_step(launch, path, bounds)
        leaps.exact_steps = max(0, bounds.last_event - path.event_count)
    else:
        direct_step(launch, path)
        leaps.exact_steps -= leaps.exact_steps > 0


@jit
def _try_leap(launch: Launch, path: Path, leaps: Leaps) -> None:
    """Take a leap if one pays, and else ask for exact steps."""
    tables = launch.tables
    clock = path.clock
    if not (work_out_rates(launch, path) > 0 and path.status == RUNNING and clock < launch.horizon):
        leaps.exact_steps = 1
        return
    boundary = min(launch.change_times[path.next_change], path.next_due)
    length = min(longest_leap(launch, path, leaps), boundary - clock, MAX_WINDOW)
    if (
        launch.is_filtered
    ):  # it starts afresh at the horizon, so a leap's middle must lie before that
        length = min(length, launch.horizon - clock)
    if leaps.looks_around and pays(leaps, length):
        length = safe_length(launch, path, leaps, length)
    while pays(leaps, length) and not _is_short_enough(launch, path, leaps, length):
        length /= 2
    if not (pays(leaps, length) and clock + length > clock):
        leaps.exact_steps = leaps.steps_between_tries
        return
    check_counts(launch, path)
    planned = boundary if length >= boundary - clock else clock + length
    if tables.watched_count:
        boundary = min(boundary, first_crossing(launch, path, planned))
    ceiling = leaps.ceiling * (1 + _HEADROOM * leaps.tolerance)
    candidate = clock + draw_exponential(path.stream) / ceiling
    if candidate <= clock:
        candidate = after(clock)
    end = min(planned, boundary, candidate)
    if end < planned:
        is_steady(launch, path, leaps, end - clock)  # for the rates at the new middle
    base = take_word(path.stream)
    whole = end - clock
    for index in range(tables.channel_count):
        mean = 0.0 if leaps.is_critical[index] else leaps.rates[index] * whole
        leaps.firings[index] = poisson_quantile(mean, keyed_uniform(base, index))
        leaps.fired[index] = 0.0
    share = 1.0
    while _overdraws(launch, path, leaps, base, share):
        share /= 2
    if share != 1:
        end = clock + share * whole
    _leap(launch, path, leaps, base, whole, share, end)
    if path.status == RUNNING and end >= boundary:
        interrupt(launch, path, boundary, True)
    elif path.status == RUNNING:
        settle(launch, path, A_BREAKPOINT)
    if path.status == RUNNING and end == candidate < boundary:
        _fire_critical(launch, path, leaps, ceiling)
    if path.event_count >= tables.max_events and path.status == RUNNING:
        cut_short(launch, path, TRUNCATED)


@inline
def _is_short_enough(launch: Launch, path: Path, leaps: Leaps, length: float) -> bool:
    if launch.tables.thinned and not is_steady_in_time(launch, path, leaps, length):
        return False
    return is_steady(launch, path, leaps, length)


@inline
def _firings_by(leaps: Leaps, index: int, base: Word, share: float) -> float:
    """Return a channel's firings in the first `share` of a leap."""
    if share >= 1:
        return float(leaps.firings[index])
    return _firings_inside(leaps, index, base, share)


@jit
def _firings_inside(leaps: Leaps, index: int, base: Word, share: float) -> float:
    """Return a channel's firings in a share below 1, by halving the leap again and again.

    Each half's draw is keyed by its place in the leap, so the answers for all shares agree.
    The last few firings each get a place of their own, which is quicker than more halving.
    """
    left = leaps.firings[index]
    before = 0.0
    word = keyed_word(base, ~index)
    while left > leaps.placed_singly and share:
        early = binomial_quantile(left, 0.5, keyed_uniform(word, 2))
        share = 2 * share
        word = keyed_word(word, int(share))
        if share >= 1:
            before += early
            left -= early
            share -= 1
        else:
            left = early
    if share:
        for firing in range(int(left)):
            before += keyed_uniform(word, firing) < share
    return before


@inline
def _overdraws(launch: Launch, path: Path, leaps: Leaps, base: Word, share: float) -> bool:
    """Return True if the first `share` of a leap uses up more than there was at its start."""
    tables = launch.tables
    used = leaps.outflow
    is_overdrawn = False
    for species in range(tables.species_count):
        used[species] = 0.0
    for index in range(tables.channel_count):
        firings = _firings_by(leaps, index, base, share)
        change = tables.changes[tables.channels[index].changes]
        while firings and change.amount:
            used[change.species] -= firings * min(change.amount, 0)
            is_overdrawn |= used[change.species] > path.values[change.species]
            change = change[1]
    return is_overdrawn


@inline
def _leap(
    launch: Launch, path: Path, leaps: Leaps, base: Word, whole: float, share: float, end: float
) -> None:
    """Fire and sample up to `end`, which is `share` of the length `whole`, or to the horizon."""
    tables = launch.tables
    start = path.clock
    if launch.times[path.next_sample] <= start:
        sample_before(launch, path, after(start))
    while may_go_on(launch, path):
        time = min(launch.times[path.next_sample], end)
        counted = path.event_count
        part = share if time == end else (time - start) / whole
        for index in range(tables.channel_count):
            more = _firings_by(leaps, index, base, part) - leaps.fired[index]
            leaps.fired[index] += more
            change = tables.changes[tables.channels[index].changes]
            while more and change.amount:
                path.counts[change.species] += change.amount * int(more)
                change = change[1]
            count_reaction(launch, path, index, int(more))
        path.interval_start += path.event_count - counted - 1  # the limit counts a leap as one
        publish(launch, path, time)
        path.lead = 0.0
        path.disturbed = 1
        if path.event_count - path.interval_start > tables.max_interval_events:
            fail(launch, path, Kind.LEAPS, 0, 0.0)
        if time == end or path.status != RUNNING:
            return
        _track_peaks(launch, path)
        sample_before(launch, path, after(time))
        if time == launch.horizon:
            finish(launch, path, HORIZON, time, time)


@jit
def _track_peaks(launch: Launch, path: Path) -> None:
    """Show the peaks a sample inside a leap, which could otherwise lie above them."""
    tables = launch.tables
    if not tables.tracked_count:
        return
    for n in range(tables.first_invariant, tables.dependent_count):
        dependent = tables.dependents[n]
        if dependent.role == PEAK:
            value = execute(tables, path, dependent.program)
            track_peak(launch, path.row, dependent.index, value, path.clock)


@jit
def _fire_critical(launch: Launch, path: Path, leaps: Leaps, ceiling: float) -> None:
    """Fire a critical channel, or none.

    The candidate came at the rate `ceiling`, and is thinned by the rates after the leap.
    """
    total = 0.0
    work_out_rates(launch, path)
    for index in range(launch.tables.channel_count):
        total += path.sums[index] * leaps.is_critical[index]
    target = draw_uniform(path.stream) * max(total, ceiling)
    if path.status != RUNNING:
        return
    for index in range(launch.tables.channel_count):
        target -= path.sums[index] * leaps.is_critical[index]
        if target < 0:
            fire(launch, path, index, path.box)
            return
