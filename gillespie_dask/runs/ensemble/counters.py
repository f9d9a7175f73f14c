"""Finds a counter that an event resets at every time at which it is read, so that it reads 0.

A *counter* is a species that reactions increase. odin and pomp report one and then reset it, but
here a result shows the state after the events at its time.
"""

import warnings
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gillespie_dask.expressions.trees import (
    ONE,
    TIME,
    Expr,
    Name,
    is_hidden,
    names_in,
    plain_numbers,
)
from gillespie_dask.expressions.vectors import thawed
from gillespie_dask.model.network.axes import array_of
from gillespie_dask.model.network.network import Assignment, Network, reachable
from gillespie_dask.model.network.start import value_at_start
from gillespie_dask.problem.prepare.prepare import changing_parameters
from gillespie_dask.problem.prepare.problem import Change
from gillespie_dask.problem.prepare.repeats import Recurrence
from gillespie_dask.problem.spec import Spec
from gillespie_dask.problem.start.overrides import Overrides
from gillespie_dask.problem.start.start_values import StartValues
from gillespie_dask.typedefs import Ints

Mask = NDArray[np.bool_]


class _Reset(NamedTuple):
    """An event that sets an element of a counter to 0, and whether it does so at each time."""

    event: str
    is_due: Mask
    repeats: bool  # whether the event has `every`


def warn_of_reset_counters(spec: Spec, record: Any, weighed: Collection[str] = ()) -> None:
    """Warn the caller's caller of each counter that is recorded only just after its reset.

    Without a `record` all species are recorded, wanted or not. Then a species that the model itself
    reads is passed over, since it is there for another reason than to be reported. So are the
    observations that a filter has `weighed`, of which its verdict tells.
    """
    network = spec.model.network
    if not _resets_in(network):
        return
    recorded = spec.options.recorded
    reports = set(recorded.observation).difference(weighed)
    names = (*recorded.species, *recorded.definition, *sorted(reports))
    if record is None and not network.record:
        in_use = _arrays_that_drive_paths(network)
        names = tuple(name for name in names if array_of(name) not in in_use)
    always = np.ones(len(spec.times), bool)
    for message in reset_counters(spec, dict.fromkeys(names, always)):
        warnings.warn(message, stacklevel=3)


def reset_counters(spec: Spec, read_at: Mapping[str, Mask]) -> Iterator[str]:
    """Yield a cause and its remedy for each counter that is 0 whenever some name reads it.

    `read_at` has, for each flat name that is recorded or observed, the output times that count.
    """
    network = spec.model.network
    resets = _resets_by_element(spec) if _resets_in(network) else {}
    if not resets:
        return
    is_any_due = np.any([reset.is_due for reset in resets.values()], axis=0)
    reported = set()
    for name, is_read in read_at.items():
        is_read = is_read & (spec.times > spec.t_start)
        if not (is_read.any() and is_any_due[is_read].all()):
            continue
        read = _elements_read(network, name)
        for counter in sorted(read & resets.keys()):
            array = array_of(counter)
            reset = resets[counter]
            if array in reported or not reset.is_due[is_read].all():
                continue
            if not _copies_of(network, array).isdisjoint(map(array_of, read)):
                continue  # as in `earlier + counter`, where the event adds to `earlier`
            if is_read.sum() == 1 and not reset.repeats:
                continue  # one pulse, which merely falls on the one time that is read
            reported.add(array)
            yield _message(network, counter, reset.event, name)


def _message(network: Network, counter: str, event: str, reader: str) -> str:
    reactions = _increasing(network)[array_of(counter)]
    named = " and ".join(reactions)
    instead = f"the reaction {named}" if len(reactions) == 1 else f"the reactions {named}"
    is_observed = network.families.section_of(reader) == "observations"
    when = "it is recorded" if reader == counter else f"{reader} reads it"
    remedy = f"In {array_of(reader)}, read {instead}" if is_observed else f"Record {instead}"
    return (
        f"The species {counter} is 0 whenever {when}, since the event {event} resets it at each "
        f"of those times, and a result shows the state after events. {remedy} instead: a "
        f"reaction's name gives its firings since the previous time, and needs no reset"
    )


def _increasing(network: Network) -> dict[str, list[str]]:
    """Return the declared reactions that increase each declared species."""
    declared = network.families.array_of
    by_species: dict[str, list[str]] = {}
    for name, reaction in network.reactions.items():
        if is_hidden(name):
            continue
        made = [species for species, change in reaction.changes.items() if change > 0]
        for species in (*made, *dict(reaction.varying)):
            reactions = by_species.setdefault(declared(species.name), [])
            if species.name in network.amounts and declared(name) not in reactions:
                reactions.append(declared(name))
    return by_species


