"""Time and peak memory of the summary of a large store: the small SEIR model at 101 times.

python benchmarks/summary_memory.py [--replicates N] [--keep STORE]
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import gillespie_dask as gd

MODEL = Path(__file__).parents[1] / "examples/seir.yaml"
LIMIT_BYTES = 10**9


def simulate(store: Path, replicates: int) -> None:
    times = np.linspace(0, 200, 101)
    gd.Ensemble(gd.load(MODEL), times=times, replicates=replicates, seed=42).run(store)


def summarise(store: Path) -> int:
    """Prints the figures, which include imports and compiling, and returns the peak memory."""
    start = time.perf_counter()
    ds = gd.open(store)
    summary = ds.gillespie.summary()
    seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_SELF)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    on_disk = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    print(f"replicates   {int(summary['replicates'].min()):,} in {summary['mean'].size} cells")
    print(f"counts       {ds.counts.nbytes / 1e9:.1f} GB, {on_disk / 1e9:.1f} GB on disk")
    print(f"time         {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU")
    print(f"peak memory  {peak / 1e6:.0f} MB")
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=10**7)
    parser.add_argument("--keep", type=Path, metavar="STORE", help="keep the store, or reuse it")
    options = parser.parse_args()
    # Each step gets a fresh process, so that the peak is the summary's own.
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        store = options.keep or Path(folder) / "seir.zarr"
        fresh.submit(simulate, store, options.replicates).result()
        peak = fresh.submit(summarise, store).result()
    if peak >= LIMIT_BYTES:
        sys.exit("the summary took 1 GB or more")


if __name__ == "__main__":
    main()
