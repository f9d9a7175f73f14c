"""Counts the paths that have reached something by each output time, and those cut short first.

The counts are cumulative, so they stay true under any selection of times.
"""

import numpy as np

from gillespie_dask.problem.results.outputs import (
    ABSORBED,
    ABSORBED_AT,
    STOPPED,
    TRUNCATED,
    Results,
)
from gillespie_dask.typedefs import Floats, Ints

FATE = "fate"
ENDS = "fates"
# A stopped path is counted in two ways: from the time of its stop, for when the stop is the event
# that is asked about; and from its first missing sample, for when the stop only hides that event.
FATES = ("paths", "reached", "stopped", "stopped_before", "truncated_before")
# Like `ENDS`, but a path that nothing could change at its stop counts as absorbed.
ABSORPTIONS = "absorption_fates"
# In the array `ENDS`, "reached" means absorbed. In these, it means a sample of zero or less.
ZEROS = {"counts": "counts_fates", "derived": "derived_fates"}


def count_fates(out: Results, times: Floats, points: int) -> dict[str, Ints]:
    """Return the counts of each fate, in arrays of shape (point, time, column, fate).

    The sweep point must vary fastest along the rows of `out`.
    """
    from gillespie_dask.reducers.counting import first_zeros  # imports Numba

    is_absorbed = out["termination"] == ABSORBED
    absorbed = np.full(len(is_absorbed), len(times))
    absorbed[is_absorbed] = times.searchsorted(out["end_time"][is_absorbed])
    places = {ENDS: absorbed[:, None]}
    if ABSORBED_AT in out:
        places[ABSORPTIONS] = times.searchsorted(out[ABSORBED_AT])[:, None]
    for output, name in ZEROS.items():
        block = out[output]
        if block.size and block.dtype.kind == "i":
            places[name] = first_zeros(block)
        elif block.size:
            places[name] = np.where((block <= 0).any(1), (block <= 0).argmax(1), len(times))
    return {name: _by_time(reached, out, times, points) for name, reached in places.items()}


def _by_time(reached: Ints, out: Results, times: Floats, points: int) -> Ints:
    """Count the paths with each fate by each output time.

    `reached` has an index into `times` for each (row, column), or `len(times)` for never.
    """
    columns = reached.shape[1]
    never = len(times)
    starts = np.arange(points * columns).reshape(points, columns) * (never + 1)

    def cumulative(places: Ints) -> Ints:
        codes = places.reshape(-1, points, columns) + starts
        counts = np.bincount(codes.ravel(), minlength=starts.size * (never + 1))
        return counts.reshape(points, columns, -1)[..., :never].cumsum(-1).swapaxes(1, 2)

    fates = np.zeros((points, never, columns, len(FATES)), np.int64)
    fates[..., FATES.index("paths")] = len(reached) // points
    fates[..., FATES.index("reached")] = cumulative(reached)
    endings = {
        "stopped": (STOPPED, "left"),
        "stopped_before": (STOPPED, "right"),
        "truncated_before": (TRUNCATED, "right"),
    }
    for name, (ending, side) in endings.items():
        fate = FATES.index(name)
        ended = out["termination"] == ending
        if ended.any():
            places = times.searchsorted(out["end_time"], side)  # type: ignore[call-overload]
            is_first = ended[:, None] & (reached == never)
            fates[..., fate] = cumulative(np.where(is_first, places[:, None], never))
    return fates
