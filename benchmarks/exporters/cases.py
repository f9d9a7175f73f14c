"""Small models in each tool's own terms. A case exports one and simulates it with that tool.

All have a reactant that pairs with itself, where conventions differ most, and about ten molecules.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gillespie_dask as gd

TIMES = np.array([0, 0.5, 1])
SPECIES = ["A", "B", "C"]
START = {"A": 8, "B": 0, "C": 3}
AVOGADRO = 6.02214076e23


class Export(NamedTuple):
    path: Path
    counts: np.ndarray  # by replicate, time and species
    species: list[str]  # as the file names them; empty if they are in the file's order
    keywords: dict[str, Any]


def pysb_model(folder: Path, replicates: int, *, as_net: bool) -> Export:
    from pysb import Expression, Initial, Model, Monomer, Observable, Parameter, Rule
    from pysb.bng import generate_network
    from pysb.export import export
    from pysb.simulator import BngSimulator

    model = Model("binding", _export=False)

    def add(kind: Any, *args: Any) -> Any:
        component = kind(*args, _export=False)
        model.add_component(component)
        return component

    a, c = add(Monomer, "A", ["b"]), add(Monomer, "C")
    free, pair = a(b=None), a(b=1) % a(b=1)
    values = {"on": 0.2, "off": 0.5, "make": 4, "decay": 1, "A_0": 8, "C_0": 3}
    on, off, make, decay, a_0, c_0 = (add(Parameter, *item) for item in values.items())
    repressed = add(Expression, "repressed", make / (1 + add(Observable, "pairs", pair)))
    add(Rule, "pairing", free + free | pair, on, off)
    add(Rule, "making", None >> c(), repressed)
    add(Rule, "decaying", c() >> None, decay)
    for pattern, count in ((free, a_0), (c(), c_0)):
        model.add_initial(Initial(pattern, count, _export=False))
    path = folder / ("model.net" if as_net else "model.xml")
    path.write_text(generate_network(model) if as_net else export(model, "sbml"), encoding="utf-8")
    result = BngSimulator(model, tspan=TIMES).run(n_runs=replicates, method="ssa")
    return Export(path, np.array(result.species), [], {})


def gillespy2_model(folder: Path, replicates: int, *, volume: float) -> Export:
    import gillespy2

    model = gillespy2.Model(volume=volume)
    model.add_species([gillespy2.Species(name, n, mode="discrete") for name, n in START.items()])
    mass_action = {
        "pair": ({"A": 2}, {"B": 1}, 0.1),
        "part": ({"B": 1}, {"A": 2}, 0.5),
        "feed": ({}, {"C": 1}, 2),
        "bind": ({"A": 1, "C": 1}, {"B": 1}, 0.1),
    }
    for name, (reactants, products, rate) in mass_action.items():
        model.add_parameter(gillespy2.Parameter(f"k_{name}", rate))
        model.add_reaction(gillespy2.Reaction(name, reactants, products, rate=f"k_{name}"))
    as_written = {  # the last two would be corrected and split, were they deterministic laws
        "pump": ({"C": 1}, {}, "3*C/(2+C)"),
        "crowd": ({"A": 2}, {"A": 1}, "0.05*A*A"),
        "leak": ({}, {"B": 1}, "6 - 0.3*B"),
    }
    for name, (reactants, products, law) in as_written.items():
        model.add_reaction(gillespy2.Reaction(name, reactants, products, propensity_function=law))
    model.timespan(TIMES)
    path = Path(gillespy2.export_SBML(model, str(folder / "model.xml")))
    runs = model.run(solver=gillespy2.NumPySSASolver, number_of_trajectories=replicates, seed=1)
    counts = np.array([[run[name] for name in SPECIES] for run in runs]).swapaxes(1, 2)
    return Export(path, counts, SPECIES, {})


def _bioscrape_runs(model: Any, species: list[str], replicates: int) -> np.ndarray:
    from bioscrape.random import py_seed_random
    from bioscrape.simulator import py_simulate_model

    py_seed_random(1)
    runs = (py_simulate_model(TIMES, Model=model, stochastic=True) for _ in range(replicates))
    return np.array([run[species].to_numpy() for run in runs])


def bioscrape_model(folder: Path, replicates: int, *, stochastic: bool, hill: bool) -> Export:
    from bioscrape.types import Model

    reactions: list[Any] = [
        (["A", "A"], ["B"], "massaction", {"k": 0.1}),
        (["B"], ["A", "A"], "massaction", {"k": 0.5}),
        (["A", "C"], ["B"], "massaction", {"k": 0.1}),
        (["C"], [], "general", {"rate": "3*C/(2+C)"}),
        ([], ["C"], "hillnegative", {"k": 5, "K": 2, "n": 2, "s1": "B"})
        if hill
        else ([], ["C"], "massaction", {"k": 2}),
    ]
    model = Model(species=SPECIES, reactions=reactions, initial_condition_dict=START)
    model.write_sbml_model(str(folder / "model.xml"), stochastic_model=stochastic)
    return Export(folder / "model.xml", _bioscrape_runs(model, SPECIES, replicates), SPECIES, {})


def bioscrape_delays(folder: Path, replicates: int, *, kind: str, **delay: float) -> Export:
    from bioscrape.random import py_seed_random
    from bioscrape.simulator import py_simulate_model
    from bioscrape.types import Model

    reactions: list[Any] = [
        (["A", "A"], [], "massaction", {"k": 0.1}, kind, [], ["B"], delay),
        (["C"], [], "massaction", {"k": 2}, kind, [], ["C", "A"], delay),
        ([], ["B"], "massaction", {"k": 3}, kind, ["A"], ["A", "C"], delay),
    ]
    model = Model(species=SPECIES, reactions=reactions, initial_condition_dict=START)
    model.write_sbml_model(str(folder / "model.xml"), stochastic_model=True)
    py_seed_random(1)
    grid = np.linspace(0, TIMES[-1], 1001)  # bioscrape rounds each delay to the step of its times
    simulate = partial(py_simulate_model, grid, Model=model, stochastic=True, delay=True)
    runs = (simulate() for _ in range(replicates))
    counts = np.array([run[SPECIES].to_numpy()[grid.searchsorted(TIMES)] for run in runs])
    return Export(folder / "model.xml", counts, SPECIES, {})


def biocrnpyler_model(folder: Path, replicates: int, *, annotated: bool) -> Export:
    import biocrnpyler as crn
    from bioscrape.types import Model

    a, b, c = species = [crn.Species(name) for name in SPECIES]
    network = crn.ChemicalReactionNetwork(
        species,
        [
            crn.Reaction.from_massaction([a, a], [b], k_forward=0.1, k_reverse=0.5),
            crn.Reaction.from_massaction([a, c], [b], k_forward=0.1),
            crn.Reaction([], [c], crn.HillPositive(k=5, s1=b, K=2, n=2)),
        ],
        initial_concentration_dict=dict(zip(species, START.values(), strict=True)),
    )
    path = folder / "model.xml"
    network.write_sbml_file(str(path), for_bioscrape=annotated)
    # Its own simulation hands bioscrape a file with these options.
    own = str(folder / "own.xml")
    network.write_sbml_file(own, stochastic_model=True, for_bioscrape=True)
    counts = _bioscrape_runs(Model(sbml_filename=own), SPECIES, replicates)
    return Export(path, counts, SPECIES, {})


def _copasi_runs(species: list[str], replicates: int) -> np.ndarray:
    import basico

    settings = {"method": "directMethod", "use_numbers": True, "use_seed": True}
    runs = (
        basico.run_time_course(duration=TIMES[-1], intervals=2, seed=seed + 1, **settings)
        for seed in range(replicates)
    )
    return np.array([run[species].to_numpy() for run in runs])


def copasi_model(folder: Path, replicates: int, *, molar: bool, name: str) -> Export:
    import basico

    volume, scale = (2e-15, AVOGADRO * 1e-9) if molar else (2, 1)
    model = basico.new_model(quantity_unit="nmol" if molar else "#", volume_unit="l")
    basico.add_compartment("cell", volume)
    for species, count in START.items():
        basico.add_species(species, "cell", count / scale / volume)
    basico.add_reaction("pair", "2 A = B", mapping={"k1": 0.2, "k2": 0.5})
    basico.add_reaction("feed", "-> C", mapping={"v": 1})
    saturating = "Henri-Michaelis-Menten (irreversible)"
    basico.add_reaction("pump", "C -> A", function=saturating, mapping={"Km": 1, "V": 2})
    basico.add_event("dose", "Time > 0.7", [["[C]", f"[C] + {2 / scale / volume!r}"]])
    path = folder / name
    if path.suffix == ".omex":
        model.exportCombineArchive(str(path), True, True, False, False, True)
    else:
        model.exportSBML(str(path), True, 3 if molar else 2, 1 if molar else 4)
    model.getModel().convert2NonReversible()
    counts = _copasi_runs(SPECIES, replicates)
    return Export(path, counts, SPECIES, {"molecules_per_unit": scale} if molar else {})


def saved_for_copasi(folder: Path, replicates: int) -> Export:
    """The other way round: COPASI runs a file that `Model.save` wrote."""
    import basico

    model = gd.Model(
        axes={"site": ["near", "far"]},
        species={"A": 8, "B[site]": [0, 2]},
        parameters={"k": 0.1, "φ": {"steps": {0: 1, 0.3: 12, 0.6: 2}}, "part": "5 * k"},
        definitions={"pairs": "sum(B)"},
        reactions={
            "pair": '2 A -> B["near"] @ mass_action(k)',
            "crowd": "2 A -> A @ k * A^2",
            "parting[site]": "B[site] -> 2 A @ part * B[site]",
            "feed": "0 -> A @ φ * (1 - pairs / (pairs + 4))",
        },
        events={"dose": {"at": 0.7, "set": {'B["far"]': "A", "k": 0.2}}},
    )
    model.save(folder / "model.xml")
    basico.load_model(str(folder / "model.xml"))
    return Export(folder / "model.xml", _copasi_runs([*model.species], replicates), [], {})


CASES: dict[str, Callable[[Path, int], Export]] = {
    "PySB, SBML": partial(pysb_model, as_net=False),
    "PySB, .net": partial(pysb_model, as_net=True),
    "GillesPy2": partial(gillespy2_model, volume=1),
    "GillesPy2, volume 2": partial(gillespy2_model, volume=2),
    "bioscrape": partial(bioscrape_model, stochastic=False, hill=False),
    "bioscrape, stochastic": partial(bioscrape_model, stochastic=True, hill=False),
    "bioscrape, Hill": partial(bioscrape_model, stochastic=True, hill=True),
    "bioscrape, fixed delay": partial(bioscrape_delays, kind="fixed", delay=0.3),
    "bioscrape, gaussian delay": partial(bioscrape_delays, kind="gaussian", mean=0.2, std=0.3),
    "bioscrape, gamma delay": partial(bioscrape_delays, kind="gamma", k=3, theta=0.1),
    "BioCRNpyler": partial(biocrnpyler_model, annotated=False),
    "BioCRNpyler, for bioscrape": partial(biocrnpyler_model, annotated=True),
    "COPASI, particles, Level 2": partial(copasi_model, molar=False, name="model.xml"),
    "COPASI, nanomoles, Level 3": partial(copasi_model, molar=True, name="model.xml"),
    "COPASI, archive": partial(copasi_model, molar=False, name="model.omex"),
    "saved here, run in COPASI": saved_for_copasi,
}
