"""What the binomial method needs to know of a model's reactions and of its waits."""

from collections.abc import Mapping

import numpy as np

from gillespie_dask.distributions.samplers.cohorts import (
    ANY_OTHER,
    FIXED,
    KINDS,
)
from gillespie_dask.distributions.table import written_name
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import ONE, TIME, Call, Expr, Name, names_in
from gillespie_dask.model.network.network import Network, reachable
from gillespie_dask.problem.prepare.flows import Care, declared_name
from gillespie_dask.problem.prepare.problem import Problem, Value
from gillespie_dask.problem.rules import MOST_IN_STEPS
from gillespie_dask.typedefs import Ints

NOTHING = -1
_MOST_TABLES = 1024  # of waits; each takes up to 45 kB


def check_steppable(network: Network) -> None:
    """Refuse a network with a reaction that uses up more than one individual."""
    for name, reaction in network.reactions.items():
        if sum(_used_up(reaction.changes).values()) > 1:
            (first,) = network.written(name, np.zeros(1, np.int64))
            amounts = _used_up(first.changes).items()
            used = " and ".join(f"{amount} {species.name}" for species, amount in amounts)
            row = 0 if name in network.families.sizes else None
            raise InputError(
                f"method 'binomial' cannot step reaction {network.families.spell_one(name, row)}, "
                f"which uses up {used}: it moves individuals one by one out of a single species. "
                f"Use method='tau', which takes any reaction"
            )


def _used_up(changes: Mapping[Name, int]) -> dict[Name, int]:
    return {species: -change for species, change in changes.items() if change < 0}


def sources(problem: Problem) -> Ints:
    """Return the species that each channel uses up, or NOTHING."""
    source_by_cause = np.full(problem.channel_count, NOTHING)
    for channel in problem.channels:
        for species in _used_up(channel.changes):
            source_by_cause[channel.cause] = problem.species.of(species)
    return source_by_cause


def cares(problem: Problem) -> Ints:
    """Return the `Care` that each channel needs, which is 0 for a plain hazard."""
    care_by_cause = np.zeros(problem.channel_count, np.int64)
    for channel in problem.channels:
        care = problem.irregular.get(declared_name(problem.network, channel.name), Care(0))
        care_by_cause[channel.cause] = care if _used_up(channel.changes) else care & Care.CHECKED
    return care_by_cause


def draw_keys(problem: Problem) -> Ints:
    """Return the first key of each reaction's draws. Pruning does not change these keys."""
    keys = np.zeros(problem.first_event, np.int64)
    written = problem.network.numbering("reactions")
    for channel in problem.reactions:
        numbers = written[channel.name]
        keys[channel.cause] = 4 * (numbers if channel.rows is None else numbers[channel.rows])
    return keys


def most_firings(problem: Problem) -> int:
    """Return how often one reaction may fire in a step, so no change passes `MOST_IN_STEPS`."""
    amounts = (abs(change) for channel in problem.reactions for change in channel.changes.values())
    return MOST_IN_STEPS // max(amounts, default=1)


def law_kind(problem: Problem, wait: Value) -> int:
    """Return FIXED, the place in `KINDS` of the one draw that a wait is linear in, or ANY_OTHER.

    The first two let a whole cohort be shared out over the steps at once.
    """
    if not wait.draws:
        return FIXED
    draw = problem.draws[wait.draws[0]]
    name = written_name(draw.distribution)
    is_known = name in KINDS and draw.distribution != "normal"  # which can be negative
    is_plain = len(wait.draws) == 1 and draw.guard == ONE and is_known
    if is_plain and _is_linear(wait.formula, draw.target):
        return KINDS.index(name)
    return ANY_OTHER


def is_tabulated(problem: Problem, wait: Value) -> bool:
    """Return True if binomial steps share a wait out from a table of its law.

    A table costs as much as many draws, so the law must not be one that can change at every step.
    """
    if not problem.options.has_refined_steps or law_kind(problem, wait) == ANY_OTHER:
        return False
    network = problem.network
    formulas = [wait.formula, *(a for place in wait.draws for a in problem.draws[place].arguments)]
    read = reachable({name for expr in formulas for name in names_in(expr)}, problem.definitions)
    set_often = [
        assignment.target.name
        for assignment in network.assignments.values()
        if assignment.target and network.events[assignment.event.name].repeat
    ]
    is_steady = read.isdisjoint({TIME.name, *set_often}) and read.isdisjoint(network.species)
    return is_steady and problem.first_event - problem.channel_count <= _MOST_TABLES


def may_have_stages(problem: Problem, wait: Value) -> bool:
    """Return True if binomial steps keep a species' only stay in stages while its shape is whole.

    A register carries stays from one species to another, for which their ends must be known.
    """
    if not is_tabulated(problem, wait) or problem.network.has_registers:
        return False
    if not (wait.draws and isinstance(wait.formula, Name)):
        return False
    return problem.draws[wait.draws[0]].distribution in ("exponential", "gamma")


def _is_linear(formula: Expr, name: str) -> bool:
    """Return True if `name`, which is read once, is only added to, multiplied or divided."""
    if not isinstance(formula, Call):
        return True
    linear_in = {"+": formula.args, "*": formula.args, "/": formula.args[:1]}.get(formula.op, ())
    return any(_is_linear(arg, name) for arg in linear_in if name in names_in(arg))
