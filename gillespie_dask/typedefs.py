"""The types and the names of dims that every layer shares."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Shorts: TypeAlias = NDArray[np.int32]
Words: TypeAlias = NDArray[np.uint64]
Checkpoint: TypeAlias = Callable[[], None]  # called now and then; it raises to cancel the work


REPLICATE = "replicate"
# The dim of an input that has a value for each of the states that a filter's particles begin in.
START_STATE = "start state"
