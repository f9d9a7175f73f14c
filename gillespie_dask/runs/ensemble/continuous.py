"""Checks `continuous=`, and gives the model that such a run, or the mean field, computes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gillespie_dask.errors import InputError, ModelError
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import Call, Expr, Name, has_draws, names_in, rewrite
from gillespie_dask.model.expansion.continuum import with_continuous
from gillespie_dask.model.expansion.names import check_names
from gillespie_dask.model.expansion.stages import MOST_STAGES, gamma_shape
from gillespie_dask.model.model import Model, as_declared, with_variables
from gillespie_dask.model.network.network import Network, reachable
from gillespie_dask.model.schema import listed
from gillespie_dask.problem.inputs.inputs import Input
from gillespie_dask.problem.options import MEAN_FIELD, Accuracy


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
    model: Model, method: str, accuracy: Accuracy, inputs: Iterable[Input] = ()
) -> Model:
    """Return the model with variables in place of the species that a run takes as real numbers.

    The `inputs` may give a gamma stay a greater shape, and so more stages.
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
        stage_counts = _stage_counts(model, species, {item.name: item for item in inputs})
    if stage_counts and not is_mean_field:
        raise InputError(
            f"continuous: {next(iter(stage_counts))} has a gamma stay, which only the mean field "
            f"runs as stages; leave that species whole, or write its stages as species"
        )
    return with_variables(model, with_continuous(network, species, [*stage_counts.items()]))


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


def _stage_counts(
    model: Model, continuous: Iterable[str], given: dict[str, Input]
) -> dict[str, int]:
    """Return the greatest shape of a gamma stay in each continuous species that has one."""
    network = model.network
    families = network.families
    counts: dict[str, int] = {}
    for name, reaction in network.reactions.items():
        shape = gamma_shape(reaction)
        if shape is None:
            continue
        species = families.array_of(next(iter(reaction.reactants)).name)
        if species not in continuous:
            continue
        shapes = _values_of(shape, model, given)
        is_valid = (shapes == np.rint(shapes)) & (shapes >= 1) & (shapes <= MOST_STAGES)
        if not is_valid.all():
            raise InputError(
                f"reaction {name} is a gamma stay of shape {shapes[is_valid.argmin()]:g}, and rate "
                f"equations need a whole shape from 1 to {MOST_STAGES}, for its stages"
            )
        counts[species] = max(counts.get(species, 0), int(shapes.max()))
    if counts and network.has_registers:
        raise InputError(
            f"{next(iter(counts))} has a gamma stay and the model has a register, which cannot "
            f"move the stages of that stay; write the stages as species"
        )
    return counts


def _values_of(shape: Expr, model: Model, given: dict[str, Input]) -> Any:
    """Return all the values that a shape has, in the model or through the inputs."""
    network = model.network
    if has_draws(shape) or not all(name in network.parameters for name in names_in(shape)):
        raise InputError("for rate equations, the shape of a gamma stay can read only parameters")
    of_elements = []
    if isinstance(shape, Name):
        array = network.families.array_of(shape.name)
        if array in given:
            return np.ravel(given[array].values)
        of_elements = [item.values for name, item in given.items() if name.startswith(f"{array}[")]

    def written_out(node: Expr) -> Expr:
        """Put the formula of a single parameter in its place, since that may read an input."""
        if not isinstance(node, Name) or node.places is not None or node.name in given:
            return node
        formula = network.parameters.get(node.name)
        if isinstance(formula, Name | Call) and not has_draws(formula):
            return rewrite(formula, written_out)
        return node

    shape = rewrite(shape, written_out)
    singles = [given[name] for name in names_in(shape) if name in given]
    singles = [item for item in singles if item.name not in network.axes.arrays]
    values = evaluate(shape, {**model.start, **_at_each_point(singles)})
    return np.concatenate([values, *of_elements], axis=None)


def _at_each_point(singles: Sequence[Input]) -> dict[str, Any]:
    """Return each input's first value, at every point of all the dims that they vary along."""
    sizes = {
        dim: size
        for item in singles
        for dim, size in zip(item.dims, item.values.shape, strict=False)
    }
    along = dict(zip(sizes, np.indices([*sizes.values()]), strict=True))
    return {
        item.name: np.ravel(item.values[(*(along[dim] for dim in item.dims), 0, 0)])
        for item in singles
    }
