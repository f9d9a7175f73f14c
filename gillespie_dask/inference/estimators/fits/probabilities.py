"""Finds the names that a model uses as probabilities, for which 1 is a natural upper bound."""

from collections.abc import Iterator

from gillespie_dask.expressions.trees import (
    COMPARISONS,
    ONE,
    ZERO,
    Call,
    Expr,
    Initial,
    Name,
    nodes,
)
from gillespie_dask.model.network.elementwise import parts_of
from gillespie_dask.model.network.network import SECTIONS, Network, Parameter

_UNIFORM_DRAW = Call("uniform", (ZERO, ONE))


def probabilities_in(network: Network) -> set[str]:
    """Return the declared names whose meaning would be lost above 1.

    Such a name is the `p` of a binomial, is subtracted from 1, or is compared with a draw from
    `uniform(0, 1)`, by itself or under another name. A mere factor may be a rate as well.
    """
    entries = (entry for section in SECTIONS for entry in getattr(network, section).values())
    parts = (part for entry in entries for part in parts_of(entry))
    calls = (node for part in parts if isinstance(part, Expr) for node in nodes(part))
    waiting = [found for call in calls if isinstance(call, Call) for found in _at_most_one(call)]
    formulas = {**network.parameters, **network.definitions}
    names: set[str] = set()
    while waiting:
        formula = waiting.pop()
        formula = formula.formula if isinstance(formula, Initial) else formula
        if isinstance(formula, Call) and formula.op == "if":
            waiting += formula.args[1:]
        elif isinstance(formula, Name) and formula.name not in names:
            names.add(formula.name)
            waiting.append(formulas.get(formula.name, ZERO))
    return {network.families.members.get(name, (name,))[0] for name in names}


def _at_most_one(call: Call) -> Iterator[Parameter]:
    """Yield the arguments that this call takes for probabilities."""
    if call.op == "binomial":
        yield call.args[1]
    elif call.op in COMPARISONS and _UNIFORM_DRAW in call.args:
        yield from call.args
    elif call.op == "+" and call.args[0] == ONE:
        subtracted = [term for term in call.args[1:] if isinstance(term, Call) and term.op == "neg"]
        if len(subtracted) == len(call.args) - 1:
            yield from (term.args[0] for term in subtracted)
