"""The time for an effective draw, beside monty's: `python -m benchmarks.posterior`.

The posterior is that of three parameters of the boarding school's influenza, in `flu/` of
GILLESPIE_DASK_DATA, with binomial steps of 1/12 and 200 particles. A chain's effective draws are
the posterior's variance over that of the means of independent chains, so no diagnostic is trusted.

Our time is that of whole fits at the default size, from the priors. monty's random walk, on dust2's
filter, is given what would take it pilot runs: its chains begin at draws from the posterior, and
its steps have the posterior's shape.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

import gillespie_dask as gd
from benchmarks.approximate import DATA, header, row
from benchmarks.known_likelihoods import filters_of
from benchmarks.r_peers import has_package, numbers_from
from benchmarks.speed.measure import timed

PRIORS = {"beta": "uniform(1, 4)", "gamma": "uniform(0.1, 1)", "rho": "uniform(0.5, 1)"}
PARTICLES = 200

_MONTY = """
suppressMessages({library(dust2); library(monty)})
file <- tempfile(fileext = ".cpp")
writeLines(unclass(odin2::odin_show({
  beta <- parameter()
  gamma <- parameter()
  rho <- parameter()
  contact <- beta / 12 / 763
  p_recover <- 1 - exp(-gamma / 12)
  initial(S) <- 762
  initial(I) <- 1
  infections <- Binomial(S, 1 - exp(-contact * I))
  recoveries <- Binomial(I, p_recover)
  update(S) <- S - infections
  update(I) <- I + infections - recoveries
  in_bed <- data()
  in_bed ~ Poisson(rho * I + 0.1)
})), file)
sir <- dust_compile(file, quiet = TRUE, debug = FALSE, optimisation_level = "max")
chains <- as.integer(args[4])
filter <- dust_filter_create(
  sir, 0, read.csv(args[1]), n_particles = as.integer(args[3]), dt = 1 / 12, seed = 1)
priors <- monty_dsl({
  beta ~ Uniform(1, 4)
  gamma ~ Uniform(0.1, 1)
  rho ~ Uniform(0.5, 1)
})
model <- dust_likelihood_monty(filter, monty_packer(c("beta", "gamma", "rho"))) + priors
draws <- as.matrix(read.table(args[2]))
dimnames(draws) <- NULL
sampler <- monty_sampler_random_walk(vcv = 2.38^2 / 3 * cov(draws))
set.seed(1)
initial <- t(draws[sample(nrow(draws), chains), ])
runner <- monty_runner_serial(progress = FALSE)
spent <- system.time(found <- monty_sample(
  model, sampler, as.integer(args[5]), initial = initial, n_chains = chains, runner = runner))
cat(spent[["user.self"]] + spent[["sys.self"]], "\\n")
write.table(t(apply(found$pars, c(1, 3), mean)), row.names = FALSE, col.names = FALSE)
"""


def of_monty(draws: np.ndarray, chains: int, steps: int) -> tuple[float, np.ndarray]:
    """Return the CPU seconds of monty's chains, and their means along (chain, parameter)."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(file := Path(folder, "draws.txt"), draws)
        lines = numbers_from(_MONTY, DATA / "flu/counts.csv", file, PARTICLES, chains, steps)
    return lines[0][0], np.array(lines[1:])


def show(name: str, seconds: float, means: np.ndarray, draws: np.ndarray) -> float:
    """Print a sampler's row, and return its seconds for an effective draw."""
    chains = len(means)
    effective = 1 / (means.var(axis=0, ddof=1) / draws.var(axis=0)).mean()
    cost = seconds / chains / effective
    # The parameters are correlated, so the interval counts them as two independent ones.
    freedom = 2 * (chains - 1)
    low, high = 1e3 * cost * freedom / stats.chi2.ppf([0.95, 0.05], freedom)
    shown = f"{1e3 * cost:.1f} ({low:.1f} to {high:.1f})"
    row(name, chains, f"{seconds / chains:.2f}", f"{effective:.0f}", shown, means.mean(0).round(4))
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chains", type=int, default=40, help="of each sampler")
    parser.add_argument("--steps", type=int, default=600, help="in each of monty's chains")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # rho piles up at 1
    filters = filters_of("flu in steps", DATA, particles=PARTICLES)
    gd.Fit(filters, PRIORS, draws=20, chains=1).run(workers=1)  # which compiles and imports
    seconds, posterior = timed(
        lambda: gd.Fit(filters, PRIORS, chains=options.chains).run(workers=1)
    )
    by_chain = np.stack([posterior[name] for name in PRIORS], axis=-1)
    draws = by_chain.reshape(-1, len(PRIORS))

    header("sampler", "chains", "s a chain", "effective draws", "ms for one (90%)", "means")
    ours = show("gillespie_dask", seconds, by_chain.mean(axis=1), draws)
    if has_package("monty"):
        theirs = show("monty", *of_monty(draws, options.chains, options.steps), draws)
        print(f"\nmonty takes {theirs / ours:.1f} times as long")
    evidence = posterior["log_evidence"]
    print(f"log evidence {evidence.mean():.3f}, with a deviation of {evidence.std(ddof=1):.3f}")


if __name__ == "__main__":
    main()
