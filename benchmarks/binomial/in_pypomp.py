"""The jobs in pypomp, in its default single precision and with all particles in each step."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pypomp
from pypomp.core.model_mechanics import vectorized
from pypomp.models.measles._samplers import binom

from benchmarks import london
from benchmarks.approximate import DATA
from benchmarks.binomial.jobs import DAYS, DT, Job, Work, contact_rates, estimates

_AGES = 16
_NO_DATA = pd.DataFrame({"in_bed": [0.0]}, index=[float(DAYS)])


def work_of(job: Job) -> Work:
    """Set a job up. It runs through pypomp's functional form, which makes no DataFrames."""
    model = _model(job)
    structure = model.to_struct()
    theta = model.theta.to_jax_array(model.canonical_param_names)
    recovered = np.array([name.startswith("R") for name in model.statenames])

    def simulate(seed: int) -> np.ndarray:
        states, _ = pypomp.functional.simulate(
            structure, job.particles, theta, times=jnp.array([float(DAYS)]), keys=_keys(seed)
        )
        return np.asarray(states[0, :, -1], float)[:, recovered].sum(axis=1)

    def run_filters(seed: int) -> list[float]:
        seeds = range(seed * job.calls, (seed + 1) * job.calls)
        results = (
            pypomp.functional.pfilter(structure, theta, job.particles, keys=_keys(number)[None])
            for number in seeds
        )
        return [result["logLik"].item() for result in results]

    return simulate if job.kind in ("sir", "ages") else run_filters


def _keys(seed: int) -> jax.Array:
    return jax.random.key(seed)[None]


def _model(job: Job) -> pypomp.Pomp:
    if job.kind == "measles":
        town = job.settings["town"]
        return london.pypomp_model(DATA / "measles", town, estimates(town))
    if job.kind == "flu":
        data = pd.read_csv(DATA / "flu/counts.csv", index_col="time").astype(float)
        return _sir(data, people=763, infected=1, beta=1.9, gamma=0.48, step=1 / 12)
    if job.kind == "sir":
        return _sir(_NO_DATA, **job.settings, beta=0.3, gamma=0.1, step=DT)
    return _ages(job.settings["people"] // _AGES)


def _sir(
    data: pd.DataFrame, people: int, infected: int, beta: float, gamma: float, step: float
) -> pypomp.Pomp:
    def advance(X_: Any, theta_: Any, key: Any, covars: Any, t: Any, dt: Any) -> dict[str, Any]:
        uniforms = jax.random.uniform(key, (2, len(X_["S"])))
        infections = binom(uniforms[0], X_["S"], -jnp.expm1(-beta * step / people * X_["I"]))
        recoveries = binom(uniforms[1], X_["I"], -math.expm1(-gamma * step))
        return {
            "S": X_["S"] - infections,
            "I": X_["I"] + infections - recoveries,
            "R": X_["R"] + recoveries,
        }

    return _assemble(data, {"S": people - infected, "I": infected, "R": 0}, advance, step)


def _ages(size: int) -> pypomp.Pomp:
    contacts = contact_rates() * DT / size
    counts = {"S": size - 10, "E": 0, "I": 10, "R": 0}
    initial = {f"{name}{age}": counts[name] for name in counts for age in range(_AGES)}

    def advance(X_: Any, theta_: Any, key: Any, covars: Any, t: Any, dt: Any) -> dict[str, Any]:
        s, e, i, r = jnp.stack([X_[name] for name in initial]).reshape(4, _AGES, -1)
        uniforms = jax.random.uniform(key, (3, *s.shape))
        infections = binom(uniforms[0], s, -jnp.expm1(-contacts @ i))
        onsets = binom(uniforms[1], e, -math.expm1(-0.2 * DT))
        recoveries = binom(uniforms[2], i, -math.expm1(-0.1 * DT))
        after = s - infections, e + infections - onsets, i + onsets - recoveries, r + recoveries
        return dict(zip(initial, jnp.concatenate(after), strict=True))

    return _assemble(_NO_DATA, initial, advance, DT)


def _assemble(
    data: pd.DataFrame, initial: dict[str, int], advance: Any, step: float
) -> pypomp.Pomp:
    def start(theta_: Any, key: Any, covars: Any, t0: Any) -> dict[str, float]:
        return {name: float(count) for name, count in initial.items()}

    def density(Y_: Any, X_: Any, theta_: Any, covars: Any, t: Any) -> Any:
        return jax.scipy.stats.poisson.logpmf(Y_["in_bed"], theta_["rho"] * X_["I"] + 0.1)

    def report(X_: Any, theta_: Any, key: Any, covars: Any, t: Any) -> dict[str, float]:
        return {"in_bed": 0.0}  # pypomp asks for reports, and the other simulators make none

    return pypomp.Pomp(
        ys=data,
        theta=pypomp.PompParameters({"rho": 0.95}),
        statenames=list(initial),
        t0=0.0,
        dt=step,
        rinit=start,
        rproc=vectorized(advance),
        dmeas=density if "I" in initial else None,
        rmeas=report,
    )
