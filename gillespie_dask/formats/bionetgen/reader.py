"""A `.net` file to a `Model`. Its rates already include the symmetry factors."""

import re
from collections import Counter
from collections.abc import Callable

from gillespie_dask.errors import ModelError, brief
from gillespie_dask.expressions.algebra import add, call, multiply, number
from gillespie_dask.expressions.trees import TIME, ZERO, Expr, Name, less, show
from gillespie_dask.formats.amounts import AmountRounding
from gillespie_dask.formats.bionetgen.blocks import Entry, read_blocks
from gillespie_dask.formats.bionetgen.formulas import NAME, NUMBER, parse_formula
from gillespie_dask.formats.bionetgen.laws import Reactant, named_law
from gillespie_dask.formats.draft import Draft, equation
from gillespie_dask.formats.options import ImportOptions
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.network import in_dependency_order, readers

_DECLARATION = re.compile(rf"({NAME})(?:\(([^()]*)\)|(?=[\s=]|$))\s*(?:=\s*)?(.*)")
_MEMBER = re.compile(rf"(?:([-+]?{NUMBER})\*)?(.+)")
_ITEM = re.compile(r"(?:[^\s,(]|\([^\s()]*\)?)+")  # a comma within a species' pattern ends none
_NAMED_LAW = re.compile(rf"(?:(\S+)\*)?(Ele|Sat|MM|Hill)\s+({NAME}.*|{NUMBER}.*)")


def read_net(text: str, options: ImportOptions) -> Model:
    """Read a model from the text of a `.net` file."""
    return _Reader(Draft(options)).read(read_blocks(text))


def _read_entries(entries: list[Entry], read: Callable[[Entry], None]) -> None:
    """Call `read` for each entry, and add the entry's line to any error."""
    for entry in entries:
        try:
            read(entry)
        except ModelError as error:
            raise ModelError(f"line {entry.line}: {error}") from None


