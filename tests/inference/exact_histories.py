"""The exact predictions and histories of the small outbreak, by the forward-backward algorithm."""

from typing import NamedTuple

import numpy as np
from master_equation import DATA, PEOPLE
from scipy import linalg, stats

STATES = [(s, i) for s in range(PEOPLE + 1) for i in range(PEOPLE + 1 - s)]
ILL = np.array([i for _, i in STATES])
COUNTS = np.arange(40)
_REPORTS = stats.poisson.pmf(COUNTS, ILL[:, None] + 0.1)  # (state, count)
_AS_COUNT = (ILL[:, None] == COUNTS).astype(float)


class Exact(NamedTuple):
    """The chances along (time, state), or along (time, state, next state) for `pairs`."""

    predicted: np.ndarray
    smoothed: np.ndarray
    pairs: np.ndarray
    terms: np.ndarray  # of the likelihood


def exact(beta=2.0, gamma=0.5, seen=DATA.ill):
    """A datum may be NaN, or a text such as "<3"."""
    generator = np.zeros((len(STATES),) * 2)
    for place, (s, i) in enumerate(STATES):
        for rate, to in ((beta * s * i / PEOPLE, (s - 1, i + 1)), (gamma * i, (s, i - 1))):
            if rate:
                generator[place, [place, STATES.index(to)]] += -rate, rate
    step = linalg.expm(generator)
    weights = np.array([_REPORTS[:, counts_of(datum)].sum(axis=1) for datum in seen])
    predicted = [step[STATES.index((PEOPLE - 1, 1))]]
    later = [np.ones(len(STATES))]
    for forwards, backwards in zip(weights[:-1], weights[:0:-1], strict=True):
        predicted.append(normalised(predicted[-1] * forwards) @ step)
        later.insert(0, step @ (backwards * later[0]))
    joint = np.array(predicted) * weights
    pairs = joint[:-1, :, None] * step * (weights * later)[1:, None, :]
    pairs /= pairs.sum(axis=(1, 2), keepdims=True)
    return Exact(np.array(predicted), normalised(joint * later), pairs, joint.sum(axis=1))


def counts_of(datum):
    """The counts that a datum allows."""
    if isinstance(datum, str):
        return COUNTS[: int(datum[1:])]
    return COUNTS if np.isnan(datum) else COUNTS[[int(datum)]]


def normalised(chances):
    return chances / chances.sum(axis=-1, keepdims=True)


def law_of(name, chances):
    """The chances of each count of "I" or of "ill", given those of the states."""
    return chances @ (_AS_COUNT if name == "I" else _REPORTS)


def pit_bounds(law, seen):
    """The chances of a report below each datum, and of one not above it, along (2, time)."""
    bounds = [
        (chances[: counts[0]].sum(), chances[: counts[-1] + 1].sum())
        if len(counts) < len(COUNTS)
        else (np.nan, np.nan)
        for chances, counts in zip(law, map(counts_of, seen), strict=True)
    ]
    return np.transpose(bounds)


def errors_of(bands, law, size):
    """The largest error of the means and of the quantiles, as if of a sample of that size."""
    size = np.broadcast_to(size, len(law))
    mean = law @ COUNTS
    mean_errors = abs(bands["mean"].values - mean) / np.sqrt((law @ COUNTS**2 - mean**2) / size)
    levels = bands["quantile"].values
    places = bands["quantiles"].values.astype(int)
    up_to = np.take_along_axis(law.cumsum(axis=1), places, axis=1)
    below = up_to - np.take_along_axis(law, places, axis=1)
    gaps = np.maximum(below - levels, levels - up_to).clip(min=0)
    return max(mean_errors.max(), (gaps / np.sqrt(levels * (1 - levels) / size[:, None])).max())
