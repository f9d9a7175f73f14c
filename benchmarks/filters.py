"""The accuracy and the speed of filters: `python -m benchmarks.filters PART`.

A filter's time is CPU time on one core, warm, and a ratio's two sides come from one run. A peer is
used if it is installed. Every part reads `flu/` or `measles/` in GILLESPIE_DASK_DATA.
"""

import argparse
from functools import partial

import numpy as np
import xarray as xr

import gillespie_dask as gd
from benchmarks import london as measles
from benchmarks.approximate import DATA, header, row
from benchmarks.known_likelihoods import KNOWN, filters_of
from benchmarks.r_peers import has_package, numbers_from
from benchmarks.speed.measure import timed

_POMP = """
suppressMessages(library(pomp))
model <- pomp(read.csv(args[1]), times = "time", t0 = 0,
  params = c(Beta = 1.9, Gamma = 0.48, rho = 0.95),
  statenames = c("S", "I", "R"), paramnames = c("Beta", "Gamma", "rho"),
  rinit = Csnippet("S = 762; I = 1; R = 0;"),
  rprocess = gillespie_hl(
    infection = list("rate = Beta * S * I / 763;", c(S = -1, I = 1, R = 0)),
    recovery = list("rate = Gamma * I;", c(S = 0, I = -1, R = 1))),
  dmeasure = Csnippet("lik = dpois(in_bed, rho * I + 0.1, give_log);"))
set.seed(1); size <- as.integer(args[2]); invisible(pfilter(model, Np = 10))
seconds <- system.time(found <- replicate(as.integer(args[3]), logLik(pfilter(model, Np = size))))
cat(seconds[["user.self"]] + seconds[["sys.self"]], logmeanexp(found), "\\n")
"""


def likelihoods(size: int = 10) -> None:
    """Four known log-likelihoods, each from SIZE filters."""
    header("case", "particles", "log-likelihood", "its standard error", "known", "from")
    for case, known in KNOWN.items():
        particles = 20_000 if case.startswith("flu") else 4000
        ours = (
            filters_of(case, DATA, particles=particles, replicates=size).run().gillespie.summary()
        )
        found = f"{ours.log_likelihood:.2f}", f"{ours.sem:.2f}"
        row(case, f"{particles:,}", *found, known.value, known.source)


def one_at_a_time(case: str, particles: int, calls: int) -> tuple[float, float]:
    """The seconds for so many calls of `Filter.run`, and the log-likelihood of them together."""
    filters_of(case, DATA, particles=2).run(workers=1)
    filters = [filters_of(case, DATA, particles=particles, replicates=[n]) for n in range(calls)]
    seconds, results = timed(lambda: [own.run(workers=1) for own in filters])
    return seconds, float(xr.concat(results, "replicate").gillespie.summary().log_likelihood)


def in_a_loop(case: str, particles: int, calls: int) -> tuple[float, float]:
    """The same for `log_likelihood`, as a sampler calls it. Its threads' times are added up."""
    filters = filters_of(case, DATA, particles=particles)
    filters.log_likelihood()
    seconds, found = timed(lambda: [filters.log_likelihood(replicate=n) for n in range(calls)])
    return seconds, float(np.logaddexp.reduce(found) - np.log(calls))


def flu(size: int = 100_000) -> None:
    """The exact filter against pomp's, each with about SIZE particles in all."""
    header("particles", "filter", "ms for a filter", "ratio", "log-likelihood")
    for particles in (200, 20_000):
        calls = max(1, size // particles)
        seconds, value = in_a_loop("flu", particles, calls)
        show = partial(_show, f"{particles:,}", seconds, 1e3 / calls)
        show("log_likelihood()", seconds, value)
        show("run(), with its bands", *one_at_a_time("flu", particles, calls))
        if has_package("pomp"):
            show("pomp", *numbers_from(_POMP, DATA / "flu/counts.csv", particles, calls)[0])


def london(size: int = 4000) -> None:
    """The measles filter with SIZE particles, against pomp and pypomp."""
    folder = DATA / "measles"
    steps = measles.report_days(folder)[-1] - measles.T_START
    seconds, value = one_at_a_time("london", size, 1)
    header("particles", "filter", "ns for a particle and step", "ratio", "log-likelihood")
    show = partial(_show, f"{size:,}", seconds, 1e9 / size / steps)
    show("gillespie_dask", seconds, value)
    for name, peer in measles.installed_peers().items():
        show(name, *peer(folder, gd.load(folder / "london.yaml"), "filter", size))


def _show(label: str, ours: float, scale: float, name: str, seconds: float, value: float) -> None:
    row(label, name, f"{scale * seconds:.4g}", f"{seconds / ours:.1f}", f"{value:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = parser.add_subparsers(required=True)
    for part in (likelihoods, flu, london):
        own = parts.add_parser(part.__name__, help=part.__doc__)
        own.add_argument("--size", type=int, default=argparse.SUPPRESS)
        own.set_defaults(part=part)
    options = vars(parser.parse_args())
    options.pop("part")(**options)


if __name__ == "__main__":
    main()
