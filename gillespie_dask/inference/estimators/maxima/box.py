"""`Box`: the names that are maximised over with their bounds, and the points of any profile."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gillespie_dask.arguments import as_numbers
from gillespie_dask.dates import Calendar, as_moment, time_text
from gillespie_dask.errors import InputError, InputTypeError, brief, suggest
from gillespie_dask.inference.likelihoods.domains import domain_of
from gillespie_dask.inference.likelihoods.settable import Settable, models_with
from gillespie_dask.model.model import Model
from gillespie_dask.model.network.axes import element_name
from gillespie_dask.model.network.network import READABLE
from gillespie_dask.problem.inputs.given_states import Taken
from gillespie_dask.problem.inputs.inputs import blamed_on
from gillespie_dask.problem.state.walks import Scales
from gillespie_dask.typedefs import Floats

MOST_NUMBERS = 10_000
MOST_POINTS = 10_000


class Given(NamedTuple):
    """A name with the numbers that the user gave for it: its two bounds, or a profile's values."""

    target: Settable
    numbers: tuple[float, ...]
    calendar: Calendar | None = None  # if they were given as dates

    @property
    def elements(self) -> list[str]:
        """The flat name of each of its elements."""
        name = self.target.name
        if not self.target.axes:
            return [name]
        labels = product(*(labels for _, labels in self.target.axes))
        return [element_name(name, each) for each in labels]

    @property
    def record(self) -> list[Any]:
        """Return it as a store keeps it."""
        return [self.target.name, list(self.numbers), self.calendar is not None]

    def text(self, number: float) -> str:
        """Return one of its values as a user would write it."""
        return time_text(number, self.calendar) if self.calendar else f"{number:.6g}"


class Box:
    """The bounds of some names, and the values at which a profile holds others.

    A *number* is one element of a name. Each *point* of the profile is a search of its own, and
    without a profile there is one point.
    """

    def __init__(self, bounds: Sequence[Given], profile: Sequence[Given]) -> None:
        self.profile = tuple(profile)
        profiled = {given.target.name for given in profile}
        self.bounds = tuple(given for given in bounds if given.target.name not in profiled)
        # A profiled element of an array with bounds stays among that array's numbers.
        bounded = {element for given in self.bounds for element in given.elements}
        self.tried = (*self.bounds, *(g for g in profile if g.target.name not in bounded))
        self.sizes = {given.target.name: given.target.size for given in self.tried}
        self.elements = [element for given in self.tried for element in given.elements]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of values of each profiled name."""
        return tuple(len(given.numbers) for given in self.profile)

    @property
    def point_count(self) -> int:
        return math.prod(self.shape)

    def held_at(self, point: int) -> list[tuple[Given, float]]:
        """Return each profiled name with its value at a point."""
        places = np.unravel_index(point, self.shape)
        return [(g, g.numbers[place]) for g, place in zip(self.profile, places, strict=True)]

    def scales(self, point: int) -> Scales:
        """Return the scales at a point, where both bounds of a profiled number are its value."""
        low, high, is_count, is_date = self._by_number.copy()
        for given, value in self.held_at(point):
            number = self.elements.index(given.target.name)
            low[number] = high[number] = value
        return Scales.spanning(low, high, is_count, is_date)

    @cached_property
    def _by_number(self) -> Floats:
        """The lower and the upper bound of each number, and whether it is a count or a date."""
        rows = [
            (given.numbers[0], given.numbers[-1], given.target.is_count, bool(given.calendar))
            for given in self.tried
        ]
        return np.repeat(np.array(rows, float), [*self.sizes.values()], axis=0).T

    @property
    def record(self) -> dict[str, Any]:
        """Return it as a store keeps it."""
        return {
            "bounds": [given.record for given in self.bounds],
            "profile": [given.record for given in self.profile],
        }

    def bound_lines(self) -> list[str]:
        """Return a line for each name with bounds."""
        return [
            f"{given.target.name} from {' to '.join(map(given.text, given.numbers))}"
            for given in self.bounds
        ]

    def profile_lines(self) -> list[str]:
        """Return a line for each profiled name."""
        return [
            f"{given.target.name} at {len(given.numbers):,} values from "
            f"{given.text(given.numbers[0])} to {given.text(given.numbers[-1])}"
            for given in self.profile
        ]


def read_box(models: Sequence[Model], bounds: Any, profile: Any) -> Box:
    """Check a user's bounds and profile against the models of a likelihood."""
    if not isinstance(bounds, Mapping) or not (bounds or profile):
        raise InputTypeError(
            f"bounds must map names to pairs of limits, as {{'beta': (1, 4)}}: {brief(bounds)}"
        )
    if not isinstance(profile, Mapping | None):
        raise InputTypeError(
            f"profile must map a name to its values, as {{'beta': [1, 2, 3]}}: {brief(profile)}"
        )
    checked_bounds = []
    for name, pair in bounds.items():
        with blamed_on(f"bounds[{name!r}]"):
            checked_bounds.append(_checked_bounds(_given(models, name, pair)))
    checked_profile = []
    for name, values in (profile or {}).items():
        with blamed_on(f"profile[{name!r}]"):
            checked_profile.append(_checked_profile(_given(models, name, values)))
    for argument, checked in (("bounds", checked_bounds), ("profile", checked_profile)):
        with blamed_on(argument):
            _refuse_repeats(models, checked)
        for given in checked:
            with blamed_on(f"{argument}[{given.target.name!r}]"):
                _check_domain(models, given, [*bounds, *(profile or {})])

    box = Box(checked_bounds, checked_profile)
    if len({str(given.calendar) for given in box.tried if given.calendar}) > 1:
        raise InputError("the dates are in different calendars; give the models the same calendar")
    if len(box.elements) > MOST_NUMBERS:
        raise InputError(
            f"bounds: {len(box.elements):,} numbers are more than the limit of {MOST_NUMBERS:,}"
        )
    if box.point_count > MOST_POINTS:
        raise InputError(
            f"profile: every combination of its values is a search, and {box.point_count:,} are "
            f"more than the limit of {MOST_POINTS:,}; profile one name at a time"
        )
    return box


