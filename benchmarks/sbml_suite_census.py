"""The semantic cases of the SBML Test Suite, in the large-number limit.

    python benchmarks/sbml_suite_census.py FOLDER [--only CASE ...] [--at-least N]

FOLDER is `cases/semantic` of sbmlteam/sbml-test-suite. A case agrees if every variable of its
results has an ensemble mean within tolerance at every time. One that does not is run again with
more molecules, and differs if it still does not. The census fails if any case differs, crashes,
hangs or cannot be compared, or if too few agree.

At any scale a count may cross a threshold several times where the differential equation crosses it
once, and each crossing sets off a delayed event. So with those, only the paths in which they fired
least often are compared. If those disagree and fired unequally often, more paths are run.
"""

import re
import sys
from pathlib import Path
from typing import Any

import libsbml
import numpy as np
import pandas as pd
from census import Finding, command_line, failure, method_for, take_census

import gillespie_dask as gd

AT_LEAST = 1250
PEAKS = (1e4, 1e6, 1e7)  # molecules of the most abundant species, at each attempt
REPLICATES = 8
CANDIDATES = (64, 2048)  # paths to choose from at each attempt, if the model has delayed events
STANDARD_ERRORS = 6
RELATIVE = 0.005  # of a variable's largest value, for the bias of finite numbers
MAX_EVENTS = 3 * 10**8


def find(folder: Path) -> dict[str, Path]:
    """Each case in the latest level and version that it has."""
    return {path.parent.name: path for path in sorted(folder.glob("*/*-sbml-l[23]v?.xml"))}


def read_case(path: Path) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """The expected results by time, and the settings."""
    case = path.parent / path.parent.name
    lines = Path(f"{case}-settings.txt").read_text(encoding="utf-8").splitlines()
    pairs = (line.split(":", 1) for line in lines if ":" in line)
    settings = {key: re.findall(r"[^\s,]+", value) for key, value in pairs}
    # The columns are the time and then the variables, of which one may also be called time.
    table = pd.read_csv(f"{case}-results.csv", header=None, skiprows=1, skipinitialspace=True)
    return table.astype(float).set_index(0).set_axis(settings["variables"], axis=1), settings


def compartments(path: Path) -> dict[str, tuple[str, float]]:
    """The id and the size of each species' compartment."""
    document = libsbml.readSBMLFromFile(str(path))
    if document.getPlugin("comp") is not None:
        options = libsbml.ConversionProperties()
        options.addOption("flatten comp", True)
        document.convert(options)
    model = document.getModel()
    return {
        species.getId(): (name := species.getCompartment(), model.getCompartment(name).getSize())
        for species in model.getListOfSpecies()
    }


def formulas(model: gd.Model, settings: dict[str, list[str]], homes: dict[str, Any]) -> Any:
    """Each variable in the file's units, as a formula of the imported model."""
    known = {*model.species, *model.variables, *model.parameters, *model.definitions}
    rates = {
        name: text.split(" @ ")[1] for name, text in model.to_dict().get("reactions", {}).items()
    }
    found = {}
    for variable in settings["variables"]:
        name = "time_2" if variable == "time" else variable
        if name in rates:
            found[variable] = f"({rates[name]}) / molecules_per_unit"
        elif name in known:
            found[variable] = f"`{name}`"
            if variable in homes:
                found[variable] += " / molecules_per_unit"
            if variable in settings["concentration"] and homes.get(variable, [""])[0] in known:
                found[variable] += f" / `{homes[variable][0]}`"
    return found


def simulate(
    model: gd.Model, variables: dict[str, str], times: Any, candidates: int
) -> tuple[Any, bool]:
    """Values over (replicate, time, variable), and if delayed events fired unequally often."""
    data = model.to_dict()
    outputs = {f"output {name}": formula for name, formula in variables.items()}
    data["definitions"] = data.get("definitions", {}) | outputs
    delayed = [name for name, event in data.get("events", {}).items() if event.get("after")]
    replicates = candidates if delayed else REPLICATES
    ensemble = gd.Ensemble(
        gd.Model(**data),
        times=times,
        replicates=replicates if model.reactions else 2,
        seed=1,
        record=[*outputs, *delayed],
        max_interval_events=MAX_EVENTS // len(times),
        method=method_for(model),
    )
    results = ensemble.run(workers=1, progress=False)
    if not delayed:
        return results.derived.to_numpy(), False
    firings = results.firings.sum(["time", "reaction"]).to_numpy()
    chosen = firings.argsort(kind="stable")[:REPLICATES]
    return results.derived.to_numpy()[chosen], bool(np.ptp(firings[chosen]))


def disagreement(values: Any, expected: pd.DataFrame, settings: dict[str, list[str]]) -> str:
    """The worst point that is out of tolerance, or nothing."""
    wanted = expected.to_numpy()
    absolute, relative = (float(settings[key][0]) for key in ("absolute", "relative"))
    with np.errstate(all="ignore"):
        mean = values.mean(axis=0)
        noise = values.std(axis=0, ddof=1) / np.sqrt(len(values))
        largest = np.where(np.isfinite(wanted), np.abs(wanted), 0).max(axis=0)
        # What no reaction moves is held to the suite's own tolerance.
        bias = RELATIVE * largest * (noise > 0).any(axis=0)
        allowed = absolute + relative * np.abs(wanted) + STANDARD_ERRORS * noise + bias
        excess = np.nan_to_num(np.abs(mean - wanted) / allowed, nan=np.inf)
    excess[(mean == wanted) | (np.isnan(mean) & np.isnan(wanted))] = 0
    if excess.max() <= 1:
        return ""
    row, column = np.unravel_index(excess.argmax(), excess.shape)
    return (
        f"{expected.columns[column]} at {expected.index[row]:g} is {mean[row, column]:.6g}, "
        f"not {wanted[row, column]:.6g}; {(excess > 1).sum()} of {excess.size} points differ"
    )


def examine(path: Path) -> Finding:
    try:
        gd.load(path, molecules_per_unit=1, round_to_zero=True)
    except gd.Error as error:
        return failure("refused", error)
    expected, settings = read_case(path)
    homes = compartments(path)
    amounts = [
        expected[name].abs().max() * (homes[name][1] if name in settings["concentration"] else 1)
        for name in expected
        if name in homes
    ]
    largest = max((amount for amount in amounts if 0 < amount < np.inf), default=1)
    for peak in PEAKS:
        scale = 10 ** np.ceil(np.log10(peak / largest))
        try:
            model = gd.load(path, molecules_per_unit=scale, round_to_zero=True)
            variables = formulas(model, settings, homes)
            if missing := [name for name in settings["variables"] if name not in variables]:
                return Finding("not compared", "a variable that is not imported", missing[0])
            times = expected.index.to_numpy(float)
            for candidates in CANDIDATES:
                values, is_unequal = simulate(model, variables, times, candidates)
                if not (wrong := disagreement(values, expected[list(variables)], settings)):
                    return Finding("agrees")
                if not is_unequal:
                    break
        except gd.Error as error:
            return failure("stops in the run", error)
        if is_unequal:  # more molecules would cross a threshold no less often
            break
    return Finding("differs", "", wrong)


if __name__ == "__main__":
    args = command_line(__doc__, AT_LEAST).parse_args()
    sys.exit(take_census(args, find(args.folder), examine, "agrees"))
