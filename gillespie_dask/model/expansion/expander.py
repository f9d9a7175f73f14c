"""Expands a normalised model into its network, and checks every name and rule on the way."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.keys import parse_filter, parse_key
from gillespie_dask.expressions.parser import Loop, Reference
from gillespie_dask.expressions.trees import TIME, Expr, Initial, Name, names_in
from gillespie_dask.expressions.vectors import Vector, frozen
from gillespie_dask.model.expansion import sparsity
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.expansion.cells import COUNT, Cells, is_exact_count, with_digits_read
from gillespie_dask.model.expansion.dividing import divide, in_order
from gillespie_dask.model.expansion.events import EventBinder, register_blocks
from gillespie_dask.model.expansion.filters import kept_places
from gillespie_dask.model.expansion.indexing import free_loops, position
from gillespie_dask.model.expansion.names import check_names
from gillespie_dask.model.expansion.observations import ObservationBinder
from gillespie_dask.model.expansion.reactions import ReactantCheck, ReactionBinder
from gillespie_dask.model.expansion.scopes import ELEMENT, Scope, common, in_families
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.elementwise import select
from gillespie_dask.model.network.network import (
    READABLE,
    Block,
    Network,
    Reaction,
    Steps,
    Timed,
    dependency_order,
    rate_name,
)
from gillespie_dask.model.network.register import is_register
from gillespie_dask.model.network.series import is_series, series_of
from gillespie_dask.model.network.sparse import PLACES, is_sparse
from gillespie_dask.model.network.start import formulas_of
from gillespie_dask.model.reactions import written_equation
from gillespie_dask.model.schema import NAMED_SECTIONS, at, calendar_of, placed


def expand(spec: Mapping[str, Any], *, has_old_zeros: bool) -> Network:
    """Return the network of a normalised model whose dates have become days.

    For `has_old_zeros`, see `Network`.
    """
    return _Expander(spec, has_old_zeros).network()


class _Expander:
    """Declares every name, binds each entry to blocks, and divides those into families.

    A block is some elements of an array that share one expression tree.
    """

    def __init__(self, spec: Mapping[str, Any], has_old_zeros: bool) -> None:
        self.spec = spec
        self._has_old_zeros = has_old_zeros
        self.axes = Axes({axis: tuple(labels) for axis, labels in spec.get("axes", {}).items()})
        self.sections: dict[str, str] = {}
        self.keys: dict[str, tuple[str, tuple[Loop, ...]]] = {}  # by name
        self._variables: dict[str, None] = {}  # whose section is "parameters"
        for section in NAMED_SECTIONS:
            for key in spec.get(section, ()):
                self._at_entry(section, key, self._declare)
        readable = [name for name, section in self.sections.items() if section in READABLE]
        species = {name for name, section in self.sections.items() if section == "species"}
        self.binder = Binder(self.axes, readable, species, has_old_zeros=has_old_zeros)
        self._reactions = ReactionBinder(self.binder, self.sections, self._variables)
        self._events = EventBinder(self.binder, self.sections, self._check_constant)
        self._observations = ObservationBinder(self.axes, self.sections)
        self._over: dict[str, float] = {}
        self._examined: set[str] = set()  # the arrays whose elements have been found

    def network(self) -> Network:
        if not any(section in READABLE for section in self.sections.values()):
            raise ModelError(
                "a model needs at least one entry under 'species', 'variables' or 'parameters'"
            )
        for name in self.axes.arrays:
            self._find_elements(name)
        blocks = [
            block
            for section in NAMED_SECTIONS
            for key in self.spec.get(section, ())
            for block in self._at_entry(section, key, self._blocks)
        ]
        with at("invariants"):
            blocks += self._invariants()
        sections = self.sections | {block.name: block.section for block in blocks}
        if self.axes.arrays:
            blocks = in_order(self.axes, blocks)
        network = Network(
            **divide(self.axes, sections, blocks, {}),
            record=tuple(self.spec.get("record", ())),
            calendar=calendar_of(self.spec),
            hints=self.spec.get("hints", {}),
            over=self._over,
            variables=tuple(self._variables),
            has_old_zeros=self._has_old_zeros,
            blocks=tuple(blocks) if self.axes.labels else (),
        )
        self._check(network)
        return network

    def _check(self, network: Network) -> None:
        with at("definitions"):
            dependency_order(
                {name: names_in(formula) for name, formula in network.definitions.items()}
            )
        with at("record"):
            check_names(network.record, self.axes, self.sections)
        reactants = ReactantCheck(network)

        def check(section: str, key: str) -> None:
            for name in network.families.of(parse_key(key)[0]):
                reactants.check(name, self.spec[section][key])

        if self.spec.get("check_reactants", True):
            for key in self.spec.get("reactions", ()):
                self._at_entry("reactions", key, check)

    def _at_entry(self, section: str, key: str, work: Callable[[str, str], Any]) -> Any:
        """Return `work(section, key)`, and put that place before any error that has none."""
        try:
            return work(section, key)
        except ModelError as error:
            raise error if error.place else placed(error, section, key) from None

    def _declare(self, section: str, key: str) -> None:
        name, loops = parse_key(key)
        if name == TIME.name:
            raise ModelError("'time' is reserved for the clock")
        if not name or name != name.strip() or "`" in name or not name.isprintable():
            raise ModelError("a name must be printable, with no backtick and no space at its ends")
        if name in self.sections or name in self.axes.labels:
            first = "variables" if name in self._variables else self.sections.get(name, "axes")
            raise ModelError(f"{name} is already declared under {first}")
        if section == "variables":
            self._variables[name] = None
            section = "parameters"
        if parse_filter(key) is not None and section in READABLE:
            raise ModelError(
                "only the indices of reactions, events and observations can be filtered"
            )
        self.sections[name] = section
        self.keys[name] = (key, loops)
        if loops:
            self.axes.declare(name, tuple(loop.axis for loop in loops))

    def _find_elements(self, name: str) -> None:
        """Note in `axes.kept` which elements an array has, if it is sparse or filtered."""
        if name not in self.axes.arrays or name in self._examined or name in self._variables:
            return
        self._examined.add(name)
        key, _ = self.keys[name]
        kept = self._at_entry(self.sections[name], key, self._kept_places)
        if kept is not None:
            self.axes.kept[name] = Vector(kept)

    def _kept_places(self, section: str, key: str) -> Any:
        """Return the row-major places of the elements that exist, or None if all do.

        An array over several axes lacks the elements that a sparse array in its formula makes zero.
        """
        name, loops = parse_key(key)
        value = self.spec[section][key]
        kept = None
        if section == "parameters" and is_sparse(value):
            return np.ravel_multi_index(value[PLACES], self.axes.shape(self.axes.arrays[name]))
        text = written_equation(value).rate if section == "reactions" else value
        if len(loops) > 1 and isinstance(text, str) and section not in ("species", "observations"):

            def is_sparse_here(reference: Reference) -> bool:
                if self.sections.get(reference.name) in READABLE:
                    self._find_elements(reference.name)
                return self.binder.support(reference, loops, 2) is not None

            support = self.binder.support_among(self.binder.parse(text), is_sparse_here)
            if support:
                locate = partial(position, self.axes, Scope())
                _, kept = sparsity.entries(self.axes, loops, support, 1, locate)
        condition = parse_filter(key)
        return kept if condition is None else kept_places(self.axes, loops, condition, kept)

    def _blocks(self, section: str, key: str) -> list[Block]:
        """Return the blocks of one entry of the model."""
        name, loops = parse_key(key)
        value = self.spec[section][key]
        if section == "events" and is_register(value):
            return register_blocks(name, value, self.binder, self._first_species())
        scope = Scope.of_array(self.axes, name, loops) if loops else Scope()
        self.binder.spend(scope.size or 0)
        if section == "variables":
            return self._variable_blocks(name, value, scope)
        families = in_families(scope, self._builder(section, value))
        blocks = [Block(section, name, rows, item) for rows, item in families]
        if section == "events":
            blocks += self._events.assignments(name, value, scope)
        if section == "observations" and isinstance(value, dict):
            laws = [block.item for block in blocks]
            self._over[name] = self._observations.length(value["over"], laws)
        return blocks

    def _variable_blocks(self, name: str, value: Mapping[str, Any], scope: Scope) -> list[Block]:
        """Return the blocks of a variable: its first values, and the reactions that move it."""
        rates = _cells(value["rate"])

        def bind_rate(group: Scope) -> Reaction:
            variable = Name(name, None if group.size is None else frozen(_rows(group)))
            return Reaction({}, {variable: 1}, self.binder.expression(rates, group))

        firsts = in_families(scope, self._builder("parameters", {"initial": value["initial"]}))
        moves = in_families(scope, bind_rate)
        return [
            *(Block("parameters", name, rows, first) for rows, first in firsts),
            *(Block("reactions", rate_name(name), rows, move) for rows, move in moves),
        ]

    def _builder(self, section: str, value: Any) -> Callable[[Scope], Any]:
        """Return the function that binds an entry for the elements in a scope."""
        expression = self.binder.expression
        if section == "reactions":
            return lambda scope: self._reactions.reaction(value, scope)
        if section == "events":
            return lambda scope: self._events.trigger(value, scope)
        if section == "observations":
            law = value["law"] if isinstance(value, dict) else value
            return lambda scope: self._observations.observation(law, scope)
        if section == "species":
            counts = _cells(with_digits_read(value), are_counts=True)
            return lambda scope: self._count(counts, scope)
        if is_series(value):
            series = series_of(value)
            return lambda scope: series if scope.size is None else select(series, _rows(scope))
        if isinstance(value, dict) and "initial" in value:
            first = _cells(value["initial"])
            return lambda scope: Initial(expression(first, scope, once=True))
        if isinstance(value, dict) and "steps" in value:
            levels = [_cells(level) for level in value["steps"].values()]

            def bind_steps(scope: Scope) -> Expr | Steps:
                times = tuple(expression(time, scope) for time in value["steps"])
                values = tuple(expression(level, scope) for level in levels)
                return self._constant(Steps(times, values))

            return bind_steps
        cells = _cells(value["values"] if isinstance(value, dict) else value)
        if section == "definitions":
            return lambda scope: expression(cells, scope)
        return lambda scope: self._constant(expression(cells, scope))

    def _count(self, value: Any, scope: Scope) -> int | Vector | Expr:
        """Bind an initial count. Whole numbers stay integers, since float64 might round them."""
        if isinstance(value, Cells) and common(value.kinds[_rows(scope)]) == COUNT:
            return Vector(value.counts[_rows(scope)])
        return value if is_exact_count(value) else self.binder.expression(value, scope, once=True)

    def _constant(self, source: Expr | Steps) -> Expr | Steps:
        self._check_constant(formulas_of(source))
        return source

    def _check_constant(self, formulas: Sequence[Expr]) -> None:
        for formula in formulas:
            for name in names_in(formula):
                if self.sections.get(name) != "parameters" or name in self._variables:
                    raise ModelError(
                        f"only parameters can be read here, and {name} is not one. A value that "
                        f"follows it belongs under definitions; a parameter that keeps its value "
                        f"from the start is written {{initial: ...}}"
                    )

    def _first_species(self) -> dict[str, int]:
        """Return the position, among all species, of the first element of each one declared."""
        names = [name for name, section in self.sections.items() if section == "species"]
        firsts = np.cumsum([0, *map(self.axes.count, names)]).tolist()
        return dict(zip(names, firsts, strict=False))

    def _invariants(self) -> Iterator[Block]:
        for number, rule in enumerate(self.spec.get("invariants", ())):
            name = f"`invariant {number}"
            scope = Scope()
            if callable(rule) or isinstance(rule, Timed):
                yield Block("invariants", name, None, rule)
                continue
            loops = free_loops(self.axes, self.binder.parse(str(rule)), scope)
            if loops:
                scope, _, _ = self.binder.nest(scope, loops)
            for rows, condition in in_families(scope, partial(self.binder.expression, rule)):
                yield Block("invariants", name, rows, condition)


def _cells(value: Any, *, are_counts: bool = False) -> Any:
    return Cells(value, are_counts=are_counts) if isinstance(value, list | np.ndarray) else value


def _rows(scope: Scope) -> Any:
    """Return the places, in the entry's array, of the elements in scope."""
    return scope.indices[ELEMENT][1]
