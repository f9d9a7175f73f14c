"""The network that every model expands to, and the order in which its formulas read each other.

Each entry of a network is a *family*: those elements of one array that share an expression tree.
An element's *flat name* is its array's name with its labels, such as `S[child]`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.dates import Calendar
from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.trees import ZERO, Call, Expr, Initial, Name, names_in
from gillespie_dask.expressions.vectors import Vector
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.elementwise import parts_of, select, unroll
from gillespie_dask.model.network.families import Families, Numbering
from gillespie_dask.model.network.register import Register
from gillespie_dask.model.network.series import TimeSeries
from gillespie_dask.typedefs import Floats, Ints

T = TypeVar("T")

READABLE = ("species", "parameters", "definitions")
SECTIONS = (*READABLE, "reactions", "invariants", "events", "assignments", "observations")


@dataclass(frozen=True)
class Timed:
    """A propensity that is a Python function of the counts and of the time.

    Args:
        function: It is called as `function(state, time)`, and returns each replicate's propensity.
            `state` has the counts, with a row for each species and a column for each replicate.
            `time` has each replicate's time.
        breakpoints: The only times at which the function's value may change while the counts do
            not.

    Example:
        Feed for two units of time, and then no more:

        >>> import numpy as np
        >>> feeding = gd.Timed(lambda state, time: np.where(time < 2, 5.0, 0.0), breakpoints=[2])
        >>> model = gd.Model(species={"A": 0}, reactions={"feed": ("0 -> A", feeding)})
        >>> ds = gd.Ensemble(model, times=[2, 4], replicates=5, seed=1).run()
        >>> ds["counts"].sel(time=2, drop=True).equals(ds["counts"].sel(time=4, drop=True))
        True
    """

    function: Callable[[Any, Any], Any]
    breakpoints: Sequence[float]


Callback: TypeAlias = Callable[[Any], Any] | Timed


class Steps(NamedTuple):
    """A piecewise-constant parameter: each value holds from its time on."""

    times: tuple[Expr, ...]
    values: tuple[Expr, ...]


Parameter: TypeAlias = Expr | Steps | Initial | TimeSeries
Source: TypeAlias = int | Vector | Parameter  # of a value at the start; the first two are counts


class Reaction(NamedTuple):
    """A reaction, or a family of them. Each side maps its species to their stoichiometry."""

    reactants: dict[Name, int]
    products: dict[Name, int]
    propensity: Expr | Callback
    varying: tuple[tuple[Name, Expr], ...] = ()  # further products, whose number is an expression
    after: Expr | None = None  # the products come this much later
    is_stay: bool = False  # it has no propensity: each individual leaves `after` its own time

    @property
    def changes(self) -> dict[Name, int]:
        """The net change in each species that has one, but for the varying products."""
        net = {name: -count for name, count in self.reactants.items()}
        for name, count in self.products.items():
            net[name] = net.get(name, 0) + count
        return {name: change for name, change in net.items() if change}


class Repeat(NamedTuple):
    """The times `first`, `first + every` and so on, up to `last`."""

    every: Expr
    first: Expr = ZERO
    last: Expr | None = None


class Event(NamedTuple):
    """An event's trigger. What it changes is in the network's `assignments`.

    It fires at the times of `at`, `repeat` or `register`, or whenever `when` turns true.
    """

    at: tuple[Expr, ...]
    when: Expr | None
    fires_at_start: bool = True
    persistent: bool = True
    values_from_trigger: bool = False
    repeat: Repeat | None = None
    after: Expr | None = None  # it fires this long after its trigger
    register: Register | None = None


class Assignment(NamedTuple):
    """One item under an event's `set` or `draw`."""

    event: Name
    rank: Expr  # plain numbers, which put those of one event in written order
    target: Name | None  # None for a named draw, which later ones read by this entry's name
    value: Expr


class Block(NamedTuple):
    """Some elements of an array, or a single value, before they are divided into families.

    The trees of its `item` still read whole arrays, by their declared names.
    """

    section: str
    name: str
    places: Ints | None
    item: Any


