"""SBML events to native ones, in the order of their priorities."""

import math
from typing import Any

from gillespie_dask.errors import ModelError
from gillespie_dask.expressions.algebra import call, is_constant
from gillespie_dask.expressions.evaluate import WITH_MEANS
from gillespie_dask.expressions.trees import TIME, ZERO, Expr, Name, names_in, rewrite
from gillespie_dask.formats.amounts import AmountRounding, Dose
from gillespie_dask.formats.draft import Draft, as_data
from gillespie_dask.formats.sbml.event_order import NO_PRIORITY, ImportedEvent, in_firing_order
from gillespie_dask.formats.sbml.laws.forms import has_factor
from gillespie_dask.formats.sbml.symbols import Symbols
from gillespie_dask.model.network.start import is_whole, value_at_start
from gillespie_dask.model.schema import at

_FRACTION = "To round it, import the original file with molecules_per_unit=1, or a larger one"
_VANISHES = (
    "That is its dose, which would round to no molecules: take a larger molecules_per_unit, or "
    "import the original file with round_to_zero=True"
)


def read_events(symbols: Symbols) -> list[ImportedEvent]:
    """Read the model's events, leaving out those that never fire or set nothing."""
    events = []
    for place, event in enumerate(symbols.model.getListOfEvents(), start=1):
        name = symbols.names.get(event.getId()) or symbols.draft.names.claim(f"event_{place}")
        trigger = event.getTrigger()
        if trigger is None or not trigger.isSetMath():
            continue  # Level 3 allows this, and such an event never fires
        with at(f"event {name}"):
            imported = _read_event(symbols, event, name)
        if imported.assignments:
            events.append(imported)
    return events


def _read_event(symbols: Symbols, event: Any, name: str) -> ImportedEvent:
    ranking = event.getPriority()
    trigger = event.getTrigger()
    priority = symbols.constant(ranking.getMath()) if _is_given(ranking) else NO_PRIORITY
    if priority is None or math.isnan(priority):
        raise ModelError("an event priority that is not a plain number is not supported")
    flags = {
        "fires_at_start": not trigger.getInitialValue(),
        "persistent": trigger.getPersistent(),
        "values_from_trigger": event.getUseValuesFromTriggerTime(),
    }
    condition = symbols.read(trigger.getMath())
    delay = _delay(symbols, event)
    draws, assignments, sizes = _assignments(symbols, event)
    return ImportedEvent(name, priority, condition, delay, draws, assignments, sizes, flags)


def _is_given(element: Any) -> bool:
    return element is not None and bool(element.isSetMath())


def _delay(symbols: Symbols, event: Any) -> Expr | None:
    def refuse(_: Expr) -> Expr:
        raise ModelError(
            "a delay that reads the value of one draw twice is not supported; "
            "let an earlier event draw it into a parameter"
        )

    if not _is_given(event.getDelay()):
        return None
    delay = symbols.read_drawing(event.getDelay().getMath(), refuse)
    if is_constant(delay) and value_at_start(delay, {}) == 0:
        return None
    if event.getTimeUnits() not in ("", "time"):
        raise ModelError("a delay with its own timeUnits is not supported")
    return delay


def _changing(draft: Draft, events: list[ImportedEvent]) -> set[str]:
    """Return the names whose values can change along a path."""
    assigned = {name for event in events for name in (*event.assignments, *event.draws)}
    reacting = filter(draft.is_changing, draft.species)
    return draft.readers({*reacting, *draft.variables, *assigned, TIME.name})


def doses(draft: Draft, events: list[ImportedEvent]) -> list[Dose]:
    """Return the amounts that events set, add or take, as far as they are known before a run."""
    if not events:
        return []
    changing = _changing(draft, events)
    start = draft.start_values()
    known_doses = []
    for event in events:
        for target, value in event.assignments.items():
            dose = _dose(target, value)
            if target in draft.species and changing.isdisjoint(names_in(dose)):
                amount = float(value_at_start(dose, start, WITH_MEANS))
                # With no scale, `(A + 1) / 2` may give whole numbers in a run, which refuses any
                # other. It would not refuse 1e-12 moles, which is within rounding error of 0.
                is_certain = not names_in(value) or bool(is_whole(amount))
                if amount > 0:
                    known_doses.append(Dose(target, event.name, dose, amount, is_certain))
    return known_doses


