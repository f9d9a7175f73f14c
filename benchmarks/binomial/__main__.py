"""Binomial steps against dust2, pomp and pypomp: `python -m benchmarks.binomial [JOB ...]`.

Each figure is CPU time on one core, warm. A peer is used if it is installed, and its figure is
shown only if its mean, or its mean log-likelihood, agrees with ours. The filters read `flu/` and
`measles/` in GILLESPIE_DASK_DATA. With DUST_WORKDIR_ROOT set, dust2 keeps its compiled models.
"""

import argparse
import math
import os
import statistics
import sys
from importlib.util import find_spec

from benchmarks.approximate import header, row
from benchmarks.binomial import in_r
from benchmarks.binomial.jobs import JOBS, Job, Timing, our_work, time_work
from benchmarks.r_peers import has_package
from benchmarks.speed.measure import STANDARD_ERRORS

PEERS = ("dust2", "pomp", "pypomp")


def is_installed(peer: str) -> bool:
    if peer == "pypomp":
        return find_spec(peer) is not None
    return has_package(peer) and (peer != "dust2" or has_package("odin2"))


def timings_of(peer: str, jobs: list[Job]) -> list[Timing]:
    if peer != "pypomp":
        return in_r.timings(peer, jobs)
    from benchmarks.binomial.in_pypomp import work_of

    return [time_work(work_of(job)) for job in jobs]


def distance(job: Job, ours: Timing, theirs: Timing) -> float:
    """Return how many standard errors lie between two simulators' means."""
    variances = [max(side.deviation, job.scatter) ** 2 / side.count for side in (ours, theirs)]
    return abs(ours.mean - theirs.mean) / math.sqrt(sum(variances))


def print_row(name: str, ours: Timing, peers: list[Timing]) -> float | None:
    """Print a job's row, and return its ratio to the fastest peer that agrees with us."""
    job = JOBS[name]
    cells, ratios = [], []
    for theirs in peers:
        errors = distance(job, ours, theirs)
        if errors <= STANDARD_ERRORS:
            cells.append(f"{job.cost(theirs.seconds):.4g}")
            ratios.append(theirs.seconds / ours.seconds)
        else:
            cells.append(f"DISAGREES by {errors:.1f} standard errors")
    ratio = min(ratios, default=None)
    means = ", ".join(f"{side.mean:.6g}" for side in (ours, *peers))
    cost = f"{job.cost(ours.seconds):.4g}"
    row(name, job.unit, cost, *cells, "" if ratio is None else f"{ratio:.2f}", means)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no job is named {', '.join(unknown)}; choose from {', '.join(JOBS)}")
    if hasattr(os, "sched_setaffinity"):  # JAX and `log_likelihood` would use every core
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    names = options.jobs or list(JOBS)
    jobs = [JOBS[name] for name in names]
    ours = [time_work(our_work(job)) for job in jobs]
    by_peer = {}
    for peer in options.peers:
        if is_installed(peer):
            by_peer[peer] = timings_of(peer, jobs)
        else:
            print(f"{peer} is not installed", file=sys.stderr)

    header("job", "unit", "gillespie_dask", *by_peer, "ratio to the fastest", "means")
    ratios = []
    for position, name in enumerate(names):
        peers = [timings[position] for timings in by_peer.values()]
        ratios.append(print_row(name, ours[position], peers))
    if all(ratios):
        print(f"\nThe geometric mean of the ratios is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
