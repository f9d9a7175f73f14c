"""Whether the mean field of each BioModels file is COPASI's solution of its equations.

    python benchmarks/biomodels_copasi.py FOLDER [--smallest N] [--limit SECONDS]

FOLDER is as for biomodels_census.py, and COPASI comes with copasi-basico. Each file is loaded with
its largest species scaled to 10^12 molecules, so that rounding hardly matters, and is solved with
the default tolerances. COPASI reads the file by itself. Files are taken from the smallest up.
The species that reactions or events change are compared, and all that rate rules move.
"""

import signal
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import basico
import libsbml
import numpy as np
import pandas as pd
from biomodels_census import find, largest_amount
from census import Finding, command_line, failure, take_census

import gillespie_dask as gd

LARGEST = 1e12
TIMES = np.linspace(0, 10 * np.pi**2, 21)  # clear of the round times at which events fire
TOLERANCE = 1e-3  # of each one's own peak
ROUNDING = 10  # molecules, which are allowed on top of that in a count
# The numbers of the files that differ for each cause.
_KNOWN_CAUSES = {
    "the file's equations make amounts negative, which the import prevents": (143,),
    "an event waits for a whole molecule, and COPASI's for any amount above 0": (285,),
    "in A (A - 1) the import takes away one molecule, and COPASI one unit": (
        105, 286, 293, 344, 478, 504, 560, 634,
    ),
    "even this scale rounds a small amount, or leaves none of it": (429, 666, 667, 930),
    "COPASI steps over the later infusions": (879,),
    "bngsim agrees with the mean field, and not with COPASI": (183, 437, 966),
}  # fmt: skip
KNOWN = {f"BIOMD{number:010}": cause for cause, files in _KNOWN_CAUSES.items() for number in files}


class Ids(NamedTuple):
    """Some of the ids in a file."""

    species: list[str]
    moved: list[str]  # by rate rules


def ids_in(path: Path) -> Ids:
    document = libsbml.readSBMLFromFile(str(path))
    model = document.getModel()
    return Ids(
        [species.getId() for species in model.getListOfSpecies()],
        [rule.getVariable() for rule in model.getListOfRules() if rule.isRate()],
    )


def copasi(path: Path, scale: float, rtol: float) -> pd.DataFrame | None:
    """Values by SBML id, with the species in molecules at this scale."""
    model = basico.load_model(str(path))
    try:
        table = basico.run_time_course(
            duration=TIMES[-1],
            intervals=len(TIMES) - 1,
            automatic=False,
            output_event=False,
            method="deterministic",
            r_tol=rtol,
            a_tol=1e-6 * rtol,
            use_numbers=True,
            use_sbml_id=True,
        )
        factor = model.getModel().getQuantity2NumberFactor()
    finally:
        basico.remove_datamodel(model)
    if len(table) != len(TIMES):
        return None
    factors = np.where(table.columns.isin(ids_in(path).species), scale / factor, 1)
    return table.reset_index(drop=True) * factors


def gaps(values: pd.DataFrame, peer: pd.DataFrame, model: gd.Model) -> pd.Series:
    """The largest in each column, as a share of its peak."""
    peer = peer[values.columns]
    largest = (values - peer).abs().mask(values.isna() & peer.isna(), 0).fillna(np.inf).max()
    rounding = ROUNDING * values.columns.isin(model.species)
    return (largest / (peer.abs().max().fillna(0) + rounding / TOLERANCE)).mask(largest == 0, 0)


def mean_field(model: gd.Model, names: list[str], limit: float) -> pd.DataFrame:
    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, limit)
    try:
        ds = gd.mean_field(model, times=TIMES, record=names, workers=1, progress=False)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return pd.DataFrame({name: ds.gillespie[name].to_numpy() for name in names})


def examine(path: Path, limit: float) -> Finding:
    scale = LARGEST / largest_amount(path)
    try:
        model = gd.load(path, molecules_per_unit=scale, round_to_zero=True)
    except gd.Error:
        return Finding("refused at import")
    counted = model.species if model.reactions or model.events else ()
    moved = [name for name in ids_in(path).moved if name in (*model.variables, *model.definitions)]
    if not (counted or moved):
        return Finding("has nothing that changes")
    try:
        ours = mean_field(model, [*counted, *moved], limit)
    except gd.Error as error:
        return failure("not solved", error)
    except TimeoutError:
        return Finding("not solved", "past the limit on time")
    if (peer := copasi(path, scale, 1e-9)) is None:
        return Finding("COPASI gives no solution")
    ours = ours[ours.columns.intersection(peer.columns)]
    if ours.columns.empty:
        return Finding("not compared", "nothing has the same name")
    shares = gaps(ours, peer, model)
    detail = f"{shares.idxmax()} is off by {shares.max():.1e} of its peak"
    if shares.max() <= TOLERANCE:
        return Finding("agrees", "with rate rules" if moved else "", detail)
    finer = copasi(path, scale, 1e-11)
    if finer is not None and gaps(ours, finer, model).max() <= TOLERANCE:
        return Finding("agrees", "once COPASI's tolerance is finer", detail)
    if finer is not None and gaps(peer[ours.columns], finer, model).max() > TOLERANCE:
        return Finding("undecided", "COPASI's two tolerances disagree", detail)
    cause = KNOWN.get(path.parent.name)
    return Finding("differs for a known cause" if cause else "differs", cause or "", detail)


if __name__ == "__main__":
    parser = command_line(__doc__, at_least=1)
    parser.add_argument("--smallest", type=int, help="take only so many files")
    parser.add_argument("--limit", type=float, default=60, help="CPU seconds for one mean field")
    args = parser.parse_args()
    files = sorted(find(args.folder).items(), key=lambda item: item[1].stat().st_size)
    examining = partial(examine, limit=args.limit)
    sys.exit(take_census(args, dict(files[: args.smallest]), examining, "agrees"))
