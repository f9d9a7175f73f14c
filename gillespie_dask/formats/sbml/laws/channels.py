"""Turns a reaction's law into channels: one, or two if the law is forward - backward.

A channel is a native reaction, which runs in one direction. To inline a rule is to write its
formula in place of its name, which a law needs if the rule hides a difference or a reactant.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.algebra import call, fold, multiply, number
from gillespie_dask.expressions.trees import ONE, ZERO, Expr, Name, factors, less, names_in, show
from gillespie_dask.formats.amounts import AmountRounding
from gillespie_dask.formats.draft import Draft, equation
from gillespie_dask.formats.sbml.laws.delays import Delayed, add_delayed
from gillespie_dask.formats.sbml.laws.differences import Likeness
from gillespie_dask.formats.sbml.laws.forms import (
    flattened,
    has_factor,
    rate_constant,
    with_falling_factorial,
    without_names,
)
from gillespie_dask.formats.sbml.laws.pair_counts import PairCounts
from gillespie_dask.formats.sbml.laws.rules import Rules, inlined
from gillespie_dask.formats.sbml.laws.splitting import Directions, Splitter, never_negative
from gillespie_dask.model.schema import at

MAX_RULES_TRIED = 50  # of one law, to see which can stay by name; past this all are inlined


class Reaction(NamedTuple):
    """A reaction as the file has it: in the file's units, with fixed species on its sides."""

    id: str
    name: str
    reactants: Counter[str]
    products: Counter[str]
    law: Expr
    is_reversible: bool
    is_propensity: bool  # whether the tool that wrote the law runs it as it stands
    later: Delayed | None

    @property
    def sides(self) -> tuple[Counter[str], Counter[str]]:
        return self.reactants, self.products


class _Reading(NamedTuple):
    """A law as it has been understood: whole, or split into its two directions."""

    parts: Sequence[Expr]  # the law, or its two directions, in the file's units
    inlined_rules: Sequence[str] = ()  # the rules that the parts no longer read by name
    outlined: Sequence[Expr] = ()  # the parts with all the rules that bear on their form


def add_channels(draft: Draft, rounding: AmountRounding, reactions: Sequence[Reaction]) -> None:
    """Add the reactions to a draft that already has all its species and definitions."""
    channels = _Channels(draft, rounding, reactions)
    for reaction in reactions:
        with at(f"reaction {reaction.id}"):
            channels.add(reaction)
    if channels.ambiguous:  # all are named at once, so that one more load can settle them
        first, *others = channels.ambiguous
        more = f" The same goes for {', '.join(others[:50])}." if others else ""
        raise ModelError(
            f"reaction {first}: its law can be read in two ways, with the same differential "
            f"equation but different noise. {channels.ambiguous[first]}.{more}"
        )
    for rule, rates in channels.stand_ins.items():
        draft.hints[f"set {rule}"] = (
            f"this rule is written out in the reactions that read it, so they would not follow; "
            f"set {', '.join(rates[:20])}{', ...' * (len(rates) > 20)} in its place, or a "
            f"parameter that it reads"
        )


