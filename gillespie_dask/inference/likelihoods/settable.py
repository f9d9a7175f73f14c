"""`Settable`: a name that a fit, or a likelihood's `log_likelihood`, tries values for."""

import math
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gillespie_dask.arguments import as_numbers
from gillespie_dask.dates.in_values import with_days
from gillespie_dask.errors import InputError, ModelError
from gillespie_dask.model.display import one_line
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.axes import array_of, dim_names
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.network.start import checked_amounts, checked_counts, checked_parameter
from gillespie_dask.problem.inputs.best_values import BestValues, nearest_counts
from gillespie_dask.problem.inputs.inputs import Input, blamed_on, input_name
from gillespie_dask.typedefs import REPLICATE, Floats


class Settable(NamedTuple):
    """A parameter, a definition, an initial count or a variable's initial value.

    It is a single one, an element or a whole array. A continuous species is an *amount*, which is
    real like a variable, and never negative like a count.
    """

    name: str
    size: int
    is_count: bool
    axes: tuple[tuple[str, tuple[Any, ...]], ...] = ()  # each dim of a whole array, with its labels
    is_amount: bool = False

    @classmethod
    def named(cls, network: Network, given: str) -> Self:
        """Look up a user's name in the network, or raise an error if it takes no values."""
        known: dict[str, Self] = network.remembered("settables", None, dict)
        if given not in known:
            known[given] = cls._look_up(network, given)
        return known[given]

    @classmethod
    def _look_up(cls, network: Network, given: str) -> Self:
        name = input_name(network, "sweep", given)
        if name in network.axes.kept:
            raise InputError("this array has entries only in some places; name those one by one")
        size = network.axes.count(name) if name in network.axes.arrays else 1
        axis_names = network.axes.arrays.get(name, ())
        labels = [tuple(network.axes.labels[axis]) for axis in axis_names]
        axes = tuple(zip(dim_names(axis_names), labels, strict=True))
        is_count = network.families.section_of(name) == "species"
        return cls(name, size, is_count, axes, array_of(name) in network.continuous)

    @property
    def is_species(self) -> bool:
        """Whether it is the initial count of a species, whole or continuous."""
        return self.is_count or self.is_amount

    def has_shape_of(self, other: Self) -> bool:
        """Return True if both have the same name, with the same elements."""
        return (self.name, self.size, self.axes) == (other.name, other.size, other.axes)

    def given(self, network: Network, value: Any) -> Input:
        """Return the input for one replicate, from a value as a user gives it."""
        if isinstance(value, float) and math.isfinite(value) and not (self.is_species or self.axes):
            return Input(self.name, (REPLICATE,), None, np.array(value, ndmin=3))
        axis_names = network.axes.arrays.get(self.name, ())
        if network.calendar and not self.is_species:
            labels = ChainMap(*(network.axes.positions[axis] for axis in axis_names))
            value = with_days(value, network.calendar, axis_names, labels)
        if axis_names and np.ndim(value):
            value = network.axes.flatten(value, axis_names)
        row = as_numbers(value, "its value").reshape(1, -1)
        if row.size not in (1, self.size):
            raise InputError(f"expected one number, got {row.size:,}; a sweep tries many")
        return self.input(np.broadcast_to(row, (1, self.size)))

    def input(self, values: Floats) -> Input:
        """Return the checked input, given values of shape (replicate, element)."""
        if self.is_count:
            checked = checked_counts(self.name, values, lambda _: "", advice="")
        elif self.is_amount:
            checked = checked_amounts(self.name, values, lambda _: "")
        else:
            checked = checked_parameter(self.name, values, lambda _: "")
        return Input(self.name, (REPLICATE,), None, np.ascontiguousarray(checked[:, None]))


def given_inputs(
    network: Network, values: Mapping[str, Any] | None, named: Mapping[str, Any]
) -> list[Input]:
    """Return the inputs for one replicate, from a user's values by name, and more as keywords."""
    found = set(values.unchanged_names()) - named.keys() if isinstance(values, BestValues) else ()
    inputs = []
    for name, value in {**(values or {}), **named}.items():
        with blamed_on(str(name)):
            settable = Settable.named(network, name)
            if settable.is_count and name in found:
                value = nearest_counts(name, value)
            inputs.append(settable.given(network, value))
    return inputs


def refuse_columns(names: Iterable[str], columns: Collection[str]) -> None:
    """Raise an InputError if one of these columns of the data already gives a name its values.

    A name or a column may be an element or a whole array.
    """
    for name in names:
        for column in columns:
            if column in (name, array_of(name)) or name == array_of(column):
                raise InputError(
                    f"{column} is a column of the data, so it cannot be set, swept or fitted too; "
                    f"leave it out, or drop the column"
                )


def tried_text(inputs: Sequence[Input], replicate: int) -> str:
    """Return the values that some inputs have for one replicate, for a message."""

    def text(item: Input) -> str:
        return f"{item.name} = {one_line(item.values[replicate].ravel(), '{:.6g}'.format)[0]}"

    return "".join(one_line(inputs, text))


def models_with(models: Iterable[Model], name: str) -> list[Model]:
    """Return those of the models in which this is a name that values can be given for."""
    matching = []
    for model in models:
        try:
            input_name(model.network, "sweep", name)
        except (InputError, ModelError):
            continue
        matching.append(model)
    return matching
