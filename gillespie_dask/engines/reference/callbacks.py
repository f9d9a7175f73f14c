"""Calls to a user's propensity or invariant, with checks on what comes back."""

from typing import Any

import numpy as np

from gillespie_dask.errors import InputError, brief
from gillespie_dask.model.network.network import Callback, Timed
from gillespie_dask.typedefs import Floats, Ints


def call(callback: Callback, name: str, counts: Ints | Floats, time: Floats, progress: int) -> Any:
    """Return a callable's value for each replicate, and refuse one that couples replicates.

    `name` is for messages. `progress` is a count of events, which spaces out the checks.
    """
    values = _checked_call(callback, name, counts, time)
    size = len(time)
    # Replicates start out equal, which hides coupling, so the check recurs along the path.
    if size > 1 and (progress < 16 or progress % 16 == 0):
        for column in {progress % size, size - 1, int(np.argmax(values)), int(np.argmin(values))}:
            alone = slice(column, column + 1)
            value = _checked_call(callback, name, counts[:, alone], time[alone])[0]
            if not np.isclose(value, values[column], rtol=1e-12, atol=0, equal_nan=True):
                raise InputError(
                    f"{name} couples replicates: it gives {value} for the state "
                    f"{brief(counts[:, column].tolist())} alone, but {values[column]} in a bank. "
                    f"Species lie on the first axis and replicates on the second, so reduce "
                    f"with axis=0, and draw no random numbers"
                )
    return values


def _checked_call(callback: Callback, name: str, counts: Ints | Floats, time: Floats) -> Any:
    """Call with read-only arrays, and refuse anything but one number for each replicate."""
    state = counts.astype(np.float64)
    clock = time.copy()
    state.flags.writeable = False
    clock.flags.writeable = False
    try:
        result = callback.function(state, clock) if isinstance(callback, Timed) else callback(state)
    except Exception as error:
        raise InputError(
            f"{name} raised {type(error).__name__}: {error} (it was given a read-only array "
            f"of shape {state.shape}: species by replicates)"
        ) from error
    values = np.asarray(result)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must return numbers, but returned {brief(result)}")
    if values.shape not in ((), time.shape):
        raise InputError(
            f"{name} returned shape {values.shape} for a state of shape {state.shape}; "
            f"it must return one value for each replicate, shape {time.shape}"
        )
    return np.broadcast_to(values.astype(np.float64), time.shape)
