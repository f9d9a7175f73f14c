"""Writes the stays of continuous species as reactions, which rate equations can hold.

An exponential stay is a reaction of first order. A gamma stay of whole shape is a chain of that
many *stages*, each left at a constant rate. The stages are hidden variables, which add up to the
species. So whatever adds to the species adds to its first stage, and whatever else takes from it
takes the same share of each.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gillespie_dask.errors import InputError
from gillespie_dask.expressions.algebra import add, call, divide, multiply, subtract
from gillespie_dask.expressions.trees import ONE, ZERO, Call, Expr, Initial, Name, Number, has_draws
from gillespie_dask.expressions.vectors import frozen, thawed
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.network import READABLE, Assignment, Block, Reaction

PACE = "`pace"  # begins the name of a hidden definition: the rate at which a stage is left
MOST_STAGES = 200
_NEXT_TO_NOTHING = Number(1e-300)  # which a share of nothing is taken of


def stage_name(species: str, stage: int) -> str:
    """Return the name of the hidden variable for a stage, which counts from 1."""
    return f"`stage{stage} {species}"


def gamma_shape(reaction: Reaction) -> Expr | None:
    """Return the shape of a gamma stay, or None for any other reaction."""
    law = reaction.after
    is_gamma = reaction.is_stay and isinstance(law, Call) and law.op == "gamma"
    return law.args[0] if is_gamma and isinstance(law, Call) else None


def is_staged(law: Expr | None) -> bool:
    """Return True for the law of a stay that stages can hold. Its last argument is its mean."""
    return isinstance(law, Call) and law.op in ("exponential", "gamma")


class Staging:
    """Rewrites the blocks of a network whose `continuous` species may have stays.

    `stage_counts` has the number of stages of each that has a gamma stay.
    """

    def __init__(
        self, axes: Axes, continuous: Collection[str], stage_counts: Mapping[str, int]
    ) -> None:
        self._continuous = continuous
        self._stage_counts = stage_counts
        self._serial = itertools.count()  # makes the hidden names distinct
        self._has_gamma_stay = {name: np.zeros(axes.count(name), bool) for name in stage_counts}
        self.stage_names = {
            stage_name(species, stage): species
            for species, count in stage_counts.items()
            for stage in range(1, count + 1)
        }
        arrays = {
            name: axes.arrays[species]
            for name, species in self.stage_names.items()
            if species in axes.arrays
        }
        self.axes = replace(axes, arrays=axes.arrays | arrays) if arrays else axes

    def without_stays(self, blocks: Sequence[Block]) -> list[Block]:
        """Return the blocks with none of those stays, each after those that it reads."""
        rewritten = list(self._stages())
        for block in blocks:
            if block.section == "reactions":
                rewritten += self._reaction(block)
            elif block.section == "assignments":
                rewritten += [block, *self._settings_of_stages(block)]
            else:
                rewritten.append(block)
        # The hidden blocks that can be read themselves read only those that users have declared.
        declared = {block.name for block in blocks}
        return sorted(
            rewritten, key=lambda block: (block.section not in READABLE, block.name not in declared)
        )

    def _stages(self) -> Iterator[Block]:
        """Yield the stages' blocks. All who are there at the start have just begun their stay."""
        for name, species in self.stage_names.items():
            places = np.arange(self.axes.count(species)) if species in self.axes.arrays else None
            everyone = Name(species, None if places is None else frozen(places))
            first = everyone if name == stage_name(species, 1) else ZERO
            yield Block("parameters", name, places, Initial(first))

    def _reaction(self, block: Block) -> Iterator[Block]:
        """Yield a reaction's block, and those of what it does to any stages."""
        reaction: Reaction = block.item
        ends_stay = reaction.is_stay and next(iter(reaction.reactants)).name in self._continuous
        if ends_stay:
            [species] = reaction.reactants
            pace_block, pace = self._pace(block)
            yield pace_block
            shape = gamma_shape(reaction)
            leaving: Expr = species
            if shape is not None:
                yield from self._chain(block, species, shape, pace)
                leaving = self._in_last_stage(species, shape)
            reaction = reaction._replace(
                propensity=multiply(pace, leaving), after=None, is_stay=False
            )
        changes = reaction.changes
        if ends_stay and shape is not None:  # whoever comes out of it again stays anew
            changes[species] = reaction.products.get(species, 0)
        entering = {}
        for name, change in changes.items():
            if name.name in self._stage_counts and change > 0:
                entering[_stage(name, 1)] = change
            elif name.name in self._stage_counts and change < 0:
                yield from self._shares_of_stages(block, reaction, name, -change)
        varying = tuple(
            (_stage(name, 1), number)
            for name, number in reaction.varying
            if name.name in self._stage_counts
        )
        if ends_stay or entering or varying:
            products = reaction.products | entering
            reaction = reaction._replace(products=products, varying=reaction.varying + varying)
        yield block._replace(item=reaction)

    def _pace(self, block: Block) -> tuple[Block, Name]:
        """Return the hidden definition of the rate at which a stay's stages are left."""
        law = block.item.after
        if not is_staged(law):
            raise InputError(
                f"reaction {block.name} is a stay that is neither exponential nor gamma, which a "
                f"continuous species cannot have; use a gamma stay of whole shape, or take the "
                f"mean of an exact ensemble"
            )
        if any(map(has_draws, law.args)):
            raise InputError(
                f"reaction {block.name} is a stay whose mean each individual draws, so it has no "
                f"one rate; give it a fixed mean, or run an exact ensemble"
            )
        formula = divide(gamma_shape(block.item) or ONE, law.args[-1])
        pace = self._hidden(block, "definitions", formula, PACE)
        return pace, Name(pace.name, None if pace.places is None else frozen(pace.places))

    def _chain(self, block: Block, species: Name, shape: Expr, pace: Name) -> Iterator[Block]:
        """Yield the reactions that lead from stage to stage, and out of the last."""
        places = thawed(species.places or 0)
        is_taken = self._has_gamma_stay[species.name]
        if is_taken[places].any() or len(np.unique(places)) < len(_places_of(block)):
            raise InputError(
                f"reaction {block.name} is one of two gamma stays that compete in {species.name}, "
                f"which one chain of stages cannot hold; let those who enter choose between two "
                f"species, or take the mean of an exact ensemble"
            )
        is_taken[places] = True
        count = self._stage_counts[species.name]
        is_whole = call("==", shape, call("round", shape))
        is_held = call("and", is_whole, call("<=", ONE, shape), call("<=", shape, Number(count)))
        yield self._hidden(block, "invariants", is_held)
        for stage in range(1, count + 1):
            here = _stage(species, stage)
            for products, share in (
                (
                    {_stage(species, stage + 1): 1},
                    _compared(">", shape, stage) if stage < count else ZERO,
                ),
                ({}, _compared("<=", shape, stage)),
            ):
                if share != ZERO:
                    rate = multiply(share, pace, here)
                    yield self._hidden(block, "reactions", Reaction({here: 1}, products, rate))

    def _in_last_stage(self, species: Name, shape: Expr) -> Expr:
        """Return the amount in the stage whose number is the shape, and in any after it.

        Those hold something only if the states of a run with a greater shape have put it there.
        """
        stages = range(1, self._stage_counts[species.name] + 1)
        shares = {stage: _compared("<=", shape, stage) for stage in stages}
        return add(
            *(
                multiply(share, _stage(species, stage))
                for stage, share in shares.items()
                if share != ZERO
            )
        )

    def _shares_of_stages(
        self, block: Block, reaction: Reaction, species: Name, taken: int
    ) -> Iterator[Block]:
        """Yield the reactions that take from each stage its share of what a reaction takes."""
        if not isinstance(reaction.propensity, Expr):
            raise InputError(
                f"reaction {block.name} has a callable propensity and takes from {species.name}, "
                f"which has a gamma stay; write its propensity as an expression"
            )
        for stage in range(1, self._stage_counts[species.name] + 1):
            here = _stage(species, stage)
            rate = multiply(
                reaction.propensity, divide(here, call("max", species, _NEXT_TO_NOTHING))
            )
            # The reactants stay on both sides, since they say how the rate counts pairs.
            share = Reaction(reaction.reactants | {here: taken}, reaction.reactants, rate)
            yield self._hidden(block, "reactions", share)

    def _settings_of_stages(self, block: Block) -> Iterator[Block]:
        """Yield the assignments that keep the stages in line with a species that an event sets."""
        assignment: Assignment = block.item
        species = assignment.target
        if species is None or species.name not in self._stage_counts:
            return
        new = call("max", assignment.value, ZERO)
        kept = divide(call("min", new, species), call("max", species, _NEXT_TO_NOTHING))
        added = call("max", subtract(new, species), ZERO)
        for stage in range(1, self._stage_counts[species.name] + 1):
            here = _stage(species, stage)
            value = add(multiply(here, kept), added if stage == 1 else ZERO)
            yield self._hidden(block, "assignments", assignment._replace(target=here, value=value))

    def _hidden(self, source: Block, section: str, item: Any, role: str = "`") -> Block:
        """Return a block that is a hidden array of its own, with as many elements as `source`."""
        places = None if source.places is None else np.arange(len(source.places))
        return Block(section, f"{role}{next(self._serial)}. {source.name}", places, item)


def _places_of(block: Block) -> Sequence[int]:
    return range(1 if block.places is None else len(block.places))


def _stage(species: Name, stage: int) -> Name:
    return species._replace(name=stage_name(species.name, stage))


def _compared(op: str, shape: Expr, stage: int) -> Expr:
    """Return the condition `shape op stage`, settled at once if the shape is a plain number."""
    if not isinstance(shape, Number):
        return call(op, shape, Number(float(stage)))
    holds = shape.value > stage if op == ">" else shape.value <= stage
    return ONE if holds else ZERO
