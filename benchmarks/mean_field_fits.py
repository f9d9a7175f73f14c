"""Fits of the rate equations, beside LSODA by hand: `python -m benchmarks.mean_field_fits`.

The peer is `odeint` on a NumPy right-hand side at the same tolerances, under the same L-BFGS-B
with as many starts. Figures are CPU time on one core, so set OPENBLAS_NUM_THREADS=1.
"""

import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import integrate, optimize, special

import gillespie_dask as gd

_TOLERANCES = {"rtol": 1e-8, "atol": 1e-10, "mxstep": 100_000}
_STARTS = 10


class Case(NamedTuple):
    filter: gd.Filter
    by_hand: Callable[..., float]  # takes the values in the order of the bounds
    bounds: dict[str, tuple[float, float]]
    typical: list[float]


def poisson(counts: np.ndarray, means: np.ndarray) -> float:
    return float((special.xlogy(counts, means) - means - special.gammaln(counts + 1)).sum())


def school() -> Case:
    """Influenza in a boarding school: 2 equations, 14 counts and 4 unknowns."""
    data = pd.read_csv("examples/school/counts.csv")
    times = np.append(0, data["time"])
    counts = data["in_bed"].to_numpy()

    def by_hand(beta: float, gamma: float, rho: float, first: float) -> float:
        def rates(state: np.ndarray, _: float) -> list[float]:
            infections = beta * state[0] * state[1] / 763
            return [-infections, infections - gamma * state[1]]

        solution = integrate.odeint(rates, [763 - first, first], times, **_TOLERANCES)
        return poisson(counts, rho * solution[1:, 1] + 0.1)

    likelihood = gd.Filter(gd.load("examples/school/flu.yaml"), data, method="mean_field")
    bounds = {"beta": (0.5, 5), "gamma": (0.1, 2), "rho": (0.1, 2), "I": (0.05, 5)}
    return Case(likelihood, by_hand, bounds, [1.9, 0.48, 0.95, 0.3])


def ages() -> Case:
    """An epidemic in 16 age groups that mix: 48 equations, 480 weekly counts and 4 unknowns."""
    size = 16
    people = 100_000
    contacts = np.exp(-np.abs(np.subtract.outer(*[np.arange(size)] * 2)) / 2) / 4
    model = gd.Model(
        axes={"age": size},
        species={"S[age]": people, "E[age]": 0, "I[age]": "first"},
        parameters={"beta": 0.4, "sigma": 0.3, "gamma": 0.25, "rho": 0.3, "first": 10}
        | {"C[age,age]": contacts},
        reactions={
            "infection[a in age]": (
                f"S[a] -> E[a] @ beta * S[a] * sum(C[a,b] * I[b] for b in age) / {people}"
            ),
            "onset[age]": "E[age] -> I[age] @ sigma * E[age]",
            "recovery[age]": "I[age] -> 0 @ gamma * I[age]",
        },
        observations={"cases[age]": "poisson(rho * infection[age] + 0.1)"},
    )
    times = np.arange(0, 211, 7)
    reports = gd.Ensemble(
        model, times=times, replicates=1, record=["cases"], method="mean_field", seed=1
    )
    cases = reports.run(workers=1).gillespie["cases"].isel(replicate=0, time=slice(1, None))
    data = cases.reset_coords(drop=True).to_dataframe("cases").reset_index()
    counts = cases.transpose("time", "age").to_numpy()

    def by_hand(beta: float, gamma: float, rho: float, first: float) -> float:
        def rates(state: np.ndarray, _: float) -> np.ndarray:
            susceptible, exposed, infected = state.reshape(3, size)
            infections = beta / people * susceptible * (contacts @ infected)
            onsets = 0.3 * exposed
            return np.concatenate([-infections, infections - onsets, onsets - gamma * infected])

        start = np.repeat([people, 0, first], size)
        solution = integrate.odeint(rates, start, times, **_TOLERANCES)
        return poisson(counts, rho * -np.diff(solution[:, :size], axis=0) + 0.1)

    bounds = {
        "beta": (0.1, 2),
        "gamma": (0.1, 1),
        "rho": (0.05, 1),
        "first": (1, 100),
    }
    likelihood = gd.Filter(model, data, method="mean_field")
    return Case(likelihood, by_hand, bounds, [0.4, 0.25, 0.3, 10.0])


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def maximum_by_hand(case: Case) -> list[float]:
    """Return the height that each start reaches, on the logarithmic scale that ours takes too."""
    bounds = np.log([*case.bounds.values()])
    starts = np.random.default_rng(1).uniform(*bounds.T, (_STARTS, len(bounds)))

    def loss(logarithms: np.ndarray) -> float:
        return -case.by_hand(*np.exp(logarithms))

    return [-optimize.minimize(loss, x, method="L-BFGS-B", bounds=bounds).fun for x in starts]


def report(case: Case) -> None:
    values = dict(zip(case.bounds, case.typical, strict=True))
    calls = {
        "ours": lambda: case.filter.log_likelihood(values),
        "by hand": lambda: case.by_hand(*case.typical),
    }
    for name, call in calls.items():
        seconds = min(timed(call)[0] for _ in range(300))
        print(f"  likelihood, {name:8} {1e3 * seconds:7.2f} ms  {call():.5f}")

    search = gd.Maximize(case.filter, case.bounds, starts=_STARTS, seed=1)
    searches = {
        "ours": lambda: search.run(workers=1)["log_likelihood"].to_numpy(),
        "by hand": lambda: np.array(maximum_by_hand(case)),
    }
    searches["ours"]()  # which imports and compiles
    for name, work in searches.items():
        seconds, heights = timed(work)
        arrived = (heights > heights.max() - 0.01).sum()
        print(f"  maximum, {name:11} {seconds:7.2f} s   {heights.max():.5f}, by {arrived} starts")

    priors = {name: f"loguniform({low}, {high})" for name, (low, high) in case.bounds.items()}
    seconds, posterior = timed(lambda: gd.Fit(case.filter, priors, seed=1).run(workers=1))
    rounds = posterior["rounds"].to_numpy()
    print(f"  posterior, ours      {seconds:7.2f} s   rounds {rounds}, trusted {posterior.trusted}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for make in (school, ages):
        print(make.__doc__)
        report(make())
