"""The maximum of the measles model for Consett, with 13 unknowns, beside pomp's `mif2`.

    python -m benchmarks.maximum search     # both from the same starts, in CPU time on one core
    python -m benchmarks.maximum profile    # the profile of R0, with its interval

A start *arrives* once its estimate has a log-likelihood of -1368; the paper's has -1363. Estimates
of both programs are judged by the same fresh filters, whose time does not count. pomp has the
usual steps of 0.02 (0.005 for alpha, and 0.2 at the start), and may leave the bounds.
"""

import argparse
import time
import warnings
from collections.abc import Iterable
from unittest.mock import patch

import numpy as np
from scipy.special import logsumexp

import gillespie_dask as gd
from benchmarks import london
from benchmarks.approximate import DATA
from benchmarks.known_likelihoods import filters_of
from benchmarks.r_peers import has_package, numbers_from
from benchmarks.speed.measure import timed
from gillespie_dask.inference.likelihoods import passes

BOUNDS = {
    "R0": (10, 60),
    "sigma": (20, 100),
    "gamma": (30, 300),
    "alpha": (0.9, 1.05),
    "iota": (0.01, 1),
    "amplitude": (0.05, 0.6),
    "cohort": (0.1, 0.8),
    "sigmaSE": (0.03, 0.15),
    "rho": (0.4, 0.8),
    "psi": (0.1, 0.6),
    "S_0": (0.015, 0.06),
    "E_0": (1e-5, 1e-4),
    "I_0": (1e-5, 1e-4),
}
ARRIVED = -1368
POMP_LOOKS_EVERY = 5  # passes
OUR_FIRST_LOOK = 5.0  # seconds; the other is at the end

_MIF2 = """
values <- c(as.numeric(args[-(1:3)]), 0.02); names(values) <- c(NAMES, "mu")
shares <- c("amplitude", "cohort", "rho", "S_0", "E_0", "I_0")
model <- pomp(measles(args[1], args[2], values), paramnames = names(values),
  partrans = parameter_trans(log = setdiff(c(NAMES), shares), logit = shares))
steps <- rw_sd(R0 = 0.02, sigma = 0.02, gamma = 0.02, alpha = 0.005, iota = 0.02, amplitude = 0.02,
  cohort = 0.02, sigmaSE = 0.02, rho = 0.02, psi = 0.02,
  S_0 = ivp(0.2), E_0 = ivp(0.2), I_0 = ivp(0.2))
set.seed(1)
spent <- system.time(found <- mif2(model, Np = 1000, Nmif = as.integer(args[3]), rw.sd = steps,
  cooling.fraction.50 = 0.5))
cat(spent[["user.self"]] + spent[["sys.self"]], "\\n")
write.table(traces(found)[, c(NAMES)], row.names = FALSE, col.names = FALSE)
""".replace("NAMES", ", ".join(f'"{name}"' for name in BOUNDS))


class Judge:
    """Gives the log-likelihood of an estimate, and spends little on one that is far off."""

    def __init__(self) -> None:
        self._rough = filters_of("consett", DATA, particles=1000)
        self._fine = filters_of("consett", DATA, particles=3000)

    def __call__(self, numbers: Iterable[float]) -> float:
        values = dict(zip(BOUNDS, map(float, numbers), strict=True))
        rough = self._rough.log_likelihood(values)
        if -np.inf < rough < ARRIVED - 15:
            return rough
        fine = self._fine.log_likelihood(values, replicate=1)
        return float(logsumexp([rough, fine], b=[0.25, 0.75]))

    def arrival(self, looks: Iterable[tuple[float, Iterable[float]]]) -> tuple[float, float]:
        """Return the seconds and the height of the first look that has arrived, or of the last."""
        for seconds, numbers in looks:
            if (height := self(numbers)) >= ARRIVED:
                return seconds, height
        return seconds, height


