"""Every `.net` file below a folder: whether it loads and runs, and whether BioNetGen agrees.

    python benchmarks/net_census.py FOLDER [--run-network PROGRAM] [--only NAME ...] [--at-least N]

A file with a seed below half a molecule is refused by default. It is counted apart, and loaded with
`round_to_zero=True`, which is what run_network does. Each file then runs for up to 1,000 reactions.

With BioNetGen's run_network, files that it does not run are set aside. For the others, our initial
counts are compared with its own, and so is every propensity at the start and at the end of its run.
The census fails if a file does, for a cause other than `tfun` or `mratio`, or if too few run.
"""

import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from census import Finding, command_line, failure, take_census

import gillespie_dask as gd
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.model.network.start import start_order

AT_LEAST = 57
HORIZON = 10
MAX_EVENTS = 1_000
PRINTED_PRECISION = 1e-7  # run_network prints nine digits of a propensity


def run_network(program: str, path: Path) -> tuple[np.ndarray, np.ndarray] | None:
    """Rows of the time and the counts, and of the time and the propensities."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["-o", f"{folder}/run", "-p", "ssa", "-h", "1", "-M", str(MAX_EVENTS), "-f", "-k"]
        command = [program, *options, "-g", str(path), str(path), str(HORIZON), "1"]
        # It asks whether to extend the network whenever a new species appears.
        answers = b"continue\n" * MAX_EVENTS
        if subprocess.run(command, input=answers, capture_output=True, timeout=60).returncode:
            return None
        return np.loadtxt(f"{folder}/run.cdat", ndmin=2), np.loadtxt(f"{folder}/run.fdat", ndmin=2)


def propensities(model: gd.Model, time: float, counts: np.ndarray) -> list[float]:
    values = {"time": time, **model.parameters, **dict(zip(model.species, counts, strict=True))}
    values = {name: np.float64(value) for name, value in values.items()}
    definitions = model.network.definitions
    for name in start_order(definitions, {}):
        values[name] = evaluate(definitions[name], values)
    return [evaluate(reaction.propensity, values) for reaction in model.network.reactions.values()]


def with_seeds(text: str, counts: np.ndarray) -> str:
    def seeded(block: re.Match[str]) -> str:
        entries = re.findall(r"^\s*(\d+\s+\S+)", block[0], re.MULTILINE)
        return "".join(f"\n{entry} {n}" for entry, n in zip(entries, counts, strict=True)) + "\n"

    return re.sub(r"(?<=begin species).*?(?=end species)", seeded, text, flags=re.DOTALL)


def agrees(model: gd.Model, path: Path, program: str, seeds: np.ndarray) -> bool:
    # run_network evaluates functions before it rounds the seeds, so it is given them rounded.
    with tempfile.TemporaryDirectory() as folder:
        rounded = Path(folder, "rounded.net")
        rounded.write_text(with_seeds(path.read_text(encoding="utf-8"), seeds), encoding="utf-8")
        states, rates = run_network(program, rounded)
    return list(model.species.values()) == seeds.tolist() and all(
        np.allclose(propensities(model, state[0], state[1:]), theirs[1:], PRINTED_PRECISION, 0)
        for state, theirs in zip(states, rates, strict=True)
    )


def examine(path: Path, program: str | None = None) -> Finding:
    theirs = run_network(program, path) if program else None
    if program and theirs is None:
        return Finding("set aside", "run_network does not run it")
    try:
        try:
            model, keyword = gd.load(path), ""
        except gd.Error:
            model, keyword = gd.load(path, round_to_zero=True), "with round_to_zero"
        ensemble = gd.Ensemble(model, times=[HORIZON], replicates=1, seed=1, max_events=MAX_EVENTS)
        ensemble.run(workers=1, progress=False)
    except gd.Error as error:
        is_known = re.search("tfun|mratio", str(error).removeprefix(f"{path}: "))
        return failure("refused" if is_known else "fails", error)
    if theirs is not None and not agrees(model, path, program, seeds=theirs[0][0, 1:]):
        return Finding("differs", "from run_network, in its counts or propensities")
    return Finding("runs", keyword)


if __name__ == "__main__":
    parser = command_line(__doc__, AT_LEAST)
    parser.add_argument("--run-network", metavar="PROGRAM")
    args = parser.parse_args()
    files = {str(p.relative_to(args.folder)): p for p in sorted(args.folder.rglob("*.net"))}
    sys.exit(take_census(args, files, partial(examine, program=args.run_network), "runs"))
