"""How many BioModels files finish a short run, and why the others do not.

    python benchmarks/biomodels_census.py FOLDER [--only NAME ...] [--at-least N]

FOLDER holds a folder for each model, as `biomodels` of sys-bio/BiomodelsStore does. Each file is
loaded with its largest species scaled to 1,000 molecules and `round_to_zero=True`, and no other
keyword. If it loads so, but asks for a scale when given none, it must also load at the scale that
it suggests. The census fails if one does not, if any crashes or hangs, or if too few finish.
"""

import math
import re
import sys
from pathlib import Path

import libsbml
from census import Finding, command_line, failure, method_for, take_census

import gillespie_dask as gd

AT_LEAST = 860
LARGEST = 1000
MOST_SUGGESTED = 10**7  # molecules of one species
HORIZON = 100
MAX_EVENTS = 2000


def find(folder: Path) -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(folder.glob("*/*.xml"))}


def largest_amount(path: Path) -> float:
    """In the file's units, as libsbml finds it. It is 1 if every species starts empty."""
    document = libsbml.readSBMLFromFile(str(path))
    model = document.getModel()
    if model is None:
        return 1
    if model.getNumInitialAssignments():
        document.expandFunctionDefinitions()
        document.expandInitialAssignments()
    amounts = [
        species.getInitialAmount()
        if species.isSetInitialAmount()
        else species.getInitialConcentration()
        * model.getCompartment(species.getCompartment()).getSize()
        for species in model.getListOfSpecies()
        if model.getRule(species.getId()) is None
    ]
    return max((amount for amount in amounts if 0 < amount < math.inf), default=1)


def follow_advice(path: Path) -> Finding:
    """Load a file as a user would: with no keyword, and then with those that the error suggests."""
    try:
        gd.load(path)
        return Finding("finishes", "it needs no scale")
    except gd.Error as error:
        advice = re.search(r"[Tt]ry molecules_per_unit=([^,]+), (round_to_zero)?", str(error))
        if not advice:
            return Finding("fails", "no scale is suggested", str(error))
    try:
        model = gd.load(path, molecules_per_unit=float(advice[1]), round_to_zero=bool(advice[2]))
    except gd.Error as error:
        return Finding("fails", "the suggested scale is refused", str(error))
    if max(model.species.values(), default=0) > MOST_SUGGESTED:
        return Finding("fails", "the suggested scale gives too many molecules", advice[0])
    return Finding("finishes", "the suggested scale loads")


def examine(path: Path) -> Finding:
    try:
        model = gd.load(path, molecules_per_unit=LARGEST / largest_amount(path), round_to_zero=True)
    except gd.Error as error:
        return failure("refused", error)
    advised = follow_advice(path)
    if advised.outcome == "fails":
        return advised
    try:
        method = method_for(model)
        gd.Ensemble(
            model, times=[HORIZON], replicates=1, seed=1, max_events=MAX_EVENTS, method=method
        ).run(workers=1, progress=False)
    except gd.Error as error:
        return failure("stops in the run", error)
    return advised


if __name__ == "__main__":
    args = command_line(__doc__, AT_LEAST).parse_args()
    sys.exit(take_census(args, find(args.folder), examine, "finishes"))