def report(program: str, arrivals: list[tuple[float, float]], total: float) -> None:
    costs = [seconds for seconds, height in arrivals if height >= ARRIVED]
    print(program, *(f"{height:.1f} at {seconds:.1f} s;" for seconds, height in arrivals))
    print(
        f"{program}: {len(costs)} of {len(arrivals)} starts arrive, in a median of "
        f"{np.median(costs) if costs else np.nan:.1f} s; {total:.0f} s in all, or "
        f"{total / len(costs) if costs else np.inf:.1f} s for each arrival",
        flush=True,
    )


def search(seed: int, pomp_starts: int, pomp_passes: int) -> None:
    filters = filters_of("consett", DATA)
    gd.Maximize(filters_of("consett", DATA, particles=10), {}, profile={"R0": [30]}).run()
    seconds_by_id = {}
    pass_through = passes.pass_through

    def timed_pass(likelihood, swarm, *rest):
        if not seconds_by_id:  # the first compiles
            pass_through(likelihood, swarm._replace(positions=swarm.positions[:2]), *rest)
        seconds_by_id[swarm.id], passed = timed(lambda: pass_through(likelihood, swarm, *rest))
        return passed

    maximize = gd.Maximize(filters, BOUNDS, seed=seed)
    with patch.object(passes, "pass_through", timed_pass):
        total, found = timed(lambda: maximize.run(workers=1))
    print(found.gillespie, flush=True)
    found.gillespie.plot().savefig("consett_searches.png")

    spent = {}
    for start, steps in enumerate(found["steps"].values):
        spent[start] = [seconds_by_id[maximize._spec.pass_id(0, start, n)] for n in range(steps)]
    judge = Judge()
    arrivals = []
    for start, by_pass in spent.items():
        so_far = np.cumsum(by_pass)
        at = found.sel(start=start)
        early = so_far.searchsorted(OUR_FIRST_LOOK)
        looks = [(so_far[early], at["course"][early + 1].values)] if early < len(so_far) - 1 else []
        arrivals.append(judge.arrival([*looks, (so_far[-1], [at[name] for name in BOUNDS])]))
    report("gillespie_dask", arrivals, total)
    best = found.gillespie.best()
    print(f"The best, by new filters: {judge(best[name] for name in BOUNDS):.1f}", flush=True)

    if has_package("pomp") and pomp_starts:
        files = [DATA / f"measles/consett_{table}.csv" for table in ("cases", "demography")]
        arrivals = []
        for first in found["course"].isel(step=0).values[:pomp_starts]:
            (seconds,), *course = numbers_from(
                london.POMP_MODEL + _MIF2, *files, pomp_passes, *first
            )
            looked_at = range(POMP_LOOKS_EVERY, pomp_passes + 1, POMP_LOOKS_EVERY)
            arrivals.append(
                judge.arrival((seconds * n / pomp_passes, course[n]) for n in looked_at)
            )
            print("pomp", arrivals[-1], flush=True)
        report("pomp", arrivals, sum(seconds for seconds, _ in arrivals))


def profile(seed: int, values: int, starts: int) -> None:
    held = {"R0": np.geomspace(15, 100, values)}
    maximize = gd.Maximize(
        filters_of("consett", DATA), BOUNDS, profile=held, starts=starts, seed=seed
    )
    began = time.process_time()
    found = maximize.run("consett_profile.zarr", workers=1)
    print(found.gillespie, found.gillespie.interval(), sep="\n")
    print(found.gillespie.summary().to_dataframe().to_string())
    print(f"{time.process_time() - began:.0f} s")
    found.gillespie.plot("S_0").savefig("consett_profile.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["search", "profile"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pomp-starts", type=int, default=5)
    parser.add_argument("--pomp-passes", type=int, default=20)
    parser.add_argument("--values", type=int, default=8)
    parser.add_argument("--starts", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # the display has any doubts
    if options.part == "search":
        search(options.seed, options.pomp_starts, options.pomp_passes)
    else:
        profile(options.seed, options.values, options.starts)


if __name__ == "__main__":
    main()
