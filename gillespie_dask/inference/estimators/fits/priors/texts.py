"""Reads priors from their text, and links each to the fitted names that it reads."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gillespie_dask.dates import Calendar
from gillespie_dask.dates.recognition import refuse_written_date
from gillespie_dask.distributions.table import DISTRIBUTIONS
from gillespie_dask.errors import InputError, InputTypeError, brief, suggest
from gillespie_dask.expressions.parser import Operation, Reference, Syntax, parse_expression
from gillespie_dask.expressions.trees import (
    IDENTIFIER,
    Call,
    Expr,
    Name,
    Number,
    has_draws,
    names_in,
)
from gillespie_dask.inference.estimators.fits.priors.limits import (
    check_values,
    cut_to_domains,
    text_of,
)
from gillespie_dask.inference.estimators.fits.priors.prior import (
    Prior,
    Read,
    parents_first,
    typical_values,
)
from gillespie_dask.inference.likelihoods.settable import Settable, models_with
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.axes import array_of, element_name
from gillespie_dask.model.network.network import READABLE
from gillespie_dask.model.network.start import value_at_start
from gillespie_dask.problem.inputs.given_states import Taken
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.typedefs import Floats

MOST_FITTED = 1000
_ONE_CALENDAR = "give the models the same calendar"


def read_priors(models: Sequence[Model], priors: Any) -> tuple[Prior, ...]:
    """Read a user's priors, and cut them to the values that the models can take."""
    return cut_to_domains(models, read_as_written(models, priors))


def read_as_written(models: Sequence[Model], priors: Any) -> tuple[Prior, ...]:
    """Read priors for the models of a likelihood, which share what has the same name."""
    if not isinstance(priors, Mapping) or not priors:
        example = "{'beta': 'uniform(1, 4)'}"
        raise InputTypeError(
            f"priors must map names to distributions, as {example}: {brief(priors)}"
        )
    checked = _each_alone(models, priors)
    if len({str(prior.calendar) for prior in checked if prior.calendar}) > 1:
        raise InputError(f"priors: the fitted dates are in different calendars; {_ONE_CALENDAR}")
    if (count := sum(prior.target.size for prior in checked)) > MOST_FITTED:
        raise InputError(f"priors: {count:,} numbers are more than the limit of {MOST_FITTED:,}")
    linked = _linked(models, checked)
    with blamed_on("priors"):
        parents_first(linked)  # which refuses a cycle
    return tuple(linked)


def stored_prior(text: str, calendar: Calendar | None) -> Prior:
    """Return a prior from a posterior's text of it. Each name that it reads is one number."""
    prior = _prior(Settable("", 1, False), text, calendar)
    return prior._replace(reads=tuple(Read(name, name, (0,)) for name in _names_read(prior)))


def stored_draws(
    texts: Mapping[str, str], name: str, calendar: Calendar | None, count: int
) -> Floats:
    """Return typical draws from the prior of one element, given the texts of all a fit's priors."""
    priors: dict[str, Prior] = {}
    waiting = [name]
    while waiting:
        name = waiting.pop()
        if name not in priors:
            prior = stored_prior(texts.get(name) or texts[array_of(name)], calendar)
            priors[name] = prior._replace(target=prior.target._replace(name=name))
            waiting += prior.parents
    return next(iter(typical_values([*priors.values()], count).values()))[:, 0]


# Reading each text


def _each_alone(models: Sequence[Model], texts: Mapping[Any, Any]) -> list[Prior]:
    """Return each prior as all the models with its name understand it."""
    readers = {id(model): _Reader(model) for model in models}
    words = {word for text in texts.values() for word in re.findall(IDENTIFIER, str(text))}
    calendars = (model.network.calendar for model in models)
    any_calendar = next(filter(None, calendars), None)
    priors = []
    for name, text in texts.items():
        with blamed_on(f"priors[{name!r}]"):
            models_with_name = models_with(models, name)
            is_declared = any(name in model.network.families.sections for model in models)
            if name in words and not (models_with_name or is_declared):
                prior = _prior(Settable(name, 1, False), text, any_calendar)
                priors.append(prior._replace(is_hyper=True))
                continue
            if len(readers) == 1:  # a lone model is asked, since it can tell what is wrong
                models_with_name = list(models)
            if not models_with_name:
                raise InputError(f"no part's model has this name{suggest(name, _declared(models))}")
            distinct = dict.fromkeys(map(id, models_with_name))
            priors.append(_shared([readers[key].read(name, text) for key in distinct]))
    return priors


def _declared(models: Sequence[Model]) -> list[str]:
    families = [model.network.families for model in models]
    return [name for each in families for section in READABLE for name in each.declared(section)]


class _Reader:
    """Reads priors as one model understands them, and refuses any number that has two."""

    def __init__(self, model: Model) -> None:
        self._network = model.network
        self._taken = Taken(model.network.axes)

    def read(self, name: str, text: Any) -> Prior:
        """Return the prior that this text gives to this name."""
        target = Settable.named(self._network, name)
        prior = _prior(target, text, self._network.calendar)
        self._taken.take(target.name)
        return prior


