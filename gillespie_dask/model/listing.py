"""Writes a model as text, with a line for each entry.

A single entry is shown as it was understood, and a whole array as it was written.
"""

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

LISTED = (
    "species", "variables", "parameters", "definitions", "reactions", "invariants", "events",
    "observations",
)  # fmt: skip


class Listing:
    """The lines of a model, from its network, its normalised keywords and its values at time 0."""

    def __init__(self, network: Network, spec: Mapping[str, Any], start: Mapping[str, Any]) -> None:
        self._network = network
        self._spec = spec
        self._start = start
        self._random = random_at_start(network)

    def entries(self, section: str) -> list[Any]:
        """Return the keys of a section's entries, as `line` takes them."""
        if self._network.is_written_out and section == "invariants":
            return list(self._network.invariants)
        return list(self._spec.get(section, ()))

    def line(self, section: str, key: Any) -> str:
        """Return the line for one entry of a section."""
        network = self._network
        sign = " = " if section in READABLE else ": "
        if section == "invariants":
            rule = network.invariants[key] if network.is_written_out else key
            return str(rule) if isinstance(rule, str | int | float) else rule_text(rule)
        if section == "parameters" and (dated := self._with_dates(key)):
            return f"{key}{sign}{dated}"
        is_as_written = section == "variables"
        if not is_as_written and (network.is_written_out or not self._has_elements(section, key)):
            return f"{key}{sign}{self._text(section, key)}"
        name, loops = parse_key(key)
        count = f" ({_size(network.axes, name)})" if loops else ""
        return f"{key}{count}{sign}{_as_written(self._spec[section][key])}"

    def lines(self) -> Iterator[str]:
        """Yield a heading for each section that has entries, and a line for each entry."""
        for section in LISTED:
            if entries := self.entries(section):
                yield f"{section} ({self._count(section):,})"
                yield from (f"  {self.line(section, key)}" for key in entries)

    def _count(self, section: str) -> int:
        """Return the number of elements that are written in a section."""
        if section == "invariants":
            return self._network.numbering(section).count
        return sum(self._network.families.count(parse_key(key)[0]) for key in self._spec[section])

    def _with_dates(self, key: str) -> str | None:
        """Return a single parameter as it is written, if it holds dates, and else None.

        The network cannot show those, since it has only days.
        """
        calendar = self._network.calendar
        value = self._spec.get("parameters", {}).get(key)
        if calendar is None or value is None or parse_key(key)[1] or is_series(value):
            return None
        text = _as_written(value)
        if calendar.in_expression(text) == text:
            return None
        is_fixed = isinstance(value, str) and key not in self._random
        return f"{text} = {float(self._start[key]):g}" if is_fixed else text

    def _has_elements(self, section: str, key: str) -> bool:
        """Return True if an entry is an array or a register, or reads the elements of an array."""
        if key not in getattr(self._network, section) or is_register(self._spec[section][key]):
            return True
        entry = getattr(self._network, section)[key]
        assignments = self._network.assignments_of.get(key, {}).values()
        parts = parts_of((entry, *assignments))
        return any(_reads_elements(node) for part in parts for node in nodes(part))

    def _text(self, section: str, name: str) -> str:
        item = getattr(self._network, section)[name]
        is_random = name in self._random
        if section == "species":
            return rule_text(item) if is_random else str(int(self._start[name]))
        if section == "parameters":
            return parameter_text(item, float(self._start[name]), is_random=is_random)
        if section == "events":
            return event_text(self._network, name)
        if section == "observations":
            written = self._spec[section].get(name)
            if isinstance(written, dict):
                return f"{rule_text(item)} over {written['over']}"
        return reaction_text(item) if section == "reactions" else rule_text(item)


def _reads_elements(node: Any) -> bool:
    if isinstance(node, Call):
        return node.op == SUM
    return isinstance(node, Name) and node.places is not None


def _size(axes: Axes, name: str) -> str:
    """Return an array's number of elements. A sparse one's "4 of 9" can reveal a forgotten row."""
    count = axes.count(name)
    places = math.prod(axes.shape(axes.arrays[name]))
    return f"{count:,}" if count == places else f"{count:,} of {places:,}"


def _as_written(value: Any) -> str:
    """Return an entry as short text. A long array is shown by the range of its values."""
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
    least = array.min()
    most = array.max()
    return f"from {least:g} to {most:g}" if least < most else f"{least:g}"


def rule_text(rule: Expr | Callback) -> str:
    """Return an expression as text, or a note that stands for a Python callable."""
    return show(rule, spell=_spelled) if isinstance(rule, Expr) else "<Python callable>"


def _spelled(name: str) -> str:
    """Return a name as the user wrote it. The hidden name of a draw has a number before that."""
    return name.partition(" ")[2] if is_hidden(name) else name


def parameter_text(source: Parameter, value: float, *, is_random: bool) -> str:
    """Return a parameter as text, with its `value` at time 0 where that says more."""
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
    """Return a reaction as a model would write it."""
    products = [f"({rule_text(number)}) {species.name}" for species, number in reaction.varying]
    if reaction.products or not products:
        products.insert(0, _side(reaction.products))
    rate = "" if reaction.is_stay else f" @ {rule_text(reaction.propensity)}"
    return f"{_side(reaction.reactants)} -> {' + '.join(products)}{rate}{_delay(reaction.after)}"


def event_text(network: Network, name: str) -> str:
    """Return the trigger of an event and what it sets, as text."""
    event = network.events[name]
    if event.register:
        return f"{len(event.register.times):,} movements"
    times = ", ".join(_time_text(time, network.calendar) for time in event.at)
    trigger = f"at {times}" if event.when is None else f"when {rule_text(event.when)}"
    if event.repeat:
        every, first, last = event.repeat
        trigger = f"every {rule_text(every)} from {_time_text(first, network.calendar)}"
        if last is not None:
            trigger += f" to {_time_text(last, network.calendar)}"
    draws = ""
    changes = []
    for draw_name, (_, _, target, value) in network.assignments_of[name].items():
        if target is None:
            draws += f", draw {_spelled(draw_name)} = {rule_text(value)}"
        else:
            changes.append(f"{target.name} = {rule_text(value)}")
    return f"{trigger}{_delay(event.after)}{draws}, set {', '.join(changes)}"


def _time_text(time: Expr, calendar: Calendar | None) -> str:
    """Return a time as text. With a calendar, a plain number is shown as its date."""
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
    terms = [
        species.name if count == 1 else f"{count} {species.name}"
        for species, count in counts.items()
    ]
    return " + ".join(terms) or "0"
