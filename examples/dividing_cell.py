"""A cell that grows and divides, followed along one line of daughters.

Its volume is a variable that grows exponentially. At a volume of 2 it divides into two parts that
are not quite equal, and each molecule goes to a daughter with the chance of that daughter's share.
A stable protein is made in bursts, at a rate in proportion to the volume. Its count then doubles
and halves, but its mean concentration is constant: what is made, divided by the rate of growth.

python examples/dividing_cell.py [REPLICATES] writes dividing_cell.png.
"""

import math
import sys

import numpy as np
from matplotlib import pyplot

import gillespie_dask as gd

RATE, BURST_SIZE, CYCLES = 10, 6, 12  # time is in doublings

MODEL = gd.Model(
    species={"protein": 0},
    variables={"volume": {"initial": 1, "rate": "log(2) * volume"}},
    parameters={"rate": RATE, "b": BURST_SIZE},
    definitions={"concentration": "protein / volume"},
    reactions={"burst": "0 -> geometric(mean=b) protein @ rate * volume"},
    events={
        "division": {
            "when": "volume >= 2",
            "draw": {"share": "beta(50, 50)"},
            "set": {"volume": "share * volume", "protein": "binomial(protein, share)"},
        }
    },
    record=["protein", "volume", "concentration"],
)


def main(replicates=10_000):
    times = np.arange(40 * CYCLES + 1) / 40
    ds = gd.Ensemble(MODEL, times=times, replicates=replicates, seed=2026).run()
    last = ds.gillespie.summary("concentration").sel(time=CYCLES)
    exact = RATE * BURST_SIZE / math.log(2)
    mean, sem = float(last["mean"]), float(last["sem"])
    print(f"mean concentration {mean:.1f} ± {sem:.1f}, in theory {exact:.1f}")

    figure, axes = pyplot.subplots(3, figsize=(7.5, 7.5), sharex=True, layout="constrained")
    for name, panel in zip(("volume", "protein", "concentration"), axes, strict=True):
        ds.gillespie.plot(name, paths=1, ax=panel)
    axes[-1].axhline(exact, color="k", ls="--", lw=1)
    figure.savefig("dividing_cell.png", dpi=150)
    return ds


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
