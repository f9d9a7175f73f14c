"""The mean field and the hybrid method against bngsim and COPASI, on one core and in one run.

    python -m benchmarks.integrator [NAME ...]

GILLESPIE_DASK_DATA names the folder with `biomodels/` and `networks/`, and its neighbour
`workloads/` has the metabolism. All get the same equations, as mass action wherever they are, and
the same tolerances. Each peer is set up once in each of its ways, and its fastest counts. A time is
the least CPU time of several calls, each of which gives all species at 201 times.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import antimony
import basico
import bngsim
import numpy as np

import gillespie_dask as gd
from benchmarks.speed.export import reactions_of
from gillespie_dask.expressions.trees import show
from gillespie_dask.problem.prepare.continuous.limit import Limit
from gillespie_dask.runs.ensemble.checking import make_spec

RTOL = 1e-8
ATOL = 1e-10
POINTS = 201
SWEEP_POINTS = 100
REPEATS = 7
DATA = Path(os.environ["GILLESPIE_DASK_DATA"])
# Each model's file and its horizon.
MODELS = {
    "vilar": (Path(__file__).parents[1] / "examples/vilar.yaml", 200),
    "repressilator": (DATA / "biomodels/BIOMD0000000012.xml", 1000),
    "p53": (DATA / "biomodels/BIOMD0000000188.xml", 100_000),
    "hsp90": (DATA / "biomodels/BIOMD0000000091.xml", 100_000),
    "multistate": (DATA / "networks/multistate.net", 10),
    "egfr_net": (DATA / "networks/egfr_net.net", 100),
}
Solve = Callable[[], np.ndarray]  # gives the counts as (time, species)


def least_seconds(solves: dict[str, Solve]) -> dict[str, float]:
    """Time the calls in turn, so that a slow spell of the machine falls on all of them."""
    seconds = dict.fromkeys(solves, np.inf)
    for _ in range(REPEATS):
        for name, solve in solves.items():
            start = time.process_time()
            solve()
            seconds[name] = min(seconds[name], time.process_time() - start)
    return seconds


def as_rate_equations(model: gd.Model) -> str:
    """Return a model as SBML in which `2 A -> B` has the rate k A^2, as in its mean field."""
    network = make_spec(model, times=[1], replicates=1, method="mean_field").model.network
    limit = Limit(network, network.definitions)
    lines = ["unit substance = item", "compartment cell = 1"]
    names = {name: f"s{place}" for place, name in enumerate(model.species)}
    for name, count in model.species.items():
        lines += [f"substanceOnly species {names[name]} in cell", f"{names[name]} = {count}"]
    for place, (name, value) in enumerate(model.parameters.items()):
        names[name] = f"k{place}"
        lines.append(f"k{place} = {value!r}")
    names |= {name: f"d{place}" for place, name in enumerate(network.definitions)}
    for name, formula in network.definitions.items():
        lines.append(f"{names[name]} := {show(formula, names.get)}")
    for place, reaction in enumerate(network.reactions.values()):
        left, right = (
            " + ".join(f"{count} {names[species.name]}" for species, count in side.items())
            for side in (reaction.reactants, reaction.products)
        )
        law = show(limit.with_powers(reaction.propensity, reaction.reactants), names.get)
        lines.append(f"r{place}: {left} => {right}; {law}")
    antimony.clearPreviousLoads()
    if antimony.loadAntimonyString("\n".join(lines)) < 0:
        raise ValueError(antimony.getLastError())
    return antimony.getSBMLString()


def as_net(model: gd.Model) -> str | None:
    """Return a model as a BioNetGen network, or None unless it is all mass action."""
    try:
        reactions = reactions_of(model)
    except KeyError:  # a rate reads a definition
        return None
    if any(reaction.constant is None for reaction in reactions):
        return None
    lines = ["begin parameters"]
    lines += [f"{n} k{n} {reaction.constant!r}" for n, reaction in enumerate(reactions, 1)]
    lines += ["end parameters", "begin species"]
    lines += [f"{n} s{n}() {count}" for n, count in enumerate(model.species.values(), 1)]
    lines += ["end species", "begin reactions"]
    for n, reaction in enumerate(reactions, 1):
        left, right = (",".join(str(s + 1) for s in side) or "0" for side in reaction[:2])
        lines.append(f"{n} {left} {right} k{n}")
    return "\n".join([*lines, "end reactions", ""])


def bngsim_ways(model: gd.Model, horizon: float, folder: Path) -> Iterator[tuple[str, Solve]]:
    loaders = {"sbml": lambda: bngsim.Model.from_sbml_string(as_rate_equations(model))}
    if text := as_net(model):
        (folder / "model.net").write_text(text, encoding="utf-8")
        loaders = {"net": lambda: bngsim.Model.from_net(str(folder / "model.net"))}
    for form, load in loaders.items():
        for codegen in (False, True):
            peer = load()
            simulator = bngsim.Simulator(peer, method="ode", codegen=codegen)

            def solve(peer=peer, simulator=simulator) -> np.ndarray:
                peer.reset()
                return simulator.run((0, horizon), POINTS, rtol=RTOL, atol=ATOL).species

            yield f"bngsim ({form}, codegen={codegen})", solve


def copasi_course(sbml: str, horizon: float, method: dict) -> Solve:
    """Return a call of COPASI's own task, with no Python in it but to read the result."""
    peer = basico.load_model_from_string(sbml)
    problem = {"Duration": horizon, "StepNumber": POINTS - 1, "TimeSeriesRequested": True}
    basico.set_task_settings(basico.T.TIME_COURSE, {"problem": problem, "method": method})
    task = peer.getTask(basico.T.TIME_COURSE)
    task.initialize(119)  # COPASI's OUTPUT_UI
    series = task.getTimeSeries()

    def solve() -> Callable[[], np.ndarray]:
        if not task.process(True):
            raise RuntimeError(task.getProcessError())
        return read

    def read() -> np.ndarray:
        titles = [series.getTitle(place) for place in range(series.getNumVariables())]
        columns = {int(t[1:]): p for p, t in enumerate(titles) if t[0] == "s" and t[1:].isdigit()}
        rows = range(series.getRecordedSteps())
        return np.array(
            [[series.getData(row, columns[n]) for n in sorted(columns)] for row in rows]
        )

    return solve


