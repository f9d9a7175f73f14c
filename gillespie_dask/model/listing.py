"""A model as text: a line for each single entry as it is read, and one for each whole array."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gillespie_dask.dates import Calendar, date_text
from gillespie_dask.errors import brief
from gillespie_dask.expressions.keys import parse_key
from gillespie_dask.expressions.trees import (
    SUM,
    Call,
    Expr,
    Initial,
    Name,
    Number,
    is_hidden,
    nodes,
    show,
)
from gillespie_dask.model.network.axes import Axes
from gillespie_dask.model.network.elementwise import parts_of
from gillespie_dask.model.network.network import (
    READABLE,
    Callback,
    Network,
    Parameter,
    Reaction,
    Steps,
)
from gillespie_dask.model.network.register import is_register
from gillespie_dask.model.network.series import TimeSeries, is_series
from gillespie_dask.model.network.start import random_at_start

LISTED = (*READABLE, "reactions", "invariants", "events", "observations")


class Listing:
    def __init__(self, network: Network, spec: Mapping[str, Any], start: Mapping[str, Any]) -> None:
        """`start` has the counts and values at time 0."""
        self._network, self._spec, self._start = network, spec, start
        self._random = random_at_start(network)

    def entries(self, section: str) -> list[Any]:
        """The keys that `line` takes for a section."""
        is_flat = self._network.is_written_out
        return [*(getattr(self._network, section) if is_flat else self._spec.get(section, ()))]

    def line(self, section: str, key: Any) -> str:
        network, sign = self._network, " = " if section in READABLE else ": "
        if section == "invariants":
            rule = network.invariants[key] if network.is_written_out else key
            return str(rule) if isinstance(rule, str | int | float) else rule_text(rule)
        if section == "parameters" and (dated := self._with_dates(key)):
            return f"{key}{sign}{dated}"
        if network.is_written_out or not self._has_elements(section, key):
            return f"{key}{sign}{self._text(section, key)}"
        name, loops = parse_key(key)
        count = f" ({_size(network.axes, name)})" if loops else ""
        return f"{key}{count}{sign}{_as_written(self._spec[section][key])}"

    def lines(self) -> Iterator[str]:
        for section in LISTED:
            if entries := self.entries(section):
                yield f"{section} ({self._network.numbering(section).count:,})"
                yield from (f"  {self.line(section, key)}" for key in entries)

    def _with_dates(self, key: str) -> str | None:
        """A single parameter as it is written, if that is with dates. The network has only days."""
        calendar, value = self._network.calendar, self._spec.get("parameters", {}).get(key)
        if calendar is None or value is None or parse_key(key)[1] or is_series(value):
            return None
        text = _as_written(value)
        if calendar.in_expression(text) == text:
            return None
        is_fixed = isinstance(value, str) and key not in self._random
        return f"{text} = {float(self._start[key]):g}" if is_fixed else text

    def _has_elements(self, section: str, key: str) -> bool:
        if key not in getattr(self._network, section) or is_register(self._spec[section][key]):
            return True
        item = (
            getattr(self._network, section)[key],
            *self._network.assignments_of.get(key, {}).values(),
        )
        return any(
            node.op == SUM if isinstance(node, Call) else getattr(node, "places", None) is not None
            for part in parts_of(item)
            for node in nodes(part)
        )

    def _text(self, section: str, name: str) -> str:
        item, is_random = getattr(self._network, section)[name], name in self._random
        if section == "species":
            return rule_text(item) if is_random else str(int(self._start[name]))
        if section == "parameters":
            return parameter_text(item, float(self._start[name]), is_random=is_random)
        if section == "events":
            return event_text(self._network, name)
        if section == "observations" and isinstance(written := self._spec[section].get(name), dict):
            return f"{rule_text(item)} over {written['over']}"
        return reaction_text(item) if section == "reactions" else rule_text(item)


def _size(axes: Axes, name: str) -> str:
    """For a sparse array, as in "4 of 9", so that a user can see that a row was forgotten."""
    count, places = axes.count(name), math.prod(axes.shape(axes.arrays[name]))
    return f"{count:,}" if count == places else f"{count:,} of {places:,}"


def _as_written(value: Any) -> str:
    if is_register(value):
        unless = f", unless {value['unless']}" if "unless" in value else ""
        return f"{len(value['times']):,} movements of {', '.join(value['move'])}{unless}"
    if is_series(value):
        times = value["times"]
        return (
            f"{_as_written(value['values'])}, in {len(times):,} rows from {times[0]} to {times[-1]}"
        )
    if isinstance(value, Mapping):
        if "values" in value:
            return _as_written(value["values"])
        parts = (f"{key}: {_as_written(item)}" for key, item in value.items() if key != "places")
        return f"{{{', '.join(parts)}}}"
    if not isinstance(value, list | np.ndarray):
        return str(value)
    array = np.asarray(value)
    if array.size <= 6 or array.dtype.kind not in "if":
        return brief(array.tolist() if isinstance(value, np.ndarray) else value)
    least, most = array.min(), array.max()
    return f"from {least:g} to {most:g}" if least < most else f"{least:g}"


def rule_text(rule: Expr | Callback) -> str:
    return show(rule, spell=_spelled) if isinstance(rule, Expr) else "<Python callable>"


def _spelled(name: str) -> str:
    """A named draw's hidden name is a serial number, a space, and the name that the user gave."""
    return name.partition(" ")[2] if is_hidden(name) else name


