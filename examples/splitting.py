"""Multilevel splitting: the chance that an outbreak with R0 = 0.5 ever has 27 cases at once.

It is 7.5e-9, so plain simulation would need billions of replicates. Here each stage runs until a
path dies out or reaches the next level, and the next stage starts from those that reached it.

The paths of a stage share their ancestors, so their spread says too little about the error. That
comes from independent repeats of the whole climb, each of which gives an unbiased estimate.

python examples/splitting.py [REPLICATES [REPEATS]] writes splitting.png.
"""

import sys

import numpy as np
from matplotlib import pyplot

import gillespie_dask as gd

R0 = 0.5
MODEL = gd.Model(
    species={"I": 1},
    parameters={"R0": R0},
    reactions={"infection": "I -> 2 I @ R0 * I", "recovery": "I -> 0 @ I"},
)
LEVELS = np.arange(3, 28, 2)
STOPPED = list(gd.Termination).index("stop_condition")


def exact(level):
    """Return the gambler's ruin, from one case."""
    return (1 / R0 - 1) / ((1 / R0) ** level - 1)


def climb(model, conditions, horizon, replicates, seed):
    """Return one estimate of the chance of meeting each condition, given in order of rarity."""
    shares = np.zeros(len(conditions))
    states = None
    for stage, condition in enumerate(conditions):
        ds = gd.Ensemble(
            model,
            start=states,
            times=[horizon],
            replicates=replicates,
            seed=seed,
            stop_when=condition,
        ).run()
        reached = ds.termination == STOPPED
        if not reached.any():  # the estimate is 0 from here on, and still counts in the mean
            break
        shares[stage] = reached.mean()
        states = ds.sel(replicate=reached).gillespie.states()
    return np.cumprod(shares)


def split(model, conditions, horizon, replicates, repeats, seed):
    """Return the chance of meeting each condition by the horizon, and its standard error."""
    seeds = np.random.SeedSequence(seed).spawn(repeats)
    climbs = np.array([climb(model, conditions, horizon, replicates, each) for each in seeds])
    return climbs.mean(axis=0), climbs.std(axis=0, ddof=1) / np.sqrt(repeats)


def main(replicates=2500, repeats=20):
    conditions = [f"I >= {level}" for level in LEVELS]
    estimates, errors = split(MODEL, conditions, 1000, replicates, repeats, seed=2026)
    print(f"splitting: {estimates[-1]:.3g} ± {errors[-1]:.1g}; formula: {exact(LEVELS[-1]):.3g}")

    figure, ax = pyplot.subplots(figsize=(6, 4), layout="constrained")
    ax.plot(LEVELS, exact(LEVELS), "k", lw=1, label="formula")
    ax.errorbar(LEVELS, estimates, 2 * errors, fmt="o", ms=4, label="splitting")
    ax.set(xlabel="cases at once", ylabel="chance of ever reaching them", yscale="log")
    ax.legend(frameon=False)
    figure.savefig("splitting.png", dpi=150)
    return estimates[-1], errors[-1]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
