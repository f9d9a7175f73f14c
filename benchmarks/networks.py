"""Large networks on one core: `python -m benchmarks.networks [PART ...]`.

The parts are `herds`, `edges`, `local`, `hubs` and `mean_field`.
`herds` needs GILLESPIE_DASK_DATA, and times SimInf too if it is installed.
"""

import itertools
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import gillespie_dask as gd
from benchmarks.r_peers import has_package, numbers_from
from benchmarks.speed.measure import timed

DAYS = [365, 730, 1095, 1460]
# Of `infected` on those days, from 800 runs of two other simulators.
MEANS, DEVIATIONS = np.array([[55_760, 16_250, 8_857, 9_223], [5_430, 1_380, 214, 198]])
ANIMALS = [196_259, 196_506, 196_562, 196_368]

SIMINF = """
library(SimInf); invisible(set_num_threads(1))
herds <- read.csv(file.path(args[1], "herds.csv"))
rows <- read.csv(file.path(args[1], "register.csv.gz"))
born <- is.na(rows$source)
kind <- ifelse(born, "enter", ifelse(is.na(rows$target), "exit", "extTrans"))
events <- data.frame(event = kind, time = rows$day, node = ifelse(born, rows$target, rows$source),
    dest = ifelse(kind == "extTrans", rows$target, 0), n = rows$animals, proportion = 0,
    select = ifelse(born, 1, 4), shift = 0)
model <- SIR(herds[c("S", "I", "R")], c(0, 365, 730, 1095, 1460), events, beta = 0.16, gamma = 0.01)
for (n in seq_len(as.integer(args[2]))) {
    seconds <- sum(system.time(result <- run(model), gcFirst = FALSE)[1:2])
    cat(seconds, colSums(trajectory(result, "I", format = "matrix"))[-1], "\\n")
}
"""
COUPLINGS = {
    "force of infection": {
        "infection[p in node]": "S[p] -> E[p] @ beta * S[p] * "
        "(I[p] + sum(M[p, q] * I[q] for q in node)) / N[p]",
    },
    "movement": {
        "infection[p in node]": "S[p] -> E[p] @ beta * S[p] * I[p] / N[p]",
        "move[p in node, q in node]": "I[p] -> I[q] @ M[p, q] * I[p]",
    },
}


def check_herds(infected: Any, name: str) -> None:
    error = DEVIATIONS * np.sqrt(1 / len(infected) + 1 / 800)
    if (abs(infected.mean(axis=0) - MEANS) > 4.5 * error).any():
        raise AssertionError(f"{name} gives the means {infected.mean(axis=0)}")


def herds() -> None:
    folder = Path(os.environ["GILLESPIE_DASK_DATA"]) / "herds"
    model = gd.load(folder / "herds.yaml")
    ensemble = gd.Ensemble(model, times=DAYS, t_start=-1, replicates=400, seed=1)
    counts = ensemble.run().gillespie
    animals = sum(counts[name].sum("herd") for name in "SIR")
    infected = counts["I"].sum("herd").to_numpy()
    check_herds(infected, "gillespie_dask")
    if (animals != ANIMALS).any():
        raise AssertionError("the animals do not add up")
    print(
        f"herds: means {infected.mean(axis=0).round()}, deviations {infected.std(axis=0).round()}"
    )
    few = gd.Ensemble(model, times=DAYS, t_start=-1, replicates=10, seed=1)
    own = min(timed(lambda: few.run(workers=1))[0] for _ in range(4)) / 10
    print(f"herds: {1e3 * own:.1f} ms a replicate, by the method {few.method!r}")
    if has_package("SimInf"):
        rows = np.array(numbers_from(SIMINF, folder, 40))
        check_herds(rows[:, 1:], "SimInf")
        peer = rows[:, 0].reshape(4, 10).mean(axis=1).min()
        print(f"herds: SimInf takes {1e3 * peer:.1f} ms, which is {peer / own:.2f} times as long")


