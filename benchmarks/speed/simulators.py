"""Each simulator, set up for a workload in each of the ways that might be its fastest.

A set-up function returns `run(replicates, seed)`, which is timed. That returns a function, which
is not, for the counts as (replicate, time, species).
"""

import functools
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

import gillespie_dask as gd
from benchmarks.speed.export import as_net, as_sbml, reactions_of
from benchmarks.speed.r_simulators import pomp, siminf
from benchmarks.speed.workloads import POINTS, Run, Workload
from gillespie_dask.expressions.evaluate import evaluate


def ours(work: Workload, engine: str) -> Run:
    def run(replicates: int, seed: int) -> Callable[[], np.ndarray]:
        ensemble = gd.Ensemble(work.model, times=work.times, replicates=replicates, seed=seed)
        return ensemble.run(workers=1, engine=engine).counts.to_numpy

    return run


def rebop(work: Workload, sparse: bool, documented: bool = True) -> Run:
    import rebop

    system = rebop.Gillespie()
    initial = {f"s{n}": count for n, count in enumerate(work.model.species.values())}
    for reaction in reactions_of(work.model):
        rate = reaction.formula if reaction.constant is None else reaction.constant
        system.add_reaction(rate, *([f"s{s}" for s in side] for side in reaction[:2]))
    system.run(initial, 0.0, 1)

    def one(seed: int) -> dict:
        if documented:
            return system.run(initial, work.t_end, POINTS - 1, rng=seed, sparse=sparse)
        return system.gillespie.run(work.t_end, POINTS - 1, {}, seed=seed, sparse=sparse)[1]

    def run(replicates: int, seed: int) -> Callable[[], np.ndarray]:
        paths = [one(seed * 10**7 + n) for n in range(replicates)]
        return lambda: np.array([[path[name] for name in initial] for path in paths]).swapaxes(1, 2)

    return run


def bngsim(work: Workload, form: str, codegen: bool | None) -> Run:
    import bngsim

    if form == "sbml":
        model = bngsim.Model.from_sbml_string(as_sbml(work.model))
    elif work.file and work.file.suffix == ".net":
        model = bngsim.Model.from_net(str(work.file))
    else:
        Path("model.net").write_text(as_net(work.model), encoding="utf-8")
        model = bngsim.Model.from_net("model.net")
    simulator = bngsim.Simulator(model, method="ssa", codegen=codegen)

    def run(replicates: int, seed: int) -> Callable[[], np.ndarray]:
        paths = simulator.run_replicates(replicates, (0, work.t_end), POINTS, seed=seed)
        return lambda: np.array([path.species for path in paths])

    return run


def gillespy2(work: Workload, kind: str = "SSACSolver", **options: float) -> Run:
    import gillespy2

    # It looks for scons on the path, which lacks an environment that was not activated.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    model = gillespy2.Model()
    counts = enumerate(work.model.species.values())
    model.add_species([gillespy2.Species(f"s{n}", count, mode="discrete") for n, count in counts])
    for n, reaction in enumerate(reactions_of(work.model)):
        left, right = ({f"s{s}": side.count(s) for s in side} for side in reaction[:2])
        # Its C code would divide a count by a whole number as integers.
        law = re.sub(r"/ (\d+)(?![\d.e])", r"/ \1.0", reaction.formula).replace("^", "**")
        model.add_reaction(gillespy2.Reaction(f"r{n}", left, right, propensity_function=law))
    model.timespan(work.times)
    solver = getattr(gillespy2, kind)(model=model)

    def run(replicates: int, seed: int) -> Callable[[], np.ndarray]:
        paths = solver.run(number_of_trajectories=replicates, seed=seed, **options)
        names = [f"s{n}" for n in range(len(work.model.species))]
        return lambda: np.array([[path[name] for name in names] for path in paths]).swapaxes(1, 2)

    return run


def copasi(work: Workload, method: str, **options: float) -> Run:
    """A repeat scan that writes a report, so that no Python runs between replicates."""
    import basico

    model = basico.load_model_from_string(as_sbml(work.model))
    names = [f"s{n}" for n in range(len(work.model.species))]
    basico.add_report("paths", table=[f"{name}.ParticleNumber" for name in names], precision=9)
    problem = {"Duration": work.t_end, "StepNumber": POINTS - 1, "TimeSeriesRequested": False}
    settings = {"name": method, "Max Internal Steps": 2 * 10**9, **options}
    basico.set_task_settings(basico.T.TIME_COURSE, {"problem": problem, "method": settings})
    basico.assign_report("paths", basico.T.SCAN, "paths.txt", append=False, confirm_overwrite=False)

    def run(replicates: int, seed: int) -> Callable[[], np.ndarray]:
        scan = {"subtask": basico.T.TIME_COURSE, "output_during_subtask": True}
        scan["scan_items"] = [{"type": "repeat", "num_steps": replicates}]
        basico.set_scan_settings(settings=scan)
        task = model.getTask(basico.T.SCAN)
        if not task.process(True):
            raise RuntimeError(task.getProcessError())
        return lambda: np.loadtxt("paths.txt", skiprows=1).reshape(replicates, POINTS, len(names))

    return run


