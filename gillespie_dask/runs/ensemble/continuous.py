"""Checks `continuous=`, and gives the model that such a run, or the mean field, computes."""

import warnings
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from gillespie_dask.errors import InputError, ModelError
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import Call, Expr, Name, has_draws, names_in
from gillespie_dask.model.expansion.continuum import unchecked_invariants, with_continuous
from gillespie_dask.model.expansion.names import check_names
from gillespie_dask.model.expansion.stages import MOST_STAGES, gamma_shape, is_staged
from gillespie_dask.model.model import Model, as_declared, with_variables
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.network import Network, reachable
from gillespie_dask.model.schema import listed
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.options import MEAN_FIELD, Accuracy
from gillespie_dask.typedefs import Floats


def continuous_species(network: Network, names: Any) -> tuple[str, ...] | None:
    """Return the species that `continuous=` names, in written order, or None if it is None."""
    if names is None:
        return None
    sections = network.families.sections
    try:
        named = check_names([str(name) for name in listed(names)], network.axes, sections)
    except ModelError as error:
        raise InputError(f"continuous: {error}") from None
    for name, places in named:
        if sections[name] != "species":
            raise InputError(f"continuous: {name} is no species")
        if places is not None and len(places) < network.axes.count(name):
            raise InputError(f"continuous: name all of {name}, and not only some of its elements")
    chosen = dict(named)
    return tuple(name for name in sections if name in chosen)


def model_to_run(
    model: Model, method: str, accuracy: Accuracy, inputs: Sequence[Input] | None = ()
) -> Model:
    """Return the model with variables in place of the species that a run takes as real numbers.

    The `inputs` may give a gamma stay a greater shape, and so more stages. With None they are not
    known yet, so the model's own shapes and means are not checked.
    """
    model = as_declared(model)
    network = model.network
    is_mean_field = method == MEAN_FIELD
    species = network.families.declared("species") if is_mean_field else accuracy.continuous or ()
    if is_mean_field and network.has_delays:
        _refuse_delays(network)
    if not (species or is_mean_field):
        return model
    stage_counts: dict[str, int] = {}
    if network.has_delays:
        check_means_of_stays(model, species, inputs)
        stage_counts = _stage_counts(model, species, inputs)
    if stage_counts and not is_mean_field:
        raise InputError(
            f"continuous: {next(iter(stage_counts))} has a gamma stay, which only the mean field "
            f"runs as stages; leave that species whole, or write its stages as species"
        )
    return with_variables(model, with_continuous(network, species, [*stage_counts.items()]))


def warn_of_unchecked_invariants(model: Model) -> None:
    """Warn the caller's caller if the model that a run computes leaves out any invariant."""
    if unchecked_invariants(model.network):
        warnings.warn(
            "an invariant that reads a continuous species is not checked, since what holds of "
            "whole counts need not hold of real amounts; check it with an exact ensemble",
            stacklevel=3,
        )


def check_means_of_stays(
    model: Model, species: Iterable[str], inputs: Sequence[Input] | None
) -> None:
    """Refuse a stay of these species whose mean gives no rate at which to leave."""
    network = model.network
    for name, law in _stays_of(network, species).items():
        if inputs is None or not (is_staged(law) and _reads_only_parameters(law.args[-1], network)):
            continue
        means = _values_of_argument(model, name, -1, inputs)
        if (means <= 0).any():
            raise InputError(
                f"reaction {name} is a stay of mean {means.min():g}, and to be run as a reaction "
                f"with a rate it needs a mean above 0"
            )


def names_of_shapes(model: Model) -> frozenset[str]:
    """Return the declared names on which the stages of a model that is run depend."""
    network = as_declared(model).network
    if not (model.network.continuous and network.has_delays):
        return frozenset()

    def work() -> frozenset[str]:
        shapes = [
            shape
            for reaction in network.reactions.values()
            if (shape := gamma_shape(reaction)) is not None
            and network.families.array_of(next(iter(reaction.reactants)).name) in staged
        ]
        formulas = {name: f for name, f in network.parameters.items() if isinstance(f, Expr)}
        read = reachable({name for shape in shapes for name in names_in(shape)}, formulas)
        return frozenset(map(network.families.array_of, read))

    staged = model.network.continuous
    return network.remembered("names of shapes", staged, work)


