"""The Discrete Stochastic Model Test Suite at a chosen number of replicates.

    python benchmarks/dsmts.py DATA --replicates 1000000 --heavy-replicates 100000

DATA/dsmts holds cases 1 to 39 of `cases/stochastic` in sbmlteam/sbml-test-suite. The suite asks
for |Z| < 3 and |Y| < 5 at every point. Its 2,297 points give about six chance excursions of Z, so
the gate here is |Z| < 4.5. Y is the variance's error in the standard errors of a normal
distribution, which are too small for heavy tails (cases 3, 33 and 39). So the gate is |V| < 5,
where V is that error in its own standard errors, from the sample's fourth moment. The suite's own
counts are printed beside the gate.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import gillespie_dask as gd

CASES = range(1, 40)
HEAVY = (5, 23)  # about 90,000 events a replicate
Z_GATE, Z_SUITE, Y_SUITE = 4.5, 3, 5
BATCH = 100_000


class Verdict(NamedTuple):
    z: Any  # one for each point that varies
    y: Any
    v: Any
    certain_points_match: bool

    @property
    def passed(self) -> bool:
        spread_fits = np.all(np.abs(self.v) < Y_SUITE)
        return bool(np.all(np.abs(self.z) < Z_GATE) and spread_fits and self.certain_points_match)


def judge(data: Path, case: int, replicates: int, *, seed: int, **options: Any) -> Verdict:
    """`workers` goes to `run`, and any other option to `Ensemble`."""
    folder = data / "dsmts" / f"{case:05}"
    model = gd.load(folder / f"{case:05}-sbml-l3v2.xml")
    exact = pd.read_csv(folder / f"{case:05}-results.csv")
    names = [column.removesuffix("-mean") for column in exact if column.endswith("-mean")]
    mean = exact[[f"{name}-mean" for name in names]].to_numpy()
    deviation = exact[[f"{name}-sd" for name in names]].to_numpy()
    workers = options.pop("workers", None)
    total, squares, fourths = np.zeros((3, *mean.shape))
    for first in range(0, replicates, BATCH):
        result = gd.Ensemble(
            model,
            times=exact.iloc[:, 0].to_numpy(),
            replicates=np.arange(first, min(first + BATCH, replicates), dtype=np.uint64),
            # Many cases are one process written in different ways; each gets its own streams.
            seed=np.random.SeedSequence([seed, case]),
            **options,
        ).run(workers=workers, progress=False)
        columns = [
            result.counts.sel(species=name)
            if name in model.species
            else result.derived.sel(definition=name)
            for name in names
        ]
        errors = np.stack([column.to_numpy() for column in columns], axis=-1) - mean
        total += errors.sum(axis=0)
        squares += (errors**2).sum(axis=0)
        fourths += np.square(errors**2).sum(axis=0)
    varies = deviation > 0
    z = total[varies] / (np.sqrt(replicates) * deviation[varies])
    variance, exact_variance = squares[varies] / replicates, deviation[varies] ** 2
    y = np.sqrt(replicates / 2) * (variance / exact_variance - 1)
    v = (variance - exact_variance) / np.sqrt(
        (fourths[varies] / replicates - variance**2) / replicates
    )
    return Verdict(z, y, v, not squares[~varies].any())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--replicates", type=int, default=10_000)
    parser.add_argument("--heavy-replicates", type=int, help=f"for the cases {HEAVY}")
    parser.add_argument("--cases", type=int, nargs="+", default=CASES)
    parser.add_argument("--method", default="direct")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    print("| case | n | points | max Z | max V | Z past 3 | Y past 5 | seconds | gate |")
    print("|---" * 9 + "|")
    verdicts = []
    for case in args.cases:
        n = args.heavy_replicates if case in HEAVY and args.heavy_replicates else args.replicates
        start = time.perf_counter()
        verdict = judge(
            args.data, case, n, seed=args.seed, method=args.method, workers=args.workers
        )
        verdicts.append(verdict)
        z, y = np.abs(verdict.z), np.abs(verdict.y)
        print(
            f"| {case} | {n:,} | {z.size} | {z.max():.2f} | {np.abs(verdict.v).max():.2f} "
            f"| {(z >= Z_SUITE).sum()} | {(y >= Y_SUITE).sum()} "
            f"| {time.perf_counter() - start:.1f} | {'pass' if verdict.passed else 'FAIL'} |",
            flush=True,
        )
    z = np.abs(np.concatenate([verdict.z for verdict in verdicts]))
    passed = sum(verdict.passed for verdict in verdicts)
    print(
        f"\n{passed} of {len(verdicts)} cases pass. "
        f"{(z >= Z_SUITE).sum()} of {z.size:,} points have |Z| past 3, at most {z.max():.2f}."
    )
    return 0 if passed == len(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
