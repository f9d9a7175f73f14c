"""Runs a small job of every kind, in one process: `python -m faults.small_runs FOLDER`."""

import sys
from dataclasses import replace
from pathlib import Path

from faults.jobs import KINDS, Job

_SEED = 1
_SHARDS = 4  # of a job that has them; an estimator gets one chain or start


def main(folder: Path) -> None:
    for name, kind in KINDS.items():
        rows = _SHARDS * kind.shard_size if kind.shard_size else 1
        Job(replace(kind, rows=rows), _SEED, folder / name)
        print(f"ran {name}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
