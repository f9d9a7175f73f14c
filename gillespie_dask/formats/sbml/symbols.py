"""SBML's compartments, species, parameters and rules, and what each id means in a formula."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.algebra import divide, is_constant, multiply, number
from gillespie_dask.expressions.trees import ONE, Expr, Initial, Name, Number, names_in
from gillespie_dask.formats.draft import Draft
from gillespie_dask.formats.sbml.draws import Keep
from gillespie_dask.formats.sbml.mathml import MathReader
from gillespie_dask.model.network.start import value_at_start
from gillespie_dask.model.schema import at


class Symbols:
    """The ids of an SBML model, and what each one becomes in the draft.

    In a formula a species is in the file's units; in the draft it is a count of molecules.
    """

    def __init__(self, model: Any, draft: Draft) -> None:
        self.model = model
        self.draft = draft
        self._math = MathReader(model)
        self.species = {item.getId(): item for item in model.getListOfSpecies()}
        self._compartments = {item.getId(): item for item in model.getListOfCompartments()}
        self._values = {name: _size(item) for name, item in self._compartments.items()}
        self._values |= {item.getId(): value_of(item) for item in model.getListOfParameters()}
        self._reactions = {item.getId() for item in model.getListOfReactions()}
        self._references = {
            reference.getId(): reference
            for reaction in model.getListOfReactions()
            for reference in (*reaction.getListOfReactants(), *reaction.getListOfProducts())
            if reference.isSetId()
        }
        self.rules = _formulas((rule.getVariable(), rule) for rule in model.getListOfRules())
        self._initial = _formulas(
            (item.getSymbol(), item) for item in model.getListOfInitialAssignments()
        )
        self.names = self._claim_names()  # each id's name in the draft
        draft.unit_factors |= {self.names[symbol] for symbol in self._compartments}
        self.rates: dict[str, str] = {}  # reactions that a formula reads -> their definitions

    def declare(self) -> None:
        """Add the parameters, species and rules to the draft."""
        for symbol in (*self.rules, *self._initial):
            if not (symbol in self._values or symbol in self.species or symbol in self._references):
                raise ModelError(f"a rule or an initial assignment sets the unknown id {symbol}")
        for symbol in self._values:
            with at(symbol):
                self._declare_parameter(symbol)
        for symbol, species in self.species.items():
            with at(f"species {symbol}"):
                self._declare_species(symbol, species)

    def read(self, node: Any, local: Mapping[str, Expr | None] | None = None) -> Expr:
        """Read a formula. `local` holds the parameters of a kinetic law, which hide other ids."""

        def resolve(symbol: str) -> Expr:
            if local is None or symbol not in local:
                return self._meaning(symbol)
            value = local[symbol]
            if value is None:
                raise ModelError(f"the local parameter {symbol} has no finite value")
            return value

        return self._math.read(node, resolve)

    def read_drawing(self, node: Any, keep: Keep) -> Expr:
        """Read a formula that is evaluated once for each use, and so may draw."""
        return self._math.read(node, self._meaning, keep)

    def _initial_value(self, symbol: str) -> Expr:
        def keep(draw: Expr) -> Expr:
            name = self.draft.names.claim(f"{symbol}_draw")
            self.draft.parameters[name] = Initial(draw)
            return Name(name)

        return self.read_drawing(self._initial[symbol], keep)

    def constant(self, node: Any) -> float | None:
        """Return the value of a formula of numbers alone, or None if it reads anything."""
        formula = self.read(node)
        return None if names_in(formula) else float(value_at_start(formula, {}))

    def size_of(self, symbol: str) -> Expr:
        """Return what divides a species' amount in a formula: 1, or its compartment's size."""
        species = self.species[symbol]
        if species.getHasOnlySubstanceUnits() or self._is_point(species.getCompartment()):
            return ONE
        return self._meaning(species.getCompartment())

    def count(self, symbol: str, value: Expr) -> Expr:
        """Return the molecules of a species whose id has `value` in a formula."""
        return self.draft.in_molecules(multiply(value, self.size_of(symbol)))

    def require_amount(self, symbol: str) -> None:
        """Raise unless something gives a species its initial amount."""
        species = self.species[symbol]
        is_given = species.isSetInitialAmount() or species.isSetInitialConcentration()
        if not (is_given or symbol in self.rules or symbol in self._initial):
            raise ModelError(f"{symbol} is needed, but has no initial amount or concentration")

    def stoichiometry(self, reference: Any) -> float:
        """Return the stoichiometry of a reactant or a product. Raise if it can vary."""
        symbol = reference.getId()
        node = self.rules.get(symbol) or self._initial.get(symbol)
        if reference.isSetStoichiometryMath():
            node = reference.getStoichiometryMath().getMath()
        if node is None:
            return float(reference.getStoichiometry() / reference.getDenominator())

        def refuse(read: str) -> Expr:
            raise ModelError(
                f"variable stoichiometry is not supported: that of {reference.getSpecies()} "
                f"reads {read}"
            )

        formula = self._math.read(node, refuse)
        if names_in(formula):  # every other name has been refused already
            refuse("time")
        return float(value_at_start(formula, {}))

    def _claim_names(self) -> dict[str, str]:
        model = self.model
        lists = (
            model.getListOfSpecies(),
            model.getListOfParameters(),
            model.getListOfCompartments(),
            model.getListOfReactions(),
            model.getListOfEvents(),
        )
        ids = [item.getId() for items in lists for item in items if item.isSetId()]
        names: dict[str, str] = {}
        for symbol in sorted(ids, key=lambda symbol: symbol == "time"):  # so only it is renamed
            if symbol in names or symbol in self._references:
                raise ModelError(f"the id {symbol} is given twice")
            names[symbol] = self.draft.names.claim(symbol)
        return names

    def _declare_parameter(self, symbol: str) -> None:
        name = self.names[symbol]
        value = self._values[symbol]
        if symbol in self.rules:
            self.draft.definitions[name] = self.read(self.rules[symbol])
        elif symbol in self._initial:
            formula = self._initial_value(symbol)
            self.draft.parameters[name] = formula if is_constant(formula) else Initial(formula)
        elif value is not None:
            self.draft.parameters[name] = value

    def _declare_species(self, symbol: str, species: Any) -> None:
        draft = self.draft
        name = self.names[symbol]
        if symbol in self.rules:
            draft.definitions[name] = self.count(symbol, self.read(self.rules[symbol]))
            draft.recorded_definitions.append(name)
            return
        if symbol in self._initial:
            draft.species[name] = self.count(symbol, self._initial_value(symbol))
        elif species.isSetInitialAmount():
            draft.species[name] = draft.in_molecules(number(species.getInitialAmount()))
        elif species.isSetInitialConcentration():
            concentration = number(species.getInitialConcentration())
            compartment = species.getCompartment()
            size = (
                ONE
                if concentration == Number(0) or self._is_point(compartment)
                else self._meaning(compartment)
            )
            draft.species[name] = draft.in_molecules(multiply(concentration, size))
        else:
            return  # it is refused only where it is used
        if species.getBoundaryCondition() or species.getConstant():
            draft.fixed.add(name)

    def _is_point(self, symbol: str) -> bool:
        """Return True if a compartment has no dimensions and no size, and so no concentrations."""
        if symbol not in self._compartments:
            raise ModelError(f"unknown compartment {symbol!r}")
        is_flat = self._compartments[symbol].getSpatialDimensionsAsDouble() == 0
        # Only Level 3 lets such a compartment have a size.
        return bool(is_flat and (self.model.getLevel() < 3 or not self._has_value(symbol)))

    def _has_value(self, symbol: str) -> bool:
        return self._values[symbol] is not None or symbol in self.rules or symbol in self._initial

    def _meaning(self, symbol: str) -> Expr:
        """Return the expression that an id stands for in a formula."""
        if symbol in self.species:
            self.require_amount(symbol)
            return divide(self.draft.in_units(Name(self.names[symbol])), self.size_of(symbol))
        if symbol in self._values:
            if not self._has_value(symbol):
                is_size = symbol in self._compartments
                lack = "size. Give it one, or pass ignore_sizes=True" if is_size else "value"
                raise ModelError(f"{symbol} is needed, but has no finite {lack}")
            return Name(self.names[symbol])
        if symbol in self._reactions:
            if symbol not in self.rates:
                self.rates[symbol] = self.draft.names.claim(f"{symbol}_rate")
            return Name(self.rates[symbol])
        if symbol in self._references:
            return number(self.stoichiometry(self._references[symbol]))
        raise ModelError(f"unknown id {symbol!r}")


def value_of(parameter: Any) -> Expr | None:
    """Return a parameter's value, or None if it has no finite one."""
    known = parameter.isSetValue() and math.isfinite(parameter.getValue())
    return number(parameter.getValue()) if known else None


def _size(compartment: Any) -> Expr | None:
    known = compartment.isSetSize() and math.isfinite(compartment.getSize())
    return number(compartment.getSize()) if known else None


def _formulas(assignments: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return the MathML by the id that it sets. In Level 3 an assignment may have none."""
    formulas = {}
    for symbol, assignment in assignments:
        if symbol in formulas:
            raise ModelError(f"{symbol} is set by two rules or by two initial assignments")
        if assignment.isSetMath():
            formulas[symbol] = assignment.getMath()
    return formulas
