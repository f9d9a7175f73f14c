"""Priors, each as a rising function of a standard normal.

The sampler works on those normals, so it meets no bound, and a count is like any other number.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.dates import Calendar
from gillespie_dask.dates.recognition import refuse_written_date
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import InputError, InputTypeError, brief
from gillespie_dask.expressions.trees import Call, has_draws, names_in, show
from gillespie_dask.inference.likelihoods.filters.settable import Settable
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.network import READABLE, Network
from gillespie_dask.model.network.start import value_at_start
from gillespie_dask.problem.failures.faults import unmet_needs
from gillespie_dask.problem.inputs.given_states import Taken
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.typedefs import Floats

MOST_FITTED = 1000

# The name of each in SciPy, and its arguments there.
_IN_SCIPY: dict[str, Callable[..., tuple[Any, ...]]] = {
    "poisson": lambda mean: ("poisson", mean),
    "binomial": lambda n, p: ("binom", n, p),
    "hypergeometric": lambda good, bad, draws: ("hypergeom", good + bad, good, draws),
    "geometric": lambda mean: ("nbinom", 1, 1 / (1 + mean)),
    "negative_binomial": lambda mean, size: ("nbinom", size, size / (size + mean)),
    "beta_binomial": lambda n, a, b: ("betabinom", n, a, b),
    "uniform": lambda low, high: ("uniform", low, high - low),
    "normal": lambda mean, sd: ("norm", mean, sd),
    "rounded_normal": lambda mean, sd: ("norm", mean, sd),
    "lognormal": lambda meanlog, sdlog: ("lognorm", sdlog, 0, np.exp(meanlog)),
    "exponential": lambda mean: ("expon", 0, mean),
    "gamma": lambda shape, mean: ("gamma", shape, 0, mean / shape),
    "weibull": lambda shape, scale: ("weibull_min", shape, 0, scale),
    "beta": lambda a, b: ("beta", a, b),
}


class Prior(NamedTuple):
    """Each element of an array has it by itself."""

    target: Settable
    distribution: str
    arguments: tuple[float, ...]
    text: str
    calendar: Calendar | None = None  # if it is written with dates, and so is that of a date

    def values(self, normals: Floats) -> Floats:
        """An initial count is rounded to the nearest."""
        from scipy import special, stats

        name, *arguments = _IN_SCIPY[self.distribution](*self.arguments)
        law, is_whole = getattr(stats, name), DISTRIBUTIONS[self.distribution].whole
        tail = special.ndtr(-np.abs(normals)).clip(1e-15 if is_whole else 1e-300)
        values: Floats = np.where(normals < 0, law.ppf(tail, *arguments), law.isf(tail, *arguments))
        return np.rint(values).clip(0) + 0.0 if is_whole or self.target.is_count else values


def read_priors(network: Network, priors: Any) -> tuple[Prior, ...]:
    if not isinstance(priors, Mapping) or not priors:
        example = "{'beta': 'uniform(1, 4)'}"
        raise InputTypeError(
            f"priors must map names to distributions, as {example}: {brief(priors)}"
        )
    binder = Binder(network.axes, [n for own in READABLE for n in network.families.declared(own)])
    found, taken = [], Taken(network.axes)
    for name, text in priors.items():
        with blamed_on(f"priors[{name!r}]"):
            found.append(_prior(Settable.named(network, name), text, binder, network.calendar))
            taken.take(found[-1].target.name)
    if (count := sum(prior.target.size for prior in found)) > MOST_FITTED:
        raise InputError(f"priors: {count:,} numbers are more than the limit of {MOST_FITTED:,}")
    return tuple(found)


def stored_prior(text: str, is_count: bool, calendar: Calendar | None) -> Prior:
    """From the attribute of a posterior's variable."""
    return _prior(Settable("", 1, is_count), text, Binder(Axes(), ()), calendar)


def _prior(target: Settable, text: Any, binder: Binder, calendar: Calendar | None) -> Prior:
    calendar = None if target.is_count else calendar
    call = _call(text, binder, calendar)
    prior = Prior(target, call.op, _arguments(call), show(call))
    if calendar and calendar.in_expression(text) != text:
        prior = prior._replace(text=" ".join(text.split()))
        # A difference between dates is a duration, and is the same in any calendar.
        earlier = Calendar(calendar.origin - np.timedelta64(1, "D"))
        if not np.allclose(_arguments(_call(text, binder, earlier)), prior.arguments, rtol=0):
            prior = prior._replace(calendar=calendar)
    if np.isnan(DISTRIBUTIONS[call.op].log_density(1.0, *prior.arguments)):
        raise InputError(f"it is {unmet_needs(call.op, prior.arguments)}")
    with np.errstate(all="ignore"):
        low, high = prior.values(np.array([-6.0, 6.0]))
    if not (low < high and np.isfinite([low, high]).all()):
        raise InputError(f"{prior.text} has only one value, or no finite ones; fix it or change it")
    return prior


def _arguments(call: Call) -> tuple[float, ...]:
    return tuple(float(value_at_start(argument, {})) for argument in call.args)


def _call(text: Any, binder: Binder, calendar: Calendar | None) -> Call:
    """Parse a prior, with each date as the days since the start of the calendar."""
    call = None
    if isinstance(text, str):
        in_days = calendar.in_expression(text) if calendar else text
        refuse_written_date(in_days)
        call = binder.expression(in_days, once=True)
    if not (isinstance(call, Call) and call.op in DISTRIBUTIONS):
        raise InputError(
            f"expected one distribution, such as 'uniform(1, 4)', got {brief(text)}; "
            f"a fixed value belongs in the filter's parameters or initial"
        )
    if names_in(call) or any(map(has_draws, call.args)):
        raise InputError(
            "the arguments of a prior must be numbers; for one that depends on another, fit a new "
            "parameter, and let the model's formula combine the two"
        )
    return call


def fitted_values(priors: tuple[Prior, ...], normals: Floats) -> list[Floats]:
    """For each prior, (draw, element)."""
    edges = np.cumsum([prior.target.size for prior in priors])[:-1]
    return [p.values(own) for p, own in zip(priors, np.split(normals, edges, axis=1), strict=True)]