def _shared(readings: Sequence[Prior]) -> Prior:
    """Return the prior that several models have read, if it means the same to them all."""
    # A species that is continuous in only some of the parts must be whole for the others.
    first = max(readings, key=lambda prior: prior.target.is_count)
    for other in readings:
        if other.target.is_species != first.target.is_species:
            raise InputError("it is an initial count in only some of the parts; rename one of them")
        if not other.target.has_shape_of(first.target):
            raise InputError(
                "its axes or their labels differ between the parts; give it the same ones, in the "
                "same order, or fit its elements one by one, or rename one of them"
            )
        if other.arguments != first.arguments:
            raise InputError(f"it is another day in the calendar of each part; {_ONE_CALENDAR}")
    return first


def _prior(target: Settable, text: Any, calendar: Calendar | None) -> Prior:
    """Parse a prior. If it reads no name, check that it has a range of finite values."""
    calendar = None if target.is_species else calendar
    call = _call(text, calendar)
    prior = Prior(target, call.op, _arguments(call), text_of(call))
    if calendar and calendar.in_expression(text) != text:
        prior = prior._replace(text=" ".join(text.split()))
        # A difference between dates is a duration, and is the same in any calendar.
        earlier = _arguments(_call(text, Calendar(calendar.origin - np.timedelta64(1, "D"))))
        if not all(map(_is_same, earlier, prior.arguments)):
            prior = prior._replace(calendar=calendar)
    if not names_in(call):
        check_values(prior)
    return prior


def _is_same(first: float | Expr, second: float | Expr) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=0, abs_tol=1e-8)
    return first == second


def _arguments(call: Call) -> tuple[float | Expr, ...]:
    return tuple(arg if names_in(arg) else float(value_at_start(arg, {})) for arg in call.args)


def _call(text: Any, calendar: Calendar | None) -> Call:
    """Parse a prior, with each date as the days since the start of the calendar."""
    call = None
    if isinstance(text, str):
        in_days = calendar.in_expression(text) if calendar else text
        refuse_written_date(in_days)
        call = _tree(parse_expression(in_days))
    if not (isinstance(call, Call) and call.op in DISTRIBUTIONS):
        raise InputError(
            f"expected one distribution, such as 'uniform(1, 4)', got {brief(text)}; "
            f"a fixed value belongs in the filter's parameters or initial"
        )
    if any(map(has_draws, call.args)):
        raise InputError(
            "the arguments of a prior cannot draw; give that draw a name and a prior of its own, "
            "and read the name"
        )
    return call


def _tree(node: Syntax) -> Expr:
    """Return the tree of a prior's syntax, in which an element has its flat name."""
    if isinstance(node, Number):
        return node
    if isinstance(node, Reference):
        if node.indices:
            return Name(element_name(node.name, [index.text for index in node.indices]))
        return Number(math.pi) if node.name == "pi" else Name(node.name)
    if not isinstance(node, Operation) or node.op == "mass_action":
        raise InputError("a prior cannot hold sum(...) or mass_action(...)")
    return Call(node.op, tuple(map(_tree, node.args)))


# Linking each prior to its parents


def _names_read(prior: Prior) -> list[str]:
    formulas = (argument for argument in prior.arguments if isinstance(argument, Expr))
    return list(dict.fromkeys(name for formula in formulas for name in names_in(formula)))


def _linked(models: Sequence[Model], priors: Sequence[Prior]) -> list[Prior]:
    """Return the priors with their `reads`. Refuse a name that is not fitted, or is of no use."""
    targets = {prior.target.name: prior.target for prior in priors}
    linked = []
    for prior in priors:
        with blamed_on(f"priors[{prior.target.name!r}]"):
            reads = [_read(models, targets, name, prior.target) for name in _names_read(prior)]
        linked.append(prior._replace(reads=tuple(reads)))
    parents = {parent for prior in linked for parent in prior.parents}
    for name in (prior.target.name for prior in linked if prior.is_hyper):
        if name not in parents:
            raise InputError(f"priors[{name!r}]: unknown name{suggest(name, _declared(models))}")
    return linked


def _read(
    models: Sequence[Model], targets: Mapping[str, Settable], name: str, reader: Settable
) -> Read:
    """Return what a name in the prior of `reader` stands for, among the fitted `targets`."""
    if name in targets:
        return Read(name, name, _places_along(targets[name], reader))
    for model in models:
        element = model.network.axes.find(name)
        if element and element[0] in targets:
            return Read(name, element[0], (element[1],))
    if models_with(models, name):
        raise InputError(
            f"it reads {name}, which is not fitted; write its value, or give it a prior too"
        )
    array = array_of(name)
    if array in targets and targets[array].axes:
        raise InputError(
            f"it reads {name}, which is no element; write {array} alone for the one with the same "
            f"labels, or give each axis a label"
        )
    raise InputError(f"it reads {brief(name)}, which has no prior{suggest(name, targets)}")


def _places_along(parent: Settable, reader: Settable) -> tuple[int, ...]:
    """Return for each element of `reader` the place of the parent's that has the same labels."""
    if not parent.axes:
        return (0,)
    if lacking := [axis[0] for axis in parent.axes if axis not in reader.axes]:
        raise InputError(
            f"it reads the array {parent.name}, but does not have its axis {lacking[0]}; "
            f"name one element"
        )
    positions = np.indices([len(labels) for _, labels in reader.axes])
    along = [positions[reader.axes.index(axis)].ravel() for axis in parent.axes]
    shape = [len(labels) for _, labels in parent.axes]
    return tuple(np.ravel_multi_index(along, shape).tolist())
