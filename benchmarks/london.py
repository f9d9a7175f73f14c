"""The measles model of He, Ionides and King (2010) for London, as pomp and pypomp take it.

Each peer gets the process of `measles/london.yaml`, written in its own usual way, with the tables
of that folder. Time is in days. A peer's function does one `job` with `size` paths or particles.
It gives the CPU time, and for "filter" the log-likelihood or for "simulate" the mean recoveries
in a week.
"""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gillespie_dask as gd
from benchmarks.r_peers import has_package, numbers_from
from benchmarks.speed.measure import timed

T_START = -2
NAMES = (
    "R0", "sigma", "gamma", "mu", "alpha", "iota", "amplitude", "cohort", "sigmaSE", "rho", "psi",
    "S_0", "E_0", "I_0",
)  # fmt: skip
YEAR = 365.25
TERMS = ((7, 100), (115, 199), (252, 300), (308, 356))

# Defines the R function `measles(cases_file, demography_file, values)`.
POMP_MODEL = """
suppressMessages(library(pomp))
days <- function(file)
  transform(read.csv(file), date = as.numeric(as.Date(date) - as.Date("1950-01-01")))
measles <- function(cases_file, demography_file, values) pomp(
  days(cases_file), times = "date", t0 = -2, params = values, accumvars = "C",
  covar = covariate_table(days(demography_file), times = "date"),
  statenames = c("S", "E", "I", "C"), paramnames = names(values),
  rinit = Csnippet("S = nearbyint(population * S_0); E = nearbyint(population * E_0);
    I = nearbyint(population * I_0); C = 0;"),
  rprocess = euler(Csnippet("
    const double year = 365.25;
    double day = t - year * floor(t / year), rate[6], moved[6];
    int term = (day >= 7 && day <= 100) || (day >= 115 && day <= 199) ||
      (day >= 252 && day <= 300) || (day >= 308 && day <= 356);
    double season = term ? 1 + amplitude * 0.2411 / 0.7589 : 1 - amplitude;
    double noise = rgammawn(sigmaSE * sqrt(year), dt) / dt;
    rate[0] = noise * R0 * (gamma + mu) / year * season * pow(I + iota, alpha) / population;
    rate[2] = sigma / year; rate[4] = gamma / year; rate[1] = rate[3] = rate[5] = mu / year;
    double born = rpois(births * ((1 - cohort) / year * dt + (day >= 251 && day < 252) * cohort));
    reulermultinom(2, S, rate, dt, moved);
    reulermultinom(2, E, rate + 2, dt, moved + 2);
    reulermultinom(2, I, rate + 4, dt, moved + 4);
    S += born - moved[0] - moved[1]; E += moved[0] - moved[2] - moved[3];
    I += moved[2] - moved[4] - moved[5]; C += moved[4];"), delta.t = 1),
  dmeasure = Csnippet("
    double mean = rho * C, sd = sqrt(mean * (1 - rho + psi * psi * mean)) + 1e-18;
    lik = pnorm(cases + 0.5, mean, sd, 1, 0) -
      (cases > 0 ? pnorm(cases - 0.5, mean, sd, 1, 0) : 0);
    lik = ISNA(cases) ? 1 : lik + 1e-18; if (give_log) lik = log(lik);"))
"""
_POMP_JOB = """
size <- as.integer(args[4])
values <- as.numeric(args[-(1:4)]); names(values) <- c(NAMES)
model <- measles(args[1], args[2], values)
set.seed(1)
work <- if (args[3] == "filter") function() logLik(pfilter(model, Np = size)) else
  function() mean(rprocess(model, x0 = rinit(model, nsim = size))["C", , ])
seconds <- system.time(result <- work())
cat(seconds[["user.self"]] + seconds[["sys.self"]], result, "\\n")
""".replace("NAMES", ", ".join(f'"{name}"' for name in NAMES))


def by_day(file: Path) -> pd.DataFrame:
    table = pd.read_csv(file, index_col="date", parse_dates=True).astype(float)
    return table.set_axis((table.index - pd.Timestamp("1950-01-01")).days.astype(float))


def report_days(folder: Path) -> np.ndarray:
    return by_day(folder / "london_cases.csv").index.to_numpy()


def parameter_values(model: gd.Model) -> dict[str, float]:
    return {name: float(model.parameters[name]) for name in NAMES}


