"""Cuts priors to the values that the models can take, and checks that some are left.

A prior that has been cut has its limits in its text, so users see them and a store keeps them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gillespie_dask.distributions.table import DISTRIBUTIONS, TRUNCATED
from gillespie_dask.errors import InputError
from gillespie_dask.expressions.trees import (
    Call,
    Expr,
    Name,
    Number,
    names_in,
    quote,
    show,
)
from gillespie_dask.inference.estimators.fits.priors.prior import (
    Prior,
    parents_first,
    tried_names,
    typical_values,
)
from gillespie_dask.inference.likelihoods.domains import (
    NOT_NEGATIVE,
    Domain,
    demands_of_draw,
    domain_of,
)
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.start import value_at_start
from gillespie_dask.problem.failures.faults import unmet_needs
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.typedefs import Floats

_TRIAL_DRAWS = 200
_LEAST_SHARE_IF_PRESUMED = 0.8  # of a prior within a presumed limit; with less, it means to cross
_ROUNDS_TO_ZERO = -0.5


def cut_to_domains(models: Sequence[Model], written: Sequence[Prior]) -> tuple[Prior, ...]:
    """Return the same priors, with only the values that can be used."""
    tried = tried_names(written)
    of_priors = _demands_of(written)
    priors: list[Prior] = []
    for prior in parents_first(written):
        name = prior.target.name
        certain = domain_of(models, name, tried).within(of_priors.get(name, Domain()))
        presumed = domain_of(models, name, tried, presumed=True)
        if prior.target.is_count:
            certain = presumed = Domain(_ROUNDS_TO_ZERO)
        with blamed_on(f"priors[{name!r}]"):
            priors.append(_cut(prior, certain))
            if presumed.within(certain) != certain:
                draws = typical_values(priors, _TRIAL_DRAWS)[name]
                priors[-1] = _cut(priors[-1], _meant(priors[-1], draws, presumed))
    if any(prior.reads for prior in priors):
        typical_values(priors, _TRIAL_DRAWS)  # which raises an error for invalid arguments
    cut = {prior.target.name: prior for prior in priors}
    return tuple(cut[prior.target.name] for prior in written)


def _demands_of(priors: Sequence[Prior]) -> dict[str, Domain]:
    """Return the domain of each name that is a whole argument of a prior, as a deviation may be."""
    domains: dict[str, Domain] = {}
    for prior in priors:
        arguments = (each if isinstance(each, Expr) else Number(each) for each in prior.arguments)
        for formula, domain, _ in demands_of_draw(Call(prior.distribution, tuple(arguments))):
            if isinstance(formula, Name):
                domains[formula.name] = domain.within(domains.get(formula.name, Domain()))
    return domains


def _meant(prior: Prior, draws: Floats, presumed: Domain) -> Domain:
    """Return those of some presumed limits that the prior crosses only with an unbounded tail."""
    stated = prior.limits
    shares = (draws >= presumed.low).mean(), (draws <= presumed.high).mean()
    ends = [
        end if limit == none and share >= _LEAST_SHARE_IF_PRESUMED else none
        for end, limit, share, none in zip(presumed, stated, shares, Domain(), strict=True)
    ]
    return Domain(*ends)


def _cut(prior: Prior, domain: Domain) -> Prior:
    """Return a prior that is truncated to a domain. One of counts or of a date stays as it is."""
    row = DISTRIBUTIONS[prior.distribution]
    if row.whole or prior.calendar:
        return prior
    name = row.truncates[0] if row.truncates else prior.distribution
    natural = {"beta": Domain(0.0, 1.0), "normal": Domain(), "uniform": Domain()}
    support = natural.get(name, NOT_NEGATIVE)
    low, high = stated = prior.limits
    if domain.low > support.low:
        low = _bounded(low, "max", domain.low)
    if domain.high < support.high:
        high = _bounded(high, "min", domain.high)
    if (low, high) == stated:
        return prior
    kept = (
        prior.arguments
        if name == prior.distribution and name in TRUNCATED
        else prior.arguments[:-2]
    )
    arguments = (*kept, low, high)
    trees = tuple(each if isinstance(each, Expr) else Number(each) for each in arguments)
    call = Call(TRUNCATED.get(name, name), trees)
    cut = prior._replace(distribution=call.op, arguments=arguments, text=text_of(call))
    if not cut.reads:
        try:
            check_values(cut)
        except InputError:
            raise InputError(
                f"the model takes only values from {domain.low:g} to {domain.high:g} for it, and "
                f"{prior.text} has none of those"
            ) from None
    return cut


def _bounded(limit: float | Expr, op: str, bound: float) -> float | Expr:
    """Return the `max` or the `min` of a prior's limit and a domain's."""
    if isinstance(limit, float):
        return max(limit, bound) if op == "max" else min(limit, bound)
    if isinstance(limit, Call) and limit.op == op and not names_in(limit.args[-1]):
        earlier = float(value_at_start(limit.args[-1], {}))
        if _bounded(earlier, op, bound) == earlier:  # as when a store's text is read
            return limit
    return Call(op, (limit, Number(bound)))


def check_values(prior: Prior) -> None:
    """Refuse a prior that reads no name, unless it has a range of finite values."""
    arguments: Any = prior.arguments
    if np.isnan(DISTRIBUTIONS[prior.distribution].log_density(1.0, *arguments)):
        raise InputError(f"it is {unmet_needs(prior.distribution, arguments)}")
    low, high = prior.values(np.array([-6.0, 6.0]))
    if not (low < high and np.isfinite([low, high]).all()):
        raise InputError(f"{prior.text} has only one value, or no finite ones; fix it or change it")


def text_of(call: Call) -> str:
    """Return the text of a prior from its tree."""
    return show(call, lambda name: name if name.endswith("]") else quote(name))
