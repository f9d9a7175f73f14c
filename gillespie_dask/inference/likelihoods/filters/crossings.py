"""Works out the recorded names of a panel that read several units, such as a sum over the towns.

Such a *crossing* is cut into *pieces* that each lie within one unit, which that unit's filter
records. The pieces of a sum are added up as the units finish, so memory does not grow with their
number. What is left of the formula is then evaluated on those sums.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gillespie_dask.distributions.streams import fanned_out
from gillespie_dask.distributions.table import WITH_REAL_TRIALS
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import TIME, ZERO, Call, Expr, Name, names_in, nodes
from gillespie_dask.model.network.network import Network
from gillespie_dask.model.network.units import SEVERAL, Units
from gillespie_dask.problem.prepare.problem import hidden_name
from gillespie_dask.problem.start.first_draws import DrawMany
from gillespie_dask.typedefs import Floats, Ints, Words


class Piece(NamedTuple):
    """A formula that one unit records for a crossing."""

    name: str
    formula: Expr
    # The place of the observation that it is part of, whose firings it counts; or None.
    report: int | None


class Crossings:
    """The crossings among some recorded `names`, and the `totals` of those names.

    Attributes:
        pieces: by unit, what it records for them.
        terms: by unit, a name that it records and the number of the sum to add that to.
        sum_count: how many such sums there are.
    """

    def __init__(
        self, units: Units, names: Sequence[str], homes: Ints, totals: Sequence[tuple[str, Ints]]
    ) -> None:
        self.pieces = defaultdict[int, list[Piece]](list)
        self.terms = defaultdict[int, list[tuple[str, int]]](list)
        self.sum_count = 0
        self._units = units
        self._cut_before: dict[tuple[int, int | None], Expr] = {}
        self._sinks: dict[str, Expr] = {}
        self._formulas: dict[int, Expr] = {}  # by place among the names, and then the totals
        self._laws: dict[int, Call] = {}  # of the observations

        for place in np.flatnonzero(homes == SEVERAL).tolist():
            if names[place] in units.flat.observations:
                law = units.flat.observations[names[place]]
                op = WITH_REAL_TRIALS.get(law.op, law.op) if units.flat.variables else law.op
                self._laws[place] = Call(op, tuple(self._cut(arg, place) for arg in law.args))
            else:
                self._formulas[place] = self._cut(Name(names[place]), None)
        for place, (_, terms) in enumerate(totals, len(names)):
            is_crossing = homes[terms] == SEVERAL
            within = [(int(homes[term]), names[term]) for term in terms[~is_crossing]]
            others = (Name(f"name {term}") for term in terms[is_crossing])
            self._formulas[place] = Call("+", (ZERO, self._sum_of(within), *others))

    def __bool__(self) -> bool:
        return bool(self._formulas or self._laws)

    def evaluate(
        self, sums: Floats, times: Floats, stream: Words, draw_many: DrawMany
    ) -> dict[int, Floats]:
        """Return each crossing's and each total's values, by its place among the names.

        `sums` is (sum, time, particle). The reports of observations are drawn from branches of the
        one `stream`.
        """
        shape = sums.shape[1:]
        known = {f"sum {number}": values for number, values in enumerate(sums)}
        known[TIME.name] = times[:, None]

        def value_of(expr: Expr) -> Floats:
            with np.errstate(all="ignore"):
                return np.broadcast_to(evaluate(expr, known), shape)

        streams = fanned_out(stream, len(self._laws))
        for branch, (place, law) in zip(streams, self._laws.items(), strict=True):
            arguments = [value_of(arg).flatten() for arg in law.args]
            reports = draw_many(law.op, arguments, fanned_out(branch[None], len(arguments[0])))
            known[f"name {place}"] = reports.reshape(shape)
        for place, formula in self._formulas.items():
            known[f"name {place}"] = value_of(formula)
        return {place: known[f"name {place}"] for place in (*self._laws, *self._formulas)}

    def means(self, sum_means: Floats) -> dict[int, Floats]:
        """Return the means of those that only add up pieces, given the sums' (sum, time) means."""
        known = {f"sum {number}": means for number, means in enumerate(sum_means)}
        by_place = {}
        for place, formula in self._formulas.items():
            only_adds = all(node.op == "+" for node in nodes(formula) if isinstance(node, Call))
            if only_adds and known.keys() >= set(names_in(formula)):
                by_place[place] = known[f"name {place}"] = evaluate(formula, known)
        return by_place

    def _cut(self, expr: Expr, report: int | None) -> Expr:
        """Return the same formula in terms of sums of pieces. Formulas may share a long sum."""
        if isinstance(expr, Name) and expr.name in self._units.shared_sinks:
            return self._sink(expr)
        if isinstance(expr, Name) and self._unit_with(expr) == SEVERAL:
            expr = self._units.flat.definitions[expr.name]
            return self._cut(expr, None)
        if not isinstance(expr, Call):
            return self._added([expr], report)
        key = id(expr), report
        if key not in self._cut_before:
            if self._unit_with(expr) != SEVERAL:
                self._cut_before[key] = self._added([expr], report)
            elif expr.op == "+":
                self._cut_before[key] = self._added(expr.args, report)
            else:
                args = tuple(self._cut(arg, report) for arg in expr.args)
                self._cut_before[key] = Call(expr.op, args)
        return self._cut_before[key]

    def _sink(self, sink: Name) -> Expr:
        """Return the sum of the units' parts of a sink that they share."""
        if sink.name not in self._sinks:
            holders = self._units.shared_sinks[sink.name]
            self._sinks[sink.name] = self._sum_of([self._piece(unit, sink) for unit in holders])
        return self._sinks[sink.name]

    def _piece(self, unit: int, formula: Expr, report: int | None = None) -> tuple[int, str]:
        """Have a unit record a formula, and return the unit with the name that it has there."""
        name = hidden_name("piece", str(len(self.pieces[unit])))
        self.pieces[unit].append(Piece(name, formula, report))
        return unit, name

    def _added(self, terms: Sequence[Expr], report: int | None) -> Expr:
        """Return the sum of some terms, with a piece for each of those that lie within a unit."""
        within = []
        others: list[Expr] = []
        for term in terms:
            unit = self._unit_with(term)
            if unit is None:
                others.append(term)
            elif unit == SEVERAL:
                others.append(self._cut(term, report))
            else:
                within.append(self._piece(unit, term, report))
        return Call("+", (ZERO, self._sum_of(within), *others))

    def _sum_of(self, within: Sequence[tuple[int, str]]) -> Expr:
        """Return a new sum of names that units record, each given with its unit."""
        if not within:
            return ZERO
        for unit, name in within:
            self.terms[unit].append((name, self.sum_count))
        self.sum_count += 1
        return Name(f"sum {self.sum_count - 1}")

    def _unit_with(self, expr: Expr) -> int | None:
        """Return a unit that has all that a formula reads, SEVERAL, or None if it needs none."""
        names = list(set(names_in(expr)) - {TIME.name})
        if not names:
            return None
        homes = np.unique(self._units.homes(names)).tolist()
        if SEVERAL in homes:
            return SEVERAL
        for unit in homes:
            if all(map(self._units.network(unit).families.section_of, names)):
                return int(unit)
        return SEVERAL


def with_pieces(network: Network, pieces: Sequence[Piece]) -> Network:
    """Return a unit's network with each piece as a definition, or as a report with no spread."""
    if not pieces:
        return network

    def extended() -> Network:
        definitions = {name: formula for name, formula, report in pieces if report is None}
        observations = {
            name: Call("normal", (formula, ZERO))
            for name, formula, report in pieces
            if report is not None
        }
        sections = network.families.sections | dict.fromkeys(definitions, "definitions")
        return replace(
            network,
            families=replace(
                network.families, sections=sections | dict.fromkeys(observations, "observations")
            ),
            definitions=network.definitions | definitions,
            observations=network.observations | observations,
        )

    return network.remembered("with pieces", tuple(pieces), extended)
