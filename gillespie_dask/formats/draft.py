"""An imported model while it is put together, and its sections as native text."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.expressions.algebra import divide, multiply, number
from gillespie_dask.expressions.evaluate import WITH_MEANS
from gillespie_dask.expressions.namespace import Namespace
from gillespie_dask.expressions.trees import (
    ONE,
    TIME,
    ZERO,
    Expr,
    Initial,
    Name,
    Number,
    quote,
    show,
)
from gillespie_dask.formats.options import ImportOptions
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.network import in_dependency_order, readers
from gillespie_dask.model.network.start import formulas_of, value_at_start

SCALE = "molecules_per_unit"


def equation(reactants: Mapping[str, int], products: Mapping[str, int]) -> str:
    """Return the text of a reaction, up to its `@`."""
    return f"{_side(reactants)} -> {_side(products)}"


def _side(counts: Mapping[str, int]) -> str:
    terms = [
        quote(name) if count == 1 else f"{count} {quote(name)}" for name, count in counts.items()
    ]
    return " + ".join(terms) or "0"


class Variable(NamedTuple):
    """A real number that follows a differential equation. The fields are the native keys."""

    initial: Expr
    rate: Expr


class Draft:
    """The sections of a model. Species and propensities count molecules, not the file's units."""

    def __init__(self, options: ImportOptions) -> None:
        self.options = options
        self.is_scaled = options.molecules_per_unit is not None
        self.names = Namespace()
        self.species: dict[str, Expr] = {}
        self.fixed: set[str] = set()  # species that no reaction changes
        self.variables: dict[str, Variable] = {}
        self.variable_species: set[str] = set()  # the variables that stand for species
        self.parameters: dict[str, Expr | Initial] = {}
        self.definitions: dict[str, Expr] = {}
        self.reactions: dict[str, str] = {}
        self.events: dict[str, dict[str, Any]] = {}
        self.invariants: list[Expr] = []
        self.recorded_definitions: list[str] = []
        self.unit_factors: set[str] = set()  # names that only convert: the scale, and sizes
        self.hints: dict[str, str] = {}  # advice that a run adds to its errors

    @cached_property
    def scale(self) -> Expr:
        """The molecules in one unit of amount: a parameter if the user gave a number, else 1.

        Readers must claim the file's names before they first use this, since it claims one too.
        """
        if self.options.molecules_per_unit is None:
            return ONE
        name = self.names.claim(SCALE)
        self.parameters[name] = number(self.options.molecules_per_unit)
        self.unit_factors.add(name)
        self.hints["runaway"] = f"A smaller {SCALE} means fewer molecules and fewer reactions"
        self.hints["undefined"] = f"If it divides by a count that fell to 0, try a larger {SCALE}"
        return Name(name)

    def is_changing(self, name: str) -> bool:
        """Return True if `name` is a species that reactions can change."""
        return name in self.species and name not in self.fixed

    def in_molecules(self, amount: Expr) -> Expr:
        """Convert a formula from the file's units of amount to molecules."""
        return ZERO if amount == ZERO else multiply(amount, self.scale)

    def in_units(self, count: Expr) -> Expr:
        """Convert a formula from molecules to the file's units of amount."""
        return divide(count, self.scale)

    def start_formulas(self) -> dict[str, Expr]:
        """Return the formula of every name at the start, each after those that it reads."""
        first_values = {name: variable.initial for name, variable in self.variables.items()}
        sources = {**self.species, **first_values, **self.parameters, **self.definitions}
        return in_dependency_order(
            {name: formulas_of(source)[0] for name, source in sources.items()}
        )

    def start_values(self) -> dict[str, Any]:
        """Return the value at time 0 of every name, with each draw at its mean."""
        values: dict[str, Any] = {TIME.name: np.float64(0)}
        for name, formula in self.start_formulas().items():
            values[name] = value_at_start(formula, values, WITH_MEANS)
        return values

    def readers(self, names: Iterable[str]) -> set[str]:
        """Return `names`, and the definitions that read any of them."""
        return readers(names, in_dependency_order(self.definitions))

    def model(self) -> Model:
        """Build the finished model."""
        recorded = [*self.species, *self.variables, *self.recorded_definitions]
        return Model(
            species={name: as_data(count) for name, count in self.species.items()},
            variables={name: as_data(variable) for name, variable in self.variables.items()},
            parameters={name: as_data(value) for name, value in self.parameters.items()},
            definitions={name: as_data(formula) for name, formula in self.definitions.items()},
            reactions=self.reactions,
            events=self.events,
            invariants=[show(condition) for condition in self.invariants],
            record=recorded if self.recorded_definitions else [],
            check_reactants=False,
            hints=self.hints,
        )


def as_data(value: Expr | Initial | Variable) -> Any:
    """Return a value as a model file would hold it."""
    if isinstance(value, Variable):
        return {key: as_data(formula) for key, formula in value._asdict().items()}
    if isinstance(value, Initial):
        return {"initial": as_data(value.formula)}
    if not isinstance(value, Number):
        return show(value)
    literal = value.value
    return int(literal) if literal.is_integer() and abs(literal) < 2**63 else literal
