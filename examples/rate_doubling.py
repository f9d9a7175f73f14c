"""A -> B at a rate that doubles at time 1, with inputs that differ by replicate.

A replicate's path depends only on the seed, its ID and its inputs, and not on its company.

python examples/rate_doubling.py [REPLICATES] writes rate_doubling.png.
"""

import sys

import numpy as np
from matplotlib import pyplot

import gillespie_dask as gd

MODEL = gd.Model(
    species={"A": 12, "B": 0},
    parameters={"rate": 0.4, "boost": {"steps": {0: 1, 1: 2}}},
    reactions={"transfer": "A -> B @ rate * boost * A"},
)
SEED, HORIZON = 2026, 3
TIMES = np.linspace(0, HORIZON, 31)
INPUTS = {10: (12, 0.4), 20: (17, 0.7)}  # replicate ID -> initial A, rate


def run(ids, **how):
    initial, rates = zip(*(INPUTS[replicate] for replicate in ids), strict=True)
    inputs = {"initial": {"A": initial}, "parameters": {"rate": rates}}
    return gd.Ensemble(MODEL, times=TIMES, replicates=ids, seed=SEED, **inputs).run(**how)


def exact_mean(initial, rate):
    return initial * np.exp(-rate * (np.minimum(TIMES, 1) + 2 * np.maximum(TIMES - 1, 0)))


def main(replicates=10_000):
    together = run([10, 20])
    others = {
        "alone": [run([10]), run([20])],
        "reversed": [run([20, 10])],
        "in separate shards": [run([10, 20], shard_size=1)],
    }
    for how, results in others.items():
        same = all(ds.equals(together.sel(replicate=ds.replicate)) for ds in results)
        print(f"{how}: {'the same paths' if same else 'other paths'}")

    figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    means = {}
    for ax, (replicate, (initial, rate)) in zip(panels, INPUTS.items(), strict=True):
        inputs = {"initial": {"A": initial}, "parameters": {"rate": rate}}
        path = gd.simulate(MODEL, t_end=HORIZON, seed=SEED, replicate=replicate, **inputs)
        a, b = path.states[-1]
        print(f"replicate {replicate} ends with A = {a}, B = {b} after {path.event_count} firings")
        many = gd.Ensemble(MODEL, times=TIMES, replicates=replicates, seed=SEED, **inputs).run()
        means[replicate] = many.gillespie.summary("A")

        path.plot(ax=ax)
        ax.plot(TIMES, exact_mean(initial, rate), "k", lw=1, label="exact mean of A")
        ax.plot(TIMES, means[replicate]["mean"], "k.", label=f"mean of {replicates:,}")
        ax.axvline(1, color="0.6", ls=":", label="the rate doubles")
        ax.set_title(f"replicate {replicate}: A = {initial}, rate = {rate}", size=10)
        ax.get_legend().remove()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig("rate_doubling.png", dpi=150)
    return means


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
