"""Continuous species and their stages, between a handover and the Dataset of states.

A run holds them as variables, so its handover has them among the parameters. The Dataset has every
species under `counts`, whichever method led to it, so that any method can go on from it. The
stages of a gamma stay are given there as *shares* of their species, so a count can be edited.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.expressions.trees import is_hidden
from gillespie_dask.model.expansion.stages import stage_name
from gillespie_dask.model.network.network import Network
from gillespie_dask.problem.state.continuation import Handover, Labels
from gillespie_dask.typedefs import Floats


class DeclaredStates(NamedTuple):
    """Some states, with all the declared species as counts."""

    handover: Handover  # less its continuous species and stages
    species: tuple[str, ...]
    counts: Floats  # (..., species)
    shares: Floats  # (..., species, stage); NaN where a species has no such stage


def stages_of(network: Network, species: str) -> list[str]:
    """Return the flat names of the stages of one species or element. Most have none."""
    stages: list[str] = []
    while network.is_variable(name := stage_name(species, len(stages) + 1)):
        stages.append(name)
    return stages


def stages_behind(network: Network, names: Sequence[str]) -> Iterator[str]:
    """Yield the stages of all these flat names."""
    if any(map(is_hidden, network.variables)):
        for name in names:
            yield from stages_of(network, name)


def declared_states(handover: Handover, network: Network, declared: Network) -> DeclaredStates:
    """Return the states of a run that took some species of the `declared` network as variables."""
    labels = handover.labels
    species = declared.families.flat_names("species")
    column_of = {name: place for place, name in enumerate((*labels.species, *labels.parameters))}
    # An integrator may leave an amount below zero by its tolerance.
    amounts = np.concatenate([handover["counts"], handover["changed"]], axis=-1).clip(0)
    counts = amounts[..., [column_of[name] for name in species]]
    stages = [list(stages_behind(network, [name])) for name in species]
    shares = np.full((*counts.shape, max(map(len, stages))), np.nan)
    for place, names in enumerate(stages):
        if names:
            in_stages = amounts[..., [column_of[name] for name in names]]
            in_stages[..., 0] += ~in_stages.any(axis=-1)  # whoever is added begins in the first
            shares[..., place, : len(names)] = in_stages / in_stages.sum(axis=-1, keepdims=True)
    moved = {*species, *(name for names in stages for name in names)}
    parameters = tuple(name for name in labels.parameters if name not in moved)
    rest = handover.with_only(labels._replace(parameters=parameters))
    return DeclaredStates(rest, species, counts, shares)


def with_amounts(handover: Handover, names: Sequence[str], amounts: Any) -> Handover:
    """Return the states with these values, along (..., name), for some more variables."""
    if not names:
        return handover
    part = Handover.empty(Labels((), tuple(names), (), ()), handover.time.shape)
    part["time"][...] = handover.time
    part["last_active"][...] = handover["last_active"]
    part["changed"][...] = amounts
    part["changed_at"][...] = handover.time[..., None]
    labels = handover.labels._replace(parameters=(*handover.labels.parameters, *names))
    return Handover.of_parts(labels, [handover, part])


def in_stages(amount: Floats, shares: Floats, count: int) -> Floats:
    """Return an amount, divided among `count` stages by its shares along (..., stage).

    The last stage takes the shares of any further ones. With no shares, the first takes all.
    """
    known = np.nan_to_num(shares)
    weights = np.zeros((*amount.shape, count))
    weights[..., : known.shape[-1]] = known[..., :count]
    weights[..., -1] += known[..., count:].sum(axis=-1)
    weights[..., 0] += ~weights.any(axis=-1)
    amounts: Floats = amount[..., None] * weights / weights.sum(axis=-1, keepdims=True)
    return amounts
