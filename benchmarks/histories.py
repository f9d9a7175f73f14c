"""The memory and the time of smoothing a long series: `python -m benchmarks.histories`.

The series are simulated from a model whose inflow wanders. Memory is the peak that `tracemalloc`
sees during `smoothed` of two names, and times are CPU times.
"""

import argparse
import tracemalloc
import warnings
from functools import partial

import pandas as pd

import gillespie_dask as gd
from benchmarks.approximate import header, row
from benchmarks.speed.measure import timed

MODEL = gd.Model(
    species={"X": 10},
    parameters={"level": 0.0},
    reactions={"arrive": "0 -> X @ 5 * exp(level)", "leave": "X -> 0 @ 0.5 * X"},
    events={"wander": {"every": 1, "set": {"level": "normal(0.8 * level, 0.3)"}}},
    observations={"seen": "poisson(arrive + 0.1)"},
)
NAMES = ["X", "level"]


def measure(length: int, particles: int, filters: int) -> None:
    """Print a row for one series."""
    times = range(1, length + 1)
    truth = gd.Ensemble(MODEL, times=times, replicates=1, seed=1, record=["seen"]).run()
    data = pd.DataFrame({"time": times, "seen": truth["reports"].to_numpy().ravel()})
    likelihood = gd.Filter(MODEL, data, particles=particles, seed=2, record=NAMES)
    likelihood.run(workers=1)
    plain_seconds, results = timed(partial(likelihood.run, workers=1))
    smooth = partial(results.gillespie.smoothed, NAMES, filters=filters)
    seconds, bands = timed(smooth)
    tracemalloc.start()
    smooth()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    unpruned = 8 * (len(NAMES) + 1) * length * particles * filters  # with each one's parent
    sizes = f"{length:,}", f"{particles:,}", str(filters)
    memory = f"{peak / 1e6:.1f}", f"{unpruned / 1e6:,.0f}"
    ratio = seconds / filters / plain_seconds
    row(*sizes, *memory, f"{bands['ancestors'].min().item():.0f}", f"{ratio:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--length", type=int, default=730, help="of the shorter series")
    length = parser.parse_args().length
    warnings.filterwarnings("ignore", "this filter cannot be trusted")
    header(
        "times",
        "particles",
        "filters",
        "MB",
        "MB with no pruning",
        "fewest ancestors",
        "time of a filter, against `run`",
    )
    for sizes in (
        (length, 1000, 1),
        (10 * length, 1000, 1),
        (length, 10_000, 1),
        (length, 1000, 10),
    ):
        measure(*sizes)


if __name__ == "__main__":
    main()
