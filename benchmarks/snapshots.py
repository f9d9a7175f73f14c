"""The master equation and fits to snapshots, against answers that are known otherwise.

    python -m benchmarks.snapshots dsmts        # exact means and deviations
    python -m benchmarks.snapshots likelihood   # of the dusp1 cells, beside SciPy's banded LSODA
    python -m benchmarks.snapshots maximum      # from bounds that span six powers of ten
    python -m benchmarks.snapshots posterior
    python -m benchmarks.snapshots switch       # a rare switch, beside multilevel splitting
    python -m benchmarks.snapshots households   # final sizes, beside their closed form
    python -m benchmarks.snapshots refusal      # the time and memory that too large a model takes

Times are CPU time on one core. GILLESPIE_DASK_DATA names the folder with `dsmts/` and `dusp1/`.
"""

import argparse
import os
import resource
import runpy
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import integrate, linalg, sparse
from scipy.sparse.linalg import expm_multiply

import gillespie_dask as gd

DATA = Path(os.environ.get("GILLESPIE_DASK_DATA", "data"))
EXAMPLES = Path(__file__).parents[1] / "examples"
DUSP1_LOG_LIKELIHOOD = -44_912.135
DUSP1_MAXIMUM = -44_910.0
TOGGLE = gd.Model(
    species={"U": 40, "V": 0},
    parameters={"k": 40, "K": 3},
    reactions={
        "make_u": "0 -> U @ k / (1 + (V / K)^3)",
        "make_v": "0 -> V @ k / (1 + (U / K)^3)",
        "lose_u": "U -> 0 @ U",
        "lose_v": "V -> 0 @ V",
    },
)
SWITCHED = "V - U >= 10"
SWITCH_HORIZON = 3


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = action()
    return time.process_time() - start, result


def dsmts_error(folder: Path, case: int) -> tuple[float, float, int]:
    """The worst relative error, the worst beyond the table's last digit, and the states."""
    folder = folder / "dsmts" / f"{case:05}"
    exact = pd.read_csv(folder / f"{case:05}-results.csv")
    names = [column.removesuffix("-mean") for column in exact if column.endswith("-mean")]
    model = gd.load(folder / f"{case:05}-sbml-l3v2.xml")
    law = gd.master_equation(model, times=exact.iloc[:, 0].to_numpy(), record=names)
    summary = law.gillespie.summary(names, quantiles=[])
    found = np.hstack([summary["mean"], summary["std"]])
    table = exact[[f"{name}-{kind}" for kind in ("mean", "sd") for name in names]].to_numpy()
    errors = abs(found - table)
    scales = np.where(table != 0, abs(table), 1)
    # The tables have five decimals, or seven digits.
    rounding = np.maximum(0.5e-5, 0.5e-6 * 10 ** np.floor(np.log10(scales)))
    return (errors / scales).max(), ((errors - rounding).clip(0) / scales).max(), law.sizes["state"]


def dsmts() -> None:
    print("| case | states | worst error | beyond the table's rounding | seconds |")
    for case in range(1, 40):
        try:
            seconds, (error, beyond, states) = timed(lambda case=case: dsmts_error(DATA, case))
            print(
                f"| {case} | {states:,} | {error:.1e} | {beyond:.1e} | {seconds:.2f} |", flush=True
            )
        except gd.Error as refused:
            print(f"| {case} | {refused} |", flush=True)


def dusp1(folder: Path = DATA) -> gd.Snapshots:
    model = gd.load(folder / "dusp1/dusp1.yaml")
    return gd.Snapshots(model, folder / "dusp1/cells.csv", start="stationary")


def by_hand(cells: pd.DataFrame, values: dict[str, float], *, lean: bool) -> float:
    """The same log-likelihood on 1,350 states, by banded LSODA with its exact Jacobian.

    The `lean` way calls `odeint`, and the other `solve_ivp`, which returns to Python at each step.
    """
    koff, kon, kr, gr, a1, r1, r2 = values.values()
    rna, on = np.divmod(np.arange(3 * 450), 3)

    def banded(*moves: tuple[int, Any]) -> Any:
        band = np.zeros((7, len(rna)))
        for shift, rates in moves:
            band[3 + shift] += rates
            band[3] -= rates
        return band

    def signal(t: float) -> float:
        return 1 + a1 * np.exp(-r1 * t) * (1 - np.exp(-r2 * t))

    bands = banded((-1, koff * on), (3, kr * on * (rna < 449)), (-3, gr * rna))
    moving_bands = banded((1, kon * (2 - on)))
    steady, moving = (
        sparse.dia_array((band, 3 - np.arange(7)), (len(rna),) * 2).tocsr()
        for band in (bands, moving_bands)
    )
    shifted = -(bands + moving_bands)
    shifted[3] += 1e-10
    law = np.ones(len(rna))
    for _ in range(2):  # inverse iteration, for the stationary law
        law = linalg.solve_banded((3, 3), shifted, law)
        law /= law.sum()

    def slope(t: float, law: Any) -> Any:
        return steady @ law + signal(t) * (moving @ law)

    def jacobian(t: float, _: Any) -> Any:
        return bands + signal(t) * moving_bands

    times, places = np.unique(cells["time"], return_inverse=True)
    accuracy = {"rtol": 1e-6, "atol": 1e-12}
    if lean:
        laws = integrate.odeint(
            slope, law, times, Dfun=jacobian, ml=3, mu=3, tfirst=True, **accuracy
        )
    else:
        options = {"jac": jacobian, "lband": 3, "uband": 3, **accuracy}
        laws = integrate.solve_ivp(slope, times[[0, -1]], law, "LSODA", times, **options).y.T
    return np.log(laws.reshape(len(times), -1, 3).sum(axis=2)[places, cells["RNA_nuc"]]).sum()


