"""Finds the paths for which binomial steps are too long.

Nobody moves twice in a step, so a stage that is much shorter than a step lasts several times too
long. The engines tally who leaves each species, and this module judges those tallies. It also
reports the cycles that `fast_cycles.py` finds, under the name `time` in place of a species.
"""

import functools

import numpy as np

from gillespie_dask.expressions.trees import TIME
from gillespie_dask.problem.prepare.flows import declared_name, drives_a_rate
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.results.fast_cycles import angles_per_step
from gillespie_dask.problem.results.outputs import Output, Results
from gillespie_dask.problem.rules import DEPARTURE_TALLIES, LEFT, LEFT_IN_HASTE, SUM_OF_EXPOSURES
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.typedefs import Floats, Ints

EXPOSURE, SPECIES = "long_step", "long_step_species"
STEP_OUTPUTS = {
    EXPOSURE: Output(
        np.float64, (), "hazard * dt of a species that the step is too long for, or 0"
    ),
    SPECIES: Output(np.int64, (), "the place of that species in the attribute 'species', or -1"),
}

# A fast species that is no factor of another rate does harm only if it is in real use. That takes
# so many who leave in haste, who are also either this share of all who leave any species, or so
# many for each step of the run.
_FEWEST_IN_HASTE = 5
_LEAST_SHARE = 0.01
_LEAST_PER_STEP = 0.1
_MOST_EXPOSURE = 1e9  # so that a sum over all paths fits an integer


def empty_step_outputs(spec: Spec, rows: int) -> Results:
    """Return room for the findings, of which there are none unless the method gives a verdict."""
    outputs = STEP_OUTPUTS if spec.options.has_refined_steps else {}
    return {name: np.empty(rows, output.dtype) for name, output in outputs.items()}


def tally_bytes(problem: Problem) -> int:
    """Return the memory that the tallies of one path take."""
    return 8 * DEPARTURE_TALLIES * problem.species.count if problem.options.has_refined_steps else 0


def with_tallies(bank: Bank) -> Bank:
    """Return the same bank, with room in which the engine tallies departures."""
    return bank._replace(departures=np.zeros((*bank.states.counts.shape, DEPARTURE_TALLIES)))


def judge_steps(spec: Spec, problem: Problem, bank: Bank, out: Results) -> None:
    """Write the findings for each row of `out`, which has one path of the bank or one filter."""
    out[EXPOSURE][:] = 0.0
    out[SPECIES][:] = -1
    if not len(out[EXPOSURE]):
        return
    if bank.departures is not None and bank.departures[..., LEFT_IN_HASTE].any():
        _judge_departures(spec, problem, bank.departures, out)

    dt = spec.options.accuracy.given["dt"]
    one_path_each = slice(None, None, len(bank.states.clock) // len(out[EXPOSURE]))
    angles = angles_per_step(problem, bank, one_path_each, dt, spec.t_start)
    if (is_missed := angles > 0).any():
        out[EXPOSURE][is_missed] = np.minimum(angles[is_missed], _MOST_EXPOSURE)
        out[SPECIES][is_missed] = declared_species(spec).index(TIME.name)


def _judge_departures(spec: Spec, problem: Problem, departures: Floats, out: Results) -> None:
    """A filter's row has the mean of its particles."""
    tallies = departures.reshape(len(out[EXPOSURE]), -1, *departures.shape[1:]).mean(axis=1)
    left, hasty = tallies[..., LEFT], tallies[..., LEFT_IN_HASTE]
    steps = (spec.times[-1] - spec.t_start) / (spec.options.accuracy.dt or 1.0)
    enough = np.minimum(_LEAST_SHARE * left.sum(axis=1, keepdims=True), _LEAST_PER_STEP * steps)
    is_in_use = hasty >= np.maximum(enough, _FEWEST_IN_HASTE)
    is_fast = 2 * hasty > left
    places = _declared_places(problem)
    for place in np.unique(places[(is_fast & ~is_in_use).any(axis=0)]).tolist():
        is_in_use[:, places == place] |= _drives_a_rate(spec, place)

    exposures = np.zeros(left.shape)
    np.divide(tallies[..., SUM_OF_EXPOSURES], hasty, out=exposures, where=is_fast & is_in_use)
    # The engines add in different orders, so the last digits are rounded off.
    exposures = np.minimum(exposures, _MOST_EXPOSURE).astype(np.float32)
    out[EXPOSURE][:] = exposures.max(axis=1)
    out[SPECIES][:] = np.where(out[EXPOSURE] > 0, places[exposures.argmax(axis=1)], -1)


def declared_species(spec: Spec) -> list[str]:
    """Return the names that the output SPECIES counts through. The last stands for a cycle."""
    return [*spec.model.network.families.declared("species"), TIME.name]


def _drives_a_rate(spec: Spec, place: int) -> bool:
    network, names = spec.model.network, declared_species(spec)
    work = functools.partial(drives_a_rate, network, names[place])
    return network.remembered("drives a rate", place, work, most=len(names))


def _declared_places(problem: Problem) -> Ints:
    network = problem.network
    declared = {name: place for place, name in enumerate(network.families.declared("species"))}
    places = np.zeros(problem.species.count, np.int64)
    for name, numbers in problem.species.items():
        places[numbers] = declared.get(declared_name(network, name), 0)
    return places
