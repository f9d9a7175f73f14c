"""What a small call costs, as an optimiser or a sampler pays it: `python -m benchmarks.calls`.

Each call has new values for three parameters. A figure is the least CPU time of a few short loops.
"""

import itertools
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd

import gillespie_dask as gd
from benchmarks.approximate import header, row
from benchmarks.speed.measure import timed
from gillespie_dask.engines.compiled.filtering import driver

_CALLS = 20
_LOOPS = 30
_STEPS = {"method": "binomial", "dt": 1}
_Call = Callable[[dict[str, float], int], object]


def new_values(number: int) -> dict[str, float]:
    return {"beta": 1.5 + 1e-6 * number, "gamma": 0.5, "rho": 0.9}


def milliseconds(call: _Call) -> float:
    """Return the time of one warm call, which is given some values and a new number."""
    numbers = itertools.count()

    def loop() -> None:
        for number in itertools.islice(numbers, _CALLS):
            call(new_values(number), number)

    return min(timed(loop)[0] for _ in range(_LOOPS)) / _CALLS * 1e3


def milliseconds_before_kernel(call: _Call) -> float:
    """Return the time that a call of a filter takes to reach its kernel."""
    run_kernel = driver.run_to_the_end
    arrivals = []

    def note_and_run(*arguments: object) -> None:
        arrivals.append(time.process_time())
        run_kernel(*arguments)

    def wait(number: int) -> float:
        arrivals.clear()
        values = new_values(number)
        start = time.process_time()
        call(values, number)
        return arrivals[0] - start

    with patch.object(driver, "run_to_the_end", note_and_run):
        waits = np.array([wait(number) for number in range(_LOOPS * _CALLS)])
    return waits.reshape(_LOOPS, _CALLS).mean(axis=1).min() * 1e3


def run_one(
    model: gd.Model, method: dict[str, object], values: dict[str, float], number: int
) -> None:
    options = {"times": [0, 1, 2, 3], "replicates": 1, "seed": number}
    gd.Ensemble(model, parameters=values, **options, **method).run()


def main() -> None:
    model = gd.Model(
        species={"S": 500, "I": 2, "R": 0},
        parameters={"beta": 1.5, "gamma": 0.5, "rho": 0.9},
        reactions={"infection": "S -> I @ beta * S * I / 502", "recovery": "I -> R @ gamma * I"},
        observations={"seen": "poisson(rho * I + 0.1)"},
    )
    header("call", "ms")
    data = pd.DataFrame({"time": [1], "seen": [4]})
    filters = gd.Filter(model, data, particles=200, seed=1, **_STEPS)

    def likelihood(values: dict[str, float], number: int) -> None:
        filters.log_likelihood(values, replicate=number)

    row("log_likelihood, with one step of 200 particles", f"{milliseconds(likelihood):.3f}")
    row("the same, before its first step", f"{milliseconds_before_kernel(likelihood):.3f}")
    for name, method in {"exact": {}, "in binomial steps": _STEPS | {"dt": 0.25}}.items():
        cost = milliseconds(partial(run_one, model, method))
        row(f"Ensemble(...).run() of one replicate, {name}", f"{cost:.3f}")


if __name__ == "__main__":
    main()
