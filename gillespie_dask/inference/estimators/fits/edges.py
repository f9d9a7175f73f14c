"""Finds draws that their prior holds back from where the data would take them.

Draws may rightly pile up at a *natural bound*: at 0, at an end of a name's domain, or at 1 for a
name that the model uses as a probability. So this file also finds those names.
"""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gillespie_dask.dates import Calendar, time_text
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
from gillespie_dask.inference.estimators.fits.priors.prior import Prior
from gillespie_dask.inference.estimators.fits.priors.texts import stored_prior
from gillespie_dask.model.network.elementwise import parts_of
from gillespie_dask.model.network.network import SECTIONS, Network, Parameter
from gillespie_dask.typedefs import Floats

if TYPE_CHECKING:
    import xarray as xr

# The draws' median distance from an edge, as a share of the prior's width.
_NEAR = 0.1
_ON_THE_EDGE = 0.02
# Their mean distance over its deviation is 1 if the likelihood goes on rising beyond the edge,
# 1.3 if it peaks there, and 1.6 if it peaks one deviation inside.
_MOST_MEAN_OF_A_PILE = 1.5
_MOST_MEAN_IF_DOUBTED = 2.5
_FAR_TAIL = 3.5  # as a standard normal
_UNIFORM_DRAW = Call("uniform", (ZERO, ONE))


def held_back(
    posterior: "xr.Dataset", bounds_of: Callable[[str], Collection[float]], *, is_doubted: bool
) -> Iterator[str]:
    """Yield a doubt, with its remedy, for each variable whose draws are held back by its prior.

    Signs that may be innocent are reported only if the fit `is_doubted` anyway. `bounds_of` gives
    the natural bounds that the model sets for a variable of the posterior.
    """
    calendar = Calendar.starting(posterior.attrs.get("calendar"))
    for name, draws in posterior.data_vars.items():
        prior = stored_prior(draws.attrs["prior"], calendar)
        elements = draws.to_numpy().reshape(posterior.sizes["chain"] * posterior.sizes["draw"], -1)
        bounds = partial(bounds_of, str(name))
        places = (
            _pile(prior, values, bounds, is_doubted) or (is_doubted and _tail(prior, values))
            for values in elements.T
        )
        if place := next(filter(None, places), None):
            remedy = "Widen that prior"
            if prior.arguments == (0, 1) and place.endswith("upper edge"):
                remedy += f", or if {name} cannot pass 1, say so with the flat prior beta(1, 1)"
            yield (
                f"The draws of {name} {place} of its prior, {prior.text}, so the data may point "
                f"beyond it. {remedy}"
            )


def _tail(prior: Prior, values: Floats) -> str | None:
    """Return words for a message if the draws lie far in a tail with no edge, or else None."""
    if prior.reads:  # its parents move with its draws, and their own tails show that
        return None
    low, high = prior.values(np.array([-_FAR_TAIL, _FAR_TAIL]))
    lower_edge, upper_edge = prior.limits
    is_far_below = np.median(values) < low and lower_edge == -np.inf
    is_far_above = np.median(values) > high and upper_edge == np.inf
    return "lie far in the tail" if is_far_below or is_far_above else None


def _pile(
    prior: Prior, values: Floats, bounds: Callable[[], Collection[float]], is_doubted: bool
) -> str | None:
    """Return words for a message if the draws pile up at a prior's limit, or else None."""
    for side, edge in zip(("lower", "upper"), prior.limits, strict=True):
        if not (isinstance(edge, float) and np.isfinite(edge)):
            continue
        gaps = np.abs(values - edge)
        if not _is_against_edge(_in_prior_widths(prior, values, edge), is_doubted):
            continue
        # An edge such as 0.001 stands for a natural bound beyond it, if the draws cannot tell the
        # two apart. Most numbers cannot go below 0, but a date has no bound.
        outward = -1 if side == "lower" else 1
        is_at_zero = side == "lower" and abs(edge) <= np.median(gaps)
        is_natural = is_at_zero or any(
            0 <= outward * (bound - edge) <= np.median(gaps) for bound in bounds()
        )
        if prior.calendar or not is_natural:
            shown = time_text(edge, prior.calendar) if prior.calendar else f"{edge:g}"
            return f"pile up at {shown}, the {side} edge"
    return None


def _in_prior_widths(prior: Prior, values: Floats, edge: float) -> Floats:
    """Return the distance of each draw from an edge, on a scale on which the prior spans 1."""
    if prior.reads:  # it has no single width, so the draws' own stands in
        return np.abs(values - edge) * (_NEAR / (np.ptp(values) or 1.0))
    low, high = prior.values(np.array([-_FAR_TAIL, _FAR_TAIL]))
    if prior.distribution == "loguniform":
        return np.asarray(np.abs(np.log(values / edge)) / np.log(high / low))
    return np.asarray(np.abs(values - edge) / (high - low))


def _is_against_edge(gaps: Floats, is_doubted: bool) -> bool:
    """Return True if the draws press against an edge. Their `gaps` from it are in prior widths."""
    nearest, typical = np.quantile(gaps, [0.02, 0.5])
    # Of a skewed posterior that lies well inside, even the nearest draws keep their distance.
    touches = nearest <= typical * (0.1 + 4 / len(gaps))
    if touches and gaps.mean() <= _MOST_MEAN_OF_A_PILE * gaps.std():
        return bool(typical < _NEAR)
    # The draws of a doubted fit may have collapsed onto a few values, with little shape to go by.
    is_within_reach = gaps.mean() <= _MOST_MEAN_IF_DOUBTED * gaps.std()
    return bool(is_doubted and is_within_reach and typical < _ON_THE_EDGE)


def probabilities_in(network: Network) -> set[str]:
    """Return the declared names whose meaning would be lost above 1.

    Such a name is the `p` of a binomial, is subtracted from 1, or is compared with a draw from
    `uniform(0, 1)`, by itself or under another name. A mere factor may be a rate as well.
    """
    entries = (entry for section in SECTIONS for entry in getattr(network, section).values())
    parts = (part for entry in entries for part in parts_of(entry))
    calls = (node for part in parts if isinstance(part, Expr) for node in nodes(part))
    waiting = [
        argument for call in calls if isinstance(call, Call) for argument in _at_most_one(call)
    ]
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
