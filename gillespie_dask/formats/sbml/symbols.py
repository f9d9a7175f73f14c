"""SBML's compartments, species, parameters and rules, and what each id means in a formula."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.algebra import (
    add,
    divide,
    is_constant,
    multiply,
    negate,
    number,
    subtract,
)
from gillespie_dask.expressions.trees import ONE, ZERO, Expr, Initial, Name, names_in
from gillespie_dask.formats.draft import Draft, Variable
from gillespie_dask.formats.sbml.draws import Keep
from gillespie_dask.formats.sbml.mathml import MathReader, Resolver
from gillespie_dask.model.network.start import value_at_start
from gillespie_dask.model.schema import at


class Symbols:
    """The ids of an SBML model, and what each one becomes in the draft.

    In a formula a species is in the file's units; in the draft it is a number of molecules.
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
        self._moved = {symbol for symbol in self.rules if model.getRule(symbol).isRate()}
        self._assigned = self.rules.keys() - self._moved  # the targets of assignment rules
        self._initial = _formulas(
            (item.getSymbol(), item) for item in model.getListOfInitialAssignments()
        )
        self.names = self._claim_names()  # each id's name in the draft
        draft.unit_factors |= {self.names[symbol] for symbol in self._compartments}
        self.rate_rules: dict[str, Expr] = {}  # in the file's units, by the id that each moves
        # For each reaction or rate rule whose rate a formula reads, the name of its definition.
        self.rates: dict[str, str] = {}
        # For each species that is kept as a concentration, the name of that variable.
        self.concentrations: dict[str, str] = {}

    def declare(self) -> None:
        """Add the parameters, species, variables and rules to the draft."""
        for symbol in (*self.rules, *self._initial):
            if not (symbol in self._values or symbol in self.species or symbol in self._references):
                raise ModelError(f"a rule or an initial assignment sets the unknown id {symbol}")
        for symbol in filter(self._moved.__contains__, self.rules):
            with at(f"the rate rule for {symbol}"):
                if symbol in self._references:
                    raise ModelError("variable stoichiometry is not supported")
                self._meaning(symbol)  # raises if it has no first value
                self.rate_rules[symbol] = self.read(self.rules[symbol])
        for symbol in self._values:
            with at(symbol):
                self._declare_parameter(symbol)
        for symbol, species in self.species.items():
            with at(f"species {symbol}"):
                self._declare_species(symbol, species)

    def read(self, node: Any, local: Mapping[str, Expr | None] | None = None) -> Expr:
        """Read a formula. `local` holds the parameters of a kinetic law, which hide other ids."""

        def value_of_id(symbol: str) -> Expr:
            if local is None or symbol not in local:
                return self._meaning(symbol)
            value = local[symbol]
            if value is None:
                raise ModelError(f"the local parameter {symbol} has no finite value")
            return value

        def rate_of_id(symbol: str) -> Expr:
            return ZERO if local and symbol in local else self._rate_of(symbol)

        return self._math.read(node, Resolver(value_of_id, rate_of_id))

    def read_drawing(self, node: Any, keep: Keep) -> Expr:
        """Read a formula that is evaluated once for each use, and so may draw."""
        return self._math.read(node, Resolver(self._meaning, self._rate_of), keep)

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
        if not (is_given or symbol in self._assigned or symbol in self._initial):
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

        formula = self._math.read(node, Resolver(refuse, refuse))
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
        if symbol in self._assigned:
            self.draft.definitions[name] = self.read(self.rules[symbol])
            return
        value = self._initial_value(symbol) if symbol in self._initial else self._values[symbol]
        if value is None:
            return  # it is refused only where it is used
        if symbol in self._moved:
            self.draft.variables[name] = Variable(value, self.rate_rules[symbol])
        else:
            self.draft.parameters[name] = value if is_constant(value) else Initial(value)

    def _declare_species(self, symbol: str, species: Any) -> None:
        draft = self.draft
        name = self.names[symbol]
        if symbol in self._assigned:
            self._define_species(symbol, self.read(self.rules[symbol]))
            return
        molecules = self._first_molecules(symbol, species)
        if molecules is None:
            return  # it is refused only where it is used
        if symbol in self._moved:
            self._declare_moved_species(symbol, molecules)
            return
        draft.species[name] = molecules
        if is_fixed(species):
            draft.fixed.add(name)

    def _define_species(self, symbol: str, value: Expr) -> None:
        """Add the definition of a species' molecules, given what its id is in a formula."""
        self.draft.definitions[self.names[symbol]] = self.count(symbol, value)
        self.draft.recorded_definitions.append(self.names[symbol])

    def _first_molecules(self, symbol: str, species: Any) -> Expr | None:
        """Return a species' molecules at the start, or None if the file does not give them."""
        if symbol in self._initial:
            return self.count(symbol, self._initial_value(symbol))
        if species.isSetInitialAmount():
            return self.draft.in_molecules(number(species.getInitialAmount()))
        if not species.isSetInitialConcentration():
            return None
        concentration = number(species.getInitialConcentration())
        compartment = species.getCompartment()
        needs_no_size = concentration == ZERO or self._is_point(compartment)
        size = ONE if needs_no_size else self._meaning(compartment)
        return self.draft.in_molecules(multiply(concentration, size))

    def _declare_moved_species(self, symbol: str, molecules: Expr) -> None:
        """Add the variable for a species with a rate rule, which holds its molecules if it can.

        The rate of an amount needs that of the size, which an assignment rule does not give. In
        such a compartment the variable is the concentration, and the molecules are a definition.
        """
        draft = self.draft
        size = self.size_of(symbol)
        rate = self.rate_rules[symbol]
        if size != ONE and self.species[symbol].getCompartment() in self._assigned:
            name = draft.names.claim(f"{symbol}_concentration")
            draft.variables[name] = Variable(divide(draft.in_units(molecules), size), rate)
            self.concentrations[symbol] = name
            self._define_species(symbol, Name(name))
        else:
            name = self.names[symbol]
            flow = add(multiply(rate, size), self._flow_for_growth(symbol))
            draft.variables[name] = Variable(molecules, draft.in_molecules(flow))
        draft.variable_species.add(name)

    def _flow_for_growth(self, symbol: str) -> Expr:
        """Return the amount per time that keeps a concentration as it is while its size moves."""
        if self.size_of(symbol) == ONE:
            return ZERO
        growth = self._rate_of(self.species[symbol].getCompartment())
        return ZERO if growth == ZERO else multiply(self._meaning(symbol), growth)

    def _rate_of(self, symbol: str) -> Expr:
        """Return the expression for `rateOf(symbol)`.

        A count has no derivative, so for a species that reacts it is the rate of change that the
        laws give, which is the expected one.
        """
        if symbol in self._moved:
            return self._named_rate(symbol)
        if symbol in self.rules or symbol in self._reactions:
            raise ModelError(
                f"rateOf needs the rate of {symbol}, which SBML does not define for a reaction or "
                f"for what an assignment rule sets"
            )
        self._meaning(symbol)  # raises if it is unknown, or has no value
        if symbol not in self.species:
            return ZERO
        flow = self._flow_by_reactions(symbol)
        dilution = self._flow_for_growth(symbol)
        net = flow if dilution == ZERO else subtract(flow, dilution)
        return divide(net, self.size_of(symbol))

    def _flow_by_reactions(self, symbol: str) -> Expr:
        """Return the net amount per time that the reactions make of a species."""
        if is_fixed(self.species[symbol]):
            return ZERO
        terms = []
        for reaction in self.model.getListOfReactions():
            used, made = (
                sum(self.stoichiometry(item) for item in side if item.getSpecies() == symbol)
                for side in (reaction.getListOfReactants(), reaction.getListOfProducts())
            )
            if made != used:
                flow = multiply(number(abs(made - used)), self._named_rate(reaction.getId()))
                terms.append(flow if made > used else negate(flow))
        return add(*terms)

    def _named_rate(self, symbol: str) -> Expr:
        """Return the name of the definition that will hold a reaction's law or a rate rule."""
        if symbol not in self.rates:
            self.rates[symbol] = self.draft.names.claim(f"{symbol}_rate")
        return Name(self.rates[symbol])

    def _is_point(self, symbol: str) -> bool:
        """Return True if a compartment has no dimensions and no size, and so no concentrations."""
        if symbol not in self._compartments:
            raise ModelError(f"unknown compartment {symbol!r}")
        is_flat = self._compartments[symbol].getSpatialDimensionsAsDouble() == 0
        # Only Level 3 lets such a compartment have a size.
        return bool(is_flat and (self.model.getLevel() < 3 or not self._has_value(symbol)))

    def _has_value(self, symbol: str) -> bool:
        has_formula = symbol in self._assigned or symbol in self._initial
        return has_formula or self._values[symbol] is not None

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
            return self._named_rate(symbol)
        if symbol in self._references:
            return number(self.stoichiometry(self._references[symbol]))
        raise ModelError(f"unknown id {symbol!r}")


def is_fixed(species: Any) -> bool:
    """Return True if the file says that no reaction changes a species."""
    return bool(species.getBoundaryCondition() or species.getConstant())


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
