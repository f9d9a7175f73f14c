"""What a long file of data costs to read: `python -m benchmarks.reading [ROWS ...]`.

Each size is read in a process of its own. Times are CPU time, and memory is the growth of the peak.
"""

import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import gillespie_dask as gd

PLACES = [f"place {number}" for number in range(500)]


def write(path: Path, rows: int) -> None:
    """Write daily counts in the long form that agencies publish, with columns to ignore."""
    days = pd.date_range("2020-01-02", periods=rows // len(PLACES)).strftime("%Y-%m-%d")
    frame = pd.MultiIndex.from_product([days, PLACES], names=["date", "name"]).to_frame()
    frame["value"] = np.random.default_rng(1).poisson(300, len(frame))
    frame["rate"] = (frame["value"] / 7.3).round(4)
    frame["status"] = "final"
    frame.to_csv(path, index=False)


def peak_bytes() -> int:
    import resource  # which Windows lacks

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def measure(warm_up: Path, path: Path) -> str:
    model = gd.Model(
        calendar="2020-01-01",
        axes={"place": PLACES},
        species={"X[place]": 0},
        reactions={"onset[place]": "0 -> X[place] @ 300"},
        observations={"cases[place]": "poisson(onset[place])"},
    )
    keywords = {"columns": {"cases": "value", "place": "name"}, "where": {"status": "final"}}
    gd.Filter(model, gd.Data(warm_up, **keywords))
    peak_before = peak_bytes()
    start = time.process_time()
    data = gd.Data(path, **keywords)
    read = time.process_time()
    gd.Filter(model, data)
    matched = time.process_time()
    return (
        f"{read - start:.2f} s | {matched - read:.2f} s | {megabytes(peak_bytes() - peak_before)}"
    )


def megabytes(size: int) -> str:
    return f"{size / 1e6:.0f} MB"


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    print("| rows | file | `gd.Data` | `gd.Filter` | memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        warm_up, path = Path(scratch, "short.csv"), Path(scratch, "long.csv")
        write(warm_up, 4 * len(PLACES))
        for rows in map(int, sys.argv[1:] or [100_000, 1_000_000]):
            in_new_process(write, path, rows)  # a child would inherit this process's peak
            figures = in_new_process(measure, warm_up, path)
            print(f"| {rows:,} | {megabytes(path.stat().st_size)} | {figures} |")