@dataclass(frozen=True)
class Network:
    """A model after expansion. Each section holds its families by name, in written order."""

    families: Families
    species: dict[str, int | Vector | Expr]
    parameters: dict[str, Parameter]
    definitions: dict[str, Expr]
    reactions: dict[str, Reaction]
    invariants: dict[str, Expr | Callback]
    events: dict[str, Event]
    assignments: dict[str, Assignment]
    observations: dict[str, Call]  # of a distribution; a reaction's name there is its firings
    record: tuple[str, ...]  # as it is written
    calendar: Calendar | None = None
    hints: Mapping[str, str] = field(default_factory=dict, compare=False, kw_only=True)
    # For the declared observations that have one, the length of time whose firings they count.
    over: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    # The declared names that move between events. Each is kept as an `Initial` parameter, and a
    # reaction can change it. The rate of one under `variables:` is a hidden reaction that makes it.
    variables: tuple[str, ...] = field(default=(), kw_only=True)
    # Those of them that the model declares as species, in written order; see continuum.py.
    continuous: tuple[str, ...] = field(default=(), kw_only=True)
    # Whether a run takes all counts as real numbers, as the mean field does even with no species.
    has_no_counts: bool = field(default=False, kw_only=True)
    # Whether it belongs to a store of 0.1.0 or 0.2.0. Those releases saw a zero through fewer
    # operations, so they kept more reactions, and a store's labels and paths depend on that.
    has_old_zeros: bool = field(default=False, compare=False, kw_only=True)
    # What the families were divided from, unless every element is written out.
    blocks: tuple[Block, ...] = field(default=(), compare=False, kw_only=True)

    def __getstate__(self) -> dict[str, Any]:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    @property
    def axes(self) -> Axes:
        """The labels of each axis, and the axes of each array."""
        return self.families.axes

    @property
    def is_written_out(self) -> bool:
        """True if each entry is a single element, under its flat name."""
        return not self.blocks

    @cached_property
    def _cache(self) -> dict[str, Any]:
        """What has been worked out from this network in this process."""
        return {}

    def remembered(self, kind: str, key: Any, work: Callable[[], T], most: int = 4) -> T:
        """Return the result of `work`, cached for the `most` latest keys of a kind.

        Keys are compared for equality, so they need no hash.
        """
        known: list[tuple[Any, T]] = self._cache.get(kind, [])
        for known_key, result in known:
            if known_key == key:
                return result
        result = work()
        self._cache[kind] = [(key, result), *known][:most]
        return result

    def numbering(self, section: str) -> Numbering:
        """Return the position of each element of a section, in written order."""
        names = getattr(self, section)
        return self.remembered(section, None, lambda: self.families.numbering(section, names))

    def written(self, name: str, rows: Ints | None = None) -> list[Any]:
        """Return a family's elements, or those in these rows, each written out in flat names."""
        section = self.families.sections[self.families.array_of(name)]
        item = getattr(self, section)[name]
        size = self.families.sizes.get(name)
        if rows is not None and size is not None:
            item = select(item, rows)
            size = len(rows)
        return [item] if self.is_written_out else unroll(item, size, self.families.spell)

    def element(self, flat_name: str) -> Any:
        """Return the entry of one element, written out in flat names."""
        [(name, _)] = self.families.locate([flat_name])
        rows = name.places.array if isinstance(name.places, Vector) else None
        return self.written(name.name, rows)[0]

    @cached_property
    def callbacks(self) -> list[Callback]:
        """The propensities and invariants that are Python callables."""
        rates = (reaction.propensity for reaction in self.reactions.values())
        return [rule for rule in (*rates, *self.invariants.values()) if not isinstance(rule, Expr)]

    @cached_property
    def has_delays(self) -> bool:
        """True if any reaction or event has an `after`."""
        parts: list[Reaction | Event] = [*self.reactions.values(), *self.events.values()]
        return any(part.after is not None for part in parts)

    @cached_property
    def has_registers(self) -> bool:
        """True if any event is a table of movements."""
        return any(event.register for event in self.events.values())

    @cached_property
    def assigned(self) -> frozenset[str]:
        """The species and parameters that events set, and the variables."""
        targets = (assignment.target for assignment in self.assignments.values())
        return self.variable_families.union(target.name for target in targets if target)

    @cached_property
    def variable_families(self) -> frozenset[str]:
        """The families that the `variables` are divided into."""
        return frozenset(name for array in self.variables for name in self.families.of(array))

    @cached_property
    def amounts(self) -> frozenset[str]:
        """The families that are never negative: species, whole or continuous, and their stages."""
        signed = {array for array in self.variables if rate_name(array) in self.families.sections}
        real = (
            name for name in self.variable_families if self.families.array_of(name) not in signed
        )
        return frozenset([*self.species, *real])

    @cached_property
    def variable_numbering(self) -> Numbering:
        """The position of each element among the variables, in the order of `variables`."""
        sections = dict.fromkeys(self.variables, "variables")
        families = replace(self.families, sections=sections)
        in_order = (name for name in self.parameters if name in self.variable_families)
        return families.numbering("variables", list(in_order))

    @cached_property
    def flowing(self) -> frozenset[str]:
        """The families of reactions that change only variables, and so flow instead of firing."""

        def flows(reaction: Reaction) -> bool:
            changed = {name.name for name in (*reaction.changes, *dict(reaction.varying))}
            if not changed:  # it only counts something, which is whole while any species is
                return self.has_no_counts and reaction.after is None
            return reaction.after is None and changed <= self.variable_families

        if not (self.variables or self.has_no_counts):
            return frozenset()
        return frozenset(name for name, reaction in self.reactions.items() if flows(reaction))

    def is_variable(self, name: str) -> bool:
        """Return True if a name is a variable, an array of them or an element of one."""
        element = None if name in self.families.sections else self.axes.find(name)
        return (element[0] if element else name) in self.variables

    def is_rate(self, reaction: str) -> bool:
        """Return True if a family of reactions is a declared variable's rate, of either sign."""
        return reaction.startswith(rate_name(""))

    def counts_firings(self, elements: Sequence[str]) -> NDArray[np.bool_]:
        """Return for each element of an observation whether it reads a reaction or an event."""
        reads_firings = np.zeros(len(elements), bool)
        for family, places in self.families.locate(elements):
            read = names_in(self.observations[family.name])
            reads_firings[places] = any(
                name in self.reactions or name in self.events for name in read
            )
        return reads_firings

    def lengths_over(self, elements: Sequence[str]) -> Floats:
        """Return the `over` of each element of an observation, or NaN if it has none."""
        lengths = np.full(len(elements), np.nan)
        for name, (_, places) in self.families.gather(elements).items():
            lengths[places] = self.over.get(name, np.nan)
        return lengths

    @cached_property
    def counts_events_over(self) -> bool:
        """True if an observation with `over` reads an event, which can fire at the start."""
        laws = (self.observations[name] for array in self.over for name in self.families.of(array))
        return any(name in self.events for law in laws for name in names_in(law))

    @cached_property
    def read_only_by_observations(self) -> tuple[str, ...]:
        """The declared parameters that shape reports and no path, so that data may give them."""

        def arrays_read_by(*sections: str) -> set[str]:
            entries = (entry for section in sections for entry in getattr(self, section).values())
            parts = (part for entry in entries for part in parts_of(entry))
            direct = (name for part in parts if isinstance(part, Expr) for name in names_in(part))
            names = reachable(direct, self.definitions)
            return {self.families.array_of(name) for name in names}

        if self.callbacks:  # which may read anything
            return ()
        others = [name for name in SECTIONS if name not in ("definitions", "observations")]
        arrays = arrays_read_by("observations") - arrays_read_by(*others)
        return tuple(name for name in self.families.declared("parameters") if name in arrays)

    @cached_property
    def assignments_of(self) -> dict[str, dict[str, Assignment]]:
        """The assignments of each event, by their names and in written order."""
        by_event: dict[str, dict[str, Assignment]] = {name: {} for name in self.events}
        for name, assignment in self.assignments.items():
            by_event[assignment.event.name][name] = assignment
        return by_event


