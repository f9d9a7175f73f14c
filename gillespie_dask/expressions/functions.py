"""The table of functions. The parser, both engines, their bounds and `facts` all go by it."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np


class Shape(IntEnum):
    """How a function's bounds over an interval follow from its values."""

    INCREASING = 0  # it never falls when an argument rises
    VALLEY = 1  # symmetric about zero, and increasing from there
    WAVE = 2  # from -1 to 1 and back, with a period of 2 pi
    SAWTOOTH = 3  # between 0 and its second argument, and linear between its jumps


class Sign(IntEnum):
    """When a function's value can be negative."""

    NEVER_NEGATIVE = 0
    KEPT = 1  # not negative if no argument is
    OF_THE_LARGEST = 2  # not negative if one argument is not
    OF_THE_LAST = 3
    ANY = 4


class Zero(IntEnum):
    """Which arguments must be zero for a function's value to be."""

    BY_VALUE = 0  # all that are not plain numbers, if the function then gives zero
    WITH_ANY = 1
    WITH_FIRST = 2
    WITH_ALL = 3
    WITH_THE_LEAST = 4  # one of them, and any other that can be negative


class Function(NamedTuple):
    """What is known about one of the functions that an expression may call."""

    scalar: Callable[..., Any]  # on floats; it defines the value, and Numba must be able to call it
    vectorised: Callable[..., Any]
    shape: Shape
    sign: Sign
    arguments: int = 1
    folds: bool = False  # it takes any more arguments too, pairwise from the left
    exact: bool = False  # every maths library gives the same bits
    jumps: bool = False  # it is constant between its jumps, so of time it only makes breakpoints
    crest: float = 0.0  # where a wave is 1
    zero: Zero = Zero.BY_VALUE


def lesser(a: float, b: float) -> float:
    """Return the lesser of two floats. Unlike `min`, this passes on a NaN from either side."""
    return a if (a < b) | (a != a) else b


def greater(a: float, b: float) -> float:
    """Return the greater of two floats. Unlike `max`, this passes on a NaN from either side."""
    return a if (a > b) | (a != a) else b


def modulo(a: float, b: float) -> float:
    """Return the remainder with the sign of `b`, as Python does, but never -0.

    It is NaN if `b` is zero.
    """
    rest: float = np.fmod(a, b)
    return rest + (b if (rest != 0) & ((rest < 0) != (b < 0)) else 0.0)


def _modulo_of_arrays(a: Any, b: Any) -> Any:
    return np.remainder(a, b) + 0.0


# Up to here, the quotient that goes with a remainder can be recovered from it despite rounding.
MAX_EXACT_QUOTIENT = 2.0**49

FUNCTIONS = {
    "min": Function(
        lesser,
        np.minimum,
        Shape.INCREASING,
        Sign.KEPT,
        2,
        folds=True,
        exact=True,
        zero=Zero.WITH_THE_LEAST,
    ),
    "max": Function(
        greater, np.maximum, Shape.INCREASING, Sign.OF_THE_LARGEST, 2, folds=True, exact=True
    ),
    "abs": Function(abs, np.abs, Shape.VALLEY, Sign.NEVER_NEGATIVE, exact=True),
    "floor": Function(np.floor, np.floor, Shape.INCREASING, Sign.KEPT, exact=True, jumps=True),
    "ceil": Function(np.ceil, np.ceil, Shape.INCREASING, Sign.KEPT, exact=True, jumps=True),
    "sqrt": Function(math.sqrt, np.sqrt, Shape.INCREASING, Sign.NEVER_NEGATIVE, exact=True),
    "exp": Function(math.exp, np.exp, Shape.INCREASING, Sign.NEVER_NEGATIVE),
    "log": Function(math.log, np.log, Shape.INCREASING, Sign.ANY),
    "log10": Function(math.log10, np.log10, Shape.INCREASING, Sign.ANY),
    "sin": Function(math.sin, np.sin, Shape.WAVE, Sign.ANY, crest=math.pi / 2),
    "cos": Function(math.cos, np.cos, Shape.WAVE, Sign.ANY),
    "tanh": Function(math.tanh, np.tanh, Shape.INCREASING, Sign.KEPT),
    "atan": Function(math.atan, np.arctan, Shape.INCREASING, Sign.KEPT),
    "round": Function(np.rint, np.rint, Shape.INCREASING, Sign.KEPT, exact=True, jumps=True),
    "mod": Function(
        modulo,
        _modulo_of_arrays,
        Shape.SAWTOOTH,
        Sign.OF_THE_LAST,
        2,
        exact=True,
        zero=Zero.WITH_FIRST,
    ),
}
UNARY_FUNCTIONS = tuple(name for name, function in FUNCTIONS.items() if function.arguments == 1)