def _dose(target: str, value: Expr) -> Expr:
    """Return the amount that `value` gives to, or would take from, an empty species."""
    if target not in names_in(value):
        return value
    if has_factor(value, target):
        return ZERO
    return call("abs", rewrite(value, lambda node: ZERO if node == Name(target) else node))


def add_events(draft: Draft, rounding: AmountRounding, events: list[ImportedEvent]) -> None:
    """Add the events to the draft in their order of firing, and round the amounts they set."""
    if not events:
        return
    drawn = [name for event in events for name in event.draws]
    varying = draft.readers([*filter(draft.is_changing, draft.species), *draft.variables, *drawn])
    changing = _changing(draft, events)
    for event in events:
        with at(f"event {event.name}"):
            _check_sizes_stay(event, changing)
    for event in in_firing_order(draft, events):
        assignments = {}
        for target, value in event.assignments.items():
            if target in draft.species and not is_constant(value):
                draft.hints[f"fractional {event.name}"] = (
                    _VANISHES if draft.is_scaled else _FRACTION
                )
            if target in draft.species:
                dose = _dose(target, value)
                is_known = varying.isdisjoint(names_in(dose))
                value = rounding.as_count(value, dose if is_known else ZERO)
            assignments[target] = as_data(value)
        written = {"when": as_data(event.trigger)}
        if event.delay is not None:
            written["after"] = as_data(event.delay)
        if event.draws:
            written["draw"] = {name: as_data(draw) for name, draw in event.draws.items()}
        draft.events[event.name] = written | {"set": assignments, **event.flags}


def _check_sizes_stay(event: ImportedEvent, changing: set[str]) -> None:
    """Refuse a delayed event that sets a concentration in a compartment whose size can change.

    SBML would take the concentration at the trigger, and the size only at the firing.
    """
    waits = event.delay is not None and event.flags["values_from_trigger"]
    if waits and any(name in changing for size in event.sizes for name in names_in(size)):
        raise ModelError(
            "taking a concentration from the time of the trigger is not supported where the size "
            "of its compartment can change before the event fires; "
            "set useValuesFromTriggerTime to false"
        )


def _assignments(
    symbols: Symbols, event: Any
) -> tuple[dict[str, Expr], dict[str, Expr], list[Expr]]:
    """Return the named draws, the assignments, and the sizes that make concentrations amounts.

    As the standard says, those are the sizes before the event, even if it sets them too.
    """
    draft = symbols.draft
    draws: dict[str, Expr] = {}
    assignments: dict[str, Expr] = {}
    sizes: list[Expr] = []

    def keep(draw: Expr) -> Expr:
        name = draft.names.claim("drawn")
        draws[name] = draw
        return Name(name)

    for item in event.getListOfEventAssignments():
        if not item.isSetMath():
            continue
        symbol = item.getVariable()
        name = symbols.concentrations.get(symbol) or symbols.names.get(symbol, "")
        if symbol in symbols.species:
            symbols.require_amount(symbol)
        if not (name in draft.species or name in draft.variables or name in draft.parameters):
            raise ModelError(
                f"it sets {symbol}, which is not supported: an event can set a species, or a "
                f"parameter or compartment with a value, but no stoichiometry and nothing that "
                f"an assignment rule sets"
            )
        if name in assignments:
            raise ModelError(f"it sets {symbol} twice")
        assignments[name] = symbols.read_drawing(item.getMath(), keep)
        if symbol in symbols.species and symbol not in symbols.concentrations:
            assignments[name] = symbols.count(symbol, assignments[name])
            sizes.append(symbols.size_of(symbol))
    return draws, assignments, sizes
