"""How much sooner each kind of job ends on several cores of one machine than on one.

    python benchmarks/cores.py 1 4 16

The work is real, the settings are the defaults, and the times are warm wall times.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import gillespie_dask as gd

EXAMPLES = Path(__file__).absolute().parents[1] / "examples"
TIMES = np.linspace(0, 200, 101)


def jobs(scale: float) -> dict[str, tuple[object, bool]]:
    """Return each job, with whether it is stored. A small scale only compiles what they need."""
    seir = gd.load(EXAMPLES / "seir.yaml")
    vilar = gd.load(EXAMPLES / "vilar.yaml")
    flu = gd.load(EXAMPLES / "school/flu.yaml")
    outbreaks = {"times": TIMES, "replicates": int(scale * 10**6), "seed": 1}
    oscillators = gd.Ensemble(vilar, times=TIMES, replicates=int(scale * 1024), seed=1)
    data = EXAMPLES / "school/counts.csv"
    filters = gd.Filter(flu, data, particles=int(scale * 200), seed=1)
    priors = {"beta": "uniform(1, 4)", "gamma": "uniform(0.1, 1)"}
    bounds = {"beta": (1, 4), "gamma": (0.1, 1)}
    return {
        "1,024 long paths, in memory": (oscillators, False),
        "10^6 small outbreaks, into a store": (gd.Ensemble(seir, **outbreaks), True),
        "a summary of those": (gd.Ensemble(seir, keep="summary", **outbreaks), True),
        "a fit": (gd.Fit(filters, priors, draws=max(20, int(scale * 250))), False),
        "a maximum from 32 starts": (
            gd.Maximize(filters, bounds, starts=max(1, int(scale * 32))),
            False,
        ),
    }


def seconds(job, is_stored: bool, workers: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "results.zarr") if is_stored else None
        began = time.perf_counter()
        job.run(store, workers=workers, progress=False)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cores", nargs="*", type=int, default=[1, 2])
    cores = parser.parse_args().cores
    warnings.simplefilter("ignore", UserWarning)  # the verdicts do not matter here
    for job, is_stored in jobs(scale=0.07).values():
        seconds(job, is_stored, max(cores))
    print("| job |", " | ".join(f"seconds on {count}" for count in cores), "| speed-up |")
    print("|---" * (len(cores) + 2) + "|")
    for name, (job, is_stored) in jobs(scale=1).items():
        times = [seconds(job, is_stored, count) for count in cores]
        cells = " | ".join(f"{each:.2f}" for each in times)
        print(f"| {name} | {cells} | {times[0] / times[-1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
