"""Published models: each loads, runs, and has the ensemble means that bngsim finds.

    pip install bngsim
    python benchmarks/published_models.py DATA [--only NAME ...]

DATA holds the folders biomodels/, antimony/ and networks/. bngsim reads each file by itself. The
means of every species, or of every group of a `.net`, are compared at four times, in standard
errors of their difference.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import bngsim
import numpy as np
from scipy import stats

import gillespie_dask as gd

# The horizon and the number of replicates, by the file's stem. Horizons reach past timed events.
RUNS = {
    "BIOMD0000000012": (100, 200),
    "BIOMD0000000091": (10, 100),
    "BIOMD0000000188": (10_000, 200),
    "BIOMD0000000293": (200, 100),
    "BIOMD0000000462": (1_000_000, 200),
    "BIOMD0000000478": (2, 100),
    "BIOMD0000000560": (100_000, 100),
    "BIOMD0000000612": (100_000, 30),
    "BIOMD0000000862": (10_000, 200),
    "multistate": (2, 200),
    "egfr_net": (0.2, 50),
    "fceri_gamma2": (2, 50),
}
OTHER_RUN = (10, 100)
POINTS = 5
FALSE_ALARM = 1e-3  # for one file, shared among its comparisons


def ours(path: Path, horizon: float, replicates: int, workers: int | None) -> dict[str, Any]:
    """Samples over (replicate, time) by name."""
    model = gd.load(path)
    groups = [name for name in model.network.record if name in model.definitions]
    by_groups = path.suffix == ".net" and groups
    names = groups if by_groups else list(model.species)
    times = np.linspace(0, horizon, POINTS)
    ensemble = gd.Ensemble(model, times=times, replicates=replicates, seed=1, record=names)
    result = ensemble.run(workers=workers, progress=False)
    values = (result.derived if by_groups else result.counts).to_numpy()
    return {name: values[..., place] for place, name in enumerate(names)}


def theirs(path: Path, horizon: float, replicates: int) -> dict[str, Any]:
    readers = {".net": bngsim.Model.from_net, ".xml": bngsim.Model.from_sbml}
    model = readers.get(path.suffix, bngsim.Model.from_antimony)(path)
    simulator = bngsim.Simulator(model, method="ssa", codegen=False)
    runs = simulator.run_replicates(replicates, t_span=(0, horizon), n_points=POINTS, seed=1)
    species = np.array([run.species for run in runs])
    groups = np.array([run.observables for run in runs])
    return {
        **{name: groups[..., place] for place, name in enumerate(runs[0].observable_names)},
        **{name: species[..., place] for place, name in enumerate(runs[0].species_names)},
    }


def compare(first: Any, second: Any) -> tuple[int, float, float]:
    """The number of points that vary, the largest |z|, and the most that chance allows."""
    difference = np.abs(first.mean(axis=0) - second.mean(axis=0))
    error = np.sqrt((first.var(axis=0, ddof=1) + second.var(axis=0, ddof=1)) / len(first))
    varies = error > 0
    points = max(int(varies.sum()), 1)
    certain_points_match = np.allclose(difference[~varies], 0)
    worst = (difference[varies] / error[varies]).max(initial=0) if certain_points_match else np.inf
    return points, worst, stats.t.isf(FALSE_ALARM / (2 * points), len(first) - 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of file names")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    paths = [
        path
        for folder in ("biomodels", "antimony", "networks")
        for path in sorted((args.data / folder).iterdir())
        if path.stem != "LICENSE" and any(part in path.name for part in args.only)
    ]
    print("| file | horizon | n | points | max z | limit | seconds | agrees |")
    print("|---" * 8 + "|")
    failures = 0
    for path in paths:
        horizon, replicates = RUNS.get(path.stem, OTHER_RUN)
        start = time.perf_counter()
        own = ours(path, horizon, replicates, args.workers)
        peer = theirs(path, horizon, replicates)
        points, worst, limit = compare(
            np.stack(list(own.values()), axis=-1), np.stack([peer[name] for name in own], axis=-1)
        )
        failures += not worst < limit
        print(
            f"| {path.name} | {horizon:,} | {replicates} | {points} | {worst:.2f} | {limit:.2f} "
            f"| {time.perf_counter() - start:.0f} | {'yes' if worst < limit else 'NO'} |",
            flush=True,
        )
    return 1 if failures or not paths else 0


if __name__ == "__main__":
    sys.exit(main())
