"""The tables of events, their assignments and their registers."""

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
    """Gives the registers that hold the triggers' last values."""
    count, first, events, settings = problem.event_count, problem.first_event, Rows(5), Rows(5)
    registers = [event.register for event in problem.events.values() if event.register]
    register_numbers = iter(range(len(registers)))
    for name, event in problem.events.items():
        delay = NONE if event.delay is None else extras.values[event.delay]
        arrival = 0 if event.arrival is None else event.arrival
        register = next(register_numbers) if event.register else NONE
        events.add(event.number, event.persistent, delay, arrival, register)
        numbered = zip(event.settings, problem.setting_numbers[name], strict=True)
        taken, is_family = event.taken_at_trigger, np.ndim(event.number) > 0
        for place, ((target, value, rows, _), number) in enumerate(numbered):
            program = assembler.program(value, None if rows is None else len(rows), often=is_family)
            own = np.atleast_1d(event.number)[0 if rows is None else rows]
            settings.add(number, assembler.constant(target), program, own, place < taken)
    *assignments, owners, is_taken = settings.by_first(0)[1]
    persistent, delay, arrival, register = events.by_first(count)[1]
    edges, held = edges_of(np.bincount(owners, minlength=count)), assembler.allocate(count)
    from_trigger = edges[:-1] + np.bincount(owners[is_taken == 1], minlength=count)
    draws, pools = extras.first_draws, extras.first_pools[first:]
    tables.events = table(EventRow, [
        triggers, held, edges[:-1], from_trigger, edges[1:], persistent, draws[:-1], draws[1:],
        delay, arrival, pools[:-1], pools[1:], *(own[first:] for own in problem.firing_columns),
        register,
    ])  # fmt: skip
    tables.event_count, tables.assignment_count = count, len(owners)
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
    """These may fire at every step, so kernels handle their hidden parameters with no programs."""
    tables.event_of_slot = np.full(problem.parameters.count, NONE)
    events = rows_of(tables.events)
    for name, number in timed_events(problem).items():
        due = problem.parameters[hidden_name(DUE, name)]
        last_fired = problem.parameters[hidden_name(LAST_FIRED, name)]
        tables.event_of_slot[due] = number
        events.due[number] = tables.parameters + due
        events.last_fired[number] = tables.parameters + last_fired
        # Their two assignments go to the end of the event's rows, and are then left off.
        event = events[number]
        rows = rows_of(tables.assignments)[event.assignments_start : event.assignments_stop]
        is_hidden = np.isin(rows.register, [event.due, event.last_fired])
        rows[:] = rows[is_hidden.argsort(kind="stable")]
        events.assignments_stop[number] -= _HIDDEN_SETTINGS


def _lower_registers(
    problem: Problem, assembler: Assembler, registers: list[Register], tables: Tables
) -> None:
    rows, movements, instants, cells = Rows(4), Rows(3), Rows(1), Rows(1)
    times = [np.zeros(0)]
    for register in registers:
        nodes, columns = register.species.array.shape
        unless, families = np.full(nodes, NONE), problem.network.families
        everywhere = np.arange(nodes)
        for name, own in (
            families.parts(register.unless, everywhere, everywhere) if register.unless else ()
        ):
            unless[own] = assembler.program(name, len(own) if np.ndim(own) else None)
        sources, targets = (
            np.where(ends.array == NOWHERE, NONE, cells.count + ends.array * (columns + 1))
            for ends in (register.sources, register.targets)
        )
        distinct, firsts = np.unique(register.times.array, return_index=True)
        rows.add(instants.count, instants.count + len(distinct), movements.count, columns - 1)
        times.append(distinct)
        instants.add(movements.count + firsts)
        movements.add(sources, targets, register.counts.array)
        cells.add(np.column_stack([register.species.array, unless]).ravel())
    tables.registers = table(RegisterRow, rows.array().T)
    tables.movements = table(Movement, movements.array().T)
    tables.movement_shares = np.concatenate([np.zeros(0), *(r.shares.array for r in registers)])
    tables.movement_times = np.concatenate(times)
    tables.first_movements = np.append(instants.array(), movements.count)
    tables.node_cells = cells.array().ravel()
