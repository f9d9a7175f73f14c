"""Shares many individuals out among the steps at which their waits end, with no draw for each.

A *law* is `LAW_SIZE` floats: a kind, its two arguments, the offset and slope of the wait as a
function of the draw, and the cumulative hazards at the two limits that the draw is truncated to.
Several laws compete. Times are *positions* on the grid, counted in steps.

Waits that begin on the grid can be shared out from a *table*, with no law to evaluate. It has a
*cell* for each step and law in turn, and a last one for the *tail*: the waits that end later still.
"""

import math

from gillespie_dask.distributions.samplers.arithmetic import exp_or_infinity, floor
from gillespie_dask.distributions.samplers.counts import binomial
from gillespie_dask.distributions.samplers.quantiles import binomial_quantile
from gillespie_dask.distributions.samplers.stream import Stream, next_exponential, next_uniform
from gillespie_dask.typedefs import Floats

LAW_SIZE = 7
LOW_HAZARD, HIGH_HAZARD = 5, 6  # their places in a law
# A normal draw is a law only if it is truncated.
KINDS = ("exponential", "gamma", "weibull", "lognormal", "uniform", "normal")
EXPONENTIAL, GAMMA, WEIBULL, LOGNORMAL, UNIFORM, NORMAL, FIXED, ANY_OTHER = range(8)
_NEVER = 2.0**52  # a step that no run reaches
# Limits that lie further out in a tail, or closer together, leave the hazards too few digits.
_MOST_HAZARD = 100.0
_LEAST_HAZARD = 1e-4

# A table begins with the number of cells before the tail, and of the steps before the first cell.
CELL_COUNT, STEPS_SKIPPED, _GUIDE = range(3)
_GUIDE_SIZE = 512  # the first cell to look at, for each equal stretch of the chance of waiting on
# Then each cell has a row of these. The last two are the results of `share_out`.
_BEYOND, _CHANCE, _FEW, DRAWN_CELL, DRAWN_SIZE = range(
    _GUIDE + _GUIDE_SIZE, _GUIDE + _GUIDE_SIZE + 5
)
ROW = 5
_MOST_CELLS = 1024
TABLE_SIZE = _BEYOND + ROW * (_MOST_CELLS + 2)
_TAIL = 2.0**-13  # cells are added until no more than this is left
_SINGLES_PER_BINOMIAL = 8.0  # so many individuals are placed in the time of one binomial draw


def due_step(start: float, wait: float, dt: float) -> float:
    """Return the step nearest to the end of a wait, but at the soonest the one after its start."""
    return min(max(floor(start + wait / dt + 0.5), floor(start) + 1.0), _NEVER)


def truncate_law(laws: Floats, at: int, low: float, high: float) -> None:
    """Limit the draw of the law that begins at `at`. If that cannot be done, make it ANY_OTHER."""
    kind = int(laws[at])
    a = float(laws[at + 1])
    b = float(laws[at + 2])
    at_low = at_high = 0.0
    if low > 0.0 or kind == NORMAL:
        at_low = _hazard_of_draw(kind, a, b, low)
    if high > 0.0:
        at_high = _hazard_of_draw(kind, a, b, high)
    laws[at + LOW_HAZARD] = at_low
    laws[at + HIGH_HAZARD] = at_high
    may_be_negative = kind == NORMAL and not (low >= 0.0 and b > 0.0)
    if may_be_negative or not (at_low < _MOST_HAZARD and at_high - at_low > _LEAST_HAZARD):
        laws[at] = ANY_OTHER


def next_cohort(
    stream: Stream, laws: Floats, count: int, start: float, dt: float, step: float, left: float
) -> tuple[float, float]:
    """Draw the next step at which any waits end, and how many do.

    `left` individuals began to wait at `start`, under the first `count` laws, and are still waiting
    after `step`. The earliest of their waits is found by doubling a stride and then bisecting.
    """
    level = _hazard(laws, 0, count, _age(start, dt, step)) + next_exponential(stream) / left
    stride = 1.0
    reached = _hazard(laws, 0, count, _age(start, dt, step + 1.0))
    while reached < level and step + stride < _NEVER:
        step = step + stride
        stride = 2.0 * stride
        reached = _hazard(laws, 0, count, _age(start, dt, step + stride))
    if reached < level:
        return _NEVER, left
    while stride > 1.0:
        stride /= 2.0
        halfway = _hazard(laws, 0, count, _age(start, dt, step + stride))
        if halfway < level:
            step += stride
        else:
            reached = halfway
    return step + 1.0, 1.0 + binomial(stream, left - 1.0, -math.expm1(level - reached))


