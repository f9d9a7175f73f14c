"""Tau-leaping (Gillespie, J. Chem. Phys. 115:1716, 2001), with exact steps where they pay better.

A leap is drawn without regard to the output times. Its firings are spread evenly at random, and a
sample inside it counts those before its time, so no output changes a path.
"""

from gillespie_dask.distributions.samplers.quantiles import binomial_quantile, poisson_quantile
from gillespie_dask.engines.compiled.methods.direct.kernel import direct_step
from gillespie_dask.engines.compiled.methods.tau.leap_bounds import is_steady_in_time, safe_length
from gillespie_dask.engines.compiled.methods.tau.leap_size import (
    Leaps,
    is_steady,
    longest_leap,
    pays,
)
from gillespie_dask.engines.compiled.stepping.bulk import (
    check_counts,
    count_reaction,
    keyed_uniform,
    keyed_word,
    publish,
)
from gillespie_dask.engines.compiled.stepping.crossings import first_crossing
from gillespie_dask.engines.compiled.stepping.delays import save_pending
from gillespie_dask.engines.compiled.stepping.draws import draw_exponential, draw_uniform, take_word
from gillespie_dask.engines.compiled.stepping.instant import settle
from gillespie_dask.engines.compiled.stepping.interpreter import execute
from gillespie_dask.engines.compiled.stepping.interruptions import may_go_on
from gillespie_dask.engines.compiled.stepping.moves import begin, fire, interrupt, work_out_rates
from gillespie_dask.engines.compiled.stepping.recording import (
    after,
    cut_short,
    fail,
    sample_before,
    track_peak,
)
from gillespie_dask.engines.compiled.stepping.states import finish, load_state
from gillespie_dask.engines.compiled.structures import Job, Path
from gillespie_dask.engines.compiled.table_rows import PEAK
from gillespie_dask.jit.structs import Word
from gillespie_dask.jit.units import export, inline, jit
from gillespie_dask.problem.failures.faults import A_BREAKPOINT, Kind
from gillespie_dask.problem.results.outputs import HORIZON, RUNNING, TRUNCATED
from gillespie_dask.problem.rules import MAX_WINDOW

_EXACT_STEPS = 24
_HEADROOM = 3.0  # tolerances by which the critical channels' total may rise in a leap


@export
def tau_kernel(job: Job, path: Path, leaps: Leaps) -> int:
    """Run every path. Tell whether a pause has left work undone."""
    while not job.paused:
        if path.status == RUNNING and (leaps.exact_steps or path.next_due <= path.clock):
            direct_step(job, path)
            leaps.exact_steps -= leaps.exact_steps > 0
        elif path.status == RUNNING:
            _try_leap(job, path, leaps)
        elif path.is_unsaved:
            save_pending(job, path)
        elif job.next_row == job.size:
            return 0
        else:
            load_state(job, path, job.next_row)
            begin(job, path)
            job.next_row += 1
            leaps.exact_steps = leaps.leaps_until_survey = 0
    return job.fault_kind == 0


@jit
def _try_leap(job: Job, path: Path, leaps: Leaps) -> None:
    tables, clock = job.tables, path.clock
    if not (work_out_rates(job, path) > 0 and path.status == RUNNING and clock < job.horizon):
        leaps.exact_steps = 1
        return
    boundary = min(job.change_times[path.next_change], path.next_due)
    length = min(longest_leap(job, path, leaps), boundary - clock, MAX_WINDOW)
    if job.is_filtered:  # it starts afresh at the horizon, so a leap's middle must lie before that
        length = min(length, job.horizon - clock)
    if leaps.looks_around and pays(leaps, length):
        length = safe_length(job, path, leaps, length)
    while pays(leaps, length) and not _is_short_enough(job, path, leaps, length):
        length /= 2
    if not (pays(leaps, length) and clock + length > clock):
        leaps.exact_steps = _EXACT_STEPS
        return
    check_counts(job, path)
    planned = boundary if length >= boundary - clock else clock + length
    if tables.watched_count:
        boundary = min(boundary, first_crossing(job, path, planned))
    ceiling = leaps.ceiling * (1 + _HEADROOM * leaps.tolerance)
    candidate = clock + draw_exponential(path.stream) / ceiling
    if candidate <= clock:
        candidate = after(clock)
    end = min(planned, boundary, candidate)
    if end < planned:
        is_steady(job, path, leaps, end - clock)
    base, whole = take_word(path.stream), end - clock
    for index in range(tables.channel_count):
        mean = 0.0 if leaps.is_critical[index] else leaps.rates[index] * whole
        leaps.firings[index] = poisson_quantile(mean, keyed_uniform(base, index))
        leaps.fired[index] = 0.0
    share = 1.0
    while _overdraws(job, path, leaps, base, share):
        share /= 2
    end = end if share == 1 else clock + share * whole
    _leap(job, path, leaps, base, whole, share, end)
    if path.status == RUNNING and end >= boundary:
        interrupt(job, path, boundary, True)
    elif path.status == RUNNING:
        settle(job, path, A_BREAKPOINT)
    if path.status == RUNNING and end == candidate < boundary:
        _fire_critical(job, path, leaps, ceiling)
    if path.event_count >= tables.max_events and path.status == RUNNING:
        cut_short(job, path, TRUNCATED)


