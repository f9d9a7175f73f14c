"""The jobs that every simulator does, and how gillespie_dask does them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import gillespie_dask as gd
from benchmarks import london
from benchmarks.approximate import DATA, sir
from benchmarks.known_likelihoods import filters_of
from benchmarks.speed.measure import timed
from benchmarks.speed.workloads import age_seir

DT = 0.25  # of the epidemics
DAYS = 100
REPEATS = 3

# Does a job once with a seed. It gives each path's recovered at the end, or each filter's estimate.
Work = Callable[[int], Any]


class Job(NamedTuple):
    kind: str  # sir, ages, flu or measles
    settings: dict[str, Any]
    particles: int
    calls: int = 1  # so many filters are timed together
    scatter: float = 0.0  # of a log-likelihood, where there are too few filters to show it

    @property
    def unit(self) -> str:
        return "ms a filter" if self.kind == "flu" else "ns a particle and step"

    def cost(self, seconds: float) -> float:
        """Convert the time of the whole job to its unit."""
        if self.kind == "flu":
            return 1e3 * seconds / self.calls
        steps = DAYS / DT
        if self.kind == "measles":
            steps = london.report_days(DATA / "measles")[-1] - london.T_START
        return 1e9 * seconds / (self.particles * steps)


JOBS = {
    "sir_small": Job("sir", {"people": 1000, "infected": 10}, 4000),
    "sir_large": Job("sir", {"people": 10**6, "infected": 1000}, 4000),
    "ages_small": Job("ages", {"people": 10**5}, 256),
    "ages_large": Job("ages", {"people": 6 * 10**7}, 256),
    "flu_200": Job("flu", {}, 200, calls=50),
    "flu_10000": Job("flu", {}, 10_000, calls=3),
    "london": Job("measles", {"town": "london"}, 1000, scatter=3),
    "consett": Job("measles", {"town": "consett"}, 1000, scatter=2),
}


class Timing(NamedTuple):
    seconds: float  # the least of the repeats
    mean: float  # of what all repeats gave
    deviation: float
    count: int


def time_work(work: Work) -> Timing:
    """Time the repeats of a job. The first may compile, so only the others' times count."""
    runs = [timed(lambda seed=seed: work(seed)) for seed in range(REPEATS)]
    values = np.concatenate([np.ravel(values) for _, values in runs]).astype(float)
    least = min(seconds for seconds, _ in runs[1:])
    return Timing(least, values.mean(), values.std(ddof=1), len(values))


def contact_rates() -> np.ndarray:
    """Return the matrix of the model in ages, times the chance that a contact infects."""
    parameters = age_seir().to_dict()["parameters"]
    return parameters["beta"] * np.array(parameters["C[age, age]"])


def estimates(town: str) -> dict[str, float]:
    """Return the published parameters of a town's measles."""
    table = pd.read_csv(DATA / "measles/estimates.csv", index_col="town")
    return {name: float(table.at[town, name]) for name in london.NAMES}


def our_work(job: Job) -> Work:
    """Set a job up in gillespie_dask, through its public calls."""
    if job.kind in ("flu", "measles"):
        case = job.settings.get("town", "flu in steps")
        filters = filters_of(case, DATA, particles=job.particles)
        return lambda seed: [
            filters.log_likelihood(replicate=seed * job.calls + call) for call in range(job.calls)
        ]
    model = sir(**job.settings) if job.kind == "sir" else age_seir(**job.settings)
    options = {"times": [DAYS], "replicates": job.particles, "method": "binomial", "dt": DT}
    recovered = [name.startswith("R") for name in model.species]

    def simulate(seed: int) -> np.ndarray:
        results = gd.Ensemble(model, seed=seed, **options).run(workers=1, progress=False)
        return results.counts.to_numpy()[:, 0, recovered].sum(axis=1)

    return simulate
