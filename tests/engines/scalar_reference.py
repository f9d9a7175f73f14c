"""The direct method as a scalar loop over a Generator, sharing no code with the engines."""

import math

import numpy as np


def stream(seed, replicate):
    root = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    key = (*root.spawn_key, 0x4F504231, replicate & 0xFFFFFFFF, replicate >> 32)
    sequence = np.random.SeedSequence(root.entropy, spawn_key=key, pool_size=root.pool_size)
    return np.random.Generator(np.random.PCG64DXSM(sequence))


def direct_path(rng, state, changes, propensities, t_end, breakpoints=()):
    """The times, states and channels of a path. `propensities(state, time)` gives a list."""
    time, times, states, channels = 0.0, [0.0], [np.array(state)], []
    while True:
        sums = np.cumsum(propensities(states[-1].astype(float), time))
        arrival = math.inf
        if sums[-1] > 0:
            arrival = max(time + rng.standard_exponential() / sums[-1], np.nextafter(time, np.inf))
            target = min(rng.random() * sums[-1], np.nextafter(sums[-1], 0))
        boundary = min((moment for moment in breakpoints if moment > time), default=math.inf)
        time = min(arrival, boundary)
        if time > t_end:
            return np.array(times), np.array(states), channels
        if arrival < boundary:
            channels.append(int(np.searchsorted(sums, target, side="right")))
            times.append(time)
            states.append(states[-1] + changes[channels[-1]])