def fill_table(table: Floats, laws: Floats, count: int, dt: float) -> None:
    """Tabulate when waits end that begin on the grid, under the first `count` laws."""
    least_wait = math.inf
    for law in range(count):
        least_wait = min(least_wait, laws[LAW_SIZE * law + 3])
    step = min(max(floor(least_wait / dt) - 2.0, 0.0), _NEVER - 2 * _MOST_CELLS)
    for _ in range(_MOST_CELLS):
        if _hazard(laws, 0, count, _age(0.0, dt, step + 1.0)) > 0.0:
            break
        step += 1.0
    table[STEPS_SKIPPED] = step
    cells = 0
    waiting = 1.0
    while waiting > _TAIL and cells + count <= _MOST_CELLS:
        step += 1.0
        survival = math.exp(-_hazard(laws, 0, count, _age(0.0, dt, step)))
        for law in range(count):
            beyond = min(survival, waiting)
            if law + 1 < count:
                beyond += (waiting - beyond) * (1.0 - share_of_law(laws, law, count, 0.0, dt, step))
            table[ROW * cells + _BEYOND] = beyond
            table[ROW * cells + _CHANCE] = max(1.0 - beyond / waiting, 0.0) if waiting else 0.0
            waiting = beyond
            cells += 1
    table[CELL_COUNT] = cells
    table[ROW * cells + _BEYOND] = 0.0
    cells_ahead = 0.0  # the mean number that a wait outlasts, from this cell on
    for cell in range(cells - 1, -1, -1):
        cells_ahead = (1.0 - table[ROW * cell + _CHANCE]) * (1.0 + cells_ahead)
        table[ROW * cell + _FEW] = _SINGLES_PER_BINOMIAL * cells_ahead
    cell = 0
    for stretch in range(_GUIDE_SIZE):
        while table[ROW * cell + _BEYOND] > 1.0 - stretch / _GUIDE_SIZE:
            cell += 1
        table[_GUIDE + stretch] = cell


def share_out(stream: Stream, table: Floats, individuals: float) -> int:
    """Share individuals out among a table's cells, and return how many cells have any.

    DRAWN_CELL in the first rows then lists those cells, and DRAWN_SIZE in a cell's own row has its
    individuals, which the caller must set back to 0. While many are left, a cell takes a binomial
    share of them. The last few are placed one by one, by inversion.
    """
    drawn = cell = 0
    left = individuals
    waiting = 1.0
    while cell < table[CELL_COUNT] and left > table[ROW * cell + _FEW]:
        chance = table[ROW * cell + _CHANCE]
        size = left
        if chance < 1.0:
            size = binomial_quantile(left, chance, max(next_uniform(stream), 2.0**-53))
        table[ROW * cell + DRAWN_SIZE] = size
        table[ROW * drawn + DRAWN_CELL] = cell
        drawn += size > 0.0
        left -= size
        waiting = table[ROW * cell + _BEYOND]
        cell += 1
    if cell == table[CELL_COUNT]:
        table[ROW * cell + DRAWN_SIZE] = left
        table[ROW * drawn + DRAWN_CELL] = cell
        return drawn + (left > 0.0)
    for _ in range(int(left)):
        level = (1.0 - next_uniform(stream)) * waiting
        cell = int(table[_GUIDE + min(int((1.0 - level) * _GUIDE_SIZE), _GUIDE_SIZE - 1)])
        while table[ROW * cell + _BEYOND] >= level:
            cell += 1
        table[ROW * drawn + DRAWN_CELL] = cell
        drawn += table[ROW * cell + DRAWN_SIZE] == 0.0
        table[ROW * cell + DRAWN_SIZE] += 1.0
    return drawn