def _refuse_delays(network: Network) -> None:
    """Refuse what is delayed, other than a stay."""
    delayed = [
        f"reaction {name}"
        for name, reaction in network.reactions.items()
        if reaction.after is not None and not reaction.is_stay
    ]
    delayed += [
        f"event {name}" for name, event in network.events.items() if event.after is not None
    ]
    if delayed:
        raise InputError(
            f"{delayed[0]} has a delay, which rate equations cannot hold; write the wait as a "
            f"gamma stay of whole shape, or take the mean of an exact ensemble"
        )


def _stays_of(network: Network, species: Iterable[str]) -> dict[str, Any]:
    """Return the law of each family of stays that one of these declared species has."""
    return {
        name: reaction.after
        for name, reaction in network.reactions.items()
        if reaction.is_stay and _species_in(network, name) in species
    }


def _species_in(network: Network, stay: str) -> str:
    """Return the declared species that a stay is spent in."""
    return network.families.array_of(next(iter(network.reactions[stay].reactants)).name)


def _stage_counts(
    model: Model, continuous: Iterable[str], inputs: Sequence[Input] | None
) -> dict[str, int]:
    """Return the greatest shape of a gamma stay in each continuous species that has one."""
    network = model.network
    counts: dict[str, int] = {}
    for name in _stays_of(network, continuous):
        shape = gamma_shape(network.reactions[name])
        if shape is None:
            continue
        if not _reads_only_parameters(shape, network):
            raise InputError(
                "for rate equations, the shape of a gamma stay can read only parameters"
            )
        shapes = np.ones(1) if inputs is None else _values_of_argument(model, name, 0, inputs)
        is_valid = (shapes == np.rint(shapes)) & (shapes >= 1) & (shapes <= MOST_STAGES)
        if not is_valid.all():
            raise InputError(
                f"reaction {name} is a gamma stay of shape {shapes[is_valid.argmin()]:g}, and rate "
                f"equations need a whole shape from 1 to {MOST_STAGES}, for its stages"
            )
        species = _species_in(network, name)
        counts[species] = max(counts.get(species, 0), int(shapes.max()))
    if counts and network.has_registers:
        raise InputError(
            f"{next(iter(counts))} has a gamma stay and the model has a register, which cannot "
            f"move the stages of that stay; write the stages as species"
        )
    return counts


def _reads_only_parameters(formula: Expr, network: Network) -> bool:
    return all(name in network.parameters for name in names_in(formula)) and not has_draws(formula)


def _values_of_argument(model: Model, stay: str, place: int, inputs: Sequence[Input]) -> Floats:
    """Return all the first values of one argument of a stay's law, over its elements and paths."""
    network = model.network
    law: Any = network.reactions[stay].after
    formulas = {name: f for name, f in network.parameters.items() if isinstance(f, Expr)}
    read = set(map(network.families.array_of, reachable(names_in(law.args[place]), formulas)))
    inputs = [item for item in inputs if array_of(item.name) in read]
    if not inputs:
        with np.errstate(all="ignore"):
            return np.ravel(evaluate(law.args[place], model.start))
    given = _by_element(network, inputs)
    defaults = {**model.parameters, **model.variables}

    def value_of(formula: Expr) -> Any:
        return evaluate(formula, {name: value_of_name(name) for name in names_in(formula)})

    @cache
    def value_of_name(name: str) -> Any:
        if name in given:
            return given[name]
        formula = network.element(name)
        return value_of(formula) if isinstance(formula, Name | Call) else np.float64(defaults[name])

    with np.errstate(all="ignore"):
        values = [value_of(reaction.after.args[place]) for reaction in network.written(stay)]
    return np.concatenate(values, axis=None)


def _by_element(network: Network, inputs: Sequence[Input]) -> dict[str, Floats]:
    """Return each given element's first value, in arrays that broadcast over the inputs' dims."""
    dims = list(dict.fromkeys(dim for item in inputs for dim in item.dims))
    given: dict[str, Floats] = {}
    for item in sorted(
        inputs, key=lambda item: "[" in item.name
    ):  # an element goes before its array
        added = [dim for dim in dims if dim not in item.dims]
        firsts = item.values[..., 0, :].reshape(*item.values.shape[:-2], *[1] * len(added), -1)
        order = [[*item.dims, *added].index(dim) for dim in dims]
        given |= zip(network.axes.elements(item.name), firsts.transpose(-1, *order), strict=True)
    return given
