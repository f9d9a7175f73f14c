"""Begins one fit or profile after another, each time killed some steps later; see killed_client.py.

python killed_fit.py EXAMPLES FOLDER [profile|update]
"""

import itertools
import os
import signal
import sys
from pathlib import Path

import dask
from killed_client import die_before

import gillespie_dask as gd


def school_fit(examples, start=None):
    model, data = gd.load(examples / "school/flu.yaml"), examples / "school/early.csv"
    filters = gd.Filter(model, data, particles=20, seed=1)
    return gd.Fit(filters, {"beta": "uniform(1.5, 2.5)"}, draws=20, start=start)


def school_update(examples):
    return school_fit(examples, school_fit(examples).run(workers=1))


def school_profile(examples):
    model, data = gd.load(examples / "school/flu.yaml"), examples / "school/early.csv"
    filters = gd.Filter(model, data, particles=200, method="binomial", dt=0.25, seed=1)
    return gd.Maximize(filters, {"gamma": (0.05, 2)}, profile={"beta": [1.7, 2]}, starts=2)


def main(examples, folder, kind="fit"):
    kinds = {
        "fit": (school_fit, 29),
        "update": (school_update, 19),
        "profile": (school_profile, 61),
    }
    make_estimator, stride = kinds[kind]
    dask.config.set(scheduler="synchronous")  # a fork has none of the threads of its pool
    estimator = make_estimator(examples)
    estimator.run(folder / "clean", workers=1)  # which loads all that a child needs
    for step in itertools.count(2, stride):
        if not (child := os.fork()):
            die_before(step, store := folder / f"{step:03}.zarr")
            estimator.run(store, workers=1)
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != -signal.SIGKILL:
            sys.exit(code)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), *sys.argv[3:])
