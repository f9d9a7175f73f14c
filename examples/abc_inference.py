"""Approximate Bayesian computation: infer an outbreak's rates from its weekly case counts.

Each of a million draws from the prior is one replicate. Those whose cases lie nearest to the data
are a sample of the approximate posterior.

python examples/abc_inference.py [DRAWS] writes abc.zarr and abc.png.
"""

import sys
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib import pyplot

import gillespie_dask as gd

MODEL = gd.load(Path(__file__).with_name("sir.yaml"))
WEEKS = range(7, 71, 7)
TRUTH = {"R0": 2.5, "gamma": 0.12}
PRIORS = {"R0": (1, 5), "gamma": (0.04, 0.3)}  # uniform
ACCEPTED = 200


def weekly_cases(store=None, **arguments):
    ensemble = gd.Ensemble(MODEL, times=WEEKS, record=["infection"], **arguments)
    return ensemble.run(store).gillespie["infection"]


def main(draws=1_000_000):
    observed = weekly_cases(replicates=1, seed=1, parameters=TRUTH).squeeze(drop=True)

    # One row for each draw, so that a run with more draws extends the same store.
    rows = np.random.default_rng(2).uniform(*np.transpose([*PRIORS.values()]), (draws, 2))
    prior = dict(zip(PRIORS, rows.T, strict=True))
    cases = weekly_cases("abc.zarr", replicates=draws, seed=3, parameters=prior)

    # Square roots give small and large counts about the same noise.
    distance = ((np.sqrt(cases) - np.sqrt(observed)) ** 2).sum("time").to_numpy()
    nearest = np.sort(distance.argsort()[:ACCEPTED])
    posterior = xr.Dataset({name: ("draw", values[nearest]) for name, values in prior.items()})
    for name, values in posterior.items():
        low, median, high = np.quantile(values, [0.025, 0.5, 0.975])
        print(f"{name} = {median:.3f} (95%: {low:.3f} to {high:.3f}); the truth is {TRUTH[name]}")

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    left.plot(posterior["R0"], posterior["gamma"], ".", ms=3, label="accepted")
    left.plot(*TRUTH.values(), "k+", ms=12, mew=2, label="truth")
    left.set(xlabel="R0", ylabel="gamma", xlim=PRIORS["R0"], ylim=PRIORS["gamma"])
    right.plot(WEEKS, cases.isel(replicate=nearest).to_numpy().T, "C0", lw=0.5, alpha=0.2)
    right.plot(WEEKS, observed, "ko", label="observed")
    right.set(xlabel="day", ylabel="cases in the past week")
    left.legend(frameon=False)
    right.legend(frameon=False)
    figure.suptitle(f"The nearest {len(nearest)} of {draws:,} draws from the prior", size=11)
    figure.savefig("abc.png", dpi=150)
    return posterior


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
