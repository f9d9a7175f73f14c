"""A workload in the forms that the peers take, with constants folded and mass action found."""

from typing import NamedTuple

import numpy as np

import gillespie_dask as gd
from gillespie_dask.expressions.evaluate import evaluate
from gillespie_dask.expressions.trees import TIME, Call, Expr, Name, Number, names_in, rewrite, show
from gillespie_dask.model.network.flat import written_out


class Reaction(NamedTuple):
    reactants: list[int]  # a species' index once for each molecule
    products: list[int]
    constant: float | None  # if the propensity is this times the reactants' falling factorials
    propensity: Expr  # of the names s0, s1, ...

    @property
    def formula(self) -> str:
        return show(self.propensity)

    def in_c(self, scale: float = 1.0) -> str:
        """The propensity times `scale`, in doubles even where the counts are C's integers."""

        def with_pow(node: Expr) -> Expr:
            return node._replace(op="pow") if isinstance(node, Call) and node.op == "^" else node

        if self.constant is None:
            text = show(rewrite(self.propensity, with_pow), lambda name: f"(1.0 * {name})")
            return f"{scale!r} * ({text})"
        factors = (f"(s{s} - {self.reactants[:n].count(s)})" for n, s in enumerate(self.reactants))
        return " * ".join([repr(scale * self.constant), *factors])


def reactions_of(model: gd.Model) -> list[Reaction]:
    places = {name: place for place, name in enumerate(model.species)}
    parameters = model.parameters

    def fold(node: Expr) -> Expr:
        if isinstance(node, Name) and node.name != TIME.name:
            known = node.name in parameters
            return Number(parameters[node.name]) if known else Name(f"s{places[node.name]}")
        return node if names_in(node) else Number(float(evaluate(node, {})))

    found = []
    for reaction in written_out(model.network).reactions.values():
        left, right = (
            [places[own.name] for own, count in side.items() for _ in range(count)]
            for side in (reaction.reactants, reaction.products)
        )
        propensity = rewrite(reaction.propensity, fold)
        # A catalyst that is only read, as I is in S -> E, goes on both sides.
        names = set(names_in(propensity))
        catalysts = sorted({int(name[1:]) for name in names - {TIME.name}} - set(left))
        constant = None if TIME.name in names else _rate_constant(propensity, left + catalysts)
        extra = catalysts if constant is not None else []
        found.append(Reaction(left + extra, right + extra, constant, propensity))
    return found


def _rate_constant(propensity: Expr, reactants: list[int]) -> float | None:
    counts = {s: np.array([5.0, 17.0, 1001.0]) + 3 * n for n, s in enumerate(set(reactants))}
    ways = np.ones(3)
    for place, species in enumerate(reactants):
        ways *= counts[species] - reactants[:place].count(species)
    ratios = evaluate(propensity, {f"s{s}": values for s, values in counts.items()}) / ways
    return float(ratios[0]) if np.allclose(ratios, ratios[0], rtol=1e-12, atol=0) else None


def as_sbml(model: gd.Model) -> str:
    import antimony

    lines = ["unit substance = item", "compartment cell = 1"]
    for place, count in enumerate(model.species.values()):
        lines += [f"substanceOnly species s{place} in cell", f"s{place} = {count}"]
    for n, reaction in enumerate(reactions_of(model)):
        left, right = (" + ".join(f"s{s}" for s in side) for side in reaction[:2])
        law = reaction.formula
        if reaction.constant is not None and len(set(reaction.reactants)) == len(reaction[0]):
            lines.append(f"k{n} = {reaction.constant!r}")
            law = " * ".join([f"k{n}", *(f"s{s}" for s in reaction.reactants)])
        lines.append(f"r{n}: {left} => {right}; {law}")
    antimony.loadAntimonyString("\n".join(lines))
    return antimony.getSBMLString(antimony.getMainModuleName())


def as_net(model: gd.Model) -> str:
    reactions = reactions_of(model)
    if any(reaction.constant is None for reaction in reactions):
        raise NotImplementedError("not mass action")

    def side(species: list[int]) -> str:
        return ",".join(str(s + 1) for s in species) or "0"

    blocks = {
        "parameters": [f"k{n} {r.constant!r}" for n, r in enumerate(reactions)],
        "species": [f"s{n}() {count}" for n, count in enumerate(model.species.values())],
        "reactions": [f"{side(r[0])} {side(r[1])} k{n}" for n, r in enumerate(reactions)],
    }
    return "".join(
        f"begin {name}\n" + "".join(f"{n} {x}\n" for n, x in enumerate(lines, 1)) + f"end {name}\n"
        for name, lines in blocks.items()
    )