def mean_field(name: str) -> None:
    """Print the time of one solution by each tool, and ours also for one point of a sweep."""
    path, horizon = MODELS[name]
    sections = gd.load(path).to_dict()
    model = gd.Model(
        **{key: part for key, part in sections.items() if key not in ("events", "record")}
    )
    times = np.linspace(0, horizon, POINTS)
    swept, value = next(iter(model.parameters.items()))
    is_small = len(model.species) < 100
    sweep = {swept: value * np.linspace(1, 1.001, SWEEP_POINTS if is_small else 2)}

    def ours(**options: object) -> np.ndarray:
        return gd.mean_field(model, times=times, workers=1, **options).counts.values

    before_compiling = least_seconds({"ours": ours})["ours"]
    for _ in range(20 * is_small):  # so many steps bring the generated code
        ours(sweep=sweep)
    solves = {"ours": ours, "ours, a point of a sweep": lambda: ours(sweep=sweep)[0]}
    method = {"name": "Deterministic (LSODA)", "Max Internal Steps": 10**9}
    method |= {"Relative Tolerance": RTOL, "Absolute Tolerance": ATOL}
    solves["COPASI"] = copasi_course(as_rate_equations(model), horizon, method)
    with tempfile.TemporaryDirectory() as folder:
        solves |= bngsim_ways(model, horizon, Path(folder))
        results = {tool: solve() for tool, solve in solves.items()}
        seconds = least_seconds(solves)
    seconds["ours, a point of a sweep"] /= len(sweep[swept])
    exact = ours(rtol=1e-12, atol=1e-14)
    print(f"{name}: {len(model.species)} species, {len(model.reactions)} reactions")
    print(f"  {'ours, before any code is generated':36} {1e3 * before_compiling:9.2f} ms")
    for tool, result in results.items():
        counts = result() if callable(result) else result
        ratio = seconds[tool] / seconds["ours"]
        line = f"  {tool:36} {1e3 * seconds[tool]:9.2f} ms  {ratio:6.2f} x ours"
        if counts.shape == exact.shape:  # COPASI leaves out a species that nothing changes
            line += f"  error {(abs(counts - exact) / (exact.max(axis=0) + 1e-6)).max():.0e}"
        print(line)


def metabolism(replicates: int = 100) -> None:
    """Print the time of a path with its metabolites continuous, and the mean of each species."""
    model = gd.load(DATA.parent / "workloads/metabolism.yaml")
    times = np.linspace(0, 600, POINTS)
    method = {"name": "Hybrid (LSODA)", "Max Internal Steps": 10**9}
    method |= {"Lower Limit": 5000.0, "Upper Limit": 10_000.0}
    course = copasi_course(as_rate_equations(model), 600, method)

    def ours() -> np.ndarray:
        options = {"times": times, "replicates": replicates, "seed": 1, "continuous": ["S", "P"]}
        results = gd.Ensemble(model, **options).run(workers=1).gillespie
        return np.stack([results[name] for name in model.species], axis=-1)

    ours()
    start = time.process_time()
    paths = {"ours": ours(), "COPASI": np.empty((replicates, POINTS, len(model.species)))}
    seconds = {"ours": time.process_time() - start, "COPASI": 0.0}
    for path in paths["COPASI"]:
        start = time.process_time()
        read = course()
        seconds["COPASI"] += time.process_time() - start
        path[:] = read()
    print(f"metabolism: from time 150 on, with standard errors over {replicates} paths")
    for tool, counts in paths.items():
        ratio = seconds[tool] / seconds["ours"]
        print(f"  {tool:8} {1e3 * seconds[tool] / replicates:7.1f} ms  {ratio:6.2f} x ours")
        for statistic in (np.mean, np.std):
            values = statistic(counts[:, times >= 150], axis=1)
            errors = values.std(axis=0, ddof=1) / np.sqrt(replicates)
            rows = zip(model.species, values.mean(axis=0), errors, strict=True)
            figures = (f"{name} {value:.4g} ({error:.2g})" for name, value, error in rows)
            print(f"    {statistic.__name__}: {', '.join(figures)}")


if __name__ == "__main__":
    for name in sys.argv[1:] or [*MODELS, "metabolism"]:
        if name in MODELS:
            mean_field(name)
        else:
            metabolism()