def op_engine(work: Workload) -> Run:
    from op_engine import ModelCore
    from op_engine.batched_ssa import BatchedDirectSSASolver, BatchedSSAConfig

    reactions, initial = (
        reactions_of(work.model),
        np.array(list(work.model.species.values()), float),
    )
    changes = np.zeros((len(initial), len(reactions)))
    for column, reaction in enumerate(reactions):
        np.add.at(changes[:, column], reaction.products, 1)
        np.subtract.at(changes[:, column], reaction.reactants, 1)

    def hazards(_: np.ndarray, state: np.ndarray) -> np.ndarray:
        values = {f"s{n}": row for n, row in enumerate(state)}
        return np.array([evaluate(reaction.propensity, values) for reaction in reactions])

    def run(replicates: int, seed: int) -> Callable[[], np.ndarray]:
        core = ModelCore(len(initial), replicates, work.times)
        core.set_initial_state(initial[:, None].repeat(replicates, axis=1))
        solver, config = BatchedDirectSSASolver(core, changes), BatchedSSAConfig(max_events=10**9)
        solver.run(hazards, rng=np.random.SeedSequence(seed), config=config)
        return lambda: core.state_array.transpose(2, 0, 1)

    return run


OURS, NUMPY, OP_ENGINE = "gillespie_dask", "gillespie_dask, NumPy engine", "op-engine, batched"
INNER_REBOP = "rebop, undocumented inner call"
INTEGRATING_COPASI = "COPASI, integrated propensities"
SIMULATORS: dict[str, Callable[[Workload], Run]] = {
    OURS: functools.partial(ours, engine="auto"),
    NUMPY: functools.partial(ours, engine="numpy"),
    "rebop, dense": functools.partial(rebop, sparse=False),
    "rebop, sparse": functools.partial(rebop, sparse=True),
    INNER_REBOP: functools.partial(rebop, sparse=False, documented=False),
    "bngsim, .net": functools.partial(bngsim, form="net", codegen=None),
    "bngsim, .net, no codegen": functools.partial(bngsim, form="net", codegen=False),
    "bngsim, SBML": functools.partial(bngsim, form="sbml", codegen=None),
    "bngsim, SBML, no codegen": functools.partial(bngsim, form="sbml", codegen=False),
    "GillesPy2, C solver": gillespy2,
    "COPASI, direct": functools.partial(copasi, method="Stochastic (Direct method)"),
    "COPASI, Gibson-Bruck": functools.partial(copasi, method="Stochastic (Gibson + Bruck)"),
    INTEGRATING_COPASI: functools.partial(
        copasi, method="Hybrid (RK-45)", **{"Partitioning Strategy": "All Reactions Stochastic"}
    ),
    "SimInf, direct": functools.partial(siminf, solver="ssm"),
    "SimInf, all events": functools.partial(siminf, solver="aem"),
    "pomp, gillespie_hl": pomp,
    OP_ENGINE: op_engine,
}
PACKAGES = ("rebop", "bngsim", "gillespy2", "python-copasi", "op-engine", "pypomp")
R_PACKAGES = ("SimInf", "pomp")


def worth_trying(simulator: str, work: Workload) -> bool:
    """Leaves out the pairs that would only run into the time limit, or would not be exact."""
    if work.name == "seasonal":  # the others have no time, or hold a rate still between events
        return simulator in (OURS, INTEGRATING_COPASI) or "bngsim, SBML" in simulator
    if simulator == INTEGRATING_COPASI:
        return False
    if simulator in (NUMPY, OP_ENGINE, INNER_REBOP):
        return work.name == "seir_small"
    if len(work.model.reactions) > 2000:
        too_slow = ["SBML", "dense", "GillesPy2", "COPASI", "pomp"]
        too_slow += ["rebop", "SimInf"] * (work.name == "fceri_gamma2")
        return not any(word in simulator for word in too_slow)
    return True