def share_of_law(laws: Floats, law: int, count: int, start: float, dt: float, step: float) -> float:
    """Return the chance that this law ended a wait due at `step`, if no earlier law did."""
    low, high = _age(start, dt, step - 1.0), _age(start, dt, step)
    this_law = _hazard(laws, law, law + 1, high) - _hazard(laws, law, law + 1, low)
    later_laws = _hazard(laws, law + 1, count, high) - _hazard(laws, law + 1, count, low)
    if this_law == math.inf:  # the later laws may run out in this step too, so see which is first
        for _ in range(60):
            if later_laws < math.inf:
                break
            middle = 0.5 * (low + high)
            if _hazard(laws, law, law + 1, middle) < math.inf:
                low = middle
            else:
                high = middle
                later_laws = _hazard(laws, law + 1, count, middle)
            if _hazard(laws, law + 1, count, low) == math.inf:
                return 0.0
    if this_law == math.inf or later_laws <= 0.0:
        return 1.0
    return max(this_law, 0.0) / (max(this_law, 0.0) + later_laws)


def _age(start: float, dt: float, step: float) -> float:
    """Return the longest wait that is due by `step`, or -1 if the step is not after the start."""
    return (step + 0.5 - start) * dt if step > start else -1.0


def _hazard(laws: Floats, first: int, end: int, age: float) -> float:
    """Return the cumulative hazard at `age` of the laws from `first` up to `end`.

    That is minus the logarithm of the chance that none of them has ended a wait by then.
    """
    total = 0.0
    for at in range(LAW_SIZE * first, LAW_SIZE * end, LAW_SIZE):
        if age > laws[at + 3]:
            draw = (age - laws[at + 3]) / laws[at + 4]
            whole = _hazard_of_draw(int(laws[at]), float(laws[at + 1]), float(laws[at + 2]), draw)
            total += _between(whole, float(laws[at + LOW_HAZARD]), float(laws[at + HIGH_HAZARD]))
    return total


def _between(hazard: float, at_low: float, at_high: float) -> float:
    """Return what a cumulative hazard becomes for a draw that is known to lie between limits."""
    if hazard >= at_high:
        return math.inf
    if hazard <= at_low:
        return 0.0
    if at_high == math.inf:
        return hazard - at_low
    return hazard - at_low - math.log(math.expm1(hazard - at_high) / math.expm1(at_low - at_high))


def _hazard_of_draw(kind: int, a: float, b: float, x: float) -> float:
    """Return the cumulative hazard at `x` of one kind of distribution, with arguments a and b."""
    if kind == EXPONENTIAL and a > 0.0:
        return x / a
    if kind == GAMMA and b > 0.0:
        return _gamma_hazard(a, x * a / b)
    if kind == WEIBULL and b > 0.0:
        return exp_or_infinity(a * math.log(x / b))
    if kind in (LOGNORMAL, NORMAL) and b > 0.0:
        normal = x if kind == NORMAL else math.log(x)
        above = 0.5 * math.erfc((normal - a) / (b * math.sqrt(2.0)))
        return -math.log(above) if above > 0.0 else math.inf
    if kind == UNIFORM and a < x < b:
        return -math.log((b - x) / (b - a))
    # What is left is a draw with only one value, or a uniform outside its limits.
    certain = exp_or_infinity(a) if kind == LOGNORMAL else a if kind == UNIFORM else 0.0
    return math.inf if x > certain else 0.0


def _gamma_hazard(shape: float, x: float) -> float:
    """Return the cumulative hazard at `x` of a gamma distribution with a scale of 1.

    It uses the incomplete gamma function's series below the mean, and its continued fraction above.
    """
    if x == 0.0 or x == math.inf:
        return x
    log_front = shape * math.log(x) - x - math.lgamma(shape)
    n = 1.0
    if x < shape + 1.0:
        term = total = 1.0 / shape
        while term > 1e-16 * total:
            term *= x / (shape + n)
            total = total + term
            n = n + 1.0
        below = total * math.exp(log_front)
        return -math.log1p(-below) if below < 1.0 else math.inf
    b = x + 1.0 - shape
    c = math.inf
    d = 1.0 / b
    fraction = 1.0 / b
    change = 0.0
    while abs(change - 1.0) > 1e-15:
        a = n * (shape - n)
        b = b + 2.0
        n = n + 1.0
        c = b + a / c
        d = 1.0 / (b + a * d)
        change = c * d
        fraction *= change
    return -log_front - math.log(fraction)