class _Reader:
    """Fills a draft from the blocks of a file. A group is a weighted sum of species."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.rounding = AmountRounding(draft, always=True)
        self.species: dict[str, str] = {}  # the index or the pattern, as written -> the name
        self.fixed: set[str] = set()
        self.names: dict[str, str] = {}  # parameters and functions
        self.groups: dict[str, str] = {}
        self.meanings: dict[str, Expr] = {}  # what each name stands for in a formula
        self.constants: dict[str, Expr] = {}
        self.mass_action: dict[str, str] = {}  # by the text of the rate: most reactions share one

    def read(self, blocks: dict[str, list[Entry]]) -> Model:
        # Names come first, because a formula may read one that is declared further down.
        _read_entries(blocks["species"], self._name_species)
        _read_entries(blocks["parameters"] + blocks["functions"], self._name_symbol)
        _read_entries(blocks["groups"], self._name_group)
        _read_entries(blocks["groups"], self._group)
        _read_entries(blocks["parameters"], self._parameter)
        _read_entries(blocks["functions"], self._function)
        _read_entries(blocks["species"], self._amount)
        self._place_parameters()
        if self.draft.is_scaled:  # else a fixed species is rounded too, as run_network does
            self.draft.fixed |= self.fixed
        self.rounding.settle_species()
        _read_entries(blocks["reactions"], self._reaction)
        return self.draft.model()

    def _formula(self, text: str) -> Expr:
        return parse_formula(text, self.meanings.get)

    def _name_species(self, entry: Entry) -> None:
        written = entry.text.split()[0]
        pattern = written.replace("$", "")
        if "`" in pattern:
            raise ModelError(f"a species cannot have a backtick: {brief(pattern)}")
        keys = str(entry.number), written, pattern
        if not entry.number or not pattern or any(key in self.species for key in keys):
            raise ModelError("each species needs a pattern and an index from 1 up of its own")
        name = self.draft.names.claim(pattern)
        self.species |= dict.fromkeys(keys, name)
        if "$" in written:
            self.fixed.add(name)

    def _amount(self, entry: Entry) -> None:
        _, *text = entry.text.split(maxsplit=1)
        amount = self._formula(text[0]) if text else ZERO
        self.draft.species[self.species[str(entry.number)]] = self.draft.in_molecules(amount)

    def _name_symbol(self, entry: Entry) -> None:
        symbol, _ = _declaration(entry)
        if symbol in self.names:
            raise ModelError(f"the name {symbol} is given twice")
        self.names[symbol] = self.draft.names.claim(symbol)
        self.meanings[symbol] = Name(self.names[symbol])

    def _parameter(self, entry: Entry) -> None:
        symbol, text = _declaration(entry)
        self.constants[self.names[symbol]] = self._formula(text)

    def _function(self, entry: Entry) -> None:
        symbol, text = _declaration(entry)
        self.draft.definitions[self.names[symbol]] = self._formula(text)

    def _place_parameters(self) -> None:
        """Add the parameters, as definitions if they read a group, a function or the time."""
        varying = readers([TIME.name, *self.draft.definitions], in_dependency_order(self.constants))
        for name, formula in self.constants.items():
            if name in varying:
                self.draft.definitions[name] = formula
            else:
                self.draft.parameters[name] = formula

    def _name_group(self, entry: Entry) -> None:
        symbol, _ = _declaration(entry)
        if symbol in self.groups:
            raise ModelError(f"the group {symbol} is given twice")
        self.groups[symbol] = self.draft.names.claim(symbol)

    def _group(self, entry: Entry) -> None:
        symbol, text = _declaration(entry)
        terms = []
        for member in _ITEM.findall(text):
            match = _MEMBER.fullmatch(member)
            assert match
            weight = number(float(match[1] or 1))
            terms.append(multiply(weight, Name(self._species_at(match[2]))))
        name = self.groups[symbol]
        self.draft.definitions[name] = add(*terms)
        self.draft.recorded_definitions.append(name)
        # Where a parameter has the same name, run_network's formulas read the parameter.
        self.meanings.setdefault(symbol, self.draft.in_units(Name(name)))

    def _species_at(self, index: str) -> str:
        if index not in self.species:
            raise ModelError(f"no species has the index {brief(index)}")
        return self.species[index]

    def _reaction(self, entry: Entry) -> None:
        fields = entry.text.split(maxsplit=2)
        if len(fields) < 3:
            raise ModelError(f"expected reactants, products and a rate, got {brief(entry.text)}")
        reactants, products = (
            [self._species_at(index) for index in _ITEM.findall(side) if index != "0"]
            for side in fields[:2]
        )
        name = self.draft.names.claim(f"R{entry.number}")
        sides = equation(self._changed(reactants), self._changed(products))
        self.draft.reactions[name] = f"{sides} @ {self._propensity(fields[2], reactants)}"

    def _changed(self, names: list[str]) -> dict[str, int]:
        return Counter(name for name in names if name not in self.fixed)

    def _propensity(self, rate: str, reactants: list[str]) -> str:
        draft = self.draft
        is_plain = not draft.is_scaled and self.fixed.isdisjoint(reactants)
        if is_plain and rate in self.mass_action:
            return self.mass_action[rate]
        if law := _NAMED_LAW.fullmatch(rate):
            constants = [self._formula(text) for text in law[3].split()]
            formula = named_law(law[2], constants, self._reactants(reactants))
            return show(draft.in_molecules(multiply(self._formula(law[1] or "1"), formula)))
        if not is_plain:
            for name in self.fixed.intersection(reactants):
                self.rounding.check_enough(name, reactants.count(name))
            formula = named_law("Ele", [self._formula(rate)], self._reactants(reactants))
            return show(draft.in_molecules(formula))
        self.mass_action[rate] = f"mass_action({show(self._formula(rate))})"
        return self.mass_action[rate]

    def _reactants(self, names: list[str]) -> list[Reactant]:
        reactants = []
        taken: dict[str, int] = {}
        for name in names:
            left = less(Name(name), taken.get(name, 0))
            if name in taken and name not in self.draft.species:  # a fixed amount, maybe below 1
                left = call("max", left, ZERO)
            taken[name] = taken.get(name, 0) + 1
            reactants.append(Reactant(self.draft.in_units(Name(name)), self.draft.in_units(left)))
        return reactants


def _declaration(entry: Entry) -> tuple[str, str]:
    match = _DECLARATION.fullmatch(entry.text)
    if not match:
        raise ModelError(f"expected a name, got {brief(entry.text)}")
    if match[2] and match[2].strip():
        raise ModelError(f"the function {match[1]} has arguments, which is not supported")
    return match[1], match[3]
