"""Counts the operations in a step of the direct method, without writing a large model out."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from gillespie_dask.expressions.trees import Call, Expr, Name, names_in, nodes
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.network import Callback, Network, Reaction
from gillespie_dask.problem.prepare.prepare import changing_parameters
from gillespie_dask.problem.prepare.pruning import live_reactions, zeros_among
from gillespie_dask.typedefs import Ints

Definitions = Callable[[str], Expr | None]  # the formula of a flat name, if it has one


def direct_operations(model: Model, limit: float = math.inf) -> int:
    """Return the operations in a direct step, with the model's own parameter values.

    Counting stops once they are past `limit`.
    """
    work = ((reaction.propensity, reaction.changes) for reaction in flat_reactions(model))
    return step_size(work, definitions_of(model.network), limit)


def live_at_start(model: Model) -> dict[str, Ints | None]:
    """Return the reactions that no parameter which stays at zero switches off.

    The value for a family of reactions is its live rows, and that for a single one is None.
    """
    network = model.network
    changing, followers = changing_parameters(network, network.parameters)
    steady = (name for name in network.parameters if name not in changing and name not in followers)
    return live_reactions(network, zeros_among({name: model.start[name] for name in steady}))


def flat_reactions(model: Model) -> Iterator[Reaction]:
    """Yield the single reactions that can fire.

    One may hold a very long sum, and callers stop early. So a family is written out in batches,
    each one longer than all before it together.
    """
    for name, rows in live_at_start(model).items():
        if rows is None:
            yield from model.network.written(name, None)
        else:
            start = 0
            while start < len(rows):
                stop = 2 * start + 1
                yield from model.network.written(name, rows[start:stop])
                start = stop


def definitions_of(network: Network) -> Definitions:
    """Return a function that gives the formula of a single definition, and None for other names."""
    if network.is_written_out:
        return network.definitions.get
    section_of = network.families.section_of
    return cache(lambda name: network.element(name) if section_of(name) == "definitions" else None)


def names_reached(expr: object, definitions: Definitions, seen: set[str]) -> Iterator[str]:
    """Yield the names that an expression reads, directly or not, and add them to `seen`.

    Those that are already in `seen` are passed over.
    """
    waiting = [expr]
    while waiting:
        formula = waiting.pop()
        if not isinstance(formula, Expr):
            continue
        for name in names_in(formula):
            if name not in seen:
                seen.add(name)
                waiting.append(definitions(name))
                yield name


def step_size(
    work: Iterable[tuple[Expr | Callback | None, Mapping[Name, int]]],
    definitions: Definitions,
    limit: float,
) -> int:
    """Return roughly the operations in a direct step, given each reaction's rate and changes.

    Counting stops once they are past `limit`.
    """
    operations = 0
    seen = set[str]()
    for expr, changes in work:
        if isinstance(expr, Expr):
            operations += _operations(expr) + 3 + 2 * len(changes)
        if operations > limit:
            return operations
        for name in names_reached(expr, definitions, seen):
            formula = definitions(name)
            if formula:
                operations += _operations(formula)
            if operations > limit:
                return operations
    return operations


def _operations(expr: Expr) -> int:
    return sum(max(1, len(node.args) - 1) for node in nodes(expr) if isinstance(node, Call))
