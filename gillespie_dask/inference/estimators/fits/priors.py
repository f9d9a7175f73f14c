"""Priors, each as a rising function of a standard normal.

The sampler works on those normals, so it meets no bound, and a count is like any other number.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.dates import Calendar
from gillespie_dask.dates.recognition import refuse_written_date
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import InputError, InputTypeError, brief, suggest
from gillespie_dask.expressions.trees import Call, has_draws, names_in, show
from gillespie_dask.inference.likelihoods.settable import Settable, models_with
from gillespie_dask.model.expansion.binder import Binder
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.network import READABLE
from gillespie_dask.model.network.start import value_at_start
from gillespie_dask.problem.failures.faults import unmet_needs
from gillespie_dask.problem.inputs.given_states import Taken
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.typedefs import Floats

MOST_FITTED = 1000
_ONE_CALENDAR = "give the models the same calendar"


class Prior(NamedTuple):
    """The prior of one fitted name. The elements of an array have it independently."""

    target: Settable
    distribution: str
    arguments: tuple[float, ...]
    text: str
    calendar: Calendar | None = None  # if it is written with dates, and so is that of a date

    def values(self, normals: Floats) -> Floats:
        """Return the values at the same quantiles as these standard normals. Counts are rounded."""
        from scipy import special, stats

        distribution = DISTRIBUTIONS[self.distribution]
        name, *arguments = distribution.in_scipy(*self.arguments)
        law = getattr(stats, name)
        is_whole = distribution.whole
        tail = special.ndtr(-np.abs(normals)).clip(1e-15 if is_whole else 1e-300)
        values: Floats = np.where(normals < 0, law.ppf(tail, *arguments), law.isf(tail, *arguments))
        return np.rint(values).clip(0) + 0.0 if is_whole or self.target.is_count else values


def read_priors(models: Sequence[Model], priors: Any) -> tuple[Prior, ...]:
    """Read a user's priors for the models of a likelihood, which share what has the same name."""
    if not isinstance(priors, Mapping) or not priors:
        example = "{'beta': 'uniform(1, 4)'}"
        raise InputTypeError(
            f"priors must map names to distributions, as {example}: {brief(priors)}"
        )
    readers = {id(model): _Reader(model) for model in models}
    checked = []
    for name, text in priors.items():
        with blamed_on(f"priors[{name!r}]"):
            # A lone model is asked in any case, since it can tell what is wrong with the name.
            models_with_name = models if len(readers) == 1 else models_with(models, name)
            if not models_with_name:
                known = [known for reader in readers.values() for known in reader.names]
                raise InputError(f"no part's model has this name{suggest(name, known)}")
            distinct = dict.fromkeys(map(id, models_with_name))
            checked.append(_shared([readers[key].read(name, text) for key in distinct]))
    if len({str(prior.calendar) for prior in checked if prior.calendar}) > 1:
        raise InputError(f"priors: the fitted dates are in different calendars; {_ONE_CALENDAR}")
    if (count := sum(prior.target.size for prior in checked)) > MOST_FITTED:
        raise InputError(f"priors: {count:,} numbers are more than the limit of {MOST_FITTED:,}")
    return tuple(checked)


class _Reader:
    """Reads priors as one model understands them, and refuses any number that has two."""

    def __init__(self, model: Model) -> None:
        network = self._network = model.network
        self.names = [name for section in READABLE for name in network.families.declared(section)]
        self._binder = Binder(network.axes, self.names)
        self._taken = Taken(network.axes)

    def read(self, name: str, text: Any) -> Prior:
        """Return the prior that this text gives to this name."""
        target = Settable.named(self._network, name)
        prior = _prior(target, text, self._binder, self._network.calendar)
        self._taken.take(target.name)
        return prior


def _shared(readings: Sequence[Prior]) -> Prior:
    """Return the prior that several models have read, if it means the same to them all."""
    first = readings[0]
    for other in readings[1:]:
        if other.target.is_count != first.target.is_count:
            raise InputError("it is an initial count in only some of the parts; rename one of them")
        if other.target != first.target:
            raise InputError(
                "its axes or their labels differ between the parts; give it the same ones, in the "
                "same order, or fit its elements one by one, or rename one of them"
            )
        if other.arguments != first.arguments:
            raise InputError(f"it is another day in the calendar of each part; {_ONE_CALENDAR}")
    return first


def stored_prior(text: str, is_count: bool, calendar: Calendar | None) -> Prior:
    """Return a prior from its text, as the attribute of a posterior's variable has it."""
    return _prior(Settable("", 1, is_count), text, Binder(Axes(), ()), calendar)


def _prior(target: Settable, text: Any, binder: Binder, calendar: Calendar | None) -> Prior:
    """Parse a prior, and check that it has a range of finite values."""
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
    """Turn normals of shape (draw, fitted number) into a (draw, element) array for each prior."""
    edges = np.cumsum([prior.target.size for prior in priors])[:-1]
    return [
        prior.values(columns)
        for prior, columns in zip(priors, np.split(normals, edges, axis=1), strict=True)
    ]