class _Channels:
    """Adds each reaction's channels to a draft, and collects the laws that are ambiguous."""

    def __init__(
        self, draft: Draft, rounding: AmountRounding, reactions: Sequence[Reaction]
    ) -> None:
        self._draft = draft
        self._rounding = rounding
        self._rules = Rules(draft)
        self.ambiguous: dict[str, str] = {}  # the two readings, by the id of the reaction
        # A run cannot override an inlined rule, so each has definitions to override in its place.
        self.stand_ins: dict[str, list[str]] = defaultdict(list)
        changed: set[str] = set()
        for reaction in reactions:
            changed.update(reaction.reactants - reaction.products)
            changed.update(reaction.products - reaction.reactants)
            if reaction.later:
                changed.update(reaction.later.products)
        self._reacting = self._rules.readers(filter(draft.is_changing, changed))

    def add(self, reaction: Reaction) -> None:
        """Add a reaction's channels, with hints for the case that a rate turns negative."""
        draft = self._draft
        is_whole = reaction.is_propensity or reaction.later is not None
        split = draft.options.split.get(reaction.id, False if is_whole else None)
        if split and reaction.later:
            raise ModelError("a reaction with a delay cannot be split")
        try:
            reading = self._read(reaction, split)
        except ModelError as error:
            if split is not False:
                raise ModelError(
                    f"the form of its law cannot be judged, since with its rules written out "
                    f"{error}. To run it as written, pass split={{{reaction.id!r}: False}}"
                ) from None
            reading = _Reading([reaction.law])
        rates: Sequence[Expr] = self._rates(reaction, reading.parts)
        for rate, part, side in zip(rates, reading.parts, reaction.sides, strict=False):
            if rate != part:  # it is mass action, and counts distinct molecules
                for name, copies in side.items():
                    self._rounding.check_enough(name, copies)
        rates = list(map(self._zero_if_absent, rates, reaction.sides))
        # The `A - 1` in a count of pairs does not make a rate negative, so it is set aside.
        forms = reading.outlined or reading.parts
        pairs = [PairCounts(draft, side) for side in reaction.sides]
        paired_species = list(map(PairCounts.counted, pairs, forms))
        plain_forms = map(PairCounts.without_offsets, pairs, forms)
        may_be_negative = [
            self._rules.may_be_negative(form if paired else part)
            for part, form, paired in zip(reading.parts, plain_forms, paired_species, strict=True)
        ]
        if split:
            has_difference = reading.parts[1] != ZERO
            if paired_species[0] and not (has_difference or may_be_negative[0]):
                raise ModelError(
                    f"its law counts distinct molecules of {min(paired_species[0])}, and has no "
                    f"reverse direction to split off; leave it out of split"
                )
            may_be_negative[0] |= not has_difference  # it is then split by its sign
            rates = never_negative(Directions(*rates), may_be_negative)
        names = [reaction.name]
        if len(rates) == 2:
            names = [draft.names.claim(f"{reaction.name}_{way}") for way in Directions._fields]
        ways = reaction.sides, reaction.sides[::-1]
        channels = zip(names, rates, may_be_negative, paired_species, ways, strict=False)
        for name, rate, is_signed, paired, sides in channels:
            self._add_channel(name, rate, sides, reading.inlined_rules, reaction.later)
            if is_signed and not (split or reaction.later):
                draft.hints[f"negative {name}"] = (
                    f"To let a negative rate run the other way, import the original file with "
                    f"split={{{reaction.id!r}: True}}"
                )
            elif paired and not (is_signed or draft.is_scaled):
                draft.hints[f"negative {name}"] = (
                    f"If its law counts distinct molecules of {min(paired)} but reads a "
                    f"concentration, import the original file with molecules_per_unit=1"
                )

    def _add_channel(
        self,
        name: str,
        rate: Expr,
        sides: Sequence[Counter[str]],
        inlined_rules: Sequence[str],
        later: Delayed | None,
    ) -> None:
        draft = self._draft
        used, made = map(self._changed, sides)
        if inlined_rules:
            stand_in = draft.names.claim(f"{name}_rate")
            draft.definitions[stand_in] = rate
            rate = Name(stand_in)
            for rule in inlined_rules:
                self.stand_ins[rule].append(stand_in)
        propensity = _with_enough(draft.in_molecules(rate), used - made)
        if later:
            add_delayed(draft, name, used, made, propensity, later)
        else:
            draft.reactions[name] = f"{equation(used, made)} @ {show(propensity)}"

    def _read(self, reaction: Reaction, split: bool | None) -> _Reading:
        """Read a law whole or as two directions. If `split` is None, its form decides."""
        may_split = split or (split is None and self._rules.may_be_negative(reaction.law))
        if not (may_split or self._repeated(reaction.reactants)):
            return _Reading([reaction.law])
        outlines = self._rules.outlines(reaction.law, {*reaction.reactants, *reaction.products})
        law = inlined(reaction.law, outlines)
        best = Splitter(self._rules, *reaction.sides).best(law) if may_split else None
        if split or (best and best.likeness == Likeness.PLAIN):
            return self._least_inlined(reaction, outlines, best.directions if best else [law, ZERO])
        if best and best.likeness == Likeness.AMBIGUOUS and reaction.is_reversible:
            parts = self._least_inlined(reaction, outlines, best.directions).parts
            self.ambiguous[reaction.id] = self._both_readings(reaction, parts)
        return self._least_inlined(reaction, outlines, [law])

    def _least_inlined(
        self, reaction: Reaction, outlines: Mapping[str, Expr], parts: Sequence[Expr]
    ) -> _Reading:
        """Derive `parts` again, inlining only the rules without which the rates would differ."""
        if not outlines:
            return _Reading(parts)
        wanted = list(map(flattened, self._rates(reaction, parts)))

        def parts_with(formulas: Mapping[str, Expr]) -> Sequence[Expr]:
            law = inlined(reaction.law, formulas)
            if len(parts) == 1:
                return [law]
            best = Splitter(self._rules, *reaction.sides).best(law)
            return best.directions if best else [law, ZERO]

        def is_enough(names: Sequence[str]) -> bool:
            rates = self._rates(reaction, parts_with({name: outlines[name] for name in names}))
            return [flattened(inlined(rate, outlines)) for rate in rates] == wanted

        needed = [] if is_enough([]) else list(outlines)
        if len(needed) <= MAX_RULES_TRIED:
            for name in needed[::-1]:
                fewer = [other for other in needed if other != name]
                if is_enough(fewer):
                    needed = fewer
        formulas = {name: self._draft.definitions[name] for name in needed}
        return _Reading(parts_with(formulas), needed, parts)

    def _both_readings(self, reaction: Reaction, parts: Sequence[Expr]) -> str:
        """Return the advice that shows an ambiguous law as one channel and as two."""
        whole, forward, backward = (
            show(without_names(expr, self._draft.unit_factors), spell=str)[:300]
            for expr in (reaction.law, *parts)
        )
        ahead = equation(*reaction.sides)
        back = equation(*reaction.sides[::-1])
        return (
            f"Pass split={{{reaction.id!r}: False}} for one channel, {ahead} at {whole}; "
            f"or split={{{reaction.id!r}: True}} for two, {ahead} at {forward} "
            f"and {back} at {backward}"
        )

    def _rates(self, reaction: Reaction, parts: Sequence[Expr]) -> Sequence[Expr]:
        """Return the stochastic rate of each direction, still in the file's units."""
        if not reaction.is_propensity:
            parts = list(map(self._stochastic, parts, reaction.sides))
        if not self._draft.is_scaled:
            return parts
        pairs = (PairCounts(self._draft, side) for side in reaction.sides)
        return list(map(PairCounts.in_molecules, pairs, parts))

    def _stochastic(self, law: Expr, reactants: Counter[str]) -> Expr:
        """Make mass action count pairs: for `2 A`, turn `k * A^2` into `k * A * (A - 1)`."""
        repeated = self._repeated(reactants)
        constant = rate_constant(law, reactants) if repeated else None
        if constant is None or not self._reacting.isdisjoint(names_in(constant)):
            return law
        if self._rules.reads(constant, reactants):
            return law
        for name in repeated:
            is_level = name not in self._draft.species
            law = with_falling_factorial(law, name, reactants[name], is_level=is_level)
        return law

    def _repeated(self, side: Counter[str]) -> list[str]:
        """Return the species of which a side has several."""
        draft = self._draft
        return [
            name
            for name, copies in side.items()
            if copies > 1 and (name in draft.species or name in draft.fixed)
        ]

    def _zero_if_absent(self, rate: Expr, reactants: Counter[str]) -> Expr:
        """Make a rate that may divide by zero be 0 while a reactant that multiplies it is absent.

        Counts reach 0 where concentrations only get small, and `A / (A + B)` is then 0 / 0.
        """
        if not self._rules.may_divide_by_zero(rate):
            return rate
        through_rules = self._rules.species_factors(rate)
        present = [
            call(">", Name(name), ZERO)
            for name in self._changed(reactants)
            if name in through_rules or has_factor(rate, name)
        ]
        return call("if", fold("and", present, ONE), rate, ZERO) if present else rate

    def _changed(self, side: Counter[str]) -> Counter[str]:
        return Counter(
            {name: copies for name, copies in side.items() if self._draft.is_changing(name)}
        )


def _with_enough(propensity: Expr, used_up: Counter[str]) -> Expr:
    """Make a propensity 0 while too few are left, as `k * A` for `2 A -> B` is not at A = 1."""
    present = factors(propensity)
    guards = [
        call(">=", Name(name), number(count))
        for name, count in used_up.items()
        if not all(less(Name(name), taken) in present for taken in range(1, count))
    ]
    return multiply(propensity, *guards)