def parameter_text(source: Parameter, value: float, *, is_random: bool) -> str:
    shown = "" if is_random or isinstance(source, Number) else f" = {value:g}"
    if isinstance(source, Steps):
        steps = zip(source.times, source.values, strict=True)
        return ", ".join(f"{rule_text(level)} from time {rule_text(time)}" for time, level in steps)
    if isinstance(source, TimeSeries):
        first, last = source.times[[0, -1]]
        rows = f"{len(source.times):,} {'linear' if source.linear else 'stepped'} rows"
        beyond = "" if source.beyond is None else f", beyond: {source.beyond}"
        return f"{value:g} at time 0, of {rows} from time {first:g} to {last:g}{beyond}"
    if isinstance(source, Initial):
        return f"{rule_text(source.formula)} at the start{shown}"
    return rule_text(source) + shown


def reaction_text(reaction: Reaction) -> str:
    products = [f"({rule_text(number)}) {species.name}" for species, number in reaction.varying]
    if reaction.products or not products:
        products.insert(0, _side(reaction.products))
    rate = "" if reaction.is_stay else f" @ {rule_text(reaction.propensity)}"
    return f"{_side(reaction.reactants)} -> {' + '.join(products)}{rate}{_delay(reaction.after)}"


def event_text(network: Network, name: str) -> str:
    event = network.events[name]
    if event.register:
        return f"{len(event.register.times):,} movements"
    times = ", ".join(_time_text(time, network.calendar) for time in event.at)
    trigger = f"at {times}" if event.when is None else f"when {rule_text(event.when)}"
    if event.repeat:
        every, first, last = event.repeat
        trigger = f"every {rule_text(every)} from {_time_text(first, network.calendar)}"
        trigger += "" if last is None else f" to {_time_text(last, network.calendar)}"
    draws, changes = "", []
    for own, (_, _, target, value) in network.assignments_of[name].items():
        if target is None:
            draws += f", draw {_spelled(own)} = {rule_text(value)}"
        else:
            changes.append(f"{target.name} = {rule_text(value)}")
    return f"{trigger}{_delay(event.after)}{draws}, set {', '.join(changes)}"


def _time_text(time: Expr, calendar: Calendar | None) -> str:
    """A plain number is shown as its date."""
    match time:
        case Number(days) if calendar:
            date = calendar.dates(days)
        case Call("neg", (Number(days),)) if calendar:
            date = calendar.dates(-days)
        case _:
            return rule_text(time)
    return rule_text(time) if np.isnat(date) else date_text(date)


def _delay(after: Expr | None) -> str:
    return "" if after is None else f" after {rule_text(after)}"


def _side(counts: Mapping[Name, int]) -> str:
    return " + ".join(s.name if n == 1 else f"{n} {s.name}" for s, n in counts.items()) or "0"