def rate_name(variable: str) -> str:
    """Return the name of the hidden reaction whose rate is that of a declared variable."""
    return f"`rate {variable}"


def dependency_order(reads: Mapping[str, Iterable[str]]) -> list[str]:
    """Return the keys of `reads`, each after all the keys that it reads. Refuse a cycle."""
    graph = {name: [read for read in names if read in reads] for name, names in reads.items()}
    if not any(graph.values()):  # as for most models' parameters, which every run sorts
        return list(graph)
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise ModelError(circular(error.args[1][::-1])) from None


def in_dependency_order(formulas: Mapping[str, Expr]) -> dict[str, Expr]:
    """Return the same formulas, each after those that it reads."""
    order = dependency_order({name: names_in(formula) for name, formula in formulas.items()})
    return {name: formulas[name] for name in order}


def circular(cycle: Sequence[str]) -> str:
    """Return the message for names that read each other in a cycle."""
    return f"{cycle[0]} is defined in terms of itself: {' -> '.join(cycle[:12])}"


def reachable(roots: Iterable[str], formulas: Mapping[str, Expr]) -> set[str]:
    """Return the names in `roots`, and all that they read through `formulas`."""
    reached = set(roots)
    stack = [name for name in reached if name in formulas]
    while stack:
        for name in names_in(formulas[stack.pop()]):
            if name not in reached:
                reached.add(name)
                if name in formulas:
                    stack.append(name)
    return reached


def readers(sources: Iterable[str], formulas: Mapping[str, Expr]) -> set[str]:
    """Return the names in `sources`, and all that read them through `formulas`.

    The formulas must be in dependency order.
    """
    affected = set(sources)
    for name, formula in formulas.items():
        if not affected.isdisjoint(names_in(formula)):
            affected.add(name)
    return affected