def installed_peers() -> dict[str, Callable[[Path, gd.Model, str, int], tuple[float, float]]]:
    peers = {"pomp": with_pomp} if has_package("pomp") else {}
    return peers | ({"pypomp": with_pypomp} if find_spec("pypomp") else {})


def with_pomp(folder: Path, model: gd.Model, job: str, size: int) -> tuple[float, float]:
    files, values = (
        (folder / "london_cases.csv", folder / "london_demography.csv"),
        parameter_values(model),
    )
    ((seconds, result),) = numbers_from(POMP_MODEL + _POMP_JOB, *files, job, size, *values.values())
    return seconds, result


def pypomp_model(folder: Path, town: str, values: dict[str, float]) -> Any:
    """Return a town's model in pypomp, in its default single precision."""
    import pypomp
    from pypomp.core.model_mechanics import vectorized
    from pypomp.models.measles.model_001b import dmeas, rmeas  # the same reports as ours

    return pypomp.Pomp(
        ys=by_day(folder / f"{town}_cases.csv"),
        covars=by_day(folder / f"{town}_demography.csv"),
        theta=pypomp.PompParameters(values),
        statenames=["S", "E", "I", "C"],
        accumvars=["C"],
        t0=float(T_START),
        dt=1.0,
        rinit=_first_state,
        rproc=vectorized(_next_state),
        dmeas=dmeas,
        rmeas=rmeas,
    )


def with_pypomp(folder: Path, model: gd.Model, job: str, size: int) -> tuple[float, float]:
    """Do the job twice. The first call compiles, and is not timed."""
    import jax
    import pypomp

    twin = pypomp_model(folder, "london", parameter_values(model))
    key = jax.random.key(1)

    def filter_once() -> float:
        twin.pfilter(size, key=key)
        return float(np.ravel(twin.results_history[-1].logLiks)[0])

    def simulate() -> float:
        """Its functional form, which makes no DataFrame."""
        theta, times = twin.theta.to_jax_array(twin.canonical_param_names), report_days(folder)
        states, _ = pypomp.functional.simulate(
            twin.to_struct(), size, theta, times=jax.numpy.array(times), keys=key[None]
        )
        return float(states[0, :, 1:, twin.statenames.index("C")].mean())

    work = filter_once if job == "filter" else simulate
    work()
    return timed(work)


def _first_state(theta_: Any, key: Any, covars: Any, t0: Any) -> dict[str, Any]:
    from jax.numpy import rint

    return {name: rint(covars["population"] * theta_[f"{name}_0"]) for name in "SEI"} | {"C": 0}


def _next_state(X_: Any, theta_: Any, key: Any, covars: Any, t: Any, dt: Any) -> dict[str, Any]:
    """With the samplers of pypomp's own measles models, which step all particles at once."""
    import jax
    from pypomp.models.measles import _samplers as draw

    p, (s, e, i), day = theta_, (X_[name] for name in "SEI"), t % YEAR
    in_term = sum((day >= first) & (day <= last) for first, last in TERMS)
    season = jax.numpy.where(in_term, 1 + p["amplitude"] * 0.2411 / 0.7589, 1 - p["amplitude"])
    u, shape = (
        jax.random.uniform(key, (7 + draw.N_GAMMA_UNIFORMS, len(s))),
        dt / YEAR / p["sigmaSE"] ** 2,
    )
    contact = draw.gamma(u[7:], shape) / shape * p["R0"] * (p["gamma"] + p["mu"]) * season
    force = contact * (i + p["iota"]) ** p["alpha"] / covars["population"]
    entering = (1 - p["cohort"]) / YEAR * dt + ((day >= 251) & (day < 252)) * p["cohort"]
    born = draw.poisson(u[0], covars["births"] * entering)
    infected, dead_s = draw.euler_exits(u[1], u[2], s, force, p["mu"], dt / YEAR)
    ill, dead_e = draw.euler_exits(u[3], u[4], e, p["sigma"], p["mu"], dt / YEAR)
    recovered, dead_i = draw.euler_exits(u[5], u[6], i, p["gamma"], p["mu"], dt / YEAR)
    return {
        "S": s + born - infected - dead_s,
        "E": e + infected - ill - dead_e,
        "I": i + ill - recovered - dead_i,
        "C": X_["C"] + recovered,
    }
