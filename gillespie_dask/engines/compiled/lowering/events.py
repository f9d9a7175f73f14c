"""The tables of events, of their assignments and of their registers of movements."""

import numpy as np

from gillespie_dask.engines.compiled.lowering.assembler import Assembler
from gillespie_dask.engines.compiled.lowering.extras import Extras
from gillespie_dask.engines.compiled.lowering.rows import Rows
from gillespie_dask.engines.compiled.table_rows import (
    NONE,
    AssignmentRow,
    EventRow,
    Movement,
    RegisterRow,
    Tables,
)
from gillespie_dask.expressions.vectors import edges_of
from gillespie_dask.jit.structs import rows_of, table
from gillespie_dask.model.network.register import NOWHERE, Register
from gillespie_dask.problem.prepare.clock import DUE, LAST_FIRED
from gillespie_dask.problem.prepare.problem import Problem, hidden_name
from gillespie_dask.typedefs import Ints

_HIDDEN_SETTINGS = 2  # a timed event sets the parameters DUE and LAST_FIRED


def lower_events(
    problem: Problem, assembler: Assembler, extras: Extras, triggers: Ints, tables: Tables
) -> Ints:
    """Fill in the tables of events. Return the slots that hold the triggers' last values."""
    count = problem.event_count
    first = problem.first_event
    events = Rows(5)
    settings = Rows(6)
    registers = [event.register for event in problem.events.values() if event.register]
    register_numbers = iter(range(len(registers)))
    for name, event in problem.events.items():
        delay = NONE if event.delay is None else extras.values[event.delay]
        arrival = 0 if event.arrival is None else event.arrival
        register = next(register_numbers) if event.register else NONE
        events.add(event.number, event.persistent, delay, arrival, register)
        numbered = zip(event.settings, problem.setting_numbers[name], strict=True)
        taken = event.taken_at_trigger
        is_family = np.ndim(event.number) > 0
        for place, ((target, value, rows, _), number) in enumerate(numbered):
            program = assembler.program(value, None if rows is None else len(rows), often=is_family)
            owner = np.atleast_1d(event.number)[0 if rows is None else rows]
            is_amount = target.name in problem.network.amounts and target.name in problem.variables
            settings.add(
                number, assembler.constant(target), program, is_amount, owner, place < taken
            )
    *assignments, owners, is_taken = settings.by_first(0)[1]
    persistent, delay, arrival, register = events.by_first(count)[1]
    edges = edges_of(np.bincount(owners, minlength=count))
    held = assembler.allocate(count)
    from_trigger = edges[:-1] + np.bincount(owners[is_taken == 1], minlength=count)
    draws = extras.first_draws
    pools = extras.first_pools[first:]
    firing_columns, first_fired_columns = problem.firing_columns
    tables.events = EventRow(
        count,
        trigger=triggers,
        held=held,
        assignments_start=edges[:-1],
        from_trigger_stop=from_trigger,
        assignments_stop=edges[1:],
        persistent=persistent,
        draws_start=draws[:-1],
        draws_stop=draws[1:],
        delay=delay,
        arrival=arrival,
        pools_start=pools[:-1],
        pools_stop=pools[1:],
        firing_column=firing_columns[first:],
        first_fired_column=first_fired_columns[first:],
        register=register,
    )
    tables.event_count = count
    tables.assignment_count = len(owners)
    tables.assignments = table(AssignmentRow, assignments)
    _lower_timed_events(problem, tables)
    _lower_registers(problem, assembler, registers, tables)
    return held  # type: ignore[no-any-return]


def timed_events(problem: Problem) -> dict[str, int]:
    """Return the number of each single event that sets something at given times, with no delay."""
    return {
        name: event.number
        for name, event in problem.events.items()
        if isinstance(problem.parameters.get(hidden_name(DUE, name)), int)
        and len(event.settings) > _HIDDEN_SETTINGS
        and not event.taken_at_trigger
    }


def _lower_timed_events(problem: Problem, tables: Tables) -> None:
    """Let kernels set the hidden parameters of timed events with no programs.

    Such an event may fire at every step.
    """
    tables.event_of_parameter = np.full(problem.parameters.count, NONE)
    events = rows_of(tables.events)
    for name, number in timed_events(problem).items():
        due = problem.parameters[hidden_name(DUE, name)]
        last_fired = problem.parameters[hidden_name(LAST_FIRED, name)]
        tables.event_of_parameter[due] = number
        events.due[number] = tables.parameters + due
        events.last_fired[number] = tables.parameters + last_fired
        # Their two assignments go to the end of the event's rows, and are then left off.
        event = events[number]
        rows = rows_of(tables.assignments)[event.assignments_start : event.assignments_stop]
        is_hidden = np.isin(rows.slot, [event.due, event.last_fired])
        rows[:] = rows[is_hidden.argsort(kind="stable")]
        events.assignments_stop[number] -= _HIDDEN_SETTINGS


def _lower_registers(
    problem: Problem, assembler: Assembler, registers: list[Register], tables: Tables
) -> None:
    """Fill in the tables of all the registers, and of the nodes that they move between."""
    rows = Rows(4)
    movements = Rows(3)
    instants = Rows(1)
    cells = Rows(1)
    times = [np.zeros(0)]
    slots = np.append(np.arange(problem.species.count if registers else 0), tables.variable_slots)
    for register in registers:
        nodes, columns = register.species.array.shape
        unless = np.full(nodes, NONE)
        if register.unless:
            everywhere = np.arange(nodes)
            parts = problem.network.families.parts(register.unless, everywhere, everywhere)
            for name, places in parts:
                unless[places] = assembler.program(name, len(places) if np.ndim(places) else None)
        sources, targets = (
            np.where(ends.array == NOWHERE, NONE, cells.count + ends.array * (columns + 1))
            for ends in (register.sources, register.targets)
        )
        distinct, firsts = np.unique(register.times.array, return_index=True)
        rows.add(instants.count, instants.count + len(distinct), movements.count, columns - 1)
        times.append(distinct)
        instants.add(movements.count + firsts)
        movements.add(sources, targets, register.counts.array)
        cells.add(np.column_stack([slots[register.species.array], unless]).ravel())
    tables.registers = table(RegisterRow, rows.array().T)
    tables.movements = table(Movement, movements.array().T)
    shares = [register.shares.array for register in registers]
    tables.movement_shares = np.concatenate([np.zeros(0), *shares])
    tables.movement_times = np.concatenate(times)
    tables.first_movements = np.append(instants.array(), movements.count)
    tables.node_cells = cells.array().ravel()