def likelihood() -> None:
    cells = dusp1()
    table = pd.read_csv(DATA / "dusp1/cells.csv")
    ways = {
        "gd.Snapshots": cells.log_likelihood,
        "solve_ivp": lambda values: by_hand(table, values, lean=False),
        "odeint": lambda values: by_hand(table, values, lean=True),
    }
    first = dict(cells.model.parameters)
    found = {name: way(first) for name, way in ways.items()}
    random = np.random.default_rng(1)
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(30):  # with new values each time, as in a fit
        values = {name: value * random.uniform(0.99, 1.01) for name, value in first.items()}
        for name, way in ways.items():
            seconds[name].append(timed(lambda way=way, values=values: way(values))[0])
    ours = np.median(seconds["gd.Snapshots"])
    for name in ways:
        median = np.median(seconds[name])
        print(
            f"{name}: {found[name]:.4f} in {1000 * median:.1f} ms, {median / ours:.2f} times ours"
        )


def maximum(seed: int) -> None:
    cells = dusp1()
    cells.log_likelihood()
    search = gd.Maximize(cells, dict.fromkeys(cells.model.parameters, (1e-3, 1e3)), seed=seed)
    seconds, found = timed(lambda: search.run(workers=1))
    print(found.gillespie)
    arrived = int((found["log_likelihood"] >= DUSP1_MAXIMUM - 0.01).sum())
    print(f"{found['log_likelihood'].max():.4f} in {seconds:.0f} s; {arrived} starts arrived")


def posterior(seed: int) -> None:
    """The priors reach a factor of three to each side of the model's values."""
    cells = dusp1()
    values = cells.model.parameters
    priors = {name: f"loguniform({value / 3}, {value * 3})" for name, value in values.items()}
    fit = gd.Fit(cells, priors, draws=100, seed=seed)
    seconds, draws = timed(lambda: fit.run(workers=1))
    print(draws.gillespie)
    print(f"{int(draws['rounds'].sum())} rounds in {seconds:.0f} s")
    draws.gillespie.plot().savefig("dusp1.png")


def switch_by_hand(size: int = 120) -> float:
    """The same probability from SciPy's matrix exponential, on a fixed square of states."""
    u, v = np.divmod(np.arange(size**2), size)
    k, half = TOGGLE.parameters.values()
    rates = {
        size: k / (1 + (v / half) ** 3) * (u < size - 1),
        1: k / (1 + (u / half) ** 3) * (v < size - 1),
        -size: u,
        -1: v,
    }
    rates[0] = -sum(rates.values())
    has_switched = v - u >= 10
    bands = np.array(list(rates.values())) * ~has_switched
    generator = sparse.dia_array((bands, [-shift for shift in rates]), (size**2, size**2))
    first = (u == TOGGLE.species["U"]) & (v == 0)
    return expm_multiply(SWITCH_HORIZON * generator.tocsr(), first + 0.0)[has_switched].sum()


def switch(seed: int) -> None:
    for tolerance in (1e-8, 1e-30):
        options = {"times": [SWITCH_HORIZON], "stop_when": SWITCHED, "tolerance": tolerance}
        seconds, law = timed(lambda options=options: gd.master_equation(TOGGLE, **options))
        print(
            f"tolerance {tolerance:g}: {law['stopped'].item():.6e} in {seconds:.2f} s", flush=True
        )
    print(f"matrix exponential: {switch_by_hand():.6e}")
    # One more V is a far greater step towards the switch than one less U.
    levels = [*(f"V - U / 4 >= {level}" for level in range(-8, 9)), SWITCHED]
    split = runpy.run_path(str(EXAMPLES / "splitting.py"))["split"]
    seconds, (chances, errors) = timed(
        lambda: split(TOGGLE, levels, SWITCH_HORIZON, 100_000, 20, seed)
    )
    print(f"splitting: {chances[-1]:.4e} ± {errors[-1]:.1e} in {seconds:.0f} s")


def households() -> None:
    from benchmarks import households

    data = households.households()
    sizes = gd.Snapshots(households.HOUSEHOLD, data, start="stationary")
    for beta in (0.05, 0.3, 2):
        seconds, found = timed(lambda beta=beta: sizes.log_likelihood(beta=beta))
        exact = households.final_size_log_likelihood(data, beta)
        print(f"beta {beta}: {found:.6f}, off by {abs(found - exact):.1e}, in {seconds:.3f} s")


def refusal() -> None:
    growth = gd.Model(species={"X": 0}, reactions={"make": "0 -> X @ 1"})
    seir = gd.load(EXAMPLES / "seir.yaml")
    cases: dict[str, Any] = {
        "no stationary law": lambda: gd.master_equation(growth, times=[1], start="stationary"),
        "SEIR of 100,000": lambda: gd.master_equation(seir, times=[200], initial={"S": 100_000}),
        "vilar": lambda: gd.master_equation(gd.load(EXAMPLES / "vilar.yaml"), times=[200]),
    }
    for name, solve in cases.items():
        start = time.process_time()
        try:
            solve()
        except gd.Error as refused:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
            print(f"{name}: {time.process_time() - start:.1f} s, {peak:,.0f} MiB so far; {refused}")


def main() -> None:
    plain = {part.__name__: part for part in (dsmts, likelihood, households, refusal)}
    seeded = {part.__name__: part for part in (maximum, posterior, switch)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=[*plain, *seeded])
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # the results show their own doubts
    if args.part in seeded:
        seeded[args.part](args.seed)
    else:
        plain[args.part]()


if __name__ == "__main__":
    main()
