"""The doubt about results whose binomial steps are too long; see `problem/results/long_steps.py`.

An *exposure* is a hazard times the length of a step. The doubt goes by counts of paths, which
add up, so neither shards nor a summary can change it.
"""

import json
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gillespie_dask.expressions.trees import TIME
from gillespie_dask.problem.results.long_steps import (
    EXPOSURE,
    SPECIES,
    STEP_OUTPUTS,
    declared_species,
)
from gillespie_dask.problem.results.outputs import Results
from gillespie_dask.problem.rules import HASTY_EXPOSURE
from gillespie_dask.problem.spec import Spec
from gillespie_dask.typedefs import REPLICATE, Ints

if TYPE_CHECKING:
    import xarray as xr

# a summary's variable, and its own dim
TALLY = "long_steps"
TALLY_DIM = "long_step_tally"
DOUBTED_SHARE = 0.1  # of the paths at one sweep point
_GOOD_EXPOSURE = 0.25


class _Counts(NamedTuple):
    paths: Ints  # by sweep point
    too_long: Ints  # by sweep point: the paths whose step is too long
    by_species: Ints  # the same paths, by species
    tenths: Ints  # by species: the sum of their exposures, in tenths


def step_attributes(name: str, spec: Spec) -> dict[str, str]:
    """Return the attributes of one of STEP_OUTPUTS, or of a summary's TALLY."""
    if name == EXPOSURE:
        return {"long_name": STEP_OUTPUTS[name].meaning}
    meaning = "all paths; then by species, those whose step is too long, and 10 * their hazard * dt"
    return {
        "long_name": meaning if name == TALLY else STEP_OUTPUTS[name].meaning,
        "species": json.dumps(declared_species(spec)),
    }


def tally_width(spec: Spec) -> int:
    """Return the length of a summary's TALLY at one sweep point."""
    return 1 + 2 * len(declared_species(spec))


def tally_long_steps(spec: Spec, out: Results, points: int) -> Ints:
    """Return a summary's TALLY for some rows, along which the sweep point varies fastest."""
    width = tally_width(spec)
    tally = np.zeros((points, width), np.int64)
    tally[:, 0] = len(out[SPECIES]) // points
    rows = np.flatnonzero(out[SPECIES] >= 0)
    columns = 1 + out[SPECIES][rows]
    np.add.at(tally, (rows % points, columns), 1)
    np.add.at(tally, (rows % points, columns + width // 2), _in_tenths(out[EXPOSURE][rows]))
    return tally


def has_step_findings(results: "xr.Dataset") -> bool:
    """Tell whether the results come from a method whose steps are judged, and still show how."""
    needed = [TALLY] if TALLY in results.variables else [SPECIES, EXPOSURE]
    is_whole = all(name in results.variables for name in needed)
    return is_whole and "species" in results.variables[needed[0]].attrs and "dt" in results.attrs


def long_step_doubts(results: "xr.Dataset", row: str = REPLICATE) -> Iterator[str]:
    """Yield the doubt, if there is one. `row` is the dim of the paths at one sweep point."""
    if not has_step_findings(results):
        return
    is_summary = TALLY in results.variables
    names = json.loads(results.variables[TALLY if is_summary else SPECIES].attrs["species"])
    counts = _summary_counts(results) if is_summary else _path_counts(results, row, len(names))
    is_doubted = (counts.too_long > 0) & (counts.too_long >= DOUBTED_SHARE * counts.paths)
    if is_doubted.any():
        species = counts.by_species.argmax()
        exposure = counts.tenths[species] / counts.by_species[species] / 10
        where = ""
        if len(is_doubted) > 1:
            where = f" at {is_doubted.sum():,} of {len(is_doubted):,} sweep points"
        yield _doubt(names[species], exposure, results.attrs, where)


def doubts_of_one_path(spec: Spec, out: Results) -> Iterator[str]:
    """Yield the doubt about the first row of some arrays, if there is one."""
    if SPECIES in out and out[SPECIES][0] >= 0:
        name = declared_species(spec)[out[SPECIES][0]]
        yield _doubt(name, out[EXPOSURE][0], spec.options.accuracy.given, "")


def _doubt(species: str, exposure: float, attrs: Mapping[Any, Any], where: str) -> str:
    shorter = attrs["dt"] * _GOOD_EXPOSURE / max(exposure, HASTY_EXPOSURE)
    if species == TIME.name:
        cause = (
            f"a rate has a cycle of about {attrs['dt'] * math.tau / exposure:.2g} in time. Rates "
            f"are taken at a step's start, so most of that cycle is missed"
        )
    else:
        cause = (
            f"most who leave {species} do so at a hazard * dt of about {exposure:.2g}. Nobody "
            f"moves twice in a step, so they stay too long"
        )
    return (
        f"The step is too long{where}: {cause}, and results can be several times off. "
        f"Use a dt of {shorter:.2g} or less, or method='tau' or an exact method"
    )


def _summary_counts(summary: "xr.Dataset") -> _Counts:
    tally = summary[TALLY].transpose(..., TALLY_DIM).to_numpy()
    tally = tally.reshape(-1, tally.shape[-1])
    too_long, tenths = np.split(tally[:, 1:], 2, axis=1)
    return _Counts(tally[:, 0], too_long.sum(axis=1), too_long.sum(axis=0), tenths.sum(axis=0))


def _path_counts(results: "xr.Dataset", row: str, species_count: int) -> _Counts:
    """Count the paths whose step is too long. A path that is masked is NaN, and is left out."""

    def by_point(name: str) -> Any:
        variable = results.variables[name]
        if row not in variable.dims:
            return variable.to_numpy().reshape(-1, 1)
        values = np.moveaxis(variable.to_numpy(), variable.get_axis_num(row), -1)
        return values.reshape(-1, values.shape[-1] or 1)

    species = by_point(SPECIES)
    is_too_long = species >= 0
    places = species[is_too_long].astype(np.int64)
    tenths = np.zeros(species_count, np.int64)
    if len(places):
        np.add.at(tenths, places, _in_tenths(by_point(EXPOSURE)[is_too_long]))
    by_species = np.bincount(places, minlength=species_count)
    return _Counts((species >= -1).sum(axis=1), is_too_long.sum(axis=1), by_species, tenths)


def _in_tenths(exposures: Any) -> Ints:
    tenths: Ints = np.rint(10 * exposures).astype(np.int64)
    return tenths