def stored_box(models: Sequence[Model], record: Mapping[str, Any]) -> Box:
    """Return the box that gave this `record`."""

    def given(name: str, numbers: list[float], is_date: bool) -> Given:
        calendar = models_with(models, name)[0].network.calendar if is_date else None
        return Given(_target(models, name), tuple(numbers), calendar)

    return Box(*([given(*entry) for entry in record[part]] for part in ("bounds", "profile")))


def _target(models: Sequence[Model], name: str) -> Settable:
    """Look a name up in the models that have it, to which it must mean the same."""
    # A lone model is asked in any case, since it can tell what is wrong with the name.
    owners = models if len(set(map(id, models))) == 1 else models_with(models, name)
    if not owners:
        families = [model.network.families for model in models]
        known = [known for each in families for part in READABLE for known in each.declared(part)]
        raise InputError(f"no part's model has this name{suggest(name, known)}")
    targets = [Settable.named(model.network, name) for model in owners]
    first = max(targets, key=lambda target: target.is_count)  # which is whole if any part needs it
    if not all(
        first.has_shape_of(each) and first.is_species == each.is_species for each in targets
    ):
        raise InputError(
            "the parts differ in its axes, or in whether it is an initial count; give it the same "
            "labels in the same order, or name its elements one by one, or rename one of them"
        )
    return first


def _given(models: Sequence[Model], name: str, values: Any) -> Given:
    """Read the numbers or dates that are given for a name."""
    target = _target(models, name)
    if isinstance(values, str | Mapping) or np.ndim(np.asarray(values, object)) != 1:
        raise InputError(f"expected numbers in a row, such as (1, 4), got {brief(values)}")
    calendars = [model.network.calendar for model in models_with(models, name)]
    calendar = None
    if calendars[0] and not target.is_species and any(as_moment(v) is not None for v in values):
        if len(set(map(str, calendars))) > 1:
            raise InputError("the parts' calendars differ; give the models the same calendar")
        calendar = calendars[0]
        values = [calendar.days(value) for value in values]
    numbers = as_numbers(values, "its values").astype(float)
    if not np.isfinite(numbers).all():
        raise InputError(f"its values must be finite, got {brief(values)}")
    if target.is_count and ((numbers < 0) | (numbers % 1 != 0)).any():
        raise InputError(
            f"it is an initial count, so give whole numbers from 0, not {brief(values)}"
        )
    if target.is_amount and (numbers < 0).any():
        raise InputError(f"it is an initial count, so give numbers from 0, not {brief(values)}")
    return Given(target, tuple(numbers.tolist()), calendar)


def _checked_bounds(given: Given) -> Given:
    if len(given.numbers) != 2:
        raise InputError(f"expected a lower and an upper limit, got {len(given.numbers)} numbers")
    low, high = given.numbers
    if not low < high:
        raise InputError(
            f"{given.text(low)} is not below {given.text(high)}; a fixed value belongs in the "
            f"filter's parameters or initial"
        )
    if not math.isfinite(high - low):
        raise InputError("the limits are too far apart for a float to span; narrow them")
    return given


def _checked_profile(given: Given) -> Given:
    if given.target.axes:
        raise InputError(
            f"a profile is of one number; name an element, such as {given.elements[0]}"
        )
    if not given.numbers or len(set(given.numbers)) < len(given.numbers):
        raise InputError("give one value or more, and none of them twice")
    return given._replace(numbers=tuple(sorted(given.numbers)))


def _check_domain(models: Sequence[Model], given: Given, tried: Sequence[str]) -> None:
    """Refuse a value that a model is known not to take, such as a rate below zero."""
    low, high = domain_of(models, given.target.name, tried)
    if given.numbers[0] < low:
        raise InputError(f"the model takes no value below {given.text(low)} for it")
    if given.numbers[-1] > high:
        raise InputError(f"the model takes no value above {given.text(high)} for it")


def _refuse_repeats(models: Sequence[Model], checked: Sequence[Given]) -> None:
    """Refuse a number that is named twice, as by itself and with its array."""
    for model in models:
        taken = Taken(model.network.axes)
        for given in checked:
            if models_with([model], given.target.name):
                taken.take(given.target.name)
