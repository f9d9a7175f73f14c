"""Exact order statistics of a Dask array, in passes over its blocks."""

from functools import partial
from typing import Any

import dask.array as da
from numpy.typing import NDArray

from gillespie_dask.analysis.blocks import compute, fold, rows_in_a_block
from gillespie_dask.reducers import histograms
from gillespie_dask.reducers.histograms import Histogram, Survey, Windows, histogram_bytes
from gillespie_dask.typedefs import Ints

_PILOT_ROWS = 1024


def survey(values: da.Array) -> Survey:
    """`values` is int64 or float64, with the replicates first. All other dims are flattened."""
    pilot = compute(values[: min(_PILOT_ROWS, rows_in_a_block(values))])[0]
    windows = histograms.first_windows(pilot.reshape(len(pilot), -1))
    reduce = partial(histograms.survey_block, windows)
    return fold(values, reduce, histograms.merge_surveys, histogram_bytes(windows))


def order_statistics(values: da.Array, first: Survey, ranks: Ints) -> NDArray[Any]:
    """The values at (cell, rank) in ascending order, given the survey of the same array."""

    def rebin(windows: Windows) -> Histogram:
        reduce = partial(histograms.bin_keys, windows)
        return fold(values, reduce, histograms.merge_histograms, histogram_bytes(windows))

    return histograms.settle_ranks(first, ranks, rebin)
