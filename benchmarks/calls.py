"""What a small call costs, as an optimiser or a sampler pays it: `python -m benchmarks.calls`.

Each call has new values for three parameters. A figure is the least CPU time of a few short loops.
"""

import itertools
from collections.abc import Callable

import pandas as pd

import gillespie_dask as gd
from benchmarks.approximate import header, row
from benchmarks.speed.measure import timed

_CALLS = 50
_LOOPS = 10


def milliseconds(call: Callable[[dict[str, float], int], object]) -> float:
    """Return the time of one warm call, which is given some values and a new number."""
    numbers = itertools.count()

    def loop() -> None:
        for number in itertools.islice(numbers, _CALLS):
            call({"beta": 1.5 + 1e-6 * number, "gamma": 0.5, "rho": 0.9}, number)

    return min(timed(loop)[0] for _ in range(_LOOPS)) / _CALLS * 1e3


def main() -> None:
    model = gd.Model(
        species={"S": 500, "I": 2, "R": 0},
        parameters={"beta": 1.5, "gamma": 0.5, "rho": 0.9},
        reactions={"infection": "S -> I @ beta * S * I / 502", "recovery": "I -> R @ gamma * I"},
        observations={"seen": "poisson(rho * I + 0.1)"},
    )
    data = pd.DataFrame({"time": [1], "seen": [4]})
    filters = gd.Filter(model, data, particles=200, method="binomial", dt=1, seed=1)
    header("call", "ms")
    cost = milliseconds(lambda values, number: filters.log_likelihood(values, replicate=number))
    row("log_likelihood, with one step of 200 particles", f"{cost:.3f}")
    cost = milliseconds(
        lambda values, number: gd.Ensemble(
            model, times=[0, 1, 2, 3], replicates=1, seed=number, parameters=values
        ).run()
    )
    row("Ensemble(...).run() of one replicate", f"{cost:.3f}")


if __name__ == "__main__":
    main()
