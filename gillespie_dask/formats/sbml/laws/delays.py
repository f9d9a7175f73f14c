"""A reaction that makes some changes at once and adds products later, in native terms."""

from collections import Counter
from typing import NamedTuple

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.trees import ZERO, Expr, names_in, show
from gillespie_dask.formats.draft import Draft, equation
from gillespie_dask.model.network.network import reachable


class Delayed(NamedTuple):
    """The products that a reaction adds later, and how much later."""

    products: Counter[str]
    duration: Expr


def add_delayed(
    draft: Draft, name: str, used: Counter[str], made: Counter[str], rate: Expr, later: Delayed
) -> None:
    """Add a reaction that turns `used` into `made` at once, and adds more products later.

    If it makes nothing at once, and gives back nothing that it used up, it is one native delayed
    reaction. Otherwise it makes a marker species at once, whose stay ends in the later products.
    """
    duration = show(later.duration)
    if not (made - used or (used - made) & later.products):
        whole = equation(used, made + later.products)
        draft.reactions[name] = f"{whole} @ {show(rate)} after {duration}"
        return
    # A stay would read them after the reaction's first changes, and not before.
    if not reachable(names_in(later.duration), draft.definitions).isdisjoint(used + made):
        raise ModelError(
            "a delay that reads its own reactants or products is not supported in a reaction "
            "that makes something at once, or later gives back what it used up"
        )
    marker = {draft.names.claim(f"{name}_pending"): 1}
    draft.species |= dict.fromkeys(marker, ZERO)
    draft.reactions[name] = f"{equation(used, made | Counter(marker))} @ {show(rate)}"
    completion = draft.names.claim(f"{name}_completion")
    draft.reactions[completion] = f"{equation(marker, later.products)} after {duration}"