def _resets_in(network: Network) -> list[Assignment]:
    """Return the assignments of 0 to a counter, unless an event also gives it another value."""

    def work() -> list[Assignment]:
        zeros = {}
        refilled = set()
        for name, assignment in network.assignments.items():
            if assignment.target is None:
                continue
            array = network.families.array_of(assignment.target.name)
            value = plain_numbers(assignment.value)
            if value is None or np.any(value):
                refilled.add(array)
            else:
                zeros[name] = array
        increasing = _increasing(network) if zeros else {}
        return [
            network.assignments[name]
            for name, array in zeros.items()
            if increasing.get(array) and array not in refilled
        ]

    return network.remembered("resets", None, work)


def _resets_by_element(spec: Spec) -> dict[str, _Reset]:
    """Return the reset of each element that is set to 0 at some output time, by its flat name."""
    overrides = Overrides(spec, is_written_out=False)
    network = overrides.network
    families = network.families
    sources: dict[str, Any] = {name: overrides.sources[name] for name in network.parameters}
    changing, followers = changing_parameters(network, sources)
    constants = {
        name: value
        for name, value in StartValues(spec, overrides).shared.items()
        if name in sources and name not in changing and name not in followers
    }
    resets: dict[str, _Reset] = {}
    for event, _, target, _ in _resets_in(network):
        assert target is not None
        is_due = _is_due(network, event.name, constants, spec)
        event_rows, rows = np.broadcast_arrays(_rows(event), _rows(target))
        repeats = network.events[event.name].repeat is not None
        is_ever_due = is_due[event_rows].any(axis=1)
        elements = families.spell(target.name, rows[is_ever_due])
        for element, row in zip(elements, event_rows[is_ever_due], strict=True):
            earlier = resets[element].is_due if element in resets else False
            resets[element] = _Reset(families.array_of(event.name), earlier | is_due[row], repeats)
    return resets


def _rows(name: Name) -> Ints:
    """Return the rows of its family that a name stands for."""
    return np.atleast_1d(thawed(name.places or 0))


def _is_due(network: Network, name: str, constants: Mapping[str, Any], spec: Spec) -> Mask:
    """Return along (element, output time) whether a family of events is sure to fire."""
    event = network.events[name]
    times = spec.times
    is_due = np.zeros((network.families.sizes.get(name, 1), len(times)), bool)
    formulas = [part for part in (*event.at, event.when, *(event.repeat or ())) if part is not None]
    read = {read for formula in formulas for read in names_in(formula)}
    if event.after is not None or not read <= {*constants, TIME.name}:
        return is_due
    values = {**constants, TIME.name: np.float64(spec.t_start)}
    for time in event.at:
        is_due |= value_at_start(time, values) == times
    if repeat := event.repeat:
        change = Change(repeat.first, name, ONE, every=repeat.every, last=repeat.last)
        recurrence = Recurrence(change, network.families, values, lambda _: "")
        is_due |= recurrence.is_due(times, continued=False)
    if event.when is not None:
        holds = value_at_start(event.when, values | {TIME.name: times})
        held = value_at_start(event.when, values | {TIME.name: np.nextafter(times, -np.inf)})
        is_due |= (holds != 0) & (held == 0)
    return is_due


def _elements_read(network: Network, name: str) -> set[str]:
    """Return a flat name with all that it reads, if it is an observation or a definition."""
    reached = {name}
    waiting = [name]
    while waiting:
        element = waiting.pop()
        if network.families.section_of(element) in ("definitions", "observations"):
            read = set(names_in(network.element(element))) - reached
            reached |= read
            waiting += read
    return reached


def _copies_of(network: Network, counter: str) -> set[str]:
    """Return the declared names that an event sets from a declared counter."""
    return {
        network.families.array_of(assignment.target.name)
        for assignment in network.assignments.values()
        if assignment.target and counter in _arrays_read(network, [assignment.value])
    }


def _arrays_that_drive_paths(network: Network) -> set[str]:
    """Return the declared names that a reaction or an event reads."""
    formulas: list[Any] = [assignment.value for assignment in network.assignments.values()]
    formulas += [event.when for event in network.events.values()]
    for reaction in network.reactions.values():
        formulas += [reaction.propensity, *reaction.reactants]
    return _arrays_read(network, [formula for formula in formulas if isinstance(formula, Expr)])


def _arrays_read(network: Network, formulas: list[Expr]) -> set[str]:
    direct = (name for formula in formulas for name in names_in(formula))
    return set(map(network.families.array_of, reachable(direct, network.definitions)))