def random_graph(nodes: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For each node, ten neighbours anywhere, and whether it is among the fifth that is seeded."""
    seeded = random.random(nodes) < 0.2
    offsets = np.sort(random.integers(1, nodes - 9, (nodes, 10))) + np.arange(10)
    return (np.arange(nodes)[:, None] + offsets) % nodes, seeded


def grid_graph(nodes: int, _: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The eight nearest on a grid that wraps round, with a square of 200 or so nodes seeded."""
    width, places = math.isqrt(nodes), np.arange(nodes)
    offsets = [down * width + right for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
    return (places[:, None] + offsets) % nodes, (places // width < 14) & (places % width < 14)


GRAPHS = {"random": random_graph, "grid": grid_graph}
HORIZONS = {"random": 20, "grid": 100}  # on the grid, the wave takes longer to make as many events


def write_network(folder: Path, nodes: int, coupling: str, graph: str = "random") -> None:
    """Each node has about 500 people, of whom five are infectious if it is seeded."""
    random = np.random.default_rng(1)
    people = random.integers(200, 800, nodes)
    neighbours, seeded = GRAPHS[graph](nodes, random)
    table = {"node": np.arange(nodes), "N": people, "I": 5 * seeded}
    pd.DataFrame(table).to_csv(folder / "nodes.csv", index=False)
    edges = {"from": np.arange(nodes).repeat(neighbours.shape[1]), "to": neighbours.ravel()}
    edges["weight"] = random.uniform(0, 0.02, neighbours.size).round(6)
    pd.DataFrame(edges).to_csv(folder / "edges.csv", index=False)
    nodes_table = {"table": "nodes.csv"}
    model = {
        "axes": {"node": nodes_table},
        "species": {
            "S[node]": "N[node] - I[node]",
            "E[node]": 0,
            "I[node]": nodes_table,
            "R[node]": 0,
        },
        "parameters": {
            "beta": 0.5,
            "N[node]": nodes_table,
            "M[node, node]": {"table": "edges.csv", "from": "from", "to": "to", "value": "weight"},
        },
        "definitions": {"infected": "sum(I)"},
        "reactions": COUPLINGS[coupling]
        | {
            "onset[node]": "E[node] -> I[node] @ E[node] / 3",
            "recovery[node]": "I[node] -> R[node] @ I[node] / 4",
        },
        "record": ["infected"],
    }
    (folder / "model.json").write_text(json.dumps(model), encoding="utf-8")


def measure_network(folder: str, horizon: str) -> None:
    """In a process of its own, so that its memory can be told."""
    start = time.perf_counter()
    model = gd.load(Path(folder) / "model.json")
    gd.Ensemble(model, times=[0], replicates=1, seed=1).run(workers=1)
    build = time.perf_counter() - start
    replicates = max(1, 20_000 // len(model.axes["node"]))
    ensemble = gd.Ensemble(model, times=[float(horizon)], replicates=replicates, seed=1)
    seconds, results = timed(lambda: ensemble.run(workers=1))
    events = int(results.event_count.sum())
    peak = Path("/proc/self/status").read_text(encoding="utf-8").partition("VmHWM:")[2].split()[0]
    print(json.dumps([build, 1e9 * seconds / events, events // replicates, int(peak) / 2**10]))


def mean_field(nodes: int = 10_000) -> None:
    for coupling in COUPLINGS:
        with tempfile.TemporaryDirectory() as folder:
            write_network(Path(folder), nodes, coupling)
            model = gd.load(Path(folder) / "model.json")
        seconds = timed(lambda model=model: gd.mean_field(model, times=range(0, 101, 10)))[0]
        print(f"mean field of {nodes:,} nodes, {coupling}: {seconds:.1f} s")


def edges(sizes: tuple[int, ...] = (1000, 10_000, 100_000)) -> None:
    print("| graph | coupling | nodes | build, s | ns per event | events | all, s | MB |")
    print("|---" * 8 + "|")
    for coupling in COUPLINGS:
        edges_row("random", coupling, 100)  # it fills the cache of kernels
        for graph, nodes in itertools.product(GRAPHS, sizes):
            print(f"| {graph} | {coupling} | {edges_row(graph, coupling, nodes)} |", flush=True)


def edges_row(graph: str, coupling: str, nodes: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_network(Path(folder), nodes, coupling, graph)
        command = [sys.executable, "-m", __spec__.name, "measure", folder, str(HORIZONS[graph])]
        start = time.perf_counter()
        build, cost, events, peak = json.loads(subprocess.check_output(command))
        whole = time.perf_counter() - start
    return f"{nodes:,} | {build:.2f} | {cost:.0f} | {events:,} | {whole:.1f} | {peak:.0f}"


def local_change(kind: str, size: int) -> tuple[gd.Model, dict[str, Any]]:
    rate = {"a rate reads sum(A)": "k[p] * A[p] * size / (1 + sum(A))"}.get(kind, "k[p] * A[p]")
    rate += " * (1 + (time > day[p]))" * (kind == "a switch time for each patch")
    steps = {"steps": {0: 1, "day[patch]": 2}} if kind == "a step for each patch" else 1
    count = size * (kind == "a separate event for each patch")
    model = gd.Model(
        axes={"patch": size},
        species={"A[patch]": 10, "B[patch]": 10},
        parameters={
            "size": 10 * size,
            "day[patch]": f"(patch + 1) * {10 / size}",
            "k[patch]": steps,
        },
        definitions={"total": "sum(A)"},
        reactions={
            "on[p in patch]": f"A[p] -> B[p] @ {rate}",
            "off[patch]": "B[patch] -> A[patch] @ B[patch]",
        },
        invariants=["sum(A) + sum(B) == 2 * size"] * (kind == "an invariant"),
        events={f"e{n}": {"at": 10 * n / size, "set": {f"A[{n}]": 20}} for n in range(count)},
    )
    options = {"a stop": {"stop_when": "sum(A) == 0"}, "a peak": {"peaks": ["total"]}}
    return model, options.get(kind, {})


def local() -> None:
    print("| ns per event, with | 500 patches | 5,000 | 50,000 |\n" + "|---" * 4 + "|")
    for kind in (
        "nothing", "a rate reads sum(A)", "a stop", "a peak", "an invariant",
        "a step for each patch", "a switch time for each patch", "a separate event for each patch",
    ):  # fmt: skip
        costs = []
        for size in (500, 5000, 50_000)[: 2 if "separate" in kind else 3]:
            model, options = local_change(kind, size)
            options |= {"replicates": max(1, 20_000 // size), "record": ["total"], "seed": 1}
            ensemble = gd.Ensemble(model, times=[10], **options)
            runs = [timed(lambda: ensemble.run(workers=1)) for _ in range(2)]  # noqa: B023
            costs.append(f"{1e9 * runs[1][0] / int(runs[1][1].event_count.sum()):.0f}")
        print(f"| {kind} | {' | '.join(costs)} |", flush=True)


def hub_model(shape: str, nodes: int) -> gd.Model:
    """Return an SIR with 100 people in each node. Every shape has about as many events."""
    leaves = np.arange(1, nodes)
    neighbours = leaves - 1 if shape == "chain" else np.zeros_like(leaves)
    if shape == "ten stars":
        leaves = np.arange(10, nodes)
        neighbours = leaves % 10
    one_way = sparse.coo_array((np.full(len(leaves), 0.05), (leaves, neighbours)), (nodes, nodes))
    from_outside = {
        "a shared weighted sum": f"sum(w[q] * I[q] for q in node) / {nodes}",
        "a pool that turns over quickly": "W / 20",
    }.get(shape, "sum(M[p, q] * I[q] for q in node)")
    reactions = {
        "infection[p in node]": f"S[p] -> I[p] @ 0.5 * S[p] * (I[p] + {from_outside}) / 100",
        "recovery[node]": "I[node] -> 0 @ I[node] / 4",
    }
    if "pool" in shape:
        reactions["shed[node]"] = "0 -> W @ I[node] / 10"
        reactions["fade"] = f"W -> 0 @ W * {nodes / 10}"
    return gd.Model(
        axes={"node": nodes},
        species={"S[node]": 95, "I[node]": 5, "W": 0},
        parameters={"M[node, node]": one_way + one_way.T, "w[node]": "0.1 + node % 7 / 100"},
        reactions=reactions,
    )


def hubs() -> None:
    print("| ns per event (millions of events) | 1,000 nodes | 10,000 | 30,000 |")
    print("|---" * 4 + "|")
    shapes = "chain", "star", "ten stars", "a shared weighted sum", "a pool that turns over quickly"
    for shape in shapes:
        cells = []
        for nodes in (1000, 10_000, 30_000):
            model = hub_model(shape, nodes)
            gd.Ensemble(model, times=[0], replicates=1).run(workers=1)  # it loads the kernels
            ensemble = gd.Ensemble(model, times=[10], replicates=1, seed=1, record=[])
            seconds, results = timed(lambda: ensemble.run(workers=1))  # noqa: B023
            events = int(results.event_count.sum())
            cells.append(f"{1e9 * seconds / events:.0f} ({events / 1e6:.2f})")
        print(f"| {shape} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        measure_network(*sys.argv[2:])
    else:
        parts = {part.__name__: part for part in (herds, edges, local, hubs, mean_field)}
        for part in sys.argv[1:] or parts:
            parts[part]()
