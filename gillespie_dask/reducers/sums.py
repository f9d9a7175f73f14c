"""Sums of values and of their squares with no rounding, so that their order cannot matter."""

import itertools
import math
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.typedefs import Floats, Ints

Exact: TypeAlias = NDArray[np.object_]  # of Python's integers and fractions

_DIGIT_BITS = 18
MOST_VALUES = 2 ** (63 - 2 * _DIGIT_BITS)  # of a cell in one call: their products sum in an int64
_MANTISSA_BITS = 53


def exact_sums(size: int, cells: Ints, values: NDArray[Any], counts: Ints) -> tuple[Exact, Exact]:
    """Return the sum and the sum of squares of each of `size` cells, without infinite values.

    Each value occurs `counts` times in its cell. `cells` must be in order.
    """
    sums = np.zeros(size, object)
    squares = np.zeros(size, object)
    if values.dtype.kind == "i":
        starts = run_starts(cells)
        sums[cells[starts]], squares[cells[starts]] = _integer_sums(values, counts, starts)
        return sums, squares
    mantissas, exponents = np.frexp(np.where(np.isinf(values), 0, values))
    starts = run_starts(cells, exponents)
    whole = np.ldexp(mantissas, _MANTISSA_BITS).astype(np.int64)
    run_sums, run_squares = _integer_sums(whole, counts, starts)
    least_exponent = int(exponents.min(initial=0))
    shifts = (exponents[starts] - least_exponent).astype(object)
    unit = Fraction(2) ** (least_exponent - _MANTISSA_BITS)
    run_cells = cells[starts]
    starts = run_starts(run_cells)
    sums[run_cells[starts]] = np.add.reduceat(run_sums << shifts, starts) * unit
    squares[run_cells[starts]] = np.add.reduceat(run_squares << 2 * shifts, starts) * unit**2
    return sums, squares


def run_starts(*columns: NDArray[Any]) -> Ints:
    """Return the first place, and those at which any column differs from its previous entry."""
    is_new = np.zeros(len(columns[0]), bool)
    is_new[:1] = True
    for column in columns:
        is_new[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_new)


def mean_and_std(known: Ints, sums: Exact, squares: Exact) -> tuple[Floats, Floats]:
    """Return each cell's mean and standard deviation (with n - 1), each rounded only once."""
    means, stds = np.full((2, len(known)), np.nan)
    for cell, (count, total, square) in enumerate(zip(known.tolist(), sums, squares, strict=True)):
        if count:
            means[cell] = total / count
        if count > 1:
            scatter = count * square - total * total
            stds[cell] = _root(scatter.numerator, scatter.denominator * count * (count - 1))
    return means, stds


def _root(numerator: int, denominator: int) -> float:
    """Return the square root of a ratio, which may itself be too large or small for a float."""
    shift = 2 * _MANTISSA_BITS + denominator.bit_length()
    try:
        return math.isqrt((numerator << 2 * shift) // denominator) / (1 << shift)
    except OverflowError:
        return math.inf


def _integer_sums(values: Ints, counts: Ints, starts: Ints) -> tuple[Exact, Exact]:
    """Return the sum and the sum of squares of each run of values, by long multiplication.

    NumPy sums the digits, and Python joins them.
    """
    sizes = np.abs(values)
    signed = np.sign(values) * counts
    shifts = range(0, int(sizes.max(initial=0)).bit_length(), _DIGIT_BITS)
    digits = [(shift, (sizes >> shift) & (2**_DIGIT_BITS - 1)) for shift in shifts]
    sums = np.zeros(len(starts), object)
    squares = np.zeros(len(starts), object)
    for shift, digit in digits:
        sums += np.add.reduceat(digit * signed, starts).astype(object) << shift
    for (left_shift, left), (right_shift, right) in itertools.combinations_with_replacement(
        digits, 2
    ):
        products = np.add.reduceat(left * right * counts, starts).astype(object)
        doubling = left_shift != right_shift  # a product of two different digits occurs twice
        squares += products << (left_shift + right_shift + doubling)
    return sums, squares
