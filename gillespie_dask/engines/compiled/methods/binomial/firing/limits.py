"""Takes back the firings of flows that would come after their rates have reached zero.

This is rare, so it is done for one lane at a time, on a path that holds that lane's slots. Rates
are tried at other counts by changing `path.values`, which are then set back to the counts.
`reference/binomial/flows.py` is the definition.
"""

from gillespie_dask.distributions.samplers.quantiles import binomial_quantile
from gillespie_dask.engines.compiled.methods.binomial.structures import FlowScratch, StepTables
from gillespie_dask.engines.compiled.programs.interpreter import propensity
from gillespie_dask.engines.compiled.stepping.bulk import keyed_uniform
from gillespie_dask.engines.compiled.structures import Path
from gillespie_dask.engines.compiled.table_rows import NONE, VARIES, Tables
from gillespie_dask.jit.units import export, jit
from gillespie_dask.problem.rules import ARRIVAL_KEY, MOST_PARTS, PARTS_PER_FIRING


@export
def take_back(tables: Tables, steps: StepTables, scratch: FlowScratch) -> None:
    """Take back the firings of a channel that would come after its rate has reached zero."""
    path = scratch.path
    fired = scratch.lane_fired
    for n in range(steps.irregular_count):
        _shift(tables, path, steps.irregular[n], fired[steps.irregular[n]])
    overshooting = 0
    for n in range(steps.irregular_count):
        index = steps.irregular[n]
        scratch.progress[index] = NONE
        if fired[index] > 0 and _has_overshot(tables, path, index):
            scratch.progress[index] = 0
            overshooting += 1
    _set_back(tables, steps, path)
    if overshooting > 1:
        _share_limits(tables, steps, scratch)
    if overshooting:
        for n in range(steps.irregular_count):
            index = steps.irregular[n]
            if scratch.progress[index] != NONE:
                fired[index] = _most_possible(tables, path, index, fired[index])
                _shift(tables, path, index, fired[index])
        _set_back(tables, steps, path)


@jit
def _has_overshot(tables: Tables, path: Path, index: int) -> bool:
    """Return True if a channel's rate is zero, and was so before its last firing too."""
    if propensity(tables, path, index) > 0:
        return False
    _shift(tables, path, index, -1.0)
    was_open = propensity(tables, path, index) > 0
    _shift(tables, path, index, 1.0)
    return not was_open


@jit
def _share_limits(tables: Tables, steps: StepTables, scratch: FlowScratch) -> None:
    """Keep the firings of each overshooting channel that come before its limit is reached."""
    progress = scratch.progress
    drawn = 0.0
    for n in range(steps.irregular_count):
        if progress[steps.irregular[n]] != NONE:
            drawn += scratch.lane_fired[steps.irregular[n]]
    parts = 1
    while parts < min(PARTS_PER_FIRING * drawn, MOST_PARTS):
        parts *= 2
        for n in range(steps.irregular_count):
            index = steps.irregular[n]
            if progress[index] != NONE:
                progress[index] *= 2
                arrived = _arrived(steps, scratch, index, (progress[index] + 1) / parts)
                _shift(tables, scratch.path, index, arrived)
        for n in range(steps.irregular_count):
            index = steps.irregular[n]
            if progress[index] != NONE and propensity(tables, scratch.path, index) > 0:
                progress[index] += 1
        _set_back(tables, steps, scratch.path)
    for n in range(steps.irregular_count):
        index = steps.irregular[n]
        if progress[index] != NONE:
            scratch.lane_fired[index] = _arrived(
                steps, scratch, index, (progress[index] + 1) / parts
            )


@jit
def _arrived(steps: StepTables, scratch: FlowScratch, index: int, share: float) -> float:
    """Return how many of a channel's firings lie within the first `share` of the step."""
    uniform = keyed_uniform(scratch.base, ~(steps.keys[index] + ARRIVAL_KEY))
    return binomial_quantile(scratch.lane_fired[index], share, uniform)


@jit
def _most_possible(tables: Tables, path: Path, index: int, drawn: float) -> float:
    """Bisect for the last firing that starts from a rate above zero, trying the last first."""
    possible = 0
    impossible = int(drawn) + 1
    tried = int(drawn)
    while impossible - possible > 1:
        _shift(tables, path, index, tried - 1.0)
        if propensity(tables, path, index) > 0:
            possible = tried
        else:
            impossible = tried
        _shift(tables, path, index, 1.0 - tried)
        tried = possible + (impossible - possible) // 2
    return float(possible)


@jit
def _shift(tables: Tables, path: Path, index: int, firings: float) -> None:
    """Change the path's values, but not its counts, by some firings of a channel."""
    change = tables.changes[tables.channels[index].changes]
    while change.amount and change.amount != VARIES:
        path.values[change.species] += change.amount * firings
        change = change[1]
    path.epoch += 1


@jit
def _set_back(tables: Tables, steps: StepTables, path: Path) -> None:
    """Undo every `_shift`, by copying the counts to the values."""
    for n in range(steps.irregular_count):
        change = tables.changes[tables.channels[steps.irregular[n]].changes]
        while change.amount and change.amount != VARIES:
            path.values[change.species] = path.counts[change.species]
            change = change[1]
    path.epoch += 1
