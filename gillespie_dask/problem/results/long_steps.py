"""Finds the paths for which binomial steps are too long.

Nobody moves twice in a step, so a stage that is much shorter than a step lasts several times too
long. The engines add up the *departures* from each species, and this module judges those sums.

A step also takes each rate at its start. If `sin`, `cos` or `%` of the time comes round in two
steps or fewer, the steps meet only one or two parts of the cycle, and a rate can be wrong by any
factor. Such a cycle is reported under the name `time` in place of a species.
"""

import functools
import math

import numpy as np

from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import TIME, Call, Expr, names_in, nodes
from gillespie_dask.model.network.network import reachable, readers
from gillespie_dask.problem.prepare.flows import declared_name, drives_a_rate
from gillespie_dask.problem.prepare.problem import Problem
from gillespie_dask.problem.results.outputs import Output, Results
from gillespie_dask.problem.rules import DEPARTURE_SUMS, LEFT, LEFT_IN_HASTE, SUM_OF_EXPOSURES
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.state.states import Bank
from gillespie_dask.problem.state.values import values_in
from gillespie_dask.typedefs import Floats, Ints

EXPOSURE = "long_step"
SPECIES = "long_step_species"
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

_CYCLES = ("sin", "cos", "mod")
_HALF_A_TURN = math.pi * (1 - 1e-6)  # but for rounding


def empty_step_outputs(spec: Spec, rows: int) -> Results:
    """Return room for the findings, of which there are none unless the method gives a verdict."""
    outputs = STEP_OUTPUTS if spec.options.has_refined_steps else {}
    return {name: np.empty(rows, output.dtype) for name, output in outputs.items()}


def departure_bytes(problem: Problem) -> int:
    """Return the memory that the sums of one path's departures take."""
    return 8 * DEPARTURE_SUMS * problem.species.count if problem.options.has_refined_steps else 0


def with_departure_sums(bank: Bank) -> Bank:
    """Return the same bank, with room in which the engine adds up departures."""
    return bank._replace(departures=np.zeros((*bank.states.counts.shape, DEPARTURE_SUMS)))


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
    """Write the findings on departures. A filter is judged by its particles' mean."""
    sums = departures.reshape(len(out[EXPOSURE]), -1, *departures.shape[1:]).mean(axis=1)
    left = sums[..., LEFT]
    hasty = sums[..., LEFT_IN_HASTE]
    steps = (spec.times[-1] - spec.t_start) / (spec.options.accuracy.dt or 1.0)
    enough = np.minimum(_LEAST_SHARE * left.sum(axis=1, keepdims=True), _LEAST_PER_STEP * steps)
    is_in_use = hasty >= np.maximum(enough, _FEWEST_IN_HASTE)
    is_fast = 2 * hasty > left
    places = _declared_places(problem)
    for place in np.unique(places[(is_fast & ~is_in_use).any(axis=0)]).tolist():
        is_in_use[:, places == place] |= _drives_a_rate(spec, place)

    exposures = np.zeros(left.shape)
    np.divide(sums[..., SUM_OF_EXPOSURES], hasty, out=exposures, where=is_fast & is_in_use)
    # The engines add in different orders, so the last digits are rounded off.
    exposures = np.minimum(exposures, _MOST_EXPOSURE).astype(np.float32)
    out[EXPOSURE][:] = exposures.max(axis=1)
    out[SPECIES][:] = np.where(out[EXPOSURE] > 0, places[exposures.argmax(axis=1)], -1)


def declared_species(spec: Spec) -> list[str]:
    """Return the names that the output SPECIES counts through. The last stands for a cycle."""
    return [*spec.model.network.families.declared("species"), TIME.name]


def _drives_a_rate(spec: Spec, place: int) -> bool:
    network = spec.model.network
    names = declared_species(spec)
    work = functools.partial(drives_a_rate, network, names[place])
    return network.remembered("drives a rate", place, work, most=len(names))


def _declared_places(problem: Problem) -> Ints:
    """Return the place of each flat species among the declared species."""
    network = problem.network
    declared = {name: place for place, name in enumerate(network.families.declared("species"))}
    places = np.zeros(problem.species.count, np.int64)
    for name, numbers in problem.species.items():
        places[numbers] = declared.get(declared_name(network, name), 0)
    return places


def angles_per_step(problem: Problem, bank: Bank, rows: slice, dt: float, start: float) -> Floats:
    """Return the radians by which each row's fastest cycle turns in a step, or 0 if it is slow."""
    fastest = np.zeros(len(bank.states.clock[rows]))
    cycles = _cycles_in_rates(problem) if problem.thinned else []
    if not cycles:
        return fastest
    moments = [values_in(problem, bank, rows, cycles, start + steps * dt) for steps in range(3)]
    with np.errstate(all="ignore"):
        for cycle in cycles:
            first, second, third = (evaluate(cycle.args[0], values) for values in moments)
            # An argument such as `time % 365` may wrap round in one of the two steps.
            angles = np.minimum(np.abs(second - first), np.abs(third - second))
            if cycle.op == "mod":
                angles = angles * math.tau / np.abs(evaluate(cycle.args[1], moments[0]))
            fastest = np.fmax(fastest, np.atleast_2d(angles).max(axis=0))
    return np.where(fastest >= _HALF_A_TURN, fastest, 0.0)


def _cycles_in_rates(problem: Problem) -> list[Call]:
    """Return each `sin`, `cos` or `%` of the time that a rate reads.

    Conditions on time cut steps, and have been taken out of the problem's formulas.
    """
    definitions = problem.definitions
    rates = [
        channel.propensity for channel in problem.channels if isinstance(channel.propensity, Expr)
    ]
    read = reachable({name for rate in rates for name in names_in(rate)}, definitions)
    formulas = rates + [formula for name, formula in definitions.items() if name in read]
    moving = readers([TIME.name], definitions)
    return [
        node
        for formula in formulas
        for node in nodes(formula)
        if isinstance(node, Call) and node.op in _CYCLES
        if not moving.isdisjoint(names_in(node.args[0]))
    ]