@inline
def _is_short_enough(job: Job, path: Path, leaps: Leaps, length: float) -> bool:
    if job.tables.thinned and not is_steady_in_time(job, path, leaps, length):
        return False
    return is_steady(job, path, leaps, length)


@inline
def _firings_by(leaps: Leaps, index: int, base: Word, share: float) -> float:
    """Return a channel's firings in the first `share` of a leap."""
    if share >= 1:
        return float(leaps.firings[index])
    return _firings_inside(leaps, index, base, share)


@jit
def _firings_inside(leaps: Leaps, index: int, base: Word, share: float) -> float:
    """Do the same for a share below 1, by halving the leap again and again.

    Each half's draw is keyed by its place in the leap, so the answers for all shares agree.
    The last few firings each get a place of their own, which is quicker than more halving.
    """
    left, before = leaps.firings[index], 0.0
    word = keyed_word(base, ~index)
    while left > leaps.placed_singly and share:
        early, share = binomial_quantile(left, 0.5, keyed_uniform(word, 2)), 2 * share
        word = keyed_word(word, int(share))
        if share >= 1:
            before, left, share = before + early, left - early, share - 1
        else:
            left = early
    if share:
        for firing in range(int(left)):
            before += keyed_uniform(word, firing) < share
    return before


@inline
def _overdraws(job: Job, path: Path, leaps: Leaps, base: Word, share: float) -> bool:
    """Whether the first `share` of a leap uses up more than there was at its start."""
    tables, used, found = job.tables, leaps.outflow, False
    for species in range(tables.species_count):
        used[species] = 0.0
    for index in range(tables.channel_count):
        firings = _firings_by(leaps, index, base, share)
        change = tables.changes[tables.channels[index].changes]
        while firings and change.amount:
            used[change.species] -= firings * min(change.amount, 0)
            found |= used[change.species] > path.values[change.species]
            change = change[1]
    return found


@inline
def _leap(
    job: Job, path: Path, leaps: Leaps, base: Word, whole: float, share: float, end: float
) -> None:
    """Fire and sample up to `end`, which is `share` of the length `whole`, or to the horizon."""
    tables, start = job.tables, path.clock
    if job.times[path.next_sample] <= start:
        sample_before(job, path, after(start))
    while may_go_on(job, path):
        time, counted = min(job.times[path.next_sample], end), path.event_count
        part = share if time == end else (time - start) / whole
        for index in range(tables.channel_count):
            more = _firings_by(leaps, index, base, part) - leaps.fired[index]
            leaps.fired[index] += more
            change = tables.changes[tables.channels[index].changes]
            while more and change.amount:
                path.counts[change.species] += change.amount * int(more)
                change = change[1]
            count_reaction(job, path, index, int(more))
        path.interval_start += path.event_count - counted - 1  # the limit counts a leap as one
        publish(job, path, time)
        path.lead, path.disturbed = 0.0, 1
        if path.event_count - path.interval_start > tables.max_interval_events:
            fail(job, path, Kind.LEAPS, 0, 0.0)
        if time == end or path.status != RUNNING:
            return
        _track_peaks(job, path)
        sample_before(job, path, after(time))
        if time == job.horizon:
            finish(job, path, HORIZON, time, time)


@jit
def _track_peaks(job: Job, path: Path) -> None:
    """Peaks see a sample inside a leap too, or it could lie above them."""
    tables = job.tables
    for n in range(tables.first_invariant, tables.dependent_count if tables.tracked_count else 0):
        dependent = tables.dependents[n]
        if dependent.role == PEAK:
            value = execute(tables, path, dependent.program)
            track_peak(job, path.row, dependent.index, value, path.clock)


@jit
def _fire_critical(job: Job, path: Path, leaps: Leaps, ceiling: float) -> None:
    """The candidate came at the rate `ceiling`, and is thinned by the rates after the leap."""
    total = 0.0
    work_out_rates(job, path)
    for index in range(job.tables.channel_count):
        total += path.sums[index] * leaps.is_critical[index]
    target = draw_uniform(path.stream) * max(total, ceiling)
    for index in range(job.tables.channel_count if path.status == RUNNING else 0):
        target -= path.sums[index] * leaps.is_critical[index]
        if target < 0:
            fire(job, path, index, path.box)
            return
