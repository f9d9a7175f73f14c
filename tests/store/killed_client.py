"""Creates and extends one store after another, each time killed one step later.

    python killed_client.py MODEL FOLDER [KEEP STRIDE]

A step puts a file in place, or makes a private folder. Forking saves starting Python each time.
"""

import itertools
import os
import signal
import sys
from pathlib import Path

import gillespie_dask as gd
from gillespie_dask.runs.runnable import fill_store
from gillespie_dask.storage.locations import files_at


def fill(ensemble, store):
    """All that `run` writes, without then opening the results, which takes most of its time."""
    fill_store(ensemble, files_at(store), None, 1, "auto", shard_size=2, progress=False)


def die_before(step, store):
    steps = itertools.count()

    def watch(event, args):
        marks = event == "os.utime" and "done" in Path(args[0]).parts
        makes = event == "os.mkdir" and "gillespie" in Path(args[0]).parts
        is_step = (marks or makes or event == "os.rename") and str(args[0]).startswith(str(store))
        if is_step and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    os.fsync = lambda _: None  # it guards against a power cut, and a kill loses nothing without it


def main(model, folder, keep="replicates", stride=1):
    options = {"times": range(0, 50, 10), "seed": 1, "keep": keep}
    ensembles = [gd.Ensemble(model, replicates=n, **options) for n in (3, 5)]
    fill(ensembles[0], folder / "warm.zarr")  # loads all that a child needs
    for step in itertools.count(0, int(stride)):
        if not (child := os.fork()):
            die_before(step, store := folder / f"{step:03}.zarr")
            for ensemble in ensembles:
                fill(ensemble, store)
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != -signal.SIGKILL:
            sys.exit(code)


if __name__ == "__main__":
    main(gd.load(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
